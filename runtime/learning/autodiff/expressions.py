"""A term as operations on arrays that are affine in the parameters. What reads no slot is evaluated here, once."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.ir import operators
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.terms import Apply, Cases, Const, Exists, Lookup, Named, Slot, TableTerm, Term
from pdecm.compiler.ir.walk import children, reads_slot, rebuild
from pdecm.runtime.learning.autodiff.affine import Affine, Reading
from pdecm.runtime.learning.autodiff.slopes import SLOPES, STEPPED, Slope
from pdecm.runtime.learning.layout import Layout


class Operation(Struct, frozen=True, eq=False):
    name: str
    operands: tuple["Expression", ...]
    function: Callable[[list[Floats]], Floats]
    slope: Slope | None  # None where it is a step function
    sums_last_cells: bool = False  # its result has length 1 on the axis before the rows


Expression = Affine | Operation


def fixed(values: Any) -> Affine:
    return Affine(np.asarray(values, np.float64))


def fixed_values(expression: Expression) -> Floats | None:
    """None if it depends on the parameters."""
    return expression.offset if isinstance(expression, Affine) and not expression.readings else None


def operation(
    name: str,
    operands: Sequence[Expression],
    function: Callable[[list[Floats]], Floats],
    slope: Slope | None,
    sums_last_cells: bool = False,
) -> Expression:
    known = [values for operand in operands if (values := fixed_values(operand)) is not None]
    if len(known) < len(operands):
        return Operation(name, tuple(operands), function, slope, sums_last_cells)
    with np.errstate(all="ignore"):
        return fixed(function(known))


def applied(op: str, *operands: Expression) -> Expression:
    """An operator of the language. What is affine stays so."""
    if any(fixed_values(operand) is None for operand in operands):
        affine = [operand for operand in operands if isinstance(operand, Affine)]
        others = [operand for operand in operands if not isinstance(operand, Affine)]
        match op:
            case "neg":
                return applied("*", fixed(-1), operands[0])
            case "-":
                return applied("+", operands[0], applied("neg", operands[1]))
            case "/" if (divisor := fixed_values(operands[1])) is not None:
                return applied("*", operands[0], fixed(1 / divisor))
            case "+" if affine:
                operands = (reduce(Affine.plus, affine), *others)
            case "*" if known := [each.offset for each in affine if not each.readings]:
                factor = reduce(np.multiply, known)
                varying = [each for each in affine if each.readings]
                operands = (varying[0].times(factor) if varying else fixed(factor), *varying[1:], *others)
        if op in ("+", "*") and len(operands) == 1:
            return operands[0]
    return operation(op, operands, partial(operators.apply, op), None if op in STEPPED else SLOPES[op])


def chosen(condition: Expression, then: Expression, otherwise: Expression) -> Expression:
    if (holds := fixed_values(condition)) is not None and not np.isnan(holds).any():
        if holds.all() or not holds.any():
            return then if holds.all() else otherwise
        if isinstance(then, Affine) and isinstance(otherwise, Affine):
            return then.only(holds != 0).plus(otherwise.only(holds == 0))
    return operation("if", (condition, then, otherwise), _choose, _choice_slope)


def _choose(operands: list[Floats]) -> Floats:
    holds, then, otherwise = operands
    result = np.where(holds == 0, otherwise, then)
    return np.where(undefined, np.nan, result) if (undefined := np.isnan(holds)).any() else result


def _choice_slope(place: int, operands: Sequence[Floats], result: Floats) -> Any:
    return (operands[0] == 0) == (place == 2) if place else 0.0


def expression_of(term: Term, scope: Scope, layout: Layout) -> Expression:
    """The term has no slot inside an aggregate."""
    with np.errstate(all="ignore"):
        return _Translator(scope, layout).read(term)


class _Translator:
    def __init__(self, scope: Scope, layout: Layout) -> None:
        self._scope = scope
        self._layout = layout
        self._done: dict[int, tuple[Expression, Term]] = {}  # the terms keep their ids alive

    def read(self, term: Term) -> Expression:
        if id(term) not in self._done:
            self._done[id(term)] = self._translated(term), term
        return self._done[id(term)][0]

    def _translated(self, term: Term) -> Expression:
        if not reads_slot(term):
            return fixed(compute(term, self._scope))
        match term:
            case Slot():
                return self._slot(term)
            case Apply():
                return applied(term.op, *map(self.read, term.operands))
            case Named():
                return self.read(term.body) if term.range is None else self._stepped(term)
            case Lookup():
                return self._stepped(term)
            case Cases():
                has_default = len(term.branches) > len(term.conditions)
                result = self.read(term.branches[-1]) if has_default else fixed(np.nan)
                for condition, branch in reversed(list(zip(term.conditions, term.branches, strict=False))):
                    result = chosen(self.read(condition), self.read(branch), result)
                return result
            case TableTerm():
                return self._table(term)
        raise TypeError(f"{term} has no derivative")

    def _stepped(self, term: Term) -> Expression:
        """A term that changes only by steps, by the evaluator itself."""
        if not reads_slot(term):
            return self.read(term)
        parts = children(term)
        holes = {number: Exists(Const(number)) for number, part in enumerate(parts) if not isinstance(part, Const)}
        hollow = rebuild(term, [holes.get(number, part) for number, part in enumerate(parts)])

        def function(operands: list[Floats]) -> Floats:
            filled: dict[Term, Floats] = dict(zip(holes.values(), operands, strict=True))
            return compute(hollow, Scope({}, filled.__getitem__))

        return operation("step", [self.read(parts[number]) for number in holes], function, None)

    def _slot(self, term: Slot) -> Expression:
        parameter = term.parameter
        own = self._layout.places[parameter.name]
        numbers = np.arange(own.start, own.stop, dtype=np.float64).reshape(1, *parameter.values.shape[1:])
        finder = replace(term, parameter=replace(parameter, values=numbers), draw=Const(0.0))
        if not any(map(reads_slot, term.args)):
            return _at_places(compute(finder, self._scope))
        place = self._stepped(finder)
        options = range(own.start, own.stop)
        return self._selected(place, fixed(np.nan), {each: _at_places(np.array(float(each))) for each in options})

    def _table(self, term: TableTerm) -> Expression:
        varying = {number: entry for number, entry in enumerate(term.entries) if not isinstance(entry, Const)}
        constants = tuple(Const(0.0) if number in varying else entry for number, entry in enumerate(term.entries))
        entry = self._stepped(replace(term, entries=tuple(map(Const, range(len(term.entries))))))
        rest = self._stepped(replace(term, entries=constants))
        return self._selected(entry, rest, {number: self.read(each) for number, each in varying.items()})

    @staticmethod
    def _selected(key: Expression, rest: Expression, options: dict[int, Expression]) -> Expression:
        for number, option in options.items():
            rest = chosen(applied("==", key, fixed(number)), option, rest)
        return rest


def _at_places(places: Floats) -> Affine:
    """The point's values there; none where the place is NaN."""
    if not (outside := np.isnan(places)).any():
        return Affine(np.zeros(()), [Reading(places.astype(np.int64))])
    reading = Reading(np.where(outside, 0, places).astype(np.int64), (np.asarray(~outside, np.float64),))
    return Affine(np.where(outside, np.nan, 0.0), [reading])
