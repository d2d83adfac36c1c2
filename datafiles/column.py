"""One column of a table, read as keys, as numbers or as constants of a set."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.constants import Constants
from pdecm.common.limits import LARGEST_INTEGER
from pdecm.common.spelling import nearest
from pdecm.datafiles.faults import CellFault
from pdecm.datafiles.numbers import NOT_A_NUMBER, read_numbers
from pdecm.datafiles.spellings import SHEET_ERROR, is_missing
from pdecm.grammar.diagnostics import ModelError

if TYPE_CHECKING:
    from pdecm.datafiles.cells import Cells
    from pdecm.datafiles.grid import Grid

ErrorAt = Callable[[int, str, str | None], ModelError]  # from a row, a message and a hint

_TRUTHS = ("false", "true", "no", "yes", "n", "y", "f", "t", "0", "1", "0.0", "1.0", "0,0", "1,0")
# As a spreadsheet in another language saves FALSE and TRUE.
_TRUTHS_ABROAD = "falsch wahr faux vrai falso verdadero falso vero falso verdadeiro onwaar waar ложь истина"
_FORMATTED_INTEGER = r"(?:0|-?[1-9]\d*|-?[1-9]\d{0,2}(?:[,' \x{a0}\x{202f}]\d{3})+)(?:[.,]00?)?"
_ROUNDED_BY_EXCEL = r"\d[.,]\d+E\+\d\d"
_MOST_SUGGESTED = 2000


class Column:
    def __init__(self, error_at: ErrorAt, grid: Grid, place: int, blanked: tuple[str, ...] = ()) -> None:
        self.name = grid.header[place]
        self._error_at = error_at
        self._grid = grid
        self._place = place
        self._blanked = blanked
        if (rows := grid.uncalculated(place)).size:
            message = f"column `{self.name}` has a formula with no saved result"
            raise error_at(int(rows[0]), message, "open the workbook in a spreadsheet, recalculate it, and save it")

    def text(self, row: int) -> str:
        return self._cells[row]

    def marked(self, word: str) -> Mask:
        return self._cells.equal(word)

    def without(self, word: str) -> Column:
        """The same column, with the cells that hold this word taken as empty."""
        return Column(self._error_at, self._grid, self._place, (*self._blanked, word))

    def keys(self) -> Constants:
        """A new domain: the distinct values, in order of first appearance."""
        self._refuse_empty_keys(self._empty)
        integers = self._integers()
        if integers is None:
            words, positions = self._cells.distinct()
            self._refuse_damaged_keys(words)
            domain = Constants("word", len(words), listed=np.array(words.tolist(), dtype=object))
        else:
            domain, positions = _integer_domain(integers)
        self._grid.domains[domain] = (self._place, positions)
        return domain

    def numbers(self) -> Floats:
        """NaN where a value is missing. The array may be read-only."""
        return self._numbers(None)

    def positions(self, among: Constants, what: str, *, key: bool = False) -> Ints:
        """Each cell's position in a set, or -1 where it is missing. `what` names the set in errors."""
        place, known = self._grid.domains.get(among, (None, None))
        if known is not None and place == self._place:
            return known.copy()
        if among.kind == "integer":
            values = self._numbers(what)
            missing = np.isnan(values)
            positions = np.where(missing, -1, among.positions(np.nan_to_num(values)))
        else:
            positions = self._word_positions(among)
            missing = self._empty.copy()
            missing[positions < 0] |= is_missing(self._cells.where(positions < 0))
            positions[missing] = -1
        if key:
            self._refuse_empty_keys(missing)
        if (outside := np.flatnonzero((positions < 0) & ~missing)).size:
            row = int(outside[0])
            more = f" (nor are {outside.size - 1:,} more rows)" if outside.size > 2 else ""
            raise self._error(row, f"is not in {what}{more}", _suggestion(self.text(row), among))
        return positions

    @property
    def _cells(self) -> Cells:
        return self._grid.cells(self._place)

    @cached_property
    def _empty(self) -> Mask:
        return np.logical_or.reduce([self._cells.lengths == 0, *map(self.marked, self._blanked)], dtype=np.bool_)  # type: ignore[no-any-return]

    def _numbers(self, what: str | None) -> Floats:
        """`what` names the set of integers that the cells should be in."""
        grid = self._grid
        stored = grid.stored_numbers(self._place)
        is_text = np.ones(len(grid.row_numbers), bool) if stored is None else ~np.isfinite(stored)
        if stored is not None and not is_text.any():
            return stored.copy()
        if self._blanked:
            is_text &= ~self._empty
        try:
            read = read_numbers(self._cells.where(is_text), grid.custom, grid.texts)
        except CellFault as fault:
            row = int(np.flatnonzero(is_text)[fault.index])
            if what and fault.message == NOT_A_NUMBER:
                raise self._error(row, f"is not in {what}", "it holds integers only") from None
            raise self._error(row, fault.message, fault.hint) from None
        if len(read) == len(is_text) and not np.isnan(read).any():
            return read
        if len(read) == len(is_text):
            values = read.copy()
        else:
            values = np.full(len(is_text), np.nan) if stored is None else stored.copy()
            values[is_text] = read
        values[grid.accounting_zeros(self._place, np.flatnonzero(np.isnan(values)))] = 0
        return values

    def _integers(self) -> Ints | None:
        """The keys as integers, also where a spreadsheet has made them `12.0` or `1,200`."""
        integers = self._cells.plain_integers()
        if integers is None and _are_integers(self._cells.head) and _are_integers(self._cells):
            values = self.numbers()
            if not np.isnan(values).all():
                self._refuse_empty_keys(np.isnan(values))
                whole = (values == np.floor(values)) & (np.abs(values) < LARGEST_INTEGER)
                integers = values.astype(np.int64) if whole.all() else None
        if integers is None or ((integers >= LARGEST_INTEGER) | (integers <= -LARGEST_INTEGER)).any():
            return None
        return integers

    def _word_positions(self, among: Constants) -> Ints:
        words, places = self._cells.distinct()
        if among.kind == "truth":
            spellings = words.lower().index_in(words.of([*_TRUTHS, *_TRUTHS_ABROAD.split()]))
            return np.where(spellings < 0, -1, spellings % 2)[places]
        labels = words.cleaned(words.of(among.labels()).array)
        found = words.index_in(labels)
        if (found < 0).any():
            words = words.replace(r"^'(\s*[-+=@])", r"\1")  # the mark that keeps a CSV cell from being a formula
            folded, owners = labels.lower().distinct()
            # The last entry serves -1. A spelling that two constants share names neither.
            owner = np.full(len(folded) + 1, -1)
            owner[owners] = np.where(np.bincount(owners)[owners] == 1, np.arange(len(labels)), -1)
            found = np.where(found < 0, owner[words.lower().index_in(folded)], found)
        return found[places]

    def _refuse_empty_keys(self, missing: Mask) -> None:
        if missing.any():
            row = int(np.argmax(missing))
            raise self._error_at(
                row, f"the key in column `{self.name}` is {self.text(row) or 'empty'}", "fill it in, or delete the row"
            )

    def _refuse_damaged_keys(self, words: Cells) -> None:
        if words.holds("+") and words.any_match(_ROUNDED_BY_EXCEL):
            row = int(np.argmax(self._cells.match(_ROUNDED_BY_EXCEL)))
            raise self._error(
                row, "is a key that a spreadsheet has rounded", "format the column as text, and save again"
            )
        if words.holds("#") and words.any_match(SHEET_ERROR):
            row = int(np.argmax(self._cells.match(SHEET_ERROR)))
            raise self._error(row, "is a formula's error, not a key", "mend the formula, or delete the row")

    def _error(self, row: int, message: str, hint: str | None) -> ModelError:
        return self._error_at(row, f"`{self.text(row)[:60]}` in column `{self.name}` {message}", hint)


