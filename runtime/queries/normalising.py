"""The probability of the most probable values, once they are found. They stand whatever becomes of Z."""

import math
from functools import partial

from msgspec.structs import replace

from pdecm.runtime.exact.answers import LogZ, World, combined
from pdecm.runtime.exact.evidence import exact_log_z
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries.questions import planned
from pdecm.runtime.structure.components import Components

Z_EFFORT = 0.2  # of the work that `solve logz` gives an estimate


def normalised(world: World, total: LogZ | Refusal) -> World:
    if isinstance(total, Refusal):
        return replace(world, no_z=total.cause)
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
