"""The likelihood of records whose parents are all known: a weighted sum over rows, which needs no graph."""

import math
from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, row_ids, totals
from pdecm.runtime.learning.autodiff.reverse_mode import Function
from pdecm.runtime.learning.likelihood.log_likelihood import CACHED_CELLS, Expansion

_MANY_ROWS = 500
_TRIED_ROWS = 8_192  # that show whether many rows are equal
_WORTH_MERGING = 0.95  # the share of those that are distinct


class Records:
    """Rows that are few enough to stay in the cache."""

    def __init__(self, function: Function, counts: Floats) -> None:
        self.function = function
        self.counts = counts
        self.reads = function.reads
        self.work = float(function.work)
        self.batch = max(1, CACHED_CELLS // function.cells)
        self.is_regression = len(counts) >= _MANY_ROWS and function.predictor is not None

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        logs, pullback = self.function.with_pullback(points)
        return logs.reshape(len(points), -1) @ self.counts, pullback(self.counts) if with_gradient else None

    def expansion(self, point: Floats, steps: Floats) -> Expansion:
        """Of a generalised linear model, as in iteratively reweighted least squares: one pass serves all params."""
        predictor = self.function.predictor
        assert predictor is not None
        places, matrix = predictor.matrix
        scores = predictor.at(point[None])
        shift = max(float((predictor.reach * steps[places]).max()), np.finfo(float).tiny)
        (logs, slopes), (below, falling), (above, rising) = (
            self.function.by_predictor(each, self.counts) for each in (scores, scores - shift, scores + shift)
        )
        weights = (falling - rising) / (2 * shift) + 0 * (below + above).sum()  # not finite, if either is not
        slope = np.zeros(len(point))
        slope[places] = matrix @ slopes[0]
        information = np.zeros((len(point), len(point)))
        information[np.ix_(places, places)] = (matrix * weights) @ matrix.T
        return float(logs[0] @ self.counts), slope * steps, information * steps * steps[:, None]

    def thinned(self, step: int) -> "Records":
        """One row in so many, which stands for them all."""
        if len(self.counts) < _MANY_ROWS:
            return self
        return Records(self.function.take(slice(None, None, step)), step * self.counts[::step])


def in_chunks(function: Function, counts: Floats) -> Iterator[Records]:
    """Rows that are equal in all that the function reads count once."""
    if function.shape[-1] == 1:
        yield Records(function, counts.sum(keepdims=True))
        return
    columns = function.columns
    tried = min(len(counts), _TRIED_ROWS)
    sample = [column[:: len(counts) // tried][:tried] for column in columns]
    if len(row_ids(sample, tried)[1]) <= _WORTH_MERGING * tried:
        ids, firsts = row_ids(columns, len(counts))
        function = function.take(firsts)
        counts = totals(ids, counts, len(firsts))
    chunks = min(len(counts), math.ceil(function.cells / CACHED_CELLS))
    ends = np.linspace(0, len(counts), chunks + 1).astype(int).tolist()
    for rows in map(slice, ends, ends[1:]):
        yield Records(function.take(rows), counts[rows])
