"""The relaxation of some terms: every gate by its one rule, and what has been learnt from the plans valued so far.

Every feasible plan that has not been excluded is a solution, with its true columns. So the best solution is a bound.
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask
from pdecm.runtime.search.linear import logic, no_goods, piecewise, products
from pdecm.runtime.search.linear.arcs import CURVES
from pdecm.runtime.search.linear.curves import Outer, curves
from pdecm.runtime.search.linear.cvars import hold_above
from pdecm.runtime.search.linear.dependencies import options_below
from pdecm.runtime.search.linear.formulation import Formulation, Sides
from pdecm.runtime.search.linear.narrowing import narrowed
from pdecm.runtime.search.linear.polarity import polarity
from pdecm.runtime.search.planes import branch_floors
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.terms import Gates, Terms

_WRONG = 1e-11  # of a gate's value
_SAME_OPERAND = 1e-4  # of its size: so near, only a tolerance can have put a step on the wrong side


class Relaxation:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.sides = polarity(terms)
        self.has_curves = any(gates.kind in CURVES for gates in terms.gates)
        self.excluded = list[Ints]()
        self._is_read = np.zeros(terms.width, bool)  # by a gate or a row
        self._is_read[np.append(terms.wires()[1], terms.rows.column)] = True
        self._gates = NO_INTS  # each is exact where its first operand is at the point below
        self._points = np.zeros(0)
        self._pins = list[no_goods.Pins]()
        self._floors = {gates.first: list[tuple[Forms, Floats]]() for gates in terms.gates if isinstance(gates, Cvars)}

    def formulate(self, witness: Floats, value: float, bound: float) -> tuple[Formulation, list[Outer]]:
        """For the plans worth between these two. Also returns the arcs that take more tangents.

        The witness is the true columns of any plan.
        """
        model = Formulation(narrowed(self.terms, value, bound) if self.has_curves else self.terms, witness)
        outer = []
        for gates in self.terms.gates:
            if isinstance(gates, Gates):
                outer += self._relax(model, gates)
            elif isinstance(gates, Cvars) and (is_held := self._are_held(gates)).any():
                hold_above(model, gates, is_held, self._floors[gates.first])
        if self._pins:
            no_goods.pin(model, self._pins, self.sides)
        if self.excluded:
            no_goods.exclude(model, self.excluded)
        return model, outer

    def add_points(self, gates: Ints, at: Floats) -> None:
        self._gates = np.append(self._gates, gates)
        self._points = np.append(self._points, at)

    def touch(self, truth: Floats) -> None:
        """Add the tangents at a plan."""
        for gates in self.terms.gates:
            if isinstance(gates, Gates) and gates.kind in CURVES:
                self.add_points(gates.first + np.arange(len(gates.starts)), gates.operands.at(truth))
            elif isinstance(gates, Cvars):
                self._add_floors(gates, self._are_held(gates), truth)

    def refine(self, relaxed: Floats, truth: Floats) -> None:
        """Make exact, at this plan, the gates whose relaxed values flatter it."""
        terms = self.terms
        error = relaxed[: terms.width] - truth
        is_wrong = np.where(error > 0, self.sides.up, self.sides.down) & (np.abs(error) > _WRONG * np.abs(truth))
        is_pinned = np.zeros(terms.width, bool)
        for gates in terms.gates:
            own = is_wrong[gates.columns]
            if isinstance(gates, Cvars):
                is_held = own & self._are_held(gates) & (error[gates.columns] < 0)
                self._add_floors(gates, is_held, truth)
                is_pinned[gates.columns] = own & (~is_held | gates.any(~gates.are_plain))
            elif not isinstance(gates, Gates):
                is_pinned[gates.columns] = own
            elif gates.kind in (Kind.STEP, Kind.FLOOR):
                is_pinned[gates.columns] = own & _have_true_operands(gates, relaxed, truth)
            elif gates.kind in CURVES or gates.kind is Kind.PRODUCT:
                self.add_points(gates.first + np.flatnonzero(own), gates.operands.at(truth)[gates.starts[own]])
        if len(pinned := np.flatnonzero(is_pinned)):
            owners, options = options_below(terms, pinned)
            self._pins.append(no_goods.Pins(pinned, truth[pinned], owners, options, truth[options].astype(np.int64)))

    def _are_held(self, cvars: Cvars) -> Mask:
        return self.sides.down[cvars.columns] & cvars.have_fixed_weights

    def _add_floors(self, cvars: Cvars, chosen: Mask, truth: Floats) -> None:
        if np.any(is_due := chosen[cvars.owners] & ~cvars.are_plain):
            planes, chances = branch_floors(self.terms, cvars, truth)
            self._floors[cvars.first].append((planes, chances * is_due))

    def _relax(self, model: Formulation, gates: Gates) -> list[Outer]:
        outputs = Forms.columns(gates.first + np.arange(len(gates.starts)))
        operands = gates.operands
        sides = self.sides[gates.columns]
        is_own = (self._gates >= gates.first) & (self._gates < gates.columns.stop)
        owners = self._gates[is_own] - gates.first
        at = self._points[is_own]
        match gates.kind:
            case Kind.CONJUNCTION:
                logic.conjunctions(model, outputs, operands, gates.readers, sides)
            case Kind.MAXIMUM:
                logic.maxima(model, outputs, operands, gates.readers, sides)
            case Kind.FLOOR:
                logic.floors(model, outputs, operands, sides)
            case Kind.LINEAR:
                model.tie(outputs, operands, sides)
            case Kind.STEP | Kind.RAMP:
                self._relax_piecewise(model, gates, outputs, sides)
            case Kind.PRODUCT:
                products.products(model, outputs, operands, sides)
                is_needed = ~products.are_exact(model, operands)[owners]
                owners = owners[is_needed]
                factors = operands[2 * owners], operands[2 * owners + 1]
                products.exact_at(model, outputs[owners], *factors, at[is_needed], sides[owners])
            case _:
                return curves(model, gates, sides, owners, at)
        return []

    def _relax_piecewise(self, model: Formulation, gates: Gates, outputs: Forms, sides: Sides) -> None:
        operands = gates.operands
        varies = operands.lengths > 0
        model.tie(outputs[~varies], Forms.constants(model.witness[gates.columns][~varies]), sides[~varies])
        is_cost = varies & ~self._is_read[gates.columns] & ~sides.up & (gates.kind is Kind.RAMP)
        if is_cost.any():
            piecewise.costly_ramps(model, outputs[is_cost], operands[is_cost])
        if (rest := varies & ~is_cost).any():
            rule = piecewise.steps if gates.kind is Kind.STEP else piecewise.ramps
            rule(model, outputs[rest], operands[rest], sides[rest])


def _have_true_operands(gates: Gates, relaxed: Floats, truth: Floats) -> Mask:
    true = gates.operands.at(truth)
    size = np.abs(true) + np.abs(gates.operands.constant) + 1
    return np.asarray(np.abs(gates.operands.at(relaxed) - true) <= _SAME_OPERAND * size)
