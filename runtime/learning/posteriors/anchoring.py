"""The posterior under an estimated likelihood, which holds only near the point at which its worlds were drawn.

That point is moved by Newton's method until it is the posterior's peak. Afterwards, worlds that are drawn on the
posterior's flanks show whether the estimate held across it.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.answers import LogZ, combined
from pdecm.runtime.learning.likelihood.solvers import FEWEST_WORLDS
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.modes import curvature
from pdecm.runtime.learning.posteriors.parts import Part
from pdecm.runtime.learning.posteriors.posterior import BATCHES
from pdecm.runtime.learning.posteriors.samples import Sampled, random_stream
from pdecm.runtime.planner.budget import Budget

_MOVES = 30
_FIRST_REACH = 0.5  # of a move, in the prior's spreads
_NEAR = 0.5  # squared distance from the peak, in deviations
_FLANK = 1.5  # deviations
_DISAGREEING = 0.5  # in the logarithm


class Anchored:
    """`part` has the likelihood that is estimated around the posterior's peak."""

    def __init__(self, part: Part, budget: Budget) -> None:
        self._rng = random_stream(budget, "anchor", *part.names)
        self._worlds = part.surfaces.most_worlds
        position, spread = Density(part).middle()
        reach = _FIRST_REACH
        last = np.zeros(len(position))
        worlds = FEWEST_WORLDS
        for _ in range(_MOVES):
            budget.report("Estimating the likelihood")
            self._point = Density(part).points(position[None])[0]
            self.part = part.around(self._point, worlds)
            [slope], [covariance], _ = curvature(Density(self.part), position[None], spread[None] / 100)
            move = covariance @ slope
            if budget.expired or (move @ slope < _NEAR and worlds >= self._worlds):
                break
            worlds = max(worlds, self._worlds) if move @ slope < _NEAR else worlds
            reach /= 2 if slope @ last < 0 else 1  # it has passed the peak
            last = move / max(np.abs(move / spread).max() / reach, 1)
            position = position + last

    def owned_up(self, found: Sampled) -> Sampled:
        """With the doubts of the estimate, and the constant that it lacks."""
        missed = self._disagreement(found)
        converged = found.convergence.converged and missed < _DISAGREEING
        convergence = replace(found.convergence, converged=converged, worlds=self._worlds, disagreement=missed)
        return found.with_verdict(convergence, lambda: self._log_evidence(found.log_evidence))

    def _disagreement(self, found: Sampled) -> float:
        """The most by which its rise towards a flank differs from that of an estimate which is made there."""
        part = self.part
        draws = found.draws(BATCHES * math.ceil(found.draws_worth(1000) / BATCHES), self._rng)
        values = np.hstack([draws.values[name].reshape(len(draws.weights), -1) for name in part.names])
        scores = (values - draws.weights @ values) / np.maximum(values.std(0), np.finfo(float).tiny)
        along = scores @ np.linalg.svd(scores, full_matrices=False)[2][0]
        missed = []
        for flank in (-_FLANK, _FLANK):
            ends = np.tile(self._point, (2, 1))
            ends[1, part.places] = values[np.abs(along - flank * along.std()).argmin()]
            other = part.around(ends[1], self._worlds)
            missed.append(_rise(part, ends) - _rise(other, ends))
        return float(np.nan_to_num(np.abs(missed), nan=np.inf).max())

    def _log_evidence(self, relative: Callable[[], LogZ]) -> LogZ:
        found = relative()
        there = self.part.log_probability_at(self._point)
        value = found.value + there.value - float(self.part.likelihood.at(self._point[None])[0])
        own = found.estimate
        assert own is not None
        if there.estimate is None:
            return LogZ(value, own)
        words = f"{own.report}; at the peak by {there.estimate.method}, {there.estimate.report}"
        both = combined([own, there.estimate])
        return LogZ(value, replace(both, report=words, stderr=there.estimate.stderr and both.stderr))


def _rise(part: Part, ends: Floats) -> float:
    return float(np.diff(part.likelihood.at(ends))[0])
