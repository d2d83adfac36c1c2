"""A log likelihood as a sum of parts: records, and ln Z of the hidden nodes with the evidence and without."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.runtime.learning.likelihood.log_likelihood import Expansion, differenced
from pdecm.runtime.learning.likelihood.records import Records
from pdecm.runtime.planner.budget import budget_in_force


class Summand(Protocol):
    reads: Mask
    work: float
    batch: int  # the most points that it takes at a time

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        """[point], and [point, place] if it is asked for. Where it has no value, they may be anything not finite."""


class Sum:
    """A `Surface`: ln Z with the evidence, less ln Z without. Each part comes with its sign.

    Points are [point, place], as `Layout` has them. It is -inf where the evidence is impossible, or a statement that it
    rests on has no value. `reads` has the places that it depends on, and `work` the counted cells for each point.
    """

    def __init__(
        self,
        parts: Sequence[tuple[float, Summand]],
        constant: float,
        places: int,
        is_exact: bool = True,
        mixed: bool = True,
    ) -> None:
        self.mixed = mixed  # the chains that drew its worlds, if any did
        self.parts = parts
        self.constant = constant
        self.reads: Mask = np.any([np.zeros(places, bool), *(part.reads for _, part in parts)], axis=0)
        self.work = sum((part.work for _, part in parts), 1.0)
        self.is_exact = is_exact

    def at(self, points: Floats) -> Floats:
        return self._evaluate(points, False)[0]

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        return self._evaluate(points, True)

    def expansion(self, point: Floats, steps: Floats) -> Expansion:
        found = []
        others = []
        with np.errstate(all="ignore"):
            for sign, part in self.parts:
                if sign > 0 and isinstance(part, Records) and part.is_regression:
                    found.append(part.expansion(point, steps))
                else:
                    others.append((sign, part))
        found.append(differenced(Sum(others, self.constant, len(point)).with_gradient, point, steps))
        value, slope, information = map(sum, zip(*found, strict=True))
        return float(value) if np.isfinite(value) else -np.inf, np.asarray(slope), np.asarray(information)

    def _evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats]:
        values = np.full(len(points), self.constant)
        gradient = np.zeros(points.shape)
        budget = budget_in_force()
        with np.errstate(all="ignore"):
            for sign, part in self.parts:
                for start in range(0, len(points), part.batch):
                    if start:
                        budget.check()
                    some = slice(start, start + part.batch)
                    own, slopes = part.evaluate(points[some], with_gradient)
                    values[some] += sign * own
                    if slopes is not None:
                        gradient[some] += sign * slopes
        if not (is_finite := np.isfinite(values)).all():
            values[~is_finite] = -np.inf
            gradient[~is_finite] = 0
        return values, gradient
