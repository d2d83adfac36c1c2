"""Estimates of the marginals of single PRVs, from draws."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, run_starts
from pdecm.common.sample_statistics import UNSEEN_DRAWS
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.slots import ways
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import Core, grounded, groundings, is_ungrouped, model_graph
from pdecm.runtime.approximate.mini_buckets.networks import query_cost
from pdecm.runtime.approximate.mini_buckets.weighted_worlds import WeightedWorlds
from pdecm.runtime.approximate.world_sources import FORWARD, GIBBS, mixing_report
from pdecm.runtime.approximate.worlds import PRECISE, Worlds, chain_work, check_core, drawing_cost
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.solver import Guarantee, Prepared, Refusal, in_one_step


class EstimatedMarginals(Struct, frozen=True, eq=False):
    table: Floats  # [wanted node, value], padded with zeros
    estimate: Estimate
    errors: Floats | None = None  # the standard error of each, from Monte Carlo


class Wanted:
    """The nodes whose marginals are asked for, ascending; and what the solvers share."""

    def __init__(self, lowering: Lowering, nodes: Ints) -> None:
        self.lowering = lowering
        self.nodes = nodes
        self._drawn: EstimatedMarginals | Refusal | None = None

    @cached_property
    def graph(self) -> Graph:
        return model_graph(self.lowering)

    @cached_property
    def core(self) -> Core:
        return Core(self.graph, self.nodes)

    def drawn(self, budget: Budget) -> EstimatedMarginals | Refusal:
        """By Monte Carlo, once."""
        if self._drawn is None:
            self._drawn = attempt(lambda: _sampled(self, budget))
        return self._drawn


def by_monte_carlo(wanted: Wanted) -> Prepared[EstimatedMarginals] | Refusal:
    core = wanted.core
    if not is_ungrouped(wanted.graph):
        cost = drawing_cost(core, limits.DRAWN_GROUNDINGS, limits.SAMPLED_GROUNDINGS)
    else:
        cost = drawing_cost(core, math.inf, math.inf if core.may_have_window else limits.CHAINED_GROUNDINGS)

    def shares(budget: Budget) -> EstimatedMarginals:
        if isinstance(drawn := wanted.drawn(budget), Refusal):
            raise LimitError(drawn.cause)
        return drawn

    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.HEURISTIC, shares)


def by_mini_buckets(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    def shares(budget: Budget) -> EstimatedMarginals:
        pool = Pool(wanted, grounded(wanted.lowering))
        worlds = WeightedWorlds.for_queries(pool.lowering, model_graph(pool.lowering), pool.nodes, budget)
        return EstimatedMarginals(*worlds.shares(pool.mean(worlds.tallies(pool.width))))

    cost = query_cost(wanted.graph, budget)
    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.HEURISTIC, shares)


class Pool:
    """The nodes of finer groups that make up each wanted node. They have one marginal, so their estimates average."""

    def __init__(self, wanted: Wanted, finer: Lowering) -> None:
        lowering = wanted.lowering
        places = np.full(len(lowering.known), -1)
        places[wanted.nodes] = np.arange(len(wanted.nodes))
        places = Assignment(lowering.variables, places).on(finer.variables)
        table = finer.variables.nodes
        self.lowering = finer
        self.width = int(lowering.variables.nodes.sizes[wanted.nodes].max())
        self.nodes = np.argsort(places, kind="stable")[np.count_nonzero(places < 0) :]
        self._starts = run_starts(places[self.nodes])
        self._sizes = ways(table.plates[self.nodes], table.group_sizes)

    def mean(self, values: Floats) -> Floats:
        """Along the last axis."""
        totals = np.add.reduceat(self._sizes, self._starts)
        if len(totals) == len(self.nodes):
            return values
        return np.asarray(np.add.reduceat(values * self._sizes, self._starts, axis=-1) / totals)


def _sampled(wanted: Wanted, budget: Budget) -> EstimatedMarginals:
    """Where most of the model is weighed, every sweep of the chains counts, and no world need be independent."""
    pool = Pool(wanted, grounded(wanted.lowering))
    core = wanted.core if pool.lowering is wanted.lowering else Core(model_graph(pool.lowering), pool.nodes)
    rng = np.random.default_rng(budget.options.seed)
    is_mostly_core = len(core.wanted) > 0 and groundings(core.graph) > groundings(core.descendants)
    if is_mostly_core and (is_forced(GIBBS.name, budget) or not is_forced(FORWARD.name, budget)):
        budget.report("Running Markov chains")
        return _along_chains(pool, core, rng)
    return _in_worlds(pool, Worlds(pool.lowering, core, rng))


def _along_chains(pool: Pool, core: Core, rng: np.random.Generator) -> EstimatedMarginals:
    from pdecm.runtime.approximate.ground.averages import average_to, errors_of
    from pdecm.runtime.approximate.ground.windows import window_around

    check_core(pool.lowering, core)
    window = window_around(core, PRECISE, rng, chain_work())
    found = window.found if window else average_to(PRECISE, *core.with_descendants(), rng, chain_work())
    batches = pool.mean(found.batches.swapaxes(1, 2)).swapaxes(1, 2)
    errors = errors_of(found, batches)
    place = f" of the {window.size:,} nearest variables" if window else ""
    report = f"{found.sweeps:,} sweeps{place}, by {mixing_report(found.mixed, found.is_stuck)}"
    estimate = Estimate(GIBBS.name, found.mixed, report, float(errors.max()))
    return EstimatedMarginals(batches.mean(axis=0), estimate, errors)


def _in_worlds(pool: Pool, worlds: Worlds) -> EstimatedMarginals:
    count = 0
    moments = np.zeros(())
    reading = len(pool.nodes) * pool.width
    for chunk in worlds.chunks(worlds.affordable(reading), reading):
        count += len(chunk)
        shares = (pool.mean((chunk == value).astype(np.float64)) for value in range(pool.width))
        moments = moments + np.array([(share.sum(0), np.square(share).sum(0)) for share in shares])
    table, squares = (moments / count).T.swapaxes(0, 1)
    errors = np.sqrt((squares - table**2).clip(min=0) / count + (UNSEEN_DRAWS / count) ** 2)
    return EstimatedMarginals(table, worlds.estimate(count, float(errors.max())), errors)
