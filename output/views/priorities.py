"""The scores of an action `by priority`."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, row_ids, run_starts
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Logvar, Variable
from pdecm.output.blocks import DIGITS, PAGE_ROWS, Block, Folded, Gloss, Table
from pdecm.output.labels import Wording
from pdecm.output.naming import describe
from pdecm.output.tables import Coded, Columns, cells, unused
from pdecm.output.views.rules import seen_columns
from pdecm.output.vocabulary import having
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.scores import Queued, ScoreTable
from pdecm.runtime.terms.sights import seen_nodes, sight

PRIORITY_GLOSS = Gloss(
    "A priority orders the queue: the highest is served first, for as long as the resources last. "
    "A case that has no priority is never served."
)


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


def sights(action: Variable, rows: Ints, exists: Mask, words: Wording) -> list[str]:
    """As `seen_in`, in a phrase for each."""
    if not action.given:
        return [""] * len(rows)
    kinds, firsts = row_ids([rows, *exists.T], len(rows))
    tests = []
    for atom, at in zip(action.given, np.unravel_index(rows[firsts], sight(action)), strict=True):
        name, is_plain = words.term(atom), words.is_plain(atom.variable.name)
        tests.append([having(name, [value], is_plain) for value in atom.variable.range.labels(at)])
    phrases = [" and ".join(compress(*each)) for each in zip(zip(*tests, strict=True), exists[firsts], strict=True)]
    return list(np.array(phrases, object)[kinds])


def rounded(scores: Floats) -> list[float]:
    """A score is no chance, so one that is nearly 1 needs no more digits than another."""
    return [float(f"{score:.{DIGITS}g}") if abs(score) <= 1 else score for score in scores.tolist()]


def without_stage(action: Variable, rows: Rows) -> Rows:
    over = action.queue.over if action.queue else None
    return Rows({logvar: at for logvar, at in rows.positions.items() if logvar is not over}, rows.counts)


def page_blocks(queues: Queues, queued: Queued) -> Iterator[Block]:
    """The scores of every stage, and who is in the groups that they name."""
    words = Wording(queued.lowering.model, on_page=True)
    for action, table in queued.scores.items():
        name = f"“{words.name(action.name)}”"
        if action.queue and (over := action.queue.over):
            title = f"The priorities of {name}, {words.name(over.name)} by {words.name(over.name)}"
            yield Folded(title, partial(_all_stages, queues, action, table, over, words))
        rows = without_stage(action, queues.families[action].rows)
        if np.any(rows.counts > 1):
            rows = rows.take(row_ids(list(rows.positions.values()), len(rows))[1])
            if len(rows) > 1:
                yield Folded(f"Who is in each group of the queue for {name}", partial(_groups, queues, rows, words))


def _all_stages(queues: Queues, action: Variable, table: ScoreTable, over: Logvar, words: Wording) -> Iterator[Block]:
    family = queues.families[action]
    node, row, value = np.nonzero(~np.isnan(table.scores))
    nodes, scores = table.nodes[node], table.scores[node, row, value]
    stages = family.rows.positions[over][nodes - family.first]
    shown = np.lexsort([-scores, over.domain.values(stages)])[:PAGE_ROWS]
    rows = without_stage(action, family.rows.take(nodes[shown] - family.first))
    columns: Columns = {words.name(over.name): over.domain.labels(stages[shown])}
    for name, column in (
        ("for", describe(queues.lowering, rows, words)),
        ("when", sights(action, row[shown], queues.seen_by(action, nodes[shown]) >= 0, words)),
        (words.name(action.name), words.values(action, value[shown])),
    ):
        if any(column):
            columns[unused(name, columns)] = column
    columns[unused("priority", columns)] = rounded(scores[shown])
    if len(shown):
        yield Table("", columns, len(scores) - len(shown))
        yield PRIORITY_GLOSS


def _groups(queues: Queues, rows: Rows, words: Wording) -> Iterator[Table]:
    from pdecm.output.views.individuals import by_individual

    yield by_individual(queues.lowering, rows, {"group": describe(queues.lowering, rows, words)}, words)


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
