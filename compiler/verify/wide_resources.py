"""Which resources would list too many values of actions, and are sound enough to be a `require` instead."""

import numpy as np

from pdecm.compiler.ir.model import Resource, Solve
from pdecm.compiler.ir.terms import Apply
from pdecm.compiler.ir.walk import atoms
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.rewriting.wide_amounts import is_plain_sum
from pdecm.compiler.verify.intervals import upper_bound

_FEW_VALUES = 1_000  # of an action
_FEW_ENTRIES = 2_000_000  # of a resource's rows


def wide_resources(lowering: Lowering) -> list[Resource]:
    """None where ReLiA, a rule or a queue reads the rows themselves."""
    model = lowering.model
    if any(variable.given or variable.queue for variable in model.variables):
        return []
    if any(isinstance(task, Solve) and task.task == "relia" for task in model.tasks):
        return []
    uses = [(restrict, use) for restrict in model.restricts for use in restrict.uses]
    entries = dict.fromkeys(model.resources, 0.0)
    for restrict, use in uses:
        if restrict.action.variable.range.size > _FEW_VALUES and any(atoms(use.amount)):
            entries[use.resource] += len(lowering.rows(restrict, restrict.action, use.amount)) * len(restrict.values)
    for restrict, use in uses:
        if entries[use.resource] > _FEW_ENTRIES:
            rows = lowering.rows(restrict, restrict.action, use.amount)
            least = -upper_bound(lowering, Apply("neg", (use.amount,), use.span), rows) if len(rows) else 0
            if np.isnan(least) or least < 0 or not is_plain_sum(restrict):
                entries[use.resource] = 0
    return [resource for resource, count in entries.items() if count > _FEW_ENTRIES]
