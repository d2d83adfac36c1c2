"""The independent parts of several sums: their moments, and the lattice on which their values lie."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pdecm.common.arrays import Floats, Ints, run_lengths, run_starts, spans, totals
from pdecm.runtime.terms.series import Series

_ON_LATTICE = 1e-14  # of a value: by so much, rounding may have moved it off its point
_DECIMALS = 7
_MOST_STEPS = 2.0**40  # between two values
_NEGLIGIBLE = 39.0  # minus the logarithm of the chance that a window may leave out, on each side


class Summands:
    """Summand j belongs to the sum `sums[j]`, and is `values[i]` with the chance `chances[i]` where `owners[i]` is j.

    Both `sums` and `owners` ascend. An outcome's *offset* is its distance from its summand's likeliest value, in steps.
    """

    def __init__(self, count: int, sums: Ints, owners: Ints, values: Floats, chances: Floats) -> None:
        self.count = count
        self.sums = sums
        self.owners = owners
        self.values = values
        self.chances = chances
        self.starts = run_starts(owners)
        self.lengths = run_lengths(self.starts, len(owners))
        self.means = totals(owners, chances * values, len(sums))
        self.deviations: Floats = values - self.means[owners]
        self.variances = totals(owners, chances * self.deviations**2, len(sums))
        self.least = -self._highest(-values)
        self.most = self._highest(values)
        tops = np.flatnonzero(chances == self._highest(chances)[owners])
        self.likeliest = tops[run_starts(owners[tops])]
        self.modes: Floats = values[self.likeliest]
        self.spans = np.zeros(count)  # [sum]: that of its widest summand
        np.maximum.at(self.spans, sums, self.most - self.least)

    @cached_property
    def steps(self) -> Floats:
        """Of each sum's lattice; NaN if it has none. Values are decimals, or decimal multiples of the least of them."""
        gaps = np.abs(self.values - self.modes[self.owners])
        moved = np.flatnonzero(gaps)
        sums = self.sums[self.owners[moved]]
        doubt = _ON_LATTICE * (np.abs(self.values) + gaps)[moved]
        gaps = gaps[moved]
        finest = np.full(self.count, np.inf)
        np.minimum.at(finest, sums, gaps)
        steps = np.where(finest < np.inf, np.nan, 1.0)
        for decimals in range(_DECIMALS):
            for unit in (np.full(self.count, 10.0**-decimals), finest / (6 * 10**decimals)):
                is_open = np.isnan(steps)[sums]
                own = sums[is_open]
                ratios = gaps[is_open] / unit[own]
                is_off = (np.abs(ratios - np.rint(ratios)) > doubt[is_open] / unit[own]) | (ratios > _MOST_STEPS)
                fits = np.bincount(own[is_off], minlength=self.count)[own] == 0
                firsts = run_starts(own[fits])
                found = own[fits][firsts]
                steps[found] = unit[found] * np.gcd.reduceat(np.rint(ratios[fits]).astype(np.int64), firsts)
        return steps

    @cached_property
    def offsets(self) -> Ints:
        steps = np.nan_to_num(self.steps, nan=np.inf)[self.sums[self.owners]]
        return np.rint((self.values - self.modes[self.owners]) / steps).astype(np.int64)

    @cached_property
    def series(self) -> Series:
        return Series(self.owners, self.offsets, self.chances)

    def outcomes(self, chosen: Ints) -> tuple[Ints, Ints]:
        """Of these summands: each one's place among them, and its number."""
        return spans(self.starts[chosen], self.lengths[chosen])

    def total(self, each: Floats, copies: Floats) -> Floats:
        """For each sum, of a number for each summand."""
        return totals(self.sums, each * copies, self.count)

    def windows(self, copies: Floats) -> tuple[Floats, Floats]:
        """Between which each sum lies, but for a negligible chance."""
        radius = self.radii(self.total(self.variances, copies))
        means = self.total(self.means, copies)
        lows = np.maximum(means - radius, self.total(self.least, copies))
        return lows, np.minimum(means + radius, self.total(self.most, copies))

    def radii(self, variances: Floats) -> Floats:
        """Of the windows of sums with these variances. This is Bernstein's inequality."""
        linear = _NEGLIGIBLE * self.spans / 3
        return np.asarray(linear + np.sqrt(linear**2 + 2 * _NEGLIGIBLE * variances))

    def _highest(self, each: Floats) -> Floats:
        highest = each[self.starts]
        np.maximum.at(highest, self.owners, each)
        return highest
