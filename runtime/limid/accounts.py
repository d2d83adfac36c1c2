"""The rows that units book against: the restrictions', limits on means, and those that alike individuals have alone."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.slots import ways
from pdecm.runtime.limid.batches import Stated, UnitBatch

_DOUBT = 1e-9  # of a limit: closer calls are left to the exact check


class Accounts(Struct, frozen=True, eq=False):
    """In each *entry*, one ground action of a node, set to a value, adds an amount to a row that it may overdraw.

    A term of a row that depends on several actions, a *charge*, counts as one more node, with their joint values.
    """

    nodes: Ints
    values: Ints
    rows: Ints
    amounts: Floats
    limits: Floats  # [row of the restrictions, or limit on a mean], less what fixed actions use
    caps: Floats  # [row]: the limit of one that a single individual adds to; infinite for the others

    def room(self) -> Floats:
        """[row]: the most that one entry can add; infinite where another may take some away."""
        room = np.append(self.limits + _DOUBT * np.abs(self.limits), self.caps[len(self.limits) :])
        room[self.rows[self.amounts < 0]] = np.inf
        return np.maximum(room, 0)


def charges_of(written: Lowering) -> list[Stated]:
    """Their nodes follow the model's."""
    first = len(written.known)
    charges = []
    for summand in written.restrictions.summands:
        charges.append(Stated(summand.factor, "charge", first + np.arange(len(summand.rows))))
        first += len(summand.rows)
    return charges


def accounts_of(written: Lowering, batches: list[UnitBatch], means: Floats, may_fall: bool = False) -> Accounts | None:
    """None unless each limit of an individual's own is within one unit, and is an `at most` unless `may_fall`."""
    restrictions = written.restrictions
    table = written.variables.nodes
    uses = restrictions.uses
    members = ways(table.plates, table.group_sizes)
    node = restrictions.nodes_of(uses.column)
    lists = [(node, uses.column - restrictions.columns[node], uses.row, uses.amount, members[node])]
    known = written.known
    for summand, charge in zip(restrictions.summands, charges_of(written), strict=True):
        factor = summand.factor
        amounts = np.broadcast_to(factor.table, (len(factor.nodes), *factor.table.shape[1:]))
        term, cell = np.nonzero(amounts := amounts.reshape(len(amounts), factor.table[0].size))
        lists.append(
            (charge.marks[term], cell, summand.rows[term], amounts[term, cell], members[factor.nodes[term, 0]])
        )
        known = np.append(known, np.full(len(amounts), -1))
    stated = np.append(restrictions.limits, means)
    height = len(stated)
    for own in restrictions.own:
        if np.any(members[own.nodes] != own.members[own.owners]):
            return None
        ones = np.ones(len(own.nodes))
        lists += [(own.nodes, 0 * own.nodes + v, len(stated) + own.owners, own.sign * ones, ones) for v in own.values]
        stated = np.append(stated, own.limits)
    node, value, row, amount, copies = map(np.concatenate, zip(*lists, strict=True))
    limits = stated - np.bincount(row, amount * copies * (known[node] == value), len(stated))

    is_open = known[node] < 0
    pair, firsts = row_ids([row, node], len(node))
    most = np.zeros(len(firsts))
    np.maximum.at(most, pair, amount * copies * is_open)
    is_needed = np.bincount(row[firsts], most, len(limits)) > limits
    is_needed[row[node >= len(written.known)]] = True  # nothing else adds up the charges
    kept = is_open & is_needed[row]
    is_shared = (copies > 1) if may_fall else (copies > 1) | (amount < 0)
    is_private = _is_private(batches, node[kept], row[kept], is_shared[kept], len(limits))
    is_hopeless = (limits < 0) & (np.bincount(row[kept], amount[kept] < 0, len(limits)) == 0)
    is_private[uses.height : height] = False
    if not is_private[height:].all() or is_hopeless[height:].any():
        return None
    caps = np.where(is_private, limits + _DOUBT * np.abs(stated), np.inf)
    return Accounts(node[kept], value[kept], row[kept], amount[kept], limits[:height], caps)


def _is_private(batches: list[UnitBatch], nodes: Ints, rows: Ints, is_shared: Mask, height: int) -> Mask:
    """The rows that only one individual's unit adds to, so that its candidates can be held to them."""
    payers = [np.column_stack([own for _, own in batch.payers().values()]) for batch in batches]
    unit = np.zeros(max(each.max() for each in payers) + 1, np.int64)
    for each in payers:
        unit[each] = each[:, :1]
    anyone = np.zeros(height, np.int64)
    anyone[rows] = unit[nodes]
    return np.asarray(np.bincount(rows, is_shared | (anyone[rows] != unit[nodes]), height) == 0)
