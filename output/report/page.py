"""Blocks as HTML. Every word that comes from a model or its data is escaped."""

import re
from collections.abc import Iterable
from functools import partial
from html import escape
from importlib.resources import files
from itertools import pairwise

from msgspec.structs import replace

from pdecm.common.version import VERSION
from pdecm.output.blocks import Bars, Block, Diagram, Drawing, Folded, Gloss, Heading, Line, PageOnly, Table
from pdecm.output.files.seals import BLANK, sealed
from pdecm.output.report.bars import repeats
from pdecm.output.report.charts import drawn
from pdecm.output.report.frame import ROOMS
from pdecm.output.report.tables import table_html

# The browser is told to run no script and fetch nothing, whatever the page should hold.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
STYLE_SHEETS = ("report.css", "tables.css", "charts.css", "pictures.css")


def page(title: str, blocks: Iterable[Block]) -> str:
    return sealed(f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="{BLANK}">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{_style()}</style>
</head>
<body class="pdecm page">
<h1>{escape(title)}</h1>
{_sections(blocks)}
<footer>Made by pdecm {VERSION}.</footer>
</body>
</html>
""")


def fragment(blocks: Iterable[Block]) -> str:
    """For a notebook, which is told not to read what stands between dollar signs as a formula."""
    return f'<div class="pdecm tex2jax_ignore mathjax_ignore"><style>{_style()}</style>\n{_sections(blocks)}</div>'


def _style() -> str:
    def sheet(name: str) -> str:
        return files("pdecm.output.report").joinpath(name).read_text(encoding="utf-8")

    # Firefox prints nothing of a table whose layout a container query changes, so paper has a class in its place.
    cards = sheet("cards.css")
    rules = [
        *map(sheet, STYLE_SHEETS),
        f"@container fit (width < 10em) {{\n{cards}}}\n",
        f"@media print {{\n{cards.replace('.fit', '.fit.wide')}}}\n",
        *(
            f"@container area ({extent} < {room}px) {{ .pdecm .{extent[0]}{room} {{ visibility: hidden; }} }}\n"
            for extent in ("width", "height")
            for room in ROOMS[1:]
        ),
    ]
    return re.sub(r"/\*.*?\*/\s*", "", "".join(rules), flags=re.DOTALL)


def _sections(blocks: Iterable[Block]) -> str:
    sections: list[list[Block]] = [[]]
    diagrams: list[Block] = []
    for block in _explained_once(blocks, set()):
        if isinstance(block, Heading):
            sections.append([])
        if isinstance(block, Diagram):
            diagrams.append(Folded(block.title, partial(list, [replace(block, title="")])))
        else:
            sections[-1].append(block)
    sections.append(diagrams)
    return "\n".join(f"<section>\n{inner}\n</section>" for inner in map(_elements, sections) if inner)


def _elements(blocks: Iterable[Block], is_folded: bool = False) -> str:
    """A heading shares a box with what follows it, which keeps them on one sheet of paper."""
    elements: list[str] = []
    is_after_heading = False
    whole = (block.whole() if isinstance(block, Table) and block.whole else block for block in blocks)
    for block, following in pairwise([*whole, None]):
        if isinstance(block, Table) and isinstance(following, Bars) and repeats(following, block):
            continue
        if block and (element := _element(block, is_folded)):
            elements.append(f'<div class="opening">{elements.pop()}\n{element}</div>' if is_after_heading else element)
            is_after_heading = isinstance(block, Heading)
    return "\n".join(elements)


def _explained_once(blocks: Iterable[Block], explained: set[Gloss]) -> list[Block]:
    """What is folded is made after this returns, so a term is explained in the open if it is used there."""
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, Gloss):
            kept += [] if block in explained else [block]
            explained.add(block)
        elif isinstance(block, PageOnly):
            kept += _explained_once(block.blocks(), explained)
        elif isinstance(block, Folded):
            kept.append(replace(block, blocks=partial(_unfolded, block, explained)))
        else:
            kept.append(block)
    return kept


def _unfolded(folded: Folded, explained: set[Gloss]) -> list[Block]:
    return _explained_once(folded.blocks(), explained)


def _element(block: Block, is_folded: bool) -> str:
    match block:
        case Heading(text, on_page):
            text = on_page or text
            return f"<h3>{escape(text)}</h3>" if is_folded else f"<h2>{escape(text)}</h2>"
        case Line(text, tone, on_page):
            return "" if on_page == "" else f'<p class="{tone}">{escape(on_page or text)}</p>'
        case Gloss(text):
            return f'<p class="note">{escape(text)}</p>'
        case Table():
            return table_html(block, is_folded)
        case Folded(title, blocks):
            inner = _elements(blocks(), is_folded=True)
            return inner and f"<details><summary>{escape(title)}</summary>\n{inner}\n</details>"
        case Drawing() | PageOnly():
            return ""
    picture = drawn(block)
    caption = f"<figcaption>{escape(block.title)}</figcaption>" if block.title else ""
    return picture and f'<figure class="chart">{caption}{picture}</figure>'
