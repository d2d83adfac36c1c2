"""The posterior under a Bethe likelihood, whose every value is costly, by `adaptive_sampling`.

It follows no slope, since that likelihood may have small jumps, and it makes only as many draws as count as converged.
"""

import math

import numpy as np

from pdecm.common.sample_statistics import effective_count
from pdecm.runtime.exact.answers import Estimate, LogZ
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.learning.posteriors.adaptive_sampling import Generations
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.pareto_smoothing import RELIABLE_K, smoothed
from pdecm.runtime.learning.posteriors.posterior import FEWEST_EFFECTIVE, Convergence
from pdecm.runtime.learning.posteriors.samples import Sampled
from pdecm.runtime.planner.budget import Budget

MOST_NUMBERS = 12
USUAL_DRAWS = 2 * FEWEST_EFFECTIVE
_MOST_DRAWS = 8 * FEWEST_EFFECTIVE
_GENERATION = 160  # whole batches of draws, and whole blocks of lanes


def adaptively_sampled(density: Density, rng: np.random.Generator, budget: Budget) -> Sampled:
    generations = Generations(density.log_at, *density.middle(), _GENERATION, rng)
    while True:
        generations.grow()
        is_last = len(generations.logs) >= _MOST_DRAWS or budget.expired
        if generations.effective:
            ratios = generations.log_ratios()
            weights, pareto_k = smoothed(ratios)
            effective = effective_count(weights)
            if (converged := effective >= FEWEST_EFFECTIVE and pareto_k <= RELIABLE_K) or is_last:
                break
            budget.report("Drawing from the posterior", min(effective / FEWEST_EFFECTIVE, 1))
        elif is_last:
            raise impossible_evidence(density.part.lowering)
    order = rng.permutation(len(weights))  # so that each batch has draws of every generation
    error = math.sqrt(max(1 / effective - 1 / len(weights), 0))
    evidence = LogZ(float(np.logaddexp.reduce(ratios)) - math.log(len(ratios)), Estimate("", True, "", error))
    draws = density.draws(generations.positions[order], weights[order])
    return Sampled(draws, Convergence(effective, converged, pareto_k=pareto_k), lambda: evidence)
