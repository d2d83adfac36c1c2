"""The expression of `criterion find` as tables: an individual's *prize*, which any of its sites collects."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask, distinct, find_rows, joined, row_ids
from pdecm.compiler.interface import Lowering, mentioned_nodes
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.compiler.ir.model import Finds, Sampling
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.rows import Rows


class PrizeTable(Struct, frozen=True, eq=False):
    """Rows of one shape, each a part of one individual's prize."""

    owners: Ints  # [row]
    probe: Factor  # on the unknown nodes that each row reads
    table: Floats  # [row, value of each node...]

    @property
    def nodes(self) -> Ints:
        return self.probe.nodes

    def take(self, rows: Mask) -> PrizeTable:
        return PrizeTable(self.owners[rows], self.probe.take(rows), self.table[rows])

    def mean(self, chances: list[Floats]) -> Floats:
        """[state, row], were the nodes independent, with these chances [state, row, value] along each axis."""
        mean = self.table[None]
        for axis in reversed(range(len(chances))):
            own = chances[axis][..., : mean.shape[-1]]
            mean = np.einsum("sr...v,srv->sr...", mean, own)
        return mean


class Prizes(Struct, frozen=True, eq=False):
    """Of the individuals who are unvisited and have a site left. A *pair* is a site and one of its individuals."""

    rows: Rows  # [individual]
    tables: tuple[PrizeTable, ...]
    sites: Ints  # [pair]
    owners: Ints  # [pair], ascending

    @property
    def count(self) -> int:
        return len(self.rows)

    @property
    def nodes(self) -> Ints:
        return distinct(joined(each.nodes for each in self.tables))

    def graph(self, lowering: Lowering) -> Graph:
        """The model's, with any aggregate that the prizes read."""
        graph = lowering.graph(each.probe for each in self.tables)
        return structs.replace(graph, factors=tuple(each for each in graph.factors if each.kind != "probe"))

    def collected(self, seen: Ints) -> Mask:
        """[state, individual], from each site's outcome or -1."""
        return _totals(self.owners, seen[:, self.sites] >= 0, self.count) > 0

    def offered(self, amounts: Floats, seen: Ints) -> Floats:
        """[state, site]: how much of the individuals' `amounts` one more visit would collect."""
        return _totals(self.sites, (amounts * ~self.collected(seen))[:, self.owners], seen.shape[1])

    def means(self, chances_of: Callable[[Ints], Floats], states: int) -> Floats:
        """[state, individual], from the chances [state, node, value] of any nodes, taken as independent."""
        return self._summed(lambda each: each.mean([chances_of(nodes) for nodes in each.nodes.T]), states)

    def in_worlds(self, worlds: Ints) -> Floats:
        """[world, individual], from the values [world, node]."""

        def cells(each: PrizeTable) -> Floats:
            return np.asarray(each.table[np.arange(len(each.table))[None], *(worlds[:, at] for at in each.nodes.T)])

        return self._summed(cells, len(worlds))

    def _summed(self, values: Callable[[PrizeTable], Floats], states: int) -> Floats:
        total = np.zeros((states, self.count))
        for each in self.tables:
            total += _totals(each.owners, values(each), self.count)
        return total


def prizes_of(lowering: Lowering, task: Sampling, sites: Ints) -> Prizes:
    """`sites` are the distinct nodes that are left to visit. The groups must be split for the task."""
    rows, nodes, owners = _individuals(lowering, task)
    places = find_rows([sites], [nodes])
    is_open = (places >= 0) & ~np.isin(owners, owners[_is_visited(lowering, nodes)])
    kept = distinct(owners[is_open])
    rows = rows.take(kept)
    places = places[is_open]
    owners = np.searchsorted(kept, owners[is_open])
    pairs = row_ids([owners, places], len(owners))[1]
    pairs = pairs[np.argsort(owners[pairs], kind="stable")]
    return Prizes(rows, tuple(_tables(lowering, finds_of(task), rows)), places[pairs], owners[pairs])


def visited_rows(lowering: Lowering, task: Sampling) -> Rows:
    """The individuals at whose sites this model knows an outcome that it does not itself `observe`."""
    rows, nodes, owners = _individuals(lowering, task)
    return rows.take(distinct(owners[_is_visited(lowering, nodes)]))


def read_nodes(lowering: Lowering, task: Sampling, prizes: Prizes) -> Ints:
    """The declared nodes on which these prizes depend."""
    return distinct(mentioned_nodes(lowering.variables, finds_of(task).value, prizes.rows)[1])


def settled(known: Lowering, task: Sampling, prizes: Prizes) -> Floats:
    """Each prize, in the same model once all of `read_nodes` are known."""
    tables = tuple(_tables(known, finds_of(task), prizes.rows))
    return np.asarray(structs.replace(prizes, tables=tables).in_worlds(np.zeros((1, 0), np.int64))[0])


def finds_of(task: Sampling) -> Finds:
    assert task.finds is not None
    return task.finds


def _individuals(lowering: Lowering, task: Sampling) -> tuple[Rows, Ints, Ints]:
    """The groundings of the expression, and then the node and the grounding of each pair."""
    finds = finds_of(task)
    rows = lowering.rows(finds, finds.value)
    listed = [rows.positions[logvar] for logvar in finds.logvars]
    nodes = []
    owners = []
    for sites in task.sites:
        own = lowering.rows(sites, sites.target)
        nodes.append(lowering.variables.locate(sites.target, own))
        named = lowering.grounder.representatives(finds.logvars, [own.positions[x] for x in finds.logvars])
        owners.append(find_rows(listed, named) if listed else np.full(len(own), len(rows) - 1))
    exists = joined(owners) >= 0
    return rows, joined(nodes)[exists], joined(owners)[exists]


def _is_visited(lowering: Lowering, nodes: Ints) -> Mask:
    return (lowering.known[nodes] >= 0) & (lowering.pinned_by[nodes] < 0)


def _tables(lowering: Lowering, finds: Finds, rows: Rows) -> Iterator[PrizeTable]:
    for piece in pieces(finds.value) if len(rows) else ():
        spread, owners = lowering.spread(piece, rows)
        copies = spread.counts / rows.counts[owners]  # of a term of an aggregate, for one individual
        for probe in lowering.probes([piece.term], spread, finds.span):
            shape = probe.factor.table.shape[1:]
            table = probe.values[0] * copies[probe.rows].reshape(-1, *[1] * len(shape))
            yield PrizeTable(owners[probe.rows], probe.factor, np.broadcast_to(table, (len(probe.rows), *shape)))


def _totals(owners: Ints, values: Floats | Mask, count: int) -> Floats:
    """From [state, item] to [state, owner]."""
    cells = np.arange(len(values))[:, None] * count + owners
    return np.bincount(cells.ravel(), values.ravel(), len(values) * count).reshape(len(values), count).astype(float)
