"""Maximum likelihood: the values of some plain params under which the evidence is most likely."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.walk import params_in
from pdecm.grammar.diagnostics import LimitError, ModelError, UsageError
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.learning.fitting.newton import Immovable, Likelihood, Peak, climb, first_model
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.log_likelihood import Pinned, Surface
from pdecm.runtime.learning.likelihood.relevance import with_evidence
from pdecm.runtime.learning.likelihood.solvers import FEWEST_WORLDS, surfaces_of
from pdecm.runtime.learning.likelihood.surfaces import Surfaces
from pdecm.runtime.planner.budget import Budget

MARGINAL = "Monte Carlo marginal likelihood"
_ROUGH_MOVES = 15
_VAIN_MOVES = 3


class Fit(Struct, frozen=True, eq=False):
    names: list[str]  # in the order of the peak's arrays
    peak: Peak
    method: str
    draws: int  # of worlds or of uncertain params, behind each estimate of the likelihood; 0 if none is drawn
    mixed: bool
    is_exact: bool = False
    loose: Mask | None = None  # of a pilot: the params that it does not pin down
    has_phases: bool = False  # the field tends to one state as a whole, where an approximate likelihood is poor


class _Estimates:
    """A `Likelihood`, from so many worlds where it is not exact."""

    def __init__(self, surfaces: Surfaces, worlds: int) -> None:
        self._surfaces = surfaces
        self._worlds = worlds
        self.noise = math.sqrt(surfaces.places / worlds) if worlds else 0.0
        self.is_in_vain = bool(surfaces.is_rough and surfaces.pilot and surfaces.pilot.is_slight)
        self.rough_moves = _VAIN_MOVES if self.is_in_vain else _ROUGH_MOVES * surfaces.is_rough
        self.mixed = True

    def around(self, point: Floats) -> Surface:
        surface = self._surfaces.around(point, self._worlds)
        self.mixed = surface.mixed
        return surface


def fit(lowering: Lowering, pinned: Pinned, budget: Budget) -> Fit:
    """Of the model's parameters that have no prior. Those that have one are integrated out."""
    model = lowering.model
    uncertain = {prior.name for prior in model.priors}
    plain = Layout([each for each in model.parameters if each.name not in uncertain])
    names = list(plain.places)
    part = with_evidence(model)
    if uncertain & params_in(*(each.value for each in part.probs + part.parfactors)):
        if budget.options.exact:
            message = "the evidence rests on uncertain params too, so the likelihood can only be estimated"
            raise LimitError.at(None, message, "leave out --exact, or pin them with -D")
        from pdecm.runtime.learning.fitting.marginal_likelihood import MarginalLikelihood

        marginal = MarginalLikelihood(lowering, plain, pinned, budget)
        peak = _peak(marginal, plain.typical, names, lowering, partial(budget.report, f"Fitting by {MARGINAL}"))
        return Fit(names, peak, MARGINAL, marginal.draws, marginal.mixed)
    if uncertain:
        lowering = lowering.with_model(replace(part, parameters=plain.parameters, priors=()))
    surfaces = surfaces_of(lowering, budget)
    report = partial(budget.report, f"Fitting by {surfaces.method}")
    estimates = _Estimates(surfaces, surfaces.most_worlds)
    rough = _Estimates(surfaces, FEWEST_WORLDS) if surfaces.most_worlds > FEWEST_WORLDS else None
    if sample := surfaces.thinned():
        rough = _Estimates(sample, 0)
    peak = _peak(estimates, plain.typical, names, lowering, report, rough)
    loose = surfaces.pilot.leaves_loose(peak.point, peak.errors) | estimates.is_in_vain if surfaces.pilot else None
    standing = surfaces.is_exact, loose, surfaces.has_phases(peak.point)
    return Fit(names, peak, surfaces.method, surfaces.most_worlds, estimates.mixed, *standing)


def _peak(
    likelihood: Likelihood,
    start: Floats,
    names: list[str],
    lowering: Lowering,
    report: Callable[[], None],
    rough: Likelihood | None = None,
) -> Peak:
    """A `rough` likelihood is quicker, and leads most of the way."""
    try:
        first = None
        if rough and (here := first_model(rough, start)):
            near = climb(rough, here, report)
            first = first_model(likelihood, np.where(np.isnan(near.errors), start, near.point))
        first = first or first_model(likelihood, start)
    except Immovable as error:
        message = f"{names[error.args[0]]} cannot be fitted: the model is not valid once it changes a little"
        raise UsageError.at(None, message, "fit weights and probabilities, not sizes or counts") from None
    if first is None:
        raise impossible_evidence(lowering)
    if first.is_level:
        message = f"the evidence says nothing about {' or '.join(names)}"
        raise ModelError.at(None, message, "observe a PRV whose distribution depends on it, or start elsewhere")
    return climb(likelihood, first, report)
