"""A pilot: evidence on a few nodes of a field, whose other nodes are hidden."""

import numpy as np

from pdecm.common.arrays import Floats, Mask, distinct, joined
from pdecm.compiler.ir.graph import CHANCE
from pdecm.compiler.ir.slots import ways
from pdecm.runtime.learning.likelihood.tables import Tables
from pdecm.runtime.learning.likelihood.weights import Weights

_MOST_SEEN = 0.5  # observed nodes for each node of the field
_FEW = 50  # observations. They leave several params so flat that a long search would only find the method's errors.
_DEVIATIONS = 2.0
_LOOSE = 1.0  # a change in the ln odds of one table


class Pilot:
    """`field` has the weights without the evidence."""

    def __init__(self, field: Weights, observed: float) -> None:
        graph, varying = field.hidden
        self.cells = sum(len(each.nodes) * each.table[0].size for each in graph.factors)
        self._tables = Tables(varying, field.layout.size)
        self.is_slight = observed < _FEW and self._tables.reads.sum() > 1

    def leaves_loose(self, point: Floats, errors: Floats) -> Mask:
        """For each place, whether values within two standard errors make a very different model, or none."""
        ends = point + _DEVIATIONS * np.diag(np.nan_to_num(errors)) * np.array([-1, 1])[:, None, None]
        with np.errstate(all="ignore"):
            logs = self._tables.with_pullback(np.vstack([*ends, point]))[0]
            changes = np.where(logs[:-1] == logs[-1], 0, logs[:-1] - logs[-1])
            spreads = [
                np.ptp(changes[:, cells.reshape(len(cells), -1)], axis=2).max(axis=1) for cells in self._tables.cells
            ]
        is_near = np.max(spreads, axis=0, initial=0) <= _LOOSE
        return np.asarray(~is_near.reshape(2, -1).all(axis=0))


def pilot_of(seen: Weights, field: Weights) -> Pilot | None:
    """From the weights with the evidence and without. None unless the field is ground, with no aggregate."""
    graph = field.hidden[0]
    nodes = distinct(joined(each.nodes for each in graph.factors))
    if graph.links or graph.gathers or np.any(graph.nodes.plates[nodes] >= 0):
        return None
    lowering = seen.lowering
    table = lowering.variables.nodes
    observed = np.flatnonzero((lowering.known >= 0) & (table.kinds[: len(lowering.known)] == CHANCE))
    count = float(ways(table.plates[observed], table.group_sizes).sum())
    return Pilot(field, count) if count <= _MOST_SEEN * len(nodes) else None
