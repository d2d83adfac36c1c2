"""Array types, and the sorting idioms that stand in for loops over individuals."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

NO_INTS: Ints = np.zeros(0, np.int64)

_FEW = 1000  # values, which are quickly sorted
_SPARSE = 4  # possible codes for each row, past which sorting beats a table of them all
_SHALLOW = 64  # rounds of search that cost less than importing scipy


def joined(arrays: Iterable[Ints]) -> Ints:
    """All their entries, end to end. There need be no arrays."""
    return np.concatenate([NO_INTS, *(array.ravel() for array in arrays)])


def row_ids(columns: Sequence[NDArray[Any]], count: int) -> tuple[Ints, Ints]:
    """Number the distinct rows in order of first appearance. Returns each row's number, and each number's first row."""
    if count < 2:
        return np.zeros(count, np.int64), np.arange(count)
    code, radix = _row_codes(columns, count)
    if radix == 1:
        return code, np.zeros(1, np.int64)
    if count > _FEW and ascends(code):
        return np.arange(count), np.arange(count)
    if radix > _SPARSE * count:
        code, radix = _digits(code, dense=True)
    first = np.full(radix, count)
    np.minimum.at(first, code, np.arange(count))
    firsts = np.sort(first[first < count])
    number = np.empty(radix, np.int64)
    number[code[firsts]] = np.arange(len(firsts))
    return number[code], firsts


def _row_codes(columns: Iterable[NDArray[Any]], count: int) -> tuple[Ints, int]:
    """A number for each row that sorts as the rows do, and a bound on those numbers."""
    code = np.zeros(count, np.int64)
    radix = 1
    for column in columns:
        digits, base = _digits(column)
        if radix * base >= 2**62:
            code, radix = _digits(code, dense=True)
        code *= base
        code += digits
        radix = radix * base
    return code, radix


def ascends(values: Ints | Floats) -> bool:
    return bool((values[1:] > values[:-1]).all())


def _digits(column: NDArray[Any], dense: bool = False) -> tuple[Ints, int]:
    is_small = column.dtype.kind == "f" and len(column) > _FEW and np.abs(column).max() < 2**30
    if is_small and (column == (whole := column.astype(np.int64))).all():
        column = whole  # which needs no sorting
    if column.dtype.kind in "bi" and not dense:
        low = int(column.min())
        high = int(column.max())
        if high - low < 2**31:
            return np.subtract(column, low, dtype=np.int64), high - low + 1
    values, digits = np.unique(column, return_inverse=True)
    return digits, len(values)


def split_rows(columns: Sequence[NDArray[Any]], count: int) -> list[Ints]:
    """The indices of each set of equal rows."""
    ids, firsts = row_ids(columns, count)
    if len(firsts) < 2:
        return [np.arange(count)] if count else []
    order = np.argsort(ids.astype(np.min_scalar_type(len(firsts))), kind="stable")
    return np.split(order, np.cumsum(np.bincount(ids))[:-1])


def find_rows(table: Sequence[Ints], wanted: Sequence[Ints]) -> Ints:
    """Where each wanted row stands among the table's distinct rows, or -1. Both are given as columns."""
    known = len(table[0])
    count = len(wanted[0])
    if not (known and count):
        return np.full(count, -1)
    code, radix = _row_codes(map(np.concatenate, zip(table, wanted, strict=True)), known + count)
    listed = code[:known]
    sought = code[known:]
    if radix <= _SPARSE * len(code):
        places = np.full(radix, -1)
        places[listed] = np.arange(known)
        return places[sought]
    order = np.arange(known) if ascends(listed) else np.argsort(listed)
    listed = listed[order]
    turns = np.arange(count) if ascends(sought) else np.argsort(sought)  # in order, the searches stay in the cache
    sought = sought[turns]
    if known == count and (listed == sought).all():
        found = order
    else:
        nearest = np.searchsorted(listed, sought).clip(max=known - 1)
        found = np.where(listed[nearest] == sought, order[nearest], -1)
    places = np.empty(count, np.int64)
    places[turns] = found
    return places


def sorted_rows(columns: Sequence[Ints]) -> Ints:
    """One index for each distinct row, in the rows' lexical order."""
    count = len(columns[0])
    if not count:
        return NO_INTS
    code = _row_codes(columns, count)[0]
    if ascends(code):
        return np.arange(count)
    order = np.argsort(code)
    return order[run_starts(code[order])]


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """The sorted distinct values. `np.unique` would import `numpy.ma`, which start-up cannot afford."""
    ordered = np.sort(values, axis=None)
    return ordered[run_starts(ordered)]


def one_hot(positions: Ints, size: int) -> Floats:
    """[row, value]: 1 at each row's position."""
    return np.asarray(positions[:, None] == np.arange(size), np.float64)


def totals(owners: Ints, values: Floats, count: int) -> Floats:
    """The sum of the values of each of `count` owners."""
    return np.bincount(owners, values, count).astype(np.float64, copy=False)


def run_starts(values: NDArray[Any]) -> Ints:
    """The index at which each run of equal values starts."""
    change = np.ones(len(values), bool)
    change[1:] = values[1:] != values[:-1]
    return np.flatnonzero(change)


def run_lengths(starts: Ints, count: int) -> Ints:
    """Of the runs that start there, among `count` elements."""
    return np.diff(starts, append=count)


