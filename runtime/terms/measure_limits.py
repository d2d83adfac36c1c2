"""A `require` that compares `expected` or `cvar` with something, as numbers that must not pass 0."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.interface import Lowering, require_sound, upper_bound
from pdecm.compiler.ir.model import Require
from pdecm.compiler.ir.operators import slack
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Const, Term
from pdecm.compiler.ir.walk import children, conjuncts, has_measure, is_static

_STRICTLY = 1e-9  # of the finest step


class MeasureLimit(Struct, frozen=True, eq=False):
    """In each grounding, `excess` must be 0 at most, or else below 0."""

    require: Require
    groundings: Rows
    excess: Term
    is_strict: bool
    sizes: Floats  # of what is compared, as far as a side without measures tells
    is_as_stated: bool  # the `require` says just this, so what it has to spare means something to a reader

    def margins(self, constants: Floats, finest: Floats) -> Floats:
        """What to add to the excess, so that 0 is the most that it may be. It is a constant plus steps so fine."""
        rounding = slack(np.where(constants == 0, finest, constants))
        least = _STRICTLY * np.where(finest > 0, finest, 1).clip(max=1)
        return np.maximum(2 * rounding, least) if self.is_strict else -rounding


class Standing(Struct, frozen=True, eq=False):
    """How a plan stands against a limit, in each grounding. NaN is not known."""

    limit: MeasureLimit
    slack: Floats
    prices: Floats  # the expected utility of one more unit, at the margin
    errors: Floats | None = None  # the standard error of a slack that is simulated

    @property
    def spare(self) -> Floats:
        """The slack, without the rounding that a comparison forgives."""
        rounding = slack(self.limit.sizes)
        return np.where(self.slack <= 2 * rounding, 0, self.slack - rounding)

    @property
    def binds(self) -> Mask:
        return np.asarray((self.spare == 0) | (self.prices > 0))


def measure_limits(lowering: Lowering, require: Require) -> list[MeasureLimit] | None:
    """None unless it has a measure, and is made of comparisons that must all hold."""
    conditions = list(conjuncts(require.condition))
    if not all(isinstance(each, Apply) and each.op in ("<", "<=", ">", ">=", "==") for each in conditions):
        return None
    if not all(map(has_measure, conditions)):
        return None
    require_sound(lowering, require)
    rows = lowering.rows(require, require.condition)
    found: list[tuple[Term, bool]] = []
    is_as_stated = True
    for condition in conditions:
        assert isinstance(condition, Apply)
        for lesser, greater in _orders(condition):
            cleared = _cleared(lowering, rows, lesser, greater, condition)
            lesser, greater, divisor = cleared or (lesser, greater, None)
            found.append((Apply("-", (lesser, greater), condition.span), condition.op in ("<", ">")))
            found += [] if divisor is None else [(Apply("neg", (divisor,), condition.span), True)]
            is_as_stated &= cleared is None
    sides = [side for side in children(conditions[0]) if is_static(side) and len(rows)]
    sizes = lowering.grounder.evaluate(sides[0], rows) if sides else np.zeros(len(rows))
    return [MeasureLimit(require, rows, *each, sizes, is_as_stated and len(found) == 1) for each in found]


def _orders(comparison: Apply) -> Iterator[tuple[Term, Term]]:
    left, right = comparison.operands
    if comparison.op[0] != ">":
        yield left, right
    if comparison.op[0] != "<":
        yield right, left


def _cleared(
    lowering: Lowering, rows: Rows, lesser: Term, greater: Term, whole: Apply
) -> tuple[Term, Term, Term | None] | None:
    """A limit on a ratio of measures is linear in them, once it is multiplied by a divisor that is never negative.

    That comes last, if some plan might make it 0.
    """
    ratio, other = (lesser, greater) if has_measure(lesser) else (greater, lesser)
    if has_measure(other) or not isinstance(ratio, Apply) or ratio.op != "/" or not len(rows):
        return None
    dividend, divisor = ratio.operands
    least = -upper_bound(lowering, Apply("neg", (divisor,), whole.span), rows) if has_measure(divisor) else np.nan
    if not least >= 0:
        return None
    scaled = Const(0) if other == Const(0) else Apply("*", (other, divisor), whole.span)
    doubtful = None if least > 0 else divisor
    return (dividend, scaled, doubtful) if ratio is lesser else (scaled, dividend, doubtful)
