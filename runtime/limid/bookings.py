"""Units that meet only in the restrictions, with what each of their actions uses.

An action *books* the most that any row of its table uses. That is safe in every world, and it is exact where the
individuals' worst cases can all come together, or where no action sees anything.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, joined, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION, Factor
from pdecm.compiler.ir.model import Require, Resource
from pdecm.compiler.ir.terms import Const
from pdecm.compiler.ir.walk import has_total
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.limid.accounts import Accounts, accounts_of, charges_of
from pdecm.runtime.limid.batches import Stated
from pdecm.runtime.limid.ledger import ledger_of
from pdecm.runtime.limid.loads import MeanRows, mean_rows
from pdecm.runtime.limid.occupancy import Occupancy
from pdecm.runtime.limid.possible_worlds import Support
from pdecm.runtime.limid.rules import constant_tables, observing, with_rules
from pdecm.runtime.limid.unit_network import UnitNetwork, network_of
from pdecm.runtime.planner.solver import Cost, Refusal

_MOST_OWNERS = 20_000  # alike individuals that are told apart for the sake of limits of their own
_BYTES_PER_SLOT = 220  # that batches and ledgers hold, for each node of each row of the network


def bans_of(written: Lowering) -> list[Factor]:
    """What the `require`s forbid. The tables of a `restrict` only repeat limits that the accounts have."""
    spans = {restrict.span for restrict in written.model.restricts}
    return [factor for factor in written.restrictions.forbidden if factor.span not in spans]


def is_a_ban(require: Require) -> bool:
    """Whether one that mentions PRVs just forbids some joint values."""
    return require.probability is None and not has_total(require.condition)


def _bans_on_prvs(written: Lowering) -> Iterator[Factor]:
    for require in filter(is_a_ban, written.restrictions.uncertain):
        rows = written.rows(require, require.condition)
        for probe in written.probes([require.condition], rows, require.span):
            yield replace(probe.factor, kind="potential", table=np.where(probe.values[0] == 0, -np.inf, 0.0))


def bookings_of(written: Lowering, more_bans: Sequence[Factor] = ()) -> Bookings | Refusal:
    """A `require` that needs inference must be a ban, or limit a mean.

    Where no action has `given`, units hold all their own limits.
    """
    if isinstance(means := mean_rows(written), Refusal):
        return means
    is_plain = not observing(written.model)
    bans = [*bans_of(written), *_bans_on_prvs(written), *more_bans]
    if any(not ban.nodes.size and np.any(ban.table < 0) for ban in bans):
        return Refusal.unsuited("a `require` is broken whatever the plan")
    rules = [Stated(ban, "ban", np.zeros(len(ban.nodes), np.int64)) for ban in bans if ban.nodes.size]
    rules += charges_of(written)
    kin = _under_one_limit(written) if is_plain else []
    network = network_of(
        written, limits.POLICY_NODES, rules, kin, limits.SCHEDULE_PLACES if is_plain else np.inf, means.loads
    )
    if isinstance(network, Refusal):
        return network
    means = means.less(network.other_loads, network.graph)
    if (accounts := accounts_of(written, network.batches, means.room, may_fall=is_plain)) is not None:
        return Bookings(written, network, accounts, means)
    if more_bans:
        return Refusal.unsuited("the bans are on groups that would have to be split")
    owners = [Resource(each.span, each.per, None, "", Const(0)) for each in written.model.restricts]
    if sum(logvar.domain.size for owner in owners for logvar in owner.logvars) > _MOST_OWNERS:
        return Refusal.unsuited(f"over {_MOST_OWNERS:,} individuals have limits of their own that no one unit can keep")
    return bookings_of(written.split_for(owners))  # single individuals' limits are rows like any other


def _under_one_limit(written: Lowering) -> list[Ints]:
    """Pairs of open actions that count towards the same limit of an alike individual."""
    plates = written.variables.nodes.plates
    pairs = []
    for own in written.restrictions.own:
        is_open = written.known[own.nodes] < 0
        nodes = own.nodes[is_open]
        limit, firsts = row_ids([own.owners[is_open], *plates[nodes].T], len(nodes))
        pairs.append(np.column_stack([nodes, nodes[firsts[limit]]]))
    return pairs


class Bookings:
    def __init__(self, written: Lowering, network: UnitNetwork, accounts: Accounts, means: MeanRows) -> None:
        self.means = means
        self.written = written
        self.network = network
        self.accounts = accounts
        self.ledgers = [ledger_of(batch, accounts) for batch in network.batches]
        self.members = np.concatenate([batch.members for batch in network.batches])
        self.firsts = np.cumsum([0, *(len(batch.nodes) for batch in network.batches)])  # [batch]: its first unit
        written.grounder.hold_memory(self, _BYTES_PER_SLOT * sum(factor.nodes.size for factor in network.graph.factors))

    @cached_property
    def upstream(self) -> list[Elimination | None]:
        """For each utility, of its part that is the same under every plan. The first also checks the evidence."""
        graph = self.network.graph
        has_weights = any(factor.kind != "prob" for factor in graph.factors)
        return [
            Elimination(replace(graph, factors=(*graph.factors, *own))) if own or (has_weights and not number) else None
            for number, own in enumerate(self.network.others or [[]])
        ]

    @cached_property
    def occupancies(self) -> list[Occupancy]:
        return [Occupancy(self.network, ledger) for ledger in self.ledgers]

    @property
    def upstream_cost(self) -> Cost:
        costs = [each.cost for each in self.upstream if each]
        return Cost(sum(cost.work for cost in costs), max((cost.memory for cost in costs), default=0))

    @cached_property
    def offsets(self) -> list[float]:
        """What those parts come to; -inf if the evidence is impossible."""
        outcomes = (each.run() if each else None for each in self.upstream)
        return [0.0 if each is None else each.utility if each.log_z > -np.inf else -np.inf for each in outcomes]

    @cached_property
    def least(self) -> float:
        """No plan is worth less."""
        tables = ((batch.members, utility.values) for batch in self.network.batches for utility in batch.utilities)
        return sum(self.offsets) + sum(float(each @ values.reshape(len(each), -1).min(1)) for each, values in tables)

    def fair_prices(self) -> Floats:
        """[row of the restrictions]: a guess, at which using all rows as much as one can costs all that is at stake."""
        accounts = self.accounts
        rows = len(accounts.limits)
        stakes = 0.0
        for batch in self.network.batches:
            stakes += sum(
                float(np.ptp(each.values.reshape(len(batch.nodes), -1), axis=1).sum()) for each in batch.utilities
            )
        loads = [load for batch in self.network.batches for load in batch.loads]
        users = joined([accounts.rows, *(load.marks for load in loads)])
        spreads = (np.ptp(load.values.reshape(len(load.marks), -1), axis=1) for load in loads)
        gross = np.bincount(users, np.concatenate([np.abs(accounts.amounts), *spreads]), rows)[:rows]
        shares = np.bincount(users, minlength=rows)[:rows] / max(len(users), 1)
        return np.divide((stakes or 1.0) * shares, gross, out=np.ones(rows), where=gross > 0)

    @cached_property
    def is_exact(self) -> bool:
        """Whether no two actions that add to one row see things that rule each other out."""
        written = self.written
        node = self.accounts.nodes
        row = self.accounts.rows
        if not len(node):
            return True
        graph = with_rules(written, {action: constant_tables(action) for action in observing(written.model)}).graph()
        pairs = row_ids([node, row], len(node))[1]
        pairs = pairs[graph.nodes.kinds[node[pairs]] != ACTION]
        node = node[pairs]
        row = row[pairs]
        support = Support.of(graph, np.bincount(node, minlength=1) > 0)
        are_apart = len(row_ids([support.parts[node], row], len(row))[1]) == len(row)
        return are_apart and bool(support.is_private(node).all())
