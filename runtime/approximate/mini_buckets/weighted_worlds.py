"""What importance sampling from mini-buckets gives of a model: ln Z, marginals, and whole worlds."""

import math
from collections.abc import Callable

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.common.sample_statistics import UNSEEN_DRAWS, effective_count, systematic_sample
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.graphs import has_zeros
from pdecm.runtime.approximate.importance_weights import ENOUGH, FEWEST, bounded
from pdecm.runtime.approximate.mini_buckets.blocks import Table
from pdecm.runtime.approximate.mini_buckets.importance_sampling import ImportanceSampler
from pdecm.runtime.approximate.mini_buckets.lower_bounds import mass_of_distinct, mean_field
from pdecm.runtime.approximate.mini_buckets.networks import METHOD, network_of, stream_for
from pdecm.runtime.approximate.mini_buckets.particles import Proposal, by_founder
from pdecm.runtime.approximate.pacing import paced, stage
from pdecm.runtime.approximate.world_evaluation import Sample
from pdecm.runtime.exact.answers import Estimate, LogZ
from pdecm.runtime.exact.backward_sampling import Drawer
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced, past_memory
from pdecm.runtime.planner.solver import Refusal

_PATIENCE = 0.67  # the share of the work within which more than enough draws are sought
_LOG_Z_PATIENCE = 0.25
_USUAL_ROUNDING = 0.1  # of the most that there can be
_MEAN_FIELD_SHARE = 0.05
_STARTS = 256  # particles, of which the heaviest is where mean field starts
_GROUPS = 50  # of founders, whose spread gives the error of a marginal
_TALLY_BYTES = 40  # with the arrays that are made from it
_FEWEST_WORLDS = 20  # that are kept of a batch
_FEWEST_READ = 1_000  # worlds, however much an expression reads in each
_READING_WORK = 8
_CHUNK = 4_000_000  # values that are read at a time

Reading = Callable[[Sample, np.random.Generator], list[Floats]]


