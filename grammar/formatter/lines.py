"""Lines of output, and their text."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from pdecm.grammar.width import width

WIDTH = 120
INDENT = 2


class CodeLine(Struct):
    """With no `code` and no `comment`, a blank line."""

    indent: int = 0
    code: str = ""
    comment: str = ""


def render(lines: list[CodeLine]) -> str:
    """The comments at the ends of neighbouring lines share a column."""
    texts = []
    for commented, group in groupby(lines, lambda line: bool(line.code and line.comment)):
        for run in _fitting(list(group)) if commented else [list(group)]:
            column = max(map(_comment_column, run))
            for line in run:
                gap = column - line.indent - width(line.code) if commented else 0
                texts.append(f"{' ' * line.indent}{line.code}{' ' * gap}{line.comment}".rstrip())
    text = "\n".join(texts).lstrip("\n")
    return text and text + "\n"


def _fitting(lines: list[CodeLine]) -> Iterator[list[CodeLine]]:
    """A new run starts where one column for all would push a comment past the margin."""
    start = column = longest = 0
    for at, line in enumerate(lines):
        column, longest = max(column, _comment_column(line)), max(longest, width(line.comment))
        if column + longest > WIDTH and at > start:
            yield lines[start:at]
            start, column, longest = at, _comment_column(line), width(line.comment)
    yield lines[start:]


def _comment_column(line: CodeLine) -> int:
    return line.indent + width(line.code) + 2
