"""One statement's lines: its head, and its block with one row a line and the columns aligned."""

import re
from itertools import groupby

from pdecm.grammar.formatter.lines import INDENT, WIDTH, CodeLine
from pdecm.grammar.formatter.words import NEVER, SpacedWord
from pdecm.grammar.formatter.wrapping import commented_gaps, comments_above, joined, wrap
from pdecm.grammar.width import width

WIDEST_ALIGNED_CELL = 40  # a long set in one row must not push all the others to the right
DECIMAL = re.compile(r"(-?[0-9]*)(\.[0-9]+)?")


def lay_out(words: list[SpacedWord]) -> list[CodeLine]:
    kinds = [word.kind for word in words]
    lines = comments_above(words[0], 0)
    if "BLOCK" not in kinds:
        return lines + wrap(words, 0)
    opening = kinds.index("BLOCK")
    closing = kinds.index("END_BLOCK")
    head = words[: opening + 1]
    inside = words[opening + 1 : closing]
    tail = words[closing:]
    rows = [list(row) for is_break, row in groupby(inside, lambda word: word.kind == "BREAK") if not is_break]
    if (kinds[0] == "scenario" or not rows) and not commented_gaps(words):
        settings = f" {'; '.join(map(joined, rows))} " if rows else ""
        if width(text := joined(head) + settings + joined(tail)) <= WIDTH:
            return [*lines, CodeLine(0, text, tail[-1].comment)]
    if kinds[0] not in ("sampling", "scenario"):
        _align([row for row in rows if not commented_gaps(row)])
    body = [line for row in rows for line in comments_above(row[0], INDENT) + wrap(row, INDENT)]
    body += comments_above(tail[0], INDENT)
    filled = [index for index, line in enumerate(body) if line.code or line.comment] or [0, -1]
    return lines + wrap(head, 0) + body[filled[0] : filled[-1] + 1] + wrap(tail, 0)


def _align(rows: list[list[SpacedWord]]) -> None:
    """Pad each pattern to its column, and numbers to their decimal point."""
    table = [_cells(row) for row in rows]
    widths: dict[int, int] = {}
    for cells in table:
        for column, cell in enumerate(cells[:-1]):
            if (size := width(joined(cell))) <= WIDEST_ALIGNED_CELL:
                widths[column] = max(widths.get(column, 0), size)
    numbers = [DECIMAL.fullmatch(joined(cells[-1])) for cells in table]
    whole_parts = [len(number[1]) for number in numbers if number] if all(numbers) else [0] * len(table)
    longest_whole_part = max(whole_parts, default=0)
    for cells, whole_part in zip(table, whole_parts, strict=True):
        for column, following in enumerate(cells[1:]):
            following[0].space = 1 + max(0, widths.get(column, 0) - width(joined(cells[column])))
            following[0].break_cost = NEVER
        cells[-1][0].space += longest_whole_part - whole_part


def _cells(row: list[SpacedWord]) -> list[list[SpacedWord]]:
    """Each pattern with the comma or colon after it, then the value."""
    cells: list[list[SpacedWord]] = [[]]
    for word in row:
        cells[-1].append(word)
        if not word.depth and word.kind in ",:":
            cells.append([])
    return cells
