"""Each solver of a plan against the naive interpreter, and no cliff where one hands over to the next."""

import itertools
import os
import signal
from contextlib import suppress

import naive
import numpy as np
import pytest
from generate import DECISIONS
from properties.agreement import assert_agrees
from properties.plans import assert_search_is_honest
from properties.search import try_out
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.decisions.enumeration import JointOptions, Sizes
from pdecm.runtime.decisions.formulate import formulate, with_rows_of_their_own
from pdecm.runtime.decisions.relia import forecast_relia
from pdecm.runtime.meu import METHODS, best_plan, forecast_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

CUTSET, PROGRAMME, ENUMERATION, COLUMNS, NOTHING = METHODS[:5]
BUCKETS = "bucket elimination"
RELAXATION = "relaxation"
SAMPLES = "sample average approximation"
TRUST = "trust-region search"


def plain_decision(random):
    while " given " in (text := random.choice(list(DECISIONS.values()))(random)):
        pass
    return text[: text.index("solve meu")] + "solve meu\n"


def best(text, params=None, **options):
    return pdecm.load(text, params).run(jobs=1, **options).results[0]


@pytest.mark.parametrize("method", [NOTHING, PROGRAMME, ENUMERATION, COLUMNS, BUCKETS, RELAXATION, SAMPLES, TRUST])
def test_a_forced_solver_is_honest(method):
    answered = []

    def check(text, random):
        with suppress(naive.TooLarge):  # which is also how a refusal comes back
            assert_search_is_honest(text, method=method)
            answered.append(text)

    try_out(plain_decision, method, quick_or_long(8, 20), check)
    assert answered


def test_every_arrangement_of_coupled_choices_has_the_best_plan():
    coupled = []

    def check(text, random):
        try:
            worlds = naive.Worlds(naive.Model(text))
            most = worlds.best[0].expected_utility()
        except (naive.Invalid, naive.Impossible):
            return
        problem = formulate(with_rows_of_their_own(pdecm.load(text).lowering))[1].settled()
        for sizes in [Sizes(0, 2, 1), Sizes(0, 2, 99), Sizes(0, 99, 99), Sizes(999, 2, 1)] if problem.payoffs else []:
            found = JointOptions(problem, sizes).best(Budget(Options()), -np.inf)
            assert found.value == pytest.approx(most, abs=1e-9)
            assert found.is_proved
            coupled.append(text)

    try_out(plain_decision, "arrangements", 40, check)
    assert coupled


def test_a_sure_requirement_on_many_totals_is_judged_by_its_chance():
    assert_agrees("""logvar X in 1..9
        prv Storm: bool
        action Guard: 0..2
        action Open: bool
        prob Storm = 0.2
        utility u = 3 * Open - Guard
        logvar K in 1..2
        require count(Storm and Open and Guard < K for K) * X <= 9
        solve meu""")


SCHEMES = """param patients = 3
    param schemes = 4
    logvar P in 1..patients
    logvar S in 1..schemes
    data Base(P): number = 0.1 + (P * 37 % 101) / 400
    data Effect(P): number = (P * 59 % 103) / 200
    data Bonus(P, S): number = (P * S * 7 + S * S) % 11 / 50
    data Fee(S): number = patients * (0.025 + S * 13 % 7 / 400)
    action Treat(P): bool
    action Join(S): bool
    prv Well(P): bool
    prob Well(P) = Base(P) + Effect(P) * Treat(P)
    let Recovery(P) = Base(P) + Effect(P) * Treat(P)
    utility fees = -Fee(S) * Join(S)
    restrict Treat(P) = true at most ceil(0.3 * patients)
    solve meu
"""
PHRASINGS = {
    "pairs": "utility health = Well(P)\nutility bonuses = Bonus(P, S) * Join(S) * Well(P)\n",
    "sum": "utility income = Well(P) * (1 + sum(Bonus(P, S) * Join(S) for S))\n",
    "expectation": "utility health = Recovery(P)\nutility bonuses = Join(S) * sum(Bonus(P, S) * Recovery(P) for P)\n",
}


