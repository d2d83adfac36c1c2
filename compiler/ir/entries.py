"""The entries of a `prob`: what its table's rows and the branches of its `if`s end in.

A named distribution is an `Apply` of its family to the child, the ends of its range, and the arguments. A softmax is
one of `softmax` to the child's own score and all the scores. `ln FAMILY` has no ends, and `ln softmax` is as `softmax`.
"""

from collections.abc import Callable, Iterator
from typing import TypeGuard

from msgspec.structs import replace

from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.terms import Apply, Atom, Cases, Const, Logvar, TableTerm, Term
from pdecm.compiler.ir.walk import substitute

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


def as_observed(prob: Prob) -> tuple[Prob | None, Term, Term]:
    """An observed value's probability: that under a `prob` of lists, times a factor, times exp of a logarithm.

    Only lists need a table over the range, to be checked and rescaled. The logarithm has the named distributions, under
    which a value at an end of the range takes nothing from beyond it.
    """

    def logarithm(entry: Term) -> Term:
        if not is_named(entry):
            return Const(0.0)
        operands = entry.operands if entry.op == "softmax" else (entry.operands[0], *entry.operands[3:])
        return Apply(f"ln {entry.op}", operands, entry.span)

    logs = with_entries(prob, logarithm)
    if not has_lists(prob):
        return None, with_entries(prob, lambda entry: Const(1.0) if is_named(entry) else entry), logs
    size = float(prob.child.variable.range.size)
    lists = replace(prob, value=with_entries(prob, lambda entry: Const(1 / size) if is_named(entry) else entry))
    return lists, with_entries(prob, lambda entry: Const(size if is_named(entry) else 1.0)), logs


def has_lists(prob: Prob) -> bool:
    """Whether some entry is a list as written, which has yet to be checked and rescaled."""
    even = Const(1 / prob.child.variable.range.size)
    return not all(is_named(each) or each == even or certain_value(each, prob.child) for each in entries(prob))


def certain_value(value: Term, child: Atom) -> Term | None:
    """What the child is, if its `prob` names one value."""
    match value:
        case Apply(op="==", operands=(first, certain)) if first == child:
            return certain
        case TableTerm() if child not in value.args:
            values = [each for entry in value.entries if (each := certain_value(entry, child))]
            return replace(value, entries=tuple(values)) if len(values) == len(value.entries) else None
    return None


def covers_all(prob: Prob) -> bool:
    """Whether its child is a PRV that exists everywhere, and it has just one grounding for each of the PRV's."""
    args = prob.child.args
    is_plain = len(args) == len(prob.logvars) and all(logvar in args for logvar in prob.logvars)
    return is_plain and prob.where is None and prob.child.variable.where is None


def at_atom(term: Term, prob: Prob, atom: Atom) -> Term:
    """A part of the `prob`, in the grounding whose child is this atom."""
    pairs = zip(prob.child.args, atom.args, strict=True)
    return substitute(term, {own: arg for own, arg in pairs if isinstance(own, Logvar)})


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
