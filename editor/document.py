"""One version of an open model, and all that the compiler knows of it."""

import time
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from pdecm.compiler.check import Analysis, Symbol, analyse
from pdecm.compiler.ir.groups import Partition
from pdecm.grammar.diagnostics import Diagnostic, LimitError, Span
from pdecm.grammar.parser import ParagraphCache, Parsed, parse
from pdecm.grammar.source import Source
from pdecm.grammar.tokens import with_plain_line_ends
from pdecm.grammar.tree import File

Stamp = tuple[int, int, int] | None


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Document:
    """An edit, or a change to a data file, makes a new Document. Nothing is worked out until it is asked for."""

    def __init__(
        self, uri: str, version: int, text: str, path: Path | None, codec: PositionCodec, cache: ParagraphCache
    ) -> None:
        self.uri = uri
        self.version = version
        self.as_sent = text
        self.source = Source(with_plain_line_ends(text), path)
        self.cache = cache
        self.data_stamps: dict[Path, Stamp] = {}
        # These two come from the checks of the whole model, some time after the analysis.
        self.whole_model_diagnostics: tuple[Diagnostic, ...] = ()
        self.groups: dict[str, Partition] = {}  # by logvar
        self._codec = codec

    @cached_property
    def parsed(self) -> Parsed:
        try:
            return parse(self.source.text, self.cache)
        except LimitError as error:
            return File((), ()), error.diagnostics

    @cached_property
    def analysis(self) -> Analysis:
        file, syntax = self.parsed
        start = time.time_ns()
        analysis = analyse(file, self.source.folder, syntax=syntax)
        for path in analysis.files:
            found = stamp(path)  # a file that was written while it was being read must be read again
            self.data_stamps[path] = None if found and start <= found[-1] <= time.time_ns() else found
        return analysis

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self.analysis.diagnostics + self.whole_model_diagnostics

    @cached_property
    def lines(self) -> list[str]:
        return self.source.text.split("\n")

    @cached_property
    def names(self) -> dict[str, Symbol]:
        """What an expression can name."""
        labels = ("parfactor", "utility", "sampling", "scenario")
        return {symbol.name: symbol for symbol in self.analysis.symbols if symbol.kind not in labels}

    @cached_property
    def symbols_by_place(self) -> dict[Span, Symbol]:
        return {span: symbol for symbol in self.analysis.symbols for span in (symbol.span, *symbol.references)}

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def has_value(self, word: str) -> bool:
        """Whether some range or domain has it."""
        sets = (symbol.range for symbol in self.names.values())
        return any(among is not None and among.find(word) >= 0 for among in sets)

    def character(self, line: int, column: int) -> int:
        """A column in the client's units, from 0."""
        text = self.line(line)
        units = column - 1 if text.isascii() else self._codec.client_num_units(text[: column - 1])
        return units + self._mark_units(line)

    def range(self, span: Span) -> types.Range:
        return types.Range(
            types.Position(span.line - 1, self.character(span.line, span.column)),
            types.Position(span.end_line - 1, self.character(span.end_line, span.end_column)),
        )

    def place(self, position: types.Position) -> tuple[int, int]:
        """The line and column of a client's position."""
        line = position.line + 1
        units = self._mark_units(line)
        for column, character in enumerate(self.line(line), 1):
            if units >= position.character:
                return line, column
            units += self._codec.client_num_units(character)
        return line, len(self.line(line)) + 1

    def _mark_units(self, line: int) -> int:
        """Spans do not count a byte-order mark, but a client that sends one does."""
        return self._codec.client_num_units("\ufeff") if line == 1 and self.as_sent.startswith("\ufeff") else 0
