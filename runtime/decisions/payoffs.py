"""Additive tables over action nodes, recast as tables over choices."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask, find_rows, split_rows
from pdecm.compiler.interface import Lowering, Variables
from pdecm.compiler.ir.slots import widen
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.decisions.choices import Choices, check_cells
from pdecm.runtime.planner.shattering import NeedsGrounding


class Histogram(Struct, frozen=True, eq=False):
    """An axis over how many members of a group take each of some joint values of its nodes."""

    nodes: Ints
    types: Ints  # [type, node]: the joint values; others are forbidden
    cells: Ints  # [cell, type]


class UtilityTable(Struct, frozen=True, eq=False):
    """Like a factor, each row counts once for each way to fill its slots. An entry of -inf forbids."""

    values: Floats  # [row, value of each node..., cell of each histogram...]
    nodes: Ints  # [row, axis]
    ranks: Ints
    histograms: tuple[Histogram, ...] = ()  # of a table with one row
    targets: Ints | None = None  # [row]: the row of the restrictions that it adds to, in the place of the utility


class Payoff(Struct, frozen=True, eq=False):
    """A table over different choices, one of them at most made by several members: it counts once for each of those."""

    values: Floats  # [row, option of each choice...]
    choices: Ints  # [row, axis]
    targets: Ints | None

    def take(self, rows: Ints | Mask) -> Payoff:
        return Payoff(self.values[rows], self.choices[rows], None if self.targets is None else self.targets[rows])


def recast(
    lowering: Lowering,
    tables: Sequence[UtilityTable],
    together: tuple[Ints, Ints] | None = None,
    as_groups: Ints = NO_INTS,
) -> tuple[Choices, list[Payoff]]:
    """`together` has more pairs of nodes that are to be one choice, and `as_groups` more that are to be counted."""
    variables = lowering.variables
    links = [together or (NO_INTS, NO_INTS)]
    counted = [as_groups]
    for table in tables:
        links += _together(variables, table)
        counted += [histogram.nodes for histogram in table.histograms]
        counted.append(_to_count(lowering, table))
    left, right = map(np.concatenate, zip(*links, strict=True))
    choices = Choices.of(variables, (left, right), np.concatenate(counted))
    return choices, [payoff for table in tables for payoff in _payoffs(choices, table)]


def recast_like(lowering: Lowering, tables: Sequence[UtilityTable], like: Choices) -> tuple[Choices, list[Payoff]]:
    """With these choices first, though other tables had a say in them. The lowering may have more actions."""
    nodes = np.flatnonzero(like.of_node >= 0)
    owners = like.of_node[nodes]
    firsts = nodes[np.unique(owners, return_index=True)[1]]
    choices, payoffs = recast(lowering, tables, (nodes, firsts[owners]), nodes[np.isin(owners, list(like.histograms))])
    if not np.array_equal(choices.widths[: len(like.widths)], like.widths):
        raise LimitError.at(None, "these tables tie the actions together in another way")
    return choices, payoffs


def _slots(variables: Variables, table: UtilityTable) -> tuple[Ints, Ints]:
    plates = variables.nodes.plates[table.nodes]
    return plates, widen(table.ranks, plates.shape[2])


def _together(variables: Variables, table: UtilityTable) -> Iterator[tuple[Ints, Ints]]:
    """The nodes of one histogram, and those of one table's plain axes that are on the same plates."""
    yield from ((histogram.nodes[1:], histogram.nodes[:-1]) for histogram in table.histograms)
    plates = variables.nodes.plates
    for left, right in combinations(table.nodes.T, 2) if plates.shape[1] else ():
        same = (plates[left, 0] >= 0) & np.all(plates[left] == plates[right], axis=1)
        yield left[same], right[same]


def _to_count(lowering: Lowering, table: UtilityTable) -> Ints:
    """The nodes of rows that join several individuals, or an individual and a histogram."""
    variables = lowering.variables
    if not variables.nodes.plates.shape[1] or table.nodes.shape[1] + len(table.histograms) < 2:
        return NO_INTS
    plates, ranks = _slots(variables, table)
    plated = plates[:, :, 0] >= 0
    several = np.full(len(plates), bool(table.histograms))
    for left, right in combinations(range(plates.shape[1]), 2):
        differ = np.any((plates[:, left] != plates[:, right]) | (ranks[:, left] != ranks[:, right]), axis=1)
        several |= plated[:, left] & plated[:, right] & differ
    tangled = several & (np.any(plates[:, :, 1:] >= 0, axis=(1, 2)) | np.any(ranks > 1, axis=(1, 2)))
    if tangled.any():
        raise NeedsGrounding(lowering, plates[tangled][plates[tangled] >= 0])
    return np.asarray(table.nodes[several[:, None] & plated])


