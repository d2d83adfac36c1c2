"""A plan in the model's own words: as JSON, as tables to read, and as one row for each individual."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.output.blocks import ROWS, Block, Line, Table, number
from pdecm.output.naming import describe, share
from pdecm.output.tables import Coded, Columns, unused
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.reasons import LISTED

_LONG_RANGE = 10_000  # values


class Alternative(Struct, frozen=True):
    """The best other value for one member, and the expected utility that it loses if all else stays as it is."""

    action: str
    value: str
    loses: float
    barred_by: str | None  # the restriction that it would break

    def effect(self) -> str:
        change = f"{'loses' if self.loses > 0 else 'gains'} {number(abs(self.loses))}" if self.loses else "ties"
        return change if self.barred_by is None else f"{change}; barred by {self.barred_by}"


class ActionStretches(Struct, frozen=True, eq=False):
    """One action's stretches of a plan."""

    action: Variable
    stretches: slice
    rows: Rows
    values: Ints
    counts: Ints

    def totals(self) -> dict[str, int]:
        """How many take each value that any takes, from the last value to the first."""
        values, codes = self.taken()
        totals = np.zeros(len(values), np.int64)
        np.add.at(totals, codes, self.counts)
        held = np.flatnonzero(totals)[::-1]
        return dict(zip(self.action.range.labels(values[held]), totals[held].tolist(), strict=True))

    def taken(self) -> tuple[Ints, Ints]:
        """The action's values, or of a long range those that are taken; and each stretch's place among them."""
        if self.action.range.size <= _LONG_RANGE:
            return np.arange(self.action.range.size), self.values
        return np.unique(self.values, return_inverse=True)

    def spans(self) -> dict[str, int]:
        """As `totals`, but many integers are added up as one span, beside the lowest."""
        totals = self.totals()
        if len(totals) <= ROWS or self.action.range.kind != "integer" or not self.action.range.is_consecutive:
            return totals
        highest, *_, second, lowest = totals
        return {f"{second}..{highest}": sum(totals.values()) - totals[lowest], lowest: totals[lowest]}


def parts(plan: Plan) -> Iterator[ActionStretches]:
    for variable, family in plan.lowering.variables.families.items():
        own = slice(*np.searchsorted(plan.nodes, [family.first, family.first + len(family.rows)]))
        if variable.kind == "action" and (own.stop > own.start or not (variable.given or variable.queue)):
            yield ActionStretches(
                variable, own, family.rows.take(plan.nodes[own] - family.first), plan.values[own], plan.counts[own]
            )


def records(plan: Plan, alternatives: Sequence[Alternative | None] = ()) -> list[dict[str, Any]]:
    """One for each value of each group. Too many to list are added up by value."""
    found: list[dict[str, Any]] = []
    for part in parts(plan):
        name = part.action.name
        if len(plan.nodes) > LISTED:
            found += [{"action": name, "value": v, "count": n, "group": "all groups"} for v, n in part.totals().items()]
            continue
        merged: dict[tuple[int, str], dict[str, Any]] = {}
        columns = part.action.range.labels(part.values), part.counts.tolist(), describe(plan.lowering, part.rows)
        for stretch, (value, count, group) in enumerate(zip(*columns, strict=True), part.stretches.start):
            blank = {"action": name, "value": value, "count": 0, "group": group}
            record = merged.setdefault((int(plan.nodes[stretch]), value), blank)
            record["count"] += count
            if alternatives:
                record["runner_up"] = _closest([record.get("runner_up"), alternatives[stretch]])
        found += merged.values()
    return found


