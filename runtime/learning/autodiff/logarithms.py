"""The logarithms of probabilities and potentials. They are -inf at a zero, and NaN where the model is not valid."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.entries import LIST_TOLERANCE, ROUNDING
from pdecm.runtime.learning.autodiff.expressions import (
    Expression,
    Operation,
    applied,
    chosen,
    fixed,
    fixed_values,
    operation,
)
from pdecm.runtime.learning.autodiff.slopes import SLOPES


def log_weight(weight: Expression) -> Expression:
    return operation("ln", [weight], lambda operands: np.log(operands[0]), SLOPES["log"])


def log_product(first: Expression, second: Expression) -> Expression:
    """Of two weights, from their logarithms."""
    if (known := fixed_values(first)) is not None and not known.any():
        return second
    return operation("ln *", [first, second], lambda operands: operands[0] + operands[1], SLOPES["+"])


def log_power(logs: Expression, powers: Floats) -> Expression:
    if np.all(powers == 1):
        return logs
    return operation("ln ^", [logs, fixed(powers)], lambda operands: operands[0] * operands[1], SLOPES["*"])


def log_truth(chance: Expression, value: Floats) -> Expression:
    """Of a truth value, given the chance that it is true. A sigmoid is never formed, so it cannot round to 1."""
    if isinstance(chance, Operation) and chance.name == "sigmoid":
        signed = applied("*", fixed(2 * value - 1), chance.operands[0])
        return operation("ln sigmoid", [signed], _log_sigmoid, _log_sigmoid_slope)
    if isinstance(chance, Operation) and chance.name == "if":
        condition, then, otherwise = chance.operands
        return chosen(condition, log_truth(then, value), log_truth(otherwise, value))
    return operation("ln truth", [chance, fixed(value)], _log_truth, _log_truth_slope)


def log_list(entries: Expression, size: int, seen: Floats | None = None) -> Expression:
    """Rescaled along the axis before the rows. With the position `seen` in each row, only that entry's."""
    entries = applied("+", entries, fixed(np.zeros((size, 1))))
    total = operation("total", [entries], _checked_total, SLOPES["+"], sums_last_cells=True)
    if seen is not None:
        picked = chosen(fixed(np.arange(size)[:, None] == seen), entries, fixed(0))
        entries = operation("total", [picked], _total, SLOPES["+"], sums_last_cells=True)
    return operation("ln share", [entries, total], _log_share, _log_share_slope)


def _log_sigmoid(operands: list[Floats]) -> Floats:
    (score,) = operands
    logs = np.abs(score)
    np.negative(logs, out=logs)
    np.log1p(np.exp(logs, out=logs), out=logs)
    return np.subtract(np.minimum(score, 0), logs, out=logs)


def _log_sigmoid_slope(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    return np.exp(result - operands[0])


def _log_truth(operands: list[Floats]) -> Floats:
    chance, value = operands
    if not (chance.min() >= 0 and chance.max() <= 1):
        chance = np.where((chance < -ROUNDING) | (chance > 1 + ROUNDING), np.nan, chance.clip(0, 1))
    return np.where(value, np.log(chance), np.log1p(-chance))


def _log_truth_slope(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    chance, value = operands
    return 1 / (chance - (1 - value))


def _total(operands: list[Floats]) -> Floats:
    return np.asarray(operands[0].sum(-2, keepdims=True))


def _checked_total(operands: list[Floats]) -> Floats:
    total = _total(operands)
    is_valid = (np.abs(total - 1) <= LIST_TOLERANCE) & (operands[0].min(-2, keepdims=True) >= -ROUNDING)
    return np.where(is_valid, total, np.nan)


def _log_share(operands: list[Floats]) -> Floats:
    return np.asarray(np.log(np.maximum(operands[0], 0) / operands[1]))


def _log_share_slope(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    return (-1 if place else 1) / operands[place]
