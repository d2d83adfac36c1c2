"""Simulated annealing of a contraction tree, by rotations: a table changes places with one of its sibling's two parts.

Kalachev, Panteleev and Yung (2021), "Multi-tensor contraction for XEB verification of quantum circuits".
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact.trees.contraction_tree import PRODUCT_WORK, ContractionTree, Pair
from pdecm.runtime.kernels import kernel, subroutine
from pdecm.runtime.planner.budget import budget_in_force

Bits = NDArray[np.uint64]

HOT = 0.7  # a move that doubles the cost of its two steps is made with a chance of one in two to this power
WARM = 6.0  # keeps most of a tree that is good already
_COLD = 12.0
_MOVES_AT_ONCE = 1_000_000


def annealed(tree: ContractionTree, moves: int, seed: int, start: float) -> ContractionTree:
    """The cheapest tree that was met, with the same nodes sliced."""
    first = len(tree.outline.scopes)
    parts = np.full((len(tree.axes), 2), -1)
    parts[first:] = tree.pairs
    best = parts.copy()
    least = math.inf
    bits, log_sizes = _as_bits(tree)
    rng = np.random.default_rng(seed)
    coldness = np.linspace(start, _COLD, max(2, moves // len(tree.pairs)))
    for some in np.array_split(coldness, math.ceil(moves / _MOVES_AT_ONCE)):
        budget_in_force().check()
        lots = rng.random((len(some), len(tree.pairs)))
        least = _sweeps(parts, bits, log_sizes, PRODUCT_WORK[tree.outline.reduce], some, lots, best, least)
    return ContractionTree.of_pairs(tree.outline, _bottom_up(best, first), tree.sliced)


def _as_bits(tree: ContractionTree) -> tuple[Bits, Floats]:
    """Each table's nodes, [table, word], and ln of the size that all the nodes of one word have."""
    by_size: dict[int, list[int]] = {}
    for node in sorted(frozenset().union(*tree.axes)):
        by_size.setdefault(tree.outline.sizes[node], []).append(node)
    log_sizes: list[float] = []
    bit_of: dict[int, int] = {}
    for size, nodes in by_size.items():
        bit_of |= {node: 1 << place for place, node in enumerate(nodes, 64 * len(log_sizes))}
        log_sizes += [math.log(size)] * math.ceil(len(nodes) / 64)
    rows = (sum(map(bit_of.__getitem__, axes)).to_bytes(8 * len(log_sizes), "little") for axes in tree.axes)
    return np.frombuffer(b"".join(rows), "<u8").astype(np.uint64).reshape(len(tree.axes), -1), np.array(log_sizes)


def _bottom_up(parts: Ints, first: int) -> list[Pair]:
    """The pairs, numbered anew so that each comes after its parts."""
    listed = parts.tolist()
    top_down = []
    pending = [len(listed) - 1]
    while pending:
        if (table := pending.pop()) >= first:
            top_down.append(table)
            pending += listed[table]
    number = {table: place for place, table in enumerate(reversed(top_down), first)}
    return [(number.get(left, left), number.get(right, right)) for left, right in (listed[table] for table in number)]


@kernel
def _sweeps(
    parts: Ints,
    bits: Bits,
    log_sizes: Floats,
    product_work: float,
    coldness: Floats,
    lots: Floats,
    best: Ints,
    least: float,
) -> float:
    """Tries a rotation below each pair, once for each coldness. Notes in `best` any tree that beats `least`."""
    count = len(parts)
    first = count - lots.shape[1]
    works = np.zeros(count)
    cells = np.zeros(count)
    for table in range(first, count):
        cells[table] = _cells(bits, log_sizes, table, table)
        works[table] = cells[table] + product_work * _cells(bits, log_sizes, parts[table, 0], parts[table, 1])
    for sweep in range(len(coldness)):
        total = 0.0
        for table in range(first, count):
            total += works[table]
        if total < least:
            least = total
            for table in range(first, count):
                best[table, 0] = parts[table, 0]
                best[table, 1] = parts[table, 1]
        for top in range(first, count):
            lot = 4 * lots[sweep, top - first]  # its whole part picks the rotation, and the rest decides on it
            side = int(lot) // 2
            side = side if parts[top, side] >= first else 1 - side
            middle = parts[top, side]
            if middle < first:
                continue
            branch = int(lot) % 2
            rising = parts[middle, branch]
            staying = parts[middle, 1 - branch]
            sinking = parts[top, 1 - side]
            lower = 0.0
            upper = 0.0
            between = 0.0
            for word in range(len(log_sizes)):
                met = bits[staying, word] | bits[sinking, word]
                left = met & (bits[rising, word] | bits[top, word])
                lower += log_sizes[word] * _bit_count(met)
                between += log_sizes[word] * _bit_count(left)
                upper += log_sizes[word] * _bit_count(left | bits[rising, word])
            made = math.exp(between)
            lower = made + product_work * math.exp(lower)
            upper = cells[top] + product_work * math.exp(upper)
            gain = (works[middle] + works[top]) / (lower + upper)
            if gain >= 1 or lot % 1 < gain ** coldness[sweep]:
                parts[top, 1 - side] = rising
                parts[middle, branch] = sinking
                cells[middle] = made
                works[middle] = lower
                works[top] = upper
                for word in range(len(log_sizes)):
                    met = bits[staying, word] | bits[sinking, word]
                    bits[middle, word] = met & (bits[rising, word] | bits[top, word])
    return least


@subroutine
def _cells(bits: Bits, log_sizes: Floats, left: int, right: int) -> float:
    """Of the nodes of both tables."""
    total = 0.0
    for word in range(len(log_sizes)):
        total += log_sizes[word] * _bit_count(bits[left, word] | bits[right, word])
    return math.exp(total)


@subroutine
def _bit_count(word: np.uint64) -> int:
    """LLVM makes one instruction of this loop."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
