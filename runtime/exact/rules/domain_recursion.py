"""Domain recursion: counts for each individual over pairs that two individuals share, such as a graph's degrees.

The individuals arrive one at a time, and each meets all who came before. All that matters of those is the histogram
of their classes: a type, and the results so far of their own aggregates. Van den Broeck (2011), "On the completeness of
first-order knowledge compilation for lifted probabilistic inference".
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids
from pdecm.compiler.ir.graph import Gather
from pdecm.compiler.ir.supports import is_sum, ufunc
from pdecm.runtime.exact.buckets import KEEP, SUM, TableRows
from pdecm.runtime.exact.contraction import Operand, Product
from pdecm.runtime.exact.convolution.factorials import log_factorials
from pdecm.runtime.exact.rules import histograms
from pdecm.runtime.exact.rules.counting_conversion import finish_count
from pdecm.runtime.exact.rules.representatives import images, local_bucket
from pdecm.runtime.exact.state import HistogramNode, State
from pdecm.runtime.exact.tape import Given, LazyTable, Tape
from pdecm.runtime.exact.transforms import Scatter, Take, Tally
from pdecm.runtime.planner.budget import budget_in_force

_MOST_CLASSES = 24
_TALLY_CELLS = 1 / 4  # a tally has 16 bits
_WAY_CELLS = 12  # that are held for each way to arrive, beside its tallies
_LAYER_CELLS = 2_000  # that take as long as the bookkeeping of one arrival


class _Rules(Struct, frozen=True, eq=False):
    """`after[result, value]` is an individual's result after its terms take one more value; -1 is impossible."""

    types: int
    start: int
    after: Ints
    allowed: Mask  # [new type, old type, value for the new, value for the old]


class _Layer(Struct, frozen=True, eq=False):
    """The ways for one individual to arrive."""

    sources: Ints
    targets: Ints
    meetings: Ints  # [way, cell of `allowed` that is true]: how many pairs fall there
    log_ways: Floats


def recurse_on_domain(state: State, stuck: Mask) -> bool:
    """Apply the rule to a group whose stuck pairs are all terms of its own members' aggregates; False if none is."""
    pairs = np.flatnonzero(stuck & (state.depths > 1))
    if not len(pairs) or state.open_histograms:
        return False
    group = int(state.plates[pairs[0], 0])
    on_group = stuck & (state.plates == group).any(1)
    terms = np.flatnonzero(on_group & (state.depths > 1))
    gathers = [gather for term in terms.tolist() if (gather := state.gather_of(term))]
    if len(gathers) < len(terms) or (state.depths[terms] != 2).any() or (state.plates[terms, :2] != group).any():
        return False
    parts = np.array([gather.parts[gather.terms == term][0] for gather, term in zip(gathers, terms, strict=True)])
    others = np.flatnonzero(on_group & (state.depths == 1) & ~state.mask([parts]))
    nodes = np.concatenate([others, parts])
    rows = [block for term in terms.tolist() for block in state.rows_on(term)]
    roles = state.roles[np.concatenate([nodes, terms])]
    if (
        (state.depths[parts] != 1).any()
        or np.ptp(roles)
        or roles[0] == KEEP
        or any(is_sum(gather.op) and len(gather.values) > 2 for gather in gathers)
        or any((state.depth(block) > 2).any() or state.mask([parts])[block.nodes].any() for block in rows)
        or state.mask([link.nodes for link in state.links])[nodes].any()
        or math.prod(state.sizes[others].tolist()) > _MOST_CLASSES
    ):
        return False
    types = histograms.possible_types(state, others) if len(others) else np.zeros((1, 0), np.int64)
    caps = [
        _cap(state, part) if is_sum(g.op) else (len(g.values) - 1, False)
        for g, part in zip(gathers, parts, strict=True)
    ]
    if len(types) * math.prod(cap + 1 for cap, _ in caps) > _MOST_CLASSES:
        return False

    state.tape.begin("domain recursion", state.names[terms[0]], len(terms))
    saved = state.blocks
    meeting, context = _meeting(state, terms, others, types)
    weight = state.tape.peek(meeting)
    results = np.indices([cap + 1 for cap, _ in caps]).reshape(len(caps), -1)
    allowed = np.ones(meeting.shape[-4:], bool)
    if weight is not None:
        allowed &= (weight > -np.inf).reshape(-1, *allowed.shape).any(0)
    rules = _Rules(len(types), *_transitions(gathers, caps, results), allowed)
    if (found := _layers(state.tape, rules, state.population(int(terms[0])))) is None:
        state.blocks = saved
        return False
    layers, counts = found
    classes = np.column_stack([np.repeat(types, results.shape[1], 0), np.tile(results.T, (len(types), 1))])
    node = histograms.add_histogram(state, HistogramNode(nodes, classes, counts), int(roles[0]))
    cells = state.tape.add(Take(meeting, len(context), np.flatnonzero(allowed)))
    state.add([state.single(_weights(state, cells, layers, int(roles[0])), [*context, node])])
    for term in terms.tolist():
        state.take_part(term)
    finish_count(state, node, {})
    return True


