"""Recognise a sweep that changes nothing but the amounts of resources, which is the commonest kind."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pdecm.compiler.check import check
from pdecm.compiler.ir.evaluate import constant
from pdecm.compiler.ir.model import ParamValue
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError
from pdecm.running.compiled import CompiledModel
from pdecm.running.param_uses import ParamUses
from pdecm.running.tasks import kind_of
from pdecm.runtime.decisions.formulate import PlanEvaluator, evaluator_for, with_parts
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options


class Stock(Struct, frozen=True):
    """One point of such a sweep."""

    params: dict[str, ParamValue]
    amounts: dict[str, float]


def stocks(
    model: CompiledModel, points: Sequence[Mapping[str, ParamValue]], options: Options
) -> tuple[PlanEvaluator, list[Stock]] | None:
    """What all points share, and each one's own part. None if the sweep changes more than amounts."""
    kinds = set(map(kind_of, model.checked.tasks))
    if (
        "meu" not in kinds
        or kinds & {"relia", "sampling"}
        or any(each.given or each.queue for each in model.checked.variables)
    ):
        return None
    if model.checked.priors:  # its tables would be those of typical values, and not of the posterior
        return None
    if (excerpt := _excerpt(model, points[0])) is None:
        return None
    try:
        checked = [check(excerpt, model.source.folder, {**model.overrides, **point}) for point in points]
        found = [Stock(each.params, {one.name: constant(one.amount) for one in each.resources}) for each in checked]
    except ModelError:  # an amount needs more than params, or is wrong, which checking the whole model will say
        return None
    budget = Budget(options).for_search().enforced()
    evaluator = evaluator_for(model.lowering, budget)
    return (with_parts(evaluator, budget), found) if evaluator.problem else None


def _excerpt(model: CompiledModel, swept: Iterable[str]) -> tree.File | None:
    """The params, and the resources that depend on those swept, without their logvars. None if anything else does."""
    users = ParamUses(model, swept).statements()
    resources = [each for each in users if isinstance(each, tree.Resource)]
    if len(resources) < len(users):
        return None
    params = (each for each in model.tree.statements if isinstance(each, tree.Param))
    plain = (replace(each, head=replace(each.head, logvars=())) for each in resources)
    return replace(model.tree, statements=(*params, *plain))
