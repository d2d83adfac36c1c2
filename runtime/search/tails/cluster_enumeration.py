"""Where each tail reads only a few counts, such as the tickets of one flight, list all the plans of each such cluster.

Each cluster is then one unit of an integer programme, in which only the rows that clusters share are left. This is the
discretisation form of the Dantzig-Wolfe decomposition, with all its columns: Vanderbeck (2000), "On Dantzig-Wolfe
decomposition in integer programming and ways to perform branching in a branch-and-price algorithm".
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, expand, joined, row_ids, run_starts, starts_of
from pdecm.common.sparse import Sparse
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.milp.programme import Programme, Solution
from pdecm.runtime.milp.solvers import improving
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.search.clusters import Axis, Clusters, along
from pdecm.runtime.search.linear.extents import Extents
from pdecm.runtime.search.tails.tabulation import tail_table
from pdecm.runtime.terms.cvar import Cvars, batches_of
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import gate_values
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Terms

_MOST_CLUSTERS = 5_000
_MOST_PLANS = 500_000  # of one cluster
_MOST_CELLS = 20_000_000  # of one cluster's gates and rows
_MOST_CVAR_CELLS = 20_000_000  # under all the plans of all clusters
_WORK_PER_CLUSTER = 200_000
_WORK_PER_CELL = 5
_BYTES_PER_CELL = 40


class _Menu(Struct, frozen=True, eq=False):
    """The plans of a cluster that obey its own rows, and are the best for what they use of the shared ones."""

    axes: list[Axis]
    plans: Ints
    gains: Floats
    rows: Ints
    uses: Floats  # [row, plan]


def prepare(terms: Terms, budget: Budget) -> Prepared[Solution] | Refusal:
    for gates in terms.gates:
        if isinstance(gates, Tails) and np.any(gates.operands.column >= terms.options):
            return Refusal.unsuited("a tail reads another term")
    clusters = Clusters(terms)
    if clusters.count > _MOST_CLUSTERS or clusters.log_plans.max() > math.log(_MOST_PLANS):
        return Refusal.unsuited("the actions that a tail reads have too many plans to list")
    rows = terms.rows
    owners = clusters.of_column[rows.column]
    owners = np.append(owners[row_ids([owners, rows.row], len(owners))[1]], clusters.of_column[terms.options :])
    cells = np.exp(clusters.log_plans) * (1 + np.bincount(owners, minlength=clusters.count))
    if cells.max() > _MOST_CELLS:
        return Refusal.unsuited("the plans of a few actions reach too many terms and rows to list")
    afresh = 0.0
    for gates in terms.gates:
        if isinstance(gates, Cvars):
            afresh += float(gates.cells(terms.upper) @ np.exp(clusters.log_plans)[clusters.of_column[gates.columns]])
    if afresh > _MOST_CVAR_CELLS:
        return Refusal.unsuited("a `cvar` has too many plans to value each")
    work = _WORK_PER_CLUSTER * clusters.count + _WORK_PER_CELL * (cells.sum() + afresh)
    cost = Cost(work, _BYTES_PER_CELL * cells.max())
    return Prepared(cost, Guarantee.EXACT, partial(_run, terms, clusters))


def _run(terms: Terms, clusters: Clusters, budget: Budget, incumbent: Solution | None) -> Iterator[Solution | Bound]:
    rows = terms.rows
    owners = clusters.of_column[rows.column].astype(np.float64)
    is_shared = rows.least(owners) != -rows.least(-owners)
    ceilings = Extents(terms).rounding(rows) - rows.constant
    is_whole = Extents(terms).have_whole_steps(rows)
    ceilings[is_whole] = np.floor(ceilings[is_whole])
    menus = []
    for cluster in range(clusters.count):
        budget.check()
        menus.append(_menu(terms, clusters, cluster, is_shared, ceilings))
        if not len(menus[-1].plans):
            yield Bound(-np.inf)
            return
    programme = _programme(terms, menus, np.where(is_shared, ceilings, 0))
    for step in improving(programme, budget):
        if isinstance(step, Bound):
            yield step
            continue
        counts = np.zeros(terms.options, np.int64)
        for menu, place in zip(menus, np.flatnonzero(step.counts) - run_starts(programme.unit), strict=True):
            ways = np.unravel_index(menu.plans[place], [len(axis.ways) for axis in menu.axes]) if menu.axes else ()
            for axis, way in zip(menu.axes, ways, strict=True):
                axis.write(int(way), terms, counts)
        if terms.excess(columns := terms.columns(counts)).any():
            raise LimitError.at(None, "its plan meets a restriction only by rounding")
        yield Solution(counts, terms.value(columns), step.bound, np.where(is_shared, step.prices, np.nan))


def _menu(terms: Terms, clusters: Clusters, cluster: int, is_shared: Mask, ceilings: Floats) -> _Menu:
    axes = clusters.axes(cluster)
    is_own = clusters.of_column == cluster
    gate_places = np.cumsum(is_own[terms.options :]) - 1
    shape = [len(axis.ways) for axis in axes]
    tables = np.zeros((np.count_nonzero(is_own[terms.options :]), math.prod(shape)))

    def values(forms: Forms) -> Floats:
        """[form, plan]: the cluster's part of each, without its constant."""
        total = np.zeros((len(forms), 1))
        for axis in axes:
            total = (total[:, :, None] + along(forms, axis)[:, None]).reshape(len(forms), -1)
        gates = forms.only(is_own[forms.column] & (forms.column >= terms.options))
        np.add.at(total, gates.row, gates.amount[:, None] * tables[gate_places[gates.column - terms.options]])
        return total

    for gates in terms.gates:
        chosen = is_own[gates.columns]
        places = gate_places[gates.first - terms.options + np.flatnonzero(chosen)]
        if isinstance(gates, Tails):
            for place, tail in zip(places, np.flatnonzero(chosen).tolist(), strict=True):
                column = gates.first + tail
                tables[place] = np.clip(tail_table(gates, tail, axes), terms.lower[column], terms.upper[column])
        elif isinstance(gates, Cvars):
            for place, gate in zip(places, np.flatnonzero(chosen).tolist(), strict=True):
                operands = gates.operands[gates.readers == gate]
                inputs = values(operands) + operands.constant[:, None]
                for batch in batches_of(np.full(inputs.shape[1], gates.cells(terms.upper)[gate])):
                    tables[place, batch] = gates.outputs_of(np.full(len(batch), gate), inputs[:, batch].T.ravel())
        elif chosen.any():
            owners = gates.readers
            operands = gates.operands[chosen[owners]]
            inputs = values(operands) + operands.constant[:, None]
            starts = run_starts(owners[chosen[owners]])
            tables[places] = gate_values(gates.kind, inputs, starts, gates.parameter[chosen, None])

    rows = np.flatnonzero(terms.rows.any(is_own[terms.rows.column]))
    worth = values(Forms.stack([terms.objective, terms.rows[rows]]))
    gains = worth[0]
    is_private = ~is_shared[rows]
    fits = np.all(worth[1:][is_private] <= ceilings[rows[is_private], None], axis=0)
    plans = np.flatnonzero(fits & np.isfinite(gains))
    uses = worth[1:][~is_private][:, plans]
    kinds, firsts = row_ids(list(uses), len(plans))
    best = np.full(len(firsts), -np.inf)
    np.maximum.at(best, kinds, gains[plans])
    kept = np.flatnonzero(gains[plans] == best[kinds])
    kept = kept[row_ids([kinds[kept]], len(kept))[1]]
    return _Menu(axes, plans[kept], gains[plans[kept]], rows[~is_private], uses[:, kept])


def _programme(terms: Terms, menus: list[_Menu], limits: Floats) -> Programme:
    lengths = np.array([len(menu.plans) for menu in menus])
    unit = expand(lengths)[0]
    starts = starts_of(lengths)
    row = joined(np.repeat(menu.rows, len(menu.plans)) for menu in menus)
    column = joined(
        np.tile(start + np.arange(len(menu.plans)), len(menu.rows)) for start, menu in zip(starts, menus, strict=True)
    )
    amount = np.concatenate([menu.uses.ravel() for menu in menus])
    uses = Sparse.of(row, column, amount, len(limits), len(unit))
    gains = np.concatenate([menu.gains for menu in menus])
    return Programme.of(np.ones(len(menus), np.int64), unit, gains, uses, limits, float(terms.objective.constant[0]))
