"""The first open stage of a queue: who is served, if all that it sees is known, and otherwise the head of its line."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.common.arrays import Floats, Ints, starts_of
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, Line, PageOnly, Table
from pdecm.output.labels import NOTATION, Wording, worded_line, worded_table
from pdecm.output.naming import describe, share
from pdecm.output.tables import Coded, Columns, Expandable, unused
from pdecm.output.views.priorities import PRIORITY_GLOSS, rounded, seen_in, sights, without_stage
from pdecm.runtime.decisions.reasons import LISTED
from pdecm.runtime.limid.queues.first_stage import FirstStage
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.scores import Queued

if TYPE_CHECKING:
    from pdecm.output.members import MemberLines

_NEXT = 3  # of those left waiting, whom a terminal shows


class WorkList:
    def __init__(self, queued: Queued, queues: Queues) -> None:
        self._stage = FirstStage(queued, queues)
        self._queues = self._stage.queues
        self._model = queued.lowering.model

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
        actions = self._stage.nodes if self._stage.is_seen else {}
        return {f"{action.name}_now": self._file(action) for action in actions}

    def blocks(self) -> Iterator[Block]:
        stage = self._stage
        if not stage.nodes:
            yield Line("Every action that would queue is fixed.")
        elif stage.is_seen:
            yield from self._work_blocks()
        else:
            yield from self._queue_blocks()

    def _when(self, words: Wording) -> str:
        """Such as ` for T = 5`."""
        for action, nodes in self._stage.nodes.items():
            if action.queue and (over := action.queue.over):
                return f" for {words.individuals(over, self._rows(action, nodes[:1]).positions[over])[0]}"
        return ""

    def _queue_blocks(self) -> Iterator[Block]:
        stage = self._stage
        count = len(stage.turns.nodes)

        def queue(words: Wording) -> Table:
            title = f"The queue{self._when(words)}: serve from the top, skipping what is not the case or does not fit"
            return self._table(title, np.arange(count), words)

        if count:
            yield worded_table(self._model, queue)
            yield PRIORITY_GLOSS
        else:
            yield worded_line(self._model, lambda words: Line(f"No one queues{self._when(words)}."))
        if stage.is_partly_observed:
            name = self._queues.lowering.variables.name(int(stage.unknown[0]))
            label = Wording(self._model, on_page=True).expression(name)
            yield Line(
                f"For a work list, `observe` the rest of what this stage sees, such as {name}.",
                "note",
                f"There is no work list yet, since some of what it depends on is not known, such as {label}.",
            )
        later = "Each later stage has its own scores. " if self._when(NOTATION) else ""
        if later or count > ROWS:
            yield Line(f"{later}--out DIR writes every score.", "note", on_page="")

    def _work_blocks(self) -> Iterator[Block]:
        served, left = self._stage.served
        chosen = np.flatnonzero(served)
        waiting = np.intersect1d(np.flatnonzero(left), self._stage.turns.firsts, assume_unique=True)

        def work(words: Wording) -> Table:
            return self._table(f"Work list{self._when(words)}: {int(served.sum()):,} to serve", chosen, words, served)

        def next_in_line(words: Wording) -> Table:
            title = f"Next in line, of {int(left[waiting].sum()):,} for whom there is no room"
            return self._table(title, waiting if words.on_page else waiting[:_NEXT], words, left)

        if len(chosen):
            yield worded_table(self._model, work)
            yield PRIORITY_GLOSS
            if np.any(self._stage.members()[chosen] > 1):
                yield PageOnly(self._rolls)
        else:
            yield worded_line(self._model, lambda words: Line(f"Work list{self._when(words)}: no one is served."))
        if len(waiting):
            yield worded_table(self._model, next_in_line)
        if len(chosen) > ROWS:
            yield Line("--out DIR writes the whole list.", "note", on_page="")

    def _table(self, title: str, chosen: Ints, words: Wording, counts: Floats | None = None) -> Table:
        turns = self._stage.turns
        shown = chosen[: PAGE_ROWS if words.on_page else ROWS]
        who, seen, settings = (np.full(len(shown), "", object) for _ in range(3))
        for action in self._stage.nodes:
            places = self._queues.families[action].holds(turns.nodes[shown])
            own = shown[places]
            rows = without_stage(action, self._rows(action, turns.nodes[own]))
            who[places] = describe(self._queues.lowering, rows, words)
            seen[places] = sights(action, turns.sights[own], self._queues.seen_by(action, turns.nodes[own]) >= 0, words)
            settings[places] = [words.setting(action.name, each) for each in action.range.labels(turns.values[own])]
        if counts is not None:
            who[:] = list(map(share, map(int, counts[shown]), map(int, self._stage.members()[shown]), who))
        named = {"for": who, "when" if counts is None else "what is seen" if words.on_page else "sees": seen}
        columns: Columns = {name: column for name, column in named.items() if any(column)}
        return Table(
            title, columns | {"action": settings, "priority": rounded(turns.scores[shown])}, len(chosen) - len(shown)
        )

    def _rolls(self) -> Iterator[Table]:
        """The members of the groups that are served."""
        from pdecm.output.views.individuals import fitting_a_page, id_columns

        words = Wording(self._model, on_page=True)
        for action in self._stage.nodes:
            counts = self._served(action)
            if total := sum(counts.tolist()):
                lines, turns = self._in_turn(action, fitting_a_page(counts))
                columns = self._with_choice(id_columns(lines, words), action, turns, words)
                title = f"Who gets what ({words.name(action.name)}): all {total:,}, in turn"
                yield Table(title, self._with_data(columns, lines, words), total - len(turns))

    def _file(self, action: Variable) -> Expandable:
        lines, turns = self._in_turn(action, self._served(action))
        plain = self._with_choice(lines.columns, action, turns, NOTATION)

        def detailed(for_sheet: bool) -> Columns:
            ranked = plain | {unused("rank", plain): np.arange(1, len(turns) + 1)}
            return self._with_data(ranked, lines, NOTATION)

        return Expandable(plain, detailed)

    def _served(self, action: Variable) -> Ints:
        """[candidate], with none of another action's."""
        is_own = self._queues.families[action].holds(self._stage.turns.nodes)
        return np.where(is_own, self._stage.served[0], 0).astype(np.int64)

    def _in_turn(self, action: Variable, counts: Ints) -> tuple["MemberLines", Ints]:
        """So many members of each candidate, and the candidate on each line."""
        from pdecm.output.members import member_lines

        nodes = self._stage.turns.nodes
        chosen = np.flatnonzero(counts)
        chosen = chosen[np.argsort(nodes[chosen], kind="stable")]
        ahead = starts_of(counts[chosen])
        skips = ahead - ahead[np.searchsorted(nodes[chosen], nodes[chosen])]
        lines = member_lines(self._queues.lowering.groups, self._rows(action, nodes[chosen]), skips, counts[chosen])
        lines = lines.taken(np.argsort(chosen[lines.origin], kind="stable"))
        return lines, chosen[lines.origin]

    def _with_choice(self, ids: Columns, action: Variable, turns: Ints, words: Wording) -> Columns:
        columns = dict(ids)
        values = Coded(words.values(action), self._stage.turns.values[turns])
        columns[unused(words.name(action.name), columns)] = values
        scores = self._stage.turns.scores[turns]
        columns[unused("priority", columns)] = rounded(scores) if words.on_page else scores
        return columns

    def _with_data(self, columns: Columns, lines: "MemberLines", words: Wording) -> Columns:
        from pdecm.output.attributes import attributes
        from pdecm.output.views.roster import readable

        columns = dict(columns)
        for each in attributes(self._queues.lowering, lines.runs):
            if not (words.on_page and np.isnan(each.values).all()):
                column = readable(each, words) if words.on_page else each.column(words)
                columns[unused(each.title(words), columns)] = column
        return columns

    def _described(self, chosen: Ints) -> list[dict[str, Any]]:
        turns = self._stage.turns
        found: list[dict[str, Any]] = [{} for _ in chosen]
        for action in self._stage.nodes:
            places = np.flatnonzero(self._queues.families[action].holds(turns.nodes[chosen]))
            own = chosen[places]
            rows = self._rows(action, turns.nodes[own])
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
