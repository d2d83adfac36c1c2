"""What each action's place adds to the rows of the restrictions."""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids, split_rows, starts_of, totals
from pdecm.compiler.ir.queues import idle_position
from pdecm.runtime.limid.queues.bandit.arms import Market
from pdecm.runtime.limid.queues.bandit.individuals import Entangled
from pdecm.runtime.limid.queues.bandit.places import Places
from pdecm.runtime.limid.queues.serving import room_under


class Charges:
    def __init__(self, places: Places) -> None:
        lowering = places.lowering
        restrictions = lowering.restrictions
        uses = restrictions.uses
        self._places = places
        self.idle = {at: idle_position(lowering.model, places.places[at].variable) for at in places.stages}
        nodes = restrictions.nodes_of(uses.column)
        values = uses.column - restrictions.columns[nodes]
        where = places.of_node[nodes]
        idle = np.array([self.idle.get(at, -1) for at in range(len(places.places) + 1)])
        counted = np.flatnonzero(values == np.maximum(idle[where], lowering.known[nodes]))
        members = np.concatenate([family.rows.counts for family in lowering.variables.families.values()])
        self._spent = totals(uses.row[counted], uses.amount[counted] * members[nodes[counted]], uses.height)
        self._room = restrictions.limits - self._spent
        if np.any(room_under(restrictions.limits, self._spent) < 0):
            raise Entangled("doing nothing breaks a limit")
        is_whole = uses.by_row(np.add, uses.amount != np.rint(uses.amount)) == 0
        self._room = np.where(is_whole, np.floor(room_under(restrictions.limits, self._spent)), self._room.clip(0))
        self._may_fall = np.zeros(uses.height, bool)
        self.layers = {  # the rows and amounts of a `Choice`
            at: (np.zeros((0, 1), np.int64), np.zeros((0, places.places[at].size, 1))) for at in places.stages
        }
        for entries in split_rows([where], len(where)):
            if (at := int(where[entries[0]])) >= 0:
                units = places.unit_of[nodes[entries]]
                self.layers[at] = self._layers(at, units, uses.row[entries], values[entries], uses.amount[entries])

    def fits(self, action: int) -> Mask:
        """[value, unit]: whether it could ever be taken."""
        rows, amounts = self.layers[action]
        room = np.where(self._may_fall, np.inf, room_under(self._room + self._spent, self._spent))
        place = self._places.places[action]
        is_open = place.nodes >= 0
        is_idle = np.arange(place.size)[:, None] == self.idle[action]
        return np.asarray(is_idle | (amounts <= room[rows][:, None]).all(axis=0) & (is_open.all() or is_open))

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
        stages = stages.clip(0)
        signals = np.array(list(map(len, likelihoods)))
        rows, signal = expand(signals[stages])
        chances = np.concatenate(likelihoods)[starts_of(signals)[stages[rows]] + signal]
        return Market(self._spent, self._room, stages, starts_of(signals[stages]), rows, chances, demand, squares)

    def _layers(self, action: int, units: Ints, rows: Ints, values: Ints, amounts: Floats) -> tuple[Ints, Floats]:
        place = self._places.places[action]
        pairs, firsts = row_ids([units, rows], len(units))
        layer = np.empty(len(firsts), np.int64)
        layer[np.argsort(units[firsts], kind="stable")] = expand(np.bincount(units[firsts]))[1]
        listed = np.full((layer.max() + 1, len(place.nodes)), rows[0])
        listed[layer, units[firsts]] = rows[firsts]
        added = np.zeros((len(listed), place.size, len(place.nodes)))
        added[layer[pairs], values, units] = amounts
        added = added - added[:, [self.idle[action]]]
        self._may_fall[listed[added.min(axis=1) < 0]] = True
        return (
            listed[:, :1] if (listed == listed[:, :1]).all() else listed,
            added[..., :1].copy() if (added == added[..., :1]).all() else added,
        )
