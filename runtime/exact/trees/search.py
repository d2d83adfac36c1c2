"""The search for a contraction tree that is cheap and fits in memory. It spends a share of what it can save."""

from __future__ import annotations

import math
from functools import lru_cache

from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.trees.contraction_tree import STEP_WORK, ContractionTree, Outline, passes
from pdecm.runtime.exact.trees.ordering import best_order, neighbours
from pdecm.runtime.exact.trees.slicing import held_cells, sliced_further

_TREE_GAIN = 10  # times, that a tree may be cheaper than the order that it is made from
_ANNEALING_GAIN = 1e5  # the same, once it is annealed
_HOPE = 4  # times the work allowed, past which a tree that was annealed once is given up
_ORDER_SHARE = 0.05  # of an order's cost, that may go into looking for a better one
_ANNEALING_SHARE = 0.2  # likewise, of a tree's
_FIRST_MOVES = 1_500  # for each pair
_MOVE_WORK = 20  # cells that take as long as one move
_MOST_MOVES = 40_000_000
_FRESH_WORK = 2  # for each cell that is held, to get its memory from the system
_EASY_CELLS = 40_000_000  # past which each cell that is held counts for ever more, as the machine has other uses
_SLICING_WORK = 50_000  # for each pair, that memory must cost before slicing is looked into


def searched_tree(outline: Outline, is_probed: bool, most_work: float, most_cells: float) -> ContractionTree | None:
    """The best that was found, even if it is past the limits. None if all are far past them."""
    times = passes(outline.reduce, is_probed)
    tree = _cheapest(outline, times, 2.0 ** math.ceil(math.log2(max(most_work, 1))))
    return tree and _sliced(tree, is_probed, most_work, most_cells)


def reach(most_work: float) -> float:
    """The cost of an order past which no tree that is made from it comes within this work."""
    return most_work * (_ANNEALING_GAIN if most_work > crossovers.ANNEALED_WORK else _TREE_GAIN)


@lru_cache(maxsize=16)  # a task plans one graph for several solvers, with about as much work left
def _cheapest(outline: Outline, times: int, most_work: float) -> ContractionTree | None:
    nodes = [node for node in range(len(outline.sizes)) if node not in outline.kept]
    limit = reach(most_work)
    order = best_order(neighbours(outline.scopes, nodes), outline.sizes, limit, share=_ORDER_SHARE * times)
    if order is None:
        return None
    tree = ContractionTree.of_order(outline, order.nodes)
    if min(most_work, times * (tree.work - STEP_WORK * len(tree.pairs))) <= crossovers.ANNEALED_WORK:
        return tree
    moves = _FIRST_MOVES * len(tree.pairs)
    spent = 0
    while True:
        tree = min(tree, _annealed(tree, moves, seed=spent), key=lambda each: each.work)
        spent += moves
        moves *= 2
        worth = _ANNEALING_SHARE * min(times * tree.work, most_work) / _MOVE_WORK
        if spent + moves > min(worth, _MOST_MOVES) or times * tree.work > _HOPE * most_work:
            return tree


def _sliced(tree: ContractionTree, is_probed: bool, most_work: float, most_cells: float) -> ContractionTree:
    """Until it fits in memory, and for as long as the memory that is saved repays the work."""
    times = passes(tree.outline.reduce, is_probed)

    def burden(each: ContractionTree) -> float:
        held = held_cells(each, is_probed)
        return times * each.work + _FRESH_WORK * held * max(1, held / _EASY_CELLS)

    while times * tree.work <= most_work:
        fits = held_cells(tree, is_probed) <= most_cells
        if fits and burden(tree) - times * tree.work < _SLICING_WORK * len(tree.pairs):
            break
        if (finer := sliced_further(tree, is_probed)) is None:
            break
        if times * (finer.work - tree.work) > crossovers.ANNEALED_WORK:
            finer = _annealed(finer, _FIRST_MOVES * len(tree.pairs), seed=0, is_adapted=True)
        if fits and (burden(finer) >= burden(tree) or times * finer.work > most_work):
            break
        tree = finer
    return tree


def _annealed(tree: ContractionTree, moves: int, seed: int, is_adapted: bool = False) -> ContractionTree:
    from pdecm.runtime.exact.trees.tree_annealing import HOT, WARM, annealed  # numba is slow to load

    return annealed(tree, moves, seed, WARM if is_adapted else HOT)
