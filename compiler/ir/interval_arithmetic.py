"""Each operator of the language, on intervals. One with NaN at either end stands for doubt.

Moore (1966), "Interval Analysis".
"""

from __future__ import annotations

from functools import reduce
from itertools import product

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.operators import TRUTHS, apply

_KEEPING_WHOLE = frozenset(["+", "-", "*", "%", "neg", "abs", "min", "max"])
_FAR = 1e15  # an end past which no tail is left


class Interval(Struct, frozen=True, eq=False):
    """For each grounding, or one for all."""

    lower: Floats
    upper: Floats
    is_whole: bool = False

    @property
    def is_in_doubt(self) -> Mask:
        return np.isnan(self.lower + self.upper)

    def unless(self, is_in_doubt: Mask | bool) -> Interval:
        return Interval(np.where(is_in_doubt, np.nan, self.lower), self.upper, self.is_whole)


TRUTH = Interval(np.zeros(()), np.ones(()), True)


def hull(branches: list[tuple[Mask, Interval]]) -> Interval:
    """Of those that may be taken."""
    lower = reduce(np.minimum, (np.where(is_taken, found.lower, np.inf) for is_taken, found in branches))
    upper = reduce(np.maximum, (np.where(is_taken, found.upper, -np.inf) for is_taken, found in branches))
    is_empty = lower > upper
    ends = np.where(is_empty, np.nan, lower), np.where(is_empty, np.nan, upper)
    return Interval(*ends, all(found.is_whole for _, found in branches))


def applied(op: str, operands: list[Interval]) -> Interval:
    if op in FAMILIES or op == "softmax":
        return _chance(op, operands)
    if op.startswith("outside "):
        return _outside(op, operands)
    if op in ("sin", "cos"):
        return _wave(op, operands[0])
    if op == "prod":
        return _product(*operands)
    if op in TRUTHS:
        return TRUTH.unless(reduce(np.logical_or, (operand.is_in_doubt for operand in operands)))
    if len(operands) > 2:
        return reduce(lambda left, right: applied(op, [left, right]), operands)
    first, last = operands[0], operands[-1]
    is_whole = op in ("floor", "ceil") or (op in _KEEPING_WHOLE and first.is_whole and last.is_whole)
    may_be_zero = (last.lower <= 0) & (last.upper >= 0)
    if op == "whole":
        return first.unless(not first.is_whole)
    if op == "%":
        found = Interval(np.minimum(last.lower, 0), np.maximum(last.upper, 0), is_whole)
        return found.unless(may_be_zero | first.is_in_doubt)
    # Each of the others is monotone in each operand, on either side of a first operand of 0.
    points = first.lower, first.upper, np.clip(0, first.lower, first.upper)
    others: list[list[Floats]] = [[last.lower], [last.upper]] if len(operands) > 1 else [[]]
    corners = [apply(op, [np.asarray(point), *other]) for point in points for other in others]
    found = Interval(reduce(np.minimum, corners), reduce(np.maximum, corners), is_whole)
    if op == "^":
        return found.unless((first.lower < 0) & (last.lower < last.upper))
    return found.unless(may_be_zero) if op == "/" else found


def _wave(op: str, angle: Interval) -> Interval:
    """Between its values at the ends, unless a crest or a trough lies within."""
    ends = [apply(op, [end]) for end in (angle.lower, angle.upper)]
    crest = np.pi / 2 if op == "sin" else 0

    def reaches(phase: float) -> Mask:
        return np.floor((angle.upper - phase) / (2 * np.pi)) >= np.ceil((angle.lower - phase) / (2 * np.pi))

    lower = np.where(reaches(crest + np.pi), -1, np.minimum(*ends))
    return Interval(lower, np.where(reaches(crest), 1, np.maximum(*ends))).unless(angle.is_in_doubt)


def _chance(op: str, operands: list[Interval]) -> Interval:
    """The proper arguments of a named distribution are a box, so two corners tell."""
    is_in_doubt = reduce(np.logical_or, (operand.is_in_doubt for operand in operands))
    if family := FAMILIES.get(op):
        arguments = operands[-len(family.arguments) :]
        for corner in [each.lower for each in arguments], [each.upper for each in arguments]:
            is_in_doubt = is_in_doubt | ~family.is_proper(*corner)
    return Interval(np.zeros(()), np.ones(())).unless(is_in_doubt)


def _outside(op: str, operands: list[Interval]) -> Interval:
    """Each tail is monotone in each argument, but for a negative binomial's size. So it is largest at a corner."""
    low, high, *arguments = operands
    corners = list(product(*((each.lower, each.upper) for each in arguments)))
    far = np.array(_FAR)
    ends = (low.lower, far), (-far, high.lower)
    tails = [reduce(np.maximum, (apply(op, [*pair, *corner]) for corner in corners)) for pair in ends]
    may_turn = op.endswith("negative_binomial") & (arguments[-1].lower < arguments[-1].upper)
    return Interval(np.zeros(()), np.where(may_turn, 1, np.minimum(tails[0] + tails[1], 1)))


def _product(zeros: Interval, negatives: Interval, logarithm: Interval) -> Interval:
    size = applied("exp", [logarithm])
    least = np.where(negatives.upper > 0, -size.upper, np.where(zeros.upper > 0, 0, size.lower))
    return Interval(least, size.upper).unless(zeros.is_in_doubt | negatives.is_in_doubt | size.is_in_doubt)
