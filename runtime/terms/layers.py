"""A loss that is a monotone, piecewise linear function of one long total, as what is left after a layer of insurance.

Its highest worlds are then those of the total, so its `cvar` is the same sum of the `cvar`s of its pieces. That is
comonotonic additivity: Dhaene and others (2006), "Risk measures and comonotonicity: a review".
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints, Mask, distinct, totals
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind

_FEW_VARIABLES = 5  # a gate over no more is conditioned on, or is one part of a total
_MOST_GATES = 32
_ALIKE = 1e-12  # the relative difference of amounts that are in proportion


class Layers(Struct, frozen=True, eq=False):
    """`sure + slope * total`, plus `bends[i] * max(0, total - kinks[i])` for each i. Only the total is random."""

    sure: Forms
    slope: Forms
    bends: Forms
    kinks: Forms

    def __add__(self, other: Layers) -> Layers:
        bends = Forms.stack([self.bends, other.bends])
        return Layers(self.sure + other.sure, self.slope + other.slope, bends, Forms.stack([self.kinks, other.kinks]))

    def mirrored(self, algebra: Algebra) -> Layers:
        """The same, as a function of the negated total."""
        sure = self.sure - _sum(algebra.product(self.bends, self.kinks))
        return Layers(sure, -self.slope - _sum(self.bends), self.bends, -self.kinks)

    def never_falls(self, circuit: Circuit) -> bool:
        """Past a kink, any other that is not surely below or above it counts only if it bends down."""
        count = len(self.bends)
        at, other = np.indices((count, count)).reshape(2, -1)
        least, most = circuit.bounds(self.kinks[at] - self.kinks[other])
        is_passed = least >= 0
        doubts = np.minimum(circuit.bounds(self.bends)[0], 0)[other] * (~is_passed & (most > 0))
        slopes = self.bends[other[is_passed]].summed(at[is_passed], count) + self.slope[np.zeros(count, np.int64)]
        slopes = Forms.stack([self.slope, slopes + totals(at, doubts, count)])
        return bool(np.all(circuit.bounds(slopes)[0] >= -_ALIKE))


class _UnfitError(Exception):
    pass


def may_have_layers(circuit: Circuit, forms: Forms) -> Mask:
    is_of_a_member = forms.any(circuit.plate[forms.column] >= 0)
    return forms.any(_are_outer(circuit, forms.column)) & ~is_of_a_member


def rising_layers(algebra: Algebra, form: Forms) -> tuple[Forms, Layers] | None:
    """A total, and one form as a function of it that never falls under any plan."""
    reader = _Reader(algebra)
    try:
        layers = reader.read(form)
    except _UnfitError:
        return None
    assert reader.total is not None
    if layers.never_falls(algebra.circuit):
        return reader.total, layers
    layers = layers.mirrored(algebra)
    return (-reader.total, layers) if layers.never_falls(algebra.circuit) else None


def _are_outer(circuit: Circuit, columns: Ints) -> Mask:
    is_tried = np.isin(circuit.kind[columns], (Kind.RAMP, Kind.PRODUCT, Kind.LINEAR)) & circuit.is_random[columns]
    gates = distinct(columns[is_tried])
    owners, below = circuit.below(np.arange(len(gates)), gates, circuit.is_random)
    members = np.append(circuit.lowering.groups.sizes, 1.0)[circuit.plate[below]]
    variables = totals(owners, members * (circuit.kind[below] == Kind.OUTCOME), len(gates))
    return np.isin(columns, gates[variables > _FEW_VARIABLES])


class _Reader:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._circuit = algebra.circuit
        self._gates = 0
        self.total: Forms | None = None

    def read(self, form: Forms) -> Layers:
        is_random = self._circuit.is_random[form.column]
        is_outer = _are_outer(self._circuit, form.column)
        self._gates += int(is_outer.sum())
        if self._gates > _MOST_GATES:
            raise _UnfitError
        slope = _number(self._multiple(form.only(is_random & ~is_outer).varying))
        found = Layers(form.only(~is_random), slope, Forms.stack([]), Forms.stack([]))
        for gate, amount in zip(form.column[is_outer], form.amount[is_outer], strict=True):
            found += self._times(_number(amount), self._of_gate(np.array([gate])))
        return found

    def _multiple(self, part: Forms) -> float:
        """Of the total, which is the first part that is met."""
        if not len(part.row):
            return 0.0
        if self.total is None:
            self.total = part
        if not np.array_equal(part.column, self.total.column):
            raise _UnfitError
        ratios = part.amount / self.total.amount
        if np.ptp(ratios) > _ALIKE * abs(ratios[0]):
            raise _UnfitError
        return float(ratios[0])

    def _of_gate(self, gate: Ints) -> Layers:
        circuit = self._circuit
        first = circuit.operand(gate)
        if circuit.kind[gate[0]] == Kind.LINEAR:
            return self.read(first)
        if circuit.kind[gate[0]] == Kind.RAMP:
            return self._ramp(self.read(first))
        second = circuit.operand(gate, 1)
        for factor, other in (first, second), (second, first):
            if not circuit.is_random[factor.column].any():
                return self._times(factor, self.read(other))
        raise _UnfitError

    def _times(self, factor: Forms, layers: Layers) -> Layers:
        product = self._algebra.product
        bends = product(factor[np.zeros(len(layers.bends), np.int64)], layers.bends)
        return Layers(product(factor, layers.sure), product(factor, layers.slope), bends, layers.kinks)

    def _ramp(self, inner: Layers) -> Layers:
        """Of a line, or of one that is flat on one side of its only kink."""
        if len(inner.bends) > 1 or len(inner.slope.row) or len(inner.bends.row):
            raise _UnfitError
        sure = inner.sure
        before = float(inner.slope.constant[0])
        after = before + float(inner.bends.constant.sum())
        if before and after == before:
            bent = Layers(_number(0), _number(0), _number(abs(before)), sure * (-1 / before))
            return bent if before > 0 else bent + Layers(sure, inner.slope, Forms.stack([]), Forms.stack([]))
        if before and not after:
            return self._ramp(inner.mirrored(self._algebra)).mirrored(self._algebra)
        if before or not after:
            raise _UnfitError
        above = self._algebra.ramp(sure)
        if after > 0:
            return Layers(above, inner.slope, inner.bends, inner.kinks + (above - sure) * (1 / after))
        kinks = Forms.stack([inner.kinks, inner.kinks - above * (1 / after)])
        return Layers(above, inner.slope, Forms.stack([inner.bends, -inner.bends]), kinks)


def _number(value: float) -> Forms:
    return Forms.constants(np.array([value]))


def _sum(forms: Forms) -> Forms:
    return forms.summed(np.zeros(len(forms), np.int64), 1)
