"""Scores from the advantages of acting: what a candidate adds, for each unit of what it takes from the others."""

import numpy as np

from pdecm.common.arrays import Floats, Mask, joined, totals
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.limid.queues.lines import Queues, Turns

_FAINT = 1e-3  # the weight of a limit that has no price, against those that have
_BEHIND = 1 - 1e-6


class Ranking:
    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._rows = len(limits := queues.restrictions.limits)
        self._scarcity = 1 / np.maximum(np.abs(limits), 1e-9)
        self._parts = []
        stages = np.zeros(self._rows, np.int64)
        for stage in queues.stages:
            part = []
            for action, nodes in stage.items():
                size = action.range.size
                values = np.tile(np.arange(size), len(nodes))
                uses = queues.extra_uses(np.repeat(nodes, size), values, np.full(len(values), queues.idle[action]))
                part.append((action, nodes - queues.families[action].first, uses))
            stages += np.bincount(joined(uses.column for *_, uses in part), minlength=self._rows) > 0
            self._parts.append(part)
        self._lasts: Mask = stages > 1  # what is left of such a limit is of use in a later stage
        self._open_rows = {
            each: queues.open_rows(each, own.nodes) for each, own in queues.families.items() if each.queue
        }

    def scores(self, advantages: dict[Variable, Floats], prices: Floats) -> dict[Variable, Floats]:
        """A candidate has none unless it pays for what it takes from later stages.

        Where one value is the best at the prices, it goes before the others of its grounding.
        """
        found = {action: np.full(self._queues.shape(action), np.nan) for action in self._open_rows}
        for part in self._parts:
            rows = joined(uses.column for *_, uses in part)
            weights = prices + self._scarcity * (_FAINT * (prices / self._scarcity)[rows].max(initial=0) or 1.0)
            weights /= weights[rows].max(initial=0) or 1.0
            for action, own, uses in part:
                gains = np.where(self._open_rows[action][own, :, None], advantages[action][own], np.nan)
                size, cost, lasting = (
                    uses.times(each).reshape(len(own), 1, -1) for each in (weights, prices, prices * self._lasts)
                )
                ratios = np.where(gains > lasting, gains / np.where(size > 0, size, 1), np.nan)
                net = np.where(np.isnan(ratios), -np.inf, gains - cost)
                best = np.take_along_axis(ratios, net.argmax(axis=2)[..., None], 2)
                most = net.max(axis=2, keepdims=True)
                found[action][own] = np.where((most > 0) & (net < most), np.minimum(ratios, _BEHIND * best), ratios)
        return found


class Margins:
    """Watches episodes for what one more unit of each limit would add: the gain of the first whom it turned away."""

    def __init__(self, queues: Queues, advantages: dict[Variable, Floats], prices: Floats, room: Floats) -> None:
        self._queues = queues
        self._advantages = advantages
        self._prices = prices
        self._whole = room
        self._found = np.zeros((1, len(prices)))

    @property
    def prices(self) -> Floats:
        return np.asarray(self._found.mean(axis=0))

    def __call__(self, turns: Turns, waiting: Floats, room: Floats) -> None:
        line = turns.line
        gains = np.zeros(len(turns.nodes))
        for action, family in self._queues.families.items():
            own = family.holds(turns.nodes)
            gains[own] = self._advantages[action][turns.nodes[own] - family.first, turns.sights[own], turns.values[own]]
        gains -= totals(line.owners, line.amounts * self._prices[line.rows], len(gains))
        could_fit = np.bincount(line.owners[line.amounts > self._whole[line.rows]], minlength=len(gains)) == 0
        entries = np.flatnonzero(could_fit[line.owners] & (line.amounts > 0))
        owners, rows, amounts = line.owners[entries], line.rows[entries], line.amounts[entries]
        worth = np.nan_to_num(gains[owners] / amounts + self._prices[rows])
        world, entry = np.nonzero((waiting[:, line.pools[owners]] > 0) & (room[:, rows] < amounts))
        now = np.zeros(room.shape)
        np.maximum.at(now, (world, rows[entry]), worth[entry])
        self._found = np.where(self._found > 0, self._found, now)
