"""How some chances fared against what was real."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask

_BANDS = np.array([0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0])  # of confidence
# Neighbours err together, so the deviation of independent errors alone would raise false alarms.
_FAR_SHARE = 0.04
_FAR_DEVIATIONS = 3


class Band(Struct, frozen=True):
    """The guesses whose confidence is from `low` up to `high`. `claimed` and `real` are the shares that are right."""

    low: float
    high: float
    count: int
    claimed: float
    real: float


class Claims(Struct, frozen=True, eq=False):
    chances: Floats  # [claim, value]
    guesses: Ints
    real: Ints

    @classmethod
    def likeliest(cls, chances: Floats, real: Ints) -> Claims:
        return cls(chances, chances.argmax(axis=1), real)

    def among(self, chosen: Mask) -> Claims:
        return Claims(self.chances[chosen], self.guesses[chosen], self.real[chosen])

    @property
    def confidence(self) -> Floats:
        return self.chances[np.arange(len(self.guesses)), self.guesses]

    @property
    def right(self) -> int:
        return int(np.sum(self.guesses == self.real))

    @property
    def expected_right(self) -> float:
        return float(self.confidence.sum())

    @property
    def brier(self) -> float | None:
        """Half the summed squared error, on average: Brier (1950), on a scale from 0 to 1. None with no claim."""
        errors = self.chances - (self.real[:, None] == np.arange(self.chances.shape[1]))
        return float(np.sum(errors**2) / 2 / len(errors)) if len(errors) else None

    @property
    def expected_brier(self) -> float | None:
        return float(np.mean(1 - np.sum(self.chances**2, axis=1)) / 2) if len(self.real) else None

    @property
    def is_far_off(self) -> bool:
        """Whether the number right is far from the number expected."""
        deviation = np.sum(self.confidence * (1 - self.confidence)).clip(min=0) ** 0.5
        allowed = _FAR_SHARE * len(self.real) + _FAR_DEVIATIONS * deviation
        return bool(abs(self.right - self.expected_right) > max(allowed, 1))

    def bands(self) -> list[Band]:
        """Those that are not empty."""
        confidence = self.confidence
        bands = np.searchsorted(_BANDS[1:-1], confidence + 1e-12, side="right")
        counts, claimed, real = (np.bincount(bands, each) for each in (None, confidence, self.guesses == self.real))
        filled = np.flatnonzero(counts)
        columns = (
            _BANDS[filled],
            _BANDS[filled + 1],
            counts[filled],
            *(x[filled] / counts[filled] for x in (claimed, real)),
        )
        return list(map(Band, *(column.tolist() for column in columns)))
