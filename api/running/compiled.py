"""A model's text and data, checked and compiled, and the variants that scenarios and sweeps make of it."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.compiler.check import Analysis, analyse, check
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir import model as ir
from pdecm.datafiles.faults import reading_within
from pdecm.grammar.diagnostics import Diagnostic, PdecmError
from pdecm.grammar.source import Source
from pdecm.output.context import Context
from pdecm.output.result import Result
from pdecm.output.runs import Run
from pdecm.running.opening import ParsedSource, parsed, with_statements
from pdecm.running.settings import check_memory_limit, configured
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.planner.options import Options, Progress, unreported

Params = Mapping[str, ir.ParamValue]


class CompiledModel:
    def __init__(
        self,
        source: Source,
        params: Params,
        data: Mapping[str, object],
        memory_limit: float | None = None,
        report: Callable[[Progress], None] = unreported,
        fitted: Collection[str] = (),
    ) -> None:
        """The params that are to be `fitted` stay slots, so such a model serves only `fit`."""
        check_memory_limit(memory_limit)
        self.memory_limit = memory_limit
        report(Progress("Reading the model and its data"))
        self.source = parsed(source)
        self.tree = self.source.file
        self.overrides = _plain(params)
        self._data = data
        self.fitted = frozenset(fitted)
        with reading_within(limits.working_bytes(memory_limit)):
            self.checked = self._check(self.source, self.overrides, syntax=self.source.syntax, fitted=fitted)
        report(Progress("Compiling the model"))
        self.lowering, warnings = self._compile(self.checked)
        self.warnings = self.checked.warnings + warnings

    @property
    def params(self) -> dict[str, ir.ParamValue]:
        return dict(self.checked.params)

    def within(self, memory_limit: float | None) -> Self:
        """The same model under another limit, if one is given: the compiler's tables are held to it too."""
        if memory_limit in (None, self.memory_limit):
            return self
        check_memory_limit(memory_limit)
        other = copy(self)
        other.memory_limit = memory_limit
        other.lowering = other._compile(self.checked)[0]
        return other

    def configured(self, **settings: Any) -> AbstractContextManager[Options]:
        return configured(memory_limit=self.memory_limit, **settings)

    def run_of(self, results: Sequence[Result]) -> Run:
        return Run(self.source, self.checked, results, self.warnings).made_from(self.files)

    def files(self, points: Iterable[Params] = ()) -> list[Path]:
        """The model's own file, and those that it, its scenarios or these points of a sweep read."""
        read = [path for scenario in (None, *self.checked.scenarios) for path in self.analysis(scenario).files]
        texts = {tuple(item for item in point.items() if isinstance(item[1], str)) for point in points}
        for named in filter(None, texts):  # only a text can name a file
            read += analyse(self.tree, self.source.folder, self.overrides | dict(named), self._data).files
        return [self.source.path, *self.source.beside, *read] if self.source.path else read

    def analysis(self, scenario: ir.Scenario | None = None) -> Analysis:
        return analyse(self.tree, self.source.folder, self.overrides, self._data, scenario=scenario)

    def variant(self, params: Params, scenario: ir.Scenario | None = None) -> ir.Model:
        """The same text and data, checked with other params."""
        with reading_within(limits.working_bytes(self.memory_limit)):
            return self._check(self.source, self.overrides | _plain(params), scenario=scenario)

    def for_fitting(self, names: Collection[str]) -> Self:
        if self.fitted == frozenset(names):
            return self
        return type(self)(self.source, self.overrides, self._data, self.memory_limit, fitted=names)

    def with_statement(self, statement: str) -> ir.Model:
        """The same, checked with one more statement at its end."""
        longer = with_statements(self.source, [statement], "CHOICE")
        return self._check(longer, self.overrides, syntax=longer.syntax)

    def context(self, options: Options) -> Context:
        return Context(self.lowering, options)

    def verify(self) -> None:
        """Raise the errors that only a task, or a scenario's params, bring out."""
        _check_with_tasks(self.lowering)
        for scenario in self.checked.scenarios:
            with blaming(scenario.name):
                _check_with_tasks(self._compile(self.variant({}, scenario))[0])

    def _check(self, source: ParsedSource, params: Params, **how: Any) -> ir.Model:
        checked = check(source.file, source.folder, params, self._data, **how)
        return replace(checked, readings=source.readings + checked.readings)

    def _compile(self, model: ir.Model) -> tuple[Lowering, tuple[Diagnostic, ...]]:
        return compile_model(model, self.memory_limit)


@contextmanager
def blaming(scenario: str) -> Iterator[None]:
    """Let an error in the block name its scenario, if it has one."""
    try:
        yield
    except PdecmError as error:
        if not scenario:
            raise
        named = (replace(each, message=f"{each.message} (in the scenario {scenario})") for each in error.diagnostics)
        raise type(error)(*named) from None


def plain(value: Any) -> Any:
    """Analysts' values are often numpy scalars and paths."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _plain(params: Params) -> dict[str, ir.ParamValue]:
    return {name: plain(value) for name, value in params.items()}


def _check_with_tasks(lowering: Lowering) -> None:
    from pdecm.compiler.verify.check_tasks import check_in_full

    check_in_full(lowering)
    if any(variable.kind == "action" for variable in lowering.model.variables):
        for task in (task for task in lowering.model.tasks if isinstance(task, ir.Sampling)):
            from pdecm.runtime.surveys.criteria import criterion_of

            criterion_of(task).check_model(lowering)
