"""Logvars, PRVs, actions, data, relations, `let`s and resources."""

import math

import numpy as np
from msgspec.structs import force_setattr, replace

from pdecm.common import limits
from pdecm.common.constants import BOOL, Constants
from pdecm.compiler.check import sets, tables, values
from pdecm.compiler.check.elsewhere import IN_STEPS
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.references import Formula, name_of
from pdecm.compiler.check.sources import Sources, store
from pdecm.compiler.check.symbols import Symbol
from pdecm.compiler.check.wording import counted, describe
from pdecm.compiler.ir.model import Resource
from pdecm.compiler.ir.terms import Atom, Const, Facts, Logvar, Queue, Term, Variable
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError

_NUMBER_TYPES = ("number", "real", "float", "double", "continuous", "int", "integer")
_CELLS_IN_A_ROW = 16  # a table of plain values is stored cell by cell, unless its rows stand for more than this


def logvars(reader: Expressions, node: tree.Logvars, symbols: list[Symbol], sources: Sources) -> None:
    if isinstance(node.domain, tree.Source):
        domain = sources.domain(node.domain)
        reader.scope.from_files[domain] = symbols[-1].name
    else:
        domain = sets.declared_set(reader, node.domain)
    for symbol in symbols:
        symbol.meaning = logvar = Logvar(symbol.name, domain)
        symbol.logvars, symbol.range, symbol.signature = (logvar,), domain, f"{symbol.name} in {describe(domain)}"


def variable(reader: Expressions, node: tree.Variable, symbol: Symbol) -> Variable:
    _head(reader, node.head, symbol)
    symbol.range = among = _variable_range(reader, node.range)
    symbol.signature += f": {describe(among)}"
    if not among.size:
        raise ModelError.at(node.range.span, f"the range of {symbol.name} is empty", "it needs one value at least")
    if among.size > limits.RANGE_VALUES:
        message = f"{symbol.name} has {among.size:,} values; the limit is {limits.RANGE_VALUES:,}"
        raise LimitError.at(node.range.span, message, "use coarser steps, or a `count` of individuals")
    with reader.constrained(node.where) as where:
        queue = _queue(reader, node.queue, symbol) if node.queue else None
        declared = Variable(symbol.name, node.kind, symbol.logvars, among, where, (), node.span, queue)
        symbol.meaning = declared
        if node.given:
            reader.scope.names.setdefault(symbol.name, symbol)  # it may see its own earlier groundings
            force_setattr(declared, "given", tuple(_seen(reader, seen) for seen in node.given))
    _check_closed(reader, symbol)
    return declared


def _queue(reader: Expressions, node: tree.Queue, symbol: Symbol) -> Queue:
    if node.over is None:
        return Queue(None, node.span)
    [over] = reader.logvars((node.over,))
    if over not in symbol.logvars:
        hint = "`over` names the action's own logvar for time, with one stage for each of its values"
        raise ModelError.at(node.over.span, f"{over.name} is not a logvar of {symbol.head}", hint)
    return Queue(over, node.span)


def _seen(reader: Expressions, node: tree.Reference) -> Atom:
    symbol = reader.scope.names.get(name_of(node).text)
    hint = "declare it as a PRV, with its expression as the `prob`" if symbol and symbol.kind == "let" else None
    return reader.atom(node, "prv", "action", hint=hint)


def data(reader: Expressions, node: tree.Data, symbol: Symbol, sources: Sources) -> None:
    _head(reader, node.head, symbol)
    symbol.range = among = _data_range(reader, node.range)
    written = reader.scope.text(node.range.span)
    symbol.signature += f": {written if among is None or isinstance(node.range, tree.Name) else describe(among)}"
    if isinstance(node.value, tree.Source):
        default = math.nan
        if node.default is not None:
            default = sets.fixed_value(reader, node.default, among, symbol.name, "the `else` value")
        symbol.meaning = sources.facts(node.value, symbol.name, symbol.logvars, among, default)
    elif node.default is not None:
        hint = "end a table with a row of `_`, or use an `if`"
        raise ModelError.at(node.default.span, "only data from a file takes an `else` value", hint)
    elif isinstance(node.value, tree.Table):
        symbol.meaning = _data_table(reader, node.value, symbol)
    else:
        formula = Formula((((), node.value),))
        reader.expand(symbol, formula, symbol.logvars, node.span)
        _check_closed(reader, symbol)
        symbol.meaning = replace(formula, size=reader.size)


