"""What the model says of an action `by priority`: its idle value, and the stage of each grounding."""

import numpy as np

from pdecm.common.arrays import Floats, ascends
from pdecm.compiler.ir.ancestry import affected_by_actions
from pdecm.compiler.ir.model import Model, Query
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.ir.walk import variables_in

_IDLE_WORDS = frozenset(["none", "no", "nothing", "off", "0", "false"])
_BEFORE_ALL = -1e18  # the stage of a queue without `over`


def has_queue(model: Model) -> bool:
    return bool(model.queued)


def idle_position(model: Model, action: Variable) -> int:
    """The value that is called nothing, or else the only one that uses no resource; -1 if there is none."""
    if action.range.kind == "integer":
        return int(action.range.positions(np.zeros(1))[0])
    idle = [position for position, label in enumerate(action.range.labels()) if label.lower() in _IDLE_WORDS]
    restricts = [each for each in model.restricts if each.action.variable is action and each.uses]
    free = set(range(action.range.size)).difference(*(restrict.values for restrict in restricts))
    return idle[0] if idle else free.pop() if len(free) == 1 else -1


def stage_keys(action: Variable, rows: Rows) -> Floats:
    """For each of these groundings, a number that is equal within a stage, and higher in a later one.

    It is the value of the `over` logvar, so that actions over `1..12` and `2..12` meet in the same months.
    """
    assert action.queue is not None
    if (over := action.queue.over) is None:
        return np.full(len(rows), _BEFORE_ALL)
    at = rows.positions[over]
    return over.domain.values(at) if over.domain.is_consecutive or ascends(over.domain.values()) else at.astype(float)


def follows_queue(model: Model, query: Query) -> bool:
    """Whether the model has a queue, and some action may bear on the answer."""
    if not has_queue(model):
        return False
    terms = [target.term for target in query.targets] + [parfactor.value for parfactor in model.parfactors]
    return not query.targets or not affected_by_actions(model).isdisjoint(variables_in(*terms))
