"""The default policy: one and the same in `run`, `next` and `replay`, and no worse than a plain look-ahead."""

from pathlib import Path

import numpy as np
import pytest
from msgspec import structs
from scipy.spatial import KDTree
from support import quick_or_long
from surveys import FIELD, HIDDEN, budget, generated, run, survey_of

import pdecm
from pdecm.runtime.surveys import following
from pdecm.runtime.surveys.advice import Adviser
from pdecm.runtime.surveys.believed_values import believed_values
from pdecm.runtime.surveys.default_policy import default_recipe
from pdecm.runtime.surveys.layout import names
from pdecm.runtime.surveys.policies.spreading import in_rounds, spread
from pdecm.runtime.surveys.process import DrawnWorlds, States, advance
from pdecm.runtime.surveys.recipes import LOOKAHEAD, recall
from pdecm.runtime.surveys.simulation import sum_histories
from pdecm.runtime.surveys.solvers import SIMULATION, Planning
from pdecm.runtime.surveys.walks import walks
from pdecm.runtime.surveys.worlds import LazyWorlds

SQUARE = {"rows": 7, "cols": 7}
WALKED = FIELD.replace("  alpha alpha", "  alpha alpha\n  travel 0.3 from (0, 0)")
DAYS = FIELD.replace("  alpha alpha", "  travel 0.3 from (0, 0) and back\n  budget 6 per round\n  crews 2")


def drawn_outcomes(survey):
    field = survey.ground.field
    return LazyWorlds(field, budget()).draw(np.random.default_rng(3), 1)[0, field.sites]


def advised(survey, outcomes, **options):
    """All that `next` says, when it is started anew for each round."""
    route = np.zeros(0, np.int64)
    said = []
    while (advice := Adviser(survey, budget(**options)).advise(route, outcomes[route])).batch:
        said.append(advice)
        route = np.append(route, advice.batch)
    return route.tolist(), said


def setting_of(survey, **options):
    return Planning(survey, survey.task, budget(**options)).trainer.setting


@pytest.mark.parametrize(
    ("text", "params", "policy"),
    [
        (FIELD, {**SQUARE, "steps": 6}, None),
        (FIELD, {**SQUARE, "steps": 3, "batch": 4}, None),
        (FIELD, {**SQUARE, "steps": 3, "batch": 3, "aim": "map"}, None),
        (WALKED, {**SQUARE, "steps": 4, "batch": 3, "budget": 16}, None),
        (DAYS, {**SQUARE, "steps": 3, "batch": 4}, None),
        (FIELD, {**SQUARE, "steps": 3, "batch": 2}, "random"),
    ],
)
def test_next_takes_the_route_of_replay_and_the_first_batch_of_run(text, params, policy):
    survey = survey_of(text, **params)
    outcomes = drawn_outcomes(survey)
    options = {"policies": (policy,) if policy else ()}
    route, said = advised(survey, outcomes, **options)
    [walk] = walks(survey, outcomes, budget(**options))
    assert walk.method == said[0].method == SIMULATION
    assert route == walk.route.tolist()
    first = names(survey.lowering.variables, survey.layout.sites[list(said[0].batch)])
    assert run(text, params, policy=policy, episodes=4)["next"] == list(first)


def test_both_solve_the_rest_exactly_from_the_same_round():
    survey = survey_of(FIELD, rows=2, cols=14, steps=6, pull=0.9, lean=0.1)
    outcomes = drawn_outcomes(survey)
    route, said = advised(survey, outcomes)
    assert said[0].optimum is None and said[-2].optimum is not None
    assert route == walks(survey, outcomes, budget())[0].route.tolist()
    assert route != walks(survey, outcomes, budget(policies=("default",)))[0].route.tolist()


def test_they_agree_between_the_fresh_starts_of_a_long_survey(monkeypatch):
    monkeypatch.setattr(following, "_FRESH_STARTS", 3)
    monkeypatch.setattr(following, "_FRESH_SITES", 0)
    survey = survey_of(FIELD, **SQUARE, steps=10, batch=2)
    outcomes = drawn_outcomes(survey)
    options = {"policies": ("lookahead",)}
    assert advised(survey, outcomes, **options)[0] == walks(survey, outcomes, budget(**options))[0].route.tolist()


