"""BIF, as bnlearn, pgmpy, aGrUM and JavaBayes write it."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product, repeat

from msgspec import Struct

from pdecm.grammar.diagnostics import Span
from pdecm.importers.network import ImportedNetwork, Node, Rows
from pdecm.importers.scanner import Scanner

_COMMENT = r"//[^\n]*|/\*.*?\*/"
# A backslash escapes a quote, unless that quote ends its statement, as after the name of a folder.
_QUOTED = r'"(?:\\\\|\\"(?!\s*;\s*[\n}])|[^"])*+"'
_HEAD = re.compile(rf"(network|variable|probability)\b\s*((?:[^\"{{}};/]+|{_QUOTED}|{_COMMENT}|/)*+)\{{", re.DOTALL)
_PROPERTY = re.compile(rf'property\b(?:[^";]+|(?<![0-9]){_QUOTED}|")*+;')
_TYPE = re.compile(rf'type\s+([a-z]+)\s*(?:\[\s*([0-9]{{1,9}})\s*\]\s*\{{((?:[^"}}]+|{_QUOTED})*+)\}})?')
# No entry begins with a digit, so a `;` before one is part of a state such as `[0;1[`.
_ENTRY = rf'(?:[^";/}}]+|{_QUOTED}|{_COMMENT}|/|;(?=[-+.0-9]|inf\b))++'
_INTERVAL = r"[\[\](][^\[\]()]*[\[\])]"
# The ways in which states may be set apart, since writers do not quote those with spaces or commas.
_STATE_PATTERNS = (
    rf"{_QUOTED}|[^\s,]+",
    rf"{_QUOTED}|(?=\S)(?:{_INTERVAL}|[^,])+",
    rf"{_QUOTED}|[^\s,][^,]*",
    rf"{_QUOTED}|{_INTERVAL}|[^\s,]+",
    r"[^\s,](?:[^,]|,(?!\s))*",
)
_ODD_START = re.compile(r";\s*+(?!\(|table\b|default\b|\Z)")
_MARKS = ('"', "//", "/*", "property")  # of a block that cannot just be cut at each `;`


class _Block(Struct):
    """A `probability`. Its `body` has a `separator` between its entries, and begins at `start` in the text."""

    head: str
    span: Span
    start: int
    body: str
    separator: str


def read_bif(text: str) -> ImportedNetwork:
    scanner = Scanner(text, rf"(?:\s+|{_COMMENT})*+", "BIF")
    network = ImportedNetwork()
    blocks = []
    while not scanner.is_at_end:
        head = scanner.expect(_HEAD, "`variable` or `probability`, a name and `{`")
        words = _without_comments(head[2]).strip()
        span = scanner.span(head.start(2), head.start(2) + len(words))
        if head[1] == "network":
            network.title = _unquoted(words)
            while not scanner.skip("}"):
                scanner.expect(_PROPERTY, "`property` or `}`")
        elif head[1] == "variable":
            _declare(network, Node(_unquoted(words), "chance", span=span), scanner)
        else:
            blocks.append(_Block(words.removeprefix("(").removesuffix(")"), span, scanner.at, *_body(scanner)))
        scanner.skip(";")
    network.raise_refusals()
    filled: dict[Hashable, Node] = {}  # large networks repeat their tables, as over the steps of time
    usual_labels = cache(_usual_labels)
    for block in blocks:
        child, *parents = _names(block.head, network)
        node = network.define(child, parents, block.span)
        states = [network.nodes[parent].states for parent in parents]
        alike = filled.setdefault((block.body, node.states, *states), node)
        if alike is node:
            _fill(network, node, block, scanner, usual_labels(*states) if "(" in block.body else {})
        node.table = alike.table
    network.require_tables()
    return network


def _declare(network: ImportedNetwork, node: Node, scanner: Scanner) -> None:
    kind = "discrete"
    while not scanner.skip("}"):
        if scanner.take(_PROPERTY):
            continue
        kind, count, listed = scanner.expect(_TYPE, "`type discrete [ 2 ] { yes, no };`, `property` or `}`").groups()
        scanner.skip(";")
        if count:
            ways = _ways_to_split(_without_comments(listed))
            if (states := next((way for way in ways if len(way) == int(count)), None)) is None:
                raise node.error(f"should have {count} states, but lists {len(next(_ways_to_split(listed)))}")
            node.states = tuple(states)
    if kind == "discrete":
        network.add(node)
    else:
        network.refuse(node.name, f"is {kind}", "make it discrete first", node.span)


def _body(scanner: Scanner) -> tuple[str, str]:
    """The entries up to the block's `}`, without comments and properties, and what sets them apart."""
    end = scanner.text.find("}", scanner.at)
    body = scanner.text[scanner.at : end]
    if end >= 0 and not any(mark[0] in body and mark in body for mark in _MARKS) and not _ODD_START.search(f";{body}"):
        scanner.move_to(end + 1)
        return body, ";"
    entries = []
    entry = re.compile(rf"(?=\(|table\b|default\b){_ENTRY}", re.DOTALL)
    while not scanner.skip("}"):
        if not (scanner.take(_PROPERTY) or scanner.skip(";")):
            entries.append(_without_comments(scanner.expect(entry, "a row, `table`, `default` or `}`")[0]))
    return "\0".join(entries), "\0"


