"""What the scores are worth when the queue is carried out.

An episode counts as the Lagrangian bound, less what its moves lose against the best, less the price of what it leaves
unused. That has the mean of its utility, since the values are a martingale control variate, and far less noise.
Henderson and Glynn (2002), "Approximating martingales for variance reduction in Markov process simulation".
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import NO_INTS, Floats, Ints, joined, picked, row_ids, spans
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit, Choice, check_cells
from pdecm.runtime.limid.queues.bandit.cohorts import Bands, Cohort, Singles
from pdecm.runtime.limid.queues.bandit.indices import Ranking
from pdecm.runtime.limid.queues.bandit.induction import dual_value, solve
from pdecm.runtime.limid.queues.scores import episode_deviation
from pdecm.runtime.limid.queues.serving import Line, room_under, serve
from pdecm.runtime.planner.budget import Budget

_BAND_CELLS = 4_096  # of the bands into which large groups are cut, where it matters which members are served
_LEAST_BANDS = 16  # of one group
_COARSER = 4  # times as wide are the bands that show what that costs
_MOST_SINGLES = 20_000  # alike members who are followed one by one for that
_FIRST_WORK = 2e6  # seats times stages times episodes
_READING_WORK = 2e7  # the same, for a query
_HELD = 2e6  # cells of the episodes that are run together
_LEAST_EPISODES = 8
_FIRST_EPISODES = 1_000
_MOST_EPISODES = 20_000
_EFFORTS = ((1e-4, 4e6), (2e-3, 2e7))  # standard errors, as shares of the value, and the work that each is worth


class Valuation(Struct, frozen=True, eq=False):
    value: float
    stderr: float | None  # None if it is exact
    by_utility: Floats
    used: Floats  # [row]


class _Episodes(Struct, frozen=True, eq=False):
    losses: Floats  # [episode]: against the bound
    utilities: Floats  # [episode, utility]
    signals: Ints  # [stage, episode]
    used: Floats  # [row]: by all episodes together


class _Offer(Struct, frozen=True, eq=False):
    """The candidates of one choice in one cohort, in the order of their turns."""

    cohort: Cohort
    choice: Choice
    turns: Ints
    seats: Ints
    rows: Ints
    values: Ints


def _has_private_history(arms: Arms) -> bool:
    """Whether members who see the same row may differ, so that it matters which of them are served."""
    return not arms.is_state_seen or any(len(stage.choices) > 1 for stage in arms.stages)


class Simulation:
    def __init__(self, bandit: Bandit, prices: Floats, budget: Budget) -> None:
        self._bandit = bandit
        self._prices = prices
        self.solved = [solve(arms, bandit.market, prices) for arms in bandit.arms]
        self._budget = budget
        self._bands = []  # [population]: of each group that is counted
        self._is_counted = []  # [population][unit]
        self._width = 1.0  # cells of one episode in one stage
        for arms in bandit.arms:
            cells = max(math.prod(stage.chances.shape[2:4]) for stage in arms.stages)
            bands = 1
            if _has_private_history(arms):
                groups = int(np.count_nonzero(arms.members > cells)) or 1
                bands = max(_BAND_CELLS // (cells * groups), _LEAST_BANDS)
            is_counted = arms.members > cells * bands
            if bands > 1 and arms.members[is_counted].sum() <= _MOST_SINGLES:
                is_counted[:] = False
            self._is_counted.append(is_counted)
            self._bands.append(bands if is_counted.any() else 1)
            self._width += np.where(is_counted, cells * bands, arms.members).sum()
        check_cells(_LEAST_EPISODES * self._width)
        self.bound = dual_value(bandit, prices, self.solved)

    def estimate(self, ranked: list[Ranking], stake: float) -> Valuation:
        """An event that no episode met is taken to cost `stake`, once in as many again."""
        random = np.random.default_rng(self._budget.options.seed)
        work = self._width * len(ranked)
        first = int(np.clip(_FIRST_WORK / work, _LEAST_EPISODES, _FIRST_EPISODES))
        runs = list(self._runs(ranked, first, 1, random))
        mean, stderr = _mean_loss(runs)
        spread = stderr * math.sqrt(first) / (abs(self.bound - mean) or math.inf)
        wanted = max(min((spread / precision) ** 2, most / work) for precision, most in _EFFORTS)
        if (more := int(min(wanted, _MOST_EPISODES)) - first) > 0 and not self._budget.expired:
            runs += self._runs(ranked, more, 1, random)
            mean, stderr = _mean_loss(runs)
        if max(self._bands) > 1:
            # The order within a band is lost. That costs less than it does in wider bands.
            stderr = math.hypot(stderr, mean - _mean_loss(list(self._runs(ranked, first, _COARSER, random)))[0])
        utilities = np.vstack([each.utilities for each in runs])
        by_utility = utilities.mean(axis=0) + self._bandit.constants
        noise = utilities.var(axis=0)
        if noise.any():  # the plain means are less sure than the total, so they give way to it
            by_utility += (self.bound - mean - by_utility.sum()) * noise / noise.sum()
        used = self._bandit.market.spent + sum(each.used for each in runs) / len(utilities)
        return Valuation(self.bound - mean, math.hypot(stderr, stake / len(utilities)), by_utility, used)

    def utilities(self, ranked: list[Ranking], most: int) -> Floats:
        """[episode, utility], in as many episodes as are cheap."""
        random = np.random.default_rng([self._budget.options.seed, 1])
        count = int(np.clip(_READING_WORK / (self._width * len(ranked)), _LEAST_EPISODES, most))
        runs = list(self._runs(ranked, count, 1, random))
        signals = np.hstack([each.signals for each in runs])
        shared = (table[own] for table, own in zip(self._bandit.shared, signals, strict=False))
        return sum(shared, np.vstack([each.utilities for each in runs]))

    def _runs(
        self, ranked: list[Ranking], count: int, coarser: int, random: np.random.Generator
    ) -> Iterator[_Episodes]:
        states = max(stage.chances.shape[4] for arms in self._bandit.arms for stage in arms.stages)
        together = max(int(_HELD / (self._width * states + len(self._bandit.market.room))), 1)
        for first in range(0, count, together):
            if first >= _LEAST_EPISODES and self._budget.expired:
                return
            yield self._run(ranked, min(together, count - first), coarser, random)

    def _cohorts(self, episodes: int, coarser: int, random: np.random.Generator) -> Iterator[tuple[int, Cohort]]:
        for population, (arms, is_counted) in enumerate(zip(self._bandit.arms, self._is_counted, strict=True)):
            if not is_counted.all():
                units = np.flatnonzero(~is_counted)
                yield population, Singles(np.repeat(units, arms.members[units].astype(np.int64)), episodes, random)
            if is_counted.any():
                bands = max(self._bands[population] // coarser, 1)
                yield population, Bands(arms, np.flatnonzero(is_counted), bands, episodes, random)

    def _run(self, ranked: list[Ranking], episodes: int, coarser: int, random: np.random.Generator) -> _Episodes:
        bandit = self._bandit
        market = bandit.market
        cohorts = list(self._cohorts(episodes, coarser, random))
        height = len(market.spent)
        start = room_under(market.room[:height] + market.spent, market.spent)
        room = np.tile(start, (episodes, 1))
        losses = np.zeros(episodes)
        utilities = np.zeros((episodes, len(bandit.constants)))
        signals = np.zeros((len(ranked) + 1, episodes), np.int64)
        for number, ranking in enumerate(ranked):
            self._budget.check()
            stages = [arms.stages[number] for arms in bandit.arms]
            for population, cohort in cohorts:
                cohort.begin(stages[population], signals[number])
            _carry_out(list(self._offers(number, ranking, cohorts)), room)
            steps = np.cumsum(stages[0].signals[:, :-1], axis=1)
            signals[number + 1] = (random.random((episodes, 1)) >= steps[signals[number]]).sum(axis=1)
            for population, cohort in cohorts:
                nets = self.solved[population].nets[number]
                values = self.solved[population].values[number]
                losses += cohort.total(np.where(nets > -np.inf, values[:, :, None] - nets, 0))
                for utility, table in stages[population].utilities.items():
                    utilities[:, utility] += cohort.total(table)
                cohort.advance(stages[population], signals[number + 1])
        used = start - room
        prices = self._prices[market.firsts[:height] + signals[market.stages[:height]].T]
        losses += (prices * (market.room[:height] - used)).sum(axis=1)
        return _Episodes(losses, utilities, signals, used.sum(axis=0))

    def _offers(self, number: int, ranking: Ranking, cohorts: list[tuple[int, Cohort]]) -> Iterator[_Offer]:
        first = 0
        for population, (arms, tables) in enumerate(zip(self._bandit.arms, ranking.scores, strict=True)):
            for choice, scores in zip(arms.stages[number].choices, tables, strict=True):
                turns = np.flatnonzero((ranking.order >= first) & (ranking.order < first + scores.size))
                units, rows, values = np.unravel_index(ranking.order[turns] - first, scores.shape)
                first += scores.size
                for cohort in (cohort for own, cohort in cohorts if own == population):
                    lengths = np.bincount(cohort.units, minlength=len(arms.members))
                    owners, seats = spans((np.cumsum(lengths) - lengths)[units], lengths[units])
                    if len(seats):
                        yield _Offer(cohort, choice, turns[owners], seats, rows[owners], values[owners])


def _carry_out(offers: list[_Offer], room: Floats) -> None:
    """One stage's queue."""
    if not offers:
        return
    order = np.argsort(joined(offer.turns for offer in offers), kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    own_places = np.split(places, np.cumsum([len(offer.turns) for offer in offers]))
    pools = np.empty_like(order)
    waiting: list[Floats] = []
    entries = [(NO_INTS, NO_INTS, np.zeros(0))]
    for offer, own in zip(offers, own_places, strict=False):
        choice = offer.choice
        numbers, firsts = row_ids([offer.seats, offer.rows], len(own))
        pools[own] = numbers + sum(each.shape[1] for each in waiting)
        waiting.append(offer.cohort.waiting(choice, offer.seats[firsts], offer.rows[firsts]))
        units = offer.cohort.units[offer.seats]
        for rows, amounts in zip(choice.rows, choice.amounts, strict=True):
            rows, amounts, _ = np.broadcast_arrays(picked(rows, (units,)), picked(amounts, (offer.values, units)), own)
            is_entry = (amounts != 0) & (rows < room.shape[1])  # the later rows are kept by counters
            entries.append((own[is_entry], rows[is_entry], amounts[is_entry]))
    owners, rows, amounts = map(np.concatenate, zip(*entries, strict=True))
    order = np.argsort(owners, kind="stable")
    served = serve(Line(pools, owners[order], rows[order], amounts[order]), np.hstack(waiting), room)
    for offer, own in zip(offers, own_places, strict=False):
        mine = served if len(offers) == 1 else served[:, own]
        offer.cohort.take(offer.choice, offer.seats, offer.rows, offer.values, mine)


def _mean_loss(runs: list[_Episodes]) -> tuple[float, float]:
    losses = np.concatenate([each.losses for each in runs])
    return float(losses.mean()), episode_deviation(losses) / math.sqrt(len(losses))
