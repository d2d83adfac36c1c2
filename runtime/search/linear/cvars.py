"""A `cvar` that is pushed down, by the linear programme of Rockafellar and Uryasev (2000), "Optimization of conditional
value-at-risk": a column for the quantile, and one for each branch's excess over it.

That is exact for plain branches. The excess of a sum is held above its mean, and above a plane from each plan so far.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.runtime.search.linear.formulation import Formulation
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms


def hold_above(model: Formulation, cvars: Cvars, chosen: Mask, floors: Sequence[tuple[Forms, Floats]]) -> None:
    """For these gates, whose weights are fixed. The floors are those of `branch_floors`."""
    outputs = Forms.columns(cvars.first + np.flatnonzero(chosen))
    is_own = chosen[cvars.owners]
    owners = (np.cumsum(chosen) - 1)[cvars.owners[is_own]]
    lower, upper = model.lower[outputs.column], model.upper[outputs.column]
    witness = cvars.mixtures(model.witness)
    quantiles = model.add_columns(lower, upper, witness.quantiles[chosen])
    excesses = model.add_columns(np.zeros(len(owners)), (upper - lower)[owners], witness.excesses[is_own])
    model.require(cvars.branches.means[is_own] - quantiles[owners] - excesses)
    is_sum = ~cvars.are_plain[is_own]
    for planes, chances in floors:
        model.require((planes[is_own] - quantiles[owners] * chances[is_own] - excesses)[is_sum & (chances[is_own] > 0)])
    weights = cvars.weights.constant[is_own] / (1 - cvars.parameter[chosen])[owners]
    model.require(quantiles + (excesses * weights).summed(owners, len(outputs)) - outputs)
