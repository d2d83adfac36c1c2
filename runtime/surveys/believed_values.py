"""What a belief expects a policy to earn, with no worlds and little noise.

Outcomes are drawn from the belief itself. A path counts what each visit was expected to add, over all its outcomes, and
not what the drawn one added. That has the same mean and a fraction of the variance (conditional Monte Carlo).
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.process import AllOutcomes, States, VisitPolicy, play
from pdecm.runtime.surveys.setting import Setting


def believed_values(setting: Setting, policy: VisitPolicy, paths: int) -> Floats:
    """The net value of each path. They are the same whatever the survey's seed."""
    rng = np.random.default_rng(0)
    states = States.start(setting.rules, setting.belief, paths)
    nature = _Believed(states.belief.worth()[:, 0], rng)
    end = play(states, policy, nature, rng)
    return nature.earned - setting.rules.alpha * end.spent


class _Believed:
    def __init__(self, worth: Floats, rng: np.random.Generator) -> None:
        self.earned = worth
        self._worth = worth
        self._rng = rng

    def reveal(self, belief: Belief, sites: Ints) -> tuple[Ints, Ints]:
        rows = np.arange(len(sites))
        branches = AllOutcomes(len(rows))
        parents, outcomes = branches.reveal(belief, sites)
        after = belief.take(parents)
        after.observe(sites[parents], outcomes)
        worth = after.worth()[:, 0]
        self.earned = self.earned + branches.expect(worth) - self._worth
        # Each row's chances add up to one, so its branches share the stretch from `row` to `row + 1`.
        drawn = np.searchsorted(np.cumsum(branches.chances), rows + (self._rng.permutation(rows) + 0.5) / len(rows))
        self._worth = worth[drawn]
        return rows, outcomes[drawn]
