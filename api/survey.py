"""Drive a survey from Python, one step at a time."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.spelling import nearest
from pdecm.grammar.diagnostics import InfeasibleError, UsageError
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.maps import UNMIXED
from pdecm.output.views.next import NextResult
from pdecm.output.views.sampling import advised
from pdecm.runtime.surveys.history import SKIP
from pdecm.runtime.surveys.layout import names

if TYPE_CHECKING:
    import pandas


class Survey:
    """Sites are named as `next` names them: `Seen(1, 2)`. Report them in the order in which they were visited."""

    def __init__(self, guide: Guide, files: Callable[[], list[Path]] = list) -> None:
        self._guide = guide
        self._files = files
        nodes = np.append(guide.survey.layout.sites, guide.observed_sites)
        self._sites = dict(zip(names(guide.variables, nodes), nodes.tolist(), strict=True))
        self._outcomes: dict[int, int] = {}  # by node
        self._advice: NextResult | None = None

    def next(self) -> list[str]:
        """The sites to visit now, in order. None are left once the survey should stop."""
        return self.advice().next

    def observe(self, site: str, value: bool | int | str) -> None:
        """Record a visit, and what was seen. Observing a site again corrects it."""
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
        self._record(node, labels.index(text))

    def skip(self, site: str) -> None:
        """Record that a site could not be reached, so that another takes its place."""
        self._record(self._node(site), SKIP)

    def map(self, name: str | None = None, *, details: bool = False) -> "pandas.DataFrame":
        """The best guess so far for a reconstructed PRV, by default the first, with the confidence in each value.

        `details` adds the coordinates, and a column `P(value)` for each value.
        """
        if not self.advice().converged:
            warnings.warn(UNMIXED, RuntimeWarning, stacklevel=2)
        return self.advice().to_pandas(name, details=details)

    def advice(self) -> NextResult:
        """All that `pdecm next` would say now."""
        if self._advice is None:
            nodes, outcomes = (np.fromiter(part, np.int64) for part in (self._outcomes, self._outcomes.values()))
            self._guide = self._guide.resumed()
            guide, sites = self._guide.planner(nodes, outcomes)
            self._advice = advised(guide, sites[sites >= 0], outcomes[sites >= 0]).made_from(self._files)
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
