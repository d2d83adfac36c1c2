"""Integer actions with a million values each are planned and shown without going through their values."""

import csv
import math
import tracemalloc

import numpy as np
import pytest

import pdecm
from pdecm.output.views.resource_graph import resource_dot
from pdecm.runtime.terms.lowering import lower_to_terms

ORDERS = """
logvar S in 1..40
data Need(S): number = 1000 * S
action Order(S): 0..999999
utility sales = (2 + S) * min(Order(S), Need(S))
utility cost = -Order(S)
require sum(Order(S) for S) <= 805000
require sum(S * Order(S) for S) <= 10^9
solve meu
"""
BEST = {site: 1000 * site if site > 5 else 0 for site in range(1, 41)}  # the dearest needs come to 805,000


def test_orders_are_shown_as_a_span_with_the_limit_that_binds(cli, model_file, tmp_path):
    path = model_file(ORDERS)
    text = cli("run", path, "--gap", "0", "--out", tmp_path / "out").out
    assert "Order = 6000..40000" in text
    assert "require (line 7) binds." in text
    assert "line 8" not in text
    with (tmp_path / "out/Order.csv").open(encoding="utf-8-sig") as file:
        assert {int(row["S"]): int(row["Order"]) for row in csv.DictReader(file)} == BEST
    [result] = cli("run", path, "--gap", "0", "--json").json["results"]
    assert [limit["name"] for limit in result["binding_limits"]] == ["require (line 7)"]
    assert result["expected_utility"] == pytest.approx(sum((1 + site) * order for site, order in BEST.items()))


def test_a_plan_is_written_without_a_label_for_each_value():
    [result] = pdecm.load(ORDERS).run().results
    tracemalloc.start()
    try:
        result.tables()
        result.summary()
        list(result.blocks())
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "statement",
    ["restrict Order(S) = 5 at least 1", "fix Order(3) = 7", "utility round = 5 * (Order(S) == 1000)"],
)
def test_a_statement_about_one_value_makes_no_options_of_the_others(statement):
    assert lower_to_terms(pdecm.load(ORDERS + statement).lowering).terms.options <= 2 * len(BEST)


def test_a_restrict_on_one_value_is_kept():
    text = "logvar S in 1..3\naction Order(S): 0..999999\nutility u = -S * abs(Order(S) - 500)\nsolve meu\n"
    [result] = pdecm.load(text + "restrict Order(S) = 500 at most 1").run(method="linearisation").results
    assert result.expected_utility == pytest.approx(-3)


def test_a_stock_over_many_periods_has_a_few_gates_for_each():
    text = """
logvar T in 1..50
action Make(T): 0..30000
prv Stock(T): 0..100000
prob Stock(1) = 0
prob Stock(T + 1) = max(0, min(100000, Stock(T) + Make(T) - 1000 * (T % 7)))
utility held = -Stock(T)
solve meu
"""
    assert lower_to_terms(pdecm.load(text).lowering).terms.width < 10 * 50


def test_explain_names_no_limit_where_terms_can_give_a_proof(cli, model_file):
    text = cli("explain", model_file(ORDERS.replace("1..40", "1..400"))).out
    assert "linearisation" in text
    assert "Past the limit" not in text


def test_the_resource_graph_draws_a_long_range_as_one_node():
    dot = resource_dot(pdecm.load(ORDERS + "restrict Order(S) = 5 at most 3").lowering)
    assert dot.count("shape=ellipse") == 1
    assert '"Order = one of 1,000,000 values" -> "row 1" [label="at most 3"]' in dot


def test_a_billion_alike_fill_a_capacity_that_is_no_whole_number():
    best = pdecm.load("""
logvar P in 1..1000000000
logvar S in 1..18
action Mail(P): bool
action Open(S): bool
prv Buys(P): bool
prob Buys(P) = 1e-9 * Mail(P)
utility sale = 1000 * any(Buys(P) for P)
utility post = -4e-7 * Mail(P)
utility rent = -(3 + S) * Open(S)
require count(Mail(P) for P) < sum(1e8 * sqrt(S) * Open(S) for S)
solve meu
""").run(time_limit=60)["meu"]
    letters = sum(site**0.5 for site in (3, 4, 5, 6)) / 10  # in billions
    assert best.expected_utility == pytest.approx(1000 * -math.expm1(-letters) - 400 * letters - 30, rel=1e-7)
    assert best.bound == pytest.approx(best.expected_utility, rel=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_a_sum_of_billions_is_compared_to_the_unit_beside_a_curve(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 10, 15) * 10**9 + rng.integers(0, 4, 15)
    gains = rng.integers(1, 20, 15)
    best = pdecm.load(f"""
logvar X in 1..15
data Size(X): number {{ {"; ".join(f"{x}: {size}" for x, size in enumerate(sizes, 1))} }}
data Gain(X): number {{ {"; ".join(f"{x}: {gain}" for x, gain in enumerate(gains, 1))} }}
action Take(X): bool
utility own = Gain(X) * Take(X)
utility variety = log(1 + sum(X * Take(X) for X))
require sum(Size(X) * Take(X) for X) <= 20000000001
solve meu
""").run(time_limit=60)["meu"]
    plans = np.arange(2**15)[:, None] >> np.arange(15) & 1
    values = plans @ gains + np.log1p(plans @ np.arange(1, 16))
    assert best.expected_utility == pytest.approx(values[plans @ sizes <= 20000000001].max())
    assert best.status == "optimal"


@pytest.mark.parametrize("cents", range(28, 34))
def test_the_last_digits_of_huge_amounts_count_at_a_threshold(cents):
    best = pdecm.load(f"""
action A: 0..30
action B: 0..30
action C: 0..30
utility own = 8.1 * A + 9 * B + C
utility fine = -1000 * (8000000001 * A + 9000000001 * B + 1000000000 * C > {282 * 10**9 + cents})
solve meu
""").run(method="linearisation")["meu"]
    a, b, c = np.indices((31, 31, 31))
    values = 8.1 * a + 9 * b + c - 1000 * (8000000001 * a + 9000000001 * b + 10**9 * c > 282 * 10**9 + cents)
    assert best.expected_utility == pytest.approx(values.max())
    assert best.status == "optimal"
