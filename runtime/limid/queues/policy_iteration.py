"""Approximate policy iteration, for any model with a queue that can be simulated.

Each round estimates the advantages of acting under the present scores, ranks by them, and prices each limit by those
whom it turns away. Estimated requirements are priced too. All rounds are judged on the same episodes, and the best on
fresh ones. See Bertsekas (2011), "Approximate policy iteration: a survey and some new methods".
"""

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, totals
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.limid.queues.advantages import Prober, Tally
from pdecm.runtime.limid.queues.episodes import Episodes
from pdecm.runtime.limid.queues.goals import Goals
from pdecm.runtime.limid.queues.index_starts import IndexStarts
from pdecm.runtime.limid.queues.lines import Orders
from pdecm.runtime.limid.queues.local_relaxation import local_bound
from pdecm.runtime.limid.queues.process import Process, Watcher
from pdecm.runtime.limid.queues.ranking import Margins, Ranking
from pdecm.runtime.limid.queues.scores import Queued, ScoreTable, with_single_members
from pdecm.runtime.limid.queues.side_actions import best_tables
from pdecm.runtime.limid.queues.valuation import (
    FEWEST_EPISODES,
    Worth,
    exact_worth,
    fresh_episodes,
    fresh_worth,
    in_time,
    same_rows,
    simulated_worth,
    with_worth,
)
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

_ROUNDS = 10
_PRICED_ROUNDS = 24  # where a `require` has a price to be found
_CELLS_A_SECOND = 50_000  # of one round's episodes, for each second allowed
_FEW = 300  # episodes of a round, which say little about each individual
_STRETCH = 3  # times the usual work, to come nearer to that
_MOST_EPISODES = 4_000  # of one round
_SHARE_OF_SEARCH = 0.75  # of the time; the rest is for fresh episodes
_BOUND_SHARE = 0.1
_MEMORY = 0.7  # what is left of a sample's weight after a round
_FINED_ROUNDS = 12  # of the index policy
_FRESH_TRIES = 4
_FEW_CHANGES = 12  # of actions that do not queue, up to which each is tried
_QUICK_LISTING = 40  # ground actions, up to which every round may be valued exactly


