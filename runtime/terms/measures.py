"""`expected` and `cvar`, as forms that depend on the plan alone."""

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.terms import Measure
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.quantities import Quantities


def measured(quantities: Quantities, measure: Measure, bodies: Forms, levels: Floats) -> Forms:
    """For each grounding, given its random body and its level."""
    if measure.function == "expected":
        return quantities.expectation.mean(bodies)
    raise LimitError.at(measure.span, "no kind of term stands for this `cvar`")
