"""The same decision with other amounts of its resources. No probability changes, so no inference is done again."""

from collections.abc import Mapping

from msgspec.structs import replace

from pdecm.compiler.ir.model import Model, ParamValue, Resource
from pdecm.compiler.ir.terms import Const
from pdecm.runtime.decisions.formulate import PlanEvaluator


def restocked(evaluator: PlanEvaluator, params: dict[str, ParamValue], amounts: Mapping[str, float]) -> PlanEvaluator:
    """`amounts` has what is available in each grounding of the resources that it names."""
    assert evaluator.problem is not None
    restrictions = evaluator.restrictions
    limits = restrictions.limits.copy()
    net_limits = evaluator.problem.limits.copy()
    for block in restrictions.blocks:
        if isinstance(block.statement, Resource) and block.statement.name in amounts:
            limits[block.rows] = net_limits[block.rows] = amounts[block.statement.name]
    model = _with_amounts(evaluator.lowering.model, params, amounts)
    lowering = evaluator.lowering.with_amounts(model, replace(restrictions, limits=limits))
    return replace(evaluator, lowering=lowering, problem=replace(evaluator.problem, limits=net_limits))


def _with_amounts(model: Model, params: dict[str, ParamValue], amounts: Mapping[str, float]) -> Model:
    new = {
        old: replace(old, amount=Const(amounts[old.name])) if old.name in amounts else old for old in model.resources
    }
    restricts = tuple(
        replace(restrict, uses=tuple(replace(use, resource=new[use.resource]) for use in restrict.uses))
        for restrict in model.restricts
    )
    return replace(model, params=params, resources=tuple(new.values()), restricts=restricts)
