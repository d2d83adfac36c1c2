"""`pdecm next`: the batch to visit now, and the map so far."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

from pdecm.grammar.diagnostics import Diagnostic
from pdecm.output.blocks import Block, Folded, Line, number
from pdecm.output.labels import Wording, in_series
from pdecm.output.result import Result
from pdecm.output.surveying.batches import batch_table
from pdecm.output.surveying.coordinates import with_coordinates
from pdecm.output.surveying.finds import found_fields, found_lines
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.itineraries import site_names
from pdecm.output.surveying.maps import (
    conclusion_fields,
    conclusion_tables,
    method_lines,
    mixture_fields,
    mixture_lines,
    quality,
    quality_stderr,
    site_maps,
)
from pdecm.output.surveying.track_record import Predicted, TrackRecord, track_record
from pdecm.output.surveying.trees import FEW_LEAVES, outline, page_blocks
from pdecm.output.surveying.trips import quota_records, quota_warnings, standing_lines, trip_lines, trip_records
from pdecm.output.tables import Columns
from pdecm.output.views.survey_queries import answer_queries, query_blocks, with_query_tables
from pdecm.runtime.surveys.advice import Advice

_REASONS = {
    "steps": "all the rounds are used",
    "sites": "no site is left to visit",
    "budget": "the budget left pays for no site",
    "rules": "the spacing and the quotas allow no other site",
    "worth": "no further visit is worth its cost",
}


class NextResult(Result):
    """`next` names the sites to visit, in order. If it is empty, `reason` says why to stop.

    `trips` has the `round`, `crew`, `sites` and `cost` of each trip that they make up.
    `budget_left` and `rounds_left` are from before the batch. `quality` is the criterion's value for the map so far.
    `quality_stderr` is 0 where that is exact, and `converged` is False if it comes from chains that did not mix.
    Under criterion find, `found` is the total over those visited, or its mean if the visits do not show it.
    `queries` has a result for each of the model's queries, given the visits.
    `predicted` says how well the visits were foreseen, and `warnings` whether they contradict the model.
    """

    task = "next"

    def __init__(self, guide: Guide, advice: Advice) -> None:
        self._guide = guide
        self.advice = advice
        rules = guide.survey.rules
        history = advice.history
        conclusion = advice.conclusion
        self.name = guide.task.name
        self.title = f"Survey {guide.task.name}"
        is_proved = advice.optimum and not len(history.pending) and not guide.mixture
        self.status = "optimal" if is_proved or advice.reason not in (None, "worth") else "approximate"
        self.method = advice.method or conclusion.method
        self.readings = guide.readings
        self.batch = advice.batch
        self.next = guide.labels(advice.batch)
        self.reason = advice.reason and _REASONS[advice.reason]
        self.spent = advice.spent
        self.rounds_left = max(rules.steps - history.rounds, 0)
        self.budget_left = None if rules.budget == math.inf else round(rules.budget - advice.spent, 10)
        self.cost = sum(advice.costs, 0.0)
        self.trips = trip_records(guide, advice.trips, advice.costs, history.mark)
        self.found = conclusion.found and conclusion.found.total
        self.quality = quality(conclusion)
        self.quality_stderr = quality_stderr(conclusion)
        self.converged = conclusion.converged

    @cached_property
    def queries(self) -> list[Result]:
        history = self.advice.history
        return answer_queries(self._guide, history.visited, history.outcomes, self.advice.conclusion)

    @property
    def predicted(self) -> Predicted | None:
        return self._track_record.predicted

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:  # type: ignore[override]
        return self._track_record.warnings + quota_warnings(self.advice)

    @cached_property
    def _track_record(self) -> TrackRecord:
        return track_record(self._guide, self.advice.history, self.advice.conclusion)

    def page_title(self) -> str:
        return f"Where to go next: {Wording(self._guide.stated.model, on_page=True).name(self.name, 'sampling')}"

    def work_out(self) -> None:
        _ = self.queries, self._track_record

    def fields(self) -> dict[str, Any]:
        advice = self.advice
        return {
            "name": self.name,
            "next": self.next,
            "stop": not self.next,
            "reason": self.reason,
            "cost": self.cost,
            **(
                {"trips": self.trips, "quotas": quota_records(advice)}
                if advice.history.before.rules.has_field_rules
                else {}
            ),
            "visited": len(advice.history.visited),
            "skipped": len(advice.history.skipped),
            "spent": self.spent,
            "budget_left": self.budget_left,
            "rounds_left": self.rounds_left,
            "description": advice.description or None,
            "policy_file": advice.kept and str(advice.kept),
            "quality": self.quality,
            **self._conclusion_fields(),
            **mixture_fields(self._guide),
            "predicted": self.predicted,
            "queries": [each.record() for each in self.queries],
        }

    def _conclusion_fields(self) -> dict[str, Any]:
        return conclusion_fields(self.advice.conclusion) | found_fields(self.advice.conclusion)

    def blocks(self) -> Iterator[Block]:
        advice = self.advice
        history = self.advice.history
        conclusion = self.advice.conclusion
        words = Wording(self._guide.stated.model, on_page=True)
        if self.next:
            yield from trip_lines(self._guide, advice.trips, advice.costs, is_tabled=True)
        else:
            yield Line(f"Stop: {self.reason}.", "answer")
        if len(history.pending):
            waiting = ", ".join(self._guide.labels(history.pending))
            named = in_series(site_names(self._guide, history.pending, words))
            yield Line(
                f"Still open in the sheet: {waiting}. Fill in what was seen, or `skip`.",
                on_page=f"Not yet reported: {named}. Note what is seen at each, or that it was skipped.",
            )
        skipped = f", {len(history.skipped):,} skipped" if len(history.skipped) else ""
        budget = "" if self.budget_left is None else f" Budget left: {number(self.budget_left)}."
        so_far = f"So far {len(history.visited):,} visited{skipped}, at a cost of {number(self.spent)}."
        yield Line(f"{so_far} Rounds left: {self.rounds_left:,}.{budget}")
        yield from standing_lines(advice, words)
        yield from self._conclusion_blocks()
        yield from self.predicted.lines() if self.predicted else ()
        yield from mixture_lines(self._guide)
        if advice.description:
            kept = " It is kept in your cache folder." if advice.kept else ""
            policy = f"{advice.description}{', proved optimal' if self.status == 'optimal' else ''}."
            yield Line(f"Policy: {policy}{kept}", "note", f"How the sites were chosen: {policy}")
        yield from site_maps(self._guide, conclusion, history.visited, advice.trips, history=history)
        if advice.optimum and self.next and self.status == "optimal":
            tree = partial(page_blocks, self._guide, advice.optimum, advice.remaining, FEW_LEAVES)
            yield Folded("What to do after these visits", tree)
        yield from query_blocks(self.queries)

    def _conclusion_blocks(self) -> Iterator[Block]:
        conclusion = self.advice.conclusion
        error = f" ± {round(conclusion.chance.stderr, 4):.2g}" if conclusion.chance else ""
        if (log := conclusion.log_probability) is None:
            worth = f"{number(self.quality)}{error} of {len(conclusion.values):,} are expected to be right"
            plain = f"{number(self.quality)}{error} of its {len(conclusion.values):,} values are expected to be right"
        else:
            chance = f"{number(self.quality)} = " if self.quality else ""
            worth = f"it is all right with probability {chance}exp({number(log)}{error})"
            plain = f"the chance that all of it is right is {number(self.quality) if self.quality else 'nearly 0'}"
        words = Wording(self._guide.stated.model, on_page=True)
        yield from found_lines(self._guide.task.finds, conclusion, words)
        yield Line(f"The map so far: {worth}.", on_page=f"The map so far: {plain}.")
        yield from method_lines(conclusion, words)

    def tables(self) -> dict[str, Columns]:
        tables = conclusion_tables(self._guide, self.advice.conclusion)
        tables[f"{self.name}_batch"] = batch_table(self._guide, self.advice.trips)
        return with_coordinates(self._guide, with_query_tables(tables, self.queries))

    def documents(self) -> dict[str, str]:
        from pdecm.output.surveying.globe_files import next_files

        advice = self.advice
        files = next_files(self._guide, advice.conclusion, advice.history.visited, advice.trips, advice.history.mark)
        if advice.optimum:
            files[f"{self.name}_tree.txt"] = "\n".join(outline(self._guide, advice.optimum, advice.remaining)) + "\n"
        return files
