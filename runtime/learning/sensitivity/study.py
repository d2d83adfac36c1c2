"""What the methods for the value of information are given, and what they hand back."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.posteriors.posterior import Draws, Posterior
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.learning.sensitivity.findings import Regret
from pdecm.runtime.learning.sensitivity.numbers import Number, Ties
from pdecm.runtime.learning.sensitivity.shares import Share

Curve = Callable[[Share, float], Regret]  # with one param held at a value; any worker can be sent it

_ROUNDING = 1e-10  # of an expected utility: a plan that adds no more is not better


class Study(Struct, frozen=True, eq=False):
    lowering: Lowering
    predictive: Predictive
    posterior: Posterior
    decision: Decision
    judge: Lowering  # of what is feasible
    asked: list[Number]
    ties: Ties
    draws: int | None  # that the user asked for
    share: Share


class Drawn(Struct, frozen=True, eq=False):
    """A draw that the time did not reach has NaN."""

    draws: Draws
    lost: Floats  # [draw], as in `Regret`
    doubt: Floats
    curves: list[Curve]  # for each number that is asked about
    steps: int  # that a curve is worth following in, from the median to the 97.5% point
    is_brief: bool = False  # following the curves takes less than sending them to a worker


def beyond_rounding(difference: Floats | float, size: Floats | float) -> Floats:
    return np.where(difference > _ROUNDING * np.abs(size), difference, 0.0)
