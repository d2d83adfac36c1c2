"""What every format is read into."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, SupportsIndex

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.common.limits import IMPORTED_CELLS
from pdecm.datafiles.reading import Reading
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError, Span
from pdecm.importers.names import Spelling

# pyAgrum 3 writes XDSL and UAI tables with the parents reversed, and a file does not say whether that was meant.
WRITTEN_BY_AGRUM = ("was saved by aGrUM, which orders parents unlike other tools", "save it from aGrUM as .bifxml")

Row = tuple[Sequence[str], Sequence[str], Span | None]  # a state of each parent, the numbers, and where they stand


class Node(Struct):
    """`table` has an axis for each parent, in order; then, for a chance node, one for its own states.

    A decision has no table. Nor has a chance node of a Markov network, where factors give the weights.
    In the place of a table, `statements` may give a node's definition in the language, each statement on one line.
    """

    name: str
    kind: Literal["chance", "decision", "utility", "factor"]
    states: Sequence[str] = ()
    parents: Sequence[str] = ()
    table: Floats | None = None
    label: str = ""
    span: Span | None = None  # of its definition, or until then of its declaration
    declared_at: Span | None = None
    statements: Callable[[Spelling], Sequence[str]] | None = None

    @property
    def is_defined(self) -> bool:
        return self.table is not None or self.statements is not None

    @property
    def is_variable(self) -> bool:
        return self.kind in ("chance", "decision")

    def error(self, message: str, hint: str | None = None) -> ModelError:
        return ModelError.at(self.span, f"`{self.name}` {message}", hint)


class ImportedNetwork:
    """Nodes are added first, and then defined."""

    def __init__(self, title: str = "") -> None:
        self.title = title
        self.notes: list[str] = []
        self.nodes: dict[str, Node] = {}
        self.evidence: dict[str, int] = {}  # the position of each observed state
        self.evidence_file = ""
        self.readings: list[Reading] = []
        self._defined: set[str] = set()
        self._refused: list[Diagnostic] = []
        self._cells = 0

    def add(self, node: Node) -> Node:
        if not node.name:
            raise ModelError.at(node.span, "a node has no name")
        if node.name in self.nodes:
            raise node.error("is declared twice")
        if node.is_variable and not node.states:
            raise node.error("has no states")
        if repeated := _repeated(node.states):
            raise node.error(f"has the state `{repeated[0]}` twice")
        node.declared_at = node.span
        self.nodes[node.name] = node
        return node

    def refuse(self, name: str, what: str, hint: str | None = None, span: Span | None = None) -> None:
        """Note something that a model cannot say. `raise_refusals` then names them all."""
        self._refused.append(Diagnostic(f"`{name}` cannot be imported: it {what}", span, hint))

    def raise_refusals(self) -> None:
        if self._refused:
            raise ModelError(*self._refused)

    def define(self, name: str, parents: Sequence[str], span: Span | None = None, *, has_table: bool = True) -> Node:
        if name not in self.nodes:
            raise ModelError.at(span, f"`{name}` is defined, but never declared")
        node = self.nodes[name]
        node.span = span or node.span
        if name in self._defined:
            raise node.error("is defined twice")
        self._defined.add(name)
        for parent in parents:
            if parent not in self.nodes:
                raise node.error(f"has the parent `{parent}`, which is never declared")
            if not self.nodes[parent].is_variable:
                raise node.error(
                    f"has the utility `{parent}` as a parent", "only utilities that add up can be imported"
                )
        if repeated := _repeated(parents):
            raise node.error(f"has the parent `{repeated[0]}` twice")
        node.parents = parents
        if has_table and node.kind != "decision":
            self.spend(math.prod(self.shape(node)), node.span)
        return node

    def spend(self, cells: int, span: Span | None = None) -> None:
        self._cells += cells
        if self._cells > IMPORTED_CELLS:
            message = f"the tables have more than {IMPORTED_CELLS:,} entries, which is the limit for an import"
            raise LimitError.at(span, message, "import a part of the network")

    def shape(self, node: Node) -> tuple[int, ...]:
        own = (len(node.states),) if node.kind == "chance" else ()
        return (*(len(self.nodes[parent].states) for parent in node.parents), *own)

    def fill(self, node: Node, words: Sequence[str]) -> None:
        """Give a node its table, from numbers in which the last axis runs fastest."""
        node.table = numbers(node, words, math.prod(self.shape(node))).reshape(self.shape(node))

    def fill_by_state(self, node: Node, table: Sequence[str], default: Sequence[str], rows: Iterable[Row]) -> None:
        """As BIF and XMLBIF 0.2 do. In `table` the node's own state runs slowest; `rows` override it and `default`."""
        shape = self.shape(node)
        filled = np.full(shape, np.nan)
        if default:
            filled[...] = numbers(node, default, shape[-1])
        if table:
            filled = np.moveaxis(numbers(node, table, filled.size).reshape(shape[-1], *shape[:-1]), 0, -1)
        positions = [{state: i for i, state in enumerate(self.nodes[parent].states)} for parent in node.parents]
        seen = set()
        for states, words, span in rows:
            index = tuple(position.get(state, -1) for position, state in zip(positions, states, strict=False))
            if len(states) != len(positions) or -1 in index:
                message = f"this row of `{node.name}` does not name a state of each parent"
                raise ModelError.at(span, message, "its parents are " + (", ".join(node.parents) or "none"))
            if index in seen:
                raise ModelError.at(span, f"`{node.name}` has this row twice")
            seen.add(index)
            filled[index] = numbers(node, words, shape[-1])
        if np.isnan(filled).any():
            raise node.error("has no probabilities" + self.row_name(node, np.argwhere(np.isnan(filled))[0][:-1]))
        node.table = filled

    def in_order(self) -> list[Node]:
        """The nodes in the file's order, except that each comes after its parents."""
        placed: dict[str, Node] = {}
        for start in self.nodes:
            path = {} if start in placed else {start: None}  # an ordered set
            while path:
                node = self.nodes[next(reversed(path))]
                waiting = next((parent for parent in node.parents if parent not in placed), None)
                if waiting is None:
                    placed[path.popitem()[0]] = node
                elif waiting in path:
                    cycle = [*list(path)[list(path).index(waiting) :], waiting]
                    raise self.nodes[waiting].error("is on a cycle: " + " -> ".join(reversed(cycle)))
                else:
                    path[waiting] = None
        return list(placed.values())

    def require_tables(self) -> None:
        for node in self.nodes.values():
            if node.kind != "decision" and not node.is_defined:
                raise node.error("has no table")

    def row_name(self, node: Node, index: Iterable[SupportsIndex]) -> str:
        """Such as ` where A = yes, B = no`; nothing for a node with no parents."""
        states = (
            f"{parent} = {self.nodes[parent].states[int(i)]}" for parent, i in zip(node.parents, index, strict=True)
        )
        return " where " + ", ".join(states) if node.parents else ""


def numbers(node: Node, words: Sequence[str], count: int) -> Floats:
    if len(words) != count:
        raise node.error(f"has {len(words):,} numbers where {count:,} are needed")
    values = np.array([_number(word) for word in words])
    if not np.isfinite(values).all():
        raise node.error(f"has the entry `{words[int(np.argmin(np.isfinite(values)))]}`, which is not a finite number")
    return values


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
