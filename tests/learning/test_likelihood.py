"""The log likelihood and its gradient, against the naive interpreter on models whose params are pinned."""

import re

import naive
import numpy as np
import pytest
from generate import INFERENCE
from generate.priors import with_priors
from properties.search import try_out
from support import quick_or_long

import pdecm
from pdecm.runtime.learning.likelihood import exact_likelihood
from pdecm.runtime.learning.likelihood.solvers import surfaces_of
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

NAMES = "rate", "scale"
STEP = 1e-5
HEAD = "param rate = 0.5\nparam scale = 0.5\nlogvar X, Y in 1..3\n"
CAUSE = "prv Hot(X): bool\nprob Hot(X) = rate / X\n"
WRITTEN = [
    CAUSE + "prv Alarm: bool\nprob Alarm = sigmoid(sum(scale * X * Hot(X) - rate for X))\nobserve Alarm = true",
    CAUSE + "prv Alarm: bool\nprob Alarm = 1 - prod(1 - scale * Hot(X) for X)\nobserve Alarm = true",
    CAUSE + "prv Alarm: bool\nprob Alarm = mean(scale ^ X * Hot(X) for X)\nobserve Alarm = false",
    CAUSE + "prv Alarm: bool\nprob Alarm = max(scale ^ X * Hot(X) for X)\nobserve Alarm = true",
    CAUSE + "prv Calls(X): 0..4\nprob Calls(X) = poisson(scale + 2 * Hot(X))\nobserve Calls(X) = X + 1",
    "prv Calls: 0..5\nprob Calls = poisson(rate)\nprv Busy: bool\nprob Busy = scale * Calls / 5\nobserve Busy = true",
    "prv Wins(X): 0..4\nprob Wins(X) = binomial(4, rate * scale ^ X)\nobserve Wins(X) = X - 1",
    "prv Size(X): 0..6\nprob Size(X) = normal(X + rate, 2 * scale)\nobserve Size(X) = 2 * X",
    "prv Pick(X): 1..3\nprob Pick(X) = softmax([rate * Y * X - scale * Y * Y for Y])\nobserve Pick(X) = X where X < 3",
    "data Level(X): number = exp(-scale * X)\nprv Hit(X): bool\nprob Hit(X) = rate * Level(X)\nobserve Hit(X) = X == 2",
]


def with_params(text, random):
    def scaled(found):
        return f"({found[0]} * {random.choice(NAMES)})" if random.random() < 0.4 else found[0]

    lines = [f"param {name} = 0.5" for name in NAMES]
    for line in with_priors(text, random).splitlines():
        if line.startswith(("prob", "parfactor")) and "[" not in line and "where" not in line:
            line = re.sub(r"(?<![\w.])0\.\d+", scaled, line)
        if not (line.startswith(("query", "solve", "utility")) or "~" in line):
            lines.append(line)
    return "\n".join(lines) + "\n"


def naive_log_likelihood(text, point):
    def log_z(with_evidence):
        worlds = naive.Worlds(naive.Model(text, dict(zip(NAMES, point.tolist(), strict=True)), ".", with_evidence))
        return naive.worlds.Outcome(worlds, worlds.plans()[0]).log_z()

    if (whole := log_z(False)) == -np.inf:
        raise naive.Impossible("no world is possible")
    return log_z(True) - whole


def inferred_log_likelihood(text, point):
    """Of a model with no parfactor."""
    return pdecm.load(f"{text}\nsolve logz", dict(zip(NAMES, point.tolist(), strict=True))).run()[0].json()["log_z"]


def assert_agrees(text, reference=naive_log_likelihood):
    points = np.array([[0.3713, 0.8129], [0.9311, 0.2347]])
    direction = np.array([0.6, -0.8])
    near = [points[0] - STEP * direction, points[0] + STEP * direction]
    *wanted, below, above = (reference(text, point) for point in (*points, *near))
    likelihood = surfaces_of(pdecm.load(text).for_fitting(NAMES).lowering, Budget(Options())).around(points[0], 0)
    values, gradients = likelihood.with_gradient(points)
    assert likelihood.is_exact
    assert values == pytest.approx(wanted, abs=1e-9)
    assert likelihood.at(points[1:]) == pytest.approx(values[1:], abs=1e-12)
    if np.isfinite(wanted[0]):
        assert gradients[0] @ direction == pytest.approx((above - below) / (2 * STEP), rel=1e-5, abs=1e-6)


def agrees_if_valid(text, random):
    try:
        naive.Model(text)
        assert_agrees(text)
    except (naive.Invalid, naive.Impossible) as fault:
        raise naive.TooLarge from fault


def observed(name):
    def family(random):
        texts = iter(lambda: with_params(INFERENCE[name](random), random), None)
        return next(text for text in texts if "observe" in text and text.count("rate") > 1)

    return family


@pytest.mark.parametrize("name", INFERENCE)
def test_generated_models(name):
    try_out(observed(name), f"likelihood {name}", quick_or_long(2, 3), agrees_if_valid)


@pytest.mark.parametrize("name", ["counting", "aggregates", "chains", "zeros"])
def test_a_tape_that_is_replayed(name, monkeypatch):
    monkeypatch.setattr(exact_likelihood, "circuit_of", lambda *_: None)
    try_out(observed(name), f"replayed {name}", 2, agrees_if_valid)


@pytest.mark.parametrize("text", WRITTEN, ids=range(len(WRITTEN)))
def test_params_in_aggregates_and_named_distributions(text):
    assert_agrees(HEAD + text, inferred_log_likelihood)
