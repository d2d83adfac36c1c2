"""Criterion find."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from generate import chance, choices
from generate import expressions as e
from generate.draft import Draft
from generate.families import ALIKE_SITES, FIELDS
from properties.agreement import assert_agrees
from properties.search import try_out
from surveys import run, run_by, write_sheet

import pdecm

TREES = """
param n = 4
logvar P, Q in 1..n
data Worth(P): number = P
prv Sick(P): bool
prv Quick(P): bool
prv Careful(P): {clear, faint, plain}
prob Sick(1) = 0.3
prob Sick(P + 1) = if Sick(P) then 0.8 else 0.1
prob Quick(P) = if Sick(P) then 0.8 else 0.2
prob Careful(P) | Sick(P) { true: [0.01, 0.19, 0.8]; false: [0.9, 0.1, 0] }
"""
LOTS = """
param n = 4
logvar P in 1..n
prv Bad: bool
prv Sick(P): bool
prv Quick(P): bool
prob Bad = 0.3
prob Sick(P) = if Bad then 0.7 else 0.05
prob Quick(P) = if Sick(P) then 0.8 else 0.2
"""
FIELD = """
logvar R, C in 1..12
prv Sick(R, C): bool
parfactor base = exp(-0.3 * Sick(R, C))
parfactor down = exp(0.65 * (Sick(R, C) == Sick(R + 1, C)))
parfactor across = exp(0.65 * (Sick(R, C) == Sick(R, C + 1)))
sampling s { sites Sick(R, C) at (C, R); criterion find Sick(R, C); steps 6; batch 5 }
"""
TESTS = "sites Quick(P); sites Careful(P) cost 2"


def survey(model, *lines):
    return model + f"sampling s {{ {'; '.join(lines)} }}\n"


def generated(random, style):
    """A survey for a map, made into one for finds on the logvars that all its sites have."""
    draft = Draft(random, style)
    chance.add_prvs(draft)
    chance.add_factors(draft, "parfactor", draft.prvs, 1, 0, 2)
    chance.add_evidence(draft, 0, 0, 1)
    choices.add_survey(draft, "meu")
    listed = re.findall(r"sites \w+(?:\((.*?)\))?", draft.text())
    shared = [x for x in draft.domains if all(x in each.split(", ") for each in listed)]
    parts = e.terms(draft, draft.prvs, shared, draft.pick(1, 1, 2))
    found = e.real(draft, parts, ("1", "2", "-1")) if parts else "1"
    text = draft.text().replace("criterion meu", f"criterion find {found}{draft.pick('', '', ' - 0.2', ' + 1')}")
    return "\n".join(sorted(text.splitlines(), key=lambda line: line.startswith("sampling")))  # after any new `let`


@pytest.mark.parametrize("style", [ALIKE_SITES, FIELDS, replace(ALIKE_SITES, aggregates=30, bits=7)])
def test_generated_surveys_agree_with_the_naive_interpreter(style):
    try_out(partial(generated, style=style), "finds", 12, lambda text, _: assert_agrees(text))


@pytest.mark.parametrize(
    "lines",
    [
        (TESTS, "criterion find Worth(P) * Sick(P) - 0.6", "steps 3", "budget 4"),
        (TESTS, "criterion find (Careful(P) == plain) + Quick(P) * Sick(P)", "steps 1", "batch 2", "alpha 0.2"),
        ("sites Sick(P) at (P, 0)", "criterion find Sick(P)", "steps 2", "travel 1 from (5, 0)", "alpha 0.05"),
        ("sites Quick(P) where Q == P or Q == P + 1", "criterion find Sick(Q)", "steps 2"),
        ("sites Quick(P)", "criterion find any(Sick(Q) for Q where Q > P)", "steps 2", "alpha 0.3"),
        ("sites Quick(P)", "criterion find Sick(P + 1) - 0.3", "steps 2"),
    ],
)
def test_a_row_of_trees_agrees_with_the_naive_interpreter(lines):
    assert_agrees(survey(TREES.replace("n = 4", "n = 3"), *lines))


@pytest.mark.parametrize("method", ["backward induction over counts", "joint tables", "solving each state"])
def test_each_exact_method_agrees_on_alike_sites(method):
    lines = "sites Quick(P)", "sites Sick(P) cost 3", "criterion find Sick(P) + Bad / 10", "steps 3", "alpha 0.2"
    assert_agrees(survey(LOTS.replace("n = 4", "n = 3"), *lines), method=method)


def test_a_billion_alike_sites_are_counted():
    text = survey(LOTS, "sites Quick(P)", "criterion find Sick(P)", "steps 20", "alpha 0.25")
    few, many = (run(text, {"n": n}) for n in (20, 10**9))
    assert (few["status"], many["status"]) == ("optimal", "optimal")
    assert many["value"] == pytest.approx(few["value"], rel=1e-9)
    assert many["value"] > 0  # though no first visit pays for itself


def test_a_visit_is_valued_for_what_it_teaches_of_an_uncertain_rate():
    model = "param rate ~ beta(1, 1)\nlogvar P in 1..5\nprv Sick(P): bool\nprob Sick(P) = rate\n"
    found = run(survey(model, "sites Sick(P)", "criterion find Sick(P)", "steps 2", "alpha 0.55"))
    assert found["value"] == pytest.approx(1 / 2 - 0.55 + (2 / 3 - 0.55) / 2)


def test_a_param_that_only_the_finds_rest_on_is_averaged_over():
    model = "param rate ~ beta(1, 3)\nlogvar P in 1..3\nprv Seen(P): bool\nprv Ripe(P): bool\n"
    model += "prob Seen(P) = 0.5\nprob Ripe(P) = rate ^ 2\n"
    assert run(survey(model, "sites Seen(P)", "criterion find Ripe(P)", "steps 2"))["value"] == pytest.approx(0.2)


def test_the_look_ahead_on_propagated_beliefs_is_scored_truly():
    text = survey(TREES, TESTS, "criterion find Worth(P) * Sick(P)", "steps 2", "batch 2", "budget 5")
    best = run(text)["value"]
    found = run_by(text, ["belief propagation"], policy="lookahead", episodes=4000)
    assert found["value"] == pytest.approx(best, abs=4 * found["stderr"] + 0.01 * best)
    assert len({site[-2] for site in found["next"]}) == 2  # no tree twice


def test_the_look_ahead_beats_a_design_that_does_not_adapt():
    found = {each["policy"]: each for each in run(FIELD, policy="lookahead,grid", episodes=60)["policies"]}
    assert found["lookahead"]["value"] > 1.2 * found["grid"]["value"]


def test_a_batch_stays_in_a_patch(cli, model_file, tmp_path):
    write_sheet(sheet := tmp_path / "sheet.csv", ["R", "C", "Sick"], [(6, 6, 1), (2, 2, 0), (2, 11, 0), (11, 2, 0)])
    [result] = cli("next", model_file(FIELD), "--sheet", sheet, "--json").json["results"]
    assert set(result["next"]) >= {"Sick(5, 6)", "Sick(7, 6)", "Sick(6, 5)", "Sick(6, 7)"}
    assert (result["found"], result["found_status"]) == (1, "seen")


def test_next_does_not_count_a_tree_twice_and_infers_what_was_found(cli, model_file, tmp_path):
    write_sheet(sheet := tmp_path / "sheet.csv", ["P", "Quick", "Careful"], [(4, 1, "")])
    text = survey(TREES, TESTS, "criterion find Worth(P) * Sick(P)", "steps 2")
    [result] = cli("next", model_file(text), "--sheet", sheet, "--json").json["results"]
    sick = pdecm.load(TREES + "observe Quick(4) = true\nquery Sick(4)").run()[0].answers[0].distribution["true"]
    assert (result["found"], result["found_status"]) == (pytest.approx(4 * sick), "exact")
    assert result["next"] in (["Quick(3)"], ["Careful(3)"])


@pytest.mark.parametrize(
    ("finds", "amounts"),
    [("Worth(P) * Sick(P)", [1, 0, 0, 4]), ("any(Sick(Q) for Q where Q != P) - Sick(P) / 2", [0.5, 1, 1, 0.5])],
)
def test_replay_adds_up_the_truth_on_its_route(cli, model_file, tmp_path, finds, amounts):
    write_sheet(truth := tmp_path / "truth.csv", ["P", "Sick"], enumerate([1, 0, 0, 1], 1))
    path = model_file(survey(TREES, "sites Quick(P)", f"criterion find {finds}", "steps 2"))
    for result in cli("replay", path, "--truth", truth, "--policy", "exact,random", "--json").json["results"]:
        assert result["found"] == np.take(amounts, [int(site[-2]) - 1 for site in result["route"]]).sum()
        assert result["findable"] == sum(amounts)
    write_sheet(truth, ["P", "Sick"], [(1, 1)])
    assert "no value for Sick(2)" in cli("replay", path, "--truth", truth).err


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("criterion find",), "does not say what to find"),
        (("criterion find Sick(Q)",), "has the logvar Q, but these sites do not"),
        (("criterion find Sick(P)", "reconstruct Sick(P)"), "takes no `reconstruct`"),
        (("criterion find Sick(P)", "criterion mpm"), "given twice"),
        (("criterion find Careful(P)",), "number"),
        (("criterion find expected(Sick(P))",), "cannot stand here"),
        (("criterion find price * Sick(P)",), "uncertain param price"),
    ],
)
def test_a_mistake_is_named(cli, model_file, lines, message):
    done = cli("check", model_file(survey(TREES + "param price ~ gamma(2, 1)\n", TESTS, "steps 1", *lines)))
    assert done.code == 1
    assert message in done.err


def test_find_is_no_reserved_word():
    text = survey('param find = "mpm"' + TREES, TESTS, "reconstruct Sick(P)", "criterion find", "steps 1")
    assert run(text)["criterion"] == "mpm"
    text = survey("param find = 2" + TREES, TESTS, "criterion find find * Sick(P)", "steps 1")
    assert run(text)["value"] == pytest.approx(2 * run(text, {"find": 1})["value"])


def test_the_formatter_keeps_the_expression_apart_from_the_word(cli, model_file):
    path = model_file(survey(TREES, TESTS, "criterion   find(Sick(P)+1)/2", "steps 1"))
    assert cli("fmt", path).code == 0
    assert "criterion find (Sick(P) + 1) / 2" in path.read_text()
