"""A probable world, from Markov chains on ever higher powers of the weights.

Kirkpatrick, Gelatt and Vecchi (1983), "Optimization by simulated annealing".
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, joined
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.runtime.approximate.graphs import GROUNDING_BYTES, GROUNDING_WORK, groundings
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost

_COOLING = np.geomspace(1, 8, 10)  # powers, over a table's usual span of ln weights: where most of a world freezes
_QUENCHING = np.array([7, 25, 100, 1000])  # powers, which settle the weakest tables
_STAGES = len(_COOLING) + len(_QUENCHING)
_QUENCH_SHARE = 0.05  # of the sweeps of a stage that cools
_RESTARTS = 4
_SWEEPS_A_RESTART = 500  # of one stage, at least: one slow cooling does better than several quick ones
_MOST_SWEEPS = 500
_VISIT_WORK = 10  # the planner's cells, for one grounding in one sweep


def annealing_cost(size: float) -> Cost:
    """Of so many groundings. Each stage builds the chains' graph anew."""
    visited = paced(min(limits.DRAWING_WORK, size * len(_COOLING) * _RESTARTS * _MOST_SWEEPS), _VISIT_WORK)
    return Cost(_STAGES * GROUNDING_WORK * size + _VISIT_WORK * visited, 2 * GROUNDING_BYTES * size)


def annealed(graph: Graph, budget: Budget) -> Ints:
    """The best of a few chains that cool down, and of two that start cold from all first and all last values."""
    from pdecm.runtime.approximate.ground.mcmc_graph import build_mcmc_graph
    from pdecm.runtime.approximate.ground.mcmc_sweeps import run_chain

    rng = np.random.default_rng(budget.options.seed)
    sizes = graph.nodes.sizes
    factors = [factor for factor in graph.factors if factor.nodes.size]
    drawn = np.zeros(len(sizes), bool)
    drawn[joined([factor.nodes for factor in factors] + [link.nodes for link in graph.links])] = True
    powers = _powers(factors)
    sweeps = paced(limits.DRAWING_WORK, _VISIT_WORK) / (1 + groundings(graph)) / len(_COOLING)
    worlds = list(rng.integers(sizes, size=(int(np.clip(sweeps / _SWEEPS_A_RESTART, 1, _RESTARTS)), len(sizes))))
    sweeps = sweeps / len(worlds) if len(worlds) < _RESTARTS else _MOST_SWEEPS
    energies = [0.0]
    for stage, power in enumerate(powers):
        tempered = tuple(replace(factor, table=factor.table * power) for factor in factors)
        network = build_mcmc_graph(replace(graph, factors=tempered), drawn)
        worlds += [np.zeros_like(sizes), sizes - 1] if stage == _STAGES - 2 else []
        gap = max(2, int(sweeps if stage < len(_COOLING) else _QUENCH_SHARE * sweeps))
        runs = [run_chain(network, world, rng, 1, gap) for world in worlds]
        worlds = [ends[0] for ends, _ in runs]
        energies = [own[0] for _, own in runs]
    return np.asarray(worlds[int(np.argmax(energies))])


def _powers(factors: Sequence[Factor]) -> Floats:
    """For tables whose largest entries are 0. The last keeps each entry well above the penalty for a zero."""
    spans = [np.zeros(0)]
    largest = 0.0
    for factor in factors:
        cells = factor.table.reshape(len(factor.table), -1)
        sizes = np.abs(cells, where=np.isfinite(cells), out=np.zeros(cells.shape))
        largest = max(largest, float(sizes.max()))
        spans.append(np.broadcast_to(sizes.max(1), len(factor.nodes)))
    every = np.concatenate(spans)
    usual = float(every.sum() / max(np.count_nonzero(every), 1))
    scale = 1 / max(1.0, largest / 20)
    cooling = _COOLING / max(usual, 1.0)
    powers: Floats = np.maximum.accumulate(np.append(cooling, scale * _QUENCHING))
    return powers.clip(max=scale * _QUENCHING[-1])
