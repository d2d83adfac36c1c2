"""The part of a model on which the probability of its evidence depends. It is found before any table is built."""

from msgspec.structs import replace

from pdecm.compiler.ir.ancestry import Ancestry
from pdecm.compiler.ir.model import Model, Parfactor
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.ir.walk import variables_in


def with_evidence(model: Model) -> Model:
    """Without the barren PRVs, and the parfactors that nothing links to an observation, since those cancel."""
    ancestors = Ancestry(model).ancestors
    linked = ancestors(pin.target.variable for pin in model.pins if pin.target.variable.kind == "prv")
    reaches = {each: ancestors(variables_in(each.value)) for each in model.parfactors}
    kept: set[Parfactor] = set()
    while added := [each for each in reaches if each not in kept and prvs_among(model, linked & reaches[each])]:
        kept.update(added)
        linked = linked.union(*(reaches[each] for each in added))
    return _only(replace(model, parfactors=tuple(each for each in model.parfactors if each in kept)), linked)


def without_evidence(model: Model) -> Model:
    """What is left to sum, in such a part, once nothing is observed: `prob`s alone sum to 1."""
    fixes = tuple(pin for pin in model.pins if pin.target.variable.kind == "action")
    weighed = Ancestry(model).ancestors(variables_in(*(each.value for each in model.parfactors)))
    return _only(replace(model, pins=fixes), weighed)


def prvs_among(model: Model, variables: set[Variable]) -> set[Variable]:
    """Without the draw of the params, which ties nothing once they are given."""
    return {variable for variable in variables if variable.kind == "prv" and variable is not model.draw}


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