def blocks(plan: Plan, alternatives: Sequence[Alternative | None] = ()) -> Iterator[Block]:
    """`alternatives` has one for each stretch. Actions that divide the same groups alike share a table."""
    bundles: dict[Hashable, list[ActionStretches]] = {}
    for part in parts(plan):
        is_divided = len(part.values) <= ROWS and np.any(part.counts < part.rows.counts)
        shape = tuple((x.domain, at.tobytes()) for x, at in part.rows.positions.items()) if is_divided else part
        bundles.setdefault((shape, part.counts[:ROWS].tobytes()), []).append(part)

    lines: list[tuple[str, str, Alternative | None]] = []
    crowded = []
    for part in (bundle[0] for bundle in bundles.values() if len(bundle) == 1):
        if len(part.values) <= ROWS:
            values = part.action.range.labels(part.values)
            who = _who(plan, part, np.arange(len(part.values)))
            others = [*alternatives[part.stretches], *[None] * ROWS]
        else:
            totals = part.spans()
            values = list(totals)
            who = [share(count, sum(totals.values()), "") for count in totals.values()]
            others = [None] * len(who)
            crowded.append(part.action.name)
        lines += zip([f"{part.action.name} = {value}" for value in values], who, others, strict=False)
    if lines:
        actions, groups, closest = zip(*lines, strict=True)
        yield _table({"action": actions, "for": groups}, closest, named=False)
    for bundle in (bundle for bundle in bundles.values() if len(bundle) > 1):
        columns: dict[str, Sequence[str]] = {"for": _who(plan, bundle[0], np.arange(len(bundle[0].values)))}
        columns |= {part.action.name: part.action.range.labels(part.values) for part in bundle}
        each = zip(*(alternatives[part.stretches] for part in bundle), strict=True)
        yield _table(columns, list(map(_closest, each)), named=True)
    if crowded:
        yield Line(f"--out DIR writes {' and '.join(crowded)} for each individual.", "note")


def _closest(alternatives: Iterable[Alternative | None]) -> Alternative | None:
    return min(filter(None, alternatives), key=lambda alternative: alternative.loses, default=None)


def _table(columns: dict[str, Sequence[str]], alternatives: Sequence[Alternative | None], named: bool) -> Table:
    columns = columns | {
        "runner-up": [(f"{a.action} = {a.value}" if named else a.value) if a else "" for a in alternatives],
        "if one switched": [a.effect() if a else "" for a in alternatives],
    }
    return Table("", {title: cells for title, cells in columns.items() if any(cells)})


def summary(plan: Plan) -> dict[str, float | str]:
    """Its cells in a comparison of scenarios."""
    totals: dict[str, float | str] = {}
    for part in parts(plan):
        counts = part.totals()
        labels = part.action.range.labels(np.arange(1, min(part.action.range.size, 5)))
        name = part.action.name
        totals |= (
            {f"{name} = {v}": counts.get(v, 0) for v in labels} if part.action.logvars else {name: "".join(counts)}
        )
    return totals


def in_words(plan: Plan) -> str:
    """On one line, without the members that take an action's first value."""
    phrases = []
    for part in parts(plan):
        shown = np.flatnonzero((part.values > 0) | (not part.action.logvars))
        for value, who in zip(part.action.range.labels(part.values[shown]), _who(plan, part, shown), strict=True):
            phrases.append(f"{part.action.name} = {value}" + (f" for {who}" if who else ""))
    return "; ".join(phrases) or "; ".join(
        f"{part.action.name} = {part.action.range.labels(part.values[:1])[0]} for all"
        for part in parts(plan)
        if len(part.values)
    )


def tables(plan: Plan) -> dict[str, Columns]:
    from pdecm.output.members import members

    found = {}
    skips = plan.skips
    for part in parts(plan):
        columns, origin = members(plan.lowering.groups, part.rows, skips[part.stretches], part.counts)
        values, codes = part.taken()
        columns[unused(part.action.name, columns)] = Coded(part.action.range.labels(values), codes[origin])
        found[part.action.name] = columns
    return found


def _who(plan: Plan, part: ActionStretches, chosen: Ints) -> list[str]:
    rows = part.rows.take(chosen)
    sizes = plan.lowering.grounder.exact_counts(rows).tolist()
    return list(map(share, part.counts[chosen].tolist(), sizes, describe(plan.lowering, rows)))
