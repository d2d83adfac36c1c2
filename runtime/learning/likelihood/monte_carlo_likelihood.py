"""Monte Carlo maximum likelihood: ln Z near a point, from worlds that are drawn there.

Z at other params, over Z at these, is the mean over those worlds of the ratio of their weights. So one set of worlds
gives a smooth surface, which holds as long as the params stay near.

Geyer and Thompson (1992), "Constrained Monte Carlo maximum likelihood for dependent data".
"""

import math

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.tape import log_sum
from pdecm.runtime.learning.likelihood.log_likelihood import CACHED_CELLS
from pdecm.runtime.learning.likelihood.tables import Tables
from pdecm.runtime.learning.likelihood.weights import Weights


class GroundField:
    """The hidden nodes of a ground model, from which to draw."""

    def __init__(self, weights: Weights, most_worlds: int, seed: int) -> None:
        self._graph, varying = weights.hidden
        self._factors = [each.factor for each in varying]
        self._rng = np.random.default_rng(seed % 2**128)
        self.tables = Tables(varying, weights.layout.size)
        self.most_worlds = most_worlds

    def around(self, centre: Floats, worlds: int) -> "DrawnLogZ":
        from pdecm.runtime.approximate.ground.factor_kinds import cells_in
        from pdecm.runtime.approximate.ground.mcmc import Chains  # which loads numba

        tables = self.tables
        logs = tables.with_pullback(centre[None])[0][0]
        own = dict(zip(self._factors, tables.cells, strict=True))
        factors = tuple(replace(each, table=logs[own[each]]) if each in own else each for each in self._graph.factors)
        chains = Chains(replace(self._graph, factors=factors), self._rng, wanted=np.zeros(0, np.int64))
        drawn = chains.draw(self._rng, min(worlds, self.most_worlds))
        counts = np.zeros(len(drawn) * tables.size)
        starts = np.arange(len(drawn))[:, None] * tables.size
        for factor, cells in own.items():
            found = cells.ravel()[cells_in(replace(factor, table=np.broadcast_to(0.0, cells.shape)), drawn)]
            counts += np.bincount((starts + found).ravel(), minlength=len(counts))
        return DrawnLogZ(tables, logs, counts.reshape(len(drawn), -1), chains.mixed)


class DrawnLogZ:
    """Up to a constant. `counts` has how often each world is in each cell, and `logs` their weights at the centre."""

    def __init__(self, tables: Tables, logs: Floats, counts: Floats, mixed: bool) -> None:
        self._tables = tables
        self._met = np.flatnonzero(counts.any(0))
        self._centre = logs[self._met]
        self._counts = counts[:, self._met]
        self.mixed = mixed
        self.reads = tables.reads
        self.work = tables.work + self._counts.size
        self.batch = max(1, 8 * CACHED_CELLS // max(len(counts), tables.size))

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        logs, pullback = self._tables.with_pullback(points)
        ratios = np.nan_to_num(logs[:, self._met] - self._centre, neginf=-1e200) @ self._counts.T
        total = log_sum(ratios)
        values = np.where(np.isnan(logs).any(1) | (total < -1e199), np.nan, total - math.log(len(self._counts)))
        if not with_gradient:
            return values, None
        expected = np.zeros(logs.shape)
        expected[:, self._met] = np.exp(ratios - total[:, None]) @ self._counts
        return values, pullback(expected)
