"""Marginals as averages along Markov chains, with their standard errors and a check that the chains agree."""

import math

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints, expand
from pdecm.common.sample_statistics import UNSEEN_DRAWS
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import groundings
from pdecm.runtime.approximate.ground.mcmc import no_world, split_core
from pdecm.runtime.approximate.ground.mcmc_sweeps import are_possible, run_chain, sweep_work
from pdecm.runtime.approximate.ground.starting_worlds import CHAINS, StartingWorlds

_BATCHES = 4  # of each chain, which follow one to warm up
_SHORTEST, _LONGEST = 8, 2_000  # sweeps of a batch
_DOUBLINGS = 3  # of the work, for chains that have not mixed
_KEPT_VALUES = 8_000_000  # in the worlds that are kept
_MOST_APART = 0.1  # the variance between half chains, as a share of that within them: a split R-hat of 1.05
_RARE = 0.02  # a variance that is added to each value's own, so that rare values do not raise an alarm
_LONGEST_TO_BE_PRECISE = 5_000
_AMPLE = 150  # sweeps of a batch, in which chains that can mix do
_PILOT = 6  # times as short as the longest run
_TO_BE_SURE = 1.3  # times the sweeps that a pilot says are needed


class Averages(Struct, frozen=True, eq=False):
    """The batches of one chain are next to each other, in `batches` and in `worlds`."""

    batches: Floats  # [batch, wanted node, value], padded with zeros
    worlds: Ints  # [batch, draw, node]
    sweeps: int  # that were averaged, over all chains
    mixed: bool
    is_stuck: bool  # under a hard constraint
    counted: int  # the draws behind each figure: `sweeps`, or the worlds that were kept


def average(graph: Graph, wanted: Ints, rng: np.random.Generator, work: float) -> Averages:
    """`work` is in edges visited."""
    runner = _Runner(graph, wanted, rng)
    runner.warm_up(length := runner.affordable(work))
    return runner.until_mixed(length, _DOUBLINGS)


