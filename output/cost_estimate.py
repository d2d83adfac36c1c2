"""What one task will take, worked out from shapes alone: the planner's forecast, and the steps of elimination."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION
from pdecm.compiler.ir.model import Query, Sampling, Solve, Task
from pdecm.compiler.ir.queues import follows_queue, has_queue
from pdecm.compiler.lowering.variables import Assignment
from pdecm.grammar.diagnostics import Diagnostic, InfeasibleError, LimitError
from pdecm.runtime.decisions.averaging import averaged_utilities
from pdecm.runtime.decisions.expectations import first_steps
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.marginals import single_atom
from pdecm.runtime.meu import forecast_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Guarantee, Refusal
from pdecm.runtime.planner.trace import Trace
from pdecm.runtime.queries.by_structure import CONDITIONING, SWEEP, TANGENTS
from pdecm.runtime.queries.measures import first_query, is_measured
from pdecm.runtime.queries.solvers import forecast_task, problem_of
from pdecm.runtime.queries.steps import Explained, explain_task, explained

_MOST_TOLD_APART = 10  # queries that share a pass


class CostEstimate(Struct, frozen=True):
    trace: Trace = Trace(())
    steps: Sequence[Explained] = ()
    notes: tuple[str, ...] = ()
    blocked: Diagnostic | None = None  # what puts exact work out of reach
    is_estimated: bool = False
    is_abridged: bool = False  # its steps are told under an earlier task

    @property
    def cells(self) -> float:
        return sum(step.cells for step in self.steps)


def cost_estimates(lowering: Lowering, budget: Budget) -> Iterator[CostEstimate]:
    """One for each task. Where many queries share a pass, it is planned and told once."""
    model = lowering.model
    queries = (task for task in model.tasks if isinstance(task, Query) and single_atom(task))
    sharing = set() if model.priors else {query for query in queries if not follows_queue(model, query)}
    abridged = None
    for task in model.tasks:
        if task not in sharing or len(sharing) <= _MOST_TOLD_APART:
            yield _cost_estimate(lowering, task, budget)
        elif abridged:
            yield abridged
        else:
            first = _cost_estimate(lowering, task, budget)
            others = f"The {len(sharing) - 1:,} other queries for one PRV are answered together with this one."
            yield replace(first, notes=(*first.notes, others))
            note = f"It is answered together with the query on {task.span.place}, whose methods these are."
            abridged = replace(first, steps=(), notes=(note,), is_abridged=True)


def _cost_estimate(lowering: Lowering, task: Task, budget: Budget) -> CostEstimate:
    budget = budget.renewed(budget.seconds)  # explaining the earlier tasks takes none of this one's time
    try:
        with budget.renewed(math.inf).in_force():
            return (_on_average if lowering.model.priors else _certain)(lowering, task, budget)
    except LimitError as error:
        return CostEstimate(blocked=error.diagnostics[0])
    except InfeasibleError as error:
        return CostEstimate(notes=(f"It has no answer: {error.diagnostics[0].message}.",))


def _certain(lowering: Lowering, task: Task, budget: Budget) -> CostEstimate:
    if isinstance(task, Sampling):
        return _survey(lowering, task, budget)
    if (
        follows_queue(lowering.model, task)
        if isinstance(task, Query)
        else has_queue(lowering.model) and task.task == "meu"
    ):
        return _queue(lowering, task, budget)
    if isinstance(task, Solve) and task.task in ("meu", "relia"):
        return _plan(lowering, task, budget)
    return _inference(lowering, task, budget)


def _on_average(lowering: Lowering, task: Task, budget: Budget) -> CostEstimate:
    from pdecm.runtime.learning.predictive.readers import is_about_params, predictive_for
    from pdecm.runtime.learning.predictive.solvers import plans_apart
    from pdecm.runtime.learning.predictive.surveys import learns_apart

    if is_about_params(task):
        return CostEstimate(notes=("It is answered by the posterior of the uncertain params.",))
    predictive = predictive_for(lowering, task)
    if isinstance(task, Sampling) and predictive.names and learns_apart(predictive, lowering, task, budget):
        found = _survey(lowering, task, budget)
        return replace(found, notes=("The uncertain params are drawn, and weighed by the visits.", *found.notes))
    if plans_apart(predictive, budget):
        note = "The plan is made on the chances of single PRVs, by belief propagation under draws of the params."
        return CostEstimate(notes=(note,), is_estimated=True)
    foreseen = predictive.foreseen()
    found = _certain(foreseen, foreseen.model.tasks[0] if foreseen.model.tasks else task, budget)
    names = ", ".join(sorted(predictive.names))
    if draw := foreseen.model.draw:
        note = f"The posterior of {names} is one more shared cause. These costs are for {draw.range.size:,} draws of it"
        note += "; a quadrature rule takes fewer."
    elif names:
        note = f"Each table is first averaged over the posterior of {names}, which these costs leave out."
    else:
        note = "No uncertain param bears on it."
    return replace(found, notes=(note, *found.notes))


def _inference(lowering: Lowering, task: Query | Solve, budget: Budget) -> CostEstimate:
    notes: tuple[str, ...] = ()
    is_action = lowering.variables.nodes.kinds[: lowering.variables.declared] == ACTION
    if (is_action & (lowering.known < 0)).any():
        lowering = lowering.under(Assignment(lowering.variables, np.where(is_action, 0, -1)))
        notes = ("These costs are for doing nothing. The task is answered under the best plan, which may cost more.",)
    if isinstance(task, Query) and is_measured(lowering, task):
        task = first_query(lowering, task)
        notes += ("Each `expected` or `cvar` is a query of its own. These costs are for the first.",)
    problem = problem_of(lowering, task)  # which is planned once for both
    trace = forecast_task(problem, task, budget)
    if trace.chosen and trace.chosen.method.endswith(
        (SWEEP, TANGENTS, CONDITIONING)
    ):  # which take no steps of elimination
        return CostEstimate(trace, (), notes)
    if trace.chosen and trace.chosen.guarantee is Guarantee.EXACT:
        steps = attempt(lambda: explain_task(problem, task))
        return CostEstimate(trace, () if isinstance(steps, Refusal) else steps, notes)
    return CostEstimate(trace, (), notes, _exact_limit(trace), is_estimated=trace.chosen is not None)


def _exact_limit(trace: Trace) -> Diagnostic | None:
    """An estimate that --method forces was not caused by any."""
    return trace.cause if trace.entries[0] is not trace.chosen else None


def _plan(lowering: Lowering, task: Solve, budget: Budget) -> CostEstimate:
    if task.task == "relia":
        from pdecm.runtime.decisions.relia import forecast_relia

        trace = forecast_relia(lowering, budget)
    else:
        trace = forecast_plan(lowering, budget)
    found = attempt(lambda: lifted(lowering, _up_to_the_actions))
    if isinstance(found, Refusal):
        is_provable = any(entry.guarantee is Guarantee.EXACT and not entry.refusal for entry in trace.entries)
        return CostEstimate(trace, blocked=None if is_provable else found.cause)
    lowering, (plan, note) = found
    observing = [variable.name for variable in lowering.model.variables if variable.given]
    tables = f"They leave out the search for the tables of {', '.join(observing)}, which may cost much more."
    return CostEstimate(trace, list(explained(lowering, plan)), (note, tables) if observing else (note,))


def _queue(lowering: Lowering, task: Query | Solve, budget: Budget) -> CostEstimate:
    how = "by listing the joint states of all in the queue if they are few, and otherwise by simulating it"
    if isinstance(task, Query):
        return CostEstimate(notes=(f"It is answered under the best scores, {how}.",))
    return CostEstimate(forecast_plan(lowering, budget), notes=(f"The scores are valued {how}.",))


def _up_to_the_actions(lowering: Lowering) -> tuple[Elimination, str]:
    plan, is_averaged = first_steps(lowering.graph(averaged_utilities(lowering, lowering.model.utilities)))
    note = (
        "The steps of elimination give each action's expected utility; the plan is then chosen under the restrictions."
    )
    if is_averaged:
        note += " Shared causes are averaged over, unless an action turns out to bear on them."
    return plan, note


def _survey(lowering: Lowering, task: Sampling, budget: Budget) -> CostEstimate:
    from pdecm.output.surveying.trips import rule_notes
    from pdecm.runtime.surveys.criteria import criterion_of
    from pdecm.runtime.surveys.layout import lay_out, singled_out
    from pdecm.runtime.surveys.solvers import ABRIDGED, forecast_survey

    trace = forecast_survey(lowering, task, budget)
    if trace.chosen and trace.chosen.method == ABRIDGED:
        return CostEstimate(trace, notes=(f"Up to {task.most_visits:,} visits, among too many sites to list.",))
    layout = lay_out(singled_out(lowering, task), task)
    aim = "choose a plan" if criterion_of(task).ends_in_plan else f"reconstruct {len(layout.reconstructed):,} PRVs"
    aim = f"find {task.finds.text}" if task.finds else aim
    note = f"Up to {layout.rules.depth:,} visits among {layout.rules.count:,} sites, to {aim}."
    return CostEstimate(trace, notes=(note, *rule_notes(layout.rules)))
