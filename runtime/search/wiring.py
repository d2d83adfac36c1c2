"""The terms, laid out for following a change forwards: from a column to the operands and rows that read it."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids, run_starts, starts_of
from pdecm.runtime.search.quadratic import Quadratic, products_among
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Gates, Terms

_ROUNDING = 2e-15  # of a row's largest numbers, by which it may seem to be over
_LEAST_SCALE = 1e-100  # of a row, which may have no entries
_TAIL_CALLS = 25  # layers of other gates that take as long as one of tails
_MOST_SUMMANDS = 1_500
_MOST_CVAR_CELLS = 5e6  # of one move of each unit


class Layer(Struct, frozen=True, eq=False):
    """Gates of one kind, whose operands are the lines from `first_line` on."""

    kind: Kind
    columns: Ints  # [gate]
    parameter: Floats  # [gate]
    starts: Ints  # [gate]: its first operand
    operands: Forms
    owners: Ints  # [operand]: its gate
    first_line: int
    tails: Tails | Cvars | None = None  # if they are those

    @property
    def lines(self) -> slice:
        return slice(self.first_line, self.first_line + len(self.owners))


class Wiring:
    """A *line* is a form that reads columns. The operands of each layer come in turn, and then the rows.

    The objective is `constant + worth @ columns`, plus the couplings of the `quadratic` form.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.worth: Floats = terms.objective.matrix(terms.width).dense()[0]
        self.constant = float(terms.objective.constant[0])
        self.layers: list[Layer] = []
        self.first_row = 0
        self.quadratic: Quadratic | None = None
        self._lay_out()
        self.calls = sum(_TAIL_CALLS if layer.tails else 1 for layer in self.layers)
        lines = Forms.stack([*(layer.operands for layer in self.layers), terms.rows])
        self.lines = len(lines)
        self.readers = lines.matrix(terms.width).transposed()
        self.reader_counts = np.bincount(lines.column, minlength=terms.width)
        self.reader_starts = starts_of(self.reader_counts)
        rows = terms.rows
        self.row_scales: Floats = np.maximum(-rows.least(-np.abs(rows.amount)), _LEAST_SCALE)
        self.leeway: Floats = _ROUNDING * (np.abs(rows.constant) + self.row_scales)

    def _lay_out(self) -> None:
        terms = self.terms
        is_unread = np.ones(terms.width, bool)
        is_unread[np.append(terms.rows.column, terms.wires()[1])] = False
        lefts = []
        rights = []
        for gates in terms.gates:
            if not isinstance(gates, Gates):
                self._add(_layer_of_tails(gates, self.first_row))
                continue
            is_product, left, right = products_among(terms, gates, is_unread)
            if is_product.any():
                columns = gates.first + np.flatnonzero(is_product)
                lefts.append(left * self.worth[columns])
                rights.append(right)
                self.worth[columns] = 0
            if not is_product.all():
                self._add(_layer(gates, ~is_product, self.first_row))
        if lefts:
            self.quadratic = Quadratic(Forms.stack(lefts), Forms.stack(rights), terms.options)
            self.constant += self.quadratic.constant
            self.worth[: terms.options] += self.quadratic.linear

    def _add(self, layer: Layer) -> None:
        self.layers.append(layer)
        self.first_row = layer.lines.stop


def is_quick_to_follow(terms: Terms) -> bool:
    """Whether the changes from all moves are soon found."""
    cvars = (gates for gates in terms.gates if isinstance(gates, Cvars))
    cells = sum(_cells_of_moves(terms, each) for each in cvars)
    return sum(len(sums.tails) for sums in terms.sums) <= _MOST_SUMMANDS and cells <= _MOST_CVAR_CELLS


def _cells_of_moves(terms: Terms, cvars: Cvars) -> float:
    """A `cvar` is valued afresh for each column that it reads, and for each stride of a large count."""
    readers = cvars.readers[cvars.operands.row]
    once = row_ids([readers, cvars.operands.column], len(readers))[1]
    strides = np.log2(np.maximum(terms.upper[cvars.operands.column[once]], 2))
    return float(cvars.cells(terms.upper)[readers[once]] @ strides)


def _layer_of_tails(tails: Tails | Cvars, first_line: int) -> Layer:
    each = np.arange(len(tails.parameter))
    return Layer(Kind.TAIL, tails.first + each, tails.parameter, each, tails.operands, tails.readers, first_line, tails)


def _layer(gates: Gates, kept: Mask, first_line: int) -> Layer:
    arities = gates.arities
    operands = gates.operands[np.repeat(kept, arities)]
    owners = expand(arities[kept])[0]
    columns = gates.first + np.flatnonzero(kept)
    if gates.kind is Kind.CONJUNCTION:  # only the sum of its operands matters
        operands = operands.summed(owners, len(columns))
        owners = np.arange(len(columns))
    return Layer(gates.kind, columns, gates.parameter[kept], run_starts(owners), operands, owners, first_line)
