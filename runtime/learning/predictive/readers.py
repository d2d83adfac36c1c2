"""What each kind of task reads of a model."""

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query, Sampling, Selection, Solve, Task
from pdecm.compiler.ir.terms import Atom
from pdecm.compiler.ir.walk import has_measure, slots, variables_in
from pdecm.runtime.learning.predictive.task_model import Predictive


def is_about_params(task: Task) -> bool:
    """Whether the posterior itself is its answer."""
    if isinstance(task, Query):
        terms = [target.term for target in task.targets]
        reads_draws = variables_in(*(slot.draw for term in terms for slot in slots(term)))
        return bool(reads_draws) and variables_in(*terms) == reads_draws and not any(map(has_measure, terms))
    return isinstance(task, Solve) and task.task == "logz"


def for_plans(lowering: Lowering) -> Predictive:
    return Predictive(lowering, (*lowering.model.utilities, *lowering.model.requires))


def predictive_for(lowering: Lowering, task: Task) -> Predictive:
    """A `solve map` that names no PRV gets them all as its targets: the params are averaged over, not maximised."""
    model = lowering.model
    if isinstance(task, Query):
        return Predictive(lowering, [task] if task.targets else model.utilities, task)
    if isinstance(task, Sampling):
        planned = (*model.utilities, *model.requires) if task.criterion == "meu" else ()
        return Predictive(lowering, (*task.statements, *planned), task)
    if task.task != "map":
        return for_plans(lowering)
    every = (each for each in model.variables if each.kind == "prv" and each is not model.draw)
    whole = tuple(Selection(task.span, each.logvars, None, Atom(each, each.logvars, task.span)) for each in every)
    task = replace(task, targets=task.targets or whole)
    return Predictive(lowering, task.targets, task)
