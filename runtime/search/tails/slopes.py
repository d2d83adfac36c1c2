"""Slopes of forms by each option, in reverse mode through the gates.

A tail's slopes are those by the mean and the variance of its sum, were that normal. They only steer: values are exact.
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, totals
from pdecm.runtime.search.tails import normal
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind, function_value, gate_values
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Block, Gates, Terms

_STEERING_SCORE = 5.0  # a tail that is farther out is given the slopes that it has here, so that it has some
_TELLING_CHANCE = 1e-10  # one that is nearer to 0 or 1 has too few digits to give a score
_LEAST_SPREAD = 0.3  # of the widest summand: the deviation of a sum that has no parts yet
_NUDGE = 1e-6


class Bells(Struct, frozen=True, eq=False):
    """A normal distribution in the place of the sum of each tail of a block."""

    tails: Tails
    deviations: Floats
    scores: Floats  # by how many of those the mean is above 0; for a step, such that the chance is the exact one

    @staticmethod
    def at(tails: Tails, columns: Floats) -> Bells:
        spans = tails.summands.spans
        deviations = np.maximum(np.sqrt(tails.variances.at(columns)), _LEAST_SPREAD * np.where(spans > 0, spans, 1))
        scores = tails.means.at(columns) / deviations
        if tails.function is Kind.STEP:
            chances = columns[tails.columns]
            exact = normal.score(np.clip(chances, _TELLING_CHANCE, 1 - _TELLING_CHANCE))
            is_telling = np.minimum(chances, 1 - chances) > _TELLING_CHANCE
            scores = np.where(is_telling | (scores / np.where(exact == 0, 1, exact) < 1), exact, scores)
        return Bells(tails, deviations, scores)

    def slopes(self, own: Ints) -> Forms:
        """Of these tails."""
        tails = self.tails
        deviations = self.deviations[own]
        scores = np.clip(self.scores[own], -_STEERING_SCORE, _STEERING_SCORE)
        if tails.function is Kind.STEP:
            return self.displacements(own, scores) * (normal.density(scores) / deviations)
        if tails.function is Kind.RAMP:
            by_mean = normal.below(scores)
            by_variance = normal.density(scores) / (2 * deviations)
        else:
            points = deviations[:, None] * (self.scores[own, None] + np.array([-1, 0, 1]))
            lower, middle, upper = tails.heights(own, points).T
            with np.errstate(invalid="ignore"):
                by_mean = _finite(_finite((upper - lower) / 2, upper - middle) / deviations)
                by_variance = _finite((upper - 2 * middle + lower) / (2 * deviations**2))
        return (tails.means[own] * by_mean + tails.variances[own] * by_variance).varying

    def displacements(self, own: Ints, scores: Floats) -> Forms:
        """The slopes of the quantile of each of these sums that is so many deviations below its mean."""
        return (self.tails.means[own] - self.tails.variances[own] * (scores / (2 * self.deviations[own]))).varying


class Slopes:
    """At one plan."""

    def __init__(self, terms: Terms, columns: Floats) -> None:
        self._terms = terms
        self._columns = columns
        self.bells = [Bells.at(gates, columns) for gates in terms.gates if isinstance(gates, Tails)]
        self._of_cvars = {gates.first: _increments(gates, columns) for gates in terms.gates if isinstance(gates, Cvars)}

    def by_tails(self, forms: Forms) -> Forms:
        """By the options and the tails, as if those did not depend on the options."""
        forms = forms.varying
        for gates in reversed(self._terms.gates):
            if isinstance(gates, Gates):
                forms = self._through(gates, forms)
        return forms

    def by_options(self, forms: Forms) -> Forms:
        forms = forms.varying
        bells = iter(reversed(self.bells))
        for gates in reversed(self._terms.gates):
            if isinstance(gates, Gates):
                forms = self._through(gates, forms)
            elif isinstance(gates, Cvars):
                rest, read = split(forms, gates)
                forms = rest + read.replaced(self._of_cvars[gates.first][read.column - gates.first])
            else:
                rest, read = split(forms, gates)
                forms = rest + read.replaced(next(bells).slopes(read.column - gates.first))
        return forms

    def _through(self, gates: Gates, forms: Forms) -> Forms:
        rest, read = split(forms, gates)
        if not len(read.row):
            return forms
        owners = gates.readers
        slopes = gates.operands.varying * _by_operands(gates, owners, gates.operands.at(self._columns))
        return rest + read.replaced(slopes.summed(owners, len(gates.starts))[read.column - gates.first])


def split(forms: Forms, block: Block) -> tuple[Forms, Forms]:
    """Into the rest, with the constants, and the entries that read the block."""
    is_own = (forms.column >= block.first) & (forms.column < block.columns.stop)
    return forms.only(~is_own), forms.only(is_own).varying


def _increments(cvars: Cvars, columns: Floats) -> Forms:
    """With the quantile held. A summand adds its mean in the tail's worlds, and what its spread adds to the excess."""
    mixtures = cvars.mixtures(columns)
    summands = cvars.branches.summands
    branch = summands.sums[summands.owners]
    spread = mixtures.excesses_after(branch, summands.deviations) - mixtures.excesses[branch]
    by_copies = summands.means * mixtures.chances[summands.sums]
    by_copies += totals(summands.owners, summands.chances * spread, len(summands.sums))
    in_branches = np.append(mixtures.chances, by_copies) * mixtures.weights[cvars.branches.readers]
    slopes = np.append(in_branches, mixtures.excesses) / mixtures.shares[cvars.readers]
    return (cvars.operands.varying * slopes).summed(cvars.readers, len(cvars.parameter))


def _by_operands(gates: Gates, owners: Ints, operands: Floats) -> Floats:
    """A gate that jumps has the slope of the chord to its jump."""
    match gates.kind:
        case Kind.PRODUCT:
            return np.asarray(operands[np.arange(len(operands)) ^ 1])
        case Kind.MAXIMUM:
            is_top = operands == gate_values(gates.kind, operands, gates.starts, 0.0)[owners]
            return np.asarray(is_top / np.bincount(owners, is_top)[owners])
        case Kind.CONJUNCTION:
            return np.where(np.bincount(owners, operands)[owners] == operands, -1 / np.maximum(operands, 1), 0)
        case Kind.STEP:
            return np.asarray(1 / (2 * np.abs(operands) + 1))
        case Kind.FLOOR:
            return np.ones(len(operands))
    nudge = _NUDGE * (np.abs(operands) + _NUDGE)
    rise = [function_value(gates.kind, operands + side, gates.parameter) for side in (nudge, -nudge)]
    with np.errstate(invalid="ignore"):
        return _finite((rise[0] - rise[1]) / (2 * nudge))


def _finite(numbers: Floats, otherwise: Floats | float = 0.0) -> Floats:
    return np.where(np.isfinite(numbers), numbers, otherwise)
