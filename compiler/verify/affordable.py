"""A model that is too large to ground, compiled only as far as its tasks need. Pruning loads on demand."""

import math
from contextlib import suppress

from pdecm.common import limits
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Model, Parfactor, Prob, Utility
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Aggregate, Logvar, Term
from pdecm.compiler.ir.walk import children, free_logvars
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.whole_model import groups_of, verified
from pdecm.grammar.diagnostics import Diagnostic, LimitError

Costly = Prob | Parfactor | Utility
Compiled = tuple[Lowering, tuple[Diagnostic, ...]]


def pruned_if_costly(model: Model, groups: Groups, host: Host) -> Compiled | None:
    """None unless that spares a costly statement."""
    if not (costly := costly_statements(model, groups, host)):
        return None
    from pdecm.compiler.lifting.pruning import only_ancestors

    if (needed := only_ancestors(model, host)) is model:
        return None
    fewer = groups_of(needed, host)
    if len(costly_statements(needed, fewer, host)) >= len(costly):
        return None
    return _with_the_rest(verified(needed, fewer, host), model, costly, host)


def pruned_if_possible(model: Model, host: Host) -> Compiled | None:
    """For a model that is past a limit."""
    from pdecm.compiler.lifting.pruning import only_ancestors

    if (needed := only_ancestors(model, host)) is model:
        return None
    return _with_the_rest(verified(needed, groups_of(needed, host), host), model, [], host)


def _with_the_rest(needed: Compiled, whole: Model, costly: list[Costly], host: Host) -> Compiled:
    """What was pruned is still searched for errors and warnings, as far as that is cheap."""
    from pdecm.compiler.lifting.demand import Frugal
    from pdecm.compiler.lifting.pruning import sample_of

    children = [each.child.variable for each in costly if isinstance(each, Prob)]
    for sampled in (children, None) if children else (None,):
        with suppress(LimitError):
            sample = sample_of(whole, host, sampled)
            warnings = verified(sample, groups_of(sample, Frugal(host)), Frugal(host))[1]
            return needed[0], tuple(dict.fromkeys(needed[1] + warnings))
    return needed


def costly_statements(model: Model, groups: Groups, host: Host) -> list[Costly]:
    """Those over several logvars whose groundings differ, and are too many even after their `where`."""

    def most_rows(logvars: tuple[Logvar, ...], term: Term) -> int:
        if isinstance(term, Aggregate):
            logvars = *free_logvars(term), *term.bound
        own = math.prod(len(groups[logvar.domain].sizes) for logvar in logvars) if len(logvars) > 1 else 0
        return max([own, *(most_rows((), child) for child in children(term))])

    statements: tuple[Costly, ...] = *model.probs, *model.parfactors, *model.utilities
    suspects = [each for each in statements if most_rows(each.logvars, each.value) > limits.BARREN_GROUNDINGS]
    return [each for each in suspects if not _is_sparse(each, groups, host)]


def _is_sparse(statement: Costly, groups: Groups, host: Host) -> bool:
    from pdecm.compiler.lifting.demand import Frugal

    grounder = Grounder(groups, MemoryAccount(Frugal(host), groups))

    def is_few(term: Term, rows: Rows) -> bool:
        if isinstance(term, Aggregate) and len(rows):
            term, rows = grounder.anchored(term, rows)
            rows = grounder.instances(term, rows).terms
        return len(rows) <= limits.BARREN_GROUNDINGS and all(is_few(child, rows) for child in children(term))

    try:
        terms = [term for term in terms_of(statement) if term is not statement.where]
        return is_few(statement.value, grounder.rows(statement.logvars, statement.where, statement.span, terms))
    except LimitError:
        return False
