"""The Bethe approximation to ln Z of the hidden nodes, as a function of the params.

Unlike an estimate from drawn worlds it is smooth, and holds everywhere. Its errors with and without evidence cancel,
but for the loops that an observation cuts. Those would draw a fit to ever stronger coupling, so the short ones are
added. Yedidia, Freeman and Weiss (2005), "Constructing free-energy approximations and generalized belief propagation
algorithms".
"""

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats
from pdecm.runtime.approximate.ground.bethe import TOLERANCE, Lanes
from pdecm.runtime.approximate.ground.bethe_graph import Wiring
from pdecm.runtime.approximate.ground.bethe_kernels import LANES
from pdecm.runtime.approximate.ground.short_loops import ShortLoops
from pdecm.runtime.learning.likelihood.tables import Tables
from pdecm.runtime.learning.likelihood.weights import Weights

_SLOPE_TOLERANCE = 1e-4  # of messages, where curvatures are taken from the slopes
_LANE_BYTES = 8 * 3  # for each row: one number in each of the starts that are held at once
_MOST_DIFFERENCED = LANES // 2 - 1  # numbers, so that both ends of a step fit in the lanes with their slopes
_STEP = 1e-5
_LEAST_SCALE = 1e-2
_SWEEPS = 10  # that a point is counted as


class BetheLogZ:
    """The weights are ground."""

    batch = LANES

    def __init__(self, weights: Weights) -> None:
        graph, varying = weights.hidden
        self._tables = tables = Tables(varying, weights.layout.size)
        self._wiring = Wiring(graph, dict(zip((each.factor for each in varying), tables.cells, strict=True)), NO_INTS)
        self.reads = tables.reads
        self._places = np.flatnonzero(tables.reads)
        loops = ShortLoops(self._wiring)
        self._loops = loops if loops.wedges and len(self._places) <= _MOST_DIFFERENCED else None
        self.work = _SWEEPS * self._wiring.work + tables.work
        self.memory = _LANE_BYTES * LANES * self._wiring.rows

    def has_phases(self, point: Floats) -> bool:
        return Lanes(self._wiring, self._tables.with_pullback(point[None])[0], tolerance=_SLOPE_TOLERANCE).has_phases

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        logs, pullback = self._tables.with_pullback(points)
        if not np.any((logs < np.inf).all(axis=1)):
            return np.full(len(points), np.nan), None
        if not self._loops:
            lanes = Lanes(self._wiring, logs, tolerance=_SLOPE_TOLERANCE if with_gradient else TOLERANCE)
            return lanes.log_z, pullback(lanes.counts()) if with_gradient else None
        if not with_gradient:
            return self._loops.log_z(Lanes(self._wiring, logs)), None
        together = LANES // (len(self._places) + 1) // 2 * 2
        found = [self._differenced(self._loops, points[at : at + together]) for at in range(0, len(points), together)]
        values, gradient = map(np.concatenate, zip(*found, strict=True))
        return values, gradient

    def _differenced(self, loops: ShortLoops, points: Floats) -> tuple[Floats, Floats]:
        """The loops' part has no slope in closed form. Lanes move in step, so their differences are free of noise."""
        steps = _STEP * np.maximum(np.abs(points[:, self._places]), _LEAST_SCALE)
        near = np.repeat(points[:, None], len(self._places) + 1, axis=1)
        near[:, 1 + np.arange(len(self._places)), self._places] += steps
        logs, pullback = self._tables.with_pullback(near.reshape(-1, points.shape[1]))
        lanes = Lanes(self._wiring, logs, tolerance=_SLOPE_TOLERANCE)
        values = loops.log_z(lanes).reshape(near.shape[:2])
        added = values - lanes.log_z.reshape(values.shape)
        gradient = pullback(lanes.counts())[:: near.shape[1]]
        gradient[:, self._places] += np.nan_to_num((added[:, 1:] - added[:, :1]) / steps)
        return values[:, 0], gradient
