"""`pdecm fit`, against closed forms and against its own exact path."""

import math

import numpy as np
import pytest

import pdecm
from pdecm.runtime.exact.backward_sampling import Drawer
from pdecm.runtime.learning.solvers import surfaces_of
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

COIN = """
param n = 50
param heads = 15
param p = 0.5
param q = 1
param name = "coin"
logvar X in 1..n
prv Head(X): bool
prob Head(X) = p * q
observe Head(X) = true where X <= heads
observe Head(X) = false where X > heads
"""
FIELD = """
param rows = 3
param cols = 3
param pull = 0.5
param lean = 0
logvar R in 1..rows
logvar C in 1..cols
prv Weed(R, C): bool
parfactor base = exp(lean * Weed(R, C))
parfactor down = exp(pull * (Weed(R, C) == Weed(R + 1, C)))
parfactor across = exp(pull * (Weed(R, C) == Weed(R, C + 1)))
"""
MONTE_CARLO = "Monte Carlo maximum likelihood"


def write_sheet(path, header, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))
    return path


@pytest.fixture
def fit(cli, model_file):
    def run(text, *arguments, **params):
        defines = (f"-D{name}={value}" for name, value in params.items())
        done = cli("fit", model_file(text), *arguments, "--json", *defines)
        assert done.code == 0, done.out
        return done.json

    return run


@pytest.mark.parametrize(("n", "heads", "start"), [(50, 15, 0.5), (50, 49, 0), (10**9, 1000, 0.9)])
def test_a_proportion_and_its_error(fit, n, heads, start):
    found, share = fit(COIN, "p", n=n, heads=heads, p=start), heads / n
    assert (found["status"], found["converged"]) == ("exact", True)
    assert found["params"]["p"]["value"] == pytest.approx(share, rel=1e-5)
    assert found["params"]["p"]["stderr"] == pytest.approx(math.sqrt(share * (1 - share) / n), rel=2e-3)
    assert found["log_likelihood"] == pytest.approx(heads * math.log(share) + (n - heads) * math.log1p(-share))


def test_a_peak_at_the_edge_has_no_error(fit):
    found = fit(COIN, "p", heads=50)
    assert found["params"]["p"] == {"value": pytest.approx(1, abs=1e-5), "stderr": None}
    assert "edge" in found["warnings"][0]


def test_params_that_the_evidence_cannot_tell_apart_are_flagged(fit):
    found = fit(COIN, "p", "q", q=0.9)
    assert found["params"]["p"]["value"] * found["params"]["q"]["value"] == pytest.approx(0.3, rel=1e-3)
    assert [param["stderr"] for param in found["params"].values()] == [None, None]


def test_a_hidden_cause_with_gaps_and_past_actions(fit, tmp_path):
    text = """
        param rate = 0.1
        logvar X in 1..60
        prv Sick(X): bool
        prv Test(X): bool
        action Repeat(X): bool
        prob Sick(X) = rate
        prob Test(X) = if Repeat(X) then 0.5 else if Sick(X) then 0.9 else 0.2"""
    rows = [[x, "" if x > 50 else x <= 22, x in range(41, 51)] for x in range(1, 61)]
    sheet = write_sheet(tmp_path / "tests.csv", ["x", "test", "repeat"], rows)
    assert fit(text, "rate", "--sheet", sheet)["params"]["rate"]["value"] == pytest.approx((22 / 40 - 0.2) / 0.7)


def test_the_coupling_of_a_chain(fit, tmp_path):
    values = [0] * 7 + [1] * 9 + [0] * 3 + [1] * 2
    sheet = write_sheet(tmp_path / "row.csv", ["R", "C", "Weed"], [[1, c + 1, v] for c, v in enumerate(values)])
    found = fit(FIELD, "pull", "--sheet", sheet, rows=1, cols=21, pull=-1)["params"]["pull"]
    assert found == pytest.approx({"value": math.log(17 / 3), "stderr": math.sqrt(1 / 17 + 1 / 3)}, rel=1e-3)


def test_monte_carlo_agrees_with_the_exact_fit(fit, tmp_path):
    size = {"rows": 6, "cols": 7}
    lowering = pdecm.load(FIELD, {"pull": 0.6, "lean": -0.1, **size}).lowering
    world = Drawer(lowering.regrouped(lowering.groups.shatter()).graph(), 1e9)(np.random.default_rng(1), 1)[0]
    rows = [[1 + at // 7, 1 + at % 7, "" if at % 5 == 0 else value] for at, value in enumerate(world)]
    flags = ("pull", "lean", "--sheet", write_sheet(tmp_path / "field.csv", ["R", "C", "Weed"], rows))
    exact = fit(FIELD, *flags, **size)
    drawn = fit(FIELD, *flags, "--method", MONTE_CARLO, **size)
    assert (exact["status"], drawn["status"], drawn["converged"]) == ("exact", "approximate", True)
    assert (exact["method"], drawn["method"]) == ("exact likelihood", MONTE_CARLO)
    for name, wanted in exact["params"].items():
        assert drawn["params"][name] == pytest.approx(wanted, abs=0.15 * wanted["stderr"])


@pytest.mark.parametrize(("side", "method"), [(6, "exact likelihood"), (18, MONTE_CARLO), (40, MONTE_CARLO)])
def test_a_wide_field_is_estimated(side, method):
    model = pdecm.load(FIELD + "observe Weed(1, 1) = true", {"rows": side, "cols": side}).for_fitting(["pull"])
    assert surfaces_of(model.lowering, Budget(Options())).method == method


def test_a_forced_method_that_declines_is_an_error(cli, model_file):
    field = model_file(FIELD + "observe Weed(1, 1) = true")
    done = cli("fit", field, "pull", "-Drows=40", "-Dcols=40", "--method", "exact-likelihood")
    assert "exact likelihood declines" in done.err


def test_the_text_ends_with_the_flags(cli, model_file):
    assert cli("fit", model_file(COIN), "p").out.splitlines()[-1] == "-D p=0.3"


@pytest.mark.parametrize(
    ("text", "name", "code", "words"),
    [
        (COIN, "heats", 2, "did you mean heads"),
        (COIN, "name", 2, "not a number"),
        (COIN, "n", 2, "cannot be fitted"),
        (COIN + "param idle = 1", "idle", 1, "says nothing about idle"),
        (FIELD, "pull", 1, "no evidence"),
        (COIN.replace("q = 1", "q = 0"), "p", 3, "probability zero"),
    ],
)
def test_what_cannot_be_fitted_is_refused(cli, model_file, text, name, code, words):
    done = cli("fit", model_file(text), name)
    assert done.code == code
    assert words in done.err


def test_monte_carlo_finds_a_peak_at_a_phase_transition(fit, tmp_path):
    rows = [[r, c, min(r, c) == 1 or max(r, c) == 9] for r in range(1, 10) for c in range(1, 10)]
    flags = ("pull", "lean", "--sheet", write_sheet(tmp_path / "ring.csv", ["R", "C", "Weed"], rows))
    exact = fit(FIELD, *flags, rows=9, cols=9)
    drawn = fit(FIELD, *flags, "--method", MONTE_CARLO, rows=9, cols=9, pull=2, lean=0.5)
    for name, wanted in exact["params"].items():
        assert drawn["params"][name]["value"] == pytest.approx(wanted["value"], abs=0.15 * wanted["stderr"])
