"""How an estimate is sized to --time-limit. Without that flag only counted limits size it, so that it repeats."""

from pdecm.runtime.planner.budget import Budget, budget_in_force
from pdecm.runtime.planner.solver import WORK_PER_SECOND

_SHARE = 0.5  # of the time that is left, for one stage of an estimate
_LEAST_SECONDS = 0.3  # of a stage, even after an exact method has used all the time


def paced(steps: float, work_a_step: float) -> float:
    """So many steps, or as many of them as fit. Each takes `work_a_step` in the planner's cells."""
    budget = budget_in_force()
    steps *= budget.effort
    if budget.options.time_limit is None:
        return steps
    return min(steps, stage(budget).seconds * WORK_PER_SECOND / work_a_step)


def stage(budget: Budget) -> Budget:
    """For a loop that can stop at any step."""
    return budget.renewed(max(_SHARE * budget.seconds_left, _LEAST_SECONDS))
