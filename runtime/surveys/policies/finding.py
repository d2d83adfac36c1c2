"""The look-ahead of criterion find."""

import numpy as np

from pdecm.common.arrays import Floats, ratio_or_zero
from pdecm.runtime.surveys.policies.greedy import LookAhead
from pdecm.runtime.surveys.prizes import Prizes
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

_TEACHING = 2.0  # the weight of what a visit teaches, for each unit of softness: a lead that is followed gives more
_FEW = 3  # later visits, with fewer of which not every lead can be followed


class Finding(LookAhead):
    """A site gains what it is expected to hold, and what it teaches for later rounds.

    The first is judged on what was really seen, since the finds of a batch add up whatever its other sites show. Only
    the second is judged as if those showed their likeliest outcomes, so that two sites do not count on the same lesson.
    """

    def __init__(self, prizes: Prizes, softness: float, opening: tuple[int, ...], opening_rounds: int) -> None:
        super().__init__(softness, opening, opening_rounds)
        self._prizes = prizes

    def _expected(self, draft: UnfinishedBatches) -> Floats:
        own = draft.states.belief.gains()[..., 0] * self._unclaimed(draft)
        rest_of_round = draft.batches.shape[1] - draft.place
        weights = _TEACHING * self.softness * ((draft.visits_left() - rest_of_round) / _FEW).clip(0, 1)
        if not weights.any():
            return own
        imagined = draft.imagined_belief().gains()
        return np.asarray(own + weights[:, None] * (imagined[..., -1] - imagined[..., 0]))

    def _unclaimed(self, draft: UnfinishedBatches) -> Floats | float:
        """[state, site]: the share of its unvisited individuals that the batch so far does not visit."""
        prizes = self._prizes
        if not draft.place or len(prizes.owners) == prizes.count:
            return 1.0
        each = np.ones(prizes.count)
        return ratio_or_zero(prizes.offered(each, draft.taken - 1), prizes.offered(each, draft.states.belief.seen))
