"""Every policy, against the optimum and against the rules."""

import math
import os
import pickle
from functools import partial

import numpy as np
import pytest
from support import quick_or_long
from surveys import APPROXIMATE, FIELD, HIDDEN, budget, defines, generated, run, run_by, survey_of

import pdecm
from pdecm.grammar.diagnostics import LimitError, ModelError, UsageError
from pdecm.runtime.planner.options import Options
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.exact import joint
from pdecm.runtime.surveys.process import advance
from pdecm.runtime.surveys.solvers import Planning

AS_IF_LARGE = ("belief propagation", "Gibbs sampling")


def values(result):
    return {row["policy"]: row["value"] for row in result["policies"]}


def assert_none_beats_the_optimum(text):
    result = run(text, policy=f"exact,{APPROXIMATE}", time_limit=0.01, episodes=200)
    for row in result["policies"]:
        assert row["value"] <= result["value"] + 5 * row["stderr"] + 0.03 * (row["stderr"] == 0) + 1e-9, text
    exact = result["policies"][0]
    assert exact["utility"] - pdecm.load(text).checked.tasks[-1].alpha * exact["cost"] == pytest.approx(exact["value"])


@pytest.mark.parametrize("family", ["alike_sites", "fields"])
def test_no_policy_beats_the_optimum(family):
    for text in generated(family, quick_or_long(3, 6)):
        assert_none_beats_the_optimum(text)


@pytest.mark.parametrize("family", ["alike_sites", "fields"])
def test_nor_does_one_on_belief_propagation(family):
    for text in generated(family, quick_or_long(3, 6)):
        optimum = run(text, exact=True)["value"]
        for row in run_by(text, AS_IF_LARGE, policy=APPROXIMATE, time_limit=0.01, episodes=300)["policies"]:
            assert row["value"] <= optimum + 5 * row["stderr"] + 0.03, text


@pytest.mark.parametrize(("text", "params"), [(FIELD, {}), (FIELD, {"aim": "map", "alpha": 0.01}), (HIDDEN, {"n": 3})])
def test_q_learning_reaches_the_optimum(text, params):
    found = values(run(text, params, policy="exact,qlearning", time_limit=4))
    assert found["qlearning"] == pytest.approx(found["exact"], rel=1e-9)


@pytest.mark.parametrize("params", [{"aim": "map", "steps": 6}, {"steps": 8, "alpha": 0.3}])
def test_the_best_approximation_is_within_half_a_percent_on_4x4(params):
    found = values(run(FIELD, {"rows": 4, "cols": 4, **params}, policy="exact,best"))
    assert 0.995 * found["exact"] <= found["best"] <= found["exact"] * (1 + 1e-12)


@pytest.mark.parametrize("aim", ["mpm", "map"])
def test_a_simulation_on_belief_propagation_finds_the_true_value(aim):
    params = {"rows": 1, "cols": 8, "pull": 1.2, "lean": -0.2, "aim": aim}
    true = run(FIELD, params, policy="grid")
    found = run_by(FIELD, AS_IF_LARGE, params, policy="grid", episodes=6000)
    assert (true["stderr"], true["episodes"]) == (0, None)
    assert "belief propagation" in found["description"]
    assert abs(found["value"] - true["value"]) < 4 * found["stderr"] < 0.07


def test_scores_come_from_the_truth_where_the_belief_is_wrong():
    params = {"rows": 4, "cols": 4, "pull": 1.0, "steps": 1}
    true = run(FIELD, params, policy="grid")["value"]
    found = run_by(FIELD, AS_IF_LARGE, params, policy="grid", episodes=6000)
    assert abs(found["value"] - true) < 4 * found["stderr"] < 0.25


def test_policies_rank_as_known_on_a_larger_field():
    params = {"rows": 8, "cols": 8, "steps": 14}
    found = values(run(FIELD, params, policy="random,bpmax,lsdp,lookahead,fixed", episodes=1500, time_limit=3))
    assert found["random"] + 0.5 < found["bpmax"] < min(found["lookahead"], found["lsdp"])
    assert found["random"] + 1 < found["fixed"]


@pytest.mark.parametrize("methods", [(), AS_IF_LARGE])
def test_every_policy_keeps_the_rules(methods):
    model, rng = pdecm.load(HIDDEN), np.random.default_rng(0)
    trainer = Planning(model.lowering, model.checked.tasks[0], budget(time_limit=0.05, methods=methods)).trainer
    for name in APPROXIMATE.split(","):
        policy = trainer.policy(trainer.recipe(name))
        states, nature = trainer.setting.begin(policy, trainer.setting.worlds.draw(rng, 100))
        for _ in range(2):
            batches = policy.choose(states, rng)
            assert batches.shape[1] == 2
            assert not np.any((batches[:, 0] == batches[:, 1]) & (batches[:, 0] >= 0))
            assert np.all((np.take_along_axis(states.belief.seen, batches, 1) < 0) | (batches < 0))
            states = advance(states, batches, nature)
        assert 0 < states.spent.max() <= 7 + 1e-9


