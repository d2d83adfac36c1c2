"""Beta, gamma and Dirichlet priors whose evidence only adds counts to their arguments.

The form is read off the likelihood's gradient, so it does not hang on the model's phrasing. Two points give the counts.
Others, drawn at random, confirm them: smooth functions that differ at all differ almost everywhere.
"""

from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.model import Prior
from pdecm.compiler.ir.statements import terms_of
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.learning.autodiff.smoothness import is_smooth
from pdecm.runtime.learning.posteriors.closed_forms import ClosedForm, closed_form, totals
from pdecm.runtime.learning.posteriors.gauss_rules import Rule, product
from pdecm.runtime.learning.posteriors.parts import Part
from pdecm.runtime.learning.posteriors.posterior import Draws

POINTS = 5  # at which it asks for the gradient
_FITTED = 2
_TOLERANCE = 1e-11  # of the counts' size
_INSIDE = 1e-6  # how near to the ends of its range a probe may be


class Conjugate:
    """A `PartPosterior`."""

    convergence = None

    def __init__(self, part: Part, priors: dict[str, ClosedForm], posteriors: dict[str, ClosedForm]) -> None:
        self._part = part
        self._priors = priors
        self._posteriors = posteriors

    def log_evidence(self) -> LogZ:
        return self._log_evidence

    def draws_worth(self, count: int) -> int:
        return count

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        shapes = self._part.layout.shapes
        values = {name: form.draws(count, rng, True) for name, form in self._posteriors.items()}
        return Draws({name: values[name].reshape(count, *shapes[name]) for name in values}, np.full(count, 1 / count))

    def marginals(self, name: str) -> ClosedForm:
        return self._posteriors[name]

    def rule(self, names: list[str], nodes: int) -> Rule:
        return product([self._posteriors[name].rule(nodes) for name in names])

    @cached_property
    def _log_evidence(self) -> LogZ:
        """Bayes' rule, at the posterior's mean."""
        means = {name: form.mean() for name, form in self._posteriors.items()}
        value = float(self._part.likelihood.at(_points(self._part, means, 1))[0])
        for name, mean in means.items():
            value += _log_ratio(self._priors[name], self._posteriors[name], mean)
        if value == -np.inf:
            raise impossible_evidence(self._part.lowering)
        return LogZ(value)


def conjugate_priors(part: Part) -> dict[str, ClosedForm] | None:
    """None if their families, or the model's expressions, rule the method out."""
    if not all(is_smooth(term) for statement in part.statements for term in terms_of(statement)):
        return None
    forms = {prior.name: form for prior in part.priors if (form := _conjugate_form(prior))}
    return forms if len(forms) == len(part.priors) else None


def updated(part: Part, priors: dict[str, ClosedForm], rng: np.random.Generator) -> Conjugate | None:
    """None if the likelihood has another form."""
    shares = np.array([[0.2], [0.6]])
    probes = {name: _probes(form, shares + 0.2 * rng.random((_FITTED, form.size))) for name, form in priors.items()}
    if (slopes := _slopes(part, priors, probes, _FITTED)) is None:
        return None
    lines = {name: _line(form, probes[name], slopes[name]) for name, form in priors.items()}
    posteriors = {name: _with_counts(form, *lines[name]) for name, form in priors.items()}
    count = POINTS - _FITTED
    probes = {name: _around(form, count, rng) for name, form in posteriors.items()}
    if (slopes := _slopes(part, priors, probes, count)) is None:
        return None
    for name, (counts, exposure) in lines.items():
        missed = np.abs(counts - exposure * probes[name] - slopes[name])
        if not (missed <= _TOLERANCE * (1 + counts + exposure * probes[name])).all():
            return None
    return Conjugate(part, priors, posteriors)


def _conjugate_form(prior: Prior) -> ClosedForm | None:
    form = closed_form(prior)
    if form and form.family == "uniform" and (form.arguments[0] == 0).all() and (form.arguments[1] == 1).all():
        return ClosedForm("beta", (np.ones(form.size), np.ones(form.size)))
    return form if form and form.family in ("beta", "gamma", "dirichlet") else None


