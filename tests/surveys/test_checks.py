"""What a survey claims, beside what is real: in a replay, and visit by visit in `next`."""

import naive
import numpy as np
import pytest
from surveys import FIELD, HIDDEN, budget, defines, survey_of, write_sheet

import pdecm
from pdecm.runtime.approximate.ground.mcmc import Chains
from pdecm.runtime.surveys.contradictions import contradiction
from pdecm.runtime.surveys.loopy_prequential import LoopyForecaster
from pdecm.runtime.surveys.prequential import Forecasts, Visits, forecasts_of, running_rates

TESTED = """
logvar P in 1..4
prv Bad: bool
prv Sick(P): bool
prv Test(P): {low, mid, high}
prob Bad = 0.3
prob Sick(P) = if Bad then 0.6 else 0.2
prob Test(P) | Sick(P) { false: [0.7, 0.2, 0.1]; true: [0.1, 0.3, 0.6] }
sampling survey { sites Sick(P); sites Test(P); reconstruct Bad; criterion mpm; steps 4; batch 2 }
"""
RATES = """
param rate ~ beta(1, 1)
param slope ~ normal(0, 1)
param bend ~ normal(0, 1)
logvar P in 1..900
prv Sick(P): bool
prob Sick(P) = if P <= 300 then rate else sigmoid(if P <= 600 then slope else bend)
sampling survey { sites Sick(P); reconstruct Sick(P); criterion mpm; steps 1; batch 600 }
"""


def chances_by_enumeration(text, site, earlier):
    stated = "".join(f"observe {name} = {value}\n" for name, value in earlier)
    [result] = naive.run(f"{text[: text.index('sampling')]}{stated}query {site}\n")["results"]
    return result["answers"][0]["distribution"]


def advice(text, visits, params=None):
    survey = pdecm.load(text, params).survey(jobs=1)
    for site, value in visits:
        survey.observe(site, value)
    return survey.advice()


@pytest.mark.parametrize(
    ("text", "method", "visits"),
    [
        (text, method, visits)
        for text, methods, visits in [
            (
                TESTED,
                ("joint table", "mixture", "belief propagation"),
                "Test(2) high, Sick(2) true, Sick(1) false, Test(4) mid, Test(1) low",
            ),
            (
                HIDDEN,
                ("joint table", "belief propagation"),
                "Glance(2) true, Cover(1) none, Cover(3) dense, Glance(4) false",
            ),
        ]
        for method in methods
    ],
)
def test_forecasts_are_those_of_enumeration(text, method, visits):
    """Belief propagation is exact on these trees, up to its tolerance."""
    visits = [pair.split() for pair in visits.split(", ")]
    guide = pdecm.load(text).guide(None, budget().options)
    sites = np.array([guide.labels(range(guide.survey.rules.count)).index(site) for site, _ in visits])
    labels = [guide.variable(site).range.labels() for site in sites]
    outcomes = np.array([own.index(value) for own, (_, value) in zip(labels, visits, strict=True)])
    starts = np.arange(len(sites)) // 2 * 2
    found = forecasts_of(Visits(guide.survey, sites, outcomes, starts, False), budget(methods=(method,)))
    for visit, (site, _) in enumerate(visits):
        for chances, start in (found.by_round, starts[visit]), (found.by_visit, visit):
            expected = chances_by_enumeration(text, site, visits[:start])
            own = chances[visit, : len(labels[visit])]
            assert own == pytest.approx(
                [expected.get(label, 0) for label in labels[visit]], abs=1e-2 if found.loopy else 1e-9
            )


