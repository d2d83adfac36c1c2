"""Chance node removal, on expressions: a utility that reads the params takes in the chance of its yes-or-no PRV.

`worth * Buys(C)` is then one function of the params, whose mean over the draws is all that a plan needs.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from pdecm.compiler.ir.entries import at_atom, covers_all
from pdecm.compiler.ir.model import Model, Prob, Statement
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Const, Logvar, Term
from pdecm.compiler.ir.walk import (
    atoms,
    children,
    has_measure,
    has_total,
    rebuild,
    shape,
    transformed,
    variables_in,
    varies_by_draw,
)
from pdecm.runtime.learning.predictive.linearity import Linearity

_MOST_REMOVED = 3  # from one summand, each of which may double it


def with_chances_inlined(model: Model, evidence: Sequence[Statement]) -> Model:
    """With the same expected utility for every plan and draw. A summand changes only if that makes it linear."""
    linearity = Linearity(model)
    weighed = variables_in(*(term for each in evidence for term in terms_of(each)))
    kept = linearity.ancestry.ancestors(weighed) | {pin.target.variable for pin in model.pins}
    probs = {prob.child.variable: prob for prob in model.probs if _is_whole(prob) and prob.child.variable not in kept}

    def removed(term: Term) -> Term | None:
        """Without one PRV that none of its others depends on."""
        read = {shape(atom, {}): atom for atom in atoms(term)}
        for key, atom in read.items():
            if atom.variable in probs and atom.variable in linearity.affected and _is_sure_to_exist(atom):
                others = {each.variable for own, each in read.items() if own != key}
                if atom.variable not in linearity.ancestry.ancestors(others):
                    return _averaged(term, atom, probs[atom.variable])
        return None

    def inlined(term: Term) -> Term:
        if not varies_by_draw(term) or linearity.is_linear(term, True):
            return term
        if isinstance(term, Aggregate) and term.function == "sum":
            return replace(term, body=inlined(term.body))
        if isinstance(term, Apply) and term.op in ("+", "-", "neg"):
            return rebuild(term, [inlined(part) for part in children(term)])
        found: Term | None = term
        for _ in range(0 if has_total(term) or has_measure(term) else _MOST_REMOVED):
            if found is not None and (found := removed(found)) is not None and linearity.is_linear(found, True):
                return found
        return term

    return replace(model, utilities=tuple(replace(each, value=inlined(each.value)) for each in model.utilities))


def _is_whole(prob: Prob) -> bool:
    """Whether it is the one `prob` of a truth value that exists everywhere."""
    is_direct = not has_total(prob.value) and all(map(_is_sure_to_exist, atoms(prob.value)))
    return prob.child.variable.range.kind == "truth" and covers_all(prob) and is_direct


def _is_sure_to_exist(atom: Atom) -> bool:
    return atom.variable.where is None and all(isinstance(arg, Logvar | Const) for arg in atom.args)


def _averaged(term: Term, atom: Atom, prob: Prob) -> Term:
    key = shape(atom, {})
    chance = at_atom(prob.value, prob, atom)

    def given(value: Term) -> Term:
        return transformed(term, lambda part: value if isinstance(part, Atom) and shape(part, {}) == key else part)

    is_once = sum(shape(each, {}) == key for each in atoms(term)) == 1
    if is_once and isinstance(term, Apply) and term.op == "*" and any(each is atom for each in term.operands):
        return given(chance)
    if_false = given(Const(0.0))
    change = Apply("-", (given(Const(1.0)), if_false), atom.span)
    return Apply("+", (if_false, Apply("*", (chance, change), atom.span)), atom.span)
