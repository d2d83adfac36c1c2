"""Running one chain: all its moves in each sweep."""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.approximate.ground.constraint_moves import move_within_constraints
from pdecm.runtime.approximate.ground.mcmc_kernels import (
    PENALTY,
    Chain,
    McmcGraph,
    assign,
    exchange,
    flip_clusters,
    gibbs,
    swap_everywhere,
)
from pdecm.runtime.kernels import kernel
from pdecm.runtime.planner.budget import budget_in_force

_EDGES_A_CALL = 10_000_000  # after which a kernel returns to Python, where Ctrl-C is heard
_CONSTRAINED_WORK = 5  # times that of a plain sweep
_FEWEST_MOVES = 40  # edges, for the moves that even the smallest graph gets


def run_chain(
    network: McmcGraph,
    start: Ints,
    rng: np.random.Generator,
    count: int,
    gap: int,
    tallies: Floats | None = None,
) -> tuple[Ints, Floats]:
    """A world after every `gap` sweeps, and its log weight. `tallies` has the free nodes' values end to end."""
    nodes = len(start)
    sizes = network.sizes[network.free]
    lengths = (nodes, len(network.origin), len(network.factor) + 1, nodes, nodes, nodes)
    world, cells, stack, root, following, starts = (np.zeros(length, np.int64) for length in lengths)
    starts[network.free] = np.cumsum(sizes) - sizes
    tallies = np.zeros((0, 0)) if tallies is None else tallies
    levels = np.empty(sizes.max(initial=1))
    energies = np.empty(count)
    worlds = np.empty((count, nodes), np.int64)
    budget = budget_in_force()
    for rows, sweeps in _calls(count, gap, int(_EDGES_A_CALL / max(sweep_work(network), 1))):
        budget.check()
        chain = Chain(world, cells, stack, root, following, energies[rows], tallies, starts, levels)
        _run(network, chain, np.array(start), int(rng.integers(2**32)), sweeps, worlds[rows])
        start = world
    return worlds, energies


def _calls(count: int, gap: int, most_sweeps: int) -> Iterator[tuple[slice, int]]:
    """The worlds that each call of the kernel writes, and its sweeps before each. A long gap takes several calls."""
    most_sweeps = max(most_sweeps, 1)
    step = max(most_sweeps // max(gap, 1), 1)
    for first in range(0, count, step):
        for done in range(0, max(gap, 1), most_sweeps):
            yield slice(first, first + step), min(most_sweeps, gap - done)


def sweep_work(network: McmcGraph) -> float:
    """Each edge is visited for each other value of its node."""
    edges = np.diff(network.first)
    work = float(edges.sum() + edges[network.free] @ (network.sizes[network.free] - 2) / 2 + len(network.sizes))
    return (work + _FEWEST_MOVES) * _CONSTRAINED_WORK if len(network.constraints.members) else work


def are_possible(energies: Floats) -> Mask:
    """Whether each of some worlds breaks no hard constraint."""
    return np.asarray(energies > PENALTY / 2 + energies.max().clip(0))


@kernel
def _run(network: McmcGraph, chain: Chain, start: Ints, seed: int, gap: int, worlds: Ints) -> None:
    """From a world, write one after every `gap` sweeps into `worlds`, and its log weight into `chain.energies`."""
    np.random.seed(seed)
    for node in range(len(chain.world)):
        chain.world[node] = 0
    for factor in range(len(chain.cells)):
        chain.cells[factor] = network.origin[factor]
    for factor in range(len(chain.cells)):
        if network.output[factor] >= 0:
            assign(network, chain, network.output[factor], int(network.tables[chain.cells[factor]]))
    for node in network.given:
        assign(network, chain, node, start[node])
    for row in range(len(worlds)):
        for _ in range(gap):
            if len(network.pairs):
                flip_clusters(network, chain)
            if network.wide:
                swap_everywhere(network, chain)
            if network.rigid:
                exchange(network, chain)
            if len(network.constraints.members):
                move_within_constraints(network, chain)
            gibbs(network, chain)
        chain.energies[row] = 0.0
        for factor in range(len(chain.cells)):
            chain.energies[row] += network.tables[chain.cells[factor]] if network.output[factor] < 0 else 0.0
        for node in range(len(chain.world)):
            worlds[row, node] = chain.world[node]
