"""What one run does differently from another: its params, whom it acts on, and where its gain comes from."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from pdecm.compiler.ir.queues import idle_position
from pdecm.compiler.ir.terms import Variable
from pdecm.output.blocks import PAGE_ROWS, Block, Folded, Line, Table, number
from pdecm.output.comparing.digest import Digest, Tally, tallies_of
from pdecm.output.comparing.grid import Compared, Grid, is_tie
from pdecm.output.digits import apart
from pdecm.output.labels import Wording, in_series
from pdecm.output.result import Result
from pdecm.output.tables import Columns, cells, unused

if TYPE_CHECKING:
    from pdecm.runtime.decisions.plan import Plan

_MOST_NAMED = 5  # individuals in a sentence
_MOST_VALUES = 6  # of one action, that each get a sentence
_Ids = tuple[str, ...]


class _Changes(Struct, frozen=True):
    """The individuals to whom two plans give different values of one action."""

    action: Variable
    values: dict[_Ids, tuple[str, str]]

    def who(self, value: str, side: int, words: Wording) -> str:
        """Those who have the value in only this one of the plans."""
        ids = [each for each, pair in self.values.items() if pair[side] == value]
        if len(ids) > 2 and len(self.action.logvars) == 1 and (logvar := self.action.logvars[0]).domain.listed is None:
            numbers = np.array(ids, np.int64)
            if numbers.max() - numbers.min() + 1 == len(ids):
                return words.members(logvar, [str(numbers.min()), str(numbers.max())], is_run=True)
        logvars = [logvar.name for logvar in self.action.logvars]
        named = ids if len(ids) <= _MOST_NAMED else ids[: _MOST_NAMED - 1]
        names = [" with ".join(map(words.argument, logvars, each)) for each in named]
        return in_series(names + [f"{len(ids) - len(named):,} more"] * (len(named) < len(ids))) if ids else ""

    def table(self, sides: list[str], words: Wording) -> Table:
        columns: Columns = {}
        for logvar, ids in zip(self.action.logvars, zip(*self.values, strict=True), strict=True):
            columns[unused(words.name(logvar.name), columns)] = ids
        for side, values in zip(sides, zip(*self.values.values(), strict=True), strict=True):
            columns[unused(side, columns)] = [words.value(self.action.name, value) for value in values]
        return Table("", columns)


def differences(grid: Grid, one: Compared, other: Compared, position: int, words: Wording) -> Iterator[Block]:
    """In the task at that position, which both have answered."""
    if changed := [name for name, value in one.params.items() if value != other.params[name]]:
        texts = (
            _instead(words.name(name) + " =", *(grid.param_text(name, run.params[name], words) for run in (one, other)))
            for name in changed
        )
        yield Line(f"It assumes {'; '.join(texts)}.")
    results = one.results[position], other.results[position]
    changes = _all_changes(*results) if words.on_page else {}
    sentences = [*_actions(*results, changes, words), *_rules(grid, *results, words)]
    if not sentences and (tallies := tallies_of(results[0])):
        is_known = all(tally.only is not None or name in changes for name, tally in tallies.items())
        sentences = ["Its plan is the same." if is_known else "Its plan has the same totals."]
    yield from map(Line, (*sentences, *_uses(*results, words), *_sources(*results, words)))
    sides = [grid.label(grid.runs.index(run), words) if run in grid.runs else "as written" for run in (one, other)]
    for name, each in changes.items():
        if each.values:
            title = f"Who is treated differently in “{sides[0]}” and “{sides[1]}” ({words.name(name)})"
            yield Folded(title, [each.table(sides, words)].copy)


def _instead(subject: str, own: object, other: object) -> str:
    return f"{subject} {own} instead of {other}"


def _actions(one: Result, other: Result, changes: dict[str, _Changes], words: Wording) -> Iterator[str]:
    theirs = tallies_of(other)
    for name, own in tallies_of(one).items():
        their, moved = theirs.get(name, Tally({}, 0)), changes.get(name)
        subject = f"“{words.name(name)}”"
        if own.only is not None:
            if own != their:
                chosen = (words.value(name, each.only or "") for each in (own, their))
                yield _instead(f"For {subject} it chooses", *chosen) + "."
        elif own.total is not None:
            count = f", with a change for {len(moved.values):,}" if moved and moved.values else ""
            if own.total != their.total:
                yield _instead(f"Its total of {subject} is", f"{own.total:,}", f"{their.total or 0:,}") + f"{count}."
            elif count:
                yield f"Its total of {subject} is the same{count}."
        else:
            sentences = list(_values(name, own, their, moved, words))
            yield from sentences[:_MOST_VALUES]
            if rest := sentences[_MOST_VALUES:]:
                yield f"It differs in {len(rest):,} more of the choices for {subject}."


def _values(name: str, own: Tally, their: Tally, moved: _Changes | None, words: Wording) -> Iterator[str]:
    for value in own.counts | their.counts:
        count, before = own.counts.get(value, 0), their.counts.get(value, 0)
        added, dropped = (moved.who(value, side, words) if moved else "" for side in (0, 1))
        who = "; ".join([f"also for {added}"] * bool(added) + [f"not for {dropped}"] * bool(dropped))
        subject = f"It chooses “{words.name(name) if value == 'true' else words.setting(name, value)}” for"
        if count != before:
            yield _instead(subject, f"{count:,}", f"{before:,}") + (f": {who}." if who else ".")
        elif who:
            yield f"{subject} as many, {count:,}, but {who}."


def _rules(grid: Grid, one: Result, other: Result, words: Wording) -> Iterator[str]:
    """Of the actions that are decided on what is seen."""
    if one.task != "meu":
        return
    for action in grid.base.model.variables:
        subject = f"“{words.name(action.name)}”"
        if action.queue or (action.given and any(isinstance(each, Digest) for each in (one, other))):
            yield f"Its {'priorities' if action.queue else 'rules'} for {subject} may differ, and are not compared."
        elif action.given and _rule_counts(one, action) != _rule_counts(other, action):
            yield f"Its rules for {subject} differ, or apply to different numbers."


def _rule_counts(result: Result, action: Variable) -> Counter[tuple[str, str]]:
    counts = Counter[tuple[str, str]]()
    for record in getattr(result, "policies", ()):
        if record["action"] == action.name:
            counts[record["group"], repr([(rule["when"], rule["value"]) for rule in record["rules"]])] += record[
                "count"
            ]
    return counts


def _uses(one: Result, other: Result, words: Wording) -> Iterator[str]:
    theirs = other.summary()
    texts = [
        _instead(f"{words.expression(key.removesuffix(' used'))},", *apart([own, their]))
        for key, own in one.summary().items()
        if key.endswith(" used") and not isinstance(own, str) and not isinstance(their := theirs.get(key, ""), str)
        if not is_tie(own, their)
    ]
    if texts:
        yield f"Resources used: {'; '.join(texts)}."


def _sources(one: Result, other: Result, words: Wording) -> Iterator[str]:
    theirs = other.parts()
    gains = {name: own - theirs[name] for name, own in one.parts().items() if not is_tie(own, theirs.get(name, own))}
    texts = [
        f"{number(abs(gains[name]))} {'better' if gains[name] > 0 else 'worse'} on “{words.name(name, 'utility')}”"
        for name in sorted(gains, key=lambda name: -gains[name])
    ]
    if texts:
        about = "about " * ("approximate" in (one.status, other.status))
        yield f"It does {about}{in_series(texts)}."


def _all_changes(one: Result, other: Result) -> dict[str, _Changes]:
    """Of the actions whose individuals are the same in both, and few enough to list."""
    plan, other_plan = one.plain_plan(), other.plain_plan()
    if plan is None or other_plan is None:
        return {}
    theirs = {each[0].name: each for each in _acted_on(other_plan)}
    changes = {}
    for action, idle, own in _acted_on(plan):
        if action.name in theirs and _have_same_individuals(action, theirs[action.name][0]):
            _, other_idle, their = theirs[action.name]
            pairs = {ids: (own.get(ids, idle), their.get(ids, other_idle)) for ids in own | their}
            changes[action.name] = _Changes(action, {ids: pair for ids, pair in pairs.items() if pair[0] != pair[1]})
    return changes


def _acted_on(plan: "Plan") -> Iterator[tuple[Variable, str, dict[_Ids, str]]]:
    """Each action with its idle value, and the value of everyone who has another."""
    from pdecm.output.members import member_lines
    from pdecm.output.views.stretches import parts

    for part in parts(plan):
        action = part.action
        idle = idle_position(plan.lowering.model, action)
        counts = part.counts * (part.values != idle)
        if action.logvars and not action.given and counts.sum(dtype=float) <= PAGE_ROWS:
            lines = member_lines(plan.lowering.groups, part.rows, plan.skips[part.stretches], counts)
            ids = zip(*(map(str, cells(column)) for column in lines.columns.values()), strict=True)
            values = dict(zip(ids, action.range.labels(part.values[lines.origin]), strict=True))
            yield action, "" if idle < 0 else action.range.labels(np.array([idle]))[0], values


def _have_same_individuals(one: Variable, other: Variable) -> bool:
    domains = ((x.domain, y.domain) for x, y in zip(one.logvars, other.logvars, strict=True))
    return all(
        (x.size, x.low) == (y.size, y.low) and np.array_equal(np.asarray(x.listed), np.asarray(y.listed))
        for x, y in domains
    )
