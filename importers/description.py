"""A network as the statements of a model. They are printed by `writer.py`, and run directly by way of `direct.py`."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.grammar.diagnostics import ModelError, Span
from pdecm.importers.names import Spelling, one_line, range_of
from pdecm.importers.network import ImportedNetwork, Node

_TRUTHS = ("false", "true")
_SMALLEST_COMPLEMENT = 1e-8  # below which 1 - P(true) keeps too few digits of P(false)


class Table(Struct, frozen=True):
    """`numbers` has an axis for each argument, whose values are `labels`; then one more, if its entries are lists."""

    numbers: Floats
    labels: Sequence[Sequence[str]]


class Statement(Struct, frozen=True):
    """One line of a model. A `table` follows it, and then the line is only a head, such as `prob B | A`."""

    text: str
    span: Span | None  # in the network's file
    table: Table | None = None
    comment: str = ""
    is_evidence: bool = False


def paragraphs(network: ImportedNetwork) -> list[list[Statement]]:
    return list(filter(None, _Describer(network).paragraphs()))


class _Describer:
    def __init__(self, network: ImportedNetwork) -> None:
        self.network = network
        self.nodes = network.in_order()
        self.variables = [node for node in self.nodes if node.is_variable]
        if not self.variables:
            raise ModelError.at(None, "the file has no variables")
        self.spelling = Spelling(list(network.nodes), {node.name: node.states for node in self.variables})
        self.names = self.spelling.names
        self.states = self.spelling.states

    def paragraphs(self) -> Iterator[list[Statement]]:
        yield list(map(self._declaration, self.variables))
        for kind in "chance", "factor", "utility":
            yield from (self._definition(node) for node in self.nodes if node.kind == kind)
        yield self._even_factors()
        yield [
            Statement(f"observe {self.names[name]} = {self.states[name][state]}", None, is_evidence=True)
            for name, state in self.network.evidence.items()
        ]
        if any(node.kind in ("decision", "utility") for node in self.nodes):
            yield [Statement("solve meu", None)]
        else:
            variables = (node for node in self.network.nodes.values() if node.is_variable)
            yield [Statement(f"query {self.names[node.name]}", node.declared_at) for node in variables]

    def _declaration(self, node: Node) -> Statement:
        line = f"{self.names[node.name]}: {range_of(self.states[node.name])}"
        if node.kind == "chance":
            return Statement(f"prv {line}", node.declared_at, None, self._comment(node))
        text = f"action {line}{' given ' if node.parents else ''}{self._parents(node)}"
        return Statement(text, node.declared_at, None, self._comment(node))

    def _definition(self, node: Node) -> list[Statement]:
        if node.statements:
            return [Statement(text, node.span) for text in node.statements(self.spelling)]
        if node.table is None:
            return []
        table = self._table(node, node.table)
        if node.kind == "chance":
            return self._distribution(node, table)
        name = self.names[node.name]
        parents = self._parents(node)
        head = f"{'parfactor' if node.kind == 'factor' else 'utility'} {name}"
        return [Statement(f"{head}({parents})" if parents else head, node.span, table, self._comment(node))]

    def _table(self, node: Node, numbers: Floats) -> Table:
        """In the order of the model's ranges, in which false comes first."""
        labels = [self.states[parent] for parent in node.parents]
        for axis, states in enumerate(labels):
            if tuple(states) == _TRUTHS[::-1]:
                numbers = np.flip(numbers, axis)
                labels[axis] = list(_TRUTHS)
        return Table(np.flip(numbers, -1) if tuple(node.states) == _TRUTHS[::-1] else numbers, labels)

    def _distribution(self, node: Node, table: Table) -> list[Statement]:
        name = self.names[node.name]
        given = f" | {self._parents(node)}" if node.parents else ""
        if set(node.states) != set(_TRUTHS):
            return [Statement(f"prob {name}{given}", node.span, table)]
        false, true = np.moveaxis(table.numbers, -1, 0)
        if not ((false > 0) & (false < _SMALLEST_COMPLEMENT)).any():
            return [Statement(f"prob {name}{given}", node.span, Table(np.asarray(true / (false + true)), table.labels))]
        bit = self.spelling.fresh(f"{name}_bit")
        return [
            Statement(
                f"prv {bit}: 0..1", node.span, None, "a list keeps a tiny chance of false, which a bool would lose"
            ),
            Statement(f"prob {bit}{given}", node.span, table),
            Statement(f"prob {name} = {bit}", node.span),
        ]

    def _even_factors(self) -> list[Statement]:
        """A Markov network may leave a variable out of every factor; a model must say that it is even."""
        covered = {parent for node in self.nodes if node.kind == "factor" for parent in node.parents}
        return [
            Statement(f"parfactor even_{node.name}({node.name})", node.span, self._even(node))
            for node in self.variables
            if node.kind == "chance" and not node.is_defined and node.name not in covered
        ]

    def _even(self, node: Node) -> Table:
        return Table(np.ones(len(node.states)), [self.states[node.name]])

    def _parents(self, node: Node) -> str:
        return ", ".join([self.names[parent] for parent in node.parents])

    def _comment(self, node: Node) -> str:
        """What the file calls the node, where the model's name does not say it."""
        name = self.names[node.name]
        if name == node.name and not node.label:
            return ""
        texts = dict.fromkeys(one_line(text) for text in (node.name, node.label))
        return ": ".join(text for text in texts if text and text != name)
