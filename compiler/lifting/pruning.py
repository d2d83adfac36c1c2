"""A model cut down to the ancestors of what its tasks, evidence and parfactors read. The other `prob`s sum to 1.

It is done on the statements, so what is left out is never grounded. Shachter (1986), "Evaluating influence diagrams",
calls it barren.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.ancestry import Ancestry
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Model, Prob, Query, Sampling, Solve, Statement, Task
from pdecm.compiler.ir.queues import has_queue
from pdecm.compiler.ir.statements import terms_of, with_swapped
from pdecm.compiler.ir.terms import Among, Apply, Atom, Const, Logvar, Term, Variable
from pdecm.compiler.ir.walk import free_logvars, substitute, subterms, swapped, transformed, unordered_places
from pdecm.compiler.lifting.demand import Demand

_VAST = 10_000  # individuals, who must not be gone through for the sake of a few
_MOST_COPIES = 300  # of a `prob`, one for each pattern
_SAMPLED = 3  # individuals of each logvar


def only_ancestors(model: Model, host: Host) -> Model:
    """The same object if nothing can be left out."""
    if model.parameters or not model.tasks or any(map(_reads_all, model.tasks)):
        return model  # a sheet of records or of visits may come to observe anything
    is_decided = any(variable.kind == "action" for variable in model.variables)
    demand = _for_actions(model, host)
    roots: list[Statement] = [*model.pins, *model.parfactors]
    for task in model.tasks:
        roots += task.targets if isinstance(task, Solve) else [task] if isinstance(task, Query) else []
        is_decided |= task.task in ("meu", "relia") if isinstance(task, Solve) else not getattr(task, "targets", ())
    if is_decided:
        roots += [*model.utilities, *model.resources, *model.restricts, *model.requires]
    for root in roots:
        demand.read_by(root)
    pruned = _restricted(model if is_decided else _without_decisions(model), demand)
    return model if pruned.variables == model.variables else pruned


def sample_of(model: Model, host: Host, costly: Iterable[Variable] | None) -> Model:
    """A model in which to look for errors. Of the costly PRVs and their descendants it has only the first groundings.

    With None, all are taken to be costly.
    """
    sampled = set(model.variables) if costly is None else Ancestry(model).descendants(costly)
    demand = _for_actions(model, host)
    for variable in model.variables:
        named = {}
        if variable in sampled and variable.logvars:
            grid = np.indices([min(logvar.domain.size, _SAMPLED) for logvar in variable.logvars[:4]])
            named = dict(enumerate(grid.reshape(len(grid), -1)))
        demand.want(variable, named)
    for root in (*model.pins, *model.parfactors):
        demand.read_by(root)
    if has_queue(model):  # which is at fault without its limits
        for root in (*model.restricts, *model.requires, *model.utilities):
            demand.read_by(root)
    return _restricted(replace(model if has_queue(model) else _without_decisions(model), tasks=()), demand)


def _for_actions(model: Model, host: Host) -> Demand:
    """A plan has a value for every action, and may use all that those see."""
    demand = Demand(model.probs, host)
    for action in (each for each in model.variables if each.kind == "action"):
        for read in (action, *(atom.variable for atom in action.given)):
            demand.want(read, {})
    return demand


def _reads_all(task: Task) -> bool:
    return isinstance(task, Sampling) or (isinstance(task, Solve) and task.task == "map" and not task.targets)


def _without_decisions(model: Model) -> Model:
    return replace(model, utilities=(), resources=(), restricts=(), requires=())


def _restricted(model: Model, demand: Demand) -> Model:
    demand.settle()
    patterns = demand.patterns
    # A PRV that only terms which are sure to be 0 mention stays declared, with no grounding.
    new = {v: _declared_for(v, demand) for v in model.variables if () not in patterns.get(v, {})}
    probs = tuple(copy for prob in model.probs if prob.child.variable in patterns for copy in _copies(prob, demand))
    model = with_swapped(replace(model, probs=probs), new)
    read = _mentioned(model)
    unread = {new[variable] for variable in new if variable not in patterns} - read
    tasks = tuple(_with_targets(task, new) if isinstance(task, Solve) else task for task in model.tasks)
    return replace(model, variables=tuple(each for each in model.variables if each not in unread), tasks=tasks)


def _mentioned(model: Model) -> set[Variable]:
    queries = (task for task in model.tasks if isinstance(task, Query))
    statements = *model.probs, *model.parfactors, *model.utilities, *model.pins, *model.requires, *queries
    terms = (term for statement in (*statements, *model.restricts) for term in terms_of(statement))
    return {part.variable for term in terms for part in subterms(term) if isinstance(part, Atom)}


def _with_targets(solve: Solve, new: Mapping[Variable, Variable]) -> Solve:
    targets = tuple(replace(each, target=swapped(each.target, new)) for each in solve.targets)
    return replace(solve, targets=targets) if targets else solve


def _declared_for(variable: Variable, demand: Demand) -> Variable:
    span = variable.span
    patterns = demand.patterns.get(variable, {})
    if (keys := demand.existing(variable)) is not None:  # its own `where` then need not tell anyone apart
        return replace(variable, where=Among.of(variable.logvars, keys, span))
    options = [Among.of([variable.logvars[p] for p in places], keys, span) for places, keys in patterns.items()]
    named: Term = options[0] if len(options) == 1 else Apply("or", tuple(options), span) if options else Const(0)
    if not options and variable.logvars:
        named = Apply("and", tuple(Among.of([x], np.zeros((0, 1), np.int64), span) for x in variable.logvars), span)
    return replace(variable, where=named if variable.where is None else Apply("and", (named, variable.where), span))


def _copies(prob: Prob, demand: Demand) -> Iterator[Prob]:
    """One for each pattern, if the domains are vast. Its arithmetic and offsets then tell nobody else apart."""
    variable = prob.child.variable
    (places, keys), *others = demand.patterns[variable].items()
    is_vast = any(variable.logvars[place].domain.size > _VAST for place in places)
    if others or not is_vast or len(keys) > _MOST_COPIES or unordered_places(variable):
        yield prob
        return
    rows = demand.bound(prob, places, keys)
    for row in range(len(rows)):
        yield _about(prob, {logvar: at[row : row + 1] for logvar, at in rows.positions.items()})


def _about(prob: Prob, individuals: Mapping[Logvar, Ints]) -> Prob:
    values = {logvar: Const(logvar.domain.value(int(at[0]))) for logvar, at in individuals.items()}

    def folded(term: Term) -> Term:
        if not isinstance(term, Atom):
            return term
        return replace(term, args=tuple(_as_constant(arg) for arg in term.args))

    def put(term: Term) -> Term:
        return transformed(substitute(term, values), folded)

    child = put(prob.child)
    assert isinstance(child, Atom)
    logvars = tuple(logvar for logvar in prob.logvars if logvar not in values)
    return Prob(prob.span, logvars, prob.where and put(prob.where), child, put(prob.value))


def _as_constant(arg: Term) -> Term:
    is_offset = isinstance(arg, Apply) and not free_logvars(arg) and all(isinstance(x, Const) for x in arg.operands)
    return Const(float(compute(arg, Scope()))) if is_offset else arg
