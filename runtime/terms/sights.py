"""What an action with `given` sees."""

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable


def sight(action: Variable) -> tuple[int, ...]:
    """The shape of its tables: how many values each `given` term has."""
    return tuple(atom.variable.range.size for atom in action.given)


def seen_nodes(lowering: Lowering, action: Variable, chosen: Ints | None = None) -> Ints:
    """[node of the action, `given` term]: the node that it sees, or -1 where there is none."""
    variables = lowering.variables
    rows = variables.families[action].rows
    rows = rows if chosen is None else rows.take(chosen)
    return np.column_stack(
        [np.zeros((len(rows), 0), np.int64), *(variables.locate(atom, rows) for atom in action.given)]
    )
