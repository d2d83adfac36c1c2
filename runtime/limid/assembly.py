"""A mix of the units' candidates, as a plan for the plain actions and the rules."""

import math

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints, run_starts
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.limid.batches import UnitBatch
from pdecm.runtime.limid.bookings import Bookings
from pdecm.runtime.limid.candidate_pool import Mix
from pdecm.runtime.limid.rules import menu_with, rules_of, with_rules
from pdecm.runtime.limid.strategy import Strategy
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.terms.sights import sight

Followers = tuple[Ints, Ints, Ints]  # nodes, tables, and how many follow each
_FEW_CELLS = 100_000  # of a `prob`'s table; with more, inference is slow to tell what each utility comes to


def fixed_followers(written: Lowering) -> dict[Variable, list[Followers]]:
    stretches = {}
    for action, family in written.variables.families.items():
        if action.kind == "action":
            fixed = family.nodes[written.known[family.nodes] >= 0]
            tables = np.repeat(written.known[fixed, None], math.prod(sight(action)), axis=1)
            stretches[action] = [(fixed, tables, family.rows.counts[fixed - family.first].astype(np.int64))]
    return stretches


def assembled(bookings: Bookings, mix: Mix) -> Strategy:
    written = bookings.written
    stretches = fixed_followers(written)
    for batch, pool, counts in zip(bookings.network.batches, mix.pools, mix.counts, strict=True):
        for place, tables in pool.tables.items():
            action = written.variables.variable_of(int(batch.nodes[0, place]))
            in_full = tables[::-1, _joints(batch, place, action)]
            stretches[action].append((batch.nodes[pool.units[::-1], place], in_full, counts[::-1]))
    strategy = strategy_of(written, stretches, mix.value)
    chances = (table for batch in bookings.network.batches for table in batch.chances.values())
    if strategy.menus and (bookings.means.limits or any(table[0].size > _FEW_CELLS for table in chances)):
        found = attempt(lambda: _by_utility(bookings, mix))
        strategy = strategy if isinstance(found, Refusal) else replace(strategy, by_utility=found)
    return replace(strategy, standings=bookings.means.standings(mix)) if bookings.means.limits else strategy


def _by_utility(bookings: Bookings, mix: Mix) -> dict[str, float]:
    totals = np.array(bookings.offsets)
    for occupancy, pool, counts in zip(bookings.occupancies, mix.pools, mix.counts, strict=True):
        for number, gains in occupancy.worth(pool):
            totals[number] += np.sum(gains * counts)
    return dict(zip((each.name for each in bookings.written.model.utilities), totals.tolist(), strict=False))


def strategy_of(written: Lowering, stretches: dict[Variable, list[Followers]], value: float) -> Strategy:
    """Where no action has `given`, its plan is on the model as written."""
    menus = {}
    listed = {}
    for action, parts in stretches.items():
        nodes, tables, counts = map(np.concatenate, zip(*parts, strict=True))
        values = tables[:, 0]
        if action.given:
            menus[action], values = menu_with(tables)
        listed[action] = np.stack([nodes, values, counts])
    ruled = with_rules(written, menus) if menus else written
    for action, rule in rules_of(ruled).items() if menus else ():
        listed[action][0] += ruled.variables.families[rule].first - ruled.variables.families[action].first
    whole = np.hstack(list(listed.values()))
    nodes, values, counts = whole[:, np.argsort(whole[0], kind="stable")]
    runs = run_starts(nodes * (values.max(initial=0) + 1) + values)
    return Strategy(Plan(ruled, nodes[runs], values[runs], np.add.reduceat(counts, runs)), menus, value)


def idle_strategy(plan: Plan, value: float) -> Strategy:
    """The plan that does nothing, with each value as the table that always gives it."""
    stretches: dict[Variable, list[Followers]] = {}
    for action, family in plan.lowering.variables.families.items():
        if action.kind == "action":
            own = family.holds(plan.nodes)
            tables = np.repeat(plan.values[own, None], math.prod(sight(action)), axis=1)
            stretches[action] = [(plan.nodes[own], tables, plan.counts[own])]
    return replace(strategy_of(plan.lowering, stretches, value), is_idle=True)


def _joints(batch: UnitBatch, place: int, action: Variable) -> Ints:
    """For each row over all `given` terms: the row of a unit's table, which lacks those known, missing or repeated."""
    grid = np.indices(sight(action)).reshape(len(action.given), math.prod(sight(action)))
    joints = np.zeros(grid.shape[1], np.int64)
    for parent in batch.parents[place]:
        joints = joints * batch.sizes[parent] + grid[batch.sights[place].index(parent)]
    return joints
