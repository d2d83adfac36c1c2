"""Whether each PRV's range holds its named distribution."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from pdecm.common import limits
from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.entries import entries
from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Term
from pdecm.compiler.ir.walk import has_total, table_cells
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.errors import collected, raise_all
from pdecm.compiler.verify.intervals import upper_bound
from pdecm.compiler.verify.lost_mass import Loss, ParentChances, largest, lost_term
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError

_MOST_LOST = 0.001  # on average
_MUCH_LOST = 0.05  # under one value of the parents
_FARTHEST = 10**15  # end of a range


def check_ranges(lowering: Lowering, probs: Iterable[Prob] | None = None) -> tuple[Diagnostic, ...]:
    """The warnings about these `prob`s, or else about all the model's. Raises the errors."""
    errors: list[Diagnostic] = []
    warnings: list[Diagnostic] = []
    for prob in lowering.model.probs if probs is None else probs:
        if any(isinstance(entry, Apply) and entry.op in FAMILIES for entry in entries(prob)):
            with collected(errors):
                warnings += _judged(lowering, prob)
    raise_all(errors)
    return tuple(warnings)


def _judged(lowering: Lowering, prob: Prob) -> Iterator[Diagnostic]:
    rows = lowering.rows(prob, prob.child, prob.value)
    rows = rows.take(lowering.pinned_by[lowering.variables.locate(prob.child, rows)] < 0)
    among = prob.child.variable.range
    low = among.low
    high = among.low + among.size - 1
    if not len(rows) or (ceiling := _ceiling(lowering, prob, lost_term(prob, low, high), rows)) <= _MOST_LOST:
        return

    def losing(loss: Loss) -> str:
        name = lowering.variables.name(int(lowering.variables.locate(prob.child, rows)[loss.row]))
        return f"{name} falls outside its range {low}..{high} with probability {loss.mass:.3g}"

    hint = "what lies outside goes to the nearer end; widen the range if that matters"
    try:
        parents = ParentChances(lowering, prob, rows)
    except LimitError:
        message = (
            f"{prob.child.variable.name} may fall outside its range {low}..{high} with probability up to "
            f"{ceiling:.3g}; its parents are too large to average over"
        )
        yield Diagnostic(message, prob.span, hint, "warning")
        return
    if (mean := parents.mean(low, high)).mass > _MOST_LOST:
        hint = f"at most {_MOST_LOST} may go to the ends; {_remedy(parents, low, high)}"
        raise ModelError.at(prob.span, losing(mean), hint, (prob.child.variable.span,))
    if (worst := parents.worst()).mass > _MUCH_LOST:
        yield Diagnostic(f"for one value of its parents, {losing(worst)}", prob.span, hint, "warning")


def _ceiling(lowering: Lowering, prob: Prob, lost: Term, rows: Rows) -> float:
    """No value of the parents loses more. It takes no inference, nor the tables of a total."""
    if has_total(lost) or len(rows) * table_cells(lost) > limits.FACTOR_CELLS:
        return float(np.nan_to_num(upper_bound(lowering, lost, rows), nan=1))
    return max(largest(probe.values[0], probe.rows).mass for probe in lowering.probes([lost], rows, prob.span))


def _remedy(parents: ParentChances, low: int, high: int) -> str:
    below = _least(lambda more: parents.mean(low - more, _FARTHEST).mass <= _MOST_LOST / 2)
    above = _least(lambda more: parents.mean(low - below, high + more).mass <= _MOST_LOST)
    return f"the range {low - below}..{high + above} would do" if max(below, above) < _FARTHEST else "no range would do"


def _least(is_enough: Callable[[int], bool]) -> int:
    """By doubling, and then by bisection."""
    short = -1
    enough = 0
    while not is_enough(enough):
        if enough >= _FARTHEST:
            return enough
        short = enough
        enough = 2 * enough + 1
    while enough - short > 1:
        middle = (short + enough) // 2
        if is_enough(middle):
            enough = middle
        else:
            short = middle
    return enough
