"""Linear rows that every plan obeys if it meets a chance constraint."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from pdecm.common.arrays import Floats, Ints, Mask, totals
from pdecm.runtime.search.tails import normal
from pdecm.runtime.search.tails.slopes import split
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Terms

_BERRY_ESSEEN = 0.56  # Shevtsova (2010), for summands that are not alike
_PIECES = 256  # of a range of deviations
_DOUBT = 1e-9  # of a chance, and of the size of a cut's terms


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
