"""What the visits have taught of the uncertain params."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pdecm.output.blocks import Block, Line, PageOnly, Table
from pdecm.output.digits import to_error
from pdecm.output.labels import Wording
from pdecm.output.tables import Columns
from pdecm.runtime.learning.fields.learning import Learned
from pdecm.runtime.surveys.conclusions import Chance

_LEVELS = np.array([0.025, 0.975])
_MOST_TIPPED = 0.15
_TIPPED = "the field tips into one state as a whole, so a total may be far from what its params suggest."
_UNTIP = "Weaken the pull of neighbours, most of all for a rare state, as the example `weeds_field` does."


def learned_fields(learned: Learned) -> dict[str, Any]:
    return {"learned": _summaries(learned), "effective_draws": learned.effective, "tipped": learned.tipped}


def param_lines(learned: Learned, words: Wording) -> Iterator[Block]:
    """`words` are a page's."""
    if summaries := _summaries(learned):
        parts = (f"{name} {own['mean']:.3g} ({own['low']:.2g} to {own['high']:.2g})" for name, own in summaries.items())
        yield Line(f"The params, with 95% intervals: {', '.join(parts)}.", on_page="")
        yield PageOnly(lambda: [_table(summaries, words)])


def _table(summaries: dict[str, dict[str, float]], words: Wording) -> Table:
    errors = np.array([own["high"] - own["low"] for own in summaries.values()]) / 40  # two digits of the interval
    columns: Columns = {"quantity": list(map(words.name, summaries))}
    for key, title in {"mean": "estimate", "low": "low", "high": "high"}.items():
        columns[title] = to_error([own[key] for own in summaries.values()], errors)
    return Table("What is known so far: each is between low and high with a chance of 95%", columns)


def learned_lines(learned: Learned, chance: Chance, words: Wording) -> Iterator[Block]:
    yield from param_lines(learned, words)
    if learned.tipped > _MOST_TIPPED:
        tipped = f"Under {learned.tipped:.0%} of the draws of the params, {_TIPPED}"
        yield Line(f"{tipped} {_UNTIP}", "warning", words.message(tipped))
    if not learned.converged:
        return
    method = f"The map is the mean of belief propagation over draws of the params, worth {learned.effective:,.0f}"
    error = f"no confidence a standard error above {chance.errors.max(initial=0):.2g}."
    yield Line(f"{method}. They leave {error}", "note", f"The map is an estimate, whose random draws leave {error}")


def _summaries(learned: Learned) -> dict[str, dict[str, float]]:
    """Of the params that are single numbers. A `query` gives any other."""
    summaries = {}
    for name in learned.informed:
        if learned.draws.values[name].ndim == 1:
            marginals = learned.draws.marginals(name)
            low, high = marginals.quantiles(_LEVELS)[:, 0].tolist()
            summaries[name] = {"mean": float(marginals.mean()[0]), "low": low, "high": high}
    return summaries
