"""Trips, crews, quotas and spacing, against the naive interpreter, which has them from the model's text alone."""

import itertools
import random

import naive
import numpy as np
import pytest
from generate.field_days import field_day
from naive.trips import Rules as NaiveRules
from support import quick_or_long
from surveys import budget, run

import pdecm
from pdecm.grammar.diagnostics import InfeasibleError, ModelError
from pdecm.output.surveying.trips import trip_records
from pdecm.runtime.planner.options import Options
from pdecm.runtime.surveys.orienteering.itineraries import Itineraries
from pdecm.runtime.surveys.recipes import Recipe
from pdecm.runtime.surveys.rules import Rules
from pdecm.runtime.surveys.standing import Standing
from pdecm.runtime.surveys.walks import walks

POLICIES = ("random", "grid", "bpmax", "fixed", "lookahead", "lsdp", "rollout", "qlearning")
LINE = """
logvar P in 1..{count}
prv Sick(P): bool
prob Sick(P) = 0.5
sampling day {{ reconstruct Sick(P); criterion mpm; {lines} }}
"""


def judge(text, trips):
    model = naive.Model(text)
    assert [trip["cost"] for trip in trips] == pytest.approx(NaiveRules(model, model.tasks[-1]).judge(trips))


def judge_policies(text, policies):
    guide = pdecm.load(text).guide(None, Options())
    outcomes = np.random.default_rng(0).integers(0, 2, guide.survey.rules.count)
    found = walks(guide.survey, outcomes, budget(policies=policies, time_limit=0.005))
    for walk in found:
        judge(text, trip_records(guide, walk.trips))
    return found


@pytest.mark.parametrize("seed", range(quick_or_long(12, 30)))
def test_backward_induction_finds_the_best_survey_or_that_there_is_none(seed):
    text = field_day(random.Random(seed), count=4)
    try:
        [known] = naive.run(text)["results"]
    except naive.Impossible:
        with pytest.raises((InfeasibleError, ModelError), match=r"quota|at least"):
            run(text, exact=True)
        return
    found = run(text, exact=True)
    assert found["value"] == pytest.approx(known["value"], abs=1e-9)
    assert sorted(found["next"]) in map(sorted, known["next_one_of"])


@pytest.mark.parametrize("seed", range(quick_or_long(3, 8)))
def test_every_policy_keeps_to_the_rules_wherever_a_survey_can(seed):
    text = field_day(random.Random(seed))
    try:
        run(text, exact=True)
    except (InfeasibleError, ModelError) as error:
        with pytest.raises(type(error)):
            judge_policies(text, POLICIES)
    else:
        judge_policies(text, ("exact", *POLICIES))


@pytest.mark.parametrize("seed", range(2))
def test_policies_keep_to_the_rules_on_a_larger_field(seed):
    judge_policies(field_day(random.Random(seed), 40, (3, 5), (4, 8), money=3), ("lookahead", "random", "grid"))


@pytest.mark.parametrize(
    "lines",
    [
        "sites Sick(P) at (P, 0); sites Sick(P) at least 3 where P > 30; steps 9; alpha 5",
        "sites Sick(P) cost P; sites Sick(P) at least 2 where P > 30; steps 50; budget 63",
        "sites Sick(P) at (P, 0) at least 7; spacing 6; steps 7",
        "sites Sick(P) at (P, 0); sites Sick(P) at least 4 where P > 30; steps 6; batch 5; "
        "travel 1 from (0, 0) and back; budget 80",
        "sites Sick(P) at (P, 0); sites Sick(P) at least 1 where P == 20; steps 3; travel 1 from (0, 0); "
        "budget 8 per round",
    ],
    ids=["not worth it", "all the money", "the only spread", "one far trip", "stops on the way"],
)
def test_a_quota_that_can_only_just_be_met_is_met(lines):
    judge_policies(LINE.format(count=20 if "per round" in lines else 37, lines=lines), ("lookahead", "random", "bpmax"))


