"""What an answer says of the files that it was made from. It names no folder, since answers are passed on."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pdecm.compiler.ir.model import ParamValue
from pdecm.datafiles.reading import Reading, file_name, sentence
from pdecm.output.blocks import Block, Line
from pdecm.output.result import Presentable
from pdecm.output.tables import Columns

_ROOTED = re.compile(r"[/\\].*[/\\]|~[/\\]|\.\.[/\\]|[A-Za-z]:[/\\]")


def reading_blocks(readings: Sequence[Reading]) -> Iterator[Block]:
    if readings:
        text = sentence(readings)
        on_page = text.replace("`else` filled", "a default filled").replace("`pdecm import` prints", "There are")
        yield Line(text, "note", on_page)


def without_folder(value: ParamValue, readings: Sequence[Reading]) -> ParamValue:
    """A param as it is shown. Other text may have a slash too, as `km/h` has."""
    if not isinstance(value, str):
        return value
    name = file_name(value)
    is_read = any(file_name(value, reading.sheet) == reading.file for reading in readings)
    return name if is_read or _ROOTED.match(value) else value


class WithReadings(Presentable):
    """An answer that is no `Run`, with the line on what was read."""

    def __init__(self, answer: Presentable, readings: Sequence[Reading]) -> None:
        self.title = answer.title
        self._answer = answer
        self._readings = readings

    def record(self) -> dict[str, Any]:
        return self._answer.record() | {"read": self._readings}

    def blocks(self) -> Iterator[Block]:
        yield from self._answer.blocks()
        yield from reading_blocks(self._readings)

    def tables(self) -> dict[str, Columns]:
        return self._answer.tables()

    def documents(self) -> dict[str, str]:
        return self._answer.documents()
