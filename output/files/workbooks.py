"""Write an answer as an Excel workbook: a summary, and a sheet for each table. Text is never a formula."""

import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import xlsxwriter

from pdecm.common import limits
from pdecm.common.constants import is_plain_integer
from pdecm.grammar.diagnostics import LimitError
from pdecm.output.blocks import Block, Gloss, Heading, Line, PageOnly, Table
from pdecm.output.files import seals, writing
from pdecm.output.tables import Coded, Column, Columns, Expandable, cells, height, unused

_SUMMARY_ROWS = 60  # of a table there
_LONGEST_NAME = 31  # of a sheet, as Excel has it
_MOST_COLUMNS = 16_384
_WIDEST = 50  # characters of a column
_SAMPLE = 200  # rows from which a column's width is judged
_ROWS_AT_ONCE = 20_000
_TRUTHS = {"true": True, "false": False}


def write_workbook(stream: BinaryIO, title: str, blocks: Iterable[Block], tables: Mapping[str, Columns]) -> None:
    """The stream must be readable too."""
    sheets = _named(
        {name: each.detailed(True) if isinstance(each, Expandable) else each for name, each in tables.items()}
    )
    for name, columns in sheets.items():
        _check_size(name, columns)
    writing.allow_drafts(len(sheets))  # each sheet waits in a file, so that memory does not grow with the rows
    book = xlsxwriter.Workbook(stream, {"constant_memory": True, "use_zip64": True})
    book.set_properties({"title": title, "comments": seals.MAKER})
    bold = book.add_format({"bold": True})
    _summarise(book.add_worksheet(unused("Summary", sheets)), title, blocks, bold)
    for name, columns in sheets.items():
        sheet = book.add_worksheet(name)
        for place, (header, column) in enumerate(columns.items()):
            texts = (f"{cell:.10g}" if isinstance(cell, float) else str(cell) for cell in cells(column, slice(_SAMPLE)))
            sheet.set_column(place, place, min(_WIDEST, max(len(header) + 4, *(len(text) + 2 for text in texts), 0)))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, height(columns), max(0, len(columns) - 1))
        _write_table(sheet, 0, columns, bold)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as problem:
        raise problem.args[0] from None
    with zipfile.ZipFile(stream, "a") as archive:
        seals.seal_archive(archive)


def _named(tables: Mapping[str, Columns]) -> dict[str, Columns]:
    """Under names that Excel takes."""
    sheets: dict[str, Columns] = {}
    for name, columns in tables.items():
        allowed = re.sub(r"[\x00-\x1f\[\]:*?/\\']", "_", name) or "result"
        taken = {"History": None, **sheets}  # Excel keeps that one for itself
        free = unused(allowed[:_LONGEST_NAME], taken)
        sheets[free if len(free) <= _LONGEST_NAME else unused(allowed[: _LONGEST_NAME - 6], taken)] = columns
    return sheets


def _check_size(name: str, columns: Columns) -> None:
    for count, most, what in (height(columns), limits.SHEET_ROWS, "rows"), (len(columns), _MOST_COLUMNS, "columns"):
        if count > most:
            message = f"{name} has {count:,} {what}, and a sheet holds {most:,}"
            raise LimitError.at(None, message, "write a folder of CSV files instead, with --out DIR --details")


def _summarise(sheet: Any, title: str, blocks: Iterable[Block], bold: Any) -> None:
    """What a page says, but for its charts and its long tables."""
    sheet.set_column(0, 0, 40)
    sheet.set_column(1, 20, 22)
    sheet.write_string(0, 0, title, bold)
    row = 1
    glosses = list[str]()
    for block in _opened(blocks):
        match block:
            case Heading(text, on_page):
                sheet.write_string(row + 1, 0, on_page or text, bold)
                row += 2
            case Line(text, _, on_page) if on_page != "":
                sheet.write_string(row, 0, on_page or text)
                row += 1
            case Gloss(text):
                glosses.append(text)
            case Table() if height((table := block.whole() if block.whole else block).columns) <= _SUMMARY_ROWS:
                if table.title:
                    sheet.write_string(row := row + 1, 0, table.title, bold)
                _write_table(sheet, row + 1, table.columns, bold)
                row += height(table.columns) + 2
                if table.omitted:
                    sheet.write_string(row, 0, f"and {table.omitted:,} more")
                row += 1
    for number, text in enumerate(dict.fromkeys(glosses), row + 1):
        sheet.write_string(number, 0, text)


def _opened(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from block.blocks() if isinstance(block, PageOnly) else [block]


def _write_table(sheet: Any, top: int, columns: Columns, bold: Any) -> None:
    for place, header in enumerate(columns):
        sheet.write_string(top, place, header, bold)
    typed = list(map(_typed, columns.values()))
    for start in range(0, height(columns), _ROWS_AT_ONCE):
        rows = zip(*(cells(column, slice(start, start + _ROWS_AT_ONCE)) for column in typed), strict=True)
        for row, values in enumerate(rows, top + 1 + start):
            for place, value in enumerate(values):
                if isinstance(value, bool):
                    sheet.write_boolean(row, place, value)
                elif isinstance(value, int | float) and math.isfinite(value):
                    sheet.write_number(row, place, float(value))
                elif value is not None and value == value and value != "":
                    sheet.write_string(row, place, str(value))


def _typed(column: Column) -> Column:
    """A range's labels as the truth values or integers that they are."""
    if not isinstance(column, Coded):
        return column
    given = [label for label in column.labels if label]
    values: list[Any] = list(column.labels)
    if all(label in _TRUTHS for label in given):
        values = list(map(_TRUTHS.get, values))
    elif all(map(is_plain_integer, given)):
        values = [int(label) if label else None for label in values]
    return Coded(values, column.codes)
