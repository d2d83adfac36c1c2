"""A ground graph whose tables vary, as the flat arrays on which many weightings are propagated side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common.arrays import (
    Floats,
    Ints,
    Mask,
    distinct,
    expand,
    joined,
    row_ids,
    run_lengths,
    run_starts,
    split_rows,
    starts_of,
)
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.runtime.approximate.ground.factor_kinds import incidence
from pdecm.runtime.structure.graph_structure import Structure

Rows = NDArray[np.uint32]
_FIXED = -1  # in the place of a source
_FLOOR = -200.0  # of a ln weight above -inf, so that a product of a few does not come out as zero


class BetheGraph(NamedTuple):
    """Beliefs, messages and weights are each [row, lane]. A factor is a list of entries, on two nodes or more."""

    starts: Ints  # of each node's rows of beliefs, and then their number
    priors: Ints  # of a node: its first row of weights, or -1 if nothing bears on it
    first: Ints  # a node's messages are inbox[first[node]:first[node + 1]]
    inbox: Ints  # the first row of each
    factors: Ints  # [factor]: its first member, arity, first weight, number of entries and first value
    members: Ints  # [member]: its node, and the first row of the message to that
    values: Ints  # of each member in each entry
    pairs: Rows  # [factor on two binary nodes]: those, their first rows of beliefs, its first weight and first message


class _Block(Struct, frozen=True, eq=False):
    """Rows of one shape. A cell's ln weight is its constant, or else the entry of a vector that its source names."""

    nodes: Ints  # [row, axis]
    constants: Floats  # [row, value of each node...]
    sources: Ints

    def take(self, rows: Ints) -> "_Block":
        return _Block(self.nodes[rows], self.constants[rows], self.sources[rows])


class _Tables(Struct, frozen=True, eq=False):
    """The distinct tables of one shape. Each is the sum of a run of parts."""

    constants: Floats  # [table, entry]
    sources: Ints  # [part, entry]
    runs: Ints  # each table's first part
    uses: Floats  # how many factors have each

    def logs(self, vectors: Floats) -> Floats:
        """[table, entry, lane], from [place, lane] whose last place is zero."""
        parts = vectors[self.sources]
        return self.constants[..., None] + (
            parts if len(parts) == len(self.runs) else np.add.reduceat(parts, self.runs)
        )


class Wiring:
    """`cells` has, for each factor that varies, the place of each of its cells in a vector of ln weights.

    Nodes that are barren, or that are neither wanted nor in any factor, are left out.
    """

    def __init__(self, graph: Graph, cells: Mapping[Factor, Ints], wanted: Ints) -> None:
        structure = Structure.of_weights(graph)
        needed = structure.needed(wanted)
        sizes = np.where(needed, graph.nodes.sizes, 1)
        priors = np.full(len(sizes), -1)
        self._tables: list[_Tables] = []
        lists = []
        for block in _by_shape([*_blocks(structure.graph, cells, needed), *_blanks(np.flatnonzero(needed), sizes)]):
            nodes, entries, weights = self._add(block)
            if nodes.shape[1] == 1:
                priors[nodes[:, 0]] = weights
            else:
                lists.append((nodes, entries, weights))
        for link in structure.restricted(needed).links:
            outcomes = link.merge.outcomes()
            entries = np.stack([*np.indices(outcomes.shape), outcomes], axis=-1).reshape(-1, 3)
            lists.append((link.nodes, entries, np.full(len(link.nodes), self._rows)))
            sources = np.full((1, len(entries)), _FIXED)
            uses = np.array([float(len(link.nodes))])
            self._tables.append(_Tables(np.zeros(sources.shape), sources, np.zeros(1, np.int64), uses))
        self.net = _flattened(sizes, priors, lists)
        self.message_sizes = sizes[self.net.members[:, 0]]
        factors = self.net.factors
        self.work = float(factors[:, 1] @ factors[:, 3] + 2 * len(self.net.pairs) + sizes.sum())  # of a lane's sweep
        self.rows = int(self.message_sizes.sum() + sizes.sum()) + self._rows  # that a lane holds
        parts = Structure.of_weights(structure.restricted(needed)).parts()
        members, values = expand(self.message_sizes)
        self.message_rows = members, values  # whose each is, and for which value
        self.has_loops = len(self.net.members) - len(factors) - len(self.net.pairs) > len(sizes) - len(distinct(parts))

    def weights(self, vectors: Floats) -> tuple[Floats, Floats]:
        """From [lane, place]: weights [row, lane] of at most 1, and ln of all that they were divided by."""
        padded = np.vstack([vectors.T, np.zeros(len(vectors))])
        weights = np.empty((self._rows, len(vectors)))
        scales = np.zeros(len(vectors))
        for tables, rows in self._spans():
            logs = tables.logs(padded)
            peaks = logs.max(axis=1, keepdims=True).clip(min=-1e300)
            scales += tables.uses @ peaks[:, 0]
            logs -= peaks
            np.exp(np.maximum(logs, _FLOOR, out=logs, where=logs > -np.inf), out=weights[rows].reshape(logs.shape))
        return weights, scales

    def counts(self, expected: Floats, size: int) -> Floats:
        """How often each place [lane, place] is expected to count, from the same of each weight [row, lane]."""
        counts = np.zeros((size + 1, expected.shape[1]))
        for tables, rows in self._spans():
            owners = np.repeat(np.arange(len(tables.runs)), run_lengths(tables.runs, len(tables.sources)))
            np.add.at(counts, tables.sources, expected[rows].reshape(*tables.constants.shape, -1)[owners])
        return counts[:-1].T

    @property
    def _rows(self) -> int:
        return sum(tables.constants.size for tables in self._tables)

    def _spans(self) -> Iterator[tuple[_Tables, slice]]:
        end = 0
        for tables in self._tables:
            yield tables, slice(end, end := end + tables.constants.size)

    def _add(self, block: _Block) -> tuple[Ints, Ints, Ints]:
        """The scopes, the values [entry, axis], and each scope's first weight.

        Rows on one scope become one factor, since two would be a loop of length two.
        """
        scopes, firsts = row_ids(list(block.nodes.T), len(block.nodes))
        is_entry = np.isfinite(block.constants).any(axis=0) | (block.nodes.shape[1] <= 2)
        sources = block.sources[:, is_entry]
        constants = np.zeros((len(firsts), sources.shape[1]))
        np.add.at(constants, scopes, block.constants[:, is_entry])
        # Scopes share a table if they have the same constants, and the same sum of a random tag for each source.
        tags = np.append(np.random.default_rng(0).integers(2**62, size=sources.max(initial=0) + 1), 0)
        sums = np.zeros(constants.shape, np.int64)
        np.add.at(sums, scopes, tags[sources])
        keys = [column for column in (*constants.T, *sums.T) if column.min() != column.max()]
        tables, shown = row_ids(keys, len(firsts))
        parts = np.flatnonzero(shown[tables[scopes]] == scopes)
        parts = parts[np.argsort(tables[scopes[parts]], kind="stable")]
        runs = run_starts(tables[scopes[parts]])
        weights = self._rows + tables * sources.shape[1]
        self._tables.append(_Tables(constants[shown], sources[parts], runs, np.bincount(tables).astype(np.float64)))
        return block.nodes[firsts], np.argwhere(is_entry), weights


