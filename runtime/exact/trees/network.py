"""A ground graph as a plain list of tables, for the methods that go through them one by one."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.graph import Graph, Link
from pdecm.compiler.ir.supports import too_many_values
from pdecm.runtime.exact.trees.pruning import Scope, narrowed, possible_values, telling_axes


class Network(Struct, frozen=True, eq=False):
    """A table may have an empty scope, and a node no table."""

    sizes: list[int]  # of each node
    scopes: list[Scope]
    tables: list[Floats]  # ln weights, with an axis for each node of the scope
    values: dict[int, Ints]  # of a node that has lost some: the positions in its range of those that are left


def ground_network(graph: Graph) -> Network:
    """Its weights and links, without the values that cannot occur and the axes that make no difference."""
    rows = list(_rows(graph))
    sizes = graph.nodes.sizes.tolist()
    values = possible_values(rows, range(len(sizes)))
    for node, kept in values.items():
        sizes[node] = len(kept)
    scopes = []
    tables = []
    for scope, whole in rows:
        table = narrowed(whole, scope, values)
        axes = telling_axes(table)
        scopes.append(tuple(scope[axis] for axis in axes))
        tables.append(np.asarray(table[tuple(slice(None) if axis in axes else 0 for axis in range(table.ndim))]))
    return Network(sizes, scopes, tables, values)


def link_table(link: Link) -> Floats:
    """ln 1 where the result is that of the inputs, and ln 0 elsewhere."""
    merge = link.merge
    if len(merge.left) * len(merge.right) * len(merge.values) > limits.STEP_CELLS:
        raise too_many_values(link.span)
    return np.where(merge.outcomes()[..., None] == np.arange(len(merge.values)), 0.0, -np.inf)


def _rows(graph: Graph) -> Iterator[tuple[Scope, Floats]]:
    blocks = [(factor.nodes, factor.table) for factor in graph.factors if factor.kind in ("prob", "potential")]
    blocks += [(link.nodes, link_table(link)[None]) for link in graph.links]
    for nodes, tables in blocks:
        for row, scope in enumerate(nodes.tolist()):
            table = tables[row % len(tables), ...]
            named = list(dict.fromkeys(scope))
            if len(named) < len(scope):  # one node on two axes: the diagonal
                grid = np.indices([table.shape[scope.index(node)] for node in named], sparse=True)
                table = table[tuple(grid[named.index(node)] for node in scope)]
            yield tuple(named), table
