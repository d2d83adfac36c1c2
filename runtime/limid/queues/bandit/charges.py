"""What each action's place adds to the rows of the restrictions.

A limit that each of some alike individuals has is no row of those. It is given one here, after them, for one member.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids, split_rows, starts_of, totals
from pdecm.common.sparse import Sparse
from pdecm.compiler.ir.queues import idle_position
from pdecm.compiler.ir.restrictions import OwnLimits
from pdecm.runtime.limid.queues.bandit.arms import Arms, Market, for_all_if_equal
from pdecm.runtime.limid.queues.bandit.individuals import Entangled
from pdecm.runtime.limid.queues.bandit.places import Places
from pdecm.runtime.limid.queues.bandit.tallies import with_tally
from pdecm.runtime.limid.queues.serving import room_under


class Charges:
    def __init__(self, places: Places) -> None:
        lowering = places.lowering
        restrictions = lowering.restrictions
        self._places = places
        self._height = len(restrictions.limits)
        self._blocks = [each.rows for each in restrictions.blocks]
        limits = restrictions.limits
        uses = restrictions.uses
        for own in restrictions.own:
            self._blocks.append(slice(len(limits), len(limits) + len(own.limits)))
            limits = np.append(limits, own.limits)
            uses = Sparse.stack([uses, _uses_of(own, restrictions.columns)], uses.width)
        self.idle = {at: idle_position(lowering.model, places.places[at].variable) for at in places.stages}

        nodes = restrictions.nodes_of(uses.column)
        values = uses.column - restrictions.columns[nodes]
        where = places.of_node[nodes]
        idle = np.array([self.idle.get(at, -1) for at in range(len(places.places) + 1)])
        counted = np.flatnonzero(values == np.maximum(idle[where], lowering.known[nodes]))
        members = np.ones(len(counted))
        for family in lowering.variables.families.values():
            mine = family.holds(nodes[counted]) & (uses.row[counted] < self._height)
            members[mine] = family.rows.counts[nodes[counted[mine]] - family.first]
        self._spent = totals(uses.row[counted], uses.amount[counted] * members, uses.height)
        self._room = _usable(uses, limits, self._spent)

        self._may_fall = np.zeros(uses.height, bool)
        self._users = np.full(uses.height, -1)  # the one unit that adds to each row, of all populations; or else -2
        self._firsts = starts_of(np.array(list(map(len, places.members))))
        self._is_tallied = np.zeros(uses.height, bool)
        self.layers = {  # the rows and amounts of a `Choice`
            at: (np.zeros((0, 1), np.int64), np.zeros((0, places.places[at].size, 1))) for at in places.stages
        }
        for entries in split_rows([where], len(where)):
            if (at := int(where[entries[0]])) >= 0:
                units = places.unit_of[nodes[entries]].astype(np.int64)
                self.layers[at] = self._layers(at, units, uses.row[entries], values[entries], uses.amount[entries])

    def fits(self, action: int) -> Mask:
        """[value, unit]: whether it could ever be taken."""
        rows, amounts = self.layers[action]
        room = np.where(
            self._may_fall[rows], np.inf, room_under(self._room[rows] + self._spent[rows], self._spent[rows])
        )
        place = self._places.places[action]
        is_open = place.nodes >= 0
        is_idle = np.arange(place.size)[:, None] == self.idle[action]
        return np.asarray(is_idle | (amounts <= room[:, None]).all(axis=0) & (is_open.all() or is_open))

    def with_own_limits(self, population: int, arms: Arms) -> Arms:
        """Each that is cheap to count is counted. Those of alike individuals have to be."""
        room = room_under(self._room + self._spent, self._spent)
        for is_own in self._own_rows(population):
            if (counted := with_tally(arms, is_own, room)) is not None:
                arms = counted
                self._is_tallied |= is_own
            elif is_own[self._height :].any():
                raise Entangled("alike individuals have a limit of their own that counts too far")
        return arms

    def market(self, likelihoods: list[Floats]) -> Market:
        """Given the probability of each signal of each stage."""
        places = self._places
        count = len(self._room)
        stages = np.full(count, -1)
        demand = np.zeros(count)
        squares = np.zeros(count)
        for at, (rows, amounts) in self.layers.items():
            members = places.members[places.places[at].population]
            rows, most, widest, _ = np.broadcast_arrays(rows, amounts.max(axis=1), np.abs(amounts).max(axis=1), members)
            np.add.at(demand, rows.ravel(), (members * most).ravel())
            np.add.at(squares, rows.ravel(), (members * widest**2).ravel())
            own = rows[widest > 0]
            stages[own] = np.where((stages[own] < 0) | (stages[own] == places.stages[at]), places.stages[at], 0)
        is_scarce = (demand > self._room) & ~self._is_tallied
        stages = np.where(is_scarce, stages, 0)
        signals = np.array(list(map(len, likelihoods)))
        rows, signal = expand(signals[stages])
        return Market(
            spent=self._spent[: self._height],
            room=self._room,
            is_scarce=is_scarce,
            stages=stages,
            firsts=starts_of(signals[stages]),
            rows=rows,
            likelihoods=np.concatenate(likelihoods)[starts_of(signals)[stages[rows]] + signal],
            demand=demand,
            squares=squares,
        )

    def _own_rows(self, population: int) -> Iterator[Mask]:
        """For each statement, its rows that are one member's own."""
        members = self._places.members[population]
        units = self._users - self._firsts[population]
        is_own = (units >= 0) & (units < len(members)) & ~self._may_fall
        is_own[: self._height] &= members[units[: self._height].clip(0, len(members) - 1)] == 1
        for block in reversed(self._blocks):
            if is_own[block].any():
                yield is_own & (np.arange(len(is_own)) >= block.start) & (np.arange(len(is_own)) < block.stop)

    def _layers(self, action: int, units: Ints, rows: Ints, values: Ints, amounts: Floats) -> tuple[Ints, Floats]:
        place = self._places.places[action]
        users = units + self._firsts[place.population]
        is_first = self._users[rows] == -1
        self._users[rows[is_first]] = users[is_first]
        self._users[rows[self._users[rows] != users]] = -2

        pairs, firsts = row_ids([units, rows], len(units))
        layer = np.empty(len(firsts), np.int64)
        layer[np.argsort(units[firsts], kind="stable")] = expand(np.bincount(units[firsts]))[1]
        listed = np.full((layer.max() + 1, len(place.nodes)), rows[0])
        listed[layer, units[firsts]] = rows[firsts]
        added = np.zeros((len(listed), place.size, len(place.nodes)))
        added[layer[pairs], values, units] = amounts
        added = added - added[:, [self.idle[action]]]
        self._may_fall[listed[added.min(axis=1) < 0]] = True
        return for_all_if_equal(listed), for_all_if_equal(added)


def _uses_of(own: OwnLimits, columns: Ints) -> Sparse:
    counted = (columns[own.nodes, None] + np.array(own.values, np.int64)).ravel()
    rows = np.repeat(own.owners, len(own.values))
    return Sparse.of(rows, counted, np.ones(len(rows)), len(own.limits), int(columns[-1]))


def _usable(uses: Sparse, limits: Floats, spent: Floats) -> Floats:
    """What is left of each limit. Whole amounts can use only a multiple of their greatest common divisor."""
    room = room_under(limits, spent)
    if np.any(room < 0):
        raise Entangled("doing nothing breaks a limit")
    whole = uses.amount.clip(-(2**53), 2**53).astype(np.int64)
    steps = np.abs(uses.by_row(np.gcd, whole)) * ~uses.by_row(np.logical_or, uses.amount != whole).astype(bool)
    return np.where(steps > 0, np.floor(room / steps.clip(1)) * steps, (limits - spent).clip(0))
