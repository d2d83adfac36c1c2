"""`solve map` past elimination: each method, forced, against the naive interpreter; and sizes that only they reach."""

import itertools
import math
import re
from random import Random

import naive
import numpy as np
import pytest
from generate import INFERENCE
from naive import tasks
from naive.values import show
from properties.answers import close, solve
from properties.plans import listed
from scipy.optimize import linear_sum_assignment, linprog
from scipy.sparse import bmat, eye_array, kron

from pdecm.common import limits
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.most_probable import block_ascent, mini_bucket_bound, posing
from pdecm.runtime.most_probable.max_out import MaxOut
from pdecm.runtime.queries import solvers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEARCHES = ("search on groups", "simulated annealing", "mini-bucket elimination", "block ascent")
TOTALS = (
    *("count(A(X, Y) for X)", "count(A(X, Y) for Y)", "count(A(X, Y) for X, Y)", "sum(A(X, Y) * X for X, Y)"),
    *("sum(A(X, Y) * (X - 1.7) for X)", "count(any(A(X, Y) for Y) for X)", "max(A(X, Y) * Y for Y)"),
)


def pairs(random):
    """Ties that a cut can take, once the values of the second camp are swapped; of any scale, and some hard."""
    count = random.randint(2, 7)
    camps = [random.random() < 0.3 for _ in range(count)]
    lines = [f"prv A{n}: bool\nparfactor own{n} = exp({random.gauss(0, 1):.12f} * A{n})" for n in range(count)]
    for number in range(2 * count):
        i, j = random.sample(range(count), 2)
        tie = f"A{i} {random.choice(['==', '=>'])} ({'not ' * (camps[i] != camps[j])}A{j})"
        strength = random.random() * random.choice([1e-7, 1, 1, 1, 40])
        forms = [f"exp({strength:.15f} * ({tie}))"] * 8 + [tie, f"A{i} and {random.choice(['', 'not'])} A{j}"]
        lines.append(f"parfactor tie{number} = {random.choice(forms)}")
    return "\n".join([*lines, "solve map"])


def totals(random):
    """Sums and counts, in hard rules and in soft ones."""
    lines = ["logvar X in 1..3\nlogvar Y in 1..3\nprv A(X, Y): bool"]
    lines.append(f"parfactor own = exp(sin({random.randint(1, 99)} * X + 7 * Y * Y) * A(X, Y))")
    for number in range(3):
        total = random.choice(TOTALS)
        test = f"{total} {random.choice(['==', '<=', '>=', '!='])} {random.randint(1, 3)}"
        forms = [test, test, f"if {test} then 3 else 1", f"1 + abs({total} - 2)", f"1 + ({test} and A(1, 2))"]
        lines.append(f"parfactor rule{number} = {random.choice(forms)}")
    return "\n".join([*lines, random.choice(["solve map"] * 3 + ["solve map A(1, Y)"])])


def anything(random):
    text = random.choice(list(INFERENCE.values()))(random)
    task = re.search("^solve map.*", text, re.M)
    return re.sub("^(query|solve) .*", "", text, flags=re.M) + "\n" + (task[0] if task else "solve map")


def status_if_honest(text, method):
    """None where there is nothing to judge."""
    try:
        worlds = naive.Worlds(model := naive.Model(text))
        outcome = worlds.best[0]
    except (naive.TooLarge, naive.Invalid):
        return None
    except naive.Impossible:
        with pytest.raises((InfeasibleError, LimitError)):
            solve(text, method=method)
        return None
    try:
        (result,) = solve(text, method=method).results
    except LimitError:
        return "declined"
    targets = tasks.map_targets(model, model.tasks[0])
    world = listed(result, targets)
    joint = outcome.joint(targets)
    own = math.log(joint[tuple(list(map(show, model.ranges[prv])).index(world[prv][()]) for prv in targets)])
    best = math.log(joint.max())
    assert (result.log_probability, result.log_weight) == close((own, own + outcome.log_z())), text
    if result.status == "optimal":
        assert own == pytest.approx(best, abs=1e-6), text
    else:
        assert result.bound >= best - 1e-9 and result.log_weight_bound >= best + outcome.log_z() - 1e-9, text
        assert not result.converged or own >= best - 1, text
    return result.status


def statuses(family, method, count):
    found = [status_if_honest(family(Random(f"{method} {seed}")), method) for seed in range(count)]
    return [status for status in found if status]


