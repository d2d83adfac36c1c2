"""What a reader must know of a posterior: how its draws fared, and where the evidence and the prior disagree."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.ir import priors
from pdecm.compiler.ir.model import Prior
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import ASKED_FOR, LogZ
from pdecm.runtime.learning.posteriors import coordinates
from pdecm.runtime.learning.posteriors.closed_forms import ClosedForm, closed_form
from pdecm.runtime.learning.posteriors.parts import Part, PartPosterior
from pdecm.runtime.learning.posteriors.posterior import BATCHES, EFFECTIVE_DRAWS, Convergence
from pdecm.runtime.planner.choice import Solved

QUADRATURE = "quadrature"  # the last of the exact methods
_LEVELS = np.array([0.05, 0.5, 0.95])
_NORMAL_WIDTH = 3.2897  # between the first and the last of those levels
_NO_NARROWER = 0.97  # of the prior's width
_SURPRISE = 3.9  # normal deviations, which are passed once in 10,000 times
_LEAST_LEARNED = 0.25  # share of the variance; below it, the width's own error would decide
_FOR_MEAN = 200  # draws
_FAR = np.outer([-1, 1], [4, 8, 16, 32, 100]).ravel()  # in the prior's spreads


def worst(each_part: Sequence[Convergence | None]) -> Convergence | None:
    if not (found := [each for each in each_part if each]):
        return None
    divergences = [each.divergences for each in found if each.divergences is not None]
    return Convergence(
        min(each.effective_draws for each in found),
        all(each.converged for each in found),
        max((each.r_hat for each in found if each.r_hat is not None), default=None),
        max((each.pareto_k for each in found if each.pareto_k is not None), default=None),
        sum(divergences) if divergences else None,
        max(each.modes for each in found),
        min((each.worlds for each in found if each.worlds is not None), default=None),
        max((each.disagreement for each in found if each.disagreement is not None), default=None),
        next((each.likelihood for each in found if each.likelihood), None),
    )


def report(convergence: Convergence) -> str:
    figures = [f"{convergence.effective_draws:,.0f} effective draws"]
    if convergence.r_hat is not None:
        figures.append(f"R-hat {convergence.r_hat:.3f}")
    if convergence.pareto_k is not None:
        figures.append(f"Pareto k {convergence.pareto_k:.2f}")
    if convergence.divergences is not None:
        figures.append(f"{convergence.divergences:,} divergence{'s' * (convergence.divergences != 1)}")
    if convergence.modes > 1:
        figures.append(f"{convergence.modes} modes")
    if convergence.worlds:
        figures.append(f"on a likelihood from {convergence.worlds:,} worlds")
        figures.append(f"whose logarithm is off by about {convergence.disagreement:.2g}")
    if convergence.likelihood:
        figures.append(f"on the {convergence.likelihood}, which is an approximation")
    return ", ".join(figures)


def cause(solved: Solved[PartPosterior]) -> Diagnostic:
    """What put an exact posterior out of reach."""
    refusals = (entry.refusal for entry in solved.trace.entries if entry.method == QUADRATURE)
    return next((refusal.cause for refusal in refusals if refusal), ASKED_FOR)


def log_evidence(solved: Solved[PartPosterior]) -> LogZ:
    """A part's own, with the method and its diagnostics."""
    found = solved.answer.log_evidence()
    convergence = solved.answer.convergence
    if found.estimate and convergence:
        converged = found.estimate.converged and convergence.converged
        words = f"{report(convergence)}{found.estimate.report}"
        estimate = replace(found.estimate, method=solved.method, converged=converged, report=words, cause=cause(solved))
        return LogZ(found.value, estimate)
    return found


