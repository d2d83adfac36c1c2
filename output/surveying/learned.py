"""What the visits have taught of the uncertain params."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pdecm.output.blocks import Line
from pdecm.runtime.learning.fields.learning import Learned
from pdecm.runtime.surveys.conclusions import Chance

_LEVELS = np.array([0.025, 0.975])
_MOST_TIPPED = 0.15
_TIPPED = (
    "the field tips into one state as a whole, so a total may be far from what its params suggest. Weaken the pull of "
    "neighbours, most of all for a rare state, as the example `weeds_field` does."
)


def learned_fields(learned: Learned) -> dict[str, Any]:
    return {"learned": _summaries(learned), "effective_draws": learned.effective, "tipped": learned.tipped}


def param_lines(learned: Learned) -> Iterator[Line]:
    if summaries := _summaries(learned):
        parts = (f"{name} {own['mean']:.3g} ({own['low']:.2g} to {own['high']:.2g})" for name, own in summaries.items())
        yield Line(f"The params, with 95% intervals: {', '.join(parts)}.")


def learned_lines(learned: Learned, chance: Chance) -> Iterator[Line]:
    yield from param_lines(learned)
    if learned.tipped > _MOST_TIPPED:
        yield Line(f"Under {learned.tipped:.0%} of the draws of the params, {_TIPPED}", "warning")
    if not learned.converged:
        return
    method = f"The map is the mean of belief propagation over draws of the params, worth {learned.effective:,.0f}"
    yield Line(f"{method}. They leave no confidence a standard error above {chance.errors.max(initial=0):.2g}.", "note")


def _summaries(learned: Learned) -> dict[str, dict[str, float]]:
    """Of the params that are single numbers. A `query` gives any other."""
    summaries = {}
    for name in learned.informed:
        if learned.draws.values[name].ndim == 1:
            marginals = learned.draws.marginals(name)
            low, high = marginals.quantiles(_LEVELS)[:, 0].tolist()
            summaries[name] = {"mean": float(marginals.mean()[0]), "low": low, "high": high}
    return summaries
