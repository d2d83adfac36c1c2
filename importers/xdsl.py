"""GeNIe's XDSL: tables, deterministic and noisy-MAX nodes, decisions, and utilities with their weights."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.importers.markup import parse_xml, span_of
from pdecm.importers.network import WRITTEN_BY_AGRUM, ImportedNetwork, Node, numbers
from pdecm.importers.noisy_max import fill_noisy_max

_CHANCE = ("cpt", "deterministic", "noisymax")
_REFUSED = {
    "equation": ("is an equation node", "make it a discrete chance node first"),
    "noisyadder": ("is a noisy adder", "in GeNIe, change its type to a general chance node"),
}


def read_xdsl(text: str) -> ImportedNetwork:
    root = parse_xml(text)
    network = ImportedNetwork(next((genie.get("name", "") for genie in root.iter("genie")), root.get("id", "")))
    labels = {node.get("id"): node.findtext("name", "") for node in root.iterfind("extensions//node")}
    by_agrum = any(genie.get("app", "").startswith("aGrUM") for genie in root.iter("genie"))
    elements = root.findall("nodes/*")
    for element in elements:
        _declare(network, element, labels.get(element.get("id"), ""))
        if by_agrum and len(_words(element, "parents")) > 1:
            network.refuse(element.get("id", ""), *WRITTEN_BY_AGRUM)
    network.raise_refusals()
    for element in elements:
        if element.tag != "mau":
            name, parents = element.get("id", ""), _words(element, "parents")
            _fill(
                network, network.define(name, parents, span_of(element), has_table=element.tag != "noisymax"), element
            )
    _weigh_utilities(network, [element for element in elements if element.tag == "mau"])
    _remember(network)
    return network


def _declare(network: ImportedNetwork, element: Element, label: str) -> None:
    name = element.get("id", "")
    states = [state.get("id", "") for state in element.iterfind("state")]
    span = span_of(element)
    if element.get("dynamic"):
        network.refuse(name, "belongs to a dynamic network", "in GeNIe, unroll the network first", span)
    elif element.tag in _CHANCE:
        network.add(Node(name, "chance", states, label=label, span=span))
    elif element.tag == "decision":
        network.add(Node(name, "decision", states, label=label, span=span))
    elif element.tag == "utility":
        network.add(Node(name, "utility", label=label, span=span))
    elif element.tag != "mau":
        what, hint = _REFUSED.get(element.tag, (f"is a `{element.tag}` node", None))
        network.refuse(name, what, hint, span)
    elif element.find("weights") is None:
        network.refuse(name, "combines utilities by an expression", "only a weighted sum can be imported", span)


def _fill(network: ImportedNetwork, node: Node, element: Element) -> None:
    if element.tag == "deterministic":
        node.table = _deterministic(network, node, _words(element, "resultingstates"))
    elif element.tag == "noisymax":
        fill_noisy_max(network, node, _words(element, "strengths"), _words(element, "parameters"))
    elif element.tag != "decision":
        network.fill(node, _words(element, "probabilities" if element.tag == "cpt" else "utilities"))


def _deterministic(network: ImportedNetwork, node: Node, results: list[str]) -> Floats:
    shape = network.shape(node)
    if len(results) != math.prod(shape[:-1]) or not set(results) <= set(node.states):
        raise node.error("does not give one of its states for each combination of its parents")
    return np.asarray(np.equal.outer(results, node.states), np.float64).reshape(shape)


def _weigh_utilities(network: ImportedNetwork, sums: list[Element]) -> None:
    """Fold the weights of the sums, which may be nested, into the utilities under them."""
    summed = {parent for element in sums for parent in _words(element, "parents")}
    weights: dict[str, float] = {}
    for element in reversed(sums):  # a file has each node after its parents
        node = Node(element.get("id", ""), "utility")
        parents = _words(element, "parents")
        if node.name in summed and node.name not in weights:
            raise node.error("comes after a sum that uses it")
        for parent in parents:
            if parent in network.nodes and network.nodes[parent].is_variable:
                network.refuse(node.name, f"has weights that depend on `{parent}`")
        network.raise_refusals()
        own = weights.pop(node.name, 1)
        for parent, weight in zip(parents, numbers(node, _words(element, "weights"), len(parents)), strict=True):
            weights[parent] = weights.get(parent, 0) + own * weight
    for name, weight in weights.items():
        utility = network.nodes.get(name)
        if utility is None or utility.table is None:
            raise Node(name, "utility").error("is added up, but is not declared before the sum")
        if weight != 1:
            utility.table = utility.table * weight
            network.notes.append(f"The entries of {name} include its weight, {weight:g}.")


def _remember(network: ImportedNetwork) -> None:
    """GeNIe takes it that a decision knows the earlier decisions and all that they saw, with no arcs to say so."""
    earlier: dict[str, dict[str, None]] = {}  # for each node, the decisions among its ancestors and itself
    for node in network.in_order():
        decisions = {name: None for parent in node.parents for name in earlier[parent]}
        if node.kind == "decision":
            seen = (name for decision in decisions for name in (*network.nodes[decision].parents, decision))
            if remembered := [name for name in dict.fromkeys(seen) if name not in node.parents]:
                node.parents = [*node.parents, *remembered]
                network.notes.append(f"{node.name} also remembers {', '.join(remembered)}, as it does in GeNIe.")
            decisions[node.name] = None
        earlier[node.name] = decisions


def _words(element: Element, tag: str) -> list[str]:
    return element.findtext(tag, "").split()
