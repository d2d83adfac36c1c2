"""The PRVs of a model in the circuit, each after its parents. One that its parents decide is just an expression."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from pdecm.common.arrays import Ints, depths, expand, reachable, split_rows
from pdecm.compiler.interface import Dependencies, require_sound
from pdecm.compiler.ir.entries import LIST_TOLERANCE, certain_value, has_lists
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.model import Model, Prob
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Atom, Const, TableTerm, Term, Variable
from pdecm.compiler.ir.walk import atoms, children, has_total, rebuild
from pdecm.runtime.terms.actions import is_list, is_long
from pdecm.runtime.terms.flattening import Flattener
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.posterior import posterior_network, weighed_nodes
from pdecm.runtime.terms.quantities import Quantities
from pdecm.runtime.terms.tables import Tables, define_by_rows

_ROUNDING = 1e-14

# The nodes that some rows of a statement define, and what defines those of any of the rows.
_Source = tuple[Ints, Callable[[Ints], None]]


def define_prvs(quantities: Quantities, read: Iterable[Variable], tables: Sequence[Tables]) -> None:
    """The actions with these tables, and the PRVs on which they or these variables depend."""
    lowering = quantities.lowering
    variables = lowering.variables
    is_read = np.zeros(variables.declared, bool)
    for variable in (*read, *(each.action for each in tables)):
        is_read[variables.families[variable].nodes] = True
    parents, children = Dependencies(lowering).edges()
    is_weighed = weighed_nodes(lowering, parents, children)
    is_open = (lowering.known[children] < 0) & ~is_weighed[children]  # a fixed action heeds nothing that it sees
    parents = parents[is_open]
    children = children[is_open]
    is_needed = reachable(is_read, children, parents) & (lowering.known < 0)
    if is_weighed.any() or lowering.model.parfactors:
        for factor in posterior_network(lowering, is_weighed, is_needed & is_weighed):
            define_by_table(quantities, factor, np.arange(len(factor.nodes)))
        is_needed &= ~is_weighed
    depth = depths(variables.declared, parents, children)

    quantities.numeric |= _numeric(lowering.model, quantities.numeric)
    probs = [prob for prob in lowering.model.probs if is_needed[variables.families[prob.child.variable].nodes].any()]
    steps = []
    sources = [source for prob in probs for source in _sources(quantities, prob)]
    sources += [(each.nodes, partial(define_by_rows, quantities, each)) for each in tables]
    for nodes, define in sources:
        needed = np.flatnonzero(is_needed[nodes])
        for rows in split_rows([depth[nodes[needed]]], len(needed)):
            steps.append((depth[nodes[needed[rows[0]]]], partial(define, needed[rows])))
    for _, step in sorted(steps, key=lambda each: each[0]):
        step()


def _numeric(model: Model, amounts: set[Variable]) -> set[Variable]:
    """The long integers that are better computed than tabulated. A chain that chance drives is best kept in tables."""
    certain = [prob for prob in model.probs if is_long(prob.child.variable) and certain_value(prob.value, prob.child)]
    random = {prob.child.variable for prob in model.probs if not certain_value(prob.value, prob.child)}
    random |= {variable for variable in model.variables if variable.given}
    numeric = set(amounts)
    for _ in model.variables:
        for prob in model.probs:
            if any(atom.variable in random for atom in atoms(prob.value)):
                random.add(prob.child.variable)
    for _ in certain:
        for prob in certain:
            child = prob.child.variable
            is_wide = has_total(prob.value) or any(atom.variable in numeric for atom in atoms(prob.value))
            if is_wide or child not in random or not is_list(child):
                numeric.add(child)
    return numeric


def _sources(quantities: Quantities, prob: Prob) -> Iterator[_Source]:
    lowering = quantities.lowering
    parents = (atom.variable for atom in atoms(prob.value) if atom != prob.child)
    is_number = prob.child.variable in quantities.numeric and certain_value(prob.value, prob.child) is not None
    if is_number or has_total(prob.value) or any(parent in quantities.numeric for parent in parents):
        require_sound(lowering, prob)
        rows = lowering.rows(prob, prob.child, prob.value)
        define = partial(_define_number if is_number else _define_by_expression, quantities, prob)
        yield lowering.variables.locate(prob.child, rows), lambda chosen: define(rows.take(chosen))
    else:
        for factor in lowering.factors(prob):
            if factor.kind == "prob":
                yield factor.nodes[:, -1], partial(define_by_table, quantities, factor)


def define_by_table(quantities: Quantities, factor: Factor, rows: Ints) -> None:
    if factor.ranks[rows].any():
        quantities.algebra.circuit.ground(quantities.lowering.variables.nodes.plates[factor.nodes[rows]].ravel())
    nodes = factor.nodes[rows]
    table = np.exp(factor.table[rows] if len(factor.table) > 1 else factor.table)
    size = table.shape[-1]
    by_value = np.moveaxis(np.broadcast_to(table, (len(rows), *table.shape[1:])), -1, 1)
    by_value = by_value.reshape(len(rows) * size, *table.shape[1:-1])
    _define_by_chances(quantities, nodes[:, -1], quantities.tabulated(by_value, np.repeat(nodes[:, :-1], size, axis=0)))


def _define_number(quantities: Quantities, prob: Prob, rows: Rows) -> None:
    certain = certain_value(prob.value, prob.child)
    assert certain is not None
    among = prob.child.variable.range
    numbers = _flattened(quantities, prob, [certain], rows)[0]
    numbers = quantities.algebra.within(numbers, among.value(0), among.value(among.size - 1))
    quantities.define_numbers(quantities.lowering.variables.locate(prob.child, rows), numbers)


def _define_by_expression(quantities: Quantities, prob: Prob, rows: Rows) -> None:
    algebra = quantities.algebra
    among = prob.child.variable.range
    if among.kind == "truth":
        [chance] = _flattened(quantities, prob, [prob.value], rows)
        by_value = [chance.complement, chance]
    else:
        algebra.circuit.require_room(float(among.size) * len(rows))
        terms = [_with_value(prob.value, prob.child, value) for value in among.values().tolist()]
        by_value = _flattened(quantities, prob, terms, rows)
        if has_lists(prob):
            by_value = _rescaled(quantities, prob, by_value)
    node, value = expand(np.full(len(rows), among.size))
    chances = Forms.stack(by_value)[value * len(rows) + node]
    _define_by_chances(quantities, quantities.lowering.variables.locate(prob.child, rows), chances)


def _flattened(quantities: Quantities, prob: Prob, terms: list[Term], rows: Rows) -> list[Forms]:
    flattener = Flattener(quantities, prob)
    flattener.plates(rows)
    return [flattener.forms(term, rows) for term in terms]


def _rescaled(quantities: Quantities, prob: Prob, chances: list[Forms]) -> list[Forms]:
    algebra = quantities.algebra
    count = len(chances[0])
    total = Forms.stack(chances).summed(np.tile(np.arange(count), len(chances)), count)
    if (error := np.abs(np.append(*algebra.tight_bounds(total)) - 1).max()) < _ROUNDING:
        return chances
    if error > LIST_TOLERANCE:
        quantities.lowering.factors(prob)
    total = algebra.within(total, 1 - LIST_TOLERANCE, 1 + LIST_TOLERANCE)
    scale = algebra.function(Kind.POWER, total, -1.0)
    return [algebra.product(chance, scale) for chance in chances]


def _with_value(term: Term, child: Atom, value: float) -> Term:
    if term == child:
        return Const(value)
    if isinstance(term, TableTerm) and term.args == (child,):
        return term.entries[int(term.choice[term.ranges[0].positions(np.array(value))])]
    return rebuild(term, [_with_value(part, child, value) for part in children(term)])


def _define_by_chances(quantities: Quantities, nodes: Ints, chances: Forms) -> None:
    table = quantities.lowering.variables.nodes
    plates = table.plates[nodes].max(axis=1, initial=-1)
    quantities.define_indicators(nodes, quantities.algebra.outcomes(chances, table.sizes[nodes], plates))
