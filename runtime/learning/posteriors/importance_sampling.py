"""Laplace's approximation, corrected by importance sampling.

The proposal has a Student t at each mode. Where its weights are uneven, it is moved to the moments of its own weighted
draws: Cappé, Douc, Guillin, Marin and Robert (2008), "Adaptive importance sampling in general mixture classes".
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.common.pareto_smoothing import RELIABLE_K, smoothed
from pdecm.common.sample_statistics import effective_count
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.exact.answers import Estimate, LogZ
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.modes import Mode, modes_of
from pdecm.runtime.learning.posteriors.posterior import BATCHES, EFFECTIVE_DRAWS, FEWEST_EFFECTIVE, Convergence
from pdecm.runtime.learning.posteriors.samples import Sampled, in_pieces
from pdecm.runtime.planner.budget import Budget

_TRIAL = 1_000  # draws, by which Laplace's own proposal is judged
_ADAPTING = 3_000  # draws in each round that moves it
_ROUNDS = 8
_LIGHT_TAILS = 30.0  # degrees of freedom
_HEAVY_TAILS = 7.0
_GOOD = 0.75  # effective draws for each draw
_POOR = 0.08  # at which Markov chains do better
_PROGRESS = 1.2  # in efficiency, for which another round is made
_FEWEST_FOR_MOMENTS = 10  # effective draws for each coordinate
_NOTABLE = 0.02  # share of a mode that is counted
_LEAST_SHARE = 1e-4  # of a component that is kept


class _Proposal(Struct, frozen=True, eq=False):
    """A mixture of Student t distributions."""

    shares: Floats
    centres: Floats  # [component, coordinate]
    roots: Floats  # [component, coordinate, coordinate]: Cholesky factors
    freedom: float

    @staticmethod
    def of(modes: list[Mode], freedom: float) -> _Proposal:
        masses = np.array([mode.log_mass for mode in modes])
        shares = np.exp(masses - masses.max())
        kept = [mode for mode, share in zip(modes, shares, strict=True) if share > _LEAST_SHARE]
        shares = shares[shares > _LEAST_SHARE]
        roots = np.asarray(np.linalg.cholesky([mode.covariance for mode in kept]), np.float64)
        return _Proposal(shares / shares.sum(), np.array([mode.centre for mode in kept]), roots, freedom)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        positions = rng.standard_normal((count, self.centres.shape[1]))
        positions /= np.sqrt(rng.chisquare(self.freedom, (count, 1)) / self.freedom)
        for number, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            positions[chosen == number] = centre + positions[chosen == number] @ root.T
        return positions

    def logs(self, positions: Floats) -> Floats:
        """[component, position]: ln of its share times its density."""
        size = positions.shape[1]
        power = (self.freedom + size) / 2
        scale = math.lgamma(power) - math.lgamma(self.freedom / 2) - size * math.log(self.freedom * math.pi) / 2
        heights = scale + np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        distances = (((positions - self.centres[:, None]) @ np.linalg.inv(self.roots).mT) ** 2).sum(2)
        return np.asarray(heights[:, None] - power * np.log1p(distances / self.freedom))


class _Sample:
    """Draws from one proposal."""

    def __init__(self, density: Density, proposal: _Proposal) -> None:
        self.density = density
        self.proposal = proposal
        self.positions = np.zeros((0, density.size))
        self.log_weights = np.zeros(0)

    def extend(self, count: int, rng: np.random.Generator, budget: Budget) -> _Sample:
        for length in in_pieces(count, self.density.work, budget):
            fresh = self.proposal.draws(length, rng)
            logs = self.density.log_at(fresh) - np.logaddexp.reduce(self.proposal.logs(fresh))
            self.positions = np.concatenate([self.positions, fresh])
            self.log_weights = np.append(self.log_weights, logs)
        if self.log_weights.max() == -np.inf:
            raise LimitError.at(None, "the evidence is impossible at every draw around the posterior's peak")
        self.weights, self.pareto_k = smoothed(self.log_weights)
        self.effective = effective_count(self.weights)
        self.efficiency = self.effective / len(self.weights)
        return self

    @property
    def modes(self) -> int:
        """That hold a share of the weight."""
        nearest = self.proposal.logs(self.positions).argmax(0)
        return int((np.bincount(nearest, self.weights) > _NOTABLE).sum())

    def matched(self) -> _Sample:
        """An empty one, whose proposal has this one's moments. Weights are flattened until enough draws count."""
        kept = self.weights > 0
        weights = self.weights[kept]
        while effective_count(weights) < min(_FEWEST_FOR_MOMENTS * (self.density.size + 2), len(weights) / 2):
            weights = weights**0.8
        logs = self.proposal.logs(self.positions[kept])
        density, positions = self.density.recentred(self.positions[kept], weights / weights.sum())
        modes = []
        for own in weights * np.exp(logs - np.logaddexp.reduce(logs)):
            if own.sum() > _LEAST_SHARE * weights.sum() and effective_count(own) > 2 * density.size:
                covariance = np.atleast_2d(np.cov(positions.T, aweights=own))
                covariance += np.diag(np.diag(covariance)) * np.finfo(np.float32).eps ** 2
                modes.append(Mode(own @ positions / own.sum(), covariance, math.log(own.sum())))
        return _Sample(density, _Proposal.of(modes, _HEAVY_TAILS) if modes else self.proposal)


