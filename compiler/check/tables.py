"""Tables: which row each combination takes, the rows that are missing, and those that are never reached."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.common.constants import BOOL, Constants
from pdecm.compiler.check import sets
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.references import Intervals
from pdecm.compiler.check.scope import AlreadyReported, Namespace
from pdecm.compiler.check.values import reject_bare
from pdecm.compiler.check.wording import counted, spell
from pdecm.compiler.ir.terms import Atom, Const, Facts, Lookup, TableTerm, Term
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, Edit, LimitError, ModelError, Span

Patterns = tuple[Intervals | None, ...]
_ROWS_ADDED = 64  # past this many missing rows, the repair is one row of `_`


def array_table(reader: Expressions, args: tuple[tree.Reference, ...], node: tree.Numbers, child: Atom | None) -> Term:
    """One lookup in the whole array, so that no later stage goes through its entries. `child` is that of a `prob`."""
    atoms = [reader.atom(arg, "prv", "action") for arg in args]
    if child and child.variable.range is not BOOL:
        atoms.append(child)
    if not atoms:
        return Const(float(node.values))
    ranges = tuple([atom.variable.range for atom in atoms])
    assert node.values.shape == tuple([among.size for among in ranges])
    return Lookup(Facts("this table", ranges, None, node.values.ravel(), math.nan, None), tuple(atoms), node.span)


def factor_table(
    reader: Expressions,
    args: tuple[tree.Reference, ...],
    node: tree.Table,
    entry: Callable[[tree.Expr], Term],
    blank: str,
) -> TableTerm:
    """`blank` is the entry that a repair gives to missing rows."""
    terms = []
    ranges = []
    names = []
    for arg in args:
        value = reader.read(arg)
        among = BOOL if value.kind == "truth" else value.set
        if among is None:
            reject_bare(reader.scope, value)
            message = f"{reader.scope.text(arg.span)} has no range, so it cannot be a table's argument"
            raise ModelError.at(
                arg.span, message, "use it in the entries, or compare it: data High(X): bool = ... > 10"
            )
        terms.append(value.term)
        ranges.append(among)
        names.append(value.name or reader.scope.text(arg.span))
    shape = [among.size for among in ranges]
    if len(shape) > limits.TABLE_ARGUMENTS or math.prod(shape) > limits.TABLE_CELLS:
        message = (
            f"this table has {len(shape)} arguments and {float(min(math.prod(shape), 10**300)):.3g} combinations; "
            f"the limits are {limits.TABLE_ARGUMENTS} and {limits.TABLE_CELLS:,}"
        )
        raise LimitError.at(node.span, message, "split it into smaller factors, or use a logvar and an aggregate")
    reader.scope.table_cells += math.prod(shape)
    if reader.scope.table_cells > limits.ALL_TABLE_CELLS:
        message = (
            f"with this one, the tables have more than {limits.ALL_TABLE_CELLS:,} combinations, which is the limit"
        )
        raise LimitError.at(node.span, message, "split the largest into smaller factors, or use coarser ranges")
    patterns, entries = read_rows(reader, node, ranges, names, entry)
    if _overlap_too_much(patterns, shape):
        message = f"the rows of this table match more than {limits.MATCHED_CELLS:,} combinations, which is the limit"
        raise LimitError.at(node.span, message, "split it into smaller factors, or let fewer of its rows overlap")
    choice = choose(reader.scope, node, patterns, shape)
    if choice.size and choice.min() < 0:
        raise _missing(reader.scope, node, choice, ranges, names, blank)
    return TableTerm(tuple(terms), tuple(ranges), choice, tuple(entries), node.span)


def read_rows(
    reader: Expressions,
    node: tree.Table,
    ranges: Sequence[Constants],
    names: Sequence[str],
    entry: Callable[[tree.Expr], Term],
) -> tuple[list[Patterns], list[Term]]:
    """Each row's fault is reported."""
    patterns = []
    entries = []
    for row in node.rows:
        with reader.scope.recovering():
            if len(row.patterns) != len(ranges):
                message = (
                    f"this row has {counted(len(row.patterns), 'pattern')}, for {counted(len(ranges), 'argument')}"
                )
                hint = f"give one for each of {', '.join(names)}; `_` matches anything" if names else "write `= value`"
                raise ModelError.at(row.span, message, hint)
            columns = zip(row.patterns, ranges, names, strict=True)
            patterns.append(tuple([sets.pattern(reader, *column) for column in columns]))
            entries.append(entry(row.value))
    if len(entries) < len(node.rows):
        raise AlreadyReported
    return patterns, entries


