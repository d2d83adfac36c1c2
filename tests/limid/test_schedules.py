"""Schedules fixed in advance, by column generation: against the naive interpreter, brute force and the tables."""

import itertools
import random
import signal
from contextlib import suppress

import naive
import numpy as np
import pytest
from generate.schedules import own_chains
from limids import COLUMNS
from properties.plans import assert_search_is_honest
from support import quick_or_long

import pdecm
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.limid.bookings import bookings_of
from pdecm.runtime.limid.schedules.chains import Breadth, Chains
from pdecm.runtime.limid.schedules.stages import stages_of
from pdecm.runtime.limid.schedules.sweep import sweep_of
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

TABLES = "bucket elimination"
ROOFS = """
param n = 6
param years = 6
param kinds = n
logvar R in 1..n
logvar Y in 1..years
data Size(R): number = if kinds == 1 then 3 else 2 + R * 7 % 5
data Rent(R): number = if kinds == 1 then 9 else 5 + R * 11 % 13
prv Stormy(Y): bool
prv Wear(R, Y): 0..2
action Work(R, Y): {none, patch, renew}
prob Stormy(1) = 0.3
prob Stormy(Y + 1) = if Stormy(Y) then 0.6 else 0.2
prob Wear(R, 1) = [0.5, 0.3, 0.2]
let Decay(Y) = if Stormy(Y) then 0.5 else 0.1 + 0.01 * Y
prob Wear(R, Y + 1) | Work(R, Y), Wear(R, Y) {
  none, 0: [1 - Decay(Y), Decay(Y), 0]
  none, 1: [0, 1 - Decay(Y), Decay(Y)]
  none, 2: [0, 0, 1]
  patch, 2: [0, 0.4, 0.6]
  _, _: [1, 0, 0]
}
utility leaks = -Rent(R) * Wear(R, Y)^2
utility works = -Size(R) * ((Work(R, Y) == patch) + 4 * (Work(R, Y) == renew))
resource Crew(Y) = 2 * n
restrict Work(R, Y) = patch uses Size(R) of Crew(Y)
restrict Work(R, Y) = renew uses 2 * Size(R) of Crew(Y)
"""


def best(text, params=None, **options):
    return pdecm.load(text + "\nsolve meu", params).run(jobs=1, **options).results[0]


def worth_of_roofs(roof, schedules):
    """By multiplying matrices over (storm, wear)."""
    belief = np.tile(np.outer([0.7, 0.3], [0.5, 0.3, 0.2]), (len(schedules), 1, 1))
    worth = -(2 + roof * 7 % 5) * np.array([0.0, 1, 4])[schedules].sum(1)
    for year, works in enumerate(schedules.T, 1):
        worth -= (5 + roof * 11 % 13) * belief.sum(1) @ [0, 1, 4]
        idle = [[[1 - p, p, 0], [0, 1 - p, p], [0, 0, 1]] for p in (0.1 + 0.01 * year, 0.5)]
        moves = np.array([idle, [[[1, 0, 0], [1, 0, 0], [0, 0.4, 0.6]]] * 2, [[[1, 0, 0]] * 3] * 2])
        belief = np.einsum("nsw,nswv,st->ntv", belief, moves[works], [[0.8, 0.2], [0.4, 0.6]])
    return worth


def test_column_generation_agrees_with_the_naive_interpreter():
    checked, count = 0, quick_or_long(24, 60)
    for seed in range(count):
        with suppress(naive.TooLarge):  # which is also how a refusal comes back
            assert_search_is_honest(own_chains(random.Random(seed)), method=COLUMNS)
            checked += 1
    assert checked > 55 / 60 * count


@pytest.mark.parametrize(
    "breadth", [Breadth(1, 1, 1, True), Breadth(2, 3, 2, True), Breadth(5, 3, 9, True), Breadth(3, 3, 1, False)]
)
def test_pricing_values_what_it_lists_and_bounds_all_else(breadth):
    bookings = bookings_of(pdecm.load(ROOFS + "solve meu", {"years": 8}).lowering)
    ledger = bookings.ledgers[0]  # the last year's work bears on nothing, and so is a unit of its own
    chains = Chains(ledger, stages_of(bookings.network, ledger.batch, sweep_of(ledger.batch, 10**4), []))
    prices = np.random.default_rng(0).uniform(0, 1.5, 8)
    budget = Budget(Options())
    pool, unlisted = chains.search(prices, np.full(6, -np.inf), None, breadth, budget)
    firsts = pool.take(np.unique(pool.units, return_index=True)[1])
    near = chains.neighbours(prices, firsts.tables, 30, budget)
    every = np.array(list(itertools.product(range(3), repeat=7)))
    for unit in range(6):
        gains = worth_of_roofs(unit + 1, np.pad(every, ((0, 0), (0, 1))))
        first_year = worth_of_roofs(unit + 1, np.zeros((1, 1), int))  # is no unit's
        nets = gains - first_year - (2 + (unit + 1) * 7 % 5) * every @ prices[:7]
        for found in near, pool:
            own = found.take(found.units == unit)
            listed = np.hstack([own.tables[place] for place in sorted(own.tables)]) @ 3 ** np.arange(7)[::-1]
            assert own.gains == pytest.approx(gains[listed] - first_year)
        assert len(listed) == breadth.wanted
        assert np.delete(nets, listed).max() <= unlisted[unit] + 1e-9


