"""The distribution of a function of one number, by quadrature over that number's normal score."""

from collections.abc import Callable

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.common.sample_statistics import quantiles
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.learning.posteriors.panels import Axis, Grid, bisected

_EDGES = np.linspace(-8, 8, 33)  # floats tell no further levels apart
_MOST_NODES = 20_000
_LOST = 1e-9  # of the variance, beyond those
_LEVEL = 1e-10  # a change that is rounding, in deviations
_CUTS = np.arange(1, 16) / 16  # of a cell in which a quantile is crossed
_ROUNDS = 8


class Transformed:
    """`at_levels` gives [level, part] at the number's quantiles. The first part is the function; all are resolved."""

    def __init__(self, at_levels: Callable[[Floats], Floats]) -> None:
        from scipy import special

        def levels_of(scores: Floats) -> Floats:
            return np.asarray(special.ndtr(scores.clip(_EDGES[0], _EDGES[-1])))

        grid = Grid(lambda at: (-(at[:, 0] ** 2) / 2, at_levels(levels_of(at[:, 0]))), [Axis(_EDGES)])
        grid = grid.settled(_MOST_NODES)
        self._at_levels = at_levels
        self._levels = levels_of(grid.axes[0].nodes)
        self.mean, self.deviation = (each[:1] for each in grid.moments())
        self.values = grid.numbers[:, 0, 0]
        self.masses = grid.masses[:, 0]
        for side in (-1, 1):
            outer = side * grid.axes[0].nodes >= _EDGES[-2]
            far = side * grid.axes[0].nodes >= _EDGES[-1]
            lost = self.masses[far] @ (self.values[far] - self.mean) ** 2
            if np.ptp(self.values[outer]) and lost > _LOST * self.deviation[0] ** 2:
                raise LimitError.at(None, "its tail is too heavy for quadrature")

    def quantiles(self, levels: Floats, wanted: int) -> Floats:
        """Only the first so many need be exact."""
        steps = np.diff(self.values) + np.array([[1], [-1]]) * _LEVEL * self.deviation
        if (is_rising := (steps[0] >= 0).all()) or (steps[1] <= 0).all():
            return self._at_levels(levels if is_rising else 1 - levels)[:, 0]
        rough = quantiles(self.values[:, None], self.masses, levels[wanted:])
        return np.append(self._by_crossings(levels[:wanted]), rough)

    def _by_crossings(self, levels: Floats) -> Floats:
        """Those of the broken line through the nodes, which is cut finer wherever it crosses one of them."""
        at = self._levels
        values = self.values
        for _ in range(_ROUNDS):
            low = np.minimum(values[:-1], values[1:])
            high = np.maximum(values[:-1], values[1:])
            found = _of_uniform_cells(low, high, np.diff(at), levels)
            cells = np.flatnonzero(((low <= found[:, None]) & (found[:, None] <= high) & (low < high)).any(0))
            fresh = (at[cells, None] + np.diff(at)[cells, None] * _CUTS).ravel()
            if not 0 < len(fresh) < _MOST_NODES:
                break
            at, firsts = np.unique(np.append(at, fresh), return_index=True)
            values = np.append(values, self._at_levels(fresh)[:, 0])[firsts]
        return found


def _of_uniform_cells(low: Floats, high: Floats, masses: Floats, levels: Floats) -> Floats:
    def reached(values: Floats) -> Floats:
        return np.asarray(np.clip(values[:, None] - low, 0, widths) / widths @ masses)

    widths = np.maximum(high - low, np.finfo(float).tiny)
    return bisected(reached, levels, low.min(), high.max())
