"""A probable world, from Markov chains on ever higher powers of the weights.

Kirkpatrick, Gelatt and Vecchi (1983), "Optimization by simulated annealing".
"""

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, joined
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.graphs import GROUNDING_BYTES, GROUNDING_WORK, groundings
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost

_STAGES = np.array([0.5, 0.7, 1, 1.4, 2, 3, 4.5, 7, 12, 25, 100, 1000])  # by which annealing multiplies log weights
_RESTARTS = 4
_SWEEPS_A_RESTART = 30  # of one stage, at least
_MOST_SWEEPS = 500
_VISIT_WORK = 10  # the planner's cells, for one grounding in one sweep


def annealing_cost(size: float) -> Cost:
    """Of so many groundings. Each stage builds the chains' graph anew."""
    visited = paced(min(limits.DRAWING_WORK, size * len(_STAGES) * _RESTARTS * _MOST_SWEEPS), _VISIT_WORK)
    return Cost(len(_STAGES) * GROUNDING_WORK * size + _VISIT_WORK * visited, 2 * GROUNDING_BYTES * size)


def annealed(graph: Graph, budget: Budget) -> Ints:
    """The best of a few chains that cool down, and of two that start cold from all first and all last values."""
    from pdecm.runtime.approximate.ground.mcmc import run_chain
    from pdecm.runtime.approximate.ground.mcmc_graph import build_mcmc_graph

    rng = np.random.default_rng(budget.options.seed)
    sizes = graph.nodes.sizes
    factors = [factor for factor in graph.factors if factor.nodes.size]
    drawn = np.zeros(len(sizes), bool)
    drawn[joined([factor.nodes for factor in factors] + [link.nodes for link in graph.links])] = True
    # Scaled so that the coldest stage stays well above the penalty that stands for a zero.
    scale = 1 / max([1.0, *(np.abs(f.table[np.isfinite(f.table)]).max(initial=0) / 20 for f in factors)])
    sweeps = paced(limits.DRAWING_WORK, _VISIT_WORK) / (1 + groundings(graph)) / len(_STAGES)
    worlds = list(rng.integers(sizes, size=(int(np.clip(sweeps / _SWEEPS_A_RESTART, 1, _RESTARTS)), len(sizes))))
    gap = int(np.clip(sweeps / len(worlds), 2, _MOST_SWEEPS))
    energies = [0.0]
    for power in _STAGES:
        tempered = tuple(replace(factor, table=factor.table * (power * scale)) for factor in factors)
        network = build_mcmc_graph(replace(graph, factors=tempered), drawn)
        worlds += [np.zeros_like(sizes), sizes - 1] if power == _STAGES[-2] else []
        runs = [run_chain(network, world, rng, 1, gap) for world in worlds]
        worlds = [ends[0] for ends, _ in runs]
        energies = [own[0] for _, own in runs]
    return np.asarray(worlds[int(np.argmax(energies))])
