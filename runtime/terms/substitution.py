"""Substitution: a circuit's forms in the worlds, or the plans, in which some literal is 1.

Each gate is built anew, with a fresh copy of every PRV whose chances change, so that whatever the literal makes
irrelevant drops out.
"""

import numpy as np

from pdecm.common.arrays import Ints, Mask, distinct, spans, split_rows, starts_of
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.form_store import FormTable
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.guards import unguarded


def given(algebra: Algebra, forms: Forms, rows: Ints, literals: Ints) -> Forms:
    """Each of these rows, in the worlds or plans in which its literal is 1."""
    circuit = algebra.circuit
    forms = unguarded(circuit, forms, rows, literals)[0]
    count = circuit.count
    held = distinct(literals)
    cases = np.searchsorted(held, literals)
    may_change = circuit.level[:count] >= circuit.level[held].min()
    may_change &= circuit.is_random[:count] | ~circuit.is_random[held].all()

    def read(own_cases: Ints, gates: Ints) -> tuple[Forms, Ints, Mask]:
        """Their operands in those cases, the gate of each, and whether it has lost entries."""
        unique = distinct(gates)
        operands, owners = circuit.operands(unique)
        arity = np.bincount(owners, minlength=len(unique))
        places = np.searchsorted(unique, gates)
        gate, wanted = spans(starts_of(arity)[places], arity[places])
        operands, is_cut = unguarded(circuit, operands, wanted, held[own_cases][gate])
        return operands, gate, is_cut

    case, variables = circuit.below(cases[forms.row], forms.column, may_change, lambda *each: read(*each)[:2])
    circuit.require_room(float(circuit.size[variables].sum()))
    columns, origin = circuit.literals(variables)
    keys = np.sort(case[origin] * count + columns)
    images = FormTable()

    def changed(own: Forms, own_cases: Ints) -> tuple[Forms, Mask]:
        """With the images so far in their places, and which forms have any."""
        wanted = own_cases[own.row] * count + own.column
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        is_new = (keys[places] == wanted) & images.has(places)
        return own.only(~is_new) + own.only(is_new).varying.replaced(images[places[is_new]]), own.any(is_new)

    def note(own_cases: Ints, own: Ints, found: Forms) -> None:
        images[np.searchsorted(keys, own_cases * count + own)] = found

    if not len(keys):
        return forms
    is_pivot = variables == circuit.variable[held[case]]
    own, origin = circuit.literals(variables[is_pivot])
    note(case[is_pivot][origin], own, Forms.constants(own == held[case[is_pivot][origin]]))
    rest = np.flatnonzero(~is_pivot & (circuit.kind[variables] >= Kind.OUTCOME))
    rest = rest[np.argsort(circuit.level[variables[rest]], kind="stable")]
    for alike in split_rows([circuit.level[variables[rest]], circuit.kind[variables[rest]]], len(rest)):
        alike = rest[alike]
        operands, gate, is_cut = read(case[alike], variables[alike])
        operands, is_new = changed(operands, case[alike][gate])
        is_changed = np.bincount(gate[is_new | is_cut], minlength=len(alike)) > 0
        if len(alike := alike[is_changed]):
            own, origin = circuit.literals(variables[alike])
            owners = (np.cumsum(is_changed) - 1)[gate[is_changed[gate]]]
            note(case[alike][origin], own, rebuilt(algebra, variables[alike], operands[is_changed[gate]], owners))
    return changed(forms, cases)[0]


def rebuilt(algebra: Algebra, gates: Ints, operands: Forms, owners: Ints) -> Forms:
    """Gates of one kind, on other operands. A variable gives a form for each of its values."""
    circuit = algebra.circuit
    match kind := Kind(circuit.kind[gates[0]]):
        case Kind.OUTCOME:
            return algebra.outcomes(operands, circuit.size[gates], circuit.plate[gates])
        case Kind.POOL:
            return algebra.pooled(operands, circuit.parameter[gates])
        case Kind.CONJUNCTION:
            return algebra.step(operands.summed(owners, len(gates))).complement
        case Kind.PRODUCT:
            return algebra.product(operands[2 * np.arange(len(gates))], operands[2 * np.arange(len(gates)) + 1])
        case Kind.MAXIMUM:
            return algebra.maximum(operands, owners, len(gates))
        case Kind.LINEAR:
            return algebra.within(operands, circuit.lower[gates], circuit.upper[gates])
    return algebra.function(kind, operands, circuit.parameter[gates])
