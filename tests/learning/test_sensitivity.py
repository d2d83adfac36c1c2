"""`pdecm sensitivity`, against closed forms and against runs of the model with its params pinned."""

import csv
import pickle
import signal
from statistics import NormalDist

import numpy as np
import pytest

import pdecm
from pdecm.output.views.sensitivity import answer
from pdecm.runtime.learning.posteriors.solvers import posterior_of
from pdecm.runtime.learning.sensitivity.findings import Regret
from pdecm.runtime.learning.sensitivity.solvers import METHODS
from pdecm.runtime.learning.sensitivity.switches import switches
from pdecm.runtime.parallel.executors import OneCore
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

NORMAL = NormalDist()
LAUNCH = """
param revenue ~ normal(100, 20)
param cost ~ normal(88, 16)
action Launch: bool
utility profit = Launch * (revenue - cost)
solve meu
"""
WALL = """
param chance = 0.1
param damage = 1000
param spare = 0
param name = "wall"
prv Flood: bool
action Wall: {none, low, high}
prob Flood = chance
utility building(Wall) { none: spare; low: -45; high: -130 }
utility water(Wall, Flood) { _, false: 0; none, _: -damage; low, _: -0.5 * damage; high, _: -0.1 * damage }
query name == "wall"
"""
PRIORS = "param p ~ beta(3, 3)\nparam w ~ normal(1, 0.7)\n"
# Each with the `fix`es of its best plan. The test checks that those are.
SHAPES = {
    "knapsack with pairs": (
        """logvar X in 1..4
        action Fund(X): bool
        prv Works(X): bool
        prob Works(X) = p ^ (X / 2)
        utility gain = Fund(X) * (Works(X) * (3 + X) + w * (X - 2))
        utility overlap = -2 * p * Fund(X) * Fund(X + 1)
        restrict Fund(X) = true at most 2""",
        "fix Fund(X) = X == 2 or X == 4",
    ),
    "a count of alike": (
        """logvar X in 1..9
        action Sell(X): bool
        prv Shows(X): bool
        prob Shows(X) = Sell(X) * p
        utility gain = (w + 1) * Sell(X)
        utility crowd = -6 * max(0, count(Shows(X) for X) - 2)""",
        "fix Sell(X) = X <= 4",
    ),
    "a shared cause": (
        """logvar X in 1..3
        action Fund(X): bool
        prv Slump: bool
        prv Works(X): bool
        prob Slump = p
        prob Works(X) = if Slump then 0.9 / X else 0.9
        utility gain = Fund(X) * (4 * Works(X) - 1.5 - X * w / 2)""",
        "fix Fund(X) = X <= 2",
    ),
    "evidence": (
        """logvar R in 1..5
        prv Past(R): bool
        prv Next: bool
        action Go: bool
        prob Past(R) = p
        prob Next = p
        observe Past(R) = R <= 4
        utility gain = Go * (2 * Next - w)""",
        "fix Go = true",
    ),
}


def loss_integral(mean, deviation):
    """The mean of max(0, -x) for a normal x."""
    return deviation * NORMAL.pdf(mean / deviation) - mean * NORMAL.cdf(-mean / deviation)


def analysed(text, *params, **settings):
    return pdecm.load(text).sensitivity(*params, jobs=1, **settings)


def draws_of(model, count):
    draws = posterior_of(model.lowering, Budget(Options())).draws(count)
    return draws.weights, [
        dict(zip(draws.values, each, strict=True)) for each in zip(*draws.values.values(), strict=True)
    ]


def without_curves(model, method):
    context = model.context(Options(methods=(method,) if method else ()))
    return answer(context, {}, 10)


def meu(text, params):
    return pdecm.load(f"{text}\nsolve meu", params).run(jobs=1)["meu"].expected_utility


