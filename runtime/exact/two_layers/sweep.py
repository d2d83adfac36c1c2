"""The causal sweep: one table over the gates' levels so far, into which the causes are taken one at a time.

Its cost is linear in the causes, and exponential only in the gates that are begun but not finished, so negative
findings are free. Quickscore (Heckerman 1989, "A tractable inference algorithm for diagnosing multiple diseases") has
that cost too, but by inclusion and exclusion, which loses digits with each finding. Nothing is subtracted here:
it is elimination on the temporal form of Heckerman (1993), "Causal independence for knowledge acquisition and
inference", with one order for all gates. A cause's step is a Kronecker product, and is applied a few axes at a time.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, split_rows
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.exact.two_layers.layers import TwoLayers
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.structure.maxima import closing_order

_BLOCK = 16  # joint levels of the gates in one matrix
_PASS_WORK = 0.6  # the planner's cells, for one entry of the table in one product with such a matrix
_STEP_WORK = 5_000
_KEPT_CELLS = 10_000_000  # up to which the way back needs no second run of the steps
_LEAST_WEIGHT = 1e-250  # all steps are stochastic, so beside this no underflow can show


class _Cause:
    """`trials` has [value, level] for some axes of a table with these `sizes`."""

    def __init__(self, number: int, prior: Floats, trials: Sequence[tuple[int, Floats]], sizes: Sequence[int]) -> None:
        self._number = number
        self._prior = prior
        self._trials = trials
        self._sizes = sizes
        self.cells = math.prod(sizes)
        fires = np.any([(chances[:, 1:] > 0).any(1) for _, chances in trials], axis=0)
        self._active = np.flatnonzero(fires & (prior > 0)).tolist()
        self._quiet = np.where(fires, 0.0, prior)
        self._blocks = [own for own in _blocks(sizes) if any(axis in own for axis, _ in trials)]
        self.passes = 1 + len(self._active) * len(self._blocks)

    @cached_property
    def _matrices(self) -> list[list[Floats]]:
        """For each value that can set something off, and each block: [levels after, levels before]."""
        found = []
        for value in self._active:
            steps = [np.eye(size) for size in self._sizes]
            for axis, chances in self._trials:
                own = chances[value, : self._sizes[axis]]
                steps[axis] = (np.tri(len(own), k=-1) * own[:, None] + np.diag(np.cumsum(own))) @ steps[axis]
            found.append([reduce(_kronecker, (steps[axis] for axis in block)) for block in self._blocks])
            found[-1][0] = found[-1][0] * self._prior[value]
        return found

    def forward(self, table: Floats) -> Floats:
        total: Floats = table * self._quiet.sum()
        for matrices in self._matrices:
            total += self._applied(table, matrices)
        return total

    def backward(self, table: Floats, later: Floats, counts: Floats) -> Floats:
        counts[self._number] = self._quiet * (table @ later)
        total: Floats = later * self._quiet.sum()
        for value, matrices in zip(self._active, self._matrices, strict=True):
            part = self._applied(later, [matrix.T for matrix in matrices])
            counts[self._number, value] = table @ part
            total += part
        return total

    def _applied(self, table: Floats, matrices: Sequence[Floats]) -> Floats:
        for block, matrix in zip(self._blocks, matrices, strict=True):
            if (after := math.prod(self._sizes[block.stop :])) == 1:
                table = table.reshape(-1, len(matrix)) @ matrix.T
            else:
                table = matrix @ table.reshape(-1, len(matrix), after)
        return table.ravel()


class _Begin:
    """A gate's axis, put first. The causes that reach no other gate are taken in on that axis alone."""

    passes = 1

    def __init__(self, levels: int, causes: Sequence[_Cause], cells: int) -> None:
        self._causes = causes
        self._lowest = np.eye(levels)[0]
        self.cells = cells * levels

    @cached_property
    def _tables(self) -> list[Floats]:
        return _forward(self._causes, self._lowest)

    def forward(self, table: Floats) -> Floats:
        return np.outer(self._tables[-1], table).ravel()

    def backward(self, table: Floats, later: Floats, counts: Floats) -> Floats:
        later = later.reshape(len(self._lowest), -1)
        _backward(self._causes, self._tables, later @ table, counts)
        return np.asarray(self._tables[-1] @ later)


class _Finish:
    passes = 1

    def __init__(self, weights: Floats, axis: int, sizes: Sequence[int]) -> None:
        self._weights = weights
        self._after = math.prod(sizes[axis + 1 :])
        self.cells = math.prod(sizes)

    def forward(self, table: Floats) -> Floats:
        return np.asarray(
            np.einsum("l,ila->ia", self._weights, table.reshape(-1, len(self._weights), self._after))
        ).ravel()

    def backward(self, table: Floats, later: Floats, counts: Floats) -> Floats:
        return np.asarray(later.reshape(-1, 1, self._after) * self._weights[:, None]).ravel()


_Step = _Cause | _Begin | _Finish


