"""What a policy earns, summed over its histories or estimated on drawn worlds."""

from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.runtime.surveys.backward_induction import Optimum
from pdecm.runtime.surveys.rules import Rules, Trips
from pdecm.runtime.surveys.standing import Standing


class Performance(Struct, frozen=True):
    value: float
    stderr: float
    episodes: int | None  # None where every history was summed
    opinion: float  # the value by the belief's own account: far less noisy, but only as right as the belief
    utility: float
    cost: float
    visits: float
    curve: tuple[tuple[float, float], ...]  # cost and utility, had the survey been cut short after some rounds
    log_utility: float | None = None  # where `utility` is the belief's opinion, and may be too small to hold
    witnesses: tuple[tuple[Ints, float], ...] = ()  # then: what some episodes saw, and the log opinion of each


class Appraisal(Struct, frozen=True):
    policy: str  # as it was asked for
    method: str  # the solver
    description: str  # of what the policy does
    value: float
    trips: Trips  # of the first round
    estimate: Performance | None = None
    optimum: Optimum | None = None
    warnings: tuple[str, ...] = ()

    @property
    def batch(self) -> tuple[int, ...]:
        return sum(self.trips, ())


def proved(optimum: Optimum, rules: Rules, method: str) -> Appraisal:
    first = optimum.tree(1)
    return Appraisal("exact", method, method, first.value, first.trips(Standing.start(rules)), None, optimum)
