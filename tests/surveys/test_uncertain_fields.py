"""Params that a survey learns from its visits, against sums over every world and a grid of the params."""

import itertools

import numpy as np
import pytest
from scipy import stats
from surveys import run

import pdecm
from pdecm.grammar.diagnostics import InfeasibleError

CENTRED = """
param rows = 3
param cols = 4
param each = 2
param aim = "mpm"
param prevalence ~ beta(1.5, 1.5)
param clumping ~ beta(2, 1)
logvar R in 1..rows
logvar C in 1..cols
prv Sick(R, C): bool
let Excess(R, C) = (Sick(R, C) - prevalence) / sqrt(prevalence * (1 - prevalence))
parfactor base = if Sick(R, C) then prevalence else 1 - prevalence
parfactor down = 1 + 0.23 * clumping * Excess(R, C) * Excess(R + 1, C)
parfactor right = 1 + 0.23 * clumping * Excess(R, C) * Excess(R, C + 1)
sampling survey {
  sites Sick(R, C) at (C, R)
  reconstruct Sick(R, C)
  criterion aim
  steps 5
  batch each
}
"""

ROW = """
param pull ~ uniform(0, 2)
param detection ~ beta(4, 2)
logvar T in 1..7
prv Cover(T): {none, some, dense}
prv Seen(T): bool
parfactor next = exp(pull * (Cover(T) == Cover(T + 1)))
prob Seen(T) | Cover(T) { none: 0; some: detection; dense: 1 - (1 - detection)^3 }
sampling walk {
  sites Seen(T) at (T, 0)
  reconstruct Cover(T)
  criterion mpm
  steps 7
}
"""

MIDDLES = (np.arange(60) + 0.5) / 60


def advice_after(text, visits, params=None, method="learning belief"):
    survey = pdecm.load(text, params).survey(method=method, policy="grid")
    for site, value in visits.items():
        survey.observe(site, value)
    return survey.advice().json(), survey.map(details=True)


def posterior(before, likelihood):
    """[first param, second param, world], from each world's weight before any visit. The priors' grids are even."""
    joint = before / before.sum(axis=2, keepdims=True) * likelihood
    return joint / joint.sum()


def centred_posterior(seen):
    worlds = np.array(list(itertools.product([0, 1], repeat=12))).reshape(-1, 3, 4)
    pairs = np.hstack(
        [(worlds[:, 1:] + worlds[:, :-1]).reshape(-1, 8), (worlds[..., 1:] + worlds[..., :-1]).reshape(-1, 9)]
    )
    none, one, both = ((pairs == count).sum(axis=1) for count in range(3))
    sick = worlds.sum(axis=(1, 2))
    p = stats.beta(1.5, 1.5).ppf(MIDDLES[1::3])[:, None, None]
    pull = 0.23 * stats.beta(2, 1).ppf(MIDDLES[1::3])[:, None]
    odds = p / (1 - p)
    before = odds**sick * (1 + pull * odds) ** none * (1 - pull) ** one * (1 + pull / odds) ** both
    agrees = np.all([worlds[:, r - 1, c - 1] == value for (r, c), value in seen.items()], axis=0)
    joint = posterior(before, agrees)
    return worlds.reshape(-1, 12), joint.sum(axis=(0, 1)), joint.sum(axis=(1, 2)) @ p.ravel()


SEEN = {(1, 1): 1, (1, 2): 1, (2, 1): 0, (3, 3): 0, (3, 4): 0, (2, 4): 0}


@pytest.mark.parametrize("observed", [0, 3])
def test_the_map_is_the_mean_over_the_posterior_whether_the_model_or_the_sheet_has_the_visits(observed):
    worlds, chances, prevalence = centred_posterior(SEEN)
    named = [(f"Sick({r}, {c})", bool(value)) for (r, c), value in SEEN.items()]
    text = CENTRED + "".join(f"observe {site} = {str(value).lower()}\n" for site, value in named[:observed])
    result, frame = advice_after(text, dict(named[observed:]))
    assert (result["status"], result["map_status"], result["converged"]) == ("approximate", "approximate", True)
    assert frame["P(true)"].to_numpy() == pytest.approx(chances @ worlds, abs=0.012)
    assert result["learned"]["prevalence"]["mean"] == pytest.approx(prevalence, abs=0.012)


