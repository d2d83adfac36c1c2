"""The files that a model's results are sure to have, so that one in the way is refused before the work."""

from collections.abc import Iterator

from pdecm.compiler.ir.model import Model, Query, Sampling, Solve
from pdecm.compiler.ir.terms import Atom


def table_name(query: Query) -> str:
    names = [target.term.variable.name if isinstance(target.term, Atom) else target.text for target in query.targets]
    return "_".join(names) or "utility"


def run_tables(model: Model) -> Iterator[str]:
    """Not those of a scenario, which has none if it is infeasible."""
    for task in model.tasks:
        if isinstance(task, Query):
            yield table_name(task)
        elif isinstance(task, Sampling):
            yield f"{task.name}_batch"
        elif task.task in ("meu", "relia"):
            yield from plan_tables(model)
        elif task.task == "map":
            yield from _map_tables(model, task)
    if model.scenarios:
        yield "scenarios"


def plan_tables(model: Model) -> Iterator[str]:
    return (variable.name for variable in model.variables if variable.kind == "action")


def survey_tables(task: Sampling) -> Iterator[str]:
    yield f"{task.name}_batch"
    yield from (chosen.target.variable.name for chosen in task.reconstruct if chosen.where is None)


def survey_maps(task: Sampling) -> Iterator[str]:
    """File names. No trips are foreseen, since a survey that stops has none."""
    placed = {sites.target.variable for sites in task.sites if sites.is_on_globe and sites.where is None}
    mapped = {chosen.target.variable for chosen in task.reconstruct if chosen.where is None}
    return (f"{variable.name}.geojson" for variable in placed & mapped)


def _map_tables(model: Model, task: Solve) -> Iterator[str]:
    """A PRV has none if nothing of it is left to find."""
    observed = {pin.target.variable for pin in model.pins}
    asked = [chosen.target.variable for chosen in task.targets if chosen.where is None]
    for variable in asked if task.targets else model.variables:
        if variable.kind == "prv" and variable not in observed and all(x.domain.size for x in variable.logvars):
            yield variable.name