@pytest.mark.parametrize(
    "more",
    [
        "",
        "restrict Work(R, Y) = patch at most 2 per R",
        "restrict Work(R, Y) = renew at least 1 per R",
        "require count(Work(R, Y) == patch for R) == 2 where Y <= 3",
        "require sum((Work(R, Y) != none) * (R + Y) / 1.1^Y for Y) <= 7",
        "require count(Work(R, Y) != Work(R, Y - 1) for Y) <= 2",
        "require Work(R, Y) == renew => Work(R, Y + 1) == none and Work(R, Y + 2) == none",
        "fix Work(R, Y) = none where (R + 2 * Y) % 3 == 0",
        "observe Wear(R, 1) = 2 where R <= 2\nobserve Stormy(2) = true",
    ],
)
def test_prices_prove_the_plan_that_the_tables_prove(more):
    found, expected = (best(ROOFS + more, {"years": 5}, method=each, exact=True).json() for each in (COLUMNS, TABLES))
    assert (found["method"], found["status"]) == (COLUMNS, "optimal")
    assert found["expected_utility"] == pytest.approx(expected["expected_utility"], rel=1e-9)
    assert sum(found["utilities"].values()) == pytest.approx(expected["expected_utility"], rel=1e-9)
    assert found["doing_nothing"] == pytest.approx(expected["doing_nothing"])


def test_work_that_never_fits_is_left_out_of_the_bound():
    result = best(ROOFS.replace("Crew(Y) = 2 * n", "Crew(Y) = 1"), {"years": 25})
    assert (result.method, result.status) == (COLUMNS, "optimal")
    assert result.json()["gain"] == 0


def test_a_long_horizon_gets_a_plan_of_the_stated_worth_near_its_bound():
    result = best(ROOFS, {"n": 65, "years": 20}, gap=0.03)
    schedules = np.array([["none", "patch", "renew"].index(each) for each in result.to_pandas("Work")["Work"]])
    schedules = schedules.reshape(65, 20)
    found = result.json()
    assert result.method == COLUMNS
    assert result.expected_utility == pytest.approx(sum(worth_of_roofs(r + 1, schedules[[r]])[0] for r in range(65)))
    assert 0 <= result.bound - result.expected_utility <= 0.03 * abs(result.expected_utility)
    assert np.all((2 + np.arange(1, 66) * 7 % 5) @ schedules <= 130)
    assert found["doing_nothing"] == pytest.approx(sum(worth_of_roofs(r + 1, 0 * schedules[:1])[0] for r in range(65)))
    assert found["resources"][0]["marginal_worth"] > 0


@pytest.mark.parametrize(
    ("restrict", "require"),
    [
        ("= patch at most 3 per R", "count(Work(R, Y) == patch for Y) <= 3"),
        ("!= none at least 7 per R where Y > 4", "7 <= sum(Work(R, Y) != none for Y where Y > 4)"),
        ("= renew at most 1 at least 1 per R", "count(Work(R, Y) == renew for Y) == 1"),
    ],
)
def test_alike_individuals_with_limits_of_their_own_stay_in_groups(restrict, require):
    few = best(f"{ROOFS}restrict Work(R, Y) {restrict}", {"n": 3000, "years": 16, "kinds": 1}, gap=1e-4)
    many = best(f"{ROOFS}require {require}", {"n": 3 * 10**9, "years": 16, "kinds": 1}, gap=1e-4)
    assert few.method == many.method == COLUMNS
    assert many.expected_utility == pytest.approx(10**6 * few.expected_utility, rel=3e-4)
    assert many.bound >= 10**6 * few.expected_utility
    assert many.text()


def test_a_count_of_truths_for_each_of_a_billion_needs_no_grounding():
    text = "logvar X in 1..10^9\nlogvar T in 1..5\naction Go(X, T): bool\nutility u = T * Go(X, T)\n"
    assert best(text + "require count(Go(X, T) for T) <= 2").expected_utility == 9e9


def test_hundreds_of_budgets_are_priced():
    text = ROOFS.replace("Crew(Y) = 2 * n", "Crew(S, Y) = 6").replace("of Crew(Y)", "of Crew(Street(R), Y)")
    text = text.replace("prv Stormy", "logvar S in 0..39\ndata Street(R): S = R % 40\nprv Stormy")
    found, expected = (best(text, {"n": 120, "years": 5}, method=each, gap=1e-6) for each in (COLUMNS, TABLES))
    assert found.expected_utility == pytest.approx(expected.expected_utility, rel=2e-6)


def test_prices_prove_that_no_plan_is_feasible():
    with pytest.raises(InfeasibleError):
        best(ROOFS + "restrict Work(R, Y) = renew at least 7 per R", {"years": 12})


def test_a_total_of_outcomes_is_declined():
    with pytest.raises(LimitError, match="column generation declines: an action bears on"):
        best(ROOFS + "utility fine = -50 * any(Wear(R, Y) == 2 for Y)", method=COLUMNS)


def test_ctrl_c_keeps_the_best_schedules_so_far():
    reported = []

    def press(progress):
        if progress.activity == "Column generation" and progress.best is not None and not reported:
            reported.append(progress.best)
            signal.raise_signal(signal.SIGINT)

    decision = best_plan(
        pdecm.load(ROOFS + "solve meu", {"n": 65, "years": 12}).lowering, Budget(Options(report=press))
    )
    assert decision.interrupted
    assert decision.doing_nothing < reported[0] <= decision.expected_utility <= decision.bound
