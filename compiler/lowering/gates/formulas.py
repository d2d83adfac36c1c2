"""The tables of a noisy gate that is written as a formula. rewriting/noisy_gates.py finds its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, joined, totals
from pdecm.compiler.ir.entries import ROUNDING
from pdecm.compiler.ir.evaluate import compute
from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.compiler.lifting import memory
from pdecm.compiler.lowering.gates.trials import ChildTable, Gates, TrialTable, with_leaks
from pdecm.compiler.lowering.tabulation import RowBatch, Tabulator
from pdecm.compiler.rewriting.noisy_gates import Gate, Trials
from pdecm.grammar.diagnostics import ModelError

# For some values that a `prob` might have: its rows in batches, each with those values, and their tables of ln chances.
Conditionals = Callable[[Prob, Sequence[Term], Rows], Iterator[tuple[RowBatch, list[Floats], list[Floats]]]]


class _Unsuited(Exception):
    """The formula has the form of a gate, but not its numbers."""


class FormulaGates:
    def __init__(self, prob: Prob, gate: Gate, tabulator: Tabulator, conditionals: Conditionals) -> None:
        self._prob = prob
        self._gate = gate
        self._tabulator = tabulator
        self._variables = tabulator.variables
        self._conditionals = conditionals
        self._products = len(gate.marks)

    def on(self, rows: Rows, is_wanted: Callable[[Ints, Floats], Mask]) -> Gates | None:
        """`is_wanted` picks rows by their child's value and their number of trials. The others get no tables.

        None if the numbers are no chances. A whole table then tells whether that is an error.
        """
        seen = self._tabulator.known[self._variables.locate(self._prob.child, rows)]
        try:
            spread = [self._spread(trials, rows) for trials in self._gate.trials]
            sizes = np.sum([totals(owners, own.counts, len(rows)) for own, owners in spread], axis=0)
            if not (wanted := is_wanted(seen, sizes)).any():
                return None
            tables = [
                table
                for trials, (own, owners) in zip(self._gate.trials, spread, strict=True)
                for table in self._tables(trials, own.take(wanted[owners]), owners[wanted[owners]])
            ]
            places = self._sort_levels(tables)
            leaks, tables = self._without_constants(tables, len(rows))
            at = np.flatnonzero(np.bincount(joined(table.owners for table in tables)))
            children = list(self._children(rows, at, places, leaks))
        except (_Unsuited, ModelError):
            return None
        return Gates(self._prob.span, seen, rows.counts, *self._variables.row_slots(rows), tables, children)

    def _spread(self, trials: Trials, rows: Rows) -> tuple[Rows, Ints]:
        """The trials' groundings, and the row of each."""
        found = []
        for levels in trials.ranges:
            own, owners = Rows(rows.positions, np.ones(len(rows))), np.arange(len(rows))
            for level in levels:
                own, kept = self._variables.grounder.extend(own, level.bound, level.where, level.span, [level.body])
                owners = owners[kept]
            found.append((own, owners))
        first, *others = ([owners, *own.positions.values()] for own, owners in found)
        if not all(all(map(np.array_equal, first, other)) for other in others):
            raise _Unsuited
        return found[0]

    def _tables(self, trials: Trials, rows: Rows, owners: Ints) -> Iterator[TrialTable]:
        span = self._prob.span
        self._variables.grounder.require_memory(len(rows) * self._products * memory.TERM_BYTES, span)
        plates, ranks = self._variables.row_slots(rows)
        for batch in self._tabulator.batches([term for _, term, _ in trials.parts], rows, span):
            at = batch.rows
            below = np.zeros((len(at), *batch.shape, self._products))
            for number, term, is_logarithm in trials.parts:
                values = batch.table(compute(term, batch.scope))
                with np.errstate(all="ignore"):
                    below[..., number] += values if is_logarithm else np.log(values)
            if not (below <= ROUNDING).all():
                raise _Unsuited
            below = np.minimum(below, 0)
            yield TrialTable(owners[at], rows.counts[at], below, batch.nodes, batch.ranks, plates[at], ranks[at])

    def _sort_levels(self, tables: Sequence[TrialTable]) -> Ints:
        """Puts the products of the tables in order, from the least up. Returns the place of each."""
        if (count := self._products) == 1:
            return np.zeros(1, np.int64)
        sizes = sum((np.exp(table.below).reshape(-1, count).sum(0) for table in tables), np.zeros(count))
        order = np.argsort(sizes, kind="stable")
        for table in tables:
            below = table.below[..., order]
            table.below[...] = np.maximum.accumulate(below, axis=-1)
            if (table.below > below + ROUNDING).any():
                raise _Unsuited
        return np.argsort(order)

    def _without_constants(self, tables: Sequence[TrialTable], count: int) -> tuple[Floats, list[TrialTable]]:
        """The trials that no unknown cause bears on make one leak for each row."""
        leaks = np.zeros((count, self._products))
        varying = []
        for table in tables:
            cells = table.below.reshape(len(table.owners), -1, self._products)
            is_constant = (cells == cells[:, :1]).all((1, 2))
            np.add.at(leaks, table.owners[is_constant], cells[is_constant, 0] * table.copies[is_constant, None])
            if not is_constant.all():
                varying.append(table.take(~is_constant))
        return leaks, varying

    def _children(self, rows: Rows, at: Ints, places: Ints, leaks: Floats) -> Iterator[ChildTable]:
        """Given the highest trial, each product is 1 or 0: whether that is at or below its level."""
        values = [self._gate.value_with((places >= level).astype(float).tolist()) for level in range(len(places) + 1)]
        for batch, chances, tables in self._conditionals(self._prob, values, rows.take(at)):
            if self._prob.child.variable.range.kind != "truth":
                first, *others = (batch.table(each).sum(-1) for each in chances)
                if any((np.abs(other - first) > ROUNDING).any() for other in others):
                    raise _Unsuited  # to rescale such a list is not linear
            own = at[batch.rows]
            logs = with_leaks(np.stack(np.broadcast_arrays(*tables), 1), leaks[own])
            yield ChildTable(own, logs, batch.nodes, batch.ranks)