def best_over_schemes(patients, schemes):
    patient = np.arange(1, patients + 1)
    scheme = np.arange(1, schemes + 1)
    joins = np.array(list(itertools.product([0, 1], repeat=schemes)))
    weights = 1 + joins @ ((scheme[:, None] * patient * 7 + scheme[:, None] ** 2) % 11 / 50)
    treated = np.sort(weights * (patient * 59 % 103 / 200))[:, -int(np.ceil(0.3 * patients)) :]
    fees = patients * (0.025 + scheme * 13 % 7 / 400)
    return np.max(weights @ (0.1 + patient * 37 % 101 / 400) + treated.sum(axis=1) - joins @ fees)


@pytest.mark.parametrize("phrasing", PHRASINGS)
@pytest.mark.parametrize(
    "rule",
    [
        "",
        "restrict Join(S) = true at most 2",
        "require Join(1) => not Join(2)",
        "require Join(2) => Treat(1)",
        "fix Join(3) = true",
        "require count(Treat(P) for P) <= count(Join(S) for S) - 3",
        "require count(Treat(P) and Join(1) for P) <= 0",
        "utility clash = -0.2 * Join(S) * Join(S + 1)",
        "utility kin = 0.3 * Treat(1) * Treat(2)",
        "require count(Join(S) for S) > 9",
    ],
)
def test_cutset_conditioning_agrees_with_the_naive_interpreter(phrasing, rule):
    text = (SCHEMES + PHRASINGS[phrasing] + rule).replace("patients = 3", "patients = 5")
    assert_agrees(text, method=CUTSET)


@pytest.mark.parametrize("phrasing", PHRASINGS)
def test_one_more_global_action_is_no_cliff(phrasing):
    for schemes in range(2, 11):
        found = best(SCHEMES + PHRASINGS[phrasing], {"patients": 60, "schemes": schemes})
        assert (found.status, found.method) == ("optimal", CUTSET)
        assert found.expected_utility == pytest.approx(best_over_schemes(60, schemes))


def test_one_more_individual_is_no_cliff_either():
    for patients in range(9, 16):
        found = best(SCHEMES + PHRASINGS["pairs"], {"patients": patients, "schemes": 8})
        assert found.status == "optimal"
        assert found.expected_utility == pytest.approx(best_over_schemes(patients, 8))


def test_a_capacity_for_very_many_is_tried_in_turn():
    found = best("""logvar X in 1..3000
        action Size: 0..3
        action Serve(X): bool
        utility u = Serve(X) * X / 1000
        utility rent = -1000 * Size
        require count(Serve(X) for X) <= 500 * Size
        solve meu""")
    assert (found.method, found.expected_utility) == (CUTSET, pytest.approx(sum(range(2001, 3001)) / 1000 - 2000))


RING = """param n = 4
    logvar X in 1..n
    prv Buys(X): bool
    action Offer(X): bool
    parfactor taste = exp(Buys(X) * (1.8 * Offer(X) - 1.5 + (X * 37 % 11) / 11))
    parfactor peers = exp(0.9 * (Buys(X) == Buys(X + 1)))
    utility profit = 10 * Buys(X) - 3 * Offer(X)
    restrict Offer(X) = true at most 3
    solve meu"""
LOANS = """param n = 4
    logvar A in 1..n
    prv Defaults(A): bool
    action Lend(A): bool
    prob Defaults(A) = 0.05 + A / 100
    utility income = Lend(A) * (1 + A % 3)
    require count(Lend(A) and Defaults(A) for A) <= 1 with probability 0.95
    solve meu"""
DEPOT = """param n = 4
    logvar C in 1..n
    action Serve(C): bool
    utility sales = Serve(C) * (C % 5 - 1.5)
    utility rent = -any(Serve(C) for C)
    solve meu"""
WARD = """param n = 2
    logvar T in 1..n
    prv Ill(T): bool
    prv Fever(T): bool
    action Treat(T): bool given Fever(T)
    prob Ill(1) = 0.3
    prob Ill(T + 1) = if Treat(T) then 0.1 else if Ill(T) then 0.8 else 0.2
    prob Fever(T) = if Ill(T) then 0.9 else 0.2
    utility u = -5 * Ill(T) - Treat(T)
    solve meu"""