def test_next_says_how_well_its_visits_were_foreseen():
    visits = [("Weed(1, 1)", "true"), ("Weed(1, 2)", "true"), ("Weed(2, 2)", "true"), ("Weed(3, 3)", "false")]
    text = FIELD.replace("lean = 0", "lean = -0.1").replace("batch = 1", "batch = 2")
    chances = [chances_by_enumeration(text, site, visits[: visit // 2 * 2]) for visit, (site, _) in enumerate(visits)]
    given = np.array([own[value] for own, (_, value) in zip(chances, visits, strict=True)])
    found = advice(text, visits)
    assert found.json()["predicted"] == pytest.approx(
        {
            "visits": 4,
            "right": np.sum(given > 0.5),
            "expected_right": np.maximum(given, 1 - given).sum(),
            "brier": np.mean((1 - given) ** 2),
            "expected_brier": np.mean(given * (1 - given)),
            "running_rate_right": 1,
            "running_rate_brier": (0.5**2 + 0.5**2 + 0.25**2 + 0.75**2) / 4,
        }
    )
    assert "for a plain running rate" in found.text()
    assert advice(text, []).json()["predicted"] is None


def test_a_running_rate_keeps_kinds_of_site_apart():
    rates = running_rates(
        np.array([0, 1, 0, 1]), np.array([2, 3, 2, 3]), np.array([1, 2, 0, 0]), np.array([0, 0, 2, 2])
    )
    assert rates[2:] == pytest.approx(np.array([[1 / 3, 2 / 3, 0], [1 / 4, 1 / 4, 2 / 4]]))


def alarms(model, worlds, count):
    """What the test finds in each of some worlds, after visits that lie side by side in batches of 30."""
    rng = np.random.default_rng(1)
    field, real = (survey_of(FIELD, rows=20, cols=20, **params).ground.field for params in (model, worlds))
    nodes = field.sites[:240]
    outcomes = Chains(real.graph, rng).draw(rng, count)[:, nodes]
    forecaster = LoopyForecaster(field.graph, nodes, np.arange(len(nodes)) // 30 * 30)
    kinds, sizes = np.zeros(len(nodes), int), np.full(len(nodes), 2)
    cases = zip(*forecaster.forecasts(outcomes), outcomes, strict=True)
    found = (
        contradiction(Forecasts(rounds, each, forecaster), kinds, sizes, seen, rng) for rounds, each, seen in cases
    )
    return [each for each in found if each]


@pytest.mark.parametrize(
    ("params", "count"),
    [({"lean": -0.1, "pull": 0.5}, 300), ({"lean": -3, "pull": 0.2}, 300), ({"lean": 0, "pull": 1.0}, 20)],
    ids=["patchy", "rare", "where belief propagation is far off"],
)
def test_the_models_own_worlds_rarely_contradict_it(params, count):
    assert len(alarms(params, params, count)) <= max(0.015 * count, 1)


@pytest.mark.parametrize(
    ("worlds", "about"), [({"lean": -0.8, "pull": 0.5}, "rate"), ({"lean": -0.2, "pull": -0.2}, "pattern")]
)
def test_other_worlds_contradict_it(worlds, about):
    found = alarms({"lean": -0.1, "pull": 0.5}, worlds, 20)
    assert sum(each.about == about and each.seen < each.expected for each in found) >= 15


def test_next_warns_of_plain_params_that_the_sheet_contradicts(cli, tmp_path):
    (tmp_path / "m.pdecm").write_text(FIELD)
    rows = [(r, c, int((r * c) % 29 == 1)) for r in range(1, 31, 3) for c in range(1, 31, 3)]
    sheet = write_sheet(tmp_path / "s.csv", ["R", "C", "Weed"], rows)
    command = "next", tmp_path / "m.pdecm", "--sheet", sheet, *defines(rows=30, cols=30, lean=-0.1, steps=2, batch=50)
    [warning] = cli(*command, "--json").json["warnings"]
    assert "in 100 visits it expected Weed = true about" in warning["message"]
    assert f"it was seen {sum(row[2] for row in rows)} times" in warning["message"]
    assert "priors" in warning["hint"]
    assert "Warning: the visits contradict the model" in cli(*command).out


def replayed(cli, tmp_path, truth, *flags):
    (tmp_path / "m.pdecm").write_text(FIELD + "query count(Weed(R, C) for R, C)\n")
    rows = [(r + 1, c + 1, value) for (r, c), value in np.ndenumerate(truth)]
    return cli(
        "replay", tmp_path / "m.pdecm", "--truth", write_sheet(tmp_path / "t.csv", ["R", "C", "Weed"], rows), *flags
    )


def test_a_replay_scores_its_map_as_enumeration_does(cli, tmp_path):
    truth = np.array([[1, 1, 0], [1, 0, 0], [1, 0, 1]])
    [result] = replayed(cli, tmp_path, truth, "--json").json["results"]
    real = {f"Weed({r + 1}, {c + 1})": ("false", "true")[value] for (r, c), value in np.ndenumerate(truth)}
    visits = [(site, real.pop(site)) for site in result["route"]]
    given = np.array([chances_by_enumeration(FIELD, site, visits)[value] for site, value in real.items()])
    assert result["brier"] == pytest.approx(np.mean((1 - given) ** 2))
    assert result["expected_brier"] == pytest.approx(np.mean(given * (1 - given)))
    assert result["expected_right"] == pytest.approx(3 + np.maximum(given, 1 - given).sum())
    bands = result["calibration"]
    assert sum(band["count"] * band["real"] for band in bands) == pytest.approx(result["right"] - 3)
    assert all(band["low"] <= band["claimed"] + 1e-9 <= band["high"] for band in bands)
    assert not (result["far_off"] or result["intervals"][0]["far_off"])


def test_a_replay_warns_where_its_claims_are_far_off(cli, tmp_path):
    truth = np.indices((12, 12)).sum(axis=0) % 2
    flags = "--policy", "grid", *defines(rows=12, cols=12, lean=-1, batch=4)
    out = replayed(cli, tmp_path, truth, *flags).out
    assert "It was too sure of this field" in out
    assert "and is 72, which is far outside" in out


def test_a_survey_that_outgrows_its_draws_learns_from_the_sheet(cli, tmp_path):
    """Three params are too many for a Gauss rule, and hardly one of 1,000 draws fits 600 visits."""
    (tmp_path / "m.pdecm").write_text(RATES)
    rows = [(p, int(p % (10, 4, 2)[(p - 1) // 300] == 0)) for p in range(1, 901) if (p - 1) % 300 < 200]
    sheet = write_sheet(tmp_path / "s.csv", ["P", "Sick"], rows)
    [result] = cli("next", tmp_path / "m.pdecm", "--sheet", sheet, "--json", "--out", tmp_path / "out").json["results"]
    assert (result["converged"], result["visited"], result["predicted"]["visits"]) == (True, 600, 600)
    chances = np.genfromtxt(tmp_path / "out" / "Sick.csv", delimiter=",", skip_header=1)[:, -1]
    assert chances[[299, 599, 899]] == pytest.approx([21 / 202, 0.255, 0.5], abs=0.004)
