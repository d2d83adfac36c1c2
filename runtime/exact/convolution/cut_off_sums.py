"""The sum of n alike terms, cut off past a threshold, in time that does not grow with n.

Only a few terms can differ from 0 in a sum that stays below the threshold. Their number is binomial, and the rest is a
short polynomial in one term's weights, by Horner's rule. What lies beyond is summed as a series where it is small, and
never found as 1 less the rest, so it keeps all its digits. Backwards, any one term stands for all: its posterior comes
from the sum of the other n - 1.
"""

from __future__ import annotations

import math

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.supports import nearest
from pdecm.runtime.exact.convolution.factorials import log_factorials
from pdecm.runtime.exact.tape import Given, LazyTable, finite, log_sum
from pdecm.runtime.exact.transforms import Scatter
from pdecm.runtime.planner.budget import budget_in_force

_DEVIATIONS = 10  # past the mean, beyond which a binomial's tail has no weight that a float holds beside it
_FEWEST_IN_TAIL = 40
_STEP_WORK = 10_000  # cells that take as long as one step of Horner's rule on a small table


class CutOffSum(LazyTable):
    """From a table whose last axis is a term with these `values`, that over `totals` for each of the `populations`.

    The first value is 0, and the last total stands for all beyond it.
    """

    def __init__(self, table: LazyTable, populations: Ints, values: Floats, totals: Floats) -> None:
        super().__init__((*table.shape[:-1], *populations.shape, len(totals)), [table])
        self.populations = populations.reshape(-1, 1).astype(np.float64)
        self._values = values
        self._totals = totals
        self.index_cells = len(totals) + populations.size
        self._most = int(totals[-2] / values[1] * (1 + 1e-9))  # terms other than 0, in a sum that is not cut off
        self._series = self._most + _FEWEST_IN_TAIL + _DEVIATIONS * math.isqrt(self._most + 1)
        self._pairs = self.cells * len(values)
        self._terms = self.cells // len(totals) * self._series
        self.work = 8 * self._pairs + 4 * self._terms + (len(values) > 2) * self._most * (3 * self._pairs + _STEP_WORK)

    @property
    def scratch(self) -> float:
        return 9 * self._pairs + 5 * self._terms

    @property
    def zeros(self) -> Floats:
        """[population, total]: how many terms are sure to be 0."""
        is_cut = np.arange(len(self._totals)) == len(self._totals) - 1
        return np.where(is_cut, 0.0, np.maximum(self.populations - 1 - self._most, 0))

    def forward(self) -> None:
        (table,) = self.inputs
        logs = table.weight.reshape(-1, len(self._values))
        mass = _log_mass(logs)
        step = self._last_term(logs - finite(mass))
        zeros = self.zeros
        base = _times(zeros, logs[:, :1, None]) + _times(self.populations - zeros, mass[:, None])
        self.weight = (base + step.weight).reshape(self.shape)
        self.utility = None if step.utility is None else step.utility.reshape(self.shape)

    def backward(self, expected: Floats) -> None:
        (table,) = self.inputs
        logs = table.weight.reshape(-1, len(self._values))
        step = self._last_term(logs - finite(_log_mass(logs)))
        step.backward(expected.reshape(step.shape) * self.populations)
        counts = step.inputs[0].expected
        assert counts is not None
        table.receive(counts.sum((1, 2)).reshape(table.shape))

    def relative(self, chances: Floats) -> Floats:
        """From one term's ln chances, the ln weights [row, population, total] but for those of `zeros`."""
        return self._last_term(chances).weight

    def _last_term(self, chances: Floats) -> Scatter:
        """The step that adds one term to the sum of the others, already taken."""
        size = len(self._totals)
        index = nearest(self._totals, self._totals[:, None] + self._values)
        others, left_out = self._others(chances, index)
        pairs = others[..., None] + chances[:, None, None]
        pairs[..., :-1, :] += np.where(index[:-1] == size - 1, left_out[..., None], 0.0)
        nobody = np.full(index.shape, -np.inf)
        nobody[0, 0] = 0
        pairs[:, self.populations[:, 0] == 0] = nobody
        utility = self.inputs[0].utility
        if utility is not None:
            utility = _times(self.populations[..., None], utility.reshape(len(chances), 1, 1, -1))
        step = Scatter(Given(len(pairs), pairs, utility, is_probe=True), index, size, "sum")
        step.forward()
        return step

    def _others(self, chances: Floats, index: Ints) -> tuple[Floats, Floats]:
        """The ln chances of the sum of n - 1 terms; and the part that all but the last leave out, of `zeros`."""
        count = np.maximum(self.populations - 1, 0)
        zero = chances[:, :1, None]
        other = np.minimum(log_sum(chances[:, 1:]), 0)[:, None, None]
        some = np.arange(self._series + 1.0)
        falling = np.log1p(-np.minimum(some / np.maximum(count, 1), 1)[:, :-1]).cumsum(1)
        ways = some * np.log(np.maximum(count, 1)) + np.pad(falling, [(0, 0), (1, 0)]) - log_factorials(self._series)
        ways = np.where(some > count, -np.inf, ways) + _times(some, other)
        few = self._most + 1
        left_out = _times(self.zeros[:, :1], zero)
        head = ways[..., :few] + _times(np.maximum(np.minimum(count, self._most) - some[:few], 0), zero)
        below = log_sum(head) + left_out[..., 0]
        series = log_sum(ways[..., few:] + _times(np.maximum(count - some[few:], 0), zero))
        tail = np.where(below > -math.log(2), series, np.log1p(-np.exp(np.minimum(below, 0))))
        if len(self._values) == 2:
            return np.concatenate([head, tail[..., None]], -1), left_out
        sums = self._horner(head, chances[:, 1:] - finite(other[:, 0]), index[:, 1:])
        sums[..., -1] = np.logaddexp(sums[..., -1] + left_out[..., 0], tail)
        return sums, left_out

    def _horner(self, weights: Floats, chances: Floats, index: Ints) -> Floats:
        """The sum of 0, 1, 2... terms with these chances, mixed by `weights`."""
        sums = np.full((*weights.shape[:-1], len(index)), -np.inf)
        for weight in np.moveaxis(weights, -1, 0)[::-1]:
            budget_in_force().check()
            step = Scatter(Given(len(sums), sums[..., None] + chances[:, None, None]), index, len(index), "sum")
            step.forward()
            sums = step.weight
            sums[..., 0] = np.logaddexp(sums[..., 0], weight)
        return sums


def _times(counts: Floats, logs: Floats) -> Floats:
    """A zero to the power of nobody is 1."""
    return np.where(counts == 0, 0.0, counts * logs)


def _log_mass(logs: Floats) -> Floats:
    """[row, 1], with all the digits of a tiny share, which a population will multiply."""
    ordered = np.sort(logs, axis=1)
    return np.asarray(
        ordered[:, -1:] + np.log1p(np.exp(ordered[:, :-1] - finite(ordered[:, -1:])).sum(1, keepdims=True))
    )
