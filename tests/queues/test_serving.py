"""A stage's queue on arrays, against one member at a time."""

import numpy as np
import pytest

from pdecm.runtime.limid.queues.serving import Line, room_under, serve, turns


@pytest.mark.parametrize("seed", range(30))
def test_it_serves_as_one_member_at_a_time_would(seed):
    random = np.random.default_rng(seed)
    episodes = 5 if seed % 10 else 3000  # many episodes make short blocks
    candidates, pools, rows = random.integers(1, [40, 20, 6])
    uses = random.integers(-(seed % 2), 6, (candidates, rows)) * (random.random((candidates, rows)) < 0.6)
    owners, places = np.nonzero(uses)
    line = Line(random.integers(pools, size=candidates), owners, places, uses[owners, places] / 10)
    waiting = random.integers(2 + seed % 3, size=(episodes, pools))
    tenths = random.integers(25, size=(episodes, rows))

    room = room_under(tenths / 10 + 1, 1.0)
    served = serve(line, waiting.astype(float), room)

    for episode in range(5):
        expected = np.zeros(candidates)
        for candidate, pool in enumerate(line.pools):
            while waiting[episode, pool] and (uses[candidate] <= tenths[episode]).all():
                waiting[episode, pool] -= 1
                tenths[episode] -= uses[candidate]
                expected[candidate] += 1
        assert served[episode].tolist() == expected.tolist()
        assert room[episode] == pytest.approx(tenths[episode] / 10, abs=1e-9)


def test_turns_go_from_the_highest_score_down_with_ties_in_order():
    assert turns(np.array([-1, np.nan, 2, -1, 2])).tolist() == [2, 4, 0, 3]
