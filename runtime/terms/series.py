"""The power series of the logarithm of a summand's generating function, if its likeliest value is at one end.

That function is in proportion to 1 + a(z), where `a` has the odds of each further stride. The series follows from a
recursion: De Pril (1989), "The aggregate claims distribution in the individual model with arbitrary positive claims".
It converges quickly where the other values are rare, as defaults and claims are.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, Ints

if TYPE_CHECKING:
    from pdecm.runtime.terms.summands import Summands

_DEPTH = 39.0  # minus the logarithm of the last term
_MOST_TERMS = 1_024
_MOST_STRIDES = 32


class Series:
    """Each summand has a stride, in steps of its sum's lattice, and a length that is enough, which may be infinite."""

    def __init__(self, summands: Summands) -> None:
        self._summands = summands
        offsets = summands.offsets
        lowest, highest = (each.reduceat(offsets, summands.starts) for each in (np.minimum, np.maximum))
        self.strides: Ints = np.maximum(np.abs(np.gcd.reduceat(offsets, summands.starts)), 1) * np.where(lowest, -1, 1)
        self._reaches = (highest - lowest) // np.abs(self.strides)
        staying = np.add.reduceat(summands.chances * (offsets == 0), summands.starts)
        self._odds = summands.chances * (offsets != 0) / staying[summands.owners]
        self._total_odds = np.add.reduceat(self._odds, summands.starts)
        decay = -np.log(np.maximum(self._total_odds, np.exp(-_DEPTH)))
        lengths = self._reaches * _DEPTH / np.maximum(decay, 1 / _MOST_TERMS)
        suits = (lengths <= _MOST_TERMS) & (self._reaches <= _MOST_STRIDES) & ((lowest == 0) | (highest == 0))
        self.lengths: Floats = np.where(suits, lengths, np.inf)

    def terms(self, chosen: Ints, count: int) -> Floats:
        """[degree from 1, summand], of the logarithm, each times its degree. The count is a power of two."""
        if (reach := int(self._reaches[chosen].max())) <= 1:
            return -_powers(-self._total_odds[chosen], count)
        owner, outcomes = self._summands.outcomes(chosen)
        odds = np.zeros((reach + 1, len(chosen)))
        places = self._summands.offsets[outcomes] // self.strides[chosen][owner]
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
