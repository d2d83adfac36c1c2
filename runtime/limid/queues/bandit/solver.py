"""The Lagrangian index policy, as a solver for a queue."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, totals
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.compiler.interface import Lowering
from pdecm.runtime.limid.queues.bandit.arms import Bandit, Stage
from pdecm.runtime.limid.queues.bandit.indices import Outlook, Ranking, rankings, score_tables
from pdecm.runtime.limid.queues.bandit.individuals import (
    Entangled,
    Names,
    populations_of,
    refusing,
    with_single_periods,
)
from pdecm.runtime.limid.queues.bandit.induction import expected_utilities, flow, lagrangian_bound, sales, solve
from pdecm.runtime.limid.queues.bandit.memoryless import memoryless_outlooks
from pdecm.runtime.limid.queues.bandit.mixing import in_sections, perturbed
from pdecm.runtime.limid.queues.bandit.places import Places
from pdecm.runtime.limid.queues.bandit.prices import PriceSearch
from pdecm.runtime.limid.queues.bandit.simulation import Simulation, Valuation
from pdecm.runtime.limid.queues.bandit.tabulation import Tabulation
from pdecm.runtime.limid.queues.scores import Queued
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Guarantee, Prepared, Refusal

_NARROW_GAP = 1e-3  # within which no better prices or scores are sought
_SAMPLES_GAP = 0.02  # a wider one is not down to a sample's prices
_MIXING_GAP = 0.02  # of the most that can be gained, from which alike individuals are tried apart
_WORTH_MIXING = 0.25  # of the gap
_UNWANTED = 1e-2  # of a fair price: so little is left of the smoothing on a limit that no one uses
_PRICING_SHARE = 0.5  # of the time


def prepare_index_policy(lowering: Lowering, budget: Budget) -> Prepared[Queued] | Refusal:
    if lowering.model.requires:
        return Refusal.unsuited("it takes no `require`")
    try:
        populations = populations_of(lowering.model)
        lowering = with_single_periods(lowering, populations)
        tabulation = Tabulation(Places(lowering, populations))
    except Entangled as reason:
        return Refusal.unsuited(str(reason))
    return Prepared(tabulation.cost, Guarantee.BOUNDED, partial(_run, lowering, populations, tabulation), share=1.0)


def _run(
    lowering: Lowering, populations: list[Names], tabulation: Tabulation, budget: Budget, incumbent: Queued | None
) -> Iterator[Queued | Bound]:
    with refusing():
        bandit = tabulation.bandit(budget)
    search = _Search(lowering, bandit, budget)
    yield from search.run()
    if search.may_need_a_mixture and (finer := in_sections(lowering, populations, bandit)):
        budget.report("Mixing the moves of alike individuals")
        with refusing():
            sections = Tabulation(Places(finer, populations)).bandit(budget)
        mixed = _Search(finer, sections, budget, perturbed(sections, search.stake, budget.options.seed)).guided()
        if search.is_clearly_beaten_by(mixed):
            yield mixed
    if search.is_open and (longer := tabulation.with_memory()):
        budget.report("Narrowing the bound")
        prices = PriceSearch(bandit := longer.bandit(budget), budget)
        prices.settle()
        yield Bound(lagrangian_bound(bandit, prices.prices))


class _Search:
    def __init__(self, lowering: Lowering, bandit: Bandit, budget: Budget, guide: Bandit | None = None) -> None:
        """The prices are those of the `guide`, if there is one."""
        self._guide = guide or bandit
        self._lowering = lowering
        self._bandit = bandit
        self._budget = budget
        idle = [[np.eye(each.reward.shape[2])[:, [each.idle_move]] for each in arms.stages] for arms in bandit.arms]
        self._idle = expected_utilities(bandit, idle)
        self._search = PriceSearch(self._guide, budget.child(_PRICING_SHARE))
        self.stake = self._search.stake
        self._value = -np.inf
        self._bound = np.inf

    def run(self) -> Iterator[Queued | Bound]:
        bandit = self._bandit
        search = self._search
        yield self._queued([], Valuation(float(self._idle.sum()), None, self._idle, bandit.market.spent))
        self._budget.report("Pricing the limits")
        search.settle()
        simulation = yield from self._at_best_prices()
        if not all(arms.is_state_seen for arms in bandit.arms):
            if self.is_open:
                yield self._simulated(simulation, *memoryless_outlooks(bandit, search, self._budget))
        elif search.is_sampled and self.is_open and self._bound - self._value < _SAMPLES_GAP * abs(self._value):
            search.refine()
            yield from self._at_best_prices()

    def guided(self) -> Queued:
        search = self._search
        search.settle()
        simulation = Simulation(self._bandit, search.prices, self._budget)
        if not all(arms.is_state_seen for arms in self._guide.arms):
            return self._simulated(simulation, *memoryless_outlooks(self._guide, search, self._budget))
        nets = (solve(arms, self._guide.market, search.prices).nets for arms in self._guide.arms)
        outlooks = [Outlook(own, [np.ones(1)] * len(own), [np.ones(1)] * len(own)) for own in nets]
        return self._simulated(simulation, outlooks, search.prices)

    @property
    def may_need_a_mixture(self) -> bool:
        return self.is_open and bool(self._bound - self._value > _MIXING_GAP * (self._bound - self._idle.sum()))

    def is_clearly_beaten_by(self, other: Queued) -> bool:
        """By enough to be worth a plan that is longer to read."""
        gain = other.value - self._value
        return gain > max(_WORTH_MIXING * (self._bound - self._value), STANDARD_ERRORS * (other.stderr or 0))

    @property
    def is_open(self) -> bool:
        """Whether there is time, and a gap that is worth it."""
        budget = self._budget
        return not budget.expired and self._bound - self._value > budget.gap(_NARROW_GAP) * abs(self._value)

    def _at_best_prices(self) -> Generator[Queued | Bound, None, Simulation]:
        simulation = Simulation(self._bandit, self._search.prices, self._budget)
        self._bound = min(self._bound, simulation.bound)
        yield Bound(simulation.bound)
        yield self._as_if_all_were_seen(simulation)
        return simulation

    def _as_if_all_were_seen(self, simulation: Simulation) -> Queued:
        bandit = self._bandit
        market = bandit.market
        search = self._search
        outlooks = []
        for arms, solved in zip(bandit.arms, simulation.solved, strict=True):
            policies = likelihoods = [np.ones(1)] * len(arms.stages)
            if not arms.is_all_seen:
                policies = solve(arms, market, search.prices, search.temperature).policies
                likelihoods = [shares.sum(axis=2) for shares in flow(arms, policies)]
            outlooks.append(Outlook(solved.nets, policies, likelihoods))
        if market.is_scarce.any() or not all(arms.is_all_seen for arms in bandit.arms):
            return self._simulated(simulation, outlooks, search.prices)

        # No one is ever turned away, so each has its own best policy.
        best = [
            list(map(_best_moves, arms.stages, each.nets)) for arms, each in zip(bandit.arms, outlooks, strict=True)
        ]
        sold = sum(sales(arms, market, own) for arms, own in zip(bandit.arms, best, strict=True))
        used = market.spent + np.asarray(sold)[: len(market.spent)]
        ranked = rankings(bandit, outlooks, search.prices, search.fair_prices)
        return self._queued(ranked, Valuation(simulation.bound, None, expected_utilities(bandit, best), used))

    def _simulated(self, simulation: Simulation, outlooks: list[Outlook], prices: Floats) -> Queued:
        self._budget.report("Simulating the queue", bound=simulation.bound)
        ranked = rankings(self._bandit, outlooks, prices, self._search.fair_prices)
        return self._queued(ranked, simulation.estimate(ranked, self._search.stake), prices)

    def _queued(self, ranked: list[Ranking], found: Valuation, prices: Floats | None = None) -> Queued:
        market = self._bandit.market
        self._value = max(self._value, found.value)
        names = (utility.name for utility in self._lowering.model.utilities)
        if prices is not None:
            is_unused = np.append(found.used == market.spent, np.zeros(len(market.room), bool))[market.rows]
            prices = np.where(is_unused & (prices < _UNWANTED * self._search.fair_prices), 0, prices)
            prices = totals(market.rows, prices * market.likelihoods, len(market.room))[: len(market.spent)]
        return Queued(
            lowering=self._lowering,
            scores=score_tables(self._bandit, ranked),
            value=found.value,
            stderr=found.stderr,
            by_utility=dict(zip(names, found.by_utility.tolist(), strict=True)),
            used=found.used,
            prices=prices,
            doing_nothing=float(self._idle.sum()),
        )


def _best_moves(stage: Stage, nets: Floats) -> Floats:
    """Idle, unless another is better."""
    best = np.where(nets[:, :, stage.idle_move] == nets.max(axis=2), stage.idle_move, nets.argmax(axis=2))
    return np.asarray(best[:, :, None] == np.arange(nets.shape[2])[:, None], np.float64)