def test_a_look_ahead_keeps_to_the_rules_while_it_opens(monkeypatch):
    opening = Recipe("lookahead", softness=0.7, design=(29, 0, 1, 2, 3, 12))
    monkeypatch.setattr("pdecm.runtime.surveys.training.default_recipe", lambda *_: opening)
    lines = "steps 3; batch 3; crews 2; spacing 2; budget 30 per round; travel 1 from (0, 0) and back"
    text = LINE.format(count=30, lines=f"sites Sick(P) at (P, 0); sites Sick(P) at most 1 where P < 5; {lines}")
    [walk] = judge_policies(text, ("default",))
    assert {0, 12} <= {*walk.trips[0], *walk.trips[1]}


def test_crews_that_need_no_travel_stay_exact_among_thousands():
    text = "logvar P in 1..3000\nprv Bad: bool\nprob Bad = 0.4\nprv Sick(P): bool\nprob Sick(P) = 0.2 + 0.4 * Bad\n"
    text += "sampling s { sites Sick(P); reconstruct Bad; criterion map; alpha 0.01; steps 3; %s }"
    pair, alone = run(text % "crews 2; batch 2"), run(text % "batch 4")
    assert (pair["status"], pair["value"]) == ("optimal", pytest.approx(alone["value"]))
    assert max(len(trip["sites"]) for trip in pair["trips"]) == 2


@pytest.mark.parametrize("crews", [1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_best_trips_among_a_few_sites(seed, crews):
    rng = np.random.default_rng(seed)
    prizes, places = rng.random(8), rng.random((8, 2)) * 10
    rules = Rules(costs=np.ones(8), places=places, steps=1, batch=4, travel=1.0, start=(0.0, 0.0), returns=True)
    rules = rules.among(np.ones(8, bool), crews=crews, trip_budget=23.0)
    trips = set()
    for trip in (trip for size in range(5) for trip in itertools.permutations(range(8), size)):
        if size_of(np.vstack([(0, 0), places[list(trip)], (0, 0)])) + len(trip) <= 23:
            trips.add(frozenset(trip))
    best = max(prizes[list(frozenset().union(*team))].sum() for team in itertools.product(trips, repeat=crews))
    plans = Itineraries.for_round(Standing.start(rules), np.zeros((1, 8), bool))
    for search in (1, 2, 3):
        plans.search(prizes[None], 6.0, search)
    assert all(frozenset(route[route >= 0]) in trips for route in plans.routes[0])
    assert prizes[plans.routes[plans.routes >= 0]].sum() == pytest.approx(best)


def size_of(way):
    return np.linalg.norm(np.diff(way, axis=0), axis=1).sum()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("sites Sick(P) at (P, 0); travel 1 and back", "needs a start"),
        ("sites Sick(P) at lonlat(P, 0); travel 1 from (0, 0)", "on a plane, but another is on the globe"),
        ("sites Sick(P) at lonlat(P, 100 + P)", r"off the globe, at \(1, 101\) for P = 1"),
        ("sites Sick(P) at lonlat(P, 0); travel 1 from lonlat(50, 120)", "not on the globe"),
        ("sites Sick(P); spacing 2", "every site needs a place"),
        ("sites Sick(P) at (P, 0) where P < 3; sites Sick(P) at most 1; spacing 2", r"Sick\(3\) has no place"),
        ("sites Sick(P) at least 2 at most 1", "no number of visits"),
        ("sites Sick(P) at least 4", "the survey has 3"),
        ("sites Sick(P) at least 3 where P < 3", "names 2 sites"),
        ("sites Sick(P) at least 1.5", "whole number"),
        ("sites Sick(P); budget 3 per day", "no budget per day"),
        ("sites Sick(P); batch 3 per round", "takes no `per`"),
        ("sites Sick(P); budget 3 per round; budget 4 per round", "given twice"),
        ("sites Sick(P); crews 1000", "1,000 crews"),
        ("sites Sick(P) at least 3; budget 2", "no survey can meet this quota"),
    ],
)
def test_a_rule_that_makes_no_sense_is_an_error(lines, message):
    with pytest.raises(pdecm.PdecmError, match=message):
        run(LINE.format(count=5, lines=f"steps 3; {lines}"))


def test_the_new_words_are_still_free_as_names():
    text = "param back = 1\nparam round = 2\nparam lonlat = 3\nparam per = 2\n"
    lines = (
        "sites Sick(P) at (lonlat, P); steps round; travel back from (back, round) and back; budget per * 4 per round"
    )
    judge_policies(text + LINE.format(count=4, lines=lines), ("exact",))
