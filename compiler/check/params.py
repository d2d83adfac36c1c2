"""Params: as declared, as given from outside, and as a scenario sets them."""

import os
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.spelling import nearest
from pdecm.compiler.check import values
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.scope import Namespace, declared_names
from pdecm.compiler.check.symbols import Symbol
from pdecm.compiler.check.values import Typed, Word
from pdecm.compiler.ir.model import ParamValue, Scenario
from pdecm.compiler.ir.priors import ARGUMENTS
from pdecm.compiler.ir.terms import Const
from pdecm.compiler.ir.walk import is_static
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError, Span, UsageError
from pdecm.grammar.parser import parse_expression

_KINDS = {"number": "a number", "truth": "true or false", "text": "a string"}


class Params:
    def __init__(self, file: tree.File, overrides: Mapping[str, object], scenario: Scenario | None) -> None:
        self.values: dict[str, ParamValue] = {}
        self.chosen = scenario.params if scenario else {}
        self._overrides = overrides
        found = filter(None, map(declared_names, file.statements if overrides else ()))
        declared = [names[0].text for kind, names in found if kind == "param"]
        for name in overrides:
            if name not in declared and all(lost.text != name for lost in file.lost):
                near = nearest(str(name), declared)
                known = f"its params are {', '.join(declared)}" if declared else "it has no params"
                raise UsageError.at(None, f"the model has no param {name}", f"did you mean {near}?" if near else known)

    def declare(self, reader: Expressions, node: tree.Param, symbol: Symbol) -> None:
        _check_is_no_prior(reader.scope, node)
        typed = reader.fixed(node.value, "a param")
        _check_param_type(reader.scope, typed)
        if self.is_set(symbol.name):
            self.pin(symbol, typed.kind)
        elif is_static(typed.term):
            self._give(symbol, _plain(typed), typed.kind == "text" and word_of(typed).origin == "override")
        elif typed.kind == "text":
            raise ModelError.at(typed.span, "a string cannot depend on an uncertain param")
        else:
            symbol.meaning = replace(typed, name=symbol.name, literal=None)
            symbol.signature = f"{symbol.name} = {reader.scope.text(node.value.span)}"

    def is_set(self, name: str) -> bool:
        """From outside, or by the scenario."""
        return name in self.chosen or name in self._overrides

    def pin(self, symbol: Symbol, kind: str) -> None:
        """Give it the value that it is set to."""
        name = symbol.name
        if name in self.chosen:
            self._give(symbol, self.chosen[name], False)
        else:
            self._give(symbol, _override(name, self._overrides[name], kind), True)

    def _give(self, symbol: Symbol, value: ParamValue, is_external: bool) -> None:
        name = symbol.name
        self.values[name] = value
        symbol.meaning = _typed(name, value, symbol.statement, is_external)
        symbol.signature = f"{name} = " + (f'"{value}"' if isinstance(value, str) else str(value).lower())


def scenario(reader: Expressions, node: tree.Scenario) -> Scenario:
    """A setting sees the params as they stand without the scenario, and the settings before it."""
    scope = reader.scope
    chosen: dict[str, ParamValue] = {}
    before: list[tuple[Symbol, object]] = []
    for setting in node.settings:
        with scope.recovering():
            name = setting.name.text
            symbol = scope.expect(setting.name, "param", hint="a scenario sets params")
            if not isinstance(symbol.meaning, Typed):
                raise ModelError.at(setting.name.span, f"{symbol.head} has many values, so a scenario cannot set it")
            if name in chosen:
                raise ModelError.at(setting.name.span, f"{name} is set twice in this scenario")
            typed = reader.fixed(setting.value, "a param")
            if not is_static(typed.term):
                raise ModelError.at(typed.span, "a scenario sets a known value, and this one is uncertain")
            if typed.kind != symbol.meaning.kind:
                raise values.mismatch(
                    scope, typed, f"{_KINDS[symbol.meaning.kind]} for {name}", f"it is declared as {symbol.signature}"
                )
            chosen[name] = _plain(typed)
            before.append((symbol, symbol.meaning))
            symbol.meaning = _typed(name, chosen[name], setting.span, False)
    for symbol, meaning in before:
        symbol.meaning = meaning
    return Scenario(node.span, node.name.text, chosen)


def word_of(value: Typed) -> Word:
    return value.words[int(values.constant_value(value.term))]


def _check_is_no_prior(scope: Namespace, node: tree.Param) -> None:
    value = node.value
    if isinstance(value, tree.Call) and value.name.text in ARGUMENTS and value.name.text not in scope.names:
        hint = f"write `param {node.name.text} ~ {scope.text(value.span)}`"
        raise ModelError.at(value.span, "a param takes its prior after `~`, not after `=`", hint)


def _check_param_type(scope: Namespace, value: Typed) -> None:
    for word in value.words:
        if word.origin == "bare":
            raise scope.unknown(word.text, word.span, hint=f'a string is written in quotes: "{word.text}"')
    if value.kind not in _KINDS:
        raise values.mismatch(scope, value, "a number, a truth value or a string")


def _plain(value: Typed) -> ParamValue:
    if value.kind == "text":
        return word_of(value).text
    number = values.constant_value(value.term)
    return bool(number) if value.kind == "truth" else _tidy(number)


def _tidy(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) <= limits.LARGEST_INTEGER else number


def _typed(name: str, value: ParamValue, span: Span, is_external: bool) -> Typed:
    if isinstance(value, str):
        return replace(values.text(Word(value, span, "override" if is_external else "param")), name=name)
    return Typed(Const(float(value)), "truth" if isinstance(value, bool) else "number", span, name=name)


def _override(name: str, given: object, kind: str) -> ParamValue:
    if kind == "text" and isinstance(given, str | os.PathLike):
        text = str(given)
        return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text
    value = _evaluated(given) if isinstance(given, str) else given
    if isinstance(value, bool | np.bool_):
        if kind == "truth":
            return bool(value)
    elif kind == "number" and isinstance(value, Real) and value < 1e308 and not value <= -1e308:
        return _tidy(float(value))
    hint = "write a decimal with a point, and no separator between thousands" if "," in str(given) else None
    raise UsageError.at(None, f"the param {name} takes {_KINDS[kind]}, not {given!r}", hint)


def _evaluated(text: str) -> ParamValue | None:
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    with suppress(ValueError):
        return float(text)
    with suppress(ModelError, LimitError):
        value = Expressions(Namespace(tree.File((), ()))).fixed(parse_expression(text), "a param")
        if value.kind in ("number", "truth"):
            return _plain(value)
    return None
