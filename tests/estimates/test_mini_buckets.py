"""The parts of weighted mini-buckets that the tiny tables of test_honesty.py do not reach, and the planner's choice."""

import itertools

import numpy as np
import pytest

import pdecm
from pdecm.common import limits
from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.approximate.importance_weights import ImportanceWeights, bounded
from pdecm.runtime.approximate.mini_buckets import blocks, particles
from pdecm.runtime.approximate.mini_buckets.best_world import best_world_bound
from pdecm.runtime.approximate.mini_buckets.elimination import WeightedMiniBuckets
from pdecm.runtime.approximate.mini_buckets.lower_bounds import mean_field
from pdecm.runtime.approximate.mini_buckets.partition import Partition
from pdecm.runtime.exact.answers import Estimate, LogZ
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.queries import solvers

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

METHOD = "weighted mini-buckets"
SITES = "logvar R, C in 1..5\n"
GRID = """prv {0}(R, C): bool
parfactor own{0} = exp((R - C) / 5 * {0}(R, C))
parfactor down{0} = exp({0}(R, C) == {0}(R + 1, C))
parfactor right{0} = exp({0}(R, C) != {0}(R, C + 1))
"""
BUDGET = Budget(Options())


def dense(seed, scale=1.0, zeros=0.0):
    """A network on every pair of its nodes, and the ln weight of each world."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 4, 11).tolist()
    scopes = [tuple(rng.permutation(pair).tolist()) for pair in itertools.combinations(range(len(sizes)), 2)]
    tables = [scale * rng.normal(size=[sizes[node] for node in scope]) for scope in scopes]
    tables = [np.where(rng.random(table.shape) < zeros, -np.inf, table) for table in tables]
    values = np.indices(sizes, sparse=True)
    joint = sum(table[values[one], values[other]] for (one, other), table in zip(scopes, tables, strict=True))
    return Network(sizes, scopes, tables, {}), joint


def log_sum(logs):
    return np.logaddexp.reduce(logs, axis=None)


@pytest.mark.parametrize("seed", range(8))
def test_blocks_add_and_sum_as_numpy_does(seed):
    rng = np.random.default_rng(seed)
    total = rng.random(rng.integers(2, 4, 11))
    present = tuple(rng.random(total.ndim) < 0.5)
    part = total.sum(tuple(np.flatnonzero(np.logical_not(present))), keepdims=True)
    assert blocks.summed_onto(total, present) == pytest.approx(part.ravel())
    wanted = total + part
    blocks.add_into(total, part.ravel(), present)
    assert np.array_equal(total, wanted)


@pytest.mark.parametrize(("scale", "zeros"), [(0.3, 0), (3, 0.04), (1e6, 0)])
def test_bounds_hold_at_any_size_of_table_and_meet_the_truth_at_the_largest(scale, zeros, monkeypatch):
    network, joint = dense(0, scale, zeros)
    nodes = range(joint.ndim)
    truth = log_sum(joint)
    for most_cells in (10, 3_000, joint.size):
        tables = WeightedMiniBuckets(network, Partition(network, nodes, most_cells))
        first = tables.upper
        tables.tighten(1e8, BUDGET)
        assert truth <= tables.upper <= first
        assert most_cells > 10 or tables.upper < first - 0.1
        monkeypatch.setattr(limits, "MINI_BUCKET_CELLS", most_cells)
        best = best_world_bound(network)
        assert best.log_weight == pytest.approx(joint[tuple(best.values)]) and joint.max() <= best.upper
    assert tables.upper == pytest.approx(truth, abs=2e-3)

    start = np.array(np.unravel_index(joint.argmax(), joint.shape))
    assert joint.max() - 1e-3 <= mean_field(network, nodes, start, 1e8, BUDGET) <= truth


def test_particles_that_are_resampled_at_every_split_stay_whole_and_unbiased(monkeypatch):
    monkeypatch.setattr(particles, "_UNEVEN", 1.1)
    network, joint = dense(1, 0.4, 0.02)
    proposal = particles.Proposal(WeightedMiniBuckets(network, Partition(network, range(11), 30)), range(11))
    drawn = proposal.draw(20_000, np.random.default_rng(0))
    worlds = drawn.values[[proposal.rows[node] for node in range(11)]].astype(int)
    assert np.allclose(drawn.log_masses, joint[tuple(worlds)], atol=1e-3)
    weights = ImportanceWeights()
    weights.add(particles.by_founder(drawn.founders, drawn.log_weights))
    assert weights.log_mean == pytest.approx(log_sum(joint), abs=4 * weights.error) and weights.error < 0.03


def test_few_draws_a_heavy_tail_or_a_bound_keep_an_estimate_from_converging():
    def estimate(logs):
        weights = ImportanceWeights()
        weights.add(logs)
        return weights.estimate(METHOD, weights.error)

    lots = (np.arange(200_000) + 0.5) / 200_000
    assert estimate(-0.3 * np.log(lots)).converged
    assert "too few" in estimate(np.zeros(100)).report
    heavy = estimate(np.log(300 + lots**-0.9))
    assert not heavy.converged and "too far apart" in heavy.report
    assert not bounded(1.0, estimate(np.zeros(1_000)), 2.0, 3.0).estimate.converged


def test_bounds_add_up_over_parts():
    rough = Estimate(METHOD, True, "", 0.1)
    parts = [LogZ(1.0), LogZ(5.0, rough, 4.0, 7.0), LogZ(2.0, rough, 1.0, 2.5).negated()]
    assert (LogZ.total(parts).value, *LogZ.total(parts).bounds) == (4.0, 2.5, 7.0)
    assert LogZ.total([*parts, LogZ(0.0, rough, None, 1.0)]).lower is None


def test_the_errors_of_alike_parts_are_independent(monkeypatch):
    monkeypatch.setattr(limits, "MINI_BUCKET_CELLS", 4)
    monkeypatch.setattr(limits, "MINI_BUCKET_WORK", 3e6)
    models = (pdecm.load(SITES + "".join(map(GRID.format, names)) + "solve logz") for names in ("A", "AB"))
    one, two = (model.run(method=METHOD, jobs=1)["logz"].log_z for model in models)
    assert 1e-6 < abs(two - 2 * one) < 0.5


def test_a_result_states_its_bounds(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MINI_BUCKET_CELLS", 8)
    (path := tmp_path / "grid.pdecm").write_text(SITES + GRID.format("A") + "solve logz")
    exact, found = (cli("run", path, "--json", *flags).json["results"][0] for flags in ([], ["--method", METHOD]))
    assert found["lower"] < exact["log_z"] < found["upper"] and "lower" not in exact
    assert "It is proved to be at least" in cli("run", path, "--method", METHOD).out


def test_where_the_draws_are_worth_little_the_planner_goes_on_to_annealing(monkeypatch):
    monkeypatch.setattr(limits, "MINI_BUCKET_CELLS", 4)
    monkeypatch.setattr(limits, "MINI_BUCKET_WORK", 1e7)
    monkeypatch.setattr(limits, "ANNEALING_WORK", 1e8)
    model = pdecm.load(
        """logvar X, Y in 1..14
        prv Up(X): bool
        parfactor tie = exp(3 * sin(X * X * Y) * (Up(X) == Up(Y))) where X < Y
        solve logz"""
    )
    exact = solvers.log_partition(model.lowering, BUDGET)
    estimates = itertools.dropwhile(lambda each: each.name != solvers.COMPONENTS, solvers.LOG_Z)
    monkeypatch.setattr(solvers, "LOG_Z", list(estimates))
    found = model.run(jobs=1)["logz"]
    assert found.method == "annealed importance sampling"
    assert found.converged and found.log_z == pytest.approx(exact.value, abs=4 * found.stderr)


def test_evidence_that_the_tables_refute_is_an_error():
    text = "logvar X, Y in 1..4\nprv Hole(X): 1..3\nparfactor apart = Hole(X) != Hole(Y) where X < Y\nsolve logz"
    with pytest.raises(InfeasibleError):
        pdecm.load(text).run(method=METHOD, jobs=1)
