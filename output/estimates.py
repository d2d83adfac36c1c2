"""How a result that is not exact owns up, in text and in JSON."""

from collections.abc import Iterator
from typing import Any

from pdecm.compiler.ir.model import Labels, Model
from pdecm.output.blocks import Gloss, Line
from pdecm.output.labels import Wording
from pdecm.runtime.exact.answers import Estimate

ERROR_GLOSS = Gloss(
    "A standard error, written after ±, says how far an estimate may be from the exact figure: "
    "19 times in 20 it is less than two standard errors away."
)
_NO_LABELS = Labels()


def not_converged(why: str) -> str:
    return f"NOT CONVERGED: {why}"


def doubt_of(estimate: Estimate) -> str:
    """A sentence to go before its description, if it needs one."""
    return "" if estimate.converged else "NOT CONVERGED, and may be far off. "


def convergence_fields(estimate: Estimate) -> dict[str, Any]:
    error = {} if estimate.stderr is None else {"stderr": estimate.stderr}
    doubt = {"unconfirmed": True} if estimate.is_unconfirmed else {}
    return {"converged": estimate.converged, **doubt, "convergence": estimate.report, **error}


def estimate_fields(estimate: Estimate | None) -> dict[str, Any]:
    """For a plan, whose `method` is that of its search."""
    return {"estimated_by": estimate.method, **convergence_fields(estimate)} if estimate else {}


def estimate_lines(estimate: Estimate, model: Model | Labels = _NO_LABELS) -> Iterator[Line]:
    text = f"{doubt_of(estimate)}An estimate by {estimate.method}: {estimate.report}."
    yield Line(text, "warning", Wording(model, on_page=True).message(text))
    yield cause_line(estimate, model)


def cause_line(estimate: Estimate, model: Model | Labels, place: str = "") -> Line:
    cause = estimate.cause.message
    on_page = Wording(model, on_page=True).message(cause)
    return Line(f"Why it is not exact: {place}{cause}.", "note", f"Why it is not exact: {on_page}.")
