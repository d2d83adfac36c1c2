"""A model's text, and diagnostics shown in their place in it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from msgspec import Struct

from pdecm.grammar.diagnostics import Diagnostic, ModelError, Span
from pdecm.grammar.limits import check_size
from pdecm.grammar.tokens import with_plain_line_ends
from pdecm.grammar.width import width

EXCERPT_WIDTH = 160
MOST_RELATED = 5

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Source(Struct, frozen=True):
    text: str
    path: Path | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            check_size(path.stat().st_size // 4)  # before it is read; no character takes more bytes
            return cls.decoded(path.read_bytes(), path)
        except OSError as problem:
            raise ModelError.at(None, f"cannot read {path}: {problem.strerror}") from None

    @classmethod
    def decoded(cls, raw: bytes, path: Path) -> Self:
        try:
            return cls(with_plain_line_ends(raw.decode("utf-8-sig")), path)
        except UnicodeDecodeError as problem:
            line = problem.object.count(b"\n", 0, problem.start) + 1
            message = f"{path} is not UTF-8 text, from line {line} on"
            raise ModelError.at(None, message, "save the model with the encoding UTF-8") from None

    @property
    def name(self) -> str:
        return str(self.path or "<model>")

    @property
    def folder(self) -> Path:
        """Where the data files that it names are looked for."""
        return self.path.parent if self.path else Path()

    def record(self, diagnostic: Diagnostic) -> dict[str, str | int | None]:
        """The diagnostic as JSON has it."""
        file, line, column = self._place(diagnostic.span) if diagnostic.span else (self.name, None, None)
        return {
            "file": file,
            "line": line,
            "column": column,
            "message": diagnostic.message,
            "hint": diagnostic.hint,
        }

    def render(self, diagnostic: Diagnostic) -> str:
        """The message, the source line with a caret, the other statements involved, and the hint."""
        span = diagnostic.span
        place = "{}:{}:{}: ".format(*self._place(span)) if span else ""
        lines = [f"{place}{diagnostic.severity}: {diagnostic.message}"]
        marks = [(span, "^")] if span else []
        marks += [(other, "-") for other in diagnostic.related[:MOST_RELATED] if other != span]
        margin = max((len(self._gutter(marked)) for marked, _ in marks), default=0) + 2
        for marked, mark in sorted(marks):
            lines += self._excerpt(marked, mark, margin)
        if diagnostic.hint:
            lines.append(f"  hint: {diagnostic.hint}")
        return "\n".join(printable(part) for line in lines for part in line.split("\n"))

    def line(self, number: int) -> str:
        lines = self.text.split("\n", number)
        return lines[number - 1].rstrip() if 0 < number <= len(lines) else ""

    def _place(self, span: Span) -> tuple[str, int, int]:
        origin = span.origin
        return origin.file or self.name, origin.line or span.line, origin.column or span.column

    def _gutter(self, span: Span) -> str:
        file, line, _ = self._place(span)
        return f"{Path(file).name}:{line}" if span.origin.line else str(line)

    def _excerpt(self, span: Span, mark: str, margin: int) -> Iterator[str]:
        line = self.line(span.line)
        start = span.column - 1
        end = span.end_column - 1 if span.end_line == span.line else len(line)
        first = max(start - EXCERPT_WIDTH // 2, 0) if len(line) > EXCERPT_WIDTH else 0
        last = first + EXCERPT_WIDTH
        before = ("..." if first else "") + line[first:start]
        yield f"{self._gutter(span):>{margin}} | {before}{line[start:last]}{'...' if len(line) > last else ''}"
        yield f"{'':>{margin}} | {' ' * width(before)}{mark * max(width(line[start : min(end, last)]), 1)}"


def printable(text: str) -> str:
    """Text that cannot send a terminal a command."""
    return _CONTROL.sub(" ", text)
