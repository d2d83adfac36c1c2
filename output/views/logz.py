"""`solve logz`."""

import decimal
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import Any

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Solve
from pdecm.output.blocks import Block, Line, in_words
from pdecm.output.context import Context
from pdecm.output.digits import logarithm
from pdecm.output.views.inferred import Inferred, under_plan
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.queries.solvers import log_partition

_BOUND_DIGITS = 8


def answer(task: Solve, context: Context) -> "LogZResult":
    if context.model.is_normalised:
        return _evidence(context)
    lowering = context.once(under_plan)
    return LogZResult(lowering, log_partition(lowering, context.budget))


def _evidence(context: Context) -> "EvidenceResult":
    """For a model that declares a param with `~`."""
    if not context.model.priors:
        from pdecm.runtime.learning.likelihood.evidence import log_probability

        lowering = context.once(under_plan)
        return EvidenceResult(lowering, log_probability(lowering, context.budget))

    result = EvidenceResult(context.lowering, found := context.posterior().log_evidence())
    result.method = result.method if found.estimate else context.posterior().method()
    return result


def _rounded(bound: float, rounding: str) -> str:
    return f"{float(decimal.Context(_BOUND_DIGITS, rounding).create_decimal(bound)):,.12g}"


class LogZResult(Inferred):
    """`log_z` is the natural logarithm of the weight of all worlds that agree with the evidence.

    If it is an estimate, the truth is proved to lie between `lower` and `upper`, each of which may be None.
    """

    task = "logz"
    title = "Total weight"

    def __init__(self, lowering: Lowering, found: LogZ) -> None:
        super().__init__(lowering, found.estimate)
        self.method = found.method or self.method
        self.log_z = float(found.value)
        self.lower = found.lower
        self.upper = found.upper

    def fields(self) -> dict[str, Any]:
        bounds = {name: bound for name, bound in (("lower", self.lower), ("upper", self.upper)) if bound is not None}
        return {"log_z": self.log_z, **bounds, **self._estimate_fields()}

    def summary(self) -> dict[str, float | str]:
        return {"ln Z": self.log_z}

    def blocks(self) -> Iterator[Block]:
        yield from self._alarm()
        figure = in_words(self.log_z, self.stderr) if self.stderr else logarithm(self.log_z)
        yield Line(f"ln Z = {self.log_z + 0.0:,.12g}", "answer", f"Its natural logarithm, ln Z, is {figure}.")
        sides = (("at least", self.lower, ROUND_FLOOR), ("at most", self.upper, ROUND_CEILING))
        bounds = [f"{words} {_rounded(bound, outwards)}" for words, bound, outwards in sides if bound is not None]
        if bounds:
            yield Line(f"It is proved to be {' and '.join(bounds)}.", "note")
        yield from self._standing()


class EvidenceResult(LogZResult):
    """`log_z` is the natural logarithm of the probability of the evidence."""

    title = "Probability of the evidence"
