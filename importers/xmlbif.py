"""XMLBIF 0.3, with its decision and utility variables, and 0.2, whose tables are in another order."""

import re
from itertools import product
from xml.etree.ElementTree import Element

from pdecm.grammar.diagnostics import ModelError
from pdecm.importers.markup import parse_xml, span_of
from pdecm.importers.network import ImportedNetwork, Node, Rows


def read_xmlbif(text: str) -> ImportedNetwork:
    document = parse_xml(text)
    version = _attribute(document, "VERSION")
    roots = _children(document, "NETWORK")
    if len(roots) != 1:
        raise ModelError.at(None, f"the file has {len(roots)} networks, where one is needed")
    network = ImportedNetwork(_text(roots[0], "NAME"))
    for variable in _children(roots[0], "VARIABLE"):
        _declare(network, variable)
    network.raise_refusals()
    for definition in _children(roots[0], "DEFINITION", "PROBABILITY"):
        node = network.define(_text(definition, "FOR"), _texts(definition, "GIVEN"), span_of(definition))
        # Version 0.3 brought in both the attribute and the name DEFINITION.
        is_old = version.startswith(("0.1", "0.2")) if version else _tag(definition) == "PROBABILITY"
        if is_old and node.kind == "chance":
            default = [word for part in _children(definition, "DEFAULT") for word in _table(part)]
            rows = _rows(network, node, _children(definition, "ENTRY"))
            network.fill_by_state(node, _table(definition), default, rows)
        elif _children(definition, "ENTRY"):
            raise node.error("has an ENTRY, which only a chance variable of XMLBIF 0.2 can have")
        elif node.kind != "decision":
            network.fill(node, _table(definition))
    network.require_tables()
    return network


def _rows(network: ImportedNetwork, node: Node, entries: list[Element]) -> Rows:
    combinations = product(*(network.nodes[parent].states for parent in node.parents)) if entries else ()
    places = {states: place for place, states in enumerate(combinations)}
    return Rows(
        [places.get(tuple(_texts(entry, "VALUE")), -1) for entry in entries],
        [_text(entry, "TABLE") for entry in entries],
        lambda row: span_of(entries[row]),
    )


def _declare(network: ImportedNetwork, variable: Element) -> None:
    name = _text(variable, "NAME")
    kind = (_attribute(variable, "TYPE") or _text(variable, "TYPE") or "nature").lower()
    label = _label(_texts(variable, "PROPERTY"))
    span = span_of(variable)
    if kind == "utility":
        network.add(Node(name, "utility", label=label, span=span))
    elif kind in ("nature", "chance", "discrete", "decision"):
        states = _texts(variable, "OUTCOME", "VALUE")
        network.add(Node(name, "decision" if kind == "decision" else "chance", states, label=label, span=span))
    else:
        network.refuse(name, f"is of the type `{kind}`", span=span)


def _label(properties: list[str]) -> str:
    """Of the properties, the one that is a description and not a setting such as `position = (3, 4)`."""
    described = (re.sub(r"^description\s*=\s*", "", text) for text in properties)
    return next((text for text in described if not re.match(r"\w+\s*=", text)), "")


def _table(parent: Element) -> list[str]:
    return _text(parent, "TABLE").split()


def _attribute(element: Element, name: str) -> str:
    return next((value.strip() for key, value in element.items() if key.upper() == name), "")


def _tag(element: Element) -> str:
    return element.tag.rpartition(":")[2].upper()


def _children(parent: Element, *tags: str) -> list[Element]:
    return [child for child in parent if _tag(child) in tags]


def _texts(parent: Element, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in _children(parent, *tags)]


def _text(parent: Element, tag: str) -> str:
    return " ".join(_texts(parent, tag))
