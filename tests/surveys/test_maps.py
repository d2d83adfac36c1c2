"""A survey's map is exact, or borne out by chains that mix."""

import itertools
import math

import numpy as np
import pytest
from support import quick_or_long
from surveys import budget, survey_of

import pdecm
from pdecm.common import limits
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.criteria import criterion_of

WORK = limits.MAP_WORK / 5
WET = "prv Wet: bool\nprob Wet = 0.3\n"


def field(pull, rows=6, cols=20, values="bool", extra="", site="Weed", aim="mpm", rules="steps 1"):
    reconstruct = "" if aim == "meu" else "reconstruct Weed(R, C);"
    return f"""
        logvar R in 1..{rows}
        logvar C, D in 1..{cols}
        prv Weed(R, C): {values}
        parfactor down = exp({pull} * (Weed(R, C) == Weed(R + 1, C)))
        parfactor right = exp({pull} * (Weed(R, C) == Weed(R, C + 1)))
        {extra}
        sampling survey {{ sites {site}(R, C); {reconstruct} criterion {aim}; {rules} }}"""


def drawn_map(survey, sites, outcomes, seed, work):
    return criterion_of(survey.task).by_chains(survey, sites, outcomes, seed, work)


def conclude(survey, sites, outcomes):
    return criterion_of(survey.task).conclude(survey, sites, outcomes, budget())


def visits(survey, count):
    rng = np.random.default_rng(count)
    return rng.choice(survey.rules.count, count, replace=False), rng.integers(2, size=count)


FORMS = {
    "weak": {"pull": 0.4},
    "critical": {"pull": 0.88},
    "strong": {"pull": 1.3},
    "negative": {"pull": -0.9},
    "three values": {"pull": 1.0, "values": "{a, b, c}"},
    "noisy test": {
        "pull": 0.9,
        "extra": "prv Test(R, C): bool\nprob Test(R, C) = if Weed(R, C) then 0.8 else 0.1",
        "site": "Test",
    },
    "count seen": {
        "pull": 0.9,
        "rows": 3,
        "cols": 8,
        "extra": "prv Alarm: bool\nprob Alarm = 0.1 + 0.8 * share(Weed(R, C) for R, C)\nobserve Alarm = true",
    },
    "scattered": {
        "pull": 0,
        "rows": 1,
        "cols": 150,
        "extra": """
            let North(C) = 2 * (sqrt(7 * C^3) - floor(sqrt(7 * C^3)))
            let Apart(C, D) = (0.1 * (C - D))^2 + (North(C) - North(D))^2
            parfactor near = exp(0.8 * (Weed(1, C) == Weed(1, D))) where C < D and Apart(C, D) < 0.5""",
    },
    "shared cause": {"pull": 0.5, "extra": WET + "prob Weed(R, C) = if Wet then 0.6 else 0.39"},
    "cause of pairs": {
        "pull": 0.2,
        "extra": WET + "parfactor both = exp(0.6 * (Weed(R, C) == Weed(R, C + 1) and Weed(R, C) == Wet))",
    },
}


@pytest.mark.parametrize("count", [1, 12])
@pytest.mark.parametrize("form", FORMS)
def test_chains_agree_with_elimination_on_a_strip(form, count):
    survey = survey_of(field(**FORMS[form]))
    sites, outcomes = visits(survey, count)
    after = survey.given(survey.layout.sites[sites], outcomes)
    marginals = exact.marginals(after.lowering, after.field.targets, share=1)[0]
    found = drawn_map(survey, sites, outcomes, 0, WORK)
    truth = marginals[np.arange(len(marginals)), found.values]
    assert found.converged and found.chance.stderr < 0.02 * len(truth)
    assert found.chances == pytest.approx(marginals, abs=0.08)
    assert found.chances.sum(axis=1) == pytest.approx(1) and np.all(found.confidence == found.chances.max(axis=1))
    assert found.confidence.sum() == pytest.approx(truth.sum(), abs=4 * found.chance.stderr + 1e-6)
    assert truth.sum() > 0.99 * marginals.max(axis=1).sum()


@pytest.mark.parametrize("form", [{"pull": 3}, *(FORMS[name] for name in ("critical", "three values", "count seen"))])
def test_the_probability_of_a_whole_map_agrees_with_elimination(form):
    survey = survey_of(field(**form, aim="map"))
    sites, outcomes = visits(survey, 3)
    after, found = survey.given(survey.layout.sites[sites], outcomes), drawn_map(survey, sites, outcomes, 0, WORK)
    truth = exact.log_z(after.given(after.field.targets, found.values).lowering, 1).less(exact.log_z(after.lowering, 1))
    assert found.converged and found.chance.stderr < 1
    assert found.log_probability == pytest.approx(truth, abs=4 * found.chance.stderr)
    assert truth == pytest.approx(conclude(survey, sites, outcomes).log_probability, abs=1)


def test_few_draws_do_not_flatter_a_map_of_which_nothing_is_known():
    """Each of three values has a chance of a third, by symmetry, but the commonest in a few draws is more common."""
    survey, nothing = survey_of(field(0.8, 30, 30, "{a, b, c}")), np.zeros(0, np.int64)
    found = drawn_map(survey, nothing, nothing, 0, 0)
    assert found.chance.errors.mean() > 0.01
    assert found.confidence.sum() == pytest.approx(300, abs=4)
    assert found.chances.sum(axis=1) == pytest.approx(1)
    assert found.confidence == pytest.approx(found.chances.max(axis=1))


