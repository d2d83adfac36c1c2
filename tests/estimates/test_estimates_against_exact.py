"""Each method of estimation, on models small enough to have an exact answer too."""

import math
import random

import numpy as np
import pytest
from generate.families import INFERENCE

import pdecm
from pdecm.common import limits
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import PdecmError
from pdecm.runtime.approximate import propagated_marginals
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.queries import solvers
from pdecm.runtime.queries.by_structure import CONDITIONING, SWEEP

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

OPTIONS = Budget(Options())
# Mini-buckets would not split such small models. They are in test_honesty.py, with tables that are kept small.
LEFT_OUT = (
    solvers.EXACT,
    solvers.COMPONENTS,
    SWEEP,
    CONDITIONING,
    f"prolonged {CONDITIONING}",
    "weighted mini-buckets",
)
ESTIMATES = tuple(name for name in solvers.METHODS if name not in LEFT_OUT)
ESTIMATING = Budget(Options(methods=ESTIMATES))

SMOKERS = """logvar X, Y in 1..3000
prv Smokes(X): bool
prv Friends(X, Y): bool where X != Y
prv Campaign: bool
parfactor habit = exp((if Campaign then -0.4 else -0.399) * Smokes(X))
parfactor peers = exp(0.001 * (Friends(X, Y) and Smokes(X) => Smokes(Y)))
observe Smokes(X) = true where X <= 100
"""
GRID = """param w = 0.5
logvar R in 1..7
logvar C in 1..7
prv Weed(R, C): bool
parfactor soil = exp(((R * 5 + C * 3) % 7 - 3.2) / 8 * Weed(R, C))
parfactor down = exp(w * (Weed(R, C) == Weed(R + 1, C)))
parfactor right = exp(w * (Weed(R, C) == Weed(R, C + 1)))
"""
ALERT = """logvar X in 1..2000
prv Sick(X): bool
prv Alert: bool
prob Sick(X) = if X <= 500 then 0.3 else 0.05
prob Alert = if count(Sick(X) for X) >= 235 then 0.9 else 0.1
observe Alert = true
"""
SUMS = {
    "shared cause": """logvar X in 1..3000
        prv Bad: bool
        prv Fails(X): {no, some, all}
        prob Bad = 0.1
        prob Fails(X) = if Bad then [0.7, 0.2, 0.1] else [0.9999, 0.00005, 0.00005]
        query sum((1 + X % 3) * (Fails(X) != no) + (Fails(X) == all) for X)""",
    "one giant": """logvar X in 1..800
        prv Fails(X): bool
        prob Fails(X) = 0.3 + X / 4000
        query sum(Fails(X) * (if X == 7 then 500 else 1) for X)""",
    "regions": """logvar X in 1..600
        logvar R in 0..2
        data Home(X): R = X % 3
        prv Flood(R): bool
        prv Claims(X): bool
        prob Flood(R) = 0.1 + R / 10
        prob Claims(X) = if Flood(Home(X)) then 0.6 else 0.02
        observe Claims(1) = true
        query count(Claims(X) for X)
        query count(Claims(X) for X where Home(X) == R)
        query max(Claims(X) * floor(X / 10) for X)
        query min(if Claims(X) then floor(X / 10) else 99 for X), Flood(1)
        query Claims(2), count(Claims(X) for X) > 100""",
    "one of its own individuals": """logvar X, Y in 1..1000
        prv P(X): bool
        prv Q(X): bool
        prob P(X) = 0.3
        prob Q(X) = 0.3
        query sum(P(Y) + Q(X) for Y where Y % 2 == 1), P(X)""",
    "two totals": """logvar X in 1..60
        prv A(X): bool
        prv B(X): bool
        prob A(X) = 0.4
        prob B(X) = if A(X) then 0.8 else 0.1
        query count(A(X) for X) > count(B(X) for X) + 2
        query share(A(X) for X) > 0.4 and any(B(X) and not A(X) for X where X < 9)
        query all(A(X) or not B(X) for X where X < 12)""",
}


