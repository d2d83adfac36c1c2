"""The columns of a sheet that say in which round, and by which crew, a site is visited."""

from itertools import count

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.common.constants import is_plain_integer
from pdecm.datafiles import DataTable
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.sheets import columns_of
from pdecm.output.tables import unused
from pdecm.runtime.surveys.history import Marks
from pdecm.runtime.surveys.trip_log import UNMARKED

_MOST_ROUNDS = 10**9


class TripColumns:
    """A survey with none of the rules of a field day reads neither, and keeps such columns like any other."""

    def __init__(self, guide: Guide, table: DataTable | None) -> None:
        self._rules = guide.survey.rules
        self._table = table
        taken = dict.fromkeys(columns_of(guide.sampled))
        self.round = unused("round", taken)
        self.crew = unused("crew", taken)
        self._crews: dict[str, int] = {}  # by what the sheet calls them

    def has(self, heading: str) -> bool:
        return self._table is not None and self._table.has(heading)

    def read(self, rows: Ints, is_over: bool) -> Marks:
        rounds, crews = np.full((2, len(rows)), UNMARKED)
        if self._rules.has_field_rules and self._table:
            rounds = self._rounds(self._table, rows) if self.has(self.round) else rounds
            crews = self._crews_of(self._table, rows) if self.has(self.crew) else crews
        return Marks(rounds, crews, is_over)

    def name(self, crew: int) -> str:
        return next((text for text, number in self._crews.items() if number == crew), str(crew + 1))

    def _rounds(self, table: DataTable, rows: Ints) -> Ints:
        column = table.column(self.round)
        numbers = column.numbers()[rows]
        is_wrong = (numbers < 1) | (numbers > _MOST_ROUNDS) | (numbers % 1 > 0)
        for row in rows[is_wrong][:1].tolist():
            hint = "rounds are numbered 1, 2, 3 and so on; if the column means something else, rename it"
            raise table.error(row, f"`{column.text(row)}` is not the number of a round", hint)
        return np.where(np.isnan(numbers), UNMARKED, numbers - 1).astype(np.int64)

    def _crews_of(self, table: DataTable, rows: Ints) -> Ints:
        """Numbers stand for themselves. Names take the numbers that are free, in the order in which they appear."""
        column = table.column(self.crew)
        texts = [column.text(row).strip() for row in rows.tolist()]
        spellings = {text.casefold(): text for text in reversed(texts) if text}
        texts = [spellings.get(text.casefold(), "") for text in texts]
        wholes = {text: text.removesuffix(".0").lstrip("0") for text in texts if text}
        numbered = {
            text: int(whole) - 1 for text, whole in wholes.items() if is_plain_integer(whole) and int(whole) > 0
        }
        if self._rules.crews == 1 and len(numbered) < len(wholes):  # who went, on each day
            return np.full(len(rows), UNMARKED)
        free = (number for number in count() if number not in numbered.values())
        self._crews = {text: next(free) for text in wholes if text not in numbered}
        for text in [text for text, number in self._crews.items() if number >= self._rules.crews][:1]:
            message = f"`{text}` is one crew more than the {self._rules.crews} of the survey"
            raise table.error(int(rows[texts.index(text)]), message, "give each crew one name, or number them from 1")
        return np.array([(numbered | self._crews).get(text, UNMARKED) for text in texts], np.int64)
