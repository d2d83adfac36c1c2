"""What the actions of a batch of units use of the restrictions' rows."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, distinct, expand, joined, row_ids, split_rows
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.limid.accounts import Accounts
from pdecm.runtime.limid.batches import UnitBatch

_MOST_LEVELS = 1024


class Ledger(Struct, frozen=True, eq=False, dict=True):
    batch: UnitBatch
    rows: Ints  # [unit, column]: the rows that it adds to, padded with any
    caps: Floats  # [unit, column]: the limit of a row that is the unit's alone; infinite for the others
    amounts: dict[int, tuple[Ints, Floats]]  # for each payer: its columns, and [unit, joint value, one of those]
    load_columns: list[Ints]  # for each of the batch's loads, [unit]

    @cached_property
    def levels(self) -> dict[int, Mask]:
        """For each action, [level, value]: the values that one booking pays for."""
        return {at: _levels(self.amounts[at][1], sees=bool(self.batch.parents[at])) for at in self.batch.sights}


def ledger_of(batch: UnitBatch, entries: Accounts) -> Ledger:
    payers = batch.payers()
    nodes = np.column_stack([own for _, own in payers.values()])
    count = len(batch.nodes)
    caps = entries.caps
    where = np.full(max(nodes.max(), entries.nodes.max(initial=0)) + 1, -1)
    where[nodes] = np.arange(nodes.size).reshape(count, -1)
    own = np.flatnonzero(where[entries.nodes] >= 0)
    unit, payer = np.divmod(where[entries.nodes[own]], len(payers))
    codes = unit * len(caps) + entries.rows[own]
    loaded = [np.arange(count) * len(caps) + load.marks for load in batch.loads]
    pairs = distinct(joined([codes, *loaded]))
    owner, place = expand(np.bincount(pairs // max(len(caps), 1), minlength=count))
    rows = np.zeros((count, place.max(initial=-1) + 1), np.int64)
    own_caps = np.full(rows.shape, np.inf)
    column = place[np.searchsorted(pairs, codes)]
    rows[owner, place] = pairs - owner * len(caps)
    own_caps[owner, place] = caps[rows[owner, place]]

    amounts = {}
    parts = {int(payer[part[0]]): part for part in split_rows([payer], len(payer))}
    for number, (key, (scope, _)) in enumerate(payers.items()):
        part = parts.get(number, own[:0])
        columns = distinct(column[part])
        table = np.zeros((count, math.prod(batch.shape(scope)), len(columns)))
        entry = own[part]
        table[unit[part], entries.values[entry], np.searchsorted(columns, column[part])] = entries.amounts[entry]
        amounts[key] = columns, table
    return Ledger(batch, rows, own_caps, amounts, [place[np.searchsorted(pairs, each)] for each in loaded])


def _levels(amounts: Floats, sees: bool) -> Mask:
    """A level is the most that some values come to in some unit. An action that sees nothing takes just one value."""
    if not amounts.size:
        return np.ones((1, amounts.shape[1]), bool)
    check_cells(amounts.size * amounts.shape[1])
    ranks = (amounts[:, :, None] > amounts[:, None]).sum(2)
    orders = row_ids(list(ranks.reshape(len(ranks), -1).T), len(ranks))[1]
    allowed = np.vstack([_paid_for(ranks[unit], sees) for unit in orders])
    return allowed[row_ids(list(allowed.T), len(allowed))[1]]


def _paid_for(ranks: Ints, sees: bool) -> Mask:
    """From [value, column], which orders the amounts."""
    kinds, firsts = row_ids(list(ranks.T), len(ranks))
    if not sees:
        return np.asarray(kinds == np.arange(len(firsts))[:, None])
    levels = ranks[firsts]
    for each in ranks[firsts]:
        levels = np.vstack([levels, np.maximum(levels, each)])
        levels = levels[row_ids(list(levels.T), len(levels))[1]]
        check_cells(len(levels), _MOST_LEVELS)
    return np.asarray(np.all(ranks <= levels[:, None], axis=2))
