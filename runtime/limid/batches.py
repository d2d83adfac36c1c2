"""Units of one shape, which differ only in their numbers, so that induction takes them all at once."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Literal

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, distinct, expand, row_ids, split_rows, starts_of
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION, Factor
from pdecm.compiler.ir.slots import ways, widen

Scope = tuple[int, ...]

Role = Literal["utility", "ban", "charge", "load"]

_SETTLED = -1


class Stated(Struct, frozen=True, eq=False):
    """A factor that units hold: a utility, a *ban* that is -inf where a rule is broken, a *charge* on a row, or a
    *load*, whose mean adds to a row.

    The `marks` of its rows are a utility's number in the model, a charge's node in the accounts, or a load's row.
    """

    factor: Factor
    role: Role
    marks: Ints


class UnitTable(Struct, frozen=True, eq=False):
    """One row of a `Stated` for each unit."""

    scope: Scope
    values: Floats  # [unit, value of each place...], for one member
    marks: Ints  # [unit]


class UnitBatch(Struct, frozen=True, eq=False):
    """A *place* stands for one node of each unit. One without `parents` is *settled* upstream."""

    nodes: Ints  # [unit, place]
    members: Ints  # [unit]
    sizes: list[int]  # [place]
    is_affected: list[bool]  # [place]: whether it is an action, or depends on one
    parents: dict[int, Scope]
    sights: dict[int, Scope]  # for each action, the place of each `given` term, or -1 if it is known or missing
    chances: dict[int, Floats]  # [unit, value of each parent..., own value]; one row may serve all
    utilities: list[UnitTable]
    bans: list[UnitTable]
    charges: list[UnitTable]
    loads: list[UnitTable]

    def shape(self, places: Scope) -> list[int]:
        return [self.sizes[place] for place in places]

    def payers(self) -> dict[int, tuple[Scope, Ints]]:
        """What can use a row, with its scope and each unit's node: actions by their places, and then the charges."""
        actions = {place: ((place,), self.nodes[:, place]) for place in self.sights}
        return actions | {key: (each.scope, each.marks) for key, each in enumerate(self.charges, len(self.sizes))}


class _Rows:
    """The rows of some arrays of nodes, end to end: each one's nodes, its array, and its number there."""

    def __init__(self, arrays: list[Ints]) -> None:
        width = max((array.shape[1] for array in arrays), default=1)
        self.nodes = np.vstack([np.zeros((0, width), np.int64), *(widen(array, width, -1) for array in arrays)])
        self.arrays, self.numbers = expand(np.array(list(map(len, arrays)), np.int64))
        self.widths = np.array([array.shape[1] for array in arrays], np.int64)[self.arrays]


def batches(
    written: Lowering, owners: Ints, probs: list[Factor], sights: list[Ints], stated: list[Stated], most: int
) -> Iterator[UnitBatch] | None:
    """`owners` has the unit, named by one of its actions, of all that actions affect. None past `most` nodes."""
    table = written.variables.nodes
    count = len(owners)
    utilities = _Rows([each.factor.nodes for each in stated])
    is_open = (table.kinds == ACTION) & (owners >= 0)
    parents, source, number = _definitions(written, is_open, probs, sights)
    payers = owners[utilities.nodes].max(axis=1, where=utilities.nodes >= 0, initial=-1)
    seeds = (payers[:, None] * count + utilities.nodes)[utilities.nodes >= 0]
    seeds = np.append(seeds, (owners * count + np.arange(count))[is_open])
    if (pairs := _with_ancestors(seeds, parents, most)) is None:
        return None

    def places(units: Ints, nodes: Ints) -> Ints:
        found = np.full(nodes.shape, -1)
        for column, own in enumerate(nodes.T):
            rows = np.flatnonzero(own >= 0)
            found[rows, column] = np.searchsorted(pairs, units[rows] * count + own[rows]) - firsts[units[rows]]
        return found

    @cache
    def shared(prob: int) -> Floats:
        """One array for all the periods that have the same table."""
        return np.exp(probs[prob].table)

    def chances(prob: int, rows: Ints) -> Floats:
        if len(probs[prob].table) == 1:
            return shared(prob)
        logs = probs[prob].table[rows]
        return np.exp(logs[:1] if (logs == logs[:1]).all() else logs)

    def batch(units: Ints, copies: Ints, rows: Ints) -> UnitBatch:
        nodes = node[copies]
        sources = source[node[copies[0]]].tolist()
        seen = {at: tuple(row) for at, row in enumerate(above[copies[0]].tolist()) if sources[at] != _SETTLED}
        held: dict[Role, list[UnitTable]] = {"utility": [], "ban": [], "charge": [], "load": []}
        for each in order[rows].T:
            held[stated[utilities.arrays[each[0]]].role].append(unit_table(each))
        return UnitBatch(
            nodes=nodes,
            members=ways(table.plates[units], table.group_sizes).astype(np.int64),
            sizes=table.sizes[nodes[0]].tolist(),
            is_affected=(owners[nodes[0]] >= 0).tolist(),
            parents={at: tuple(dict.fromkeys(place for place in row if place >= 0)) for at, row in seen.items()},
            sights={at: row for at, row in seen.items() if sources[at] < 0},
            chances={at: chances(sources[at], number[nodes[:, at]]) for at in seen if sources[at] >= 0},
            utilities=held["utility"],
            bans=held["ban"],
            charges=held["charge"],
            loads=held["load"],
        )

    def unit_table(rows: Ints) -> UnitTable:
        scope = scopes[rows[0], : utilities.widths[rows[0]]]
        source = stated[utilities.arrays[rows[0]]]
        numbers = utilities.numbers[rows]
        return UnitTable(tuple(scope.tolist()), _taken(source.factor, numbers), source.marks[numbers])

    unit, node = np.divmod(pairs, count)
    firsts = starts_of(np.bincount(unit, minlength=count))
    order = np.argsort(payers, kind="stable")
    above = places(unit, parents[node])
    scopes = places(payers, utilities.nodes)
    forms = [table.sizes[node], source[node], *above.T], [utilities.arrays[order], *scopes[order].T]
    return (batch(units, *rows) for units, rows in _alike(distinct(unit), [unit, payers[order]], forms))


