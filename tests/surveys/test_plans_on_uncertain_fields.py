"""Decisions about a field whose params are uncertain, against sums over every world and a grid of the params."""

import itertools

import numpy as np
import pytest
from scipy import stats
from surveys import run

import pdecm
from pdecm.grammar.diagnostics import LimitError

# Belief propagation is exact along a row, so only the draws err.
ROW = """
param prevalence ~ beta(2, 3)
param pull ~ uniform(0, 2)
param loss ~ uniform(1, 3)
param efficacy ~ beta(6, 2)
logvar T in 1..7
prv Weed(T): {none, some, dense}
prv Lost(T): bool
action Spray(T): bool
parfactor base = if Weed(T) == none then 1 - prevalence else prevalence / 2
parfactor next = exp(pull * (Weed(T) == Weed(T + 1)))
prob Lost(T) = (Weed(T) != none) * (1 - efficacy * Spray(T))
resource Tank = 3
restrict Spray(T) = true uses 1 of Tank
utility cost = -0.4 * Spray(T)
"""
WALK = "sampling walk {\n sites Weed(T) at (T, 0)\n criterion meu\n steps 2\n batch 2\n}\n"
SEEN = {2: "dense", 3: "some", 7: "none"}

WORLDS = np.array(list(itertools.product(range(3), repeat=7)))
MIDDLES = (np.arange(24) + 0.5) / 24
PREVALENCE = stats.beta(2, 3).ppf(MIDDLES)[:, None, None]
WEEDY = WORLDS > 0
NEXT_WEEDY = np.pad(WEEDY[:, 1:], [(0, 0), (0, 1)])
# A utility, and its mean over the other params [prevalence, world, site], unsprayed and sprayed.
CROPS = {
    "through a later PRV": ("-loss^2 / 2 * Lost(T)", -13 / 6 * WEEDY[None], -13 / 24 * WEEDY[None]),
    "with a param of the field": (
        "if Spray(T) then 0 else -8 * prevalence^2 * (Weed(T) == dense)",
        -8 * PREVALENCE**2 * (WORLDS == 2),
        0,
    ),
    "with a sum in a branch": (
        "if Spray(T) then 0 else -loss * (Weed(T) != none) - (if T < 7 then Weed(T + 1) != none else 0)",
        -2.0 * WEEDY[None] - NEXT_WEEDY,
        0,
    ),
}


def joint(seen):
    """[prevalence, world]"""
    sick = WEEDY.sum(axis=1)
    alike = (WORLDS[:, 1:] == WORLDS[:, :-1]).sum(axis=1)
    before = (PREVALENCE / 2) ** sick * (1 - PREVALENCE) ** (7 - sick) * np.exp(2 * MIDDLES[:, None] * alike)
    weights = (before / before.sum(axis=2, keepdims=True)).sum(axis=1)
    for site, value in seen.items():
        weights = weights * (WORLDS[:, site - 1] == ["none", "some", "dense"].index(value))
    return weights / weights.sum()


def best(weights, unsprayed, sprayed):
    """The expected utility of the best plan."""
    left, treated = ((weights[..., None] * each).sum(axis=(0, 1)) for each in (unsprayed, sprayed))
    return left.sum() + np.sort(treated - 0.4 - left)[-3:].clip(min=0).sum()


@pytest.mark.parametrize("crop", CROPS)
def test_the_plan_after_some_visits_is_the_best_over_the_posterior(crop):
    utility, *means = CROPS[crop]
    survey = pdecm.load(f"{ROW}utility crop = {utility}\n{WALK}").survey(method="learning belief")
    for site, value in SEEN.items():
        survey.observe(f"Weed({site})", value)
    result = survey.advice().json()
    plan = result["if_stopped"]
    assert (plan["status"], plan["estimated_by"], plan["converged"]) == ("approximate", "chances of single PRVs", True)
    assert 0 < plan["stderr"] < 0.06
    assert result["quality"] == pytest.approx(best(joint(SEEN), *means), abs=4 * plan["stderr"] + 0.01)
    assert "prevalence" in result["learned"]


