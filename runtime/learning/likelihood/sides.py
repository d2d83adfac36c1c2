"""The two sides of a likelihood: the weights of the worlds that agree with the evidence, and those of all worlds."""

from pdecm.compiler.interface import Lowering, model_groups, without_slots_in_totals
from pdecm.compiler.ir.ancestry import parents
from pdecm.compiler.ir.model import Model
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.relevance import with_evidence, without_evidence
from pdecm.runtime.learning.likelihood.weights import Weights


def sides_of(lowering: Lowering) -> list[tuple[float, Weights]]:
    """Each with the sign of its ln Z. The second is left out where it sums to 1."""
    layout = Layout(lowering.model.parameters)
    part = without_slots_in_totals(with_evidence(lowering.model))
    is_records = not part.parfactors and all(parents(prob) <= {part.draw} for prob in part.probs)
    if is_records and set(part.probs) <= set(lowering.model.probs):
        return [(1.0, Weights(lowering, part, layout))]
    models = [(1.0, part), (-1.0, without_evidence(part))] if part.parfactors else [(1.0, part)]
    return [(sign, Weights(_on_own_groups(model, lowering), model, layout)) for sign, model in models]


def _on_own_groups(model: Model, whole: Lowering) -> Lowering:
    """The statements that are left out no longer tell individuals apart."""
    return whole.with_model(model, model_groups(model, whole.host), ())