class PolicyIteration:
    def __init__(self, written: Lowering, budget: Budget) -> None:
        budget.report("Preparing to simulate the queue")
        self._budget = budget
        self._written = written
        self._rng = np.random.default_rng(budget.options.seed)
        self._process = process = Process(written)
        self._queues = queues = process.queues
        self._goals = Goals(process.lowering)
        self._episodes = Episodes(process, self._rng)
        usual = _CELLS_A_SECOND * budget.seconds // process.width
        self._count = int(np.clip(max(usual, min(_STRETCH * usual, _FEW)), FEWEST_EPISODES, _MOST_EPISODES))
        self._tallies = {action: Tally(written, queues, action) for action in queues.families}
        self._trials = list(self._episodes.lots(self._count))
        self._sides = [action for action in queues.families if not action.queue]
        self._prices = np.zeros(len(queues.restrictions.limits))
        self._is_listed = len(process.open) <= _QUICK_LISTING
        self._is_priced = False
        self._declined: dict[Variable, Ints] | None = None  # the first tables that were tried and lost
        self._tried: list[tuple[Orders, Worth]] = []

    def best(self) -> Queued:
        budget = self._budget
        idle = self._queues.orders()
        leaning = {action: self._leaning(action, table, 1.0) for action, table in idle.tables.items()}
        start = Orders(idle.scores, best_tables(self._queues, leaning, self._prices, budget))
        self._worth(start)
        searching = budget.child(_SHARE_OF_SEARCH)
        starts = IndexStarts(self._written, self._episodes, self._goals, self._trials[0])
        has_indices = self._try(starts.beside(start.tables, searching))
        if has_indices:
            self._try_other_values(starts, searching.child(0.5))
            self._try_fines(starts, searching.child(0.5))
        if len(self._process.open) and not (has_indices and starts.is_whole and self._count < _FEW):
            self._iterate(start, searching)
            # Scores adapt to the other actions, which then look best as they are. So a first change gets its own turn.
            if self._declined is not None and not searching.expired:
                self._iterate(Orders(start.scores, self._declined), searching)
            others = [each.tables for each in self._ranked() if not _are_same(each.tables, start.tables)]
            if has_indices and others and not budget.expired:
                self._try(starts.beside(others[0], budget.child(0.5)))
        budget.report("Estimating the plan's worth")
        for orders in [*self._ranked()[:_FRESH_TRIES], start]:
            worth = fresh_worth(self._episodes, self._goals, orders, budget)
            if np.all((shortfalls := worth.shortfalls(self._goals)) <= 0):
                return self._answer(orders, worth, start if _are_same(start.tables, idle.tables) else None)
        message = "the search found no scores that meet this `require`, though there may be some"
        raise LimitError.at(self._goals.requires[int(shortfalls.argmax())].span, message, "loosen it, or add capacity")

    def bound(self) -> float:
        budget = self._budget.child(at_most=_BOUND_SHARE * self._budget.seconds)
        budget.report("Bounding every policy")
        found = attempt(lambda: local_bound(self._process, budget)) if budget.seconds_left else np.inf
        return np.inf if isinstance(found, Refusal) else found

    def _try(self, starts: list[Orders]) -> bool:
        for orders in starts:
            self._worth(Orders(self._alike(orders.scores), orders.tables))
        return bool(starts)

    def _try_other_values(self, starts: IndexStarts, budget: Budget) -> None:
        """Of a few other actions, one after another. Each is judged with the indices that suit it."""
        queues = self._queues
        nodes = [(action, node) for action in self._sides for node in np.flatnonzero(queues.is_open(action)).tolist()]
        if sum(action.range.size - 1 for action, _ in nodes) > _FEW_CHANGES:
            return
        for action, node in nodes:
            held = self._ranked()[0].tables
            for value in range(action.range.size):
                if value != held[action][node, 0] and not budget.expired:
                    leaning = {each: self._leaning(each, table, 1.0) for each, table in held.items()}
                    leaning[action][node, :, value] = 2 * len(nodes)
                    tables = best_tables(queues, leaning, np.zeros(len(self._prices)), self._budget)
                    self._try([] if _are_same(tables, held) else starts.beside(tables, budget))

    def _try_fines(self, starts: IndexStarts, budget: Budget) -> None:
        """One for all the groundings of a `require`."""
        goals = self._goals
        figures = [np.flatnonzero([each is require for each in goals.requires]) for require in starts.excesses]
        first = self._first_fines()[goals.guides]
        first = np.array([first[own].min() for own in figures])
        fines = _Fines(len(figures))
        tables = self._ranked()[0].tables
        for _ in range(_FINED_ROUNDS):
            shortfalls = self._tried[-1][1].shortfalls(goals, self._count)
            fines.update(np.array([shortfalls[own].max() for own in figures]), first)
            if not fines.are_moving or budget.expired or not self._try(starts.beside(tables, budget, fines.values)):
                return

    def _ranked(self) -> list[Orders]:
        return [each for each, _ in sorted(self._tried, key=lambda each: self._merit(each[1]), reverse=True)]

    def _iterate(self, orders: Orders, budget: Budget) -> None:
        queues = self._queues
        goals = self._goals
        prober = Prober(self._episodes, goals, self._rng)
        ranking = Ranking(queues)
        tallies = self._tallies
        fines = _Fines(len(goals.requires))
        guides = np.array(goals.guides, np.int64)
        worth = self._tried[0][1]
        self._is_priced = True
        whole = queues.room(queues.tables_of(None))
        rounds = _PRICED_ROUNDS if goals.requires else _ROUNDS
        for number in range(rounds):
            budget.report("Improving the scores", number / rounds, max(self._merit(each) for _, each in self._tried)[1])
            briefing = self._process.briefing(orders)
            weights = np.append(np.ones(goals.utilities), -totals(guides, fines.values, len(guides)))
            for tally in tallies.values():
                tally.fade(_MEMORY * min(number / 3, 1) * (0.5 if fines.are_moving else 1))
            for lots in in_time(self._episodes.lots(self._count), budget):
                for action, nodes, rows, values, gains in prober.probe(
                    briefing, lots, weights, worth.tangents, self._prices
                ):
                    tallies[action].add(nodes, rows, values, gains)
            advantages = {action: tally.means() for action, tally in tallies.items()}
            orders = Orders(self._alike(ranking.scores(advantages, self._prices)), orders.tables)
            margins = Margins(queues, advantages, self._prices, whole)
            worth = self._worth(orders, margins)
            self._prices += (margins.prices - self._prices) / (1 + min(number, 4) / 2)
            if self._sides and not budget.expired:
                orders, worth = self._with_other_tables(orders, worth, advantages, weights)
            fines.update(worth.shortfalls(goals, self._count), self._first_fines()[guides])
            if budget.expired:
                return

    def _with_other_tables(
        self,
        orders: Orders,
        worth: Worth,
        advantages: dict[Variable, Floats],
        weights: Floats,
    ) -> tuple[Orders, Worth]:
        """Changes that each gain may not gain together, so those that gain little are held back until the rest do."""
        queues = self._queues
        gains = {
            action: (self._tallies[action].chances()[:, :, None] + 1e-9) * np.nan_to_num(advantages[action])
            for action in self._sides
        }
        most = max(
            float((own - np.take_along_axis(own, orders.tables[action][..., None], 2)).max(initial=0))
            for action, own in gains.items()
        )
        for share in (1e-6, 0.3, 0.95):
            held = {
                action: own * (1 + 1e-3 * self._rng.random(own.shape))  # so that alike members can part
                + self._leaning(action, orders.tables[action], share * (most or 1e-6))
                for action, own in gains.items()
            }
            other = Orders(orders.scores, best_tables(queues, held, self._prices, self._budget))
            if _are_same(other.tables, orders.tables):
                break
            found = self._worth(other)
            if weights @ np.append(found.utilities - worth.utilities, found.excesses - worth.excesses) > 0:
                return other, found
            self._declined = self._declined or other.tables
        return orders, worth

    def _leaning(self, action: Variable, table: Ints, amount: float) -> Floats:
        """Gains that favour this table."""
        return np.asarray(amount * (table[..., None] == np.arange(action.range.size)))

    def _worth(self, orders: Orders, watch: Watcher | None = None) -> Worth:
        briefing = self._process.briefing(orders)
        exact = attempt(lambda: exact_worth(self._process, self._goals, briefing)) if self._is_listed else None
        self._is_listed = isinstance(exact, Worth)
        trials = self._trials[: 1 if self._is_listed else None]
        worth = simulated_worth(self._episodes, self._goals, briefing, trials, watch)
        self._tried.append((orders, replace(exact, deviation=worth.deviation) if isinstance(exact, Worth) else worth))
        return self._tried[-1][1]

    def _merit(self, worth: Worth) -> tuple[float, float]:
        overdrawn = worth.shortfalls(self._goals, min(2 * self._count, fresh_episodes(self._process))).clip(min=0).sum()
        return -float(overdrawn), float(np.nan_to_num(worth.value, nan=-np.inf))

    def _first_fines(self) -> Floats:
        """A first guess at each requirement's price: the range of the utility, over that of its excess."""
        worths = [worth for _, worth in self._tried]
        utility = np.ptp([each.value for each in worths]) or worths[-1].deviation or 1.0
        excess = np.maximum(np.ptp([each.excesses for each in worths], axis=0), np.abs(worths[-1].excesses))
        return np.asarray(np.nan_to_num(utility / np.where(excess > 0, excess, 1) / max(excess.size, 1) ** 0.5))

    def _alike(self, scores: dict[Variable, Floats]) -> dict[Variable, Floats]:
        """Members of a group get the same scores."""
        for action, own in scores.items():
            tally = self._tallies[action]
            common = np.empty(tally.shape)
            common[tally.kinds] = own
            scores[action] = common[tally.kinds]
        return scores

    def _answer(self, orders: Orders, worth: Worth, idle: Orders | None) -> Queued:
        process = self._process
        has_own_tables = any(action.logvars for action in self._sides)
        lowering = process.lowering if has_own_tables else _with_single_stages(self._written)
        scores = {}
        tables = {}
        for action in self._queues.families:
            family = lowering.variables.families[action]
            positions = [family.rows.positions[x] for x in action.logvars]
            own = process.lowering.variables.find(action, positions, len(family.rows))
            own -= self._queues.families[action].first
            if action.queue:
                scores[action] = ScoreTable(family.nodes, orders.scores[action][own])
            else:
                tables[action] = orders.tables[action][own]
        nothing = error = None
        if idle is not None:
            found = worth if idle is orders else self._tried[0][1]
            if found.episodes and not worth.episodes:
                found = fresh_worth(self._episodes, self._goals, idle, self._budget)
            if np.all(found.shortfalls(self._goals) <= 0):
                nothing, error = found.value, found.stderr
        prices = self._prices[same_rows(lowering, process.lowering)] if self._is_priced else None
        queued = Queued(lowering, scores, 0.0, None, {}, np.zeros(0), prices, nothing, tables, self._episodes.converged)
        return with_worth(replace(queued, idle_stderr=error), process, worth)


def _are_same(tables: dict[Variable, Ints], others: dict[Variable, Ints]) -> bool:
    return all(np.array_equal(table, others[action]) for action, table in tables.items())


def _with_single_stages(lowering: Lowering) -> Lowering:
    """Alike periods are still served one by one."""
    clocks = {each.queue.over.domain for each in lowering.model.variables if each.queue and each.queue.over}
    return with_single_members(lowering, clocks)


class _Fines:
    """The price of each requirement. It moves by a factor, which shrinks whenever it has overshot."""

    def __init__(self, count: int) -> None:
        self.values = np.zeros(count)
        self._steps = np.full(count, np.log(2))
        self._signs = np.zeros(count)

    @property
    def are_moving(self) -> bool:
        return bool(self.values.any())

    def update(self, shortfalls: Floats, first: Floats) -> None:
        signs = np.where(shortfalls > 0, 1.0, np.where(self.values > 0, -1.0, 0.0))
        self._steps = (self._steps * np.where(signs * self._signs < 0, 0.4, 1.15)).clip(0.01, np.log(4))
        self.values = np.where(self.values > 0, self.values * np.exp(signs * self._steps), first * (signs > 0))
        self._signs = signs
