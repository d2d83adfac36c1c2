"""By how much one plan passes each limit on a chance, a mean or a tail."""

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Require
from pdecm.runtime.terms.assembly import assemble
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.lowering import flatten, on_fitting_groups


def excesses(planned: Lowering, require: Require) -> Floats:
    """For each grounding, in a model that leaves no action open. The plan meets the `require` if none is above 0."""
    alone = replace(planned.model, utilities=(), restricts=(), resources=(), requires=(require,))
    return on_fitting_groups(planned.with_model(alone), _excesses)


def _excesses(lowering: Lowering) -> Floats:
    flat = flatten(lowering)
    measured = [flat.sure[first + np.arange(len(limit.groundings))] for limit, first in flat.limits.items()]
    rows = Forms.stack([*measured, flat.expectation.mean(flat.failures) - flat.risks])
    origins = np.full(len(rows), -1)
    terms = assemble(flat.algebra.circuit, flat.actions, flat.utilities, rows, origins, flat.expectation.tails.records)[
        0
    ]
    return terms.rows.at(terms.reported_columns(np.zeros(terms.options, np.int64)))
