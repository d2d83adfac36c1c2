"""How a result that is not exact owns up, in text and in JSON."""

from collections.abc import Iterator
from typing import Any

from pdecm.output.blocks import Line
from pdecm.runtime.exact.answers import Estimate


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


def estimate_lines(estimate: Estimate) -> Iterator[Line]:
    yield Line(f"{doubt_of(estimate)}An estimate by {estimate.method}: {estimate.report}.", "warning")
    yield Line(f"Why it is not exact: {estimate.cause.message}.", "note")
