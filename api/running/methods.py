"""Refuse, before any work, a --method that would force nothing."""

from collections.abc import Iterable, Iterator

from pdecm.common.spelling import nearest
from pdecm.compiler.ir.model import Model, Sampling, Solve, Task
from pdecm.grammar.diagnostics import UsageError
from pdecm.runtime.planner.candidates import spelling
from pdecm.runtime.planner.options import Options


def check_methods(options: Options, offered: Iterable[str]) -> None:
    """`offered` is read only if a method is asked for, since it loads every solver's list."""
    if not options.methods:
        return
    names = {spelling(name): name for name in offered}
    for asked in options.methods:
        if spelling(asked) not in names:
            near = nearest(spelling(asked), names)
            guess = f"did you mean {names[near]}? " if near else ""
            hint = f"{guess}the methods here are: {', '.join(names.values())}" if names else None
            raise UsageError.at(None, f"no method named `{asked}` applies here", hint)


def of_tasks(model: Model, tasks: Iterable[Task]) -> Iterator[str]:
    if model.priors:
        from pdecm.runtime.learning.likelihood import solvers as likelihoods
        from pdecm.runtime.learning.posteriors import solvers as posteriors
        from pdecm.runtime.learning.predictive import solvers as averages

        yield from posteriors.METHODS
        yield from likelihoods.METHODS
        yield from averages.METHODS
    for task in tasks:
        if isinstance(task, Sampling):
            from pdecm.runtime.surveys import solvers as surveys

            yield from surveys.METHODS
        elif isinstance(task, Solve) and task.task == "meu":
            yield from of_plan(model)
        elif isinstance(task, Solve) and task.task == "relia":
            from pdecm.runtime.decisions import relia

            yield from relia.METHODS
        else:
            from pdecm.runtime.queries import solvers as queries

            yield from queries.methods_for(task)
            if any(variable.kind == "action" for variable in model.variables):  # it is answered under the best plan
                yield from of_plan(model)


def of_plan(model: Model) -> Iterator[str]:
    from pdecm.runtime.meu import methods_for
    from pdecm.runtime.milp import solvers as programmes

    yield from methods_for(model)
    yield from programmes.METHODS


def of_sensitivity(model: Model) -> Iterator[str]:
    from pdecm.runtime.learning.sensitivity import solvers

    yield from solvers.METHODS if model.priors else ()
    yield from of_tasks(model, ())
    yield from of_plan(model)


def of_fit(model: Model) -> Iterator[str]:
    from pdecm.runtime.learning.likelihood import solvers

    yield from solvers.METHODS
    if model.priors:
        from pdecm.runtime.learning.posteriors import solvers as posteriors

        yield from posteriors.METHODS
