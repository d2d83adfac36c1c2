"""`solve meu` for a model with a queue."""

from collections.abc import Iterator
from typing import Any

from pdecm.output.blocks import Block, Line, number
from pdecm.output.result import Result
from pdecm.output.tables import Columns
from pdecm.output.views import priorities
from pdecm.runtime.limid.queues.solvers import QueuePlan


class BestQueue(Result):
    task = "meu"
    title = "Best plan"

    def __init__(self, plan: QueuePlan) -> None:
        self._queued = queued = plan.queued
        self.method = plan.method
        self.interrupted = plan.budget.interrupted
        self.expected_utility: float = queued.value
        self.stderr: float | None = queued.stderr
        self.bound: float | None = plan.bound
        self.status = "approximate" if queued.stderr is not None else "optimal" if plan.is_optimal else "feasible"

    def fields(self) -> dict[str, Any]:
        error = {} if self.stderr is None else {"stderr": self.stderr}
        return {"expected_utility": self.expected_utility, "bound": self.bound, **error}

    def tables(self) -> dict[str, Columns]:
        queued = self._queued
        return {each.name: priorities.columns_of(queued.lowering, each, own) for each, own in queued.scores.items()}

    def blocks(self) -> Iterator[Block]:
        yield Line(f"Expected utility {number(self.expected_utility)}, bound {self.bound}.", "answer")
