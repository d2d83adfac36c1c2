"""A log likelihood as a surface over the params, and its expansion to the second order."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering

CACHED_CELLS = 1 << 15  # of the arrays that are worked on at a time

Expansion = tuple[float, Floats, Floats]  # the value, the slope, and the information, which is minus the curvature
Pinned = Callable[[Mapping[str, float]], Lowering]  # the model, with some plain params at these values


class Surface(Protocol):
    """What a search for the peak asks of it."""

    def at(self, points: Floats) -> Floats: ...

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]: ...

    def expansion(self, point: Floats, steps: Floats) -> Expansion:
        """In units of the steps. The information is not finite if one of them leaves the valid region."""


def differenced(with_gradient: Callable[[Floats], tuple[Floats, Floats]], point: Floats, steps: Floats) -> Expansion:
    """By central differences of the gradient, in one batch. The two ends of a step are neighbours, and so err alike."""
    ends = point + np.diag(steps)[:, None] * np.array([[-1], [1]])
    values, gradients = with_gradient(np.vstack([*ends, point]))
    slopes = np.where(np.isfinite(values)[:, None], gradients * steps, np.nan)
    changes = slopes[:-1:2] - slopes[1::2]
    return float(values[-1]), slopes[-1], (changes + changes.T) / 4
