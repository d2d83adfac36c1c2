"""Worlds drawn from the mini-buckets' conditionals, the last node to be eliminated first, and their weights.

A node of a split bucket is drawn from the product of its conditionals, whose total, at most 1, goes into the weight. So
no weight exceeds the bound on Z: Liu, Fisher and Ihler 2015, "Probabilistic variational bounds for graphical models".
Once the weights are uneven, the partial worlds are resampled, which is sequential Monte Carlo: Lindsten, Helske and
Vihola 2018, "Graphical model inference: sequential Monte Carlo meets deterministic approximations".
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, totals
from pdecm.common.sample_statistics import effective_count, systematic_sample
from pdecm.runtime.approximate.mini_buckets.blocks import FLOOR, Table
from pdecm.runtime.approximate.mini_buckets.elimination import WeightedMiniBuckets
from pdecm.runtime.approximate.mini_buckets.partition import MiniBucket
from pdecm.runtime.planner.budget import budget_in_force

_UNEVEN = 0.3  # the effective share of the particles at which they are resampled
_WHOLE_IN_SINGLE = 1 << 24  # single precision holds every integer up to this

# In the planner's cells:
_ROW_WORK = 8_000  # for one lookup, however few the particles
_LOOKUP_WORK = 4  # for one particle
_VALUE_WORK = 1.5  # for one particle and each value that it looks up


class Particles(Struct, frozen=True, eq=False):
    """The mean of the weights is an unbiased estimate of Z."""

    values: Table  # [drawn node, particle]: whole numbers, as floats so that BLAS works out cells from them
    log_weights: Floats
    founders: Ints  # the first particle that each descends from
    log_masses: Floats  # of all the worlds that agree with each


class Proposal:
    def __init__(self, tables: WeightedMiniBuckets, wanted: Sequence[int]) -> None:
        self._tables = tables
        self._buckets = tables.partition.with_ancestors(wanted)
        self.rows = {bucket[0].scope[0]: row for row, bucket in enumerate(self._buckets)}
        self._lookups = [[self._lookup(mini) for mini in bucket] for bucket in self._buckets]
        self.widest = max((bucket[0].shape[0] for bucket in self._buckets), default=1)  # values of one node
        self._last_read = np.arange(len(self._buckets))
        for row, lookups in enumerate(self._lookups):
            for parents, _ in lookups:
                self._last_read[parents] = row

    def work(self, count: int) -> float:
        """Of drawing so many at once."""
        sizes = [mini.shape[0] for bucket in self._buckets for mini in bucket]
        return (_ROW_WORK + _LOOKUP_WORK * count) * (1 + len(sizes)) + _VALUE_WORK * count * sum(sizes)

    def draw(self, count: int, rng: np.random.Generator) -> Particles:
        budget = budget_in_force()
        values = np.empty((len(self._buckets), count), np.float32)
        log_weights = np.zeros(count)
        log_masses = np.zeros(count)
        everyone = np.arange(count)
        resamplings: list[tuple[int, Ints]] = []
        for row, bucket in enumerate(self._buckets):
            budget.check()
            logs = self._logs(row, values)
            drawn, peak, total = drawn_values(logs, rng)
            values[row] = drawn
            log_masses += logs.take(drawn * count + everyone)
            if len(bucket) == 1:
                continue
            with np.errstate(divide="ignore"):
                log_weights += np.log(total) + peak
            if log_weights.max() == -np.inf:
                return Particles(np.zeros_like(values), log_weights, everyone, log_weights)
            if (parents := evened(log_weights, rng)) is not None:
                resamplings.append((row, parents))
                live = np.flatnonzero(self._last_read[: row + 1] > row)
                values[live] = values[live].take(parents, axis=1)
                log_masses = log_masses[parents]
        log_z = self._tables.log_z
        return Particles(values, log_z + log_weights, self._trace_back(values, resamplings, count), log_z + log_masses)

    def likeliest(self) -> Ints:
        """For each drawn node in turn, the best value given those before it."""
        values = np.empty((len(self._buckets), 1), np.float32)
        for row in range(len(values)):
            values[row] = self._logs(row, values).argmax(0)
        return values[:, 0].astype(np.int64)

    def _lookup(self, mini: MiniBucket) -> tuple[Ints, Table]:
        """The rows of the rest of its scope, and their strides."""
        strides = np.cumprod([1, *mini.shape[:0:-1]])[-2::-1]
        dtype = np.float32 if mini.cells <= _WHOLE_IN_SINGLE else np.float64
        return np.array([self.rows[node] for node in mini.scope[1:]], np.int64), strides.astype(dtype)

    def _logs(self, row: int, values: Table) -> Table:
        """[value, particle]"""
        first, *others = (
            self._tables.conditional(mini).take((strides @ values[parents]).astype(np.intp), axis=1)
            for mini, (parents, strides) in zip(self._buckets[row], self._lookups[row], strict=True)
        )
        return sum(others, first)

    def _trace_back(self, values: Table, resamplings: list[tuple[int, Ints]], count: int) -> Ints:
        """Put in order the rows that were left out of a resampling, since nothing read them. Returns the founders."""
        ancestors = np.arange(count)
        for place, (row, parents) in reversed(list(enumerate(resamplings))):
            ancestors = parents[ancestors]
            before = resamplings[place - 1][0] if place else -1
            for left in np.flatnonzero((before < self._last_read) & (self._last_read <= row)):
                values[left] = values[left].take(ancestors)
        return ancestors


def drawn_values(logs: Table, rng: np.random.Generator) -> tuple[NDArray[np.int32], Table, Table]:
    """From ln weights along the first axis. Also the largest of them, and the sum of the weights relative to that."""
    peak = np.maximum(logs.max(0), FLOOR)
    bounds = logs - peak
    np.exp(bounds, out=bounds)
    for value in range(1, len(bounds)):  # cumsum is slow along a short axis
        bounds[value] += bounds[value - 1]
    lots = rng.random(peak.shape, np.float32 if logs.dtype == np.float32 else np.float64)
    return (bounds[:-1] <= lots * bounds[-1]).sum(0, dtype=np.int32), peak, bounds[-1]


def evened(log_weights: Floats, rng: np.random.Generator) -> Ints | None:
    """If they are uneven, each is set to their mean, and the particles that are to go on with those are returned."""
    heaviest = log_weights.max()
    weights = np.exp(log_weights - heaviest)
    if effective_count(weights) >= _UNEVEN * len(weights):
        return None
    log_weights[:] = heaviest + math.log(weights.mean())
    return systematic_sample(weights, len(weights), rng)


def by_founder(founders: Ints, log_weights: Floats) -> Floats:
    """The ln of the weight that each of the first particles has handed down. These count as independent draws.

    Chan and Lai 2013, "A general theory of particle filters in hidden Markov models and some applications".
    """
    peak = max(log_weights.max(), FLOOR)
    with np.errstate(divide="ignore"):
        return np.asarray(peak + np.log(totals(founders, np.exp(log_weights - peak), len(founders))))