class Sweep:
    """Raises LimitError if too many gates would be open at once."""

    def __init__(self, layers: TwoLayers, needs_marginals: bool) -> None:
        self._layers = layers
        self._needs_marginals = needs_marginals
        sums = np.logaddexp.reduce(layers.priors, axis=1)
        self._priors = np.exp(layers.priors - np.where(np.isfinite(sums), sums, 0)[:, None])
        self._log_scale = layers.constant + float(sums.sum()) + sum(float(own.max()) for own in layers.gates)
        self._steps = self._planned()
        cells = np.array([step.cells for step in self._steps], np.float64)
        held = max(_KEPT_CELLS, math.sqrt(cells.sum() * cells.max(initial=0)))
        self._starts = np.flatnonzero(np.diff(np.cumsum(cells) // held, prepend=-1)).tolist()
        runs = 1 + needs_marginals * min(len(self._starts), 2)
        work = _PASS_WORK * float(cells @ [step.passes for step in self._steps]) + _STEP_WORK * len(layers.sources)
        memory = needs_marginals * min(2 * held, cells.sum()) + 5 * cells.max(initial=0)
        self.cost = Cost(runs * work, 8 * (memory + _BLOCK**2 * sum(step.passes for step in self._steps)))

    def run(self) -> tuple[float, Floats]:
        """ln Z; and the posterior of each cause, if that is needed."""
        parts = [self._steps[start:stop] for start, stop in zip(self._starts, [*self._starts[1:], None], strict=False)]
        marks = [np.ones(1)]
        tables = marks
        for part in parts:
            if self._needs_marginals:
                del tables
                tables = _forward(part, marks[-1])
                marks.append(tables[-1])
            else:
                marks = [reduce(lambda table, step: _forward([step], table)[-1], part, marks[-1])]
        if self._log_scale == -np.inf:
            return -np.inf, self._priors
        if (weight := float(marks.pop()[0])) < _LEAST_WEIGHT:
            raise LimitError.at(None, "the findings are too unlikely for plain floats, or impossible")
        counts = self._priors * weight
        later = np.ones(1)
        for part in reversed(parts) if self._needs_marginals else ():
            start = marks.pop()
            later = _backward(part, tables or _forward(part, start), later, counts)
            tables = []
        return self._log_scale + math.log(weight), counts / weight

    def _planned(self) -> list[_Step]:
        layers = self._layers
        count = len(layers.gates)
        levels = [len(weights) for weights in layers.gates]
        shared: list[Ints] = []
        own: list[list[_Cause]] = [[] for _ in range(count)]
        for trials in split_rows([layers.sources], len(layers.sources)) if count else ():
            if (layers.targets[trials] == (gate := layers.targets[trials[0]])).all():
                own[gate].append(self._cause(trials, [gate], levels))
            else:
                shared.append(trials)
        order = closing_order([layers.targets[trials] for trials in shared], count)
        places = np.argsort(order)
        due: list[list[Ints]] = [[] for _ in range(count)]
        for trials in sorted(shared, key=lambda trials: places[layers.targets[trials]].max()):
            due[places[layers.targets[trials]].min()].append(trials)

        steps: list[_Step] = []
        begun: list[int] = []

        def begin(gates: Sequence[int]) -> None:
            for gate in gates:
                if gate not in begun:
                    steps.append(_Begin(levels[gate], own[gate], math.prod(levels[other] for other in begun)))
                    begun.insert(0, gate)
                    if steps[-1].cells > limits.STEP_CELLS:
                        raise LimitError.at(None, f"the causes tie {len(begun)} positive findings or more together")

        for gate, causes in zip(order, due, strict=True):
            begin([gate])
            for trials in causes:
                begin(layers.targets[trials].tolist())
                steps.append(self._cause(trials, begun, levels))
            weights = np.exp(layers.gates[gate] - layers.gates[gate].max())
            steps.append(_Finish(weights, begun.index(gate), [levels[other] for other in begun]))
            begun.remove(gate)
        return steps

    def _cause(self, trials: Ints, gates: list[int], levels: Sequence[int]) -> _Cause:
        layers = self._layers
        number = int(layers.sources[trials[0]])
        own = list(zip(map(gates.index, layers.targets[trials].tolist()), layers.chances[trials], strict=True))
        return _Cause(number, self._priors[number], own, [levels[gate] for gate in gates])


def _forward(steps: Sequence[_Step], table: Floats) -> list[Floats]:
    """The table before each step, and after the last."""
    tables = [table]
    for step in steps:
        budget_in_force().check()
        tables.append(step.forward(tables[-1]))
    return tables


def _backward(steps: Sequence[_Step], tables: Sequence[Floats], later: Floats, counts: Floats) -> Floats:
    """`later` is the weight of all that follows, given each cell. Fills in the causes' rows of `counts`."""
    for step, table in zip(reversed(steps), tables[-2::-1], strict=False):
        budget_in_force().check()
        later = step.backward(table, later, counts)
    return later


def _blocks(sizes: Sequence[int]) -> list[range]:
    """Runs of axes with few joint levels, from the last back."""
    found = []
    stop = len(sizes)
    cells = 1
    for axis in reversed(range(stop)):
        if (cells := cells * sizes[axis]) > _BLOCK and axis + 1 < stop:
            found.append(range(axis + 1, stop))
            stop, cells = axis + 1, sizes[axis]
    return [*found, range(stop)]


def _kronecker(left: Floats, right: Floats) -> Floats:
    """As `np.kron`, at a tenth of its overhead."""
    return (left[:, None, :, None] * right[:, None]).reshape(len(left) * len(right), -1)