def warnings(part: Part, solved: Solved[PartPosterior]) -> Iterator[Diagnostic]:
    if (convergence := solved.answer.convergence) and not convergence.converged:
        message = f"NOT CONVERGED: the posterior of {', '.join(part.names)} may be far off ({report(convergence)})"
        hint = "allow more time with --time-limit, or use narrower priors, under which one set of values fits best"
        yield Diagnostic(message, part.priors[0].span, hint, "warning")
        return
    if part.surfaces.bethe and part.surfaces.has_phases(_mean_point(part, solved.answer)):
        message = f"under the posterior of {', '.join(part.names)} the whole field tends to one pattern"
        hint = "the approximation is poor there; use priors that keep the coupling weaker"
        yield Diagnostic(message, part.priors[0].span, hint, "warning")
    for prior in part.priors:
        if form := closed_form(prior):
            yield from _compared(part, solved.answer, prior, form)


def _mean_point(part: Part, answer: PartPosterior) -> Floats:
    sample = answer.draws(BATCHES * math.ceil(answer.draws_worth(_FOR_MEAN) / BATCHES), np.random.default_rng(0))
    point = part.layout.typical
    for name, values in sample.values.items():
        point[part.layout.places[name]] = sample.weights @ values.reshape(len(values), -1)
    return point


def _compared(part: Part, answer: PartPosterior, prior: Prior, form: ClosedForm) -> Iterator[Diagnostic]:
    """On a scale where the prior is standard normal, a posterior's centre varies by as much as it has narrowed."""
    name = prior.name
    scores = form.normal_scores(_quantiles(answer, name))
    low, centre, high = np.clip(scores, -np.finfo(np.float32).max, np.finfo(np.float32).max)
    widths = np.nan_to_num((high - low) / _NORMAL_WIDTH)
    surprises = np.nan_to_num(centre / np.sqrt(np.maximum(1 - widths**2, _LEAST_LEARNED)))
    if form.size == 1 and form.members is None and 1 - widths[0] ** 2 < _LEAST_LEARNED and part.likelihood.is_exact:
        surprises = max(surprises, _pull(part, answer, name, form), key=np.abs)
    is_read = part.likelihood.reads[part.layout.places[name]]
    at = int(np.abs(surprises).argmax())
    if surprises[at] ** 2 > _SURPRISE**2 + 2 * math.log(form.size):
        side = "above" if surprises[at] > 0 else "below"
        message = f"the evidence is very unlikely under the prior of {name}: it points far {side} what that expects"
        hint = "check the units of the data, or widen the prior"
        yield Diagnostic(message + priors.every_value(prior).describe(at), prior.span, hint, "warning")
    elif is_read.any() and (widths[is_read] > _NO_NARROWER).all():
        message = f"the posterior of {name} is no narrower than its prior, though the evidence depends on it"
        yield Diagnostic(message, prior.span, "the answers rest on this prior, so try another", "warning")


def _pull(part: Part, answer: PartPosterior, name: str, form: ClosedForm) -> Floats:
    """Under a prior that hardly yields: the signed root of the likelihood ratio of the best value far outside it."""
    sample = answer.draws(BATCHES, np.random.default_rng(0))
    points = np.tile(part.layout.typical, (len(_FAR) + 1, 1))
    for each, values in sample.values.items():
        points[:, part.layout.places[each]] = values[sample.weights.argmax()].ravel()
    centre, spread = coordinates.middle(form, np.ones(1))
    with np.errstate(all="ignore"):
        far = coordinates.mapped(form.family, centre + _FAR[:, None] * spread, form.arguments, np.ones(1), None)
    points[1:, part.layout.places[name]] = far.values
    logs = part.likelihood.at(points)
    best = int(logs[1:].argmax())
    return np.array([math.copysign(math.sqrt(2 * max(logs[1 + best] - logs[0], 0)), _FAR[best])])


def _quantiles(answer: PartPosterior, name: str) -> Floats:
    if marginals := answer.marginals(name):
        return marginals.quantiles(_LEVELS)
    sample = answer.draws(BATCHES * math.ceil(answer.draws_worth(EFFECTIVE_DRAWS) / BATCHES), np.random.default_rng(0))
    return sample.marginals(name).quantiles(_LEVELS)
