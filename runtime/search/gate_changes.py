"""What each kind of gate comes to under each move of a batch, given the changes in the columns before it."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, row_ids, run_lengths, run_starts, totals
from pdecm.runtime.search.wiring import Layer
from pdecm.runtime.terms.cvar import Cvars, batches_of
from pdecm.runtime.terms.gates import Kind, function_value
from pdecm.runtime.terms.sums import Variants
from pdecm.runtime.terms.tails import Tails


class Reads(Struct, frozen=True, eq=False):
    """How some lines change. Each *slot* is one line under one move; they are sorted by move and line."""

    source: Ints  # [read]: among the changes in columns
    factor: Floats  # [read]
    slot: Ints  # [read]
    move: Ints  # [slot]
    line: Ints  # [slot]

    @staticmethod
    def of(source: Ints, factor: Floats, move: Ints, line: Ints, lines: int) -> Reads:
        key = move * lines + line
        order = key.argsort(kind="stable")
        key = key[order]
        is_first = np.ones(len(key), bool)
        is_first[1:] = key[1:] != key[:-1]
        firsts = order[is_first]
        return Reads(source[order], factor[order], is_first.cumsum() - 1, move[firsts], line[firsts])

    def shifts(self, deltas: Floats) -> Floats:
        products = self.factor * deltas[self.source]
        return products if len(self.slot) == len(self.line) else totals(self.slot, products, len(self.line))


class GateStage:
    """The gates of a layer that the moves reach. Each *case* is one gate under one move."""

    def __init__(self, layer: Layer, reads: Reads) -> None:
        self._layer = layer
        self._reads = reads
        gate = layer.owners[reads.line - layer.first_line]
        self.move = reads.move
        if layer.kind in (Kind.PRODUCT, Kind.MAXIMUM):
            self._starts = run_starts(reads.move * len(layer.owners) + gate)
            self._case = np.repeat(np.arange(len(self._starts)), run_lengths(self._starts, len(gate)))
            self.move = reads.move[self._starts]
            gate = gate[self._starts]
        self._gate = gate
        self.column = layer.columns[gate]

    def outputs(self, columns: Floats, levels: Floats, deltas: Floats) -> Floats:
        """Of each case."""
        layer = self._layer
        line = self._reads.line
        operands = levels[line] + self._reads.shifts(deltas)
        match layer.kind:
            case Kind.CONJUNCTION:
                return (operands < 0.5).astype(np.float64)
            case Kind.PRODUCT:
                factors = levels[layer.lines].reshape(-1, 2)[self._gate]
                factors[self._case, (line - layer.first_line) & 1] = operands
                return factors[:, 0] * factors[:, 1]
            case Kind.MAXIMUM:
                highest = self._highest_untouched(levels[layer.lines])
                np.maximum.at(highest, self._case, operands)
                return highest
        return function_value(layer.kind, operands, layer.parameter[self._gate] if layer.kind is Kind.POWER else 0.0)

    def _highest_untouched(self, levels: Floats) -> Floats:
        """Each case goes down its gate's operands from the highest, for as long as its move touches them."""
        owners = self._layer.owners
        starts = self._layer.starts
        operand = self._reads.line - self._layer.first_line
        levels = levels.copy()
        found = np.empty(len(self._gate))
        is_open = np.ones(len(self._gate), bool)
        while is_open.any():
            tops = np.maximum.reduceat(levels, starts)
            found[is_open] = tops[self._gate[is_open]]
            is_top = (levels == tops[owners]) & (levels > -np.inf)
            ties = np.bincount(owners[is_top], minlength=len(starts))[self._gate]
            is_open &= (ties > 0) & (np.bincount(self._case[is_top[operand]], minlength=len(ties)) == ties)
            levels[is_top] = -np.inf
        return found


class TailStage:
    """The tails of a layer that the moves reach. Its operands are their shifts, and then their summands' copies."""

    def __init__(self, layer: Layer, tails: Tails, reads: Reads) -> None:
        self._layer = layer
        self._tails = tails
        self._reads = reads
        operands = reads.line - layer.first_line
        self._case, firsts = row_ids([reads.move, layer.owners[operands]], len(operands))
        self.move = reads.move[firsts]
        self._tail = layer.owners[operands[firsts]]
        self.column = layer.columns[self._tail]
        self._is_shift = operands < len(layer.columns)
        drawn = np.flatnonzero(~self._is_shift)
        self._drawn = drawn[np.argsort(self._case[drawn], kind="stable")]
        self._summands = operands[self._drawn] - len(layer.columns)

    def outputs(self, columns: Floats, levels: Floats, deltas: Floats) -> Floats:
        """Of each case."""
        changes = self._reads.shifts(deltas)
        sums = self._tails.sums(columns)
        shifts = levels[self._layer.lines][self._tail] + totals(self._case, changes * self._is_shift, len(self._tail))
        # A search may weigh a move that takes more members than there are, though it never makes one.
        extra = np.maximum(changes[self._drawn], -sums.copies[self._summands])
        variants = Variants(self._tail, shifts, self._case[self._drawn], self._summands, extra)
        return sums.means_of(variants, self._tails.heights)


class CvarStage:
    """The `cvar`s of a layer that the moves reach. A move shifts the quantile, so each case is valued afresh."""

    def __init__(self, layer: Layer, cvars: Cvars, reads: Reads) -> None:
        self._layer = layer
        self._cvars = cvars
        self._reads = reads
        operands = reads.line - layer.first_line
        case, firsts = row_ids([reads.move, layer.owners[operands]], len(operands))
        self.move = reads.move[firsts]
        self._gate = layer.owners[operands[firsts]]
        self.column = layer.columns[self._gate]
        self._keys = case * len(layer.owners) + operands

    def outputs(self, columns: Floats, levels: Floats, deltas: Floats) -> Floats:
        """Of each case."""
        changes = self._reads.shifts(deltas)
        levels = levels[self._layer.lines]
        found = np.empty(len(self._gate))
        for batch in batches_of(self._cvars.cells(columns)[self._gate]):
            place, operands = self._cvars.operands_of(self._gate[batch])
            keys = batch[place] * len(levels) + operands
            is_due = (keys[0] <= self._keys) & (self._keys <= keys[-1])
            values = levels[operands]
            values[np.searchsorted(keys, self._keys[is_due])] += changes[is_due]
            found[batch] = self._cvars.outputs_of(self._gate[batch], values)
        return found


Stage = GateStage | TailStage | CvarStage


def stage_of(layer: Layer, reads: Reads) -> Stage:
    if isinstance(layer.tails, Cvars):
        return CvarStage(layer, layer.tails, reads)
    return TailStage(layer, layer.tails, reads) if layer.tails else GateStage(layer, reads)
