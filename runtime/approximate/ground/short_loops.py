"""What the loops of three and four binary nodes add to the Bethe ln Z: the first terms of the loop series.

A loop adds the product of its pairs' correlations under the settled beliefs. Chertkov and Chernyak (2006), "Loop series
for discrete statistical models on graphs". Loops are summed through *wedges*, two pairs with a node in common.
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints, expand, find_rows, row_ids, run_starts
from pdecm.runtime.approximate.ground.bethe import Lanes
from pdecm.runtime.approximate.ground.bethe_graph import Wiring
from pdecm.runtime.approximate.ground.factor_kinds import incidence

_MOST_WEDGES = 40  # for each pair. With more, each neighbour pulls so little that short loops hardly count.


class ShortLoops:
    def __init__(self, wiring: Wiring) -> None:
        ends = wiring.net.pairs[:, :2].astype(np.int64)
        order, first = incidence(len(wiring.net.priors), ends.ravel())
        later = first[ends.ravel()[order] + 1] - np.arange(len(order)) - 1  # pairs of the same node, after this one
        one, offset = expand(later * (later.sum() <= _MOST_WEDGES * len(ends)))
        arms = order[np.stack([one, one + offset + 1])]
        tips = np.sort(ends.ravel()[arms ^ 1], axis=0)
        spans, heads = row_ids(list(tips), arms.shape[1])
        chords = find_rows(list(np.sort(ends, axis=1).T), list(tips[:, heads]))
        kept = np.flatnonzero(((chords >= 0) | (np.bincount(spans, minlength=len(heads)) > 1))[spans])
        kept = kept[np.argsort(spans[kept], kind="stable")]
        self._arms: Ints = arms[:, kept] // 2  # [2, wedge]; the wedges between the same two nodes are together
        self._runs = run_starts(spans[kept])
        self._chords = chords[spans[kept][self._runs]]  # the pair that joins those two, or -1
        self.wedges = len(kept)

    def log_z(self, lanes: Lanes) -> Floats:
        if not self.wedges:
            return lanes.log_z
        logs = [np.log(share) + self._added(correlations) for correlations, share in lanes.correlations()]
        return np.asarray(lanes.log_z + np.logaddexp.reduce(logs)[: len(lanes.log_z)])

    def _added(self, correlations: Floats) -> Floats:
        """A triangle has three wedges, and a square has two couples of them."""
        wedges = correlations[self._arms[0]] * correlations[self._arms[1]]
        sums = np.add.reduceat(wedges, self._runs)
        is_closed = self._chords >= 0
        triangles = np.sum(sums[is_closed] * correlations[self._chords[is_closed]], axis=0) / 3
        return np.asarray(triangles + (np.sum(sums**2, axis=0) - np.sum(wedges**2, axis=0)) / 4)
