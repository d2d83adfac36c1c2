"""`sampling` with criterion meu: what the information is worth."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.model import Sampling
from pdecm.output.blocks import ROWS, Block, Line, number
from pdecm.output.context import Context
from pdecm.output.surveying.trees import Ending
from pdecm.output.views import plans
from pdecm.output.views.best_plan import UTILITY_GLOSS
from pdecm.output.views.meu import decision
from pdecm.output.views.survey_value import SamplingResult, appraised, with_error
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.budgets import counted
from pdecm.runtime.surveys.perfect_information import Ceiling, ceiling


class InspectionResult(SamplingResult):
    """`value_of_information` is `value` less `deciding_at_once`, the expected utility of the best plan with no visit.

    `seeing_every_site` is the same after seeing all of them for nothing, or None if that is too costly to find.
    """

    def __init__(self, task: Sampling, context: Context) -> None:
        at_once = decision(context)
        super().__init__(*appraised(task, context))
        if self._guide.mixture:  # on the same draws, whose error would otherwise pass for information
            at_once = best_plan(self._guide.survey.origin, context.budget)
        self._is_plan_short = len(at_once.plan.nodes) <= ROWS
        self.deciding_at_once: float = at_once.expected_utility
        gain = self.value - self.deciding_at_once
        self.value_of_information: float = gain if self.next else 0.0

    def work_out(self) -> None:
        _ = self._ceiling

    @cached_property
    def _ceiling(self) -> Ceiling | None:
        return ceiling(self._guide.survey, self._guide.budget)

    @property
    def seeing_every_site(self) -> float | None:
        return self._ceiling.value if self._ceiling else None

    def essentials(self) -> dict[str, Any]:
        gain = {"deciding_at_once": self.deciding_at_once, "value_of_information": self.value_of_information}
        return super().fields() | gain

    def fields(self) -> dict[str, Any]:
        if (top := self._ceiling) is None:
            return self.essentials() | {"seeing_every_site": None}
        status = (
            {"status": "approximate", "stderr": top.stderr, "worlds": top.worlds} if top.worlds else {"status": "exact"}
        )
        every = {"value": top.value, "value_of_information": top.value - self.deciding_at_once, **status}
        return self.essentials() | {"seeing_every_site": every}

    def summary(self) -> dict[str, float | str]:
        return super().summary() | {f"{self.name} adds": self.value_of_information}

    def _ending(self) -> Ending | None:
        is_plain = not any(each.given or each.queue for each in self._guide.stated.model.variables)
        return self._plan_after if is_plain and self._is_plan_short else None

    def _plan_after(self, sites: Ints, outcomes: Ints) -> str:
        guide = self._guide
        budget = counted(guide.budget).aside()
        with budget.in_force():
            found = attempt(lambda: guide.criterion.conclude(guide.survey, sites, outcomes, budget).decision)
        return "" if found is None or isinstance(found, Refusal) else plans.in_words(found.plan, self._words)

    def _worth_blocks(self) -> Iterator[Block]:
        at_once = number(self.deciding_at_once)
        top = self._ceiling
        if self.next:
            adds = with_error(self.value_of_information, self.stderr)
            yield Line(f"The information adds {adds} to deciding at once ({at_once}).", "answer")
        else:
            yield Line("Decide at once: no visit is expected to be worth its cost.", "answer")
        yield UTILITY_GLOSS
        if top is None:
            yield Line("What seeing every site would add is too costly to work out for this model.", "note")
        elif math.isfinite(top.value):
            most = top.value - self.deciding_at_once
            rounding = 1e-12 * abs(top.value)
            adds = with_error(most if abs(most) > rounding else 0, top.stderr if top.stderr > rounding else 0)
            yield Line(f"Seeing every site for nothing would add {adds}.")
