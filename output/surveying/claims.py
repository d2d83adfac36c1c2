"""What a replay claimed, beside what was real."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.walk import has_measure
from pdecm.grammar.diagnostics import PdecmError
from pdecm.output.blocks import Block, Heading, Line, Table, number
from pdecm.output.labels import Wording
from pdecm.output.result import Result
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.policies import quoted
from pdecm.output.surveying.track_record import BRIER_GLOSS
from pdecm.output.tables import Columns
from pdecm.runtime.surveys.claims import Claims
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.revisiting import observing

_FAR_DEVIATIONS = 3
_ROUNDING = 1e-9


class Interval(Struct, frozen=True):
    """A query's mean and its 95% interval, and its value in the truth."""

    query: str
    mean: float
    low: float
    high: float
    real: float
    holds: bool
    far_off: bool


def real_values(guide: Guide, truth: Ints) -> list[float | None]:
    """For each query: its value, if it is one number that the truth settles."""
    if not guide.queries:
        return []
    from pdecm.runtime.queries.on_worlds import settled_value

    nodes = np.flatnonzero(truth >= 0)
    lowering = observing(guide.stated, guide.variables, nodes, truth[nodes])

    def value(query: Query) -> float | None:
        if query.logvars or len(query.targets) != 1 or has_measure(query.targets[0].term):
            return None
        try:
            return settled_value(lowering, query)
        except PdecmError:  # its own answer says why
            return None

    return list(map(value, guide.queries))


def intervals_of(results: list[Result], reals: list[float | None]) -> list[Interval]:
    found = []
    for result, real in zip(results, reals, strict=True):
        fields = {} if real is None else result.fields()
        for answer in fields.get("answers", ()):
            if real is not None and (quantiles := answer.quantiles):
                slack = _ROUNDING * max(abs(real), 1)
                low, high = quantiles["0.025"], quantiles["0.975"]
                is_outside = not quantiles["0.01"] - slack <= real <= quantiles["0.99"] + slack
                far_off = is_outside and abs(real - answer.mean) > _FAR_DEVIATIONS * answer.deviation
                found.append(
                    Interval(
                        fields["query"], answer.mean, low, high, real, low - slack <= real <= high + slack, far_off
                    )
                )
    return found


def interval_blocks(intervals: list[Interval], words: Wording) -> Iterator[Block]:
    """`words` are a page's."""
    for each in intervals:
        claim = f"was put at {number(each.low)} to {number(each.high)} (95%), and is {number(each.real)}"
        claim += ", which is far outside." if each.far_off else "." if each.holds else ", which is outside."
        opening = "Warning: " * each.far_off
        on_page = f"{opening}“{words.expression(each.query)}” {claim}"
        yield Line(f"{opening}{each.query} {claim}", "warning" if each.far_off else "plain", on_page)


class MapClaims:
    """A final map against the truth. All but `expected_right` is about the targets that nobody saw."""

    def __init__(self, guide: Guide, conclusion: Conclusion, route: Ints, truth: Ints) -> None:
        layout = guide.survey.layout
        known = guide.survey.lowering.known[layout.reconstructed]
        self._has_priors = bool(guide.stated.model.priors)
        self._all = Claims(
            conclusion.chances, conclusion.values, np.where(known < 0, truth[layout.reconstructed], known)
        )
        self._unseen = self._all.among((known < 0) & ~np.isin(layout.reconstructed, layout.sites[route]))

    def figures(self) -> dict[str, Any]:
        return {"expected_right": self._all.expected_right, "brier": self._unseen.brier}

    def fields(self) -> dict[str, Any]:
        unseen = self._unseen
        return {"expected_brier": unseen.expected_brier, "far_off": unseen.is_far_off, "calibration": unseen.bands()}

    def blocks(self, policy: str) -> Iterator[Block]:
        unseen = self._unseen
        yield Heading(f"What {policy} claimed, and what was real", f"What {quoted(policy)} claimed, and what was real")
        claim = f"The map expected {self._all.expected_right:,.1f} right, and had {self._all.right:,}"
        if unseen.is_far_off:
            manner = "too sure" if unseen.right < unseen.expected_right else "not sure enough"
            advice = "" if self._has_priors else " Give the params priors, so that the visits correct them."
            warning = f"Warning: {claim[0].lower()}{claim[1:]}. It was {manner} of this field."
            yield Line(warning + advice, "warning", warning)
        else:
            yield Line(f"{claim}.")
        if unseen.brier is None:
            return
        scores = f"it expected a Brier score of {unseen.expected_brier:.3f}, and had {unseen.brier:.3f} (0 is perfect)"
        yield Line(f"On the {len(unseen.real):,} that were not seen, {scores}.")
        yield BRIER_GLOSS
        bands = unseen.bands()
        columns: Columns = {
            "confidence": [f"{each.low:.0%} to {each.high:.0%}" for each in bands],
            "count": [each.count for each in bands],
            "claimed right": [f"{each.claimed:.1%}" for each in bands],
            "really right": [f"{each.real:.1%}" for each in bands],
        }
        yield Table("", columns)
