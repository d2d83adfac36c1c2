"""A plan on terms, as tables: from counts of options to a menu for each action, and what the restrictions have left."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, distinct, expand, run_starts
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.decisions.plan import Plan, plan_from
from pdecm.runtime.limid.assembly import Followers, fixed_followers, strategy_of
from pdecm.runtime.limid.strategy import Strategy

if TYPE_CHECKING:
    from pdecm.runtime.decisions.task import OnTerms
    from pdecm.runtime.terms.tables import Tables


def strategy_from(found: OnTerms) -> Strategy:
    lowered = found.lowered
    written = lowered.lowering
    plan = plan_from(lowered, found.solution.counts)
    followers: dict[Variable, list[Followers]] = fixed_followers(written)
    for action, family in written.variables.families.items():
        if action.kind == "action" and not action.given:
            own = family.holds(plan.nodes)
            followers[action] = [(plan.nodes[own], plan.values[own, None], plan.counts[own])]
    for tables in lowered.units.actions.tables:
        followers[tables.action].append(_followers(tables, plan))
    return strategy_of(written, followers, found.value)


def _followers(tables: Tables, plan: Plan) -> Followers:
    """A node's members follow another table from wherever one of its rows starts a stretch."""
    own = (plan.nodes >= tables.first) & (plan.nodes < tables.first + len(tables.inputs))
    rows = plan.nodes[own] - tables.first
    skips = plan.skips[own]
    cuts = distinct(skips)
    places = np.searchsorted(cuts, skips)
    owners = expand(tables.lengths)[0][rows]
    node, place = np.divmod(distinct(owners * len(cuts) + places), len(cuts))
    members = np.zeros(len(tables.nodes), np.int64)
    members[owners] = skips + plan.counts[own]  # the last stretch of a row ends them
    ends = np.where(np.diff(node, append=-1) == 0, cuts[np.roll(place, -1)], members[node])
    wanted = tables.in_full()[node] * len(cuts) + place[:, None]
    stretches = np.searchsorted(rows * len(cuts) + places, wanted, side="right") - 1
    return tables.nodes[node], plan.values[own][stretches], ends - cuts[place]


def slack_on_terms(found: OnTerms) -> Floats:
    """For each row of the restrictions, in the world that leaves least. NaN where the terms have it in another form."""
    lowered = found.lowered
    counts = found.solution.counts
    plan = plan_from(lowered, counts)
    terms = lowered.terms
    restrictions = lowered.lowering.restrictions
    declared = lowered.lowering.variables.declared
    is_plain = plan.nodes < declared
    plain = Plan(lowered.lowering, plan.nodes[is_plain], plan.values[is_plain], plan.counts[is_plain])
    slack = restrictions.limits - plain.used(restrictions)
    sees = np.zeros(declared, bool)
    for action, family in lowered.lowering.variables.families.items():
        sees[family.nodes] = bool(action.given)
    uses = restrictions.uses
    slack[uses.row[np.repeat(sees, np.diff(restrictions.columns))[uses.column]]] = math.nan
    for summand in restrictions.summands:
        slack[summand.rows] = math.nan
    stated = np.flatnonzero(terms.origins >= 0)
    stated = stated[np.argsort(terms.origins[stated], kind="stable")]
    if len(stated):
        starts = run_starts(terms.origins[stated])
        slack[terms.origins[stated[starts]]] = -np.maximum.reduceat(
            terms.rows.at(terms.reported_columns(counts))[stated], starts
        )
    return slack


def prices_on_terms(found: OnTerms) -> Floats:
    """For each row of the restrictions: one more unit of it is one more in each of its scenarios."""
    origins = found.lowered.terms.origins
    count = len(found.lowered.lowering.restrictions.limits)
    is_stated = origins >= 0
    prices = np.bincount(origins[is_stated], found.solution.prices[is_stated], count)
    return np.where(np.bincount(origins[is_stated], minlength=count) > 0, prices, math.nan)
