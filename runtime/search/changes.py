"""The exact change from each of a batch of moves, found by following it through just the gates that it reaches.

Which gates those are does not depend on the plan, nor on the amounts. So a `Reach` is worked out once, with all the
sorting, and can then be valued at any `Position` by a few gathers and sums.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, Mask, spans, totals
from pdecm.runtime.search.gate_changes import Reads, Stage, stage_of
from pdecm.runtime.search.moves import Moves
from pdecm.runtime.search.wiring import Wiring
from pdecm.runtime.terms.gates import gate_values

_MOST_ENTRIES = 1_000_000  # in one batch of a long list of moves
_FIRST_BATCH = 64
_TAIL_CASE = 100  # entries that take as long as one tail under one move


class Changes(Struct, frozen=True, eq=False):
    """Move `move[i]` adds `amount[i]` to the row `row[i]`. They are sorted by move and row."""

    gains: Floats  # [move]; -inf where the objective has no value
    move: Ints
    row: Ints
    amount: Floats

    def by_move(self, entries: Floats | Mask) -> Floats:
        return totals(self.move, entries.astype(np.float64, copy=False), len(self.gains))


class Position:
    """A plan, with the value of every column and line under it. A plan that is `near` saves work."""

    def __init__(self, wiring: Wiring, counts: Ints, near: Position | None = None) -> None:
        terms = wiring.terms
        self.wiring = wiring
        self.counts = counts
        self.columns = np.zeros(terms.width)
        self.columns[: terms.options] = counts
        self.levels = np.empty(wiring.lines)
        for layer in wiring.layers:
            self.levels[layer.lines] = operands = layer.operands.at(self.columns)
            if layer.tails:
                self.columns[layer.columns] = layer.tails.outputs(self.columns)
            else:
                self.columns[layer.columns] = gate_values(layer.kind, operands, layer.starts, layer.parameter)
        self.over: Floats = terms.rows.at(self.columns) - wiring.leeway  # [row]: above 0 where it is broken
        self.value = wiring.constant + float((wiring.worth * self.columns).sum())
        self.pull: Floats = np.zeros(0)  # [option]: the quadratic couplings times the counts
        if quadratic := wiring.quadratic:
            self.pull = near.pull + quadratic.times(counts - near.counts) if near else quadratic.times(counts)
            self.value += float((self.pull * counts).sum()) / 2

    def after(self, moves: Moves, chosen: Ints) -> Position:
        return Position(self.wiring, moves.made(self.counts, chosen), self)

    @cached_property
    def is_feasible(self) -> bool:
        return bool((self.over <= 0).all())

    def allows(self, changes: Changes) -> Mask:
        """For each move, whether no row is broken after it."""
        before = self.over[changes.row]
        broken = changes.by_move(~(before + changes.amount <= 0)) - changes.by_move(before > 0)
        return np.equal(broken, -np.count_nonzero(self.over > 0))

    def strains(self, changes: Changes, weights: Floats) -> Floats:
        """For each move, what it adds to the weighted sum of the amounts by which rows are broken."""
        before = self.over[changes.row]
        return changes.by_move(weights[changes.row] * (np.maximum(before + changes.amount, 0) - np.maximum(before, 0)))


def in_batches(position: Position, moves: Moves) -> Iterator[tuple[Ints, Changes]]:
    """The changes from any number of moves. One that reaches a tail costs as much as valuing that tail."""
    done = 0
    size = _FIRST_BATCH
    while done < moves.count:
        batch = np.arange(done, min(done + size, moves.count))
        some = moves[batch]
        reach = Reach(position.wiring, some)
        yield batch, reach.changes(position, some.amount)
        done += size
        size = max(1, min(8 * size, size * _MOST_ENTRIES // max(reach.size, 1)))


class Reach:
    """All that a batch of moves can change."""

    def __init__(self, wiring: Wiring, moves: Moves) -> None:
        self._wiring = wiring
        self._count = moves.count
        self._stages: list[Stage] = []
        self._move = moves.move  # of each change in a column: the options first, and then the cases of each stage
        columns = [moves.option]
        waiting = self._readers(moves.option, 0)
        self.size = len(moves.option)
        for layer in wiring.layers:
            is_due = waiting[2] < layer.lines.stop
            if not is_due.any():
                continue
            reads = self._reads(*(each[is_due] for each in waiting))
            stage = stage_of(layer, reads)
            fresh = self._readers(stage.column, len(self._move))
            waiting = tuple(np.concatenate([old[~is_due], new]) for old, new in zip(waiting, fresh, strict=True))
            self._move = np.concatenate([self._move, stage.move])
            self._stages.append(stage)
            columns.append(stage.column)
            self.size += _TAIL_CASE * len(stage.column) if layer.tails else 0
        self._rows = self._reads(*waiting)
        self._row = self._rows.line - wiring.first_row
        self._worth = wiring.worth[np.concatenate(columns)]
        self._options = moves.option
        self._pairs = wiring.quadratic.within(moves) if wiring.quadratic else None

    def changes(self, position: Position, amounts: Ints) -> Changes:
        """The amounts are for the entries of the moves."""
        deltas = np.empty(len(self._move))
        done = len(amounts)
        deltas[:done] = amounts
        with np.errstate(all="ignore"):
            for stage in self._stages:
                outputs = stage.outputs(position.columns, position.levels, deltas)
                deltas[done : done + len(outputs)] = outputs - position.columns[stage.column]
                done += len(outputs)
            parts = self._worth * deltas
            if self._pairs:
                first, second, worth = self._pairs
                slopes = position.pull[self._options] + totals(first, worth * deltas[second], len(amounts))
                parts[: len(amounts)] += slopes * amounts
            gains = totals(self._move, parts, self._count)
            gains[~np.isfinite(gains)] = -np.inf
            return Changes(gains, self._rows.move, self._row, self._rows.shifts(deltas))

    def meetings(self) -> tuple[Ints, Ints]:
        """Each move, beside the column of each gate that it reaches."""
        column = np.concatenate([self._move[:0], *(stage.column for stage in self._stages)])
        return self._move[len(self._move) - len(column) :], column

    def _readers(self, columns: Ints, first: int) -> tuple[NDArray[Any], ...]:
        wiring = self._wiring
        source, entries = spans(wiring.reader_starts[columns], wiring.reader_counts[columns])
        return first + source, wiring.readers.amount[entries], wiring.readers.column[entries]

    def _reads(self, source: Ints, factor: Floats, line: Ints) -> Reads:
        self.size += len(source)
        return Reads.of(source, factor, self._move[source], line, self._wiring.lines)
