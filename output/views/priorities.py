"""The scores of an action `by priority`."""

import math

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.output.tables import Coded, Columns, unused
from pdecm.output.views.rules import seen_columns
from pdecm.runtime.limid.queues.scores import ScoreTable
from pdecm.runtime.terms.sights import seen_nodes


def columns_of(lowering: Lowering, action: Variable, table: ScoreTable) -> Columns:
    """A line for each scored candidate: ids, what is seen (empty where that does not exist), the value, its score."""
    from pdecm.output.members import entries_of, members

    family = lowering.variables.families[action]
    own = table.nodes - family.first
    cells = np.flatnonzero(~np.isnan(table.scores))
    per_node = math.prod(table.scores.shape[1:])
    columns, entry = entries_of(*members(lowering.groups, family.rows.take(own)), cells // per_node)
    cells = cells[entry]
    node, cell = np.divmod(cells, per_node)
    row, value = np.divmod(cell, action.range.size)
    columns = seen_columns(columns, action, row, (seen_nodes(lowering, action) >= 0)[own][node])
    columns[unused(action.name, columns)] = Coded(action.range.labels(), value)
    columns[unused("priority", columns)] = table.scores.take(cells)
    return columns
