"""What is kept of each point of a sweep on the command line, so that memory does not grow with points times data."""

from typing import Any

from msgspec import Struct

from pdecm.compiler.ir.queues import idle_position
from pdecm.output.blocks import Block
from pdecm.output.result import Result

_MEASURES = {"meu": "expected_utility", "sampling": "value", "relia": "expected_utility"}
RANKED_TASKS = tuple(_MEASURES)  # those whose main figure is to be as high as it can, by precedence


class Merit(Struct, frozen=True):
    """The figure that a task maximises."""

    value: float
    stderr: float | None  # 0 if it is exact; None for an estimate whose error is not known
    ceiling: float | None  # that no plan exceeds, if one is known


class Tally(Struct, frozen=True):
    """What a plan does with one action."""

    counts: dict[str, int]  # how many take each value but the idle one
    total: int | None = None  # in their place, the sum of an integer
    only: str | None = None  # or the value of an action with no logvar


class Digest(Result):
    def __init__(self, result: Result, with_fields: bool) -> None:
        self.task = result.task
        self.status = result.status
        self.method = result.method
        self.interrupted = result.interrupted
        self.title = result.title
        self.merit = merit_of(result)
        self.tallies = tallies_of(result)
        self._summary = result.summary()
        self._parts = result.parts()
        self._fields = result.essentials() if with_fields else {}

    def fields(self) -> dict[str, Any]:
        return self._fields

    def summary(self) -> dict[str, float | str]:
        return self._summary

    def parts(self) -> dict[str, float]:
        return self._parts

    def blocks(self) -> tuple[Block, ...]:
        return ()


def merit_of(result: Result) -> Merit | None:
    if isinstance(result, Digest):
        return result.merit
    if (value := getattr(result, _MEASURES.get(result.task, ""), None)) is None:
        return None
    stderr = getattr(result, "stderr", None) if result.status == "approximate" else 0.0
    # Other tasks give the worth of a policy that was asked for, and make no claim to the best.
    is_open = result.task == "meu" and result.status != "optimal"
    return Merit(value, stderr, getattr(result, "bound", None) if is_open else value)


def tallies_of(result: Result) -> dict[str, Tally]:
    """By action, of those that neither queue nor see anything."""
    if isinstance(result, Digest):
        return result.tallies
    if (plan := result.plain_plan()) is None:
        return {}
    from pdecm.output.views.stretches import parts

    tallies = {}
    for part in parts(plan):
        action, totals = part.action, part.totals()
        if not action.logvars:
            tally = Tally({}, only="".join(totals))
        elif action.range.kind == "integer":
            tally = Tally({}, sum(int(value) * count for value, count in totals.items()))
        else:
            idle = idle_position(plan.lowering.model, action)
            values = (value for position, value in enumerate(action.range.labels()) if position != idle)
            tally = Tally({value: totals[value] for value in values if value in totals})
        tallies[action.name] = tally
    return tallies
