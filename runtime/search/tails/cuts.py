"""Linear rows that tails obey under every plan."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from pdecm.common.arrays import Floats, Ints, Mask, row_ids, spans, starts_of, totals
from pdecm.runtime.search.tails import normal
from pdecm.runtime.search.tails.slopes import split
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.sums import Sums
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Terms

_BERRY_ESSEEN = 0.56  # Shevtsova (2010), for summands that are not alike
_PIECES = 256  # of a range of deviations
_DOUBT = 1e-9  # of a chance, and of the size of a cut's terms
_CHANCE_ERROR = 1e-11
_NEARLY_SURE = 1e-6  # a chance that is nearer to 0 or 1 gives the cut that it would there


class Caps(Struct, frozen=True, eq=False):
    """In every feasible plan, each of some sums is above 0 with no more than its chance, or else is 0 or less so."""

    means: Forms  # negated in the second case
    variances: Forms
    chances: Floats
    spans: Floats  # of the widest summand
    are_counts: Mask  # whether every summand has two values, that far apart
    most_variances: Floats

    @staticmethod
    def of(terms: Terms, tails: Tails) -> Caps:
        """From the rows that read a block of steps, with all else in them at its most helpful."""
        rows = terms.rows
        helpful = terms.least_ends(rows)
        room = -rows.constant - totals(rows.row, rows.amount * helpful, len(rows))
        read = split(rows, tails)[1]
        edges = np.where(read.amount > 0, terms.lower[read.column], 1 - terms.upper[read.column])
        chances = np.maximum(edges + room[read.row] / np.abs(read.amount), 0) + _DOUBT
        is_capped = chances < 1
        own = read.column[is_capped] - tails.first
        summands = tails.summands
        is_odd = (summands.lengths != 2) | (summands.most - summands.least != summands.spans[tails.tails])
        are_counts = np.bincount(tails.tails[is_odd], minlength=summands.count) == 0
        means = tails.means[own] * np.sign(read.amount[is_capped])
        most = tails.variances.at(terms.upper)[own]
        return Caps(means, tails.variances[own], chances[is_capped], summands.spans[own], are_counts[own], most)

    def __getitem__(self, chosen: Ints) -> Caps:
        return Caps(*(each[chosen] for each in astuple(self)))

    def cuts(self, least_variances: Floats, most_variances: Floats) -> Forms:
        """That hold while the variances are in these ranges: a line above the highest mean at each variance."""
        deviations = np.linspace(np.sqrt(least_variances), np.sqrt(most_variances), _PIECES + 1, axis=1)
        variances = deviations**2
        ceilings = self._highest_means(deviations[:, :-1], deviations[:, 1:])
        widths = most_variances - least_variances
        slopes = ((ceilings[:, -1] - ceilings[:, 0]) / np.where(widths > 0, widths, np.inf))[:, None]
        heights = np.max(ceilings - np.minimum(slopes * variances[:, :-1], slopes * variances[:, 1:]), axis=1)
        doubt = _DOUBT * (np.abs(heights) + np.abs(self.means.constant) + self.spans)
        cuts: Forms = self.means - self.variances * slopes[:, 0] - (heights + doubt)
        return cuts

    def _highest_means(self, lows: Floats, highs: Floats) -> Floats:
        """[cap, piece], for deviations between these. The least of three bounds."""
        chances = self.chances[:, None]
        spans = self.spans[:, None]
        cantelli = highs * np.sqrt(chances / (1 - chances))
        # A count's median is within 1 of its mean: Jogdeo and Samuels (1968).
        by_median = np.where(self.are_counts[:, None] & (chances < 0.5), spans, np.inf)
        # No summand is farther than its span from its mean, which bounds the third moments.
        blurred = chances + np.divide(_BERRY_ESSEEN * spans, lows, out=np.ones(lows.shape), where=lows > 0)
        scores = normal.score(blurred) + normal.SCORE_ERROR
        berry_esseen = np.where(blurred < 1 - _DOUBT, np.maximum(scores * lows, scores * highs), np.inf)
        return np.minimum(np.minimum(cantelli, by_median), berry_esseen)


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
    lifts = tails.copies * ((lifts + _from_other_options(terms, tails, lifts)) * (1 - _DOUBT))
    return tails.means * chances + lifts.summed(tails.tails, len(chances))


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
