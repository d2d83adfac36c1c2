"""Gibbs sampling on a ground graph: each node in turn is drawn given all the others, with cluster moves between.

What only follows from `prob`s is drawn exactly, after the chains. Geman and Geman 1984, "Stochastic relaxation, Gibbs
distributions, and the Bayesian restoration of images"; Swendsen and Wang 1987, "Nonuniversal critical dynamics in Monte
Carlo simulations".
"""

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import Core
from pdecm.runtime.approximate.ground.constraints import with_constraints
from pdecm.runtime.approximate.ground.forward_sampling import ForwardSampler
from pdecm.runtime.approximate.ground.mcmc_graph import build_mcmc_graph
from pdecm.runtime.approximate.ground.mcmc_kernels import McmcGraph
from pdecm.runtime.approximate.ground.mcmc_sweeps import are_possible, run_chain, sweep_work
from pdecm.runtime.approximate.ground.starting_worlds import StartingWorlds

_DRAWS = 48  # from each chain, to judge one gap
_LONGEST_GAP = 512
_MIXED = 0.2  # a correlation between successive draws


class Chains:
    """Chains start far apart, and the gap between draws doubles until one draw says nothing of the next.

    `correlation` is what is left between successive draws, about the mean of all chains, so that chains which disagree
    count as correlated. `mixed` says whether it became small, and the chains are not stuck.
    """

    def __init__(
        self, graph: Graph, rng: np.random.Generator, wanted: Ints | None = None, work: float = limits.MIXING_WORK
    ) -> None:
        """With `wanted`, other nodes may be left at value 0. `work` is the edges to visit in the search for a gap."""
        sizes = graph.nodes.sizes
        self._network, self._descendants = split_core(graph, np.arange(len(sizes)) if wanted is None else wanted)
        starts = StartingWorlds(self._network, rng)
        self._starts = starts.worlds
        edges = sweep_work(self._network) if len(self._network.constraints.members) else len(self._network.factor)
        self.is_stuck = False
        self.gap = 1
        self.correlation = 0.0
        self.mixed = not len(self._network.free)
        while not self.mixed:
            runs = [self._run(start, rng, _DRAWS + _DRAWS // 4) for start in self._starts]
            worlds, energies = (np.stack(part)[:, -_DRAWS:] for part in zip(*runs, strict=True))
            possible = are_possible(energies)[:, 0]
            self._starts = worlds[:, -1]
            self.correlation = _correlation(worlds[..., self._network.free], energies) if possible.all() else 1.0
            self.is_stuck = starts.is_stuck(worlds)
            self.mixed = self.correlation < _MIXED and not self.is_stuck
            self.gap *= 2
            if self.gap >= _LONGEST_GAP or 2 * self.gap * len(self._starts) * _DRAWS * edges > work:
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


def split_core(graph: Graph, wanted: Ints, held: Ints = NO_INTS) -> tuple[McmcGraph, ForwardSampler]:
    """What a chain must draw, and the rest of what the wanted nodes need, which only follows from that."""
    core = Core(graph, wanted)
    drawn = core.nodes.copy()
    drawn[held] = False
    return with_constraints(build_mcmc_graph(core.graph, drawn, held, core.read)), ForwardSampler(core.descendants)


def no_world() -> LimitError:
    return LimitError.at(
        None,
        "found no world of probability above zero, and the model is too large to tell whether it has one",
        "look for zeros and observations that contradict each other, at a smaller size",
    )


def _correlation(worlds: Ints, energies: Floats) -> float:
    """The most for any figure of the whole world, or for any one node, less what the most of many shows by chance."""

    def lagged(series: Floats, slack: float) -> float:
        centred = series - series.mean(axis=(0, 1))
        products = np.mean(centred[:, 1:] * centred[:, :-1], axis=(0, 1))
        return float(np.max(products / (np.mean(centred**2, axis=(0, 1)) + slack), initial=0))

    figures = np.stack([energies, worlds.sum(axis=-1), np.sum(worlds == 0, axis=-1)], axis=-1)
    return max(lagged(figures, 1e-6), lagged(worlds.astype(float), 0.02) - 0.25)
