"""The highest worlds of several mixtures of sums, under one plan.

The conditional value at risk is the least of t + E max(0, X - t) / (1 - level), and the value at risk is such a t:
Rockafellar and Uryasev (2002), "Conditional value-at-risk for general loss distributions".
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pdecm.common.arrays import Floats, Ints, run_starts, totals
from pdecm.runtime.terms.sums import Sums

_TIE = 1e-10  # of the size of a mixture's values: one so near to its quantile is at it


class Mixtures:
    """With the chance `weights[b]`, the mixture `owners[b]` is its *branch* b: the sum b plus `shifts[b]`.

    The owners ascend. The *tail* of a mixture is its highest worlds, which have the chance `shares` in all.
    A world that is worth less than `least` counts as that.
    """

    def __init__(self, shares: Floats, least: float, owners: Ints, weights: Floats, shifts: Floats, sums: Sums) -> None:
        self.shares = shares
        self.owners = owners
        self.weights = weights
        self.shifts = shifts
        self.sums = sums
        self._branch, points, self._masses = sums.atoms()
        self._points = points + shifts[self._branch]
        self.quantiles = np.maximum(self._quantiles(), least)

    @cached_property
    def excesses(self) -> Floats:
        """[branch]: its mean excess over its mixture's quantile."""
        return self._means(np.maximum(self._points - self.quantiles[self.owners[self._branch]], 0))

    @property
    def cvars(self) -> Floats:
        return self.quantiles + np.maximum(self._mixed(self.excesses), 0) / self.shares

    @cached_property
    def chances(self) -> Floats:
        """[branch]: how much of it is in the tail."""
        return np.clip(self._means(self.in_tail(self._branch, self._points[:, None])[:, 0]), 0, 1)

    def in_tail(self, branches: Ints, points: Floats) -> Floats:
        """How much of the worlds at these points [branch, point] is in the tail. Only those at the quantile split."""
        owners = self.owners[branches, None]
        sides = self._sides(owners, points)
        return np.where(sides == 0, self._splits[owners], sides > 0)

    def excesses_after(self, branches: Ints, added: Floats) -> Floats:
        """As `excesses`, for each of these branches with so much added to it."""
        over = self._points - self.quantiles[self.owners[self._branch]]
        firsts = np.searchsorted(self._branch + 1j * over, branches - 1j * added)  # by branch, and then by point
        ends = np.searchsorted(self._branch, branches, "right")
        chances, moments = (np.append(0, np.cumsum(each)) for each in (self._masses, self._masses * over))
        return np.asarray(moments[ends] - moments[firsts] + added * (chances[ends] - chances[firsts]))

    def _quantiles(self) -> Floats:
        owners = self.owners[self._branch]
        order = np.argsort(-self._points, kind="stable")
        if len(self.shares) > 1:
            order = order[np.argsort(owners[order], kind="stable")]
        reached = np.append(0, np.cumsum(np.maximum(self._masses * self.weights[self._branch], 0)[order]))
        starts = run_starts(owners)
        lasts = np.append(starts[1:], len(order)) - 1
        places = np.searchsorted(reached, reached[starts] + self.shares) - 1
        return np.asarray(self._points[order[np.clip(places, starts, lasts)]])

    @cached_property
    def _ties(self) -> Floats:
        return _TIE * np.maximum.reduceat(np.abs(self._points), run_starts(self.owners[self._branch]))

    def _sides(self, owners: Ints, points: Floats) -> Floats:
        over = points - self.quantiles[owners]
        return np.asarray(np.sign(over) * (np.abs(over) > self._ties[owners]))

    @cached_property
    def _splits(self) -> Floats:
        sides = self._sides(self.owners[self._branch], self._points)
        above, at = (self._mixed(self._means((sides == side).astype(np.float64))) for side in (1, 0))
        return np.clip((self.shares - above) / np.where(at > 0, at, np.inf), 0, 1)

    def _means(self, heights: Floats) -> Floats:
        return totals(self._branch, self._masses * heights, len(self.owners))

    def _mixed(self, means: Floats) -> Floats:
        return totals(self.owners, self.weights * means, len(self.shares))
