"""The errors of actions `by priority`: what a queue could not carry out."""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, depths, reachable, split_rows
from pdecm.compiler.ir.model import Model, Require, Sampling, Solve
from pdecm.compiler.ir.queues import idle_position, stage_keys
from pdecm.compiler.ir.terms import Atom, Const, Measure, Term, Variable
from pdecm.compiler.ir.walk import children
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.dependencies import Dependencies
from pdecm.grammar.diagnostics import Diagnostic


def queue_errors(dependencies: Dependencies, has_cycle: bool) -> Iterator[Diagnostic]:
    model = dependencies.lowering.model
    for action in (variable for variable in model.variables if variable.queue):
        yield from _unservable(model, action)
    yield from _unanswerable(model)
    if not has_cycle:
        yield from _seen_before_it_is_decided(dependencies)


def _unservable(model: Model, action: Variable) -> Iterator[Diagnostic]:
    name = action.name
    if idle_position(model, action) < 0:
        hint = (
            f"those whom the queue skips need one: add {0 if action.range.kind == 'integer' else '`none`'} to its range"
        )
        yield Diagnostic(f"{name} is `by priority`, but has no idle value", action.span, hint)
    for restrict in model.restricts:
        if restrict.action.variable is action and restrict.at_least is not None:
            message = f"{name} is `by priority`, and a queue cannot promise an `at least`"
            yield Diagnostic(
                message, restrict.span, "reward it in a `utility`, or use `require ... with probability 0.95`"
            )
    for require in filter(_is_for_every_world, model.requires):
        if mention := next((atom for atom in _outside_measures(require.condition) if atom.variable is action), None):
            message = f"{name} is `by priority`, and a queue cannot keep a `require` in every world"
            hint = "state a limit with `restrict`, as `uses` or `at most`; or add `with probability 0.95`"
            yield Diagnostic(message, mention.span, hint)


def _unanswerable(model: Model) -> Iterator[Diagnostic]:
    action = next(variable for variable in model.variables if variable.queue)
    for task in model.tasks:
        if isinstance(task, Sampling) or (isinstance(task, Solve) and task.task in ("map", "logz")):
            what = "`sampling`" if isinstance(task, Sampling) else f"`solve {task.task}`"
            message = f"{what} cannot take a queue, and {action.name} is `by priority`"
            yield Diagnostic(message, task.span, "a queue works with `solve meu` and `query`", related=(action.span,))


def _is_for_every_world(require: Require) -> bool:
    return require.probability is None or require.probability == Const(1)


def _outside_measures(term: Term) -> Iterator[Atom]:
    if isinstance(term, Atom):
        yield term
    elif not isinstance(term, Measure):
        for child in children(term):
            yield from _outside_measures(child)


def _seen_before_it_is_decided(dependencies: Dependencies) -> Iterator[Diagnostic]:
    lowering = dependencies.lowering
    variables = lowering.variables
    stages = np.full(variables.declared, -np.inf)
    for action, family in variables.families.items():
        if action.queue:
            stages[family.nodes] = stage_keys(action, family.rows)
    parents, successors = dependencies.edges()
    if _runs_forward(lowering, stages > -np.inf, parents, successors):
        return
    latest = _latest_before(stages, parents, successors)
    for action, family in variables.families.items():
        for atom in action.given if action.queue else ():
            seen = variables.locate(atom, family.rows)
            if len(early := np.flatnonzero((seen >= 0) & (latest[seen] >= stages[family.nodes]))):
                node = family.first + int(early[0])
                term = int(seen[early[0]])
                is_behind = reachable(np.arange(len(stages)) == term, successors, parents)
                cause = int(np.argmax(is_behind & (stages >= stages[node])))
                yield _too_early(
                    lowering, atom, node, term, cause, "the same" if stages[cause] == stages[node] else "a later"
                )


def _too_early(lowering: Lowering, atom: Atom, node: int, term: int, cause: int, which: str) -> Diagnostic:
    variables = lowering.variables
    seen = variables.name(term) + ("" if term == cause else f", which depends on {variables.name(cause)}")
    message = f"{variables.name(node)} sees {seen}, an action of {which} stage"
    queue = variables.variable_of(node).queue
    if queue and queue.over:
        hint = f"all see their terms before any is served, so use a term of an earlier {queue.over.name}"
    else:
        hint = "without `over` there is a single stage; write `by priority over T`, with your logvar for time"
    return Diagnostic(message, atom.span, hint)


def _runs_forward(lowering: Lowering, is_queued: Mask, parents: Ints, successors: Ints) -> bool:
    """A quick proof: no arrow runs back in time, and time passes on all those out of the queue, or on all into it."""
    families = lowering.variables.families
    clocks = {variable.queue.over for variable in families if variable.queue}
    if len(clocks) > 1 or (clock := clocks.pop()) is None:
        return False
    time = np.full(len(is_queued), -1)
    for variable, family in families.items():
        if clock in variable.logvars:
            time[family.nodes] = family.rows.positions[clock]
    steps = time[successors] - time[parents]
    still = steps == 0
    return not np.any(steps < 0) and not (is_queued[parents[still]].any() and is_queued[successors[still]].any())


def _latest_before(stages: Floats, parents: Ints, successors: Ints) -> Floats:
    """For each node, the last stage among itself and all that it depends on."""
    latest = stages.copy()
    depth = depths(len(stages), parents, successors)[successors]
    for edges in sorted(split_rows([depth], len(depth)), key=lambda edges: depth[edges[0]]):
        np.maximum.at(latest, successors[edges], latest[parents[edges]])
    return latest
