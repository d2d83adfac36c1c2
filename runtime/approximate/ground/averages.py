"""Marginals as averages along Markov chains, with their standard errors and a check that the chains agree."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, expand
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.ground.mcmc import (
    CHAINS,
    are_possible,
    far_apart,
    no_world,
    run_chain,
    split_core,
    sweep_work,
)

_BATCHES = 4  # of each chain, which follow one to warm up
_SHORTEST, _LONGEST = 8, 2_000  # sweeps of a batch
_DOUBLINGS = 3  # of the work, for chains that have not mixed
_KEPT_VALUES = 8_000_000  # in the worlds that are kept
_MOST_APART = 0.1  # the variance between half chains, as a share of that within them: a split R-hat of 1.05
_RARE = 0.02  # a variance that is added to each value's own, so that rare values do not raise an alarm


class Averages(Struct, frozen=True, eq=False):
    """The batches of one chain are next to each other, in `batches` and in `worlds`."""

    batches: Floats  # [batch, wanted node, value], padded with zeros
    worlds: Ints  # [batch, draw, node]
    sweeps: int  # that were averaged, over all chains
    mixed: bool


def average(graph: Graph, wanted: Ints, rng: np.random.Generator, work: float) -> Averages:
    """`work` is in edges visited. Chains that disagree go on for twice as long, and their past is dropped."""
    runner = _Runner(graph, wanted, rng)
    length = int(np.clip(work / sweep_work(runner.network) / CHAINS / (_BATCHES + 1), _SHORTEST, _LONGEST))
    runner.warm_up(length)
    found = runner.averages(length)
    for _ in range(_DOUBLINGS):
        if found.mixed:
            break
        length *= 2
        found = runner.averages(length)
    if not runner.found_world:
        raise no_world()
    return found


def standard_error(batches: Floats) -> Floats:
    """Of the mean along the first axis. Batches may be correlated, so it is no less than what whole chains show."""
    chains = batches.reshape(CHAINS, len(batches) // CHAINS, *batches.shape[1:]).mean(axis=1)
    return np.asarray(np.sqrt(np.maximum(*(each.var(axis=0, ddof=1) / len(each) for each in (batches, chains)))))


class _Runner:
    """A node that the chains draw is tallied by the chances of each move (Rao-Blackwellisation); others are counted."""

    def __init__(self, graph: Graph, wanted: Ints, rng: np.random.Generator) -> None:
        self.network, self._descendants = split_core(graph, wanted)
        self.found_world = False
        self._rng = rng
        self._wanted = wanted
        self._sizes = graph.nodes.sizes
        self._ends = far_apart(self._sizes, rng)
        self._counted = np.setdiff1d(wanted, self.network.free[self._sizes[self.network.free] > 1])
        watched = np.append(self.network.free, self._counted)
        self._tallied = int(self._sizes[self.network.free].sum())
        self._starts = np.zeros(len(self._sizes), np.int64)  # of each watched node's values, when all lie end to end
        self._starts[watched] = np.cumsum(self._sizes[watched]) - self._sizes[watched]

    def warm_up(self, sweeps: int) -> None:
        self._ends = np.concatenate([run_chain(self.network, end, self._rng, 1, sweeps)[0] for end in self._ends])

    def averages(self, length: int) -> Averages:
        count = CHAINS * _BATCHES
        gap = -(-length // max(_KEPT_VALUES // count // len(self._sizes), 1))
        draws = length // gap
        tallies = np.zeros((count, 2, self._tallied))
        energies = np.zeros((count, draws))
        counts = np.zeros((count, self._sizes[self._counted].sum()))
        worlds = np.empty((count, draws, len(self._sizes)), np.int64)
        for batch in range(count):
            chain = batch // _BATCHES
            worlds[batch], energies[batch] = run_chain(
                self.network, self._ends[chain], self._rng, draws, gap, tallies[batch]
            )
            self._ends[chain] = worlds[batch, -1]
            self._descendants.completed(worlds[batch], self._rng)
            cells = worlds[batch][:, self._counted] + self._starts[self._counted]
            counts[batch] = np.bincount(cells.ravel() - self._tallied, minlength=counts.shape[1])
        shares = np.hstack([self._blended(tallies / (draws * gap)), counts / draws])
        possible = are_possible(energies)
        self.found_world |= bool(possible.any())
        sizes = self._sizes[self._wanted]
        places, values = expand(sizes)
        batches = np.zeros((count, len(sizes), sizes.max(initial=1)))
        batches[:, places, values] = shares[:, self._starts[self._wanted][places] + values]
        return Averages(batches, worlds, count * draws * gap, bool(possible.all()) and _agree(shares))

    def _blended(self, tallies: Floats) -> Floats:
        """Updates and flips each give an estimate. They are mixed in the proportion that varies least."""
        updates, flips = tallies.swapaxes(0, 1)
        if not len(self.network.pairs):
            return np.asarray(updates)
        noise, difference = (each - each.mean(axis=0) for each in (updates, flips - updates))
        weight = -np.vdot(noise, difference) / (np.vdot(difference, difference) + 1e-300)
        return np.asarray(updates + np.clip(weight, 0, 1) * (flips - updates))


def _agree(shares: Floats) -> bool:
    """Gelman and Rubin's test, on half chains, for every value of every node."""
    halves = shares.reshape(2 * CHAINS, _BATCHES // 2, -1).mean(axis=1)
    within = np.mean(halves * (1 - halves), axis=0)
    return bool(np.all(halves.var(axis=0, ddof=1) <= _MOST_APART * (within + _RARE)))
