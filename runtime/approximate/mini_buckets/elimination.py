"""Weighted mini-bucket elimination: an upper bound on ln Z, by Hölder's inequality.

The mini-buckets of a node have weights w that add up to 1, and each sends w ln sum exp(table / w). Moving ln weight
between them, as a function of that node, leaves the model as it is. The bound is least where they agree on the node's
marginal (moment matching) and on its entropy. Liu and Ihler 2011, "Bounding the partition function using Hölder's
inequality". With maxima for the sums, it bounds the best world: Ihler, Flerova, Dechter and Otten 2012, "Join-graph
based cost-shifting schemes".
"""

import math
from typing import Any

import numpy as np

from pdecm.runtime.approximate.mini_buckets.blocks import FLOOR, Table, add_into, maximised_onto, summed_onto
from pdecm.runtime.approximate.mini_buckets.partition import MiniBucket, Partition
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.planner.budget import Budget, budget_in_force
from pdecm.runtime.planner.solver import Cost

_SINGLE_SPAN = 200  # of a table's ln weights, up to which single precision serves
_ROUNDINGS = 8  # of one cell on its way through a mini-bucket, besides one for each input
_LEAST_BELIEF = 1e-7  # so that a shift is finite
_LEAST_WEIGHT = 0.02
_WEIGHT_STEP = 4.0
_BACKING_OFF = 4  # by which steps shrink after one that went too far
_MOST_ROUNDS = 16
_SLIGHT = 0.05  # a fall of the bound that is not worth another round

# In the planner's cells, for one pass up and down:
_CELL_WORK = 4
_MINI_BUCKET_WORK = 30_000
_CELL_BYTES = 20  # with the messages, in double precision


def pass_cost(buckets: list[list[MiniBucket]], growth: int = 1) -> Cost:
    """With `growth`, a guess at what it would be with tables so many times as large. Exact ones would stay."""
    cells = [mini.cells * (1 if mini.is_exact else growth) for bucket in buckets for mini in bucket]
    return Cost(_MINI_BUCKET_WORK * len(cells) + _CELL_WORK * sum(cells), _CELL_BYTES * sum(cells))


def precision_for(network: Network) -> type[np.floating[Any]]:
    """Single precision is several times as fast."""
    spans = (_span(table - max(table.max(), FLOOR)) for table in network.tables if table.size > 1)
    return np.float32 if max(spans, default=0) <= _SINGLE_SPAN else np.float64


class _State:
    """Of one mini-bucket. Tables are [value of its node, cell of the rest of its scope]."""

    conditional: Table  # its table less its message: w times the ln of a distribution of its node
    message: Table  # less its largest entry, which is `offset`
    offset: float
    slack: float  # how far rounding may have moved the bound

    def __init__(self, size: int, weight: float) -> None:
        self.weight = weight
        self.shift = np.zeros(size)
        self.outside: Table | None = None  # added to its table, gives w times the ln of its belief
        self.entropy = 0.0  # of its node, given the rest of its scope


