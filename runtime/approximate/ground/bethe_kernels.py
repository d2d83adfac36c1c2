"""The kernels of belief propagation in lanes. Each innermost loop runs over the lanes, so that it is vectorised.

Beliefs and messages are normalised, and a message is never quite zero. A node's belief is its prior times its messages,
so what it tells a factor is its belief over that factor's message. An observed node is one whose belief is certain.
"""

import math

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.approximate.ground.bethe_graph import BetheGraph
from pdecm.runtime.kernels import kernel

LANES = 16
TINY = 1e-25
_SMALL = 1e-60  # of a running product, at which its logarithm is taken


@kernel
def sweep(
    net: BetheGraph,
    weights: Floats,
    beliefs: Floats,
    messages: Floats,
    was_moved: Mask,
    is_moved: Mask,
    scratch: Floats,
    backwards: bool,
    tolerance: float,
    keep: float,
) -> None:
    """Update each factor on a node that moved in the last sweep or in this. A message keeps a share of the old one."""
    count = len(net.factors)
    for step in range(count):
        factor = count - 1 - step if backwards else step
        first = net.factors[factor, 0]
        arity = net.factors[factor, 1]
        is_due = False
        for member in range(first, first + arity):
            is_due |= was_moved[net.members[member, 0]] | is_moved[net.members[member, 0]]
        if is_due:
            _update(net, factor, weights, beliefs, messages, is_moved, scratch, tolerance, keep)


@kernel
def _cavities(net: BetheGraph, factor: int, beliefs: Floats, messages: Floats, into: Floats) -> int:
    """What each member tells the factor, in rows that lie as its messages do. Returns how many those are."""
    first = net.factors[factor, 0]
    row = 0
    for member in range(first, first + net.factors[factor, 1]):
        node = net.members[member, 0]
        for value in range(net.starts[node + 1] - net.starts[node]):
            belief = beliefs[net.starts[node] + value]
            message = messages[net.members[member, 1] + value]
            cavity = into[row]
            for lane in range(len(cavity)):
                cavity[lane] = belief[lane] / message[lane]
            row += 1
    return row


@kernel
def _row(net: BetheGraph, factor: int, entry: int, axis: int) -> int:
    """Among the factor's messages, that of one member's value in an entry."""
    first = net.factors[factor, 0]
    value = net.values[net.factors[factor, 4] + entry * net.factors[factor, 1] + axis]
    return int(net.members[first + axis, 1] - net.members[first, 1] + value)


@kernel
def _entry(net: BetheGraph, factor: int, entry: int, but: int, weights: Floats, cavities: Floats, into: Floats) -> None:
    """Its weight, times what is told by each member but one."""
    weight = weights[net.factors[factor, 2] + entry]
    for lane in range(len(into)):
        into[lane] = weight[lane]
    for axis in range(net.factors[factor, 1]):
        if axis != but:
            cavity = cavities[_row(net, factor, entry, axis)]
            for lane in range(len(into)):
                into[lane] *= cavity[lane]


@kernel
def _fill(row: Floats, value: float) -> None:
    for lane in range(len(row)):
        row[lane] = value


@kernel
def _add(total: Floats, more: Floats) -> None:
    for lane in range(len(total)):
        total[lane] += more[lane]


@kernel
def _normalise(array: Floats, first: int, size: int, total: Floats) -> None:
    """Divide so many rows by their `total`."""
    _fill(total, 0.0)
    for row in range(first, first + size):
        _add(total, array[row])
    for row in range(first, first + size):
        own = array[row]
        for lane in range(len(total)):
            own[lane] /= total[lane] + 1e-300


