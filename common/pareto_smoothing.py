"""Pareto-smoothed importance sampling: the largest weights give way to quantiles of a tail that is fitted to them.

The tail's shape k says how far the estimates can be trusted. Vehtari, Simpson, Gelman, Yao and Gabry (2024), "Pareto
smoothed importance sampling"; the fit is that of Zhang and Stephens (2009).
"""

import math

import numpy as np

from pdecm.common.arrays import Floats

RELIABLE_K = 0.7
_PRIOR_DRAWS = 10  # what the belief that k is near 0.5 is worth


def smoothed(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that sum to 1, and k."""
    weights = np.exp(log_weights - log_weights.max())
    length = int(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    order = np.argsort(weights)
    threshold = weights[order[-length - 1]]
    excess = weights[order[-length:]] - threshold
    if excess[length // 4] <= np.finfo(float).eps:  # no tail can be fitted: they are all equal, or a few have it all
        return weights / weights.sum(), 0.0 if threshold > RELIABLE_K else 1.0
    shape, scale = _generalised_pareto(excess)
    beyond = 1 - (np.arange(length) + 0.5) / length
    weights[order[-length:]] = np.minimum(threshold + scale * np.expm1(-shape * np.log(beyond)) / shape, 1)
    return weights / weights.sum(), shape


def _generalised_pareto(ascending: Floats) -> tuple[float, float]:
    """The shape and the scale, from the mean of their ratio over a grid that is weighted by profile likelihood."""
    count = len(ascending)
    points = 30 + int(math.sqrt(count))
    ratios = 1 / ascending[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * ascending[count // 4])
    shapes = np.log1p(-ratios[:, None] * ascending).mean(1)
    profile = count * (np.log(-ratios / shapes) - shapes - 1)
    ratio = np.average(ratios, weights=np.exp(profile - profile.max()))
    shape = float(np.log1p(-ratio * ascending).mean())
    return (count * shape + _PRIOR_DRAWS / 2) / (count + _PRIOR_DRAWS), float(-shape / ratio)
