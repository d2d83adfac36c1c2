"""Tables that fit any width and fold when they are long.

A short table that is too wide for paper is set in bands, each of which repeats its first column. Where a table still
has too little room, the style sheet sets each row as a card, with the columns' names over its cells.
"""

import heapq
import re
import zlib
from collections.abc import Iterator
from html import escape
from itertools import starmap

from pdecm.output.blocks import PAGE_ROWS, Table, cell_text, is_numeric
from pdecm.output.report.frame import note
from pdecm.output.report.lettering import breadth
from pdecm.output.tables import Column, cells, height

MOST_UNFOLDED = 40  # rows
BEFORE_FOLD = 10
IN_A_FOLD = 500  # a browser lays out only the folds that are open
MOST_UNBROKEN = 12  # rows that stay on one sheet of paper
# In `ch`:
PAPER = 98  # the width of A4, and of the page on a desktop
GAP = 1.6  # between columns
LONGEST_WORD = 22  # that is never broken
PROSE = 16  # the narrowest that a column of sentences may be


class _Column:
    def __init__(self, name: str, column: Column) -> None:
        values = cells(column, slice(PAGE_ROWS))
        self.name = name
        self.is_numeric = is_numeric(values)
        self.texts = list(map(cell_text, values))
        longest = heapq.nlargest(30, dict.fromkeys(self.texts), key=len)
        line = max(map(breadth, longest), default=0)
        word = max(map(breadth, " ".join([name, *longest]).split()), default=0)
        self.is_unbroken = line <= (LONGEST_WORD if self.is_numeric else PROSE * 0.7)
        self.has_long_words = word > LONGEST_WORD
        self.is_prose = line > PROSE
        lines = line if self.is_unbroken else min(line / 2.5, PROSE)
        self.least = max(min(word, LONGEST_WORD), lines, min(breadth(name) / 3, PROSE)) + GAP
        self.most = max(self.least, line + GAP, min(breadth(name), PROSE) + GAP)

    def rules(self, scope: str, place: int) -> Iterator[str]:
        """Its style is written once. Cells have a class, since `nth-child` makes Firefox style each on its own."""
        both = f"{scope} .c{place}"
        cell = f"{scope} td.c{place}"
        name = re.sub(r"[^\w ]", lambda found: f"\\{ord(found[0]):06x} ", self.name)
        yield f'{cell}::before{{content:"{name}"}}'
        if self.is_numeric:
            yield f"{both}{{text-align:right}}"
        if self.is_unbroken:
            yield f"{cell}{{white-space:nowrap}}"
        if self.has_long_words:
            yield f"{both}{{overflow-wrap:anywhere;min-width:{self.least - GAP:.0f}ch}}"
        if self.is_prose:
            yield f"{cell}{{--span:1/-1;--flow:row;--align:baseline;--name:0 0 var(--card)}}"


def table_html(table: Table, is_folded: bool = False) -> str:
    """One that `is_folded` already shows more rows at once."""
    columns = [_Column(name, column) for name, column in table.columns.items()]
    rows = min(height(table.columns), PAGE_ROWS)
    shown = rows if rows <= (IN_A_FOLD if is_folded else MOST_UNFOLDED) else BEFORE_FOLD
    parts = [_band(band, rows, shown) for band in (_bands(columns) if rows <= MOST_UNFOLDED else [columns])]
    if omitted := table.omitted + height(table.columns) - rows:
        limit = f": a page lists the first {PAGE_ROWS:,} of {rows + omitted:,}" if rows == PAGE_ROWS else ""
        parts.append(note(f"and {omitted:,} more{limit}"))
    caption = f"<figcaption>{escape(table.title)}</figcaption>" if table.title else ""
    return f'<figure class="table{" long" * (rows > MOST_UNBROKEN)}">{caption}{"".join(parts)}</figure>'


def _has_names(columns: list[_Column]) -> bool:
    """Whether the first column tells the rows apart, as it does unless they are one row of figures."""
    return bool(columns) and not (columns[0].is_numeric and len(columns[0].texts) == 1)


def _bands(columns: list[_Column]) -> list[list[_Column]]:
    """As few as fit on paper, and about equally wide."""
    if len(columns) < 3:
        return [columns]
    first = columns[: _has_names(columns)]

    def filled(room: float) -> list[list[_Column]]:
        bands = [[*first]]
        for column in columns[len(first) :]:
            if len(bands[-1]) > 1 and sum(each.least for each in bands[-1]) + column.least > room:
                bands.append([*first])
            bands[-1].append(column)
        return bands

    fewest = len(filled(PAPER))
    return next(bands for room in range(PAPER // 2, PAPER + 1) if len(bands := filled(room)) == fewest)


def _band(columns: list[_Column], rows: int, shown: int) -> str:
    rules = "".join(rule for place, column in enumerate(columns) for rule in column.rules("\0", place))
    name = f"t{zlib.crc32(rules.encode(errors='replace')):x}"  # a notebook has the tables of many results
    rules = rules.replace("\0", f".pdecm :where(.{name})")
    # The parts of a folded table are given the same widths, so that they line up.
    widths = [f' style="width:{column.most - GAP:.0f}ch"' if shown < rows else "" for column in columns]
    head = "".join(f"<th class=c{place}{widths[place]}>{escape(each.name)}</th>" for place, each in enumerate(columns))
    row = "<tr>" + "".join(f"<td class=c{place}>{{}}</td>" for place in range(len(columns))) + "</tr>\n"

    def part(start: int, stop: int) -> str:
        texts = zip(*(map(escape, column.texts[start:stop]) for column in columns), strict=True)
        body = "".join(starmap(row.format, texts))
        return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"

    def fold(title: str, inner: str) -> str:
        return f'<details class="rows"><summary>{title}</summary>{inner}</details>'

    html = part(0, shown)
    if shown < rows:
        starts = [shown, *range(IN_A_FOLD, rows, IN_A_FOLD)]
        spans = list(zip(starts, [*starts[1:], rows], strict=True))
        folds = (fold(f"Rows {start + 1:,} to {stop:,}", part(start, stop)) for start, stop in spans)
        html += fold(f"The other {rows - shown:,} rows", "".join(folds) if len(spans) > 1 else part(shown, rows))
    needs = max(sum(column.least for column in columns), 20)
    card = min(max((column.least for column in columns[1:] if not column.is_prose), default=0), PROSE) - GAP
    on_paper = " wide" if needs > PAPER else " slim" if needs < PAPER / 1.5 else ""
    named = ' class="named"' * _has_names(columns)
    sizes = f"--needs:{needs:.1f};--card:{max(card, 9):.0f}ch"
    return f'<style>{rules}</style><div class="fit {name}{on_paper}" style="{sizes}"><div{named}>{html}</div></div>'
