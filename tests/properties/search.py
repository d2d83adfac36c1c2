"""Which models a property is tried on.

Every run tries the same ones, from numbered seeds, so that no change of Hypothesis or of the source reshuffles them.
With PDECM_HUNT=50 in the environment, Hypothesis makes every choice itself: it tries 50 times as many models, new ones
each time, and shrinks one that fails, which can take minutes.
"""

import os
from random import Random

import naive
from hypothesis import HealthCheck, Phase, given, note, reject, settings, strategies

HUNT = int(os.environ.get("PDECM_HUNT", 0))
_PATIENCE = 5  # times as many seeds are tried, if need be, to find one model that can be judged


def try_out(family, name, count, check):
    """Call `check(text, random)` on models of the family. Those too large to judge do not count."""
    if HUNT:
        _hunt(family, count * HUNT, check)
        return
    judged = 0
    for seed in range(_PATIENCE * count):
        if judged and seed >= count:
            break
        random = Random(f"{name} {seed}")
        text = family(random)
        try:
            check(text, random)
        except naive.TooLarge:
            continue
        except BaseException as failure:  # which `pytest.fail` raises
            failure.add_note(f"The model, from seed {seed}:\n{text}")
            raise
        judged += 1
    assert judged, "every model was too large to judge"


def _hunt(family, count, check):
    @settings(
        max_examples=count,
        phases=[Phase.generate, Phase.shrink],
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(strategies.randoms(use_true_random=False))
    def holds(random):
        note(text := family(random))
        try:
            check(text, random)
        except naive.TooLarge:
            reject()

    holds()
