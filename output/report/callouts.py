"""Where the numbers of a map's stops stand, so that none covers another. Lengths are in px."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pdecm.common.arrays import Floats, Ints

_HIDDEN = 0.6  # badges from its middle, within which a badge hides a mark
_COVERING = 2.5  # badges' widths that a number would rather move than hide a stop


def capacity(room: Floats, badge: Ints) -> int:
    """How many numbers leave a map readable."""
    return int(np.prod(room // badge)) * 2 // 3


def callouts(stops: Floats, obstacles: Floats, room: Floats, badge: Ints) -> Floats:
    """On its stop if it has room there, and else in a slot nearby.

    The slots are assigned for the least total distance, so the lines that lead to them seldom cross.
    """
    marks = np.vstack([stops, obstacles]) / badge
    apart = cdist(stops / badge, marks, "chebyshev")
    stays = (np.sum(apart < _HIDDEN, axis=1) == 1) & np.all(apart[:, len(stops) :] >= 1, axis=1)
    for stop in np.flatnonzero(stays):
        stays[stop] = not np.any(stays[:stop] & (apart[stop, :stop] < 1))
    if stays.all():
        return stops
    counts = (room // badge).astype(np.int64)
    slots = (np.argwhere(np.ones(counts)) + 0.5) * room / counts
    free = slots[np.all(cdist(slots / badge, stops[stays] / badge, "chebyshev") >= 1, axis=1)]
    if len(free) < np.sum(~stays):
        stays, free = np.zeros_like(stays), slots
    covers = cdist(free / badge, marks, "chebyshev") < _HIDDEN
    costs = cdist(stops[~stays], free) + _COVERING * badge[0] * covers.sum(axis=1)
    spots = stops.copy()
    spots[~stays] = free[linear_sum_assignment(costs)[1]]
    return spots