def _are_integers(cells: Cells) -> bool:
    return bool(is_missing(cells.where(~cells.match(_FORMATTED_INTEGER))).all())


def _integer_domain(integers: Ints) -> tuple[Constants, Ints]:
    if (np.diff(integers) > 0).all():
        distinct = integers
        positions = np.arange(len(integers))
    else:
        _, first, places = np.unique(integers, return_index=True, return_inverse=True)
        order = np.argsort(first)
        distinct = integers[first[order]]
        positions = np.argsort(order)[places]
    if (np.diff(distinct) == 1).all():
        return Constants("integer", len(distinct), low=int(distinct[0]) if len(distinct) else 1), positions
    return Constants("integer", len(distinct), listed=distinct), positions


def _suggestion(text: str, among: Constants) -> str | None:
    if among.kind == "truth":
        return "write true/false, yes/no, y/n, t/f or 1/0"
    if among.listed is None:
        return f"it holds {among.low}..{among.low + among.size - 1}" if among.size else "it is empty"
    labels = among.labels(np.arange(min(among.size, _MOST_SUGGESTED)))
    if padded := [label for label in labels if label.lstrip("0") == text.lstrip("0")]:
        return f"did you mean `{padded[0]}`? A spreadsheet drops leading zeros unless the column is formatted as text"
    if among.kind == "word" and (close := nearest(text, labels)):
        return f"did you mean `{close}`?"
    return "it holds " + ", ".join(labels[:8]) + (", ..." if among.size > 8 else "")
