"""Blocks as HTML. Every word that comes from a model or its data is escaped here or by the plotting library."""

from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from pdecm.common.version import VERSION
from pdecm.output.blocks import Block, Drawing, Folded, Heading, Line, Table, cell_text, is_numeric
from pdecm.output.files.seals import BLANK, sealed
from pdecm.output.tables import cells

# The browser is told to run no script and fetch nothing, whatever the page should hold.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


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
    return f'<div class="pdecm"><style>{_style()}</style>\n{_sections(blocks)}</div>'


def _style() -> str:
    return files("pdecm.output.report").joinpath("report.css").read_text(encoding="utf-8")


def _sections(blocks: Iterable[Block]) -> str:
    sections: list[list[str]] = [[]]
    for block in blocks:
        if isinstance(block, Heading):
            sections.append([])
        sections[-1].append(_element(block))
    return "\n".join("<section>\n" + "\n".join(elements) + "\n</section>" for elements in sections if elements)


def _element(block: Block) -> str:
    match block:
        case Heading(text):
            return f"<h2>{escape(text)}</h2>"
        case Line(text, tone, on_page):
            return "" if on_page == "" else f'<p class="{tone}">{escape(on_page or text)}</p>'
        case Table():
            return "".join(_table(block.whole() if block.whole else block))
        case Folded(title, blocks):
            inner = "\n".join(map(_element, blocks()))
            return f"<details><summary>{escape(title)}</summary>\n{inner}\n</details>"
        case Drawing():
            return ""
    from pdecm.output.report.painter import paint

    picture = paint(block)
    return picture and f"<figure><figcaption>{escape(block.title)}</figcaption>{picture}</figure>"


def _table(table: Table) -> Iterator[str]:
    columns = [cells(column) for column in table.columns.values()]
    classes = [' class="number"' if is_numeric(column) else "" for column in columns]

    def row(tag: str, texts: Iterable[str]) -> str:
        pairs = zip(classes, texts, strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in pairs) + "</tr>\n"

    yield f"<figure><figcaption>{escape(table.title)}</figcaption>" if table.title else "<figure>"
    yield f"<table><thead>{row('th', table.columns)}</thead><tbody>"
    yield from (row("td", map(cell_text, values)) for values in zip(*columns, strict=True))
    yield "</tbody></table>"
    if table.omitted:
        yield f'<p class="note">and {table.omitted:,} more</p>'
    yield "</figure>"
