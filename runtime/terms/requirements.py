"""Restrictions as rows: forms that must be 0 at most. A row on a single gate becomes one on the gate's operands."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Ints, joined, split_rows
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.lines import Lines
from pdecm.runtime.terms.quantities import Quantities

_OPENED = (Kind.CONJUNCTION, Kind.MAXIMUM, Kind.LINEAR, Kind.STEP, Kind.RAMP, Kind.EXP, Kind.LOG, Kind.SIGMOID)
_UNREACHED = 1e300


def stated_rows(quantities: Quantities, restrictions: Restrictions) -> Forms:
    """One for each row that the compiler has made: what is used, less what is available."""
    uses = restrictions.uses
    nodes = restrictions.nodes_of(uses.column)
    lines = Lines(quantities.lowering, restrictions, quantities.numeric)
    listed = ~lines.entries
    taken = quantities.indicators(nodes[listed], (uses.column - restrictions.columns[nodes])[listed])
    parts = [(uses.row[listed], _over_members(quantities, taken * uses.amount[listed], nodes[listed, None]))]
    for variable, own, _ in quantities.lowering.variables.among(lines.nodes):
        positions = quantities.numbers(variable, lines.nodes[own]) - float(variable.range.value(0))
        amounts = positions * lines.slopes[own] + lines.intercepts[own]
        parts.append((lines.rows[own], _over_members(quantities, amounts, lines.nodes[own, None])))
    for summand in restrictions.summands:
        parts.append((summand.rows, _over_members(quantities, _of(quantities, summand.factor), summand.factor.nodes)))
    return Forms.gathered(len(restrictions.limits), parts) - restrictions.limits


def forbidding_rows(quantities: Quantities, factor: Factor) -> Forms:
    """For each cell of the other axes that forbids some values of the last: not all of those together."""
    is_forbidden = np.broadcast_to(factor.table == -np.inf, (len(factor.nodes), *factor.table.shape[1:]))
    if is_forbidden.ndim == 1:
        return Forms.constants(is_forbidden)
    _require_no_twins(quantities, factor)
    quantities.algebra.circuit.require_room(float(np.count_nonzero(is_forbidden)) * is_forbidden.ndim)
    row, *places = np.nonzero(is_forbidden.any(axis=-1))
    clause, last = np.nonzero(is_forbidden[(row, *places)])
    parts = [(clause, quantities.indicators(factor.nodes[row[clause], -1], last))]
    parts += [
        (np.arange(len(row)), quantities.indicators(factor.nodes[row, axis], at)) for axis, at in enumerate(places)
    ]
    return Forms.gathered(len(row), parts) - float(len(places))


def _of(quantities: Quantities, factor: Factor) -> Forms:
    _require_no_twins(quantities, factor)
    return quantities.tabulated(factor.table, factor.nodes)


def _require_no_twins(quantities: Quantities, factor: Factor) -> None:
    plates = quantities.lowering.variables.nodes.plates[factor.nodes].max(axis=2, initial=-1)
    highest = plates.max(axis=1, keepdims=True, initial=-1)
    is_mixed = np.any((plates >= 0) & (plates != highest), axis=1) | factor.ranks.any(axis=(1, 2))
    if is_mixed.any():
        quantities.algebra.circuit.ground(plates[is_mixed].ravel())


def _over_members(quantities: Quantities, forms: Forms, nodes: Ints) -> Forms:
    table = quantities.lowering.variables.nodes
    plates = table.plates[nodes].max(axis=(1, 2), initial=-1)
    return quantities.algebra.pooled(forms, np.append(table.group_sizes, 1.0)[plates])


def simplified(algebra: Algebra, rows: Forms) -> tuple[Forms, Ints]:
    """Rows that allow the same plans, with as few gates as can be. None is about a single member of a group.

    With them comes the place of each among the given rows, or -1 for one that is made anew.
    """
    circuit = algebra.circuit
    done = []
    kept = []
    places = np.arange(len(rows))
    while len(rows):
        lower, upper = circuit.bounds(rows)
        rows = rows[upper > 0]
        lower = lower[upper > 0]
        places = places[upper > 0]
        is_members = rows.any(circuit.plate[rows.column] >= 0)
        done.append(_for_all_members(algebra, rows[is_members]))
        has_gates = rows.any(circuit.size[rows.column] == 0) & ~is_members
        least = circuit.ends(rows)[0]
        is_tight = has_gates & (rows.lengths > 1) & (rows.constant + np.bincount(rows.row, least, len(rows)) == 0)
        is_open = has_gates & (rows.lengths == 1) & (lower <= 0) & rows.any(np.isin(circuit.kind[rows.column], _OPENED))
        is_open &= ~rows.any((circuit.kind[rows.column] == Kind.MAXIMUM) & (rows.amount < 0))
        done.append(rows[is_done := ~(is_members | is_tight | is_open)])
        kept += [np.full(len(done[-2]), -1), places[is_done]]
        own = is_tight[rows.row]
        each = Forms(np.arange(own.sum()), rows.column[own], rows.amount[own], -least[own])
        rows = Forms.stack([each, *_opened(algebra, rows[is_open])])
        places = np.full(len(rows), -1)
    return Forms.stack(done), joined(kept)


def _for_all_members(algebra: Algebra, rows: Forms) -> Forms:
    broken = algebra.step(rows)
    plates = np.full(len(rows), -1)
    np.maximum.at(plates, rows.row, algebra.circuit.plate[rows.column])
    return algebra.pooled(broken, algebra.circuit.lowering.groups.sizes[plates].astype(np.float64))


def _opened(algebra: Algebra, rows: Forms) -> Iterator[Forms]:
    """For rows that each bound one gate, within its range."""
    circuit = algebra.circuit
    for alike in split_rows([circuit.kind[rows.column]], len(rows)):
        gates = rows.column[alike]
        signs = np.sign(rows.amount[alike])
        levels = -rows.constant[alike] / rows.amount[alike]
        operands, owners = circuit.operands(gates)
        match kind := Kind(circuit.kind[gates[0]]):
            case Kind.CONJUNCTION:
                yield operands[signs[owners] < 0]
                yield operands.summed(owners, len(gates))[signs > 0].complement
            case Kind.STEP:
                yield (operands + np.where(circuit.are_whole(operands + 0.5), signs / 2, 0)) * signs
            case _:
                yield (operands - _inverse(kind, levels)[owners]) * signs[owners]


def _inverse(kind: Kind, levels: Floats) -> Floats:
    """Of a rising function. A level that it never reaches gives one that no operand does."""
    with np.errstate(all="ignore"):
        match kind:
            case Kind.EXP:
                levels = np.log(levels)
            case Kind.LOG:
                levels = np.exp(levels)
            case Kind.SIGMOID:
                levels = np.log(levels) - np.log1p(-levels)
    return np.nan_to_num(levels, neginf=-_UNREACHED, posinf=_UNREACHED)
