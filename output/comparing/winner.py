"""Which run does best, by how much, and how sure that is."""

import math
from collections.abc import Iterator, Sequence

from pdecm.output.blocks import Block, Line, error_text, in_words, number
from pdecm.output.comparing.differences import differences
from pdecm.output.comparing.digest import Merit
from pdecm.output.comparing.grid import Grid, is_tie, written
from pdecm.output.digits import apart
from pdecm.output.estimates import ERROR_GLOSS
from pdecm.output.labels import Wording, in_series

_MOST_NAMED = 4
_ERRORS = 2  # standard errors of a difference, within which it may be chance


def verdict(grid: Grid, words: Wording) -> Iterator[Block]:
    if grid.criterion:
        yield from Ranking(grid, grid.criterion).blocks(words)
    elif grid.headlines:
        yield from _ranges(grid, words)
    if rows := [row for row, status in enumerate(grid.statuses) if status == "infeasible"]:
        which = _all(grid) if len(rows) == len(grid.runs) > 1 else _listed(grid, rows, words)
        yield Line(f"Nothing is feasible for {which}.", "warning")


class Ranking:
    """Of the runs that have the figure. Among equals the first wins, so a scenario must beat the model as written."""

    def __init__(self, grid: Grid, figure: str) -> None:
        self._grid = grid
        self._figure = figure
        self._merits = {row: merit for row, run in enumerate(grid.runs) if (merit := grid.merit(run, figure))}
        top = max(merit.value for merit in self._merits.values())
        self.winner, *self._tied = (row for row, merit in self._merits.items() if is_tie(merit.value, top))
        self._best = self._merits[self.winner]
        behind = (row for row, merit in self._merits.items() if not is_tie(merit.value, top))
        self._behind = sorted(behind, key=lambda row: -self._merits[row].value)
        self._close = [row for row in self._behind if self._is_close(self._merits[row])]
        self._base = grid.merit(grid.base, figure)

    def blocks(self, words: Wording) -> Iterator[Block]:
        grid = self._grid
        yield Line(self._headline(words), "answer")
        yield from map(Line, self._margins(words))
        yield from (Line(doubt, "warning") for doubt in self._doubts(words))
        yield from [ERROR_GLOSS] if self._best.stderr else []
        winner = grid.runs[self.winner]
        position = grid.origins[self._figure][0]
        if self._base and winner.params != grid.base.params:
            rival = None
        elif others := self._behind or self._tied:
            rival = others[0]
        else:
            return
        other = grid.base if rival is None else grid.runs[rival]
        yield Line(f"How {grid.mention(self.winner, words)} differs from {grid.mention(rival, words)}:", "answer")
        yield from differences(grid, winner, other, position, words)

    def _headline(self, words: Wording) -> str:
        grid, best = self._grid, self._best
        measure = grid.title(self._figure, words)
        value = in_words(best.value, best.stderr) if best.stderr else self._text(best)
        if len(self._merits) == 1:
            return f"Only {grid.mention(self.winner, words)} has a result: its {measure} is {value}."
        if not self._behind:
            which = _all(grid) if len(self._merits) == len(grid.runs) else f"all {len(self._merits):,} with a result"
            return f"A tie: the {measure} is {value} for {which}."
        found = " found" if self._open() else ""
        text = f"highest {measure}{found} is {value}, for {grid.mention(self.winner, words)}"
        if self._tied:
            text = f"{text}, in a tie with {self._equals(words)}"
        return f"No clear winner: the {text}." if self._close else f"The {text}."

    def _equals(self, words: Wording) -> str:
        """Where they differ from the winner in one param alone, by its values."""
        grid = self._grid
        varied = self._varied_among_leaders()
        if len(varied) > 1 or not grid.swept or len(self._tied) == 1:
            return _listed(grid, self._tied, words)
        values = [grid.param_text(varied[0], grid.params[varied[0]][row], words) for row in self._tied]
        shown = values if len(values) <= _MOST_NAMED + 1 else [*values[: _MOST_NAMED - 1], "...", values[-1]]
        return f"{len(values):,} other values of {words.name(varied[0])} ({', '.join(shown)})"

    def _varied_among_leaders(self) -> list[str]:
        params = self._grid.params.items()
        return [name for name, values in params if any(values[row] != values[self.winner] for row in self._tied)]

    def _margins(self, words: Wording) -> Iterator[str]:
        grid, base = self._grid, self._base
        margins = []
        is_base = grid.runs[self.winner].params == grid.base.params
        if base and not is_base:
            own = f" ({grid.setting(grid.base, grid.swept, words)})" if grid.swept else ""
            margins.append(self._margin(base, grid.mention(None, words) + own))
        if self._behind and not (margins and grid.runs[self._behind[0]].params == grid.base.params):
            runner_up = self._behind[0]
            margins.append(self._margin(self._merits[runner_up], f"the runner-up, {grid.mention(runner_up, words)}"))
        yield from [f"That is {', and '.join(margins)}."] if margins else []
        if grid.swept and is_base:
            yield "The model as written has the same values."
        elif grid.swept and grid.base.errors:
            yield f"Nothing is feasible for the model as written ({grid.setting(grid.base, grid.swept, words)})."
        level = self._varied_among_leaders()
        if ends := [words.name(name) for name in grid.swept if name not in level and self._is_at_an_end(name)]:
            yield f"The best is at an end of the range of {in_series(ends)}, so going further may do better."

    def _margin(self, other: Merit, whom: str) -> str:
        lead = self._best.value - other.value
        if is_tie(self._best.value, other.value):
            return f"the same as for {whom}"
        size = in_words(abs(lead), self._error(other) or None)
        return f"{size} {'more' if lead > 0 else 'less'} than the {self._text(other)} for {whom}"

    def _doubts(self, words: Wording) -> Iterator[str]:
        grid = self._grid
        if self._close:
            error = error_text(self._error(self._merits[self._close[0]]))
            rivals = _listed(grid, self._close, words)
            yield f"Its lead over {rivals} is within two standard errors (one is {error}), so it may be chance."
        if any(merit.stderr is None for merit in self._merits.values()):
            yield "These are estimates whose error is not known, so their order is not certain."
        if rows := self._open():
            ceilings = [self._merits[row].ceiling for row in rows]
            reach = "" if None in ceilings else f" reach {number(max(each or 0.0 for each in ceilings))} and"
            rivals = _listed(grid, rows, words)
            yield f"The order is not proved: a better plan for {rivals} might{reach} come first."

    def _open(self) -> list[int]:
        """The other runs, if their searches have left room for a plan that beats the winner's."""
        top = self._best.value
        ceilings = ((row, self._merits[row].ceiling) for row in (*self._tied, *self._behind))
        return [row for row, ceiling in ceilings if ceiling is None or (ceiling > top and not is_tie(ceiling, top))]

    def _is_close(self, other: Merit) -> bool:
        return self._best.value - other.value < _ERRORS * self._error(other)

    def _error(self, other: Merit) -> float:
        """Of the lead, as if the two were drawn independently. Shared draws usually make it smaller."""
        return math.hypot(self._best.stderr or 0.0, other.stderr or 0.0)

    def _is_at_an_end(self, param: str) -> bool:
        """Of a range. No amount or chance goes below 0, and no chance above 1."""
        values = self._grid.params[param]
        numbers = {value for value in values if not isinstance(value, str | bool)}
        own = values[self.winner]
        return len(numbers) > 2 and own in (min(numbers), max(numbers)) and own not in (0, 1)

    def _text(self, merit: Merit) -> str:
        """With the digits that tell the winner from the runner-up and the model as written."""
        rivals = [self._best, self._base, *(self._merits[row] for row in self._behind[:1])]
        merits = [merit, *filter(None, rivals)]
        return str(written([each.value for each in merits], [merit.stderr or 0.0])[0])


