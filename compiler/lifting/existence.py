"""What each grounding of a term mentions, and whether all of that exists."""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir.evaluate import Scope, argument, compute, evaluate
from pdecm.compiler.ir.operators import apply
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Exists, Logvar, Lookup, Named, Slot, Term
from pdecm.compiler.ir.walk import children, is_static, substitute

Mention = Atom | Lookup | Slot | Named | Aggregate

_ALWAYS = np.ones((), bool)


def mentions(term: Term, scope: Scope, live: Mask = _ALWAYS) -> Iterator[tuple[Mention, Mask]]:
    """Each mention outside aggregates, innermost first, with the groundings that do not rule out its branch."""
    if isinstance(term, Const | Logvar | Exists):
        return
    if isinstance(term, Cases):
        for condition, branch in zip(term.conditions, term.branches, strict=False):
            yield from mentions(condition, scope, live)
            verdict = _verdict(condition, scope)
            yield from mentions(branch, scope, live & (verdict != 0))
            live = live & (verdict != 1)
        for branch in term.branches[len(term.conditions) :]:
            yield from mentions(branch, scope, live)
    elif not isinstance(term, Aggregate):
        for child in children(term):
            yield from mentions(child, scope, live)
    if isinstance(term, Mention):
        yield term, live


def exists(term: Term, scope: Scope) -> Mask:
    """Whether each grounding mentions only what exists."""
    found = _ALWAYS
    for mention, live in mentions(term, scope):
        if isinstance(mention, Aggregate):
            continue
        if isinstance(mention, Atom):
            domains = tuple(logvar.domain for logvar in mention.variable.logvars)
        elif isinstance(mention, Slot):
            domains = mention.parameter.domains
        else:
            domains = mention.domains if isinstance(mention, Named) else mention.facts.domains
        for arg, domain in zip(mention.args, domains, strict=True):
            if not (isinstance(arg, Logvar) and arg.domain is domain) and is_static(arg):
                # An argument that is undefined is an error for its user to report, not a reason to drop.
                found = found & ~(live & (argument(arg, domain, scope) < 0) & ~np.isnan(compute(arg, scope)))
        if isinstance(mention, Atom):
            if (undefined := _undefined_argument(mention, scope, live & found)) is not None:
                evaluate(*undefined)
            if (guard := declared_guard(mention)) is not None:
                found = found & (~live | ((compute(guard, scope) == 1) & exists(guard, scope)))
    return found


def declared_guard(atom: Atom) -> Term | None:
    """The `where` of the atom's declaration, over the atom's arguments."""
    variable = atom.variable
    if variable.where is None:
        return None
    return substitute(variable.where, dict(zip(variable.logvars, atom.args, strict=True)))


def _undefined_argument(atom: Atom, scope: Scope, live: Mask) -> tuple[Term, Scope] | None:
    for arg in atom.args:
        if not isinstance(arg, Logvar | Const) and (undefined := live & np.isnan(compute(arg, scope))).any():
            rows = np.flatnonzero(undefined)[:1]
            return arg, Scope({logvar: at[rows] for logvar, at in scope.positions.items()}, scope.resolve)
    return None


def _verdict(condition: Term, scope: Scope) -> Floats:
    """1 or 0 where logvars and data decide the condition, and one half where they do not."""
    if is_static(condition):
        return compute(condition, scope)
    if not isinstance(condition, Apply) or condition.op not in ("and", "or", "not", "=>"):
        return np.array(0.5)
    parts = [_verdict(operand, scope) for operand in condition.operands]
    if condition.op in ("not", "=>"):
        parts[0] = 1 - parts[0]
    return apply("min" if condition.op == "and" else "max", parts)
