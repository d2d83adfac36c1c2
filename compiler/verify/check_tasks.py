"""Errors in restrictions and tasks, found without solving anything."""

from contextlib import suppress

from pdecm.compiler.ir.model import Finds, Query, Require, Sampling, Sites, Statement
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Apply, Term
from pdecm.compiler.ir.walk import children, has_measure
from pdecm.compiler.lifting.grounding import is_simple
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.errors import collected, raise_all
from pdecm.compiler.verify.sites import site_facts
from pdecm.compiler.verify.soundness import is_sound, require_sound_measures
from pdecm.grammar.diagnostics import Diagnostic, LimitError


def check_in_full(lowering: Lowering) -> None:
    """`run` meets these errors when it comes to the task; `check` must look for them."""
    model = lowering.model
    errors = list[Diagnostic]()
    unread = model.requires
    with collected(errors), suppress(LimitError):
        unread = tuple(lowering.restrictions.uncertain)  # a linear one is read without listing its totals
    surveyed = [each for task in model.tasks if isinstance(task, Sampling) for each in task.statements]
    queries = [task for task in model.tasks if isinstance(task, Query) and not all(map(is_simple, terms_of(task)))]
    for statement in (*unread, *queries, *surveyed):
        with collected(errors), suppress(LimitError):
            _evaluate(lowering.split_for([statement]), statement)
    raise_all(errors)


def _evaluate(lowering: Lowering, statement: Statement) -> None:
    terms: list[Term] = []
    if isinstance(statement, Sites):
        site_facts(lowering, statement)
    elif isinstance(statement, Require) and (has_measure(statement.condition) or not is_sound(lowering, statement)):
        terms = [statement.condition]
    elif isinstance(statement, Finds):
        terms = [statement.value]
    elif isinstance(statement, Query):
        terms = [target.term for target in statement.targets]
    for term in terms:
        if has_measure(term):
            require_sound_measures(lowering, term, lowering.rows(statement, *terms))
            continue
        # A comparison cannot fail, and a sum fails only in a term, so neither is listed.
        is_comparison = isinstance(term, Apply) and term.op in ("==", "!=", "<", "<=", ">", ">=")
        for side in children(term) if is_comparison else (term,):
            list(lowering.summands(side, lowering.rows(statement, *terms), statement.span))