@kernel
def _update(
    net: BetheGraph,
    factor: int,
    weights: Floats,
    beliefs: Floats,
    messages: Floats,
    is_moved: Mask,
    scratch: Floats,
    tolerance: float,
    keep: float,
) -> None:
    rows = _cavities(net, factor, beliefs, messages, scratch)
    spare = scratch[2 * rows]
    for row in range(rows, 2 * rows):
        _fill(scratch[row], 0.0)
    for entry in range(net.factors[factor, 3]):
        for axis in range(net.factors[factor, 1]):
            _entry(net, factor, entry, axis, weights, scratch, spare)
            _add(scratch[rows + _row(net, factor, entry, axis)], spare)
    row = 0
    for member in range(net.factors[factor, 0], net.factors[factor, 0] + net.factors[factor, 1]):
        node = net.members[member, 0]
        size = net.starts[node + 1] - net.starts[node]
        _normalise(scratch, rows + row, size, spare)
        moves = 0
        for value in range(size):
            belief = beliefs[net.starts[node] + value]
            message = messages[net.members[member, 1] + value]
            cavity = scratch[row + value]
            fresh = scratch[rows + row + value]
            for lane in range(len(spare)):
                new = (1 - keep) * fresh[lane] + keep * message[lane] + TINY
                moves += abs(new - message[lane]) > tolerance * (new + message[lane])
                message[lane] = new
                belief[lane] = cavity[lane] * new
        _normalise(beliefs, net.starts[node], size, spare)
        is_moved[node] |= moves > 0
        row += size


@kernel
def multiply(z: Floats, more: Floats) -> None:
    """`z` stands for exp(z[0]) times z[1], which spares most logarithms."""
    strays = 0
    for lane in range(len(more)):
        z[1, lane] *= more[lane]
        strays += (z[1, lane] < _SMALL) | (z[1, lane] > 1 / _SMALL)
    for lane in range(len(more) if strays else 0):
        z[0, lane] += math.log(z[1, lane])
        z[1, lane] = 1.0


@kernel
def gather(
    net: BetheGraph, weights: Floats, beliefs: Floats, messages: Floats, clamps: Ints, scratch: Floats, z: Floats
) -> None:
    """Make each belief afresh from its messages, and multiply `z` by all that they were divided by."""
    total = scratch[-1]
    for node in range(len(clamps)):
        if net.priors[node] < 0:
            continue
        start = net.starts[node]
        size = net.starts[node + 1] - start
        for value in range(size):
            is_allowed = clamps[node] < 0 or clamps[node] == value
            belief = beliefs[start + value]
            prior = weights[net.priors[node] + value]
            for lane in range(len(total)):
                belief[lane] = prior[lane] * is_allowed
        for edge in range(net.first[node], net.first[node + 1]):
            for value in range(size):
                belief = beliefs[start + value]
                message = messages[net.inbox[edge] + value]
                for lane in range(len(total)):
                    belief[lane] *= message[lane]
            if (edge - net.first[node]) % 5 == 4:  # before the product can underflow
                _normalise(beliefs, start, size, total)
                multiply(z, total)
        _normalise(beliefs, start, size, total)
        multiply(z, total)


@kernel
def weigh_factors(
    net: BetheGraph, weights: Floats, beliefs: Floats, messages: Floats, scratch: Floats, z: Floats, expected: Floats
) -> None:
    """Multiply `z` by the factors' part. Unless `expected` is empty, add each entry's chance to its row there."""
    total = scratch[-1]
    spare = scratch[-2]
    for factor in range(len(net.factors)):
        _cavities(net, factor, beliefs, messages, scratch)
        _fill(total, 0.0)
        for entry in range(net.factors[factor, 3]):
            _entry(net, factor, entry, -1, weights, scratch, spare)
            _add(total, spare)
        multiply(z, total)
        for entry in range(net.factors[factor, 3] if len(expected) else 0):
            _entry(net, factor, entry, -1, weights, scratch, spare)
            chances = expected[net.factors[factor, 2] + entry]
            for lane in range(len(total)):
                chances[lane] += spare[lane] / (total[lane] + 1e-300)


@kernel
def mark_apart(beliefs: Floats, others: Floats, least: float, is_apart: Mask) -> None:
    """Mark each lane in which some chance differs by more than the least."""
    for row in range(len(beliefs)):
        for lane in range(len(is_apart)):
            is_apart[lane] |= abs(beliefs[row, lane] - others[row, lane]) > least
