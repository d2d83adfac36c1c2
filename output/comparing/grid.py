"""The params and figures of all the runs that are compared, as columns, and what a reader calls them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from pdecm.compiler.ir.model import Model, ParamValue
from pdecm.datafiles.reading import Reading
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.output.comparing.digest import RANKED_TASKS, Merit, merit_of
from pdecm.output.digits import apart, as_typed, to_error
from pdecm.output.labels import Wording
from pdecm.output.readings import without_folder
from pdecm.output.result import Result
from pdecm.output.tables import Columns, unused

BASE = "(as written)"
_PROVED = ("exact", "optimal")


class Compared(Protocol):
    """A run, as far as it is compared."""

    model: Model
    params: dict[str, ParamValue]
    results: tuple[Result, ...]
    errors: tuple[Diagnostic, ...]


class Grid:
    """A row for each run. The model as written is the first among scenarios, and no row of a sweep."""

    def __init__(
        self, base: Compared, scenarios: Mapping[str, Compared], swept: tuple[str, ...], readings: list[Reading]
    ) -> None:
        self.base = base
        self.swept = swept
        self.names = list(scenarios) if swept else [BASE, *scenarios]
        self.runs = list(scenarios.values()) if swept else [base, *scenarios.values()]
        self._readings = readings
        varied = [name for name in base.params if len({run.params[name] for run in self.runs}) > 1]
        self.params = {name: [run.params[name] for run in self.runs] for name in swept or varied}
        self.figures: dict[str, list[Any]] = {}
        self.origins: dict[str, tuple[int, str]] = {}  # of each figure: its task's position, and its key there
        self.headlines: list[str] = []  # each task's main figure
        self.parts: dict[str, list[str]] = {}  # of each headline
        self.tasks = [result.task for result in max((run.results for run in self.runs), key=len)]
        details = []
        for position in range(len(self.tasks)):
            answers = [self.answer(run, position) for run in self.runs]
            if figures := _columns([each.summary() if each else {} for each in answers]):
                self.headlines.append(headline := self._add(position, *figures[0]))
                parts = _columns([each.parts() if each else {} for each in answers])
                self.parts[headline] = [self._add(position, *part) for part in parts]
                details += [(position, *figure) for figure in figures[1:]]
        self.details = [self._add(*detail) for detail in details]
        self.statuses = [_status(run, len(self.tasks)) for run in self.runs]

    def _add(self, position: int, key: str, values: list[Any]) -> str:
        column = unused(key, self.params | self.figures)
        self.figures[column] = values
        self.origins[column] = position, key
        return column

    def columns(self) -> Columns:
        """For programs, in the model's notation."""
        columns: Columns = {} if self.swept else {"scenario": self.names}
        columns |= self.params | self.figures
        return columns | {unused("status", columns): self.statuses}

    def answer(self, run: Compared, position: int) -> Result | None:
        """None if the run has no such result, for lack of a feasible plan or after Ctrl-C."""
        is_answered = position < len(run.results) and run.results[position].task == self.tasks[position]
        return run.results[position] if is_answered else None

    def task(self, figure: str) -> str:
        return self.tasks[self.origins[figure][0]]

    def merit(self, run: Compared, figure: str) -> Merit | None:
        answer = self.answer(run, self.origins[figure][0])
        return merit_of(answer) if answer else None

    @cached_property
    def criterion(self) -> str | None:
        """The figure that picks the winner: the first that is maximised, unless only a later one tells runs apart."""
        ranked = [figure for task in RANKED_TASKS for figure in self.headlines if self.task(figure) == task]
        return next(filter(self.varies, ranked), ranked[0] if ranked else None)

    def numbers(self, figure: str) -> dict[int, float]:
        """By row, of those that have one."""
        cells = enumerate(self.figures[figure])
        return {row: cell for row, cell in cells if isinstance(cell, int | float) and cell == cell}

    def varies(self, figure: str) -> bool:
        numbers = self.numbers(figure).values()
        return bool(numbers) and not is_tie(min(numbers), max(numbers))

    def cells(self, figure: str) -> list[Any]:
        """A main figure has the digits that tell runs apart, or those that its error leaves."""
        numbers = self.numbers(figure)
        if figure not in self.headlines or self.task(figure) not in RANKED_TASKS:
            return self.figures[figure]
        errors = [(merit and merit.stderr) or 0.0 for merit in (self.merit(self.runs[row], figure) for row in numbers)]
        shown = dict(zip(numbers, written(numbers.values(), errors), strict=True))
        return list(map(shown.get, range(len(self.runs))))

    def title(self, figure: str, words: Wording) -> str:
        key = self.origins[figure][1]
        if any(figure in parts for parts in self.parts.values()):
            return words.name(key, "utility")
        if figure in self.headlines and self.task(figure) == "sampling":
            return f"value of the survey “{words.name(key, 'sampling')}”"
        return "no plan exceeds" if key == "bound" and self.task(figure) == "meu" else words.column(key)

    def param_cell(self, name: str, value: ParamValue, words: Wording) -> Any:
        if isinstance(value, bool):
            return words.value(name, str(value).lower())
        if isinstance(value, str):
            return self._texts[name][value]
        return as_typed([value])[0] if isinstance(value, float) else value

    def param_text(self, name: str, value: ParamValue, words: Wording) -> str:
        cell = self.param_cell(name, value, words)
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    def setting(self, run: Compared, params: Iterable[str], words: Wording) -> str:
        return ", ".join(f"{words.name(name)} = {self.param_text(name, run.params[name], words)}" for name in params)

    def label(self, row: int, words: Wording) -> str:
        """In a table or a chart."""
        if self.swept:
            return self.setting(self.runs[row], self.swept, words)
        return words.name(self.names[row], "scenario") if row else "as written"

    def mention(self, row: int | None, words: Wording) -> str:
        """In a sentence. None is the model as written."""
        if row is None or self.runs[row] is self.base:
            return "the model as written"
        return f"“{self.label(row, words)}”"

    @cached_property
    def _texts(self) -> dict[str, dict[ParamValue, ParamValue]]:
        texts = (name for name, value in self.base.params.items() if isinstance(value, str))
        runs = *self.runs, self.base
        return {name: _files_apart([run.params[name] for run in runs], self._readings) for name in texts}


