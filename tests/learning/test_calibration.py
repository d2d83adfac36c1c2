"""Over models that are drawn from their own priors, 90% intervals cover the truth 90% of the time.

Cook, Gelman and Rubin (2006), "Validation of software for Bayesian models using posterior quantiles". Each model gives
the text of its priors and records, and the true values of its params.
"""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from support import quick_or_long

import pdecm

TRIALS = 12


def binomials(rng, chances, chance):
    seen = "".join(f"observe K({j}) = {k}\n" for j, k in enumerate(rng.binomial(TRIALS, chances), 1))
    return f"logvar J in 1..{len(chances)}\nprv K(J): 0..{TRIALS}\nprob K(J) = binomial({TRIALS}, {chance})\n{seen}"


def rates(rng):
    rate = rng.beta(1.5, 3, 40)
    return binomials(rng, rate, "Rate(J)"), "param Rate(J) ~ beta(1.5, 3)", {"Rate(J)": rate}


def curve(rng):
    base = rng.normal(-1, 1)
    slope = rng.gamma(2, 1 / 4)
    records = binomials(rng, expit(base + slope * np.arange(1, 4)), "sigmoid(base + slope * J)")
    return records, "param base ~ normal(-1, 1)\nparam slope ~ gamma(2, 4)", {"base": [base], "slope": [slope]}


def hierarchy(rng, groups=6):
    spread = rng.lognormal(-0.5, 0.7)
    effect = rng.normal(0, spread, groups)
    priors = "param spread ~ lognormal(-0.5, 0.7)\nparam Effect(J) ~ normal(0, spread)"
    return binomials(rng, expit(effect), "sigmoid(Effect(J))"), priors, {"spread": [spread], "Effect(J)": effect}


@pytest.mark.parametrize(
    ("method", "family", "count"),
    [
        ("conjugate prior", rates, 20),
        ("quadrature", curve, 50),
        ("importance sampling", hierarchy, quick_or_long(25, 50)),
        ("NUTS", lambda rng: hierarchy(rng, 50), quick_or_long(2, 4)),
    ],
    ids=["conjugate", "quadrature", "importance", "NUTS"],
)
def test_intervals_cover_the_truth(method, family, count):
    rng = np.random.default_rng(16)
    ranks = []
    for seed in range(count):
        records, priors, truths = family(rng)
        logvar, rest = records.split("\n", 1)
        text = "\n".join([logvar, priors, rest, *(f"query {name}" for name in truths), ""])
        for result, values in zip(pdecm.load(text).run(method=method, seed=seed), truths.values(), strict=True):
            assert result.method == method
            for answer, truth in zip(result.answers, values, strict=True):
                ranks.append(sum(truth > answer.quantiles[level] for level in ("0.05", "0.25", "0.5", "0.75", "0.95")))
    counts = np.bincount(ranks, minlength=6)
    assert counts[1:-1].sum() / len(ranks) == pytest.approx(0.9, abs=3 * (0.09 / len(ranks)) ** 0.5)
    assert stats.chisquare(counts, len(ranks) * np.array([0.05, 0.2, 0.25, 0.25, 0.2, 0.05])).pvalue > 0.001
