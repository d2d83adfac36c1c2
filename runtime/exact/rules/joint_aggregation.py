"""Joint aggregation: several extremes, or sums that are cut off, whose terms depend on each other combine as one.

An individual's terms become one node over their joint values, which is then aggregated by squaring, as in lifted
aggregation. Joint nodes are from Apsel and Brafman (2011), "Extended lifted inference with joint formulas".
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from pdecm.common.arrays import Ints, distinct
from pdecm.compiler.ir.graph import Gather
from pdecm.compiler.ir.supports import Merge, by_squaring, is_sum, nearest, repeat, ufunc
from pdecm.runtime.exact.buckets import without_repeats
from pdecm.runtime.exact.convolution.partial_sums import combined
from pdecm.runtime.exact.rules import histograms
from pdecm.runtime.exact.rules.representatives import local_bucket, renamed_around
from pdecm.runtime.exact.state import Move, State
from pdecm.runtime.exact.tape import LazyTable
from pdecm.runtime.exact.transforms import Scatter, Take

_MOST_JOINT_VALUES = 256  # of one individual's terms, and of the totals that some individuals can reach
_MOST_JOINT_CELLS = 100_000  # of the totals' table


def joint_moves(state: State, nodes: Ints) -> Iterator[Move]:
    """For these nodes of one group, if all are terms of such aggregates."""
    gathers = [gather for term in nodes.tolist() if (gather := state.gather_of(term)) and gather.op != "add"]
    if (
        len(gathers) < len(nodes)
        or np.ptp(state.roles[nodes])
        or math.prod(state.sizes[nodes].tolist()) > _MOST_JOINT_VALUES
    ):
        return
    for block in (block for term in nodes.tolist() for block in state.rows_on(term)):
        if (state.depth(block) > 1).any() or (state.roles[block.nodes] < state.roles[nodes[0]]).any():
            return
    if any(state.histograms[node].nodes[0] in nodes for node in state.open_histograms):
        return
    totals = _JointTotals(gathers)
    types = np.indices(state.sizes[nodes].tolist()).reshape(len(nodes), -1).T
    if is_cut := any(is_sum(gather.op) for gather in gathers):
        types = histograms.possible_types(state, nodes)
    if math.prod(totals.sizes) <= _MOST_JOINT_CELLS and (reached := totals.reached(types)) is not None:
        cells = len(reached) ** 2 * gathers[0].copies.bit_length() if is_cut else 0
        yield Move(cells, partial(_aggregate, state, nodes, totals, types, reached))


class _JointTotals:
    """A joint value of the totals is known by its cell in their table."""

    def __init__(self, gathers: list[Gather]) -> None:
        self.gathers = gathers
        self._supports = [repeat(gather.op, gather.values, gather.copies, gather.span) for gather in gathers]
        self.sizes = [len(support) for support in self._supports]

    def of_one(self, types: Ints) -> Ints:
        """Of an individual whose terms have these values, [type, term]."""
        columns = zip(self.gathers, self._supports, types.T, strict=True)
        return np.asarray(np.ravel_multi_index([nearest(own, g.values[at]) for g, own, at in columns], self.sizes))

    def combined(self, left: Ints, right: Ints) -> Ints:
        """[left, right]."""
        sides = np.unravel_index(left, self.sizes), np.unravel_index(right, self.sizes)
        columns = zip(self.gathers, self._supports, *sides, strict=True)
        places = [nearest(own, ufunc(g.op).outer(own[a], own[b])) for g, own, a, b in columns]
        return np.asarray(np.ravel_multi_index(places, self.sizes))

    def reached(self, types: Ints) -> Ints | None:
        """By any number of such individuals; None if they are too many."""
        found = distinct(self.of_one(types))
        while len(found) <= _MOST_JOINT_VALUES:
            more = distinct(np.append(found, self.combined(found, found)))
            if len(more) == len(found):
                return found
            found = more
        return None


def _aggregate(state: State, terms: Ints, totals: _JointTotals, types: Ints, reached: Ints) -> None:
    tape = state.tape
    tape.begin("joint aggregation", state.names[terms[0]], len(terms))
    blocks = renamed_around(state, state.remove(state.mask([terms])), state.mask([terms]))
    bucket, context, _ = local_bucket(state, blocks, terms, np.zeros((len(terms), state.width), np.int64), len(terms))
    product = bucket.product(tape, [*range(len(terms), len(bucket.sizes)), *range(len(terms))])
    how = state.reduce(terms[0])
    every = np.arange(len(reached))
    merge = Merge(every.astype(np.float64), every, every, np.searchsorted(reached, totals.combined(reached, reached)))
    by_type = tape.add(Take(product, len(context), np.ravel_multi_index(tuple(types.T), state.sizes[terms])))
    one: LazyTable = tape.add(Scatter(by_type, np.searchsorted(reached, totals.of_one(types)), len(reached), how))
    result = by_squaring(one, totals.gathers[0].copies, lambda left, right: combined(tape, left, right, merge, how))
    parts = [state.take_part(term) for term in terms.tolist()]
    cells = math.prod(totals.sizes)
    spread = tape.add(Scatter(result, reached, cells, how))
    table = tape.add(Take(spread, len(context), np.arange(cells).reshape(totals.sizes)))
    state.add(without_repeats(tape, state.single(table, [*context, *parts])))
