"""What inference returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, run_starts, starts_of
from pdecm.compiler.interface import Grounder, Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.operators import equal
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import Diagnostic

ASKED_FOR = Diagnostic("--method asks for an estimate")

# Between a world's ln weight and a bound on all others:
PROVED_GAP = 1e-5
CONVERGED_GAP = 1.0


class Estimate(Struct, frozen=True):
    """How an answer that is not exact was found."""

    method: str
    converged: bool
    report: str  # on convergence, in words
    stderr: float | None = None  # the largest, where the method is random
    cause: Diagnostic = ASKED_FOR  # what put exact inference out of reach
    modes: int = 1  # that were found and matter; how much each does is a guess
    is_unconfirmed: bool = False  # it has not converged only in that nothing measures its error

    def unconfirmed(self) -> Estimate:
        """For a method that has an error of its own, where no draws have checked it."""
        report = f"{self.report}; no draws of whole worlds confirm it" if self.converged else self.report
        return replace(self, converged=False, report=report, stderr=None, is_unconfirmed=self.converged)


def combined(estimates: Sequence[Estimate]) -> Estimate:
    """For a result that rests on all of these, and whose random errors add up. The first names the method."""
    errors = [each.stderr for each in estimates if each.stderr is not None]
    method = estimates[0].method
    reports = (each.report if each.method == method else f"by {each.method}, {each.report}" for each in estimates)
    return Estimate(
        method,
        all(each.converged for each in estimates),
        "; ".join(dict.fromkeys(reports)),
        math.hypot(*errors) if errors else None,
        estimates[0].cause,
        max(each.modes for each in estimates),
        {each.is_unconfirmed for each in estimates if not each.converged} == {True},
    )


class Distributions(Struct, frozen=True, eq=False):
    """One distribution for each row, as entries sorted by row and value. Impossible values are left out."""

    rows: Ints
    values: Floats  # [entry, target]: a number, or for a word its position
    probabilities: Floats

    @classmethod
    def of(cls, parts: Sequence[tuple[Ints, Sequence[Floats], Floats]], targets: int) -> Distributions:
        """From rows, each target's values, and probabilities, the last two over [row, cell...]. Equal values add up."""
        rows = [np.zeros(0, np.int64)]
        values = [np.zeros((0, targets))]
        masses = [np.zeros(0)]
        for own, tables, probabilities in parts:
            cells = np.nonzero(probabilities > 0)
            rows.append(own[cells[0]])
            values.append(np.stack([np.broadcast_to(table, probabilities.shape)[cells] for table in tables], 1))
            masses.append(probabilities[cells])
        row = np.concatenate(rows)
        value = np.concatenate(values) + 0.0
        mass = np.concatenate(masses)
        if (np.diff(row) < 0).any() or (np.diff(value, axis=0)[np.diff(row) == 0] <= 0).any():
            order = np.lexsort((*value.T[::-1], row))
            row = row[order]
            value = value[order]
            mass = mass[order]
        fresh = np.ones(len(row), bool)
        fresh[1:] = (row[1:] != row[:-1]) | ~equal(value[1:], value[:-1]).all(1)
        return cls(row[fresh], value[fresh], np.bincount(np.cumsum(fresh) - 1, mass).astype(np.float64))

    @classmethod
    def sure(cls, values: Sequence[Floats]) -> Distributions:
        """From each target's one value in each row."""
        return cls(np.arange(len(values[0])), np.column_stack(values) + 0.0, np.ones(len(values[0])))

    def split(self, counts: Ints) -> list[Distributions]:
        """Into parts with so many rows each."""
        if len(counts) == 1:
            return [self]
        firsts = starts_of(counts)
        rows = self.rows - np.repeat(firsts, counts)[self.rows]
        bounds = pairwise([*self.rows.searchsorted(firsts).tolist(), len(rows)])
        return [Distributions(rows[a:b], self.values[a:b], self.probabilities[a:b]) for a, b in bounds]

    def mean(self) -> Floats:
        return np.bincount(self.rows, self.probabilities * self.values[:, 0]).astype(np.float64)

    def deviation(self) -> Floats:
        squares = (self.values[:, 0] - self.mean()[self.rows]) ** 2
        return np.asarray(np.bincount(self.rows, self.probabilities * squares) ** 0.5, np.float64)

    def quantile(self, level: float) -> Floats:
        """The least value that is reached or undercut with this probability."""
        short = np.bincount(self.rows, self._cumulative() < level - 1e-9).astype(np.int64)
        return np.asarray(self.values[run_starts(self.rows) + np.minimum(short, np.bincount(self.rows) - 1), 0])

    def mean_of_lowest(self, share: float) -> Floats:
        reached = self._cumulative()
        inside = np.minimum(reached, share) - np.minimum(reached - self.probabilities, share)
        return np.asarray(np.bincount(self.rows, inside * self.values[:, 0]) / np.bincount(self.rows, inside))

    def cuts(self, levels: Floats) -> Floats:
        """For each row, the least value that is passed with probability 1 - level at most."""
        starts = run_starts(self.rows)
        from_here = np.append(np.cumsum(self.probabilities[::-1])[::-1], 0)  # so that far tails keep their digits
        above = from_here[1:] - from_here[np.append(starts[1:], len(self.rows))][self.rows]
        return np.asarray(
            self.values[starts + np.bincount(self.rows, above > 1 - levels[self.rows]).astype(np.int64), 0]
        )

    def _cumulative(self) -> Floats:
        running = np.cumsum(self.probabilities)
        return np.asarray(running - (running - self.probabilities)[run_starts(self.rows)][self.rows])