@pytest.mark.parametrize(("method", "draws"), list(zip(METHODS, (4000, 100, 30), strict=True)))
def test_a_linear_choice_has_the_normal_loss_integral(method, draws):
    found = analysed(LAUNCH, method=method, draws=draws)
    assert (found.method, found.status) == (method, "approximate")
    assert found.evpi == pytest.approx(loss_integral(12, 656**0.5), abs=4 * found.stderr)
    assert found.chance_best == pytest.approx(NORMAL.cdf(12 / 656**0.5), abs=1.5 / draws**0.5)
    revenue, cost = found.params
    assert [revenue["low"], revenue["high"]] == pytest.approx([60.80072, 139.19928])
    assert [revenue["at_low"], cost["at_low"]] == pytest.approx([-27.19928, 43.35942], abs=0.5)
    assert revenue["switches"] + cost["switches"] == pytest.approx([88, 100], abs=0.5)
    worth = [min(loss_integral(12, deviation), found.evpi) for deviation in (20, 16)]
    assert [revenue["evppi"], cost["evppi"]] == pytest.approx(worth, rel=0.06)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_draw_loses_what_the_pinned_model_says(shape):
    body, fixes = SHAPES[shape]
    model = pdecm.load(PRIORS + body)
    weights, points = draws_of(model, 10)
    lost = np.array([meu(PRIORS + body, each) - meu(f"{PRIORS}{body}\n{fixes}", each) for each in points])
    assert lost.max() > 0
    for method in METHODS:
        found = without_curves(model, method)
        assert found.expected_utility == pytest.approx(meu(f"{PRIORS}{body}\n{fixes}", {}))
        assert (found.evpi, found.chance_best) == pytest.approx((weights @ lost, weights @ (lost < 1e-9)))


@pytest.mark.parametrize("method", METHODS)
def test_rules_are_chosen_again_for_each_draw(method):
    model = pdecm.load(
        PRIORS
        + """logvar X in 1..1000000000
        prv Sick(X): bool
        prv Test(X): bool
        action Treat(X): bool given Test(X)
        prob Sick(X) = p
        prob Test(X) = if Sick(X) then 0.9 else 0.2
        utility gain = Treat(X) * (2 * Sick(X) - w)
        restrict Treat(X) = true at most 400000000"""
    )
    weights, points = draws_of(model, 10)
    p, w = np.array([[each["p"], each["w"]] for each in points]).T
    positive, negative = 1.8 * p - w * (0.2 + 0.7 * p), 0.2 * p - w * (0.8 - 0.7 * p)
    lost = 4e8 * (np.maximum(positive, 0) + np.maximum(negative, 0) - positive)
    assert without_curves(model, method).evpi == pytest.approx(weights @ lost)


@pytest.mark.parametrize(
    ("limit", "sees", "method"),
    [
        *(("count(Fails(X) for X) == 0 with probability 0.55", "", method) for method in METHODS),
        ("cvar(count(Fails(X) for X), 0.5) <= 1.1", "", None),
        ("expected(count(Fails(X) for X)) <= 0.6", "given Sign", None),
    ],
)
def test_what_is_feasible_is_judged_once(limit, sees, method):
    """On average two fit. In a draw by itself, any number from none to all might."""
    model = pdecm.load(f"""
        param p ~ beta(2, 6)
        param w ~ normal(1, 2)
        logvar X in 1..4
        prv Sign: bool
        prob Sign = 1
        action Run(X): bool {sees}
        prv Fails(X): bool
        prob Fails(X) = Run(X) * p
        utility gain = Run(X) * (w + p)
        require {limit}""")
    weights, points = draws_of(model, 10)
    found = without_curves(model, method)
    assert found.expected_utility == pytest.approx(2.5, rel=1e-3)
    assert found.evpi == pytest.approx(weights @ [2 * max(0, -each["w"] - each["p"]) for each in points])


