"""Making weighted draws in batches, and the answer of a method that has nothing else."""

import math
import zlib
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.learning.posteriors.posterior import BATCHES, Convergence, Draws
from pdecm.runtime.planner.budget import Budget

_PIECE_WORK = 2e7  # counted cells between two looks at the clock
_SHORTEST_PIECE = 5 * BATCHES


def random_stream(budget: Budget, *purpose: str) -> np.random.Generator:
    """Each purpose has its own, so that no answer depends on what was asked before it."""
    return np.random.default_rng([budget.options.seed % 2**128, zlib.crc32(" ".join(purpose).encode())])


def in_pieces(count: int, work: float, budget: Budget) -> Iterator[int]:
    """Numbers of draws that come to `count`, each draw costing this work. Past the deadline only the first is given."""
    length = max(BATCHES * int(_PIECE_WORK / work / BATCHES), _SHORTEST_PIECE)
    for done in range(0, count, length):
        if done and budget.expired:
            break
        budget.report("Drawing from the posterior", done / count)
        yield min(length, count - done)


def resampled(sample: Draws, count: int, rng: np.random.Generator) -> Draws:
    """With equal weights, by systematic resampling within each batch."""
    reached = sample.weights.reshape(BATCHES, -1).cumsum(1)
    length = count // BATCHES
    levels = (np.arange(length) + rng.random((BATCHES, 1))) / length * reached[:, -1:]
    chosen = np.array([np.searchsorted(*pair) for pair in zip(reached, levels, strict=True)])
    return _taken(sample, rng.permuted(chosen, axis=1), np.ones(count))


class Sampled:
    """A part's posterior, known only by these draws."""

    def __init__(self, sample: Draws, convergence: Convergence, log_evidence: Callable[[], LogZ]) -> None:
        self._sample = sample
        self._log_evidence = cache(log_evidence)
        self.convergence = convergence

    def log_evidence(self) -> LogZ:
        return self._log_evidence()

    def with_verdict(self, convergence: Convergence, log_evidence: Callable[[], LogZ]) -> "Sampled":
        return Sampled(self._sample, convergence, log_evidence)

    def draws_worth(self, count: int) -> int:
        length = len(self._sample.weights)
        return min(length, math.ceil(count * length / self.convergence.effective_draws))

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        weights = self._sample.weights.reshape(BATCHES, -1)
        if count > weights.size:
            return resampled(self._sample, count, rng)
        length = count // BATCHES
        chosen = np.tile(np.arange(length) * weights.shape[1] // length, (BATCHES, 1))
        return _taken(self._sample, rng.permuted(chosen, axis=1), None)

    def marginals(self, name: str) -> None:
        return None

    def rule(self, names: list[str], nodes: int) -> None:
        return None


def _taken(sample: Draws, chosen: Ints, weights: Floats | None) -> Draws:
    """`chosen` has places within each batch. Without `weights`, the draws keep their own."""
    places = (chosen + np.arange(BATCHES)[:, None] * (len(sample.weights) // BATCHES)).ravel()
    weights = sample.weights[places] if weights is None else weights
    return Draws({name: values[places] for name, values in sample.values.items()}, weights / weights.sum())
