"""A log likelihood whose parts are chosen: each holds everywhere, or is estimated around a point."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING

from pdecm.common.arrays import Floats
from pdecm.runtime.learning.likelihood.monte_carlo_likelihood import GroundField
from pdecm.runtime.learning.likelihood.pilots import Pilot
from pdecm.runtime.learning.likelihood.records import Records
from pdecm.runtime.learning.likelihood.sums import Sum, Summand

if TYPE_CHECKING:
    from pdecm.runtime.learning.likelihood.bethe_likelihood import BetheLogZ

_SAMPLED_ROWS = 25_000
_LEAST_THINNING = 4


class Surfaces:
    def __init__(self, places: int, method: str) -> None:
        self.places = places
        self.method = method
        self.constant = 0.0
        self.is_exact = True
        self.pilot: Pilot | None = None
        self.bethe: BetheLogZ | None = None  # without the evidence, if the likelihood is Bethe's
        self.lasting: list[tuple[float, Summand]] = []  # each with its sign
        self.fields: list[tuple[float, GroundField]] = []

    @property
    def is_rough(self) -> bool:
        """Whether it is approximate, though it holds everywhere."""
        return not (self.is_exact or self.fields)

    @property
    def most_worlds(self) -> int:
        """That an estimate draws; 0 if there is none."""
        return min((field.most_worlds for _, field in self.fields), default=0)

    def has_phases(self, point: Floats) -> bool:
        """Whether the field tends to one pattern there, so that its approximation is poor."""
        return self.bethe is not None and self.bethe.has_phases(point)

    def around(self, centre: Floats, worlds: int) -> Sum:
        drawn = [(sign, field.around(centre, worlds)) for sign, field in self.fields]
        return Sum(
            [*self.lasting, *drawn], self.constant, self.places, self.is_exact, all(part.mixed for _, part in drawn)
        )

    def thinned(self) -> Surfaces | None:
        """On a sample of the records, if they are very many and nothing is estimated."""
        step = sum(len(part.counts) for _, part in self.lasting if isinstance(part, Records)) // _SAMPLED_ROWS
        if not self.is_exact or step < _LEAST_THINNING:
            return None
        other = copy(self)
        other.lasting = [
            (sign, part.thinned(step) if isinstance(part, Records) else part) for sign, part in self.lasting
        ]
        return other
