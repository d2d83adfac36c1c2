"""The kernels of `bethe_kernels` for the commonest factor, that on two binary nodes, whose numbers fit in registers.

Arrays are flat here, and rows are short unsigned numbers. Only then can the compiler vectorise the loops.
"""

import math

from pdecm.common.arrays import Floats, Mask
from pdecm.runtime.approximate.ground.bethe_graph import Rows
from pdecm.runtime.approximate.ground.bethe_kernels import LANES, TINY, multiply
from pdecm.runtime.kernels import kernel

Pair = tuple[float, float]
_NEXT = 2 * LANES  # from one pair of rows to the next


@kernel
def sweep(
    pairs: Rows,
    weights: Floats,
    beliefs: Floats,
    messages: Floats,
    was_moved: Mask,
    is_moved: Mask,
    cavities: Floats,
    backwards: bool,
    tolerance: float,
    keep: float,
) -> None:
    for step in range(len(pairs)):
        pair = len(pairs) - 1 - step if backwards else step
        ends = pairs[pair, 0], pairs[pair, 1]
        if not (was_moved[ends[0]] | was_moved[ends[1]] | is_moved[ends[0]] | is_moved[ends[1]]):
            continue
        left, right, table, inbox = _places(pairs, pair)
        for lane in range(LANES):
            _write(cavities, lane, _cavity(_read(beliefs, left + lane), _read(messages, inbox + lane)))
            _write(cavities, _NEXT + lane, _cavity(_read(beliefs, right + lane), _read(messages, inbox + _NEXT + lane)))
        moves = 0
        for lane in range(LANES):
            cavity = _read(cavities, _NEXT + lane)
            fresh = _dot(_read(weights, table + lane), cavity), _dot(_read(weights, table + _NEXT + lane), cavity)
            moves += _send(messages, inbox + lane, fresh, tolerance, keep)
        is_moved[ends[0]] |= moves > 0
        moves = 0
        for lane in range(LANES):
            cavity = _read(cavities, lane)
            top = _read(weights, table + lane)
            bottom = _read(weights, table + _NEXT + lane)
            fresh = _dot((top[0], bottom[0]), cavity), _dot((top[1], bottom[1]), cavity)
            moves += _send(messages, inbox + _NEXT + lane, fresh, tolerance, keep)
        is_moved[ends[1]] |= moves > 0
        for lane in range(LANES):
            _write(beliefs, left + lane, _belief(_read(cavities, lane), _read(messages, inbox + lane)))
        for lane in range(LANES):
            _write(beliefs, right + lane, _belief(_read(cavities, _NEXT + lane), _read(messages, inbox + _NEXT + lane)))


@kernel
def weigh(
    pairs: Rows, weights: Floats, beliefs: Floats, messages: Floats, cells: Floats, z: Floats, expected: Floats
) -> None:
    totals = cells[4 * LANES : 5 * LANES]
    for pair in range(len(pairs)):
        left, right, table, inbox = _places(pairs, pair)
        for lane in range(LANES):
            to_left = _read(messages, inbox + lane)
            to_right = _read(messages, inbox + _NEXT + lane)
            from_left = _cavity(_read(beliefs, left + lane), to_left)
            from_right = _cavity(_read(beliefs, right + lane), to_right)
            top = _read(weights, table + lane)
            bottom = _read(weights, table + _NEXT + lane)
            top = from_left[0] * top[0] * from_right[0], from_left[0] * top[1] * from_right[1]
            bottom = from_left[1] * bottom[0] * from_right[0], from_left[1] * bottom[1] * from_right[1]
            total = top[0] + top[1] + bottom[0] + bottom[1]
            totals[lane] = total / (to_left[0] * to_left[1] * to_right[0] * to_right[1])
            _write(cells, lane, top)
            _write(cells, _NEXT + lane, bottom)
        multiply(z, totals)
        for lane in range(LANES if len(expected) else 0):
            total = cells[lane] + cells[LANES + lane] + cells[2 * LANES + lane] + cells[3 * LANES + lane]
            for cell in range(lane, 4 * LANES, LANES):
                expected[pairs[pair, 4] * LANES + cell] += cells[cell] / (total + 1e-300)


@kernel
def correlate(pairs: Rows, weights: Floats, beliefs: Floats, messages: Floats, into: Floats) -> None:
    for pair in range(len(pairs)):
        left, right, table, inbox = _places(pairs, pair)
        for lane in range(LANES):
            from_left = _cavity(_read(beliefs, left + lane), _read(messages, inbox + lane))
            from_right = _cavity(_read(beliefs, right + lane), _read(messages, inbox + _NEXT + lane))
            top = _read(weights, table + lane)
            bottom = _read(weights, table + _NEXT + lane)
            top = from_left[0] * top[0] * from_right[0], from_left[0] * top[1] * from_right[1]
            bottom = from_left[1] * bottom[0] * from_right[0], from_left[1] * bottom[1] * from_right[1]
            spread = (top[0] + top[1]) * (bottom[0] + bottom[1]) * (top[0] + bottom[0]) * (top[1] + bottom[1])
            into[pair * LANES + lane] = (top[0] * bottom[1] - top[1] * bottom[0]) / math.sqrt(spread + 1e-300)


@kernel
def _places(pairs: Rows, pair: int) -> tuple[int, int, int, int]:
    return pairs[pair, 2] * LANES, pairs[pair, 3] * LANES, pairs[pair, 4] * LANES, pairs[pair, 5] * LANES


@kernel
def _read(array: Floats, at: int) -> Pair:
    return array[at], array[at + LANES]


@kernel
def _write(array: Floats, at: int, pair: Pair) -> None:
    array[at], array[at + LANES] = pair


@kernel
def _dot(a: Pair, b: Pair) -> float:
    return a[0] * b[0] + a[1] * b[1]


@kernel
def _cavity(belief: Pair, message: Pair) -> Pair:
    """The belief over the message, times both numbers of the message, which spares a division."""
    return belief[0] * message[1], belief[1] * message[0]


@kernel
def _send(messages: Floats, at: int, fresh: Pair, tolerance: float, keep: float) -> bool:
    """Returns whether the message has moved."""
    old = _read(messages, at)
    scale = (1 - keep) / (fresh[0] + fresh[1] + 1e-300)
    new = fresh[0] * scale + (keep * old[0] + TINY), fresh[1] * scale + (keep * old[1] + TINY)
    _write(messages, at, new)
    return abs(new[0] * old[1] - new[1] * old[0]) > tolerance * (new[0] * old[1] + new[1] * old[0])


@kernel
def _belief(cavity: Pair, message: Pair) -> Pair:
    scale = 1 / (_dot(cavity, message) + 1e-300)
    return cavity[0] * message[0] * scale, cavity[1] * message[1] * scale