def test_a_minimum_cut_proves_the_best_world():
    assert set(statuses(pairs, "minimum cut", 20)) == {"optimal"}


@pytest.mark.parametrize("family", [pairs, totals, anything])
@pytest.mark.parametrize("eliminates", [True, False])
def test_branch_and_cut_proves_the_best_world(family, eliminates, monkeypatch):
    if not eliminates:  # or else little of a small model is left to HiGHS
        monkeypatch.setattr(MaxOut, "eliminate_greedily", lambda *_: None)
    found = statuses(family, "branch and cut", 4 if eliminates else 10)
    assert found.count("optimal") >= 0.75 * len(found) > 0


@pytest.mark.parametrize("method", [*SEARCHES, "lifted variable elimination"])
def test_the_bounds_of_a_search_hold(method, monkeypatch):
    monkeypatch.setattr(posing, "WORK_PER_SECOND", 0)
    monkeypatch.setattr(block_ascent, "_BLOCK_CELLS", 2)
    monkeypatch.setattr(mini_bucket_bound, "_SUM_CELLS", 4)
    for name, value in {
        "MINI_BUCKET_CELLS": 4,
        "MINI_BUCKET_WORK": 1e7,
        "BLOCK_WORK": 3e6,
        "DRAWING_WORK": 3e4,
    }.items():
        monkeypatch.setattr(limits, name, value)
    assert {*statuses(anything, method, 6), *statuses(totals, method, 2)} - {"declined"}


IMAGE = """logvar R, C in 1..15
prv Dark(R, C): bool
let Lean(R, C) = 2 * sin(R * R + 3 * C * C * R)
"""
OWN = "parfactor own = exp(Lean(R, C) * Dark(R, C))\n"
TIES = """parfactor down = exp(0.7 * (Dark(R, C) == Dark(R + 1, C)))
parfactor right = exp(0.7 * (Dark(R, C) == Dark(R, C + 1)))
"""
LIGHT = "prv Noon: {no, nearly, yes}\nprob Noon = [0.2, 0.3, 0.5]\n"
SEEN = "prv Seen(R, C): bool\nprob Seen(R, C) = if Dark(R, C) then 0.9 else 0.2\n"
CHEQUERED = OWN.replace("* Dark(R, C)", "* (Dark(R, C) == ((R + C) % 2 == 0))") + TIES.replace("==", "!=")


@pytest.fixture
def no_z(monkeypatch):
    def refuse(lowering, budget):
        raise LimitError.at(None, "there is no method for it")

    monkeypatch.setattr(solvers, "log_partition", refuse)


def best_image():
    """By the linear programme, whose optimum is whole where all ties attract."""
    rows, columns = np.indices((15, 15)) + 1
    step = eye_array(14, 15) - eye_array(14, 15, k=1)
    edges = bmat([[kron(step, eye_array(15))], [kron(eye_array(15), step)]])
    slack = -eye_array(edges.shape[0])
    costs = np.append(-2 * np.sin(rows**2 + 3 * columns**2 * rows), np.full(edges.shape[0], 0.7))
    least = linprog(costs, bmat([[edges, slack], [-edges, slack]]), np.zeros(2 * edges.shape[0]), bounds=(0, 1)).fun
    return 0.7 * edges.shape[0] - least


def test_an_image_is_proved_however_it_is_phrased(no_z):
    best = best_image()
    for text, beside in [
        (OWN + TIES + "solve map", 1),
        (CHEQUERED + "solve map Dark(R, C)", 1),
        (OWN + TIES + LIGHT + "solve map", 0.5),
        (OWN + TIES + SEEN + "solve map Dark(R, C)", 1),
    ]:
        (result,) = solve(IMAGE + text, method="bounded search").results
        assert (result.status, result.method) == ("optimal", "minimum cut")
        assert result.log_weight == pytest.approx(best + math.log(beside), abs=1e-7)
        assert result.json()["log_probability"] is None and "not known, since Z is not" in result.text()


