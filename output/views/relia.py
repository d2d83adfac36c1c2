"""`solve relia`: ReLiA's assignments, and the best of them."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pdecm.compiler.ir.model import Solve
from pdecm.output.blocks import ROWS, Block, Line, Table, in_words
from pdecm.output.context import Context
from pdecm.output.digits import apart
from pdecm.output.estimates import estimate_fields, estimate_lines
from pdecm.output.labels import Wording, worded_table
from pdecm.output.result import Result
from pdecm.output.tables import Columns
from pdecm.output.views import plans
from pdecm.output.views.best_plan import UTILITY_GLOSS
from pdecm.output.views.resource_graph import resource_diagram
from pdecm.output.views.resources import Usage
from pdecm.runtime.decisions.relia import Walk, relia
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.planner.choice import Solved

_EXACT = 2**53  # past it, many readers of JSON round a number


def answer(task: Solve, context: Context) -> "Assignments":
    if context.model.priors:
        from pdecm.runtime.learning.predictive.plans import relia_on_average

        return Assignments(*relia_on_average(context.lowering, context.posterior, context.budget))
    return Assignments(relia(context.lowering, context.budget))


class Assignments(Result):
    """`expected_utility` is that of the best assignment, which need not be the best plan."""

    task = "relia"
    title = "ReLiA's assignments"

    def __init__(self, solved: Solved[Walk], estimate: Estimate | None = None) -> None:
        self.status = "approximate" if estimate else "feasible"
        self._estimate = estimate
        self.method = solved.method
        self.interrupted = solved.answer.interrupted
        self._unweighed = solved.answer.unweighed
        self._found = found = solved.answer.candidates
        self.assignment_count: int = solved.answer.count
        self._best = found[0].plan
        self.expected_utility: float = found[0].expected_utility

    @property
    def assignments(self) -> list[dict[str, Any]]:
        """Each one's expected utility and plan, best first. Of very many, only the best few."""
        return [{"expected_utility": each.expected_utility, "plan": plans.records(each.plan)} for each in self._found]

    def fields(self) -> dict[str, Any]:
        return {
            "expected_utility": self.expected_utility,
            "plan": plans.records(self._best),
            "resources": Usage(self._best).records(),
            "assignments": self.assignments,
            "assignment_count": count if (count := self.assignment_count) <= _EXACT else f"{Decimal(count):f}",
            **estimate_fields(self._estimate),
            **({"unweighed": self._unweighed} if self._unweighed else {}),
        }

    def summary(self) -> dict[str, float | str]:
        return {"ReLiA's EU": self.expected_utility}

    def tables(self) -> dict[str, Columns]:
        return plans.tables(self._best)

    def blocks(self) -> Iterator[Block]:
        count = self.assignment_count
        among = "its only assignment" if count == 1 else f"the best of {_many(count)} assignments"
        stderr = self._estimate.stderr if self._estimate else None
        yield Line(f"Expected utility {in_words(self.expected_utility, stderr)}, for {among}.", "answer")
        if estimate := self._estimate:
            yield from estimate_lines(estimate, self._best.lowering.model)
        if self._unweighed:
            cause = "Interrupted" if self.interrupted else "Stopped at the time limit"
            yield Line(f"{cause}, before {self._unweighed:,} more were weighed.", "warning")
        on_page = "This method, ReLiA, weighs only some plans, and can miss the best one."
        yield Line("ReLiA can miss the best plan; `solve meu` finds it.", "note", on_page)
        yield UTILITY_GLOSS
        yield from plans.blocks(self._best)
        yield from Usage(self._best).blocks()
        if count > 1:
            yield worded_table(self._best.lowering.model, self._assignments)
        yield resource_diagram(self._best.lowering, self._best, "Resource graph of ReLiA's plan")

    def _assignments(self, words: Wording) -> Table:
        shown = self._found if words.on_page else self._found[:ROWS]
        values = apart(each.expected_utility for each in shown)
        texts = [plans.in_words(each.plan, words) for each in shown]
        return Table("", {"expected utility": values, "assignment": texts}, len(self._found) - len(shown))


def _many(count: int) -> str:
    return f"{count:,}" if count <= _EXACT else f"about {Decimal(count):.3g}".replace("e+", "e")