class Backwards:
    """Runs each piece of work on a copy, last first, as other processes might."""

    def map(self, function, items, on_done=None):
        return [pickle.loads(pickle.dumps(function))(item) for item in reversed(items)][::-1]


def test_one_seed_gives_the_same_numbers_wherever_the_work_runs():
    model = pdecm.load(FIELD, {"rows": 7, "cols": 7, "steps": 16})

    def result(seed, **where):
        options = Options(seed=seed, policies=("random", "lookahead"), episodes=1300, **where)
        return model.run_with(options).json()["results"]

    assert result(1) == result(1, executor=Backwards()) != result(2)


def test_a_policy_scores_the_same_alone_as_in_a_comparison():
    params = {"rows": 6, "cols": 6, "steps": 6}
    together = values(run(FIELD, params, policy="bpmax,random", episodes=300))
    assert together["random"] == run(FIELD, params, policy="random", episodes=300)["value"]


def test_a_large_map_is_reported_as_a_logarithm():
    params = {"rows": 40, "cols": 40, "pull": 0, "steps": 5, "aim": "map"}
    result = run(FIELD, params, policy="bpmax", episodes=8)
    assert (result["status"], result["value"]) == ("approximate", 0)
    assert result["log_probability"] == pytest.approx(-1595 * math.log(2))


def test_a_population_that_is_not_sampled_stays_lifted():
    text = """
        logvar X in 1..1000000000
        logvar W in 1..3
        prv Epidemic: bool
        prv Sick(X): bool
        prv Drain(W): bool
        prob Epidemic = 0.5
        prob Sick(X) = if Epidemic then 0.4 else 0.1
        prob Drain(W) = if Epidemic then 0.8 else 0.2
        sampling s { sites Drain(W); reconstruct Epidemic; criterion map; steps 3 }"""
    assert run(text)["value"] == pytest.approx(0.8**3 + 3 * 0.8**2 * 0.2)


def test_a_small_survey_does_not_load_numba(process, model_file):
    imports = process("run", model_file(FIELD), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Proved optimal" in imports.out
    assert "numpy" in imports.err
    assert "numba" not in imports.err and "numpy.random" not in imports.err


@pytest.mark.parametrize(
    ("text", "options", "error", "words"),
    [
        (FIELD, {"policy": "lookahed"}, UsageError, "no policy named lookahed"),
        (FIELD, {"policy": "random", "exact": True}, UsageError, "--exact"),
        (FIELD.replace("rows = 3", "rows = 30"), {"policy": "exact"}, LimitError, "90 sites"),
        (FIELD.replace("rows = 3", "rows = 900"), {"policy": "qlearning"}, LimitError, "Q-table"),
        (FIELD.replace("rows = 3", "rows = 10^9"), {}, LimitError, "limit|survey"),
        (FIELD.replace(" at (C, R)", " cost 1 - R"), {}, ModelError, "cost is -1 for R = 2, C = 1"),
        (FIELD.replace("  recon", "  sites Weed(1, C) cost 2\n  recon"), {}, ModelError, "two costs"),
        ("action Spray: bool\n" + FIELD, {}, ModelError, "Spray is not"),
    ],
)
def test_what_cannot_be_done_is_refused(text, options, error, words):
    with pytest.raises(error, match=words):
        run(text, **options)


def test_the_tree_and_the_batch_are_written(cli, model_file, tmp_path):
    done = cli("run", model_file(FIELD), *defines(steps=2), "--out", tmp_path / "out")
    tree = (tmp_path / "out/survey_tree.txt").read_text().splitlines()
    assert f"Start with {tree[0].removeprefix('visit ')}." in done.out
    assert len(tree) == 7
    assert (tmp_path / "out/survey_batch.csv").read_text("utf-8-sig").splitlines()[0] == "R,C,Weed"


@pytest.mark.parametrize("family", ["alike_sites", "fields"])
def test_layers_from_blocks_are_those_from_the_whole_table(family):
    texts = [
        *generated(family, quick_or_long(6, 12)),
        FIELD,
        FIELD.replace('"mpm"', '"map"'),
        HIDDEN.replace("steps = 2", "steps = 1"),
    ]
    for text in texts:
        survey = survey_of(text)
        criterion, depth = criterion_of(survey.task), survey.rules.depth
        splits = list(criterion.splits(survey.field, depth))[:3]
        tables = partial(joint, survey.lowering, share=1)
        wanted, found = (criterion.tabulate(split, depth, tables) for split in (splits[0], splits[-1]))
        for own, other in zip(found.mass + found.worth, wanted.mass + wanted.worth, strict=True):
            assert own == pytest.approx(other, abs=1e-12), text


def test_a_shallow_survey_of_many_sites_is_exact():
    result = run(FIELD, {"rows": 1, "cols": 40, "pull": 0, "steps": 2})
    assert (result["status"], result["value"]) == ("optimal", pytest.approx(2 + 38 / 2))