def _cap(state: State, part: int) -> tuple[int, bool]:
    """The highest count worth telling apart, and whether higher ones are impossible, or else the same as it."""
    size = int(state.sizes[part])
    possible = np.ones(size, bool)
    matters = np.zeros(size, bool)
    for block in state.rows_on(part):
        weight = state.tape.peek(block.table)
        matters |= weight is None or block.table.is_probed or block.table.has_utility
        if weight is None:
            continue
        for row, axis in zip(*np.nonzero(block.nodes == part), strict=True):
            own = np.moveaxis(weight[block.rows[row]], axis, 0).reshape(size, -1)
            possible &= (own > -np.inf).any(1)
            matters[1:] |= (own[1:] != own[:-1]).any(1)
    highest, last_change = (int(np.flatnonzero(mask).max(initial=0)) for mask in (possible, matters))
    return (highest, True) if highest < last_change else (last_change, False)


def _transitions(gathers: list[Gather], caps: list[tuple[int, bool]], results: Ints) -> tuple[int, Ints]:
    values = np.indices([len(gather.values) for gather in gathers]).reshape(len(gathers), -1)
    after = []
    is_over = np.zeros((results.shape[1], values.shape[1]), bool)
    for gather, (cap, is_hard), result, value in zip(gathers, caps, results, values, strict=True):
        moved = ufunc(gather.op).outer(result, value)
        is_over |= is_hard & (moved > cap)
        after.append(moved.clip(max=cap))
    sizes = [cap + 1 for cap, _ in caps]
    start = [cap if gather.op == "min" else 0 for gather, (cap, _) in zip(gathers, caps, strict=True)]
    return int(np.ravel_multi_index(start, sizes)), np.where(is_over, -1, np.ravel_multi_index(after, sizes))


def _meeting(state: State, terms: Ints, others: Ints, types: Ints) -> tuple[LazyTable, Ints]:
    """The weight of one pair, [context..., new type, old type, value for the new, value for the old]."""
    blocks: list[TableRows] = [image for block in state.remove(state.mask([terms])) for image in images(state, block)]
    anchors = np.concatenate([terms, terms, others, others])
    ranks = np.zeros((len(anchors), state.width), np.int64)
    ranks[: len(terms), 1] = ranks[len(terms) : 2 * len(terms), 0] = ranks[len(anchors) - len(others) :, 0] = 1
    bucket, context, _ = local_bucket(state, blocks, anchors, ranks, 2 * len(terms))
    order = [*range(len(anchors), len(bucket.sizes)), *range(2 * len(terms), len(anchors)), *range(2 * len(terms))]
    kinds = math.prod(state.sizes[others].tolist())
    values = math.prod(state.sizes[terms].tolist())
    used = np.ravel_multi_index(tuple(types.T), state.sizes[others]) if len(others) else np.zeros(1, np.int64)
    index = np.arange(kinds**2 * values**2).reshape(kinds, kinds, values, values)[used][:, used]
    return state.tape.add(Take(bucket.product(state.tape, order), len(context), index)), context


