"""`pdecm why` for a model with `given`: the tables that change are listed too."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, Table
from pdecm.output.labels import NOTATION, Wording, worded_table
from pdecm.output.naming import describe
from pdecm.output.tables import Columns
from pdecm.output.views.contrast import Contrast
from pdecm.output.views.policy import BestPolicy
from pdecm.output.views.resources import Usage
from pdecm.output.views.rulebook import RuleWriter
from pdecm.runtime.decisions.contrast import common_groups
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.limid.policy_tables import plain_part, tables_of
from pdecm.runtime.limid.solvers import Policy


class PolicyContrast(Contrast):
    def __init__(self, choice: str, best: Decision, forced: Decision) -> None:
        assert isinstance(best, Policy)
        assert isinstance(forced, Policy)
        self._policies = best, forced
        super().__init__(choice, replace(best, plan=plain_part(best)), replace(forced, plan=plain_part(forced)))

    @cached_property
    def table_changes(self) -> list[dict[str, Any]]:
        """Each group that follows another rule than in the best plan."""
        return self._table_changes(NOTATION)

    def _table_changes(self, words: Wording) -> list[dict[str, Any]]:
        most = PAGE_ROWS if words.on_page else LISTED
        (first, before), (second, after) = map(tables_of, self._policies)
        common = self._forced.plan.lowering.regrouped(common_groups(first.groups, second.groups))
        found = []
        for old, new in zip(before, after, strict=True):
            action = new.action
            rows = common.variables.families[new.action].rows
            at = [rows.positions[logvar] for logvar in action.logvars]
            then, now = (
                tables.values[each.variables.find(action, at, len(rows)) - each.variables.families[action].first]
                for each, tables in ((first, old), (second, new))
            )
            moved = np.flatnonzero(np.any((then != now) & (then >= 0) & (now >= 0), axis=1))[:most]
            counts = common.grounder.exact_counts(rows)[moved].tolist()
            groups = describe(common, rows.take(moved), words)
            writer, name = RuleWriter(action, words), words.name(action.name)
            for node, count, group in zip(moved, counts, groups, strict=True):
                was, is_now = (writer.sentence(each[node]) for each in (then, now))
                found.append({"action": name, "group": group, "count": count, "before": was, "after": is_now})
        return found

    def fields(self) -> dict[str, Any]:
        return super().fields() | {
            "table_changes": self.table_changes,
            "policies": BestPolicy(self._policies[1]).policies,
        }

    def tables(self) -> dict[str, Columns]:
        return BestPolicy(self._policies[1]).tables()

    def _usage(self) -> Usage:
        return Usage(self._forced.plan, self._forced.slack)

    def _has_changes(self) -> bool:
        return super()._has_changes() or bool(self.table_changes)

    def _change_blocks(self) -> Iterator[Block]:
        yield from super()._change_blocks()
        if self.table_changes:
            yield worded_table(self.labels, self._rule_change_table)

    def _rule_change_table(self, words: Wording) -> Table:
        changes = self._table_changes(words)
        shown = [change.values() for change in changes[: PAGE_ROWS if words.on_page else ROWS]]
        titles = "action", "for", "how many", "from", "to"
        columns: Columns = dict(zip(titles, zip(*shown, strict=True), strict=True))
        return Table("Which rules change", columns, len(changes) - len(shown))
