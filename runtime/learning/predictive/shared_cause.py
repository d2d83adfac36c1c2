"""Whether the Z of each draw is within reach, as a shared cause needs it wherever parfactors or evidence weigh PRVs."""

from msgspec.structs import replace

from pdecm.common import limits
from pdecm.compiler.ir.ancestry import without_barren
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.learning.posteriors.posterior import EFFECTIVE_DRAWS
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Refusal

_PASSES = 8
_RULE_NODES = 32  # along each dimension, which a Gauss rule usually comes to


def rule_nodes(predictive: Predictive) -> int | None:
    """About how many a Gauss rule would have, if one may serve."""
    numbers = sum(each.values[0].size for each in predictive.slotted.parameters if each.name in predictive.names)
    return _RULE_NODES**numbers if predictive.is_smooth and numbers <= 2 else None


def fits_work(predictive: Predictive, work: float) -> bool:
    """Whether the Z of all the draws take no more cells than these."""
    if not (predictive.names and predictive.has_evidence):
        return True
    model = predictive.slotted
    each = work / min(rule_nodes(predictive) or EFFECTIVE_DRAWS, predictive.most_shared)
    weighed = predictive.at_one_draw.with_model(without_barren(model, ())).with_first_values()
    return not isinstance(attempt(lambda: lifted(weighed, lambda own: Elimination(own.graph(), work=each))), Refusal)


def is_within_reach(predictive: Predictive) -> bool:
    """A model whose Z costs only a few passes over its tables always is, however large."""
    return fits_work(predictive, max(limits.SHARED_Z_WORK, _PASSES * limits.FEWEST_DRAWS * predictive.cells))


def check_within_reach(predictive: Predictive, obstacle: Diagnostic, work: float | None = None) -> None:
    """`obstacle` is why the draws cannot be taken one by one instead. `work` is a limit of the task's own."""
    if not (fits_work(predictive, work) if work else is_within_reach(predictive)):
        model = predictive.slotted
        message = f"the field is too large for exact inference under each draw of its params, and {obstacle.message}"
        span = obstacle.span or (*model.parfactors, *model.probs[::-1])[0].span
        raise LimitError(replace(obstacle, message=message, span=span))
