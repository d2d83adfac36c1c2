"""Adaptive multiple importance sampling, for a density whose every value is costly.

Each generation of draws comes from a normal distribution with the moments of all the draws so far. All are weighed
against the mixture of the generations, so none is wasted, and the early wide ones guard the tails. Cornuet, Marin, Mira
and Robert (2012), "Adaptive multiple importance sampling".
"""

import math
from collections.abc import Callable

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.common.sample_statistics import effective_count
from pdecm.compiler.ir.distributions import special

_WIDENING = 1.5  # of a proposal's covariance, in few dimensions
_FLATTENING = 0.8  # the power to which weights are raised, again and again, until enough draws count


class Generations:
    """`log_target` takes [draw, coordinate]. `size` draws make a generation; the first is around the given `centre`."""

    def __init__(
        self,
        log_target: Callable[[Floats], Floats],
        centre: Floats,
        spread: Floats,
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self._log_target = log_target
        self._first = centre, np.diag(spread)
        self._proposals: list[tuple[Floats, Floats]] = []
        self._shift = rng.random(len(centre))
        self.size = size
        self.positions = np.zeros((0, len(centre)))
        self.logs = np.zeros(0)  # of the target

    @property
    def weights(self) -> Floats:
        return self.weighed(np.arange(len(self.logs)), self.logs)

    @property
    def effective(self) -> float:
        return effective_count(self.weights) if np.isfinite(self.logs).any() else 0.0

    def weighed(self, draws: Ints, logs: Floats) -> Floats:
        """The weights of some draws, as many from each generation, for a target that has these logarithms there."""
        ratios = logs - self._log_mixture(self.positions[draws])
        weights = np.exp(ratios - ratios.max())
        return np.asarray(weights / weights.sum())

    def log_ratios(self) -> Floats:
        """Of the target to the density of all the draws. The mean of those ratios is the target's integral."""
        scale = math.log(len(self._proposals)) + self.positions.shape[1] * math.log(2 * math.pi) / 2
        return self.logs - self._log_mixture(self.positions) + scale

    def grow(self) -> None:
        centre, root = self._matched() if self.effective else self._first
        fresh = centre + _even_scores(len(self.logs), self.size, self._shift) @ root.T
        self.logs = np.append(self.logs, self._log_target(fresh))
        self.positions = np.vstack([self.positions, fresh])
        self._proposals.append((centre, root))

    def _log_mixture(self, positions: Floats) -> Floats:
        logs = [
            -np.sum(np.linalg.solve(root, (positions - centre).T) ** 2, axis=0) / 2 - np.log(root.diagonal()).sum()
            for centre, root in self._proposals
        ]
        return np.asarray(np.logaddexp.reduce(logs))

    def _matched(self) -> tuple[Floats, Floats]:
        """The centre and the Cholesky factor. Far from the target, it goes only as far as enough draws can tell."""
        is_possible = np.isfinite(self.logs)
        positions = self.positions[is_possible]
        logs = self.logs[is_possible] - self._log_mixture(positions)
        logs -= logs.max()
        size = positions.shape[1]
        while effective_count(np.exp(logs)) < min(self.size / 4, len(logs) / 2):
            logs *= _FLATTENING
        weights = np.exp(logs) / np.exp(logs).sum()
        centre = weights @ positions
        covariance = (weights * (positions - centre).T) @ (positions - centre)
        last = self._proposals[-1][1]
        # A few draws would give too thin a shape, so the last one counts as a fraction of a draw.
        covariance += last @ last.T / (size * effective_count(weights))
        return centre, np.linalg.cholesky(_WIDENING ** min(1, 3 / size) * covariance)


def _even_scores(first: int, count: int, shift: Floats) -> Floats:
    """Normal scores [draw, coordinate] from a stretch of a Kronecker sequence, which covers evenly at any length."""
    ratio = 2.0
    for _ in range(30):
        ratio = math.pow(1 + ratio, 1 / (len(shift) + 1))
    steps = ratio ** -np.arange(1.0, len(shift) + 1)
    return np.asarray(special().ndtri((shift + np.outer(np.arange(first, first + count), steps)) % 1))
