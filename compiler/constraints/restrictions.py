"""Resources, `restrict`s and `require`s, lowered to the rows of `Restrictions`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints, find_rows, row_ids
from pdecm.common.sparse import Sparse
from pdecm.compiler.constraints.linear import NotLinear, linearise
from pdecm.compiler.constraints.own_limits import own_limits
from pdecm.compiler.ir.evaluate import argument, evaluate
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.model import Require, Resource, Restrict, Use
from pdecm.compiler.ir.restrictions import Block, Kind, OwnLimits, Restrictions, Summand
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.compiler.ir.walk import atoms, free_logvars
from pdecm.compiler.lifting import memory
from pdecm.compiler.lowering.factor_builder import FactorBuilder
from pdecm.grammar.diagnostics import ModelError, Span

_Entries = tuple[Ints, Ints, Floats]


def lower_restrictions(builder: FactorBuilder) -> Restrictions:
    return _RowBuilder(builder).build()


class _RowBuilder:
    def __init__(self, builder: FactorBuilder) -> None:
        self.builder = builder
        self.grounder = builder.grounder
        self.columns = builder.variables.action_columns()
        self.blocks: list[Block] = []
        self.limits: list[Floats] = [np.zeros(0)]
        self.entries: list[_Entries] = [(NO_INTS, NO_INTS, np.zeros(0))]
        self.entry_count = 0
        self.summands: list[Summand] = []
        self.forbidden: list[Factor] = []
        self.uncertain: list[Require] = []
        self.own: list[OwnLimits] = []
        self.unfit: list[Ints] = [NO_INTS]
        self.resources: dict[Resource, Block] = {}

    def build(self) -> Restrictions:
        model = self.builder.model
        for resource in model.resources:
            rows = self.builder.rows(resource, resource.amount)
            available = self.grounder.evaluate(resource.amount, rows)
            self.resources[resource] = self._block(resource, "resource", rows, available)
        for restrict in model.restricts:
            self._restrict(restrict)
        for require in model.requires:
            self._require(require)
        limits = np.concatenate(self.limits)
        row, column, amount = map(np.concatenate, zip(*self.entries, strict=True))
        uses = Sparse.of(row, column, amount, len(limits), int(self.columns[-1]))
        rest = tuple(self.blocks), tuple(self.summands), tuple(self.forbidden), tuple(self.uncertain)
        return Restrictions(self.columns, uses, limits, *rest, np.concatenate(self.unfit), tuple(self.own))

    def _block(self, statement: Resource | Restrict | Require, kind: Kind, rows: Rows, limits: Floats) -> Block:
        self.blocks.append(Block(statement, kind, rows, sum(map(len, self.limits))))
        self.limits.append(limits)
        return self.blocks[-1]

    def _restrict(self, restrict: Restrict) -> None:
        rows = self.builder.rows(restrict, restrict.action, *(use.amount for use in restrict.uses))
        for use in restrict.uses:
            if use.args:
                rows = rows.take(self._resource_rows(use, rows) >= 0)
        for use in restrict.uses:
            self._use(restrict, use, rows)
        for kind, limit in _limits(restrict):
            self._limit(restrict, kind, limit, rows)

    def _resource_rows(self, use: Use, rows: Rows) -> Ints:
        """The row of the resource that each grounding draws on, or -1 if there is no such."""
        block = self.resources[use.resource]
        logvars = use.resource.logvars
        if not len(rows) or not len(block.groundings):
            return np.full(len(rows), -1)
        if not logvars:
            return np.full(len(rows), block.first)
        for arg in use.args:
            self.grounder.evaluate(arg, rows.take(self.grounder.exists(arg, rows)))  # missing data is an error
        scope = self.grounder.scope(rows)
        wanted = [
            np.broadcast_to(argument(a, x.domain, scope), len(rows)) for a, x in zip(use.args, logvars, strict=True)
        ]
        found = find_rows([block.groundings.positions[x] for x in logvars], wanted)
        return np.where(found < 0, -1, block.first + found)

    def _use(self, restrict: Restrict, use: Use, rows: Rows) -> None:
        logvars = free_logvars(restrict.action, use.amount, *use.args)
        if len(logvars) < len(rows.positions):
            rows = self.grounder.project(rows, logvars)[0]
        amounts = self._amounts(restrict, use, rows)
        nodes = self.builder.variables.locate(restrict.action, rows)
        family = self.builder.variables.families[restrict.action.variable]
        repeats = np.rint(rows.counts / family.rows.counts[nodes - family.first])
        self._add(self._resource_rows(use, rows), nodes, restrict.values, amounts * repeats, use.span)

    def _amounts(self, restrict: Restrict, use: Use, rows: Rows) -> Floats:
        """[value, row], with one value for all unless the amount mentions the action."""
        own = list(atoms(use.amount))
        if not len(rows):
            return np.zeros((1, 0))
        if own:
            self.builder.account.require(len(rows) * len(restrict.values) * memory.ENTRY_BYTES, use.span)
        values = restrict.action.variable.range.values(np.array(restrict.values if own else (), np.int64))
        scope = self.grounder.scope(rows, dict.fromkeys(map(id, own), values[:, None]))
        amounts = np.broadcast_to(evaluate(use.amount, scope), (len(values) if own else 1, len(rows)))
        if np.any(amounts < 0):
            value, row = np.unravel_index(amounts.argmin(), amounts.shape)
            message = f"the amount of {use.resource.name} is {amounts[value, row]:.12g}{scope.describe(int(row))}"
            raise ModelError.at(use.span, message, "an amount must be 0 or more; to add to a resource, use `require`")
        return amounts

    def _limit(self, restrict: Restrict, kind: Kind, limit: Term, rows: Rows) -> None:
        each = self.grounder.rows(restrict.per, None, restrict.span, [limit])
        sign = 1.0 if kind == "at most" else -1.0
        limits = sign * self.grounder.evaluate(limit, each)
        found = np.full(len(rows), len(each) - 1)
        if restrict.per:
            wanted = self.grounder.representatives(restrict.per, [rows.positions[x] for x in restrict.per])
            found = find_rows([each.positions[x] for x in restrict.per], wanted)
        nodes = self.builder.variables.locate(restrict.action, rows)
        once = row_ids([found, nodes], len(rows))[1]
        once = once[found[once] >= 0]
        found = found[once]
        nodes = nodes[once]
        single = each.counts == 1
        block = self._block(restrict, kind, each.take(single), limits[single])
        own = single[found]
        numbers = block.first + np.cumsum(single) - 1
        self._add(numbers[found[own]], nodes[own], restrict.values, np.full(np.count_nonzero(own), sign), restrict.span)
        if not single.all():
            covered = (np.cumsum(~single) - 1)[found[~own]], nodes[~own]
            tables, plates = own_limits(self.builder, restrict, each.take(~single), sign, limits[~single], *covered)
            self.forbidden += tables
            self.unfit.append(plates)
            alike = each.take(~single)
            self.own.append(OwnLimits(restrict.values, sign, limits[~single], alike.counts, *covered, restrict, alike))

    def _add(self, rows: Ints, nodes: Ints, values: tuple[int, ...], amounts: Floats, span: Span) -> None:
        self._require_memory(len(rows) * len(values), span)
        columns = (self.columns[nodes, None] + np.array(values, np.int64)).ravel()
        each = np.broadcast_to(amounts, (len(values), len(rows))).T.ravel()
        self.entries.append((np.repeat(rows, len(values)), columns, each))

    def _require_memory(self, entries: int, span: Span) -> None:
        self.entry_count += entries
        self.builder.account.require(self.entry_count * memory.ENTRY_BYTES, span)

    def _require(self, require: Require) -> None:
        try:
            inequalities, forbidden = linearise(self.builder, require)
        except NotLinear:
            self.uncertain.append(require)
            return
        self.forbidden += forbidden
        for inequality in inequalities:
            first = self._block(require, "require", inequality.groundings, inequality.limits).first
            for summand in inequality.summands:
                factor = summand.factor
                if factor.nodes.shape[1] > 1:
                    self.summands.append(Summand(factor, first + summand.rows))
                    continue
                table = np.broadcast_to(factor.table, (len(summand.rows), factor.table.shape[1]))
                self._require_memory(int(np.count_nonzero(table)), require.span)
                row, value = np.nonzero(table)
                columns = self.columns[factor.nodes[row, 0]] + value
                self.entries.append((first + summand.rows[row], columns, table[row, value]))


def _limits(restrict: Restrict) -> Iterator[tuple[Kind, Term]]:
    if restrict.at_most is not None:
        yield "at most", restrict.at_most
    if restrict.at_least is not None:
        yield "at least", restrict.at_least