def _names(head: str, network: ImportedNetwork) -> list[str]:
    """Commas and the bar are optional; where they are used, a name may have spaces in it."""
    spaced = [_unquoted(name) for name in re.findall(rf"{_QUOTED}|[^\s,|][^,|]*", head)] or [""]
    if all(name in network.nodes for name in spaced):
        return spaced
    return [_unquoted(name) for name in re.findall(rf"{_QUOTED}|[^\s,|]+", head)] or spaced


def _fill(network: ImportedNetwork, node: Node, block: _Block, scanner: Scanner, usual: Mapping[str, int]) -> None:
    """`usual` has the place of each row in the table, by its states as most tools write them."""
    *parts, rest = block.body.replace(")", block.separator).split(block.separator)
    labels = [label.strip(" \t\n(") for label in parts[::2]]
    texts = parts[1::2]
    places = list(map(usual.get, labels, repeat(-1)))
    whole = {"table": "", "default": ""}
    if -1 in places or len(labels) != len(texts) or rest.strip():
        labels = []
        texts = []
        for entry in filter(None, map(str.strip, block.body.split(block.separator))):
            if entry.startswith("("):
                label, _, text = entry[1:].rpartition(")")
                labels.append(label.strip())
                texts.append(text)
            else:
                keyword = "table" if entry.startswith("table") else "default"
                whole[keyword] = entry.removeprefix(keyword)
        places = _places(labels, [network.nodes[parent].states for parent in node.parents], usual)
    rows = Rows(places, texts, partial(_span_of_row, scanner, block, labels))
    table, default = (text.replace(",", " ").split() for text in whole.values())
    network.fill_by_state(node, table, default, rows)


def _usual_labels(*states: Sequence[str]) -> dict[str, int]:
    return {label: place for place, label in enumerate(map(", ".join, product(*states)))}


def _places(labels: list[str], states: list[Sequence[str]], usual: Mapping[str, int]) -> list[int]:
    """The row of the table that each names, or -1."""
    if all(label in usual for label in labels):
        return [usual[label] for label in labels]
    places = {row: place for place, row in enumerate(product(*states))}
    named = (map(places.get, map(tuple, _ways_to_split(label))) for label in labels)
    return [next((place for place in ways if place is not None), -1) for ways in named]


def _span_of_row(scanner: Scanner, block: _Block, labels: list[str], row: int) -> Span:
    """Sought only when there is something to say of the row."""
    end = block.start
    for label in labels[: row + 1]:
        if (found := re.compile(rf"\(\s*{re.escape(label)}\s*\)").search(scanner.text, end)) is None:
            return block.span
        start, end = found.span()
    return scanner.span(start, end)


def _ways_to_split(text: str) -> Iterator[list[str]]:
    if '"' not in text:
        yield text.replace(",", " ").split()  # as the first pattern, but sooner
    for pattern in _STATE_PATTERNS:
        yield list(map(_unquoted, re.findall(pattern, text)))


def _without_comments(text: str) -> str:
    return re.sub(rf"({_QUOTED})|{_COMMENT}", r"\1 ", text, flags=re.DOTALL) if "/" in text else text


def _unquoted(name: str) -> str:
    name = name.strip()
    return name[1:-1].replace('\\"', '"') if len(name) > 1 and name[0] == name[-1] == '"' else name
