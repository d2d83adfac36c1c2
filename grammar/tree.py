"""The syntax tree: a file as it was written, with no name resolved."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from pdecm.grammar.diagnostics import Diagnostic, Edit, Origin, Span


class Node(Struct, frozen=True):
    span: Span


class Name(Node, frozen=True):
    """An identifier: a declared name, or a bare word that is a constant."""

    text: str


class Number(Node, frozen=True):
    text: str


class String(Node, frozen=True):
    text: str  # without its quotes


class Truth(Node, frozen=True):
    value: bool


class Call(Node, frozen=True):
    """A PRV, action, data, relation, `let`, resource or function with arguments."""

    name: Name
    args: tuple[Expr, ...]


class Unary(Node, frozen=True):
    op: Literal["-", "not"]
    operand: Expr


class Binary(Node, frozen=True):
    op: str  # as written: => or and == != < <= > >= + - * / % ^
    left: Expr
    right: Expr


class Membership(Node, frozen=True):
    operand: Expr
    set: Set
    negated: bool


class If(Node, frozen=True):
    condition: Expr
    then: Expr
    otherwise: Expr


class Aggregate(Node, frozen=True):
    function: Name
    body: Expr
    bound: tuple[Name, ...]
    where: Expr | None


class ListOf(Node, frozen=True):
    items: tuple[Expr, ...]


class ListOver(Node, frozen=True):
    """`[Move(State(T), S2) for S2]`."""

    item: Expr
    bound: Name


class Interval(Node, frozen=True):
    low: Expr
    high: Expr


class Enumeration(Node, frozen=True):
    items: tuple[Expr, ...]


class Wildcard(Node, frozen=True):
    pass


class Bool(Node, frozen=True):
    pass


Expr = Name | Number | String | Truth | Call | Unary | Binary | Membership | If | Aggregate | ListOf | ListOver
Reference = Name | Call
Set = Interval | Enumeration
Pattern = Expr | Set | Wildcard


class Head(Node, frozen=True):
    """What a declaration introduces: `Sick(X)`, `Rain`."""

    name: Name
    logvars: tuple[Name, ...]


class Row(Node, frozen=True):
    patterns: tuple[Pattern, ...]
    value: Expr


class Table(Node, frozen=True):
    rows: tuple[Row, ...]


class Numbers(Node, frozen=True):
    """A whole table as an array, with an axis for each argument; then one more, if its entries are lists."""

    values: Any


class LiteralTable(Node, frozen=True):
    """A table of constants and numbers, whose rows have no nodes. `text` is that of its whole statement."""

    patterns: list[list[str]]  # as written
    entries: list[float | list[float]]
    text: str


class Source(Node, frozen=True):
    """`from FILE[columns]`."""

    file: Name | String
    columns: tuple[Name | String, ...]


class Tuples(Node, frozen=True):
    rows: tuple[tuple[Expr, ...], ...]


class Param(Node, frozen=True):
    name: Name
    value: Expr


class UncertainParam(Node, frozen=True):
    head: Head
    prior: Expr


class Logvars(Node, frozen=True):
    names: tuple[Name, ...]
    domain: Set | Source


class Queue(Node, frozen=True):
    """`by priority over T`."""

    over: Name | None


class Variable(Node, frozen=True):
    kind: Literal["prv", "action"]
    head: Head
    range: Bool | Set | Name  # a Name is a logvar
    given: tuple[Reference, ...]
    where: Expr | None
    queue: Queue | None = None


class Data(Node, frozen=True):
    head: Head
    range: Bool | Set | Name  # a Name is `number` or a logvar
    value: Source | Table | Expr
    default: Expr | None


class Relation(Node, frozen=True):
    head: Head
    value: Source | Tuples


class Let(Node, frozen=True):
    head: Head
    value: Expr


class Factor(Node, frozen=True):
    kind: Literal["parfactor", "utility"]
    name: Name
    args: tuple[Reference, ...]  # empty in the expression form
    value: Table | LiteralTable | Numbers | Expr
    where: Expr | None


class Prob(Node, frozen=True):
    child: Reference
    parents: tuple[Reference, ...]
    value: Table | LiteralTable | Numbers | Expr
    where: Expr | None


class Resource(Node, frozen=True):
    head: Head
    amount: Expr


class Use(Node, frozen=True):
    amount: Expr
    resource: Reference


class Restrict(Node, frozen=True):
    action: Reference
    op: Literal["=", "!=", "in"] | None  # None for every value
    value: Expr | Set | None
    uses: tuple[Use, ...]
    at_most: Expr | None
    at_least: Expr | None
    per: tuple[Name, ...]
    where: Expr | None


class Require(Node, frozen=True):
    condition: Expr
    probability: Expr | None
    where: Expr | None


class Pin(Node, frozen=True):
    kind: Literal["observe", "fix"]
    target: Reference | Aggregate
    value: Expr | Source
    where: Expr | None


class Event(Node, frozen=True):
    """`observe Count >= 3`. A `fix` of this form is an error."""

    kind: Literal["observe", "fix"]
    condition: Binary | Membership
    where: Expr | None


class Query(Node, frozen=True):
    targets: tuple[Expr, ...]  # empty for `query utility`
    where: Expr | None
    threshold: tuple[str, Expr] | None = None  # of `query utility < 0`


class Solve(Node, frozen=True):
    task: Name
    targets: tuple[Reference, ...]
    where: Expr | None


class Point(Node, frozen=True):
    """`(x, y)`, or `lonlat(x, y)`."""

    x: Expr
    y: Expr
    is_on_globe: bool


class Sites(Node, frozen=True):
    target: Reference
    cost: Expr | None
    at: Point | None
    at_least: Expr | None
    at_most: Expr | None
    where: Expr | None


class Reconstruct(Node, frozen=True):
    target: Reference
    where: Expr | None


class Finds(Node, frozen=True):
    """`criterion find Sick(P)`"""

    value: Expr


class Travel(Node, frozen=True):
    cost: Expr
    start: Point | None
    returns: bool


class Setting(Node, frozen=True):
    """`criterion map`, `steps 10`, `batch 2`, `budget 30` or `alpha 0.01`; in a scenario, `staff = 10`."""

    name: Name
    value: Expr
    per: Name | None = None  # `budget 240 per round`


class Sampling(Node, frozen=True):
    name: Name
    items: tuple[Sites | Reconstruct | Finds | Travel | Setting, ...]


class Scenario(Node, frozen=True):
    name: Name
    settings: tuple[Setting, ...]


Declaration = Param | UncertainParam | Logvars | Variable | Data | Relation | Let | Resource
Statement = Declaration | Factor | Prob | Restrict | Require | Pin | Event | Query | Solve | Sampling | Scenario


class Comment(Node, frozen=True):
    text: str  # from its `#` on


class File(Struct, frozen=True):
    statements: tuple[Statement, ...]
    comments: tuple[Comment, ...]
    lost: tuple[Name, ...] = ()  # what the statements that did not parse would have declared
    text: str = ""  # as the spans count it: with no byte-order mark, and "\n" for each line end
    set_aside: tuple[Statement, ...] = ()  # the tasks whose place others have taken


_Movable = TypeVar("_Movable", File, Diagnostic)


def children(node: Node) -> list[Node]:
    """The nodes directly below this one."""
    return _nodes_in(astuple(node))


def _nodes_in(fields: tuple[object, ...]) -> list[Node]:
    found = []
    for field in fields:
        if isinstance(field, Node):
            found.append(field)
        elif isinstance(field, tuple):
            found += _nodes_in(field)
    return found


def moved(parsed: _Movable, lines: int, origin: Origin | None = None) -> _Movable:
    """The same, as it would parse so many lines further down; and marked as coming from `origin`."""
    return type(parsed)(*_moved(astuple(parsed), lines, origin))


def _moved(fields: tuple[Any, ...], lines: int, origin: Origin | None) -> list[Any]:
    found: list[Any] = []
    for field in fields:
        kind = type(field)
        if kind is Span:
            field = Span(
                field.line + lines, field.column, field.end_line + lines, field.end_column, origin or field.origin
            )
        elif kind is tuple:
            field = tuple(_moved(field, lines, origin))
        elif isinstance(field, (Node, Edit)):
            field = kind(*_moved(astuple(field), lines, origin))
        found.append(field)
    return found
