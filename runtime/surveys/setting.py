"""All that training and simulation need of a survey. It pickles, so that other processes can share the work."""

from typing import Protocol

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.process import DrawnWorlds, States, VisitPolicy
from pdecm.runtime.surveys.rules import Rules

_CELLS = 1 << 23  # of the states that are held at once
_CELL_BYTES = 32  # at the peak, for each of those
_LEAST_CELLS = 64  # that a state takes, with what a policy keeps of it
_ROUTING_SECONDS = 4e-5  # for each pair of sites in a round
_RESERVING_SECONDS = 1e-4  # for each round and each visit that a quota asks for
_SUMMED_BATCHES = 16  # of states, that summing over every history may hold


class WorldSupply(Protocol):
    @property
    def mixed(self) -> bool:
        """False if the draws come from Markov chains that were not seen to forget their start."""

    def prepare(self) -> None:
        """Do now what each copy would otherwise do for itself."""

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        """[world, node]"""


class Setting(Struct, frozen=True, eq=False):
    rules: Rules
    belief: Belief  # one state, which has seen nothing
    worlds: WorldSupply
    sites: Ints  # their nodes
    width: int  # the most outcomes that a site has
    memory: float  # bytes that a simulation may hold
    method: str = ""  # the solver that gave the belief

    @property
    def at_once(self) -> int:
        """How many states to hold together."""
        return max(1, int(min(_CELLS, self.memory / _CELL_BYTES)) // max(self.belief.cells, _LEAST_CELLS))

    @property
    def histories(self) -> float:
        """The most that a policy which is not random can meet."""
        return float(self.width ** min(self.rules.depth, 64))

    @property
    def is_summable(self) -> bool:
        """Whether the value of a policy that is not random can be had without drawing any world."""
        return self.belief.exact and self.has_few_histories

    @property
    def has_few_histories(self) -> bool:
        """Whether all of them can be held together."""
        return self.histories <= (_SUMMED_BATCHES if self.belief.exact else 1) * self.at_once

    @property
    def world_seconds(self) -> float:
        """About how long it takes to draw a world, or to score a state against one."""
        return 2.5e-7 * (len(self.sites) + 4)

    def episode_seconds(self, with_gains: bool = True) -> float:
        return max(self.rules.depth, 1) * self.visit_seconds(with_gains)

    def visit_seconds(self, with_gains: bool = True) -> float:
        """With its share of planning the trips, and of keeping the quotas within reach."""
        rules = self.rules
        routing = (
            _ROUTING_SECONDS * (1 + rules.usual_round) if with_gains and rules.plans_routes and rules.count else 0.0
        )
        reserving = _RESERVING_SECONDS * sum(quota.least for quota in rules.quotas) / max(rules.room(), 1)
        return self.belief.seconds(with_gains) + routing + reserving

    def begin(self, policy: VisitPolicy, worlds: Ints) -> tuple[States, DrawnWorlds]:
        """For a random policy, state i is and stays that of world i."""
        owners = np.arange(len(worlds)) * policy.is_random
        return States.start(self.rules, self.belief, int(owners[-1]) + 1), DrawnWorlds(worlds[:, self.sites], owners)