@pytest.mark.parametrize("family", ["alike_sites", "fields"])
def test_they_break_the_ties_of_an_exact_policy_alike(family):
    for text in generated(family, quick_or_long(5, 8)):
        survey = survey_of(text)
        if survey.rules.batch == 1:  # a sheet does not say where a short batch ended
            outcomes = drawn_outcomes(survey)
            assert advised(survey, outcomes)[0] == walks(survey, outcomes, budget())[0].route.tolist(), text


def test_the_default_is_the_same_under_any_options():
    survey = survey_of(FIELD, rows=8, cols=8, steps=4)
    first, second = (
        Planning(survey, survey.task, budget(**options)).trainer.recipe("default")
        for options in ({}, {"seed": 5, "time_limit": 0.01, "episodes": 7})
    )
    assert first == second != LOOKAHEAD


def test_the_default_beats_a_look_ahead_on_a_short_survey():
    result = run(FIELD, {"rows": 10, "cols": 10, "steps": 4}, policy="default,lookahead", episodes=8000)
    default, plain = result["policies"]
    assert default["value"] > plain["value"] + 2 * np.hypot(default["stderr"], plain["stderr"])


def test_a_look_ahead_makes_a_visit_that_pays_by_itself():
    result = run(FIELD, {"rows": 10, "cols": 10, "steps": 20, "alpha": 1.1}, policy="lookahead", episodes=100)
    assert result["value"] > 50 + 3 * result["stderr"] > 50


def test_believed_values_find_the_sum_over_all_histories():
    setting = setting_of(survey_of(HIDDEN))
    policy = LOOKAHEAD.policy(setting.rules, setting.width)
    paths = believed_values(setting, policy, 2000)
    assert paths.mean() == pytest.approx(sum_histories(setting, policy).value, abs=3 * paths.std() / np.sqrt(2000))


def test_what_run_learned_is_what_next_and_replay_follow():
    params = {**SQUARE, "steps": 6, "pull": 0.45}
    learned = run(FIELD, params, policy="fixed", time_limit=0.2, episodes=4)
    advice = pdecm.load(FIELD, params).survey(policy="fixed").advice().json()
    kept = recall(Path(advice["policy_file"]))
    assert (advice["next"], kept.seconds) == (learned["next"], 0.2)
    survey = survey_of(FIELD, **params)
    [walk] = walks(survey, drawn_outcomes(survey), budget(policies=("fixed",)))
    assert tuple(walk.route.tolist()) == kept.design


class Unasked:
    """A belief with params to learn, which has no chances or gains to give."""

    learns = True

    def __init__(self, seen):
        self.seen = seen

    def take(self, rows):
        return Unasked(self.seen[rows])

    def end_round(self):
        pass

    def observe(self, sites, outcomes):
        self.seen[0, sites[0]] = outcomes[0]


def cold_start(text, **params):
    survey = survey_of(text, **params)
    belief = Unasked(np.full((1, survey.rules.count), -1))
    return survey.rules, belief, default_recipe(survey, structs.replace(setting_of(survey), belief=belief))


def farthest(points, picks):
    return KDTree(points[picks]).query(points)[0].max()


def test_a_cold_start_spreads_each_round_and_does_not_ask_the_belief():
    rules, belief, recipe = cold_start(FIELD, rows=14, cols=179, steps=10, batch=50)
    states = States.start(rules, belief)
    nature = DrawnWorlds(np.zeros((1, rules.count), np.int64), np.zeros(1, np.int64))
    for _ in range(4):
        batches = recipe.policy(rules, 2).choose(states, np.random.default_rng(0))
        assert farthest(rules.points, batches[0]) < 9
        states = advance(states, batches, nature)
    visited = np.flatnonzero(states.belief.seen[0] >= 0)
    assert len(visited) == len(recipe.design) == 200
    assert farthest(rules.points, visited) < 3.2


def test_a_cold_start_keeps_to_its_share_of_the_budget():
    rules, _, recipe = cold_start(WALKED, rows=20, cols=20, steps=200, budget=100)
    assert 0.85 * 40 < rules.legs(np.array(recipe.design)).sum() <= 40


@pytest.mark.parametrize("count", [1, 7, 60, 399, 400])
@pytest.mark.parametrize("shape", ["scattered", "line", "one place", "sphere"])
def test_any_points_give_as_many_different_picks(shape, count):
    points = np.random.default_rng(count).normal(size=(400, 3 if shape == "sphere" else 2))
    points = {"line": points[:, :1] * [1, 2], "one place": 0 * points}.get(shape, points)
    picks = spread(points, count)
    assert len(set(picks[in_rounds(points[picks], 9)].tolist())) == count
