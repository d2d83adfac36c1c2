"""The power series of the logarithm of a summand's generating function, if its likeliest value is at one end.

That function is in proportion to 1 + a(z), where `a` has the odds of each further stride. The series follows from a
recursion: De Pril (1989), "The aggregate claims distribution in the individual model with arbitrary positive claims".
It converges quickly where the other values are rare, as defaults and claims are.
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats, Ints, run_lengths, run_starts, spans

_DEPTH = 39.0  # minus the logarithm of the last term
_MOST_TERMS = 1_024
_MOST_STRIDES = 32


class Series:
    """Each summand has a stride, in steps of its sum's lattice, and a length that is enough, which may be infinite."""

    def __init__(self, owners: Ints, offsets: Ints, chances: Floats) -> None:
        """For each outcome, as in `Summands`."""
        self._starts = starts = run_starts(owners)
        self._outcomes = run_lengths(starts, len(owners))
        self._offsets = offsets
        lowest, highest = (each.reduceat(offsets, starts) for each in (np.minimum, np.maximum))
        self.strides: Ints = np.maximum(np.abs(np.gcd.reduceat(offsets, starts)), 1) * np.where(lowest, -1, 1)
        self._reaches = (highest - lowest) // np.abs(self.strides)
        staying = np.add.reduceat(chances * (offsets == 0), starts)
        self._odds = chances * (offsets != 0) / staying[owners]
        self._total_odds = np.add.reduceat(self._odds, starts)
        decay = -np.log(np.maximum(self._total_odds, np.exp(-_DEPTH)))
        lengths = self._reaches * _DEPTH / np.maximum(decay, 1 / _MOST_TERMS)
        suits = (lengths <= _MOST_TERMS) & (self._reaches <= _MOST_STRIDES) & ((lowest == 0) | (highest == 0))
        self.lengths: Floats = np.where(suits, lengths, np.inf)

    def terms(self, chosen: Ints, count: int) -> Floats:
        """[degree from 1, summand], of the logarithm, each times its degree. The count is a power of two."""
        if (reach := int(self._reaches[chosen].max())) <= 1:
            return -_powers(-self._total_odds[chosen], count)
        owner, outcomes = spans(self._starts[chosen], self._outcomes[chosen])
        odds = np.zeros((reach + 1, len(chosen)))
        places = self._offsets[outcomes] // self.strides[chosen][owner]
        np.add.at(odds, (places, owner), self._odds[outcomes])
        terms = np.zeros((reach + max(count, reach), len(chosen)))  # after as many zeros as the recursion looks back
        terms[reach : 2 * reach] = odds[1:] * np.arange(1, reach + 1)[:, None]
        for degree in range(count):
            terms[reach + degree] -= np.einsum("ij,ij->j", odds[:0:-1], terms[degree : reach + degree])
        return terms[reach : reach + count]


def _powers(bases: Floats, count: int) -> Floats:
    """[degree from 1, base], by doubling."""
    powers = np.empty((count, len(bases)))
    powers[0] = bases
    for known in 1 << np.arange(count.bit_length() - 1):
        np.multiply(powers[:known], powers[known - 1], out=powers[known : 2 * known])
    return powers