def test_a_whole_map_has_its_chance_over_all_the_params():
    worlds, chances, _ = centred_posterior(SEEN)
    visits = {f"Sick({r}, {c})": value for (r, c), value in SEEN.items()}
    result, frame = advice_after(CENTRED, visits, {"aim": "map"})
    assert (frame["Sick"] == "true").tolist() == worlds[chances.argmax()].tolist()
    assert result["quality"] == pytest.approx(chances.max(), rel=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_are_seen_imperfectly(seed):
    shown = np.random.default_rng(seed).random(6) < 0.5
    worlds = np.array(list(itertools.product(range(3), repeat=7)))
    detection = stats.beta(4, 2).ppf(MIDDLES[1::3])[:, None, None]
    noticed = 1 - (1 - detection) ** np.array([0, 1, 3])[worlds[:, :6]]
    before = np.exp(2 * MIDDLES[:, None, None] * (worlds[:, 1:] == worlds[:, :-1]).sum(axis=1))
    joint = posterior(before, np.where(shown, noticed, 1 - noticed).prod(axis=2))
    result, frame = advice_after(ROW, {f"Seen({at + 1})": bool(value) for at, value in enumerate(shown)})
    wanted = np.einsum("w,wtv->tv", joint.sum(axis=(0, 1)), worlds[..., None] == np.arange(3))
    assert frame[["P(none)", "P(some)", "P(dense)"]].to_numpy() == pytest.approx(wanted, abs=0.01)
    assert result["learned"]["pull"]["mean"] == pytest.approx(joint.sum(axis=(1, 2)) @ (2 * MIDDLES), abs=0.04)


def test_many_visits_move_a_param_far_from_its_prior():
    text = (
        CENTRED.replace("beta(1.5, 1.5)", "beta(12, 12)").replace("0.23 *", "0.001 *").replace("steps 5", "steps 500")
    )
    visits = {f"Sick({r}, {c})": (r + 3 * c) % 25 == 0 for r in range(1, 21) for c in range(1, 26)}
    result, _ = advice_after(text, visits, {"rows": 30, "cols": 30}, method=None)
    true = stats.beta(12 + 20, 12 + 480)
    found = result["learned"]["prevalence"]
    assert result["converged"]
    assert [found["low"], found["mean"], found["high"]] == pytest.approx(true.ppf([0.025, 0.5, 0.975]), abs=0.005)


def test_visits_that_no_params_allow_are_an_error():
    text = ROW.replace("sampling", "prv Late(T): bool\nprob Late(T) = 0\nsampling")
    text = text.replace("  reconstruct", "  sites Late(T) at (T, 0)\n  reconstruct")
    with pytest.raises(InfeasibleError):
        advice_after(text, {"Late(1)": True})


def test_run_scores_on_worlds_that_each_have_params_of_their_own():
    """Were all drawn at the typical prevalence of one half, a survey would get about 33 right, give or take 3."""
    result = run(CENTRED, {"rows": 7, "cols": 7}, episodes=24)
    assert result["status"] == "approximate"
    assert result["value"] > 33 + 2 * result["stderr"]
    assert result["stderr"] * 24**0.5 > 4


def test_a_field_that_tips_over_is_warned_of():
    rare = CENTRED.replace("beta(1.5, 1.5)", "beta(2, 98)").replace("beta(2, 1)", "beta(20, 1)")
    for text, is_tipped in (rare, True), (CENTRED.replace("0.23 *", "0.02 *"), False):
        advice = pdecm.load(text, {"rows": 12, "cols": 12}).survey(policy="grid").advice()
        assert (advice.json()["tipped"] > 0.5) == is_tipped
        assert ("tips into one state" in " ".join(str(advice).split())) == is_tipped
