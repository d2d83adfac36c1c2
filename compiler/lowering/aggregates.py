"""Aggregates over PRVs, lowered to a node for each term and a tree of partial results."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct, find_rows, row_ids, split_rows, totals
from pdecm.common.frozen import read_only
from pdecm.compiler.ir import supports
from pdecm.compiler.ir.aggregation_trees import Trees
from pdecm.compiler.ir.graph import DERIVED, Factor, Graph
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.operators import apply
from pdecm.compiler.ir.rows import Instances, Rows, fold
from pdecm.compiler.ir.slots import widen
from pdecm.compiler.ir.terms import Aggregate, Logvar, Term
from pdecm.compiler.ir.walk import free_logvars, has_total
from pdecm.compiler.lifting import memory
from pdecm.compiler.lowering.aggregation_order import nearest_causes
from pdecm.compiler.lowering.node_table import NodeTable
from pdecm.compiler.lowering.occurrence import Occurrence
from pdecm.compiler.lowering.tabulation import Input, RowBatch, Tabulator
from pdecm.compiler.lowering.variables import Variables
from pdecm.compiler.rewriting.rephrasing import NO_TERM, as_maximum, nested
from pdecm.grammar.diagnostics import Span

if TYPE_CHECKING:
    from pdecm.compiler.ir.thresholds import Window
    from pdecm.compiler.lowering.cut_offs import CutOffs

_LONG = 64  # values
_OPS: dict[str, Literal["max", "min"]] = {"any": "max", "max": "max", "all": "min", "min": "min"}


class _Lowered(Struct, frozen=True, eq=False):
    """For each instance of an aggregate: its value is its node's, combined with `offsets`, over `divisors`.

    If it `descends`, its node has how far a sum lies below `offsets`.
    """

    keys: list[Ints]
    nodes: Ints
    supports: Ints
    offsets: Floats
    divisors: Floats
    descends: bool


class Totals:
    """Lowers each aggregate once, and keeps the factors, links and gathers that define its nodes."""

    def __init__(
        self,
        variables: Variables,
        table: NodeTable,
        known: Ints,
        model: Model,
        probs_of: Callable[[Ints], Iterable[Factor]],
        host: Host,
    ) -> None:
        self.variables = variables
        self._table = table
        self._account = table.account
        self._model = model
        self._probs_of = probs_of
        self.tabulator = Tabulator(variables, known, self._input, Occurrence(self.graph, host), table.account)
        self.factors: list[Factor] = []
        self.trees = Trees(self._add_partial_results, self._reserve_values)
        self._done: dict[Hashable, list[_Lowered]] = {}

    @cached_property
    def cut_offs(self) -> CutOffs:
        from pdecm.compiler.lowering.cut_offs import CutOffs  # only a model with aggregates pays for it

        return CutOffs(self._model, self.variables.grounder)

    def graph(self, before: Iterable[Factor] = (), after: Iterable[Factor] = ()) -> Graph:
        """The definitions of the aggregates so far, between these factors."""
        nodes = self.variables.nodes
        width = nodes.plates.shape[1]
        factors = (_widened(factor, width) for factor in (*before, *self.factors, *after))
        return Graph(nodes, tuple(factors), tuple(self.trees.links), tuple(self.trees.gathers))

    def _add_partial_results(self, plates: Ints, size: int) -> Ints:
        self._account.hold_bytes(len(plates) * memory.LINK_BYTES + size * memory.VALUE_BYTES)
        return self._table.add(plates, size, DERIVED)

    def _reserve_values(self, count: int, span: Span) -> None:
        self._account.require(count * memory.VALUE_BYTES, span)

    def _input(self, aggregate: Aggregate, rows: Rows, readers: Sequence[Term]) -> Input:
        """Values that neither the `readers` nor the model's statements tell apart may stand for each other."""
        from pdecm.compiler.ir.thresholds import EVERY_VALUE, key_of
        from pdecm.compiler.lowering.mirrors import mirrored_pair

        grounder = self.variables.grounder
        window = self.cut_offs.window(aggregate, readers)
        pair = mirrored_pair(aggregate, grounder)
        if pair is None:
            aggregate, rows = grounder.anchored(nested(aggregate, self._model.probs), rows)
        maximum = as_maximum(aggregate)
        window = EVERY_VALUE if maximum else window
        aggregate = maximum or self.cut_offs.thresholds(readers).with_short_terms(aggregate, window)
        logvars = free_logvars(aggregate)
        positions = [rows.positions[logvar] for logvar in logvars]
        keys = grounder.representatives(logvars, positions) or [np.zeros(len(rows), np.int64)]
        done = self._done.setdefault((key_of(aggregate), EVERY_VALUE if aggregate.function in _OPS else window), [])
        for lowered in done:
            if ((instance := find_rows(lowered.keys, keys)) >= 0).all():
                break
        else:
            found = grounder.instances(aggregate, rows)
            lowered = self._lower(aggregate, found, window, pair)
            instance = found.of_row
            done.append(lowered)

        def values(chosen: Ints) -> Floats:
            which = instance[chosen]
            result = lowered.offsets[which][None]
            if lowered.nodes[which[0]] >= 0:
                support = self.trees.values[lowered.supports[which[0]]][:, None]
                result = apply(_OPS.get(aggregate.function, "+"), [-support if lowered.descends else support, result])
            if maximum:
                result = np.where(result > NO_TERM, result, 0.0)
            return np.where(np.isinf(result), np.nan, result / lowered.divisors[which])

        ranks = self.variables.slots(logvars, positions, len(rows))[1]
        return Input(lowered.nodes[instance], ranks, lowered.supports[instance], values)

    def _lower(
        self, aggregate: Aggregate, found: Instances, window: Window, pair: tuple[Logvar, Logvar] | None
    ) -> _Lowered:
        from pdecm.compiler.lowering.cut_offs import cut_sum
        from pdecm.compiler.lowering.mirrors import one_way_round

        paired = np.zeros(len(found.terms), bool)
        if pair:
            found, paired = one_way_round(found, pair, self.variables.grounder)
        op: supports.Op = _OPS.get(aggregate.function, "add")
        terms = found.terms
        count = len(found.rows)
        self._account.require(len(terms) * memory.TERM_BYTES, aggregate.span)
        plates, ranks = self.variables.row_slots(terms)
        nodes = np.full(len(terms), -1)
        support = np.full(len(terms), -1)
        least = np.zeros(len(terms))
        most = np.zeros(len(terms))
        tables = []
        for batch in self.tabulator.batches([aggregate.body], terms, aggregate.span):
            values = self.tabulator.evaluate(aggregate.body, batch)
            tables.append((batch, table := batch.table(2 * values if pair and op == "add" else values)))
            axes = tuple(range(1, table.ndim))
            least[batch.rows], most[batch.rows] = table.min(axes), table.max(axes)
        varies = most > least
        settled = np.ones(len(terms), bool) if op == "add" else ~varies
        offsets = fold(aggregate.function, least[settled], terms.counts[settled], found.of_term[settled], count)
        sizes: Floats = np.ones(count)
        if aggregate.function == "share":
            sizes = np.maximum(totals(found.of_term, terms.counts, count) * (2 if pair else 1), 1)
        descends = False
        if op == "add" and np.isfinite([window.low, window.high]).any() and varies.any():
            tops = fold("sum", most, terms.counts, found.of_term, count)
            if cut := cut_sum(window, offsets, tops, sizes, (most - least).max(), not has_total(aggregate.body)):
                op, descends = cut
                offsets = tops if descends else offsets

        read = []
        for batch, table in tables:
            rows = batch.rows
            read.append((np.repeat(rows, batch.nodes.shape[1]), batch.nodes.ravel()))
            own = -table if descends else table
            nodes[rows], support[rows] = self._terms(op, batch, own, plates[rows], ranks[rows], aggregate.span)
        del tables

        keys = list(found.rows.positions.values())
        outer = self.variables.slots(list(found.rows.positions), keys, count)[0]
        owners = found.of_term[varies]
        deeper = (plates[varies] >= 0).sum(1) > (outer[owners] >= 0).sum(1)
        self._account.require(len(terms) * memory.TERM_BYTES, aggregate.span)
        parts = self.trees.gather(
            op,
            nodes[varies],
            support[varies],
            terms.counts[varies],
            deeper,
            outer[owners],
            aggregate.span,
            paired[varies],
        )
        order = np.arange(len(owners))
        if len(owners) > 2 * count:
            readers, sources = map(np.concatenate, zip(*read, strict=True))
            order = np.argsort(nearest_causes(readers, sources, len(terms), self._probs_of)[varies], kind="stable")
        roots, total_support = self.trees.totals(
            op, parts[0][order], parts[1][order], owners[order], outer, aggregate.span
        )
        return _Lowered(keys or [np.zeros(count, np.int64)], roots, total_support, offsets, sizes, descends)

    def _terms(
        self, op: supports.Op, batch: RowBatch, table: Floats, plates: Ints, ranks: Ints, span: Span
    ) -> tuple[Ints, Ints]:
        """A node for each term that is not constant, and its support. In a sum, it counts from its least value."""
        count = len(batch.rows)
        cells = table.reshape(len(table), -1)
        varies = cells.max(1) > cells.min(1)
        cells = cells - cells.min(1, keepdims=True) if supports.is_sum(op) else cells
        if isinstance(op, supports.CutSum) and not self._is_its_own_term(batch.nodes, plates, cells):
            cells = np.minimum(cells, cells[cells > op.edge].min(initial=np.inf))
        ordered = np.sort(cells, axis=1)
        ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = np.inf
        ordered.sort(axis=1)
        ordered = ordered[:, : np.isfinite(ordered).sum(1).max()]
        which, first = row_ids(list(ordered.T), len(ordered))
        if len(first) > limits.AGGREGATE_JOINTS:
            raise supports.too_many_values(span)
        numbers = np.array([self.trees.support(row[np.isfinite(row)]) for row in ordered[first]])
        sizes = np.broadcast_to(np.isfinite(ordered).sum(1), count)
        nodes = np.full(count, -1)
        width = max(plates.shape[1], batch.ranks.shape[2])
        for rows in split_rows([sizes], count):
            if (size := int(sizes[rows[0]])) == 1:
                continue
            own = rows if len(cells) > 1 else rows[:1] * 0
            if self._is_its_own_term(batch.nodes[rows], plates[rows], cells[own]):
                nodes[rows] = batch.nodes[rows, 0]
                continue
            if cells.shape[1] * size * len(rows) > limits.FACTOR_CELLS:
                raise supports.too_many_values(span)
            self._account.require(cells.shape[1] * size * len(own) * memory.CELL_BYTES, span)
            nodes[rows] = self._table.add(plates[rows], size, DERIVED)
            chosen = np.where(cells[own][:, :, None] == ordered[own][:, None, :size], 0.0, -np.inf)
            columns = np.column_stack([batch.nodes[rows], nodes[rows]])
            slots = np.concatenate([widen(batch.ranks[rows], width), widen(ranks[rows], width)[:, None]], axis=1)
            self.factors.append(
                Factor("prob", chosen.reshape(len(own), *batch.shape, size), columns, slots, span).frozen()
            )
            self._account.hold(chosen, columns, slots)
        return nodes, np.where(varies, numbers[which], -1)

    def _is_its_own_term(self, nodes: Ints, plates: Ints, cells: Floats) -> bool:
        """Whether long totals serve as terms as they are, which spares a square table to say so."""
        if nodes.shape[1] != 1 or cells.shape[1] < _LONG or (plates >= 0).any() or (np.diff(cells) <= 0).any():
            return False
        return bool((self.variables.nodes.kinds[nodes] == DERIVED).all()) and len(distinct(nodes)) == len(nodes)


def _widened(factor: Factor, width: int) -> Factor:
    if factor.ranks.shape[-1] == width:
        return factor
    read_only(ranks := widen(factor.ranks, width))
    return replace(factor, ranks=ranks)
