"""The active set of a search: the edges of the valid region that the slope presses against, found by probing."""

import numpy as np

from pdecm.common.arrays import Floats, Mask, components
from pdecm.runtime.learning.quadratic import Quadratic

_TOUCHING = 1e-3  # of a step
_REACH = 1e3  # steps from the centre, within which an edge is looked for
_BISECTIONS = 50
_PAST_HALF = 0.6


def along_edges(here: Quadratic) -> tuple[Mask, Floats]:
    """The params that are pressed, and as columns the directions that cross no edge, such as p + q = 1."""
    count = len(here.point)
    if here.centre is here.point:
        return np.zeros(count, bool), np.eye(count)
    uphill = np.diag(np.sign(here.slope))
    is_pressed = here.surface.at(here.point + _TOUCHING * uphill * here.steps) == -np.inf
    free = [np.eye(count)[:, ~is_pressed]]
    if is_pressed.sum() > 1:
        to_edge = _to_edge(here, uphill[is_pressed])
        first, second = np.triu_indices(len(to_edge), 1)
        is_shared = (
            here.surface.at(here.centre + _PAST_HALF * (to_edge[first] + to_edge[second]) * here.steps) == -np.inf
        )
        edges = components(len(to_edge), first[is_shared], second[is_shared])
        for edge in set(edges.tolist()):
            meetings = to_edge[edges == edge]
            free.append(np.linalg.qr((meetings[1:] - meetings[0]).T)[0])
    return is_pressed, np.hstack(free)


def _to_edge(here: Quadratic, directions: Floats) -> Floats:
    """The longest valid move from the centre in each direction, in steps."""
    lengths = np.zeros((len(directions), 1))
    for halvings in range(1, _BISECTIONS):
        longer = lengths + _REACH / 2**halvings
        is_valid = here.surface.at(here.centre + longer * directions * here.steps) > -np.inf
        lengths[is_valid] = longer[is_valid]
    return lengths * directions
