"""A sheet's bytes with rows added under its last. What it held is kept as it was, and read back to make sure."""

import codecs
import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from pdecm.datafiles.compression import unpacked
from pdecm.datafiles.delimited import ONE_COLUMN, Delimited
from pdecm.datafiles.faults import FileFault
from pdecm.datafiles.grid import Grid
from pdecm.datafiles.header import SPACES, NewRows, Rows, no_column
from pdecm.datafiles.numbers import decimal_mark
from pdecm.datafiles.opening import is_parquet, is_workbook, open_book

_BYTE_ORDERS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def new_csv(columns: Sequence[str], rows: NewRows) -> bytes:
    text = _lines([columns, *_spelled(rows, ".")], ",", "\r\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # without the mark, Excel garbles accents


def with_rows(raw: bytes, sheet: str | None, found_by: Sequence[str], columns: Sequence[str], rows: NewRows) -> bytes:
    """Add to the table with the columns `found_by`. Each row has a cell for each of `columns`; others stay empty.

    Numbers are a help, and no more: they give way to a formula, are not written beside the table, and are left out
    if a line of totals would then no longer add up.
    """
    texts = [place for place in range(len(columns)) if all(isinstance(row[place], str) for row in rows)]
    if len(texts) < len(columns):
        with suppress(FileFault):
            return _grown(raw, sheet, found_by, columns, rows)
    return _grown(raw, sheet, found_by, [columns[at] for at in texts], [[row[at] for at in texts] for row in rows])


def _grown(raw: bytes, sheet: str | None, found_by: Sequence[str], columns: Sequence[str], rows: NewRows) -> bytes:
    if is_parquet(raw) or unpacked(raw) != raw:
        what = "a Parquet file" if is_parquet(raw) else "compressed"
        raise FileFault(f"is {what}, so rows cannot be added to it", "keep the sheet as plain CSV or .xlsx")
    book = open_book(raw, sheet)
    before = book.grid(found_by)
    places = [place for place in map(before.place, columns) if place is not None]
    if len(places) < len(columns):
        raise no_column(before.header, columns)
    added = [[dict(zip(places, row, strict=True)).get(place, "") for place in range(before.width)] for row in rows]
    numeric = {place for place in places if any(isinstance(row[place], float) for row in added)}
    own = _columns_around(before.header, {*places} - numeric) if is_workbook(raw) else range(before.width)
    layout, header = book.locate(found_by)
    last = int(max([header + 1, *_rows(before, own), *before.left_out.get("header", ())]))
    footer = frozenset(row for numbers in before.left_out.values() for row in numbers.tolist() if row > last)
    if isinstance(book, Delimited):
        mark = decimal_mark(map(before.cells, numeric), before.custom, before.texts) if numeric else "."
        grown = _with_lines(raw, book.encoding, layout, _spelled(added, mark), last if footer else None)
    else:
        from pdecm.datafiles.xlsx import with_sheet_rows
        from pdecm.datafiles.xlsx_ranges import TablePlace

        block = TablePlace(header + 1, last, last + len(rows), range(own.start + 1, own.stop + 1), footer)
        grown = with_sheet_rows(raw, layout, block, added)
    kept = list(_rows(before, own).values())
    after = list(_rows(open_book(grown, sheet).grid(found_by), own).values())
    texts = [place for place in own if place not in numeric]
    new = [[row[place - own.start] for place in texts] for row in after[len(kept) :]]
    if after[: len(kept)] != kept or new != [[str(row[place]).strip(SPACES) for place in texts] for row in added]:
        raise FileFault("would not read the same with the rows added, and was left as it is", "add them by hand")
    return grown


def with_columns(raw: bytes, sheet: str | None, found_by: Sequence[str], columns: Sequence[str]) -> bytes:
    """The table with the columns `found_by` gets an empty column at its end for each of `columns` that it lacks."""
    if is_parquet(raw) or unpacked(raw) != raw:
        return raw
    book = open_book(raw, sheet)
    before = book.grid(found_by)
    if not (missing := [name for name in columns if before.place(name) is None]):
        return raw
    fault = FileFault(f"needs a column named `{missing[0]}`", "add that heading; the rows so far may leave it empty")
    layout, header = book.locate(found_by)
    if not isinstance(book, Delimited) or layout == ONE_COLUMN:
        raise fault
    encoding = _exact_encoding(raw, book.encoding)
    lines = io.StringIO(raw.decode(encoding), newline="").readlines()
    reader = csv.reader(list(lines), delimiter=layout, skipinitialspace=True)
    for number, row in enumerate(reader):
        if number == header or (number > header and len(row) >= before.width):
            line = lines[reader.line_num - 1]
            cells = line.rstrip("\r\n\x1a")
            added = "".join(layout + name * (number == header) for name in missing)
            lines[reader.line_num - 1] = cells + added + line[len(cells) :]
    wider = "".join(lines).encode(encoding)
    kept = range(before.width)
    if _rows(open_book(wider, sheet).grid(found_by), kept) != _rows(before, kept):
        raise fault
    return wider


def _exact_encoding(raw: bytes, encoding: str) -> str:
    """One that neither adds nor drops a byte-order mark."""
    return next((name for mark, name in _BYTE_ORDERS.items() if raw.startswith(mark)), encoding)


def _spelled(rows: NewRows, mark: str) -> Rows:
    """Numbers get all their digits, and no exponent."""

    def text(cell: str | float) -> str:
        return cell if isinstance(cell, str) else np.format_float_positional(cell, trim="-").replace(".", mark)

    return [list(map(text, row)) for row in rows]


def _columns_around(header: Sequence[str], places: set[int]) -> range:
    """A table ends at a column with no name. What stands beyond, such as a summary, has rows of its own."""
    gaps = [place for place, name in enumerate(header) if not name.strip(SPACES)]
    start = max((gap + 1 for gap in gaps if gap < min(places)), default=0)
    return range(start, min((gap for gap in gaps if gap > max(places)), default=len(header)))


def _with_lines(raw: bytes, encoding: str, separator: str, rows: Rows, after: int | None) -> bytes:
    """The rows go after the row with that number, or else at the end."""
    encoding = _exact_encoding(raw, encoding)
    raw = raw.removesuffix("\x1a".encode(encoding))
    text = raw.decode(encoding)
    place = len(raw)
    if after is not None:
        stream = io.StringIO(text, newline="")
        list(islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), after))
        text = text[: stream.tell()]
        place = len(text.encode(encoding))
    line_end = next((end for end in ("\r\n", "\n", "\r") if text.endswith(end)), None)
    opening = "" if line_end else next((end for end in ("\r\n", "\n", "\r") if end in text), "\r\n")
    lines = opening + _lines(rows, "," if separator == ONE_COLUMN else separator, line_end or opening)
    try:
        return raw[:place] + lines.encode(encoding) + raw[place:]
    except UnicodeEncodeError as error:
        message = f"is saved as {encoding}, which has no `{lines[error.start]}`"
        raise FileFault(message, "save it as CSV (UTF-8)") from None


def _lines(rows: Rows, separator: str, line_end: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
    return text.getvalue()


def _rows(grid: Grid, places: range) -> dict[int, list[str]]:
    """By their numbers, the rows that have something in these columns."""
    cells = zip(*(grid.cells(place).tolist() for place in places), strict=True)
    return {number: list(row) for number, row in zip(grid.row_numbers.tolist(), cells, strict=True) if any(row)}
