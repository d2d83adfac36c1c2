"""The tables of actions with `given`: as JSON, and as one row for each case."""

from typing import Any

import numpy as np

from pdecm.common.arrays import Ints, Mask, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.output.labels import spelt
from pdecm.output.naming import describe
from pdecm.output.tables import Coded, Columns, unused
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.policy_tables import Tables
from pdecm.runtime.terms.sights import sight


def records(lowering: Lowering, tables: Tables) -> list[dict[str, Any]]:
    """One for each group. Too many to list are added up by table, and then have no probabilities."""
    action = tables.action
    is_listed = tables.values.size <= 10 * LISTED and len(tables.rows) <= LISTED
    counts = lowering.grounder.exact_counts(tables.rows)
    chosen = np.arange(len(tables.rows))
    if not is_listed:
        kinds, chosen = row_ids([*tables.values.T, *tables.exists.T], len(chosen))
        counts, each = np.zeros(len(chosen), counts.dtype), counts
        np.add.at(counts, kinds, each)
    groups = describe(lowering, tables.rows) if is_listed else ["all groups"] * len(chosen)
    names = [spelt(atom) for atom in action.given]
    labels = action.range.labels()
    chances = tables.chances if is_listed else None
    found = []
    for node, count, group in zip(chosen.tolist(), counts.tolist(), groups, strict=True):
        rows = np.flatnonzero(tables.values[node] >= 0)
        digits = zip(names, action.given, np.unravel_index(rows, sight(action)), tables.exists[node], strict=True)
        seen = {name: atom.variable.range.labels(at) for name, atom, at, exists in digits if exists}
        rules = [
            {
                "when": {name: values[place] for name, values in seen.items()},
                "value": labels[tables.values[node, row]],
                "probability": None if chances is None else float(chances[node, row]),
            }
            for place, row in enumerate(rows)
        ]
        found.append({"action": action.name, "group": group, "count": count, "rules": rules})
    return found


def columns_of(lowering: Lowering, tables: Tables) -> Columns:
    """Ids, what is seen (empty where that does not exist), and the value to take."""
    from pdecm.output.members import entries_of, members

    action = tables.action
    (node, row) = np.nonzero(tables.values >= 0)
    columns, entry = entries_of(*members(lowering.groups, tables.rows), node)
    node = node[entry]
    row = row[entry]
    columns = seen_columns(columns, action, row, tables.exists[node])
    columns[unused(action.name, columns)] = Coded(action.range.labels(), tables.values[node, row])
    return columns


def seen_columns(ids: Columns, action: Variable, rows: Ints, exists: Mask) -> Columns:
    """After the ids, a column for each `given` term. `exists` is [line, term]."""
    columns = dict(ids)
    digits = np.unravel_index(rows, sight(action)) if action.given else ()
    for atom, at, is_there in zip(action.given, digits, exists.T, strict=True):
        labels = [*atom.variable.range.labels(), ""]
        columns[unused(spelt(atom), columns)] = Coded(labels, np.where(is_there, at, len(labels) - 1))
    return columns
