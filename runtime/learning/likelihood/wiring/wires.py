"""Each kind of step on a tape, as the cells that it reads: a cell is a sum of terms, and a term a product of powers."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact.contraction import Contraction, Operand, Product
from pdecm.runtime.exact.convolution.cut_off_sums import CutOffSum
from pdecm.runtime.exact.convolution.log_convolution import Convolution
from pdecm.runtime.exact.matrix_contraction import MatrixContraction
from pdecm.runtime.exact.tape import LazyTable
from pdecm.runtime.exact.transforms import Power, Scatter, Take, Tally

Allow = Callable[[float], None]  # is told the size of an array before it is made


class Wires(Struct, frozen=True, eq=False):
    """Cells of one table, and their powers. Both broadcast to [factor, term, cell]; a power of 0 reads nothing."""

    table: LazyTable
    cells: Ints
    powers: Floats | float = 1.0


class Terms(Struct, frozen=True, eq=False):
    wires: list[Wires]
    base: Floats | float = 0.0  # [term, cell]: ln of one more factor


def wires_of(table: LazyTable, cells: Ints, allow: Allow) -> Terms:
    """For these cells of a step that sums."""
    match table:
        case Product():
            allow(len(cells) * len(table.operands))
            return Terms(_operands(table.operands, np.unravel_index(cells, table.shape)))
        case Contraction() | MatrixContraction():
            allow(len(cells) * len(table.operands) * table.joint[1])
            row, *rest = np.unravel_index(cells, table.shape)
            return Terms(_operands(table.operands, (row, np.arange(table.joint[1])[:, None], *rest)))
        case Power():
            return _power(table, cells, allow)
        case Take():
            (source,) = table.inputs
            lead, place = np.divmod(cells, table.index.size)
            return Terms([Wires(source, lead * (source.cells // math.prod(table.lead)) + table.index.ravel()[place])])
        case Scatter():
            lead, outcome = np.divmod(cells, table.shape[-1])
            members, is_real = _members(table.index.ravel(), outcome, allow)
            return Terms([Wires(table.inputs[0], lead * table.index.size + members)], np.where(is_real, 0, -np.inf))
        case Tally():
            return _tally(table, cells, allow)
        case Convolution():
            return _convolution(table, cells, allow)
        case CutOffSum():
            allow(math.inf)  # its tail is no short sum of products, so the tape itself is run
    raise TypeError(f"{table} has no wires")


def _operands(operands: Sequence[Operand], index: tuple[Ints, ...]) -> list[Wires]:
    row, *axes = index
    return [Wires(each.table, _flat(each.table, [each.rows[row], *(axes[a] for a in each.axes)])) for each in operands]


def _flat(table: LazyTable, index: list[Ints]) -> Ints:
    """An axis of length 1 broadcasts."""
    return np.asarray(np.ravel_multi_index(tuple(index), table.shape, mode="clip"))


def _members(owners: Ints, wanted: Ints, allow: Allow) -> tuple[Ints, Floats]:
    """[member, wanted owner]: the places that it owns, and 1 but where they only pad the list."""
    order = np.argsort(owners, kind="stable")
    starts, ends = (np.searchsorted(owners[order], wanted, side) for side in ("left", "right"))
    longest = max(1, int((ends - starts).max()))
    allow(longest * len(wanted))
    places = starts + np.arange(longest)[:, None]
    return order[places.clip(max=len(order) - 1)], (places < ends).astype(np.float64)


def _power(table: Power, cells: Ints, allow: Allow) -> Terms:
    """Peaks are not taken out, so there is no constant to add."""
    width = table.cells // table.shape[0]
    target, place = np.divmod(cells, width)
    powers = np.ones(len(table.targets)) if table.powers is None else table.powers.ravel()
    wires = []
    start = 0
    for source, rows in table.parts:
        own = slice(start, start + len(rows))
        start = own.stop
        members, is_real = _members(table.targets[own], target, allow)
        wires.append(Wires(source, (rows[members] * width + place)[:, None], (powers[own][members] * is_real)[:, None]))
    return Terms(wires)


def _tally(table: Tally, cells: Ints, allow: Allow) -> Terms:
    (source,) = table.inputs
    kinds = source.shape[-1]
    lead, way = np.divmod(cells, table.ways)
    window = slice(int(way.min()), int(way.max()) + 1)
    allow(kinds * max(len(cells), window.stop - window.start))
    read = (cells if table.is_tied else lead) * kinds + np.arange(kinds)[:, None]
    powers = table.counts(window)[way - window.start].T
    return Terms(
        [Wires(source, read[:, None], powers[:, None])], 0.0 if table.base is None else table.base().ravel()[way]
    )


def _convolution(table: Convolution, cells: Ints, allow: Allow) -> Terms:
    short, long = sorted(table.inputs, key=lambda side: side.shape[-1])
    allow(2 * len(cells) * short.shape[-1])
    *lead, total = np.unravel_index(cells, table.shape)
    own = np.arange(short.shape[-1])[:, None]
    rest = total - own
    wires = [Wires(short, _flat(short, [*lead, own])), Wires(long, _flat(long, [*lead, rest]))]
    return Terms(wires, np.where((rest >= 0) & (rest < long.shape[-1]), 0, -np.inf))
