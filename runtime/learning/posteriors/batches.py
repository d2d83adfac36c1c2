"""Draws in batches, whose answers differ by as much as the error of the whole allows: the method of batch means.

Flegal and Jones (2010), "Batch means and spectral variance estimators in Markov chain Monte Carlo".
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.learning.posteriors.posterior import BATCHES, Draws


class Batched(Draws, frozen=True, eq=False):
    is_random: bool  # the nodes of a rule are not, and make one batch

    def batches(self) -> list[Ints]:
        return np.array_split(np.arange(len(self.weights)), BATCHES if self.is_random else 1)

    def take(self, chosen: Ints) -> "Batched":
        weights = self.weights[chosen]
        return Batched({name: each[chosen] for name, each in self.values.items()}, weights / weights.sum(), False)

    def thinned(self, count: int) -> "Batched":
        """About so many, from the beginning of each batch."""
        if not self.is_random or count >= len(self.weights):
            return self
        few = self.take(np.concatenate([batch[: count // BATCHES] for batch in self.batches()]))
        return Batched(few.values, few.weights, True)


def errors_of_figures(figures: list[Floats]) -> Floats:
    """Of each figure over all the draws, given its value in some of the batches."""
    return np.asarray(np.std(figures, axis=0, ddof=1) / BATCHES**0.5)


def errors_of_means(values: Floats, weights: Floats) -> Floats:
    """Of the means of [draw, number], from those of the batches."""
    excess = (weights[:, None] * (values - weights @ values)).reshape(BATCHES, len(weights) // BATCHES, -1).sum(1)
    return np.asarray(np.sqrt((excess**2).sum(0) * BATCHES / (BATCHES - 1)))
