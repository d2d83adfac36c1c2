"""A linear change of coordinates under which a density looks like the standard normal one.

The covariance is the geometric mean of that of the draws and the inverse of that of their gradients, which is right
for a normal density even from a few unsettled draws. It minimises the Fisher divergence, as in the nutpie sampler.
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats

_MOST_DENSE = 500  # coordinates, all of whose correlations are taken out
_RIDGE = 1e-3
_SPANNING = 250  # draws, among which more coordinates' strongest correlations are sought
_STRONG = 2.0  # factor in the variance along an axis
_MOST_AXES = 40


class Whitening(Struct, frozen=True, eq=False):
    """Each coordinate is scaled, after a stretch along some orthonormal axes."""

    centre: Floats
    scales: Floats
    axes: Floats  # [coordinate, axis]
    stretches: Floats

    @staticmethod
    def diagonal(centre: Floats, scales: Floats) -> Whitening:
        return Whitening(centre, scales, np.zeros((len(centre), 0)), np.zeros(0))

    def refitted(self, positions: Floats, gradients: Floats) -> Whitening:
        """To these draws, in the first coordinates. Where they do not vary, the scale stays."""
        count, size = positions.shape
        centre = positions.mean(0)
        with np.errstate(all="ignore"):
            scales = np.sqrt(positions.std(0) / gradients.std(0))
        scales = np.where(np.isfinite(scales) & (scales > 0), scales, self.scales)
        spread = (positions - centre) / scales
        steepness = (gradients - gradients.mean(0)) * scales
        if size <= min(_MOST_DENSE, count / 2):
            variances, axes = _geometric_mean(spread, steepness, _RIDGE * size / count)
            return Whitening(centre, scales, axes, np.sqrt(variances))
        some = np.linspace(0, count - 1, min(count, _SPANNING)).astype(int)
        basis = np.linalg.qr(np.vstack([spread[some], steepness[some]]).T)[0]
        variances, axes = _geometric_mean(spread[some] @ basis, steepness[some] @ basis, _RIDGE)
        strengths = np.abs(np.log(variances))
        kept = np.argsort(-strengths)[: min(int((strengths > np.log(_STRONG)).sum()), _MOST_AXES)]
        return Whitening(centre, scales, basis @ axes[:, kept], np.sqrt(variances[kept]))

    @property
    def log_volume(self) -> float:
        return float(np.log(self.scales).sum() + np.log(self.stretches).sum())

    def positions(self, white: Floats) -> Floats:
        return self.centre + self.scales * self._stretched(white, self.stretches)

    def white(self, positions: Floats) -> Floats:
        return self._stretched((positions - self.centre) / self.scales, 1 / self.stretches)

    def white_gradients(self, gradients: Floats) -> Floats:
        return self._stretched(gradients * self.scales, self.stretches)

    def _stretched(self, vectors: Floats, stretches: Floats) -> Floats:
        return vectors + (vectors @ self.axes * (stretches - 1)) @ self.axes.T


def _geometric_mean(spread: Floats, steepness: Floats, ridge: float) -> tuple[Floats, Floats]:
    """Its eigenvalues and eigenvectors, from centred [draw, coordinate]."""
    first, second = (each.T @ each / len(each) + ridge * np.eye(each.shape[1]) for each in (spread, steepness))
    sizes, axes = _eigen(second)
    inner, outer = (axes * sizes**power @ axes.T for power in (0.5, -0.5))
    sizes, axes = _eigen(inner @ first @ inner)
    return _eigen(outer @ (axes * np.sqrt(sizes) @ axes.T) @ outer)


def _eigen(matrix: Floats) -> tuple[Floats, Floats]:
    sizes, axes = np.linalg.eigh(matrix)
    return np.maximum(sizes, sizes[-1] * np.finfo(float).eps), axes