def _probes(form: ClosedForm, shares: Floats) -> Floats:
    """Values well inside the range, from numbers between 0 and 1."""
    if form.members is None:
        return shares if form.family == "beta" else 2 * shares * form.mean()
    is_first = np.zeros(form.size, bool)  # so that the points differ by more than their scale
    is_first[form.members[np.arange(len(form.members)), form.arguments[0][form.members].argmax(1)]] = True
    weights = np.where(is_first, shares, 1 - shares) * (form.arguments[0] > 0)
    return np.asarray(weights / totals(weights, form.members))


def _around(form: ClosedForm, count: int, rng: np.random.Generator) -> Floats:
    """Where the posterior has its mass."""
    values = (form.draws(count, rng) + form.mean()) / 2
    return values + _INSIDE * (_probes(form, np.full(values.shape, 0.5)) - values)


def _points(part: Part, values: dict[str, Floats], count: int) -> Floats:
    points = np.tile(part.layout.typical, (count, 1))
    for name, own in values.items():
        points[:, part.layout.places[name]] = own
    return points


def _slopes(part: Part, forms: dict[str, ClosedForm], at: dict[str, Floats], count: int) -> dict[str, Floats] | None:
    """By the logarithm, or the log odds. A conjugate likelihood's are counts - exposure * value."""
    logs, gradient = part.likelihood.with_gradient(_points(part, at, count))
    slopes = {}
    for name, form in forms.items():
        pulled = np.where(at[name] > 0, gradient[:, part.layout.places[name]], 0) * at[name]
        if form.family != "gamma":
            pulled -= at[name] * (pulled if form.members is None else totals(pulled, form.members))
        slopes[name] = pulled
    return slopes if np.isfinite(logs).all() and all(np.isfinite(each).all() for each in slopes.values()) else None


def _line(form: ClosedForm, at: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """The counts and the exposure. For a beta or a Dirichlet, the exposure is the number of trials."""
    run = at[1] - at[0]
    sums = np.array([(slopes[0] - slopes[1]) * run, run**2])
    fall, length = sums if form.members is None else totals(sums, form.members)
    exposure = np.maximum(np.divide(fall, length, out=np.zeros(form.size), where=length > 0), 0)
    noise = _TOLERANCE * (1 + exposure * at.max(0))
    exposure = exposure if form.family == "gamma" else _whole(exposure, 10 * noise)
    counts = np.maximum(_whole(slopes[0] + exposure * at[0], 10 * noise), 0)
    return (np.minimum(counts, exposure) if form.family == "beta" else counts), exposure


def _whole(values: Floats, noise: Floats) -> Floats:
    return np.where(np.abs(values - values.round()) <= noise, values.round(), values)


def _with_counts(prior: ClosedForm, counts: Floats, exposure: Floats) -> ClosedForm:
    added = counts, (exposure - counts if prior.family == "beta" else exposure)
    return replace(prior, arguments=tuple(map(np.add, prior.arguments, added)))


def _log_ratio(prior: ClosedForm, posterior: ClosedForm, at: Floats) -> float:
    """ln of the first's density over the second's."""
    from scipy import special

    def log_integral(form: ClosedForm) -> float:
        match form.family, form.arguments:
            case "beta", [a, b]:
                return float(special.betaln(a, b).sum())
            case "gamma", [shape, rate]:
                return float((special.gammaln(shape) - shape * np.log(rate)).sum())
        [weights] = form.arguments
        return float(special.gammaln(weights[weights > 0]).sum() - special.gammaln(weights[form.members].sum(1)).sum())

    added = list(map(np.subtract, posterior.arguments, prior.arguments))
    kernel = special.xlogy(added[0], at)
    if prior.members is None:
        kernel += special.xlog1py(added[1], -at) if prior.family == "beta" else -added[1] * at
    return log_integral(posterior) - log_integral(prior) - float(kernel.sum())
