"""With exact inference turned off, on models that it can solve: stated bounds always hold, and an answer that says
`converged` is within four standard errors 99 times in 100."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
from generate import networks
from generate.families import INFERENCE
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError, PdecmError
from pdecm.runtime.approximate.mini_buckets import elimination, particles
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.queries import solvers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MINI_BUCKETS = "weighted mini-buckets"
ANNEALING = "annealed importance sampling"
METHODS = {  # None leaves the choice to the planner
    "marginals": (None, MINI_BUCKETS, "Gibbs sampling", "ground belief propagation", "belief propagation"),
    "query": (None, MINI_BUCKETS, "Gibbs sampling", "cutset sampling", "linear response", "belief propagation"),
    "logz": (None, MINI_BUCKETS, ANNEALING, "belief propagation"),
    "map": (None, "mini-bucket elimination", "simulated annealing"),
}
TURNS = {"belief propagation": 5, "linear response": 3, "simulated annealing": 3}  # the dear ones: one task in so many
SMALL = {
    "MINI_BUCKET_CELLS": 8,
    "MINI_BUCKET_WORK": 6e6,
    "ANNEALING_WORK": 8e6,
    "DRAWING_WORK": 100_000,
    "MIXING_WORK": 1_000_000,
    "PROPAGATION_WORK": 1_000_000,
}
ROUNDING = 1e-9
UNSTATED = 0.01  # the standard error to which an estimate that states none is held


class Tally:
    """One verdict for each run of a task, which for all the marginals of a model is that of the worst."""

    def __init__(self):
        self.converged = Counter()
        self.bounds = Counter()
        self.misses = []
        self.untrue = []

    def judge(self, case, kind, errors_and_estimates):
        pairs = list(errors_and_estimates)
        self.untrue += [(case, "exact", error) for error, estimate in pairs if not estimate and not error < 1e-6]
        claims = [(error, estimate) for error, estimate in pairs if estimate and estimate.converged]
        self.converged.update((kind, estimate.method) for _, estimate in claims[:1])
        self.misses += [(case, error, each) for error, each in claims if not error <= _allowed(each)][:1]

    def contain(self, case, kind, lower, truth, upper):
        self.bounds[kind] += sum(map(math.isfinite, (lower, upper)))
        margin = ROUNDING * (1 + abs(truth))
        if not lower - margin <= truth <= upper + margin:
            self.untrue.append((case, lower, truth, upper))

    @property
    def is_honest(self):
        return not self.untrue and len(self.misses) <= self.converged.total() / 100


def _allowed(estimate):
    return 4 * (UNSTATED if estimate.stderr is None else estimate.stderr) + ROUNDING


def largest_difference(exact, found):
    both = exact.distributions, found.distributions
    keys = np.concatenate([np.column_stack([each.rows, each.values.round(6)]) for each in both])
    ids = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    return np.abs(np.bincount(ids, np.append(both[0].probabilities, -both[1].probabilities))).max(initial=0)


class Task:
    """With its exact answer."""

    def __init__(self, name, lowering, kind, asked):
        self.name = name
        self.kind = kind
        self._lowering = lowering
        self._asked = asked
        self._exact = self._answer(lowering, Options(exact=True))

    def judge(self, method, seed, tally):
        case = self.name, self.kind, method
        lowering = self._lowering.with_model(self._lowering.model)  # which recalls no exact ln Z
        try:
            found = self._answer(lowering, Options(methods=(method,) if method else (), seed=seed))
        except LimitError:
            return
        exact = self._exact
        if self.kind == "logz":
            tally.judge(case, "logz", [(abs(found.value - exact.value), found.estimate)])
            tally.contain(case, "logz", found.bounds[0], exact.value, found.bounds[1])
        elif self.kind == "map":
            self._judge_world(case, found, tally)
        else:
            pairs = zip(exact, found, strict=True)
            tally.judge(case, self.kind, ((largest_difference(*pair), pair[1].estimate) for pair in pairs))

    def _judge_world(self, case, found, tally):
        exact = self._exact
        tally.contain(case, "map", -math.inf, exact.log_probability, found.probability_bound)
        if found.part is None and exact.part is None:
            upper = found.log_weight if found.is_proved else found.weight_bound
            tally.contain(case, "map", -math.inf, exact.log_weight, upper + 1e-6)
        if found.is_proved and not math.isnan(found.log_probability):
            tally.judge(case, "map", [(abs(found.log_probability - exact.log_probability), found.estimate)])

    def _answer(self, lowering, options):
        if self.kind == "logz":
            return solvers.log_partition(lowering, Budget(options))
        if self.kind == "map":
            return solvers.most_probable(lowering, self._asked, Budget(options))
        return solvers.answer_queries(lowering, self._asked, Budget(options))


def tasks_of(name, model):
    for task in model.checked.tasks:
        if isinstance(task, Query):
            yield Task(name, model.lowering, "query", [task])
        elif task.task in ("logz", "map"):
            yield Task(name, model.lowering, task.task, task)


def network_tasks(kind, seed, folder):
    path, evidence = networks.written(kind, seed, folder)
    model = pdecm.load(path, statements=evidence)
    yield Task((kind, seed), model.lowering, "marginals", model.checked.tasks)
    asked = ["solve logz", "solve map", "query X1 + X4 + X7"]
    yield from tasks_of((kind, seed), pdecm.load(path, statements=evidence + asked))


def generated_tasks(family, seed):
    try:
        return list(tasks_of((family, seed), pdecm.load(INFERENCE[family](random.Random(seed)))))
    except PdecmError:  # some have no possible world
        return []


def tallied(tasks, monkeypatch, methods=METHODS):
    for name in ("MARGINALS", "EXPRESSIONS", "LOG_Z", "MAP"):
        estimates = itertools.dropwhile(lambda each: each.name != solvers.COMPONENTS, getattr(solvers, name))
        monkeypatch.setattr(solvers, name, list(estimates))
    for name, value in SMALL.items():
        monkeypatch.setattr(limits, name, value)
    tally = Tally()
    for seed, task in enumerate(tasks):
        for method in methods.get(task.kind, ()):
            if seed % quick_or_long(TURNS.get(method, 1), 1) == 0:
                task.judge(method, seed, tally)
    return tally


def test_bounds_hold_and_converged_means_within_four_standard_errors(monkeypatch, tmp_path):
    tasks = []
    for kind, seed in itertools.product(networks.NETWORKS, range(quick_or_long(4, 40))):
        tasks += network_tasks(kind, seed, tmp_path)
    for family, seed in itertools.product(INFERENCE, range(quick_or_long(1, 10))):
        tasks += generated_tasks(family, seed)
    tally = tallied(tasks, monkeypatch)
    assert tally.is_honest, "\n".join(map(str, tally.untrue + tally.misses))

    # It is no way out to claim nothing.
    assert tally.converged.total() >= 200 and min(tally.bounds["logz"], tally.bounds["map"]) >= 50
    assert all(tally.converged[kind, MINI_BUCKETS] >= 10 for kind in METHODS)
    assert tally.converged["logz", ANNEALING] and tally.converged["marginals", "Gibbs sampling"]


def test_draws_that_have_lost_their_weights_are_caught(monkeypatch, tmp_path):
    tasks = [task for seed in range(2) for task in network_tasks("constraints", seed, tmp_path)]
    monkeypatch.setattr(particles, "evened", lambda log_weights, rng: log_weights.fill(0))
    tally = tallied(tasks, monkeypatch, {"marginals": [MINI_BUCKETS]})
    assert tally.misses and not tally.is_honest


def test_a_bound_that_is_too_low_is_caught(monkeypatch, tmp_path):
    tasks = list(network_tasks("field", 0, tmp_path))
    monkeypatch.setattr(elimination, "_ROUNDINGS", -1e7)
    assert tallied(tasks, monkeypatch, {"logz": [MINI_BUCKETS]}).untrue


def test_chains_under_a_constraint_take_a_prv_that_is_certain():
    model = pdecm.load(
        """prv A: 0..2
        prv B: 0..1
        prv C: 0..1
        prob A = [0, 0, 1]
        parfactor rule = A + B + C >= 3
        query B"""
    )
    (found,) = model.run(method="Gibbs sampling", jobs=1).results
    assert found.answers[0].mean == pytest.approx(2 / 3, abs=4 * found.stderr)
