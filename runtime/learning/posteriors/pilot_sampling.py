"""The posterior under a Bethe likelihood, whose every value is costly, by `adaptive_sampling`.

It follows no slope, since that likelihood may have small jumps, and more draws than a thousand would only
measure its bias more finely.
"""

import math

import numpy as np

from pdecm.common.pareto_smoothing import RELIABLE_K, smoothed
from pdecm.common.sample_statistics import effective_count
from pdecm.runtime.exact.answers import Estimate, LogZ
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.learning.posteriors.adaptive_sampling import Generations
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.posterior import FEWEST_EFFECTIVE, Convergence
from pdecm.runtime.learning.posteriors.samples import Sampled
from pdecm.runtime.planner.budget import Budget

MOST_NUMBERS = 12
_FEWEST = 400  # effective draws, which give a mean to a twentieth of the deviation
_USUAL_WORK = 5e7  # effective draws times the cells of one
_MOST_DRAWS = 10  # for each effective one that is wanted
_GENERATION = 160  # whole batches of draws, and whole blocks of lanes


def wanted_draws(density: Density) -> float:
    """Effective ones."""
    return float(np.clip(_USUAL_WORK / density.work, _FEWEST, FEWEST_EFFECTIVE))


def adaptively_sampled(density: Density, rng: np.random.Generator, budget: Budget) -> Sampled:
    generations = Generations(density.log_at, *density.middle(), _GENERATION, rng)
    wanted = wanted_draws(density)
    while True:
        generations.grow()
        is_last = len(generations.logs) >= _MOST_DRAWS * wanted or budget.expired
        if generations.effective:
            ratios = generations.log_ratios()
            weights, pareto_k = smoothed(ratios)
            effective = effective_count(weights)
            if is_last or (effective >= wanted and pareto_k <= RELIABLE_K):
                break
            budget.report("Drawing from the posterior", min(effective / wanted, 1))
        elif is_last:
            raise impossible_evidence(density.part.lowering)
    converged = effective >= _FEWEST and pareto_k <= RELIABLE_K
    order = rng.permutation(len(weights))  # so that each batch has draws of every generation
    error = math.sqrt(max(1 / effective - 1 / len(weights), 0))
    evidence = LogZ(float(np.logaddexp.reduce(ratios)) - math.log(len(ratios)), Estimate("", True, "", error))
    draws = density.draws(generations.positions[order], weights[order])
    return Sampled(draws, Convergence(effective, converged, pareto_k=pareto_k), lambda: evidence)
