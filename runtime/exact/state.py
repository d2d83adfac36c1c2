"""What is left of a graph while it is being eliminated."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.graph import Gather, Graph, Link
from pdecm.compiler.ir.slots import scope_of, ways
from pdecm.runtime.exact.buckets import SUM, Bucket, TableRows
from pdecm.runtime.exact.contraction import Reduce
from pdecm.runtime.exact.tape import LazyTable, Tape


class HistogramNode(Struct, frozen=True, eq=False):
    """A node whose values are the ways to spread a group over the joint values (`types`) of its `nodes`."""

    nodes: Ints
    types: Ints  # [type, node]
    counts: Ints  # [value, type]


class Move(Struct, frozen=True, eq=False):
    """A step that could be taken next, and the cells that it would need."""

    cells: float
    make: Callable[[], None]


class State:
    def __init__(self, graph: Graph, roles: Ints, tape: Tape) -> None:
        self.tape = tape
        self.roles = roles
        self.sizes = graph.nodes.sizes
        self.plates = graph.nodes.plates
        self.group_sizes = graph.nodes.group_sizes
        self.depths: Ints = (self.plates >= 0).sum(1)
        self.names = np.arange(len(self.sizes))  # a new node is named after one that it replaces
        self.width = self.plates.shape[1]
        self.blocks: list[TableRows] = []
        self.links: list[Link] = []
        self.gathers: list[Gather] = []
        self.numbers: list[tuple[LazyTable, Ints, Floats]] = []  # rows with no axis, and their powers
        self.eliminated: list[Bucket] = []  # the steps on single nodes, in order
        self.by_buckets = False  # no contraction tree may take their place
        self.is_magnified = False  # its ln weights are so large that their rounding could show
        self.histograms: dict[int, HistogramNode] = {}
        self.open_histograms: set[int] = set()  # in use by kernels, with their nodes still to be counted

    def add(self, blocks: Iterable[TableRows]) -> None:
        for block in blocks:
            if block.nodes.shape[1]:
                self.blocks.append(block)
            else:
                self.numbers.append((block.table, block.rows, np.ones(len(block.rows))))

    def add_nodes(self, size: int, role: int, names: Sequence[int] | Ints, plates: Ints | None = None) -> Ints:
        count = len(names)
        plates = np.full((count, self.width), -1) if plates is None else plates
        self.sizes = np.append(self.sizes, [size] * count)
        self.roles = np.append(self.roles, [role] * count)
        self.plates = np.concatenate([self.plates, plates])
        self.depths = np.append(self.depths, (plates >= 0).sum(1))
        self.names = np.append(self.names, self.names[np.asarray(names)])
        return np.arange(len(self.sizes) - count, len(self.sizes))

    def single(self, table: LazyTable, nodes: Sequence[int]) -> TableRows:
        """A block of one row."""
        return TableRows.of(table, np.array([nodes], np.int64), width=self.width)

    def beside(self, table: LazyTable, nodes: Ints, ranks: Ints, node: int) -> TableRows:
        """A block on these nodes and then on one more, which has no plate."""
        ranks = np.concatenate([ranks, np.zeros((len(nodes), 1, self.width), np.int64)], axis=1)
        return TableRows.of(table, np.column_stack([nodes, np.full(len(nodes), node)]), ranks)

    def population(self, node: int) -> int:
        return int(self.group_sizes[self.plates[node, 0]])

    def rows_on(self, node: int) -> list[TableRows]:
        return [own for block in self.blocks for own in block.split(np.asarray((block.nodes == node).any(1)))[0]]

    def gather_of(self, term: int) -> Gather | None:
        return next((gather for gather in self.gathers if term in gather.terms), None)

    def take_part(self, term: int) -> int:
        """The part that a term makes, which the caller now defines in the place of its gather."""
        (gather,) = (gather for gather in self.gathers if term in gather.terms)
        self.gathers.remove(gather)
        if (others := gather.terms != term).any():
            self.gathers.append(replace(gather, terms=gather.terms[others], parts=gather.parts[others]))
        return int(gather.parts[~others][0])

    def held(self) -> Mask:
        """The nodes that must stay until a gather or a count takes them."""
        counted = [self.histograms[node].nodes for node in self.open_histograms]
        waiting = [nodes for gather in self.gathers for nodes in (gather.terms, gather.parts)]
        return self.mask([*counted, *waiting, np.array([*self.open_histograms], np.int64)])

    def scope(self, block: TableRows) -> Ints:
        return scope_of(self.plates[block.nodes], block.ranks)

    def depth(self, block: TableRows) -> Ints:
        """How many slots each row has."""
        if not self.width or not self.depths[block.nodes].any():
            return np.zeros(len(block.rows), np.int64)
        return np.asarray((self.scope(block) >= 0).sum(1))

    def instances(self, block: TableRows) -> Floats:
        return ways(self.scope(block), self.group_sizes)

    def mask(self, nodes: Iterable[Ints]) -> Mask:
        result = np.zeros(len(self.sizes), bool)
        for some in nodes:
            result[some] = True
        return result

    def remove(self, nodes: Mask) -> list[TableRows]:
        """Take out the rows that have any of these nodes."""
        parts = [block.split(np.asarray(nodes[block.nodes].any(1))) for block in self.blocks]
        self.blocks = [block for _, rest in parts for block in rest]
        return [block for taken, _ in parts for block in taken]

    def reduce(self, node: int) -> Reduce:
        return "sum" if self.roles[node] == SUM else "max"
