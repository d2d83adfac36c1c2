"""Which states of a node's parents can occur together, whatever is decided and before any evidence.

The zeros of the ancestors' tables are constraints, which bucket elimination solves (Dechter 1999). Near ancestors are
tried first, since what they rule out is ruled out, and they nearly always suffice.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from pdecm.common.arrays import Mask
from pdecm.common.limits import OCCURRENCE_CELLS
from pdecm.importers.network import ImportedNetwork, Node

_Constraint = tuple[Sequence[str], Mask]  # its variables, and the combinations that it allows
_CELLS_A_STEP = 20_000  # that take as long as the step's own overhead


class Occurrence:
    def __init__(self, network: ImportedNetwork) -> None:
        self._sizes = {name: len(node.states) for name, node in network.nodes.items()}
        self._cells_left = OCCURRENCE_CELLS
        # Any other node can take each of its states, whatever its own ancestors do.
        self._constraints: dict[str, _Constraint] = {
            name: _without_single_states([*node.parents, name], node.table > 0)
            for name, node in network.nodes.items()
            if node.kind == "chance" and node.table is not None and not node.table.all()
        }

    def occurring(self, node: Node, rows: Mask) -> Mask | None:
        """Those of its table's `rows` that can occur, or None if it costs too much to tell."""
        parents, wanted = _without_single_states(node.parents, rows)
        taken: dict[str, _Constraint] = {}
        waiting = [name for name in parents if name in self._constraints]
        while waiting and wanted.any():
            enough = 2 * len(taken) + len(parents)
            while waiting and len(taken) < enough:
                name = waiting.pop(0)
                taken[name] = self._constraints[name]
                new = (each for each in taken[name][0] if each not in taken and each not in waiting)
                waiting += [each for each in new if each in self._constraints]
            if (allowed := self._allowed([(parents, wanted), *taken.values()], parents)) is None:
                return None
            wanted = allowed
        return wanted.reshape(rows.shape)

    def _allowed(self, constraints: list[_Constraint], kept: Sequence[str]) -> Mask | None:
        live = dict(enumerate(constraints))
        buckets: dict[str, set[int]] = {}
        for number, (scope, _) in live.items():
            for name in scope:
                buckets.setdefault(name, set()).add(number)

        def neighbours(name: str) -> list[str]:
            return sorted({other for number in buckets[name] for other in live[number][0]} - {name})

        def cost(name: str) -> int:
            return self._sizes[name] * math.prod(self._sizes[other] for other in neighbours(name))

        costs = {name: cost(name) for name in buckets if name not in kept}
        while costs:
            name = min(costs, key=costs.__getitem__)
            self._cells_left -= costs.pop(name) + _CELLS_A_STEP
            if self._cells_left < 0:
                return None
            scope = neighbours(name)
            used = buckets.pop(name)
            joined = _joined([live.pop(number) for number in used], [name, *scope])
            live[min(used)] = scope, np.asarray(joined.any(0))
            for other in scope:
                buckets[other] = buckets[other] - used | {min(used)}
            costs.update({other: cost(other) for other in scope if other in costs})
        return _joined(list(live.values()), kept)


def _joined(constraints: list[_Constraint], scope: Sequence[str]) -> Mask:
    def aligned(own: Sequence[str], allowed: Mask) -> Mask:
        order = [own.index(name) for name in scope if name in own]
        return np.expand_dims(allowed.transpose(order), [axis for axis, name in enumerate(scope) if name not in own])

    return np.asarray(reduce(np.logical_and, (aligned(*each) for each in constraints)))


def _without_single_states(scope: Sequence[str], allowed: Mask) -> _Constraint:
    return [name for name, size in zip(scope, allowed.shape, strict=True) if size > 1], allowed.squeeze()