def is_tie(one: float, other: float) -> bool:
    """Nearer than sums that were added up in another order may be."""
    return one == other or abs(one - other) < 1e-11 * max(abs(one), abs(other))


def written(values: Iterable[float], errors: Sequence[float]) -> Sequence[float]:
    """Figures that are set beside each other."""
    return to_error(values, max(errors)) if any(errors) else apart(values)


def told_apart(names: Iterable[str]) -> list[str]:
    """A name that has come before gets a number."""
    seen = Counter[str]()
    found = []
    for name in names:
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return found


def _files_apart(values: list[ParamValue], readings: list[Reading]) -> dict[ParamValue, ParamValue]:
    """Files by their names alone, with a number where two folders hold the same name."""
    namesakes: dict[ParamValue, list[ParamValue]] = {}
    for value in dict.fromkeys(values):
        namesakes.setdefault(without_folder(value, readings), []).append(value)
    return {
        value: name if len(alike) == 1 else f"{name} ({number})"
        for name, alike in namesakes.items()
        for number, value in enumerate(alike, 1)
    }


def _columns(rows: Sequence[Mapping[str, float | str]]) -> list[tuple[str, list[Any]]]:
    return [(name, [row.get(name) for row in rows]) for name in dict.fromkeys(name for row in rows for name in row)]


def _status(run: Compared, task_count: int) -> str:
    """That of its least certain result."""
    if run.errors:
        return "infeasible"
    if len(run.results) < task_count or any(result.interrupted for result in run.results):
        return "interrupted"
    statuses = [result.status for result in run.results]
    return next((status for status in statuses if status not in _PROVED), statuses[0] if statuses else "")
