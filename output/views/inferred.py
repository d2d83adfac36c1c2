"""What `query`, `solve map` and `solve logz` share: the plan that they assume, and how an estimate owns up."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.queues import has_queue
from pdecm.output.blocks import Line, error_text
from pdecm.output.context import Context
from pdecm.output.estimates import cause_line, convergence_fields, not_converged
from pdecm.output.labels import Wording
from pdecm.output.result import Result
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.queries.posed import EXACT

if TYPE_CHECKING:
    from pdecm.runtime.decisions.solvers import Decision

_UNCONFIRMED = (
    "Unconfirmed: the method has an error of its own, which no standard error covers. "
    "It is mostly small where each individual has many weak ties, and large where ties are strong and loops short."
)


def under_plan(context: Context) -> Lowering:
    """The model, with its actions as `solve meu` decides them."""
    if not any(variable.kind == "action" for variable in context.model.variables):
        return context.lowering
    if has_queue(context.model):  # only for a query that no action bears on
        return context.lowering.with_first_values()
    from pdecm.output.views.meu import decision

    planned = following(decision(context))
    if context.model.priors:
        from pdecm.runtime.learning.predictive.plans import with_records

        return with_records(planned, context.lowering)
    return planned


def following(decision: "Decision") -> Lowering:
    from pdecm.compiler.interface import with_certain_values

    planned = decision.plan.lowering.under(decision.plan.assignment)
    return planned.with_model(with_certain_values(planned.model)) if planned.model.propagated else planned


class Inferred(Result):
    """`stderr` is None for an exact answer, and for an estimate that is not random."""

    _erring = "of the logarithm"  # what `stderr` is about

    def __init__(self, lowering: Lowering, estimate: Estimate | None, proved: str = "exact") -> None:
        self._estimate = estimate
        self.labels = lowering.model.labels
        self._is_planned = bool(lowering.given)
        self.status = "approximate" if estimate else proved
        self.method = estimate.method if estimate else EXACT
        self.stderr = estimate.stderr if estimate else None
        self.converged = estimate.converged if estimate else True
        self.modes = estimate.modes if estimate else 1

    def _estimate_fields(self) -> dict[str, Any]:
        if not (estimate := self._estimate):
            return {}
        span = estimate.cause.span
        return {
            **convergence_fields(estimate),
            "modes": estimate.modes,
            "cause": {"line": span.file_line if span else None, "message": estimate.cause.message},
        }

    def _alarm(self) -> Iterator[Line]:
        if self._estimate and not (self.converged or self._estimate.is_unconfirmed):
            yield self._warning(not_converged(f"this estimate may be far off ({self._estimate.report})."))
        if self.modes > 1:
            yield Line(f"SEVERAL MODES: {self.modes} were found, so this estimate may be far off.", "warning")

    def _standing(self) -> Iterator[Line]:
        plan = ", under the best plan" if self._is_planned else ""
        if not (estimate := self._estimate):
            yield Line(f"Exact{plan}.", "note")
            return
        error = "" if estimate.stderr is None else f"; standard error {self._erring} {error_text(estimate.stderr)}"
        yield self._warning(f"An estimate by {estimate.method}{plan}: {estimate.report}{error}.")
        if estimate.is_unconfirmed:
            yield Line(_UNCONFIRMED, "note")
        place = f"{estimate.cause.span.place}: " if estimate.cause.span else ""
        yield cause_line(estimate, self.labels, place)

    def _warning(self, text: str) -> Line:
        return Line(text, "warning", Wording(self.labels, on_page=True).message(text))
