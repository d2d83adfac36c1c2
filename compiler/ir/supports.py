"""The values that an aggregate's partial results can take."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.grammar.diagnostics import LimitError, ModelError, Span


class CutSum(Struct, frozen=True):
    """Addition of terms from 0 up, in which the least result past `edge` stands for all that are."""

    edge: float

    def kept(self, ascending: Floats) -> Floats:
        return ascending[: np.searchsorted(ascending, self.edge, "right") + 1]


Op = Literal["add", "max", "min"] | CutSum
Reserve = Callable[[int, Span], None]  # told how many values are about to be listed; it may refuse
T = TypeVar("T")

_SMALL = 1024  # pairs of values that are cheaper to list than to convolve


class Merge(Struct, frozen=True, eq=False):
    """How two partial results combine into one of `values`, which ascend.

    Values number i and j give number `index[i, j]`; or, on a lattice, where `index` is None, `left[i] + right[j]`,
    or the last if the sum is cut off before that.
    """

    values: Floats
    left: Ints
    right: Ints
    index: Ints | None

    def outcomes(self) -> Ints:
        if self.index is not None:
            return self.index
        return self.outcome(np.arange(len(self.left))[:, None], np.arange(len(self.right)))

    def outcome(self, i: NDArray[np.integer[Any]], j: NDArray[np.integer[Any]]) -> Ints:
        """For these pairs alone."""
        if self.index is not None:
            return np.asarray(self.index[i, j])
        return np.asarray(np.minimum(self.left[i] + self.right[j], len(self.values) - 1))


def is_sum(op: Op) -> bool:
    return op not in ("max", "min")


def ufunc(op: Op) -> np.ufunc:
    return np.maximum if op == "max" else np.minimum if op == "min" else np.add


def nearest(ascending: Floats, values: Floats) -> Ints:
    """The position of each value in a support: whatever its rounding, and the last where a sum is cut off."""
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)


def unlimited(count: int, span: Span) -> None:
    """The `Reserve` of a caller that counts no memory."""


def combine(op: Op, left: Floats, right: Floats, span: Span, reserve: Reserve = unlimited) -> Merge:
    if isinstance(op, CutSum):
        whole = combine("add", left, right, span, reserve)
        values = op.kept(whole.values)
        return Merge(
            values, whole.left, whole.right, None if whole.index is None else whole.index.clip(max=len(values) - 1)
        )
    pairs = len(left) * len(right)
    if op == "add":
        check_total(_largest(left) + _largest(right), span)
    if op == "add" and pairs > _SMALL and (step := _lattice_step(left, right)):
        places = [np.round((side - side[0]) / step).astype(np.int64) for side in (left, right)]
        length = int(places[0][-1] + places[1][-1]) + 1
        if length <= min(4 * pairs, limits.AGGREGATE_VALUES):
            reserve(length, span)
            return Merge(left[0] + right[0] + step * np.arange(length), places[0], places[1], None)
    _check(pairs, span)
    reserve(pairs, span)
    outcomes = ufunc(op).outer(left, right)
    ordered = distinct(outcomes)
    rounding = min(1e-13 * np.abs(ordered).max(), 0.01) if op == "add" else 0
    values = ordered[np.append(True, np.diff(ordered) > rounding)]
    return Merge(values, np.arange(len(left)), np.arange(len(right)), np.searchsorted(values, outcomes, "right") - 1)


def repeat(op: Op, values: Floats, copies: int, span: Span, reserve: Reserve = unlimited) -> Floats:
    """What so many terms, each with these values, can come to."""
    if not is_sum(op):
        return values
    check_total(copies * _largest(values), span)
    if len(values) == 2:
        if isinstance(op, CutSum):
            copies = min(copies, int(op.edge / values[1]) + 1)
        _check(copies + 1, span)
        reserve(copies + 1, span)
        return np.asarray(copies * values[0] + np.arange(copies + 1) * (values[1] - values[0]))
    return by_squaring(values, copies, lambda a, b: combine(op, a, b, span, reserve).values)


def by_squaring(item: T, copies: int, join: Callable[[T, T], T]) -> T:
    result = item
    for bit in f"{copies:b}"[1:]:
        result = join(result, result)
        if bit == "1":
            result = join(result, item)
    return result


def _lattice_step(left: Floats, right: Floats) -> float | None:
    gaps = np.concatenate([np.diff(left), np.diff(right)])
    if np.allclose(gaps, gaps[0], rtol=1e-9, atol=0):
        longer = left if len(left) > len(right) else right
        return float((longer[-1] - longer[0]) / (len(longer) - 1))
    for scale in (1, 100, 10**6):
        whole = np.round(gaps * scale)
        if whole.max() < 2**53 and np.allclose(gaps * scale, whole, rtol=1e-10, atol=0):
            return int(np.gcd.reduce(whole.astype(np.int64))) / scale
    return None


def too_many_values(span: Span) -> LimitError:
    return LimitError.at(
        span,
        f"this aggregate takes too many different values to list (the limit is {limits.AGGREGATE_VALUES:,})",
        "use it linearly, as a term of a utility, or round its terms to coarser amounts",
    )


def check_total(total: float, span: Span) -> None:
    if total == np.inf:
        raise ModelError.at(span, "this adds up to more than a number can hold", "numbers go up to about 1e308")


def _largest(ascending: Floats) -> float:
    return max(-float(ascending[0]), float(ascending[-1]))


def _check(count: int, span: Span) -> None:
    if count > limits.AGGREGATE_VALUES:
        raise too_many_values(span)
