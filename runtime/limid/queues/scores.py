"""What a solver for a queue answers with, and what all of them ask of its model and its episodes."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, joined
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import LimitError

_ALIKE = 100  # members of a group, on average
_FEW = 50_000  # ground PRVs and actions


class ScoreTable(Struct, frozen=True, eq=False):
    """Alike members have the same scores, and are taken in the order of their domain."""

    nodes: Ints  # of one action; those that are fixed may be left out
    scores: Floats  # [node, row of what it sees, position in its range]; NaN for none, as the idle value has


class Queued(Struct, frozen=True, eq=False):
    """A plan for a model with a queue, and what it is worth when the queue is carried out."""

    lowering: Lowering  # on the groups that the nodes are of
    scores: dict[Variable, ScoreTable]
    value: float
    stderr: float | None  # None if the value is exact
    by_utility: dict[str, float]
    used: Floats  # [row of the restrictions]: the mean
    prices: Floats | None = None  # [row], where a solver has them
    doing_nothing: float | None = None  # its expected utility, where a solver has that at little cost
    tables: dict[Variable, Ints] = {}  # of the actions that do not queue: [node of the action, row], a position
    converged: bool = True  # the chains that drew what the evidence bears on, if any did
    deviation: float | None = None  # of one episode's utility, where a solver has that
    idle_stderr: float | None = None  # of `doing_nothing`, if that is simulated


def ground_size(lowering: Lowering) -> float:
    """How many ground PRVs and actions it has."""
    return float(sum(family.rows.counts.sum() for family in lowering.variables.families.values()))


def is_mostly_alike(lowering: Lowering) -> bool:
    """Whether counts of alike individuals are far cheaper to simulate than each of them."""
    return ground_size(lowering) > min(max(_ALIKE * lowering.variables.declared, _FEW), limits.QUEUE_GROUNDINGS)


def require_few_groundings(lowering: Lowering) -> float:
    if (size := ground_size(lowering)) > limits.QUEUE_GROUNDINGS:
        message = f"this needs the queue simulated one by one, on {size:,.0f} PRVs and actions"
        raise LimitError.at(None, f"{message}; the limit is {limits.QUEUE_GROUNDINGS:,}", "try a smaller population")
    return size


def with_single_members(lowering: Lowering, domains: Collection[Constants]) -> Lowering:
    """On groups in which no two members of these domains are alike."""
    groups = lowering.groups
    own = (each for each in groups.partitions if each in domains)
    plates = joined(groups.first_plate[each] + np.flatnonzero(groups[each].sizes > 1) for each in own)
    return lowering.regrouped(groups.shatter(plates)) if len(plates) else lowering


def episode_deviation(values: Floats) -> float:
    """Of one episode's value. It is widened as Student's t is, since a large model has few episodes."""
    return float(values.std(ddof=3))