def test_a_proved_world_is_optimal_beside_an_estimate_of_z(monkeypatch):
    monkeypatch.setattr(limits, "PROPAGATION_WORK", 1e6)
    text = IMAGE.replace("1..15", "1..45") + OWN + TIES + "solve map"
    (result,) = solve(text, method="belief propagation").results
    found = result.json()
    assert (found["status"], found["method"]) == ("optimal", "minimum cut")
    assert found["estimated_by"] in result.text() and found["log_probability"] < 0 and "bound" not in found
    monkeypatch.setattr(limits, "UNASKED_Z_WORK", 0)
    for options in ({"exact": True}, {"method": "belief propagation"}):
        (bare,) = solve(text, **options).results
        assert (bare.status, bare.log_weight, bare.log_probability) == ("optimal", result.log_weight, None)


@pytest.mark.parametrize(
    "rules",
    [
        ("count(Same(A, B) for B) == 1", "count(Same(A, B) for A) == 1"),
        ("sum(Same(A, B) for B) >= 1", "not (count(Same(A, B) for A) > 1)"),
        ("any(Same(A, B) for B)", "count(not Same(A, B) for A) >= 9"),
    ],
)
def test_a_matching_is_proved(rules, no_z):
    text = "logvar A in 1..10\nlogvar B in 1..10\nprv Same(A, B): bool\n"
    text += "parfactor alike = exp(sin(A * A + 3 * B * B * A) * Same(A, B))\n"
    (result,) = solve(
        text + "parfactor one_b = {}\nparfactor one_a = {}\nsolve map".format(*rules), method="bounded search"
    ).results
    first, second = np.indices((10, 10)) + 1
    weights = np.sin(first**2 + 3 * second**2 * first)
    assert (result.status, result.method) == ("optimal", "branch and cut")
    assert result.log_weight == pytest.approx(weights[linear_sum_assignment(-weights)].sum(), abs=1e-7)


def test_the_weight_of_named_values_has_that_of_the_other_parts():
    text = IMAGE + OWN + TIES + LIGHT + "parfactor late = 1 + (Noon == yes)\nsolve map Noon\n"
    hard = "logvar X, Y, Z in 1..1000\nprv K(X, Y): bool\nparfactor loop = 1 + (K(X, Y) and K(Y, Z) and K(X, Z))"
    world, total = solve(text.replace("1..15", "1..3") + "solve logz").results
    assert (world.log_probability, world.log_weight) == close((math.log(2 / 3), math.log(2 / 3) + total.log_z))
    (world,) = solve(text.replace("1..15", "1..3") + hard).results
    assert (world.status, world.log_probability, world.log_weight) == ("optimal", close(math.log(2 / 3)), None)


def test_blocks_of_targets_find_the_best_of_a_sum_that_is_not_listed(monkeypatch):
    monkeypatch.setattr(posing, "WORK_PER_SECOND", 0)  # so that nothing is summed out beforehand
    monkeypatch.setattr(limits, "BLOCK_WORK", 5e7)
    text = """logvar X in 1..10\nlogvar Y in 1..3\nprv Up(X): bool\nprv Hidden(Y): 0..3
        parfactor tie = exp(sin(X * X + 3 * Y * X + 5 * Hidden(Y) * X) * Up(X))
        solve map Up(X)"""
    (exact,) = solve(text).results
    (found,) = solve(text, method="block ascent").results
    assert found.status == "approximate" and found.log_weight == pytest.approx(exact.log_weight)


def test_a_world_that_is_not_proved_has_a_bound(monkeypatch, no_z):
    for name, value in {"MAP_COLUMNS": 10, "MINI_BUCKET_CELLS": 16, "MINI_BUCKET_WORK": 1e7, "BLOCK_WORK": 3e7}.items():
        monkeypatch.setattr(limits, name, value)
    text = "logvar X, Y in 1..14\nprv Up(X): bool\n"
    text += "parfactor tie = exp(sin(X * X + 3 * Y * Y * X) * (Up(X) == Up(Y))) where X < Y\nsolve map"
    first, second = np.triu_indices(14, 1)
    worlds = np.array(list(itertools.product([0, 1], repeat=14)))
    best = (
        (worlds[:, first] == worlds[:, second]) @ np.sin((first + 1) ** 2 + 3 * (second + 1) ** 2 * (first + 1))
    ).max()
    (result,) = solve(text, method="bounded search").results
    assert result.status == "approximate" and "no values have more than" in result.text()
    assert result.log_weight == pytest.approx(best) and best < result.json()["log_weight_bound"] < best + 15
    with pytest.raises(LimitError, match="columns"):
        solve(text, method="bounded search", exact=True)