def relation(reader: Expressions, node: tree.Relation, symbol: Symbol, sources: Sources) -> None:
    _head(reader, node.head, symbol)
    symbol.range = BOOL
    if not symbol.logvars:
        raise ModelError.at(node.head.span, "a relation needs a logvar", "for one truth value, use a `param`")
    if isinstance(node.value, tree.Source):
        symbol.meaning = sources.relation(node.value, symbol.name, symbol.logvars)
        return
    rows: dict[tuple[int | None, ...], None] = {}
    for row in node.value.rows:
        if len(row) != len(symbol.logvars):
            message = f"{symbol.head} lists tuples of {counted(len(symbol.logvars), 'constant')}, not {len(row)}"
            raise ModelError.at(row[0].span if row else node.value.span, message, "write them as {(a, b), (c, d)}")
        pairs = zip(row, symbol.logvars, strict=True)
        rows[tuple([sets.position(reader, item, logvar.domain, logvar.name) for item, logvar in pairs])] = None
    keys = np.array(list(rows), np.int64).reshape(len(rows), len(symbol.logvars))
    domains = tuple(logvar.domain for logvar in symbol.logvars)
    symbol.meaning = Facts(symbol.name, domains, *store(list(keys.T), np.ones(len(rows)), domains, 0.0), 0.0, BOOL)


def let(reader: Expressions, node: tree.Let, symbol: Symbol) -> None:
    _head(reader, node.head, symbol)
    value = reader.read(node.value)
    values.reject_lone(reader.scope, value)
    symbol.range = BOOL if value.kind == "truth" else value.set
    if isinstance(value.term, Const) and value.kind in ("number", "truth") and not (symbol.logvars or reader.mentioned):
        symbol.meaning = replace(value, literal=None)
    else:
        symbol.meaning = Formula((((), node.value),), reader.size)


def resource(reader: Expressions, node: tree.Resource, symbol: Symbol) -> Resource:
    _head(reader, node.head, symbol)
    amount = reader.known(node.amount, "a resource")
    _check_closed(reader, symbol)
    symbol.meaning = declared = Resource(node.span, symbol.logvars, None, symbol.name, amount)
    return declared


def _head(reader: Expressions, node: tree.Head, symbol: Symbol) -> None:
    symbol.logvars = reader.logvars(node.logvars)
    symbol.signature = symbol.head


def _check_closed(reader: Expressions, symbol: Symbol) -> None:
    for logvar, span in reader.mentioned.items():
        if logvar not in symbol.logvars:
            hint = f"add it to the logvars of {symbol.name}, or bind it in an aggregate: any(... for {logvar.name})"
            raise ModelError.at(span, f"{logvar.name} is not a logvar of {symbol.head}", hint)


def _variable_range(reader: Expressions, node: tree.Bool | tree.Set | tree.Name) -> Constants:
    if not isinstance(node, tree.Name):
        return sets.declared_set(reader, node)
    if node.text.lower() in _NUMBER_TYPES and not reader.scope.is_declared_anywhere(node.text):
        raise ModelError.at(node.span, f"a range has finitely many values, so it cannot be `{node.text}`", IN_STEPS)
    domain = reader.scope.expect(node, "logvar", hint="a range is `bool`, {a, b, c}, lo..hi or a logvar").range
    assert domain is not None
    return domain


def _data_range(reader: Expressions, node: tree.Bool | tree.Set | tree.Name) -> Constants | None:
    if not isinstance(node, tree.Name):
        return sets.declared_set(reader, node)
    declared = reader.scope.names.get(node.text)
    if node.text == "number" and (declared is None or declared.kind != "logvar"):
        return None
    return reader.scope.expect(node, "logvar", hint="the range of data is `number`, `bool`, a set or a logvar").range


def _data_table(reader: Expressions, node: tree.Table, symbol: Symbol) -> Facts | Formula:
    def entry(value: tree.Expr) -> Term:
        with reader.within(allows="facts", place="data"):
            return reader.value_in(reader.read(value), symbol.range, symbol.name)

    domains = tuple(logvar.domain for logvar in symbol.logvars)
    patterns, entries = tables.read_rows(reader, node, domains, [logvar.name for logvar in symbol.logvars], entry)
    _check_closed(reader, symbol)
    shape = [domain.size for domain in domains]
    plain = [entry.value for entry in entries if isinstance(entry, Const)]
    is_small = 0 < len(shape) <= limits.TABLE_ARGUMENTS and math.prod(shape) <= _CELLS_IN_A_ROW * len(plain)
    if len(plain) < len(entries) or not is_small:
        tables.warn_of_unused_rows(reader.scope, node, patterns, shape)
        return Formula(tuple(zip(patterns, (row.value for row in node.rows), strict=True)), reader.size)
    choice = tables.choose(reader.scope, node, patterns, shape)
    keys = np.nonzero(choice >= 0)
    stored = store(list(keys), np.array(plain)[choice[keys]], domains, math.nan)
    return Facts(symbol.name, domains, *stored, math.nan, symbol.range)
