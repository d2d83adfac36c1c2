"""What each limit on `expected` or `cvar` has to spare, and what loosening it is worth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.restrictions import Block as Limits
from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, Gloss, Table
from pdecm.output.digits import to_error
from pdecm.output.labels import NOTATION, Wording, worded_table
from pdecm.output.tables import Columns
from pdecm.runtime.decisions.reasons import LISTED

if TYPE_CHECKING:
    from pdecm.runtime.terms.measure_limits import Standing

MARGIN_GLOSS = Gloss(
    "“Marginal worth” is the expected utility that each extra unit would add if actions could be taken in fractions. "
    "It is a fair price for a few more units, where a single one may be too little to use."
)
_FIGURES = "slack", "stderr", "marginal_worth"


def records(standings: Sequence[Standing], words: Wording = NOTATION) -> list[dict[str, Any]]:
    """For each statement, the groundings that bind come first."""
    found = []
    for standing in standings:
        limits = Limits(standing.limit.require, "require", standing.limit.groundings, 0)
        rows = np.argsort(~standing.binds, kind="stable")
        rows = rows[~np.isnan(standing.slack[rows])][:LISTED]
        errors = np.full(len(standing.slack), np.nan) if standing.errors is None else standing.errors
        columns = (each[rows].tolist() for each in (standing.binds, standing.spare, errors, standing.prices))
        for place, binds, *figures in zip(words.places(limits, rows), *columns, strict=True):
            known = (figure if figure == figure else None for figure in figures)
            name = words.limit(limits, place=place)
            found.append({"name": name, "binds": binds, **dict(zip(_FIGURES, known, strict=True))})
    return found


def blocks(standings: Sequence[Standing], model: Model) -> Iterator[Block]:
    def table(words: Wording) -> Table:
        listed = records(standings, words)
        shown = listed[: PAGE_ROWS if words.on_page else ROWS]
        figures = {key: np.array([each[key] for each in shown], np.float64) for key in _FIGURES}
        columns: Columns = {"limit on a mean or tail": [each["name"] for each in shown]}
        columns["to spare"] = to_error(figures["slack"].tolist(), figures["stderr"])
        if any(each["stderr"] for each in shown):
            columns["standard error"] = to_error(figures["stderr"].tolist(), figures["stderr"])
        if any(each["marginal_worth"] for each in shown):
            columns["marginal worth"] = figures["marginal_worth"]
        return Table("", columns, len(listed) - len(shown))

    if standings:
        yield (made := worded_table(model, table))
        if "marginal worth" in made.columns:
            yield MARGIN_GLOSS