def _ranges(grid: Grid, words: Wording) -> Iterator[Line]:
    yield Line("Nothing is maximised here, so there is no winner.", "answer")
    for figure in grid.headlines:
        if not (numbers := grid.numbers(figure)):
            continue
        low, high = apart([min(numbers.values()), max(numbers.values())])
        subject = f"“{grid.title(figure, words)}”"
        if is_tie(low, high):
            yield Line(f"{subject} is {high} throughout.")
            continue
        lowest, highest = (
            _listed(grid, [row for row, value in numbers.items() if is_tie(value, end)], words) for end in (low, high)
        )
        yield Line(f"{subject} is highest, at {high}, for {highest}; and lowest, at {low}, for {lowest}.")
    if "approximate" in grid.statuses:
        yield Line("Some of these are estimates, so a small difference may not be real.", "warning")


def _listed(grid: Grid, rows: Sequence[int], words: Wording) -> str:
    named = rows if len(rows) <= _MOST_NAMED else rows[: _MOST_NAMED - 1]
    names = [grid.mention(row, words) for row in named]
    *others, last = names if len(named) == len(rows) else [*names, f"{len(rows) - len(named):,} more"]
    return f"{', '.join(others)} and {last}" if others else last


def _all(grid: Grid) -> str:
    if grid.swept:
        return f"all {len(grid.runs):,} cases"
    return "the model as written and " + ("its scenario" if len(grid.runs) == 2 else "all its scenarios")
