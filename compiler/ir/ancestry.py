"""Which variables depend on which, whatever their groundings. `Structure` answers the same for a graph's nodes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from pdecm.compiler.ir.model import Model, Prob
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.ir.walk import atoms, variables_in


def parents(prob: Prob) -> set[Variable]:
    return {atom.variable for atom in atoms(prob.value) if atom != prob.child}


class Ancestry:
    """By the `prob`s; and if it is `through_given`, an action is also a child of what it sees."""

    def __init__(self, model: Model, through_given: bool = False) -> None:
        self._parents = defaultdict[Variable, set[Variable]](set)
        for prob in model.probs:
            self._parents[prob.child.variable] |= parents(prob)
        for variable in model.variables if through_given else ():
            self._parents[variable].update(atom.variable for atom in variable.given)
        self._children = defaultdict[Variable, set[Variable]](set)
        for child, own in self._parents.items():
            for parent in own:
                self._children[parent].add(child)

    def ancestors(self, variables: Iterable[Variable]) -> set[Variable]:
        """With the variables themselves."""
        return _reached(self._parents, variables)

    def descendants(self, variables: Iterable[Variable]) -> set[Variable]:
        """With the variables themselves."""
        return _reached(self._children, variables)


def affected_by_actions(model: Model) -> set[Variable]:
    """With the actions themselves."""
    return Ancestry(model).descendants(each for each in model.variables if each.kind == "action")


def without_barren(model: Model, read: Iterable[Variable]) -> Model:
    """Without the `prob`s that bear neither on these variables, nor on the evidence or a parfactor."""
    observed = (pin.target.variable for pin in model.pins if pin.target.variable.kind == "prv")
    needed = Ancestry(model).ancestors({*read, *observed, *variables_in(*(each.value for each in model.parfactors))})
    return replace(model, probs=tuple(prob for prob in model.probs if prob.child.variable in needed))


def _reached(arrows: Mapping[Variable, set[Variable]], starts: Iterable[Variable]) -> set[Variable]:
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = arrows.get(pending.pop(), set()) - found
        found |= fresh
        pending += fresh
    return found
