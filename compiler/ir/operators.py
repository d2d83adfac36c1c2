"""The operators and functions of the language, on arrays. NaN marks a value that is undefined."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir import distributions
from pdecm.compiler.ir.distributions import FAMILIES

TRUTHS = frozenset(["not", "and", "or", "=>", "==", "!=", "<", "<=", ">", ">=", "in", "between"])

_ROUNDING = 1e-12  # the relative error that comparisons, floor and ceil forgive
_CANCELLED = 2e-15  # a sum this small beside its operands is rounding error alone
_FEW_MEMBERS = 8  # of a set; in a larger one, only the nearest two are compared
_MANY = 10_000  # values, among which it pays to look for a rare case first
_MOST_FORGIVEN = 0.01  # large integers must still differ from their neighbours


def slack(magnitude: Floats) -> Floats:
    return np.minimum(np.abs(magnitude) * _ROUNDING, _MOST_FORGIVEN)


def equal(left: Floats, right: Floats) -> Mask:
    return np.abs(left - right) <= slack(right)


def at_most(left: Floats, right: Floats) -> Mask:
    return left <= right + slack(right)


def floor(value: Floats) -> Floats:
    return np.floor(value + slack(value))


def _is_whole(value: Floats) -> Mask:
    return equal(value, np.round(value))


def _add(left: Floats, right: Floats) -> Floats:
    total = left + right
    if total.size > _MANY and not ((total < _MOST_FORGIVEN) & (total > -_MOST_FORGIVEN) & (total != 0)).any():
        return total
    smaller = left if left.size < right.size else right
    return np.where(np.abs(total) < np.minimum(np.abs(smaller) * _CANCELLED, _MOST_FORGIVEN), 0.0, total)


def _modulo(left: Floats, right: Floats) -> Floats:
    rest = np.mod(left, right)
    return np.where(
        np.minimum(np.abs(rest), np.abs(right - rest)) < np.minimum(slack(left), slack(1e3 * right)), 0, rest
    )


def _member(value: Floats, *members: Floats) -> Mask:
    if len(members) > _FEW_MEMBERS and not any(member.ndim for member in members):
        ordered = np.sort(members)
        above = np.searchsorted(ordered, value).clip(1, len(ordered) - 1)
        members = ordered[above - 1], ordered[above]
    return reduce(np.logical_or, (equal(value, member) for member in members), np.zeros((), bool))


def _product(has_zero: Floats, negatives: Floats, logarithm: Floats) -> Floats:
    """From the totals that a `prod` is made of. A product of integers comes out whole."""
    size = np.exp(logarithm)
    size = np.where(_is_whole(size), np.round(size), size)
    product = np.where(has_zero == 1, 0.0, (1 - 2 * (negatives % 2)) * size)
    return np.where(np.isnan(has_zero + negatives + logarithm), np.nan, product)


def _folded(step: Callable[[Floats, Floats], Floats]) -> Callable[..., Floats]:
    return lambda *operands: reduce(step, operands)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": _folded(_add),
    "-": lambda a, b: _add(a, -b),
    "*": _folded(np.multiply),
    "/": np.divide,
    "%": _modulo,
    "^": np.power,
    "neg": np.negative,
    "not": lambda a: a == 0,
    # An operand after the one that decides may be undefined.
    "and": _folded(lambda a, b: np.where(a == 0, 0.0, a * b)),
    "or": _folded(lambda a, b: np.where(a == 1, 1.0, a + b)),
    "=>": lambda a, b: np.where(a == 0, 1.0, a * b),
    "==": equal,
    "!=": lambda a, b: ~equal(a, b),
    "<=": at_most,
    ">": lambda a, b: ~at_most(a, b),
    ">=": lambda a, b: at_most(-a, -b),
    "<": lambda a, b: ~at_most(-a, -b),
    "in": _member,
    "between": lambda a, low, high: at_most(-a, -low) & at_most(a, high) & _is_whole(a),
    "whole": lambda a: np.where(_is_whole(a), np.round(a), np.nan),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "floor": floor,
    "ceil": lambda a: -floor(-a),
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "sin": np.sin,
    "cos": np.cos,
    "arcsin": np.arcsin,
    "prod": _product,
    "terms of mean": lambda count: np.where(count > 0, count, np.nan),
    "min": _folded(np.minimum),
    "max": _folded(np.maximum),
    "softmax": lambda *scores: np.exp(distributions.log_softmax(*scores)),
    "ln softmax": distributions.log_softmax,
    **{name: partial(distributions.probability, name) for name in FAMILIES},
    **{f"ln {name}": partial(distributions.log_probability, name) for name in FAMILIES},
    **{f"outside {name}": partial(distributions.outside, name) for name in FAMILIES},
}


def apply(op: str, operands: list[Floats]) -> Floats:
    with np.errstate(all="ignore"):
        result = np.asarray(_OPERATORS[op](*operands))
    if result.dtype == bool or op == "^":  # these would hide an undefined operand
        for operand in operands:
            if (undefined := np.isnan(operand)).any():
                result = np.where(undefined, np.nan, result)
    elif op in ("and", "or", "=>") or op.startswith("ln "):  # ln of a probability may be -inf
        return result
    result = result.astype(np.float64, copy=False)
    return np.where(infinite, np.nan, result) if (infinite := np.isinf(result)).any() else result


def complaint(op: str, operands: list[float]) -> str:
    """Why the operator is undefined on these operands."""
    first = f"{operands[0]:.12g}"
    if (op in ("/", "%") and operands[1] == 0) or (op == "^" and operands[0] == 0):
        return "division by zero"
    if family := FAMILIES.get(name := op.split()[-1]):
        arguments = ", ".join(f"{each:.12g}" for each in operands[-len(family.arguments) :])
        return f"{family.condition}, but this is {name}({arguments})"
    if op == "terms of mean":
        return "`mean` of no terms has no value"
    if op == "whole":
        return f"{first} is not a whole number"
    if op in ("log", "sqrt"):
        return f"{op}({first}) is undefined"
    if op == "^" and operands[0] < 0 and operands[1] % 1:
        return f"a fractional power of {first} is undefined"
    return (
        f"exp({first}) is too large for a number" if op == "exp" else f"the result of `{op}` is too large for a number"
    )
