"""The mean of a function of a sum of independent parts, as a gate over the chances of the parts' values."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, distinct, expand, row_ids, run_starts, totals
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.cells import Cells, cell_counts, on_one_variable
from pdecm.runtime.terms.conditioning import Parts
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind

_FEW_WORLDS = 32  # that are better listed than convolved
_PART_CELLS = 1_024
_PART_PLANS = 1_024


class TailRecord(Struct, frozen=True, eq=False):
    """The sums of some tail gates. In outcome i, the part `parts[i]` of the sum `tails[i]` is worth `values[i]`.

    Sums with `weights` are the branches of `cvar`s, whose levels are the parameters. Any other has a gate of its own.
    """

    gates: Ints  # [sum]
    function: Kind
    parameter: Floats
    shifts: Forms  # what is not random in each sum
    tails: Ints
    parts: Ints
    values: Floats
    chances: Forms
    copies: Floats  # [part]
    weights: Forms | None

    def operands(self, chosen: Mask) -> Forms:
        """Of these sums."""
        weights = [] if self.weights is None else [self.weights[chosen]]
        return Forms.stack([self.shifts[chosen], self.chances[chosen[self.tails]], *weights])


def is_tail(parts: Parts) -> Mask:
    """For each sum: whether its worlds are many, and each of its parts can be listed."""
    others = np.flatnonzero(~_is_truth(parts))
    forms = parts.forms[others]
    unlisted = others[~on_one_variable(parts.circuit, forms) & (cell_counts(parts.circuit, forms) > _PART_CELLS)]
    is_listed = np.bincount(parts.rows[unlisted], minlength=len(parts.rest)) == 0
    are_many = (parts.counts > 1) & (parts.log_worlds > math.log(_FEW_WORLDS + 1))
    return np.asarray(is_listed & are_many & parts.are_apart() & ~parts.is_of_a_member)


def _is_truth(parts: Parts) -> Mask:
    return np.asarray((parts.forms.lengths == 1) & parts.forms.any(parts.circuit.is_binary(parts.forms.column)))


class TailGates:
    def __init__(self, algebra: Algebra, mean: Callable[[Forms], Forms]) -> None:
        self._circuit = algebra.circuit
        self._mean = mean
        self.records: list[TailRecord] = []

    def add(self, functions: Ints, parts: Parts, outcomes: tuple[Ints, Floats, Forms]) -> Forms:
        """For these random gates, which are of one kind, given the parts of their operands."""
        return self._add(functions, parts, outcomes, np.arange(len(functions)), None)

    def add_mixtures(self, names: Ints, parts: Parts, owners: Ints, weights: Forms) -> Forms:
        """The `cvar`s of these random gates at their parameters, given the parts, gate and chance of each branch."""
        return self._add(names, parts, outcomes_of(parts), owners, weights)

    def _add(
        self, functions: Ints, parts: Parts, outcomes: tuple[Ints, Floats, Forms], of_sum: Ints, weights: Forms | None
    ) -> Forms:
        circuit = self._circuit
        owners, values, indicators = outcomes
        chances = self._mean(indicators)
        is_plain = circuit.is_monomial[chances.column] | (circuit.plate[chances.column] >= 0)
        if not (is_plain.all() or self._read_few_actions(distinct(chances.column[~is_plain]))):
            raise LimitError.at(None, "a part of a total depends on too many actions for the total to be one term")
        tails = parts.rows[owners]
        for_each_sum = [parts.rest] if weights is None else [parts.rest, weights]
        readers = np.append(np.tile(of_sum, len(for_each_sum)), of_sum[tails])
        operands = Forms.stack([*for_each_sum, chances])[np.argsort(readers, kind="stable")]
        bounds = circuit.lower[functions], circuit.upper[functions]
        arity = np.bincount(readers)
        gates = circuit.gates(Kind.TAIL, operands, bounds, parameter=functions.astype(np.float64), arity=arity)
        kind = Kind(circuit.kind[functions[0]])
        sums = parts.rest, tails, owners, values, chances, parts.copies
        self.records.append(TailRecord(gates[of_sum], kind, circuit.parameter[functions[of_sum]], *sums, weights))
        return Forms.columns(gates)

    def _read_few_actions(self, columns: Ints) -> bool:
        """Whether each is a function of so few actions, and of no total, that it can be listed."""
        circuit = self._circuit
        owners, below = circuit.below(np.arange(len(columns)), columns, np.ones(circuit.count, bool))
        kinds = circuit.kind[below]
        values = np.where(kinds == Kind.AMOUNT, (circuit.upper - circuit.lower)[below] + 1, circuit.size[below])
        are_few = np.bincount(owners, np.log(np.maximum(values, 1))).max() <= math.log(_PART_PLANS + 1)
        return bool(are_few and not np.any((kinds == Kind.POOL) | (kinds == Kind.TAIL)))


def crossed_by_any(parts: Parts, owners: Ints, values: Floats, side: int) -> tuple[Mask, Mask]:
    """Whether each sum crosses 0 once any part leaves its least value (for side -1, its most); and those values."""
    ends = side * np.minimum.reduceat(side * values, run_starts(owners))
    is_extreme = values == ends[owners]
    gaps = np.full(len(parts.rest), np.inf)
    np.minimum.at(gaps, parts.rows[owners[~is_extreme]], np.abs(values - ends[owners])[~is_extreme])
    start = parts.rest.constant + totals(parts.rows, ends * parts.copies, len(gaps))
    is_crossed = ((start > 0) == (side < 0)) & ((start + side * gaps > 0) == (side > 0))
    return is_crossed & (parts.rest.lengths == 0), is_extreme


def outcomes_of(parts: Parts) -> tuple[Ints, Floats, Forms]:
    """Each value of each part, in the order of the parts: that part, the value, and whether the part takes it."""
    is_polynomial = ~_is_truth(parts)
    cells = Cells(parts.circuit, parts.forms[is_polynomial])
    possible = np.flatnonzero(cells.is_possible)
    firsts = possible[row_ids([cells.form[possible], cells.values[possible]], len(possible))[1]]
    like = cells.form[firsts]
    parts.circuit.require_room(float(cells.counts[like].sum()))
    outcome, index = expand(cells.counts[like])
    is_taken = cells.values[cells.starts[like][outcome] + index] == cells.values[firsts][outcome]

    truths = parts.forms[~is_polynomial]
    holds = Forms.columns(truths.column)
    owners = np.append(np.flatnonzero(is_polynomial)[like], np.tile(np.flatnonzero(~is_polynomial), 2))
    values = np.concatenate([cells.values[firsts], 0 * truths.amount, truths.amount])
    indicators = Forms.stack([cells.polynomials(is_taken.astype(np.float64), like), holds.complement, holds])
    order = np.argsort(owners, kind="stable")
    return owners[order], values[order], indicators[order]
