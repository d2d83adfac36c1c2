"""The Lagrangian index policy, as a solver for a queue."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, Ints, totals
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit
from pdecm.runtime.limid.queues.bandit.indices import Outlook, rankings, score_tables
from pdecm.runtime.limid.queues.bandit.individuals import Entangled, populations_of, with_single_periods
from pdecm.runtime.limid.queues.bandit.induction import flow, idle_utilities, solve
from pdecm.runtime.limid.queues.bandit.places import Places
from pdecm.runtime.limid.queues.bandit.prices import PriceSearch
from pdecm.runtime.limid.queues.bandit.simulation import Simulation
from pdecm.runtime.limid.queues.bandit.tabulation import Tabulation
from pdecm.runtime.limid.queues.scores import Queued
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Guarantee, Prepared, Refusal

_NARROW_GAP = 1e-3  # within which a sample's prices are good enough


def prepare_index_policy(lowering: Lowering, budget: Budget) -> Prepared[Queued] | Refusal:
    if lowering.model.requires:
        return Refusal.unsuited("it takes no `require`")
    try:
        populations = populations_of(lowering.model)
        lowering = with_single_periods(lowering, populations)
        tabulation = Tabulation(Places(lowering, populations))
    except Entangled as reason:
        return Refusal.unsuited(str(reason))
    return Prepared(tabulation.cost, Guarantee.BOUNDED, partial(_run, lowering, tabulation), share=1.0)


def _run(
    lowering: Lowering, tabulation: Tabulation, budget: Budget, incumbent: Queued | None
) -> Iterator[Queued | Bound]:
    try:
        bandit = tabulation.bandit(budget)
    except Entangled as reason:
        raise LimitError.at(None, str(reason)) from None
    names = [utility.name for utility in lowering.model.utilities]
    idle = idle_utilities(bandit)
    nothing = float(idle.sum())
    yield Queued(lowering, {}, nothing, None, _named(names, idle), bandit.market.spent, doing_nothing=nothing)

    budget.report("Pricing the limits")
    search = PriceSearch(bandit, budget.child(0.5))
    search.settle()
    for is_last in (False, True):
        market = bandit.market
        prices = search.prices
        solved = [solve(arms, market, prices) for arms in bandit.arms]
        simulation = Simulation(bandit, prices, solved, budget)
        yield Bound(simulation.bound)
        budget.report("Simulating the queue", bound=simulation.bound)
        outlooks = [
            Outlook(each.nets, _likelihoods(bandit, arms, search))
            for arms, each in zip(bandit.arms, solved, strict=True)
        ]
        ranked = rankings(bandit, outlooks, prices, search.fair_prices)
        found = simulation.estimate(ranked)
        worth = totals(market.rows, prices * market.likelihoods, len(market.room))
        tables = score_tables(bandit, ranked)
        by_utility = _named(names, found.by_utility)
        yield Queued(lowering, tables, found.value, found.stderr, by_utility, found.used, worth, nothing)
        is_close = simulation.bound - found.value <= budget.gap(_NARROW_GAP) * abs(found.value)
        if is_last or is_close or not search.is_sampled or budget.expired:
            return
        search.refine()


def _likelihoods(bandit: Bandit, arms: Arms, search: PriceSearch) -> list[Floats] | None:
    if all(_sees_all(stage.signals, choice.sights) for stage in arms.stages for choice in stage.choices):
        return None
    policies = solve(arms, bandit.market, search.prices, search.temperature).policies
    return [shares.sum(axis=2) for shares in flow(arms, policies)]


def _sees_all(signals: Floats, sights: Ints) -> bool:
    rows = np.sort(sights.reshape(-1, sights.shape[-1]), axis=0)
    return len(sights) == len(signals) and bool(np.diff(rows, axis=0).all())


def _named(names: list[str], values: Floats) -> dict[str, float]:
    return dict(zip(names, values.tolist(), strict=True))
