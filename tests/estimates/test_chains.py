"""Forward draws and Markov chains against the naive interpreter, and what they say of themselves."""

import itertools
import random

import numpy as np
import pytest
from naive import Model
from naive.report import results as naive_results
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.runtime.approximate import graphs
from pdecm.runtime.approximate.ground import constraints, mcmc, windows
from pdecm.runtime.approximate.ground.mcmc_sweeps import are_possible, run_chain
from pdecm.runtime.approximate.ground.starting_worlds import StartingWorlds

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GIBBS = "Gibbs sampling"


def uneven(rng, *terms):
    """A log weight that differs from one grounding to the next."""
    mix = " + ".join(f"{rng.randint(2, 9)} * {term} * {term} + {rng.randint(1, 9)} * {term}" for term in terms)
    return f"(({mix} + {' * '.join(terms)}) % 7 - 3) / 3"


def each(name, *sizes):
    """A query for each grounding, since answers for several would be by groups."""
    places = itertools.product(*(range(1, size + 1) for size in sizes))
    return "\n".join(f"query {name}({', '.join(map(str, place))})" for place in places)


def matching(rng, n=3):
    return f"""logvar A in 1..{n}
        logvar B in 1..{n}
        prv Same(A, B): bool
        parfactor alike = exp({uneven(rng, "A", "B")} * Same(A, B))
        parfactor one_b = count(Same(A, B) for B) == 1
        parfactor one_a = count(Same(A, B) for A) == 1
        {each("Same", 3, 3)}"""


def permutation(rng, n=4):
    rule = rng.choice(["count(Pick(A) == B for A) == 1", "Pick(A) != Pick(C) where A < C"])
    return f"""logvar A, B, C in 1..{n}
        prv Pick(A): 1..{n}
        parfactor alike = exp({uneven(rng, "A", "Pick(A)")})
        parfactor one = {rule}
        {each("Pick", 4)}"""


def exactly_k(rng, n=9):
    return f"""logvar X in 1..{n}
        logvar G in 0..1
        prv On(X): bool
        parfactor own = exp({uneven(rng, "X")} * On(X))
        parfactor each = count(On(X) for X where X % 2 == G) == {rng.randint(1, 2)} * floor({n} / 9)
        {each("On", 7)}"""


def colouring(rng, n=6):
    return f"""logvar X in 1..{n}
        prv Colour(X): 0..2
        parfactor own = exp({uneven(rng, "X", "Colour(X)")})
        parfactor next = Colour(X) != Colour(X + 1)
        parfactor far = Colour(X) != Colour(X + {rng.choice([2, 3])})
        {each("Colour", 6)}"""


def seen_through_gates(rng, n=5):
    gate = rng.choice(["!=", "or", "and"])
    return f"""logvar X in 1..{n}
        prv In(X): bool
        prv Out(X): bool where X < {n}
        prv Alarm: bool
        prob In(X) = 0.5 + {uneven(rng, "X")} / 3
        prob Out(X) = In(X) {gate} In(X + 1)
        prob Alarm = count(Out(X) for X) == 2
        observe Alarm = true
        observe Out(1) = true
        {each("In", 5)}
        query Out(3)"""


def weighted_total(rng, n=7):
    return f"""logvar X in 1..{n}
        prv On(X): bool
        prob On(X) = 0.5 + {uneven(rng, "X")} / 3
        parfactor total = sum(X * On(X) for X) == {rng.randint(6, 14)}
        {each("On", 7)}"""


def spread(rng):
    """With nothing observed but a root."""
    near = rng.choice(["count(Sick(Y, T - 1) for Y where Y != X)", "sum(Y * Sick(Y, T - 1) for Y) / 2"])
    return f"""logvar X, Y in 1..3
        logvar T in 1..3
        prv Strain: 1..5
        prv Sick(X, T): bool
        prob Strain = {rng.sample([0, 0.1, 0.2, 0.3, 0.4], 5)}
        prob Sick(X, 1) = X / 5
        prob Sick(X, T) = if Sick(X, T - 1) then 0.8 else 1 - (1 - Strain / 8)^{near}
        observe Sick(1, 1) = true
        {each("Sick", 3, 3)}
        query Strain
        query Strain, count(Sick(X, 3) for X) > 1"""