def _definitions(written: Lowering, is_open: Mask, probs: list[Factor], sights: list[Ints]) -> tuple[Ints, Ints, Ints]:
    """For each node: its parents, its source, and its row there. A source is one of `probs`, or else negative."""
    rows = _Rows([*(factor.nodes for factor in probs), *sights])
    count = len(is_open)
    heads = rows.nodes[np.arange(len(rows.nodes)), rows.widths - 1]
    width = rows.nodes.shape[1]
    parents = np.full((count, width), -1)
    source = np.full(count, _SETTLED)
    number = np.zeros(count, np.int64)
    parents[heads] = np.where(np.arange(width) < rows.widths[:, None] - 1, rows.nodes, -1)
    firsts = [family.first for family in written.variables.families.values()]
    source[is_open] = _SETTLED - np.searchsorted(firsts, np.flatnonzero(is_open), side="right")  # one for each action
    drawn = rows.arrays < len(probs)
    source[heads[drawn]] = rows.arrays[drawn]
    number[heads[drawn]] = rows.numbers[drawn]
    return parents, source, number


def _with_ancestors(pairs: Ints, parents: Ints, most: int) -> Ints | None:
    """Each pair is `unit * nodes + node`. They come back sorted."""
    pairs = fresh = distinct(pairs)
    while len(fresh) and len(pairs) <= most:
        unit, node = np.divmod(fresh, len(parents))
        above = distinct((unit[:, None] * len(parents) + parents[node])[parents[node] >= 0])
        fresh = above[pairs[np.searchsorted(pairs, above).clip(max=len(pairs) - 1)] != above]
        pairs = np.insert(pairs, np.searchsorted(pairs, fresh), fresh)
    return None if len(fresh) else pairs


def _alike(units: Ints, owners: list[Ints], forms: tuple[list[Ints], ...]) -> Iterator[tuple[Ints, list[Ints]]]:
    """Units whose rows of each list have the same forms, and those rows as [unit, row]. Each list's `owners` ascend."""
    starts = [np.searchsorted(each, units) for each in owners]
    lengths = [np.searchsorted(each, units, side="right") - first for each, first in zip(owners, starts, strict=True)]
    kinds = [row_ids(form, len(form[0]))[0] for form in forms]
    for even in split_rows(lengths, len(units)):
        rows = [first[even, None] + np.arange(length[even[0]]) for first, length in zip(starts, lengths, strict=True)]
        shapes = np.hstack([kind[each] for kind, each in zip(kinds, rows, strict=True)])
        for same in split_rows(list(shapes.T), len(even)):
            yield units[even[same]], [each[same] for each in rows]


def _taken(factor: Factor, rows: Ints) -> Floats:
    return np.asarray(factor.table[rows % len(factor.table)])
