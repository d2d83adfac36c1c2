"""The same model with some of its actions `by priority`."""

from collections.abc import Mapping

from msgspec.structs import force_setattr, replace

from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.statements import with_swapped
from pdecm.compiler.ir.terms import Logvar, Queue, Variable
from pdecm.compiler.ir.walk import swapped


def with_queues(model: Model, clocks: Mapping[Variable, Logvar | None]) -> Model:
    """Each of these actions queues over its logvar. The model has no tasks."""
    new = {
        each: replace(each, queue=Queue(clocks[each], each.span) if each in clocks else each.queue)
        for each in model.variables
        if each.kind == "action"
    }
    for action in new.values():  # it may see its own earlier groundings
        force_setattr(action, "given", tuple(swapped(atom, new) for atom in action.given))
    return with_swapped(replace(model, tasks=()), new)