def average_to(
    precision: float, graph: Graph, wanted: Ints, rng: np.random.Generator, work: float, held: Ints = NO_INTS
) -> Averages:
    """With no more of the work than that standard error takes. Each chain keeps the `held` nodes as it starts them."""
    if (size := groundings(graph)) > (limit := limits.CHAINED_GROUNDINGS):
        raise LimitError.at(None, f"it has {size:,.0f} groundings to draw, and the limit is {limit:,}")
    runner = _Runner(graph, wanted, rng, held, slack=1 + math.log(len(graph.nodes.sizes)) / 3)
    most = runner.affordable(work, _LONGEST_TO_BE_PRECISE)
    runner.warm_up(length := int(np.clip(most // _PILOT, _SHORTEST, _AMPLE)))
    found = runner.until_mixed(length, 0)
    needed = length * (errors_of(found).max() / precision) ** 2 if found.mixed else math.inf
    if found.mixed and min(needed, most) <= length:
        return found
    return runner.until_mixed(int(min(_TO_BE_SURE * needed, most)), 0 if len(held) or most >= _AMPLE else 2)


def errors_of(found: Averages, batches: Floats | None = None) -> Floats:
    """The standard errors of the marginals, or of means of them in `batches`, allowing for values that are rare."""
    batches = found.batches if batches is None else batches
    errors = standard_error(batches)
    shares = batches.mean(axis=0)
    lag = np.sum(errors**2) * found.counted / (np.sum(shares * (1 - shares)) + 1 / found.counted)
    return np.asarray(np.hypot(errors, UNSEEN_DRAWS * max(lag, 1) / found.counted))


def standard_error(batches: Floats) -> Floats:
    """Of the mean along the first axis. Batches may be correlated, so it is no less than what whole chains show."""
    chains = batches.reshape(CHAINS, len(batches) // CHAINS, *batches.shape[1:]).mean(axis=1)
    return np.asarray(np.sqrt(np.maximum(*(each.var(axis=0, ddof=1) / len(each) for each in (batches, chains)))))


class _Runner:
    """A node that the chains draw is tallied by the chances of each move (Rao-Blackwellisation); others are counted."""

    def __init__(
        self,
        graph: Graph,
        wanted: Ints,
        rng: np.random.Generator,
        held: Ints = NO_INTS,
        slack: float = 1,
    ) -> None:
        """The worst node may disagree `slack` times as much as the usual one, as the worst of many does by chance."""
        self.network, self._descendants = split_core(graph, wanted, held)
        self._found_world = False
        self._rng = rng
        self._wanted = wanted
        self._sizes = graph.nodes.sizes
        self._origins = StartingWorlds(self.network, rng)
        self._ends = self._origins.worlds.copy()
        self._is_held = bool(len(held))
        self._slack = slack
        self._counted = np.setdiff1d(wanted, self.network.free[self._sizes[self.network.free] > 1])
        watched = np.append(self.network.free, self._counted)
        self._tallied = int(self._sizes[self.network.free].sum())
        self._starts = np.zeros(len(self._sizes), np.int64)  # of each watched node's values, when all lie end to end
        self._starts[watched] = np.cumsum(self._sizes[watched]) - self._sizes[watched]

    def affordable(self, work: float, longest: int = _LONGEST) -> int:
        """The length of a batch."""
        sweeps = min(work / sweep_work(self.network), longest * CHAINS * (_BATCHES + 1))
        return int(max(sweeps / len(self._ends) / (_BATCHES + 1), _SHORTEST))

    def until_mixed(self, length: int, doublings: int) -> Averages:
        """Chains that disagree go on for twice as long, and their past is dropped."""
        for doubling in range(doublings + 1):
            if (found := self._averages(length << doubling)).mixed:
                break
        if not self._found_world:
            raise no_world()
        return found

    def warm_up(self, sweeps: int) -> None:
        self._ends = np.concatenate([run_chain(self.network, end, self._rng, 1, sweeps)[0] for end in self._ends])

    def _averages(self, length: int) -> Averages:
        count = len(self._ends) * _BATCHES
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
        self._found_world |= bool(possible.any())
        sizes = self._sizes[self._wanted]
        places, values = expand(sizes)
        batches = np.zeros((count, len(sizes), sizes.max(initial=1)))
        batches[:, places, values] = shares[:, self._starts[self._wanted][places] + values]
        is_stuck = self._origins.is_stuck(worlds)
        compared = batches.reshape(count, -1) if self._is_held else shares
        mixed = bool(possible.all()) and not is_stuck and _agree(compared, self._slack)
        sweeps = count * draws * gap
        return Averages(batches, worlds, sweeps, mixed, is_stuck, count * draws if len(self._counted) else sweeps)

    def _blended(self, tallies: Floats) -> Floats:
        """Updates and flips each give an estimate. They are mixed in the proportion that varies least."""
        updates, flips = tallies.swapaxes(0, 1)
        if not len(self.network.pairs):
            return np.asarray(updates)
        noise, difference = (each - each.mean(axis=0) for each in (updates, flips - updates))
        weight = -np.vdot(noise, difference) / (np.vdot(difference, difference) + 1e-300)
        return np.asarray(updates + np.clip(weight, 0, 1) * (flips - updates))


def _agree(shares: Floats, slack: float) -> bool:
    """Gelman and Rubin's test, on half chains: for every value of every node with some slack, and on average."""
    halves = shares.reshape(2 * len(shares) // _BATCHES, _BATCHES // 2, -1).mean(axis=1)
    apart = halves.var(axis=0, ddof=1) / (np.mean(halves * (1 - halves), axis=0) + _RARE)
    return bool(np.all(apart <= _MOST_APART * slack) and apart.sum() <= _MOST_APART * len(apart))
