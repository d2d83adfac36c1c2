"""What other languages have, and what to write here."""

from pdecm.compiler.ir.distributions import FAMILIES

MEAN_OF_ONE = "for the mean of an uncertain number, write expected(...); over a domain, mean(... for X)"
IN_STEPS = (
    "count in whole steps of a unit, such as cents: `prv Cost: 0..500`, `prob Cost = normal(250, 40)`; "
    "a real number that is uncertain is a param: `param cost ~ normal(2.5, 0.4)`"
)

_CALLS = {name: f"write {name}({', '.join(family.arguments)})" for name, family in FAMILIES.items()}
_HINTS = {
    **_CALLS,
    **dict.fromkeys(("pois", "dpois"), _CALLS["poisson"]),
    **dict.fromkeys(("binom", "dbinom"), _CALLS["binomial"]),
    **dict.fromkeys(("negativebinomial", "negbin", "nbinom", "neg_binomial"), _CALLS["negative_binomial"]),
    **dict.fromkeys(("norm", "dnorm", "gaussian"), _CALLS["normal"]),
    "exponential": "write gamma(1, rate)",
    "geometric": "write negative_binomial((1 - p) / p, 1), for the failures before the first success",
    "bernoulli": "a bool takes its probability as it is: `prob Sick = 0.3`",
    "categorical": "write the list as it is, in the order of the range: `prob Size = [0.2, 0.5, 0.3]`",
    "uniform": "in a `prob`, write `uniform` alone, and declare the range: `prv Die: 1..6`, `prob Die = uniform`",
    **dict.fromkeys(("beta", "triangular", "dirichlet"), "that is a prior, as in `param rate ~ beta(2, 8)`"),
    **dict.fromkeys(("mean", "avg", "average"), MEAN_OF_ONE),
    **dict.fromkeys(("e", "ev", "expect", "expectation", "expected"), "write expected(...)"),
    **dict.fromkeys(
        ("p", "pr", "probability"),
        "the probability of a condition is expected(...); a `require` may also end in `with probability 0.9`",
    ),
    **dict.fromkeys(("cvar", "es", "tvar", "avar"), "write cvar(Loss, 0.99), for the mean of the highest 1%"),
    **dict.fromkeys(
        ("var", "variance", "sd", "std", "stdev"),
        "a variance is expected(Loss ^ 2) - expected(Loss) ^ 2; to limit a value at risk, "
        "write `require Loss <= 100 with probability 0.99`",
    ),
    "product": "write prod(... for X)",
    **dict.fromkeys(("meters", "haversine"), "write metres(lon1, lat1, lon2, lat2)"),
    "ln": "write log(...), which is the natural logarithm",
    "pow": "write a ^ b",
    "round": "write floor(x + 0.5)",
    "exists": "write any(... for X)",
    "forall": "write all(... for X)",
}


def elsewhere(name: str) -> str | None:
    """The hint for a name that is not declared, in any case of letters."""
    return _HINTS.get(name.lower())
