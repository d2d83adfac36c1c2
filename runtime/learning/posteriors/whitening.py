"""A linear change of coordinates under which a density looks like the standard normal one.

The covariance is the geometric mean of that of the draws and the inverse of that of their gradients, which is right
for a normal density even from a few unsettled draws. It minimises the Fisher divergence, as in the nutpie sampler.
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats

_MOST_DENSE = 500  # coordinates, whose correlations are taken out too
_RIDGE = 1e-3


class Whitening(Struct, frozen=True, eq=False):
    centre: Floats
    scales: Floats
    root: Floats | None = None  # symmetric

    def refitted(self, positions: Floats, gradients: Floats) -> Whitening:
        """To these draws, in the first coordinates. Where they do not vary, the scale stays."""
        count, size = positions.shape
        with np.errstate(all="ignore"):
            scales = np.sqrt(positions.std(0) / gradients.std(0))
        scales = np.where(np.isfinite(scales) & (scales > 0), scales, self.scales)
        if not 1 < size <= min(_MOST_DENSE, count / 2):
            return Whitening(positions.mean(0), scales)
        ridge = _RIDGE * size / count * np.eye(size)
        spread = np.cov((positions / scales).T) + ridge
        steepness = np.cov((gradients * scales).T) + ridge
        inner, outer = _power(steepness, 0.5), _power(steepness, -0.5)
        covariance = outer @ _power(inner @ spread @ inner, 0.5) @ outer
        return Whitening(positions.mean(0), scales, _power(covariance, 0.5))

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scales).sum() + (0 if self.root is None else np.linalg.slogdet(self.root)[1]))

    def positions(self, white: Floats) -> Floats:
        return self.centre + self.scales * (white if self.root is None else white @ self.root)

    def white(self, positions: Floats) -> Floats:
        scaled = (positions - self.centre) / self.scales
        return scaled if self.root is None else np.asarray(np.linalg.solve(self.root, scaled.T).T, np.float64)

    def white_gradients(self, gradients: Floats) -> Floats:
        return gradients * self.scales if self.root is None else gradients * self.scales @ self.root


def _power(matrix: Floats, exponent: float) -> Floats:
    sizes, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(sizes, sizes[-1] * np.finfo(float).eps) ** exponent @ axes.T)
