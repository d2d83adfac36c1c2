"""The results of all of a model's tasks, and of its scenarios."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from msgspec.structs import replace

from pdecm.compiler.ir.model import Model
from pdecm.datafiles.reading import Reading
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.grammar.source import Source
from pdecm.output.blocks import Block, Chart, Diagram, Folded, Heading, Line, PageOnly
from pdecm.output.labels import Wording
from pdecm.output.messages import warning_line
from pdecm.output.readings import reading_blocks
from pdecm.output.result import FORMAT, Presentable, Result
from pdecm.output.tables import Columns, named_apart

if TYPE_CHECKING:
    from pdecm.output.comparing.grid import Grid
    from pdecm.output.views.best_plan import BestPlan
    from pdecm.output.views.logz import LogZResult
    from pdecm.output.views.map import MapResult
    from pdecm.output.views.query import QueryResult
    from pdecm.output.views.relia import Assignments
    from pdecm.output.views.survey_value import SamplingResult


class Run(Presentable):
    """`run[0]` is the first task's result, and `run["meu"]` the first of that kind."""

    def __init__(
        self,
        source: Source,
        model: Model,
        results: Sequence[Result],
        warnings: Sequence[Diagnostic] = (),
        errors: Sequence[Diagnostic] = (),
    ) -> None:
        self.source = source
        self.model = model
        self.params = model.params
        self.results = tuple(results)
        self.scenarios: dict[str, Run] = {}
        self.swept: tuple[str, ...] = ()  # the params, if the scenarios are the points of a sweep
        self.warnings = tuple(warnings)
        self.errors = tuple(errors)  # why results are missing
        self.failure: Exception | None = None  # what ended the run after these results
        self.interrupted = any(result.interrupted for result in self.results)  # whether Ctrl-C did
        self.unfinished = 0  # the scenarios that Ctrl-C cut short, or kept from beginning

    @property
    def readings(self) -> list[Reading]:
        """What was read from each file: the model's own, its scenarios', and a survey's sheet."""
        found = list(self.model.readings)
        others = [reading for run in self.scenarios.values() for reading in run.model.readings]
        others += [reading for result in self.results for reading in getattr(result, "readings", ())]
        known = set(map(repr, found))
        return found + [reading for text, reading in {repr(each): each for each in others}.items() if text not in known]

    @overload
    def __getitem__(self, key: Literal["meu"]) -> "BestPlan": ...
    @overload
    def __getitem__(self, key: Literal["relia"]) -> "Assignments": ...
    @overload
    def __getitem__(self, key: Literal["query"]) -> "QueryResult": ...
    @overload
    def __getitem__(self, key: Literal["map"]) -> "MapResult": ...
    @overload
    def __getitem__(self, key: Literal["logz"]) -> "LogZResult": ...
    @overload
    def __getitem__(self, key: Literal["sampling"]) -> "SamplingResult": ...
    @overload
    def __getitem__(self, key: int | str) -> Result: ...
    def __getitem__(self, key: int | str) -> Result:
        if isinstance(key, int):
            return self.results[key]
        return {result.task: result for result in reversed(self.results)}[key]

    def made_from(self, files: Callable[[], Iterable[Path]]) -> Self:
        for part in *self.results, *self.scenarios.values():
            part.made_from(files)
        return super().made_from(files)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def record(self) -> dict[str, Any]:
        scenarios = [{"name": name, **run._outcome(bool(self.swept))} for name, run in self.scenarios.items()]
        runs = (self, *self.scenarios.values())
        found = dict.fromkeys(warning for run in runs for result in run.results for warning in result.warnings)
        warnings = list(map(self.source.record, (*self.warnings, *found, *self._empty_files())))
        return {
            "format": FORMAT,
            **self._outcome(),
            "scenarios": scenarios,
            "read": self.readings,
            "warnings": warnings,
        }

    def _outcome(self, in_brief: bool = False) -> dict[str, Any]:
        errors = {"errors": list(map(self.source.record, self.errors))} if self.errors else {}
        results = [result.standing() | result.essentials() if in_brief else result.record() for result in self.results]
        ending = {"failed": True} if self.failure else {"interrupted": True} if self.interrupted else {}
        return {"params": self.params, "results": results, **errors, **ending}

    def blocks(self) -> Iterator[Block]:
        yield from self.blocks_after(0)

    def blocks_after(self, shown: int) -> Iterator[Block]:
        """For a terminal: all but those of the first results, which are shown already."""
        if self.swept and self.scenarios:  # the results for the params as written are not what was asked for
            yield from (warning_line(each, result.labels) for result in self.results for each in result.warnings)
        else:
            yield from self._own_blocks(shown)
        yield from self._scenario_blocks()
        if self.scenarios:
            from pdecm.output.comparing.comparison import terminal_blocks

            yield from terminal_blocks(self._grid())
        yield from self.reading_blocks()
        yield from self._ending()

    def _ending(self) -> Iterator[Block]:
        if self.failure:
            yield Line("The run ended with an error: these are the results that were done by then.", "warning")
        elif self.interrupted:
            kind = "point" if self.swept else "scenario"
            count = self.unfinished
            lacking = f" It lacks {count:,} {kind}{'s' * (count > 1)}." if count else ""
            yield Line(f"The run was interrupted: these are the results that were done by then.{lacking}", "warning")

    def reading_blocks(self) -> Iterator[Block]:
        yield from reading_blocks(self.readings)
        yield from (Line(warning.message, "warning") for warning in self._empty_files())

    def _empty_files(self) -> list[Diagnostic]:
        """Those that only a scenario reads. The model's own are among its warnings."""
        readings = (each for run in self.scenarios.values() for each in run.model.readings)
        files = dict.fromkeys(each.file for each in readings if not each.rows and each not in self.model.readings)
        return [Diagnostic(f"{file} has no rows", None, None, "warning") for file in files]

    def _own_blocks(self, shown: int = 0) -> Iterator[Block]:
        if not self.model.tasks and not self.results:
            hint = "The model has no task. Add one, such as `solve meu` or a `query`."
            yield Line(hint, on_page="The model asks no question.")
        for result in self.results[shown:]:
            yield from result.section()
        if not self.failure:
            yield from map(self._line, self.errors)

    def _line(self, diagnostic: Diagnostic) -> Line:
        return Line(diagnostic.message, "warning", Wording(self.model, on_page=True).message(diagnostic.message))

    def _scenario_blocks(self) -> Iterator[Block]:
        for name, run in self._named_scenarios().items():
            title = f"Scenario {Wording(self.model).title(name, 'scenario')}"
            if run.errors:
                yield Heading(title)
                yield from run._own_blocks()
            for result in run.results:
                yield Heading(f"{title}: {result.title}")
                yield from result.warned_blocks()

    def _grid(self) -> "Grid":
        from pdecm.output.comparing.grid import Grid

        return Grid(self, self.scenarios, self.swept, self.readings)

    def headline(self) -> str:
        from pdecm.output.report_parts import question

        return question(self.source)

    def html(self) -> str:
        from pdecm.output.report.page import page

        # After Ctrl-C, drawing would take seconds.
        return page(self.headline(), _made_without(Chart, self.report) if self.interrupted else self.report())

    def _repr_html_(self) -> str:
        from pdecm.output.report.page import fragment

        if not self.scenarios:
            return super()._repr_html_()
        return fragment([*self._ending(), *self._compared(self._own_blocks), *self.reading_blocks()])

    def report(self) -> Iterator[Block]:
        """The comparison, the results, and then enough of the model for someone who will never read it."""
        from pdecm.output.report_parts import model_blocks

        yield from self._ending()
        yield from self._compared(self._answers) if self.scenarios else self._answers()
        yield from model_blocks(self.source, self.model, with_diagram=not self.interrupted)
        yield from self.reading_blocks()
        yield from map(self._line, self.warnings)

    def _answers(self) -> Iterator[Block]:
        yield from self._own_blocks()
        yield from self._risk

    @cached_property
    def _risk(self) -> list[Block]:
        from pdecm.output.report_parts import risk_blocks

        is_planned = not self.interrupted and any(result.task == "meu" for result in self.results)
        return list(risk_blocks(self.model, self["meu"])) if is_planned else []

    def _compared(self, own: Callable[[], Iterable[Block]]) -> Iterator[Block]:
        """The comparison first. The model's `own` results are folded in a sweep, whose answer they are not."""
        from pdecm.output.comparing.comparison import page_blocks

        grid = self._grid()
        if not self.swept:
            return page_blocks(grid, self._details(own()))
        setting = grid.setting(self, self.swept, Wording(self.model, on_page=True))
        title = f"Details of the model as written ({setting})"
        return page_blocks(grid, [Folded(title, partial(_made_without, Diagram, own))])

    def _details(self, own: Iterable[Block]) -> Iterator[Block]:
        words = Wording(self.model, on_page=True)
        for block in own:
            yield Heading(f"{block.on_page or block.text} (as written)") if isinstance(block, Heading) else block
        yield Heading("Details of each scenario")
        for name, run in self.scenarios.items():
            yield Folded(f"Scenario: {words.name(name, 'scenario')}", partial(_made_without, Diagram, run._own_blocks))

    def tables(self) -> dict[str, Columns]:
        tables = [table for result in self.results for table in result.tables().items()]
        for scenario, run in self._named_scenarios().items():
            tables += [(f"{name}.{scenario}", columns) for name, columns in run.tables().items()]
        if self.scenarios:
            tables.append(("scenarios", self._grid().columns()))
        return named_apart(tables)

    def _named_scenarios(self) -> dict[str, "Run"]:
        """Those that are shown in full. A sweep's points are only rows of its table."""
        return {} if self.swept else self.scenarios

    def documents(self) -> dict[str, str]:
        from pdecm.output.files.outputs import unused_file

        documents: dict[str, str] = {}
        for result in self.results:
            for name, text in result.documents().items():
                documents[unused_file(name, documents)] = text
        for scenario, run in self._named_scenarios().items():
            for name, text in run.documents().items():
                stem, _, extension = name.rpartition(".")
                documents[unused_file(f"{stem}.{scenario}.{extension}", documents)] = text
        return documents


def _made_without(kind: type | UnionType, make: Callable[[], Iterable[Block]]) -> Iterator[Block]:
    """The blocks but for those of a kind, at any depth."""
    for block in make():
        if isinstance(block, Folded | PageOnly):
            yield replace(block, blocks=partial(_made_without, kind, block.blocks))
        elif not isinstance(block, kind):
            yield block
