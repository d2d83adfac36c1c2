"""Whose each PRV and action is. A *population* is all the individuals that the same logvars name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from pdecm.common.arrays import components
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.ancestry import Ancestry
from pdecm.compiler.ir.model import Model, Resource, Restrict
from pdecm.compiler.ir.queues import idle_position
from pdecm.compiler.ir.terms import Const, Logvar, Variable
from pdecm.compiler.ir.walk import atoms
from pdecm.grammar.diagnostics import LimitError, Span
from pdecm.runtime.limid.queues.scores import with_single_members


class Entangled(Exception):
    """Why the model is no restless bandit."""


@contextmanager
def refusing(span: Span | None = None, opening: str = "", hint: str | None = None) -> Iterator[None]:
    """Raises LimitError in the place of Entangled."""
    try:
        yield
    except Entangled as reason:
        raise LimitError.at(span, f"{opening}{reason}", hint) from None


Names = dict[Variable, tuple[Logvar, ...]]  # the logvars that name a variable's individual; a shared cause is left out


def populations_of(model: Model) -> list[Names]:
    """Variables that actions bear on together have one individual, named by the logvars that they all have."""
    affected = _affected(model)
    number = {variable: at for at, variable in enumerate(affected)}
    ties = [[prob.child, *atoms(prob.value)] for prob in model.probs] + [atoms(each.value) for each in model.utilities]
    lists = [[number[atom.variable] for atom in tie if atom.variable in number] for tie in ties]
    lists += [
        [at, number[atom.variable]] for each, at in number.items() for atom in each.given if atom.variable in number
    ]
    pairs = np.array([(each[0], other) for each in lists for other in each], np.int64).reshape(-1, 2)
    parts = components(len(affected), pairs[:, 0], pairs[:, 1]).tolist()
    clocks = {variable.queue.over for variable in affected if variable.queue}
    found: dict[tuple[Logvar, ...], Names] = {}
    for part in dict.fromkeys(parts):
        own = [variable for variable in affected if parts[number[variable]] == part]
        naming = tuple(x for x in own[0].logvars if x not in clocks and all(_matched(each, (x,)) for each in own))
        for variable in own:
            if (matched := _matched(variable, naming)) is None:
                raise Entangled(f"{variable.name} belongs to no one individual")
            found.setdefault(naming, {})[variable] = matched
    for variable in (each for each in model.variables if each not in number):
        for naming in sorted(filter(None, found), key=len, reverse=True):
            if matched := _matched(variable, naming):
                found[naming][variable] = matched
                break
    return list(found.values())


def with_single_periods(lowering: Lowering, populations: list[Names]) -> Lowering:
    """On groups in which only whole individuals are alike, and each limit is a row or is easily counted."""
    model = lowering.model
    names = {variable: naming for population in populations for variable, naming in population.items()}
    apart = {x.domain for variable in model.variables for x in variable.logvars if x not in names.get(variable, ())}
    lowering = with_single_members(lowering, apart)
    owners = [
        Resource(each.statement.span, each.statement.per, None, "", Const(0))
        for each in lowering.restrictions.own
        if not _is_easily_counted(model, each.statement, names)
    ]
    return lowering.split_for(owners) if owners else lowering


def _is_easily_counted(model: Model, limit: Restrict, names: Names) -> bool:
    """Whether it is one individual's, is reached a stage at a time, and then leaves the action idle."""
    action = limit.action.variable
    if action.queue is None:
        return False
    args = dict(zip(action.logvars, limit.action.args, strict=True))
    served = set(range(action.range.size)) - {idle_position(model, action)}
    is_own = all(arg in limit.per if x in names[action] else x is action.queue.over for x, arg in args.items())
    return is_own and set(limit.values) == served


def _affected(model: Model) -> list[Variable]:
    """The actions in the queue, and then all that depends on them."""
    queued = [variable for variable in model.variables if variable.queue]
    reached = Ancestry(model).descendants(queued)
    return queued + [variable for variable in model.variables if variable in reached and not variable.queue]


def _matched(variable: Variable, naming: tuple[Logvar, ...]) -> tuple[Logvar, ...] | None:
    """Its own logvar for each of these: the same, or else another over the same domain."""
    spare = [x for x in variable.logvars if x not in naming]
    found = []
    for wanted in naming:
        if wanted not in variable.logvars:
            if not (twins := [x for x in spare if x.domain is wanted.domain]):
                return None
            spare.remove(wanted := twins[0])
        found.append(wanted)
    return tuple(found)
