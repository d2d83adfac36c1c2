"""Drive a survey from Python, one step at a time."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.spelling import nearest
from pdecm.grammar.diagnostics import InfeasibleError, UsageError
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.maps import UNMIXED, UNSETTLED
from pdecm.output.views.next import NextResult
from pdecm.output.views.sampling import advised
from pdecm.runtime.surveys.history import PENDING, SKIP, Marks, check_rounds_may_end
from pdecm.runtime.surveys.layout import names
from pdecm.runtime.surveys.trip_log import UNMARKED

if TYPE_CHECKING:
    import pandas

_UNMARKED = (UNMARKED, UNMARKED)


class Survey:
    """Sites are named as `next` names them: `Seen(1, 2)`. Report them in the order in which they were visited.

    With the rules of a field day, it remembers the round and the crew for which it advised each site. As with the empty
    rows of a sheet, those that are not reported yet are named again, until `end_round`.
    """

    def __init__(self, guide: Guide, files: Callable[[], list[Path]] = list) -> None:
        self._guide = guide
        self._files = files
        nodes = np.append(guide.survey.layout.sites, guide.observed_sites)
        self._sites = dict(zip(names(guide.variables, nodes), nodes.tolist(), strict=True))
        self._outcomes: dict[int, int] = {}  # by node
        self._marks: dict[int, tuple[int, int]] = {}  # the round and the crew
        self._is_over = False
        self._advice: NextResult | None = None

    def next(self) -> list[str]:
        """The sites to visit now, in order. None are left once the survey should stop."""
        return self.advice().next

    def trips(self) -> list[list[str]]:
        """The same sites, as a list for each crew."""
        trips = {trip["crew"]: trip["sites"] for trip in self.advice().trips}
        return [trips.get(crew + 1, []) for crew in range(self._guide.task.crews)]

    def end_round(self) -> None:
        """Record that all crews are back, even if sites of their trips were skipped or not reported."""
        check_rounds_may_end(self._guide.survey.rules)
        self._is_over = True
        self._advice = None

    def observe(self, site: str, value: bool | int | str, *, crew: int | None = None) -> None:
        """Record a visit, and what was seen. Observing a site again corrects it.

        Crews count from 1. By default it is the one that was advised to go there.
        """
        node = self._node(site)
        variable = self._guide.variables.variable_of(node)
        labels = variable.range.labels()
        text = str(value)
        if variable.range.kind == "truth":
            text = {"0": "false", "1": "true"}.get(text, text.lower())
        if text not in labels:
            raise UsageError.at(None, f"{value} is not a value of {variable.name}", f"it has {', '.join(labels[:20])}")
        if (known := self._guide.survey.lowering.known[node]) >= 0 and labels[known] != text:
            raise InfeasibleError.at(None, f"{site} cannot be {text}: the model observes it to be {labels[known]}")
        if crew is not None:
            if crew not in range(1, (crews := self._guide.task.crews) + 1):
                raise UsageError.at(None, f"there is no crew {crew}", f"crews count from 1, and the survey has {crews}")
            self._marks[node] = (self._marks.get(node, _UNMARKED)[0], int(crew) - 1)
        self._record(node, labels.index(text))

    def skip(self, site: str) -> None:
        """Record that a site could not be reached, so that another takes its place."""
        self._record(self._node(site), SKIP)

    def map(self, name: str | None = None, *, details: bool = False) -> "pandas.DataFrame":
        """The best guess so far for a reconstructed PRV, by default the first, with the confidence in each value.

        `details` adds the coordinates, and a column `P(value)` for each value.
        """
        if not self._advised().converged:
            warnings.warn(UNSETTLED if self._guide.survey.learns else UNMIXED, RuntimeWarning, stacklevel=2)
        return self._advised().to_pandas(name, details=details)

    def advice(self) -> NextResult:
        """All that `pdecm next` would say now."""
        result = self._advised()
        if self._guide.survey.rules.has_field_rules:
            self._marks = {node: mark for node, mark in self._marks.items() if node in self._outcomes}
            self._marks |= {self._sites[s]: (t["round"] - 1, t["crew"] - 1) for t in result.trips for s in t["sites"]}
            self._is_over = self._is_over and not result.trips
        return result

    def _advised(self) -> NextResult:
        if self._advice is None:
            entries = self._outcomes | {node: PENDING for node in self._marks if node not in self._outcomes}
            nodes, outcomes = (np.fromiter(part, np.int64) for part in (entries, entries.values()))
            rounds, crews = np.array([self._marks.get(node, _UNMARKED) for node in entries], np.int64).reshape(-1, 2).T
            self._guide = self._guide.resumed()
            guide, sites = self._guide.planner(nodes, outcomes)
            rows = np.flatnonzero(sites >= 0)
            marks = Marks(rounds, crews, self._is_over).take(rows)
            self._advice = advised(guide, sites[rows], outcomes[rows], marks).made_from(self._files)
        return self._advice

    def __repr__(self) -> str:
        return f"<pdecm.Survey {self._guide.task.name}, {len(self._outcomes)} of {len(self._sites)} sites reported>"

    def _record(self, node: int, outcome: int) -> None:
        if self._outcomes.get(node) == SKIP:  # reached after all, and so later than those since
            del self._outcomes[node]
        self._outcomes[node] = outcome
        self._advice = None

    def _node(self, site: str) -> int:
        for spelling in site, ", ".join(part.strip() for part in site.split(",")):
            if spelling in self._sites:
                return self._sites[spelling]
        near = nearest(site, self._sites)
        raise UsageError.at(None, f"{site} is not a site of the survey", near and f"did you mean {near}?")
