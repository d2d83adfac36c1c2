"""A noisy gate, lowered to a node for each trial, a tree of their maximum, and a small table on that.

The trials are chance nodes that no PRV names, so every answer sums them out. An observation that rules out any firing,
such as a negative finding, needs none: it is a weight on each cause apart. Heckerman (1989), "A tractable inference
algorithm for diagnosing multiple diseases".
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from pdecm.common.arrays import Floats, Ints, Mask, joined, row_ids, totals
from pdecm.compiler.ir.aggregation_trees import Trees
from pdecm.compiler.ir.graph import CHANCE, Factor
from pdecm.compiler.ir.slots import is_plated, widen
from pdecm.compiler.lowering.node_table import NodeTable
from pdecm.compiler.lowering.tabulation import Tabulator
from pdecm.grammar.diagnostics import Span


class TrialTable(Struct, frozen=True, eq=False):
    """Trials of one shape."""

    owners: Ints  # the gate of each
    copies: Floats  # how many it stands for, in one grounding of that gate
    below: Floats  # [trial, cell of its causes..., level]: ln P(it stays at or below), for all but the top level
    causes: Ints
    cause_ranks: Ints
    plates: Ints
    ranks: Ints

    def take(self, chosen: Mask) -> TrialTable:
        if chosen.all():
            return self
        return TrialTable(*(array[chosen] for array in astuple(self)))


class ChildTable(Struct, frozen=True, eq=False):
    """Gates whose children's tables have one shape."""

    gates: Ints
    logs: Floats  # [gate, highest trial, cell of other parents..., the child's value]
    nodes: Ints  # the other parents, and then the child
    ranks: Ints


class Gates(Struct, frozen=True, eq=False):
    """One for each row of a `prob`."""

    span: Span
    seen: Ints  # the child's value, or -1
    counts: Floats
    plates: Ints
    ranks: Ints
    trials: Sequence[TrialTable]
    children: Sequence[ChildTable]

    @property
    def is_negative(self) -> Mask:
        """Whether its observation shows that no trial fired."""
        found = np.zeros(len(self.seen), bool)
        for each in self.children:
            if len(at := np.flatnonzero((seen := self.seen[each.gates]) >= 0)):
                found[each.gates[at]] = np.isneginf(each.logs[at, 1:, ..., seen[at]]).reshape(len(at), -1).all(1)
        return found

    @property
    def is_idle(self) -> Mask:
        """Whether its trials make no difference, as in a branch that is not taken."""
        found = np.zeros(len(self.seen), bool)
        for each in self.children:
            found[each.gates] = (each.logs == each.logs[:, :1]).reshape(len(each.gates), -1).all(1)
        return found


