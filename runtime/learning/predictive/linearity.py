"""Which statements can be averaged over the draws one by one.

The mean of a term is linear in each table of its ancestors. If at most one of those tables reads the params, that
table's mean over the draws gives the term's mean. So a campaign needs each customer's average chance, and no draw.
"""

from collections.abc import Hashable

from pdecm.compiler.ir.ancestry import Ancestry
from pdecm.compiler.ir.model import Model, Prob
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.terms import Aggregate, Atom, Const, Logvar, Measure, Term, Variable
from pdecm.compiler.ir.walk import children, free_logvars, shape, slots, substitute, transformed, varies_by_draw

_MANY = frozenset[Hashable]((0, 1))


class Linearity:
    """A term's *sources* are the groundings of `prob`s that read the params, among its ancestors."""

    def __init__(self, model: Model) -> None:
        self._probs: dict[Variable, list[Prob]] = {}
        for prob in model.probs:
            self._probs.setdefault(prob.child.variable, []).append(prob)
        reading = {prob.child.variable for prob in model.probs if any(slots(prob.value))}
        self.ancestry = Ancestry(model, through_given=True)
        self.affected = self.ancestry.descendants(reading)

    def is_linear(self, term: Term, is_mean: bool) -> bool:
        """Whether averaged tables give its mean, or else its whole distribution. A measure in it is just a number."""
        if not is_mean:
            return not varies_by_draw(term) and len(self._sources(term, ())) <= 1
        return all(len(self._sources(piece.term, ())) + varies_by_draw(piece.term) <= 1 for piece in pieces(term))

    def _sources(self, term: Term, path: tuple[Variable, ...]) -> frozenset[Hashable]:
        if isinstance(term, Atom):
            return self._sources_of_atom(term, path) if term.variable in self.affected else frozenset()
        found = frozenset[Hashable]()
        for child in () if isinstance(term, Measure) else children(term):
            if len(found := found | self._sources(child, path)) > 1:
                return _MANY
        return _MANY if found and isinstance(term, Aggregate) else found

    def _sources_of_atom(self, atom: Atom, path: tuple[Variable, ...]) -> frozenset[Hashable]:
        variable = atom.variable
        if variable in path or variable.queue:  # a chain repeats its tables, and a queue ties everyone
            return _MANY
        found = frozenset[Hashable]()
        for seen in variable.given:
            own = self._sources(
                substitute(seen, dict(zip(variable.logvars, atom.args, strict=True))), (*path, variable)
            )
            found |= _MANY if own and not set(free_logvars(seen)) <= set(variable.logvars) else own
        for prob in self._probs.get(variable, ()):
            if varies_by_draw(prob.value):
                found |= {shape(atom, {})}
            known = {arg: own for arg, own in zip(prob.child.args, atom.args, strict=True) if isinstance(arg, Logvar)}
            inherited = self._sources(_without_child(substitute(prob.value, known), prob, known), (*path, variable))
            found |= _MANY if inherited and not known.keys() >= set(prob.logvars) else inherited
        return found


def _without_child(value: Term, prob: Prob, known: dict[Logvar, Term]) -> Term:
    """A list is a table over its child, which is no parent."""
    child = shape(substitute(prob.child, known), {})
    return transformed(value, lambda part: Const(0.0) if isinstance(part, Atom) and shape(part, {}) == child else part)