@pytest.mark.parametrize("aim", ["mpm", "map"])
def test_a_conclusion_has_the_chance_of_every_value_of_known_and_unknown_targets(aim):
    survey = survey_of(f"""
        prv Rain: bool
        prv Soil: {{dry, damp, wet}}
        prob Soil = [0.5, 0.3, 0.2]
        prob Rain = if Soil == dry then 0.1 else 0.6
        sampling survey {{ sites Soil; reconstruct Rain; reconstruct Soil; criterion {aim}; steps 1 }}""")
    nothing = np.zeros(0, np.int64)
    before, after = conclude(survey, nothing, nothing), conclude(survey, np.array([0]), np.array([2]))
    assert before.chances == pytest.approx(np.array([[0.65, 0.35, 0], [0.5, 0.3, 0.2]]))
    assert after.chances == pytest.approx(np.array([[0.4, 0.6, 0], [0, 0, 1]]))


def one_corner(text, **options):
    survey = pdecm.load(text).survey(**options)
    survey.observe("Weed(1, 1)", True)
    return survey.advice()


def test_one_corner_says_little_of_a_wide_field():
    result, again = (one_corner(field(0.85, 40, 40)) for _ in range(2))
    record, table = result.json(), result.tables()["Weed"]
    assert 804 < result.quality < 816 and 0 < result.quality_stderr < 2
    assert (record["map_status"], record["map_method"], record["converged"]) == ("approximate", "Markov chains", True)
    assert sum(table["confidence"]) == pytest.approx(result.quality) and 0 < record["confidence_stderr"] < 0.02
    assert again.quality == result.quality


SPRAY = "action Spray(R, C): bool\nutility right_call = Spray(R, C) == Weed(R, C)"


STOPS = [("meu", 30, True), ("mpm", 900, False), ("mpm", 30, True), ("meu", 900, False)]


@pytest.mark.parametrize(("aim", "alpha", "goes_on"), STOPS[: quick_or_long(2, 4)])
def test_a_survey_stops_only_if_the_chains_agree(aim, alpha, goes_on):
    """A visit to the middle tells of about a hundred sites."""
    text = field(0.85, 40, 40, extra=SPRAY * (aim == "meu"), aim=aim, rules=f"steps 3; alpha {alpha}")
    result = one_corner(text, policy="lookahead")
    assert bool(result.next) == goes_on
    assert 804 < result.quality < 816 and 0 < result.quality_stderr < 2


def test_run_does_not_give_up_on_a_survey_that_pays():
    text = field(0.85, 30, 30, rules="steps 1; alpha 40")
    result = pdecm.load(text).run(jobs=1, time_limit=0.1, episodes=64).json()["results"][0]
    assert result["next"] and result["value"] > 450


def test_a_survey_whose_restrictions_allow_no_plan_says_so():
    text = """
        prv Wet: bool
        prob Wet = 0.4
        action Go: bool
        utility dry = Go != Wet
        resource Fuel = 1
        restrict Go = true at least 1 uses 3 of Fuel
        sampling look { sites Wet; criterion meu; steps 1 }"""
    with pytest.raises(pdecm.InfeasibleError):
        pdecm.load(text).survey().next()


def test_chains_that_do_not_mix_are_owned_up_to(monkeypatch):
    monkeypatch.setattr(limits, "MAP_WORK", 1)
    parity = "parfactor odd = exp(9 * ((Weed(R, C) != Weed(R, C + 1)) == Weed(R, C + 2)))"
    wide, narrow = (one_corner(field(0.01, rows, 30, extra=parity)) for rows in (30, 2))
    assert not wide.converged and "NOT CONVERGED" in str(wide)
    assert narrow.converged and narrow.json()["map_status"] == "exact"


def test_the_value_of_a_rarely_right_map_is_not_the_opinion_of_belief_propagation():
    text = field(0.85, 8, 30, aim="map")
    survey = survey_of(text)
    result = pdecm.load(text).run(jobs=1, policy="grid", episodes=16).json()["results"][0]
    logs = [conclude(survey, np.array([site]), np.array([1])).log_probability for site in (0, 135)]
    assert result["log_probability"] == pytest.approx(logs[0], abs=1e-6) == logs[1]


@pytest.mark.parametrize("aim", ["mpm", "map"])
def test_a_small_survey_is_proved_though_its_groups_do_not_lift(aim):
    text = f"""
        logvar X, Y in 1..2
        logvar M in {{pill, shot}}
        prv Takes(X, M): bool
        prv Alarm: bool
        prv Called: bool
        prob Alarm = 0.1 + 0.8 * share(Takes(X, M) for X, M)^2
        prob Called = if Alarm then 0.9 else 0.2
        parfactor peers = exp(0.4 * (Takes(X, M) or Takes(Y, M))) where X != Y
        sampling look {{ sites Called; reconstruct Alarm; criterion {aim}; steps 1 }}"""
    worlds = np.array(list(itertools.product([0, 1], repeat=4)))
    weights = np.exp(0.8 * ((worlds[:, 0] | worlds[:, 1]) + (worlds[:, 2] | worlds[:, 3])))
    alarm = weights @ (0.1 + 0.8 * worlds.mean(axis=1) ** 2) / weights.sum()
    value = max(0.9 * alarm, 0.2 * (1 - alarm)) + max(0.1 * alarm, 0.8 * (1 - alarm))
    model = pdecm.load(text)
    result = model.run(jobs=1).json()["results"][0]
    assert result["status"] == "optimal" and math.isclose(result["value"], value)
    assert model.survey().advice().json()["map_status"] == "exact"
