"""Sums on a lattice, by their characteristic functions, which are the products of those of their summands.

A sum is held modulo a size that covers its window, so one inverse FFT gives its distribution: Hong (2013), "On
computing the distribution function for the Poisson binomial distribution". Copies are a power. The summands whose
logarithms have short power series share a single FFT.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, run_starts, split_rows, totals
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.terms.summands import Summands

Complexes = NDArray[np.complex128]

BATCH_CELLS = 1 << 19
_LEAST_FACTOR = 1e-16  # stands for 0, so that a summand can always be divided out again
_DEAD = 1e-18 * _LEAST_FACTOR  # a frequency with less is negligible, even after that
_SERIES_COPIES = 16  # with more, the series' rounding error would show
_SERIES_CELLS = 20_000  # fewer are sooner multiplied out
_FIRST_BATCH = 1 << 15


class Spectra:
    """Of some sums, which ascend. Point k of the r-th one's window is worth `lows[r] + k * steps[r]`."""

    def __init__(self, summands: Summands, copies: Floats, sums: Ints, lows: Floats, size: int) -> None:
        self.summands = summands
        self.sums = sums
        self.size = size
        self.steps = summands.steps[sums]
        modes = summands.total(summands.modes, copies)[sums]
        first = np.rint((lows - modes) / self.steps).astype(np.int64)
        self.lows: Floats = modes + first * self.steps
        # Each root of unity less one, which keeps the digits that a high power needs.
        self._turns: Complexes = np.expm1(-2j * np.pi * np.fft.fftfreq(size))
        self.rows = np.full(summands.count, -1)
        self.rows[sums] = np.arange(len(sums))
        self.live = np.arange(size // 2 + 1)  # the frequencies that are held
        self.values: Complexes = 1 + self._turns[np.outer(-first % size, self.live) % size]

        drawn = np.flatnonzero((copies > 0) & (self.rows[summands.sums] >= 0))
        if len(drawn) * len(self.live) > _SERIES_CELLS:
            drawn = self._multiply_by_series(drawn, copies)
        self._multiply(drawn, copies)

    def points(self, rows: Ints) -> Floats:
        return self.lows[rows, None] + self.steps[rows, None] * np.arange(self.size)

    def masses(self) -> Floats:
        """[row, point]"""
        whole = np.zeros((len(self.sums), self.size // 2 + 1), np.complex128)
        whole[:, self.live] = self.values
        return np.fft.irfft(whole, self.size)

    def weights(self, heights: Floats) -> Complexes:
        """For functions on the points: what to multiply the live frequencies by, to sum to their means (Parseval)."""
        twice = (self.live > 0) & (2 * self.live < self.size)
        return np.asarray(np.fft.rfft(heights)[:, self.live].conj() * ((1 + twice) / self.size))

    def factors(self, chosen: Ints, powers: Floats) -> Complexes:
        """[summand, live frequency], each about its likeliest value. A negative power takes copies away."""
        turns = self._turned(chosen, self.summands.chances)
        factors: Complexes = 1 + turns
        factors[np.abs(factors.real) + np.abs(factors.imag) < _LEAST_FACTOR] = _LEAST_FACTOR
        factors[powers == -1] **= -1
        if (are_many := np.abs(powers) != 1).any():
            turns = turns[are_many]
            growth = turns.real * (2 + turns.real) + turns.imag**2
            logarithms = np.log(factors[are_many])
            logarithms.real = np.where(growth > -0.5, np.log1p(np.maximum(growth, -0.5)) / 2, logarithms.real)
            factors[are_many] = np.exp(logarithms * powers[are_many, None])
        return factors

    def covariances(self, chosen: Ints, products: Complexes) -> Floats:
        """Of one copy of each with a function of its sum, whose mean is the sum of its row of these products.

        The copy is divided out. Where it has a series, that is one in the means of the function at shifted points.
        """
        summands = self.summands
        rows = self.rows[summands.sums[chosen]]
        found = np.zeros(len(chosen))
        suits = np.zeros(len(chosen), bool)
        if len(chosen) * len(self.live) > _SERIES_CELLS:
            series = summands.series
            lengths = series.lengths[chosen]
            suits = lengths <= len(self.live)
            whole = np.zeros((len(self.sums), self.size), np.complex128)
            whole[:, self.live] = products
            shifted = np.fft.fft(whole).real
            for own, degrees in _by_length(np.flatnonzero(suits), lengths):
                strides = series.strides[chosen[own]]
                means = shifted[rows[own], strides * degrees & (self.size - 1)]
                moved = np.einsum("ij,ij->j", series.terms(chosen[own], len(degrees)), means)
                drifts = summands.means[chosen[own]] - summands.modes[chosen[own]]
                found[own] = strides * self.steps[rows[own]] * moved - drifts * shifted[rows[own], 0]
        for own in batches(np.flatnonzero(~suits), len(self.live)):
            moments = self._turned(chosen[own], summands.chances * summands.deviations)
            found[own] = (products[rows[own]] * moments * self.factors(chosen[own], -np.ones(len(own)))).real.sum(1)
        return found

    def _turned(self, chosen: Ints, weights: Floats) -> Complexes:
        """[summand, live frequency]: the transform of a weight for each outcome, less the sum of those weights."""
        summands = self.summands
        owner, outcomes = summands.outcomes(chosen)
        is_moved = outcomes != summands.likeliest[chosen][owner]
        outcomes = outcomes[is_moved]
        turns: Complexes = self._turns[np.outer(summands.offsets[outcomes], self.live) & (self.size - 1)]
        turns *= weights[outcomes, None]
        return np.add.reduceat(turns, run_starts(owner[is_moved])) if len(outcomes) > len(chosen) else turns

    def _multiply(self, drawn: Ints, copies: Floats) -> None:
        cells = _FIRST_BATCH
        while len(drawn):
            budget_in_force().check()
            is_live = np.abs(self.values).max(axis=0) > _DEAD
            self.live = self.live[is_live]
            self.values = self.values[:, is_live]
            # A batch takes from every sum, since a frequency is dropped only when it is dead in all.
            is_due = np.arange(len(drawn)) % -(-len(drawn) * len(self.live) // cells) == 0
            batch = drawn[is_due]
            rows = self.rows[self.summands.sums[batch]]
            starts = run_starts(rows)
            self.values[rows[starts]] *= np.multiply.reduceat(self.factors(batch, copies[batch]), starts)
            drawn = drawn[~is_due]
            cells = min(2 * cells, BATCH_CELLS)

    def _multiply_by_series(self, drawn: Ints, copies: Floats) -> Ints:
        """Returns the summands that it does not suit."""
        summands = self.summands
        series = summands.series
        lengths = series.lengths[drawn]
        suits = (lengths <= self.size) & (copies[drawn] <= _SERIES_COPIES)
        places = self.rows[summands.sums[drawn]] * self.size + series.strides[drawn] % self.size
        order = np.flatnonzero(suits)
        total = np.zeros(len(self.sums) * self.size)
        for own, degrees in _by_length(order[np.argsort(places[order])], lengths):
            starts = run_starts(places[own])
            terms = np.add.reduceat(series.terms(drawn[own], len(degrees)) * copies[drawn[own]], starts, axis=1)
            row, offset = np.divmod(places[own[starts]], self.size)
            cells = row * self.size + offset * degrees % self.size
            total += totals(cells.ravel(), (terms / degrees).ravel(), len(total))
        logarithms = np.fft.rfft(total.reshape(-1, self.size))
        self.values *= np.exp(logarithms - logarithms[:, :1])
        return np.asarray(drawn[~suits])


def batches(items: Ints, cells_each: int) -> Iterator[Ints]:
    size = max(1, BATCH_CELLS // cells_each)
    for start in range(0, len(items), size):
        budget_in_force().check()
        yield items[start : start + size]


def _by_length(chosen: Ints, lengths: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Batches of series that need about as many terms, in their order, each with the column of those degrees."""
    classes = np.ceil(np.log2(np.maximum(lengths[chosen], 8))).astype(np.int64)
    for alike in split_rows([classes], len(chosen)):
        degrees = np.arange(1, 1 + (1 << classes[alike[0]]))[:, None]
        for own in batches(chosen[alike], len(degrees)):
            yield own, degrees
