"""A table of constants and numbers as an array, where that leaves nothing to be said of its rows."""

import math
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.common.constants import BOOL, Constants
from pdecm.compiler.check.scope import Namespace
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError
from pdecm.grammar.parser import parse

_Statement = TypeVar("_Statement", tree.Prob, tree.Factor)

_CELLS_A_ROW = 10_000  # past which rows take much less memory than an array


def unpacked(scope: Namespace, node: _Statement) -> _Statement:
    """With an array for a literal table; or else with its rows parsed, so that each can be checked in its place."""
    if not isinstance(table := node.value, tree.LiteralTable):
        return node
    named = (*node.parents, node.child) if isinstance(node, tree.Prob) else node.args
    ranges = _ranges(scope, named)
    if ranges and (numbers := _numbers(scope, table, ranges, isinstance(node, tree.Prob))) is not None:
        return replace(node, value=tree.Numbers(table.span, numbers))
    file, errors = parse(table.text)
    if errors:
        raise ModelError(*(tree.moved(error, node.span.line - 1) for error in errors))
    [parsed] = tree.moved(file, node.span.line - 1).statements
    assert isinstance(parsed, type(node))
    return parsed


def _ranges(scope: Namespace, named: tuple[tree.Reference, ...]) -> list[Constants] | None:
    """If these are different PRVs, without logvars."""
    symbols = [scope.names.get(name.text) for name in named if isinstance(name, tree.Name)]
    meanings = (symbol.meaning for symbol in symbols if symbol and symbol.kind == "prv")
    variables = dict.fromkeys(each for each in meanings if isinstance(each, Variable) and not each.logvars)
    return [variable.range for variable in variables] if len(variables) == len(named) else None


def _numbers(scope: Namespace, table: tree.LiteralTable, ranges: list[Constants], is_prob: bool) -> Floats | None:
    """If each row is right and is used, and none is missing."""
    own = ranges.pop() if is_prob else BOOL
    shape = [among.size for among in ranges]
    entry = () if own is BOOL else (own.size,)
    count = len(table.entries)
    cells = math.prod(shape)
    most = min(_CELLS_A_ROW * count, limits.TABLE_CELLS, limits.ALL_TABLE_CELLS - scope.table_cells)
    matched = cells * sum("_" in patterns for patterns in table.patterns)
    if cells * math.prod(entry) > most or matched > limits.MATCHED_CELLS or len(shape) > limits.TABLE_ARGUMENTS:
        return None
    try:
        entries = np.array(table.entries, np.float64)
        columns = zip(ranges, zip(*table.patterns, strict=True), strict=True)
        indices = list(zip(*(_indices(scope, among, column) for among, column in columns), strict=True))
    except ValueError:
        return None
    choice = np.full(shape, -1)
    for number in reversed(range(count)):
        choice[indices[number]] = number
    if entries.shape[1:] != entry or own in scope.from_files or choice.min() < 0:
        return None
    if not np.bincount(choice.ravel(), minlength=count).all():
        return None
    scope.table_cells += cells
    return np.asarray(entries[choice])


def _indices(scope: Namespace, among: Constants, column: tuple[str, ...]) -> list[int | slice]:
    found: dict[str, int | slice] = {"_": slice(None)}
    for pattern in set(column) - {"_"}:
        if pattern in ("false", "true"):
            position = int(pattern == "true") if among is BOOL else -1
        else:
            position = -1 if pattern in scope.names else among.find(pattern.strip('"'))
        if position < 0:
            raise ValueError(pattern)
        found[pattern] = position
    return list(map(found.__getitem__, column))
