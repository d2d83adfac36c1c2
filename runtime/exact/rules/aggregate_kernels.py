"""Aggregate kernels: a total whose terms are independent only once other nodes of their individuals are known.

Given a histogram of those nodes, the terms of each type are alike, so the kernel P(total | histogram) is a convolution
of lifted aggregations. It combines those with counting conversion, whose modules give the sources.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from pdecm.common.arrays import Ints, distinct, find_rows
from pdecm.compiler.ir.graph import Gather
from pdecm.compiler.ir.slots import own_ranks
from pdecm.compiler.ir.supports import is_sum
from pdecm.runtime.exact.buckets import SUM, TableRows, without_repeats
from pdecm.runtime.exact.convolution.partial_sums import mixed
from pdecm.runtime.exact.rules import histograms
from pdecm.runtime.exact.rules.representatives import local_bucket, renamed_around
from pdecm.runtime.exact.state import Move, State
from pdecm.runtime.exact.transforms import Take


def kernel_moves(state: State, companions: Ints) -> Iterator[Move]:
    """For each term that allows it: its part given a histogram of the nodes that it depends on."""
    for gather in state.gathers:
        if is_sum(gather.op) and len(gather.values) > 2:
            continue
        for term, part in zip(gather.terms.tolist(), gather.parts.tolist(), strict=True):
            if (nodes := _conditions(state, term, part, companions)) is not None:
                types = histograms.possible_types(state, nodes)
                cells = histograms.count_spreads(state.population(nodes[0]), len(types)) * int(state.sizes[part])
                yield Move(cells, partial(_kernel, state, gather, term, nodes, types))


def _inner_slot(state: State, term: int, part: int) -> tuple[int, int]:
    """The group and rank of the one slot that a term has and its part lacks."""
    plates = state.plates[term].tolist()
    outer = state.plates[part].tolist()
    group = next(plate for plate in plates if plate >= 0 and plates.count(plate) > outer.count(plate))
    return group, outer.count(group)


def _conditions(state: State, term: int, part: int, companions: Ints) -> Ints | None:
    if state.roles[term] != SUM or state.depths[term] != state.depths[part] + 1:
        return None
    group, rank = _inner_slot(state, term, part)
    found = [np.zeros(0, np.int64)]
    for block in renamed_around(state, state.rows_on(term), state.mask([np.array([term])])):
        if rank > 1 or (state.depth(block) != state.depths[term]).any() or ((block.nodes == term).sum(1) > 1).any():
            return None
        inside = ((state.plates[block.nodes] == group) & (block.ranks == rank)).any(2) & (block.nodes != term)
        found.append(block.nodes[inside])
    nodes = distinct(np.concatenate(found))
    if not len(nodes) or (state.depths[nodes] != 1).any() or np.ptp(state.roles[nodes]):
        return None
    if state.roles[nodes[0]] != SUM:  # such a group has one histogram, which its reader decodes
        together = state.mask([companions[nodes]])[companions]
        nodes = np.flatnonzero(together & (state.roles == state.roles[nodes[0]]))
    for other in (state.histograms[node].nodes for node in state.open_histograms):
        if state.mask([other])[nodes].all():
            nodes = other
        elif state.mask([other])[nodes].any() and state.roles[nodes[0]] != SUM:
            return None
    waiting = state.mask([link.nodes for link in state.links] + [n for g in state.gathers for n in (g.terms, g.parts)])
    return None if waiting[nodes].any() or math.prod(state.sizes[nodes].tolist()) > histograms.MOST_TYPES else nodes


def _kernel(state: State, gather: Gather, term: int, nodes: Ints, types: Ints) -> None:
    """The terms of each type are alike, and the types' results combine. The histogram is tied to its nodes later."""
    tape = state.tape
    part = state.take_part(term)
    tape.begin("aggregate kernel", state.names[nodes[0]], len(nodes))
    node = histograms.histogram_node(state, nodes, types, int(state.roles[nodes[0]]))
    state.open_histograms.add(node)
    counts = state.histograms[node].counts
    rank = _inner_slot(state, term, part)[1]
    is_term = state.mask([np.array([term])])
    blocks = renamed_around(state, state.remove(is_term), is_term)
    # Where the part's own individual is in the group, the terms are those of all the others.
    others, own = (histograms.all_spreads(state, gather.copies, len(types)), nodes) if rank else (counts, nodes[:0])
    anchors = np.concatenate([[term], nodes, own])
    ranks = np.zeros((len(anchors), state.width), np.int64)
    ranks[0] = own_ranks(state.plates[term])
    ranks[1 : 1 + len(nodes), 0] = rank
    bucket, context_nodes, context_ranks = local_bucket(state, blocks, anchors, ranks, 1)
    outside = [*range(len(anchors), len(bucket.sizes)), *range(1 + len(nodes), len(anchors))]
    product = bucket.product(tape, [*outside, *range(1, 1 + len(nodes)), 0])
    size = int(state.sizes[part])
    width = len(gather.values)
    cells = np.ravel_multi_index(tuple(types.T), state.sizes[nodes]) * width
    table = mixed(tape, [tape.add(Take(product, len(outside), c + np.arange(width))) for c in cells], others, gather)
    if rank:
        tape.reserve(scratch=math.prod(state.sizes[nodes].tolist()) * len(counts) * (3 * len(types) + size))
        grid = np.indices(state.sizes[nodes].tolist()).reshape(len(nodes), -1)
        rest = counts - (find_rows(list(types.T), list(grid))[:, None, None] == np.arange(len(types)))
        # No individual has a type that the histogram lacks, so those cells may hold anything.
        rows = find_rows(list(others.T), list(rest.reshape(-1, len(types)).T)).clip(min=0).reshape(rest.shape[:2])
        index = (np.arange(grid.shape[1])[:, None] * len(others) + rows)[..., None] * size + np.arange(size)
        table = tape.add(Take(table, len(context_nodes), index.reshape(*state.sizes[nodes], len(counts), size)))
    all_nodes = np.concatenate([context_nodes, own, [node, part]])
    plain = np.zeros((len(own) + 1, state.width), np.int64)
    all_ranks = np.concatenate([context_ranks, plain, own_ranks(state.plates[[part]])])
    state.add(without_repeats(tape, TableRows.of(table, all_nodes[None], all_ranks[None])))
