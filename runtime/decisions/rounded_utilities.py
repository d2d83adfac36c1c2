"""A plan whose utility has a `cvar` or a tail of amounts that are too fine to be exact. Its worth is bracketed."""

from __future__ import annotations

from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.decisions.task import OnTerms
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.search.tails.rounding import rounded
from pdecm.runtime.terms.sums import TOO_MANY_VALUES


def bracketed(found: OnTerms) -> tuple[dict[str, float], Estimate | None]:
    lowered = found.lowered
    ends = []
    for is_against in True, False:
        coarse = rounded(lowered.terms, is_against)
        assert coarse is not None
        ends.append(coarse.utilities.at(coarse.columns(found.solution.counts)))
    doubt = abs(float(ends[1].sum() - ends[0].sum())) / 2
    names = (utility.name for utility in lowered.lowering.model.utilities)
    report = "the true value is surely within that distance"
    estimate = Estimate("rounding the amounts up and down", True, report, doubt, Diagnostic(TOO_MANY_VALUES))
    return dict(zip(names, ((ends[0] + ends[1]) / 2).tolist(), strict=True)), estimate if doubt else None
