"""`pdecm fit`, against closed forms and against its own exact path."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import optimize, special, stats

import pdecm
from pdecm.runtime.exact.backward_sampling import Drawer
from pdecm.runtime.learning.likelihood.solvers import surfaces_of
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
    model = pdecm.load(FIELD + "observe Weed(R, C) = true where R > 2", {"rows": side, "cols": side})
    model = model.for_fitting(["pull"])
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


def regression(inputs, outcomes, link="sigmoid({})", among="bool"):
    """A model with a coefficient for each column, and its frame."""
    names = [f"b{number}" for number in range(inputs.shape[1])]
    text = 'logvar R from "rows"\n'
    text += "".join(f'param {name} = 0\ndata X{name}(R): number from "rows"[{name}]\n' for name in names)
    score = " + ".join(f"{name} * X{name}(R)" for name in names)
    text += f'prv Y(R): {among}\nprob Y(R) = {link.format(score)}\nobserve Y(R) from "rows"[y]\n'
    frame = pa.table({**dict(zip(names, inputs.T, strict=True)), "y": outcomes})
    return pdecm.load(text, data={"rows": frame}).fit(*names)


@pytest.mark.parametrize(
    ("rows", "shift", "scale"), [(300, 0, 1), (3_000, 2_000, 1), (3_000, 0, 1e6), (3_000, 0, 1e-4), (210_000, 0, 1)]
)
def test_a_logistic_regression_in_any_units(rows, shift, scale):
    rng = np.random.default_rng(rows)
    plain = np.column_stack([np.ones(rows), 5 * rng.normal(size=rows), rng.random(rows) < 0.3])
    outcomes = rng.random(rows) < special.expit(plain @ [-0.5, 0.2, 1])
    inputs = plain * [1, scale, 1] + [0, shift, 0]
    found = regression(inputs, outcomes)
    chances = special.expit(inputs @ list(found.params.values()))
    covariance = np.linalg.inv(inputs.T * chances * (1 - chances) @ inputs)
    errors = np.sqrt(np.diag(covariance))
    assert (found.status, found.json()["warnings"]) == ("exact", [])
    assert covariance @ inputs.T @ (outcomes - chances) / errors == pytest.approx(0, abs=1e-5)
    assert list(found.stderrs.values()) == pytest.approx(errors, rel=1e-3)


def test_a_poisson_regression():
    rng = np.random.default_rng(0)
    inputs = np.column_stack([np.ones(800), rng.normal(size=800)])
    counts = rng.poisson(np.exp(inputs @ [1, 0.4]))
    found = regression(inputs, counts, "poisson(exp({}))", "0..60")
    means = np.exp(inputs @ list(found.params.values()))
    assert inputs.T @ (counts - means) == pytest.approx(0, abs=1e-4)
    assert list(found.stderrs.values()) == pytest.approx(np.diag(np.linalg.inv(inputs.T * means @ inputs)) ** 0.5)


def test_a_rate_of_zero_runs_off(fit):
    found = fit(COIN.replace("p * q", "sigmoid(p)"), "p", n=10, heads=0)
    assert (found["status"], found["converged"], found["params"]["p"]["stderr"]) == ("approximate", False, None)
    [warning] = found["warnings"]
    assert "p runs off to minus infinity" in warning and "prior" in warning


@pytest.mark.parametrize("rows", [60, 5_000])
@pytest.mark.parametrize("kind", ["complete", "one class", "the other class"])
def test_separation_names_the_params_that_run_off(rows, kind):
    rng = np.random.default_rng(1)
    inputs = np.column_stack([np.ones(rows), rng.normal(size=rows), np.arange(rows) % 4 == 0])
    mixed = rng.random(rows) < special.expit(inputs[:, 1])
    inputs, outcomes, names = {
        "complete": (inputs[:, :2], inputs[:, 1] > 0.5, ["b0", "b1"]),
        "one class": (inputs, mixed | (inputs[:, 2] == 1), ["b2"]),
        "the other class": (inputs, mixed & (inputs[:, 2] == 1), ["b0", "b2"]),
    }[kind]
    found = regression(inputs, outcomes)
    assert [warning.split(" runs off")[0] for warning in found.json()["warnings"]] == names
    assert [name for name, error in found.stderrs.items() if error is None] == names


@pytest.mark.parametrize("rows", [60, 5_000])
def test_collinear_columns_are_not_identified(rows):
    rng = np.random.default_rng(2)
    is_first = np.arange(rows) % 3 == 0
    inputs = np.column_stack([np.ones(rows), is_first, ~is_first, rng.normal(size=rows)])
    outcomes = rng.random(rows) < 0.4
    found = regression(inputs, outcomes)
    assert [error is None for error in found.stderrs.values()] == [True, True, True, False]
    assert all("not identified" in warning for warning in found.json()["warnings"])
    assert found.stderrs["b3"] == pytest.approx(regression(inputs[:, 1:], outcomes).stderrs["b2"], rel=1e-4)


@pytest.mark.parametrize(("first", "start"), [(7, 0.1), (7, 1), (10, 0.3), (0, 0.3)])
def test_a_peak_on_an_edge_that_two_params_share(fit, first, start):
    text = """
        param p = 0.1
        param q = 0
        param first = 7
        logvar X in 1..10
        prv Vote(X): {a, b, c}
        prob Vote(X) = [p, q, 1 - p - q]
        observe Vote(X) = a where X <= first
        observe Vote(X) = b where X > first"""
    found = fit(text, "p", "q", p=start, first=first)
    assert [each["value"] for each in found["params"].values()] == pytest.approx([first / 10, 1 - first / 10], abs=1e-5)
    assert found["converged"]


def test_a_param_that_also_sets_a_limit(fit):
    plan = "action Bet(X): bool\nresource Purse = 100 * p\nrestrict Bet(X) = true uses p of Purse\nutility u = Bet(X)"
    assert fit(COIN + plan, "p")["params"]["p"]["value"] == pytest.approx(0.3)


def test_a_posterior_in_closed_form(fit):
    text = COIN.replace("p = 0.5", "p ~ beta(2, 3)")
    wanted = stats.beta(17, 38)
    for found in (fit(text), fit(text, "p")):
        assert (found["status"], found["log_likelihood"]) == ("exact", None)
        [param] = found["params"].values()
        assert (param["value"], param["stderr"]) == pytest.approx((wanted.mean(), wanted.std()))
        assert param["quantiles"]["0.975"] == pytest.approx(wanted.ppf(0.975))
    assert fit(text, "p", p=0.5)["params"]["p"]["value"] == pytest.approx(0.3)


def test_an_uncertain_param_that_the_evidence_does_not_rest_on(fit):
    found = fit(COIN + "logvar K in {low, high}\nparam Gain(K) ~ normal(p, 2)", "Gain", "p")
    assert list(found["params"]) == ["Gain(low)", "Gain(high)", "p"]
    assert [each["value"] for each in found["params"].values()] == pytest.approx([0.3] * 3)
    assert found["status"] == "exact"


def test_uncertain_params_are_integrated_out(fit):
    text = """
        param a = 1
        logvar J in 1..6
        logvar X in 1..20
        param Rate(J) ~ beta(a, 4)
        prv Head(J, X): bool
        prob Head(J, X) = Rate(J)
        observe Head(J, X) = true where X <= 2 * J
        observe Head(J, X) = false where X > 2 * J"""
    heads = 2 * np.arange(1, 7)

    def loss(a):
        return -stats.betabinom.logpmf(heads, 20, a, 4).sum()

    peak = optimize.minimize_scalar(loss, bounds=(0.1, 20), method="bounded").x
    error = 0.01 / math.sqrt(loss(peak - 0.01) - 2 * loss(peak) + loss(peak + 0.01))
    found = fit(text, "a", "Rate")
    assert (found["status"], found["converged"]) == ("approximate", True)
    assert found["params"]["a"] == pytest.approx({"value": peak, "stderr": error}, abs=0.05 * error)
    assert found["params"]["Rate(6)"]["value"] == pytest.approx((peak + 12) / (peak + 24), abs=0.005)


def test_a_plain_param_beside_an_uncertain_one_in_a_prob(fit):
    text = COIN.replace("p = 0.5", "p ~ beta(30, 10)")
    rates = np.linspace(0, 1, 2001)

    def loss(q):
        return -math.log(stats.beta.pdf(rates, 30, 10) @ stats.binom.pmf(15, 50, q * rates))

    peak = optimize.minimize_scalar(loss, bounds=(0.1, 1), method="bounded").x
    assert fit(text, "q", q=0.9)["params"]["q"]["value"] == pytest.approx(peak, abs=0.005)


@pytest.mark.parametrize(("kinds", "groups"), [(7, 49), (300, 90_000), (450, 200_000)])
def test_many_records_are_grouped_by_all_their_columns(kinds, groups):
    rows = np.arange(200_000)
    text = """
        param slope ~ normal(0, 1)
        logvar R from "rows"
        data A(R): number from "rows"[a]
        data B(R): number from "rows"[b]
        prv Y(R): bool
        prob Y(R) = sigmoid(slope * A(R) + slope * B(R))"""
    frame = pa.table({"a": rows % kinds, "b": rows // kinds % kinds})
    assert len(pdecm.load(text, data={"rows": frame}).lowering.groups.sizes) == groups


def test_a_gap_in_the_data_of_a_regression_is_an_error():
    with pytest.raises(pdecm.ModelError, match="Xb0"):
        regression(np.array([[1.0], [np.nan], [2.0]]), np.array([True, False, False]))


def test_an_action_that_is_not_fixed(cli, model_file):
    text = FIELD + "action Spray: bool\nparfactor kill = exp(-pull * Spray * Weed(R, C))\nobserve Weed(1, 1) = true"
    assert "depends on the action Spray" in cli("fit", model_file(text), "pull").err


@pytest.mark.parametrize("method", ["exact likelihood", MONTE_CARLO])
def test_the_coupling_of_a_uniform_field_runs_off(fit, method):
    found = fit(FIELD + "observe Weed(R, C) = true", "pull", "--method", method)
    assert "pull runs off to infinity" in found["warnings"][0]
