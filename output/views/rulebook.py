"""The tables of an action with `given`, as rules that a person can follow, and who follows which."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from string import ascii_uppercase

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints, row_ids, run_starts
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Atom, Logvar, Variable
from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, Folded, Line, Table
from pdecm.output.labels import Wording, in_series
from pdecm.output.naming import describe
from pdecm.output.tables import Columns, cells, unused
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.policy_tables import Tables
from pdecm.runtime.terms.sights import sight

Rule = tuple[tuple[str, str], ...]  # when, and then which value
Following = tuple[Rows, dict[str, list[str]]]  # groups, and columns that say which rules they follow

_MOST_LINES = 2 * ROWS
_SHORT = 6  # lines of a rule that needs no `otherwise`
_MOST_COLUMNS = 24
_MOST_NAMED = 6
_MORE = "; ..."


class RuleWriter:
    """Of one action."""

    def __init__(self, action: Variable, words: Wording) -> None:
        self._action = action
        self._words = words
        self._test = cache(lambda axis, positions: words.among(action.given[axis], np.array(positions)))

    def rule(self, values: Ints) -> Rule:
        """A table's rows that can occur, with each condition left out that makes no difference."""
        cube = values.reshape(sight(self._action))
        for axis in reversed(range(cube.ndim)):
            common = cube.max(axis, keepdims=True)
            cube = common if np.all((cube == common) | (cube < 0)) else cube
        rule = tuple(self._lines(cube, ()))
        if len(rule) <= _SHORT:
            return rule
        usual = Counter(value for _, value in rule).most_common(1)[0][0]
        return (*(line for line in rule if line[1] != usual), ("otherwise", usual))

    def sentence(self, values: Ints) -> str:
        return "; ".join(
            f"{when} {value}" if when in ("always", "otherwise") else f"{value} if {when}"
            for when, value in self.rule(values)
        )

    def _lines(self, part: Ints, conditions: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        if np.all((part == part.max()) | (part < 0)):
            yield " and ".join(conditions) or "always", self._words.values(self._action, np.array([part.max()]))[0]
            return
        axis = len(self._action.given) - part.ndim
        possible = np.flatnonzero(part.reshape(len(part), -1).max(axis=1) >= 0)
        kinds, firsts = row_ids(list(part[possible].reshape(len(possible), -1).T), len(possible))
        for kind, first in enumerate(possible[firsts]):
            test = self._test(axis, tuple(possible[kinds == kind].tolist()))
            yield from self._lines(part[first], (*conditions, test) if len(firsts) > 1 else conditions)


def blocks(lowering: Lowering, tables: Tables) -> Iterator[Block]:
    if not len(tables.rows):
        return
    book = _Rulebook(lowering, tables, Wording(lowering.model))
    page = _Rulebook(lowering, tables, Wording(lowering.model, on_page=True))
    shown = [replace(book.rules(), whole=page.rules)]
    if book.has_several:
        shown.append(replace(book.followers(), whole=page.followers))
    yield from shown
    if book.has_several and np.any(tables.rows.counts > 1):
        yield Folded(f"The rules for {page.subject}, one by one", page.individuals)
    if any(each.omitted or any(who.endswith(_MORE) for who in cells(each.columns.get("for", ()))) for each in shown):
        yield Line(f"--out DIR writes every table of {tables.action.name} in full.", "note", on_page="")


class _Rulebook:
    def __init__(self, lowering: Lowering, tables: Tables, words: Wording) -> None:
        self._lowering = lowering
        self._tables = tables
        self._rows = tables.rows
        self._words = words
        self.subject = f"“{words.name(tables.action.name)}”"

    @property
    def has_several(self) -> bool:
        return len(self._numbered[0]) > 1

    @cached_property
    def _numbered(self) -> tuple[dict[Rule, int], Ints]:
        """Each different rule, and the number of each row's; -1 past as many as can be shown."""
        values = self._tables.values
        most = PAGE_ROWS if self._words.on_page else LISTED
        kinds, firsts = row_ids(list(values.T), len(values))
        writer = RuleWriter(self._tables.action, self._words)
        found: dict[Rule, int] = {}
        numbers = [found.setdefault(writer.rule(values[first]), len(found)) for first in firsts[:most]]
        return found, np.array([*numbers, -1])[kinds.clip(max=most)]

    @cached_property
    def _names(self) -> list[str]:
        """The last is for no rule."""
        count = len(self._numbered[0])
        return [*(ascii_uppercase if count <= len(ascii_uppercase) else map(str, range(1, count + 1))), ""]

    def rules(self) -> Table:
        action, words = self._tables.action, self._words
        lines = [
            (self._names[number] if words.on_page or not at else "", *line)
            for rule, number in self._numbered[0].items()
            for at, line in enumerate(rule)
        ]
        most = PAGE_ROWS if words.on_page else _MOST_LINES
        names, conditions, values = zip(*lines[:most], strict=True)
        columns: Columns = {"rule": names, "when": conditions} if self.has_several else {"when": conditions}
        columns[unused(words.term(Atom(action, action.logvars, action.span)), columns)] = values
        title = f"The rule{'s' * self.has_several} for {self.subject}"
        if action.logvars and not self.has_several:
            title += f", the same for every {in_series([words.name(logvar.name) for logvar in action.logvars])}"
        return Table(title if words.on_page else "", columns, len(lines) - len(values))

    def followers(self) -> Table:
        on_page = self._words.on_page
        following = self._schedule or (self._spells if on_page else None)
        if following is None:
            return self._by_rule()
        rows, about = following
        shown = rows.take(np.arange(min(len(rows), PAGE_ROWS)))
        who = describe(self._lowering, shown, self._words)
        columns: Columns = {unused("for" if on_page else "rule for", about): who} if rows.positions else {}
        columns |= {name: column[: len(shown)] for name, column in about.items()}
        return Table(f"Which rule to follow for {self.subject}" if on_page else "", columns, len(rows) - len(shown))

    def individuals(self) -> Iterator[Table]:
        from pdecm.output.views.individuals import by_individual

        yield by_individual(self._lowering, *(self._schedule or self._spells), self._words)

    def _by_rule(self) -> Table:
        follows = self._numbered[1]
        counts = self._lowering.grounder.exact_counts(self._rows)
        shown = range(min(follows.max() + 1, ROWS))
        columns: Columns = {"rule": self._names[: len(shown)]}
        columns["how many"] = [int(counts[follows == number].sum()) for number in shown]
        columns["for"] = [self._who(self._rows.take(follows == number)) for number in shown]
        return Table("", columns, int(follows.max()) + 1 - len(shown))

    def _who(self, rows: Rows) -> str:
        (logvar, at), *others = rows.positions.items()
        if not others and logvar.domain.listed is None and self._is_single(logvar):
            runs = np.split(at, run_starts(at - np.arange(len(at)))[1 : _MOST_NAMED + 1])
            named = [self._words.among(logvar, run) for run in runs[:_MOST_NAMED]]
            return "; ".join(named) + _MORE * (len(runs) > _MOST_NAMED)
        named = describe(self._lowering, rows.take(np.arange(min(len(rows), _MOST_NAMED))), self._words)
        return "; ".join(named) + _MORE * (len(rows) > _MOST_NAMED)

    @cached_property
    def _schedule(self) -> Following | None:
        """A column for each value of one more logvar, such as the month."""
        rows, words = self._rows, self._words
        if len(rows.positions) != 2:
            return None
        who, period = sorted(rows.positions, key=self._is_single)
        if not self._is_single(period) or who.domain is period.domain:
            return None
        (down, tops), (across, lefts) = (row_ids([rows.positions[logvar]], len(rows)) for logvar in (who, period))
        if len(lefts) > _MOST_COLUMNS or (len(tops) > _MOST_LINES and not words.on_page):
            return None
        grid = np.full((len(lefts), len(tops)), -1)
        grid[across, down] = self._numbered[1]
        titles = period.domain.labels(rows.positions[period][lefts])
        # A narrow page sets each title over its own cell, far from the first.
        named = len(titles) if words.on_page else 1
        titles[:named] = [words.individual(period.name, title) for title in titles[:named]]
        letters = dict(zip(titles, np.array(self._names, object)[grid].tolist(), strict=True))
        return Rows({who: rows.positions[who][tops]}, rows.counts[tops]), letters

    @cached_property
    def _spells(self) -> Following:
        """A line for each group, and for each run of periods in which it keeps to one rule."""
        rows, follows = self._rows, self._numbered[1]
        names = np.array(self._names, object)
        *others, period = rows.positions
        is_shared = any(logvar.domain is period.domain for logvar in others)
        if not others or is_shared or period.domain.listed is not None or not self._is_single(period):
            return rows, {"rule": names[follows].tolist()}
        owners, _ = row_ids([rows.positions[logvar] for logvar in others], len(rows))
        order = np.lexsort([rows.positions[period], owners])
        at = rows.positions[period][order]
        goes_on = (np.diff(owners[order]) == 0) & (np.diff(at) == 1) & (np.diff(follows[order]) == 0)
        starts, ends = np.flatnonzero(np.append(True, ~goes_on)), np.flatnonzero(np.append(~goes_on, True))
        spans = zip(period.domain.labels(at[starts]), period.domain.labels(at[ends]), strict=True)
        about = {self._words.name(period.name): [low if low == high else f"{low} to {high}" for low, high in spans]}
        about[unused("rule", about)] = names[follows[order[starts]]].tolist()
        firsts = rows.take(order[starts])
        return Rows({logvar: firsts.positions[logvar] for logvar in others}, firsts.counts), about

    def _is_single(self, logvar: Logvar) -> bool:
        return self._lowering.groups[logvar.domain].all_single
