"""A log likelihood near a point, to the second order: where its peak is, and how sharp."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.runtime.learning.likelihood.log_likelihood import Surface

_STEP = 1e-5  # of the scale on which one record's likelihood changes; it balances rounding against truncation
_LONGEST_STEP = 1e-4  # of a value
_ROUNDING = 1e-13  # of a log likelihood
_FLOOR = 1e-9  # of the greatest curvature; less is the differences' error
_FLAT = 1e-8, 1e-4  # a curvature among params of unit curvature, below which it is always flat, and above which never
_PRECISION = 1e-8, 1e-5  # in standard errors
_SHARE_OF_FLAT = 0.05  # by which a param takes part in a flat direction


def first_steps(point: Floats) -> Floats:
    return _STEP * np.where(point == 0, 1.0, np.abs(point))


class Quadratic(Struct, frozen=True, eq=False):
    """In units of each param's `steps`. Where a method takes `free`, that has the directions to move in as columns."""

    surface: Surface
    point: Floats
    centre: Floats  # where the information was taken: the point itself, unless that is near an edge
    value: float
    steps: Floats
    slope: Floats
    information: Floats

    @property
    def rounding(self) -> float:
        return _ROUNDING * (1 + abs(self.value))

    @property
    def is_level(self) -> bool:
        """Whether no param changes anything."""
        return bool(max(np.abs(self.slope).max(), np.abs(self.information).max()) <= self._least)

    def rise(self, move: Floats) -> float:
        return float(self.slope @ (move / self.steps))

    def response(self, free: Floats, slope: Floats) -> Floats:
        """How far such a slope would move the peak; uphill also where the surface curves upwards."""
        curvatures, axes, floor = self._curvatures(free)
        return np.asarray(axes @ (slope @ axes / np.maximum(np.abs(curvatures), floor)) * self.steps)

    def kick(self, free: Floats) -> Floats:
        """A move off a saddle, where there may be no slope."""
        curvatures, axes, _ = self._curvatures(free)
        upward = curvatures < -_FLAT[1] * np.abs(curvatures).max(initial=0) - self._least
        lengths = np.copysign(0.5, self.slope @ axes[:, upward]) / np.sqrt(-curvatures[upward])
        return np.asarray(axes[:, upward] @ lengths * self.steps)

    def precision(self, free: Floats) -> float:
        """How near the peak to come. A bent ridge is flat only at its very top, so a slight curvature needs more."""
        return float(np.clip(np.abs(self._scaled(free)[0]).min(initial=1) / 100, *_PRECISION))

    def errors(self, free: Floats) -> Floats:
        """Standard errors; NaN for a param that the evidence does not tell from others."""
        curvatures, axes, scales = self._scaled(free)
        distance = np.sqrt(abs(self.rise(self.response(free, self.slope))))
        flat = curvatures < np.clip(10 * distance, *_FLAT)
        spreads = free @ (axes[:, ~flat] / scales[:, None])
        is_loose = np.any(np.abs(free @ axes[:, flat]) > _SHARE_OF_FLAT, axis=1)
        return np.where(is_loose, np.nan, np.sqrt(spreads**2 @ (1 / curvatures[~flat])) * self.steps)

    def next_steps(self, point: Floats) -> Floats:
        scales = self.steps * np.sqrt((1 + abs(self.value)) / np.abs(np.diag(self.information)).clip(1e-200))
        return np.asarray(np.minimum(_STEP * scales, _LONGEST_STEP * np.maximum(np.abs(point), 1)))

    @property
    def _least(self) -> float:
        """The curvature that the rounding of a slope may feign."""
        return _STEP * self.rounding / 100

    def _curvatures(self, free: Floats) -> tuple[Floats, Floats, float]:
        """The principal ones, their axes, and the size below which one is error."""
        curvatures, axes = np.linalg.eigh(free.T @ self.information @ free)
        return curvatures, free @ axes, _FLOOR * np.abs(curvatures).max(initial=0) + self._least

    def _scaled(self, free: Floats) -> tuple[Floats, Floats, Floats]:
        """The principal curvatures and their axes, once each direction is divided by its scale; and those scales."""
        block = free.T @ self.information @ free
        is_felt = np.abs(np.diag(block)) > self._least
        scales = np.where(is_felt, np.sqrt(np.abs(np.diag(block))), np.inf)
        curvatures, axes = np.linalg.eigh(block / scales / scales[:, None])
        return curvatures, axes, scales
