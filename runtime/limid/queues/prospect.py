"""What `by priority` would be worth, where plain rules have reserved a shared limit that they seldom use."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, totals
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.compiler.interface import Dependencies, Lowering, model_groups, queue_errors, with_queues
from pdecm.compiler.ir.terms import Logvar, Variable
from pdecm.runtime.limid.policy_tables import Tables
from pdecm.runtime.limid.solvers import Policy
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

_RESERVED = 0.75  # of a limit, from which it is taken to be in the way
_SELDOM = 2 / 3  # of what is reserved
_MOST_NODES = 100_000
_SECONDS = 3.0
_LEAST_SECONDS = 0.5
_LEAST_GAIN = 1e-3  # of the value


class Prospect(Struct, frozen=True):
    clocks: dict[Variable, Logvar | None]  # the actions that would queue, and over what
    share_used: float  # of what their rules reserve, on average
    value: float
    stderr: float | None


def queue_prospect(policy: Policy, lowering: Lowering, tables: Sequence[Tables]) -> Prospect | None:
    """None unless the index policy quickly shows a clear gain. The tables are on the lowering's groups."""
    budget = policy.budget.aside().child(at_most=_SECONDS)
    if lowering.variables.declared > _MOST_NODES or budget.seconds < _LEAST_SECONDS:
        return None
    written = policy.evaluator.lowering
    limits = written.restrictions.limits
    shared = written.restrictions.of_kind("resource", "at most")
    reserved = limits - policy.slack
    full = shared[(reserved[shared] >= _RESERVED * limits[shared]) & (reserved[shared] > 0)]
    if not len(full):
        return None
    written = written.regrouped(lowering.groups)
    if len(written.restrictions.limits) != len(limits):
        return None
    means = {each.action: _mean_use(written, each)[full] for each in tables if each.action.logvars}
    is_shared = sum(means.values(), np.zeros(len(full))) > 0
    actions = [action for action, own in means.items() if own.any()]
    if not actions or (share := sum(own.sum() for own in means.values()) / reserved[full][is_shared].sum()) > _SELDOM:
        return None
    from pdecm.runtime.limid.queues.solvers import best_index_policy

    groups = model_groups(written.model, written.host)  # the rules may have told alike members apart
    for clocks in _clocks(actions):
        queued = written.with_model(with_queues(written.model, clocks), groups)
        if not any(queue_errors(Dependencies(queued), has_cycle=False)):
            found = attempt(partial(best_index_policy, queued, budget))
            if isinstance(found, Refusal) or found is None:
                return None
            gain = found.value - policy.expected_utility
            is_clear = gain > max(STANDARD_ERRORS * (found.stderr or 0), _LEAST_GAIN * abs(found.value))
            return Prospect(clocks, float(share), found.value, found.stderr) if is_clear else None
    return None


def _mean_use(written: Lowering, tables: Tables) -> Floats:
    """[row of the restrictions]."""
    assert tables.chances is not None
    restrictions = written.restrictions
    positions = [tables.rows.positions[x] for x in tables.action.logvars]
    nodes = written.variables.find(tables.action, positions, len(tables.rows))
    node, row = np.nonzero(tables.values >= 0)
    columns = restrictions.columns[nodes[node]] + tables.values[node, row]
    members = tables.chances[node, row] * tables.rows.counts[node]
    return restrictions.uses.times(totals(columns, members, restrictions.uses.width))


def _clocks(actions: Sequence[Variable]) -> Iterator[dict[Variable, Logvar | None]]:
    """A single stage, and then each logvar that all these actions have, the last first."""
    yield dict.fromkeys(actions)
    for logvar in reversed(actions[0].logvars):
        if all(logvar in action.logvars for action in actions):
            yield dict.fromkeys(actions, logvar)
