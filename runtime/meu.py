"""`solve meu`: the feasible plan of highest expected utility, whether or not some actions observe."""

from pdecm.compiler.interface import Lowering, divorced, without_certain_values
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.queues import has_queue
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.decisions import solvers as decisions
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.solvers import Decision, best_plain_plan, forecast_plain_plan
from pdecm.runtime.decisions.task import Found, PlanTask
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Prepared, Refusal, Solver
from pdecm.runtime.planner.trace import Trace


def _prepare_schedules(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if all(variable.kind == "action" for variable in task.lowering.model.variables):
        return Refusal.unsuited("nothing is left to chance")
    from pdecm.runtime.limid.schedules.solver import prepare_schedules

    return prepare_schedules(task, budget)


def _prepare_grids(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    from pdecm.runtime.decisions import coarse_grids

    return coarse_grids.prepare(task, budget)


_LATER = [solver for solver in decisions.SOLVERS if solver not in decisions.ON_TABLES]
_FIRST_ON_TERMS = _LATER.index(decisions.ON_TERMS[0])
# For plans in which no action has `given`.
SOLVERS: tuple[Solver[PlanTask, Found], ...] = (
    *decisions.ON_TABLES,
    Solver("column generation", _prepare_schedules),
    *_LATER[:_FIRST_ON_TERMS],
    Solver("grid refinement", _prepare_grids),
    *_LATER[_FIRST_ON_TERMS:],
)
METHODS = tuple(solver.name for solver in SOLVERS)


def best_plan(lowering: Lowering, budget: Budget, evaluator: PlanEvaluator | None = None) -> Decision:
    """`evaluator` is the lowering's, if that is at hand."""
    if queue := next((variable.queue for variable in lowering.model.variables if variable.queue), None):
        raise ModelError.at(queue.span, "this task cannot take a queue", "use `solve meu`, or drop `by priority`")
    if _observes(lowering.model):
        from pdecm.runtime.limid.solvers import best_policy

        return best_policy(_in_small_steps(lowering), budget.for_search())
    return best_plain_plan(_reduced(lowering), budget.for_search(), SOLVERS, evaluator)


def forecast_plan(lowering: Lowering, budget: Budget) -> Trace:
    """What each solver would cost, or why it declines, and which `best_plan` would run first."""
    if has_queue(lowering.model):
        from pdecm.runtime.limid.queues.solvers import forecast_queue

        return forecast_queue(lowering, budget.for_search())
    if _observes(lowering.model):
        from pdecm.runtime.limid.solvers import forecast_policy

        return forecast_policy(_in_small_steps(lowering), budget.for_search())
    return forecast_plain_plan(_reduced(lowering), budget.for_search(), SOLVERS)


def methods_for(model: Model) -> tuple[str, ...]:
    """The solvers that --method can force for its plan, apart from those of an integer programme."""
    if has_queue(model):
        from pdecm.runtime.limid.queues.solvers import METHODS as FOR_QUEUES

        return FOR_QUEUES
    if _observes(model):
        from pdecm.runtime.limid import solvers

        return solvers.METHODS
    return METHODS


def _reduced(lowering: Lowering) -> Lowering:
    model = without_certain_values(lowering.model)
    nodes = (lowering.variables.families[prob.child.variable].nodes for prob in model.propagated)
    is_seen = any((lowering.known[each] >= 0).any() for each in nodes)
    return lowering if is_seen or model is lowering.model else lowering.with_model(model)


def _in_small_steps(lowering: Lowering) -> Lowering:
    families = lowering.variables.families
    model = divorced(lowering.model, {each for each in families if (lowering.known[families[each].nodes] >= 0).all()})
    return lowering if model is lowering.model else lowering.with_model(model)


def _observes(model: Model) -> bool:
    return any(variable.given for variable in model.variables)
