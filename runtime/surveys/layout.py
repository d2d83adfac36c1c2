"""A sampling task on a lowered model: its sites, their costs and places, and its targets."""

import math

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct, joined, run_starts
from pdecm.compiler.interface import Lowering, Variables
from pdecm.compiler.ir.model import Sampling, Sites
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.surveys.rules import Rules

_ROUNDING = 1e-12  # of a cost or a coordinate


class Layout(Struct, frozen=True, eq=False):
    """Sites are unobserved nodes in ascending order, except that those which are targets too come after the others."""

    sites: Ints
    reconstructed: Ints  # nodes, observed or not
    rules: Rules


def singled_out(lowering: Lowering, task: Sampling) -> Lowering:
    """The same model, with a node for each ground site and target. Its groups must be split for the task already."""
    selections = (*task.sites, *task.reconstruct)
    groups = lowering.groups
    for selection in selections:
        if (count := lowering.rows(selection, selection.target).counts.sum()) > limits.SURVEY_SITES:
            message = f"this names {count:,.0f} PRVs; a survey can tell apart {limits.SURVEY_SITES:,}"
            raise LimitError.at(selection.span, message, "narrow it with `where`, or survey one part at a time")
    plates = [
        groups.first_plate[logvar.domain] + np.flatnonzero(groups[logvar.domain].sizes > 1)
        for selection in selections
        for logvar in (*selection.logvars, *selection.target.variable.logvars)
    ]
    shared = joined(plates)
    return lowering.regrouped(groups.shatter(shared, task.span)) if len(shared) else lowering


def check_actions_fixed(lowering: Lowering, task: Sampling) -> None:
    variables = lowering.variables
    if (free := lowering.open_actions).any():
        node = int(free.argmax())
        message = f"criterion {task.criterion} needs every action fixed, but {variables.name(node)} is not"
        hint = "`fix` it, or use `criterion meu` to sample for the sake of the plan"
        raise ModelError.at(task.span, message, hint, (variables.variable_of(node).span,))


def lay_out(lowering: Lowering, task: Sampling) -> Layout:
    targets = [lowering.named(part) for part in task.reconstruct]
    reconstructed = distinct(joined(targets))
    listed = [_listed(lowering, sites) for sites in task.sites]
    nodes, facts = (np.concatenate(part) for part in zip(*listed, strict=True))
    sources = np.repeat(np.arange(len(listed)), [len(own) for own, _ in listed])
    order = np.lexsort((np.isnan(facts[:, 1]), nodes, np.isin(nodes, reconstructed)))
    order = order[lowering.known[nodes[order]] < 0]
    nodes = nodes[order]
    facts = facts[order]
    sources = sources[order]
    clashes = (nodes[1:] == nodes[:-1])[:, None] & (np.abs(np.diff(facts, axis=0)) > _ROUNDING * np.abs(facts[1:]))
    for row, column in np.argwhere(clashes)[:1]:
        first, second = sorted(task.sites[source].span for source in sources[row : row + 2])
        what = "cost" if column == 0 else "place"
        message = f"{lowering.variables.name(int(nodes[row]))} is given two {what}s"
        raise ModelError.at(second, message, f"a site has one {what}; keep the two apart with `where`", (first,))
    firsts = run_starts(nodes)
    rules = Rules(
        costs=facts[firsts, 0],
        places=facts[firsts, 1:],
        steps=task.steps,
        batch=task.batch,
        budget=math.inf if task.budget is None else task.budget,
        alpha=task.alpha,
        travel=task.travel or 0.0,
        start=task.start,
    )
    return Layout(nodes[firsts], reconstructed, rules)


def observed_sites(lowering: Lowering, task: Sampling) -> Ints:
    """The nodes that the task lists, and that the layout leaves out."""
    pinned = {pin.target.variable for pin in lowering.model.pins}
    nodes = distinct(joined([_listed(lowering, sites)[0] for sites in task.sites if sites.target.variable in pinned]))
    return nodes[np.flatnonzero(lowering.known[nodes] >= 0)]


def _listed(lowering: Lowering, sites: Sites) -> tuple[Ints, Floats]:
    """The node of each grounding, and its [cost, x, y]."""
    terms = (sites.cost, *(sites.at or ()))
    rows = lowering.rows(sites, sites.target, *terms)
    nodes = lowering.variables.locate(sites.target, rows)
    facts = np.full((len(rows), 3), np.nan)
    for column, term in enumerate(terms):
        facts[:, column] = lowering.grounder.evaluate(term, rows)
    if (negative := facts[:, 0] < 0).any():
        name = lowering.variables.name(int(nodes[negative.argmax()]))
        cost = facts[negative.argmax(), 0]
        raise ModelError.at(sites.span, f"the cost of {name} is {cost:.12g}", "a cost is 0 or more")
    return nodes, facts


def names(variables: Variables, nodes: Ints) -> list[str]:
    """Each ground PRV as the model would write it: `Seen(1, 2)`."""
    written = np.empty(len(nodes), object)
    for variable, own, positions in variables.among(nodes):
        args = [x.domain.labels(at) for x, at in zip(variable.logvars, positions, strict=True)]
        written[own] = (
            [f"{variable.name}({', '.join(row)})" for row in zip(*args, strict=True)] if args else variable.name
        )
    return list(written.tolist())
