"""`pdecm why` for a model with a queue. The forced choice is made in every row, and is served before the queue."""

import math
from collections.abc import Iterator
from typing import Any

from pdecm.output.blocks import Block, Line, in_words
from pdecm.output.estimates import ERROR_GLOSS
from pdecm.output.labels import Wording
from pdecm.output.result import Result
from pdecm.output.tables import Columns
from pdecm.output.views.contrast import forcing
from pdecm.output.views.queue import BestQueue
from pdecm.runtime.limid.queues.solvers import QueuePlan

_CLEAR = 2  # standard errors


class QueueContrast(Result):
    """`loses` is the expected utility that forcing the choice gives up, between the best plans found."""

    task = "why"

    def __init__(self, choice: str, best: QueuePlan, forced: QueuePlan) -> None:
        self.title = f"Forcing {choice}"
        self.labels = forced.queued.lowering.model.labels
        self._choice = choice
        self._best = BestQueue(best)
        self._forced = BestQueue(forced)
        self.method = forced.method
        errors = [each.queued.stderr for each in (best, forced) if each.queued.stderr is not None]
        self.stderr = math.hypot(*errors) if errors else None
        self.status = "approximate" if errors else "optimal" if best.is_optimal and forced.is_optimal else "feasible"
        self.expected_utility: float = forced.queued.value
        self.loses: float = best.queued.value - forced.queued.value

    def page_title(self) -> str:
        return forcing(self._choice, Wording(self.labels, on_page=True))

    def fields(self) -> dict[str, Any]:
        best, forced = self._best, self._forced
        span = None
        if best.bound is not None and forced.bound is not None:
            span = [max(best.expected_utility - forced.bound, 0), max(best.bound - forced.expected_utility, 0)]
        return {
            "choice": self._choice,
            "loses": self.loses,
            **({} if self.stderr is None else {"stderr": self.stderr}),
            "loss_bounds": span,
            "expected_utility": self.expected_utility,
            "best_expected_utility": best.expected_utility,
            "plan": forced.plan,
            "work_list": forced.work_list,
            "resources": forced.resources,
        }

    def tables(self) -> dict[str, Columns]:
        return self._forced.tables()

    def blocks(self) -> Iterator[Block]:
        found = "" if self.status == "optimal" else " between the best plans found"
        if abs(self.loses) > _CLEAR * (self.stderr or 1e-13 * abs(self.expected_utility)):
            verb = "loses" if self.loses > 0 else "gains"
            yield Line(f"That {verb} {in_words(abs(self.loses), self.stderr)}{found}.", "answer")
        elif self.stderr:
            yield Line(f"That changes too little to tell, at a standard error of {self.stderr:.2g}.", "answer")
        else:
            yield Line(f"That loses nothing{found}.", "answer")
        before, after = (in_words(each.expected_utility, each.stderr) for each in (self._best, self._forced))
        yield Line(f"The expected utility goes from {before} to {after}.")
        yield from [ERROR_GLOSS] if self.stderr else []
        if self._forced.work_list is not None:
            yield Line("Beside what is forced:")
            yield from self._forced.first_stage.blocks()
