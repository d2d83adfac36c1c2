"""`expected` and `cvar`, as forms that depend on the plan alone."""

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.terms import Measure
from pdecm.runtime.terms.forms import Forms, by_first
from pdecm.runtime.terms.quantities import Quantities


def measured(quantities: Quantities, measure: Measure, bodies: Forms, levels: Floats) -> Forms:
    """For each grounding, given its random body and its level."""
    if measure.function == "expected":
        return quantities.expectation.mean(bodies)
    cases = [(levels == 0, lambda own, _: quantities.expectation.mean(own))]
    return by_first(cases, quantities.expectation.cvars.cvar, bodies, levels)
