"""The circuit's inputs that a plan sets.

Yes-or-no actions of which at most one may be taken become one variable, as if they were written as one action with
many values. An integer action with a long range becomes one column, whatever its length.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import NO_INTS, Ints, Mask, expand, joined
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Lookup, TableTerm, Term, Variable
from pdecm.compiler.ir.walk import atoms, free_logvars, has_total, measures, subterms
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.operators import TABULATED
from pdecm.runtime.terms.quantities import Quantities
from pdecm.runtime.terms.tables import Tables, add_tables

LONG_RANGE = 8  # values; an integer with more is a number, not a list
_LONGEST_LIST = 4_096
_MOST_SUMMANDS = 256  # values
_FEW_BITS = 10  # that name a world; so few worlds are listed as scenarios
_SHORT_LIST = 32  # values; so few are labels even where a utility tests only a function of them, such as a distance


class Actions(Struct, frozen=True, eq=False):
    """How the open actions' nodes are read from the variables."""

    variables: Ints  # first literals, or the columns of amounts; they ascend
    nodes: Ints  # after the declared ones, the rows of the `tables`
    owners: Ints  # [node]: a place in `variables`
    turns: Ints  # [node]: in an exclusive set, the variable's value at which it is the one taken; otherwise -1
    taken: Ints  # [node]: in an exclusive set, the position of the value that counts as taken
    exclusive_rows: Ints  # of the restrictions, which can then never be broken
    tables: tuple[Tables, ...]


def amounts_of(model: Model) -> set[Variable]:
    """The integer actions that are used as numbers, not as labels."""
    labels = {restrict.action.variable for restrict in model.restricts if is_list(restrict.action.variable)}
    for part in (part for term in _expressions(model) for part in subterms(term)):
        is_test = isinstance(part, Apply) and part.op in ("==", "!=", "in")
        tested = part.args if isinstance(part, TableTerm) else part.operands if is_test else ()  # type: ignore[union-attr]
        if isinstance(part, Lookup):
            tested = tuple(atom for arg in part.args if not has_total(arg) for atom in atoms(arg))
        if isinstance(part, Apply) and part.op in TABULATED:
            tested = tuple(atoms(part))
        labels.update(each.variable for each in tested if isinstance(each, Atom) and is_list(each.variable))
    for part in (part for utility in model.utilities for part in subterms(utility.value)):
        if isinstance(part, Apply) and part.op in ("==", "!=", "in") and not has_total(part):
            labels.update(each.variable for each in atoms(part) if each.variable.range.size <= _SHORT_LIST)
    labels.update(each for each in scaling_own_risks(model) if each.range.size <= _MOST_SUMMANDS)
    drawn = {prob.child.variable for prob in model.probs}
    return {each for each in model.variables if each.kind == "action" and is_long(each)} - labels - drawn


def scaling_own_risks(model: Model, in_tails: bool = False) -> Iterator[Variable]:
    """What meets an individual's own PRV in a total, so that each of its values is a summand.

    The total is in a `cvar`, or with `in_tails` also in a chance constraint.
    """
    bodies = [each.body for term in _expressions(model) for each in measures(term) if each.function == "cvar"]
    bodies += [each.condition for each in model.requires if in_tails and each.probability is not None]
    shared = sum(math.log2(each.range.size) for each in model.variables if each.kind == "prv" and not each.logvars)
    for total in (part for body in bodies for part in subterms(body) if isinstance(part, Aggregate)):
        own = [atom.variable for atom in atoms(total.body) if set(free_logvars(atom)) & set(total.bound)]
        bits = sum(math.log2(each.range.size) for each in set(own) if each.kind == "prv")
        if bits and shared + bits * math.prod(logvar.domain.size for logvar in total.bound) > _FEW_BITS:
            yield from own


def is_long(variable: Variable) -> bool:
    among = variable.range
    return among.kind == "integer" and among.is_consecutive and among.size > LONG_RANGE


def is_list(variable: Variable) -> bool:
    return variable.range.size <= _LONGEST_LIST


def _expressions(model: Model) -> Iterator[Term]:
    yield from (each.value for each in model.probs)
    yield from (each.value for each in model.utilities)
    yield from (each.condition for each in model.requires)


