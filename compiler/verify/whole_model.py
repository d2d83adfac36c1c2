"""Errors and warnings of the whole model: those that take its groundings to find."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import distinct, reachable
from pdecm.compiler.ir.ancestry import Ancestry
from pdecm.compiler.ir.entries import has_named
from pdecm.compiler.ir.graph import ACTION
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Model, Parfactor, Prob, Utility
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.queues import has_queue
from pdecm.compiler.ir.terms import Apply, Term
from pdecm.compiler.ir.walk import has_measure, has_total, params_in, table_cells, variables_in
from pdecm.compiler.lifting.shattering import model_groups
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.lowering.gates.factoring import factoring_for
from pdecm.compiler.lowering.occurrence import Undecided
from pdecm.compiler.lowering.variables import Assignment
from pdecm.compiler.rewriting.rephrasing import on_ordered_pairs
from pdecm.compiler.verify.dependencies import Dependencies, mentioned_nodes
from pdecm.compiler.verify.errors import collected, raise_all
from pdecm.compiler.verify.lost_groundings import lost_groundings
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError

_FEW_CELLS = 1_000  # of one grounding's table
_SHOWN_OF_CYCLE = 8  # nodes


def groups_of(model: Model, host: Host) -> Groups:
    return model_groups(_on_ordered_pairs(model), host)


def _on_ordered_pairs(model: Model) -> Model:
    parfactors = tuple(map(on_ordered_pairs, model.parfactors))
    return replace(model, parfactors=parfactors, utilities=tuple(map(on_ordered_pairs, model.utilities)))


def verified(model: Model, groups: Groups, host: Host) -> tuple[Lowering, tuple[Diagnostic, ...]]:
    """The model on its `groups_of`, and its warnings. Raises all the errors that it finds."""
    written = model.utilities
    model = replace(_on_ordered_pairs(model), factoring=factoring_for(model))
    lowering = Lowering(model, groups, host=host)
    errors: list[Diagnostic] = []
    warnings: list[Diagnostic] = []
    with collected(errors):
        for diagnostic in _structure(lowering):
            (errors if diagnostic.severity == "error" else warnings).append(diagnostic)
    for utility in written:
        with collected(errors):
            _check_no_term_is_lost(lowering, utility)
    has_actions = any(variable.kind == "action" for variable in model.variables)
    sound = lowering.plain_factors
    for statement in (each for each in model.probs + model.parfactors + model.utilities if each not in sound):
        # A statement too large for exact tables is left to the task, which may estimate.
        with collected(errors), suppress(LimitError):
            _check_values(lowering, statement, has_actions)
    raise_all(errors)
    if named := [prob for prob in model.probs if prob not in sound and has_named(prob)]:
        from pdecm.compiler.verify.ranges import check_ranges

        warnings += check_ranges(lowering, _known_in_advance(model, named))
    with suppress(LimitError, ModelError):  # the task reports those
        warnings += lost_groundings(lowering)
    if model.resources:
        from pdecm.compiler.rewriting.wide_amounts import with_requires_for
        from pdecm.compiler.verify.wide_resources import wide_resources

        if wide := wide_resources(lowering):
            lowering = lowering.with_model(with_requires_for(model, wide))
    if not model.tasks:
        from pdecm.compiler.verify.check_tasks import check_in_full

        check_in_full(lowering)
    return lowering, tuple(warnings)


def _known_in_advance(model: Model, probs: list[Prob]) -> list[Prob]:
    """Those that no uncertain param bears on. The others can be judged only once the posterior is known."""
    weighed = variables_in(*(each.value for each in model.parfactors if params_in(each.value)))
    uncertain = Ancestry(model).descendants({model.draw, *weighed} if model.draw else ())
    return [prob for prob in probs if prob.child.variable not in uncertain]


def _check_values(lowering: Lowering, statement: Prob | Parfactor | Utility, has_actions: bool) -> None:
    from pdecm.compiler.verify.soundness import is_logistic, is_sound, require_sound_measures

    if has_measure(statement.value):
        require_sound_measures(lowering, statement.value, lowering.rows(statement, statement.value))
        return
    if isinstance(statement, Prob) and is_logistic(statement):  # its records are summed with no table
        return
    if (
        has_actions
        and not isinstance(statement, Parfactor)
        and _may_go_untabulated(statement)
        and is_sound(lowering, statement)
    ):
        return
    try:
        lowering.factors(statement)
    except Undecided:
        # Two worlds can still be tried: those in which all take their first value, and their last.
        sizes = lowering.variables.nodes.sizes[: lowering.variables.declared]
        for values in (np.zeros_like(sizes), sizes - 1):
            lowering.under(Assignment(lowering.variables, values)).factors(statement)


def _may_go_untabulated(statement: Prob | Utility) -> bool:
    """A plan may never need the tables of a total or of long integers, which can be vast."""
    terms = [statement.value] if isinstance(statement, Prob) else [piece.term for piece in pieces(statement.value)]
    return any(has_total(term) or table_cells(term) > _FEW_CELLS for term in terms)


def _structure(lowering: Lowering) -> Iterator[Diagnostic]:
    model = lowering.model
    variables = lowering.variables
    prob_of = np.full(variables.declared, -1)
    plain = lowering.plain_tables
    for number, prob in enumerate(model.probs):
        if prob in plain and prob_of[node := plain[prob].nodes[-1]] < 0:
            prob_of[node] = number
            continue
        rows = lowering.rows(prob, prob.child, prob.value)
        nodes = variables.locate(prob.child, rows)
        family = variables.families[prob.child.variable]
        own = nodes - family.first
        repeated = np.bincount(own, rows.counts, len(family.rows))[own] > family.rows.counts[own] * (1 + 1e-15)
        if (taken := prob_of[nodes] >= 0).any():
            node = int(nodes[taken.argmax()])
            other = model.probs[prob_of[node]].span
            message = f"{variables.name(node)} already has a `prob`, on {other.place}"
            yield Diagnostic(message, prob.span, "keep the two apart with `where`", related=(other,))
        elif repeated.any():
            message = f"this gives {variables.name(int(nodes[repeated.argmax()]))} more than one `prob`"
            yield Diagnostic(message, prob.span, "bind the other logvars in an aggregate, such as `any(... for Y)`")
        prob_of[nodes] = number

    weighed = np.zeros(variables.declared, bool)
    dependencies = Dependencies(lowering)
    for parfactor in model.parfactors:
        weighed[nodes := dependencies.in_parfactor(parfactor)] = True
        if not model.probs:
            continue
        if model.draw:  # the weights are scaled for each value of the params
            nodes = nodes[nodes != variables.families[model.draw].first]
        if len(shifted := nodes[(prob_of[nodes] >= 0) & (lowering.known[nodes] < 0)]):
            stated = model.probs[prob_of[shifted[0]]].span
            name = variables.name(int(shifted[0]))
            message = f"{parfactor.name} shifts the distribution that {stated.place} states for {name}"
            hint = "weights multiply, so that `prob` is no longer its probability; to limit plans, use `require`"
            yield Diagnostic(message, parfactor.span, hint, "warning", (stated,))

    for variable, nodes in variables.by_variable((prob_of < 0) & ~weighed & (lowering.known < 0)):
        if variable.kind == "prv":
            message = f"{variables.name(int(nodes[0]))} has no distribution"
            yield Diagnostic(message, variable.span, "give it a `prob`, use it in a `parfactor`, or `observe` it")

    if len(cycle := dependencies.cycle()):
        names = [variables.name(node) for node in cycle[:_SHOWN_OF_CYCLE]]
        spans = [
            model.probs[prob_of[n]].span if prob_of[n] >= 0 else variables.variable_of(n).span
            for n in cycle[:_SHOWN_OF_CYCLE]
        ]
        path = " -> ".join([*names, names[0] if len(cycle) <= _SHOWN_OF_CYCLE else "..."])
        hint = "a `prob` or `given` may not depend on itself; for influence both ways, use a `parfactor`"
        yield Diagnostic(f"these depend on each other in a cycle: {path}", max(spans), hint)
    yield from _seen_too_early(lowering, dependencies)
    if has_queue(model):
        from pdecm.compiler.verify.queues import queue_errors

        yield from queue_errors(dependencies, has_cycle=bool(cycle))


def _seen_too_early(lowering: Lowering, dependencies: Dependencies) -> Iterator[Diagnostic]:
    variables = lowering.variables
    is_action = variables.nodes.kinds[: variables.declared] == ACTION
    undecided = is_action & (lowering.known < 0)
    observed = ~is_action & (lowering.known >= 0)
    if not (undecided.any() and observed.any()):
        return
    parents, children = dependencies.edges(given=False)
    early = np.flatnonzero(reachable(undecided, parents, children) & observed)
    for pin in distinct(lowering.pinned_by[early]):
        node = int(early[lowering.pinned_by[early] == pin][0])
        cause = int((reachable(np.arange(variables.declared) == node, children, parents) & undecided).argmax())
        message = f"{variables.name(node)} depends on the action {variables.name(cause)}, so it cannot be seen yet"
        hint = "`fix` the action if it was already taken, or let a later action see this with `given`"
        yield Diagnostic(message, lowering.model.pins[pin].span, hint)


def _check_no_term_is_lost(lowering: Lowering, utility: Utility) -> None:
    summands = list(_summands(utility.value))
    if len(summands) < 2:
        return
    grounder = lowering.grounder
    every = lowering.rows(utility)
    dropped = every.take(~grounder.exists(utility.value, every))
    for term in summands if len(dropped) else ():
        rows = dropped.take(grounder.exists(term, dropped))
        if len(lost := mentioned_nodes(lowering.variables, term, rows)[0]):
            place = grounder.scope(rows).describe(int(lost.min()))
            message = f"a term of {utility.name} would be lost{place}, where another term mentions what does not exist"
            raise ModelError.at(utility.span, message, "write two utilities, or leave that grounding out with `where`")


def _summands(term: Term) -> Iterator[Term]:
    if isinstance(term, Apply) and term.op in ("+", "-", "neg"):
        for operand in term.operands:
            yield from _summands(operand)
    else:
        yield term
