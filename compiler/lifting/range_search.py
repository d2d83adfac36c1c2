"""Orthogonal range search: the partners whose keys lie in all of a centre's windows, counted before they are listed.

One window is a stretch of the sorted keys. Several are a box, which a k-d tree finds.

Bentley (1975), "Multidimensional binary search trees used for associative searching".
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints, joined, matches, spans, split_rows
from pdecm.compiler.lifting.windows import Window

Pairs = tuple[Ints, Ints]

FEW_PAIRS = 400_000  # that are tested in less time than it takes to load a k-d tree
_KEPT_POINTS = 50_000  # whose last searches are remembered
_SAMPLE = 256  # centres, or keys, from which it is judged how many pairs there are
_WIDE = 0.4  # of all pairs: a window that lets more pass is not worth an axis
_ROUNDING = 1e-14
_FINEST = 1e-6  # reach, in units of the usual one
_OF_GAP = 1e-3  # between two keys: the least unit of an axis
_LARGEST = 1e100  # key, in those units


class Proposal(Struct, frozen=True):
    """Pairs that are not listed yet, so that a join can be passed over or refused before its memory is spent."""

    count: int
    pairs: Callable[[], Pairs]


def stretches(keys: Floats, lower: Floats, upper: Floats) -> Proposal:
    """Each centre, with the index of every key within its bounds."""
    order, start, lengths = matches(keys, lower, upper)
    lengths = lengths.clip(0)

    def pairs() -> Pairs:
        centres, places = spans(start, lengths)
        return centres, order[places]

    return Proposal(int(lengths.sum()), pairs)


def within(windows: Sequence[Window]) -> Proposal | None:
    """Pairs of a centre and a partner, among them all that lie within the windows; None if most pairs do."""
    if not (len(windows[0].keys) and len(windows[0].lower)):
        return Proposal(0, lambda: (NO_INTS, NO_INTS))
    shares = [_share_within(window) for window in windows]
    narrow = [windows[number] for number in np.argsort(shares) if shares[number] <= _WIDE]
    if not narrow:
        return None
    best = narrow[0]
    if len(narrow) == 1 or min(shares) * len(best.keys) * len(best.lower) <= FEW_PAIRS:
        found = stretches(best.keys, best.lower, best.upper)
        if len(narrow) == 1 or found.count <= FEW_PAIRS:
            return found
    if max(len(best.keys), len(best.lower)) > _KEPT_POINTS:
        return _in_boxes(narrow)
    return _kept_boxes(tuple(tuple(np.asarray(a, np.float64).tobytes() for a in astuple(w)) for w in narrow))


@lru_cache(2)
def _kept_boxes(windows: tuple[tuple[bytes, ...], ...]) -> Proposal:
    """A survey lowers its model again for each draw of the params that it acts on, with the same neighbours."""
    found = _in_boxes([Window(*(np.frombuffer(each, np.float64) for each in window)) for window in windows])
    return Proposal(found.count, cache(found.pairs)) if found.count <= 20 * _KEPT_POINTS else found


def _sample(count: int, size: int = _SAMPLE) -> Ints:
    return np.arange(count) if count <= size else np.random.default_rng(0).integers(count, size=size)


def _share_within(window: Window) -> float:
    centres = _sample(len(window.lower))
    keys = window.keys[_sample(len(window.keys), _SAMPLE**2)]
    return stretches(keys, window.lower[centres], window.upper[centres]).count / (len(keys) * len(centres))


def _in_boxes(windows: Sequence[Window]) -> Proposal:
    """Each axis is scaled by its usual reach, so that a cube holds each box with little to spare."""
    from scipy.spatial import KDTree

    points, middles, reaches = (np.stack(columns, axis=1) for columns in zip(*map(_scaled, windows), strict=True))
    reached = np.flatnonzero((reaches >= 0).all(1))
    reach = reaches.max(1).clip(_FINEST)
    tree = KDTree(points, balanced_tree=False)
    # One search of two trees takes one radius, so centres go in batches of about the same reach.
    batches = [reached[rows] for rows in split_rows([np.round(4 * np.log2(reach[reached]))], len(reached))]
    searches = [(rows, KDTree(middles[rows], balanced_tree=False), reach[rows].max()) for rows in batches]

    def pairs() -> Pairs:
        centres = []
        partners = []
        for rows, own, radius in searches:
            found = own.sparse_distance_matrix(tree, radius, p=np.inf, output_type="ndarray")
            centres.append(rows[found["i"]])
            partners.append(found["j"].astype(np.int64))
        return joined(centres), joined(partners)

    # To count far too many would take long, and a sample shows that they are.
    tried = reached[_sample(len(reached))]
    usual = tree.query_ball_point(middles[tried], reach[tried], p=np.inf, return_length=True)
    if len(tried) and (fewest := int(np.median(usual)) * len(reached) // 3) > limits.GROUNDINGS:
        return Proposal(fewest, pairs)
    return Proposal(sum(int(own.count_neighbors(tree, radius, p=np.inf)) for _, own, radius in searches), pairs)


def _scaled(window: Window) -> tuple[Floats, Floats, Floats]:
    """The keys, and each window's middle and reach. That is below 0 where no key can lie in it."""
    keys = np.sort(window.keys[_sample(len(window.keys), _SAMPLE**2)])
    lower = np.maximum(window.lower, window.keys.min())
    upper = np.minimum(window.upper, window.keys.max())
    is_empty = lower > upper
    middle = np.where(is_empty, 0, lower / 2 + upper / 2)
    reach = np.where(is_empty, 0, upper / 2 - lower / 2)
    reach += (np.abs(middle) + reach) * _ROUNDING
    gaps = np.diff(keys)
    finest = gaps[gaps > 0].min() * _OF_GAP if gaps.any() else 1  # for an equality, which has no reach
    unit = max(np.median(reach[_sample(len(reach))]), finest, np.abs(window.keys).max() / _LARGEST)
    return window.keys / unit, middle / unit, np.where(is_empty, -1, reach / unit)
