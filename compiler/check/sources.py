"""`from FILE[columns]`: domains and facts out of data files."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm import datafiles
from pdecm.common.arrays import Floats, Ints, ascends
from pdecm.common.constants import BOOL, Constants
from pdecm.common.spelling import nearest
from pdecm.compiler.check.params import Params, word_of
from pdecm.compiler.check.scope import Namespace
from pdecm.compiler.check.values import Typed
from pdecm.compiler.check.wording import counted
from pdecm.compiler.ir.terms import Facts, Logvar, Lookup
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Span, UsageError

if TYPE_CHECKING:
    from pdecm.datafiles import DataTable, Reading

_FEW_KEYS = 1000
_DENSE = 4  # facts on one domain get an entry for each member, if at least one member in this many is listed


class _Key(Struct, frozen=True):
    """Where a domain came from. Without a column, it is the rows' numbers."""

    source: Any
    sheet: str | None
    header: list[str]
    column: str | None

    def is_in(self, source: object, table: DataTable) -> bool:
        if self.column is not None:
            return table.has(self.column)
        if isinstance(source, Path) and isinstance(self.source, Path):
            mine, other = (datafiles.split_sheet(path)[0].resolve() for path in (self.source, source))
            return mine == other and (table.header, table.reading().sheet) == (self.header, self.sheet)
        return source is self.source


