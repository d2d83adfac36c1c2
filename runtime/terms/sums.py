"""The distributions of several sums of independent parts, apart from any function that is applied to them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import (
    Floats,
    Ints,
    Mask,
    expand,
    row_ids,
    run_lengths,
    run_starts,
    spans,
    split_rows,
    starts_of,
    totals,
)
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.terms.characteristic_function import Spectra, batches
from pdecm.runtime.terms.summands import Summands

Function = Callable[[Ints, Floats], Floats]  # of the numbers of some sums, and of points [sum, point]

TOO_MANY_VALUES = "a total can take too many values for its tail to be exact"
_ROOM = 2  # copies, by which a sum may change within its window
_SHORT_WINDOW = 4_096  # points: a longer one is not used for a sum that has fewer worlds


class Variants(Struct, frozen=True, eq=False):
    """Variant v is the sum `sums[v]` plus `shifts[v]`, with `extra[i]` more of `summands[i]` for each i it owns."""

    sums: Ints
    shifts: Floats
    owners: Ints  # [entry], ascending
    summands: Ints
    extra: Floats

    def __getitem__(self, chosen: Ints) -> Variants:
        firsts = np.searchsorted(self.owners, chosen)
        owners, entries = spans(firsts, np.searchsorted(self.owners, chosen, "right") - firsts)
        return Variants(self.sums[chosen], self.shifts[chosen], owners, self.summands[entries], self.extra[entries])


class Sums:
    """With so many copies of each summand. Raises LimitError if one has too many values."""

    def __init__(self, summands: Summands, copies: Floats) -> None:
        self.summands = summands
        self.copies = copies
        self._lows, self._highs = summands.windows(copies)
        room = _ROOM * summands.spans
        points = (self._highs - self._lows + 2 * room) / summands.steps + 2
        log_worlds = summands.total(np.log(summands.lengths), copies)
        has_few_worlds = (points > _SHORT_WINDOW) & (log_worlds < np.log(points))
        self._is_listed: Mask = ~(points <= limits.TAIL_POINTS) | has_few_worlds
        self._listed = {int(own): self._list(int(own)) for own in np.flatnonzero(self._is_listed)}
        gridded = np.flatnonzero(~self._is_listed)
        bits = np.ceil(np.log2(points[gridded])).astype(np.int64)
        if np.sum(1 << bits) > limits.TAIL_POINTS * 4:
            raise too_many_values()
        self._spectra = [
            Spectra(summands, copies, gridded[alike], (self._lows - room)[gridded[alike]], 1 << int(bits[alike[0]]))
            for alike in split_rows([bits], len(bits))
        ]

    def distributions(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Some sums at a time: their numbers, their ascending values [sum, point], and the chances of those."""
        for own, (points, masses) in self._listed.items():
            yield np.array([own]), points[None], masses[None]
        for spectra in self._spectra:
            sums = spectra.sums
            points = spectra.points(np.arange(len(sums)))
            is_inside = _within(points, self._lows[sums], self._highs[sums], spectra.steps)
            yield sums, points, np.where(is_inside, spectra.masses(), 0)

    def atoms(self) -> tuple[Ints, Floats, Floats]:
        """Each value that a sum takes: that sum, the value and its chance. They are sorted by sum and value."""
        found = []
        for sums, points, masses in self.distributions():
            rows, places = np.nonzero(masses)
            found.append((sums[rows], points[rows, places], masses[rows, places] / masses.sum(axis=1)[rows]))
        owners, points, masses = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(owners, kind="stable")
        return owners[order], points[order], masses[order]

    def covariances(self, function: Function, shifts: Floats) -> Floats:
        """[summand]: of one of its copies with a function of its sum plus the shift; 0 if it has no copies."""
        summands = self.summands
        found = np.zeros(len(self.copies))
        is_held = self.copies > 0
        for spectra in self._spectra:
            points = spectra.points(np.arange(len(spectra.sums))) + shifts[spectra.sums, None]
            products = spectra.weights(_finite(function(spectra.sums, points))) * spectra.values
            own = np.flatnonzero(is_held & (spectra.rows[summands.sums] >= 0))
            found[own] = spectra.covariances(own, products)
        held = np.flatnonzero(is_held & self._is_listed[summands.sums])
        owner, outcomes = summands.outcomes(held)
        drawn = held[owner]
        own = summands.sums[drawn]
        fixed = Variants(own, shifts[own] + summands.values[outcomes], np.arange(len(own)), drawn, -np.ones(len(own)))
        moments = summands.chances[outcomes] * summands.deviations[outcomes] * self.means_of(fixed, function)
        return found + totals(drawn, moments, len(found))

    def means(self, function: Function, shifts: Floats) -> Floats:
        """Of a function of each sum plus its shift."""
        means = np.zeros(self.summands.count)
        for sums, points, masses in self.distributions():
            heights = _finite(function(sums, points + shifts[sums, None]))
            means[sums] = np.sum(masses * heights, axis=1) / masses.sum(axis=1)
        return means

    def means_of(self, variants: Variants, function: Function) -> Floats:
        """A variant that differs in few copies costs one pass over the frequencies of its sum."""
        count = len(variants.sums)
        means = np.zeros(count)
        is_near = totals(variants.owners, np.abs(variants.extra), count) <= _ROOM
        is_near &= totals(variants.owners, np.minimum(variants.extra, 0), count) >= -1
        is_near &= ~self._is_listed[variants.sums]
        for spectra in self._spectra:
            own = np.flatnonzero(is_near & (spectra.rows[variants.sums] >= 0))
            for batch in batches(own, len(spectra.live)):
                means[batch] = self._by_division(spectra, variants[batch], function)
        for batch in batches(np.flatnonzero(~is_near), len(self.copies) + _SHORT_WINDOW):
            means[batch] = self._afresh(variants[batch], function)
        return means

    def _by_division(self, spectra: Spectra, variants: Variants, function: Function) -> Floats:
        count = len(variants.sums)
        rows = spectra.rows[variants.sums]
        shifts = variants.shifts + totals(
            variants.owners, variants.extra * self.summands.modes[variants.summands], count
        )
        same, firsts = row_ids([rows, shifts], count)
        products = np.empty((len(firsts), len(spectra.live)), np.complex128)
        for batch in batches(np.arange(len(firsts)), spectra.size):
            own = firsts[batch]
            heights = _finite(function(variants.sums[own], spectra.points(rows[own]) + shifts[own, None]))
            products[batch] = spectra.weights(heights) * spectra.values[rows[own]]
        products = products[same]
        if len(starts := run_starts(variants.owners)):
            alike, kinds = row_ids([variants.summands, variants.extra], len(variants.owners))
            factors = spectra.factors(variants.summands[kinds], variants.extra[kinds])
            place = expand(run_lengths(starts, len(alike)))[1]
            for turn in range(_ROOM):
                products[variants.owners[place == turn]] *= factors[alike[place == turn]]
        return np.asarray(products.real.sum(axis=1))

    def _afresh(self, variants: Variants, function: Function) -> Floats:
        summands = self.summands
        firsts = np.searchsorted(summands.sums, variants.sums)
        lengths = np.searchsorted(summands.sums, variants.sums, "right") - firsts
        variant, chosen = spans(firsts, lengths)
        places = (starts_of(lengths) - firsts)[variants.owners] + variants.summands
        copies = self.copies[chosen] + totals(places, variants.extra, len(chosen))
        owners, outcomes = summands.outcomes(chosen[copies > 0])
        own = Summands(len(lengths), variant[copies > 0], owners, summands.values[outcomes], summands.chances[outcomes])
        return Sums(own, copies[copies > 0]).means(lambda sums, at: function(variants.sums[sums], at), variants.shifts)

    def _list(self, own: int) -> tuple[Floats, Floats]:
        """The values of a sum that has no short lattice, and their chances."""
        summands = self.summands
        points = np.zeros(1)
        masses = np.ones(1)
        for summand in np.flatnonzero((summands.sums == own) & (self.copies > 0)):
            outcomes = summands.owners == summand
            for _ in range(int(self.copies[summand])):
                budget_in_force().check()
                if len(points) * summands.lengths[summand] > limits.TAIL_VALUES:
                    raise too_many_values()
                reached = np.add.outer(summands.values[outcomes], points).ravel()
                order = np.argsort(reached, kind="stable")
                starts = run_starts(reached[order].round(12))
                points = reached[order[starts]]
                masses = np.add.reduceat(np.outer(summands.chances[outcomes], masses).ravel()[order], starts)
        return points, masses


def _within(points: Floats, lows: Floats, highs: Floats, steps: Floats) -> Mask:
    return (points > (lows - steps / 2)[:, None]) & (points < (highs + steps / 2)[:, None])


def _finite(heights: Floats) -> Floats:
    """A window has points that its sum cannot reach, at which the function need have no value."""
    return np.where(np.isfinite(heights), heights, 0)


def too_many_values() -> LimitError:
    return LimitError.at(None, TOO_MANY_VALUES, "round its amounts")
