"""An uncertain or chosen value in the place of a logvar: in a `let`, in computed data, or in `[... for S]`."""

import numpy as np

from pdecm.common import limits
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Const, Logvar, Lookup, Named, Slot, TableTerm, Term
from pdecm.compiler.ir.walk import children, free_logvars, rebuild, substitute, subterms
from pdecm.grammar.diagnostics import LimitError, Span


def at_value(term: Term, logvar: Logvar, value: Term, span: Span, is_child: bool = False) -> Term:
    """The term where the logvar has that value. Only a part whose groundings depend on it is written out for each.

    So is any aggregate, if the value is a `prob`'s child: a total that read the child would be its own cause.
    """
    if term is logvar:
        return value
    if logvar not in free_logvars(term):
        return term
    if isinstance(term, Atom | Aggregate) and (is_child or any(_picks_groundings(p, logvar) for p in subterms(term))):
        domain = logvar.domain
        entries = for_each(term, logvar, domain.values().tolist(), span)
        return TableTerm((value,), (domain,), np.arange(domain.size), entries, span)
    return rebuild(term, [at_value(child, logvar, value, span, is_child) for child in children(term)])


def for_each(term: Term, logvar: Logvar, values: list[float], span: Span) -> tuple[Term, ...]:
    if len(values) * sum(1 for _ in subterms(term)) > limits.COPIED_PARTS:
        message = f"written out for each {logvar.name}, this has more than {limits.COPIED_PARTS:,} parts"
        raise LimitError.at(span, message, "read the numbers from a file, or use a smaller domain")
    return tuple([substitute(term, {logvar: Const(value)}) for value in values])


def _picks_groundings(term: Term, logvar: Logvar) -> bool:
    if isinstance(term, Atom):
        return logvar in free_logvars(term)
    if isinstance(term, Aggregate):
        return logvar in free_logvars(term.where)
    if isinstance(term, Lookup | Named | Slot):  # an offset past the end drops its term
        return logvar in free_logvars(*(arg for arg in term.args if isinstance(arg, Apply)))
    return False
