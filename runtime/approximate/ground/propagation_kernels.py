"""The kernels of belief propagation: spread a change through a network for as far as it matters.

Beliefs and messages are normalised. A message is never quite zero, so a node's belief over one incoming message is what
it sends back along that edge. `clamps` holds each node's observed value, or -1.
"""

import math
from typing import NamedTuple

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.approximate.ground.propagation_graph import PropagationGraph
from pdecm.runtime.kernels import kernel

_TINY = 1e-25
_NEVER = 2**62
_DIRECT = 8  # messages whose product cannot underflow
_PATIENCE = 12  # sweeps after which updates are damped, since they may be going round in circles


class Scratch(NamedTuple):
    queue: Ints  # a ring whose length is a power of two
    queued: Mask
    cavity: Floats
    message: Floats


@kernel
def settle(
    net: PropagationGraph, work: Scratch, state: Floats, clamps: Ints, tail: int, tolerance: float, limit: int
) -> tuple[int, bool]:
    """Update the first `tail` nodes of the queue, then each whose messages change by more than the tolerance.

    After `limit` updates, nodes only take in what they were sent. Returns how many were queued, and if all settled.
    """
    tail = advance(net, work, state, clamps, 0, tail, _NEVER, tolerance, limit)
    return tail, tail <= limit


@kernel
def advance(
    net: PropagationGraph,
    work: Scratch,
    state: Floats,
    clamps: Ints,
    head: int,
    tail: int,
    stop: int,
    tolerance: float,
    limit: int,
) -> int:
    """The updates of `settle` from number `head` up to number `stop`. Returns how many are queued by then."""
    lanes = len(net.lanes)
    count = len(clamps)
    ring = len(work.queue) - 1
    rows = net.rows
    cavity = work.cavity
    message = work.message
    while head < min(tail, stop):
        node = work.queue[head & ring]
        work.queued[node] = False
        head += 1
        at = node * lanes if lanes else rows[node]
        size = lanes if lanes else rows[node + 1] - at
        first = net.first[node]
        end = net.first[node + 1]
        inbox = (count + first) * lanes if lanes else rows[count + first]

        total = 0.0
        if clamps[node] >= 0:
            for k in range(size):
                state[at + k] = k == clamps[node]
        else:
            if end - first <= _DIRECT:
                for k in range(size):
                    product = net.prior[at + k]
                    for edge in range(end - first):
                        product *= state[inbox + edge * size + k]
                    cavity[k] = product
                    total += product
            else:
                total = _gather_logs(net.prior, state, cavity, at, inbox, size, end - first)
            for k in range(size):
                state[at + k] = cavity[k] / total if total > 0 else 1 / size
        if head > limit:
            continue

        keep = 0.5 if head > _PATIENCE * (count + 64) else 0.0
        for edge in range(first, end):
            target = net.other[edge]
            if target >= 0 and clamps[target] >= 0:
                continue
            for k in range(size):
                cavity[k] = state[at + k] / state[inbox + (edge - first) * size + k]
            out = net.twin[edge] * lanes if lanes else rows[net.twin[edge]]
            if target < 0:
                if _store(state, out, cavity, size, tolerance, keep):
                    tail = _spread_wide(net, work, state, clamps, edge, tail, tolerance)
                    tail = enqueue(work, node, tail) if keep else tail
                continue
            far = lanes if lanes else rows[target + 1] - rows[target]
            table = net.table[edge]
            for j in range(far):
                weight = 0.0
                for k in range(size):
                    weight += cavity[k] * net.weights[table + k * far + j]
                message[j] = weight
            if _store(state, out, message, far, tolerance, keep):
                tail = enqueue(work, target, tail)
                tail = enqueue(work, node, tail) if keep else tail
    return tail


@kernel
def enqueue(work: Scratch, node: int, tail: int) -> int:
    if work.queued[node]:
        return tail
    work.queued[node] = True
    work.queue[tail & (len(work.queue) - 1)] = node
    return tail + 1


