"""An order in which to go through a unit's places, so that few of them are needed at any one time.

A place is *live* from when it is reached until all that it shares a table with are. The order is found greedily, in
two ways, from the shape alone. Sets of places are held as the bits of an integer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from graphlib import TopologicalSorter
from itertools import islice

from msgspec import Struct

from pdecm.runtime.limid.batches import Scope, UnitBatch

_MOST_WEIGHED = 8  # places that are compared for the next step


class Sweep(Struct, frozen=True):
    groups: list[Scope]  # that are reached together, with parents before their children
    cells: int  # joint values of the live places, added up over the groups


class _Choice(Struct, frozen=True):
    target: int
    reached: int  # the places that it brings in
    live: int  # after that
    cells: int
    is_relief: bool  # fewer cells are live than before


def sweep_of(batch: UnitBatch, most_cells: int) -> Sweep | None:
    """None if the live places would have more joint values. Settled places are taken as reached from the start."""
    shape = _Shape(batch)
    by_depth = shape.swept(lambda each: (not each.is_relief, shape.depths[each.target], each.cells), most_cells)
    if by_depth and by_depth.cells <= len(by_depth.groups) * shape.widest_table:
        return by_depth
    by_cells = shape.swept(lambda each: (each.cells,), most_cells)
    return min(filter(None, (by_depth, by_cells)), key=lambda each: each.cells, default=None)


class _Shape:
    def __init__(self, batch: UnitBatch) -> None:
        self._sizes = batch.sizes
        count = len(batch.sizes)
        families = [(*parents, place) for place, parents in batch.parents.items()]
        scopes = [*families, *(table.scope for table in (*batch.utilities, *batch.bans, *batch.charges, *batch.loads))]
        self.widest_table = max(math.prod(batch.shape(scope)) for scope in scopes)
        self._neighbours = [0] * count
        for scope in scopes:
            for place in scope:
                self._neighbours[place] |= _bits(scope)
        self._affected = _bits(place for place in range(count) if batch.is_affected[place])
        self._outcomes = self._affected & ~_bits(batch.sights)
        self._settled = _bits(place for place in range(count) if place not in batch.parents)
        self._utilities: list[list[int]] = [[] for _ in range(count)]  # that also depend on what no action bears on
        for utility in (*batch.utilities, *batch.loads):
            for place in utility.scope if _bits(utility.scope) & ~self._affected else ():
                self._utilities[place].append(_bits(utility.scope))

        self._ranks = {place: rank for rank, place in enumerate(TopologicalSorter(batch.parents).static_order())}
        self._ancestors = [1 << place for place in range(count)]
        self.depths = [0.0] * count  # outcomes on the longest path to it
        for place in self._ranks:
            for parent in batch.parents.get(place, ()):
                self._ancestors[place] |= self._ancestors[parent]
                self.depths[place] = max(self.depths[place], self.depths[parent] + (self._outcomes >> parent & 1))
        childless = set(batch.sights).difference(*batch.parents.values())
        for action in childless:
            self.depths[action] = math.inf
        self._targets = sorted([*_places(self._outcomes), *childless], key=lambda place: (self.depths[place], place))

    def swept(self, key: Callable[[_Choice], tuple[float, ...]], most_cells: int) -> Sweep | None:
        done = live = self._settled
        pending = list(self._targets)
        groups = []
        cells = 0
        while pending:
            choice = min((self._choice(target, done, live) for target in self._in_reach(pending, done, live)), key=key)
            if max(choice.cells, self._cells(live)) > most_cells:
                return None
            pending.remove(choice.target)
            groups.append(tuple(sorted(_places(choice.reached), key=self._ranks.__getitem__)))
            done |= choice.reached
            live = choice.live
            cells += choice.cells
        return Sweep(groups, cells)

    def _in_reach(self, pending: list[int], done: int, live: int) -> list[int]:
        """A few targets that need no other outcome first: the earliest, and those next to the live places."""
        near = 0
        for place in _places(live):
            near |= self._neighbours[place]
        undone = ~done
        outcomes = self._outcomes & undone
        ready = (each for each in pending if not self._ancestors[each] & outcomes & ~(1 << each))
        earliest = next(ready)
        return [earliest, *islice((each for each in ready if self._ancestors[each] & undone & near), _MOST_WEIGHED)]

    def _choice(self, target: int, done: int, live: int) -> _Choice:
        reached = self._ancestors[target] & ~done
        for place in _places(reached & self._affected):
            for scope in self._utilities[place]:
                for other in () if scope & self._affected & ~(done | reached) else _places(scope & ~self._affected):
                    reached |= self._ancestors[other] & ~done
        undone = ~(done | reached)
        after = _bits(place for place in _places(live | reached) if self._neighbours[place] & undone)
        cells = self._cells(after)
        return _Choice(target, reached, after, cells, cells < self._cells(live))

    def _cells(self, places: int) -> int:
        return math.prod(self._sizes[place] for place in _places(places))


def _bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in set(places))


def _places(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
