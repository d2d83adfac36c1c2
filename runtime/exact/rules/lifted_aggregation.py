"""Lifted aggregation: the total of n terms that are alike, and independent given the rest, from one term's table.

A count is binomial. Any other aggregate takes log n steps, by squaring. Kisyński and Poole (2009), "Lifted aggregation
in directed first-order probabilistic models".
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Mask, split_rows
from pdecm.compiler.ir.graph import Gather
from pdecm.compiler.ir.slots import flat, own_ranks
from pdecm.compiler.ir.supports import is_sum
from pdecm.runtime.exact.buckets import KEEP, MAX, SUM, TableRows, buckets, multiplied, without_repeats
from pdecm.runtime.exact.convolution.partial_sums import gathered
from pdecm.runtime.exact.rules.representatives import Representatives, renamed, renamed_around
from pdecm.runtime.exact.state import State


def gather_terms(state: State, depth: int) -> None:
    """Replace each term on `depth` plates by its part of the total, once its copies are independent given the rest."""
    due = [gather for gather in state.gathers if (state.depths[gather.terms] == depth).any()]
    if not due:
        return
    part_of = np.full(len(state.sizes), -1)
    for gather in due:
        part_of[gather.terms] = np.where(state.depths[gather.terms] == depth, gather.parts, -1)
    counts = (gather for gather in due if is_sum(gather.op) and len(gather.values) == 2)
    is_long_count = state.mask(g.terms for g in counts if int(state.sizes[g.parts[0]]) ** 2 > g.copies)
    is_paired = state.mask(gather.terms for gather in due if gather.is_paired)
    ready = (
        (part_of >= 0)
        & (state.roles != KEEP)
        & ~state.mask(state.histograms[node].nodes for node in state.open_histograms)
    )
    for block in state.blocks:
        for axis in np.flatnonzero((part_of[block.nodes] >= 0).any(0)):
            rows = renamed(state, block.take(part_of[block.nodes[:, axis]] >= 0), int(axis))
            terms = rows.nodes[:, axis]
            others = np.delete(rows.nodes, axis, 1)
            is_mirror = (others == terms[:, None]) & is_paired[terms, None]
            plates = flat(np.where(is_mirror[..., None], -1, state.plates[others]))
            ranks = flat(np.delete(rows.ranks, axis, 1))
            outer_slots = (plates[:, :, None] == state.plates[part_of[terms]][:, None, :]).sum(2)
            tied = ((plates >= 0) & (ranks >= outer_slots)).any(1)
            # Counting reads a row at its own total alone, where a power would form every pair of totals.
            tied |= (others == part_of[terms, None]).any(1) & is_long_count[terms] & (depth == 1)
            ready[terms[tied | ((state.roles[terms] == MAX) & (state.roles[others] == SUM).any(1))]] = False
    for gather in due:
        state.gathers.remove(gather)
        if (now := ready[gather.terms]).any():
            _gather(state, replace(gather, terms=gather.terms[now], parts=gather.parts[now]))
        if not now.all():
            state.gathers.append(replace(gather, terms=gather.terms[~now], parts=gather.parts[~now]))


def _gather(state: State, gather: Gather) -> None:
    state.tape.begin("lifted aggregation", state.names[gather.parts[0]], len(gather.parts))
    is_term = state.mask([gather.terms])
    blocks = renamed_around(state, state.remove(is_term), is_term)
    if gather.is_paired:
        blocks = [folded for block in blocks for folded in _folded(state, block, is_term)]
    plates = state.plates[gather.terms]
    rows = [(block.nodes, block.ranks, state.scope(block)) for block in blocks]
    local = Representatives(state, [*rows, (gather.terms[:, None], own_ranks(plates)[:, None], plates)])
    for alike in split_rows([state.roles[gather.terms]], len(gather.terms)):
        found, _ = buckets(local.blocks(blocks), local.ids[-1][alike], 1, state.sizes[local.nodes])
        for bucket in found:
            term_last = bucket.product(state.tape, [*range(1, len(bucket.sizes)), 0])
            table = gathered(state.tape, term_last, gather, state.reduce(gather.terms[alike[0]]))
            context = bucket.nodes[:, 1:]
            parts = gather.parts[alike][bucket.members]
            ranks = np.concatenate([local.ranks[context], own_ranks(state.plates[parts])[:, None]], axis=1)
            state.add(
                without_repeats(state.tape, TableRows.of(table, np.column_stack([local.nodes[context], parts]), ranks))
            )


def _folded(state: State, block: TableRows, is_term: Mask) -> Iterator[TableRows]:
    """Rows on ordered pairs, as rows on unordered ones: both of a pair's terms are one, and it has each row twice."""
    ranks = np.where(is_term[block.nodes, None], own_ranks(state.plates[block.nodes]), block.ranks)
    for rows in without_repeats(state.tape, TableRows(block.table, block.rows, block.nodes, ranks)):
        yield multiplied(state.tape, [rows], np.full(len(rows.rows), 2.0))
