"""Whether a query's sum takes too many values to list, told from its terms alone."""

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering, as_maximum, shared_parts
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.slots import ways
from pdecm.compiler.ir.terms import Aggregate
from pdecm.compiler.ir.thresholds import EVERY_VALUE, Thresholds, Window, key_of
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.approximate.sums.summands import terms_of
from pdecm.runtime.approximate.world_evaluation import inputs
from pdecm.runtime.exact.marginals import query_terms, singled_out
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

_ENOUGH = 1000  # gaps, to find a step from


def too_fine(lowering: Lowering, query: Query) -> Refusal | None:
    """Listing them would take long to fail, or minutes to succeed, where an estimate takes a moment."""
    lowering = lowering.split_for([query])
    terms = query_terms(lowering, query)
    rows = lowering.rows(query, *terms)
    first = Rows({logvar: at[:1] for logvar, at in rows.positions.items()}, np.ones(min(len(rows), 1)))
    lowering = singled_out(lowering, first)
    windows = Thresholds(terms, lambda term: np.nan).windows
    for each in (each for term in terms for each in inputs(term)):
        if (
            not isinstance(each, Aggregate) or each.function != "sum" or shared_parts(each) or as_maximum(each)
        ):  # few values
            continue
        if _is_too_fine(lowering, each, first, windows.get(key_of(each), EVERY_VALUE)):
            message = f"this sum takes too many different values to list (the limit is {limits.SUM_VALUES:,})"
            return Refusal(Diagnostic(message, query.span, "round its terms to coarser amounts"))
    return None


def _is_too_fine(lowering: Lowering, aggregate: Aggregate, row: Rows, window: Window) -> bool:
    """Its values are no more than the worlds, nor its terms' histograms, nor the steps from its least to its most."""
    most = np.log(limits.SUM_VALUES)
    nodes = lowering.variables.nodes
    hidden = np.flatnonzero(lowering.known < 0)
    if ways(nodes.plates[hidden], nodes.group_sizes) @ np.log(nodes.sizes[hidden]) <= most:
        return False
    least = 0.0
    reach = 0.0
    histograms = 0.0
    gaps = [np.zeros(0)]
    summands = attempt(lambda: list(terms_of(lowering, [aggregate], row)))
    if isinstance(summands, Refusal):  # the exact engine has its own ways with inner aggregates
        return False
    for terms in summands:
        values = np.ascontiguousarray(terms.values[0].reshape(len(terms.counts), -1).T)
        own = values - values.min(0)
        gaps.append(own[own > 1e-12 * np.abs(values).max()])
        least += float(terms.counts @ values.min(0))
        reach += float(terms.counts @ own.max(0))
        others = np.arange(1, len(values))[:, None]  # n terms of c values have (n + c - 1 choose c - 1)
        histograms += float((np.log1p(terms.counts / others) * own.any(0)).sum())
    if histograms <= most or not len(every := np.concatenate(gaps)):
        return False
    reach = min(reach, window.high - least, least + reach - window.low)  # where it is cut off
    step = _common_step(every)
    is_count = every.max() <= 1.5 * step
    return not is_count and reach > step * limits.SUM_VALUES


def _common_step(gaps: Floats) -> float:
    """By Euclid's algorithm, forgiving rounding. It is tiny where there is none."""
    step = float(gaps.min())
    slack = 1e-10 * gaps.max()
    while len(gaps := (rests := np.abs(gaps - step * np.round(gaps / step)))[rests > slack]):
        step, gaps = float(gaps.min()), np.append(gaps[:_ENOUGH], step)
    return step
