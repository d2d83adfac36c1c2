"""The rows under a header, whatever kind of file they came from."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.constants import Constants
from pdecm.datafiles.cells import Cells, to_arrow, to_numpy
from pdecm.datafiles.faults import FileFault
from pdecm.datafiles.header import SPACES, Rows, fold
from pdecm.datafiles.numbers import Custom
from pdecm.datafiles.reading import Kind
from pdecm.datafiles.spellings import UNCALCULATED

_ACCOUNTING_ZERO = " -   "  # as Excel's accounting formats write it
_COLUMN_COPIES = 2  # the file, and the text of its cells
_USED_CELL_BYTES = 20  # its number or position, and its key


class SheetFacts(Struct, frozen=True):
    """What a workbook knows of its cells besides their text."""

    name: str
    numbers: list[Floats]  # of each column: NaN where a cell is not stored as a number
    hidden: Ints  # the numbers of rows


class Grid:
    """Columns are Arrow arrays, made text when asked for. Blank rows are left out."""

    def __init__(
        self, header: Sequence[str], arrays: list[Any], first_row: int, custom: Custom, sheet: SheetFacts | None = None
    ) -> None:
        self.header = [name.strip(SPACES) for name in header]
        self.custom = custom
        self.sheet = sheet
        self.guessed_encoding: str | None = None
        self.memo: dict[Hashable, Any] = {}
        # The column that each domain was made from, and its rows' positions, which every `data` asks for again.
        self.domains: WeakKeyDictionary[Constants, tuple[int, Ints]] = WeakKeyDictionary()
        self.left_out: dict[Kind, Ints] = {}  # the numbers of rows
        self._arrays = arrays
        self._cells: dict[int, Cells] = {}
        self._first_row = first_row
        self.row_numbers: Ints = first_row + np.arange(len(arrays[0]) if arrays else 0)
        self._drop(self.rows_equal_to([""] * len(arrays)))
        self.doubted: list[tuple[int, str]] = []  # the number and label of rows that only their label calls totals

    @property
    def width(self) -> int:
        return len(self._arrays)

    def held_bytes(self, used: int) -> int:
        """Once so many of the columns have been read as keys or values."""
        stored: int = sum(array.nbytes for array in self._arrays)
        return _COLUMN_COPIES * stored + _USED_CELL_BYTES * used * len(self.row_numbers)

    def place(self, name: str) -> int | None:
        """Which column has this name. Of `x` and `X`, the exact spelling wins."""
        places = [place for place, own in enumerate(self.header) if fold(own) == fold(name)]
        places = [place for place in places if self.header[place] == name] or places
        if len(places) > 1:
            raise FileFault(f"has {len(places)} columns named `{name}`", "rename all but one")
        return places[0] if places else None

    def cells(self, place: int) -> Cells:
        if place not in self._cells:
            self._cells[place] = self._text(self._arrays[place])
        return self._cells[place]

    def cells_at(self, place: int, rows: Ints) -> Cells:
        return self._text(self._arrays[place].take(to_arrow(rows)))

    def rows(self, rows: Ints) -> Rows:
        """A few rows, as text."""
        return list(zip(*(self.cells_at(place, rows).tolist() for place in range(self.width)), strict=True))

    def is_text(self, place: int) -> bool:
        return bool(pa.types.is_large_string(self._arrays[place].type))

    def raw_cells(self, place: int) -> Cells:
        """A column of text, without the cost of trimming it."""
        return self._cells.get(place) or Cells(self._arrays[place])

    def texts(self) -> Iterator[Cells]:
        """Of each column, the cells that are not stored as numbers."""
        for place in range(self.width):
            stored = self.stored_numbers(place)
            yield self.cells(place) if stored is None else self.cells_at(place, np.flatnonzero(np.isnan(stored)))

    def stored_numbers(self, place: int) -> Floats | None:
        """The numbers that a frame or a workbook holds as such, with NaN for any other cell."""
        if self.sheet:
            return self.sheet.numbers[place][self.row_numbers - self._first_row]
        array = self._arrays[place]
        if self.is_text(place):
            return None
        if pa.types.is_float32(array.type):  # its 0.1 is not a double's
            array = array.cast(pa.large_string())
        return to_numpy(array.cast(pa.float64(), safe=False), np.float64, null=np.nan)

    def accounting_zeros(self, place: int, rows: Ints) -> Ints:
        """Those of the rows whose dash is padded as a zero is."""
        if not self.is_text(place):
            return rows[:0]
        return rows[Cells(self._arrays[place]).take(rows).index_in(Cells.of([_ACCOUNTING_ZERO])) >= 0]

    def uncalculated(self, place: int) -> Ints:
        return np.flatnonzero(self.cells(place).equal(UNCALCULATED) if self.sheet else ())

    @property
    def hidden(self) -> Mask:
        return np.isin(self.row_numbers, self.sheet.hidden) if self.sheet else np.zeros(len(self.row_numbers), bool)

    def rows_equal_to(self, texts: Sequence[str]) -> Ints:
        rows = np.arange(len(self.row_numbers))
        for place, text in enumerate(texts[: self.width]):
            if not len(rows):
                break
            if not self.is_text(place):
                numbers = to_numpy(self._arrays[place].cast(pa.float64(), safe=False), np.float64, null=np.nan)
                rows = rows[:0] if text else rows[np.isnan(numbers[rows])]
            elif len(rows) == len(self.row_numbers):
                rows = rows[self.cells(place).equal(text)]
            else:
                rows = rows[self.cells_at(place, rows).equal(text)]
        return rows

    def leave_out(self, kind: Kind, rows: Ints) -> None:
        if len(rows):
            self.left_out[kind] = np.union1d(self.left_out.get(kind, rows[:0]), self.row_numbers[rows])
            self._drop(rows)

    def _drop(self, rows: Ints) -> None:
        if len(rows):
            kept = np.delete(np.arange(len(self.row_numbers)), rows)
            self.row_numbers = self.row_numbers[kept]
            self._arrays = [array.take(to_arrow(kept)) for array in self._arrays]
            self._cells = {}

    @staticmethod
    def _text(array: Any) -> Cells:
        if not pa.types.is_floating(array.type):
            return Cells.cleaned(array)
        numbers = to_numpy(array, np.float64, null=np.nan)
        absent = np.isnan(numbers)
        whole = (absent | ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63))).all()
        written = to_arrow(np.where(absent, 0, numbers).astype(np.int64)) if whole else array
        return Cells.cleaned(written.take(to_arrow(np.arange(len(array)), absent)))


class Book(Protocol):
    """A file that has been opened, but in which the header is yet to be found."""

    def locate(self, columns: Sequence[str]) -> tuple[str, int]:
        """The separator or the sheet, and the index of the header's row."""

    def header(self, columns: Sequence[str]) -> list[str]: ...

    def grid(self, columns: Sequence[str]) -> Grid: ...


def arrays_of(rows: Rows, width: int) -> list[Any]:
    """The columns of rows of text; a short row ends in empty cells."""
    return [Cells.of([row[place] if place < len(row) else "" for row in rows]).array for place in range(width)]
