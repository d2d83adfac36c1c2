"""The derivative of each operator by each of its operands."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.ir import distributions
from pdecm.compiler.ir.distributions import FAMILIES

Slope = Callable[[int, Sequence[Floats], Floats], Any]  # of an operand's place, the operands, and the result

_TESTS = "not", "and", "or", "=>", "==", "!=", "<=", ">", ">=", "<", "in", "between"
STEPPED = frozenset((*_TESTS, "whole", "floor", "ceil", "terms of mean"))

_TAIL_STEP = 1e-4  # of an argument's scale


def _product(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    first, *others = (operand for number, operand in enumerate(operands) if number != place)
    return math.prod(others, start=first)


def _power(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    base, exponent = operands
    if place:
        return np.where(result == 0, 0.0, result * np.log(base))
    return np.where(exponent == 0, 0.0, exponent * base ** (exponent - 1))


def _extreme(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    """Operands that tie share the slope."""
    return (operands[place] == result) / sum(operand == result for operand in operands)


def _share(place: int, operands: Sequence[Floats]) -> Floats:
    return np.exp(distributions.log_softmax(operands[place], *operands[1:]))


def _log_named(family: str, place: int, operands: Sequence[Floats], result: Floats) -> Any:
    return distributions.slopes(family, *operands)[place - 1] if place else 0.0


def _named(family: str, place: int, operands: Sequence[Floats], result: Floats) -> Any:
    """The ends of the range hold tails, some with no closed derivative: theirs is a five-point difference."""
    value, low, high, *arguments = operands
    place -= len(operands) - len(arguments)
    if place < 0 or FAMILIES[family].arguments[place] == "n":
        return 0.0
    slope = np.where(result == 0, 0.0, result * distributions.slopes(family, value, *arguments)[place])
    own = arguments[place]
    scales = {"normal": arguments[-1], "lognormal": arguments[-1], "binomial": np.minimum(own, 1 - own)}
    step = _TAIL_STEP * scales.get(family, own)

    def at_end(end: Floats, near: Floats) -> Floats:
        return distributions.probability(family, end, low, high, *arguments[:place], near, *arguments[place + 1 :])

    for end in (low, high):
        difference = np.nan_to_num(distributions.five_point_slope(partial(at_end, end), own, step))
        slope = np.where(value == end, difference, slope)
    return slope


SLOPES: dict[str, Slope] = {
    "+": lambda place, operands, result: 1.0,
    "-": lambda place, operands, result: -1.0 if place else 1.0,
    "*": _product,
    "/": lambda place, operands, result: (-result if place else 1.0) / operands[1],
    "%": lambda place, operands, result: np.round((result - operands[0]) / operands[1]) if place else 1.0,
    "^": _power,
    "neg": lambda place, operands, result: -1.0,
    "exp": lambda place, operands, result: result,
    "log": lambda place, operands, result: 1 / operands[0],
    "sqrt": lambda place, operands, result: 0.5 / result,
    "abs": lambda place, operands, result: np.sign(operands[0]),
    "sigmoid": lambda place, operands, result: result / (1 + np.exp(operands[0])),
    "sin": lambda place, operands, result: np.cos(operands[0]),
    "cos": lambda place, operands, result: -np.sin(operands[0]),
    "min": _extreme,
    "max": _extreme,
    "arcsin": lambda place, operands, result: 1 / np.cos(result),
    "prod": lambda place, operands, result: result if place == 2 else 0.0,
    "softmax": lambda place, operands, result: -result * _share(place, operands) if place else result,
    "ln softmax": lambda place, operands, result: -_share(place, operands) if place else 1.0,
    **{name: partial(_named, name) for name in FAMILIES},
    **{f"ln {name}": partial(_log_named, name) for name in FAMILIES},
}