CONSTRAINED = [matching, permutation, exactly_k, colouring, seen_through_gates, weighted_total]


def run(text, **options):
    return pdecm.load(text).run(jobs=1, **options).results


def distributions(result):
    return [answer.distribution for answer in result.answers]


def largest_error(found, wanted):
    pairs = zip(found, wanted, strict=True)
    return max(abs(one.get(key, 0) - other.get(key, 0)) for one, other in pairs for key in {*one, *other})


def against_naive(text, method):
    """Each result, with its largest error."""
    for found, wanted in zip(run(text, method=method), naive_results(Model(text)), strict=True):
        yield found, largest_error(distributions(found), [answer["distribution"] for answer in wanted["answers"]])


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(limits, "DRAWING_WORK", 400_000)
    monkeypatch.setattr(limits, "MIXING_WORK", 2_000_000)


@pytest.mark.parametrize("is_tabulated", [True, False])
def test_forward_draws_are_those_of_the_model(is_tabulated, quick, monkeypatch):
    if not is_tabulated:
        monkeypatch.setattr(limits, "AGGREGATE_VALUES", 2)
    for seed in range(quick_or_long(2, 12)):
        method = "forward sampling" if is_tabulated else "likelihood weighting,forward sampling"
        for found, error in against_naive(spread(random.Random(seed)), method):
            assert found.converged and error <= 4 * (found.stderr or 0) + 1e-9 < 0.06


def test_a_total_that_everyone_reads_is_simulated_with_no_table(monkeypatch):
    monkeypatch.setattr(limits, "DRAWING_WORK", 1_000_000)
    monkeypatch.setattr(limits, "FACTOR_CELLS", 1_000_000)
    text = """logvar X, Y in 1..600
        logvar T in 1..4
        prv Sick(X, T): bool
        prob Sick(X, 1) = 0.1
        prob Sick(X, T) = if Sick(X, T - 1) then 1 else share(Sick(Y, T - 1) for Y)^2
        query share(Sick(X, 4) for X)"""
    (found,) = run(text, method="forward sampling")
    rng = np.random.default_rng(0)
    sick = rng.binomial(600, 0.1, 20_000)
    for _ in range(3):
        sick += rng.binomial(600 - sick, (sick / 600) ** 2)
    assert found.answers[0].mean == pytest.approx(sick.mean() / 600, abs=4 * sick.std() / 600 / 10)


@pytest.mark.parametrize("model", CONSTRAINED)
def test_chains_move_under_hard_constraints(model, quick):
    for seed in range(quick_or_long(2, 12)):
        for found, error in against_naive(model(random.Random(seed)), GIBBS):
            assert found.converged or model is weighted_total  # whose terms can only change several at a time
            assert error <= 4 * found.stderr < 0.15 or not found.converged


@pytest.mark.parametrize("model", [matching, permutation])
def test_loops_by_themselves_keep_the_distribution(model, monkeypatch):
    """With so many that the other moves hardly count."""
    monkeypatch.setattr(constraints, "_LOOP_SHARE", 30)
    monkeypatch.setattr(limits, "DRAWING_WORK", 400_000)
    for found, error in against_naive(model(random.Random(5)), GIBBS):
        assert found.converged and error <= 4 * found.stderr < 0.08


@pytest.mark.parametrize(
    ("model", "size"), [(matching, 30), (permutation, 12), (exactly_k, 900), (colouring, 300), (seen_through_gates, 60)]
)
def test_large_models_start_feasible_and_far_apart_and_move(model, size):
    rng = np.random.default_rng(0)
    lowering = graphs.grounded(pdecm.load(model(random.Random(1), size)).lowering)
    network, _ = mcmc.split_core(lowering.graph(), np.flatnonzero(lowering.known < 0))
    starts = StartingWorlds(network, rng).worlds
    assert len(np.unique(starts[:, network.free], axis=0)) >= 4
    for start in starts[:4]:
        (first,), energies = run_chain(network, start, rng, 1, 0)
        assert are_possible(energies).all()
        worlds, energies = run_chain(network, start, rng, 20, 1)
        assert are_possible(energies).all() and (worlds != first).any()


