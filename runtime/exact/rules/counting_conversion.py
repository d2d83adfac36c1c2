"""Counting conversion: a group's nodes that no sum-out can reach become one histogram over their joint values.

Alike individuals can trade places, so only how many take each value matters. Milch, Zettlemoyer, Kersting, Haimes and
Kaelbling (2008), "Lifted probabilistic inference with counting formulas".
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, Ints, find_rows, row_ids
from pdecm.compiler.ir.graph import Gather
from pdecm.compiler.ir.supports import is_sum, nearest, repeat
from pdecm.runtime.exact.buckets import KEEP, SUM
from pdecm.runtime.exact.convolution.factorials import log_factorials
from pdecm.runtime.exact.rules import histograms
from pdecm.runtime.exact.state import HistogramNode, Move, State
from pdecm.runtime.exact.transforms import DeferredWeights


def count_moves(state: State, nodes: Ints) -> Iterator[Move]:
    """For these nodes of one group, unless their joint values are too many."""
    if math.prod(state.sizes[nodes].tolist()) > histograms.MOST_TYPES:
        return
    types = histograms.possible_types(state, nodes)
    outer = state.roles[nodes] > state.roles[nodes].min()
    outer_types = types[row_ids(list(types[:, outer].T), len(types))[1]][:, outer]
    cells, outer_cells = (histograms.count_spreads(state.population(nodes[0]), len(t)) for t in (types, outer_types))
    is_open = any(state.histograms[node].nodes[0] in nodes for node in state.open_histograms)
    if outer.any() and len(outer_types) == len(types) and not is_open:  # the outer nodes decide the others
        yield Move(cells, partial(_count, state, nodes, types, int(state.roles[nodes].max()), None))
    else:
        yield Move(
            cells * outer_cells, partial(_count, state, nodes, types, int(state.roles[nodes].min()), outer_types)
        )


def _count(state: State, nodes: Ints, types: Ints, role: int, outer_types: Ints | None) -> None:
    state.tape.begin("counting conversion", state.names[nodes[0]], len(nodes))
    node = histograms.histogram_node(state, nodes, types, role)
    histogram = state.histograms[node]
    outer = nodes[state.roles[nodes] > role]
    coarser = {other for other in state.open_histograms if state.histograms[other].nodes[0] in nodes}
    state.open_histograms -= coarser
    classes = np.ones((len(types), 1), np.int64)
    if outer_types is not None and len(outer):
        same = [other for other in coarser if np.array_equal(state.histograms[other].nodes, outer)]
        top = same[0] if same else histograms.histogram_node(state, outer, outer_types, int(state.roles[outer].max()))
        coarser.add(top)
        classes = histograms.coarser_types(histogram, state.histograms[top])
    if role == SUM:
        ways = DeferredWeights([len(histogram.counts)], partial(_log_ways, histogram.counts, classes))
        state.add([state.single(state.tape.add(ways), [node])])
    implied = {}
    for other in sorted(coarser - {node}):
        state.tape.reserve(len(histogram.counts), 3 * histogram.counts.size)
        counts = histogram.counts @ histograms.coarser_types(histogram, state.histograms[other])
        implied[other] = find_rows(list(state.histograms[other].counts.T), list(counts.T))
    finish_count(state, node, implied)


def finish_count(state: State, node: int, implied: dict[int, Ints]) -> None:
    """Turn all that is on a new histogram's nodes into factors on it. `implied` has coarser histograms' values."""
    histogram = state.histograms[node]
    fixed = {other for other in implied if state.roles[other] > state.roles[node]}
    for place, term in enumerate(histogram.nodes.tolist()):
        if (gather := state.gather_of(term)) is not None:
            part = state.take_part(term)
            implied[part] = _part_values(gather, histogram, place)
            fixed |= {part} if state.roles[part] == KEEP else set()
    histograms.tally_rows(state, node, {**implied, node: np.arange(len(histogram.counts))})
    for other, outcomes in implied.items():
        if other in fixed:
            size = int(state.sizes[other])
            agree = DeferredWeights([size, len(outcomes)], partial(_indicator, outcomes, size))
            state.add([state.single(state.tape.add(agree), [other, node])])
        else:
            histograms.replace_node(state, other, node, outcomes)


def _log_ways(counts: Ints, classes: Ints) -> Floats:
    """Members trade places only within a class: among those whose values that are not summed are the same."""
    factorials = log_factorials(int(counts[0].sum()))
    wholes = factorials[counts @ classes].sum(1) if classes.shape[1] > 1 else factorials[-1]
    return np.asarray(wholes - sum(factorials[column] for column in counts.T))


def _indicator(outcomes: Ints, size: int) -> Floats:
    return np.where(np.arange(size)[:, None] == outcomes, 0.0, -np.inf)


def _part_values(gather: Gather, histogram: HistogramNode, place: int) -> Ints:
    counts = histogram.counts
    values = histogram.types[:, place]
    if is_sum(gather.op):
        support = repeat(gather.op, gather.values, gather.copies, gather.span)
        return nearest(support, counts @ gather.values[values])
    if gather.op == "max":
        return np.asarray(np.where(counts > 0, values, 0).max(1))
    return np.asarray(np.where(counts > 0, values, len(gather.values)).min(1))
