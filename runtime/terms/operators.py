"""The language's operators and functions, on forms."""

from functools import reduce

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.operators import slack
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.forms import Forms, by_first
from pdecm.runtime.terms.gates import Kind

_FUNCTIONS = {"exp": Kind.EXP, "sigmoid": Kind.SIGMOID}
_UNDERFLOW = 750  # e to minus this is 0

TABULATED = frozenset(["sin", "cos", "arcsin", *FAMILIES])  # no gate stands for them


class Operators:
    """Where an operand may be outside an operator's domain, as under a guard, it is moved inside."""

    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra

    def apply(self, op: str, operands: list[Forms]) -> Forms:
        """Not the logical ones, which leave some operands unread."""
        algebra = self._algebra
        first, last = operands[0], operands[-1]
        match op:
            case "+":
                return Forms.stack(operands).summed(np.tile(np.arange(len(first)), len(operands)), len(first))
            case "-":
                return first - last
            case "neg":
                return -first
            case "not":
                return first.complement
            case "*":
                return reduce(algebra.product, operands)
            case "/":
                return algebra.product(first, self._power(last, np.full(len(last), -1.0)))
            case "%":
                return first - algebra.product(last, self._floor(self.apply("/", operands)))
            case "^":
                cases = [(last.lengths == 0, lambda base, exponent: self._power(base, exponent.constant))]
                return by_first(cases, self._exponential, first, last)
            case ">" | "<":
                return algebra.step(first - last if op == ">" else last - first)
            case "<=" | ">=":
                return algebra.step(first - last if op == "<=" else last - first).complement
            case "==":
                return algebra.is_zero(first - last)
            case "!=":
                return algebra.is_zero(first - last).complement
            case "in":
                return self.any_of([algebra.is_zero(first - member) for member in operands[1:]], len(first))
            case "between":
                outside = [algebra.step(operands[1] - first), algebra.step(first - last)]
                return self.any_of([*outside, algebra.step(first - self._floor(first))], len(first)).complement
            case "whole":
                return first
            case "abs":
                return algebra.ramp(first) + algebra.ramp(-first)
            case "floor":
                return self._floor(first)
            case "ceil":
                return -self._floor(-first)
            case "sqrt":
                return self._power(first, np.full(len(first), 0.5))
            case "log":
                return algebra.function(Kind.LOG, self._positive(first))
            case "max":
                owners, place = np.divmod(np.arange(len(first) * len(operands)), len(operands))
                return algebra.maximum(Forms.stack(operands)[place * len(first) + owners], owners, len(first))
            case "min":
                return -self.apply("max", [-each for each in operands])
            case "softmax":
                total = self.apply("+", [self.apply("exp", [score - first]) for score in operands[1:]])
                return self._power(algebra.within(total, 1, np.inf), np.full(len(first), -1.0))
        if op not in _FUNCTIONS:
            raise LimitError.at(None, f"no kind of term stands for `{op}` of a total or of a long integer")
        return algebra.function(_FUNCTIONS[op], first)

    def product(self, zeros: Forms, negatives: Forms, logarithms: Forms) -> Forms:
        """A `prod`, from how many terms are 0 and are negative, and the sum of ln of the others' sizes.

        A zero that chance decides joins the exponent, so that the mean of a product of independent terms still factors.
        """
        algebra = self._algebra
        is_random = zeros.any(algebra.circuit.is_random[zeros.column])
        depth = np.maximum(algebra.circuit.bounds(logarithms)[1], 0) + _UNDERFLOW
        sizes = algebra.function(Kind.EXP, logarithms - zeros * (depth * is_random))
        found = algebra.product(algebra.step(zeros * (~is_random).astype(np.float64)).complement, sizes)
        if not len(negatives.row):
            return found * (1 - 2 * (negatives.constant % 2))
        return algebra.product(found, (negatives * 2.0 - self._floor(negatives * 0.5) * 4.0).complement)

    def any_of(self, truths: list[Forms], count: int) -> Forms:
        return self._algebra.any_of(Forms.stack(truths), np.tile(np.arange(count), len(truths)), count)

    def _floor(self, forms: Forms) -> Forms:
        def rounded(own: Forms) -> Forms:
            sizes = np.maximum(*map(np.abs, self._algebra.circuit.bounds(own)))
            return self._algebra.function(Kind.FLOOR, own + slack(sizes))

        return by_first([(self._algebra.circuit.are_whole(forms), lambda own: own)], rounded, forms)

    def _power(self, bases: Forms, exponents: Floats) -> Forms:
        algebra = self._algebra

        def power(own: Forms, to: Floats) -> Forms:
            return algebra.function(Kind.POWER, own, to)

        def root(own: Forms, to: Floats) -> Forms:
            return power(algebra.ramp(own), to)

        def inverse(own: Forms, to: Floats) -> Forms:
            return by_first(
                [(algebra.tight_bounds(own)[1] < 0, power)], lambda b, e: power(self._positive(b), e), own, to
            )

        cases = [
            (exponents == 0, lambda own, _: Forms.constants(np.ones(len(own)))),
            (exponents == 1, lambda own, _: own),
            (exponents < 0, inverse),
            (exponents % 1 != 0, root),
        ]
        return by_first(cases, power, bases, exponents)

    def _exponential(self, bases: Forms, exponents: Forms) -> Forms:
        algebra = self._algebra

        def of_zero(_: Forms, own: Forms) -> Forms:
            return algebra.step(own).complement

        def of_positive(own: Forms, to: Forms) -> Forms:
            if np.any(algebra.tight_bounds(own)[0] <= 0):
                raise _no_form("a power whose base may not be positive")
            return algebra.function(Kind.EXP, algebra.product(algebra.function(Kind.LOG, own), to))

        return by_first([((bases.lengths == 0) & (bases.constant == 0), of_zero)], of_positive, bases, exponents)

    def _positive(self, forms: Forms) -> Forms:
        """A total of things that are never negative, where 0 is a fault, becomes the least that it can be otherwise."""
        algebra = self._algebra

        def raised(own: Forms) -> Forms:
            least, _ = algebra.circuit.ends(own)
            is_plain = ~own.any(~algebra.circuit.is_whole[own.column] | (least != 0)) & (own.constant == 0)
            is_whole = algebra.circuit.are_whole(own) & (algebra.tight_bounds(own)[0] == 0)
            if not np.all(is_plain | is_whole):
                raise _no_form("a logarithm or a divisor that may not be positive")
            return algebra.larger(own, Forms.constants(np.minimum(own.least(np.abs(own.amount)), 1)))

        return by_first([(algebra.tight_bounds(forms)[0] > 0, lambda own: own)], raised, forms)


def _no_form(what: str) -> LimitError:
    return LimitError.at(None, f"no kind of term stands for {what}", "keep it above 0, as by `max(1, ...)`")
