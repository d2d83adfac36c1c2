"""A network as the text of a model, laid out as the formatter would, which would take seconds over large tables."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.common.limits import IMPORTED_CELLS
from pdecm.grammar.diagnostics import LimitError
from pdecm.grammar.formatter import format_text
from pdecm.grammar.formatter.layout import DECIMAL, WIDEST_ALIGNED_CELL
from pdecm.grammar.formatter.lines import INDENT, WIDTH, CodeLine, render
from pdecm.grammar.limits import MAX_CHARACTERS
from pdecm.grammar.width import width
from pdecm.importers.description import Statement, Table, paragraphs
from pdecm.importers.names import one_line
from pdecm.importers.network import ImportedNetwork

_Row = tuple[tuple[str, ...], str]  # its patterns and its entry

_WORTH_A_DEFAULT = 4  # alike rows
_NO_TITLES = ("", "unknown", "unnamed", "network", "mynetwork", "anonymousbn")
_RUN_IT = "run the file as it is, with `pdecm run`"
_ITEM = re.compile(r'(?:"[^"]*"|[^",])+,?')  # up to a comma at which a line may end


def write_model(network: ImportedNetwork) -> str:
    if network.cells > IMPORTED_CELLS:
        message = f"the tables have more than {IMPORTED_CELLS:,} entries, which is the limit for an import"
        raise LimitError.at(None, message, _RUN_IT)
    title = "" if network.title.lower() in _NO_TITLES else f"{network.title}. "
    files = " and ".join(map(str, network.readings))
    lines = [CodeLine(comment=f"# {one_line(line)}") for line in (f"{title}Imported from {files}.", *network.notes)]
    for paragraph in paragraphs(network):
        lines.append(CodeLine())
        for statement in paragraph:
            lines += _lines(statement)
    text = render(lines)
    if len(text) > MAX_CHARACTERS:
        message = f"the model would have {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
        raise LimitError.at(None, message, _RUN_IT)
    return text


def _lines(statement: Statement) -> list[CodeLine]:
    text = statement.text
    table = statement.table
    if table is None:
        lines = _filled(text, 0) if text.startswith("prv ") else _formatted(text)
    elif table.labels:
        lines = _filled(f"{text} {{", 0)
    else:
        [entry] = _entries(table)
        is_short = width(text + entry) + len(" = ") <= WIDTH
        lines = [CodeLine(0, f"{text} = {entry}")] if is_short else [CodeLine(0, f"{text} ="), *_filled(entry, INDENT)]
    lines[-1].comment = statement.comment and f"# {statement.comment}"
    return [*lines, *_body(table), CodeLine(0, "}")] if table and table.labels else lines


def _formatted(text: str) -> list[CodeLine]:
    """Only a long statement, or one with a block, has a layout to choose."""
    if width(text) <= WIDTH and not text.endswith("}"):
        return [CodeLine(0, text)]
    return [CodeLine(0, line) for line in format_text(text).splitlines()]


def _filled(text: str, indent: int, start: str = "") -> list[CodeLine]:
    """`start + text`, with as many of the text's items on each line as there is room for."""
    if indent + width(start + text) <= WIDTH:
        return [CodeLine(indent, start + text)]
    if not text.startswith("["):
        first, *items = _ITEM.findall(text)
        lines = [CodeLine(indent, start + first)]
        for item in items:
            if lines[-1].indent + width(lines[-1].code + item) <= WIDTH:
                lines[-1].code += item
            else:
                lines.append(CodeLine(indent + INDENT, item.lstrip()))
        return lines
    lines = []  # of numbers, in which every space follows a comma
    while text:
        own = indent + INDENT * bool(lines)
        room = max(WIDTH - own - width(start), 0)
        cut = len(text) if len(text) <= room else max(text.rfind(" ", 0, room + 1), f"{text} ".find(" "))
        lines.append(CodeLine(own, start + text[:cut]))
        text = text[cut + 1 :]
        start = ""
    return lines


def _body(table: Table) -> list[CodeLine]:
    entries = _entries(table)
    rows = list(_rows(table.labels, entries))
    common, count = Counter(entry for _, entry in rows).most_common(1)[0]
    if count >= max(_WORTH_A_DEFAULT, len(rows) / 3):
        rows = [*(row for row in rows if row[1] != common), (("_",) * len(table.labels), common)]
    columns = zip(*(patterns for patterns, _ in rows), strict=True)
    marks = "," * (len(table.labels) - 1) + ":"
    starts = map("".join, zip(*map(_padded, columns, marks), strict=True))
    decimals = {entry: DECIMAL.fullmatch(entry) for _, entry in rows}
    wholes = {entry: len(found[1]) for entry, found in decimals.items() if found} if all(decimals.values()) else {}
    longest = max(wholes.values(), default=0)
    return [
        line
        for start, (_, entry) in zip(starts, rows, strict=True)
        for line in _filled(entry, INDENT, start + " " * (longest - wholes.get(entry, 0)))
    ]


def _padded(patterns: Sequence[str], mark: str) -> Iterator[str]:
    widths = {pattern: width(pattern + mark) for pattern in set(patterns)}
    widest = max((size for size in widths.values() if size <= WIDEST_ALIGNED_CELL), default=0)
    cells = {pattern: pattern + mark + " " * (1 + max(widest - size, 0)) for pattern, size in widths.items()}
    return map(cells.__getitem__, patterns)


def _rows(labels: Sequence[Sequence[str]], entries: list[str], before: tuple[str, ...] = ()) -> Iterator[_Row]:
    """With `_` for an argument that makes no difference there."""
    own, *later = labels
    size = len(entries) // len(own)
    for at, label in enumerate(["_"] if entries == entries[:size] * len(own) else own):
        if later:
            yield from _rows(later, entries[at * size : (at + 1) * size], (*before, label))
        else:
            yield (*before, label), entries[at]


def _entries(table: Table) -> list[str]:
    """Fifteen digits keep any decimal that a person typed, and drop a float's noise."""
    numbers = table.numbers + 0.0  # which makes -0 a plain 0
    if numbers.ndim == len(table.labels):
        return [f"{number:.15g}" for number in numbers.ravel().tolist()]
    distinct, places = np.unique(numbers, return_inverse=True)
    texts = np.array([f"{number:.15g}" for number in distinct.tolist()], dtype=object)
    return [f"[{', '.join(row)}]" for row in texts[places.reshape(-1, numbers.shape[-1])].tolist()]
