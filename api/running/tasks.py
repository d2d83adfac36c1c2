"""Answer a model's tasks in turn, and keep what is done if Ctrl-C or an error ends the work."""

from collections.abc import Callable

from msgspec import Struct

from pdecm.compiler.ir.model import Model, Query, Sampling, Solve, Task
from pdecm.compiler.ir.queues import follows_queue
from pdecm.output.context import Context
from pdecm.output.result import Result
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.planner.options import Options

Listener = Callable[[Result], None]  # hears each result as soon as it is found


class Answers(Struct, frozen=True):
    results: tuple[Result, ...]
    interrupted: bool = False
    failure: Exception | None = None  # of the first task that has no result


def unheard(result: Result) -> None:
    """The listener of a caller who waits for the whole run."""


def answer_all(model: Model, options: Options) -> tuple[Result, ...]:
    context = Context(compile_model(model, options.memory_limit)[0], options)
    return tuple(_answer(task, context) for task in model.tasks)


def answer_in(context: Context, listener: Listener = unheard) -> Answers:
    budget = context.budget
    results: list[Result] = []
    failure = None
    try:
        for task in context.model.tasks:
            if budget.interrupted:
                break
            budget.report(f"Preparing the task on {task.span.place}")
            results.append(_answer(task, context))
            listener(results[-1])
    except KeyboardInterrupt:
        budget.interrupt()
    except Exception as problem:
        # After Ctrl-C a method fails for lack of time, which is no fault of the model.
        failure = None if budget.interrupted else problem
    results += _plan_in_hand(context, len(results))
    return Answers(tuple(results), budget.interrupted, failure)


def kind_of(task: Task) -> str:
    """As `Result.task` has it."""
    if isinstance(task, Solve):
        return task.task
    return "query" if isinstance(task, Query) else "sampling"


def _plan_in_hand(context: Context, answered: int) -> list[Result]:
    """The result of a `solve meu` that was not reached, if an earlier task has had the plan found."""
    for task in context.model.tasks[answered:]:
        if kind_of(task) == "meu":
            from pdecm.output.views.meu import is_decided

            return [_answer(task, context)] if is_decided(context) else []
    return []


def _answer(task: Task, context: Context) -> Result:
    told = len(context.budget.warnings)
    result = _view(task, context)
    result.warnings = tuple(context.budget.warnings[told:])
    result.labels = context.model.labels
    return result


def _view(task: Task, context: Context) -> Result:
    """A view is loaded only if the model has such a task."""
    if isinstance(task, Query) and follows_queue(context.model, task):
        from pdecm.output.views import query_queue

        return query_queue.answer(task, context)
    if isinstance(task, Query) and context.model.priors:
        from pdecm.output.views import param_query

        return param_query.answer(task, context)
    if isinstance(task, Query):
        from pdecm.output.views import query

        return query.answer(task, context)
    if isinstance(task, Sampling):
        from pdecm.output.views import sampling

        return sampling.answer(task, context)
    if task.task == "meu":
        from pdecm.output.views import meu

        return meu.answer(task, context)
    if task.task == "relia":
        from pdecm.output.views import relia

        return relia.answer(task, context)
    if task.task == "map":
        from pdecm.output.views import map as most_probable

        return most_probable.answer(task, context)
    from pdecm.output.views import logz

    return logz.answer(task, context)