def _blocks(graph: Graph, cells: Mapping[Factor, Ints], needed: Mask) -> Iterator[_Block]:
    """A pair's nodes are put in ascending order."""
    for factor in (each for each in graph.factors if each.nodes.size):
        shape = len(factor.nodes), *factor.table.shape[1:]
        constants = np.broadcast_to(0.0 if factor in cells else factor.table, shape)
        block = _Block(factor.nodes, constants, np.broadcast_to(cells.get(factor, _FIXED), shape))
        block = block.take(np.flatnonzero(needed[factor.nodes[:, -1]]))
        is_turned = (block.nodes[:, 0] > block.nodes[:, -1]) & (block.nodes.shape[1] == 2)
        yield block.take(np.flatnonzero(~is_turned))
        if is_turned.any():
            turned = block.take(np.flatnonzero(is_turned))
            yield _Block(turned.nodes[:, ::-1], turned.constants.mT, turned.sources.mT)


def _blanks(nodes: Ints, sizes: Ints) -> Iterator[_Block]:
    """So that each of these nodes has a prior."""
    for rows in split_rows([sizes[nodes]], len(nodes)):
        shape = len(rows), sizes[nodes[rows[0]]]
        yield _Block(nodes[rows, None], np.zeros(shape), np.full(shape, _FIXED))


def _by_shape(blocks: list[_Block]) -> Iterator[_Block]:
    shapes = defaultdict(list)
    for block in (each for each in blocks if len(each.nodes)):
        shapes[block.constants.shape[1:]].append((block.nodes, block.constants, block.sources))
    return (_Block(*map(np.concatenate, zip(*same, strict=True))) for same in shapes.values())


def _flattened(sizes: Ints, priors: Ints, lists: list[tuple[Ints, Ints, Ints]]) -> BetheGraph:
    factors = [np.zeros((0, 5), np.int64)]
    member = value = 0
    for nodes, entries, weights in lists:
        members = member + np.arange(0, nodes.size, nodes.shape[1])
        factors.append(np.stack(np.broadcast_arrays(members, nodes.shape[1], weights, len(entries), value), axis=1))
        member += nodes.size
        value += entries.size
    receivers = joined([nodes for nodes, _, _ in lists])
    messages = starts_of(sizes[receivers])
    order, first = incidence(len(sizes), receivers)
    starts = np.append(0, np.cumsum(sizes))
    rows = np.concatenate(factors)
    is_pair = (rows[:, 1] == 2) & (rows[:, 3] == 4) & (sizes[receivers[rows[:, 0]]] == 2)
    pairs = rows[is_pair]
    ends = receivers[pairs[:, :1] + np.arange(2)]
    return BetheGraph(
        starts=starts,
        priors=priors,
        first=first,
        inbox=messages[order],
        factors=rows[~is_pair],
        members=np.stack([receivers, messages], axis=1),
        values=joined([entries for _, entries, _ in lists]),
        pairs=np.column_stack([ends, starts[ends], pairs[:, 2], messages[pairs[:, 0]]]).astype(np.uint32),
    )