class GateBuilder:
    def __init__(self, table: NodeTable, trees: Trees, tabulator: Tabulator) -> None:
        self._table = table
        self._trees = trees
        self._tabulator = tabulator

    def factors(self, gates: Gates, chosen: Mask) -> list[Factor]:
        if not chosen.any():
            return []
        matters = chosen & ~gates.is_idle
        is_negative = gates.is_negative
        factors = [self._unfired(gates, own) for own in _of(gates.trials, matters & is_negative)]
        highest, drawn = self._highest(gates, _of(gates.trials, matters & ~is_negative))
        return factors + drawn + [f for each in gates.children for f in self._children(gates, each, chosen, highest)]

    def _unfired(self, gates: Gates, table: TrialTable) -> Factor:
        logs = table.below[..., 0]
        counts = table.copies * gates.counts[table.owners]
        if table.cause_ranks.size or is_plated(table.plates).any() or len(gates.seen) == 1:
            return self._potential(logs, counts, table.causes, table.cause_ranks, gates.span)
        # Thousands of findings then leave one row for each cause.
        alike, firsts = row_ids(list(table.causes.T), len(logs))
        cells = [totals(alike, each, len(firsts)) for each in logs.reshape(len(logs), -1).T]
        logs = np.stack(cells, 1).reshape(-1, *logs.shape[1:])
        return Factor("potential", logs, table.causes[firsts], table.cause_ranks[firsts], gates.span)

    def _highest(self, gates: Gates, tables: Sequence[TrialTable]) -> tuple[Ints, list[Factor]]:
        """Each gate's node for its highest trial, or -1; and the `prob`s of the trials."""
        if not tables:
            return np.full(len(gates.seen), -1), []
        levels = tables[0].below.shape[-1] + 1
        factors = []
        for table in tables:
            own = self._table.add(table.plates, levels, CHANCE)
            nodes, ranks = _side_by_side((table.causes, table.cause_ranks), (own[:, None], table.ranks[:, None]))
            factors.append(Factor("prob", log_chances(table.below), nodes, ranks, gates.span))
        trials = joined(factor.nodes[:, -1] for factor in factors)
        support = np.full(len(trials), self._trees.support(np.arange(float(levels))))
        copies = np.concatenate([table.copies for table in tables])
        owners = joined(table.owners for table in tables)
        plates = gates.plates[owners]
        deeper = joined((table.plates >= 0).sum(1) for table in tables) > (plates >= 0).sum(1)
        parts = self._trees.gather("max", trials, support, copies, deeper, plates, gates.span)
        return self._trees.totals("max", *parts, owners, gates.plates, gates.span)[0], factors

    def _children(self, gates: Gates, table: ChildTable, chosen: Mask, highest: Ints) -> Iterator[Factor]:
        own = table.gates
        seen = gates.seen[own]
        parents = table.nodes, table.ranks
        with_trials = _side_by_side((highest[own, None], gates.ranks[own, None]), parents)
        for rows, logs, (nodes, ranks) in (
            (chosen[own] & (highest[own] < 0), table.logs[:, 0], parents),
            (highest[own] >= 0, table.logs, with_trials),
        ):
            if len(at := np.flatnonzero(rows & (seen < 0))):
                yield Factor("prob", logs[at], nodes[at], ranks[at], gates.span)
            if len(at := np.flatnonzero(rows & (seen >= 0))):
                likelihood = logs[at, ..., seen[at]]
                yield self._potential(likelihood, gates.counts[own[at]], nodes[at, :-1], ranks[at, :-1], gates.span)

    def _potential(self, logs: Floats, counts: Floats, nodes: Ints, ranks: Ints, span: Span) -> Factor:
        if (repeats := self._tabulator.repeats(counts, nodes, ranks)) is not None:
            logs = logs * repeats.reshape(-1, *[1] * nodes.shape[1])
        return Factor("potential", logs, nodes, ranks, span)


def log_chances(below: Floats) -> Floats:
    """Along the last axis: from ln P(at or below a level), for all but the top one, to ln P(that level)."""
    upper = np.concatenate([below[..., 1:], np.zeros_like(below[..., :1])], -1)
    with np.errstate(all="ignore"):
        steps = np.where(below < upper, upper + np.log(-np.expm1(below - upper)), -math.inf)
    return np.concatenate([below[..., :1], steps], -1)


def with_leaks(logs: Floats, leaks: Floats) -> Floats:
    """The `logs` of a ChildTable, once each gate has a further trial that no cause bears on."""
    if not leaks.any():
        return np.broadcast_to(logs, (len(leaks), *logs.shape[1:]))
    levels = np.arange(logs.shape[1])
    chances = log_chances(leaks).reshape(len(leaks), 1, -1, *[1] * (logs.ndim - 2))
    return np.asarray(np.logaddexp.reduce(chances + logs[:, np.maximum.outer(levels, levels)], axis=2))


def _of(tables: Sequence[TrialTable], gates: Mask) -> list[TrialTable]:
    return [table.take(own) for table in tables if (own := gates[table.owners]).any()]


def _side_by_side(*axes: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    """Of a factor's nodes and their ranks."""
    width = max(ranks.shape[-1] for _, ranks in axes)
    return np.hstack([nodes for nodes, _ in axes]), np.concatenate([widen(ranks, width) for _, ranks in axes], 1)