@pytest.mark.parametrize("method", [METHODS[0], METHODS[2]])
def test_the_others_are_averaged_given_the_param(method):
    """The plan reads only `Sales`, and `trend` tells of those."""
    text = """
        logvar R in {north, south}
        param trend ~ normal(1, 2)
        param Sales(R) ~ normal(trend, 0.5)
        action Open(R): bool
        utility gain = Open(R) * Sales(R)"""
    names = ["trend", "Sales(south)"]
    found = analysed(text, *names, method=method, draws=4000 if method == METHODS[0] else 20)
    trend, south = found.params
    assert [trend["name"], south["name"]] == names
    assert [trend["at_low"], trend["at_high"]] == pytest.approx([2 * trend["low"], 2 * trend["high"]], abs=0.4)
    assert trend["switches"] == pytest.approx([0], abs=0.1)
    assert trend["evppi"] == pytest.approx(min(2 * loss_integral(1, 2), found.evpi), rel=0.15)
    assert south["at_high"] == pytest.approx(2 + (south["high"] - 1) * (1 + 4 / 4.25), abs=0.4)


def test_a_param_with_logvars_has_a_row_for_each_value():
    text = "logvar R in 1..2\nparam Gain(R) ~ normal(R, 2)\naction Open(R): bool\nutility gain = Open(R) * Gain(R)"
    found = analysed(text, "Gain").params
    assert [each["name"] for each in found] == ["Gain(1)", "Gain(2)"]
    assert [each["evppi"] for each in found] == pytest.approx([loss_integral(1, 2), loss_integral(2, 2)], rel=0.01)
    assert analysed(text).params == []


@pytest.mark.parametrize("rule", ["", "require Go => idle < 0.9 with probability 0.5"])
def test_a_param_that_no_utility_reads_is_worth_nothing(rule):
    found = analysed(f"param idle ~ beta(2, 2)\naction Go: bool\nutility gain = Go\n{rule}")
    assert (found.evpi, found.chance_best) == (0, 1)
    assert [found.params[0][key] for key in ("at_low", "at_high", "switches", "evppi")] == [1, 1, [], 0]
    assert found.advice.startswith("Go ahead")


def test_a_plain_param_switches_where_the_lines_cross():
    found = analysed(WALL, "damage", ranges={"chance": (0.02, 0.4)})
    damage, chance = found.params
    assert (found.status, found.evpi, chance["evppi"]) == ("optimal", 0, None)
    assert [damage[key] for key in ("low", "high", "at_low", "at_high")] == pytest.approx([800, 1200, -85, -105])
    assert damage["switches"] + chance["switches"] == pytest.approx([900, 0.09, 0.2125])
    assert chance["beyond"] == ["Wall = none", "Wall = high"]
    assert pdecm.load(WALL, {"chance": 0.9}).sensitivity("chance").params[0]["high"] == 1


@pytest.mark.parametrize("sees", ["", "given Sign(X)"])
def test_plain_params_in_limits_and_sets(sees):
    text = f"""
        param n = 5
        param budget = 7
        param most = 3
        param top = 2
        param worth ~ normal(1, 0.1)
        logvar X in 1..n
        prv Sign(X): bool
        prob Sign(X) = 0.5
        action Fund(X): bool {sees}
        action Staff: 0..top
        utility gain = Fund(X) * X * worth
        utility help = Staff
        resource Money = budget
        restrict Fund(X) = true uses 3 of Money at most most"""
    found = analysed(text, "n", "budget", "most", "top", ranges={"n": (3, 9), "budget": "5..10", "top": (1, 3)})
    figures = [(each["at_low"], each["at_high"], each["switches"]) for each in found.params]
    assert found.expected_utility == pytest.approx(11)
    assert [each[:2] for each in figures] == [
        pytest.approx(each) for each in [(2, 11), (None, 11), (11, 11), (None, 11)]
    ]
    assert [each[2] for each in figures] == [[4, 6], [6, 9], [], [1, 3]]


@pytest.mark.parametrize("seed", range(20))
def test_a_switch_is_the_nearest_crossing(seed):
    rng = np.random.default_rng(seed)
    slopes, gaps = rng.normal(size=6), rng.random(6)
    crossings = gaps / slopes
    wanted = [max(crossings[crossings < 0], default=-9), min(crossings[crossings > 0], default=9)]
    found = switches(lambda x: Regret(0.0, max(0.0, *(slopes * x - gaps))), np.linspace(-1, 1, 8).tolist(), 0.0)
    assert [each.value for each in found] == pytest.approx([each for each in wanted if abs(each) < 1], abs=2e-4)


