"""A `require` that only inference can judge, as tables of the plans that it forbids.

Each grounding gets a switch: a made-up action, on which the chance of its failure is hung. So one run of the engine
judges all the groundings, and each result can still be told from the others.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask, split_rows
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION, Factor, Graph
from pdecm.compiler.ir.model import Require
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.slots import scope_of, widen
from pdecm.compiler.ir.walk import has_measure, has_total
from pdecm.runtime.decisions.expectations import action_tables
from pdecm.runtime.decisions.payoffs import UtilityTable
from pdecm.runtime.planner.shattering import NeedsGrounding
from pdecm.runtime.terms.risks import RISK_ROUNDING, allowed_failure

_FEW = 8  # groundings whose switches may all end up in one table


def forbidden_by(lowering: Lowering, require: Require, work: float, at_once: float = np.inf) -> Iterator[UtilityTable]:
    if has_measure(require.condition):
        from pdecm.runtime.decisions.measured_plans import measured_table

        yield measured_table(lowering, require, at_once)
        return
    rows = lowering.rows(require, require.condition)
    allowed = allowed_failure(lowering, require, rows)
    # A far tail of a total is too small for a float, but not for its logarithm.
    by_weight = has_total(require.condition) and not allowed.any() and bool(rows.counts.sum() <= _FEW)
    graph = _with_switches(lowering, require, rows, by_weight)
    first = len(graph.nodes.sizes) - len(rows)
    plates = graph.nodes.plates
    for table in action_tables(graph, require.span, work, at_once):
        for histogram in table.histograms:
            if np.any(switches := histogram.nodes >= first):
                raise NeedsGrounding(lowering, plates[histogram.nodes[switches], 0])
        for alike in split_rows(list((table.nodes >= first).T), len(table.nodes)):
            is_switch = table.nodes[alike[0]] >= first
            own = UtilityTable(table.values[alike], table.nodes[alike], table.ranks[alike], table.histograms)
            for axis in np.flatnonzero(is_switch).tolist():
                limit = allowed[own.nodes[:, axis] - first]
                if limit.any() or by_weight:
                    _check_alone(lowering, plates, own, axis)
                failure = _failure(own, is_switch, axis, by_weight)
                limit = limit.reshape(-1, *[1] * (failure.ndim - 1))
                values = np.where(failure > limit + RISK_ROUNDING * (limit > 0), -np.inf, 0.0)
                yield UtilityTable(values, own.nodes[:, ~is_switch], own.ranks[:, ~is_switch], own.histograms)


def _with_switches(lowering: Lowering, require: Require, rows: Rows, by_weight: bool) -> Graph:
    """The switches are its last nodes. One that is on pays 1 for a failure or, by weight, makes a failure sure."""
    plates, ranks = lowering.variables.row_slots(rows)
    probes = list(lowering.probes([require.condition], rows, require.span))
    graph = lowering.graph()
    table = graph.nodes
    width = max(graph.nodes.plates.shape[1], plates.shape[1])
    factors = [replace(factor, ranks=widen(factor.ranks, width)) for factor in graph.factors]
    for probe in probes:
        fails = probe.values[0] == 0
        factor = probe.factor
        on = np.where(fails, 0, -np.inf) if by_weight else fails.astype(np.float64)
        nodes = np.column_stack([factor.nodes, len(table.sizes) + probe.rows])
        slots = np.concatenate([widen(factor.ranks, width), widen(ranks[probe.rows], width)[:, None]], axis=1)
        values = np.stack([np.zeros(on.shape), on], axis=-1)
        factors.append(Factor("potential" if by_weight else "utility", values, nodes, slots, require.span))
    table = replace(
        table,
        sizes=np.append(table.sizes, np.full(len(rows), 2)),
        kinds=np.append(table.kinds, np.full(len(rows), ACTION)),
        plates=np.vstack([widen(table.plates, width, -1), widen(plates, width, -1)]),
    )
    return replace(graph, nodes=table, factors=tuple(factors))


def _check_alone(lowering: Lowering, plates: Ints, table: UtilityTable, axis: int) -> None:
    """A row must hold all of one grounding's chance to fail, not a term of a sum over other individuals."""
    if table.ranks.size:
        scope = scope_of(plates[table.nodes], table.ranks)
        wider = ((scope >= 0).sum(1) > (plates[table.nodes[:, axis]] >= 0).sum(1)) | table.ranks.any(axis=(1, 2))
        if wider.any():
            raise NeedsGrounding(lowering, scope[wider][scope[wider] >= 0])


def _failure(table: UtilityTable, is_switch: Mask, axis: int, by_weight: bool) -> Floats:
    """The chance of failure with this switch alone on; by weight, 1 if it is possible at all."""
    index = (int(other == axis) if switch else slice(None) for other, switch in enumerate(is_switch))
    values = table.values[(slice(None), *index)]
    return (values > -np.inf).astype(np.float64) if by_weight else values
