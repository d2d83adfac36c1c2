"""One pass over a file's statements, in order, which goes on after an error."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from pdecm.compiler.check import declarations, factors, priors, restrictions, tallies, tasks
from pdecm.compiler.check import params as settings
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.labels import labels_of
from pdecm.compiler.check.measure_places import check_measures, check_surveys
from pdecm.compiler.check.measures import FUNCTIONS, with_total_utility
from pdecm.compiler.check.scope import Namespace, declared_names
from pdecm.compiler.check.sources import Sources
from pdecm.compiler.check.symbols import Analysis, Symbol
from pdecm.compiler.check.usage import note_references, warn_of_unused
from pdecm.compiler.ir import model
from pdecm.compiler.ir.terms import Facts, Logvar, Lookup, Parameter, Variable
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError, Span

_NONE: Mapping[str, object] = MappingProxyType({})
_Part = TypeVar("_Part")
_TASKS = frozenset([*get_args(model.Task), tasks.Threshold])
_BESIDE_THE_EVIDENCE = tree.Resource, tree.Restrict, tree.Require, tree.Query, tree.Solve, tree.Sampling, tree.Scenario


def check(
    file: tree.File,
    folder: Path,
    params: Mapping[str, object] = _NONE,
    data: Mapping[str, object] = _NONE,
    *,
    scenario: model.Scenario | None = None,
    syntax: Sequence[Diagnostic] = (),
    fitted: Collection[str] = (),
) -> model.Model:
    """The checked model, or an exception with all the errors in source order.

    `params` override the model's own, as values or as the text after `-D name=`, and `scenario` overrides those.
    `data` has frames for the files or string params that it names. `syntax` is what the parser found wrong.
    The plain numeric params that are `fitted` become slots with no prior, whose one draw is their value. In the
    statements that the evidence cannot rest on, they stay constants.
    """
    checker = _Checker(file, folder, params, data, scenario, syntax, fitted)
    checked = checker.model_if_right()
    if checked is None:
        errors = checker.scope.errors
        raise (LimitError if checker.scope.limits.issuperset(errors) else ModelError)(*_in_order(list(errors)))
    return checked


def analyse(
    file: tree.File,
    folder: Path,
    params: Mapping[str, object] = _NONE,
    data: Mapping[str, object] = _NONE,
    *,
    scenario: model.Scenario | None = None,
    syntax: Sequence[Diagnostic] = (),
) -> Analysis:
    """As `check`, but a wrong model still gives its names and warnings."""
    checker = _Checker(file, folder, params, data, scenario, syntax)
    scope = checker.scope
    checked = checker.model_if_right()
    found = _in_order([*scope.errors, *scope.warnings])
    return Analysis(checked, found, tuple(scope.symbols), tuple(checker.sources.files))


class _Checker:
    def __init__(
        self,
        file: tree.File,
        folder: Path,
        params: Mapping[str, object],
        data: Mapping[str, object],
        scenario: model.Scenario | None,
        syntax: Sequence[Diagnostic],
        fitted: Collection[str] = (),
    ) -> None:
        self.scope = scope = Namespace(file)
        scope.fitted = frozenset(fitted)
        self.params = settings.Params(file, params, scenario)
        self.sources = Sources(scope, folder, data, self.params)
        self.parts: list[object] = []
        self._may_measure = any(name in file.text for name in FUNCTIONS)
        for fault in syntax:
            (scope.errors if fault.severity == "error" else scope.warnings)[fault] = None
        for statement in file.statements:
            if fitted:
                scope.held = scope.fitted if isinstance(statement, _BESIDE_THE_EVIDENCE) else frozenset()
            self._add(statement)
        if data and scenario is None and not (scope.errors and all(path.exists() for path in self.sources.files)):
            self.sources.check_frames_are_used()
        if not scope.errors:
            warn_of_unused(scope)

    def model_if_right(self) -> model.Model | None:
        checked = None if self.scope.errors else self._model()
        return None if self.scope.errors else checked

    def _model(self) -> model.Model:
        by_kind: dict[type, list[Any]] = {}
        for part in self.parts:
            by_kind.setdefault(type(part), []).append(part)

        def all_of(kind: type[_Part]) -> tuple[_Part, ...]:
            return tuple(by_kind.get(kind, ()))

        checked = model.Model(
            params=self.params.values,
            logvars=tuple(symbol.meaning for symbol in self.scope.symbols if isinstance(symbol.meaning, Logvar)),
            variables=all_of(Variable),
            probs=all_of(model.Prob),
            parfactors=all_of(model.Parfactor),
            utilities=all_of(model.Utility),
            pins=all_of(model.Pin),
            resources=all_of(model.Resource),
            restricts=all_of(model.Restrict),
            requires=all_of(model.Require),
            tasks=(),
            scenarios=all_of(model.Scenario),
            warnings=_in_order(list(self.scope.warnings)),
            readings=tuple(self.sources.readings.values()),
            data_bytes=self.sources.held_bytes,
            parameters=all_of(Parameter),
            draw=self.scope.draw,
            priors=all_of(model.Prior),
            is_normalised=any(isinstance(each, tree.UncertainParam) for each in self.scope.file.statements),
            labels=labels_of(self.scope),
            data=tuple(
                Lookup(each.meaning, each.logvars, each.span)
                for each in self.scope.symbols
                if each.kind == "data" and isinstance(each.meaning, Facts)
            ),
        )
        asked: list[Any] = [part for part in self.parts if type(part) in _TASKS]
        posed = (task.query(checked) if type(task) is tasks.Threshold else task for task in asked)
        checked = replace(checked, tasks=tuple(posed))
        if self._may_measure:
            with self.scope.recovering():
                check_surveys(checked)
                return with_total_utility(checked)
        return checked

    def _add(self, statement: tree.Statement) -> None:
        kind, names = declared_names(statement) or ("param", ())
        symbols = [Symbol(name.text, kind, name.span, statement.span, name.text) for name in names]
        count = len(self.parts)
        with self.scope.recovering():
            self.parts.append(self._read(statement, symbols))
            for part in self.parts[count:] if self._may_measure else ():
                if isinstance(part, model.Statement):
                    check_measures(self.scope, part)
        for symbol in symbols:
            self.scope.declare(symbol)
        if len(self.parts) == count:
            note_references(self.scope, statement)

    def _read(self, node: tree.Statement, symbols: list[Symbol]) -> object:
        reader = Expressions(self.scope)
        sources = self.sources
        match node:
            case tree.Variable():
                return declarations.variable(reader, node, symbols[0])
            case tree.Prob():
                return factors.prob(reader, node)
            case tree.Factor():
                return factors.factor(reader, node)
            case tree.Query():
                if node.threshold:
                    op, level = node.threshold
                    return tasks.Threshold(node.span, op, reader.fixed_number(level, "a level of utility"))
                return tasks.query(reader, node)
            case tree.Pin() if tallies.is_tally(reader, node):
                self.parts += tallies.tally(reader, node, sources)
            case tree.Pin():
                return restrictions.pin(reader, node, sources)
            case tree.Event():
                self.parts += tallies.event(reader, node)
            case tree.Restrict():
                return restrictions.restrict(reader, node)
            case tree.Require():
                return restrictions.require(reader, node)
            case tree.Resource():
                return declarations.resource(reader, node, symbols[0])
            case tree.Solve():
                return tasks.solve(self.scope, node)
            case tree.Sampling():
                return tasks.sampling(self.scope, node)
            case tree.Scenario():
                return settings.scenario(reader, node)
            case tree.Param():
                self.params.declare(reader, node, symbols[0])
                self.parts += priors.slot_if_fitted(reader, symbols[0])
            case tree.UncertainParam():
                self.parts += priors.declare(reader, node, symbols[0], self.params)
                self.parts += priors.slot_if_fitted(reader, symbols[0]) if self.params.is_set(symbols[0].name) else []
            case tree.Logvars():
                declarations.logvars(reader, node, symbols, sources)
            case tree.Data():
                declarations.data(reader, node, symbols[0], sources)
            case tree.Relation():
                declarations.relation(reader, node, symbols[0], sources)
            case tree.Let():
                declarations.let(reader, node, symbols[0])
        return None


def _in_order(diagnostics: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(diagnostics, key=lambda diagnostic: diagnostic.span or Span(0, 0, 0, 0)))
