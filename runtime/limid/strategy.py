"""What a search over tables answers with."""

from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.limid.rules import Menus
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.terms.measure_limits import Standing


class Posed(Struct, frozen=True, eq=False):
    problem: Problem
    origins: Ints  # [row]: the row of the written restrictions that it stands for


class Strategy(Struct, frozen=True, eq=False):
    """A feasible plan for the plain actions and the rules."""

    plan: Plan
    menus: Menus
    value: float
    solution: Solution | None = None
    posed: Posed | None = None  # the problem that the solution is of, which leaves out no table that matters
    is_idle: bool = False  # it does nothing
    is_stationary: bool = False  # a search has already tried to improve each of its tables
    by_utility: dict[str, float] | None = None  # if the search has it at hand
    standings: tuple[Standing, ...] = ()
