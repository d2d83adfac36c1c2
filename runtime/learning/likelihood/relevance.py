"""The part of a model on which the probability of its evidence depends. It is found before any table is built."""

from collections.abc import Iterable

from msgspec.structs import replace

from pdecm.compiler.ir.model import Model, Parfactor, Prob
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.ir.walk import atoms


def with_evidence(model: Model) -> Model:
    """Without the barren PRVs, and the parfactors that nothing links to an observation, since those cancel."""
    linked = _ancestors(model, (pin.target.variable for pin in model.pins if pin.target.variable.kind == "prv"))
    reaches = {each: _ancestors(model, _read_by(each)) for each in model.parfactors}
    kept: set[Parfactor] = set()
    while added := [each for each in reaches if each not in kept and _prvs(model, linked & reaches[each])]:
        kept.update(added)
        linked = linked.union(*(reaches[each] for each in added))
    return _only(replace(model, parfactors=tuple(each for each in model.parfactors if each in kept)), linked)


def without_evidence(model: Model) -> Model:
    """What is left to sum, in such a part, once nothing is observed: `prob`s alone sum to 1."""
    fixes = tuple(pin for pin in model.pins if pin.target.variable.kind == "action")
    weighed = _ancestors(model, (variable for each in model.parfactors for variable in _read_by(each)))
    return _only(replace(model, pins=fixes), weighed)


def parents(prob: Prob) -> set[Variable]:
    return {atom.variable for atom in atoms(prob.value) if atom != prob.child}


def _read_by(parfactor: Parfactor) -> set[Variable]:
    return {atom.variable for atom in atoms(parfactor.value)}


def _prvs(model: Model, variables: set[Variable]) -> set[Variable]:
    return {variable for variable in variables if variable.kind == "prv" and variable is not model.draw}


def _ancestors(model: Model, variables: Iterable[Variable]) -> set[Variable]:
    """With the variables themselves."""
    found = set(variables)
    while added := {each for prob in model.probs if prob.child.variable in found for each in parents(prob)} - found:
        found |= added
    return found


def _only(model: Model, variables: set[Variable]) -> Model:
    kept = {*variables, model.draw}
    return replace(
        model,
        variables=tuple(each for each in model.variables if each in kept),
        probs=tuple(each for each in model.probs if each.child.variable in kept),
        pins=tuple(each for each in model.pins if each.target.variable in kept),
        utilities=(),
        resources=(),
        restricts=(),
        requires=(),
        tasks=(),
    )
