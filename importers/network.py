"""What every format is read into."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Literal, SupportsIndex

import numpy as np
from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.common.limits import NETWORK_CELLS, TABLE_ARGUMENTS
from pdecm.datafiles.reading import Reading
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError, Span
from pdecm.importers.names import Spelling

# pyAgrum 3 writes XDSL and UAI tables with the parents reversed, and a file does not say whether that was meant.
WRITTEN_BY_AGRUM = ("was saved by aGrUM, which orders parents unlike other tools", "save it from aGrUM as .bifxml")

_JSON_ROWS = json.Decoder(list[list[float]])


class Rows(Struct, frozen=True):
    """Rows of a table that each name a state of each parent."""

    places: list[int]  # in the table, where the last parent runs fastest; -1 if there are no such states
    texts: list[str]  # of their numbers
    span: Callable[[int], Span]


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
        self._repeats: list[Node] = []
        self._refused: list[Diagnostic] = []
        self.cells = 0

    def add(self, node: Node) -> Node:
        if not node.name:
            raise ModelError.at(node.span, "a node has no name")
        if first := self.nodes.get(node.name):
            if (first.kind, list(first.states)) != (node.kind, list(node.states)):
                raise node.error("is declared twice, differently")
            return first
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
        if name in self._defined:
            self._repeats.append(node := replace(node, table=None, statements=None))
        node.span = span or node.span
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
        if len(parents) > TABLE_ARGUMENTS and has_table and node.kind != "decision":
            message = f"`{name}` has a table over {len(parents)} variables; the limit is {TABLE_ARGUMENTS}"
            raise LimitError.at(node.span, message)
        if has_table and node.kind != "decision":
            self.spend(math.prod(self.shape(node)), node.span)
        return node

    def spend(self, cells: int, span: Span | None = None) -> None:
        self.cells += cells
        if self.cells > NETWORK_CELLS:
            message = f"the tables have more than {NETWORK_CELLS:,} entries, which is the limit for a network"
            raise LimitError.at(span, message, "keep a part of the network")

    def shape(self, node: Node) -> tuple[int, ...]:
        own = (len(node.states),) if node.kind == "chance" else ()
        return (*(len(self.nodes[parent].states) for parent in node.parents), *own)

    def fill(self, node: Node, words: Sequence[str]) -> None:
        """Give a node its table, from numbers in which the last axis runs fastest."""
        node.table = numbers(node, words, math.prod(self.shape(node))).reshape(self.shape(node))

    def fill_by_state(self, node: Node, table: Sequence[str], default: Sequence[str], rows: Rows) -> None:
        """As BIF and XMLBIF 0.2 do. In `table` the node's own state runs slowest; `rows` override it and `default`."""
        shape = self.shape(node)
        filled = np.full((math.prod(shape[:-1]), shape[-1]), np.nan)
        if default:
            filled[:] = numbers(node, default, shape[-1])
        if table:
            filled[:] = numbers(node, table, filled.size).reshape(shape[-1], -1).T
        if -1 in rows.places:
            message = f"this row of `{node.name}` does not name a state of each parent"
            hint = "its parents are " + (", ".join(node.parents) or "none")
            raise ModelError.at(rows.span(rows.places.index(-1)), message, hint)
        if rows.places:
            places = np.array(rows.places)
            values = _rows_of_numbers(node, rows)
            filled[places[::-1]] = values[::-1]
            if len(set(rows.places)) < len(places) and (differs := (filled[places] != values).any(1)).any():
                raise ModelError.at(rows.span(int(differs.argmax())), f"`{node.name}` has this row twice, differently")
        if (missing := np.isnan(filled[:, 0])).any():
            index = np.unravel_index(missing.argmax(), shape[:-1]) if node.parents else ()
            raise node.error("has no probabilities" + self.row_name(node, index))
        node.table = filled.reshape(shape)

    def compare_repeats(self) -> None:
        """A node may be defined again, if that says the same."""
        for again in self._repeats:
            first = self.nodes[again.name]
            is_same = sorted(again.parents) == sorted(first.parents) and not (first.statements or again.statements)
            if is_same and first.table is not None and again.table is not None:
                axes = [*map(again.parents.index, first.parents), *range(len(first.parents), first.table.ndim)]
                is_same = np.array_equal(first.table, again.table.transpose(axes))
            if not is_same or first.is_defined != again.is_defined:
                related = (first.span,) if first.span else ()
                raise ModelError.at(again.span, f"`{again.name}` is defined twice, differently", "keep one", related)
        self._repeats.clear()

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
    with suppress(ValueError):
        if np.isfinite(values := np.array(words, np.float64)).all():
            return values
    if node.kind == "chance":
        words = _plain_probabilities(words, len(node.states))
    values = np.array([_number(word) for word in words])
    if not np.isfinite(values).all():
        raise node.error(f"has the entry `{words[int(np.argmin(np.isfinite(values)))]}`, which is not a finite number")
    return values


def _rows_of_numbers(node: Node, rows: Rows) -> Floats:
    """Each distinct text is read once."""
    distinct = {text: number for number, text in enumerate(dict.fromkeys(rows.texts))}
    size = len(node.states)
    listed = distinct if "," in rows.texts[0] else [",".join(text.split()) for text in distinct]
    try:
        values = np.array(_JSON_ROWS.decode(f"[[{'],['.join(listed)}]]"), np.float64).reshape(len(distinct), size)
    except (DecodeError, ValueError):  # they are not spelled as in JSON, whose reader is the quickest
        values = np.empty((len(distinct), size))
        for text, number in distinct.items():
            try:
                values[number] = numbers(node, text.replace(",", " ").split(), size)
            except ModelError as error:
                raise ModelError.at(rows.span(rows.texts.index(text)), error.diagnostics[0].message) from None
    return values if len(distinct) == len(rows.texts) else values[list(map(distinct.__getitem__, rows.texts))]


def _plain_probabilities(words: Sequence[str], size: int) -> list[str]:
    """With a point for a decimal comma, no `%`, and zeros for a row that R found no records for."""
    plain: list[str] = []
    for start in range(0, len(words), size):
        row = [word.rstrip(",").replace(",", ".").replace("%", "e-2") for word in words[start : start + size]]
        plain += ["0"] * len(row) if {word.lower() for word in row} <= {"nan", "na"} else row
    return plain


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan


def _repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1] if len(set(names)) < len(names) else []
