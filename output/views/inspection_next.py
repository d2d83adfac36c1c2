"""`pdecm next` for criterion meu: the batch to visit, and the plan to follow if one stopped now."""

from collections.abc import Iterator
from typing import Any

from pdecm.output.blocks import Block, Heading, Line, number
from pdecm.output.labels import Wording
from pdecm.output.surveying.coordinates import with_coordinates
from pdecm.output.surveying.guide import Guide
from pdecm.output.tables import Columns
from pdecm.output.views.meu import view_of
from pdecm.output.views.next import NextResult
from pdecm.runtime.surveys.advice import Advice


class NextInspection(NextResult):
    """`plan` is the best one given what was seen so far, and `quality` its expected utility."""

    def __init__(self, guide: Guide, advice: Advice) -> None:
        super().__init__(guide, advice)
        assert advice.conclusion.decision
        self.plan = view_of(advice.conclusion.decision)
        self.method = advice.method or self.plan.method
        self.quality = self.plan.expected_utility
        if estimate := advice.conclusion.decision.estimate:
            self.quality_stderr = estimate.stderr or 0.0
            self.converged = estimate.converged
        # What going on is expected to add, after its costs, where the policy is exact.
        self.gain = None
        if advice.optimum and self.status == "optimal":
            self.gain = advice.optimum.tree(1).value - self.quality if self.next else 0.0

    def tables(self) -> dict[str, Columns]:
        return with_coordinates(self._guide, self.plan.tables()) | super().tables()

    def _conclusion_fields(self) -> dict[str, Any]:
        fields = {"going_on_adds": self.gain, "if_stopped": self.plan.record()}
        if learned := self.advice.conclusion.learned:
            from pdecm.output.surveying.learned import learned_fields

            fields |= learned_fields(learned)
        return fields

    def _conclusion_blocks(self) -> Iterator[Block]:
        if learned := self.advice.conclusion.learned:
            from pdecm.output.surveying.learned import param_lines

            yield from param_lines(learned, Wording(self._guide.stated.model, on_page=True))
        if self.gain:
            yield Line(f"Going on is expected to add {number(self.gain)}, after its costs.")

    def blocks(self) -> Iterator[Block]:
        yield from super().blocks()
        yield Heading("The plan, if you stopped now" if self.next else "The plan to follow")
        yield from self.plan.blocks()
