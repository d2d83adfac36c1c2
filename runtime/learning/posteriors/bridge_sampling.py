"""The integral of a density, from its own draws and those of a normal distribution that overlaps it.

Meng and Wong (1996), "Simulating ratios of normalizing constants via a simple identity".
"""

import math

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.answers import Estimate, LogZ
from pdecm.runtime.learning.posteriors.coordinates import LOG_ROOT_TWO_PI
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.samples import in_pieces
from pdecm.runtime.learning.posteriors.whitening import Whitening
from pdecm.runtime.planner.budget import Budget

_ITERATIONS = 200
_TRUSTED_ERROR = 0.2  # past it the two hardly overlap, and the error itself is a guess


def bridged(
    density: Density, normal: Whitening, positions: Floats, logs: Floats, rng: np.random.Generator, budget: Budget
) -> LogZ:
    """`positions` are [chain, draw, coordinate], with the density's `logs`. `normal` was not fitted to them."""
    constant = normal.log_volume + density.size * LOG_ROOT_TWO_PI
    own = logs.ravel() + (normal.white(positions.reshape(-1, density.size)) ** 2).sum(1) / 2 + constant
    pieces = (rng.standard_normal((length, density.size)) for length in in_pieces(logs.size, density.work, budget))
    other = np.concatenate([density.log_at(normal.positions(each)) + (each**2).sum(1) / 2 for each in pieces])
    other += constant
    odds = math.log(len(own) / len(other))
    value = float(np.median(own))
    for _ in range(_ITERATIONS):
        of_other = np.exp(-np.logaddexp(odds, value - other))
        of_own = np.exp(-np.logaddexp(odds + own - value, 0)).reshape(logs.shape).mean(1)
        value += math.log(max(of_other.mean(), np.finfo(float).tiny) / of_own.mean())
    error = math.sqrt(sum(_relative_variance(terms) for terms in (of_own, of_other)))
    return LogZ(value, Estimate("", error < _TRUSTED_ERROR, ", and then bridge sampling", error))


def _relative_variance(terms: Floats) -> float:
    """Of their mean."""
    return float((terms / terms.mean()).var(ddof=1) / len(terms)) if terms.any() else 1.0
