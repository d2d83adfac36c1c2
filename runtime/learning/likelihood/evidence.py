"""The probability of the evidence in a model whose weights are scaled to sum to 1 before it."""

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.runtime.exact.answers import LogZ, combined
from pdecm.runtime.learning.likelihood.relevance import with_evidence, without_evidence
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.queries.solvers import log_partition


def log_probability(lowering: Lowering, budget: Budget) -> LogZ:
    """At the values that the params have in the model."""
    model = with_evidence(lowering.model)
    seen = log_partition(lowering.with_model(model), budget)
    if not model.parfactors:  # `prob`s alone sum to 1
        return seen
    whole = log_partition(lowering.with_model(without_evidence(model)), budget)
    estimates = [each.estimate for each in (seen, whole) if each.estimate]
    return replace(seen, value=seen.value - whole.value, estimate=combined(estimates) if estimates else None)
