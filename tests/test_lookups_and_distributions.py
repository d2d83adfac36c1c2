"""Tables that are looked up, and named distributions: against the naive interpreter, and at size against numpy."""

import numpy as np
import pytest
from generate.lookups import LOOKUPS, chosen_lookups, orders
from properties.agreement import assert_agrees
from properties.search import try_out
from pytest import approx
from scipy import stats
from support import quick_or_long

import pdecm
from pdecm.compiler.rewriting import certain_values
from pdecm.compiler.verify import wide_resources
from pdecm.runtime.decisions import averaging
from pdecm.runtime.exact import crossovers


def answers(text, **options):
    return [result.json() for result in pdecm.load(text).run(jobs=1, **options).results]


@pytest.mark.parametrize("family", LOOKUPS)
def test_the_product_agrees_with_the_naive_interpreter(family):
    try_out(LOOKUPS[family], family, quick_or_long(10, 20), lambda text, random: assert_agrees(text))


@pytest.mark.parametrize("family", [orders, chosen_lookups])
def test_the_ways_for_large_tables_change_no_answer(family, monkeypatch):
    for module, name in (
        (certain_values, "_FEW_CELLS"),
        (averaging, "_FEW_CELLS"),
        (averaging, "_CELLS_AT_ONCE"),
        (wide_resources, "_FEW_VALUES"),
        (wide_resources, "_FEW_ENTRIES"),
    ):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(crossovers, "ROUND_WORK", -1e9)
    try_out(family, f"large {family.__name__}", quick_or_long(12, 30), lambda text, random: assert_agrees(text))


def test_a_wide_chain_from_a_file(tmp_path):
    size, periods = 200, 1600
    moves = np.random.default_rng(1).dirichlet(np.ones(3), size)
    matrix = np.zeros((size, size))
    for step in range(3):
        matrix[np.arange(size), (np.arange(size) + step) % size] = moves[:, step]
    cells = "".join(f"{now},{after},{float(matrix[now, after])!r}\n" for now, after in np.argwhere(matrix))
    (tmp_path / "moves.csv").write_text(f"now,next,p\n{cells}")
    (tmp_path / "m.pdecm").write_text(f"""
        logvar S, S2 from "moves.csv"[now]
        logvar T in 1..{periods}
        data Move(S, S2): number from "moves.csv"[now, next, p] else 0
        prv State(T): S
        prob State(1) = 0
        prob State(T + 1) = [Move(State(T), S2) for S2]
        query State({periods})""")
    [found] = answers(tmp_path / "m.pdecm")
    assert found["status"] == "exact"
    assert found["answers"][0]["mean"] == approx(np.linalg.matrix_power(matrix, periods - 1)[0] @ np.arange(size))


def test_stock_whose_tables_would_be_past_the_limit():
    items = 600
    [plan, left] = answers(f"""
        logvar S in 1..{items}
        prv Demand(S): 0..120
        prv Left(S): 0..80
        action Order(S): 0..80
        prob Demand(S) = poisson(5 + S / 12)
        prob Left(S) = max(0, Order(S) - Demand(S))
        utility margin = 2 * Order(S)
        utility waste = -(3 + S / 100) * Left(S)
        solve meu
        query expected(Order(1) - min(Order(1), Demand(1)))""")
    number, demand, order = np.arange(1, items + 1)[:, None], np.arange(121), np.arange(81)
    unsold = stats.poisson.pmf(demand, 5 + number / 12) @ np.maximum(0, order - demand[:, None])
    worth = 2 * order - (3 + number / 100) * unsold
    assert (plan["status"], plan["expected_utility"]) == ("optimal", approx(worth.max(axis=1).sum()))
    assert left["answers"][0]["mean"] == approx(unsold[0, worth[0].argmax()])


def test_wide_amounts_are_numbers():
    [plan] = answers("""
        logvar S in 1..400
        action Order(S): 0..200000
        resource Cash = 1000000
        restrict Order(S) uses (1 + S) * Order(S) of Cash
        utility gain = 5 * Order(S)
        solve meu""")
    assert (plan["status"], plan["expected_utility"]) == ("optimal", approx(5 * 400_000))
    [cash] = plan["resources"]
    assert (cash["used"], cash["binds"], plan["binding_limits"]) == (1_000_000, True, [])


def test_a_wide_order_against_a_wide_demand():
    [plan] = answers(
        """
        prv Demand: 0..9000
        action Order: 0..9000
        prob Demand = normal(4000, 600)
        utility profit = 5 * min(Demand, Order) - 2 * Order
        solve meu""",
        gap=1e-4,
    )
    worth = np.cumsum(5 * stats.norm.sf(np.arange(9000) + 0.5, 4000, 600) - 2)
    assert plan["expected_utility"] == approx(worth.max(), rel=1e-4)
    assert plan["bound"] >= worth.max() * (1 - 1e-9)


@pytest.mark.parametrize(
    ("distribution", "seen", "expected"),
    [
        ("binomial(1000000, 0.3)", 400_000, stats.binom.logpmf(400_000, 10**6, 0.3)),
        ("poisson(3)", 900, stats.poisson.logpmf(900, 3)),
        ("negative_binomial(4, 2)", 5_000, stats.nbinom.logpmf(5_000, 2, 1 / 3)),
        ("normal(10, 1)", 70, stats.norm.logsf(59.5)),
        ("gamma(1, 2)", 1_000, -2 * 999.5 + np.log1p(-np.exp(-2))),
    ],
)
def test_a_value_far_in_a_tail_keeps_its_probability(distribution, seen, expected):
    [found] = answers(f"prv K: 0..1000000\nprob K = {distribution}\nobserve K = {seen}\nsolve logz")
    assert found["log_z"] == approx(expected, rel=1e-9)


@pytest.mark.parametrize("mean", [0, 1e-9, 0.3, 1, 7, 24.5, 400, 1900.5, 5000])
def test_poisson_tails_agree_with_scipy_however_small_they_are(mean):
    from scipy import stats

    from pdecm.compiler.ir.poisson import poisson_tail

    for counts in np.arange(-2.0, 2000, 3), np.zeros(1), np.array([-1.0]), np.array([mean // 2]):
        for is_upper, expected in (True, stats.poisson.sf(counts, mean)), (False, stats.poisson.cdf(counts, mean)):
            assert poisson_tail(counts, np.array(float(mean)), is_upper) == pytest.approx(expected, 1e-10, 1e-290)
