"""The mean, deviation and quantiles of a query for a number. Many small answers have theirs worked out together."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.model import Query
from pdecm.runtime.exact.answers import Answer, Distributions

LEVELS = (0.01, 0.025, 0.05, 0.25, 0.5, 0.75, 0.95, 0.975, 0.99)

_FEW_VALUES = 1000


class _Figures:
    """For each row."""

    def __init__(self, distributions: Distributions) -> None:
        self._distributions = distributions

    @cached_property
    def means(self) -> Floats:
        return self._distributions.mean()

    @cached_property
    def deviations(self) -> Floats:
        return self._distributions.deviation()

    @cached_property
    def quantiles(self) -> Floats:
        return np.column_stack([self._distributions.quantile(level) for level in LEVELS])


class Spread(Struct, frozen=True, eq=False):
    """Some rows of figures that other answers may share."""

    figures: _Figures
    rows: slice

    @classmethod
    def alone(cls, answer: Answer) -> "Spread":
        return cls(_Figures(answer.distributions), slice(None))

    @property
    def means(self) -> Floats:
        return self.figures.means[self.rows]

    @property
    def deviations(self) -> Floats:
        return self.figures.deviations[self.rows]

    @property
    def quantiles(self) -> Floats:
        """[row, level]."""
        return self.figures.quantiles[self.rows]


def is_number(query: Query) -> bool:
    targets = query.targets
    return not targets or (len(targets) == 1 and (not targets[0].range or targets[0].range.kind == "integer"))


def shared_spreads(answers: Sequence[Answer]) -> dict[Query, Spread]:
    """Of those for a number that have one row, and few values."""
    small = [
        each
        for each in answers
        if is_number(each.query) and len(each.rows) == 1 and 0 < len(each.distributions.rows) <= _FEW_VALUES
    ]
    if not small:
        return {}
    parts = [each.distributions for each in small]
    rows = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
    values = np.concatenate([part.values for part in parts])
    figures = _Figures(Distributions(rows, values, np.concatenate([part.probabilities for part in parts])))
    return {each.query: Spread(figures, slice(row, row + 1)) for row, each in enumerate(small)}
