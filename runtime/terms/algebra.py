"""Arithmetic on forms. Each operation makes the simplest gate that will do, or none, so that phrasings meet.

A function of one variable is a form again. A threshold that any one term can cross is a conjunction. A threshold times
the total that it is on is a ramp. This is flattening, as in Nethercote and others (2007), "MiniZinc: towards a standard
CP modelling language".
"""

from __future__ import annotations

from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, expand, run_starts, spans, starts_of, totals
from pdecm.compiler.ir.operators import slack
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.terms.cells import Cells, cell_counts, on_one_variable
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.forms import Case, Forms, by_first
from pdecm.runtime.terms.gates import Kind, function_bounds, function_value
from pdecm.runtime.terms.logic import at_least_value, multiplied_out

FEW_CELLS = 64  # of a polynomial that is worth tabulating
_FEW_PRODUCTS = 64  # of entries, into which two sums are multiplied out
_LONG = 32  # entries of a form whose bounds are worth a column
_DECIMAL_PLACES = 6
_ALIKE = 1e-13  # the relative difference of amounts that are in proportion


class Algebra:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit

    def function(self, kind: Kind, forms: Forms, parameter: Floats | float = 0.0) -> Forms:
        """Of a kind with one operand, which must be in its domain."""
        if kind is Kind.LINEAR:
            return forms
        if kind is Kind.STEP:
            return self.step(forms)
        if kind is Kind.RAMP:
            return self.ramp(forms)
        cases = [(on_one_variable(self.circuit, forms), partial(self._tabulated, kind))]
        return by_first(cases, partial(self._gate, kind), forms, np.broadcast_to(parameter, len(forms)))

    def step(self, forms: Forms) -> Forms:
        """Whether each is above 0, by more than the rounding that a comparison forgives."""
        finest = np.nan_to_num(forms.least(np.abs(forms.amount)), posinf=0)
        forms = forms - slack(np.where(forms.constant == 0, finest, forms.constant))
        lower, upper = self.circuit.bounds(forms)
        least, most = self._whole_ends(forms)
        cases: list[Case] = [
            (lower > 0, lambda own: Forms.constants(np.ones(len(own)))),
            (upper <= 0, lambda own: Forms.constants(np.zeros(len(own)))),
            (on_one_variable(self.circuit, forms), partial(self._tabulated, Kind.STEP)),
            (least + finest > 0, lambda own: at_least_value(self.circuit, own).complement),
            (most - finest <= 0, lambda own: at_least_value(self.circuit, -own)),
        ]
        return by_first(cases, self._threshold, forms)

    def is_zero(self, forms: Forms) -> Forms:
        sides = Forms.stack([self.step(forms), self.step(-forms)])
        return self.any_of(sides, np.tile(np.arange(len(forms)), 2), len(forms)).complement

    def ramp(self, forms: Forms) -> Forms:
        circuit = self.circuit
        finest = forms.least(np.abs(forms.amount))
        lower, upper = circuit.bounds(forms)
        least, most = self._whole_ends(forms)
        cases: list[Case] = [
            (lower >= 0, lambda own: own),
            (upper <= 0, lambda own: own * 0.0),
            (on_one_variable(circuit, forms), partial(self._tabulated, Kind.RAMP)),
            (most - finest <= 0, lambda own: at_least_value(circuit, -own) * self._whole_ends(own)[1]),
            (least + finest >= 0, lambda own: own - at_least_value(circuit, own) * self._whole_ends(own)[0]),
            # With one gate for both sides of a kink, only their net bend is left.
            (circuit.has_gate(Kind.RAMP, -forms), lambda own: own + self._gate(Kind.RAMP, -own)),
        ]
        return by_first(cases, partial(self._gate, Kind.RAMP), forms)

    def larger(self, first: Forms, second: Forms) -> Forms:
        """A ramp from the shorter of the two, which keeps the bounds of a clipped total tight."""

        def ramped(longer: Forms, shorter: Forms) -> Forms:
            return shorter + self.ramp(longer - shorter)

        return by_first([(first.lengths < second.lengths, lambda a, b: ramped(b, a))], ramped, first, second)

    def maximum(self, forms: Forms, owners: Ints, count: int) -> Forms:
        """Of each owner's forms. The owners ascend, and each has some."""
        circuit = self.circuit
        lower, upper = circuit.bounds(forms)
        floors = np.maximum.reduceat(lower, run_starts(owners)) if count else lower
        surest = np.flatnonzero(lower == floors[owners])
        kept = upper > floors[owners]
        kept[surest[run_starts(owners[surest])]] = True
        forms = forms[kept]
        upper = upper[kept]
        owners = owners[kept]
        arity = np.bincount(owners, minlength=count)
        starts = starts_of(arity)
        is_whole = circuit.are_whole(forms)
        is_truth = np.bincount(owners, ~is_whole | (lower[kept] != 0) | (upper > 1), count) == 0

        def gate(rule_starts: Ints, rule_arity: Ints, is_of_truths: bool = False) -> Forms:
            owner, own = spans(rule_starts, rule_arity)
            if is_of_truths:
                return self.any_of(forms[own], owner, len(rule_arity))
            firsts = run_starts(owner)
            bounds = floors[owners[rule_starts]], np.maximum.reduceat(upper[own], firsts)
            whole = np.logical_and.reduceat(is_whole[own], firsts)
            return Forms.columns(circuit.gates(Kind.MAXIMUM, forms[own], bounds, whole, arity=rule_arity))

        cases: list[Case] = [
            (arity == 1, lambda own, _: forms[own]),
            (is_truth, partial(gate, is_of_truths=True)),
            (arity == 2, lambda own, _: self.larger(forms[own], forms[own + 1])),
        ]
        return by_first(cases, gate, starts, arity)

    def any_of(self, truths: Forms, owners: Ints, count: int) -> Forms:
        return self.step(self.countable(truths).summed(owners, count))

    def countable(self, truths: Forms) -> Forms:
        """Truth values, in forms whose sum is above 0 as soon as one entry is above its least."""
        is_plain = (truths.lengths < 2) | ((truths.constant == 0) & ~truths.any(truths.amount < 0))

        def as_column(own: Forms) -> Forms:
            return Forms.columns(self.circuit.gates(Kind.LINEAR, own, (np.zeros(len(own)), np.ones(len(own))), True))

        return by_first([(is_plain, lambda own: own)], as_column, truths)

    def within(self, forms: Forms, lower: Floats | float, upper: Floats | float) -> Forms:
        """Forms that are known to lie in these bounds. A long one gets a column, lest bounds widen along a chain."""
        least, most = self.circuit.bounds(forms)
        is_loose = ((least < lower - slack(least)) | (most > upper + slack(most))) & (forms.lengths > 1)
        has_gates = forms.any(~self.circuit.is_monomial[forms.column])

        def as_column(own: Forms, low: Floats, high: Floats) -> Forms:
            return Forms.columns(self.circuit.gates(Kind.LINEAR, own, (low, high), self.circuit.are_whole(own)))

        cases = [(is_loose & (has_gates | (forms.lengths > _LONG)), as_column)]
        return by_first(cases, lambda own, *_: own, forms, np.maximum(least, lower), np.minimum(most, upper))

    def product(self, left: Forms, right: Forms) -> Forms:
        circuit = self.circuit
        few = np.minimum(left.lengths, right.lengths)
        are_binary = ~left.any(~circuit.is_binary(left.column)) & ~right.any(~circuit.is_binary(right.column))
        in_full = partial(multiplied_out, circuit)
        cases: list[Case] = [
            (few == 0, lambda a, b: a.varying * b.constant + b * a.constant),
            (self._is_step_on(left, right), self._ramped),
            (self._is_step_on(right, left), lambda a, b: self._ramped(b, a)),
            (self._are_negated_gates(left, right), lambda a, b: at_least_value(circuit, -(a + b))),
            (are_binary & ((few == 1) | (left.lengths * right.lengths <= _FEW_PRODUCTS)), in_full),
            (((left - right).lengths == 0) & (left.constant == right.constant), self._squared),
        ]
        return by_first(cases, self._product_gate, left, right)

    def products(self, forms: Forms, owners: Ints, count: int) -> Forms:
        """Of each owner's forms, by a balanced tree. The owners ascend."""
        while (place := expand(np.bincount(owners))[1]).any():
            right = np.flatnonzero(place % 2)
            is_left = place % 2 == 0
            pairs = (np.cumsum(is_left) - 1)[right]
            partners = forms[right].summed(pairs, count_left := int(is_left.sum()))
            partners += Forms.constants(np.bincount(pairs, minlength=count_left) == 0)
            forms = self.product(forms[is_left], partners)
            owners = owners[is_left]
        return forms.summed(owners, count) + Forms.constants(np.bincount(owners, minlength=count) == 0)

    def pooled(self, forms: Forms, copies: Floats, kept: Ints | int = -1) -> Forms:
        """Each form summed over the `copies` groundings that it stands for, but for the members of plate `kept`."""
        circuit = self.circuit
        plates = circuit.plate[forms.column]
        is_pooled = (plates >= 0) & (plates != np.broadcast_to(kept, len(forms))[forms.row])
        forms = forms * copies if np.any(copies != 1) else forms
        if not is_pooled.any():
            return forms
        members = circuit.lowering.groups.sizes[plates[is_pooled]].astype(np.float64)
        own = forms.column[is_pooled]
        bounds = members * circuit.lower[own], members * circuit.upper[own]
        column = forms.column.copy()
        column[is_pooled] = circuit.gates(Kind.POOL, Forms.columns(own), bounds, circuit.is_whole[own], members)
        amount = forms.amount.copy()
        amount[is_pooled] /= members
        return Forms.of(forms.row, column, amount, forms.constant)

    def outcomes(self, chances: Forms, sizes: Ints, plates: Ints) -> Forms:
        """For variables with these chances, whether each takes each value. One that is certain needs no literals."""
        circuit = self.circuit
        owner, value = expand(sizes)
        is_drawn = np.bincount(owner, ~circuit.are_whole(chances), len(sizes)) > 0
        firsts = np.zeros(len(sizes), np.int64)
        firsts[is_drawn] = circuit.add_outcomes(chances[is_drawn[owner]], sizes[is_drawn], plates[is_drawn])
        is_never = (chances.lengths == 0) & (chances.constant == 0)
        cases = [(~is_drawn[owner] | is_never, lambda own, _: self.within(own, 0, 1))]
        return by_first(cases, lambda _, literals: self.literal(literals), chances, firsts[owner] + value)

    def literal(self, literals: Ints) -> Forms:
        """Of a variable with two, only the second is ever used."""
        is_first = (self.circuit.size[literals] == 2) & (self.circuit.variable[literals] == literals)
        return Forms(np.arange(len(literals)), literals + is_first, 1.0 - 2 * is_first, is_first.astype(np.float64))

    def tight_bounds(self, forms: Forms) -> tuple[Floats, Floats]:
        """Exact for a short polynomial."""
        lower, upper = (each.copy() for each in self.circuit.bounds(forms))
        if not forms.any(self.circuit.size[forms.column] == 0).any():
            return lower, upper
        if (is_short := cell_counts(self.circuit, forms) <= FEW_CELLS).any():
            lower[is_short], upper[is_short] = Cells(self.circuit, forms[is_short]).bounds()
        return lower, upper

    def _whole_ends(self, forms: Forms) -> tuple[Floats, Floats]:
        """With every entry at its least, and at its most. NaN unless all the columns are whole."""
        base = np.where(forms.any(~self.circuit.is_whole[forms.column]), np.nan, forms.constant)
        least, most = self.circuit.ends(forms)
        return base + totals(forms.row, least, len(forms)), base + totals(forms.row, most, len(forms))

    def _tabulated(self, kind: Kind, forms: Forms, parameter: Floats | float = 0.0) -> Forms:
        cells = Cells(self.circuit, forms)
        values = function_value(kind, cells.values, np.broadcast_to(parameter, len(forms))[cells.form])
        _require_finite(values[cells.is_possible])
        return cells.polynomials(values)

    def _gate(self, kind: Kind, forms: Forms, parameter: Floats | float = 0.0) -> Forms:
        bounds = function_bounds(kind, *self.tight_bounds(forms), parameter)
        _require_finite(np.append(*bounds))
        keeps_whole = (kind is Kind.RAMP) | ((kind is Kind.POWER) & (np.mod(parameter, 1) == 0) & (parameter > 0))
        is_whole = (kind in (Kind.STEP, Kind.FLOOR)) | (keeps_whole & self.circuit.are_whole(forms))
        return Forms.columns(self.circuit.gates(kind, forms, bounds, is_whole, parameter))

    def _threshold(self, forms: Forms) -> Forms:
        """A sum of decimals becomes one of coprime integers, with the step halfway between two of its values."""
        scale = np.full(len(forms), np.nan)
        has_fractions = forms.any(~self.circuit.is_whole[forms.column])
        for places in reversed(range(_DECIMAL_PLACES + 1)):
            scaled = np.abs(forms.amount) * 10**places
            is_off = (np.abs(scaled - scaled.round()) > _ALIKE * scaled) | (scaled * _ALIKE > 0.01)
            scale[~forms.any(is_off) & ~has_fractions] = 10**places

        def on_integers(own: Forms, own_scale: Floats) -> Forms:
            amounts = (own.amount * own_scale[own.row]).round().astype(np.int64)
            starts = run_starts(own.row)
            divisor = np.abs(np.gcd.reduceat(amounts, starts))
            halfway = -np.floor(-own.constant * own_scale / divisor) - 0.5
            sign = np.sign(own.amount[starts])
            rising = Forms(own.row, own.column, amounts / divisor[own.row], halfway) * sign
            return self._gate(Kind.STEP, rising) * sign + (sign < 0).astype(np.float64)

        return by_first([(scale > 0, on_integers)], lambda own, _: self._gate(Kind.STEP, own), forms, scale)

    def _are_negated_gates(self, left: Forms, right: Forms) -> Mask:
        """Whether each pair is two truth values, with `not` on a gate, whose bounds multiplying out would lose."""
        circuit = self.circuit
        found: Mask = (left + right).lengths == 2
        is_negated = np.zeros(len(left), bool)
        for side in left, right:
            is_truth = circuit.is_binary(side.column) & (side.amount == 1 - 2 * side.constant[side.row])
            found &= (side.lengths == 1) & side.any(is_truth & (np.abs(side.amount) == 1))
            is_negated |= side.any(
                (side.amount < 0) & circuit.is_random[side.column] & ~circuit.is_monomial[side.column]
            )
        return found & is_negated

    def _is_step_on(self, switches: Forms, forms: Forms) -> Mask:
        """Whether each switch has one entry, a step whose operand's entries are in proportion to the form's."""
        found: Mask = (switches.lengths == 1) & switches.any(self.circuit.kind[switches.column] == Kind.STEP)
        found &= forms.lengths > 0
        if found.any():
            operands = self.circuit.operand(switches[found].column)
            own = forms[found]
            rest = own - operands * _proportion(own, operands)
            found[found] = ~rest.any(np.abs(rest.amount) > _ALIKE * own.least(np.abs(own.amount))[rest.row])
        return found

    def _ramped(self, switches: Forms, forms: Forms) -> Forms:
        operands = self.circuit.operand(switches.column)
        slopes = _proportion(forms, operands)
        jumps = forms.constant - slopes * operands.constant
        # Between the step and the nearest values of a whole operand, the kink may stand wherever it leaves no jump.
        leeway = np.where(self.circuit.are_whole(operands + 0.5), 0.5, 0) + 2 * slack(operands.constant)
        is_smooth = np.abs(jumps / slopes) <= leeway * (1 + _ALIKE)
        kinked = forms.varying * (1 / slopes) + np.where(is_smooth, forms.constant / slopes, operands.constant)
        above = self.ramp(kinked) * slopes + Forms.columns(switches.column) * np.where(is_smooth, 0, jumps)
        return above * switches.amount + forms * switches.constant

    def _squared(self, forms: Forms, _: Forms) -> Forms:
        return self.function(Kind.POWER, forms, 2.0)

    def _product_gate(self, left: Forms, right: Forms) -> Forms:
        corners = [a * b for a in self.tight_bounds(left) for b in self.tight_bounds(right)]
        bounds = np.minimum.reduce(corners), np.maximum.reduce(corners)
        _require_finite(np.append(*bounds))
        pairs = Forms.stack([left, right])[np.arange(2 * len(left)).reshape(2, -1).T.ravel()]
        is_whole = self.circuit.are_whole(left) & self.circuit.are_whole(right)
        return Forms.columns(self.circuit.gates(Kind.PRODUCT, pairs, bounds, is_whole, arity=2))


def _proportion(forms: Forms, others: Forms) -> Floats:
    """Of their first entries."""
    return forms.amount[run_starts(forms.row)] / others.amount[run_starts(others.row)]


def _require_finite(values: Floats) -> None:
    if not np.isfinite(values).all():
        message = "a function of a total may be undefined, or too large for a number"
        raise LimitError.at(None, message, "keep the total within the function's domain, as by `max(1, ...)`")
