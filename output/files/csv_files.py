"""Write columns as CSV in which no cell is a spreadsheet formula."""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from pdecm.output.tables import Coded, Column, Columns, cells, height

ROWS_AT_ONCE = 65_536
_LEAST_PLAIN = 1e-4
_MOST_PLAIN = 1e15

_FORMULA = re.compile(r"[\t\r]|\s*(?![-+]\d*\.?\d+\Z)[-+=@]")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def as_text(cell: Any) -> Any:
    """A leading apostrophe is how spreadsheets are told that a cell is text. A signed number needs none."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(stream: BinaryIO, columns: Columns) -> None:
    """As the `csv` module would, in a third of its time: a label is quoted once, however many rows have it."""
    _write_rows(stream, [map(_field, columns)])
    prepared = [_with_fields(column) for column in columns.values()]
    for start in range(0, height(columns), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        _write_rows(stream, zip(*(_fields(column, rows) for column in prepared), strict=True))


def _write_rows(stream: BinaryIO, rows: Iterable[Iterable[str]]) -> None:
    lines = [line or '""' for line in map(",".join, rows)]  # a blank line would be no row
    stream.write(("\r\n".join(lines) + "\r\n").encode())


def _with_fields(column: Column) -> Column:
    return Coded(list(map(_field, column.labels)), column.codes) if isinstance(column, Coded) else column


def _fields(column: Column, rows: slice) -> Iterable[str]:
    if isinstance(column, np.ndarray) and column.dtype.kind in "if":
        return _numerals(column[rows])
    values = cells(column, rows)
    if isinstance(column, Coded):
        return values
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
    return map(repr if is_numeric else _field, values)


def _numerals(numbers: NDArray[Any]) -> list[str]:
    """As `repr` spells them. JSON is several times as quick, and differs only where there is an exponent."""
    texts = msgspec.json.encode(numbers.tolist())[1:-1].decode().split(",")
    sizes = np.abs(numbers)
    for place in np.flatnonzero(~((sizes >= _LEAST_PLAIN) & (sizes < _MOST_PLAIN)) & (numbers != 0)).tolist():
        texts[place] = repr(numbers[place].item())
    return texts


def _field(cell: Any) -> str:
    text = "" if cell is None else str(as_text(cell))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
