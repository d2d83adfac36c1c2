"""The ln weights of a tape's steps, in decimals of 50 digits.

A population multiplies a weight's rounding error by its size, and the ln weights of two hypotheses may then differ in
digits that a float does not have. Lifted tables are small, so they can afford long arithmetic.
"""

from __future__ import annotations

import decimal
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Mask, run_starts
from pdecm.compiler.ir.graph import Origin
from pdecm.runtime.exact.contraction import Contraction, Operand, Product
from pdecm.runtime.exact.convolution.cut_off_sums import CutOffSum
from pdecm.runtime.exact.tape import LazyTable
from pdecm.runtime.exact.transforms import Power, Scatter, Take

Decimals = NDArray[Any]
Blur = Callable[[Floats, Mask], Decimals]  # these numbers, with an error put on those that were rounded

CONTEXT = decimal.Context(prec=50, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX, traps=[])
STEPS = (Product, Contraction, Power, Take, Scatter, CutOffSum)

_NONE = Decimal("-Infinity")
_NEGLIGIBLE = -800  # an ln share that no float holds
_TYPED_DIGITS = 13  # a float that so few digits give is taken for that decimal
_REMEMBERED = 4096  # logarithms and exponentials, since the tasks of a model repeat them
_WHOLE = 2**53  # floats count exactly up to here


def _each(function: Callable[[Any], Any]) -> Callable[[Decimals], Decimals]:
    return lambda array: np.asarray(np.frompyfunc(function, 1, 1)(array), object)


as_decimals = _each(Decimal)
_ln = _each(lru_cache(_REMEMBERED)(CONTEXT.ln))
_exp = _each(lru_cache(_REMEMBERED)(lambda log: CONTEXT.exp(log) if log > _NEGLIGIBLE else Decimal(0)))
_finite = _each(lambda log: log if log > _NONE else Decimal(0))
_or_one = _each(lambda mass: mass or Decimal(1))
_shortest = _each(lambda number: Decimal(repr(number)))
_is_typed = _each(lambda number: min(_digits(number), _digits(1 - number)) <= _TYPED_DIGITS)


def _digits(number: Decimal) -> int:
    return len(number.normalize().as_tuple().digits)


def given(origin: Origin, blur: Blur) -> Decimals:
    """A factor's table, from the model's own numbers."""
    floats, places = np.unique(origin.values, return_inverse=True)
    numbers = _shortest(floats)
    is_typed = _is_typed(numbers).astype(bool)
    numbers = np.where(is_typed, numbers, blur(floats, ~is_typed))
    places = places.reshape(origin.values.shape)
    if origin.form == "truth":
        numbers = np.minimum(numbers, np.array(Decimal(1)))
        logs = np.stack([_ln(1 - numbers)[places[..., 0]], _ln(numbers)[places[..., 0]]], axis=-1)
    else:
        logs = (numbers if origin.form == "logarithm" else _ln(numbers))[places]
    if origin.form == "list":
        logs = logs - _ln(_or_one(numbers[places].sum(-1, keepdims=True)))
    if origin.seen is not None:
        logs = np.broadcast_to(logs, (len(origin.seen), *logs.shape[1:]))[np.arange(len(origin.seen)), ..., origin.seen]
    return logs if origin.powers is None else logs * _counts(origin.powers, blur).reshape(-1, *[1] * (logs.ndim - 1))


def normalised(logs: Decimals) -> Decimals:
    return np.asarray(logs - _ln(_or_one(_exp(logs).sum(-1, keepdims=True))))


def step(table: LazyTable, read: Callable[[LazyTable], Decimals], blur: Blur) -> tuple[Decimals, Decimal]:
    """One of STEPS: its weights, and the part of ln Z that it takes out. A step that reduces is told its shares."""
    if isinstance(table, Power):
        return _power(table, read, blur)
    if isinstance(table, Product):
        logs = _product(table.operands, table.shape, read)
    elif isinstance(table, CutOffSum):
        logs = _cut_off_sum(table, read(table.inputs[0]), blur)
    elif isinstance(table, Take):
        logs = read(table.inputs[0]).reshape(*table.lead, -1)[..., table.index]
    elif isinstance(table, Contraction):
        logs, table.shares = _reduced(_product(table.operands, table.joint, read), table.reduce)
    else:
        assert isinstance(table, Scatter)
        logs = _scatter(table, read(table.inputs[0]))
    return logs, Decimal(0)


def _counts(counts: Floats, blur: Blur) -> Decimals:
    return blur(counts, counts > _WHOLE)


def _product(operands: Sequence[Operand], shape: Sequence[int], read: Callable[[LazyTable], Decimals]) -> Decimals:
    return sum((o.aligned(read(o.table), len(shape) - 1) for o in operands), np.full(shape, Decimal(0)))


def _reduced(joint: Decimals, reduce: str) -> tuple[Decimals, Floats]:
    """Axis 1 summed or maximised out, and each value's share of that."""
    peak = joint.max(1, keepdims=True)
    if reduce == "max":
        shares = np.zeros(joint.shape)
        np.put_along_axis(shares, joint.argmax(1, keepdims=True), 1, 1)
        return peak[:, 0], shares
    weights = _exp(joint - _finite(peak))
    mass = weights.sum(1, keepdims=True)
    return (_ln(mass) + _finite(peak))[:, 0], (weights / _or_one(mass)).astype(np.float64)


def _scatter(table: Scatter, logs: Decimals) -> Decimals:
    cells = logs.reshape(math.prod(table.shape[:-1]), -1)
    result = np.full((len(cells), table.shape[-1]), _NONE)
    shares = np.zeros(cells.shape)
    order = np.argsort(table.index, axis=None, kind="stable")
    outcomes = table.index.ravel()
    for own in np.split(order, run_starts(outcomes[order])[1:]):
        result[:, outcomes[own[0]]], shares[:, own] = _reduced(cells[:, own], table.reduce)
    table.shares = shares.T[order]
    return result.reshape(table.shape)


def _cut_off_sum(table: CutOffSum, logs: Decimals, blur: Blur) -> Decimals:
    """Only what a population multiplies needs the digits."""
    logs = logs.reshape(-1, logs.shape[-1])
    mass = _reduced(logs, "sum")[0][:, None]
    rest = table.relative((logs - _finite(mass)).astype(np.float64))
    zeros = as_decimals(table.zeros)
    base = np.where(zeros == 0, zeros, zeros * logs[:, :1, None])
    others = _counts(table.populations, blur) - zeros
    base = base + np.where(others == 0, others, others * mass[:, None])
    return np.asarray(base + blur(rest, np.isfinite(rest))).reshape(table.shape)


def _power(table: Power, read: Callable[[LazyTable], Decimals], blur: Blur) -> tuple[Decimals, Decimal]:
    logs = np.concatenate([read(part)[rows] for part, rows in table.parts])
    constant = Decimal(0)
    if table.powers is not None:
        logs = logs * _counts(table.powers, blur)
    order = np.argsort(table.targets, kind="stable")
    logs = np.add.reduceat(logs[order], run_starts(table.targets[order]))
    if table.instances is not None:
        peak = _finite(logs.max(tuple(range(1, logs.ndim)), keepdims=True))
        logs = logs - peak
        constant = (peak.ravel() * _counts(table.instances, blur)).sum()
    return logs, constant
