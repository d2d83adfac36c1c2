"""A sampling task on a lowered model: its sites, their costs and places, and its targets."""

import math

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct, joined, run_starts
from pdecm.compiler.interface import Lowering, Variables, site_facts
from pdecm.compiler.ir.model import Sampling, Sites
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.surveys.rules import Quota, Rules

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
    order = np.lexsort((nodes, np.isin(nodes, reconstructed)))
    order = order[lowering.known[nodes[order]] < 0]
    nodes = nodes[order]
    sources = sources[order]
    firsts = run_starts(nodes)
    owners = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(nodes)))
    merged = np.full((len(firsts), 3), np.nan)
    for column, (what, values) in enumerate(zip(("cost", "place", "place"), facts[order].T, strict=True)):
        told = np.flatnonzero(~np.isnan(values))[::-1]
        differs = np.abs(np.diff(values[told])) > _ROUNDING * np.abs(values[told[1:]])
        for row in np.flatnonzero(differs & (np.diff(owners[told]) == 0))[-1:]:
            first, second = sorted(task.sites[source].span for source in sources[told[row : row + 2]])
            message = f"{lowering.variables.name(int(nodes[told[row]]))} is given two {what}s"
            raise ModelError.at(second, message, f"a site has one {what}; keep the two apart with `where`", (first,))
        merged[owners[told], column] = values[told]
    for site in np.flatnonzero(np.isnan(merged[:, 1]) & (task.travel is not None or task.spacing > 0))[:1]:
        message = f"{lowering.variables.name(int(nodes[firsts[site]]))} has no place"
        raise ModelError.at(task.sites[sources[firsts[site]]].span, message, "add `at (x, y)`")
    members = np.zeros((len(task.sites), len(firsts)), bool)
    members[sources, owners] = True
    rules = Rules(
        costs=np.nan_to_num(merged[:, 0], nan=1.0),
        places=merged[:, 1:],
        steps=task.steps,
        batch=task.batch,
        budget=math.inf if task.budget is None else task.budget,
        alpha=task.alpha,
        travel=task.travel or 0.0,
        start=task.start,
        is_on_globe=any(sites.is_on_globe for sites in task.sites),
        returns=task.returns,
        crews=task.crews,
        trip_budget=math.inf if task.trip_budget is None else task.trip_budget,
        spacing=task.spacing,
        quotas=tuple(
            Quota(own, sites.at_least or 0, math.inf if sites.at_most is None else sites.at_most, sites.span)
            for sites, own in zip(task.sites, members, strict=True)
            if sites.has_quota
        ),
    )
    return Layout(nodes[firsts], reconstructed, rules)


def observed_sites(lowering: Lowering, task: Sampling) -> Ints:
    """The nodes that the task lists, and that the layout leaves out."""
    pinned = {pin.target.variable for pin in lowering.model.pins}
    nodes = distinct(joined([_listed(lowering, sites)[0] for sites in task.sites if sites.target.variable in pinned]))
    return nodes[np.flatnonzero(lowering.known[nodes] >= 0)]


def _listed(lowering: Lowering, sites: Sites) -> tuple[Ints, Floats]:
    """The node of each grounding, and its [cost, x, y]."""
    rows, facts = site_facts(lowering, sites)
    return lowering.variables.locate(sites.target, rows), facts


def names(variables: Variables, nodes: Ints) -> list[str]:
    """Each ground PRV as the model would write it: `Seen(1, 2)`."""
    written = np.empty(len(nodes), object)
    for variable, own, positions in variables.among(nodes):
        args = [x.domain.labels(at) for x, at in zip(variable.logvars, positions, strict=True)]
        written[own] = (
            [f"{variable.name}({', '.join(row)})" for row in zip(*args, strict=True)] if args else variable.name
        )
    return list(written.tolist())
