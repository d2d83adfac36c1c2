"""A computation that is recorded on shapes first, and run later, forwards and then backwards.

Forwards, each table holds ln weights and, where utilities are carried, the expected utility given each cell.
Backwards, it gets the derivative of ln Z: how many of its groundings are expected to be in each cell. That is a
marginal where steps sum, and a most probable world where they maximise. Darwiche (2003), "A differential approach to
inference in Bayesian networks".
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.solver import Cost

_PEEKABLE = 2_000_000  # cells that planning may compute, to see zeros and symmetries
_CELL_BYTES = 8
_TABLE_BYTES = 1_500  # of the Python objects of one table
_TABLE_WORK = 6_000  # cells that take as long as Python does to run one table


class LazyTable:
    """An array [row, value of each node...] that is not computed yet."""

    weight: Floats
    utility: Floats | None = None
    expected: Floats | None = None
    is_uniform = False  # one row in memory serves all
    index_cells = 0  # of the arrays that say which cells it reads
    slowness = 1.5  # the time of a unit of its `work`, in the planner's cells
    constant = 0.0  # a part of ln Z that this step took out, to keep the rest small

    def __init__(self, shape: Sequence[int], inputs: Sequence[LazyTable], work: float | None = None) -> None:
        self.shape = tuple(shape)
        self.inputs = tuple(inputs)
        self.cells = math.prod(self.shape)
        self.work = self.cells if work is None else work
        self.is_probed: bool = any(table.is_probed for table in inputs)
        self.has_utility: bool = any(table.has_utility for table in inputs)
        self.ripple: float = max([table.ripple for table in inputs], default=0.0)  # see Convolution
        self.is_done = False

    @property
    def scratch(self) -> float:
        """The cells of the temporary arrays at the peak of its own step, in either direction."""
        return self.cells + self.cells_read

    @property
    def cells_read(self) -> float:
        return sum(table.cells for table in self.inputs)

    def forward(self) -> None:
        raise NotImplementedError

    def backward(self, expected: Floats) -> None:
        raise NotImplementedError

    def receive(self, expected: Floats, rows: Ints | int | slice = slice(None)) -> None:
        if self.expected is None:
            self.expected = np.zeros(self.shape)
        self.expected[rows] += expected


class Given(LazyTable):
    def __init__(self, count: int, weight: Floats, utility: Floats | None = None, is_probe: bool = False) -> None:
        super().__init__((count, *weight.shape[1:]), (), 0)
        self.weight = np.broadcast_to(weight, self.shape)
        self.utility = None if utility is None else np.broadcast_to(utility, self.shape)
        self.is_uniform = len(weight) == 1 and (utility is None or len(utility) == 1)
        self.is_probed = is_probe
        self.has_utility = utility is not None
        self.is_done = True


class Step(Struct):
    rule: str
    node: int  # one of those that it acts on
    count: int  # how many it acts on
    cells: float = 0


class TooCostly(Exception):
    """`memory` is the bytes that were needed, where it is those that ran out."""

    def __init__(self, node: int, cells: float, memory: float | None = None) -> None:
        super().__init__(node, cells)
        self.node = node
        self.cells = cells
        self.memory = memory


def step_cells() -> float:
    """The most cells in the result of one step. It grows with --memory-limit."""
    return limits.STEP_CELLS * max(1.0, budget_in_force().memory / limits.WORKING_BYTES)


T = TypeVar("T", bound=LazyTable)


class Tape:
    def __init__(self, work: float, held_bytes: int = 0) -> None:
        """`held_bytes` of the memory limit are taken already."""
        self.tables: list[LazyTable] = []
        self.steps: list[Step] = []
        self.work_left = work
        self._budget = budget_in_force()
        self._most_cells = step_cells()
        self._memory = self._budget.memory - held_bytes
        self._visited = 0.0
        self._stored = 0.0
        self._scratch = 0.0
        self._last_read: dict[LazyTable, int] = {}  # of each probed table, by which step
        self._peak = 0.0  # the most scratch of any step
        self._peak_step = 0
        self._waiting = 0.0  # cells of probed tables that no step has read: backwards, their counts wait here

    @property
    def cost(self) -> Cost:
        """Of one run forwards, and backwards to any probe."""
        return Cost(self._visited, self._bytes())

    @property
    def cells_left(self) -> float:
        """That the memory limit still allows."""
        return (self._memory - self._bytes()) / _CELL_BYTES

    def begin(self, rule: str, node: int, count: int = 1) -> None:
        self.steps.append(Step(rule, int(node), count))

    def add(self, table: T) -> T:
        self._budget.check()
        self.work_left -= table.work
        if table.cells > self._most_cells or self.work_left < 0:
            raise TooCostly(self._node, max(table.cells, table.work, self._stored))
        passes = 1 + table.has_utility + table.is_probed
        self._visited += passes * (table.slowness * table.work + _TABLE_WORK)
        self.tables.append(table)
        if self.steps:
            self.steps[-1].cells += table.work
        kept: float = table.cells * (1 + table.has_utility) + table.index_cells
        if table.is_probed:
            self._waiting += table.cells
        if (scratch := table.scratch * (1 + table.has_utility) + self._waiting) > self._peak:
            self._peak, self._peak_step = scratch, len(self.tables)
        for source in table.inputs:
            if source.is_probed:
                kept += self._note_read(source)
        self.reserve(kept, self._peak)
        return table

    def _note_read(self, source: LazyTable) -> float:
        """Backwards, a table's counts are held from its last reader on. Returns the cells that are held for good."""
        before = self._last_read.get(source)
        self._last_read[source] = len(self.tables)
        if isinstance(source, Given):
            return source.cells if before is None else 0  # a probe's counts are the answer
        if before is None:
            self._waiting -= source.cells
        elif before < self._peak_step:
            self._peak += source.cells
        return 0

    def reserve(self, kept: float = 0, scratch: float = 0) -> None:
        """Count cells that are held from now on, and some that are held for a moment. Ask before making them."""
        self._stored += kept
        self._scratch = max(self._scratch, scratch)
        if self._bytes() > self._memory:
            raise TooCostly(self._node, self._stored, self._bytes())

    def forget(self) -> None:
        """Let go of all that was computed."""
        for table in self.tables:
            if table.is_done:
                del table.weight
                table.utility = None
                table.is_done = False

    @property
    def _node(self) -> int:
        return self.steps[-1].node if self.steps else -1

    def _bytes(self) -> float:
        return _CELL_BYTES * (self._stored + self._scratch) + _TABLE_BYTES * len(self.tables)

    def peek(self, table: LazyTable) -> Floats | None:
        """A table's weights while still planning, if they are cheap."""
        if table.is_done:
            return table.weight
        needed = set()
        pending = [table]
        while pending:
            if not (current := pending.pop()).is_done and current not in needed:
                needed.add(current)
                pending.extend(current.inputs)
        if sum(each.work for each in needed) > _PEEKABLE:
            return None
        self._compute([each for each in self.tables if each in needed])
        return table.weight

    def forward(self) -> float:
        """Compute all; returns the part of ln Z that was taken out on the way."""
        self._compute(self.tables)
        return math.fsum(table.constant for table in self.tables)

    def backward(self, root: LazyTable) -> None:
        budget = budget_in_force()
        root.receive(np.ones(root.shape))
        with np.errstate(all="ignore"):
            for table in reversed(self.tables):
                if table.is_probed and table.expected is not None:
                    budget.check()
                    table.backward(table.expected)
                table.expected = None

    @staticmethod
    def _compute(tables: Sequence[LazyTable]) -> None:
        budget = budget_in_force()
        with np.errstate(all="ignore"):
            for table in tables:
                if not table.is_done:
                    budget.check()
                    table.forward()
                    table.is_done = True


def finite(values: Floats) -> Floats:
    """With 0 for -inf: a shift that leaves an impossible slice impossible."""
    return np.where(values > -np.inf, values, 0.0)


def log_sum(logs: Floats, axes: int | tuple[int, ...] = -1) -> Floats:
    peak = finite(logs.max(axes, keepdims=True))
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(logs - peak).sum(axes)) + peak.squeeze(axes))


def ratio(top: Floats, bottom: Floats) -> Floats:
    """With 0 where both are."""
    return top / np.where(bottom > 0, bottom, 1.0)
