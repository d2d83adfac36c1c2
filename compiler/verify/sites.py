"""The costs and places that one `sites` line gives, and their errors."""

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.common.globe import LONLAT_HINT, off_the_globe
from pdecm.compiler.ir.model import Sites
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.lowered_model import Lowering
from pdecm.grammar.diagnostics import ModelError


def site_facts(lowering: Lowering, sites: Sites) -> tuple[Rows, Floats]:
    """The groundings, and the [cost, x, y] of each: NaN for what the line does not say."""
    terms = {column: term for column, term in enumerate((sites.cost, *(sites.at or ()))) if term is not None}
    rows = lowering.rows(sites, sites.target, *terms.values())
    facts = np.full((len(rows), 3), np.nan)
    for column, term in terms.items():
        facts[:, column] = lowering.grounder.evaluate(term, rows)
    costs, xs, ys = facts.T
    for row in np.flatnonzero(costs < 0)[:1]:
        which = lowering.grounder.scope(rows).describe(int(row))
        raise ModelError.at(sites.span, f"a site's cost is {costs[row]:.12g}{which}", "it must be 0 or more")
    for row in np.flatnonzero(sites.is_on_globe & off_the_globe(xs, ys))[:1]:
        which = lowering.grounder.scope(rows).describe(int(row))
        message = f"a site is off the globe, at ({xs[row]:.12g}, {ys[row]:.12g}){which}"
        raise ModelError.at(sites.span, message, LONLAT_HINT)
    if sites.at_least and sites.at_least > (count := rows.counts.sum()):
        message = f"this asks for at least {sites.at_least:,} visits, but names {count:,.0f} sites"
        raise ModelError.at(sites.span, message, "lower the quota, or widen the `where`")
    return rows, facts