class WeightedWorlds:
    """Of a ground graph, in which the wanted nodes have their joint distribution."""

    def __init__(
        self, lowering: Lowering, graph: Graph, wanted: Ints, work: float, budget: Budget, is_last_resort: bool = False
    ) -> None:
        """Unless it is the last resort, or --method asks for it, it gives way if its first draws are worth little."""
        self._budget = budget
        self._work = paced(work, 1)
        self._network, self._nodes = network_of(graph, wanted)
        self._rng = stream_for(lowering, budget)
        self._wanted = wanted.tolist()
        self.sampler = sampler = ImportanceSampler(self._network, self._nodes, self._wanted, self._work, self._rng)
        persists = is_last_resort or is_forced(METHOD, budget)
        # Where no world is ruled out, Markov chains are likely to answer a query better than a few draws would.
        needed = ENOUGH if len(wanted) and not has_zeros(graph) else 2 * FEWEST
        sampler.improve(persists)
        if sampler.upper == -math.inf:
            raise impossible_evidence(lowering)
        if not (persists or sampler.can_reach(needed)):
            weights = sampler.weights
            raise LimitError(Diagnostic(f"{weights.draws:,} weighted draws are worth only {weights.effective:,.0f}"))

    @staticmethod
    def for_queries(
        lowering: Lowering, graph: Graph, wanted: Ints, budget: Budget, are_whole: bool = False
    ) -> "WeightedWorlds":
        """Worlds that `are_whole`, for an expression, are better drawn exactly where elimination is cheap."""
        may_be_exact = are_whole and not is_forced(METHOD, budget)
        if may_be_exact and not isinstance(attempt(lambda: Drawer(graph, limits.DRAWING_WORK)), Refusal):
            raise LimitError(Diagnostic("worlds can be drawn exactly"))
        return WeightedWorlds(lowering, graph, wanted, limits.MINI_BUCKET_WORK, budget)

    def log_z(self) -> LogZ:
        sampler = self.sampler
        batches = sampler.batches(_LOG_Z_PATIENCE)
        masses = np.concatenate([batch.log_masses[batch.log_weights > -np.inf] for batch in batches])
        value = sampler.weights.log_mean
        if (lower := mass_of_distinct(masses, sampler.tables)) < value - 1:
            lower = max(lower, self._mean_field())
        error = sampler.weights.error if sampler.tables.partition.splits else 0
        estimate = sampler.weights.estimate(METHOD, math.hypot(error, _USUAL_ROUNDING * sampler.tables.slack))
        return bounded(value, estimate, lower, sampler.upper)

    def tallies(self, width: int) -> Floats:
        """[group of draws, value, wanted node]: their shares of the weight."""
        if (memory := _TALLY_BYTES * _GROUPS * len(self._wanted) * width) > self._budget.memory:
            raise LimitError(past_memory(memory, self._budget))
        tallies = np.zeros((len(self._wanted), _GROUPS, width))
        peak = -math.inf
        for batch in self.sampler.batches(_PATIENCE):
            if (heaviest := batch.log_weights.max()) > peak:
                tallies *= math.exp(peak - heaviest)
                peak = heaviest
            weights = np.exp(batch.log_weights - peak)
            groups = batch.founders * _GROUPS // len(weights)
            for tally, node in zip(tallies, self._wanted, strict=True):
                size = self._network.sizes[node]
                cells = groups * size + batch.values[self.sampler.proposal.rows[node]].astype(np.int64)
                own = np.bincount(cells, weights, _GROUPS * size).reshape(_GROUPS, size)
                tally[:, self._network.values.get(node, slice(size))] += own
        return np.asarray(np.moveaxis(tallies, 0, -1) / tallies[0].sum())

    def shares(self, tallies: Floats) -> tuple[Floats, Estimate]:
        """[node, value], from tallies or from means of them over nodes."""
        table = tallies.sum(0)
        deviations = tallies - tallies.sum(1, keepdims=True) * table
        variance = np.square(deviations).sum(0).max() * _GROUPS / (_GROUPS - 1)
        weights = self.sampler.weights
        return table.T, weights.estimate(METHOD, math.sqrt(variance + (UNSEEN_DRAWS / weights.effective) ** 2))

    def read(self, read: Reading, known: int, groundings: float, most: int) -> list[Floats]:
        """What is read of about `most` worlds at most, on so many `known` nodes, with their ln weights last."""
        most = int(min(most, max(_FEWEST_READ, paced(limits.DRAWING_WORK, _READING_WORK) / max(groundings, 1))))
        step = max(1, int(_CHUNK / max(groundings, len(self._network.sizes))))
        parts = []
        for batch in self.sampler.batches(_PATIENCE):
            total = float(np.logaddexp.reduce(batch.log_weights))
            worth = round(effective_count(np.exp(by_founder(batch.founders, batch.log_weights) - total)))
            count = max(_FEWEST_WORLDS, min(worth, most))
            chosen = systematic_sample(np.exp(batch.log_weights - total), count, self._rng)
            for start in range(0, count, step):
                sample = Sample(self._worlds(batch.values[:, chosen[start : start + step]]), np.arange(known), {})
                *values, log_weights = read(sample, self._rng)
                parts.append([*values, log_weights + total - math.log(count)])
            if (most := most - count) <= 0:
                break
        return [np.concatenate(own, axis=-1) for own in zip(*parts, strict=True)]

    def estimate(self) -> Estimate:
        """Of any probability, before the worlds that are read add an error of their own."""
        return self.sampler.weights.estimate(METHOD, 0.5 / math.sqrt(self.sampler.weights.effective))

    def _worlds(self, drawn: Table) -> Ints:
        """[world, node], with positions in the model's own ranges."""
        rows = self.sampler.proposal.rows
        worlds = np.zeros((len(self._network.sizes), drawn.shape[1]), np.int64)
        worlds[list(rows)] = drawn
        for node in self._network.values.keys() & rows.keys():
            worlds[node] = self._network.values[node][worlds[node]]
        return worlds.T

    def _mean_field(self) -> float:
        proposal = Proposal(self.sampler.tables, self._nodes)
        starts = proposal.draw(_STARTS, self._rng)
        if starts.log_masses.max() == -np.inf:
            return -math.inf
        world = starts.values[:, starts.log_masses.argmax()].astype(np.int64)
        work = _MEAN_FIELD_SHARE * self._work
        return mean_field(self._network, list(proposal.rows), world, work, stage(self._budget))
