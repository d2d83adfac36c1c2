"""The chosen plan beside the best that the planner finds for another model."""

import math
from collections.abc import Callable
from functools import partial

from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.sensitivity.carrying import Chosen
from pdecm.runtime.learning.sensitivity.findings import Regret
from pdecm.runtime.learning.sensitivity.shares import Share
from pdecm.runtime.learning.sensitivity.study import beyond_rounding
from pdecm.runtime.planner.budget import Budget


def regret_in(chosen: Chosen, solve: Callable[[Budget], Decision], share: Share) -> Regret:
    try:
        best = solve(share.search())
    except InfeasibleError:
        return Regret(None, math.inf)
    if (kept := chosen.worth(best.evaluator.lowering, share.search())) is None:
        return Regret(None, math.inf, 0.0, partial(chosen.moves_to, best.plan))
    return regret_beside(best, kept, chosen)


def regret_beside(best: Decision, kept: float, chosen: Chosen) -> Regret:
    value = best.expected_utility
    lost = float(beyond_rounding(value - kept, max(abs(value), abs(kept))))
    if best.simulation and lost <= STANDARD_ERRORS * (best.simulation.stderr or 0):
        lost = 0.0
    doubt = 0.0 if best.is_optimal else math.inf if best.bound is None else max(best.bound - kept - lost, 0.0)
    return Regret(kept, lost, doubt, partial(chosen.moves_to, best.plan))
