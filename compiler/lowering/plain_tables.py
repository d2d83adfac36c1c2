"""Statements without logvars or aggregates, of which a network has thousands.

Grounding and tabulating one costs a hundred calls of numpy, however small it is. But it has just one grounding, whose
nodes are plain from its text. So those of one shape are stacked, as if they were the rows of one statement.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.common.constants import Constants
from pdecm.common.frozen import read_only
from pdecm.compiler.ir.entries import is_named
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.graph import Factor, Origin
from pdecm.compiler.ir.model import Parfactor, Prob
from pdecm.compiler.ir.terms import Apply, Atom, Cases, Const, Lookup, Named, TableTerm, Term, Variable
from pdecm.compiler.ir.walk import subterms
from pdecm.compiler.lifting.existence import mentions
from pdecm.compiler.lowering.tabulation import RowBatch

Weight = Prob | Parfactor
_Member = tuple[Weight, tuple[int, ...], Floats]

_STACKED_CELLS = limits.DECIMAL_CELLS // 2  # so that each keeps its origin, even with both values of a `bool`
_COMPUTED_CELLS = 4096  # of an expression. A larger one may never need its table, or have a better form


class PlainTable(Struct, frozen=True, eq=False):
    """`values` has an axis for each of `nodes`. A `prob`'s child is the last, with length 1 if it is a `bool`."""

    nodes: tuple[int, ...]
    values: Floats

    def __post_init__(self) -> None:
        read_only(self.values)


class Stack(Struct, frozen=True, eq=False):
    """Statements of one kind and shape, one in each row of a batch. `values` is [*shape, row], as a term's would be."""

    statements: list[Weight]
    batch: RowBatch
    values: Floats

    def split(self, factor: Factor) -> Iterator[Factor]:
        """Each statement's own factor, from that of all."""
        kind = factor.kind
        ranks = factor.ranks[:1]
        whole = factor.origin
        for row, statement in enumerate(self.statements):
            own = slice(row, row + 1)
            table = factor.table[own]
            seen = None if whole is None or whole.seen is None else whole.seen[own]
            origin = whole and Origin(whole.form, whole.values[own], table, seen, whole.powers)
            yield Factor(kind, table, factor.nodes[own], ranks, statement.span, origin)


def plain_table(statement: Weight, single_nodes: Mapping[Variable, int]) -> PlainTable | None:
    """None unless it reads only these variables. Its values are NaN where they are undefined."""
    if statement.logvars or statement.where is not None:
        return None
    term = statement.value
    child = statement.child if isinstance(statement, Prob) else None
    if child is not None and child.variable not in single_nodes:
        return None
    found = _stored(term, child) or _listed(term, child) or _computed(term, child)
    if found is None:
        return None
    variables, values = found
    nodes = [single_nodes.get(variable, -1) for variable in variables]
    if child is not None:
        nodes.append(single_nodes[child.variable])
    return None if -1 in nodes or len(set(nodes)) < len(nodes) else PlainTable(tuple(nodes), values)


