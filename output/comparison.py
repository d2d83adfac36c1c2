"""Scenarios, or the points of a sweep, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from pdecm.compiler.ir.model import ParamValue
from pdecm.datafiles.reading import Reading
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.output.blocks import Bars, Block, Curves, Heading, Table, cell_text
from pdecm.output.readings import without_folder
from pdecm.output.result import Result
from pdecm.output.tables import Columns, cells, unused

MOST_ROWS = 100
MOST_FIGURES = 10
MOST_CURVES = 8
BASE = "(as written)"
_PROVED = ("exact", "optimal")


class Compared(Protocol):
    """A run, as far as it is compared."""

    params: dict[str, ParamValue]
    results: tuple[Result, ...]
    errors: tuple[Diagnostic, ...]


class Comparison:
    def __init__(
        self, base: Compared, scenarios: Mapping[str, Compared], swept: tuple[str, ...], readings: list[Reading]
    ) -> None:
        self.swept = swept
        self.runs = dict(scenarios) if swept else {BASE: base, **scenarios}
        varied = [name for name in base.params if len({run.params[name] for run in self.runs.values()}) > 1]
        self.params = {name: [run.params[name] for run in self.runs.values()] for name in swept or varied}
        self._shown = {name: _told_apart(values, readings) for name, values in self.params.items()}
        self.figures: dict[str, list[Any]] = {}
        self.headlines: list[str] = []  # each task's main figure
        self._parts: dict[str, list[str]] = {}  # of each headline
        fullest = max((run.results for run in self.runs.values()), key=len)
        details = []
        for position, result in enumerate(fullest):
            answers = [_answer(run, position, result.task) for run in self.runs.values()]
            if figures := _columns([each.summary() if each else {} for each in answers]):
                self.headlines.append(headline := self._add(*figures[0]))
                parts = _columns([each.parts() if each else {} for each in answers])
                self._parts[headline] = [self._add(*part) for part in parts]
                details += figures[1:]
        self._details = [self._add(*detail) for detail in details]
        self._task_count = len(fullest)

    def _add(self, name: str, values: list[Any]) -> str:
        column = unused(name, self.params | self.figures)
        self.figures[column] = values
        return column

    def columns(self) -> Columns:
        columns: Columns = {} if self.swept else {"scenario": list(self.runs)}
        columns |= self.params | self.figures
        return columns | {unused("status", columns): [_status(run, self._task_count) for run in self.runs.values()]}

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"Sweep of {', '.join(self.swept)}" if self.swept else "Comparison of scenarios")
        hidden = set(self._details[max(MOST_FIGURES - len(self.headlines), 0) :])
        columns = self.columns() | self._shown
        shown: Columns = {name: cells(columns[name], slice(MOST_ROWS)) for name in columns if name not in hidden}
        yield Table("", shown, max(len(self.runs) - MOST_ROWS, 0))
        for name in self.headlines:
            charts = {each: self._chart(each) for each in (name, *self._parts[name][: MOST_CURVES - 1])}
            yield from _overlaid([(each, chart) for each, chart in charts.items() if chart])

    def _chart(self, figure: str) -> Bars | Curves | None:
        values = self.figures[figure]
        if not (rows := [row for row, value in enumerate(values) if isinstance(value, int | float)]):
            return None
        numeric = [name for name in self.swept if not isinstance(self.params[name][0], str | bool)]
        if not numeric:
            points = (
                ", ".join(map("{}={}".format, self._shown, row)) for row in zip(*self._shown.values(), strict=True)
            )
            names = list(points if self.swept else self.runs)
            return Bars(f"{figure} by scenario", [names[row] for row in rows], [values[row] for row in rows])
        axis = max(numeric, key=lambda name: len(set(self.params[name])))
        curves: dict[str, list[tuple[Any, float]]] = {}
        for row in rows:
            others = (f"{name} = {cell_text(column[row])}" for name, column in self._shown.items() if name != axis)
            curves.setdefault(", ".join(others) or figure, []).append((self.params[axis][row], values[row]))
        chosen = list(curves)[:: (len(curves) - 1) // MOST_CURVES + 1]
        series = {name: tuple(zip(*sorted(curves[name]), strict=True)) for name in chosen}
        return Curves(f"{figure} by {axis}", axis, figure, {name: (xs, ys) for name, (xs, ys) in series.items()})


def _overlaid(charts: list[tuple[str, Bars | Curves]]) -> Iterator[Block]:
    """A figure's chart, and then its parts': in one, if each is a single curve."""
    yield from (chart for _, chart in charts[:1])
    curves = [chart for name, chart in charts[1:] if isinstance(chart, Curves) and list(chart.series) == [name]]
    if curves and len(curves) == len(charts) - 1:
        series = {name: points for chart in curves for name, points in chart.series.items()}
        yield Curves(f"Each utility by {curves[0].x_label}", curves[0].x_label, "expected", series)
    else:
        yield from (chart for _, chart in charts[1:])


def _told_apart(values: list[ParamValue], readings: list[Reading]) -> list[ParamValue]:
    """Files by their names alone, with a number where two folders hold the same name."""
    namesakes: dict[ParamValue, list[ParamValue]] = {}
    for value in dict.fromkeys(values):
        namesakes.setdefault(without_folder(value, readings), []).append(value)
    shown = {
        value: name if len(alike) == 1 else f"{name} ({number})"
        for name, alike in namesakes.items()
        for number, value in enumerate(alike, 1)
    }
    return [shown[value] for value in values]


def _answer(run: Compared, position: int, task: str) -> Result | None:
    """None if the run has no such result, for lack of a feasible plan or after Ctrl-C."""
    is_answered = position < len(run.results) and run.results[position].task == task
    return run.results[position] if is_answered else None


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
