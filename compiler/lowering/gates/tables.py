"""A plain table that is a noisy-OR, noisy-AND, noisy-MAX or noisy-MIN.

Its cumulative chances are then products of one factor for each parent. Those are read off the lines through one cell,
and the whole table is built again from them. A table whose numbers were rounded is another model, and stays whole.
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints, split_rows
from pdecm.compiler.ir.entries import ROUNDING
from pdecm.compiler.lowering.gates.trials import ChildTable, Gates, TrialTable, log_chances, with_leaks
from pdecm.grammar.diagnostics import Span

_TOLERANCE = 1e-10  # of each entry, relative to itself, so that zeros and rare values are kept too


def table_gate(chances: Floats, nodes: Ints, seen: int, span: Span) -> Gates | None:
    """`chances` has an axis for each of `nodes`, of which the child is the last."""
    size = chances.shape[-1]
    for order in (np.arange(size), np.arange(size)[::-1]):
        if _may_factor(chances[..., order[0]]) and (found := _factored(chances[..., order])):
            leak, lines = found
            logs = np.where(order[:, None] == np.arange(size), 0.0, -np.inf)[None]
            child = ChildTable(np.zeros(1, np.int64), with_leaks(logs, leak[None]), nodes[None, -1:], _no_plates(1, 1))
            alike = split_rows([np.array(chances.shape[:-1])], len(lines))
            trials = [_trials(np.array([lines[at] for at in own]), nodes[own]) for own in alike]
            return Gates(span, np.array([seen]), np.ones(1), _no_plates(1), _no_plates(1), trials, [child])
    return None


def _may_factor(lowest: Floats) -> bool:
    """A test of four cells, which most other tables fail."""
    square = lowest.reshape(len(lowest), -1)
    ours, theirs = square.item(0, 0) * square.item(-1, -1), square.item(0, -1) * square.item(-1, 0)
    return bool(abs(ours - theirs) <= 4 * _TOLERANCE * max(ours, theirs))


def _factored(chances: Floats) -> tuple[Floats, list[Floats]] | None:
    """ln P(at or below each level) for the leak, and for each value of each parent."""
    above = np.cumsum(chances[..., :0:-1], -1)[..., ::-1]
    with np.errstate(all="ignore"):
        below = np.where(above < 0.5, np.log1p(-above), np.log(np.cumsum(chances[..., :-1], -1)))
        absent = np.unravel_index(below.sum(-1).argmax(), chances.shape[:-1])
        if not np.isfinite(leak := below[absent]).all():
            return None
        lines = [below[(*absent[:axis], slice(None), *absent[axis + 1 :])] - leak for axis in range(len(absent))]
    if any((line > ROUNDING).any() for line in lines) or sum(bool(line.any()) for line in lines) < 2:
        return None
    lines = [np.maximum.accumulate(line.clip(max=0), -1) for line in lines]
    rebuilt = leak
    for line in lines:
        rebuilt = rebuilt[..., None, :] + line
    return (leak, lines) if (np.abs(np.exp(log_chances(rebuilt)) - chances) <= _TOLERANCE * chances).all() else None


def _trials(below: Floats, causes: Ints) -> TrialTable:
    count = len(causes)
    plates = _no_plates(count)
    return TrialTable(
        np.zeros(count, np.int64), np.ones(count), below, causes[:, None], plates[:, None], plates, plates
    )


def _no_plates(*shape: int) -> Ints:
    return np.zeros((*shape, 0), np.int64)
