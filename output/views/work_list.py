"""The first open stage of a queue: who is served, if all that it sees is known, and otherwise the head of its line."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats, Ints, starts_of
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.output.blocks import ROWS, Block, Line, Table
from pdecm.output.naming import describe, share
from pdecm.output.tables import Coded, Columns, unused
from pdecm.output.views.priorities import seen_in
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.queues.first_stage import FirstStage
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.scores import Queued

_NEXT = 3  # of those left waiting, who are shown


class WorkList:
    def __init__(self, queued: Queued, queues: Queues) -> None:
        self._stage = FirstStage(queued, queues)
        self._queues = self._stage.queues

    @property
    def when(self) -> str:
        """Such as ` for T = 5`."""
        for action, nodes in self._stage.nodes.items():
            if action.queue and (over := action.queue.over):
                return f" for {over.name} = {over.domain.labels(self._rows(action, nodes[:1]).positions[over])[0]}"
        return ""

    def records(self) -> list[dict[str, Any]] | None:
        if not self._stage.is_seen:
            return None
        served = self._stage.served[0]
        chosen = np.flatnonzero(served)[:LISTED]
        return [
            {key: own[key] for key in ("action", "group", "value", "priority")} | {"count": int(count)}
            for own, count in zip(self._described(chosen), served[chosen].tolist(), strict=True)
        ]

    def tables(self) -> dict[str, Columns]:
        """A line for each who is served, in turn. Of alike members, the first are."""
        from pdecm.output.members import members

        if not self._stage.is_seen:
            return {}
        turns = self._stage.turns
        served = self._stage.served[0].astype(np.int64)
        found = {}
        for action in self._stage.nodes:
            chosen = np.flatnonzero((served > 0) & self._queues.families[action].holds(turns.nodes))
            chosen = chosen[np.argsort(turns.nodes[chosen], kind="stable")]
            ahead = starts_of(served[chosen])
            skips = ahead - ahead[np.searchsorted(turns.nodes[chosen], turns.nodes[chosen])]
            rows = self._rows(action, turns.nodes[chosen])
            ids, origin = members(self._queues.lowering.groups, rows, skips, served[chosen])
            order = np.argsort(chosen[origin], kind="stable")
            lines = chosen[origin][order]
            columns: Columns = {name: _taken(column, order) for name, column in ids.items()}
            columns[unused(action.name, columns)] = Coded(action.range.labels(), turns.values[lines])
            columns[unused("priority", columns)] = turns.scores[lines]
            found[f"{action.name}_now"] = columns
        return found

    def blocks(self) -> Iterator[Block]:
        stage = self._stage
        if not stage.nodes:
            yield Line("Every action that would queue is fixed.")
        elif stage.is_seen:
            yield from self._work_blocks()
        else:
            count = len(stage.turns.nodes)
            shown = np.arange(min(count, ROWS))
            if count:
                title = f"The queue{self.when}: serve from the top, skipping what is not the case or does not fit"
                yield Table(title, self._columns(shown), count - len(shown))
            else:
                yield Line(f"No one queues{self.when}.")
            if stage.is_partly_observed:
                name = self._queues.lowering.variables.name(int(stage.unknown[0]))
                yield Line(f"For a work list, `observe` the rest of what this stage sees, such as {name}.", "note")
            later = "Each later stage has its own scores. " if self.when else ""
            if later or count > len(shown):
                yield Line(f"{later}--out DIR writes every score.", "note")

    def _work_blocks(self) -> Iterator[Block]:
        served, left = self._stage.served
        chosen = np.flatnonzero(served)
        if len(chosen):
            title = f"Work list{self.when}: {int(served.sum()):,} to serve"
            yield Table(title, self._columns(chosen[:ROWS], served), max(len(chosen) - ROWS, 0))
        else:
            yield Line(f"Work list{self.when}: no one is served.")
        waiting = np.intersect1d(np.flatnonzero(left), self._stage.turns.firsts, assume_unique=True)
        if len(waiting):
            title = f"Next in line, of {int(left[waiting].sum()):,} for whom there is no room"
            yield Table(title, self._columns(waiting[:_NEXT], left))
        if len(chosen) > ROWS:
            yield Line("--out DIR writes the whole list.", "note")

    def _columns(self, chosen: Ints, counts: Floats | None = None) -> Columns:
        lines = self._described(chosen, with_stage=False)
        members = self._stage.members()[chosen]
        who = [line["group"] for line in lines]
        if counts is not None:
            who = list(map(share, map(int, counts[chosen]), map(int, members), who))
        sights = [" and ".join(f"{name} = {value}" for name, value in line["when"].items()) for line in lines]
        named = {"for": who, "sees" if counts is not None else "when": sights}
        columns: Columns = {name: column for name, column in named.items() if any(column)}
        return columns | {
            "action": [f"{line['action']} = {line['value']}" for line in lines],
            "priority": [float(f"{line['priority']:.6g}") for line in lines],
        }

    def _described(self, chosen: Ints, with_stage: bool = True) -> list[dict[str, Any]]:
        turns = self._stage.turns
        found: list[dict[str, Any]] = [{} for _ in chosen]
        for action in self._stage.nodes:
            places = np.flatnonzero(self._queues.families[action].holds(turns.nodes[chosen]))
            own = chosen[places]
            rows = self._rows(action, turns.nodes[own])
            if not with_stage and action.queue:
                rows = Rows({x: at for x, at in rows.positions.items() if x is not action.queue.over}, rows.counts)
            columns = (
                describe(self._queues.lowering, rows),
                seen_in(action, turns.sights[own], self._queues.seen_by(action, turns.nodes[own]) >= 0),
                action.range.labels(turns.values[own]),
                turns.scores[own].tolist(),
            )
            for place, *cells in zip(places.tolist(), *columns, strict=True):
                found[place] = {
                    "action": action.name,
                    **dict(zip(("group", "when", "value", "priority"), cells, strict=True)),
                }
        return found

    def _rows(self, action: Variable, nodes: Ints) -> Rows:
        family = self._queues.families[action]
        return family.rows.take(nodes - family.first)


def _taken(column: Any, order: Ints) -> Any:
    if isinstance(column, Coded):
        return Coded(column.labels, column.codes[order])
    return column[order] if isinstance(column, np.ndarray) else [column[place] for place in order.tolist()]
