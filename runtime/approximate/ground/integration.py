"""The probability of one joint value that is too rare to count, by thermodynamic integration (Gelman and Meng, 1998).

With a penalty h on each node that has another value, ln P is minus the integral, over h from 0 to infinity, of how many
nodes are expected to have another. Half of the chains raise h and half lower it, so that their lags cancel.
"""

import math

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.ground.factor_kinds import penalised
from pdecm.runtime.approximate.ground.mcmc import split_core
from pdecm.runtime.approximate.ground.mcmc_sweeps import are_possible, run_chain, sweep_work
from pdecm.runtime.approximate.ground.starting_worlds import CHAINS

_STEP = 0.4  # of ln h
_QUADRATURE = 1e-4  # the relative error that such steps may leave
_LEAST = 0.05  # the first h, times the number of nodes
_MOST = 40.0  # the last h
_FEWEST_SWEEPS, _MOST_SWEEPS = 100, 20_000  # of one chain
_ODD = math.e / 2  # a penalty that cancels no weight of the model's, which would drop a table from the network
_NONE_WRONG = 1e-3  # nodes, under the last h; with more, the model all but rules the value out
_LAG = 6.0  # standard errors by which rising and falling chains may differ
_SLIGHT = 0.02  # a share of ln P by which they may differ anyway


class LogChance(Struct, frozen=True):
    value: float
    stderr: float
    mixed: bool


def log_chance(
    graph: Graph, nodes: Ints, values: Ints, starts: Ints, rng: np.random.Generator, work: float
) -> LogChance:
    """`starts` are worlds [chain, node] of the graph itself, and `work` is in edges visited."""
    network, doubled = (split_core(penalised(graph, nodes, values, penalty), nodes)[0] for penalty in (_ODD, 2 * _ODD))
    cells = np.flatnonzero(network.tables != doubled.tables)
    slopes = (doubled.tables - network.tables)[cells] / _ODD
    plain = network.tables[cells] - _ODD * slopes
    penalties = np.exp(np.arange(math.log(_LEAST / len(nodes)), math.log(_MOST), _STEP))
    weights = _STEP * penalties
    weights[0] /= -math.expm1(-_STEP)  # it stands for all lower penalties too
    needs = weights * np.exp(-penalties / 2)
    total = np.clip(work / sweep_work(network) / CHAINS, _FEWEST_SWEEPS, _MOST_SWEEPS)
    sweeps = np.ceil(total * needs / needs.sum()).astype(np.int64)
    sizes = network.sizes[network.free]
    is_free = np.isin(nodes, network.free)
    tallied = (np.cumsum(sizes) - sizes)[np.searchsorted(network.free, nodes[is_free])] + values[is_free]
    wrong = np.zeros((CHAINS, len(penalties)))
    possible = True
    for chain, world in enumerate(starts.copy()):
        stages = np.arange(len(penalties))
        if chain % 2:
            stages = stages[::-1]
            world[nodes] = values
        for stage in stages:
            network.tables[cells] = plain + penalties[stage] * slopes
            world = run_chain(network, world, rng, 1, 1 + int(sweeps[stage]) // 4)[0][0]
            tallies = np.zeros((2, sizes.sum()))
            worlds, energies = run_chain(network, world, rng, int(sweeps[stage]), 1, tallies)
            right = tallies[0, tallied].sum() + np.sum(worlds[:, nodes[~is_free]] == values[~is_free])
            wrong[chain, stage] = len(nodes) - right / sweeps[stage]
            possible &= bool(are_possible(energies)[-1])
            world = worlds[-1]
    return _integrated(wrong * weights, possible and wrong[:, -1].max() < _NONE_WRONG)


def _integrated(terms: Floats, is_reached: bool) -> LogChance:
    """`terms` is [chain, stage]. Chains that go the same way differ by chance alone."""
    logs = -terms.sum(axis=1)
    rising = terms[::2]
    falling = terms[1::2]
    by_chance = math.sqrt((rising.var(axis=0, ddof=1) + falling.var(axis=0, ddof=1)).sum() / 2 / CHAINS)
    lag = abs(logs[::2].mean() - logs[1::2].mean()) / 2
    mixed = is_reached and lag <= max(_LAG * by_chance, _SLIGHT * abs(logs.mean()))
    stderr = max(by_chance, float(logs.std(ddof=1)) / math.sqrt(CHAINS), _QUADRATURE * abs(float(logs.mean())))
    return LogChance(float(logs.mean()), stderr, bool(mixed))
