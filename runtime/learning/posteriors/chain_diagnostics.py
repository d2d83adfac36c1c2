"""Whether Markov chains agree, and how many independent draws they are worth.

Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding, and localization: an improved
R-hat for assessing convergence of MCMC".
"""

import numpy as np

from pdecm.common.arrays import Floats

_AT_ONCE = 2_000_000  # numbers
_LEAST_TIME = 1.0  # of autocorrelation: chains that alternate give better means, but no better spreads


def diagnosed(values: Floats) -> tuple[float, float]:
    """Of [chain, draw, number]: the fewest effective draws, and the greatest R-hat."""
    chains, length, _ = values.shape
    halves = values[:, : length // 2 * 2].reshape(2 * chains, length // 2, -1).transpose(2, 0, 1)
    halves = halves[np.ptp(halves, axis=(1, 2)) > 0]
    if not len(halves):
        return 1.0, float(chains)
    effective = []
    r_hats = []
    for some in np.array_split(halves, min(halves.size // _AT_ONCE + 1, len(halves))):
        scores = _normal_scores(some)
        effective.append(_effective_draws(scores).min())
        r_hats += [_r_hats(scores).max(), _r_hats(np.abs(scores)).max()]
    return float(min(effective)), float(max(r_hats))


def _normal_scores(values: Floats) -> Floats:
    """Of the ranks, by Tukey's approximation."""
    flat = values.reshape(len(values), -1)
    levels = (np.arange(flat.shape[1]) + 0.5) / flat.shape[1]
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, flat.argsort(1), 4.91 * (levels**0.14 - (1 - levels) ** 0.14), 1)
    return scores.reshape(values.shape)


def _variances(values: Floats) -> tuple[Floats, Floats]:
    """For [number, chain, draw]: within a chain, and in all."""
    within = values.var(2, ddof=1).mean(1)
    return within, values.var(2).mean(1) + values.mean(2).var(1, ddof=1)


def _r_hats(values: Floats) -> Floats:
    within, whole = _variances(values)
    return np.asarray(np.sqrt(whole / np.maximum(within, np.finfo(float).eps)))


def _effective_draws(values: Floats) -> Floats:
    """Autocorrelations are summed in pairs, while those are positive and falling, as Geyer (1992) has it."""
    _, chains, length = values.shape
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.abs(np.fft.rfft(values - values.mean(2, keepdims=True), padded)) ** 2
    covariances = np.fft.irfft(spectrum.mean(1), padded)[:, : length // 2 * 2] / (length - 1)
    within, whole = _variances(values)
    correlations = 1 - (within[:, None] - covariances) / whole[:, None]
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    return np.asarray(chains * length / np.maximum(2 * np.maximum(pairs, 0).sum(1) - 1, _LEAST_TIME))
