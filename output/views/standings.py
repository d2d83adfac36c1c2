"""What each limit on `expected` or `cvar` has to spare, and what loosening it is worth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.compiler.ir.restrictions import Block as Limits
from pdecm.output.blocks import ROWS, Block, Table
from pdecm.output.tables import Columns
from pdecm.runtime.decisions.reasons import LISTED

if TYPE_CHECKING:
    from pdecm.runtime.terms.measure_limits import Standing

_TITLES = {"slack": "to spare", "stderr": "standard error", "marginal_worth": "marginal worth"}


def records(standings: Sequence[Standing]) -> list[dict[str, Any]]:
    """For each statement, the groundings that bind come first."""
    found = []
    for standing in standings:
        limits = Limits(standing.limit.require, "require", standing.limit.groundings, 0)
        rows = np.argsort(~standing.binds, kind="stable")
        rows = rows[~np.isnan(standing.slack[rows])][:LISTED]
        errors = np.full(len(standing.slack), np.nan) if standing.errors is None else standing.errors
        columns = (each[rows].tolist() for each in (standing.binds, standing.spare, errors, standing.prices))
        for place, binds, *figures in zip(limits.places(rows), *columns, strict=True):
            known = (figure if figure == figure else None for figure in figures)
            found.append({"name": limits.name(place=place), "binds": binds, **dict(zip(_TITLES, known, strict=True))})
    return found


def blocks(listed: list[dict[str, Any]]) -> Iterator[Block]:
    if shown := listed[:ROWS]:
        columns: Columns = {"limit on a mean or tail": [each["name"] for each in shown]}
        for key, title in _TITLES.items():
            if key == "slack" or any(each[key] for each in shown):
                columns[title] = np.array([each[key] for each in shown], np.float64)
        yield Table("", columns, len(listed) - len(shown))
