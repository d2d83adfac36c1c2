"""Limits on `expected` and `cvar` by each method, against the naive interpreter and against sums done by hand."""

import math

import numpy as np
import pytest
from generate.schedules import chains_with_limits_on_means
from properties.plans import assert_search_is_honest
from properties.search import try_out
from pytest import approx
from scipy import stats

import pdecm
from pdecm.grammar.diagnostics import InfeasibleError, ModelError

REVIEWS = """
param alerts = 3
param cap = 0.9
logvar A in 1..alerts
data Risk(A): number = 0.1 + 0.1 * (A % 3)
prv Fraud(A): bool
prv Flag(A): bool
action Check(A): bool
action Investigate(A): bool given Flag(A)
prob Fraud(A) = Risk(A)
prob Flag(A) = Check(A) * (if Fraud(A) then 0.9 else 0.1)
utility recovered = 100 * (Fraud(A) and Investigate(A))
utility work = -Check(A) - 4 * Investigate(A)
let Cases = count(Investigate(A) for A)
"""
DOSES = """
logvar P in 1..10^9
prv Ill(P): bool
action Treat(P): bool given Ill(P)
prob Ill(P) = 0.25
utility cured = 8 * (Ill(P) and Treat(P)) - Treat(P)
require expected(count(Treat(P) for P)) <= 10^8
solve meu
"""
CONTAGION = """
logvar P, Q in 1..12
logvar T in 1..4
prv Ill(P, T): bool
action Jab(P): bool
prob Ill(P, 1) = 0.2
prob Ill(P, T + 1) = (1 - 0.9 * Jab(P)) * (1 - 0.9 * 0.8 ^ count(Ill(Q, T) for Q where Q != P))
let Cases = count(Ill(P, T) for P, T)
utility jabs = -(1 + P / 12) * Jab(P)
"""


def contagion_cases(jabbed):
    """The distribution of `Cases`, by a chain over how many of each kind are ill."""
    kinds = np.array([jabbed, 12 - jabbed])
    states = list(np.ndindex(*(kinds + 1)))

    def ill_of(kind, was, everyone):
        ill, well = ((0.1, 1)[kind] * (1 - 0.9 * 0.8**others) for others in (max(everyone - 1, 0), everyone))
        parts = (stats.binom.pmf(np.arange(n + 1), n, p) for n, p in ((was, ill), (kinds[kind] - was, well)))
        return np.convolve(*parts)

    steps = np.array([np.outer(*(ill_of(k, state[k], sum(state)) for k in (0, 1))).ravel() for state in states])
    arriving = np.zeros((len(states), 49))
    arriving[:, 0] = [stats.binom.pmf(state, kinds, 0.2).prod() for state in states]
    for _ in range(4):
        joint = np.array([np.roll(row, sum(state)) for row, state in zip(arriving, states, strict=True)])
        arriving = steps.T @ joint
    return joint.sum(axis=0)


def cvar(chances, level):
    values = np.arange(len(chances))
    return min(cut + chances @ np.maximum(values - cut, 0) / (1 - level) for cut in values)


def test_column_generation_honours_them_in_tables_and_in_schedules():
    def check(text, random):
        assert_search_is_honest(text, method="column generation")

    try_out(chains_with_limits_on_means, "limits on means", 10, check)


@pytest.mark.parametrize(
    "limit",
    [
        "expected(Cases) <= cap",
        "expected(Investigate(A)) < 0.3",
        "expected(count(Fraud(A) and not Investigate(A) for A)) <= 0.2 and expected(Cases) <= 1.3",
        "expected(count(Investigate(A) and not Fraud(A) for A)) / (0.01 + expected(Cases)) <= 0.3",
    ],
)
@pytest.mark.parametrize("method", ["individual policy enumeration", "column generation", "linearisation"])
def test_each_method_for_tables_is_honest(limit, method):
    text = f"{REVIEWS}require {limit}\nsolve meu\n"
    assert_search_is_honest(text, method=method)
    best = pdecm.load(text).run().results[0]
    assert best.status == "optimal"


