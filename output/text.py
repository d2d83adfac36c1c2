"""Blocks as text for a terminal."""

from collections.abc import Callable, Iterable, Iterator

from pdecm.grammar.source import printable
from pdecm.grammar.width import width
from pdecm.output.blocks import Block, Drawing, Heading, Line, Table, cell_text, is_numeric
from pdecm.output.tables import cells

Paint = Callable[[str, str], str]  # (text, tone) -> text


def _unpainted(text: str, tone: str) -> str:
    return text


def render(blocks: Iterable[Block], paint: Paint = _unpainted) -> str:
    return Transcript(paint).continued(blocks)


class Transcript:
    """Text that comes in parts. Printed one after another, they are the text of all their blocks."""

    def __init__(self, paint: Paint) -> None:
        self._paint = paint
        self._last: Block | None = None

    def continued(self, blocks: Iterable[Block]) -> str:
        lines: list[str] = []
        last = self._last
        for block in blocks:
            match block:
                case Heading(text):
                    new = [self._paint(printable(text), "heading")]
                case Line(text, tone):
                    new = [self._paint(printable(text), tone)]
                case Table():
                    new = list(_table(block, self._paint))
                case Drawing(text):
                    new = [text]
                case _:
                    continue
            if last is not None and (isinstance(last, Table | Drawing) or not isinstance(block, Line)):
                lines.append("")
            lines += new
            last = block
        self._last = last
        return "\n".join(lines)


def _table(table: Table, paint: Paint) -> Iterator[str]:
    if table.title:
        yield paint(printable(table.title), "answer")
    padded = []
    for name, column in table.columns.items():
        values = cells(column)
        texts = [name, *map(cell_text, values)]
        padded.append(_aligned(texts, str.rjust if is_numeric(values) else str.ljust))
    for position, row in enumerate(zip(*padded, strict=True)):
        if line := ("  " + "  ".join(row)).rstrip():
            yield line if position else paint(line, "note")
    if table.omitted:
        yield paint(f"  ... and {table.omitted:,} more", "note")


def _aligned(texts: list[str], pad: Callable[[str, int], str]) -> list[str]:
    if (whole := "".join(texts)).isascii() and whole.isprintable():
        widest = max(map(len, texts))
        return [pad(text, widest) for text in texts]
    texts = list(map(printable, texts))
    widest = max(map(width, texts))
    return [pad(text, widest + len(text) - width(text)) for text in texts]
