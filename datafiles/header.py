"""Which row is the header: the model names its columns, so it is the first row that holds them all."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from pdecm.common.spelling import nearest
from pdecm.datafiles.faults import FileFault

SEARCHED_ROWS = 200
SPACES = " \t\r\n\v\f\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"

Rows = Sequence[Sequence[str]]
NewRows = Sequence[Sequence[str | float]]  # to be written

_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


def fold(name: str) -> str:
    """A name with its letter case and its spacing taken away."""
    return " ".join(unicodedata.normalize("NFC", name).strip(SPACES).casefold().split())


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip(SPACES))


def extent(row: Sequence[str]) -> int:
    """How many cells there are, up to the last one that is filled."""
    return max((place + 1 for place, cell in enumerate(row) if cell.strip(SPACES)), default=0)


def find_header(rows: Rows, wanted: frozenset[str]) -> int | None:
    """The index of the header among a file's first rows; `wanted` is folded."""
    if not wanted:
        return _header_by_shape(rows)
    holding = [index for index, row in enumerate(rows) if wanted <= set(map(fold, row))]
    if not holding:
        return None
    # A title may be a column's name too ("Ward" above "ward,beds"); a fuller row of names below it wins.
    named = [index for index in holding if index == holding[0] or _only_names(rows[index])]
    return max(named, key=lambda index: filled(rows[index]))


def no_header(readings: Sequence[Rows], columns: Sequence[str]) -> FileFault:
    """Why no row of any reading of a file (by each separator, or of each sheet) holds all the columns."""
    wanted = set(map(fold, columns))
    likely = [rows[index] for rows in readings if (index := _header_by_shape(rows)) is not None]
    if not likely:
        return FileFault("is empty", "its first row should name the columns")
    candidates = sorted(likely, key=filled, reverse=True) + [row for rows in readings for row in rows]
    return no_column(max(candidates, key=lambda row: len(wanted & set(map(fold, row)))), columns)


def no_column(header: Sequence[str], columns: Sequence[str]) -> FileFault:
    names = [name.strip(SPACES) for name in header if name.strip(SPACES)]
    absent = [name for name in dict.fromkeys(columns) if fold(name) not in set(map(fold, names))]
    listing = "its columns are " + ", ".join(name[:40] for name in names[:20]) + (", ..." if len(names) > 20 else "")
    close = nearest(absent[0], names)
    hint = f"did you mean `{close}`?" if close else listing
    return FileFault("has no column " + " or ".join(f"`{name}`" for name in absent), hint)


def _only_names(row: Sequence[str]) -> bool:
    return not any(_NUMBER.fullmatch(cell.strip(SPACES)) for cell in row)


def _header_by_shape(rows: Rows) -> int | None:
    """With no name to go by: the first row that is as wide as the table and is not set apart from it."""
    extents = Counter(extent(row) for row in rows if filled(row))
    if not extents:
        return None
    width = max(extents, key=lambda width: (extents[width], width))
    margin = min(next(place for place, cell in enumerate(row) if cell.strip(SPACES)) for row in rows if filled(row))
    wide = [index for index, row in enumerate(rows) if extent(row) >= width and 2 * filled(row) >= width - margin]
    if not wide:
        return next(index for index, row in enumerate(rows) if filled(row))
    first = wide[0]
    following = next((index for index in wide if index > first), first)
    set_apart = following > first + 1 and following + 1 in wide and not filled(rows[following - 1])
    if set_apart and _only_names(rows[following]) and not _only_names(rows[following + 1]):
        return following
    return first
