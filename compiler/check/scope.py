"""The names that a file has declared so far, and the faults found so far."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from msgspec import Struct

from pdecm.common.constants import Constants
from pdecm.common.spelling import nearest
from pdecm.compiler.check.symbols import Kind, Symbol
from pdecm.compiler.check.wording import noun
from pdecm.compiler.ir.terms import Parameter, Variable
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, Edit, LimitError, ModelError, Span

_SPACES = {"parfactor": "factor", "utility": "factor", "sampling": "sampling", "scenario": "scenario"}
_SUGGESTIONS = 50  # finding the nearest name is slow, and nobody reads past this many errors
_DECLARED: dict[type, Callable[[Any], tuple[Kind, tuple[tree.Name, ...]]]] = {
    tree.Param: lambda node: ("param", (node.name,)),
    tree.UncertainParam: lambda node: ("param", (node.head.name,)),
    tree.Logvars: lambda node: ("logvar", node.names),
    tree.Variable: lambda node: (node.kind, (node.head.name,)),
    tree.Data: lambda node: ("data", (node.head.name,)),
    tree.Relation: lambda node: ("relation", (node.head.name,)),
    tree.Let: lambda node: ("let", (node.head.name,)),
    tree.Resource: lambda node: ("resource", (node.head.name,)),
    tree.Factor: lambda node: (node.kind, (node.name,)),
    tree.Sampling: lambda node: ("sampling", (node.name,)),
    tree.Scenario: lambda node: ("scenario", (node.name,)),
}


class AlreadyReported(Exception):
    """The statement rests on a fault that has its own message."""


def declared_names(statement: tree.Statement) -> tuple[Kind, tuple[tree.Name, ...]] | None:
    declared = _DECLARED.get(type(statement))
    return declared(statement) if declared else None


def quoting(word: str, span: Span) -> Edit:
    return Edit(f"Put {word} in quotes", span, f'"{word}"')


def _is_visible(symbol: Symbol, at: Span) -> bool:
    """A `let` is read again at each use, and must not see itself or later names then."""
    end = symbol.statement
    is_after = at.line > end.end_line or (at.line == end.end_line and at.column >= end.end_column)
    return is_after or symbol.kind == "action" or isinstance(symbol.meaning, Parameter)


class Namespace:
    def __init__(self, file: tree.File) -> None:
        self.file = file
        self.symbols: list[Symbol] = []
        self.names: dict[str, Symbol] = {}
        self.bare_words: dict[str, Span] = {}  # unquoted in a declaration's { }
        self.errors: dict[Diagnostic, None] = {}
        self.warnings: dict[Diagnostic, None] = {}
        self.limits: set[Diagnostic] = set()
        self.copied = 0  # parts of expressions, by putting formulas in their places
        self.table_cells = 0
        self.draw: Variable | None = None  # from the first uncertain param on
        self.fitted: frozenset[str] = frozenset()  # the plain params that are slots
        self.held: frozenset[str] = frozenset()  # those of them that this statement takes at their value
        self.from_files: dict[Constants, str] = {}  # domains, each with the last of its logvars
        self._labels: dict[tuple[str, str], Symbol] = {}

    def recovering(self) -> "_Recovering":
        """Note a fault and go on after the block."""
        return _Recovering(self)

    def note(self, fault: ModelError | LimitError) -> None:
        self.errors.update(dict.fromkeys(fault.diagnostics))
        if isinstance(fault, LimitError):
            self.limits.update(fault.diagnostics)

    def warn(self, span: Span, message: str, hint: str | None = None) -> None:
        self.warnings[Diagnostic(message, span, hint, "warning")] = None

    def declare(self, symbol: Symbol) -> None:
        name = symbol.name
        if space := _SPACES.get(symbol.kind):
            first = self._labels.setdefault((space, name), symbol)
        else:
            first = self.names.setdefault(name, symbol)
        if first is not symbol:
            message = f"{name} is already declared, as {noun(first.kind)} on {first.span.place}"
            self.note(ModelError.at(symbol.span, message, "give one of them another name", (first.span,)))
            return
        self.symbols.append(symbol)
        if not space and (word := self.bare_words.get(name)):
            message = f"{name} is already a constant, in the set on {word.place}"
            hint = f'choose another name, or write the constant as "{name}" everywhere'
            self.errors[Diagnostic(message, symbol.span, hint, related=(word,), fix=quoting(name, word))] = None

    def find(self, name: tree.Name) -> Symbol | None:
        """What the name stands for at its place in the file."""
        symbol = self.names.get(name.text)
        if symbol is None or not _is_visible(symbol, name.span):
            return None
        symbol.references.add(name.span)
        if symbol.meaning is None:
            raise AlreadyReported
        return symbol

    def expect(self, name: tree.Name, *kinds: Kind, hint: str | None = None) -> Symbol:
        symbol = self.find(name)
        if symbol is None:
            raise self.unknown(name.text, name.span, (s.name for s in self.names.values() if s.kind in kinds), hint)
        if symbol.kind not in kinds:
            wanted = " or ".join(map(noun, kinds))
            raise ModelError.at(name.span, f"{name.text} is {noun(symbol.kind)}, not {wanted}", hint, (symbol.span,))
        return symbol

    def unknown(self, name: str, span: Span, known: Iterable[str] | None = None, hint: str | None = None) -> Exception:
        if self._is_lost(name):
            return AlreadyReported()
        if (found := self._declarations.get(name)) is None:
            hint = hint or "declare it above this line"
            return self.misspelt(f"{name} is not declared", name, span, self.names if known is None else known, hint)
        kind, place, statement = found
        if kind in _SPACES:
            hint = "its name is only a label; to use an expression in several places, name it with `let`"
            return ModelError.at(span, f"{name} is {noun(kind)}, which has no value here", hint, (place,))
        if (statement.line, statement.column) <= (span.line, span.column):
            return ModelError.at(span, f"{name} is used in its own declaration", "a declaration cannot be recursive")
        hint = f"move the declaration on {place.place} above this statement"
        return ModelError.at(span, f"{name} is used before it is declared", hint, (place,))

    def is_declared_anywhere(self, name: str) -> bool:
        found = self._declarations.get(name)
        return self._is_lost(name) or (found is not None and found[0] not in _SPACES)

    def misspelt(self, message: str, word: str, span: Span, known: Iterable[str], hint: str | None) -> ModelError:
        """An error that offers the nearest of `known` in the place of `word`, or else the hint."""
        near = nearest(word, known) if len(self.errors) < _SUGGESTIONS else None
        if near is None:
            return ModelError.at(span, message, hint)
        return ModelError(Diagnostic(message, span, f"did you mean {near}?", fix=Edit(f"Change to {near}", span, near)))

    def text(self, span: Span) -> str:
        """The source of a span, on one line."""
        lines = self._lines[span.line - 1 : span.end_line]
        if not lines:
            return ""
        lines[-1] = lines[-1][: span.end_column - 1]
        for comment in self.file.comments if len(lines) > 1 else ():
            if span.line <= comment.span.line < span.end_line:
                at = comment.span.line - span.line
                lines[at] = lines[at][: comment.span.column - 1]
        lines[0] = lines[0][span.column - 1 :]
        return " ".join(filter(None, map(str.strip, lines)))

    def _is_lost(self, name: str) -> bool:
        return any(lost.text == name for lost in self.file.lost)

    @cached_property
    def _lines(self) -> list[str]:
        return self.file.text.split("\n")

    @cached_property
    def _declarations(self) -> dict[str, tuple[Kind, Span, Span]]:
        """Every name in the file. A label counts only where no declaration has its name."""
        found: dict[str, tuple[Kind, Span, Span]] = {}
        for statement in reversed(self.file.statements):
            kind, names = declared_names(statement) or ("param", ())
            for name in names:
                if kind not in _SPACES or name.text not in found:
                    found[name.text] = kind, name.span, statement.span
        return found


class _Recovering(Struct):
    """It is entered for each statement and row, and a generator would take five times as long."""

    scope: Namespace

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> bool:
        if fault is None:
            return False
        if isinstance(fault, ModelError | LimitError):
            self.scope.note(fault)
        return isinstance(fault, AlreadyReported | ModelError | LimitError)