def forcing(*methods):
    return Budget(Options(methods=methods))


def lowered(text, **params):
    model = pdecm.load(text, params).checked
    return compile_model(model)[0], model.tasks


def distance(exact, estimated):
    """The largest difference between the cumulative distributions of a row."""
    both = exact.distributions, estimated.distributions
    keys = np.concatenate([np.column_stack([each.rows, each.values.round(6)]) for each in both])
    ids = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    return np.abs(np.bincount(ids, np.append(both[0].probabilities, -both[1].probabilities)).cumsum()).max(initial=0)


def pairs(text, **params):
    lowering, queries = lowered(text, **params)
    exact = solvers.answer_queries(lowering, queries, Budget(Options(exact=True)))
    return [(each, solvers.answer_queries(lowering, [each.query], ESTIMATING)[0]) for each in exact]


def both_log_z(text, **params):
    lowering = lowered(text, **params)[0]
    return solvers.log_partition(lowering, OPTIONS).value, solvers.log_partition(lowering, ESTIMATING)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(limits, "DRAWING_WORK", 1_000_000)


@pytest.fixture
def in_groups(monkeypatch):
    monkeypatch.setattr(limits, "SAMPLED_GROUNDINGS", 0)


@pytest.mark.parametrize("family", INFERENCE)
def test_sampling_errs_only_by_chance(family, monkeypatch):
    monkeypatch.setattr(limits, "DRAWING_WORK", 100_000)
    compared = 0
    for seed in range(4):
        try:
            lowering, asked = lowered(INFERENCE[family](random.Random(seed)))
            answers = solvers.answer_queries(lowering, [task for task in asked if isinstance(task, Query)], OPTIONS)
        except PdecmError:
            continue
        for exact in answers:
            (found,) = solvers.answer_queries(lowering, [exact.query], ESTIMATING)
            assert distance(exact, found) <= max(0.03, 5 * ((found.estimate and found.estimate.stderr) or 0))
            if found.exact_means is not None:
                assert found.exact_means == pytest.approx(exact.distributions.mean())
            compared += 1
    assert compared


@pytest.mark.parametrize("name", SUMS)
def test_sums_are_drawn_without_their_individuals(name, in_groups):
    for exact, found in pairs(SUMS[name]):
        assert found.estimate.converged and "corrected" not in found.estimate.report
        assert distance(exact, found) < 4 * found.estimate.stderr + 0.002
        if found.exact_means is not None:
            assert found.exact_means == pytest.approx(exact.distributions.mean())


def test_a_sum_of_dependent_terms_has_their_covariance(in_groups):
    chain = """logvar T in 1..2000
        prv Rain(T): bool
        prob Rain(1) = 0.5
        prob Rain(T + 1) = if Rain(T) then 0.8 else 0.3
        query count(Rain(T) for T)"""
    (found,) = solvers.answer_queries(*lowered(chain), forcing("linear response"))
    assert found.exact_means[0] == pytest.approx(0.6 * 2000 - 0.2)
    assert found.distributions.deviation()[0] == pytest.approx(math.sqrt(2000 * 0.24 * 3), rel=0.02)
    assert found.estimate.is_unconfirmed
    (short,) = solvers.answer_queries(*lowered(chain.replace("2000", "5")), forcing("linear response"))
    assert not (short.estimate.converged or short.estimate.is_unconfirmed)


def test_propagation_on_groups_with_a_hub():
    text = SMOKERS + "query Campaign\nquery Smokes(X)\nquery Friends(X, Y)\nquery Smokes(200), Campaign\n"
    for exact, found in pairs(text):
        assert found.estimate.method == "belief propagation"
        assert distance(exact, found) < 1e-3
    exact, found = both_log_z(SMOKERS)
    assert found.value == pytest.approx(exact, abs=0.2)


