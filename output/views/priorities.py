"""The scores of an action `by priority`."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from pdecm.common.arrays import Ints, Mask, run_starts
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.output.naming import describe
from pdecm.output.tables import Coded, Columns, cells, unused
from pdecm.output.views.rules import seen_columns
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.scores import Queued, ScoreTable
from pdecm.runtime.terms.sights import seen_nodes


def columns_of(lowering: Lowering, action: Variable, table: ScoreTable) -> Columns:
    """A line for each scored candidate: ids, what is seen (empty where that does not exist), the value, its score."""
    from pdecm.output.members import entries_of, members

    family = lowering.variables.families[action]
    own = table.nodes - family.first
    scored = np.flatnonzero(~np.isnan(table.scores))
    per_node = math.prod(table.scores.shape[1:])
    columns, entry = entries_of(*members(lowering.groups, family.rows.take(own)), scored // per_node)
    scored = scored[entry]
    node, cell = np.divmod(scored, per_node)
    row, value = np.divmod(cell, action.range.size)
    columns = seen_columns(columns, action, row, (seen_nodes(lowering, action) >= 0)[own][node])
    columns[unused(action.name, columns)] = Coded(action.range.labels(), value)
    columns[unused("priority", columns)] = table.scores.take(scored)
    return columns


def table_of(queued: Queued, action: Variable) -> ScoreTable:
    """A plan that does nothing may have none."""
    return queued.scores.get(action) or ScoreTable(np.zeros(0, np.int64), np.zeros((0, 1, action.range.size)))


def seen_in(action: Variable, rows: Ints, exists: Mask) -> list[dict[str, str]]:
    """For each row of its table, the value of each `given` term that exists."""
    columns = {name: cells(column) for name, column in seen_columns({}, action, rows, exists).items()}
    return [{name: own[line] for name, own in columns.items() if own[line] != ""} for line in range(len(rows))]


def records(queues: Queues, queued: Queued) -> list[dict[str, Any]] | None:
    """One for each group that has a scored candidate. None if there are too many."""
    if sum(len(table.nodes) for table in queued.scores.values()) > LISTED:
        return None
    lowering = queued.lowering
    found: list[dict[str, Any]] = []
    for action, table in queued.scores.items():
        node, row, value = np.nonzero(~np.isnan(table.scores))
        if len(node) > 10 * LISTED:
            return None
        starts = run_starts(node)
        family = queues.families[action]
        rows = family.rows.take(table.nodes[node[starts]] - family.first)
        sights = seen_in(action, row, queues.seen_by(action, table.nodes[node]) >= 0)
        lines = zip(sights, action.range.labels(value), table.scores[node, row, value].tolist(), strict=True)
        scores = [{"when": when, "value": label, "priority": score} for when, label, score in lines]
        ends = pairwise([*starts.tolist(), len(node)])
        groups = zip(describe(lowering, rows), lowering.grounder.exact_counts(rows).tolist(), ends, strict=True)
        found += [
            {"action": action.name, "group": group, "count": count, "scores": scores[first:last]}
            for group, count, (first, last) in groups
        ]
    return found
