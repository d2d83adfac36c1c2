"""The search for a contraction tree that is cheap and fits in memory. It spends a share of what it can save."""

from __future__ import annotations

import math
from functools import lru_cache

from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.trees.contraction_tree import ContractionTree, Outline
from pdecm.runtime.exact.trees.ordering import best_order, neighbours
from pdecm.runtime.exact.trees.slicing import held_cells, sliced_further

_REACH = 1e5  # times the work allowed, that an order may cost and yet be annealed to within it
_HOPE = 20  # the same, for a tree that has been annealed once
_ORDER_GAIN = 4  # times, that an order's own cost overstates its tree's
_FIRST_MOVES = 1_500  # for each pair
_MOVE_WORK = 20  # cells that take as long as one move
_SEARCH_SHARE = 0.25  # of the work of the best tree so far
_MOST_MOVES = 40_000_000
_EASY_CELLS = 100_000_000  # that are held at once, past which more work is worth its saving in memory
_EASY_SLICING = 1.5  # times the work
_WARM = 8.0  # where annealing begins, to adapt a tree to its slices


def searched_tree(outline: Outline, keeps_all: bool, most_work: float, most_cells: float) -> ContractionTree | None:
    """The best that was found, even if it is past the limits. None if all are far past them."""
    tree = _cheapest(outline, 3 if keeps_all else 1, 2.0 ** math.ceil(math.log2(max(most_work, 1))))
    return tree and _sliced(tree, keeps_all, most_work, most_cells)


@lru_cache(maxsize=16)  # a task plans one graph for several solvers, with about as much work left
def _cheapest(outline: Outline, passes: int, most_work: float) -> ContractionTree | None:
    may_anneal = most_work > crossovers.ANNEALED_WORK
    reach = most_work * (_REACH if may_anneal else _ORDER_GAIN)
    nodes = [node for node in range(len(outline.sizes)) if node not in outline.kept]
    order = best_order(neighbours(outline.scopes, nodes), outline.sizes, reach)
    if order is None:
        return None
    tree = ContractionTree.of_order(outline, order.nodes)
    if may_anneal and tree.pairs and passes * tree.work > crossovers.ANNEALED_WORK:
        return _annealed(tree, passes, most_work)
    return tree


def _annealed(tree: ContractionTree, passes: int, most_work: float) -> ContractionTree:
    from pdecm.runtime.exact.trees.tree_annealing import annealed

    moves = _FIRST_MOVES * len(tree.pairs)
    spent = 0
    while True:
        tree = min(tree, annealed(tree, moves, seed=spent), key=lambda each: each.work)
        spent += moves
        moves *= 2
        worth = min(_MOST_MOVES, _SEARCH_SHARE * passes * min(tree.work, most_work) / _MOVE_WORK)
        if spent + moves > worth or tree.work > _HOPE * most_work:
            return tree


def _sliced(tree: ContractionTree, keeps_all: bool, most_work: float, most_cells: float) -> ContractionTree:
    whole = tree.work
    while (held := held_cells(tree, keeps_all)) > min(most_cells, _EASY_CELLS) and tree.work <= most_work:
        if (finer := sliced_further(tree, keeps_all)) is None:
            break
        if finer.work > max(_EASY_SLICING * tree.work, crossovers.ANNEALED_WORK):
            from pdecm.runtime.exact.trees.tree_annealing import annealed

            finer = annealed(finer, _FIRST_MOVES * len(tree.pairs), seed=0, hot=_WARM)
        if held <= most_cells and finer.work > min(_EASY_SLICING * whole, most_work):
            break
        tree = finer
    return tree
