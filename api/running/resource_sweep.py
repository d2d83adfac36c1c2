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
from pdecm.running.tasks import kind_of
from pdecm.runtime.decisions.formulate import PlanEvaluator, evaluator_for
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
    evaluator = evaluator_for(model.lowering, Budget(options).for_search().enforced())
    return (evaluator, found) if evaluator.problem else None


def _excerpt(model: CompiledModel, swept: Iterable[str]) -> tree.File | None:
    """The params, and the resources that depend on those swept, without their logvars. None if anything else does."""
    uses = {symbol.name: symbol.references for symbol in model.analysis().symbols if symbol.kind == "param"}
    changed = {span for name in swept for span in uses.get(name, ())}
    kept: list[tree.Statement] = []
    for statement in model.tree.statements:
        start = (statement.span.line, statement.span.column)
        end = (statement.span.end_line, statement.span.end_column)
        is_changed = any(start <= (span.line, span.column) < end for span in changed)
        if isinstance(statement, tree.Param):
            kept.append(statement)
            changed.update(uses[statement.name.text] if is_changed else ())
        elif is_changed and isinstance(statement, tree.Resource):
            kept.append(replace(statement, head=replace(statement.head, logvars=())))
        elif is_changed and not isinstance(statement, tree.Scenario):
            return None
    return replace(model.tree, statements=tuple(kept))
