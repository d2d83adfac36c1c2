"""The Bethe approximation to ln Z of the hidden nodes, as a function of the params.

It errs by about as much with a few observations as without them, so their difference is far better than either. And
unlike an estimate from drawn worlds it is smooth, and holds everywhere. Its derivative by each table is that table's
belief: Wainwright (2006), "Estimating the wrong graphical model: benefits in the computation-limited setting".
"""

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats
from pdecm.runtime.approximate.ground.bethe import TOLERANCE, Lanes
from pdecm.runtime.approximate.ground.bethe_graph import Wiring
from pdecm.runtime.approximate.ground.bethe_kernels import LANES
from pdecm.runtime.learning.likelihood.tables import Tables
from pdecm.runtime.learning.likelihood.weights import Weights

_SLOPE_TOLERANCE = 1e-4  # of messages, where curvatures are taken from the slopes
_LANE_BYTES = 8 * 3  # for each row: one number in each of the starts that are held at once
_SWEEPS = 10  # that a point is counted as


class BetheLogZ:
    """The weights are ground."""

    batch = LANES

    def __init__(self, weights: Weights) -> None:
        graph, varying = weights.hidden
        self._tables = tables = Tables(varying, weights.layout.size)
        self._wiring = Wiring(graph, dict(zip((each.factor for each in varying), tables.cells, strict=True)), NO_INTS)
        self.reads = tables.reads
        self.work = _SWEEPS * self._wiring.work + tables.work
        self.memory = _LANE_BYTES * LANES * self._wiring.rows

    def has_phases(self, point: Floats) -> bool:
        return Lanes(self._wiring, self._tables.with_pullback(point[None])[0], tolerance=_SLOPE_TOLERANCE).has_phases

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        logs, pullback = self._tables.with_pullback(points)
        if not np.any((logs < np.inf).all(axis=1)):
            return np.full(len(points), np.nan), None
        lanes = Lanes(self._wiring, logs, tolerance=_SLOPE_TOLERANCE if with_gradient else TOLERANCE)
        return lanes.log_z, pullback(lanes.counts()) if with_gradient else None
