"""Slicing: contract a tree once for each value of a few nodes, so that its tables fit in memory.

It is cutset conditioning on a contraction tree. Gray and Kourtis (2021), "Hyper-optimized tensor network contraction".
"""

from __future__ import annotations

import heapq

import numpy as np

from pdecm.runtime.exact.trees.contraction_tree import STEP_WORK, ContractionTree

_COPIES = 4  # of the largest table, that one step may hold for a moment
_LARGEST = 30  # tables, whose nodes are candidates
_FREE = 0.01  # of the work, that any slicing is taken to add


def held_cells(tree: ContractionTree, keeps_all: bool) -> int:
    """At the peak. A backward pass needs all the tables of the forward pass."""
    held = sum(tree.cells if keeps_all else tree.cells[: len(tree.outline.scopes)])
    peak = held
    if not keeps_all:
        first = len(tree.outline.scopes)
        for result, pair in enumerate(tree.pairs, first):
            held += tree.cells[result] - sum(tree.cells[table] for table in pair if table >= first)
            peak = max(peak, held)
    return peak + _COPIES * max(tree.cells)


def sliced_further(tree: ContractionTree, keeps_all: bool) -> ContractionTree | None:
    """By the node that frees the most memory for the work that it adds. None if no node would free any."""
    largest = heapq.nlargest(_LARGEST, range(len(tree.cells)), key=tree.cells.__getitem__)
    nodes = sorted(frozenset().union(*(tree.axes[table] for table in largest)) - tree.outline.kept)
    if not nodes:
        return None
    column = {node: place for place, node in enumerate(nodes)}
    has = np.zeros((len(tree.axes), len(nodes)), bool)
    for table, axes in enumerate(tree.axes):
        has[table, [column[node] for node in axes if node in column]] = True
    sizes = np.array([tree.outline.sizes[node] for node in nodes], float)
    cells = np.array(tree.cells, float)
    cells = cells if keeps_all else cells**2  # without a backward pass, only the largest count
    freed = -np.log1p(-(1 - 1 / sizes) * (cells @ has) / cells.sum())
    works = np.array(tree.step_works)
    shared = (works - STEP_WORK) @ has[np.array(tree.pairs)].any(1) / works.sum()
    added = np.log(shared + sizes * (1 - shared))
    node = nodes[int(np.argmax(freed / (added + _FREE)))]
    return ContractionTree.of_pairs(tree.outline, tree.pairs, (*tree.sliced, node))