@pytest.mark.parametrize("seen", [{}, SEEN])
@pytest.mark.parametrize("crop", list(CROPS)[:2])
def test_solve_meu_with_and_without_evidence(crop, seen):
    utility, *means = CROPS[crop]
    pins = "".join(f"observe Weed({site}) = {value}\n" for site, value in seen.items())
    result = run(f"{ROW}utility crop = {utility}\n{pins}solve meu\n", method="chances of single PRVs")
    assert (result["status"], result["estimated_by"]) == ("approximate", "chances of single PRVs")
    assert result["stderr"] < 0.06
    assert result["expected_utility"] == pytest.approx(best(joint(seen), *means), abs=4 * result["stderr"] + 0.01)


def test_a_replayed_plan_earns_by_the_mean_of_the_utility_and_not_at_typical_params(cli, model_file, tmp_path):
    truth = tmp_path / "truth.csv"
    truth.write_text("T,Weed,Wet\n" + "".join(f"{site},some,true\n" for site in range(1, 8)))
    model = model_file(f"{ROW}prv Wet(T): bool\nprob Wet(T) = 0.8\nutility crop = -loss^2 * Wet(T) * Lost(T)\n{WALK}")
    result = cli("replay", model, "--truth", truth, "--method", "learning belief", "--json").json
    wanted = -13 / 3 * (4 + 3 / 4) - 3 * 0.4
    assert [result["deciding_at_once"], result["results"][0]["utility"]] == pytest.approx([wanted] * 2, rel=0.01)


def test_run_scores_a_plan_by_the_params_of_each_world():
    """Spraying never pays, so the visits add nothing. At a typical `loss` they would seem to."""
    text = f"{ROW}utility crop = -loss^4 * (Weed(T) != none)\n{WALK}"
    result = run(text, method="learning belief", episodes=3)
    wanted = -(3**5 - 1) / 10 * joint({}).sum(axis=0) @ WEEDY.sum(axis=1)
    assert result["deciding_at_once"] == pytest.approx(wanted, rel=0.02)
    assert result["value_of_information"] == pytest.approx(0, abs=1e-6)
    assert result["seeing_every_site"] is None


FIELD = """
param prevalence ~ beta(2, 2)
param pull ~ uniform(0, 0.5)
logvar R in 1..16
logvar C in 1..16
prv Sick(R, C): bool
prv Lost(R, C): bool
action Spray(R, C): bool
parfactor base = if Sick(R, C) then prevalence else 1 - prevalence
parfactor down = exp(pull * (Sick(R, C) == Sick(R + 1, C)))
parfactor right = exp(pull * (Sick(R, C) == Sick(R, C + 1)))
prob Lost(R, C) = 0.9 * Sick(R, C) * (1 - Spray(R, C))
utility crop = -3 * Lost(R, C) - Spray(R, C)
"""
SURVEY = "sampling survey {\n sites Sick(R, C) at (C, R)\n criterion meu\n steps 2\n}\n"


@pytest.mark.parametrize("task", ["solve meu\n", SURVEY])
@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("utility patch = -Lost(R, C) * Lost(R + 1, C)", "several PRVs"),
        ("utility outbreak = -9 * (count(Lost(R, C) for R, C) > 20)", "several PRVs"),
        ("require count(Lost(R, C) for R, C) <= 20 with probability 0.9", "this limit reads the field"),
        ("action Cut(R, C): bool given Sick(R, C)", "sees the field"),
    ],
)
def test_what_single_chances_cannot_settle_is_refused_at_its_place(line, reason, task):
    with pytest.raises(LimitError, match=reason) as caught:
        run(f"{FIELD}{line}\n{task}")
    [fault] = caught.value.diagnostics
    assert fault.hint
    assert fault.span.line == FIELD.count("\n") + 1


@pytest.mark.parametrize(
    ("line", "options", "reason"),
    [
        ("", {"exact": True}, "an exact policy"),
        ("param Lean(R, C) ~ normal(0, 1)\nparfactor lean = exp(Lean(R, C) * Sick(R, C))", {}, "258 uncertain numbers"),
    ],
)
def test_a_shared_cause_whose_z_is_out_of_reach_is_refused_for_a_map_too(line, options, reason):
    survey = SURVEY.replace("criterion meu", "reconstruct Sick(R, C)\n criterion mpm")
    with pytest.raises(LimitError, match=reason):
        run(f"{FIELD}fix Spray(R, C) = false\n{line}\n{survey}", **options)
