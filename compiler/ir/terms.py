"""Checked expressions. Names are resolved, params are folded, and `let`s and computed data stand in their places.

Every term computes a float: a truth value is 0 or 1, and a word is its position in its set.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr

from pdecm.common.arrays import Floats, Ints
from pdecm.common.constants import BOOL, Constants
from pdecm.common.frozen import read_only
from pdecm.grammar.diagnostics import Span


class Logvar(Struct, frozen=True, eq=False):
    """Also the term for its own value. Each aggregate binds fresh objects, so nothing is captured."""

    name: str
    domain: Constants


class Queue(Struct, frozen=True):
    """`by priority`: the groundings queue for what they share."""

    over: Logvar | None  # one of the action's own, with a stage for each value
    span: Span


class Variable(Struct, frozen=True, eq=False):
    """A PRV or an action."""

    name: str
    kind: Literal["prv", "action"]
    logvars: tuple[Logvar, ...]
    range: Constants
    where: Term | None
    given: tuple[Atom, ...]
    span: Span
    queue: Queue | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """An action may be given its own earlier groundings, so `given` is restored once the action exists."""
        fields = self.name, self.kind, self.logvars, self.range, self.where, (), self.span, self.queue
        return Variable, fields, self.given

    def __setstate__(self, given: tuple[Atom, ...]) -> None:
        force_setattr(self, "given", given)


class Facts(Struct, frozen=True, eq=False):
    """Data from a file, or a relation: `values[i]` belongs to the positions `keys[i]`, which are distinct.

    With `keys` None, `values` has an entry for each combination of positions, the last domain running fastest.
    NaN, as a value or as the default for keys not listed, is a missing value.
    """

    name: str
    domains: tuple[Constants, ...]
    keys: Ints | None
    values: Floats
    default: float
    range: Constants | None  # None for `number`
    column: str = ""  # of the values, if they are from a file

    def __post_init__(self) -> None:
        read_only(self.keys, self.values)


class Parameter(Struct, frozen=True, eq=False):
    """A param that is not folded, since it has many values at once. A checked model has one typical draw of it."""

    name: str
    domains: tuple[Constants, ...]
    values: Floats  # [draw, position in each domain...]
    span: Span

    def __post_init__(self) -> None:
        read_only(self.values)

    def labels(self) -> Iterator[str]:
        """Of its values, such as `Effect(north)`, in the order of its array."""
        keys = itertools.product(*(domain.labels() for domain in self.domains))
        return (f"{self.name}({', '.join(key)})" if key else self.name for key in keys)


class Const(Struct, frozen=True):
    value: float


class Atom(Struct, frozen=True):
    """A PRV or action with arguments. It does not exist where an argument is no value of its domain."""

    variable: Variable
    args: tuple[Term, ...]
    span: Span


class Lookup(Struct, frozen=True):
    facts: Facts
    args: tuple[Term, ...]
    span: Span


class Among(Lookup, frozen=True):
    """Whether some logvars are among a few tuples that the compiler has listed."""

    @classmethod
    def of(cls, logvars: Sequence[Logvar], keys: Ints, span: Span) -> Among:
        domains = tuple(logvar.domain for logvar in logvars)
        return cls(Facts("needed", domains, keys, np.ones(len(keys)), 0.0, BOOL), tuple(logvars), span)


class Slot(Struct, frozen=True):
    """A parameter's value in one draw. Like a `Lookup`, it does not exist where an argument is outside its domain."""

    parameter: Parameter
    draw: Term  # the PRV that all slots share, whose values are the positions of the draws
    args: tuple[Term, ...]
    span: Span


class Named(Struct, frozen=True):
    """Data given by a table or an expression, with the arguments already put into `body`.

    Like a `Lookup`, it does not exist where an argument is no value of its domain.
    """

    name: str
    domains: tuple[Constants, ...]
    args: tuple[Term, ...]
    body: Term
    range: Constants | None
    span: Span


class Apply(Struct, frozen=True):
    """An operator or a function.

    `op` is one of `+ - * / % ^ neg not and or => == != < <= > >= exp log sqrt abs floor ceil sigmoid min max`,
    `in` (a value, then the members), `between` (a value, then the ends of `lo..hi`), or `whole` (its operand,
    rounded, which is an error unless it was an integer). `+ * and or min max` take two operands or more.
    Others are `sin cos arcsin`, parts of `prod` and `mean` (check/compounds.py), and distributions (entries.py).
    """

    op: str
    operands: tuple[Term, ...]
    span: Span


class Supplied(Apply, frozen=True):
    """A function of its operands that the runtime supplies, such as a term's mean over draws of the params."""

    function: Callable[[list[Floats]], Floats]


class Either(Apply, frozen=True):
    """`X != Y` where the model says `X < Y`: a PRV or a statement is there once for each unordered pair."""


class Mirrored(Apply, frozen=True):
    """`X != Y` in an aggregate whose term is the same either way round. Both ways count."""


class Cases(Struct, frozen=True):
    """An `if`, or the rows of a data table: the first branch whose condition holds.

    There is one more branch than conditions, unless it is an error for none to hold.
    """

    conditions: tuple[Term, ...]
    branches: tuple[Term, ...]
    span: Span


class TableTerm(Struct, frozen=True, eq=False):
    """`entries[choice[positions of the args in their ranges]]`. A `prob`'s list is a table over its child."""

    args: tuple[Term, ...]
    ranges: tuple[Constants, ...]
    choice: Ints
    entries: tuple[Term, ...]
    span: Span

    def __post_init__(self) -> None:
        read_only(self.choice)


class Aggregate(Struct, frozen=True):
    function: Literal["count", "share", "any", "all", "sum", "min", "max"]
    body: Term
    bound: tuple[Logvar, ...]
    where: Term | None
    span: Span


class Measure(Struct, frozen=True):
    """`expected` or `cvar`: one number for all worlds, which depends on the plan. None is inside another."""

    function: Literal["expected", "cvar"]
    body: Term
    level: Term  # known in advance; 0 for `expected`, which is the `cvar` at that level
    span: Span


class Exists(Struct, frozen=True):
    """Whether all that `term` mentions exists. It depends on no PRV's value."""

    term: Term


Term = Const | Logvar | Atom | Lookup | Slot | Named | Apply | Cases | TableTerm | Aggregate | Measure | Exists
