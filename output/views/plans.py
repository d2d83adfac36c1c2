"""A plan in the model's own words: as JSON, as tables to read, and as one row for each individual."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.output.blocks import ROWS, Block, Line, PageOnly, Table, number
from pdecm.output.labels import NOTATION, Wording, worded_table
from pdecm.output.naming import describe, share
from pdecm.output.tables import Columns, unused
from pdecm.output.views.stretches import ActionStretches, parts
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.reasons import LISTED

if TYPE_CHECKING:
    from pdecm.output.views.roster import Gains, Roster


class Alternative(Struct, frozen=True):
    """The best other value for one member, and the expected utility that it loses if all else stays as it is."""

    action: str
    value: str
    loses: float
    barred_by: str | None  # the restriction that it would break

    def effect(self) -> str:
        change = f"{'loses' if self.loses > 0 else 'gains'} {number(abs(self.loses))}" if self.loses else "ties"
        return change if self.barred_by is None else f"{change}; barred by {self.barred_by}"


Alternatives = Callable[[Wording], Sequence[Alternative | None]]  # one for each stretch, or none at all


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


def blocks(plan: Plan, alternatives: Alternatives | None = None, gains: "Gains | None" = None) -> Iterator[Block]:
    """By groups; and on a page, everyone who is acted on. Actions that divide the same groups alike share a table."""
    bundles: dict[Hashable, list[ActionStretches]] = {}
    for part in parts(plan):
        is_divided = len(part.values) <= ROWS and np.any(part.counts < part.rows.counts)
        shape = tuple((x.domain, at.tobytes()) for x, at in part.rows.positions.items()) if is_divided else part
        bundles.setdefault((shape, part.counts[:ROWS].tobytes()), []).append(part)
    model = plan.lowering.model
    others = cache(alternatives or (lambda words: ()))
    lone = [bundle[0] for bundle in bundles.values() if len(bundle) == 1 and len(bundle[0].values)]
    if lone:
        yield worded_table(model, partial(_by_action, plan, lone, others))
    for bundle in (bundle for bundle in bundles.values() if len(bundle) > 1):
        yield worded_table(model, partial(_by_group, plan, bundle, others))
    if crowded := [part.action.name for part in lone if len(part.values) > ROWS]:
        yield Line(f"--out DIR writes {' and '.join(crowded)} for each individual.", "note", on_page="")
    yield PageOnly(lambda: (block for roster in _rosters(plan, gains).values() for block in roster.page_blocks()))


def _by_action(plan: Plan, actions: Sequence[ActionStretches], alternatives: Alternatives, words: Wording) -> Table:
    settings: list[str] = []
    groups: list[str] = []
    closest: list[Alternative | None] = []
    for part in actions:
        if len(part.values) <= ROWS:
            values = part.action.range.labels(part.values)
            groups += _who(plan, part, np.arange(len(part.values)), words)
            closest += alternatives(words)[part.stretches] or [None] * len(values)
        else:
            totals = part.spans(" to " if words.on_page else "..")
            values = list(totals)
            groups += [share(count, sum(totals.values()), "") for count in totals.values()]
            closest += [None] * len(values)
        settings += [words.setting(part.action.name, value) for value in values]
    return _table({"action": settings, "for": groups}, closest, words, named=False)


def _by_group(plan: Plan, bundle: Sequence[ActionStretches], alternatives: Alternatives, words: Wording) -> Table:
    columns: dict[str, Sequence[str]] = {"for": _who(plan, bundle[0], np.arange(len(bundle[0].values)), words)}
    for part in bundle:
        columns[unused(words.name(part.action.name), columns)] = words.values(part.action, part.values)
    each = zip(*(alternatives(words)[part.stretches] for part in bundle), strict=True)
    return _table(columns, list(map(_closest, each)), words, named=True)


def _closest(alternatives: Iterable[Alternative | None]) -> Alternative | None:
    return min(filter(None, alternatives), key=lambda alternative: alternative.loses, default=None)


def _table(
    columns: dict[str, Sequence[str]], alternatives: Sequence[Alternative | None], words: Wording, named: bool
) -> Table:
    spell = words.setting if named else words.value
    columns = columns | {
        "runner-up": [spell(each.action, each.value) if each else "" for each in alternatives],
        "if one switched": [each.effect() if each else "" for each in alternatives],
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


def in_words(plan: Plan, words: Wording = NOTATION) -> str:
    """On one line, without the members that take an action's first value."""
    phrases = []
    for part in parts(plan):
        shown = np.flatnonzero((part.values > 0) | (not part.action.logvars))
        values = part.action.range.labels(part.values[shown])
        for value, who in zip(values, _who(plan, part, shown, words), strict=True):
            phrases.append(words.setting(part.action.name, value) + (f" for {who}" if who else ""))
    return "; ".join(phrases) or "; ".join(
        f"{words.setting(part.action.name, part.action.range.labels(part.values[:1])[0])} for all"
        for part in parts(plan)
        if len(part.values)
    )


def tables(plan: Plan, gains: "Gains | None" = None) -> dict[str, Columns]:
    return {name: roster.table() for name, roster in _rosters(plan, gains).items()}


def _rosters(plan: Plan, gains: "Gains | None") -> dict[str, "Roster"]:
    from pdecm.output.views.roster import Roster

    return {part.action.name: Roster(plan, part, gains) for part in parts(plan)}


def _who(plan: Plan, part: ActionStretches, chosen: Ints, words: Wording) -> list[str]:
    rows = part.rows.take(chosen)
    sizes = plan.lowering.grounder.exact_counts(rows).tolist()
    return [
        share(count, size, group, words)
        for count, size, group in zip(
            part.counts[chosen].tolist(), sizes, describe(plan.lowering, rows, words), strict=True
        )
    ]