def stacks(tables: Mapping[Weight, PlainTable], known: Ints, sizes: Ints) -> Iterator[Stack]:
    """With the evidence applied, but for that on a child. A stack's children are all observed, or none."""
    values_of = {node: int(known[node]) for node in np.flatnonzero(known >= 0).tolist()}
    alike: dict[Hashable, list[_Member]] = {}
    for statement, table in tables.items():
        nodes = table.nodes
        values = table.values
        parents = nodes[:-1] if isinstance(statement, Prob) else nodes
        if not values_of.keys().isdisjoint(parents):
            values = values[(*[values_of.get(node, slice(None)) for node in parents], ...)]
            nodes = (*[node for node in parents if node not in values_of], *nodes[len(parents) :])
        if isinstance(statement, Prob):
            kind: Hashable = statement.child.variable.range.kind == "truth", nodes[-1] in values_of
        else:
            kind = statement.power
        alike.setdefault((kind, values.shape), []).append((statement, nodes, values))
    for members in alike.values():
        step = max(_STACKED_CELLS // members[0][2].size, 1)
        for start in range(0, len(members), step):
            yield _stacked(members[start : start + step], sizes)


def _stacked(members: Sequence[_Member], sizes: Ints) -> Stack:
    statements, scopes, tables = zip(*members, strict=True)
    first = statements[0]
    nodes = np.array(scopes, np.int64)
    shape = tuple(sizes[nodes[0]].tolist())
    ranks = np.zeros((*nodes.shape, 0), np.int64)
    batch = RowBatch(np.arange(len(nodes)), Scope(), shape, nodes, ranks, isinstance(first, Prob), first.span)
    return Stack(list(statements), batch, np.array(tables, np.float64).transpose(*range(1, len(shape) + 1), 0))


def _stored(term: Term, child: Atom | None) -> tuple[list[Variable], Floats] | None:
    """The variables but the child, and the numbers, of a table that is an array already, as an imported one is."""
    if not isinstance(term, Lookup) or term.facts.keys is not None:
        return None
    variables = _variables(term.args, term.facts.domains)
    if len(variables) < len(term.args):
        return None
    shape = [among.size for among in term.facts.domains]
    if child and child.variable.range.kind == "truth":
        shape.append(1)
    elif child and variables.pop() is not child.variable:
        return None
    return variables, term.facts.values.reshape(shape)


def _variables(args: Sequence[Term], ranges: Sequence[Constants]) -> list[Variable]:
    """Of those arguments that run through their axis in order."""
    pairs = zip(args, ranges, strict=True)
    return [arg.variable for arg, among in pairs if isinstance(arg, Atom) and arg.variable.range is among]


def _listed(term: Term, child: Atom | None) -> tuple[list[Variable], Floats] | None:
    """The same for a table whose entries are numbers, or lists of them."""
    if (entry := _entry(term, child)) is not None:
        return [], np.array(entry)
    if not isinstance(term, TableTerm):
        return None
    variables = _variables(term.args, term.ranges)
    entries = [_entry(each, child) for each in term.entries]
    if len(variables) < len(term.args) or None in entries:
        return None
    if term.choice.size * (child.variable.range.size if child else 1) > _STACKED_CELLS:
        return None
    return variables, np.asarray(np.array(entries)[term.choice])


def _entry(term: Term, child: Atom | None) -> float | list[float] | None:
    if isinstance(term, Const):
        if child is None:
            return term.value
        return [term.value] if child.variable.range.kind == "truth" else None
    if isinstance(term, TableTerm) and term.args == (child,) and term.choice.tolist() == [*range(len(term.entries))]:
        numbers = [each.value for each in term.entries if isinstance(each, Const)]
        return numbers if len(numbers) == len(term.entries) else None
    return None


def _computed(term: Term, child: Atom | None) -> tuple[list[Variable], Floats] | None:
    """The same for a small expression."""
    is_taken_apart = child is None and isinstance(term, Apply) and term.op in ("exp", "prod")
    if is_taken_apart or not all(map(_is_plain, subterms(term))):
        return None
    used = [(mention.variable, live) for mention, live in mentions(term, Scope()) if isinstance(mention, Atom)]
    own = [child.variable] if child else []
    variables = [variable for variable in dict.fromkeys(variable for variable, _ in used) if variable not in own]
    axes = variables + own
    shape = [variable.range.size for variable in axes]
    if math.prod(shape) > _COMPUTED_CELLS or len(shape) > limits.TABLE_ARGUMENTS or not all(live for _, live in used):
        return None
    if child and child.variable.range.kind == "truth":
        shape[-1] = 1
    inputs = {each: each.range.values().reshape(-1, *[1] * (len(axes) - axis)) for axis, each in enumerate(axes)}
    values = np.empty((*shape, 1))

    def resolve(atom: Term) -> Floats:
        assert isinstance(atom, Atom)
        return inputs[atom.variable]

    values[...] = compute(term, Scope({}, resolve))
    return variables, values[..., 0]


def _is_plain(part: Term) -> bool:
    """Whether it exists for certain, and needs nothing but the values of its atoms."""
    if isinstance(part, Atom | Named):
        return not part.args
    return isinstance(part, Const | Cases | TableTerm) or (type(part) is Apply and not is_named(part))
