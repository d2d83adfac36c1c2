"""The memory that compiling takes, counted before each step so that the host can refuse it.

The figures are the peaks that were measured, with a step's temporary arrays.
"""

import gc
import weakref
from typing import Any, ClassVar

from numpy.typing import NDArray

from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.terms import Apply, Const, Term
from pdecm.compiler.ir.walk import children
from pdecm.grammar.diagnostics import Span

NUMBER_BYTES = 8
INDIVIDUAL_BYTES = 90  # to tell one individual from the rest
NODE_BYTES = 56  # that are held for each node
ROW_BYTES = 60  # to make a row of groundings
LOGVAR_BYTES = 40  # more for each of its logvars
WINDOW_BYTES = 550  # to find the box around a row in which its partners lie
FIND_BYTES = 110  # to find the node of an atom in a row
INPUT_BYTES = 32  # that then wait for each atom of the row
CELL_BYTES = 20  # of a table, beside the operands of its term
TERM_BYTES = 200  # to give a term of an aggregate its node and its place in the tree
LINK_BYTES = 24  # that are held for each joint of that tree
VALUE_BYTES = 32  # and for each value that its partial results can take
ENTRY_BYTES = 100  # of the matrix of restrictions

_FEW = 1000  # rows or cells, whose operands are not worth counting
_LITTER_BYTES = 64e6  # that dropped lowerings may hold until the next collection


class MemoryAccount:
    """What one lowering holds, which is kept until it is dropped.

    The parts of a lowering call each other, so only the garbage collector frees it. That counts objects and not bytes,
    and would let a search pile up gigabytes of dropped lowerings. So it is run once enough has been dropped.
    """

    _litter: ClassVar[int] = 0  # bytes, of all the lowerings dropped since the last collection

    def __init__(self, host: Host, groups: Groups, beside: int = 0) -> None:
        """`beside` is what stays in memory with it: the bytes of the lowering that it was made from."""
        if MemoryAccount._litter > _LITTER_BYTES:
            MemoryAccount._litter = 0
            gc.collect()
        self._host = host
        self._beside = beside
        self._held = groups.sizes.nbytes + sum(partition.stored_bytes for partition in groups.partitions.values())

    @property
    def held_bytes(self) -> int:
        return self._beside + self._held

    @property
    def lasting_bytes(self) -> int:
        """Those of the model's first lowering, which outlives all that are made from it."""
        return self._beside or self._held

    def require(self, working: float, span: Span | None) -> None:
        """Before a step that needs so many bytes beside those that are held."""
        self._host.allow(self.held_bytes, working, span)

    def hold(self, *arrays: NDArray[Any]) -> None:
        self.hold_bytes(sum(map(_stored_bytes, arrays)))

    def hold_for(self, owner: object, count: int) -> None:
        """Bytes that a method keeps beside the lowering, for as long as `owner` lives."""
        self._held += count
        weakref.finalize(owner, self._release, count)

    def _release(self, count: int) -> None:
        self._held -= count

    def hold_bytes(self, count: int) -> None:
        self._held += count

    def close(self) -> None:
        """Its lowering has been dropped."""
        MemoryAccount._litter += self._held


def operand_bytes(count: float, *terms: Term | None) -> float:
    """Of the operands that wait for each other while these terms are evaluated for so many rows or cells."""
    if count < _FEW:
        return 0
    return count * NUMBER_BYTES * max((_breadth(term) for term in terms if term is not None), default=0)


def _breadth(term: Term) -> int:
    breadths = [_breadth(child) for child in children(term) if not isinstance(child, Const)]
    if isinstance(term, Apply) and term.op == "softmax":  # its scores lack the child's axis, so they make one table
        return max(breadths, default=1) + 2
    if isinstance(term, Apply):
        return max((waiting + own for waiting, own in enumerate(breadths)), default=1)
    return max(breadths, default=1)


def _stored_bytes(array: NDArray[Any]) -> int:
    """An axis along which it is broadcast takes none."""
    if 0 not in array.strides or not array.size:
        return array.nbytes
    return array[tuple(slice(None if stride else 1) for stride in array.strides)].nbytes