def define_actions(quantities: Quantities, restrictions: Restrictions, amounts: set[Variable]) -> Actions:
    lowering = quantities.lowering
    algebra = quantities.algebra
    table = lowering.variables.nodes
    declared = lowering.variables.declared
    plates = table.plates[:declared].max(axis=1, initial=-1)
    is_open = lowering.open_actions

    may_be_exclusive = is_open & (plates < 0) & (table.sizes[:declared] == 2)
    for variable, family in lowering.variables.families.items():
        may_be_exclusive[family.nodes] &= not variable.given
    rows, sets, members, taken = _exclusive_sets(restrictions, may_be_exclusive)
    lengths = np.bincount(sets, minlength=len(rows))
    firsts = algebra.circuit.add_choices(lengths + 1, np.full(len(rows), -1))
    turns = expand(lengths)[1] + 1
    chosen = algebra.literal(np.repeat(firsts[sets] + turns, 2))
    is_other = (np.tile([0, 1], len(members)) != np.repeat(taken, 2)).astype(np.float64)
    quantities.define_indicators(members, chosen * (1 - 2 * is_other) + is_other)
    is_open[members] = False

    variables = [firsts]
    nodes = [members]
    tables: list[Tables] = []
    for variable, family in lowering.variables.families.items():
        own = family.nodes[is_open[family.nodes]]
        among = variable.range
        if variable.given:
            is_amount = (plates[own] < 0) & (variable in amounts)
            for kind in set(is_amount.tolist()):
                first = declared + sum(len(each.inputs) for each in tables)
                tables.append(add_tables(quantities, variable, own[is_amount == kind], first, kind))
                variables.append(tables[-1].inputs)
                nodes.append(first + np.arange(len(tables[-1].inputs)))
            continue
        if variable in amounts and len(single := own[plates[own] < 0]):
            ends = (np.full(len(single), among.value(position)) for position in (0, among.size - 1))
            variables.append(algebra.circuit.add_amounts(*ends))
            nodes.append(single)
            quantities.define_numbers(single, Forms.columns(variables[-1]))
            own = own[plates[own] >= 0]
        if len(own):
            variables.append(algebra.circuit.add_choices(table.sizes[own], plates[own]))
            nodes.append(own)
            quantities.define_indicators(own, algebra.literal(algebra.circuit.literals(variables[-1])[0]))
    quantities.numeric |= amounts
    others = np.arange(len(rows), sum(map(len, variables)))
    unset = np.full(len(others), -1)
    owners = np.append(sets, others)
    exclusive = np.append(turns, unset), np.append(taken, unset), rows
    return Actions(joined(variables), joined(nodes), owners, *exclusive, tuple(tables))


def _exclusive_sets(restrictions: Restrictions, eligible: Mask) -> tuple[Ints, Ints, Ints, Ints]:
    """Disjoint rows that allow one of their actions: those rows, and each action's set, node and counted value."""
    uses = restrictions.uses
    nodes = restrictions.nodes_of(uses.column)
    least = uses.by_row(np.minimum, uses.amount)
    is_exclusive = (uses.by_row(np.maximum, uses.amount) <= restrictions.limits) & (2 * least > restrictions.limits)
    is_exclusive &= (least > 0) & (uses.by_row(np.minimum, eligible[nodes]) > 0) & (np.diff(uses.bounds()) > 1)
    for summand in restrictions.summands:
        is_exclusive[summand.rows] = False
    is_taken = np.zeros(len(eligible), bool)
    entries = [NO_INTS]
    # The statement whose sets are the longest goes first.
    blocks = [
        np.flatnonzero(is_exclusive[uses.row] & (uses.row >= b.first) & (uses.row < b.rows.stop))
        for b in restrictions.blocks
    ]
    for own in sorted(filter(len, blocks), key=lambda own: -len(own) / len(set(uses.row[own].tolist()))):
        first_use = np.full(len(eligible), -1)
        first_use[nodes[own[::-1]]] = own[::-1]
        is_exclusive[uses.row[own[is_taken[nodes[own]] | (first_use[nodes[own]] != own)]]] = False
        entries.append(own[is_exclusive[uses.row[own]]])
        is_taken[nodes[entries[-1]]] = True
    chosen = np.sort(joined(entries))
    sets = (np.cumsum(is_exclusive) - 1)[uses.row[chosen]]
    return np.flatnonzero(is_exclusive), sets, nodes[chosen], uses.column[chosen] - restrictions.columns[nodes[chosen]]
