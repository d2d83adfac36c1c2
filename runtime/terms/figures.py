"""`expected` or `cvar` under one plan, as a term. That is exact for totals with far too many values to list."""

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Utility
from pdecm.compiler.ir.terms import Measure
from pdecm.runtime.terms.lowering import lower_to_terms


def exact_figure(lowering: Lowering, measure: Measure) -> float:
    """Of a measure that leaves no logvar free, where no action is open. NaN if its amounts are too fine."""
    aim = Utility(measure.span, (), None, "", measure)
    model = replace(lowering.model, utilities=(aim,), resources=(), restricts=(), requires=())
    terms = lower_to_terms(lowering.split_for([aim]).with_model(model)).terms
    counts = np.zeros(terms.options, np.int64)
    counts[terms.starts] = terms.sizes
    return terms.value(terms.reported_columns(counts))
