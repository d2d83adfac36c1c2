"""The mean of anything over the draws, given one param: by regression on a natural cubic spline in it.

Strong, Oakley and Brennan (2014), "Estimating multiparameter partial expected value of perfect information from a
probabilistic sensitivity analysis sample". The params that are independent of that one are control variates.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from statistics import NormalDist

import numpy as np

from pdecm.common.arrays import Floats, Mask, distinct
from pdecm.common.sample_statistics import deviations, effective_count, quantiles
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.learning.sensitivity.numbers import Number, Ties

_MOST_KNOTS = 10
_DRAWS_PER_KNOT = 100
_OUTER_KNOT = 2.4  # as a normal score
_DRAWS_PER_CONTROL = 10
_MOST_CONTROLS = 60  # params that are not asked about; and as many products of two params


class Spline:
    """A basis without its constant, whose first column is the standardised number itself."""

    def __init__(self, values: Floats, weights: Floats, knots: int) -> None:
        self._mean = weights @ values
        self._scale = float(deviations(values, weights)) or 1.0
        levels = np.array(list(map(NormalDist().cdf, np.linspace(-_OUTER_KNOT, _OUTER_KNOT, knots))))
        self._knots = (distinct(quantiles(values[:, None], weights, levels)[:, 0]) - self._mean) / self._scale

    def __call__(self, values: Floats) -> Floats:
        """[value, column], as in Hastie, Tibshirani and Friedman, "The elements of statistical learning", 5.2.1."""
        standard = (values[:, None] - self._mean) / self._scale
        cubes = np.maximum(standard - self._knots, 0) ** 3
        steps = (cubes[:, :-1] - cubes[:, -1:]) / (self._knots[-1:] - self._knots[:-1])
        return np.hstack([standard, steps[:, :-1] - steps[:, -1:]])


class Design:
    """The regressors of all the params that are asked about, so that one pass over the draws serves them all.

    `columns` is [draw, column]: a constant, each number's spline, and then products of two independent numbers.
    """

    def __init__(self, asked: Sequence[Number], read: set[str], draws: Draws, ties: Ties) -> None:
        self._weights = weights = draws.weights
        every = (
            Number(name, place) for name, each in draws.values.items() if name in read for place in range(each[0].size)
        )
        numbers = [*asked, *islice((each for each in every if each not in asked), _MOST_CONTROLS if asked else 0)]
        kinds = ties.kinds(numbers)
        useful = [at for at in range(len(numbers)) if at < len(asked) or np.any(kinds[: len(asked)] != kinds[at])]
        numbers, self._kinds = [numbers[at] for at in useful], kinds[useful]
        knots = int(np.clip(effective_count(weights) / _DRAWS_PER_KNOT, 3, _MOST_KNOTS))
        self._splines = [Spline(each.drawn(draws), weights, knots if each in asked else 1) for each in numbers]
        blocks = [spline(each.drawn(draws)) for spline, each in zip(self._splines, numbers, strict=True)]
        pairs = combinations((at for at, each in enumerate(numbers) if each.param in read), 2)
        products = list(islice(((a, b) for a, b in pairs if self._kinds[a] != self._kinds[b]), _MOST_CONTROLS))
        self.columns = np.column_stack(
            [np.ones(len(weights)), *blocks, *(blocks[a][:, 0] * blocks[b][:, 0] for a, b in products)]
        )
        own = [(at, at, min(column, 2) * 2) for at, block in enumerate(blocks) for column in range(block.shape[1])]
        # Each column's two numbers, and its turn as a control: lines first, then products, then bends.
        self._first, self._second, self._turn = np.array([(-1, -1, 0), *own, *((a, b, 1) for a, b in products)]).T

    def smoother(self, asked: int, used: Mask) -> "Smoother":
        """For the number at this place, on these draws."""
        own = (self._first == asked) & (self._second == asked)
        is_free = np.append(self._kinds != self._kinds[asked], False)
        is_own = np.append(np.arange(len(self._kinds)) == asked, False)
        is_control = (is_free | is_own)[self._first] & (is_free | is_own)[self._second] & ~own
        controls = np.flatnonzero(is_control)
        controls = controls[np.argsort(self._turn[controls], kind="stable")][: used.sum() // _DRAWS_PER_CONTROL]
        chosen = np.concatenate([[0], np.flatnonzero(own), controls])
        has_own = is_own[self._first[controls]] | is_own[self._second[controls]]
        means = np.where(has_own, 0, self._weights @ self.columns[:, controls])
        columns = self.columns[np.ix_(used, chosen)]
        gram = columns.T @ (self._weights[used, None] * columns)
        sizes = np.sqrt(np.diag(gram)).clip(1e-150)
        inverse = np.linalg.pinv(gram / np.outer(sizes, sizes), 1e-12, hermitian=True) / np.outer(sizes, sizes)
        free = 1 + own.sum()
        coefficients = np.zeros((free, self.columns.shape[1]))
        coefficients[:, chosen] = inverse[:free]
        coefficients[0, chosen] += means @ inverse[free:]
        return Smoother(self._splines[asked], coefficients)


class Smoother:
    """`coefficients` turn the weighted sums of something with the design's columns into its own with `basis`."""

    def __init__(self, spline: Spline, coefficients: Floats) -> None:
        self._spline = spline
        self.coefficients = coefficients

    def basis(self, value: float) -> Floats:
        return np.append(1.0, self._spline(np.array([value])))

    def mean_basis(self, values: Floats, weights: Floats) -> Floats:
        return np.append(1.0, weights @ self._spline(values))