@pytest.mark.parametrize("method", ["individual policy enumeration", "column generation", "linearisation"])
def test_the_slack_is_what_a_query_leaves_of_the_limit(method):
    text = f"{REVIEWS}require expected(Cases) <= cap\nsolve meu\nquery expected(Cases)\nquery utility"
    plan, cases, total = pdecm.load(text, {"alerts": 40, "cap": 7.777}).run(method=method).results
    [limit] = plan.measured_limits
    assert limit["slack"] == approx(7.777 - cases.answers[0].mean, abs=1e-9)
    assert sum(plan.json()["utilities"].values()) == approx(total.answers[0].mean)
    assert "to spare" in plan.text()


def test_a_billion_alike_fill_the_limit_at_its_price():
    [plan] = pdecm.load(DOSES).run().results
    assert (plan.status, plan.expected_utility) == ("optimal", approx(7e8))
    [limit] = plan.json()["measured_limits"]
    assert (limit["binds"], limit["slack"], limit["marginal_worth"]) == (True, 0, approx(7))


def test_a_ratio_is_not_met_by_dividing_by_zero():
    ratio = "expected(count(Investigate(A) and not Fraud(A) for A)) / expected(Cases)"
    text = f"{REVIEWS}utility dear = -500 * Investigate(A)\nrequire {ratio} <= 0.3\nsolve meu\nquery {ratio}"
    plan, query = pdecm.load(text).run().results
    assert plan.expected_utility == approx(100 * 0.27 - 1 - 504 * 0.34)  # only the riskiest alert is checked
    assert query.answers[0].mean == approx(0.07 / 0.34)


def test_a_row_with_a_limit_of_zero_is_priced_among_thousands():
    text = REVIEWS.replace("0.1 + 0.1 * (A % 3)", "0.5 * (A / alerts) ^ 3")
    text += "require expected(count(Investigate(A) and not Fraud(A) for A)) <= 0.15 * expected(Cases)\nsolve meu"
    [plan] = pdecm.load(text, {"alerts": 3000}).run(gap=1e-3).results
    assert 0 < plan.expected_utility <= plan.bound <= 1.001 * plan.expected_utility


def test_a_conflict_says_by_how_much_the_limit_is_missed():
    text = f"{REVIEWS}restrict Check(A) = true at most 0\nrequire expected(count(Flag(A) for A)) >= 0.25\nsolve meu"
    with pytest.raises(InfeasibleError, match=r"cannot both hold: line 16 is missed by at least 0\.25"):
        pdecm.load(text).run()


def test_a_survey_is_refused_a_limit_over_all_its_outcomes():
    survey = "sampling audit { sites Fraud(A); criterion meu; steps 1 }"
    with pytest.raises(ModelError, match="cannot plan with this `expected`"):
        pdecm.load(f"{REVIEWS}require expected(Cases) <= cap\n{survey}").run()


def test_a_simulated_plan_meets_the_limit_under_the_model_itself():
    limit = 22
    text = f"{CONTAGION}require expected(Cases) + cvar(Cases, 0.9) <= {limit}\nsolve meu"
    [plan] = pdecm.load(text).run(method="sample average approximation").results
    jabbed = sum(row["count"] for row in plan.plan if row["value"] == "true")
    truth, with_one_fewer = (cvar(each, 0) + cvar(each, 0.9) for each in map(contagion_cases, (jabbed, jabbed - 1)))
    assert truth <= limit < with_one_fewer + 0.1
    [found] = plan.measured_limits
    assert found["slack"] >= 3 * found["stderr"] > 0
    assert found["slack"] == approx(limit - truth, abs=4 * found["stderr"])
    assert "3 standard errors" in plan.text()


def test_the_tail_of_a_billion_is_exact():
    text = """
    logvar L in 1..10^9
    prv Slump: bool
    prv Fails(L): bool
    prob Slump = 0.1
    prob Fails(L) = if Slump then 0.08 else 0.02
    query cvar(sum(3 * Fails(L) for L), 0.99)
    """
    [query] = pdecm.load(text).run().results
    deviation = math.sqrt(1e9 * 0.08 * 0.92)
    beyond = deviation * stats.norm.pdf(stats.norm.ppf(0.9)) / 0.1  # the slump's highest tenth; skew adds under 1
    assert query.status == "exact"
    assert query.answers[0].mean == approx(3 * (8e7 + beyond), abs=3)
