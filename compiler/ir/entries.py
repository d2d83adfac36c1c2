"""The entries of a `prob`: what its table's rows and the branches of its `if`s end in.

A named distribution is an `Apply` of its family to the child, the ends of its range, and the arguments. A softmax is
one of `softmax` to the child's own score and all the scores. `ln FAMILY` has no ends, and `ln softmax` is as `softmax`.
"""

from collections.abc import Callable, Iterator
from typing import TypeGuard

from msgspec.structs import replace

from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.terms import Apply, Cases, Const, TableTerm, Term

ROUNDING = 1e-12  # by which a probability may pass 0 or 1
LIST_TOLERANCE = 1e-3 + ROUNDING  # by which the sum of a list may miss 1


def is_named(term: Term) -> TypeGuard[Apply]:
    return isinstance(term, Apply) and (term.op in FAMILIES or term.op == "softmax")


def entries(prob: Prob) -> Iterator[Term]:
    pending = [prob.value]
    while pending:
        if parts := _alternatives(term := pending.pop()):
            pending += reversed(parts)
        else:
            yield term


def with_entries(prob: Prob, change: Callable[[Term], Term]) -> Term:
    """Its value, with each entry changed."""

    def changed(term: Term) -> Term:
        if not (parts := tuple(map(changed, _alternatives(term)))):
            return change(term)
        return replace(term, branches=parts) if isinstance(term, Cases) else replace(term, entries=parts)

    return changed(prob.value)


def has_named(prob: Prob) -> bool:
    return _holds_named(prob.value)


def as_observed(prob: Prob) -> tuple[Term, Term]:
    """A factor and a logarithm: an observed value's probability is the first times exp of the second.

    The second has the named distributions, under which a value at an end of the range takes nothing from beyond it.
    """

    def logarithm(entry: Term) -> Term:
        if not is_named(entry):
            return Const(0.0)
        operands = entry.operands if entry.op == "softmax" else (entry.operands[0], *entry.operands[3:])
        return Apply(f"ln {entry.op}", operands, entry.span)

    return with_entries(prob, lambda entry: Const(1.0) if is_named(entry) else entry), with_entries(prob, logarithm)


def is_written(prob: Prob, entry: Term) -> bool:
    """Whether it is a list as written, which has yet to be checked and rescaled."""
    is_certain = isinstance(entry, Apply) and entry.op == "==" and entry.operands[0] == prob.child
    return not (is_certain or is_named(entry) or entry == Const(1 / prob.child.variable.range.size))


def _alternatives(term: Term) -> tuple[Term, ...]:
    """An `if` or a table with no named distribution in it counts as one entry."""
    if isinstance(term, Cases) and any(map(_holds_named, term.branches)):
        return term.branches
    if isinstance(term, TableTerm) and any(map(_holds_named, term.entries)):
        return term.entries
    return ()


def _holds_named(term: Term) -> bool:
    parts = term.branches if isinstance(term, Cases) else term.entries if isinstance(term, TableTerm) else ()
    return is_named(term) or any(map(_holds_named, parts))