def test_chains_that_cannot_move_have_not_converged(quick):
    """Three checks tie each bit, so the feasible worlds are far apart."""
    code = """logvar X in 1..31
        prv Bit(X): bool
        prob Bit(X) = 0.45
        parfactor check = (Bit(X) != Bit(X + 2)) == Bit(X + 5)
        """
    for query in ("query Bit(9)", "query Bit(9) and Bit(10)"):
        assert not run(code + query, method=GIBBS)[0].converged


def test_chains_that_agree_because_they_have_one_start_have_not_converged(quick):
    text = """logvar X in 1..4
        prv On(X): bool
        parfactor odd = count(On(X) for X) % 2 == 1
        parfactor pair = (On(1) != On(2)) == On(3)
        parfactor other = (On(1) != On(4)) == On(2)
        parfactor last = (On(1) != On(3)) == On(4)
        query On(1)"""
    (found,) = run(text, method=GIBBS)
    assert not found.converged and "could not move" in found.fields()["convergence"]


@pytest.fixture
def narrow(monkeypatch):
    """So that a field which elimination solves quickly counts as wide."""
    monkeypatch.setattr(limits, "DRAWING_WORK", 250_000)
    monkeypatch.setattr(graphs, "_WIDE", 100)
    monkeypatch.setattr(windows, "_SMALLEST", 16)


STRIP = """param w = 0.76
logvar R in 1..5
logvar C in 1..{length}
prv Weed(R, C): bool
parfactor own = exp(0.06 * Weed(R, C))
parfactor down = exp(w * (Weed(R, C) == Weed(R + 1, C)))
parfactor right = exp(w * (Weed(R, C) == Weed(R, C + 1)))
"""


@pytest.mark.parametrize(
    "query",
    [
        "query Weed(3, 50)",
        "prv Seen: bool\nprob Seen = 0.1 + 0.7 * Weed(1, 9)\nquery Seen",
        "query Weed(3, 9), Weed(3, 10)",
    ],
)
def test_a_wide_field_is_drawn_near_the_query(query, narrow):
    text = STRIP.format(length=150).replace("0.76", "0.5") + query
    (found,) = run(text, method=GIBBS)
    assert found.converged and "nearest variables" in found.fields()["convergence"]
    assert largest_error(distributions(found), distributions(run(text, exact=True)[0])) <= 4 * found.stderr < 0.15


def test_no_window_hides_what_far_evidence_says(narrow):
    text = STRIP.format(length=100).replace("0.76", "4").replace("0.06", "0") + "observe Weed(3, 1) = true\n"
    text += "query Weed(3, 99)"
    (found,) = run(text, method=GIBBS)
    assert "nearest variables" not in found.fields()["convergence"]
    assert largest_error(distributions(found), distributions(run(text, exact=True)[0])) <= 4 * found.stderr


@pytest.mark.parametrize("method", ["ground belief propagation", "belief propagation"])
def test_beliefs_that_have_settled_have_converged_only_if_draws_confirm_them(method, quick, monkeypatch):
    text = STRIP.format(length=12) + "query Weed(R, C)"
    weak = text.replace("0.76", "0.2")
    (found,) = run(weak, method=method)
    assert found.converged and "confirmed by" in found.fields()["convergence"]
    assert largest_error(distributions(found), distributions(run(weak)[0])) <= found.stderr

    (found,) = run(text, method=method)
    assert not found.converged and "differs by" in found.fields()["convergence"] and "NOT CONVERGED" in str(found)

    monkeypatch.setattr(limits, "CHAINED_GROUNDINGS", 0)
    (found,) = run(weak, method=method)
    assert not found.converged and found.fields()["unconfirmed"] and found.stderr is None
    assert "Unconfirmed" in str(found) and "NOT CONVERGED" not in str(found)
