"""`pdecm replay`: how each policy would have done on a known field."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.output.blocks import Block, Curves, Line, Table, number
from pdecm.output.labels import Wording
from pdecm.output.result import FORMAT, Presentable
from pdecm.output.surveying.claims import MapClaims, interval_blocks, intervals_of, real_values
from pdecm.output.surveying.coordinates import with_coordinates
from pdecm.output.surveying.finds import FindClaims
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.maps import conclusion_fields, conclusion_tables, method_lines, site_maps
from pdecm.output.surveying.policies import POLICY_GLOSS, policy_name, quoted
from pdecm.output.surveying.trips import trip_fields
from pdecm.output.tables import Columns
from pdecm.output.views.survey_queries import answer_queries, query_blocks, with_query_tables
from pdecm.runtime.surveys.replay import replay, site_outcomes


class Replays(Presentable):
    def __init__(self, guide: Guide, truth: Ints) -> None:
        self._guide = guide
        self._replays = replay(guide.survey, truth, guide.budget)
        self._count = len(guide.survey.layout.reconstructed)
        self.title = f"Replay of {Wording(guide.stated.model).name(guide.task.name, 'sampling')}"
        outcomes = site_outcomes(guide.survey, truth, guide.budget)
        reals = real_values(guide, truth)
        self._claims = {
            r: FindClaims(r) if guide.task.finds else MapClaims(guide, r.conclusion, r.walk.route, truth)
            for r in self._replays
        }
        self._queries = {
            r: answer_queries(guide, r.walk.route, outcomes[r.walk.route], r.conclusion) for r in self._replays
        }
        self._intervals = {r: intervals_of(self._queries[r], reals) for r in self._replays}

    def record(self) -> dict[str, Any]:
        results = [
            {
                "task": "replay",
                **row,
                **conclusion_fields(each.conclusion),
                **self._claims[each].fields(),
                "queries": [result.record() for result in self._queries[each]],
                "intervals": self._intervals[each],
                "route": self._guide.labels(each.walk.route),
                **trip_fields(self._guide, each.walk.trips),
            }
            for row, each in zip(self._rows(), self._replays, strict=True)
        ]
        return {"format": FORMAT, "name": self._guide.task.name, "results": results}

    def blocks(self) -> Iterator[Block]:
        words = Wording(self._guide.stated.model, on_page=True)
        best = max(self._replays, key=lambda each: (each.curve[-1][1], -each.cost))
        figure = "found" if self._guide.task.finds else "right"
        whole = best.findable if self._guide.task.finds else self._count
        outcome = f"{number(best.curve[-1][1])} of {number(whole)} {figure} from {len(best.walk.route):,} visits"
        gets = f"gets {outcome}, at a cost of {number(best.cost)}."
        yield Line(f"The policy {best.walk.policy} {gets}", "answer", f"The policy {quoted(best.walk.policy)} {gets}")
        yield POLICY_GLOSS
        if best.drawn:
            yield Line(
                f"The truth has no outcome for {best.drawn:,} sites, so those were drawn from the model.", "note"
            )
        yield from method_lines(next((r for r in self._replays if not r.conclusion.converged), best).conclusion, words)
        shares = [f"{each.curve[-1][1] / (whole or 1):.1%}" for each in self._replays]
        columns = self._columns()
        shown = {
            name: columns.get(name, shares) for name in ("policy", figure, "share", "visits", "cost", "description")
        }
        names = [policy_name(each.walk.policy) for each in self._replays]
        yield Table("", shown, whole=lambda: Table("", shown | {"policy": names}))
        curves = {name: tuple(np.transpose(each.curve)) for name, each in zip(names, self._replays, strict=True)}
        yield Curves("Quality against cost", "cost", f"number {figure}", curves)
        walk = best.walk
        yield from site_maps(
            self._guide, best.conclusion, walk.route, walk.trips, f", as {quoted(walk.policy)} maps it"
        )
        yield from self._claims[best].blocks(best.walk.policy)
        yield from interval_blocks(self._intervals[best], words)
        yield from query_blocks(self._queries[best])

    def tables(self) -> dict[str, Columns]:
        tables = {"policies": self._columns()}
        for each in self._replays:
            maps = conclusion_tables(self._guide, each.conclusion)
            tables |= {f"{name}.{each.walk.policy}": columns for name, columns in maps.items()}
            tables = with_query_tables(tables, self._queries[each], f".{each.walk.policy}")
        return with_coordinates(self._guide, tables)

    def documents(self) -> dict[str, str]:
        from pdecm.output.surveying.globe_files import replay_files

        files = [replay_files(self._guide, each.conclusion, each.walk) for each in self._replays]
        return {name: text for own in files for name, text in own.items()}

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {
                "policy": r.walk.policy,
                "right": r.right,
                "sites": self._count,
                "cost": r.cost,
                "visits": len(r.walk.route),
                "method": r.walk.method,
                "description": r.walk.description,
                **self._claims[r].figures(),
            }
            for r in self._replays
        ]

    def _columns(self) -> Columns:
        rows = self._rows()
        return {name: [row[name] for row in rows] for name in rows[0]}
