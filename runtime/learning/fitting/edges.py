"""The active set of a search: the edges of the valid region that the slope presses against, found by probing.

Nocedal and Wright (2006), "Numerical Optimization", section 16.5.
"""

import numpy as np

from pdecm.common.arrays import Floats, Mask, components
from pdecm.runtime.learning.fitting.quadratic import Quadratic

_TOUCHING = 1e-3  # of a step
_BISECTIONS = 50
_PAST_HALF = 0.6


def along_edges(here: Quadratic) -> tuple[Mask, Floats]:
    """The params that are pressed, and as columns the directions that cross no such edge, as of p + q = 1."""
    count = len(here.point)
    axes = np.vstack([np.eye(count), -np.eye(count)])
    if here.centre is here.point or _is_valid(here, here.point, _TOUCHING * axes).all():
        return np.zeros(count, bool), np.eye(count)
    far = axes * np.maximum(np.abs(here.point), 1) / here.steps
    normals = _normals(here, far[~_is_valid(here, here.centre, far)])
    room = 1 - normals @ ((here.point - here.centre) / here.steps)
    normals = normals[room <= _TOUCHING * np.abs(normals).max(1)]
    while len(normals) and (multipliers := np.linalg.lstsq(normals.T, here.slope)[0]).min() < 0:
        normals = np.delete(normals, multipliers.argmin(), 0)
    is_pressed = np.asarray(normals.any(0))
    along = np.linalg.svd(normals[:, is_pressed])[2][len(normals) :]
    return is_pressed, np.hstack([np.eye(count)[:, ~is_pressed], np.eye(count)[:, is_pressed] @ along.T])


def _normals(here: Quadratic, crossing: Floats) -> Floats:
    """[edge, place], from moves along axes. An edge is where its product with a move from the centre is 1."""
    lengths = np.full((len(crossing), 1), 1 / 2**_BISECTIONS)
    for halvings in range(1, _BISECTIONS):
        longer = lengths + 1 / 2**halvings
        lengths = np.where(_is_valid(here, here.centre, longer * crossing)[:, None], longer, lengths)
    to_edge = lengths * crossing
    first, second = np.triu_indices(len(crossing), 1)
    is_shared = ~_is_valid(here, here.centre, _PAST_HALF * (to_edge[first] + to_edge[second]))
    edges = components(len(crossing), first[is_shared], second[is_shared])
    return np.asarray((np.unique(edges)[:, None] == edges) @ (to_edge / (to_edge**2).sum(1, keepdims=True)))


def _is_valid(here: Quadratic, start: Floats, moves: Floats) -> Mask:
    return here.surface.at(start + moves * here.steps) > -np.inf
