"""Spread some picks evenly over a set of points, of any shape.

They start as a rank-1 lattice (Sloan and Joe, 1994, "Lattice methods for multiple integration"), which is staggered, so
that all rows and columns of a field get their share. Steps of k-means (Lloyd, 1982, "Least squares quantization in
PCM") then fit it to the field's edges and gaps. Loading scipy's k-d tree would take longer than all of this.
"""

import math

import numpy as np

from pdecm.common.arrays import Floats, Ints

_ANGLES = np.radians(np.arange(0, 90, 5))  # at which a field may lie
_GOLDEN = (math.sqrt(5) - 1) / 2
_STRIDES = 256  # across the field, among which a lattice is chosen
_RELAXATIONS = 8
_NEIGHBOURS = 7  # centres, its own included, that a point may move to in one step
_POINTS_FOR_EACH = 32  # centre; more would hardly move it
_DISTANCES_AT_ONCE = 1 << 18
_RECENT = 1024  # points along the field, beyond which none crowds another
_TINY = 1e-100  # for points in one place


def spread(points: Floats, count: int) -> Ints:
    """The positions of `count` different points."""
    if count >= len(points) or not count:
        return np.arange(min(count, len(points)))
    points = _upright(points)
    sample = points[_shuffled(len(points))[: _POINTS_FOR_EACH * count]]
    return _snapped(_relaxed(_lattice(points, count), sample), points)


def in_rounds(points: Floats, size: int) -> Ints:
    """An order of the points in which each `size` of them are spread too.

    Along the field, each point joins the round that crowds it least.
    """
    rounds = -(-len(points) // size)
    if rounds <= 1:
        return np.arange(len(points))
    points = _upright(points)
    order = np.argsort(points[:, 0], kind="stable")
    points = points[order]
    room = np.bincount(np.arange(len(points)) // size)
    joined = np.zeros(len(points), np.int64)
    for place, point in enumerate(points):
        recent = slice(max(place - _RECENT, 0), place)
        squares = np.sum((points[recent] - point) ** 2, axis=1)
        crowding = np.bincount(joined[recent], 1 / (squares**2 + _TINY), rounds)
        joined[place] = np.argmin(np.where(room > 0, crowding, np.inf))
        room[joined[place]] -= 1
    is_short = np.bincount(joined) < size
    turns = np.arange(rounds) * _GOLDEN % 1 + is_short  # so that even rounds of one do not sweep the field from an end
    return order[np.argsort(turns[joined], kind="stable")]


def _shuffled(count: int) -> Ints:
    """An order that has no pattern in common with that of the sites. It is the same whatever the survey's seed."""
    return np.random.default_rng(0).permutation(count)


def _upright(points: Floats) -> Floats:
    """Turned so that the first axis runs along the smallest box that holds them, and the second across it."""
    points = points - points.mean(axis=0)
    if points.shape[1] > 2:
        points = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
    flat = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * _ANGLES)[:, None]
    best = flat[np.argmin(np.ptp(flat.real, axis=1) * np.ptp(flat.imag, axis=1))]
    along, across = (best.real, best.imag) if np.ptp(best.real) >= np.ptp(best.imag) else (best.imag, best.real)
    return np.column_stack([along, across, points[:, 2:]])


def _lattice(points: Floats, count: int) -> Floats:
    """It is laid out in quantiles: along the field, and then across the slab of the field that each centre is in."""
    length, width = points[:, :2].std(axis=0)
    aspect = width / length if length else 0.0
    places = np.arange(count)
    shares = (places - (count - 1) / 2) * _stride(count, aspect) + 0.5
    slabs = max(round(math.sqrt(count / max(aspect, 1 / count))), 1)
    order = _shuffled(len(points))
    points = points[order[np.argsort(points[order, 0], kind="stable")]]
    slab_of = np.arange(len(points)) * slabs // len(points)
    ranks = ((places + 0.5) * len(points) / count).astype(np.int64)
    first, end = (np.searchsorted(slab_of, slab_of[ranks], side) for side in ("left", "right"))
    across = np.floor(shares * (end - first)).astype(np.int64) % (end - first)
    centres: Floats = points[np.lexsort((points[:, 1], slab_of))[first + across]]
    centres[:, 0] = points[ranks, 0]
    return centres


def _stride(count: int, aspect: float) -> float:
    """The share of the width between successive centres that keeps them all farthest apart."""
    strides = np.arange(1, _STRIDES + 1) * _GOLDEN % 1 / 2
    apart = np.arange(1, min(count, _STRIDES) + 1)[:, None]
    across = np.abs((apart * strides + 0.5) % 1 - 0.5) * aspect
    return float(strides[np.argmax(np.hypot(apart / count, across).min(axis=0))])


def _relaxed(centres: Floats, points: Floats) -> Floats:
    count = len(centres)
    neighbours = _nearest(centres, centres, min(_NEIGHBOURS, count))
    parts = _nearest(points, centres, 1)[:, 0]
    for _ in range(_RELAXATIONS):
        sizes = np.bincount(parts, minlength=count)[:, None]
        sums = np.stack([np.bincount(parts, axis, count) for axis in points.T], axis=1)
        centres = np.where(sizes > 0, sums / sizes.clip(1), centres)
        near = neighbours[parts]
        squares = sum((own[near] - axis[:, None]) ** 2 for own, axis in zip(centres.T, points.T, strict=True))
        parts = near[np.arange(len(near)), np.argmin(squares, axis=1)]
    return centres


def _snapped(centres: Floats, points: Floats) -> Ints:
    """Each centre takes the nearest point. Where several want one, the others take the nearest that is left."""
    picks = np.zeros(0, np.int64)
    while len(centres):
        free = np.delete(np.arange(len(points)), picks)
        won, winners = np.unique(free[_nearest(centres, points[free], 1)[:, 0]], return_index=True)
        picks = np.append(picks, won)
        centres = np.delete(centres, winners, axis=0)
    return picks


def _nearest(queries: Floats, points: Floats, count: int) -> Ints:
    """[query, count]"""
    halves = np.sum(points**2, axis=1) / 2
    found = []
    for part in np.array_split(queries, -(-len(queries) * len(points) // _DISTANCES_AT_ONCE)):
        farness = halves - part @ points.T
        nearest = farness.argmin(axis=1)[:, None] if count == 1 else farness.argpartition(count - 1, axis=1)
        found.append(nearest[:, :count].copy())
    return np.concatenate(found)
