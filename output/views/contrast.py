"""What it costs to force a choice, and what else changes then."""

import math
from collections.abc import Iterator
from itertools import groupby, permutations
from operator import itemgetter
from typing import Any

from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, Line, Table, number
from pdecm.output.digits import apart
from pdecm.output.labels import NOTATION, Wording, worded_table
from pdecm.output.naming import describe
from pdecm.output.result import Result
from pdecm.output.tables import Columns
from pdecm.output.views import plans
from pdecm.output.views.resources import Usage
from pdecm.runtime.decisions.contrast import changes
from pdecm.runtime.decisions.reasons import LISTED, is_settled
from pdecm.runtime.decisions.solvers import Decision

_TIE = 1e-13  # of an expected utility: less is its rounding error


class Contrast(Result):
    """`loses` is the expected utility that forcing the choice gives up. It is exact if `status` is `optimal`."""

    task = "why"

    def __init__(self, choice: str, best: Decision, forced: Decision) -> None:
        self.labels = forced.plan.lowering.model.labels
        self.title = f"Forcing {choice}"
        self._choice = choice
        self._best = best
        self.method = forced.method
        self.interrupted = forced.interrupted
        self._forced = forced
        self.status = "optimal" if best.is_optimal and forced.is_optimal else "feasible"
        if best.estimate or forced.estimate:
            self.status = "approximate"
        self.expected_utility: float = forced.expected_utility
        loss = best.expected_utility - forced.expected_utility
        loss = max(loss, 0.0) if self.status == "optimal" else loss  # a gain is then within the gap of a proof
        self.loses: float = loss if abs(loss) > _TIE * abs(self.expected_utility) else 0.0
        self._changes = changes(best.plan, forced.plan)

    def changes(self, most: int = LISTED, words: Wording = NOTATION) -> list[dict[str, Any]]:
        """Each value of a group whose count differs from that in the best plan."""
        lowering = self._forced.plan.lowering
        found = self._changes
        records = []
        for variable, family in lowering.variables.families.items():
            own = family.holds(found.nodes).nonzero()[0]
            if len(own := own[own < most]):
                groups = describe(lowering, family.rows.take(found.nodes[own] - family.first), words)
                rows = (
                    words.values(variable, found.values[own]),
                    groups,
                    found.before[own].tolist(),
                    found.after[own].tolist(),
                )
                keys = "action", "value", "group", "before", "after"
                name = words.name(variable.name)
                records += [dict(zip(keys, (name, *row), strict=True)) for row in zip(*rows, strict=True)]
        return records

    def page_title(self) -> str:
        return forcing(self._choice, Wording(self.labels, on_page=True))

    def fields(self) -> dict[str, Any]:
        return {
            "choice": self._choice,
            "loses": self.loses,
            "loss_bounds": list(span) if (span := self._loss_bounds()) else None,
            "expected_utility": self.expected_utility,
            "best_expected_utility": self._best.expected_utility,
            "changes": self.changes(),
            "plan": plans.records(self._forced.plan),
            "resources": self._usage().records(),
        }

    def tables(self) -> dict[str, Columns]:
        return plans.tables(self._forced.plan)

    def blocks(self) -> Iterator[Block]:
        before, after = apart([self.expected_utility + self.loses, self.expected_utility])
        change = f"loses {number(self.loses)}" if self.loses > 0 else f"gains {number(-self.loses)}"
        if self.status == "approximate" and self._best.is_optimal and self._forced.is_optimal:
            loss = change.replace(" ", " about ") if self.loses else "loses nothing"
            yield Line(f"That {loss}: by estimate, the expected utility goes from {before} to {after}.", "answer")
        elif self.status != "optimal":
            found = f"That {change if self.loses else 'loses nothing'} between the best plans found"
            yield Line(f"{found}, which are not both proved optimal: {self._doubt()}.", "answer")
            estimated = ", both by estimate" if self.status == "approximate" else ""
            yield Line(f"The expected utility goes from {before} to {after}{estimated}.", "warning")
        elif not self._is_settled():
            yield Line(f"That loses too little to tell exactly, at {after}: {self._doubt()}.", "answer")
        elif self.loses:
            yield Line(f"That {change}: the expected utility goes from {before} to {after}.", "answer")
        else:
            reason = "another plan is just as good" if self._has_changes() else "the best plan does so already"
            yield Line(f"That loses nothing: {reason}, at {after}.", "answer")
        yield from self._change_blocks()
        yield from self._usage().blocks()

    def _loss_bounds(self) -> tuple[float, float] | None:
        """The least and the most that the choice would lose if both plans were the very best."""
        best = self._best
        forced = self._forced
        if best.bound is None or forced.bound is None:
            return None
        return max(best.expected_utility - forced.bound, 0), max(best.bound - forced.expected_utility, 0)

    def _is_settled(self) -> bool:
        least, most = self._loss_bounds() or (0, math.inf)
        return is_settled(self.loses, most - least, self._best.evaluator.problem, self.expected_utility)

    def _doubt(self) -> str:
        if (span := self._loss_bounds()) is None:
            return "there is no bound on the true loss"
        return "the true loss is between {} and {}".format(*map(str, apart(span)))

    def _usage(self) -> Usage:
        return Usage(self._forced.plan)

    def _has_changes(self) -> bool:
        return len(self._changes.nodes) > 0

    def _change_blocks(self) -> Iterator[Block]:
        if len(self._changes.nodes):
            yield worded_table(self.labels, self._change_table)

    def _change_table(self, words: Wording) -> Table:
        most = PAGE_ROWS if words.on_page else ROWS
        shown = self.changes(4 * most, words)
        moves = [move for _, rows in groupby(shown, itemgetter("action", "group")) for move in _moves(list(rows))]
        titles = "action", "for", "how many", "from", "to"
        columns: Columns = dict(zip(titles, zip(*moves[:most], strict=True), strict=True))
        return Table("What changes", columns, max(len(moves) - most, 0) + (len(self._changes.nodes) - len(shown)) // 2)


def forcing(choice: str, words: Wording) -> str:
    """The title of a page, for a choice that is written as after `fix`."""
    from pdecm.output.phrases import chosen

    return f"Forcing {chosen(choice, words)}"


def _moves(changes: list[dict[str, Any]]) -> Iterator[tuple[str, str, int, str, str]]:
    """One group's changes, as members who go from one value to another."""
    gains = {row["value"]: row["after"] - row["before"] for row in changes}
    for source, target in permutations(gains, 2):
        if (members := min(-gains[source], gains[target])) > 0:
            gains[source] += members
            gains[target] -= members
            yield changes[0]["action"], changes[0]["group"], members, source, target
