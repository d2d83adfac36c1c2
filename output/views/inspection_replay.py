"""`pdecm replay` for criterion meu: what each policy's plan would have earned."""

from collections.abc import Iterator
from typing import Any

from pdecm.common.arrays import Ints
from pdecm.output.blocks import Bars, Block, Line, Table, number
from pdecm.output.labels import Wording
from pdecm.output.result import FORMAT, Presentable
from pdecm.output.surveying.coordinates import with_coordinates
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.policies import POLICY_GLOSS, policy_name, quoted
from pdecm.output.surveying.trips import trip_fields
from pdecm.output.tables import Columns
from pdecm.output.views.meu import view_of
from pdecm.output.views.survey_queries import answer_queries, query_blocks, with_query_tables
from pdecm.runtime.surveys.hindsight import replay_plans


class PlanReplays(Presentable):
    def __init__(self, guide: Guide, truth: Ints) -> None:
        hindsight = replay_plans(guide.survey, truth, guide.budget)
        self._guide = guide
        self._hindsight = hindsight
        self.title = f"Replay of {Wording(guide.stated.model).name(guide.task.name, 'sampling')}"
        self._queries = {
            each: answer_queries(guide, each.walk.route, hindsight.outcomes[each.walk.route], each.conclusion)
            for each in hindsight.results
        }
        self._rows: list[dict[str, Any]] = [
            {
                "policy": each.walk.policy,
                "value": each.utility - guide.task.alpha * each.cost,
                "utility": each.utility,
                "expected_utility": each.decision.expected_utility,
                "cost": each.cost,
                "visits": len(each.walk.route),
                "method": each.walk.method,
                "description": each.walk.description,
            }
            for each in hindsight.results
        ]

    def record(self) -> dict[str, Any]:
        results = [
            {
                "task": "replay",
                **row,
                "route": self._guide.labels(each.walk.route),
                **trip_fields(self._guide, each.walk.trips),
                "plan": view_of(each.decision).plan,
                "queries": [result.record() for result in self._queries[each]],
            }
            for row, each in zip(self._rows, self._hindsight.results, strict=True)
        ]
        name = self._guide.task.name
        at_once = self._hindsight.at_once
        return {"format": FORMAT, "name": name, "deciding_at_once": at_once, "results": results}

    def blocks(self) -> Iterator[Block]:
        best = max(self._rows, key=lambda row: row["value"])
        columns = self._columns()
        hindsight = self._hindsight
        earned = f"a plan that earns {number(best['utility'])}, from {best['visits']:,} visits"
        makes = f"makes {earned}, at a cost of {number(best['cost'])}."
        yield Line(f"The policy {best['policy']} {makes}", "answer", f"The policy {quoted(best['policy'])} {makes}")
        yield POLICY_GLOSS
        yield Line(f"Deciding at once would have earned {number(hindsight.at_once)}.")
        if hindsight.drawn:
            yield Line(
                f"The truth has no outcome for {hindsight.drawn:,} sites, so those were drawn from the model.", "note"
            )
        yield Line("Whatever the truth leaves open, or the plan bears on, is taken at its expectation.", "note")
        shown = {name.replace("expected_utility", "it expected"): columns[name] for name in columns if name != "method"}
        names = [policy_name(row["policy"]) for row in self._rows]
        titles = {"value": "earned, less the visits", "utility": "earned", "description": "how"}
        on_page = {titles.get(name, name): column for name, column in (shown | {"policy": names}).items()}
        yield Table("", shown, whole=lambda: Table("", on_page))
        yield Bars("What each policy earned, less its visits", names, [row["value"] for row in self._rows])
        yield from query_blocks(self._queries[hindsight.results[self._rows.index(best)]])

    def tables(self) -> dict[str, Columns]:
        tables = {"policies": self._columns()}
        for each in self._hindsight.results:
            plan = with_coordinates(self._guide, view_of(each.decision).tables())
            tables |= {f"{name}.{each.walk.policy}": own for name, own in plan.items()}
            tables = with_query_tables(tables, self._queries[each], f".{each.walk.policy}")
        return tables

    def documents(self) -> dict[str, str]:
        from pdecm.output.surveying.globe_files import replay_files

        files = [replay_files(self._guide, None, each.walk) for each in self._hindsight.results]
        return {name: text for own in files for name, text in own.items()}

    def _columns(self) -> Columns:
        return {name: [row[name] for row in self._rows] for name in self._rows[0]}
