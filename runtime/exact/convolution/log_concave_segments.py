"""A row of ln weights, cut into nearly log-concave segments: a tilt can bring a slope to the top, but no valley."""

import numpy as np

from pdecm.common.arrays import Floats, Ints

_SAMPLES = 512
_HULL_ROUNDS = 40
_DEEP = 6.0  # ln weight by which a valley lies below the line that spans it
_MOST_SEGMENTS = 10


def log_concave_segments(weights: Floats) -> list[Ints]:
    """The places of the possible entries, cut at the bottom of each deep valley, as a mixture has."""
    places = np.flatnonzero(weights > -np.inf)
    done = list[Ints]()
    pending = [places] if len(places) else []
    if len(places) > 2 and np.diff(weights[places[-3:]], 2)[0] > _DEEP:  # the last stands for all past a cut
        pending = [places[:-1], places[-1:]]
    while pending:
        own = pending.pop(0)
        cut = _valley(weights[own], own) if len(done) + len(pending) < _MOST_SEGMENTS else None
        if cut is None:
            done.append(own)
        else:
            pending += [own[:cut], own[cut:]]
    return done


def _valley(heights: Floats, places: Ints) -> int | None:
    block = max(16, len(places) // _SAMPLES)
    if (count := len(places) // block) < 3:
        return None
    tops = heights[: count * block].reshape(count, block).argmax(1) + np.arange(count) * block
    xs = places[tops]
    ys = heights[tops]
    if (np.diff(np.diff(ys) / np.diff(xs)) <= 1e-9).all():
        return None
    hull: list[tuple[float, float]] = []
    for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
        while len(hull) > 1 and (hull[-1][1] - hull[-2][1]) * (x - hull[-2][0]) <= (y - hull[-2][1]) * (
            hull[-1][0] - hull[-2][0]
        ):
            hull.pop()
        hull.append((x, y))
    depths = np.interp(places, *np.array(hull).T) - heights
    if depths[tops[deepest := int(depths[tops].argmax())]] < _DEEP:
        return None
    start = int(tops[deepest - 1]) + 1
    return start + int(depths[start : tops[deepest + 1]].argmax())


def hull_slopes(side: Floats) -> Floats:
    """The slope, between each two neighbours, of the least concave function above the weights (or nearly)."""
    corners = np.flatnonzero(side > -np.inf)
    for _ in range(_HULL_ROUNDS):
        slopes = np.diff(side[corners]) / np.diff(corners)
        dented = np.flatnonzero(slopes[1:] > slopes[:-1] + 1e-6)
        if not len(dented):
            break
        corners = np.delete(corners, dented + 1)
    return np.repeat(np.diff(side[corners]) / np.diff(corners), np.diff(corners))