class WeightedMiniBuckets:
    """A world's ln weight is `log_z` plus its entries in all the conditionals. `upper` allows for rounding too."""

    def __init__(self, network: Network, partition: Partition, maximise: bool = False) -> None:
        self.partition = partition
        self._network = network
        self._maximise = maximise
        self._peaks = [float(table.max()) for table in network.tables]
        self.dtype = precision_for(network)
        self._states = {mini: _State(mini.shape[0], 1 / len(bucket)) for bucket in partition.buckets for mini in bucket}
        self._inexact = [bucket for bucket in partition.buckets if not bucket[0].is_exact]
        self._inputs = {mini: [self._aligned(number, mini) for number in mini.tables] for mini in self._states}
        self._step = 1.0
        self.work = pass_cost(partition.buckets).work  # that has been done
        self.upper = math.inf
        self._forward(partition.buckets)

    def conditional(self, mini: MiniBucket) -> Table:
        return self._states[mini].conditional

    def tighten(self, work: float, budget: Budget) -> None:
        """By rounds in which the mini-buckets are matched on their beliefs about the whole network."""
        round_work = pass_cost(self._inexact).work
        last = self.work + work
        for _ in range(_MOST_ROUNDS if self._inexact else 0):
            if self.work >= last or self.log_z == -math.inf or budget.expired:
                break
            before = self.log_z
            kept = [(state, state.shift, state.weight) for state in self._states.values()]
            self._backward()
            self._forward(self._inexact)
            self.work += round_work
            if abs(self.log_z - before) < _SLIGHT:
                break
            if self.log_z > before:  # many buckets have moved the same belief at once
                for state, shift, weight in kept:
                    state.shift = shift
                    state.weight = weight
                self._forward(self._inexact, matches=False)
                self.work += round_work / 2
                self._step /= _BACKING_OFF

    def _aligned(self, number: int, mini: MiniBucket) -> tuple[Table, tuple[bool, ...]]:
        scope = self._network.scopes[number]
        table = self._network.tables[number] - max(self._peaks[number], FLOOR)
        axes = [scope.index(node) for node in mini.scope if node in scope]
        return np.ascontiguousarray(table.transpose(axes), self.dtype), _present(scope, mini)

    def _forward(self, buckets: list[list[MiniBucket]], matches: bool = True) -> None:
        budget = budget_in_force()
        for bucket in buckets:
            budget.check()
            states = [self._states[mini] for mini in bucket]
            tables = [self._product(mini) for mini in bucket]
            if len(bucket) > 1:
                if matches:
                    self._match(states, tables)
                for state, table in zip(states, tables, strict=True):
                    table += state.shift.astype(self.dtype)[:, None]
            for mini, state, table in zip(bucket, states, tables, strict=True):
                self._eliminate(state, table, len(mini.tables) + len(mini.children))
        terms = [*self._peaks, *(state.offset for state in self._states.values())]
        self.log_z = math.fsum(terms)
        self.slack = sum(state.slack for state in self._states.values())
        if self.log_z > -math.inf:
            self.slack += _ROUNDINGS * math.ulp(sum(map(abs, terms)))
        self.upper = min(self.upper, self.log_z + self.slack)

    def _product(self, mini: MiniBucket) -> Table:
        total = np.zeros(mini.shape, self.dtype)
        for table, present in self._inputs[mini]:
            add_into(total, table, present)
        for child in mini.children:
            add_into(total, self._states[child].message, _present(child.scope[1:], mini))
        return total.reshape(mini.shape[0], -1)

    def _match(self, states: list[_State], tables: list[Table]) -> None:
        beliefs = np.array([self._log_marginal(*each) for each in zip(states, tables, strict=True)], np.float64)
        weights = np.array([state.weight for state in states])
        steps = self._step * weights[:, None] * (weights @ beliefs - beliefs)
        entropies = np.array([state.entropy for state in states])
        slopes = weights * (entropies - weights @ entropies)
        weights = np.maximum(weights * np.exp(-_WEIGHT_STEP * self._step * slopes), _LEAST_WEIGHT)
        for state, step, weight in zip(states, steps, weights / weights.sum(), strict=True):
            state.shift = state.shift + step
            state.weight = float(weight)

    def _log_marginal(self, state: _State, table: Table) -> Table:
        """Of the mini-bucket's node, but for a constant."""
        logs = table + state.shift.astype(self.dtype)[:, None]
        if state.outside is not None:
            logs += state.outside
        logs -= max(logs.max(), FLOOR)
        logs /= state.weight
        if self._maximise:
            return np.asarray(np.maximum(logs.max(1), -_SINGLE_SPAN))
        totals = np.exp(logs, out=logs).sum(1)
        return np.asarray(np.log(totals / max(totals.sum(), 1) + _LEAST_BELIEF))

    def _eliminate(self, state: _State, table: Table, inputs: int) -> None:
        message = table.max(0)
        table -= np.maximum(message, FLOOR)
        if not self._maximise:
            powers = table / state.weight
            gain = np.exp(powers, out=powers).sum(0)
            np.log(np.maximum(gain, 1, out=gain), out=gain)  # it is less only where no value is possible
            gain *= state.weight
            table -= gain
            message += gain
        state.conditional = table
        state.offset = float(message.max())
        message -= max(state.offset, FLOOR)
        state.message = message
        state.outside = None
        # Inputs are at most 0, so none that matters is larger than the sum that it is part of.
        largest = _span(message) + abs(max(state.offset, FLOOR)) + 2 * np.abs(state.shift).max() + math.log(len(table))
        state.slack = float((inputs + _ROUNDINGS) * np.finfo(self.dtype).epsneg * (1 + largest))

    def _backward(self) -> None:
        budget = budget_in_force()
        given: dict[MiniBucket, Table] = {}  # the belief about the rest of each scope; of maxima, its logarithm
        for bucket in reversed(self._inexact):
            budget.check()
            for mini in bucket:
                rest = given.pop(mini, np.full(1, 0 if self._maximise else 1, self.dtype))
                belief = self._belief(self._states[mini], rest, len(bucket) > 1).reshape(mini.shape)
                for child in mini.children:
                    if not child.is_exact:
                        onto = maximised_onto if self._maximise else summed_onto
                        given[child] = onto(belief, _present(child.scope[1:], mini))

    def _belief(self, state: _State, rest: Table, is_split: bool) -> Table:
        """It also notes what the next matching needs."""
        logs = state.conditional / state.weight
        if is_split:
            with np.errstate(divide="ignore"):
                log_rest = rest if self._maximise else np.log(rest)
            state.outside = state.weight * log_rest - np.maximum(state.message, FLOOR)
        if self._maximise:
            return np.asarray(logs + rest)
        belief: Table = np.exp(logs)
        belief *= rest
        if is_split:
            state.entropy = -float(np.vdot(belief, np.maximum(logs, FLOOR)))
        return belief


def _present(scope: tuple[int, ...], mini: MiniBucket) -> tuple[bool, ...]:
    return tuple(node in scope for node in mini.scope)


def _span(table: Table) -> float:
    """Of the entries that are finite, where the largest is 0."""
    least = table.min()
    return -float(least if least > -np.inf else np.where(table > -np.inf, table, 0).min())