class Answer(Struct, frozen=True, eq=False):
    """A query's distribution for each of `rows`, which are on the groups of `grounder`."""

    query: Query
    grounder: Grounder
    rows: Rows
    distributions: Distributions
    estimate: Estimate | None = None
    exact_means: Floats | None = None  # where only the distribution is estimated
    draws: float | None = None  # how many independent ones the distribution is worth
    errors: Floats | None = None  # the standard error of each row's one number, where that is made of measures
    method: str | None = None  # of an exact answer that elimination did not give


class LogZ(Struct, frozen=True):
    """An estimate has `lower` and `upper` where they are proved. They never rest on chance."""

    value: float
    estimate: Estimate | None = None
    lower: float | None = None
    upper: float | None = None
    method: str | None = None  # of an exact value that elimination did not give

    @property
    def bounds(self) -> tuple[float, float]:
        """Infinite where none is known."""
        if self.estimate is None:
            return self.value, self.value
        return -math.inf if self.lower is None else self.lower, math.inf if self.upper is None else self.upper

    def within(self, lower: float, upper: float) -> LogZ:
        """With these bounds too, and its value moved between them."""
        lower = max(lower, self.bounds[0])
        upper = min(upper, self.bounds[1])
        low, high = (bound if math.isfinite(bound) else None for bound in (lower, upper))
        return LogZ(min(max(self.value, lower), upper), self.estimate, low, high)

    def negated(self) -> LogZ:
        lower, upper = (None if bound is None else -bound for bound in (self.upper, self.lower))
        return LogZ(-self.value, self.estimate, lower, upper)

    @staticmethod
    def total(terms: Sequence[LogZ]) -> LogZ:
        value = math.fsum(each.value for each in terms)
        if not (estimates := [each.estimate for each in terms if each.estimate]):
            return LogZ(value, method=next((each.method for each in terms if each.method), None))
        lower, upper = zip(*(each.bounds for each in terms), strict=True)
        return LogZ(value, combined(estimates)).within(sum(lower), sum(upper))


class World(Struct, frozen=True, eq=False):
    """The most probable joint value: for some nodes of each PRV, the share of their groundings with each value.

    A logarithm that is not known is nan.
    """

    lowering: Lowering
    shares: dict[Variable, tuple[Ints, Floats]]
    log_weight: float
    log_probability: float = math.nan
    estimate: Estimate | None = None  # of the values unless they are proved, and of their probability
    method: str | None = None  # that gave the values, if elimination did not
    is_proved: bool = True
    weight_bound: float = math.inf  # unless it is proved: no joint value has a greater ln weight
    probability_bound: float = math.inf  # nor a greater ln probability
    part: Lowering | None = None  # the model that the weights are of, where independent parts are left out
    log_z_beside: float = 0.0  # of those
    no_z: Diagnostic | None = None  # why the probability is not known
