"""A *guard* of a column is a literal without which the column is 0.

A sum over the scenarios has a guarded entry for each. Each scenario reads only its own, or else conditioning on all of
them would take time that grows with the square of their number.
"""

import numpy as np

from pdecm.common.arrays import Ints, Mask, distinct, find_rows, row_ids
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind

MANY_VALUES = 4  # of a variable whose literals are worth looking for


def guards(circuit: Circuit, columns: Ints, is_wanted: Mask) -> Ints:
    """For each column, a guard among the wanted literals, or -1."""
    found = np.where(is_wanted[columns], columns, -1)
    gates = np.flatnonzero(np.isin(circuit.kind[columns], (Kind.PRODUCT, Kind.CONJUNCTION)))
    operands, owners = circuit.operands(columns[gates])
    # A product's operand is then the literal, and a conjunction's is one less that.
    zero_at = np.where(circuit.kind[columns[gates]] == Kind.PRODUCT, 0.0, 1.0)[owners]
    is_guard = ((operands.lengths == 1) & (operands.constant == zero_at))[operands.row] & is_wanted[operands.column]
    found[gates[owners[operands.row[is_guard]]]] = operands.column[is_guard]
    return found


def unguarded(circuit: Circuit, forms: Forms, rows: Ints, literals: Ints) -> tuple[Forms, Mask]:
    """These rows, each without the entries that its literal makes 0; and which rows have lost any."""
    variables = circuit.variable[literals]
    is_wanted = np.zeros(circuit.count, bool)
    is_wanted[circuit.literals(distinct(variables[circuit.size[variables] >= MANY_VALUES]))[0]] = True
    guard = guards(circuit, forms.column, is_wanted) if is_wanted.any() else np.full(len(forms.column), -1)
    if not np.any(guard >= 0):
        return forms[rows], np.zeros(len(rows), bool)
    pivots = np.full(len(forms), -1)
    pivots[forms.row[guard >= 0]] = circuit.variable[guard[guard >= 0]]
    is_guarded = (guard >= 0) & (circuit.variable[guard] == pivots[forms.row])
    keys = [forms.row[is_guarded], guard[is_guarded]]
    slices, firsts = row_ids(keys, len(keys[0]))
    own = Forms.of(slices, forms.column[is_guarded], forms.amount[is_guarded], np.zeros(len(firsts) + 1))

    is_cut = pivots[rows] == variables
    cut = np.flatnonzero(is_cut)
    kept = own[find_rows([key[firsts] for key in keys], [rows[cut], literals[cut]]) % len(own)]  # the last is empty
    parts = [(np.flatnonzero(~is_cut), forms[rows[~is_cut]]), (cut, forms.only(~is_guarded)[rows[cut]]), (cut, kept)]
    return Forms.gathered(len(rows), parts), is_cut


def chances_beside(circuit: Circuit, literals: Ints, monomials: Forms) -> Forms:
    """Each literal's chance, without the entries that its monomial, which is to multiply it, would make 0."""
    guard = guards(circuit, monomials.column, circuit.size[: circuit.count] >= MANY_VALUES)
    guarded = monomials.row[guard >= 0]
    if not len(guarded):
        return circuit.chance(literals)
    own = distinct(literals[guarded])
    cut = unguarded(circuit, circuit.chance(own), np.searchsorted(own, literals[guarded]), guard[guard >= 0])[0]
    others = np.delete(np.arange(len(literals)), guarded)
    return Forms.gathered(len(literals), [(guarded, cut), (others, circuit.chance(literals[others]))])
