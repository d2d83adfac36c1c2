"""Numbers as people write them: either decimal mark, thousands marks, a currency, a percent sign."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.datafiles.currencies import DASH, IN_THOUSANDTHS, NEVER_IN_THOUSANDTHS, WITH_DECIMAL_POINT, without_currency
from pdecm.datafiles.faults import CellFault
from pdecm.datafiles.spellings import SHEET_ERROR, is_missing

if TYPE_CHECKING:
    from pdecm.datafiles.cells import Cells

# What a file suggests of its decimal mark: a program's point, a semicolon's comma, or nothing.
Custom = Literal["point", "comma", "unknown"]
Neighbours = Callable[[], Iterable["Cells"]]

NOT_A_NUMBER = "is not a number"

_GAPS = " '\u2019\u00a0\u2009\u202f"  # the thousands marks that are never decimal marks
_GAP = f"[{_GAPS}]"
_ASCII = {"\u2212": "-"} | {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%"}  # a minus; full-width forms
_ASCII |= {"\u200e": "", "\u200f": ""}  # the marks of direction around an amount in Hebrew or Arabic
_OTHER = {".": ",", ",": "."}
_NAMES = {".": "point", ",": "comma"}
_EITHER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_SURE_POINT = r"[-+]?(?:0\d*|\d{4,})?\.\d+|.*\.(?:\d\d?|\d{4,})"
_MONTH = "(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}\b.*|\d\d?:\d\d.*|\d\d?[-. ]+{_MONTH}.*|{_MONTH}[-. ]+\d.*"
_PLACEHOLDER = r"tb[acd]|pending|not? .*|blank|empty|x+|[-?*_/]+"


def _number(mark: str) -> str:
    """The pattern of a number with this decimal mark. Groups of two are Indian lakhs."""
    group = f"[{_OTHER[mark]}{_GAPS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+{group}\d{{3}})"
    return rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def read_numbers(cells: Cells, custom: Custom, neighbours: Neighbours) -> Floats:
    """The value of each cell, or NaN if it is missing. `neighbours` are the file's columns, to settle `1,234`."""
    values = _plain(cells)
    if values is None:
        rows = np.flatnonzero(~is_missing(cells))
        values = np.full(len(cells), np.nan)
        try:
            values[rows] = _written(cells if len(rows) == len(cells) else cells.take(rows), custom, neighbours)
        except CellFault as fault:
            raise CellFault(int(rows[fault.index]), fault.message, fault.hint) from None
    if np.isinf(values).any():
        raise CellFault(_first(np.isinf(values)), "is not a finite number", "write a large number in its place")
    return values


def possible_numbers(cells: Cells) -> list[Floats]:
    """Each way to read a column that need not be all numbers. Other cells are NaN."""
    if (values := _plain(cells)) is not None:
        return [values]
    rows = np.flatnonzero(cells.match(r"\D{0,8}\d[^a-df-zA-DF-Z]*\D{0,8}"))
    bare = _in_ascii(cells.take(rows))
    with suppress(CellFault):
        bare = without_currency(bare)[0]
    bare = _with_leading_sign(bare)
    bare = bare.replace(f"{_GAP}*%$", "e-2") if bare.holds("%") else bare
    fits = {mark: bare.match(_number(mark)) for mark in (".," if bare.holds(".,") else ".")}
    most = max(fit.sum() for fit in fits.values())
    readings = []
    for mark, fit in fits.items():
        if fit.sum() == most and (numbers := _as_programs_write(bare.where(fit), mark).floats) is not None:
            readings.append(np.full(len(cells), np.nan))
            readings[-1][rows[fit]] = numbers
    return readings


def decimal_mark(own: Iterable[Cells], custom: Custom, neighbours: Neighbours) -> str:
    """For numbers that join these columns: the mark that they have, or else the file's others, or else its kind."""
    shown = {mark for column in own for mark in ".," if column.any_match(rf"[-+]?\d+[{mark}]\d+")}
    shown = shown or {mark for column in neighbours() for mark in _marks_shown(column)}
    return shown.pop() if len(shown) == 1 else "," if custom == "comma" else "."


def _plain(cells: Cells) -> Floats | None:
    """The quick way, for numbers as a program writes them, and empty cells."""
    return None if cells.floats is None or (cells.holds(".") and not cells.any_match(_SURE_POINT)) else cells.floats


def _written(cells: Cells, custom: Custom, neighbours: Neighbours) -> Floats:
    if (values := _plain(cells)) is not None:
        return values
    bare, currency = without_currency(_in_ascii(cells))
    bare, percent = _without_percent(_with_leading_sign(bare))
    point = bare.match(_number("."))
    comma = bare.match(_number(","))
    if not (point | comma).all():
        row = _first(~(point | comma))
        raise CellFault(row, NOT_A_NUMBER, _remedy(cells[row]))
    mark = _mark_shown(bare, point, comma) or _settle(bare, custom, currency, percent, neighbours)
    bare = _as_programs_write(bare, mark)
    values = (bare.replace("$", "e-2") if percent else bare).floats
    if values is None:
        raise CellFault(_first(bare.match(".*[eE].*")), NOT_A_NUMBER)
    return values


def _first(mask: Mask) -> int:
    return int(np.argmax(mask))


