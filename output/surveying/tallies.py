"""An optimal policy over counts, as tables that a person can follow."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints, distinct
from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, Folded, Line, Table, number
from pdecm.output.labels import NOTATION, Wording
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.itineraries import site_names
from pdecm.output.tables import Coded, Columns
from pdecm.output.vocabulary import having
from pdecm.runtime.surveys.exchangeable.count_induction import CallBatch, CountInduction


class TallyRule:
    """`visits` and `cost` are what the policy is expected to take."""

    def __init__(self, guide: Guide, optimum: CountInduction) -> None:
        self._guide = guide
        self._optimum = optimum
        self._census = optimum.census
        self._stands = list(optimum.stands())
        lattice = optimum.lattice
        self._states = np.concatenate([stand.states for stand in self._stands])
        self._chances = np.concatenate([stand.chances for stand in self._stands])
        self._batches = np.concatenate([stand.batches for stand in self._stands])
        self._visits = np.searchsorted(lattice.starts, self._states, side="right") - 1
        self._seen = np.flatnonzero(np.any(self._census.shown >= 0, axis=1)).tolist()
        ends = self._chances * (self._batches == 0)
        self.visits = float(ends @ self._visits)
        self.cost = float(ends @ lattice.spent[self._states])

    def columns(self, words: Wording = NOTATION) -> Columns:
        """Every state that the policy can meet, and what it does there."""
        rounds = np.repeat(np.arange(len(self._stands)), [len(stand.states) for stand in self._stands])
        counts = self._optimum.lattice.counts
        used = distinct(self._batches)
        actions = [self._action(self._optimum.batches[number], words) for number in used]
        seen: Columns = {self._column(column, words): counts[column, self._states] for column in self._seen}
        then = Coded(actions, np.searchsorted(used, self._batches))
        return {"rounds done": rounds, **seen, "chance": self._chances, "then": then}

    def blocks(self) -> Iterator[Block]:
        yield Line(f"On average it makes {number(self.visits)} visits, which cost {number(self.cost)}.")
        words = Wording(self._guide.stated.model, on_page=True)
        if len(self._seen) == 2 and self._guide.task.batch == 1:
            yield replace(self._rule(NOTATION), whole=lambda: self._rule(words))
        else:
            yield Folded("What to do after any counts of outcomes", lambda: [Table("", self.columns(words))])
        hint = "--out DIR writes what to do after any counts of outcomes; `pdecm next` looks it up."
        yield Line(hint, "note", on_page="")

    def _rule(self, words: Wording) -> Table:
        """With two outcomes, the number of visits and one count are the whole state."""
        most = PAGE_ROWS if words.on_page else ROWS
        counts = self._optimum.lattice.counts[self._seen[1]]
        stops = [(visits, stand.states[stand.batches == 0]) for visits, stand in enumerate(self._stands[:-1])]
        stops = [(visits, states) for visits, states in stops if len(states)]
        lines = [(visits, _spans(counts[states], words.on_page)) for visits, states in stops[:most]]
        visits, rules = zip(*[*lines, (len(self._stands) - 1, "any")][:most], strict=True)
        counted = self._column(self._seen[1], words)
        counted = f"“{counted}”" if words.on_page else counted
        columns: Columns = {"after visits": visits, f"stop if the count of {counted} is": rules}
        title = "When to stop: in any other case, make one more visit" if words.on_page else ""
        return Table(title, columns, len(stops) + 1 - len(visits))

    def _sites(self, column: int) -> Ints:
        """Those of the first individual of the column's class."""
        census = self._census
        return np.asarray(census.sites[np.searchsorted(census.owners, census.classes[column])])

    def _name(self, column: int, slot: int, words: Wording) -> str:
        site = int(self._sites(column)[slot])
        census = self._census
        variable = self._guide.variable(site)
        (label,) = self._guide.labels([site])
        label = words.expression(label)
        if census.members[census.classes[column]] == 1:
            return label
        family = self._guide.variables.families[variable]
        is_whole = census.members[census.classes[column]] == family.rows.counts.sum()
        if is_whole:
            return words.name(variable.name)
        like = site_names(self._guide, [site], words)[0] if words.on_page else label
        return f"{words.name(variable.name)} like {like}"

    def _column(self, column: int, words: Wording) -> str:
        shown = self._census.shown[column]
        sites = self._sites(column)
        return " and ".join(
            having(
                self._name(column, slot, words),
                [self._guide.variable(sites[slot]).range.labels()[shown[slot]]],
                words.on_page,
            )
            for slot in np.flatnonzero(shown >= 0).tolist()
        )

    def _action(self, batch: CallBatch, words: Wording) -> str:
        phrases = []
        for (column, slots), same in groupby(batch.calls):
            sites = " and ".join(self._name(column, slot, words) for slot in slots)
            sites = f"“{sites}”" if words.on_page else sites
            where = self._column(column, words)
            phrases.append(f"{len(list(same))} of {sites}" + (f" where {where}" if where else ""))
        return f"visit {'; '.join(phrases)}" if phrases else "stop"


def _spans(numbers: Ints, on_page: bool) -> str:
    to, between = (" to ", " or ") if on_page else ("..", ", ")
    numbers = np.sort(numbers)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return between.join(f"{run[0]}{to}{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
