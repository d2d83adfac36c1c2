"""Limits on `expected`, as rows that units add to. A *load* is a table whose mean is what a unit adds to such a row.

With a price on the row, a load is one more utility: Altman (1999), "Constrained Markov Decision Processes".
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.means import is_plain_mean, without_expected
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.slots import scope_of, ways
from pdecm.compiler.ir.walk import has_measure
from pdecm.runtime.decisions.expectations import exactly
from pdecm.runtime.limid.batches import Stated
from pdecm.runtime.limid.candidate_pool import Mix
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.terms.measure_limits import MeasureLimit, Standing, measure_limits


class MeanRows(Struct, frozen=True, eq=False):
    """They follow the rows of the restrictions, and each load is marked with its own."""

    first: int
    limits: list[MeasureLimit]
    loads: list[Stated]
    room: Floats  # [row from `first` on]

    def standings(self, mix: Mix) -> tuple[Standing, ...]:
        found = []
        first = self.first
        for limit in self.limits:
            own = slice(first, first := first + len(limit.groundings))
            found.append(Standing(limit, mix.slack[own], mix.prices[own]))
        return tuple(found)

    def less(self, loads: Sequence[Stated], graph: Graph) -> MeanRows:
        """With the room that these loads leave, on which no action bears."""
        if not loads:
            return self
        probes = [replace(each.factor, kind="probe", table=0 * each.factor.table[:1]) for each in loads]
        room = self.room.copy()
        for load, chances in zip(
            loads, exactly(replace(graph, factors=(*graph.factors, *probes)), probes)[1], strict=True
        ):
            factor = load.factor
            copies = ways(scope_of(graph.nodes.plates[factor.nodes], factor.ranks), graph.nodes.group_sizes)
            means = (factor.table * chances).reshape(len(factor.nodes), -1).sum(axis=1)
            room -= np.bincount(load.marks - self.first, means * copies, len(room))
        return replace(self, room=room)


def mean_rows(written: Lowering) -> MeanRows | Refusal:
    limits = []
    for require in (each for each in written.restrictions.uncertain if has_measure(each.condition)):
        own = measure_limits(written, require)
        if own is None or not all(is_plain_mean(each.excess) for each in own):
            return Refusal.unsuited("a `require` has a `cvar`, or is not linear in its `expected`")
        if np.any(own[0].groundings.counts > 1):
            return Refusal.unsuited("each of many alike individuals has a limit on a mean of its own")
        limits += own
    row = first = len(written.restrictions.limits)
    loads = []
    room = [np.zeros(0)]
    for limit in limits:
        constants = np.zeros(len(limit.groundings))
        finest = np.inf
        for piece in pieces(without_expected(limit.excess)):
            spread, origin = written.spread(piece, limit.groundings)
            for probe in written.probes([piece.term], spread, limit.require.span):
                factor = replace(probe.factor, kind="utility", table=probe.values[0])
                counts = spread.counts[probe.rows]
                if not factor.nodes.size:
                    constants += np.bincount(origin[probe.rows], factor.table * counts, len(constants))
                    continue
                finest = min(finest, float(np.abs(factor.table[factor.table != 0]).min(initial=np.inf)))
                if (repeats := written.repeats(counts, factor.nodes, factor.ranks)) is not None:
                    factor = replace(factor, table=factor.table * repeats.reshape(-1, *[1] * factor.nodes.shape[1]))
                loads.append(Stated(factor, "load", row + origin[probe.rows]))
        room.append(-constants - limit.margins(constants, np.nan_to_num(finest, posinf=0)))
        row += len(constants)
    return MeanRows(first, limits, loads, np.concatenate(room))
