"""Tasks that are averaged over the posterior, against the naive interpreter and closed forms."""

import math
import re
from functools import cache

import naive
import numpy as np
import pytest
from generate.families import FAMILIES, measured_plans
from generate.priors import with_priors, without_parfactors
from properties.agreement import assert_agrees
from properties.answers import solve
from properties.search import try_out
from pytest import approx
from support import quick_or_long

import pdecm
from pdecm.common import limits


def agrees(text, random):
    assert_agrees(text)


@pytest.mark.parametrize("name", ["groups", "chains", "aggregates", "plates"])
def test_inference(name):
    try_out(
        lambda random: with_priors(FAMILIES[name](random), random), f"uncertain {name}", quick_or_long(3, 6), agrees
    )


@pytest.mark.parametrize("name", ["separable", "coupled", "schedules", "policies", "information", "alike_sites"])
def test_decisions(name):
    def family(random):
        return with_priors(without_parfactors(FAMILIES[name], random), random)

    try_out(family, f"uncertain {name}", quick_or_long(3, 6), agrees)


def test_measures():
    def family(random):
        return with_priors(without_parfactors(measured_plans, random), random)

    try_out(family, "uncertain measures", 6, agrees)


@pytest.mark.parametrize("name", ["separable", "coupled", "policies"])
def test_draws_are_within_their_errors(name):
    def holds(text, random):
        try:
            best = naive.Worlds(naive.Model(text)).best[0].expected_utility()
        except (naive.Invalid, naive.Impossible):
            return
        plan = solve(text, method="posterior draws")["meu"]
        assert plan.expected_utility == approx(best, abs=5 * (plan.stderr or 0) + 1e-3 * abs(best) + 1e-9)

    def family(random):
        text = with_priors(without_parfactors(FAMILIES[name], random), random)
        return re.sub(r"^(query|solve (?!meu)|require).*\n", "", text, flags=re.MULTILINE)

    try_out(family, f"drawn {name}", quick_or_long(2, 4), holds)


PILOT = """
param rate ~ beta(2, 8)
logvar P in 1..30
logvar C in 1..1000000000
prv Tries(P): bool
prv Buys(C): bool
action Launch: bool
prob Tries(P) = rate
prob Buys(C) = rate
utility sales = Launch * Buys(C) / 10000
utility plant = -19000 * Launch
sampling pilot { sites Tries(P); criterion meu; steps 12; alpha 50 }
"""


@cache
def worth_of_pilot(yes, no):
    chance = (2 + yes) / (10 + yes + no)
    stop = max(1e5 * chance - 19000, 0)
    if yes + no == 12:
        return stop
    return max(stop, chance * worth_of_pilot(yes + 1, no) + (1 - chance) * worth_of_pilot(yes, no + 1) - 50)


def test_a_pilot_is_valued_for_what_it_teaches():
    [result] = solve(PILOT)
    assert (result.status, result.value) == ("optimal", approx(worth_of_pilot(0, 0), rel=1e-9))
    assert result.deciding_at_once == approx(1000)
    [drawn] = solve(PILOT, method="posterior draws")
    assert (drawn.status, drawn.value) == ("approximate", approx(worth_of_pilot(0, 0), rel=0.03))


def test_the_next_site_heeds_what_the_visits_taught():
    survey = pdecm.load(PILOT).survey()
    survey.observe("Tries(1)", True)
    assert survey.next() == ["Tries(2)"]
    survey.observe("Tries(2)", True)
    assert survey.next() == []
    assert survey.advice().quality == approx(1e5 * 4 / 12 - 19000)
    assert "Gauss rule" in survey.advice().text()


LOANS = """
param a ~ normal(-2, 0.4)
param b ~ normal(0.02, 0.01)
param c ~ normal(0, 0.2)
logvar L in 1..30
action Lend(L): bool
prv Fails(L): bool
prob Fails(L) = sigmoid(a + b * L + c * (L % 2))
let Loss = sum(Lend(L) * Fails(L) * (1 + L % 3) for L)
utility gain = Lend(L) * (1 + L % 3) * (0.4 - Fails(L))
solve meu
"""


