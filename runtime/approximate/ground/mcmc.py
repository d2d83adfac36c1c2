"""Gibbs sampling on a ground graph: each node in turn is drawn given all the others, with cluster moves between.

What only follows from `prob`s is drawn exactly, after the chains. Geman and Geman 1984, "Stochastic relaxation, Gibbs
distributions, and the Bayesian restoration of images"; Swendsen and Wang 1987, "Nonuniversal critical dynamics in Monte
Carlo simulations".
"""

from collections.abc import Iterator

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import Core
from pdecm.runtime.approximate.ground import mcmc_kernels
from pdecm.runtime.approximate.ground.forward_sampling import ForwardSampler
from pdecm.runtime.approximate.ground.mcmc_graph import PENALTY, build_mcmc_graph
from pdecm.runtime.planner.budget import budget_in_force

CHAINS = 4
_DRAWS = 48  # from each chain, to judge one gap
_EDGES_A_CALL = 10_000_000  # after which a kernel returns to Python, where Ctrl-C is heard
_LONGEST_GAP = 512
_MIXED = 0.2  # a correlation between successive draws


class Chains:
    """Chains start far apart, and the gap between draws doubles until one draw says nothing of the next.

    `correlation` is what is left between successive draws, about the mean of all chains, so that chains which disagree
    count as correlated. `mixed` says whether it became small.
    """

    def __init__(
        self, graph: Graph, rng: np.random.Generator, wanted: Ints | None = None, work: float = limits.MIXING_WORK
    ) -> None:
        """With `wanted`, other nodes may be left at value 0. `work` is the edges to visit in the search for a gap."""
        sizes = graph.nodes.sizes
        self._network, self._descendants = split_core(graph, np.arange(len(sizes)) if wanted is None else wanted)
        self._starts = far_apart(sizes, rng)
        self.gap = 1
        self.correlation = 0.0
        self.mixed = not len(self._network.free)
        while not self.mixed:
            runs = [self._run(start, rng, _DRAWS + _DRAWS // 4) for start in self._starts]
            worlds, energies = (np.stack(part)[:, -_DRAWS:] for part in zip(*runs, strict=True))
            possible = are_possible(energies)[:, 0]
            self._starts = worlds[:, -1]
            self.correlation = _correlation(worlds[..., self._network.free], energies) if possible.all() else 1.0
            self.mixed = self.correlation < _MIXED
            self.gap *= 2
            if self.gap >= _LONGEST_GAP or 2 * self.gap * CHAINS * _DRAWS * len(self._network.factor) > work:
                self._starts = self._starts[possible]
                break
        if not len(self._starts):
            raise no_world()

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        """[world, node]. Calls are independent: each starts from the same warmed chains, and first moves away."""
        shares = np.diff(np.linspace(0, count, len(self._starts) + 1).astype(int))
        starts = rng.permutation(self._starts)
        runs = [self._run(start, rng, share + 2)[0][2:] for start, share in zip(starts, shares, strict=True) if share]
        return self._descendants.completed(np.concatenate(runs), rng)

    def _run(self, start: Ints, rng: np.random.Generator, count: int) -> tuple[Ints, Floats]:
        return run_chain(self._network, start, rng, count, self.gap)


def split_core(graph: Graph, wanted: Ints) -> tuple[mcmc_kernels.McmcGraph, ForwardSampler]:
    """What a chain must draw, and the rest of what the wanted nodes need, which only follows from that."""
    core = Core(graph, wanted)
    return build_mcmc_graph(core.graph, core.nodes), ForwardSampler(core.descendants)


def far_apart(sizes: Ints, rng: np.random.Generator) -> Ints:
    """[chain, node]: all first values, all last ones, and random ones."""
    starts = rng.integers(sizes, size=(CHAINS, len(sizes)))
    starts[0], starts[1] = 0, sizes - 1
    return starts


def are_possible(energies: Floats) -> Mask:
    """Whether each of some worlds breaks no hard constraint."""
    return np.asarray(energies > PENALTY / 2 + energies.max().clip(0))


def no_world() -> LimitError:
    return LimitError.at(
        None,
        "found no world of probability above zero, and the model is too large to tell whether it has one",
        "look for zeros and observations that contradict each other, at a smaller size",
    )


def run_chain(
    network: mcmc_kernels.McmcGraph,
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
        chain = mcmc_kernels.Chain(world, cells, stack, root, following, energies[rows], tallies, starts, levels)
        mcmc_kernels.run(network, chain, np.array(start), int(rng.integers(2**32)), sweeps, worlds[rows])
        start = world
    return worlds, energies


def _calls(count: int, gap: int, most_sweeps: int) -> Iterator[tuple[slice, int]]:
    """The worlds that each call of the kernel writes, and its sweeps before each. A long gap takes several calls."""
    most_sweeps = max(most_sweeps, 1)
    step = max(most_sweeps // max(gap, 1), 1)
    for first in range(0, count, step):
        for done in range(0, max(gap, 1), most_sweeps):
            yield slice(first, first + step), min(most_sweeps, gap - done)


def sweep_work(network: mcmc_kernels.McmcGraph) -> float:
    """Each edge is visited for each other value of its node."""
    edges = np.diff(network.first)
    return float(edges.sum() + edges[network.free] @ (network.sizes[network.free] - 2) / 2 + len(network.sizes))


def _correlation(worlds: Ints, energies: Floats) -> float:
    """The most for any figure of the whole world, or for any one node, less what the most of many shows by chance."""

    def lagged(series: Floats, slack: float) -> float:
        centred = series - series.mean(axis=(0, 1))
        products = np.mean(centred[:, 1:] * centred[:, :-1], axis=(0, 1))
        return float(np.max(products / (np.mean(centred**2, axis=(0, 1)) + slack), initial=0))

    figures = np.stack([energies, worlds.sum(axis=-1), np.sum(worlds == 0, axis=-1)], axis=-1)
    return max(lagged(figures, 1e-6), lagged(worlds.astype(float), 0.02) - 0.25)
