"""An axis: the range that it covers, and its ticks."""

import math
from collections.abc import Iterator
from decimal import Decimal

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from pdecm.common.arrays import Floats

MOST_STEPS = 8  # between the ticks of an axis


class Axis(Struct, frozen=True):
    title: str
    low: float
    high: float
    ticks: dict[float, str]  # in ascending order

    def share(self, values: ArrayLike) -> Floats:
        """How far along it each value lies, from 0 to 1."""
        halves: Floats = np.asarray(values, float) / 2  # whose differences never overflow
        return (halves - self.low / 2) / (self.high / 2 - self.low / 2)


def axis(
    title: str, values: ArrayLike, margin: float = 0.04, whole: bool = False, percent: bool = False, commas: bool = True
) -> Axis:
    """One that covers the finite values and a margin, with ticks at round numbers, or only at `whole` ones."""
    finite = np.asarray(values, float)
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    room = high * margin - low * margin
    if high - low <= max(abs(high) * 1e-14, 1e-300):  # one value, but for rounding
        room = abs(high) / 10 if abs(high) > 1e-290 else 1.0
    low, high = low - room, high + room
    ticks = list(_round_numbers(low, high, whole))
    texts = _texts([tick * 100 for tick in ticks] if percent else ticks, commas)
    return Axis(title, low, high, {float(tick): text + "%" * percent for tick, text in zip(ticks, texts, strict=True)})


def _round_numbers(low: float, high: float, whole: bool) -> Iterator[Decimal]:
    """Multiples of 1, 2 or 5 times a power of ten (Heckbert 1990). As decimals, they are written without error."""
    first, last = Decimal(repr(low)), Decimal(repr(high))
    least = max((last - first) / MOST_STEPS, Decimal(whole))
    step = next(step for digit in (1, 2, 5, 10) if (step := Decimal(digit).scaleb(least.adjusted())) >= least)
    return (step * count for count in range(math.ceil(first / step), math.floor(last / step) + 1))


def _texts(ticks: list[Decimal], commas: bool) -> list[str]:
    """With as many decimals each, or with exponents where that is much shorter."""
    ticks = [tick.normalize() for tick in ticks]
    decimals = max([0, *(-int(tick.as_tuple().exponent) for tick in ticks)])
    plain = [f"{tick:{',' * commas}.{decimals}f}" for tick in ticks]
    short = [f"{tick:e}" if tick else "0" for tick in ticks]
    longest = max(map(len, plain), default=0)
    return short if commas and longest > max([11, *(len(text) + 3 for text in short)]) else plain
