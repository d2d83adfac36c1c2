"""The ln weights of all the factors that vary, as one vector for each point."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.runtime.learning.autodiff.reverse_mode import Pullback
from pdecm.runtime.learning.likelihood.weights import Varying


class Tables:
    """`cells` has the place in that vector of each cell of each factor."""

    def __init__(self, varying: Sequence[Varying], places: int) -> None:
        self._functions = [each.function for each in varying]
        starts = [0, *itertools.accumulate(math.prod(function.shape) for function in self._functions)]
        self._parts = list(map(slice, starts, starts[1:]))
        self.size = starts[-1]
        self.cells = [each.cells + start for each, start in zip(varying, starts, strict=False)]
        self.reads: Mask = np.any([np.zeros(places, bool), *(each.reads for each in self._functions)], axis=0)
        self.work = float(sum(function.work for function in self._functions))

    def with_pullback(self, points: Floats) -> tuple[Floats, Pullback]:
        logs = np.empty((len(points), self.size))
        pullbacks = []
        for function, part in zip(self._functions, self._parts, strict=True):
            values, own = function.with_pullback(points)
            logs[:, part] = values.reshape(len(points), -1)
            pullbacks.append((own, part, values.shape))

        def pullback(counts: Floats) -> Floats:
            slopes = (own(counts[:, part].reshape(shape)) for own, part, shape in pullbacks)
            return sum(slopes, np.zeros(points.shape))

        return logs, pullback
