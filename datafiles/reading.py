"""What was read from a file, so that a run can say so."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

Kind = Literal["header", "note", "total"]  # of a row that is not data

_MOST_FILES = 10
_MOST_ROWS = 5
_KINDS = {"header": ("a second header", "headers"), "note": ("a note", "notes"), "total": ("a total", "totals")}


class Reading(Struct, frozen=True):
    """`rows` counts the `hidden` ones, which are read like any other, but not those `left_out`."""

    file: str  # without its folder, since results are passed on
    sheet: str | None
    rows: int
    hidden: int
    left_out: dict[Kind, tuple[int, ...]]  # the numbers of rows
    filled: int = 0  # missing cells that took an `else` value
    unlisted: int = 0  # keys with no row, which took it too
    encoding: str | None = None  # if it was guessed

    def __str__(self) -> str:
        guess = [f"encoding guessed to be {self.encoding}"] if self.encoding else []
        return f"{self.file} ({', '.join([*self._facts(), *guess])})"

    def _facts(self) -> Iterator[str]:
        if self.sheet is not None:
            yield f"sheet {self.sheet}"
        yield _counted(self.rows, "row")
        if self.hidden:
            yield f"{self.hidden:,} of them hidden"
        filled = [_counted(self.filled, "cell")] if self.filled else []
        filled += [f"{_counted(self.unlisted, 'value')} with no row"] if self.unlisted else []
        if filled:
            yield f"`else` filled {' and '.join(filled)}"
        for kind, rows in self.left_out.items():
            one, several = _KINDS[kind]
            listed = ", ".join(map(str, rows[:_MOST_ROWS])) + _more(len(rows) - _MOST_ROWS)
            yield f"row {listed} left out as {one}" if len(rows) == 1 else f"rows {listed} left out as {several}"


class NetworkReading(Reading, frozen=True):
    """Of another tool's network, whose `rows` are its variables; or of its evidence, whose rows are observations."""

    format: str = ""
    notes: tuple[str, ...] = ()  # sentences on what was not taken just as it stands

    def _facts(self) -> Iterator[str]:
        if self.format == "evidence":
            yield _counted(self.rows, "observation")
        else:
            yield f"{self.format}, {_counted(self.rows, 'variable')}"


def sentence(readings: Sequence[Reading]) -> str:
    said = list(dict.fromkeys(map(str, readings)))  # a file may be both the model's data and the sheet
    notes = [note for each in readings if isinstance(each, NetworkReading) for note in each.notes]
    if len(notes) > _MOST_ROWS:
        notes[_MOST_ROWS - 1 :] = [f"`pdecm import` prints {len(notes) - _MOST_ROWS + 1:,} more such notes."]
    return " ".join([f"Read {'; '.join(said[:_MOST_FILES])}{_more(len(said) - _MOST_FILES)}.", *notes])


def file_name(path: str, sheet: str | None = None) -> str:
    """Without the folder, of any system, and without the `#` that chose `sheet`."""
    name = re.split(r"[/\\]", path)[-1]
    chosen = sheet is not None and re.fullmatch(rf"(.+)#\s*{re.escape(sheet.strip())}\s*", name, re.IGNORECASE)
    return chosen[1] if chosen else name


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _more(count: int) -> str:
    return f" and {count:,} more" if count > 0 else ""
