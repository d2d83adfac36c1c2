"""The tables of actions with `given`: as rules that a person can follow, as JSON, and as one row for each case."""

from collections import Counter
from collections.abc import Iterator
from string import ascii_uppercase
from typing import Any

import numpy as np

from pdecm.common.arrays import Ints, Mask, row_ids, run_starts
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Atom, Const, Logvar, Lookup, Named, Term, Variable
from pdecm.output.blocks import ROWS, Block, Line, Table
from pdecm.output.naming import describe
from pdecm.output.tables import Coded, Columns, cells, unused
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.policy_tables import Tables
from pdecm.runtime.terms.sights import sight

Rule = tuple[tuple[str, str], ...]  # when, and then which value

_MOST_LINES = 2 * ROWS
_SHORT = 6  # lines of a rule that needs no `otherwise`
_MOST_COLUMNS = 24
_MOST_NAMED = 6
_MORE = "; ..."


def spelt(term: Term, domain: Constants | None = None) -> str:
    """An atom, or an argument of one."""
    match term:
        case Atom() | Lookup() | Named():
            if isinstance(term, Atom):
                name = term.variable.name
                domains = tuple(logvar.domain for logvar in term.variable.logvars)
            else:
                name, domains = (
                    (term.name, term.domains) if isinstance(term, Named) else (term.facts.name, term.facts.domains)
                )
            return f"{name}({', '.join(map(spelt, term.args, domains))})" if term.args else name
        case Const() if domain is not None and domain.kind != "integer":
            return domain.labels(np.array([int(term.value)]))[0]
        case Const():
            return f"{term.value:.15g}"
        case Apply(op="+", operands=(left, Const(value=step))) if step < 0:
            return f"{spelt(left)} - {-step:.15g}"
        case Apply():
            return f" {term.op} ".join(map(spelt, term.operands))
    return term.name if isinstance(term, Logvar) else "..."


def rule_of(action: Variable, values: Ints) -> Rule:
    """A table's rows that can occur, with each condition left out that makes no difference."""
    cube = values.reshape(sight(action))
    for axis in reversed(range(cube.ndim)):
        common = cube.max(axis, keepdims=True)
        cube = common if np.all((cube == common) | (cube < 0)) else cube
    names = [spelt(atom) for atom in action.given]

    def lines(part: Ints, conditions: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        if np.all((part == part.max()) | (part < 0)):
            yield " and ".join(conditions) or "always", action.range.labels(np.array([part.max()]))[0]
            return
        axis = cube.ndim - part.ndim
        possible = np.flatnonzero(part.reshape(len(part), -1).max(axis=1) >= 0)
        kinds, firsts = row_ids(list(part[possible].reshape(len(possible), -1).T), len(possible))
        for kind, first in enumerate(possible[firsts]):
            test = _among(names[axis], action.given[axis].variable.range, possible[kinds == kind])
            yield from lines(part[first], (*conditions, test) if len(firsts) > 1 else conditions)

    rule = tuple(lines(cube, ()))
    if len(rule) <= _SHORT:
        return rule
    usual = Counter(value for _, value in rule).most_common(1)[0][0]
    return (*(line for line in rule if line[1] != usual), ("otherwise", usual))


def _among(name: str, constants: Constants, positions: Ints) -> str:
    if len(positions) > 2 and constants.listed is None and np.all(np.diff(positions) == 1):
        return f"{name} in {'..'.join(constants.labels(positions[[0, -1]]))}"
    labels = constants.labels(positions)
    return f"{name} = {labels[0]}" if len(labels) == 1 else f"{name} in {{{', '.join(labels)}}}"


def in_words(rule: Rule) -> str:
    return "; ".join(
        f"{when} {value}" if when in ("always", "otherwise") else f"{value} if {when}" for when, value in rule
    )


def blocks(lowering: Lowering, tables: Tables) -> Iterator[Block]:
    if not len(tables.rows):
        return
    action = tables.action
    (kinds, firsts) = row_ids(list(tables.values.T), len(tables.values))
    head = spelt(Atom(action, action.logvars, action.span))
    found: dict[Rule, int] = {}
    numbers = [found.setdefault(rule_of(action, tables.values[first]), len(found)) for first in firsts[:LISTED]]
    follows = np.array([*numbers, -1])[kinds.clip(max=LISTED)]
    names = list(ascii_uppercase) if len(found) <= len(ascii_uppercase) else [str(n + 1) for n in range(len(found))]
    lines = [(names[number] * (not at), *line) for rule, number in found.items() for at, line in enumerate(rule)]
    columns: Columns = dict(zip(("rule", "when", head), zip(*lines[:_MOST_LINES], strict=True), strict=True))
    if len(found) == 1:
        del columns["rule"]
    yield Table("", columns, max(len(lines) - _MOST_LINES, 0))
    is_complete = len(lines) <= _MOST_LINES
    if len(found) > 1:
        table = _schedule(lowering, tables.rows, [*names, ""], follows) or _followers(
            lowering, tables.rows, names, follows
        )
        is_complete &= table.omitted == 0 and not any(
            who.endswith(_MORE) for who in cells(table.columns.get("for", ()))
        )
        yield table
    if not is_complete:
        yield Line(f"--out DIR writes every table of {action.name} in full.", "note")


def _followers(lowering: Lowering, rows: Rows, names: list[str], follows: Ints) -> Table:
    counts = lowering.grounder.exact_counts(rows)
    shown = range(min(follows.max() + 1, ROWS))
    columns: Columns = {"rule": [names[n] for n in shown], "how many": [int(counts[follows == n].sum()) for n in shown]}
    columns["for"] = [_who(lowering, rows.take(follows == n)) for n in shown]
    return Table("", columns, int(follows.max()) + 1 - len(shown))


def _who(lowering: Lowering, rows: Rows) -> str:
    (logvar, at), *others = rows.positions.items()
    if not others and logvar.domain.listed is None and lowering.groups[logvar.domain].all_single:
        runs = np.split(at, run_starts(at - np.arange(len(at)))[1 : _MOST_NAMED + 1])
        named = [_among(logvar.name, logvar.domain, run) for run in runs[:_MOST_NAMED]]
        return "; ".join(named) + _MORE * (len(runs) > _MOST_NAMED)
    named = describe(lowering, rows.take(np.arange(min(len(rows), _MOST_NAMED))))
    return "; ".join(named) + _MORE * (len(rows) > _MOST_NAMED)


def _schedule(lowering: Lowering, rows: Rows, names: list[str], follows: Ints) -> Table | None:
    """Which rule each group follows at each value of one more logvar, such as the month."""
    logvars = sorted(rows.positions, key=lambda logvar: lowering.groups[logvar.domain].all_single)
    if len(logvars) != 2 or not lowering.groups[logvars[1].domain].all_single or logvars[0].domain is logvars[1].domain:
        return None
    (down, tops), (across, lefts) = (row_ids([rows.positions[logvar]], len(rows)) for logvar in logvars)
    if len(lefts) > _MOST_COLUMNS or len(tops) > _MOST_LINES:
        return None
    grid = np.full((len(lefts), len(tops)), -1)
    grid[across, down] = follows
    who = describe(lowering, Rows({logvars[0]: rows.positions[logvars[0]][tops]}, np.ones(len(tops))))
    titles = logvars[1].domain.labels(rows.positions[logvars[1]][lefts])
    titles[0] = f"{logvars[1].name} = {titles[0]}"
    letters = {title: [names[number] for number in column] for title, column in zip(titles, grid, strict=True)}
    return Table("", {unused("rule for", letters): who, **letters})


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
