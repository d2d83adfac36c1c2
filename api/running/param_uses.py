"""Where in a model's text a param is used, itself or through what is computed from it."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Span
from pdecm.running.compiled import CompiledModel


class ParamUses:
    def __init__(self, model: CompiledModel, names: Iterable[str]) -> None:
        symbols = model.analysis().symbols
        self._statements = model.tree.statements
        self._places = {
            span for each in symbols if each.name in names and each.kind == "param" for span in each.references
        }
        for symbol in symbols:
            if symbol.kind == "param" and self.is_within(symbol.statement):
                self._places |= symbol.references

    def is_within(self, span: Span) -> bool:
        start, end = (span.line, span.column), (span.end_line, span.end_column)
        return any(start <= (each.line, each.column) < end for each in self._places)

    def statements(self) -> list[tree.Statement]:
        """Those that use it, apart from plain params and scenarios."""
        others = (each for each in self._statements if not isinstance(each, tree.Param | tree.Scenario))
        return [each for each in others if self.is_within(each.span)]

    def stands_in_a_set(self) -> bool:
        parts = (part for statement in self.statements() for part in _parts(statement))
        return any(isinstance(part, tree.Interval) and self.is_within(part.span) for part in parts)


def _parts(node: object) -> Iterator[object]:
    yield node
    if isinstance(node, Struct | tuple):
        for child in structs.astuple(node) if isinstance(node, Struct) else node:
            yield from _parts(child)