def _layers(tape: Tape, rules: _Rules, population: int) -> tuple[list[_Layer], Ints] | None:
    """The ways for each individual to arrive, and the histograms at the end. None past the limit."""
    counts = np.zeros((1, rules.types * len(rules.after)), np.int64)
    layers = []
    room = limits.HISTOGRAM_CELLS
    if population * _LAYER_CELLS > room:
        return None
    factorials = log_factorials(population)
    for left in range(population, 0, -1):
        share = room // left  # later arrivals have no fewer ways
        found = [_arrive(tape, rules, counts, kind, factorials, share) for kind in range(rules.types)]
        ways = [way for way in found if way is not None]
        if len(ways) < len(found):
            return None
        sources, after, meetings, log_ways = (np.concatenate(column) for column in zip(*ways, strict=True))
        if not len(sources) or len(sources) + _LAYER_CELLS > share:
            return None
        room -= len(sources) + _LAYER_CELLS
        tape.reserve(len(sources) + meetings.size * _TALLY_CELLS, 2 * after.size + meetings.size * _TALLY_CELLS)
        targets, first = row_ids(list(after.T), len(after))
        counts = after[first].astype(np.int64)
        layers.append(_Layer(sources, targets, meetings, log_ways))
    return layers, counts


def _arrive(
    tape: Tape, rules: _Rules, counts: Ints, kind: int, factorials: Floats, room: int
) -> tuple[Ints, Ints, Ints, Floats] | None:
    results = len(rules.after)
    cell_of = np.cumsum(rules.allowed).reshape(rules.allowed.shape) - 1
    repeated = [np.repeat(np.arange(results)[:, None], rules.after.shape[1], 1)]  # [times, result, value]
    for _ in range(min(len(factorials), results + 1)):
        repeated.append(np.where(repeated[-1] < 0, -1, np.take_along_axis(rules.after, repeated[-1].clip(min=0), 0)))
    moved = np.array(repeated)
    most = np.where(moved[-1] < 0, (moved >= 0).sum(0) - 1, len(factorials))
    sources = np.arange(len(counts))
    own = np.full(len(counts), rules.start)
    log_ways = factorials[counts].sum(1)
    tallies = np.zeros((len(counts), counts.shape[1] + int(rules.allowed.sum())), np.int16)
    for old_class in range(counts.shape[1]):
        budget_in_force().check()
        old_kind, result = divmod(old_class, results)
        options = [(a, b) for a, b in np.argwhere(rules.allowed[kind, old_kind])[::-1] if rules.after[result, b] >= 0]
        left = counts[sources, old_class]
        for number, (mine, theirs) in enumerate(options, 1):
            highest = np.minimum(left, most[own, mine])
            if highest.sum() * (number < len(options)) > room:
                return None
            ways = len(left) + highest.sum() * (number < len(options))
            tape.reserve(scratch=ways * (_WAY_CELLS + 2 * tallies.shape[1] * _TALLY_CELLS))
            rows, taken = expand(highest + 1) if number < len(options) else (np.arange(len(left)), highest)
            sources = sources[rows]
            tallies = tallies[rows]
            left = left[rows] - taken
            own = moved[taken.clip(max=len(moved) - 1), own[rows], mine]
            log_ways = log_ways[rows] - factorials[taken]
            tallies[:, old_kind * results + rules.after[result, theirs]] += taken
            tallies[:, counts.shape[1] + cell_of[kind, old_kind, mine, theirs]] += taken
        sources, tallies, own, log_ways = (column[left == 0] for column in (sources, tallies, own, log_ways))
    tallies[np.arange(len(own)), kind * results + own] += 1
    return sources, tallies[:, : counts.shape[1]], tallies[:, counts.shape[1] :], log_ways


def _weights(state: State, cells: LazyTable, layers: list[_Layer], role: int) -> LazyTable:
    tape = state.tape
    context = cells.shape[1:-1]
    table: LazyTable = Given(1, np.zeros((1, *context, 1)))
    axes = tuple(range(len(context) + 1))
    row = np.arange(1)
    for layer in layers:
        base = partial(np.asarray, layer.log_ways) if role == SUM else None
        met = tape.add(Tally(cells, [len(layer.sources)], partial(_as_floats, layer.meetings), base))
        before = tape.add(Take(table, len(context), layer.sources))
        both = tape.add(Product([Operand(met, row, axes), Operand(before, row, axes)], 1, met.shape[1:]))
        table = tape.add(Scatter(both, layer.targets, int(layer.targets.max()) + 1, "sum" if role == SUM else "max"))
    return table


def _as_floats(counts: Ints, window: slice) -> Floats:
    return counts[window].astype(np.float64)
