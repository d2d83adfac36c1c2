"""A survey's trips and quotas, in words and for JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pdecm.grammar.diagnostics import Diagnostic
from pdecm.output.blocks import Line, number
from pdecm.output.labels import Wording, in_series
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.itineraries import site_names
from pdecm.runtime.surveys.advice import Advice
from pdecm.runtime.surveys.rules import Quota, Rules, Trips

_MOST_NAMED = 4  # sites, in a sentence of a page


def trip_costs(rules: Rules, trips: Trips) -> list[float]:
    """Of a survey's trips from its first on, each with its way back."""
    owners = np.repeat(np.arange(len(trips)), np.fromiter(map(len, trips), np.int64))
    return list(map(float, np.bincount(owners, rules.walked(trips), len(trips))))


def trip_records(guide: Guide, trips: Trips, costs: Sequence[float] = (), done: int = 0) -> list[dict[str, Any]]:
    """Those that visit a site, after so many rounds. Without `costs`, they are the survey's first."""
    rules = guide.survey.rules
    costs = costs or trip_costs(rules, trips)
    return [
        {"round": done + at // rules.crews + 1, "crew": at % rules.crews + 1, "sites": guide.labels(trip), "cost": cost}
        for at, (trip, cost) in enumerate(zip(trips, costs, strict=True))
        if trip
    ]


def trip_fields(guide: Guide, trips: Trips) -> dict[str, Any]:
    return {"trips": trip_records(guide, trips)} if guide.survey.rules.has_field_rules else {}


def trip_lines(guide: Guide, trips: Trips, costs: Sequence[float] = (), is_tabled: bool = False) -> Iterator[Line]:
    """Of one round. A page need not name many sites here if it has them in a table."""
    rules = guide.survey.rules
    words = Wording(guide.stated.model, on_page=True)
    for crew, (trip, cost) in enumerate(zip(trips, costs or trip_costs(rules, trips), strict=True), 1):
        who = "Visit" if rules.crews == 1 else f"Crew {crew}: visit"
        back = ", and go back to the start" if rules.returns else ""
        text = f"{who} {', '.join(guide.labels(trip))}{back}. That costs {number(cost)}."
        if not trip:
            yield Line(f"Crew {crew}: nothing to visit now.", "answer")
            continue
        is_many = is_tabled and len(trip) > _MOST_NAMED
        sites = f"the {len(trip):,} sites in the table below" if is_many else in_series(site_names(guide, trip, words))
        order = ", in that order" * bool(rules.travel and len(trip) > 1)
        yield Line(text, "answer", f"{who} {sites}{order}{back}. That costs {number(cost)}.")


def quota_records(advice: Advice) -> list[dict[str, Any]]:
    before = advice.history.before
    return [
        {
            "line": quota.span and quota.span.file_line,
            "visited": visited,
            "at_least": quota.least,
            "at_most": None if quota.most == np.inf else int(quota.most),
        }
        for quota, visited in zip(before.rules.quotas, before.counts[0].tolist(), strict=True)
    ]


def standing_lines(advice: Advice, words: Wording) -> Iterator[Line]:
    history = advice.history
    if history.begun and advice.trips and history.before.rules.has_field_rules:
        how = "If it is over, say so with --new-round, or `end_round()` in Python."
        still = f"Round {history.mark + 1:,} is still open, so this goes on from the last visit."
        yield Line(f"{still} {how}", "note", still)
    for quota, visited in zip(history.before.rules.quotas, history.before.counts[0].tolist(), strict=True):
        label = quota.span and words.labels.statements.get(quota.span)
        name = f"“{label}”" if label else f"for a group of {quota.members.sum():,} sites"
        so_far = f": {visited:,} so far."
        yield Line(_described(quota) + so_far, on_page=_described(quota, name) + so_far)


def quota_warnings(advice: Advice) -> tuple[Diagnostic, ...]:
    if advice.meets_quotas:
        return ()
    before = advice.history.before
    first, *others = (quota.span for quota, owed in zip(before.rules.quotas, before.owed[0], strict=True) if owed)
    message = f"no way is found to meet {'all these quotas' if others else 'this quota'} in what is left of the survey"
    hint = "the advice comes as near as it can; more rounds or a larger budget may do"
    return (Diagnostic(message, first, hint, "warning", tuple(filter(None, others))),)


def rule_notes(rules: Rules) -> Iterator[str]:
    """For `explain`."""
    if rules.has_trips:
        who = "one trip" if rules.crews == 1 else f"{rules.crews} trips"
        cost = f" and a cost of {number(rules.trip_budget)}" if rules.trip_budget < np.inf else ""
        back = ", the way back included" if rules.returns else ""
        yield f"A round has {who}, of at most {rules.batch:,} sites{cost}{back}."
    if beyond := int(rules.is_out_of_range.sum()):
        yield f"No trip can pay for {beyond:,} of the sites."
    if rules.spacing:
        yield f"Visited places are at least {number(rules.spacing)}{' metres' * rules.is_on_globe} apart."
    yield from (f"{_described(quota)}, among {quota.members.sum():,} sites." for quota in rules.quotas)


def _described(quota: Quota, name: str = "") -> str:
    limits = [f"at least {quota.least:,}"] if quota.least or quota.most == np.inf else []
    limits += [f"at most {quota.most:,.0f}"] if quota.most < np.inf else []
    name = name or f"on {quota.span and quota.span.place}"
    return f"The quota {name} is {' and '.join(limits)} visits"
