"""The factor graph over groups: the one representation that every engine works on.

A *node* stands for all the ground variables of one PRV over one tuple of groups. Its *plates* are those of its groups
that have more than one member, in ascending order; a node with no plate is a single ground variable. Two plates of one
group always hold different individuals, so `Link(X, X)` is a node on one plate.

A *row* of a factor names one node for each axis of its table. The pair (group, rank) is a *slot*: a placeholder for an
individual. The row stands for every way to put different individuals in the slots of its nodes. It is a
parfactor: Poole (2003), "First-order probabilistic inference".
"""

from typing import Literal

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.frozen import read_only
from pdecm.compiler.ir.supports import Merge, Op
from pdecm.grammar.diagnostics import Span

CHANCE = 0
ACTION = 1
DERIVED = 2


class Nodes(Struct, frozen=True):
    sizes: Ints  # how many values each has
    kinds: Ints  # CHANCE, ACTION, or DERIVED for the terms and totals of aggregates
    plates: Ints  # [node, plate]: a group, or -1 after the last
    group_sizes: Ints


class Origin(Struct, frozen=True, eq=False):
    """The model's numbers from which `table` was rounded, for populations that would multiply that rounding."""

    form: Literal["truth", "list", "weight", "logarithm"]  # the first two have the child's axis last
    values: Floats  # [row, cell...]; one row serves all where they are equal
    table: Floats
    seen: Ints | None = None  # the child's value in each row
    powers: Floats | None = None

    def take(self, rows: Mask | Ints) -> "Origin":
        values, table = (each if len(each) == 1 else each[rows] for each in (self.values, self.table))
        seen = None if self.seen is None else self.seen[rows]
        powers = self.powers
        return Origin(self.form, values, table, seen, powers if powers is None or len(powers) == 1 else powers[rows])


class Factor(Struct, frozen=True, eq=False):
    """Rows of one shape from one statement. Evidence is already applied, so an observed node never appears.

    A `prob` with an unobserved child has it on the last axis; any other weight is a `potential`. Both hold logarithms.
    """

    kind: Literal["prob", "potential", "utility", "probe"]
    table: Floats  # [row, value of each node...]; one row serves all where they are equal
    nodes: Ints  # [row, axis]
    ranks: Ints  # [row, axis, plate]: tells apart the slots of one group; 0 where there is no plate
    span: Span
    origin: Origin | None = None  # holds only while its table is this one

    def frozen(self) -> "Factor":
        """Itself, with its arrays made read-only. The runtime's own factors need not be."""
        read_only(self.table, self.nodes, self.ranks)
        if origin := self.origin:
            read_only(origin.values, origin.table, origin.seen, origin.powers)
        return self

    def take(self, rows: Mask) -> "Factor":
        if rows.all():
            return self
        if self.origin and self.origin.table is self.table:
            origin = self.origin.take(rows)
            return Factor(self.kind, origin.table, self.nodes[rows], self.ranks[rows], self.span, origin)
        table = self.table if len(self.table) == 1 else self.table[rows]
        return Factor(self.kind, table, self.nodes[rows], self.ranks[rows], self.span)


class Probe(Struct, frozen=True, eq=False):
    """A factor of weight one, there for its posterior. `values` has each term's table, and `rows` its groundings."""

    factor: Factor
    rows: Ints
    values: tuple[Floats, ...]

    def __post_init__(self) -> None:
        read_only(self.rows, *self.values)


class Link(Struct, frozen=True, eq=False):
    """In each row, the last node is the first two combined: one joint of an aggregate's tree of partial results."""

    merge: Merge
    nodes: Ints  # [row, 3]; all on the same plates
    span: Span


class Gather(Struct, frozen=True, eq=False):
    """Each node of `parts` combines `copies` instances of its node of `terms`.

    The term is on more plates, and in each group the part's slots come first. If it `is_paired`, the term is on
    the pairs within one group and the same either way round, and each pair is one copy.
    """

    op: Op
    values: Floats  # what the terms can be
    copies: int
    terms: Ints
    parts: Ints
    span: Span
    is_paired: bool = False

    @property
    def nodes(self) -> Ints:
        """[row, 2]: the term, and its part."""
        return np.column_stack([self.terms, self.parts])


class Graph(Struct, frozen=True, eq=False):
    nodes: Nodes
    factors: tuple[Factor, ...]
    links: tuple[Link, ...]
    gathers: tuple[Gather, ...]
    held_bytes: int = 0  # of the data and the lowerings that it comes from, which stay in memory with it

    @property
    def is_ground(self) -> bool:
        return not np.any(self.nodes.plates >= 0)

    @property
    def joins(self) -> list[Ints]:
        """Rows of nodes in which the last is a total of the others."""
        return [link.nodes for link in self.links] + [gather.nodes for gather in self.gathers]

    @property
    def definitions(self) -> list[Ints]:
        """Rows of nodes in which the last takes its distribution from the others."""
        return self.joins + [factor.nodes for factor in self.factors if factor.kind == "prob"]
