"""The nodes of a lowering, which grow in number as its aggregates are lowered."""

import numpy as np

from pdecm.common.arrays import NO_INTS, Ints
from pdecm.common.frozen import read_only
from pdecm.compiler.ir.graph import Nodes
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.slots import widen
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.memory import MemoryAccount


class NodeTable:
    def __init__(self, groups: Groups, account: MemoryAccount) -> None:
        self.count = 0
        self.account = account
        self._group_sizes = groups.sizes
        self._blocks: list[tuple[Ints, Ints, Ints]] = []
        self._nodes: Nodes | None = None

    def add(self, plates: Ints, sizes: Ints | int, kind: Ints | int) -> Ints:
        """New nodes, one for each row of plates."""
        added = len(plates)
        self._blocks.append((np.broadcast_to(sizes, added), np.broadcast_to(kind, added), plates))
        self._nodes = None
        self.count += added
        self.account.hold_bytes(added * memory.NODE_BYTES + 2 * plates.nbytes)
        return np.arange(self.count - added, self.count)

    @property
    def nodes(self) -> Nodes:
        if self._nodes is None:
            blocks = self._blocks or [(NO_INTS, NO_INTS, np.zeros((0, 0), np.int64))]
            width = max(plates.shape[1] for _, _, plates in blocks)
            sizes = np.concatenate([sizes for sizes, _, _ in blocks])
            kinds = np.concatenate([kinds for _, kinds, _ in blocks])
            plates = np.concatenate([widen(plates, width, -1) for _, _, plates in blocks])
            read_only(sizes, kinds, plates)
            self._nodes = Nodes(sizes, kinds, plates, self._group_sizes)
        return self._nodes
