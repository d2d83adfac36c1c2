"""A log likelihood whose parts are chosen: each is exact everywhere, or estimated around a point."""

from pdecm.common.arrays import Floats
from pdecm.runtime.learning.monte_carlo_likelihood import GroundField
from pdecm.runtime.learning.sums import Sum, Summand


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
        return Sum([*self.exact, *drawn], self.constant, self.places, is_exact=not drawn)
