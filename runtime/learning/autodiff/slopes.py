"""The derivative of each operator by each of its operands."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats

Slope = Callable[[int, Sequence[Floats], Floats], Any]  # of an operand's place, the operands, and the result

STEPPED = frozenset(
    ("not", "and", "or", "=>", "==", "!=", "<=", ">", ">=", "<", "in", "between", "whole", "floor", "ceil")
)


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
    "arcsin": lambda place, operands, result: 1 / np.cos(result),
    "prod": lambda place, operands, result: result * (place == 2),
    "min": _extreme,
    "max": _extreme,
}
