"""A part's prior times its likelihood, in coordinates that have no bounds."""

from __future__ import annotations

from copy import copy
from itertools import accumulate, pairwise

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.runtime.learning.posteriors.blocks import Step, block_of
from pdecm.runtime.learning.posteriors.parts import Part
from pdecm.runtime.learning.posteriors.posterior import Draws

_PRIOR_WORK = 5  # counted cells for each coordinate
_AT_ONCE = 100_000  # positions times places


class Density:
    """Its integral is the probability of the evidence. Positions are [position, coordinate]."""

    def __init__(self, part: Part, centring: float = 0.0) -> None:
        self.part = part
        self._typical = part.layout.typical
        self._blocks = [block_of(prior, part.layout, centring) for prior in part.priors]
        ends = [0, *accumulate(block.size for block in self._blocks)]
        self._shares = [slice(*pair) for pair in pairwise(ends)]
        self.size = ends[-1]
        self.work = part.likelihood.work + _PRIOR_WORK * self.size

    def middle(self) -> tuple[Floats, Floats]:
        """Roughly, the prior's centre and spread."""
        centres, spreads = zip(*(block.middle() for block in self._blocks), strict=True)
        return np.concatenate(centres), np.concatenate(spreads)

    def points(self, positions: Floats) -> Floats:
        """The params' values, as `Layout` has them."""
        points = np.empty((len(positions), len(self._typical)))
        for some in self._pieces(positions):
            points[some] = self._forward(positions[some])[0]
        return points

    def values(self, positions: Floats) -> Floats:
        """Those at the part's own places."""
        return self.points(positions)[:, self.part.places]

    def draws(self, positions: Floats, weights: Floats) -> Draws:
        """One that has no weight may be where the model has no value, so another takes its place."""
        points = self.points(positions)
        points[weights == 0] = points[weights.argmax()]
        values = self.part.layout.values(points)
        return Draws({name: values[name] for name in self.part.names}, weights)

    def log_at(self, positions: Floats) -> Floats:
        logs = np.empty(len(positions))
        for some in self._pieces(positions):
            points, steps = self._forward(positions[some])
            with np.errstate(all="ignore"):
                logs[some] = self.part.likelihood.at(points) + sum(step.log_density for step in steps)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def with_gradient(self, positions: Floats) -> tuple[Floats, Floats]:
        """The logarithm is -inf, and the gradient 0, where either has no value."""
        points, steps = self._forward(positions)
        gradient = np.empty_like(positions)
        with np.errstate(all="ignore"):
            logs, by_points = self.part.likelihood.with_gradient(points)
            for step, share in zip(reversed(steps), reversed(self._shares), strict=True):
                gradient[:, share] = step.backward(by_points)
                logs = logs + step.log_density
            is_lost = ~np.isfinite(logs + gradient.sum(1))
        gradient[is_lost] = 0
        logs[is_lost] = -np.inf
        return logs, gradient

    def recentred(self, positions: Floats, weights: Floats) -> tuple[Density, Floats]:
        """In the coordinates that suit these draws, and their positions there."""
        if not any(block.is_adjustable for block in self._blocks):
            return self, positions
        gradient = self.with_gradient(positions)[1]
        other = copy(self)
        other._blocks = list(self._blocks)
        moved = positions.copy()
        for number, step in enumerate(self._forward(positions)[1]):
            if (block := self._blocks[number]).is_adjustable:
                share = self._shares[number]
                other._blocks[number], moved[:, share] = block.recentred(
                    positions[:, share], step, gradient[:, share], weights
                )
        return other, moved

    def _pieces(self, positions: Floats) -> list[slice]:
        length = _AT_ONCE // len(self._typical) + 1
        return [slice(start, start + length) for start in range(0, len(positions), length)]

    def _forward(self, positions: Floats) -> tuple[Floats, list[Step]]:
        points = np.tile(self._typical, (len(positions), 1))
        with np.errstate(all="ignore"):
            pairs = zip(self._blocks, self._shares, strict=True)
            return points, [block.forward(positions[:, share], points) for block, share in pairs]
