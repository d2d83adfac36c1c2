"""Lifted variable elimination: plan the rules' steps on shapes, report their cost, and then run them.

Poole (2003), "First-order probabilistic inference"; de Salvo Braz, Amir and Roth (2005), "Lifted first-order
probabilistic inference". Each rule has a module in rules/.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, arrows, components
from pdecm.compiler.ir.graph import DERIVED, Factor, Graph
from pdecm.runtime.exact.buckets import KEEP, MAX, SUM, Bucket, TableRows
from pdecm.runtime.exact.outcomes import Outcome, Remainder, magnifying, steady
from pdecm.runtime.exact.refusals import too_costly, unlifted
from pdecm.runtime.exact.rules import schedule
from pdecm.runtime.exact.rules.aggregate_inlining import can_inline, inline_aggregates, is_definition
from pdecm.runtime.exact.state import State
from pdecm.runtime.exact.tape import Given, LazyTable, Tape, TooCostly
from pdecm.runtime.exact.transforms import Power
from pdecm.runtime.exact.wide_pieces import check_a_piece
from pdecm.runtime.structure.chaining import chained
from pdecm.runtime.structure.graph_structure import Structure

if TYPE_CHECKING:
    from pdecm.runtime.exact.monte_carlo_arithmetic import Rerun

_NODE_CELLS = 4  # that the state holds for each node
_PLANNING_CELLS = 9  # that sorting rows into buckets takes, for each node of each row

# Where rounding could show:
_RERUNS = 4  # times the work of a plain run
_DECIMAL_WORK = 2e6
_DECIMAL_CELLS = 15  # the memory of one long decimal
_BLUR_CELLS = 5  # that are held to put an error on one


class Elimination:
    """The steps that sum out every node of a graph, but for those to `maximise` or to `keep`.

    `by_buckets` is for a caller that reads the steps themselves, which a contraction tree would hide.
    """

    def __init__(
        self,
        graph: Graph,
        keep: Mask | None = None,
        maximise: Mask | None = None,
        count: bool = True,
        work: float = limits.EXACT_WORK,
        by_buckets: bool = False,
    ) -> None:
        self.graph = graph
        self._by_buckets = by_buckets
        roles = _roles(graph, keep, maximise)
        self._rerun: Rerun | None = None
        try:
            try:
                self._build(roles, count, work, inline=False)
            except TooCostly:
                if not can_inline(graph) or (graph.nodes.kinds[roles == KEEP] == DERIVED).any():
                    raise
                self._build(roles, count, work, inline=True)
        except TooCostly as costly:
            raise too_costly(graph, self._state, costly) from None
        self.steps = self._tape.steps
        self.eliminated = self._state.eliminated
        self.cost = self._tape.cost
        if self.magnified:
            self.cost = replace(self.cost, work=_RERUNS * self.cost.work + _DECIMAL_WORK)
        self.cells = work - self._tape.work_left
        self.histograms = {n: each for n, each in self._state.histograms.items() if self._state.roles[n] == KEEP}

    def _build(self, roles: Ints, count: bool, work: float, inline: bool) -> None:
        graph = self.graph
        structure = Structure(graph)
        self._tape = Tape(work, graph.held_bytes)
        self._state = state = State(graph, roles, self._tape)
        self._probes: dict[int, LazyTable] = {}
        self._factors: dict[LazyTable, Factor] = {}
        slots = sum(nodes.size for nodes in structure.scopes)
        self._tape.reserve(_NODE_CELLS * len(roles) + slots, _PLANNING_CELLS * slots)
        needed = (roles == KEEP) | (roles == MAX) & (graph.nodes.kinds != DERIVED)
        kept = structure.pruned(needed, fully=False)
        check_a_piece(kept, roles == KEEP, work)
        is_plain_sum = kept.links and not self._by_buckets and (roles == SUM).all()
        state.links = list((chained(kept) if is_plain_sum else kept).links)
        state.gathers = list(kept.gathers)
        self.magnified = magnifying(graph.nodes, kept.factors)
        state.is_magnified = self.magnified is not None
        state.by_buckets = self._by_buckets or state.is_magnified  # only buckets can be rerun in decimals
        for factor in kept.factors:
            if not (inline and is_definition(factor, graph)):
                state.add([TableRows.of(self._table(factor), factor.nodes, factor.ranks)])
        if inline:
            inline_aggregates(state, graph)
        self._lift(count)
        self._eliminate_single_nodes()
        self._root = self._total()
        if self.magnified:  # reruns hold long decimals, and a blurred copy of each given table
            sizes = [table.cells for table in (*self._factors, *self._tape.tables)]
            decimals = _DECIMAL_CELLS * min(sum(sizes), limits.DECIMAL_CELLS)
            self._tape.reserve(decimals + sum(table.cells for table in self._factors), _BLUR_CELLS * max(sizes))

    def run(self, gap: Callable[[Outcome, Outcome], float] | None = None) -> Outcome:
        """Refuses if rounding could show: in all but ln Z, or else in what `gap` measures between two outcomes."""
        if not self.magnified:
            return self._outcome(self._tape.forward() + float(self._root.weight[0]))
        return steady(self.trial, gap or Outcome.gap, self.magnified)

    def filled_buckets(self) -> list[Bucket]:
        """The steps on single nodes, in order, with their operands' weights as floats."""
        self._tape.forward()
        return self.eliminated

    def recording(self) -> tuple[Tape, LazyTable, dict[int, LazyTable]]:
        """The tape, its root, and each probe's table by the `id` of its nodes: to run it with other weights there."""
        return self._tape, self._root, self._probes

    def forget(self) -> None:
        """Let go of the tables of the last run, where many plans are held at once."""
        self._tape.forget()
        self._rerun = None

    def trial(self, cells: float, number: int) -> tuple[Outcome, bool]:
        """With so many cells in long decimals, and but for trial 0 with errors of the size of rounding put in.

        Also whether anything was rounded at all.
        """
        from pdecm.runtime.exact.monte_carlo_arithmetic import Rerun

        self._rerun = self._rerun or Rerun(self._tape, self._root, self._factors)
        log_z = self._rerun.forward(cells, number)
        utilities = (table.utility for table in self._tape.tables if table.utility is not None)
        stake = max((float(np.abs(each[np.isfinite(each)]).max(initial=0)) for each in utilities), default=0)
        return replace(self._outcome(float(log_z)), long_log_z=log_z, stake=stake), self._rerun.has_rounded

    def _outcome(self, log_z: float) -> Outcome:
        if self._probes and log_z > -np.inf:
            self._tape.backward(self._root)
        remainder = []
        for block in self._state.blocks:
            weight = block.table.weight[block.rows]
            utility = block.table.utility
            utility = np.zeros(weight.shape) if utility is None else utility[block.rows]
            remainder.append(Remainder(block.nodes, block.ranks, weight, utility))
        constant = 0.0 if self._root.utility is None else float(self._root.utility[0])
        roles = self._state.roles
        return Outcome(
            log_z, constant, remainder, self._counts(), bool((roles == SUM).all()), bool((roles == MAX).any())
        )

    def _counts(self) -> dict[int, Floats]:
        return {key: np.zeros(t.shape) if t.expected is None else t.expected for key, t in self._probes.items()}

    def _table(self, factor: Factor) -> LazyTable:
        count = len(factor.nodes)
        if factor.kind == "utility":
            return Given(count, np.zeros((1, *factor.table.shape[1:])), factor.table)
        table = Given(count, factor.table, is_probe=factor.kind == "probe")
        if table.is_probed:
            self._probes[id(factor.nodes)] = table
        self._factors[table] = factor
        return table

    def _lift(self, count: bool) -> None:
        if (stuck := schedule.lift(self._state, count)).any():
            raise unlifted(self.graph, self._state, stuck)

    def _eliminate_single_nodes(self) -> None:
        schedule.eliminate_single_nodes(self._state)

    def _total(self) -> LazyTable:
        if not (numbers := self._state.numbers):
            return Given(1, np.zeros(1))
        powers = np.concatenate([powers for _, _, powers in numbers])
        parts = [(table, rows) for table, rows, _ in numbers]
        return self._tape.add(Power(parts, np.zeros(len(powers), np.int64), powers))


def _roles(graph: Graph, keep: Mask | None, maximise: Mask | None) -> Ints:
    roles = np.full(len(graph.nodes.sizes), SUM)
    if maximise is not None:
        roles[np.flatnonzero(maximise)] = MAX
        # An aggregate of maximised nodes alone is decided by them, so maximising over it is the same, and cheaper.
        derived = graph.nodes.kinds == DERIVED
        ties = [f.nodes for f in graph.factors if f.kind == "prob" and derived[f.nodes[0, -1]]]
        inputs, results = arrows(ties + graph.joins)
        root = components(len(roles), inputs[derived[inputs]], results[derived[inputs]])
        is_summed = np.zeros(len(roles), bool)
        is_summed[root[results[~derived[inputs] & (roles[inputs] == SUM)]]] = True
        roles[derived & ~is_summed[root]] = MAX
    if keep is not None:
        roles[np.flatnonzero(keep)] = KEEP
    return roles