# A stated limit, lowered so that these sizes step across it.
STEPS = {
    "quick tables": (RING, {"QUICK_PLAN_WORK": 0}, range(10, 16)),
    "work": (RING, {"PLAN_WORK": 0}, range(10, 16)),
    "work, with a chance constraint": (LOANS, {"PLAN_WORK": 0}, range(7, 13)),
    "plans": (DEPOT, {"PLAN_CELLS": 500}, range(5, 11)),
    "nodes, with given": (WARD, {"POLICY_NODES": 10}, range(2, 6)),
}


@pytest.mark.parametrize("step", STEPS)
def test_no_plan_falls_off_a_cliff_at_a_limit(step, monkeypatch):
    text, lowered, sizes = STEPS[step]
    proved = [best(text, {"n": n}) for n in sizes]
    for name, value in lowered.items():
        monkeypatch.setattr(limits, name, value)
    firsts = set()
    for n, known in zip(sizes, proved, strict=True):
        found = best(text, {"n": n}).json()
        assert found["gain"] >= 0.9 * known.json()["gain"] > 0
        assert found["expected_utility"] <= known.bound + 1e-9
        firsts.add(forecast_plan(pdecm.load(text, {"n": n}).lowering, Budget(Options())).chosen.method)
        hurried = best(text, {"n": n}, time_limit=1e-6).json()
        assert hurried["gain"] >= -1e-12
    assert len(firsts) > 1, "the sizes cross no limit"


@pytest.mark.parametrize(("text", "method"), [(RING, ENUMERATION), (SCHEMES + PHRASINGS["sum"], ENUMERATION)])
def test_the_forecast_names_the_solver_that_runs(text, method):
    trace = forecast_plan(pdecm.load(text).lowering, Budget(Options()))
    assert [entry.method for entry in trace.entries] == list(METHODS)
    assert trace.chosen.method == best(text).method == method


def test_a_search_on_estimates_finds_the_plan_where_they_are_close():
    method = "integer programme on estimates"
    text = """logvar X in 1..5
        prv Weed(X): bool
        action Spray(X): bool
        parfactor soil = exp(Weed(X) * (X - 3) / 1.5)
        parfactor spread = exp(0.3 * (Weed(X) == Weed(X + 1)))
        utility u = Spray(X) * (10 * Weed(X) - 4)
        solve meu"""
    found = best(text, method=method)
    assert (found.status, found.method, found.bound) == ("approximate", method, None)
    most = naive.Worlds(naive.Model(text)).best[0].expected_utility()
    assert found.expected_utility == pytest.approx(most, rel=0.05)


def test_ctrl_c_keeps_the_best_plan_so_far():
    def press(progress):
        if progress.method == TRUST and progress.best is not None and not budget.interrupted:
            os.kill(os.getpid(), signal.SIGINT)

    budget = Budget(Options(report=press, methods=(TRUST,)))
    found = best_plan(pdecm.load(RING, {"n": 40}).lowering, budget)
    assert found.interrupted
    assert found.expected_utility >= found.doing_nothing


def test_a_forced_solver_that_declines_is_an_error():
    with pytest.raises(LimitError, match="integer programme declines: some actions bear on each other"):
        best(RING, method=PROGRAMME)


def test_a_conflict_is_named_even_with_no_time_left():
    with pytest.raises(InfeasibleError, match="cannot both hold"):
        best(f"{DEPOT}\nrequire Serve(1)\nrequire not Serve(1)", time_limit=1e-6)


def test_relia_stops_at_the_time_limit_with_what_it_has_weighed():
    text = RING.replace("solve meu", "solve relia")
    whole = best(text)
    cut = best(text, time_limit=1e-9)
    assert whole.method == forecast_relia(pdecm.load(text).lowering, Budget(Options())).chosen.method == "ReLiA"
    assert len(cut.assignments) + cut.json()["unweighed"] == len(whole.assignments)
    assert "Stopped at the time limit" in cut.text()
