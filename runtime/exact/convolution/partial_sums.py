"""Partial results of an aggregate, combined: two at a time, or many alike ones at once."""

import functools
import math

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.graph import Gather
from pdecm.compiler.ir.supports import CutSum, Merge, by_squaring, combine, repeat
from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.contraction import Operand, Product, Reduce
from pdecm.runtime.exact.convolution.cut_off_sums import CutOffSum
from pdecm.runtime.exact.convolution.factorials import log_factorials
from pdecm.runtime.exact.convolution.log_convolution import Convolution
from pdecm.runtime.exact.matrix_contraction import MatrixContraction
from pdecm.runtime.exact.tape import LazyTable, Tape
from pdecm.runtime.exact.transforms import Scatter, Take, Tally

_LISTED_COPIES = 500  # up to which it is as quick to list every count, and cut off afterwards
_SQUARED_COPIES = 10**6  # up to which they do not multiply the rounding of a convolution into sight
_HORNER_STEPS = 64  # that are quicker than squaring


def is_convolved(merge: Merge) -> bool:
    return merge.index is None and len(merge.left) * len(merge.right) > crossovers.CONVOLVED_PAIRS


def combined(tape: Tape, left: LazyTable, right: LazyTable, merge: Merge, reduce: Reduce) -> LazyTable:
    """Two tables, whose last axes are the merge's inputs and whose others broadcast, as one over its result."""
    if is_convolved(merge):
        sides = [_on_lattice(tape, *pair, reduce) for pair in ((left, merge.left), (right, merge.right))]
        ripple = _stride(merge.left) * _stride(merge.right) if reduce == "sum" else 0
        size = len(merge.values)
        length = max(size, sides[0].shape[-1] + sides[1].shape[-1] - 1)
        whole = tape.add(Convolution(sides[0], sides[1], length, reduce, ripple))
        return whole if length == size else tape.add(Scatter(whole, np.arange(length).clip(max=size - 1), size, reduce))
    count, *context = np.broadcast_shapes(left.shape[:-1], right.shape[:-1])
    shared = tuple(range(len(context)))
    operands = [Operand(table, np.arange(count), (*shared, len(context) + i)) for i, table in enumerate((left, right))]
    both = tape.add(Product(operands, count, (*context, left.shape[-1], right.shape[-1])))
    return tape.add(Scatter(both, merge.outcomes(), len(merge.values), reduce))


def gathered(tape: Tape, table: LazyTable, gather: Gather, reduce: Reduce) -> LazyTable:
    """From a table whose last axis is one term, that over the part which all the term's copies make."""
    if gather.op == "add" and len(gather.values) == 2:
        return binomial(tape, table, np.array(gather.copies), gather.copies, reduce)
    if isinstance(gather.op, CutSum):
        is_binary = len(gather.values) == 2
        totals = repeat(gather.op, gather.values, gather.copies, gather.span)
        if is_binary and gather.copies <= _LISTED_COPIES:
            whole = binomial(tape, table, np.array(gather.copies), gather.copies, reduce)
            return tape.add(Scatter(whole, np.arange(gather.copies + 1).clip(max=len(totals) - 1), len(totals), reduce))
        is_short = gather.op.edge <= _HORNER_STEPS * gather.values[1] and gather.copies > _LISTED_COPIES
        if reduce == "sum" and (is_binary or is_short or gather.copies > _SQUARED_COPIES):
            return tape.add(CutOffSum(table, np.array(gather.copies), gather.values, totals))
        if is_binary:
            return _best_counts(tape, table, gather.copies, len(totals))

    def join(left: tuple[LazyTable, Floats], right: tuple[LazyTable, Floats]) -> tuple[LazyTable, Floats]:
        merge = combine(gather.op, left[1], right[1], gather.span)
        return combined(tape, left[0], right[0], merge, reduce), merge.values

    return by_squaring((table, gather.values), gather.copies, join)[0]


def mixed(tape: Tape, terms: list[LazyTable], spreads: Ints, gather: Gather) -> LazyTable:
    """The part that a gather's copies make, for each way [way, type] to spread them over types with these terms."""
    if isinstance(gather.op, CutSum):
        totals = repeat(gather.op, gather.values, gather.copies, gather.span)
        merge = combine(gather.op, totals, totals, gather.span)
        sums: list[LazyTable] = [
            tape.add(CutOffSum(t, n, gather.values, totals)) for t, n in zip(terms, spreads.T, strict=True)
        ]
        return functools.reduce(lambda left, right: combined(tape, left, right, merge, "sum"), sums)
    if gather.op != "add":
        merge = combine(gather.op, gather.values, gather.values, gather.span)
        parts = (_extremes(tape, term, members, gather) for term, members in zip(terms, spreads.T, strict=True))
        return functools.reduce(lambda left, right: combined(tape, left, right, merge, "sum"), parts)
    if len(terms) == 2 and gather.copies >= crossovers.STRIDED_INDIVIDUALS:
        return _two_binomials(tape, terms, gather.copies)
    return _binomials(tape, terms, spreads, gather.copies)


