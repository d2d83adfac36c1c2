"""What a sensitivity analysis finds."""

from collections.abc import Callable

from msgspec import Struct

from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.exact.answers import Estimate


class Move(Struct, frozen=True):
    """What another plan does, where the chosen one does not."""

    action: str  # a ground action; or the name of one, if several make the move
    value: str
    count: int | None  # None for a ground action


class Regret(Struct, frozen=True):
    """The chosen plan beside the best one, at some values of the params."""

    kept: float | None  # its expected utility; None if it is not feasible there
    lost: float = 0.0  # what the best plan found adds to that; inf if only others are feasible
    doubt: float = 0.0  # what a plan that was not found might add further
    moves: Callable[[], list[Move]] = list

    @property
    def is_beaten(self) -> bool:
        return self.kept is None or self.lost > 0


class Switch(Struct, frozen=True):
    """A value at which the chosen plan ceases to be the best."""

    value: float
    side: int  # 1 if it is beaten above the value, -1 if below, 0 if on both sides
    moves: list[Move]
    is_infeasible: bool  # the chosen plan, beyond it
    is_inclusive: bool = False  # whether it is beaten at the value itself


class Influence(Struct, frozen=True):
    """Of one number. None is what the time did not reach, or does not exist."""

    name: str
    is_uncertain: bool
    low: float
    centre: float  # its mean, or its present value
    high: float
    at_low: float | None = None
    at_high: float | None = None
    switches: list[Switch] | None = None
    evppi: float | None = None
    has_ends: bool = False  # whether `at_low` and `at_high` were reached
    is_proved: bool = True  # that each plan on the way was the best
    obstacle: str | None = None  # a limit that ended the work on it


class Information(Struct, frozen=True):
    """What it is worth to learn all the uncertain params."""

    evpi: float
    stderr: float
    chance_best: float
    draws: int
    wanted: int  # more than the `draws`, if the time ran out
    unproved: int  # draws whose plan may not be their best
    doubt: float  # what that may leave out of the `evpi`
    method: str
    estimate: Estimate  # of the posterior


class Findings(Struct, frozen=True):
    decision: Decision
    information: Information | None  # if there are uncertain params
    influences: list[Influence]
