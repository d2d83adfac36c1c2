"""A plan whose utility has a `cvar` of amounts that are too fine for it to be exact. Its worth is bracketed."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.decisions.task import Found
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.search.tails.rounding import rounded
from pdecm.runtime.terms.sums import TOO_MANY_VALUES


def bracketed(found: Found, doing_nothing: float | None) -> Found:
    assert found.on_terms is not None
    lowered = found.on_terms.lowered
    ends = []
    for is_against in True, False:
        coarse = rounded(lowered.terms, is_against)
        assert coarse is not None
        ends.append(coarse.utilities.at(coarse.columns(found.on_terms.solution.counts)))
    if not (doubt := abs(float(ends[1].sum() - ends[0].sum())) / 2):
        return found
    names = (utility.name for utility in lowered.lowering.model.utilities)
    report = "the true value is surely within that distance"
    return replace(
        found,
        by_utility=dict(zip(names, ((ends[0] + ends[1]) / 2).tolist(), strict=True)),
        estimate=Estimate("rounding the amounts up and down", True, report, doubt, Diagnostic(TOO_MANY_VALUES)),
        doing_nothing=-np.inf if doing_nothing is None else doing_nothing,
    )