def _remedy(text: str) -> str:
    """Only a cell that says nothing may be emptied: any other would lose its value."""
    if re.fullmatch(_DATE, text, re.IGNORECASE):
        return "it is a date or a time; if a spreadsheet made it out of a number, format the column and type it again"
    if re.fullmatch(SHEET_ERROR, text):
        return "mend the formula that gives this error"
    if re.fullmatch(_PLACEHOLDER, text, re.IGNORECASE):
        return "if the value is missing, leave it empty, or write NA"
    return "write one number in digits, with no unit or words"


def _in_ascii(cells: Cells) -> Cells:
    for other, plain in _ASCII.items():
        cells = cells.swap(other, plain)
    return cells


def _as_programs_write(cells: Cells, mark: str) -> Cells:
    for thousands in _OTHER[mark] + _GAPS:
        cells = cells.swap(thousands, "")
    return cells if mark == "." else cells.swap(mark, ".")


def _with_leading_sign(cells: Cells) -> Cells:
    """`(5)` and `5-` are negative, and `5,-` has no cents."""
    if cells.holds("("):
        cells = cells.replace(rf"^\({_GAP}*([\d.].*?){_GAP}*\)$", r"-\1")
    if cells.holds("-\u2013\u2014") and cells.any_match(f".*{DASH}|\u2013.*"):
        cells = cells.replace(rf"(\d)[.,]{DASH}+$", r"\1").replace(r"^(\d.*\d|\d)-$", r"-\1").replace("^\u2013", "-")
    return cells


def _without_percent(cells: Cells) -> tuple[Cells, bool]:
    if not (cells.holds("%") and (percent := cells.match(rf".*\d{_GAP}*%")).any()):
        return cells, False
    if not (alike := percent | cells.equal("0")).all():
        raise CellFault(
            _first(~alike), "has no % sign, but other cells have", "write all with one, or all as fractions"
        )
    return cells.replace(f"{_GAP}*%$", ""), True


def _mark_shown(cells: Cells, point: Mask, comma: Mask) -> str | None:
    """The decimal mark, unless the column can be read in two ways. The masks say which cells each mark fits."""
    if point.all() != comma.all():
        return "." if point.all() else ","
    if not point.all():
        earlier, later = sorted((_first(~point), _first(~comma)))
        mark = "." if point[later] else ","
        message = f"has a decimal {_NAMES[mark]}, but `{cells[earlier]}` above it has a decimal {_NAMES[_OTHER[mark]]}"
        raise CellFault(later, message, "use one decimal mark in the whole column")
    return None if cells.holds(".,") and cells.any_match(_EITHER) else "."


def _settle(cells: Cells, custom: Custom, currency: str | None, percent: bool, neighbours: Neighbours) -> str:
    """The decimal mark of a column whose only marks are as in `1,234` or `1.234`."""
    doubtful = cells.match(_EITHER)
    index = _first(doubtful)
    text = cells[index]
    marked = cells.where(doubtful)
    used = text[-4]
    if not marked.all_match(f".*[{used}].*"):
        raise CellFault(index, "is in a column with both `.` and `,` before three digits", "drop the thousands marks")
    shown = {mark for column in neighbours() for mark in _marks_shown(column)}
    beside_hundreds = cells.any_match(r"[-+]?[1-9]\d\d?\d?")
    if currency in NEVER_IN_THOUSANDTHS:  # the unit is too small to be split so finely
        return _OTHER[used]
    if currency and currency not in IN_THOUSANDTHS:
        # Money rarely has three decimals, but a price of fuel does: so thousands need a sign of their own.
        is_usual = used == "," and currency in WITH_DECIMAL_POINT and "," not in shown
        if is_usual or shown == {_OTHER[used]} or beside_hundreds or marked.all_match(".*00"):
            return _OTHER[used]
        if used == "," and custom == "point" and not doubtful.all():
            return "."
    elif mark := _customary(used, shown, custom, bool(doubtful.all())):
        # What pads `2.400` with zeros would not write `600` beside it.
        is_odd = mark == used and beside_hundreds and not percent and marked.all_match(".*0")
        if not is_odd:
            return mark
    whole = text.replace(used, "")
    fraction = text.replace(used, ".")
    hint = f"write {whole} without the thousands mark, or {text}0 if the {_NAMES[used]} is a decimal mark"
    raise CellFault(index, f"could be {whole} or {fraction.rstrip('0').rstrip('.')}", hint)


def _customary(used: str, shown: set[str], custom: Custom, in_every_cell: bool) -> str | None:
    """The decimal mark that the file's other columns show, or else its kind suggests."""
    if len(shown) == 1 and (used in shown or custom != "point" or used == ","):
        return next(iter(shown))
    if used == "." and custom == "point" and shown != {","}:
        return "."
    if used == "," and custom == "point" and not in_every_cell:
        return "."  # `980` beside `"1,200"`
    return "," if used == "," and custom == "comma" and in_every_cell else None


def _marks_shown(column: Cells) -> list[str]:
    """The decimal mark of a column of numbers that can be read in one way only."""
    if not column.holds(".,"):
        return []
    column = column.where(~is_missing(column))
    marks = [mark for mark in ".," if column.all_match(_number(mark))]
    return marks if len(marks) == 1 else []
