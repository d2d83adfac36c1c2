"""The probability of the most probable values, once they are found. They stand whatever becomes of Z."""

import math
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Solve
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import LogZ, World, combined
from pdecm.runtime.exact.evidence import exact_log_z
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Prepared, Refusal
from pdecm.runtime.queries.questions import planned
from pdecm.runtime.structure.components import Components

_Z_EFFORT = 0.2  # of the work that `solve logz` takes
_REFUTED = 1.0  # by so much, an estimate of ln Z may be less than the ln weight of one world
_ROUNDING = 1e-9

PrepareLogZ = Callable[[Lowering, Budget], Prepared[list[LogZ]] | Refusal]


def budget_for_z(world: World, lowering: Lowering, budget: Budget) -> Budget:
    """Beside a search, which may take a second where Z takes a minute, Z gets less work, unless it is asked for."""
    is_asked = budget.options.exact or any(isinstance(t, Solve) and t.task == "logz" for t in lowering.model.tasks)
    return budget if is_asked or not world.method else budget.with_effort(_Z_EFFORT)


def if_worth_it(prepare: PrepareLogZ, dearness: float = 1) -> PrepareLogZ:
    """An estimate that declines if it is long and not asked for. Its cells take `dearness` times the usual time."""

    def checked(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
        prepared = prepare(lowering, budget)
        if (
            budget.effort < 1
            and isinstance(prepared, Prepared)
            and dearness * prepared.cost.work > limits.UNASKED_Z_WORK
        ):
            return Refusal(Diagnostic("it would take long, so it is made only with a `solve logz`"))
        return prepared

    return checked


def normalised(world: World, total: LogZ | Refusal) -> World:
    if isinstance(total, Refusal):
        return replace(world, no_z=total.cause)
    if total.estimate and total.value < world.log_weight - _REFUTED - _ROUNDING * abs(total.value):
        message = f"its estimate by {total.estimate.method} is less than the weight of these values alone"
        return replace(world, no_z=Diagnostic(message))
    lower, upper = total.bounds
    return replace(
        world,
        log_probability=min(world.log_weight - total.value, 0.0),
        estimate=combined(both) if (both := [each for each in (world.estimate, total.estimate) if each]) else None,
        weight_bound=min(world.weight_bound, max(upper, world.log_weight)),
        probability_bound=min(world.weight_bound - lower, 0.0) if lower > -math.inf else math.inf,
    )


def in_whole_model(world: World) -> World:
    """With the weight of the independent parts that were left out."""
    beside = world.log_z_beside
    return replace(world, log_weight=world.log_weight + beside, weight_bound=world.weight_bound + beside)


def log_z_of(components: Components, cores: frozenset[int], budget: Budget) -> float:
    """Of these parts, or nan unless that is exact. Impossible evidence is an error there too."""
    found = [
        planned(partial(exact_log_z, components.lowering([core], constants=False)), budget) for core in sorted(cores)
    ]
    return math.fsum(math.nan if isinstance(each, Refusal) else each for each in found)
