"""The same model with some of its actions `by priority`."""

from collections.abc import Mapping

from msgspec.structs import force_setattr, replace

from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.statements import rewritten
from pdecm.compiler.ir.terms import Atom, Logvar, Queue, Term, Variable
from pdecm.compiler.ir.walk import transformed


def with_queues(model: Model, clocks: Mapping[Variable, Logvar | None]) -> Model:
    """Each of these actions queues over its logvar. The model has no tasks."""
    new = {
        each: replace(each, queue=Queue(clocks[each], each.span) if each in clocks else each.queue)
        for each in model.variables
        if each.kind == "action"
    }

    def atom(old: Atom) -> Atom:
        return replace(old, variable=new[old.variable]) if old.variable in new else old

    def change(term: Term) -> Term:
        return transformed(term, lambda part: atom(part) if isinstance(part, Atom) else part)

    for action in new.values():  # it may see its own earlier groundings
        force_setattr(action, "given", tuple(map(atom, action.given)))
    restricts = (
        replace(
            each, action=atom(each.action), uses=tuple(replace(use, amount=change(use.amount)) for use in each.uses)
        )
        for each in model.restricts
    )
    return replace(
        rewritten(replace(model, tasks=()), change),
        variables=tuple(new.get(each, each) for each in model.variables),
        pins=tuple(replace(each, target=atom(each.target)) for each in model.pins),
        restricts=tuple(restricts),
    )