@pytest.mark.parametrize(
    ("limit", "figure", "most"),
    [
        ("Loss <= 12 with probability 0.9", lambda loss: np.mean(loss > 12), 0.1),
        ("expected(Loss) <= 5", np.mean, 5),
        ("cvar(Loss, 0.9) <= 14", lambda loss: np.sort(loss)[-len(loss) // 10 :].mean(), 14),
    ],
)
def test_a_limit_holds_beyond_the_draws_that_chose_the_plan(limit, figure, most, monkeypatch):
    monkeypatch.setattr(limits, "SHARED_CELLS", 0)
    monkeypatch.setattr(limits, "DRAWN_CELLS", 150_000)
    plan = solve(f"{LOANS}require {limit}\n", gap=0.05)["meu"]
    assert "3 standard errors" in plan.json()["convergence"]
    rng = np.random.default_rng(0)
    loans = np.arange(1, 31)
    a, b, c = rng.normal([-2, 0.02, 0], [0.4, 0.01, 0.2], (200_000, 3)).T[..., None]
    fails = rng.random((200_000, 30)) < 1 / (1 + np.exp(-(a + b * loans + c * (loans % 2))))
    lent = (plan.to_pandas("Lend")["Lend"] == "true").to_numpy()
    assert 0.75 * most < figure(fails @ (lent * (1 + loans % 3))) <= most


def test_a_param_is_averaged_only_where_its_mean_suffices():
    [ratio, plan] = solve("""
    param rate ~ beta(2, 2)
    logvar X in 1..2
    prv Buys(X): bool
    prob Buys(X) = rate
    query expected(rate * Buys(1)) / expected(rate)
    utility both = Buys(1) * Buys(2)
    utility alone = rate
    action Open: bool
    utility rent = -Open
    solve meu
    """)
    assert (ratio.answers[0].mean, plan.expected_utility) == approx((0.3 / 0.5, 0.3 + 0.5))


FLOOD = "param flood ~ lognormal(3, 0.5)\naction Wall: 125..165\nutility cost = -Wall\nsolve meu\n"


@pytest.mark.parametrize("limit", ["Wall >= flood with probability 0.9999", "expected(flood > Wall) <= 1e-4"])
def test_a_limit_on_a_rare_event_holds(limit):
    plan = solve(f"{FLOOD}require {limit}\n")["meu"]
    assert 128.96 < -plan.expected_utility < 141  # exp(3 + 0.5 z), for the normal's z of 1e-4
    assert plan.json()["converged"]


def test_a_far_tail_is_seen():
    [tail] = solve("param flood ~ lognormal(3, 0.5)\nquery cvar(flood, 0.9999)")
    assert tail.answers[0].mean == approx(146.38, rel=0.03)


def test_draws_that_are_too_few_for_a_rare_event_say_so(monkeypatch):
    monkeypatch.setattr(limits, "SIFTED_VALUES", 0)
    plan = solve(f"{FLOOD}require Wall >= flood with probability 0.9999\n")["meu"].json()
    assert not plan["converged"]
    assert plan["convergence"].endswith("too few to judge a chance of 0.0001")


def test_a_total_over_a_million_is_drawn_given_each_draw():
    text = """
    logvar V in {a, b, c}
    param Rate(V) ~ beta(30, 970)
    logvar U in 1..1000000
    prv Buys(U): bool
    prob Buys(U) = Rate(b)
    query count(Buys(U) for U)
    """
    [total] = solve(text)
    assert "cutset sampling" in total.json()["convergence"]
    assert total.answers[0].deviation == approx((1e6 * 0.03 * 0.97 * (1000 + 1e6) / 1001) ** 0.5, rel=0.02)


def test_the_draws_that_a_large_table_takes_are_the_ones_reported(monkeypatch):
    monkeypatch.setattr("pdecm.runtime.learning.predictive.averages._MOST_CELLS", 30 * 200)
    assert solve(LOANS)["meu"].json()["convergence"].startswith("200 draws")


def test_doing_nothing_may_be_the_best_on_the_draws():
    assert "Doing nothing is as good" in solve(LOANS.replace("0.4 - Fails", "0.01 - Fails"))["meu"].text()


def test_a_limit_on_rules_holds_beyond_the_draws_too():
    text = """
    param ill ~ beta(2, 18)
    param shows ~ beta(16, 4)
    param harm ~ lognormal(5, 0.4)
    logvar P in 1..100000
    prv Sick(P): bool
    prv Test(P): bool
    action Treat(P): bool given Test(P)
    prob Sick(P) = ill
    prob Test(P) = if Sick(P) then shows else 0.1
    utility loss = -harm * (Sick(P) and not Treat(P))
    utility drug = -20 * Treat(P)
    require expected(count(Treat(P) for P)) <= 10000
    solve meu
    query expected(count(Treat(P) for P))
    """
    plan, doses = solve(text)
    assert plan.measured_limits[0]["slack"] > 1
    assert 9_900 < doses.answers[0].mean < 10_000 - 1


CALLS = """
param rate ~ beta(2, 8)
param worth ~ gamma(60, 2)
logvar C in 1..100
action Call(C): bool
prv Buys(C): bool
prob Buys(C) = Call(C) * rate
utility sales = worth * Buys(C)
utility calls = -4 * Call(C)
restrict Call(C) = true at most 40
"""


def test_why_and_relia_are_averaged():
    model = pdecm.load(CALLS + "solve relia")
    assert model.run()["relia"].expected_utility == approx(40 * (30 * 0.2 - 4))
    contrast = model.why("Call(C) = false where C > 10")
    assert (contrast.status, contrast.loses) == ("optimal", approx(30 * (30 * 0.2 - 4)))


def test_explain_forecasts_each_task_on_its_own_model():
    explanation = pdecm.load(CALLS + "solve meu\nquery count(Buys(C) for C)\nquery rate").explain()
    plan, total, param = (task["notes"][0] for task in explanation.json()["tasks"])
    assert "first averaged" in plan and "shared cause" in total and "answered by the posterior" in param
    assert "the params" not in [statement["text"] for statement in explanation.json()["statements"]]


def test_the_reports_risk_has_the_spread_of_the_params():
    model = pdecm.load(CALLS.replace("~ gamma(60, 2)", "= 30") + "solve meu")
    deviation = 30 * (40 * 0.2 * 0.8 * (10 + 40) / 11) ** 0.5  # of a beta-binomial
    page = model.run().html()
    assert f"standard deviation {deviation:.4g}" in page and "beta(2, 8)" in page


def test_exact_names_what_stands_in_the_way():
    text = "".join(f"param {name} ~ normal(0, 1)\n" for name in "abc") + "prv Sold: bool\n"
    with pytest.raises(pdecm.LimitError, match=r"too many.*for quadrature"):
        pdecm.load(text + "prob Sold = sigmoid(a + b + c)\nquery Sold").run(exact=True)


def test_the_causes_of_a_long_observed_total_are_not_left_to_a_chain_that_cannot_move():
    [sick] = solve("""
    param ill ~ beta(1, 9)
    param shows ~ beta(93, 17)
    param misleads ~ beta(9, 412)
    logvar P in 1..3000
    prv Sick(P): bool
    prv Test(P): bool
    prob Sick(P) = ill
    prob Test(P) = if Sick(P) then shows else misleads
    observe count(Test(P) for P) = 270
    query count(Sick(P) for P)
    """)
    ill, shows, misleads = np.random.default_rng(0).beta([1, 93, 9], [9, 17, 412], (400_000, 3)).T
    positive = ill * shows + (1 - ill) * misleads
    means = 270 * ill * shows / positive + 2730 * ill * (1 - shows) / (1 - positive)
    weights = np.exp(270 * np.log(positive / 0.09) + 2730 * np.log((1 - positive) / 0.91))
    assert sick.json()["unconfirmed"] and "by linear response" in sick.json()["convergence"]
    assert sick.answers[0].mean == approx(np.average(means, weights=weights), abs=4 * sick.answers[0].mean_stderr)


def test_a_step_in_one_param_is_within_its_error():
    [above] = solve("param cost ~ normal(28, 3)\nquery expected(cost > 30)")
    assert 0 < abs(above.answers[0].mean - math.erfc(2 / 3 / 2**0.5) / 2) < 3 * above.stderr < 1e-3