def starts_of(lengths: Ints) -> Ints:
    """For runs of these lengths laid end to end, where each starts."""
    return np.cumsum(lengths) - lengths


def expand(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - starts_of(lengths)[run]


def spans(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """For stretches of an array laid end to end: each element's stretch, and its index in the array."""
    stretch, place = expand(lengths)
    return stretch, starts[stretch] + place


def entries_of(owners: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The entries of the chosen among ascending owners: for each, its place among the chosen, and its index."""
    starts = owners.searchsorted(chosen)
    return spans(starts, owners.searchsorted(chosen, "right") - starts)


def ratio_or_zero(above: Floats, below: Floats) -> Floats:
    """0 where the divisor is not positive."""
    return np.asarray(above / np.where(below > 0, below, np.inf))


def picked(table: Any, where: Sequence[Ints]) -> Any:
    """The entries of its last axes at these positions. An axis of length one serves for all."""
    lengths = table.shape[-len(where) :]
    index: Any = np.zeros((1,) * where[0].ndim, np.int64)
    for length, positions in zip(lengths, where, strict=True):
        index = index * length + positions if length > 1 else index
    return table.reshape(*table.shape[: -len(where)], -1).take(index, axis=-1)


def place_values(owners: Ints, bases: Ints, count: int) -> tuple[Ints, Ints]:
    """The place value of each digit in its owner's number, the first digit highest, and how many numbers each has."""
    order = np.argsort(owners, kind="stable")[::-1]
    place = expand(np.bincount(owners, minlength=count)[::-1])[1]
    strides = np.ones(len(owners), np.int64)
    totals = np.ones(count, np.int64)
    for level in range(place.max(initial=-1) + 1):
        digits = order[place == level]
        strides[digits] = totals[owners[digits]]
        totals[owners[digits]] *= bases[digits]
    return strides, totals


def depths(count: int, sources: Ints, targets: Ints) -> Ints:
    """For each vertex of a graph without cycles, the number of edges on the longest path to it."""
    order = np.argsort(sources, kind="stable")
    leaving = np.bincount(sources, minlength=count)
    starts = starts_of(leaving)
    waiting = np.bincount(targets, minlength=count)
    found = np.zeros(count, np.int64)
    ready = np.flatnonzero(waiting == 0)
    while len(ready):
        reached = targets[order[spans(starts[ready], leaving[ready])[1]]]
        np.subtract.at(waiting, reached, 1)
        found[reached] = found[ready[0]] + 1
        ready = distinct(reached[waiting[reached] == 0])
    return found


def by_level(levels: Ints) -> list[Ints]:
    """The places of each level that occurs, from the lowest up."""
    order = np.argsort(levels, kind="stable")
    return np.split(order, run_starts(levels[order])[1:]) if len(levels) else []


def spreads(population: int, types: int) -> Ints:
    """Every way to spread a population over types, [way, type], from all on the first.

    With two, way k has k of the second.
    """
    choices = []
    left = np.array([population])
    for _ in range(types - 1):
        origin, taken = expand(left + 1)
        choices.append((origin, taken))
        left = left[origin] - taken
    columns = np.empty((types, len(left)), np.int64)
    columns[0] = left
    rows = np.arange(len(left))
    for column in columns[1:]:  # each way is traced back once, so the work is linear in the result
        origin, taken = choices.pop()
        column[:] = taken[rows]
        rows = origin[rows]
    return columns.T


def matches(keys: NDArray[Any], lowest: NDArray[Any], highest: NDArray[Any]) -> tuple[Ints, Ints, Ints]:
    """For a join: the order that sorts `keys`, and where in it each wanted stretch starts and how long it is."""
    order = np.argsort(keys, kind="stable")
    start = np.searchsorted(keys[order], lowest)
    return order, start, np.searchsorted(keys[order], highest, side="right") - start


def arrows(families: Sequence[Ints]) -> tuple[Ints, Ints]:
    """For rows of vertices that end with a child: each parent, and its child."""
    children = joined(np.repeat(rows[:, -1], rows.shape[1] - 1) for rows in families)
    return joined(rows[:, :-1] for rows in families), children


def components(count: int, left: Ints, right: Ints) -> Ints:
    """For each of `count` vertices, the smallest vertex that the edges connect it to."""
    root = np.arange(count)
    while len(left):
        np.minimum.at(root, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(root, jumped := root[root]):
            root = jumped
        apart = root[left] != root[right]
        left = root[left[apart]]
        right = root[right[apart]]
    return root


def reachable(seeds: Mask, sources: Ints, targets: Ints) -> Mask:
    """The seeds, and every vertex that a path of edges leads to from one."""
    reached = seeds.copy()
    for _ in range(_SHALLOW):
        fresh = targets[reached[sources] & ~reached[targets]]
        if not len(fresh):
            return reached
        reached[fresh] = True
    from scipy.sparse import coo_array, csgraph

    origin = len(seeds)
    starts = np.flatnonzero(reached)
    edges = np.append(sources, np.full(len(starts), origin)), np.append(targets, starts)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(origin + 1, origin + 1))
    reached[csgraph.breadth_first_order(graph, origin, return_predecessors=False)[1:]] = True
    return reached
