"""By the linearity of expectation, `expected` can be left out of a sum whose mean is taken anyway."""

from collections.abc import Iterable

from msgspec.structs import replace

from pdecm.compiler.ir.model import Utility
from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Measure, Term
from pdecm.compiler.ir.walk import has_measure


def without_expected(term: Term) -> Term:
    """A term with the same mean under every plan, and without each `expected` in which this one is linear.

    The checker has made sure that whatever multiplies a measure is the same in every world.
    """
    if not has_measure(term):
        return term
    match term:
        case Measure(function="expected"):
            return term.body
        case Apply() if _is_linear_in_measures(term):
            return replace(term, operands=tuple(map(without_expected, term.operands)))
        case Cases() if not any(map(has_measure, term.conditions)):
            return replace(term, branches=tuple(map(without_expected, term.branches)))
        case Aggregate(function="sum"):
            return replace(term, body=without_expected(term.body))
    return term


def is_plain_mean(term: Term) -> bool:
    """Whether its mean is that of a term without measures."""
    return not has_measure(without_expected(term))


def plain_utilities(utilities: Iterable[Utility]) -> list[Utility]:
    """Those that have tables."""
    return [utility for utility in utilities if is_plain_mean(utility.value)]


def _is_linear_in_measures(term: Apply) -> bool:
    if term.op == "*":
        return sum(map(has_measure, term.operands)) == 1
    return term.op in ("+", "-", "neg") or (term.op == "/" and not has_measure(term.operands[1]))
