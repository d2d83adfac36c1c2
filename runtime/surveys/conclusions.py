"""What a survey ends with: a map, or a plan."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct, structs

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.planner.options import Options

if TYPE_CHECKING:
    from pdecm.runtime.decisions.solvers import Decision
    from pdecm.runtime.learning.fields.learning import Learned


class Chance(Struct, frozen=True, eq=False):
    """How far a map from Markov chains, or from draws of the params, may be off."""

    errors: Floats  # the standard error of each confidence
    stderr: float  # of their sum or, for criterion map, of the log probability
    sweeps: int
    mixed: bool


class Found(Struct, frozen=True):
    """What the visits have found: all of it `seen`, or else its mean given them."""

    total: float
    status: Literal["seen", "exact", "approximate"]


class Conclusion(Struct, frozen=True, eq=False):
    """For each of the layout's reconstructed nodes."""

    values: Ints
    chances: Floats  # [node, value], padded with zeros
    log_probability: float | None  # of all the values together, for criterion map
    chance: Chance | None = None  # None where it is exact
    decision: Decision | None = None  # for criterion meu, which reconstructs nothing
    method: str = ""  # of a map: the solver that made it
    found: Found | None = None  # for criterion find
    learned: Learned | None = None  # the draws of the params, if the map is a mean over them

    @property
    def confidence(self) -> Floats:
        """The probability of each of `values`."""
        return self.chances[np.arange(len(self.values)), self.values]

    @property
    def converged(self) -> bool:
        return self.chance is None or self.chance.mixed


def chain_work(options: Options) -> float:
    return limits.MAP_WORK * options.effort


def filled(found: Conclusion, known: Ints, sizes: Ints) -> Conclusion:
    """Add the nodes that are known to a conclusion about the others, for which `known` has -1."""
    unknown = known < 0
    values = known.copy()
    values[unknown] = found.values
    chances = (known[:, None] == np.arange(sizes.max(initial=1))).astype(float)
    chances[unknown, : found.chances.shape[1]] = found.chances
    if chance := found.chance:
        errors = np.zeros(len(values))
        errors[unknown] = chance.errors
        chance = structs.replace(chance, errors=errors)
    return structs.replace(found, values=values, chances=chances, chance=chance)
