"""Cells with more or fewer digits than `number` gives, where those are the ones that mean something."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.output.blocks import DIGITS, Figure, number, to_its_error

_TYPED = 10  # digits, at most, of what a person wrote down
_TRUSTED = 12  # digits: a difference past them is rounding error


def in_full(values: Iterable[float]) -> list[Figure]:
    """Data and coordinates."""
    return [Figure(value, number(value, _TYPED)) for value in values]


def as_typed(values: Iterable[float]) -> list[Figure]:
    """In full if it is short enough to have been typed, and rounded if it must have been computed."""
    return [Figure(value, number(value, _TYPED if float(f"{value:.8g}") == value else DIGITS)) for value in values]


def apart(values: Iterable[float]) -> list[Figure]:
    """With as many digits as it takes for those that differ to look different."""
    values = list(values)
    distinct = sorted({value for value in values if value == value})
    close = [(low, high) for low, high in pairwise(distinct) if high - low > 10.0**-_TRUSTED * max(-low, high)]
    digits = DIGITS
    while digits <= _TRUSTED and any(number(low, digits) == number(high, digits) for low, high in close):
        digits += 1
    return [Figure(value, number(value, digits)) for value in values]


def to_error(values: Iterable[float], errors: float | Floats | None) -> list[Figure]:
    """Estimates, with no digit that their standard errors leave open. None is for exact figures."""
    if errors is None:
        return [Figure(value, number(value)) for value in values]
    values = list(values)
    each = np.broadcast_to(errors, len(values)).tolist()
    return [
        Figure(value, to_its_error(value, error) if error > 10.0 ** (1 - DIGITS) * abs(value) else number(value))
        for value, error in zip(values, each, strict=True)
    ]


def logarithm(value: float) -> str:
    """Three decimals give what it is the logarithm of to a thousandth, however large that is."""
    return number(value, len(f"{abs(value):.3f}") - 1)
