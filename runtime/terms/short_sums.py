"""The distribution of a sum of a few independent parts, with chances that are forms. Such a sum needs no tail."""

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids, run_lengths, run_starts, spans, totals
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.cells import on_one_variable
from pdecm.runtime.terms.conditioning import Parts
from pdecm.runtime.terms.forms import Forms

LONG_LIST = 200  # values of one variable
_FEW_PARTS = 5
_FEW_ENTRIES = 24  # of all of them, which bounds the sums that they can come to


def is_short(parts: Parts) -> Mask:
    count = len(parts.rest)
    has_copies = np.bincount(parts.rows[parts.plates >= 0], minlength=count) > 0
    entries = totals(parts.rows, parts.forms.lengths.astype(np.float64), count)
    return np.asarray(~has_copies & (parts.counts <= _FEW_PARTS) & (entries <= _FEW_ENTRIES))


def convolved(
    algebra: Algebra, parts: Parts, owners: Ints, values: Floats, chances: Forms
) -> tuple[Ints, Floats, Forms]:
    """Each value of each row's sum: that row, the value and its chance. Part `owners[i]` may be worth `values[i]`."""
    count = len(parts.rest)
    rank = expand(np.bincount(parts.rows, minlength=count))[1]
    starts = run_starts(owners)
    lengths = run_lengths(starts, len(owners))
    rows = np.arange(count)
    sums = np.zeros(count)
    weights = Forms.constants(np.ones(count))
    for step in range(rank.max() + 1):
        part = np.full(count, -1)
        part[parts.rows[rank == step]] = np.flatnonzero(rank == step)
        is_done = part[rows] < 0
        before, outcome = spans(starts[part[rows]], np.where(is_done, 0, lengths[part[rows]]))
        weights = Forms.stack([weights[is_done], algebra.product(weights[before], chances[outcome])])
        sums = np.append(sums[is_done], sums[before] + values[outcome])
        rows = np.append(rows[is_done], rows[before])
        same, firsts = row_ids([rows, sums], len(rows))
        weights = algebra.within(weights.summed(same, len(firsts)), 0, 1)
        rows = rows[firsts]
        sums = sums[firsts]
    return rows, sums, weights


def is_one_list(parts: Parts) -> Mask:
    """Whether all that is random in each sum is the value of one variable, with too many values to condition on."""
    circuit = parts.circuit
    forms = parts.forms
    is_list = on_one_variable(circuit, forms) & (forms.lengths > LONG_LIST) & (parts.plates < 0)
    return np.asarray((parts.counts == 1) & (np.bincount(parts.rows[is_list], minlength=len(parts.rest)) == 1))


def listed_values(parts: Parts) -> tuple[Ints, Floats, Ints]:
    """For each value of the variable of each such sum: the sum, what the variable then adds to it, and the literal."""
    circuit = parts.circuit
    forms = parts.forms
    variables = circuit.variable[forms.column[run_starts(forms.row)]]
    circuit.require_room(float(circuit.size[variables].sum()))
    literals, owners = circuit.literals(variables)
    values = np.zeros(len(literals))
    values[run_starts(owners)[forms.row] + forms.column - variables[forms.row]] = forms.amount
    return parts.rows[owners], values, literals