@kernel
def _store(state: Floats, at: int, fresh: Floats, size: int, tolerance: float, keep: float) -> bool:
    """Normalise a message, and write it if it differs enough from the one there."""
    total = 0.0
    for k in range(size):
        total += fresh[k]
    if not total > 0:
        return False
    scale = 1 / total
    changed = False
    for k in range(size):
        new = fresh[k] * scale + _TINY
        old = state[at + k]
        changed |= abs(new - old) > tolerance * (new + old)
    if changed:
        for k in range(size):
            state[at + k] = keep * state[at + k] + (1 - keep) * (fresh[k] * scale + _TINY)
    return changed


@kernel
def _gather_logs(prior: Floats, state: Floats, into: Floats, at: int, inbox: int, size: int, degree: int) -> float:
    peak = -math.inf
    total = 0.0
    for k in range(size):
        into[k] = math.log(prior[at + k])
        product = 1.0
        for edge in range(degree):
            product *= state[inbox + edge * size + k]
            if product < 1e-250 or edge == degree - 1:
                into[k] += math.log(product)
                product = 1.0
        peak = max(peak, into[k])
    for k in range(size):
        into[k] = math.exp(into[k] - peak)
        total += into[k]
    return total


@kernel
def _spread_wide(
    net: PropagationGraph, work: Scratch, state: Floats, clamps: Ints, source: int, tail: int, tolerance: float
) -> int:
    factor = -1 - net.other[source]
    first = net.wide[factor, 0]
    arity = net.wide[factor, 1]
    weights = net.wide[factor, 2]
    for axis in range(arity):
        node = net.members[first + axis, 0]
        edge = net.members[first + axis, 1]
        if edge == source or clamps[node] >= 0:
            continue
        size = net.rows[node + 1] - net.rows[node]
        for k in range(size):
            work.message[k] = 0.0
        for entry in range(net.wide[factor, 3]):
            weight = net.weights[weights + entry]
            values = net.wide[factor, 4] + entry * arity
            for other in range(arity):
                if other != axis:
                    weight *= state[net.rows[net.twin[net.members[first + other, 1]]] + net.values[values + other]]
            work.message[net.values[values + axis]] += weight
        if _store(state, net.rows[len(clamps) + edge], work.message, size, tolerance, 0.0):
            tail = enqueue(work, node, tail)
    return tail


@kernel
def observe(
    net: PropagationGraph,
    work: Scratch,
    states: Floats,
    clamps: Ints,
    nodes: Ints,
    values: Ints,
    tolerance: float,
    limit: int,
) -> int:
    """In each state, clamp a row of `nodes`, where -1 is none. Returns how many states did not settle."""
    unsettled = 0
    for row in range(len(states)):
        tail = 0
        for place in range(nodes.shape[1]):
            if nodes[row, place] >= 0:
                clamps[row, nodes[row, place]] = values[row, place]
                tail = enqueue(work, nodes[row, place], tail)
        unsettled += not settle(net, work, states[row], clamps[row], tail, tolerance, limit)[1]
    return unsettled


@kernel
def likeliest(state: Floats, low: int, high: int) -> int:
    best = low
    for at in range(low + 1, high):
        best = at if state[at] > state[best] else best
    return best


@kernel
def decimate(
    net: PropagationGraph,
    work: Scratch,
    states: Floats,
    clamps: Ints,
    orders: Ints,
    tolerance: float,
    limit: int,
    logs: Floats,
) -> None:
    """In each state, clamp its nodes in order, each to its likeliest value. `logs` gets the log probability of all."""
    for row in range(len(states)):
        state = states[row]
        logs[row] = 0.0
        for node in orders[row]:
            if clamps[row, node] < 0:
                best = likeliest(state, net.rows[node], net.rows[node + 1])
                logs[row] += math.log(state[best])
                clamps[row, node] = best - net.rows[node]
                settle(net, work, state, clamps[row], enqueue(work, node, 0), tolerance, limit)
