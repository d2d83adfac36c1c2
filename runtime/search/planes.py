"""Planes that a mean excess or a `cvar` is never below, each from the worst worlds of one plan."""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats, Ints, row_ids, spans, starts_of, totals
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.sums import Sums
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Terms

_DOUBT = 1e-9  # of a covariance
_CHANCE_ERROR = 1e-11
_NEARLY_SURE = 1e-6  # a chance that is nearer to 0 or 1 gives the plane that it would there


def ramp_floors(terms: Terms, tails: Tails, columns: Floats) -> Forms:
    """For each ramp, a form that it is never below, from a plan.

    Let every member have a draw of every summand. Whatever the event A, max(0, S) is at least S on A, and 0 elsewhere;
    take for A that the given plan's sum is above 0. Only the draws that this plan uses are correlated with A.
    """
    assert tails.function is Kind.RAMP
    summands = tails.summands
    sums = tails.sums(columns)
    shifts = tails.shifts.at(columns)
    # Any threshold gives an event. This one is not met exactly, so rounding cannot tell its two uses apart.
    shifts = shifts - _NEARLY_SURE * summands.spans / np.pi

    def is_above(own: Ints, points: Floats) -> Floats:
        return (points > 0).astype(np.float64)

    chances = sums.means(is_above, shifts)
    is_open = np.minimum(chances, 1 - chances) > _NEARLY_SURE
    chances = np.where(is_open, chances, chances.round())
    return _weighted_means(terms, tails, sums, chances, sums.covariances(is_above, shifts) * is_open[tails.tails])


def branch_floors(terms: Terms, cvars: Cvars, columns: Floats) -> tuple[Forms, Floats]:
    """For each branch, a form F and a chance p such that its mean excess over any t is never below F - p t.

    The event is here that a world is in the given plan's tail.
    """
    mixtures = cvars.mixtures(columns)
    covariances = mixtures.sums.covariances(mixtures.in_tail, mixtures.shifts)
    floors = _weighted_means(terms, cvars.branches, mixtures.sums, mixtures.chances, covariances)
    reach = np.maximum(-terms.lower[cvars.columns], terms.upper[cvars.columns])
    return floors - _CHANCE_ERROR * reach[cvars.owners], mixtures.chances


def cvar_floors(terms: Terms, cvars: Cvars, columns: Floats) -> Forms:
    """For each `cvar`, a form that it is never below: the mean in the worlds of this plan's tail.

    Its slopes are the Euler contributions: Tasche (1999), "Risk contributions and performance measurement". One whose
    weights depend on the plan gets only its lower bound.
    """
    floors, chances = branch_floors(terms, cvars, columns)
    count = len(cvars.parameter)
    is_fixed = cvars.have_fixed_weights
    weights = cvars.weights.constant * (is_fixed / (1 - cvars.parameter))[cvars.owners]
    left = 1 - totals(cvars.owners, weights * chances, count)  # of t, which cancels but for rounding
    lower = terms.lower[cvars.columns]
    upper = terms.upper[cvars.columns]
    return (floors * weights).summed(cvars.owners, count) + np.minimum(left * lower, left * upper)


def _weighted_means(terms: Terms, tails: Tails, sums: Sums, chances: Floats, covariances: Floats) -> Forms:
    """A floor on the mean of each sum times an event, which has these covariances with the copies in `sums`."""
    # A plan with fewer copies keeps the correlated ones, and one with more has them all: this is the chord below that.
    shares = sums.copies / np.maximum(tails.copies.at(terms.upper), 1)
    lifts = covariances * shares
    lifts = (lifts + _from_other_options(terms, tails, lifts)) * (1 - _DOUBT)
    floors: Forms = tails.means * chances + (tails.copies * lifts).summed(tails.tails, len(chances))
    return floors


def _from_other_options(terms: Terms, tails: Tails, covariances: Floats) -> Floats:
    """[summand]: a member takes one option, so their summands may share one draw, as two sizes of one loan do.

    Those with two values are made to be high together as often as can be, if each is the only one of its option.
    """
    summands = tails.summands
    copies = tails.copies
    is_plain = (copies.lengths == 1) & (copies.constant == 0) & (summands.lengths == 2)
    is_plain &= summands.most > summands.least
    copies = copies.only(is_plain[copies.row] & (copies.amount == 1) & (copies.column < terms.options))
    same = row_ids([tails.tails[copies.row], copies.column], len(copies.row))[0]
    copies = copies.only(np.bincount(same)[same] == 1)
    units = row_ids([tails.tails[copies.row], terms.unit[copies.column]], len(copies.row))[0]
    own = copies.row[np.argsort(units, kind="stable")]
    lengths = np.bincount(units)
    is_held = covariances[own] != 0
    units = np.sort(units)[is_held]
    place, other = spans(starts_of(lengths)[units], lengths[units])
    held = own[is_held][place]
    other = own[other]
    gaps = summands.most - summands.least
    is_high = summands.values == summands.most[summands.owners]
    highs = totals(summands.owners, summands.chances * is_high, len(gaps))
    lows = totals(summands.owners, summands.chances * ~is_high, len(gaps))
    together = np.minimum(highs[held], highs[other]) * np.minimum(lows[held], lows[other])
    slopes = together * gaps[held] * gaps[other] / summands.variances[held]
    return totals(other, slopes * covariances[held] * (held != other), len(gaps))
