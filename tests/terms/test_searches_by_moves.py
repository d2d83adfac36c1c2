"""Lazy greedy and move-and-swap search: their plans are feasible, worth what they say, and good."""

import itertools
from functools import partial

import naive
import numpy as np
import pytest
from properties.answers import close
from properties.search import try_out
from support import quick_or_long
from term_models import FAMILIES, every_plan, lowered_beside_worlds, outcome_of

import pdecm
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.search.hungarian import best_assignment
from pdecm.runtime.search.lazy_greedy import lazy_greedy
from pdecm.runtime.search.move_and_swap import move_and_swap
from pdecm.runtime.search.wiring import is_quick_to_follow
from pdecm.runtime.terms.lowering import lower_to_terms


def assert_plans_are_true(hits, text, random):
    lowered, worlds = lowered_beside_worlds(text)
    terms = lowered.terms
    if not is_quick_to_follow(terms):
        raise naive.TooLarge("the searches decline it")
    values = [terms.value(each) for each in map(terms.columns, every_plan(terms)) if not terms.excess(each).any()]
    greedy = list(lazy_greedy(terms, Budget(Options()), None))
    searched = list(move_and_swap(terms, Budget(Options()), None))
    for found in greedy + searched:
        outcome = outcome_of(lowered, worlds, found.counts)
        assert outcome.is_feasible()
        assert found.value == close(outcome.expected_utility())
    hits.append([found.value for found in searched[-1:]] == [close(value) for value in sorted(values)[-1:]])


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in ("pairing", "schedules")])  # too large
def test_the_search_mostly_finds_the_best_of_few_plans(family):
    hits = []
    try_out(
        FAMILIES[family],
        f"moves {family}",
        quick_or_long(30, 80) if family == "totals" else quick_or_long(4, 8),
        partial(assert_plans_are_true, hits),
    )
    assert hits.count(False) <= 1 + len(hits) // 50


@pytest.mark.parametrize("seed", range(20))
def test_the_hungarian_method_finds_the_best_assignment(seed):
    random = np.random.default_rng(seed)
    size = random.integers(1, 7)
    gains = np.where(random.random((size, size)) < 0.3, -np.inf, random.integers(-5, 6, (size, size)))
    np.fill_diagonal(gains, 0)
    columns = best_assignment(gains)[0]
    assert sorted(columns) == list(range(size))
    assert gains[range(size), columns].sum() == max(
        gains[range(size), each].sum() for each in itertools.permutations(range(size))
    )


def solved(text, method, **options):
    return pdecm.load(text + "\nsolve meu\n").run(method=method, **options).results[0]


def table(name, values):
    entries = (f"{', '.join(str(index + 1) for index in at)}: {value}" for at, value in np.ndenumerate(values))
    return f"data {name}: number {{ {'; '.join(entries)} }}\n"


QUADRATIC_ASSIGNMENTS = {
    "choice": "action At(A): 1..7\nrequire count(At(A) == K for A) <= 1\n"
    "utility cost = -Flow(A, B) * Far(K, L) * (At(A) == K) * (At(B) == L)",
    "pairs": "action At(A, K): bool\nrequire count(At(A, K) for A) == 1\nrequire count(At(A, K) for K) == 1\n"
    "utility cost = -Flow(A, B) * Far(K, L) * (At(A, K) and At(B, L))",
}


@pytest.mark.parametrize("phrasing", QUADRATIC_ASSIGNMENTS)
def test_a_quadratic_assignment_is_solved(phrasing):
    flow, far = np.random.default_rng(1).integers(0, 9, (2, 7, 7))
    head = "logvar A, B in 1..7\nlogvar K, L in 1..7\n" + table("Flow(A, B)", flow) + table("Far(K, L)", far)
    least = min((flow * far[np.ix_(each, each)]).sum() for each in itertools.permutations(range(7)))
    assert solved(head + QUADRATIC_ASSIGNMENTS[phrasing], "move-and-swap search").expected_utility == -least


def test_a_product_over_many_groundings_is_a_sum_of_terms():
    text = "logvar A, B in 1..22\nlogvar K, L in 1..22\naction At(A): 1..22\nsolve meu\n"
    text += "utility cost = (A + 2 * B) * (K - 2 * L) * (At(A) == K) * (At(B) == L) where B > A\n"
    terms = lower_to_terms(pdecm.load(text).lowering).terms
    counts = np.eye(22, dtype=np.int64).ravel()
    worth = sum((a + 2 * b) * (a - 2 * b) for a, b in itertools.combinations(range(1, 23), 2))
    assert terms.value(terms.columns(counts)) == worth