def _binomials(tape: Tape, terms: list[LazyTable], spreads: Ints, most: int) -> LazyTable:
    parts = (binomial(tape, term, members, most, "sum") for term, members in zip(terms, spreads.T, strict=True))
    return functools.reduce(lambda left, right: tape.add(Convolution(left, right, most + 1, "sum")), parts)


def _two_binomials(tape: Tape, terms: list[LazyTable], population: int) -> LazyTable:
    """For 0 to all of the second type. Neighbouring ways differ in a few individuals, whom one matmul adds."""
    stride = math.isqrt(population)
    size = population + 1
    starts = np.arange(0, size, stride).clip(max=population - stride)
    steps = np.arange(stride + 1)
    most = _binomials(tape, terms, np.column_stack([population - stride - starts, starts]), population)
    few = _binomials(tape, terms, np.column_stack([stride - steps, steps]), stride)
    context = most.shape[1:-2]
    # Totals below zero wrap round to those above `population - stride`, which are impossible too.
    windows = tape.add(Take(most, len(context) + 1, (np.arange(size)[:, None] - steps) % size))
    shared = tuple(range(1, len(context) + 1))
    row = np.arange(1)
    own = len(context) + 1
    sides = Operand(windows, row, (*shared, own, own + 2, 0)), Operand(few, row, (*shared, own + 1, 0))
    both = tape.add(MatrixContraction(*sides, 1, (stride + 1, *context, len(starts), stride + 1, size)))
    block = np.arange(size) // stride
    way = block * (stride + 1) + np.arange(size) - starts[block]
    return tape.add(Take(both, len(context), way[:, None] * size + np.arange(size)))


def binomial(tape: Tape, table: LazyTable, populations: Ints, most: int, reduce: Reduce) -> LazyTable:
    """For each population of terms with two values, the weight of 0 to `most` of them taking the second."""

    def counts(window: slice) -> Floats:
        population, second = np.divmod(np.arange(window.start, window.stop), most + 1)
        return np.array([(populations.ravel()[population] - second).clip(min=0), second], np.float64).T

    def base() -> Floats:
        second = np.arange(most + 1)
        factorials = log_factorials(most)
        first = populations[..., None] - second
        ways = factorials[populations][..., None] - factorials[second] - factorials[first.clip(min=0)]
        return np.where(first < 0, -np.inf, ways if reduce == "sum" else 0.0)

    return tape.add(Tally(table, (*populations.shape, most + 1), counts, base))


def _best_counts(tape: Tape, table: LazyTable, population: int, size: int) -> LazyTable:
    """The best weight for each count up to a cut. Past it, either as few take the second value as can, or all do."""
    second = np.append(np.arange(size), population)
    counts = np.column_stack([population - second, second]).astype(np.float64)
    ways = tape.add(Tally(table, (size + 1,), counts.__getitem__, None))
    return tape.add(Scatter(ways, np.arange(size + 1).clip(max=size - 1), size, "max"))


def _extremes(tape: Tape, table: LazyTable, populations: Ints, gather: Gather) -> LazyTable:
    """For each population of terms, the weight of their largest or least value. Each binary digit doubles a list."""
    size = len(gather.values)
    lead = len(table.shape) - 2
    merge = combine(gather.op, gather.values, gather.values, gather.span)
    neutral = (gather.op == "min") * (size - 1)
    counts = np.concatenate([np.zeros((size, size)), np.eye(size)])
    base = np.zeros((2, size))
    base[0, np.arange(size) != neutral] = -np.inf
    listed: LazyTable | None = None
    for _ in range(max(1, int(populations.max()).bit_length())):
        digit: LazyTable = tape.add(Tally(table, (2, 1, size), counts.__getitem__, base.copy))
        if listed is not None:
            digit = combined(tape, digit, listed, merge, "sum")
        listed = tape.add(Take(digit, lead, np.arange(math.prod(digit.shape[-3:])).reshape(1, -1, size)))
        table = combined(tape, table, table, merge, "sum")
    assert listed is not None
    return tape.add(Take(listed, lead, populations[:, None] * size + np.arange(size)))


def _stride(places: Ints) -> int:
    """The step between the values of a sum of alike terms; 1 if the steps differ."""
    steps = np.diff(places)
    return abs(int(steps[0])) if len(steps) > 1 and (steps == steps[0]).all() else 1


def _on_lattice(tape: Tape, table: LazyTable, places: Ints, reduce: Reduce) -> LazyTable:
    if np.array_equal(places, np.arange(len(places))):
        return table
    return tape.add(Scatter(table, places, int(places.max()) + 1, reduce))
