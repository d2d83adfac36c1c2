"""A text that is read a piece at a time. A piece may be a whole table, which a parser would take word by word."""

import re

from pdecm.grammar.diagnostics import ModelError, Span


class Scanner:
    """`gap` matches what may stand between two pieces: space and comments."""

    def __init__(self, text: str, gap: str, format_name: str) -> None:
        self.text = text
        self._gap = re.compile(gap, re.DOTALL)
        self._format_name = format_name
        self._counted = 0  # where `_line` is known
        self._line = 1
        self.move_to(0)

    @property
    def is_at_end(self) -> bool:
        return self.at == len(self.text)

    def move_to(self, position: int) -> None:
        gap = self._gap.match(self.text, position)
        self.at: int = gap.end() if gap else position

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.move_to(found.end())
        return found

    def skip(self, symbol: str) -> bool:
        if is_next := self.text.startswith(symbol, self.at):
            self.move_to(self.at + len(symbol))
        return is_next

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        if self.is_at_end:
            end = len(self.text.rstrip())
            raise ModelError.at(self.span(end - 1, end), "the file ends too soon")
        raise ModelError.at(self.span(self.at, self.at + 1), f"this is not {self._format_name}", f"expected {wanted}")

    def span(self, start: int, end: int) -> Span:
        """Lines are counted from the last place asked for, so that a pass through the text counts them once."""
        count = self.text.count
        self._line += count("\n", self._counted, start) - count("\n", start, self._counted)
        self._counted = start
        column = start - self.text.rfind("\n", 0, start)
        return Span(self._line, column, self._line, column + end - start)
