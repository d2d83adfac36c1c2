"""Columns of results, as `--out` writes them and as pandas takes them."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common.arrays import Ints

if TYPE_CHECKING:
    import pandas


class Coded(Struct, frozen=True):
    """The column `labels[codes]`: a few different texts, many times over."""

    labels: Sequence[str]
    codes: Ints

    def __len__(self) -> int:
        return len(self.codes)


Column = NDArray[Any] | Sequence[Any] | Coded
Columns = dict[str, Column]


class Detailed(Columns):
    """A table whose last columns are always in its file, but in its frame only on request."""

    def __init__(self, plain: Columns, details: Columns) -> None:
        super().__init__(plain | details)
        self.plain = plain


class Expandable(Columns):
    """A table that gets more columns on request. For a workbook's sheet, `detailed(True)` may leave out idle rows."""

    def __init__(self, plain: Columns, detailed: Callable[[bool], Columns]) -> None:
        super().__init__(plain)
        self.detailed = detailed


def chosen(columns: Columns, details: bool) -> Columns:
    """With the details that were asked for."""
    return columns.detailed(False) if details and isinstance(columns, Expandable) else columns


def cells(column: Column, rows: slice = slice(None)) -> list[Any]:
    """Some rows of a column, as plain Python values."""
    if isinstance(column, Coded):
        return list(map(column.labels.__getitem__, column.codes[rows].tolist()))
    return list(column[rows].tolist() if isinstance(column, np.ndarray) else column[rows])


def height(columns: Columns) -> int:
    return max(map(len, columns.values()), default=0)


def unused(name: str, taken: dict[str, Any]) -> str:
    """The name, or `name_2`, `name_3` ... if it is taken in any letter case."""
    return _first_free(name, {other.casefold() for other in taken})


def named_apart(tables: Iterable[tuple[str, Columns]]) -> dict[str, Columns]:
    """Each under the name that `unused` gives it after those before it."""
    found = {}
    used: set[str] = set()
    for name, columns in tables:
        found[free := _first_free(name, used)] = columns
        used.add(free.casefold())
    return found


def _first_free(name: str, used: set[str]) -> str:
    candidates = (name if n == 1 else f"{name}_{n}" for n in range(1, len(used) + 2))
    return next(candidate for candidate in candidates if candidate.casefold() not in used)


def frame(columns: Columns, details: bool = False) -> "pandas.DataFrame":
    import pandas

    columns = chosen(columns, details)
    if isinstance(columns, Detailed) and not details:
        columns = columns.plain

    def series(column: Column) -> Any:
        if isinstance(column, Coded):
            return pandas.Categorical.from_codes(column.codes, pandas.Index(column.labels))
        return column

    return pandas.DataFrame({name: series(column) for name, column in columns.items()})
