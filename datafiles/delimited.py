"""CSV in any dialect."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pdecm.datafiles.data_rows import only_data
from pdecm.datafiles.encoding import encoding_of, if_guessed
from pdecm.datafiles.faults import FileFault
from pdecm.datafiles.grid import Grid, arrays_of
from pdecm.datafiles.header import SEARCHED_ROWS, SPACES, Rows, extent, filled, find_header, fold, no_header
from pdecm.datafiles.numbers import Custom

SEPARATORS = "\t;|,"  # on a tie the comma loses, since it is also a decimal mark
ONE_COLUMN = "\x1f"  # a separator that no file holds

_CUSTOMS: dict[str, Custom] = {",": "point", ONE_COLUMN: "point", ";": "comma"}
_DECLARED_SEPARATOR = re.compile(rb'"?sep=(.)"?[,;\t]*(\r\n|\r|\n)', re.IGNORECASE)


class Delimited:
    def __init__(self, raw: bytes) -> None:
        self.encoding = encoding_of(raw) or ""
        try:
            text = raw if self.encoding == "utf-8" else raw.decode(self.encoding).encode()
        except (LookupError, UnicodeError):
            raise FileFault("is neither text nor an Excel workbook", "save it as CSV (UTF-8) or as .xlsx") from None
        self._text = text.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a")
        declared = _DECLARED_SEPARATOR.match(self._text)
        self._skipped = 1 if declared else 0
        separators = declared[1].decode(errors="replace") if declared else SEPARATORS
        self._first_rows = {separator: self._read_first_rows(separator) for separator in separators}
        self._located: dict[tuple[str, ...], tuple[str, int]] = {}
        self._grids: dict[tuple[str, int], Grid] = {}

    def header(self, columns: Sequence[str]) -> list[str]:
        separator, index = self.locate(columns)
        return list(self._read_first_rows(separator)[index])

    def grid(self, columns: Sequence[str]) -> Grid:
        found = self.locate(columns)
        if found not in self._grids:
            self._grids[found] = self._read(*found)
            self._grids[found].guessed_encoding = if_guessed(self.encoding)
        return self._grids[found]

    def locate(self, columns: Sequence[str]) -> tuple[str, int]:
        """The separator, and the index of the header's row."""
        if (key := tuple(columns)) not in self._located:
            self._located[key] = self._locate(columns)
        return self._located[key]

    def _locate(self, columns: Sequence[str]) -> tuple[str, int]:
        wanted = frozenset(map(fold, columns))
        headers = {
            separator: index
            for separator, rows in self._first_rows.items()
            if (index := find_header(rows, wanted)) is not None
        }
        if not headers:
            raise no_header(list(self._first_rows.values()), columns)
        separator = max(headers, key=lambda separator: _fit(self._first_rows[separator][headers[separator] :]))
        index = headers[separator]
        return (separator if len(self._first_rows[separator][index]) > 1 else ONE_COLUMN), index

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._text), "utf-8", newline="")

    def _read_first_rows(self, separator: str) -> Rows:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # a fault of the body is reported when the body is read
            rows.extend(islice(csv.reader(self._lines(), delimiter=separator, skipinitialspace=True), SEARCHED_ROWS))
        return [[]] * self._skipped + rows[self._skipped :]

    def _read(self, separator: str, index: int) -> Grid:
        reader = csv.reader(self._lines(), delimiter=separator, skipinitialspace=True)
        header = next(islice(reader, index, None))
        start = len("".join(islice(self._lines(), reader.line_num)).encode())
        body = pa.py_buffer(self._text).slice(start)
        first_row = index + 2
        arrays = _read_regular(body, separator, len(header), quoted=self._text.find(b'"', start) >= 0)
        if arrays is None and separator != ONE_COLUMN and self._has_row_names(separator, index):
            header = ["", *header]
            arrays = _read_regular(body, separator, len(header), quoted=True)
        if arrays is None:
            arrays = _read_irregular(self._text[start:], separator, len(header), first_row)
        return only_data(Grid(header, arrays, first_row, _CUSTOMS.get(separator, "unknown")))

    def _has_row_names(self, separator: str, index: int) -> bool:
        """R's `write.table` quotes the header, and gives each row a quoted number that has no heading."""
        header, *rows = self._first_rows[separator][index:]
        lines = islice(self._lines(), index, index + len(rows) + 1)
        numbered = re.compile(rf'"\d+"{re.escape(separator)}')
        if not (rows and next(lines).startswith('"') and all(map(numbered.match, lines))):
            return False
        return all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)


def _fit(rows: Rows) -> tuple[bool, float, int]:
    """How well a separator explains a header and the rows under it."""
    header, *body = (row for row in rows if filled(row))
    alike = sum(len(row) > 1 and extent(row) <= len(header) for row in body) / max(len(body), 1)
    return len(header) > 1, alike, filled(header)


def _read_regular(body: Any, separator: str, width: int, quoted: bool) -> list[Any] | None:
    """The columns, at Arrow's speed, if each line is one row of `width` cells."""
    if quoted and not _is_well_quoted(body, separator):
        return None
    names = [str(place) for place in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(body) + 1, 2**30)),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _is_well_quoted(body: Any, separator: str) -> bool:
    """Arrow takes a quote that is never closed, and text after a closing one, and keeps quotes that follow a space."""
    ends = rf"\x{ord(separator):02x}\r\n"
    padding = " " if separator == "\t" else r" \t"
    cell = rf'(?:"(?:[^"]|"")*"[{padding}]*| *(?:[^" {ends}][^{ends}]*)?)'
    offsets = pa.py_buffer(np.array([0, len(body)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, body])
    return bool(pc.match_substring_regex(whole, f"^{cell}(?:[{ends}]{cell})*$")[0].as_py())


def _read_irregular(body: bytes, separator: str, width: int, first_row: int) -> list[Any]:
    """The columns, where rows differ in length or quotes are not as they should be."""
    padding = re.escape(" \t".replace(separator, ""))
    text = re.sub(f'"[{padding}]+(?={re.escape(separator)}|\r|\n|$)', '"', body.decode())
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        hint = 'the file may be cut off; if not, end a quoted cell with ", and write "" for a quote inside it'
        raise FileFault("a quote is not closed where its cell ends", hint, first_row + len(rows)) from None
    # One row too long has a stray separator, and its cells have moved. All rows may end in a spare one.
    shortest = min((len(row) for row in rows if "".join(row).strip(SPACES)), default=0)
    for index, row in enumerate(rows):
        if len(row) > width and extent(row) > (width if len(row) == shortest else 0):
            shown = "a tab" if separator == "\t" else f"`{separator}`"
            message = f"there are {len(row)} cells, but the header has {width}"
            raise FileFault(message, f"put quotes around a cell that holds {shown}", first_row + index)
    return arrays_of(rows, width)
