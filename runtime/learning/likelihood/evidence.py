"""The probability of the evidence in a model whose weights are scaled to sum to 1 before it."""

from pdecm.compiler.interface import Lowering
from pdecm.runtime.exact.answers import LogZ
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
    return LogZ.total([seen, whole.negated()])
