"""Elimination by contraction trees: one for each connected set of the nodes to eliminate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints, Mask, components
from pdecm.runtime.exact.buckets import TableRows
from pdecm.runtime.exact.contraction import Reduce
from pdecm.runtime.exact.tape import Tape, TooCostly
from pdecm.runtime.exact.trees.contraction_tree import Outline, passes
from pdecm.runtime.exact.trees.leaves import Row, leaves_of
from pdecm.runtime.exact.trees.search import searched_tree
from pdecm.runtime.exact.trees.tree_contraction import TreeContraction, lasting_cells
from pdecm.runtime.planner.budget import budget_in_force

_ROOM = 0.9  # of the memory that is left, since later steps need some


def connected_rows(blocks: Sequence[TableRows], chosen: Mask) -> tuple[list[list[Row]], list[TableRows]]:
    """The rows on each connected set of the chosen nodes; and the rows on none of them."""
    is_chosen = chosen.tolist()
    rows: list[Row] = []
    anchors: list[int] = []
    others: list[int] = []
    firsts = []
    rest = []
    for block in blocks:
        untouched = []
        for place, (row, scope) in enumerate(zip(block.rows.tolist(), block.nodes.tolist(), strict=True)):
            if own := [node for node in scope if is_chosen[node]]:
                rows.append((block.table, row, tuple(scope)))
                firsts.append(own[0])
                anchors += own[:1] * len(own)
                others += own
            else:
                untouched.append(place)
        if untouched:
            rest.append(block.take(np.array(untouched)))
    roots = components(len(chosen), np.array(anchors, np.int64), np.array(others, np.int64))
    found: dict[int, list[Row]] = {}
    for root, each in zip(roots[firsts].tolist(), rows, strict=True):
        found.setdefault(root, []).append(each)
    return list(found.values()), rest


def contracted(tape: Tape, rows: Sequence[Row], nodes: set[int], sizes: Sequence[int], reduce: Reduce) -> TableRows:
    """What is left of these rows once the nodes are eliminated. The tape's step must have begun."""
    leaves = leaves_of(tape, rows, nodes, sizes)
    left = {node: size for leaf in leaves for node, size in zip(leaf.scope, leaf.shape, strict=True)}
    named = sorted(left)
    number = {node: place for place, node in enumerate(named)}
    outline = Outline(
        tuple([tuple([number[node] for node in leaf.scope]) for leaf in leaves]),
        tuple([left[node] for node in named]),
        frozenset([number[node] for node in named if node not in nodes]),
        reduce,
    )
    is_probed = any(table.is_probed for table, _, _ in rows)
    copies = 1 + any(table.has_utility for table, _, _ in rows)
    room = _ROOM * (tape.cells_left - lasting_cells(leaves)) / copies
    most_work = tape.work_left if budget_in_force().options.exact else min(tape.work_left, limits.TREE_WORK)
    tree = searched_tree(outline, is_probed, most_work, room)
    if tree is None or passes(reduce, is_probed) * tree.work > most_work:
        raise TooCostly(tape.steps[-1].node, passes(reduce, is_probed) * tree.work if tree else np.inf)
    table = tape.add(TreeContraction(leaves, tree))
    kept: Ints = np.array([[named[node] for node in table.axes]], np.int64)
    return TableRows.of(table, kept)
