"""The survey as a Markov decision process, played on a batch of states at once."""

from typing import Protocol

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, row_ids
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.rules import NO_SITE, Rules
from pdecm.runtime.surveys.standing import Standing

_NEGLIGIBLE = 1e-15  # chance of an outcome


class States(Struct, eq=False):
    standing: Standing
    belief: Belief
    going: Mask  # not stopped
    round: int = 0

    @classmethod
    def start(cls, rules: Rules, belief: Belief, count: int = 1) -> "States":
        return cls(Standing.start(rules), belief, np.ones(1, bool)).take(np.zeros(count, np.int64))

    def __len__(self) -> int:
        return len(self.going)

    @property
    def rules(self) -> Rules:
        return self.standing.rules

    @property
    def spent(self) -> Floats:
        return self.standing.spent

    @property
    def begun(self) -> int:
        """The places of this round that are already taken, which are as many in each state."""
        return int(self.standing.filled[:1].sum())

    def take(self, rows: Ints) -> "States":
        return States(self.standing.take(rows), self.belief.take(rows), self.going[rows], self.round)


class VisitPolicy(Protocol):
    @property
    def is_random(self) -> bool:
        """If not, it makes one choice for one history, and episodes share a state for as long as they agree."""

    def choose(self, states: States, rng: np.random.Generator) -> Ints:
        """The batch [state, place] of each state that is going. An empty batch stops.

        Each crew in turn has an equal share of the places, which is filled up with NO_SITE.
        """


class Nature(Protocol):
    def reveal(self, belief: Belief, sites: Ints) -> tuple[Ints, Ints]:
        """Split the states by what their sites show: for each new state, the old one and the outcome."""


class DrawnWorlds:
    """Outcomes are read off worlds. `owners` holds the state that each world is in."""

    def __init__(self, outcomes: Ints, owners: Ints) -> None:
        self._outcomes = outcomes  # [world, site]
        self.owners = owners

    def reveal(self, belief: Belief, sites: Ints) -> tuple[Ints, Ints]:
        visited = sites[self.owners]
        shown = np.where(visited == NO_SITE, 0, self._outcomes[np.arange(len(visited)), visited])
        owners, firsts = row_ids([self.owners, shown], len(shown))
        parents = self.owners[firsts]
        self.owners = owners
        return parents, shown[firsts]


class AllOutcomes:
    """Every outcome happens. Each state has a chance, given the one of the first states that is its origin."""

    def __init__(self, count: int) -> None:
        self._count = count
        self.origins = np.arange(count)
        self.chances = np.ones(count)

    def reveal(self, belief: Belief, sites: Ints) -> tuple[Ints, Ints]:
        chances = belief.chances(sites.clip(0)[:, None])[:, 0]
        chances[sites == NO_SITE] = np.arange(chances.shape[1]) == 0
        parents, outcomes = np.nonzero(chances > _NEGLIGIBLE)
        self.origins = self.origins[parents]
        self.chances = self.chances[parents] * chances[parents, outcomes]
        return parents, outcomes

    def expect(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.origins, self.chances * values, self._count), np.float64)


def advance(states: States, batches: Ints, nature: Nature) -> States:
    """One round. This and its like use up the states that they are given."""
    states.going = states.going & np.any(batches != NO_SITE, axis=1)
    batches = np.where(states.going[:, None], batches, NO_SITE)
    states.standing = states.standing.after_round(batches)
    for place in np.flatnonzero(np.any(batches != NO_SITE, axis=0)):
        parents, outcomes = nature.reveal(states.belief, batches[:, place])
        if not np.array_equal(parents, np.arange(len(states))):
            states = states.take(parents)
            batches = batches[parents]
        states.belief.observe(batches[:, place], outcomes)
    states.round = states.round + 1
    states.belief.end_round()
    return states


def play(
    states: States, policy: VisitPolicy, nature: Nature, rng: np.random.Generator, until: int | None = None
) -> States:
    end = states.rules.rounds if until is None else min(until, states.rules.rounds)
    while states.round < end and states.going.any():
        states = advance(states, policy.choose(states, rng), nature)
    return states
