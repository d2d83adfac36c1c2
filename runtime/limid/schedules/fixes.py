"""A `fix` takes a node out of the graph, so individuals that are fixed in different periods differ in form.

Left open, with a ban on their other values, those actions keep all the individuals in one array.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Factor
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.limid.bookings import Bookings, bookings_of
from pdecm.runtime.planner.solver import Refusal

_FEW_FIXED = 8  # groups of one action, which make few forms


def with_fixes_as_bans(written: Lowering) -> Bookings | None:
    """On the same groups, and with the same numbers for nodes and rows. None if it is needless, or cannot be done."""
    bans = {}
    for action, family in written.variables.families.items():
        known = written.known[family.nodes, None]
        if action.kind == "action" and _FEW_FIXED < np.count_nonzero(known >= 0) < len(known):
            table = np.where((known < 0) | (known == np.arange(action.range.size)), 0.0, -np.inf)
            ranks = np.zeros((len(known), 1, written.variables.nodes.plates.shape[1]), np.int64)
            bans[action] = Factor("utility", table, family.nodes[:, None], ranks, action.span)
    if not bans:
        return None
    pins = tuple(pin for pin in written.model.pins if pin.target.variable not in bans)
    try:
        opened = written.with_model(replace(written.model, pins=pins))
        if opened.restrictions.uncertain != written.restrictions.uncertain or len(opened.restrictions.limits) != len(
            written.restrictions.limits
        ):
            return None
        still_open = (ban.take(opened.known[ban.nodes[:, 0]] < 0) for ban in bans.values())
        bookings = bookings_of(opened, list(still_open))
    except ModelError:  # a table is undefined at values that the `fix` rules out
        return None
    return None if isinstance(bookings, Refusal) else bookings