def _payoffs(choices: Choices, table: UtilityTable) -> Iterator[Payoff]:
    count = len(table.nodes)
    values = np.broadcast_to(table.values, (count, *table.values.shape[1:]))
    owners = choices.of_node[table.nodes]
    is_counted = np.zeros(len(choices.sizes), bool)
    is_counted[list(choices.histograms)] = True
    alone = np.array_equal(choices.widths[owners], choices.ranges[table.nodes])
    if alone and not table.histograms and not is_counted[owners].any():
        yield Payoff(values, owners, table.targets)
        return
    # An *instance* is one individual's choice: the axes of its actions become one axis of joint values.
    instance = np.tile(np.arange(owners.shape[1]), (count, 1))
    for later, earlier in combinations(reversed(range(owners.shape[1])), 2):
        same = (owners[:, later] == owners[:, earlier]) & np.all(
            table.ranks[:, later] == table.ranks[:, earlier], axis=1
        )
        instance[same, later] = earlier
    kinds = [*instance.T, *choices.joints[owners].T, *choices.strides[table.nodes].T, *is_counted[owners].T]
    for rows in split_rows(kinds, count):
        nodes = table.nodes[rows[0]]
        own = instance[rows[0]].tolist()
        axes = sorted(set(own))
        shape = choices.joints[owners[rows[0], axes]].tolist()
        check_cells(math.prod(shape) * len(rows) * math.prod(values.shape[1 + len(own) :]))
        grid = np.indices(shape, sparse=True)
        digits: list[Any] = [choices.value(n, grid[axes.index(axis)]) for n, axis in zip(nodes, own, strict=True)]
        targets = None if table.targets is None else table.targets[rows]
        payoff = Payoff(values[rows][(slice(None), *digits)], owners[rows][:, axes], targets)
        if table.histograms or is_counted[payoff.choices[0]].any():
            for row in np.arange(len(rows))[:, None]:
                yield _over_histograms(choices, payoff.take(row), table.histograms)
        else:
            yield payoff


def _over_histograms(choices: Choices, payoff: Payoff, histograms: Sequence[Histogram]) -> Payoff:
    """One row, summed over the members of its counted choices, and with its histograms in the choices' own order."""
    instances = payoff.choices[0].tolist()
    values = payoff.values[0]
    owners = [int(choices.of_node[histogram.nodes[0]]) for histogram in histograms]
    result = list(dict.fromkeys(instances + owners))
    wholes = list(dict.fromkeys(owners))
    check_cells(math.prod(choices.widths[result].tolist()))
    if histograms:
        grids = np.ix_(*(np.arange(choices.widths[choice]) for choice in wholes))
        cells: list[Any] = [
            _cells(choices, choice, histogram)[grids[wholes.index(choice)]]
            for choice, histogram in zip(owners, histograms, strict=True)
        ]
        values = np.where(reduce(np.minimum, cells) < 0, -np.inf, values[(..., *cells)])

    def summed(table: Floats, axes: list[int], owners: list[int]) -> Floats:
        """`axes` labels the table's axes of instances; equal labels are one individual."""
        labels = [
            len(result) + a if c in choices.histograms else result.index(c) for a, c in zip(axes, owners, strict=True)
        ]
        operands: list[Any] = [table, labels + [result.index(choice) for choice in wholes]]
        for label, choice in dict(zip(labels, owners, strict=True)).items():
            if choice in choices.histograms:
                operands += [choices.histograms[choice].astype(np.float64), [result.index(choice), label]]
        return np.asarray(np.einsum(*operands, list(range(len(result))), optimize=len(operands) > 4))

    def over_members(table: Floats) -> Floats:
        twins = [pair for pair in combinations(range(len(instances)), 2) if instances[pair[0]] == instances[pair[1]]]
        total = summed(table, list(range(len(instances))), instances)
        for size in range(1, len(twins) + 1):  # two slots never hold the same individual
            for equal in combinations(twins, size):
                merged = {later: earlier for earlier, later in equal}
                axes = [merged.get(axis, axis) for axis in range(len(instances))]
                total = total + (-1) ** size * summed(table, axes, instances)
        return total

    forbidden = np.isneginf(values)
    total = over_members(np.where(forbidden, 0, values))
    if forbidden.any():
        total = np.where(over_members(forbidden.astype(np.float64)) > 0.5, -np.inf, total)
    return Payoff(total[None], np.array([result]), payoff.targets)


def _cells(choices: Choices, choice: int, histogram: Histogram) -> Ints:
    """The histogram's cell for each option of a counted choice, or -1."""
    joints = np.arange(choices.joints[choice])
    types = find_rows(list(histogram.types.T), [choices.value(node, joints) for node in histogram.nodes])
    wanted = choices.histograms[choice] @ (types[:, None] == np.arange(len(histogram.types)))
    return find_rows(list(histogram.cells.T), list(wanted.T))