def choose(scope: Namespace, node: tree.Table, patterns: list[Patterns], shape: Sequence[int]) -> Ints:
    """The first row that matches each combination, or -1."""
    choice = np.full(shape, -1, np.min_scalar_type(-len(patterns) - 1))
    for number, row in enumerate(patterns):
        index = _index(row, shape)
        block = choice[index]
        if block.ndim == 0 and block < 0:
            choice[index] = number
        elif (free := block < 0).any():
            choice[index] = np.where(free, number, block)
        elif choice.size:
            hint = "the first matching row wins, and those above match all that this one does"
            scope.warn(node.rows[number].span, "this row is never used", hint if block.size else "it matches nothing")
    return choice


def warn_of_unused_rows(scope: Namespace, node: tree.Table, patterns: list[Patterns], shape: Sequence[int]) -> None:
    """For domains of any size: the stretches between the ends of patterns stand for their members."""
    places = []
    for axis, size in enumerate(shape):
        ends = sorted({0, size, *(end for row in patterns for interval in row[axis] or () for end in interval)})
        places.append({end: at for at, end in enumerate(ends)})
    stretches = [len(place) - 1 for place in places]
    if len(shape) <= limits.TABLE_ARGUMENTS and math.prod(stretches) <= limits.TABLE_CELLS:
        shrunk = [
            tuple(
                column and [(place[a], place[b]) for a, b in column] for column, place in zip(row, places, strict=True)
            )
            for row in patterns
        ]
        if not _overlap_too_much(shrunk, stretches):
            choose(scope, node, shrunk, stretches)


def _overlap_too_much(patterns: list[Patterns], shape: Sequence[int]) -> bool:
    def width(column: Intervals | None, size: int) -> int:
        return size if column is None else sum(stop - first for first, stop in column)

    matched = (math.prod(map(width, row, shape)) for row in patterns)
    return len(patterns) * math.prod(shape) > limits.MATCHED_CELLS and sum(matched) > limits.MATCHED_CELLS


def _index(row: Patterns, shape: Sequence[int]) -> tuple[int | slice | Ints, ...]:
    simple: list[int | slice] = []
    for column in row:
        if column is None:
            simple.append(slice(None))
        elif len(column) == 1:
            first, stop = column[0]
            simple.append(first if stop == first + 1 else slice(first, stop))
        else:
            whole = [[(0, size)] if column is None else column for column, size in zip(row, shape, strict=True)]
            return np.ix_(*(np.array([at for ends in column for at in range(*ends)], np.int64) for column in whole))
    return tuple(simple)


def _missing(
    scope: Namespace, node: tree.Table, choice: Ints, ranges: list[Constants], names: list[str], blank: str
) -> ModelError:
    gaps = np.flatnonzero(choice < 0)
    columns = np.unravel_index(gaps[:_ROWS_ADDED], choice.shape or (1,))
    spelt = [
        [f'"{label}"' if label in scope.names else spell(label, among) for label in among.labels(column)]
        for among, column in zip(ranges, columns, strict=False)
    ]
    rows = list(zip(*spelt, strict=True)) or [()]
    message = "no row matches " + ", ".join(f"{name} = {label}" for name, label in zip(names, rows[0], strict=True))
    if len(gaps) > 1:
        message += f", nor {len(gaps) - 1:,} other combination{'s' * (len(gaps) > 2)}"
    rest = ["_"] * len(ranges)
    hint = f"add the row `{', '.join(rows[0])}: ...`, or end with `{', '.join(rest)}: ...` for all the rest"
    added = [f"{', '.join(row)}: {blank}" for row in (rows if len(gaps) <= _ROWS_ADDED else [rest])]
    return ModelError(Diagnostic(message, node.span, hint, fix=_appending(node, added)))


def _appending(node: tree.Table, rows: list[str]) -> Edit:
    title = "Add the missing rows"
    end = node.span
    last = node.rows[-1].span if node.rows else None
    if last is None:
        at = (end.end_line, end.end_column - 1)
        text = f" {'; '.join(rows)} "
    elif last.end_line < end.end_line:
        indent = " " * (min(row.span.column for row in node.rows) - 1)
        at = (end.end_line, 1)
        text = "".join(f"{indent}{row}\n" for row in rows)
    else:
        at = (last.end_line, last.end_column)
        text = "".join(f"; {row}" for row in rows)
    return Edit(title, Span(*at, *at), text)