def test_medians_are_found_through_a_minimum():
    far = np.random.default_rng(2).integers(1, 99, (14, 20))
    text = "logvar S in 1..14\nlogvar C in 1..20\naction Open(S): bool\nrequire count(Open(S) for S) == 4\n"
    text += table("Far(S, C)", far) + "utility cost = -min(if Open(S) then Far(S, C) else 200 for S)"
    least = min(far[list(each)].min(axis=0).sum() for each in itertools.combinations(range(14), 4))
    assert solved(text, "move-and-swap search").expected_utility == -least


def test_a_system_in_series_is_found_though_no_first_move_gains():
    text = """logvar G in 1..6
action Parts(G): 0..3
require sum(G * Parts(G) for G) <= 36
prv Up(G): bool
prob Up(G) = 1 - (0.1 + G / 20)^Parts(G)
utility works = all(Up(G) for G)"""
    groups = np.arange(1, 7)
    plans = np.array([each for each in itertools.product(range(4), repeat=6) if groups @ each <= 36])
    best = (1 - (0.1 + groups / 20) ** plans).prod(axis=1).max()
    assert solved(text, "move-and-swap search").expected_utility == close(best)


@pytest.mark.parametrize(("method", "share"), [("lazy greedy", 0.98), ("move-and-swap search", 1 - 1e-7)])
def test_a_billion_alike_individuals_move_in_strides(method, share):
    text = """logvar I in 1..1000000000
action Take(I): {none, a, b}
require count(Take(I) == a for I) + 3 * count(Take(I) == b for I) <= 700000001
utility worth = sqrt(count(Take(I) == a for I)) + 2 * sqrt(count(Take(I) == b for I))"""
    best = np.sqrt(700000001 * (1 + 4 / 3))  # by the Cauchy-Schwarz inequality
    assert share * best <= solved(text, method).expected_utility <= best


def test_greedy_meets_covering_rows_cheaply():
    text = """logvar R in 1..30
logvar K in 1..31
action Buy(K): bool
require any(Buy(K) for K where K == R or K == 31)
utility cost = -(if K == 31 then 100 else K / 10) * Buy(K)"""
    assert solved(text, "lazy greedy").expected_utility == close(-46.5)


def test_a_long_search_gives_the_same_plan_on_one_core_and_on_two():
    text = "logvar I, J in 1..300\naction Side(I): bool\n"
    text += "utility cut = (1 + (I + J) % 5) * (Side(I) != Side(J)) where I < J and (I * I + 7 * J * I + J) % 37 == 0"
    alone, together = (solved(text, "move-and-swap search", jobs=jobs, time_limit=200) for jobs in (1, 2))
    assert alone.expected_utility == together.expected_utility > solved(text, "lazy greedy").expected_utility


def test_a_tiny_search_leaves_a_deep_local_optimum():
    text = "action Level: -4..5\naction Act: bool\nutility worth = Level * Act - 0.4 * Level - 0.2 * Act"
    assert solved(text, "move-and-swap search").expected_utility == close(2.8)


def test_a_makespan_comes_close_to_an_even_load():
    takes = np.random.default_rng(3).integers(10, 100, (60, 5))
    text = "logvar J in 1..60\nlogvar M in 1..5\naction On(J): 1..5\n" + table("Takes(J, M)", takes)
    text += "utility span = -max(sum(Takes(J, M) * (On(J) == M) for J) for M)"
    even = takes.min(axis=1).sum() / 5  # no plan does better
    assert even <= -solved(text, "move-and-swap search").expected_utility <= 1.06 * even


def test_long_integers_in_many_rows_are_solved_as_terms():
    text = """logvar T, S in 1..18
action Make(T): 0..400
require sum(Make(S) - 20 for S where S <= T) >= 0
utility cost = -70 * (Make(T) > 0) - sum(Make(S) - 20 for S where S <= T)
solve meu"""
    result = pdecm.load(text).run().results[0]
    assert result.expected_utility == close(-6 * (70 + 40 + 20))  # lots for three periods cost least for each
    assert result.method.endswith("linearisation")
