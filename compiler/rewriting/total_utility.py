"""U, the sum of all ground utilities, as one term."""

from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.terms import Apply, Const, Term
from pdecm.compiler.ir.walk import has_measure
from pdecm.compiler.rewriting.fusing import Addend, guards_of, sums_by_domain
from pdecm.grammar.diagnostics import Span


def total_utility(model: Model, span: Span) -> Term:
    if not any(has_measure(utility.value) for utility in model.utilities):
        return random_utility(model, span)
    return Apply("+", (random_utility(model, span), sure_utility(model, span)), span)


def random_utility(model: Model, span: Span) -> Term:
    """All but the terms with `expected` or `cvar`."""
    return _total(model, span, is_measured=False)


def sure_utility(model: Model, span: Span) -> Term:
    """The terms with `expected` or `cvar`, which are the same in every world."""
    return _total(model, span, is_measured=True)


def _total(model: Model, span: Span, is_measured: bool) -> Term:
    addends: list[Addend] = []
    for utility in model.utilities:
        for piece in (each for each in pieces(utility.value) if has_measure(each.term) == is_measured):
            logvars = (*utility.logvars, *(logvar for level in piece.levels for logvar in level.bound))
            guards = guards_of(utility.where, utility.value, span)
            guards += [guard for level in piece.levels for guard in guards_of(level.where, level.body, span)]
            addends.append((logvars, guards, piece.term))
    return Apply("+", (Const(0), Const(0), *sums_by_domain(addends, span)), span)
