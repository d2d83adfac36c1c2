"""Show that a statement has a value in every world, without the tables of its totals."""

import math

import numpy as np

from pdecm.compiler.ir.entries import is_named
from pdecm.compiler.ir.model import Prob, Require, Utility
from pdecm.compiler.ir.operators import at_most
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import (
    Apply,
    Atom,
    Cases,
    Const,
    Logvar,
    Lookup,
    Named,
    Slot,
    TableTerm,
    Term,
)
from pdecm.compiler.ir.walk import (
    children,
    has_measure,
    reads_slot,
)
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.intervals import IntervalWalk
from pdecm.compiler.verify.measures import checked_levels, grounded_measures

_LARGEST = 1e290  # of a statement's total


def require_sound(lowering: Lowering, statement: Prob | Utility | Require) -> None:
    """For a method that makes no tables: raises the statement's errors, or LimitError if it takes tables to tell.

    A branch that plans or worlds choose is taken to have a value, and the caller must add up a list of probabilities.
    """
    term = statement.condition if isinstance(statement, Require) else statement.value
    if has_measure(term):
        require_sound_measures(lowering, term, lowering.rows(statement, term))
        return
    if is_sound(lowering, statement, is_lenient=True):
        return
    if isinstance(statement, Require):
        list(lowering.summands(statement.condition, lowering.rows(statement, statement.condition), statement.span))
    else:
        lowering.factors(statement)


def require_sound_measures(lowering: Lowering, term: Term, rows: Rows) -> None:
    """Raises the errors within the term's measures. Whether the arithmetic on them has a value depends on the plan."""
    for measure, own in grounded_measures(lowering.grounder, term, rows):
        checked_levels(lowering.grounder, measure, own)
        if IntervalWalk(lowering.grounder, trusts_branches=True).interval(measure.body, own).is_in_doubt.any():
            list(lowering.summands(measure.body, own, measure.span))


def is_sound(lowering: Lowering, statement: Prob | Utility | Require, is_lenient: bool = False) -> bool:
    """False where only tables can tell."""
    term = statement.condition if isinstance(statement, Require) else statement.value
    rows = (
        lowering.rows(statement, statement.child, term)
        if isinstance(statement, Prob)
        else lowering.rows(statement, term)
    )
    if not len(rows):
        return True
    found = IntervalWalk(lowering.grounder, is_lenient).interval(term, rows)
    if not isinstance(statement, Prob):
        with np.errstate(over="ignore"):
            return bool(np.sum(np.maximum(-found.lower, found.upper) * rows.counts) < _LARGEST)
    is_list = statement.child.variable.range.kind != "truth" and not _sums_to_one(term, statement.child)
    if is_list and not is_lenient:
        return False
    return bool(np.all(at_most(1 - found.lower, np.ones(())) & at_most(found.upper, np.ones(()))))


def is_logistic(prob: Prob) -> bool:
    """Whether it is the sigmoid of sums and products of params and complete data, and so a probability in any row."""
    value = prob.value
    is_sigmoid = isinstance(value, Apply) and value.op == "sigmoid" and prob.child.variable.range.kind == "truth"
    return is_sigmoid and reads_slot(value) and _size(children(value)[0]) < _LARGEST


def _size(term: Term) -> float:
    """A bound on its absolute value in all groundings at once; infinite or NaN if there is doubt."""
    match term:
        case Const():
            return abs(term.value)
        case Slot(args=()):
            return float(np.abs(term.parameter.values).max())
        case Lookup(args=(Logvar() as logvar,), facts=facts) if (
            facts.keys is None and facts.domains[0] is logvar.domain
        ):
            return float(np.maximum(facts.values.max(initial=0), -facts.values.min(initial=0)))
        case Named(range=None) if all(isinstance(arg, Logvar) for arg in term.args):
            return _size(term.body)
        case Apply(op="+" | "-" | "neg"):
            return sum(map(_size, term.operands))
        case Apply(op="*"):
            return math.prod(map(_size, term.operands))
    return math.inf


def _sums_to_one(term: Term, child: Atom) -> bool:
    if isinstance(term, TableTerm | Cases) and child not in children(term):
        return all(_sums_to_one(each, child) for each in (term.branches if isinstance(term, Cases) else term.entries))
    return is_named(term) or (isinstance(term, Apply) and term.op == "==" and term.operands[0] == child)
