"""How well a survey's visits were predicted before they were made, and whether they contradict its model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.output.blocks import Gloss, Line
from pdecm.output.surveying.guide import Guide
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.budgets import counted
from pdecm.runtime.surveys.claims import Claims
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.contradictions import Contradiction, contradiction
from pdecm.runtime.surveys.history import History
from pdecm.runtime.surveys.prequential import Visits, forecasts_of, running_rates
from pdecm.runtime.surveys.streams import Purpose, stream

BRIER_GLOSS = Gloss("A Brier score is the mean squared error of the chances that were given. Lower is better.")
_STAGES = 4
_HINT = "give its params priors, as in `param rate ~ beta(1, 1)`, and the visits will correct them"


class Predicted(Struct, frozen=True):
    """Each visit is judged by the chances that it had before its round, and by the running rate of earlier rounds."""

    visits: int
    right: int
    expected_right: float
    brier: float
    expected_brier: float
    running_rate_right: int
    running_rate_brier: float

    @classmethod
    def of(cls, forecasts: Floats, rates: Floats, outcomes: Ints) -> Predicted:
        model, plain = (Claims.likeliest(each, outcomes) for each in (forecasts, rates))
        brier, expected, plain_brier = (each or 0.0 for each in (model.brier, model.expected_brier, plain.brier))
        return cls(len(outcomes), model.right, model.expected_right, brier, expected, plain.right, plain_brier)

    def lines(self) -> Iterator[Line | Gloss]:
        yield Line(
            f"Of the last {self.visits:,} visits, {self.right:,} were foreseen and {self.expected_right:,.1f} expected "
            f"to be. Brier score {self.brier:.3f}, against {self.running_rate_brier:.3f} for a plain running rate."
        )
        yield BRIER_GLOSS


class TrackRecord(Struct, frozen=True):
    predicted: Predicted | None = None
    warnings: tuple[Diagnostic, ...] = ()


def track_record(guide: Guide, history: History, conclusion: Conclusion) -> TrackRecord:
    """It is empty if there is no visit, or no quick way to tell."""
    outcomes = history.outcomes
    if not len(outcomes) or (unaware := guide.unaware) is None:
        return TrackRecord()
    nodes = guide.survey.layout.sites[history.visited]
    starts = history.starts
    visits = Visits(unaware.survey, unaware.sites_like(guide, nodes), outcomes, starts, bool(conclusion.chance))
    kinds = np.zeros(len(nodes), np.int64)
    for variable, own, _ in guide.variables.among(nodes):
        kinds[own] = guide.sampled.index(variable)
    budget = counted(guide.budget).aside()
    guide.budget.report("Checking the visits against the model")

    def record() -> TrackRecord:
        if conclusion.learned and not starts.any():
            return TrackRecord()
        if conclusion.learned:
            stages = _stages(distinct(starts))
            rates = running_rates(kinds, visits.sizes, outcomes, stages[np.searchsorted(stages[1:], starts, "right")])
            first = stages[0]
            return TrackRecord(Predicted.of(conclusion.learned.forecasts(stages), rates[first:], outcomes[first:]))
        forecasts = forecasts_of(visits, budget)
        predicted = Predicted.of(forecasts.by_round, running_rates(kinds, visits.sizes, outcomes, starts), outcomes)
        if guide.stated.model.priors:
            return TrackRecord(predicted)
        rng = np.random.default_rng(stream(budget.options.seed, Purpose.MIXING))
        found = contradiction(forecasts, kinds, visits.sizes, outcomes, rng)
        return TrackRecord(predicted, (_warning(guide, found),) if found else ())

    with budget.in_force():
        found = attempt(record)
    return TrackRecord() if isinstance(found, Refusal) else found


def _stages(rounds: Ints) -> Ints:
    """The starts of a few rounds, at which params are learned anew. Before the first there are only priors to judge."""
    return rounds.take(distinct(np.geomspace(1, len(rounds), _STAGES, endpoint=False).astype(int)))


def _warning(guide: Guide, found: Contradiction) -> Diagnostic:
    variable = guide.sampled[found.kind]
    outcome = f"{variable.name} = {variable.range.labels()[found.value]}"
    counts = f"about {found.expected:,.{int(found.expected < 10)}f} times, and it was seen {found.seen:,} times"
    if found.about == "rate":
        detail = f"in {found.visits:,} visits it expected {outcome} {counts}"
    else:
        manner = "too sure" if found.seen < found.expected else "not sure enough"
        detail = f"it is {manner} of where {outcome}. In its {found.visits:,} likelier visits it expected that {counts}"
    message = f"the visits contradict the model, so its map and intervals may be far off: {detail}"
    return Diagnostic(message, None, _HINT, "warning")