class Elsewhere(OneCore):
    """As on a worker, all goes by way of pickle."""

    def map(self, function, items, *others):
        return pickle.loads(pickle.dumps(super().map(*pickle.loads(pickle.dumps((function, items))), *others)))


@pytest.mark.parametrize("method", METHODS)
def test_workers_give_the_same_result(method):
    model = pdecm.load(PRIORS + SHAPES["knapsack with pairs"][0])
    here, there = (
        model.sensitivity_with(["w"], {}, 20, Options(executor=executor, methods=(method,), seed=3)).json()
        for executor in (OneCore(), Elsewhere())
    )
    assert here == there


def test_ctrl_c_and_the_time_limit_keep_the_draws_so_far():
    def press(progress):
        if progress.activity == "Searching each draw" and (progress.done or 0) > 0.1:
            signal.raise_signal(signal.SIGINT)

    model = pdecm.load(LAUNCH)
    found = model.sensitivity_with((), {}, 300, Options(methods=METHODS[-1:], report=press))
    assert (found.interrupted, found.json()["draws"], found.params[0]["finished"]) == (True, 40, False)
    assert "Ctrl-C left 40 of 300 draws" in found.text()
    late = model.sensitivity(method=METHODS[-1], time_limit=0, jobs=1)
    assert late.advice.startswith("Allow more time")
    assert [each["at_low"] is None for each in late.params] == [False, True]


def test_the_command_writes_text_json_csv_and_a_report(cli, tmp_path):
    (path := tmp_path / "launch.pdecm").write_text(LAUNCH)
    done = cli("sensitivity", path, "--out", tmp_path / "out", "--html", tmp_path / "page.html", "-j", 1)
    assert done.out.splitlines()[1].startswith("Learn revenue first if that costs under about 3.4;")
    [result] = cli("sensitivity", path, "--json", "-j", 1).json["results"]
    rows = list(csv.DictReader((tmp_path / "out" / "sensitivity.csv").read_text().splitlines()))
    assert [float(rows[0]["switch_below"]), float(rows[1]["evppi"])] == pytest.approx(
        [result["params"][0]["switches"][0], result["params"][1]["evppi"]]
    )
    assert "revenue: 60.8 to 139.2" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("text", "arguments", "code", "words"),
    [
        (WALL, [], 2, "no uncertain param"),
        (WALL, ["chanse"], 2, "did you mean chance?"),
        (WALL, ["spare"], 2, "is 0, so it needs a range"),
        (WALL, ["name"], 2, "not a number"),
        (WALL, ["--range", "chance=0.4..0.1"], 2, "not a range"),
        (WALL, ["--range", "chance=0..1e999"], 2, "not a range"),
        (WALL, ["--range", "chance=0..2"], 1, "(with chance = 2)"),
        ("param n = 2\nparam m = n\nlogvar X in 1..m\naction A(X): bool\nutility u = A(X)", ["n"], 2, "in a set"),
        ("param p ~ beta(1, 1)\nquery p", [], 2, "no action"),
        (LAUNCH, ["--range", "cost=1..2"], 2, "is uncertain"),
        (LAUNCH + "param twice = 2 * cost", ["twice"], 2, "computed from uncertain"),
        (LAUNCH, ["cost(3)"], 2, "no value cost(3)"),
        (LAUNCH, ["--draws", "3"], 2, "10 or more"),
        (LAUNCH, ["--draws", "9999999"], 4, "limit on draws"),
        (LAUNCH + "logvar J in 1..999\nparam E(J) ~ normal(0, 1)", ["E"], 4, "limit on the params"),
        (LAUNCH, ["--exact"], 4, "only be estimated"),
    ],
)
def test_what_cannot_be_asked_is_refused(cli, tmp_path, text, arguments, code, words):
    (path := tmp_path / "model.pdecm").write_text(text)
    done = cli("sensitivity", path, *arguments)
    assert (done.code, words in done.err) == (code, True), done.err
