"""A file's rows, as one statement of a model sees them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, Ints, sorted_rows
from pdecm.datafiles.column import Column
from pdecm.datafiles.faults import FileFault, FileTooLarge
from pdecm.datafiles.header import fold, no_column
from pdecm.datafiles.reading import Reading, file_name
from pdecm.grammar.diagnostics import LimitError, ModelError, Span

if TYPE_CHECKING:
    from pdecm.datafiles.grid import Grid


@contextmanager
def reported(name: str, span: Span | None) -> Iterator[None]:
    """Turns a reader's fault into an error of the model."""
    try:
        yield
    except FileFault as fault:
        error = LimitError if isinstance(fault, FileTooLarge) else ModelError
        raise error.at(span, fault.describe(name), fault.hint) from None


class DataTable:
    """Rows count from 0 and leave out blank ones. Errors point at `span`, and give the file's own row number."""

    def __init__(self, grid: Grid, name: str, span: Span | None) -> None:
        self.name = name
        self.size = len(grid.row_numbers)
        self.header = grid.header
        self.memo = grid.memo  # for what is computed from these rows; it lasts until the file changes
        self.grid = grid
        self._span = span

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.header)

    def column(self, name: str, span: Span | None = None) -> Column:
        table = DataTable(self.grid, self.name, span or self._span)
        with reported(self.name, table._span):
            place = self.grid.place(name)
            if place is None:
                raise no_column(self.header, [name])
        return Column(table.error, self.grid, place)

    def reading(self) -> Reading:
        grid = self.grid
        sheet = grid.sheet.name if grid.sheet else None
        left_out = {kind: tuple(rows.tolist()) for kind, rows in grid.left_out.items()}
        hidden = int(grid.hidden.sum())
        return Reading(file_name(self.name, sheet), sheet, self.size, hidden, left_out, encoding=grid.guessed_encoding)

    def warnings(self) -> Iterator[tuple[str, str]]:
        """Each with its hint. They may be shown in a report, so they name no folder."""
        name = self.reading().file
        if not self.size:
            yield f"{name} has no rows", "there is nothing under its header"
        for row, label in self.grid.doubted:
            message = f"{name}, row {row}: `{label}` is read as data, since its numbers do not sum up the other rows"
            yield message, "if it is a line of totals, delete it"

    def row_number(self, row: int) -> int:
        return int(self.grid.row_numbers[row])

    def error(self, row: int, message: str, hint: str | None = None) -> ModelError:
        return ModelError.at(self._span, FileFault(message, row=self.row_number(row)).describe(self.name), hint)

    def distinct_rows(
        self, keys: Sequence[Ints], values: Floats | Ints | None = None, columns: Sequence[str] = ()
    ) -> Ints:
        """The first row that has a value, for each tuple of keys. `columns` names the keys, then the value."""
        rows = np.arange(self.size)
        if values is not None:
            rows = rows[~np.isnan(values) if values.dtype.kind == "f" else values >= 0]
        if keys and len(sorted_rows([key[rows] for key in keys])) == len(rows):
            return rows
        if keys:
            rows = rows[np.lexsort([key[rows] for key in keys])]
        repeats = np.arange(len(rows)) > 0
        for key in keys:
            repeats[1:] &= key[rows[1:]] == key[rows[:-1]]
        if values is not None:
            clashes = np.flatnonzero(repeats[1:] & (values[rows[1:]] != values[rows[:-1]]))
            if clashes.size:
                clash = clashes[np.argmin(rows[clashes + 1])]
                raise self._two_values(int(rows[clash]), int(rows[clash + 1]), columns)
        return np.sort(rows[~repeats])

    def _two_values(self, earlier: int, later: int, columns: Sequence[str]) -> ModelError:
        hint = "keep one of the two rows"
        if not columns:
            return self.error(later, f"its key has another value in row {self.row_number(earlier)}", hint)
        *keys, value = map(self.column, columns)
        key = "the key `" + ", ".join(key.text(later) for key in keys) + "`" if keys else "one key"
        values = f"`{value.text(later)}` here, and `{value.text(earlier)}` in row {self.row_number(earlier)}"
        return self.error(later, f"{key} has two values of `{value.name}`: {values}", hint)