def importance_sampled(density: Density, rng: np.random.Generator, budget: Budget, must_answer: bool) -> Sampled:
    """Unless it `must_answer`, it raises LimitError where its diagnostics fail while there is time left."""
    modes = modes_of(density, rng, budget.child(0.5))
    sample = _Sample(density, _Proposal.of(modes, _LIGHT_TAILS)).extend(_TRIAL, rng, budget)
    if sample.efficiency < _GOOD:
        sample = _adapted(sample, rng, budget.child(0.5))
    if sample.efficiency > _POOR or must_answer:
        _fill(sample, rng, budget)
    if sample.pareto_k > RELIABLE_K and not budget.expired:  # the tails may be heavier than a first look shows
        sample = _fill(sample.matched().extend(_TRIAL, rng, budget), rng, budget)
    is_reliable = sample.pareto_k <= RELIABLE_K and sample.effective >= FEWEST_EFFECTIVE
    if not (must_answer or budget.expired or (is_reliable and sample.efficiency > _POOR)):
        figures = f"Pareto k {sample.pareto_k:.2f}, and {sample.efficiency:.1%} of the draws count"
        raise LimitError.at(None, f"the posterior is too far from a normal distribution ({figures})")
    convergence = Convergence(sample.effective, is_reliable, pareto_k=sample.pareto_k, modes=sample.modes)
    log_mean = float(np.logaddexp.reduce(sample.log_weights)) - math.log(len(sample.weights))
    error = math.sqrt(max(1 / sample.effective - 1 / len(sample.weights), 0))
    evidence = LogZ(log_mean, Estimate("", True, "", error))
    return Sampled(sample.density.draws(sample.positions, sample.weights), convergence, lambda: evidence)


def _adapted(sample: _Sample, rng: np.random.Generator, budget: Budget) -> _Sample:
    """Fresh draws from the best proposal, since those for which it was picked would flatter it."""
    best = sample
    for _ in range(_ROUNDS):
        if budget.expired:
            break
        sample = sample.matched().extend(_ADAPTING, rng, budget)
        has_settled = sample.efficiency < _PROGRESS * best.efficiency and sample.efficiency > _POOR
        best = sample if has_settled or sample.efficiency > best.efficiency else best
        if has_settled:
            break
    return _Sample(best.density, best.proposal).extend(_TRIAL, rng, budget)


def _fill(sample: _Sample, rng: np.random.Generator, budget: Budget) -> _Sample:
    most = EFFECTIVE_DRAWS / _POOR
    while sample.effective < EFFECTIVE_DRAWS and len(sample.weights) < most and not budget.expired:
        wanted = min(1.02 * EFFECTIVE_DRAWS / sample.efficiency, most) - len(sample.weights)
        sample.extend(BATCHES * math.ceil(wanted / BATCHES), rng, budget)
    return sample