def test_a_count_in_a_population_that_is_tied_together():
    ((exact, found),) = pairs(SMOKERS + "query count(Smokes(X) for X)")
    assert distance(exact, found) < 0.02


def test_propagation_through_a_count(in_groups):
    for exact, found in pairs(ALERT + "query Sick(X)"):
        assert distance(exact, found) < 1e-9
    exact, found = both_log_z(ALERT)
    assert found.value == pytest.approx(exact, abs=1e-9)


def test_a_count_too_large_for_a_table_weighs_the_draws(monkeypatch):
    text = ALERT + "query Sick(X)\nquery count(Sick(X) for X)\n"
    lowering, queries = lowered(text)
    answers, log_z = solvers.answer_queries(lowering, queries, OPTIONS), solvers.log_partition(lowering, OPTIONS).value
    monkeypatch.setattr(limits, "AGGREGATE_VALUES", 100)
    lowering, queries = lowered(text)
    for exact, found in zip(answers, solvers.answer_queries(lowering, queries, OPTIONS), strict=True):
        assert distance(exact, found) < 4 * found.estimate.stderr
    total = solvers.log_partition(lowering, OPTIONS)
    assert total.value == pytest.approx(log_z, abs=4 * total.estimate.stderr)


def test_a_large_weak_grid_is_left_to_propagation_and_a_strong_one_to_sampling(quick, monkeypatch):
    monkeypatch.setattr(propagated_marginals, "_PRECISE_DRAWS", 0)
    for w, method in ((0.2, "ground belief propagation"), (1.1, "Gibbs sampling")):
        ((exact, found),) = pairs(GRID + "query Weed(R, C)", w=w)
        assert found.estimate.method == method and found.estimate.converged
        assert distance(exact, found) < 4 * found.estimate.stderr


def test_propagation_on_a_ground_grid(quick):
    for w, modes in ((0.5, 1), (2, 2)):
        (found,) = solvers.answer_queries(
            *lowered(GRID + "query Weed(R, C)", w=w), forcing("ground belief propagation")
        )
        assert found.estimate.modes == modes
    exact, found = both_log_z(GRID)
    assert found.value == pytest.approx(exact, abs=0.3)


@pytest.mark.parametrize(
    "text", [GRID + "solve map", GRID + "solve map Weed(1, C)", SMOKERS + "solve map", ALERT + "solve map"]
)
def test_search_finds_the_most_probable_values(text, quick):
    lowering, (solve,) = lowered(text)
    found = solvers.most_probable(lowering, solve, forcing("bounded search"))
    assert found.log_probability == pytest.approx(solvers.most_probable(lowering, solve, OPTIONS).log_probability)


def test_ties_that_are_dense_and_strong_go_by_mean_field():
    exact, found = both_log_z(
        """logvar X, Y in 1..1000
        prv Red(X): bool
        parfactor differ = if Red(X) == Red(Y) then 1 else 1.5"""
    )
    assert "mean field" in found.estimate.report
    assert found.value == pytest.approx(exact, rel=2e-3)  # Bethe's would be a tenth too high


def test_a_count_for_each_individual_inside_a_loop():
    n = 200
    lowering = lowered(
        f"""logvar X, Y in 1..{n}
        prv Edge(X, Y): bool where X != Y
        parfactor undirected = Edge(X, Y) == Edge(Y, X)
        parfactor regular = count(Edge(X, Y) for Y) == 3"""
    )[0]
    found = solvers.log_partition(lowering, ESTIMATING)
    pairings = math.lgamma(3 * n + 1) - math.lgamma(1.5 * n + 1) - 1.5 * n * math.log(2)
    assert "settled by sweep" in found.estimate.report and not found.estimate.converged
    assert found.value == pytest.approx(pairings - n * math.log(6) - 2, abs=1)  # Bender and Canfield's count
