"""How each alternative of the grammar makes its node, from its span and its children."""

from collections.abc import Callable
from typing import Any
from unicodedata import normalize

from lark import Token, Transformer
from msgspec import Struct

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Span

_Clause = tuple[Span, str, Any]


class Terminal(Token):
    """A Lark token that is made empty and then filled, which is three times as fast as Lark's constructor."""

    __slots__ = ()
    __new__ = str.__new__  # type: ignore[assignment]


class _Part(Struct, gc=False):
    """What a rule made, and the text that it covers, brackets and keywords included. A Terminal has the same fields."""

    value: Any
    line: int
    column: int
    end_line: int
    end_column: int


def _by_keyword(clauses: list[_Clause]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for span, keyword, value in clauses:
        if keyword in found and keyword != "uses":
            raise ModelError.at(span, f"`{keyword}` is given twice", "keep one, or write a second statement")
        found[keyword] = found[keyword] + value if keyword in found else value
    return found


def _param(span: Span, head: tree.Head, value: tree.Expr) -> tree.Param:
    if head.logvars:
        hint = f"for a known number for each, write `data {head.name.text}(...): number = ...`; for a prior, use `~`"
        raise ModelError.at(head.span, "a param with `=` is one value, so it takes no logvars", hint)
    return tree.Param(span, head.name, value)


def _restrict(
    span: Span, action: tree.Reference, op: Any, value: Any, clauses: list[_Clause], where: tree.Expr | None
) -> tree.Restrict:
    found = _by_keyword(clauses)
    uses = tuple(found.get("uses", ()))
    per = tuple(found.get("per", ()))
    return tree.Restrict(span, action, op, value, uses, found.get("at most"), found.get("at least"), per, where)


def _criterion(span: Span, value: tree.Expr) -> tree.Setting:
    word = Span(span.line, span.column, span.line, span.column + len("criterion"))
    return tree.Setting(span, tree.Name(word, "criterion"), value)


def _finds(span: Span, value: tree.Expr | None) -> tree.Finds | tree.Setting:
    """With nothing after it, `find` may be a param that names a criterion."""
    word = Span(span.end_line, span.end_column - len("find"), span.end_line, span.end_column)
    return _criterion(span, tree.Name(word, "find")) if value is None else tree.Finds(span, value)


def _sites(span: Span, target: tree.Reference, clauses: list[_Clause] | None, where: tree.Expr | None) -> tree.Sites:
    found = _by_keyword(clauses or [])
    return tree.Sites(
        span, target, found.get("cost"), found.get("at"), found.get("at least"), found.get("at most"), where
    )


def _clause(keyword: str) -> Callable[[Span, Any], _Clause]:
    return lambda span, value: (span, keyword, value)


# Each takes its rule's span, and the values of the rules in it, with None for an optional one that is absent.
_NODES: dict[str, Callable[..., Any]] = {
    "inner": lambda _, value: value,
    # Declarations
    "param": _param,
    "uncertain_param": tree.UncertainParam,
    "logvars": lambda span, names, domain: tree.Logvars(span, tuple(names), domain),
    "prv": lambda span, head, values, where: tree.Variable(span, "prv", head, values, (), where),
    "action": lambda span, head, values, given, queue, where: tree.Variable(
        span, "action", head, values, tuple(given or ()), where, queue
    ),
    "queue": tree.Queue,
    "data": tree.Data,
    "computed_data": lambda span, head, values, value: tree.Data(span, head, values, value, None),
    "relation": tree.Relation,
    "let": tree.Let,
    "resource": tree.Resource,
    "head": lambda span, name, logvars=(): tree.Head(span, name, tuple(logvars)),
    "source": lambda span, file, columns=(): tree.Source(span, file, tuple(columns)),
    "bool_range": tree.Bool,
    "interval": tree.Interval,
    "enumeration": lambda span, items=(): tree.Enumeration(span, tuple(items)),
    "tuples": lambda span, rows=(): tree.Tuples(span, tuple(rows)),
    "single": lambda _, item: (item,),
    "several": lambda _, item, others: (item, *others),
    # Factors
    "table_factor": lambda span, kind, name, args, where, table: tree.Factor(
        span, kind, name, tuple(args), table, where
    ),
    "expression_factor": lambda span, kind, name, value, where: tree.Factor(span, kind, name, (), value, where),
    "table_prob": lambda span, child, parents, where, table: tree.Prob(span, child, tuple(parents or ()), table, where),
    "expression_prob": lambda span, child, parents, value, where: tree.Prob(
        span, child, tuple(parents or ()), value, where
    ),
    "table": lambda span, rows: tree.Table(span, tuple(rows or ())),
    "row": lambda span, patterns, value: tree.Row(span, tuple(patterns), value),
    "wildcard": tree.Wildcard,
    # Restrictions and evidence
    "restrict": _restrict,
    "restrict_all": lambda span, action, clauses, where: _restrict(span, action, None, None, clauses, where),
    "uses": _clause("uses"),
    "at_most": _clause("at most"),
    "at_least": _clause("at least"),
    "per": _clause("per"),
    "use": tree.Use,
    "require": tree.Require,
    "pin": tree.Pin,
    "event": tree.Event,
    # Tasks
    "query": lambda span, targets, where: tree.Query(span, tuple(targets), where),
    "query_utility": lambda span: tree.Query(span, (), None),
    "query_threshold": lambda span, op, level: tree.Query(span, (), None, (op, level)),
    "solve": lambda span, task, targets=(), where=None: tree.Solve(span, task, tuple(targets), where),
    "scenario": lambda span, name, settings: tree.Scenario(span, name, tuple(settings or ())),
    "sampling": lambda span, name, items: tree.Sampling(span, name, tuple(items or ())),
    "sites": _sites,
    "cost": _clause("cost"),
    "at": _clause("at"),
    "point": lambda span, x, y: tree.Point(span, x, y, is_on_globe=False),
    "lonlat": lambda span, lon, lat: tree.Point(span, lon, lat, is_on_globe=True),
    "back": lambda _: True,
    "reconstruct": tree.Reconstruct,
    "criterion": _criterion,
    "finds": _finds,
    "travel": lambda span, cost, start=None, back=None: tree.Travel(span, cost, start, bool(back)),
    "setting": tree.Setting,
    # Expressions
    "conditional": tree.If,
    "member": lambda span, operand, members: tree.Membership(span, operand, members, False),
    "non_member": lambda span, operand, members: tree.Membership(span, operand, members, True),
    "aggregate": lambda span, function, body, bound, where: tree.Aggregate(span, function, body, tuple(bound), where),
    "call": lambda span, name, args: tree.Call(span, name, tuple(args)),
    "list_of": lambda span, items: tree.ListOf(span, tuple(items)),
    "list_over": tree.ListOver,
    "true": lambda span: tree.Truth(span, True),
    "false": lambda span: tree.Truth(span, False),
}


def _spanning(make: Callable[..., Any], with_words: bool = False) -> Callable[[list[Any]], _Part]:
    """`make` as Lark calls it. It is given the text of the rule's own tokens only `with_words`."""
    left_out = None if with_words else Terminal

    def callback(children: list[Any]) -> _Part:
        values = [None if child is None else child.value for child in children if type(child) is not left_out]
        while children[-1] is None:
            children.pop()
        first = children[0]
        last = children[-1]
        span = Span(first.line, first.column, last.end_line, last.end_column)
        return _Part(make(span, *values), first.line, first.column, last.end_line, last.end_column)

    return callback


def _leaf(make: Callable[[Span, str], Any]) -> Callable[[list[Any]], _Part]:
    def callback(children: list[Any]) -> _Part:
        [token] = children
        place = token.line, token.column, token.end_line, token.end_column
        return _Part(make(Span(*place), token.value), *place)

    return callback


def _first(children: list[_Part]) -> _Part:
    [part] = children
    part.value = [part.value]
    return part


def _append(children: list[_Part]) -> _Part:
    items = children[0]
    item = children[-1]
    items.value.append(item.value)
    items.end_line = item.end_line
    items.end_column = item.end_column
    return items


_CALLBACKS = {alias: _spanning(make) for alias, make in _NODES.items()} | {
    "first": _first,
    "append": _append,
    "binary": _spanning(lambda span, left, op, right: tree.Binary(span, op, left, right), with_words=True),
    "unary": _spanning(tree.Unary, with_words=True),
    "word": _leaf(lambda _, text: text),
    "name": _leaf(lambda span, text: tree.Name(span, normalize("NFC", text))),
    "string": _leaf(lambda span, text: tree.String(span, normalize("NFC", text[1:-1]))),
    "number": _leaf(tree.Number),
}


class Builder(Transformer[Token, _Part]):
    """Lark looks each alias up here, and calls it as it parses."""

    def __getattr__(self, alias: str) -> Callable[..., _Part]:
        if alias not in _CALLBACKS:
            raise AttributeError(alias)
        return _CALLBACKS[alias]
