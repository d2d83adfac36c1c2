"""Hugin's NET language: networks, and influence diagrams of limited memory."""

import re
from itertools import pairwise

import numpy as np
from msgspec import Struct

from pdecm.grammar.diagnostics import Span
from pdecm.importers.network import ImportedNetwork, Node
from pdecm.importers.scanner import Scanner

_GAP = r"(?:\s+|%[^\n]*)*+"
_NAME = r'[^\s%=;:|(){}"]+'
_STRING = r'"(?:[^"\\]+|\\.)*+"'
_KIND = r"(?:(?:discrete|continuous)\s+)?(?:node|decision|function)|utility|temporal|class|net|potential|instance"
_HEAD = re.compile(rf'({_KIND})\b{_GAP}((?:[^%{{}}"]+|%[^\n]*)*+)\{{')
# aGrUM does not quote its states, so a `;` before a digit is part of one such as `[0;1[`.
_ATTRIBUTE = re.compile(rf'({_NAME}){_GAP}=((?:[^"%;{{}}]+|{_STRING}|%[^\n]*|;(?=[-+.0-9]|inf\b))++);', re.DOTALL)
_PART = re.compile(rf'({_STRING})|%[^\n]*|([^\s()%"]+)', re.DOTALL)
_FLATTEN = "in Hugin, save the compiled domain as a NET file, which has no classes"


class _Block(Struct):
    kind: list[str]
    head: str  # what stands between the kind and the `{`
    span: Span
    attributes: dict[str, str]

    def words(self, attribute: str) -> list[str]:
        """The value as a flat list of its strings and words."""
        value = self.attributes.get(attribute, "")
        if '"' not in value:
            return _without_comments(value).replace("(", " ").replace(")", " ").split()
        return [
            part[2] or re.sub(r"\\(.)", r"\1", part[1][1:-1].replace("\\n", " "))
            for part in _PART.finditer(value)
            if part.lastindex
        ]


def read_hugin(text: str) -> ImportedNetwork:
    network = ImportedNetwork()
    potentials = []
    for block in _blocks(text):
        match block.kind:
            case ["class"] if network.title:
                network.refuse(block.head, "is a second class", _FLATTEN, block.span)
                break
            case ["class"]:
                network.title = block.head
            case ["instance"]:
                network.refuse(block.head.split(":")[0].strip(), "is an instance of a class", _FLATTEN, block.span)
            case ["potential"]:
                potentials.append((block, *_family(network, block)))
            case kind if kind != ["net"]:
                _declare(network, block)
    network.raise_refusals()
    for block, name, parents in potentials:
        node = network.define(name, parents, block.span)
        if node.kind != "decision" and "data" in block.attributes:
            network.fill(node, block.words("data"))
    network.compare_repeats()
    for node in network.nodes.values():
        _complete(network, node)
    return network


def _blocks(text: str) -> list[_Block]:
    """Those in a class follow it."""
    scanner = Scanner(text, _GAP, "Hugin's NET language")
    blocks = []
    unclosed: list[_Block] = []
    while unclosed or not scanner.is_at_end:
        if unclosed and scanner.skip("}"):
            unclosed.pop()
        elif unclosed and (attribute := scanner.take(_ATTRIBUTE)):
            unclosed[-1].attributes[attribute[1]] = attribute[2]
        elif unclosed and unclosed[-1].kind != ["class"]:
            scanner.expect(_ATTRIBUTE, "`name = value;` or `}`")
        else:
            head = scanner.expect(_HEAD, "`node` or `potential`, a name and `{`")
            words = _without_comments(head[2]).strip()
            span = scanner.span(head.start(2), head.start(2) + len(words))
            blocks.append(_Block(head[1].split(), words, span, {}))
            unclosed.append(blocks[-1])
    return blocks


def _family(network: ImportedNetwork, potential: _Block) -> tuple[str, list[str]]:
    """The node that a potential is for, and its parents."""
    children, _, parents = potential.head.removeprefix("(").removesuffix(")").partition("|")
    name, *others = children.split() or [""]
    if others:
        network.refuse(name, f"shares one potential with `{others[0]}`", span=potential.span)
    if potential.words("model_data"):
        hint = "in Hugin, switch its table from expressions to manual"
        network.refuse(name, "has its table made by an expression", hint, potential.span)
    return name, parents.split()


def _declare(network: ImportedNetwork, block: _Block) -> None:
    kind = block.kind
    if "continuous" in kind:
        network.refuse(block.head, "is continuous", "make it discrete first", block.span)
    elif "function" in kind or "temporal" in kind:
        network.refuse(block.head, f"is a {kind[-1]} node", span=block.span)
    else:
        node = Node(block.head, "chance", label=" ".join(block.words("label")), span=block.span)
        node.kind = "utility" if "utility" in kind else "decision" if "decision" in kind else "chance"
        node.states = _states(block) if node.is_variable else ()
        network.add(node)


def _states(block: _Block) -> list[str]:
    """Numbered and interval nodes leave their labels empty."""
    labels = block.words("states")
    values = block.words("state_values")
    if labels and all(labels):
        return labels
    if block.words("subtype") == ["interval"]:
        return [f"{low} to {high}" for low, high in pairwise(values)]
    return values or [label or str(number) for number, label in enumerate(labels)]


def _complete(network: ImportedNetwork, node: Node) -> None:
    """As Hugin does: a table that is left out is even, and each distribution is scaled to sum to 1."""
    if node.kind == "decision":
        return
    if node.table is None:
        node.table = np.full(network.shape(node), float(node.kind == "chance"))
        network.notes.append(f"{node.name} has no table in the file, so all its entries are the same.")
    if node.kind == "chance":
        totals = node.table.sum(-1, keepdims=True)
        node.table = node.table / np.where((totals > 0) & (np.abs(totals - 1) > 1e-4), totals, 1)


def _without_comments(text: str) -> str:
    return re.sub(r"%[^\n]*", "", text) if "%" in text else text
