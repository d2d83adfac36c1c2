"""The policy that backward induction found."""

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.runtime.surveys.backward_induction import PolicyNode
from pdecm.runtime.surveys.process import States
from pdecm.runtime.surveys.rules import NO_SITE


class FollowTree:
    is_random = False

    def __init__(self, tree: PolicyNode) -> None:
        self._tree = tree

    def choose(self, states: States, rng: np.random.Generator) -> Ints:
        batches = np.full((len(states), states.rules.room()), NO_SITE)
        for row in np.flatnonzero(states.going):
            decision = self._tree
            seen = states.belief.seen[row].tolist()
            for _ in range(states.round):
                decision = decision.then[tuple(seen[site] for site in decision.batch)]
            batches[row] = states.rules.batch_of(decision.trips(states.standing))
        return batches
