"""Which noisy gates are factored, and which are kept as whole tables.

A *finding*, which nothing else reads, is always factored. Between other PRVs a small table is kept, since Markov chains
mix worse through trials. So is one on alike individuals, to which more lifting rules apply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Literal

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, joined, row_ids, totals
from pdecm.compiler.ir.entries import has_named
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.model import Model, Parfactor, Prob, Sampling
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.slots import is_plated
from pdecm.compiler.ir.terms import Aggregate, Variable
from pdecm.compiler.ir.walk import atoms, free_logvars, has_total, is_static, subterms, variables_in
from pdecm.compiler.lowering.aggregates import Totals
from pdecm.compiler.lowering.gates.formulas import Conditionals, FormulaGates
from pdecm.compiler.lowering.gates.tables import table_gate
from pdecm.compiler.lowering.gates.trials import GateBuilder, Gates
from pdecm.compiler.lowering.node_table import NodeTable
from pdecm.compiler.lowering.plain_tables import PlainTable
from pdecm.compiler.rewriting.noisy_gates import noisy_gate
from pdecm.grammar.diagnostics import LimitError

_FEW_CELLS = 1 << 8
_MANY_CELLS = 1 << 20


def factoring_for(model: Model) -> Literal["never", "freely"]:
    """Plans, surveys and learning read a statement's own table, or have their own ways with products."""
    has_actions = any(variable.kind == "action" for variable in model.variables)
    has_surveys = any(isinstance(task, Sampling) for task in model.tasks)
    return "never" if has_actions or has_surveys or model.draw else "freely"


class Factoring:
    def __init__(self, model: Model, table: NodeTable, totals: Totals, conditionals: Conditionals) -> None:
        self._model = model
        self._tabulator = totals.tabulator
        self._conditionals = conditionals
        self._builder = GateBuilder(table, totals.trees, totals.tabulator)
        self._is_sparing = model.factoring == "sparingly"
        self._few_cells = _MANY_CELLS if self._is_sparing else _FEW_CELLS

    def of_formula(self, prob: Prob, rows: Rows, whole: Callable[[Prob, Rows], Iterable[Factor]]) -> list[Factor]:
        """The factors of these rows. `whole` gives those of the ones that are not factored."""
        groups = self._tabulator.variables.grounder.groups
        is_doubled = rows.unordered and groups.are_together(rows.positions, rows.unordered).any()  # see mirrors.py
        if not len(rows) or is_doubled or (formula := self._formula(prob)) is None:
            return list(whole(prob, rows))

        def is_wanted(seen: Ints, trials: Floats) -> Mask:
            return np.asarray((seen >= 0) | (4 ** trials.clip(max=64) > _FEW_CELLS) | self._is_finding(prob))

        factors = []
        if not self._shares_totals(prob, rows) and (gates := formula.on(rows, is_wanted)):
            factors = self._builder.factors(gates, chosen := self._pays(prob, gates))
            rows = rows.take(~chosen)
        try:
            return factors + list(whole(prob, rows))
        except LimitError:
            if not (gates := formula.on(rows, lambda seen, trials: trials > 0)):
                raise
        chosen = _has_trials(gates)
        return factors + self._builder.factors(gates, chosen) + list(whole(prob, rows.take(~chosen)))

    def of_table(self, prob: Prob | Parfactor, table: PlainTable) -> list[Factor]:
        """No factors if it is to stay whole."""
        known = self._tabulator.known
        if len(table.nodes) < 3 or isinstance(prob, Parfactor) or self._model.factoring == "never":
            return []
        if (seen := int(known[table.nodes[-1]])) < 0 and table.values[..., 0].size <= self._few_cells:
            return []
        given = known[list(table.nodes[:-1])].tolist()
        chances = table.values[(*(slice(None) if value < 0 else value for value in given), ...)]
        if chances.ndim < 3 or prob.child.variable.range.size < 2:
            return []
        if prob.child.variable.range.kind == "truth":
            chances = np.concatenate([1 - chances, chances], -1)
        nodes = np.array([node for node, value in zip(table.nodes, [*given, -1], strict=True) if value < 0])
        gates = table_gate(chances, nodes, seen, prob.span)
        if gates is None and (formula := self._formula(prob)):  # whose table has lost the digits of `1 - ...`
            gates = formula.on(Rows({}, np.ones(1)), lambda seen, trials: trials > 0)
        return self._builder.factors(gates, self._pays(prob, gates)) if gates else []

    def _formula(self, prob: Prob) -> FormulaGates | None:
        if self._model.factoring == "never" or (gate := noisy_gate(prob)) is None or has_named(prob):
            return None
        return FormulaGates(prob, gate, self._tabulator, self._conditionals)

    def _shares_totals(self, prob: Prob, rows: Rows) -> bool:
        """One count that many children read is cheaper than trials for each of them."""
        grounder = self._tabulator.variables.grounder
        for total in subterms(prob.value) if len(rows) > 1 else ():
            if isinstance(total, Aggregate) and not is_static(total) and set(free_logvars(total)) <= set(prob.logvars):
                anchored, own = grounder.anchored(total, rows)
                if 2 * len(grounder.project(own, free_logvars(anchored))[0]) <= len(rows):
                    return True
        return False

    def _pays(self, prob: Prob, gates: Gates) -> Mask:
        count = len(gates.seen)
        log_cells = np.zeros(count)
        is_group = is_plated(gates.plates)
        rows_of_alike = np.zeros(count)
        for table in gates.trials:
            alike = firsts = np.arange(len(table.owners))
            if has_total(prob.value):  # which lists only how many of the trials with one table take each value
                sums = np.exp(table.below).reshape(len(alike), -1).sum(1)
                alike, firsts = row_ids([table.owners, sums], len(alike))
            values = totals(alike, table.copies, len(firsts)) * (table.below[0, ..., 0].size - 1)
            log_cells += totals(table.owners[firsts], np.log1p(values), count)
            rows_of_alike += totals(table.owners, (table.copies > 1).astype(float), count)
        is_lifted = is_group | ((rows_of_alike == 1) & (count == 1))
        few_cells = max(self._few_cells / count, _FEW_CELLS)
        is_large = log_cells > np.log(np.where(is_group | (rows_of_alike > 0), _MANY_CELLS, few_cells))
        return np.asarray(_has_trials(gates) & (is_large | (~is_lifted & (gates.is_negative | self._is_finding(prob)))))

    def _is_finding(self, prob: Prob) -> bool:
        return not self._is_sparing and prob.child.variable not in self._read

    @cached_property
    def _read(self) -> set[Variable]:
        model = self._model
        parents = {atom.variable for prob in model.probs for atom in atoms(prob.value) if atom != prob.child}
        return parents | variables_in(*(parfactor.value for parfactor in model.parfactors))


def _has_trials(gates: Gates) -> Mask:
    return np.bincount(joined(each.gates for each in gates.children), minlength=len(gates.seen)) > 0
