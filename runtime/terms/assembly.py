"""From a circuit to terms: keep the gates that the utilities and the rows read, over the options of units."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, expand, run_lengths, run_starts, split_rows, starts_of
from pdecm.runtime.terms.actions import Actions
from pdecm.runtime.terms.booking_limits import with_steps_pooled
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.form_store import FormTable
from pdecm.runtime.terms.forms import CANCELLED, Forms
from pdecm.runtime.terms.gates import Kind, gate_values
from pdecm.runtime.terms.sums import too_many_values
from pdecm.runtime.terms.tail_gates import TailRecord
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Block, Gates, Terms
from pdecm.runtime.terms.units import Units, units_for


def assemble(
    circuit: Circuit, actions: Actions, utilities: Forms, rows: Forms, origins: Ints, tails: Sequence[TailRecord] = ()
) -> tuple[Terms, Units]:
    """None of the forms is random, or about a single member of a group."""
    read = np.append(utilities.column, rows.column)
    live = circuit.below(0 * read, read, np.ones(circuit.count, bool))[1][::-1]
    gates = live[circuit.kind[live] > Kind.OUTCOME]
    tails = [record for record in tails if np.isin(record.gates, gates).any()]
    tails, listed = with_steps_pooled(circuit, tails)
    if tails:
        gates = _still_read(circuit, read, gates[circuit.kind[gates] == Kind.TAIL], tails)
    units, within = units_for(circuit, actions, gates, tails, listed)
    columns = _Columns(circuit, units)
    for alike in split_rows([circuit.level[gates], circuit.kind[gates], within >= 0], len(gates)):
        own = gates[alike]
        if within[alike[0]] >= 0:
            columns.fold(own, within[alike])
        elif circuit.kind[own[0]] == Kind.POOL:
            columns.pool(own)
        elif circuit.kind[own[0]] == Kind.TAIL:
            for record in tails:
                columns.add_tails(record, np.isin(record.gates, own))
        else:
            columns.add_gates(own)
    utilities = columns.mapped(utilities)
    objective = utilities.summed(np.zeros(len(utilities), np.int64), 1)
    lower, upper, is_whole = map(np.concatenate, zip(*columns.ranges, strict=True))
    options = units.sizes, columns.unit, units.starts, tuple(columns.gates)
    terms = Terms(*options, lower, upper, is_whole, objective, utilities, columns.mapped(rows), origins)
    if not actions.tables and any(isinstance(each, Tails) for each in terms.too_fine_in_utilities()):
        raise too_many_values()  # a simulation serves those; what none can serve is bracketed
    return terms, units


def _still_read(circuit: Circuit, read: Ints, gates: Ints, tails: Sequence[TailRecord]) -> Ints:
    """These tail gates, and the gates below them and below `read`, by level. Tails read what their records say."""
    for record in tails:
        read = np.append(read, record.operands(np.isin(record.gates, gates)).column)
    below = circuit.below(0 * read, read, circuit.kind[: circuit.count] != Kind.TAIL)[1][::-1]
    gates = np.append(below[circuit.kind[below] > Kind.OUTCOME], gates)
    return gates[np.argsort(circuit.level[gates], kind="stable")]


class _Columns:
    """The *image* of a column of the circuit is a form over those of the terms.

    That of a member's column is over the options of its unit, as if the member were alone in it.
    """

    def __init__(self, circuit: Circuit, units: Units) -> None:
        self._circuit = circuit
        self._units = units
        self._starts = units.starts
        self.unit = expand(units.widths)[0]
        self.gates: list[Block] = []
        self._width = len(self.unit)
        self.ranges = [(np.zeros(self._width), units.sizes[self.unit].astype(np.float64), np.ones(self._width, bool))]
        self._images = FormTable()

        variables = units.actions.variables
        variable, joint = expand(units.widths[units.of_variable])
        options = self._starts[units.of_variable[variable]] + joint
        values = joint // units.strides[variable] % units.bases[variable]
        is_amount = circuit.kind[variables[variable]] == Kind.AMOUNT
        inputs = circuit.literals(variables)[0]
        owners = np.searchsorted(inputs, variables[variable] + np.where(is_amount, 0, values))
        self._images[inputs] = Forms.of(owners, options, np.where(is_amount, values, 1.0), circuit.lower[inputs])

    def mapped(self, forms: Forms) -> Forms:
        return forms.replaced(self._images[forms.column])

    def pool(self, gates: Ints) -> None:
        members = self.mapped(self._circuit.operand(gates))
        self._images[gates] = members.varying + members.constant * self._circuit.parameter[gates]

    def fold(self, gates: Ints, units: Ints) -> None:
        """Gates that each lie within a unit are worked out for each of its options."""
        circuit = self._circuit
        operands, owners = circuit.operands(gates)
        inputs, firsts = self._for_each_option(self.mapped(operands), units[owners])
        gate, joint = expand(self._units.widths[units])
        arity = np.bincount(owners)
        case, place = expand(arity[gate])
        inputs = inputs[firsts[starts_of(arity)[gate[case]] + place] + joint[case]]
        values = gate_values(Kind(circuit.kind[gates[0]]), inputs, run_starts(case), circuit.parameter[gates][gate])
        self._images[gates] = Forms.of(gate, self._starts[units[gate]] + joint, values, np.zeros(len(gates)))

    def add_gates(self, gates: Ints) -> None:
        circuit = self._circuit
        operands, owners = circuit.operands(gates)
        kind = Kind(circuit.kind[gates[0]])
        self.gates.append(Gates(kind, self._width, self.mapped(operands), run_starts(owners), circuit.parameter[gates]))
        self._number(gates)

    def add_tails(self, record: TailRecord, chosen: Mask) -> None:
        if not chosen.any():
            return
        kept = chosen[record.tails]
        parts = record.parts[kept]
        chances = self.mapped(record.chances[kept])
        units = np.full(len(record.copies), -1)
        units[parts[chances.row]] = self.unit[chances.column]
        by_option = self._for_each_option(chances, units[parts])[0]
        outcome, joint = expand(np.append(self._units.widths, 1)[units[parts]])
        order = np.lexsort((joint, parts[outcome]))
        order = order[by_option[order] > 0]
        outcome = outcome[order]
        joint = joint[order]

        starts = run_starts(parts[outcome] * (joint.max(initial=0) + 1) + joint)
        lengths = run_lengths(starts, len(outcome))
        own = parts[outcome[starts]]
        is_chosen = units[own] >= 0
        options = self._starts[units[own[is_chosen]]] + joint[starts][is_chosen]
        copies = Forms(np.flatnonzero(is_chosen), options, np.ones(len(options)), ~is_chosen * record.copies[own])
        tails = (np.cumsum(chosen) - 1)[record.tails[kept][outcome[starts]]]
        values = record.values[kept][outcome]
        is_sure = lengths == 1
        sure = (copies[is_sure] * values[starts[is_sure]]).summed(tails[is_sure], int(chosen.sum()))
        is_drawn = np.repeat(~is_sure, lengths)
        outcomes = expand(lengths[~is_sure])[0], values[is_drawn], by_option[order][is_drawn]
        shifts = self.mapped(record.shifts[chosen]) + sure
        function = record.function, self._width, record.parameter[chosen]
        sums = Tails(*function, shifts, tails[~is_sure], copies[~is_sure], units[own[~is_sure]], *outcomes).merged()
        gates = record.gates[chosen]
        if record.weights is None:
            self.gates.append(sums)
        else:
            firsts = run_starts(gates)
            owners = expand(run_lengths(firsts, len(gates)))[0]
            weights = self.mapped(record.weights[chosen])
            self.gates.append(Cvars(self._width, sums.parameter[firsts], owners, weights, sums))
            gates = gates[firsts]
        self._number(gates)

    def _for_each_option(self, forms: Forms, units: Ints) -> tuple[Floats, Ints]:
        """Each form's value at each option of its unit, or once for unit -1; and where each form's values start."""
        widths = np.append(self._units.widths, 1)[units]
        self._circuit.require_room(float(widths.sum()))
        firsts = starts_of(widths)
        values = np.repeat(forms.constant, widths)
        places = firsts[forms.row] + forms.column - self._starts[units[forms.row]]
        sums = values[places] + forms.amount
        values[places] = np.where(np.abs(sums) <= CANCELLED * np.abs(forms.amount), 0, sums)
        return values, firsts

    def _number(self, gates: Ints) -> None:
        circuit = self._circuit
        self._images[gates] = Forms.columns(self._width + np.arange(len(gates)))
        self.ranges.append((circuit.lower[gates], circuit.upper[gates], circuit.is_whole[gates]))
        self._width += len(gates)
