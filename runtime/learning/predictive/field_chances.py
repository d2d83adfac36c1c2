"""Draws of the params, each with the chances of a large field's single PRVs by belief propagation."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.runtime.approximate.graphs import grounded
from pdecm.runtime.learning.fields.learning import FieldLearning, Learned
from pdecm.runtime.learning.fields.varying_field import VaryingField
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import Posterior
from pdecm.runtime.learning.predictive.independent_field import FieldChances, IndependentField
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.planner.budget import Budget

_WORK = 4e6  # draws times the cells of a sweep
_DRAWS = 100, 1_000  # the least and the most


def after_visits(field: IndependentField, learned: Learned) -> FieldChances:
    report = f"draws of the params, worth {learned.effective:,.0f}"
    return FieldChances(field, *learned.resampled(), learned.converged, report)


def given_evidence(
    predictive: Predictive, posterior: Posterior, draw: Callable[[int], Batched], budget: Budget
) -> FieldChances:
    """What the model observes of the field weighs the draws as a survey's visits would, which is far quicker."""
    whole = predictive.whole
    model = whole.model
    seen = {pin.target.variable for pin in predictive.slotted.pins if pin.target.variable.kind == "prv"}
    if seen and sum(each.values.size for each in model.parameters) <= limits.FIELD_PARAMS:
        pins = tuple(pin for pin in model.pins if pin.target.variable not in seen)
        unseen = grounded(whole.with_model(replace(model, pins=pins)))
        field = IndependentField(whole.regrouped(unseen.groups), model)
        if not field.obstacle:
            known = field.lowering.known
            sites = np.flatnonzero(known != unseen.known)
            usual = budget.with_time_limit(None)  # that is for the search, and two searches must have the same draws
            learning = FieldLearning(unseen, sites, field.targets, usual)
            return after_visits(field, learning.after(np.arange(len(sites)), known[sites]))
    field = IndependentField(grounded(predictive.at_one_draw), model)
    varying = VaryingField(field.lowering, field.targets)
    draws = draw(int(np.clip(round(_WORK / varying.work, -1), *_DRAWS)))
    budget.warn(posterior.warnings)
    predictive.check_values(draws)
    budget.report("Propagating beliefs")
    chances, is_settled = varying.chances(varying.layout.points(draws.values), draws.weights)
    report = f"{len(draws.weights):,} draws of the uncertain params"
    return FieldChances(field, draws, chances, posterior.converged and is_settled, report)