class Sources:
    def __init__(self, scope: Namespace, folder: Path, frames: Mapping[str, Any], params: Params) -> None:
        self.files: dict[Path, None] = {}
        self.readings: dict[object, Reading] = {}  # for each table
        self.held_bytes = 0  # by those tables
        self._scope = scope
        self._folder = folder
        self._frames = frames
        self._params = params
        self._named: dict[str, None] = {}
        self._read_frames: dict[int, DataTable] = {}
        self._keys: dict[Constants, _Key] = {}

    def domain(self, node: tree.Source) -> Constants:
        if len(node.columns) > 1:
            hint = "name one column; for pairs, declare a logvar for each column and a `relation`"
            raise ModelError.at(node.span, f"a logvar comes from one column, not {len(node.columns)}", hint)
        source, table = self._open(node)
        column = node.columns[0] if node.columns else None
        memo = "domain", len(self._keys), column and column.text  # numbered, as each declaration has its own domain
        if memo not in table.memo:
            found = table.column(column.text, column.span).keys() if column else Constants("integer", table.size, 1)
            table.memo[memo] = found
        domain: Constants = table.memo[memo]
        if column and domain.kind == "word" and domain.size < min(table.size, _FEW_KEYS):
            self._warn_of_letter_case(domain, table, column)
        self._keys[domain] = _Key(
            source, self.readings[table.grid].sheet, table.header, column.text if column else None
        )
        return domain

    def facts(
        self,
        node: tree.Source,
        name: str,
        logvars: tuple[Logvar, ...],
        among: Constants | None,
        default: float,
        blank: str | None = None,
    ) -> Facts:
        """A value's cell that holds the word `blank` is taken as empty."""
        if len(node.columns) not in (1, len(logvars) + 1):
            raise _wrong_columns(node, name, [*(logvar.name for logvar in logvars), "the value"])
        return self._bind(node, name, logvars, among, default, node.columns[-1], blank)

    def relation(self, node: tree.Source, name: str, logvars: tuple[Logvar, ...]) -> Facts:
        if len(node.columns) != len(logvars):
            raise _wrong_columns(node, name, [logvar.name for logvar in logvars])
        return self._bind(node, name, logvars, BOOL, 0.0, None)

    def check_frames_are_used(self) -> None:
        for name in self._frames:
            if name not in self._named:
                near = nearest(str(name), self._named)
                known = f"it reads {', '.join(self._named)}" if self._named else "it reads none"
                raise UsageError.at(None, f"the model reads no file {name}", f"did you mean {near}?" if near else known)

    def _warn_of_letter_case(self, domain: Constants, table: DataTable, column: tree.Name | tree.String) -> None:
        """Keys that repeat are kinds, such as wards, and are often typed by hand."""
        spellings: dict[str, str] = {}
        for label in domain.labels():
            if (first := spellings.setdefault(label.casefold().rstrip("."), label)) != label:
                message = f"`{first}` and `{label}` in {table.reading().file} are read as two individuals"
                self._scope.warn(column.span, message, "if they are one, spell them alike")
                return

    def _bind(
        self,
        node: tree.Source,
        name: str,
        logvars: tuple[Logvar, ...],
        among: Constants | None,
        default: float,
        value: tree.Name | tree.String | None,
        blank: str | None = None,
    ) -> Facts:
        source, table = self._open(node)
        written: list[tuple[str | None, Span]] = [(key.text, key.span) for key in node.columns[: len(logvars)]]
        if value and len(node.columns) == 1:
            written = [(key, node.span) for key in self._declared_keys(node, source, table, logvars)]
        domains = tuple(logvar.domain for logvar in logvars)
        memo = tuple(text for text, _ in written), value and value.text, among and among.kind, blank
        stamp = str(default), *map(_fingerprint, (*domains, among))
        if memo not in table.memo or table.memo[memo][0] != stamp:
            keys = [
                np.arange(table.size)
                if text is None
                else table.column(text, span).positions(logvar.domain, f"the domain of {logvar.name}", key=True)
                for (text, span), logvar in zip(written, logvars, strict=True)
            ]
            cells = _cells(table, value, among, name, blank)
            quoted = [text for text, _ in written if text is not None] + ([value.text] if value else [])
            is_numbered = any(text is None for text, _ in written)  # so no key repeats
            rows = (
                np.flatnonzero(~np.isnan(cells))
                if is_numbered
                else table.distinct_rows(keys or [np.zeros(table.size, np.int64)], cells, quoted)
            )
            has_else = value is not None and not math.isnan(default)
            listed = len(table.distinct_rows(keys)) if has_else and len(rows) < table.size else len(rows)
            gaps = (listed - len(rows), math.prod(each.size for each in domains) - listed) if has_else else (0, 0)
            kept = slice(None) if len(rows) == table.size else rows
            table.memo[memo] = stamp, store([key[kept] for key in keys], cells[kept], domains, default), gaps
        _, (stored_keys, stored_values), (filled, unlisted) = table.memo[memo]
        read = self.readings[table.grid]
        self.readings[table.grid] = replace(read, filled=read.filled + filled, unlisted=read.unlisted + unlisted)
        return Facts(name, domains, stored_keys, stored_values, default, among, value.text if value else "")

    def _declared_keys(
        self, node: tree.Source, source: object, table: DataTable, logvars: tuple[Logvar, ...]
    ) -> list[str | None]:
        """The columns that the logvars were declared with."""
        found: list[str | None] = []
        for logvar in logvars:
            key = self._keys.get(logvar.domain)
            if key is None or not key.is_in(source, table) or key.column in found:
                columns = ", ".join([*(x.name.lower() for x in logvars), self._scope.text(node.columns[-1].span)])
                message = f"it is not known which column of {table.name} holds {logvar.name}"
                raise ModelError.at(node.span, message, f"name the key's column before the value's, as in [{columns}]")
            found.append(key.column)
        return found

    def _open(self, node: tree.Source) -> tuple[Any, DataTable]:
        name = node.file.text
        folder = self._folder
        source = None
        self._named[name] = None
        if isinstance(node.file, tree.Name):
            value = self._scope.expect(node.file, "param", hint='write a file name in quotes: "people.csv"').meaning
            assert isinstance(value, Typed)
            if value.kind != "text":
                raise ModelError.at(node.file.span, f"the param {name} is not a string, so it names no file")
            if name not in self._params.chosen:
                source = self._frames.get(name)
            name = word_of(value).text
            folder = Path() if word_of(value).origin == "override" else folder
            self._named[name] = None
        if not name.strip():
            raise ModelError.at(node.file.span, "the file's name is empty")
        if source is None and (source := self._frames.get(name)) is None:
            source = (folder / os.path.expanduser(name)).absolute()
            self.files[datafiles.split_sheet(source)[0]] = None
        elif id(source) in self._read_frames:
            source = self._read_frames[id(source)]
        else:  # a frame is read once in a pass, as a file is
            source = self._read_frames.setdefault(id(source), datafiles.open_table(source, name=name, span=node.span))
        try:  # all the columns that the model names find the header most surely
            table = datafiles.open_table(source, self._columns[node.file.text], name=name, span=node.span)
        except ModelError:
            table = datafiles.open_table(source, [column.text for column in node.columns], name=name, span=node.span)
        if table.grid not in self.readings:
            self.readings[table.grid] = table.reading()
            self.held_bytes += table.grid.held_bytes(len(self._columns[node.file.text]))
            for message, hint in table.warnings():
                self._scope.warn(node.span, message, hint)
        return source, table

    @cached_property
    def _columns(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for statement in self._scope.file.statements:
            node = statement.domain if isinstance(statement, tree.Logvars) else getattr(statement, "value", None)
            if isinstance(node, tree.Source):
                columns = found.setdefault(node.file.text, [])
                columns += [column.text for column in node.columns if column.text not in columns]
        return found


def store(
    keys: list[Ints], values: Floats, domains: tuple[Constants, ...], default: float
) -> tuple[Ints | None, Floats]:
    """The `keys` and `values` of facts."""
    if len(domains) == 1 and domains[0].size <= _DENSE * len(values):
        if len(values) == domains[0].size and ascends(keys[0]):
            return None, values
        dense = np.full(domains[0].size, default)
        dense[keys[0]] = values
        return None, dense
    return np.stack(keys, axis=1) if keys else np.zeros((len(values), 0), np.int64), values


def _cells(
    table: DataTable, column: tree.Name | tree.String | None, among: Constants | None, name: str, blank: str | None
) -> Floats:
    if column is None:
        return np.ones(table.size)
    cells = table.column(column.text, column.span)
    if blank and cells.marked(blank).any():
        cells = cells.without(blank)
    if among is None:
        return cells.numbers()
    positions = cells.positions(among, f"the range of {name}")
    found = np.full(table.size, np.nan)
    found[positions >= 0] = among.values(positions[positions >= 0])
    return found


def _fingerprint(among: Constants | None) -> Hashable:
    """Equal for equal sets of two passes. A large listed set is from a file, whose memo keeps it the same object."""
    if among is None or (among.listed is not None and among.size > 10_000):
        return among
    return among.kind, among.low, among.size, None if among.listed is None else tuple(among.labels())


def _wrong_columns(node: tree.Source, name: str, wanted: list[str]) -> ModelError:
    message = f"{name} needs {counted(len(wanted), 'column')}, but has {len(node.columns) or 'none'}"
    return ModelError.at(node.span, message, f"in [ ] after the file, name the columns of {', '.join(wanted)}")


def is_filled(cells: Lookup) -> Lookup:
    """Whether the file has a value there."""
    facts = cells.facts
    filled = replace(facts, values=(~np.isnan(facts.values)).astype(np.float64), default=0.0, range=BOOL)
    return replace(cells, facts=filled)
