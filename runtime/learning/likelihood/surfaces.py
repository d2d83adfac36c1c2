"""A log likelihood whose parts are chosen: each is exact everywhere, or estimated around a point."""

from copy import copy

from pdecm.common.arrays import Floats
from pdecm.runtime.learning.likelihood.monte_carlo_likelihood import GroundField
from pdecm.runtime.learning.likelihood.records import Records
from pdecm.runtime.learning.likelihood.sums import Sum, Summand

_SAMPLED_ROWS = 25_000
_LEAST_THINNING = 4


class Surfaces:
    def __init__(self, places: int, method: str) -> None:
        self.places = places
        self.method = method
        self.constant = 0.0
        self.exact: list[tuple[float, Summand]] = []  # each with its sign
        self.fields: list[tuple[float, GroundField]] = []

    @property
    def most_worlds(self) -> int:
        """That an estimate draws; 0 if there is none."""
        return min((field.most_worlds for _, field in self.fields), default=0)

    def around(self, centre: Floats, worlds: int) -> Sum:
        drawn = [(sign, field.around(centre, worlds)) for sign, field in self.fields]
        return Sum([*self.exact, *drawn], self.constant, self.places, not drawn, all(part.mixed for _, part in drawn))

    def thinned(self) -> "Surfaces | None":
        """On a sample of the records, if they are very many and nothing is estimated."""
        step = sum(len(part.counts) for _, part in self.exact if isinstance(part, Records)) // _SAMPLED_ROWS
        if self.fields or step < _LEAST_THINNING:
            return None
        other = copy(self)
        other.exact = [(sign, part.thinned(step) if isinstance(part, Records) else part) for sign, part in self.exact]
        return other
