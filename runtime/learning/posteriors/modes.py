"""The peaks of a density, by Newton's method from several starts at once.

Curvatures are differences of exact gradients, and each is taken by its size, so that every step goes uphill.
Nocedal and Wright (2006), "Numerical Optimization", section 3.4.
"""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.planner.budget import Budget

_STARTS = 6
_MOST_STARTS = 48
_SCANNED = 64  # positions among which the starts are chosen
_FURTHER_SCANS = 64  # times as many, if the evidence is impossible at all of those
_ITERATIONS = 100
_LENGTHS = np.array([2, 1, 0.4, 0.1, 0.02, 2e-3, 1e-4, 1e-6])  # of a step, all tried at once
_LONGEST = 3.0  # step of a coordinate, beyond its distance from 0
_DIFFERENCE = 1e-3  # of a coordinate's spread
_SHORTENINGS = 4
_STEEPEST = 1e100
_SETTLED = 1e-3  # gain in the logarithm
_FLATTEST = 1e-9  # curvature, beside those of the coordinates
_SAME_PEAK = 1.0  # squared distance, in deviations
_NEGLIGIBLE = 40.0  # ln of how much lighter than the heaviest


class Mode(Struct, frozen=True, eq=False):
    """Laplace's approximation: a normal distribution with the peak's curvature."""

    centre: Floats
    covariance: Floats
    log_mass: float


def starting_positions(density: Density, count: int, rng: np.random.Generator) -> Floats:
    """Where the evidence is possible: the best of a scan, and then others from all over the prior."""
    centre, spread = density.middle()
    for size in (_SCANNED, _SCANNED * _FURTHER_SCANS):
        reach = np.append(np.full(size // 2, 1.0 if size == _SCANNED else 2.0), np.geomspace(1, 1e-9, size // 2))
        positions = centre + spread * reach[:, None] * rng.standard_normal((size, density.size))
        logs = density.log_at(positions)
        if len(possible := np.flatnonzero(logs > -np.inf)):
            return positions[np.resize(np.append(logs.argmax(), possible), count)]
    raise impossible_evidence(density.part.lowering)


def modes_of(density: Density, rng: np.random.Generator, budget: Budget) -> list[Mode]:
    """The heaviest first. There are more rounds of starts for as long as they are likely to find others."""
    peaks: list[tuple[float, Mode]] = []
    while True:
        peaks += _climbed(density, starting_positions(density, max(_STARTS, len(peaks)), rng), budget)
        found: list[Mode] = []
        for _, peak in sorted(peaks, key=lambda each: -each[0]):
            if all(_distance(mode, peak.centre) > _SAME_PEAK for mode in found):
                found.append(peak)
        found.sort(key=lambda mode: -mode.log_mass)
        kept = [mode for mode in found if mode.log_mass >= found[0].log_mass - _NEGLIGIBLE]
        kinds = len(kept) + (len(found) > len(kept))
        if len(peaks) >= min(_STARTS * kinds**2, _MOST_STARTS) or budget.expired:
            return kept


def _climbed(density: Density, starts: Floats, budget: Budget) -> list[tuple[float, Mode]]:
    """Where each start ends, with the height there."""
    positions = starts.copy()
    logs = density.log_at(positions)
    spreads = np.tile(density.middle()[1] / 10, (len(starts), 1))
    covariances = np.empty((len(starts), density.size, density.size))
    climbing = np.arange(len(starts))
    for iteration in range(_ITERATIONS):
        here = positions[climbing]
        gradient, covariances[climbing], spreads[climbing] = curvature(density, here, spreads[climbing])
        step = (covariances[climbing] @ gradient[..., None])[..., 0]
        step /= np.maximum(np.abs(step) / (_LONGEST + np.abs(here)), 1).max(1, keepdims=True)
        tried = here[:, None] + _LENGTHS[:, None] * step[:, None]
        reached = density.log_at(tried.reshape(-1, density.size)).reshape(tried.shape[:2])
        gains = reached.max(1) - logs[climbing]
        positions[climbing[gains > 0]] = tried[np.arange(len(tried)), reached.argmax(1)][gains > 0]
        logs[climbing] += np.maximum(gains, 0)
        climbing = climbing[(gains > _SETTLED) | (iteration == 0)]
        if not len(climbing) or budget.expired:
            break
    masses = logs + np.linalg.slogdet(covariances)[1] / 2
    return list(zip(logs.tolist(), map(Mode, positions, covariances, masses.tolist()), strict=True))


def curvature(density: Density, positions: Floats, spreads: Floats) -> tuple[Floats, Floats, Floats]:
    """The gradients, the inverses of the curvatures, and each coordinate's spread while the others are held."""
    gradient, bends = _differences(density, positions, _DIFFERENCE * spreads)
    widest = 10 * density.middle()[1]
    spreads = 1 / np.sqrt(np.maximum(np.abs(np.diagonal(bends, axis1=1, axis2=2)), widest**-2))
    scales = spreads[:, None] * spreads[..., None]
    sizes, axes = np.linalg.eigh((bends + bends.mT) / 2 * scales)
    floor = np.maximum(((spreads / widest)[..., None] ** 2 * axes**2).sum(1), _FLATTEST)
    return gradient, (axes / np.maximum(np.abs(sizes), floor)[:, None]) @ axes.mT * scales, spreads


def _differences(density: Density, positions: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The gradients and the curvatures. A step that proves longer than the spread, or ends outside, is shortened."""
    size = density.size
    for _ in range(_SHORTENINGS):
        near = positions[:, None] + np.eye(size + 1, size) * steps[:, None]
        logs, gradients = density.with_gradient(near.reshape(-1, size))
        gradients = gradients.reshape(near.shape).clip(-_STEEPEST, _STEEPEST)
        is_inside = logs.reshape(near.shape[:2])[:, :-1] > -np.inf
        bends = is_inside[..., None] * (gradients[:, -1:] - gradients[:, :-1]) / steps[..., None]
        changes = np.abs(np.diagonal(bends, axis1=1, axis2=2)) * steps
        is_long = ~is_inside | ((changes * steps > 1) & (changes > np.abs(gradients[:, -1])))
        if not is_long.any():
            break
        steps = np.where(is_long, _DIFFERENCE * steps, steps)
    return gradients[:, -1], bends


def _distance(mode: Mode, position: Floats) -> float:
    return float((position - mode.centre) @ np.linalg.solve(mode.covariance, position - mode.centre))
