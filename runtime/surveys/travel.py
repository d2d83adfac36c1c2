"""Shorter ways through the same sites, by 2-opt (Croes, 1958, "A method for solving traveling-salesman problems")."""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.rules import NO_SITE, Rules

_ROUNDING = 1e-9  # of a price


def shortened(rules: Rules, origins: Ints, routes: Ints) -> Ints:
    """Reverse stretches of each route for as long as that saves travel. Routes are filled up with NO_SITE."""

    def way(here: Ints, there: Ints) -> Floats:
        return np.where((there != NO_SITE) | rules.returns, rules.travel * rules.distances(here, there), 0)

    stops = np.column_stack([origins, routes, np.full(len(routes), NO_SITE)])
    places = np.arange(stops.shape[1])
    saved = bool(rules.travel)
    while saved:
        saved = False
        for first in range(1, int(np.any(routes != NO_SITE, axis=0).sum())):
            before = stops[:, first - 1, None]
            start = stops[:, first, None]
            ends = stops[:, first + 1 : -1]
            after = stops[:, first + 2 :]
            change = way(before, ends) + way(start, after) - way(before, start) - way(ends, after)
            change[ends == NO_SITE] = 0
            rows = np.flatnonzero(change.min(axis=1) < -_ROUNDING * (rules.travel + rules.costs.max()))
            last = first + 1 + change[rows].argmin(axis=1)[:, None]
            order = np.where((places >= first) & (places <= last), first + last - places, places)
            stops[rows] = np.take_along_axis(stops[rows], order, axis=1)
            saved = saved or len(rows) > 0
    return stops[:, 1:-1]


def shortened_design(rules: Rules, design: Ints) -> Ints:
    return np.asarray(shortened(rules, np.array([NO_SITE]), design[None])[0])
