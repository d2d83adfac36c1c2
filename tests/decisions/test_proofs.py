"""What is claimed as proved holds in exact fractions, however huge the groups and however tiny their amounts."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from decisions.crowds import Crowds, random_crowds
from decisions.test_integer_programmes import by_enumeration, campaign, programme_of, random_programme
from msgspec.structs import replace
from support import quick_or_long

import pdecm
from pdecm.common.sparse import Sparse
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.milp import highs, highs_hosting, rational_branch_and_bound
from pdecm.runtime.milp.presolve import as_decimals
from pdecm.runtime.milp.relaxing import Relaxed
from pdecm.runtime.milp.solvers import solve
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

DISK = Crowds(
    [3, 500, 3 * 10**11], [0, 1, 2], ["900", "9", "1e-8"], [(["1.3", "0.0045", "3e-11"], "<=", "9.5")]
)  # videos, photos and lines of a log
DEALS = Crowds(
    [7, 10**12, 10**12],
    [0, 1, 2],
    ["5e9", "0.01", "0.03"],
    [(["10", "2", "1"], "<=", "1.1e12"), (["0", "1", "2"], "<=", "1.2e12")],
)
CRUMBS = Crowds(
    [7, 5, 3 * 10**11],
    [0, 1, 2],
    ["-900", "-90", "-1e-8"],
    [(["5", "3", "0"], "<=", "20"), (["1.3", "0.7", "3e-11"], ">=", "12")],
)
KNAPSACK = """
logvar X in 1..40
data Weight(X): number = 1000 + X * X
action Take(X): bool
utility worth = (Weight(X) + 0.37 * X) * Take(X)
resource Room = 20011
restrict Take(X) = true uses Weight(X) of Room
solve meu
"""


def best(text, **options):
    return pdecm.load(text).run(jobs=1, **options).results[0]


def lines_of(result):
    return [block.text for block in result.blocks() if hasattr(block, "text")]


def verdict_on(crowds):
    """The status, once all that the result claims has been checked."""
    some, most = crowds.bracket(nodes=30)
    try:
        result = best(crowds.text(), time_limit=5)
    except InfeasibleError:
        assert some == -math.inf, crowds.text()
        return "infeasible"
    except LimitError:
        return "no plan"
    counts = crowds.counts_in(result.plan)
    worth = crowds.worth(counts)
    assert crowds.allows(counts), crowds.text()
    assert worth <= most
    assert result.expected_utility == pytest.approx(float(worth), rel=1e-10, abs=0), crowds.text()
    assert some <= result.bound + 1e-12 * abs(result.bound), crowds.text()
    assert result.status != "optimal" or some <= worth + abs(worth) / 10**9, crowds.text()
    return result.status


@pytest.mark.parametrize("first", range(0, quick_or_long(30, 120), 30))
def test_crowds_are_proved_and_agree_with_exact_fractions(first):
    verdicts = {verdict_on(random_crowds(random.Random(seed))) for seed in range(first, first + 30)}
    assert verdicts == {"optimal", "infeasible"}


def test_what_highs_claims_of_crowds_holds_without_the_exact_search(monkeypatch):
    monkeypatch.setattr(rational_branch_and_bound, "fits", lambda _: False)
    verdicts = [verdict_on(random_crowds(random.Random(seed))) for seed in range(120, quick_or_long(140, 170))]
    assert verdicts.count("optimal") >= len(verdicts) / 2


@pytest.mark.parametrize(("crowds", "worth"), [(DISK, 8316 + 2 / 3), (DEALS, 5.3e10), (CRUMBS, -3283 - 1 / 3)])
def test_plans_found_by_hand(crowds, worth):
    result = best(crowds.text())
    assert (result.status, result.expected_utility) == ("optimal", pytest.approx(worth, rel=1e-9))


def test_tables_for_a_crowd():
    seeing = "prv Sign(X2): bool\nprob Sign(X2) = 0.5\naction A2(X2): {none, v2} given Sign(X2)"
    result = best(DISK.text().replace("action A2(X2): {none, v2}", seeing))
    assert (result.status, result.expected_utility) == ("optimal", pytest.approx(8316 + 2 / 3, rel=1e-9))


def test_a_conflict_names_only_what_conflicts():
    with pytest.raises(InfeasibleError, match=r"the `require` on line \d+ and the `fix` of A2 on line \d+ cannot both"):
        best(CRUMBS.text().replace(">= 12", ">= 13") + "fix A2(X2) = none")


def test_one_more_unit_among_trillions():
    money, slots = best(DEALS.text()).resources
    assert (money["one_more_adds"], money["marginal_worth"]) == (0, 0)
    assert (slots["one_more_adds"], slots["marginal_worth"]) == pytest.approx((0.01, 0.015))


def test_forcing_a_choice_beside_a_crowd():
    contrast = pdecm.load(DISK.text()).why("A0(X0) = none")
    assert contrast.loses == pytest.approx(3 * (900 - 1.3 * 1000 / 3))


def test_a_small_budget_for_a_huge_crowd():
    crowds = Crowds([10**13, 10**13], [0, 1], ["3.001", "5"], [(["3", "5"], "<=", "11")])
    assert crowds.counts_in(best(crowds.text()).plan) == [2, 1]


def test_a_crowd_beside_many_distinct_customers():
    alone = campaign(400, 1, whole=True)
    amounts = np.hstack([alone.uses.dense(), [[0, 1e-10], [0, 0]]])
    gains = [*alone.gains, 0, 9e-10]
    found = solve(programme_of([1] * 400 + [10**12], [3] * 400 + [2], gains, amounts, alone.limits), Budget(Options()))
    # The crowd is the same as 100 members who each use 1, since the budget and all other amounts are whole.
    amounts[0, -1], gains[-1] = 1, 9
    coarse = solve(programme_of([1] * 400 + [100], [3] * 400 + [2], gains, amounts, alone.limits), Budget(Options()))
    assert found.is_proved
    assert found.value == pytest.approx(coarse.value, rel=2e-9)


@pytest.mark.parametrize("seed", range(60))
def test_the_exact_search_agrees_with_enumeration(seed):
    programme = random_programme(seed, units=2 + seed % 5, rows=1 + seed % 4, largest=3)
    expected = by_enumeration(programme)
    uses, limits, _ = as_decimals(programme.uses, programme.limits)
    found = rational_branch_and_bound.optimise(
        replace(programme, uses=uses, limits=limits), -np.inf, 0, None, Budget(Options())
    )
    assert found.bound == (-np.inf if expected is None else pytest.approx(expected))
    assert found.counts is None if expected is None else programme.value(found.counts) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("amounts", "limit"), [(["1.3", "3e-14"], "9.7"), (["94e9", "0.069"], "3.15e11"), (["0.1", "0.3"], "8589934592.3")]
)
def test_decimals_become_whole_numbers(amounts, limit):
    programme = programme_of([1], 2, [0, 0], [amounts], [limit])
    uses, limits, _ = as_decimals(programme.uses, programme.limits)
    step = Fraction(amounts[0]) / int(uses.amount[0])
    assert [int(amount) * step for amount in uses.amount] == list(map(Fraction, amounts))
    assert limits[0] == Fraction(limit) // step


def test_highs_claims_nothing_of_a_programme_that_it_has_changed():
    uses = Sparse.of(np.array([0]), np.array([0]), np.array([-1e-11]), 1, 1)
    posed = highs.LinearProgramme(np.ones(1), np.zeros(1), np.array([1e12]), uses, -np.ones(1))
    assert highs_hosting.linear(posed, Budget(Options())).bound == np.inf


def test_a_false_claim_of_infeasibility_is_not_believed(monkeypatch):
    solve, claims = highs.Simplex.solve, [highs.Claim(bound=-np.inf)]
    monkeypatch.setattr(highs.Simplex, "solve", lambda *given: claims.pop() if claims else solve(*given))
    assert Relaxed(campaign(10, 1)).solve(Budget(Options())) is None
    hopeless = replace(campaign(10, 1), limits=np.array([-1.0, 5]))
    assert Relaxed(hopeless).solve(Budget(Options())).counts is None


def test_a_bound_below_a_known_plan_is_not_believed(monkeypatch):
    programme = random_programme(2, units=12, rows=3, largest=60)
    expected = solve(programme, Budget(Options())).value
    monkeypatch.setattr(highs, "mixed", lambda *_: highs.Claim(bound=-np.inf))
    assert solve(programme, Budget(Options())).value == pytest.approx(expected)


def test_an_unproved_plan_begins_with_its_gap():
    result = best(KNAPSACK, time_limit=0)
    assert result.status == "feasible"
    assert f"no plan is better by more than {result.bound - result.expected_utility:,.0f}"[:-1] in lines_of(result)[0]


def test_doing_nothing_is_as_good_only_if_that_is_proved():
    assert "Doing nothing is as good." in lines_of(best(KNAPSACK.replace("20011", "999")))
    balance = "require sum((3 * X + 1) * Take(X) for X) == 7 * sum(X * Take(X) for X where X > 20)"
    failed = best(KNAPSACK + balance, time_limit=0)
    assert (failed.status, failed.expected_utility) == ("feasible", 0)
    assert "no plan is better by more than" in lines_of(failed)[0]
    assert "a better plan may exist" in " ".join(lines_of(failed))
    assert "as good" not in " ".join(lines_of(failed))


def test_a_plan_without_a_bound_says_so_first():
    risk = "prv Breaks(X): bool\nprob Breaks(X) = X / 50 * Take(X)\nutility pile = -max(0, count(Breaks(X) for X) - 2)"
    result = best(KNAPSACK + risk, time_limit=0)
    assert result.bound is None
    assert "not proved optimal: there is no bound" in lines_of(result)[0]


def test_an_unproved_contrast_begins_with_its_bounds():
    contrast = pdecm.load(KNAPSACK).why("Take(40) = false", time_limit=0)
    least, most = contrast.json()["loss_bounds"]
    assert least <= pdecm.load(KNAPSACK).why("Take(40) = false").loses <= most
    assert "not both proved optimal: the true loss is between" in lines_of(contrast)[0]
