"""Terms to tables over nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, split_rows
from pdecm.common.frozen import read_only
from pdecm.compiler.ir.evaluate import Scope, compute, fault, first_cell
from pdecm.compiler.ir.graph import DERIVED
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.slots import scope_of, ways, widen
from pdecm.compiler.ir.terms import Aggregate, Atom, Term
from pdecm.compiler.ir.walk import is_static, measures, reads_logvars, shape, subterms
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.existence import mentions
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.compiler.lowering.exclusive_cases import ExclusiveParts, shared_parts
from pdecm.compiler.lowering.occurrence import Occurrence
from pdecm.compiler.lowering.variables import Variables
from pdecm.grammar.diagnostics import LimitError, Span

_MOST_AXES = 40  # numpy's own limit is not far above


class Input(Struct, frozen=True, eq=False):
    """What an atom or an aggregate is in each row: a node, or a known value where `nodes` is -1."""

    nodes: Ints
    ranks: Ints
    kinds: Ints  # rows of one kind have the same list of values
    values: Callable[[Ints], Floats]  # for rows of one kind, [value, row]; a single value where it is known


class RowBatch(Struct, frozen=True, eq=False):
    """Rows whose tables have one shape. Terms evaluate in `scope` to arrays that broadcast to [*shape, row]."""

    rows: Ints
    scope: Scope
    shape: tuple[int, ...]
    nodes: Ints
    ranks: Ints
    has_child: bool
    span: Span

    def table(self, values: Floats) -> Floats:
        """Such an array as a factor's table."""
        values = np.atleast_1d(values)
        return spread_to(values, (*self.shape, values.shape[-1])).transpose(-1, *range(len(self.shape)))


class _Layout(Struct, frozen=True, eq=False):
    """The inputs of some terms, and the aggregates that are computed from inputs."""

    inputs: list[Input]
    users: list[list[Term]]  # of each input
    choices: list[tuple[Aggregate, ExclusiveParts]]


class Tabulator:
    def __init__(
        self,
        variables: Variables,
        known: Ints,
        total: Callable[[Aggregate, Rows, Sequence[Term]], Input],
        occurrence: Occurrence,
        account: MemoryAccount,
    ) -> None:
        self.variables = variables
        self.known = known
        self._total = total
        self._account = account
        self._occurrence = occurrence

    def batches(self, terms: Sequence[Term], rows: Rows, span: Span, child: Atom | None = None) -> Iterable[RowBatch]:
        """The tables of these terms together. A `child` takes the last axis, observed or not."""
        if not len(rows):
            return ()
        if measure := next((each for term in terms for each in measures(term)), None):
            raise LimitError.at(measure.span, f"`{measure.function}` is one number for all worlds, and has no table")
        if any(map(_is_choice, (part for term in terms for part in subterms(term)))):
            with suppress(LimitError):  # an aggregate may have fewer values than the variables that it reads
                return list(self._batches(self._layout(terms, rows, child, True, span), terms, rows, span, child))
        return self._batches(self._layout(terms, rows, child, False, span), terms, rows, span, child)

    def evaluate(self, term: Term, batch: RowBatch) -> Floats:
        """The term's values, with 0 where it is undefined in a cell that cannot occur."""
        values = compute(term, batch.scope)
        if not (undefined := np.isnan(values)).any():
            return values
        if (occurring := self.occurring(undefined, batch)).any():
            raise fault(term, batch.scope, first_cell(occurring))
        return np.where(undefined, 0.0, values)

    def occurring(self, cells: Mask, batch: RowBatch) -> Mask:
        """Some of these cells that a world reaches, if any does."""
        if not cells.any() or not (self.variables.nodes.kinds[batch.nodes] == DERIVED).any():
            return cells
        cells = cells.reshape((1,) * (len(batch.shape) + 1 - cells.ndim) + cells.shape)
        parents = len(batch.shape) - batch.has_child
        axes = [axis for axis in range(parents) if cells.shape[axis] > 1]
        others = tuple(axis for axis in range(len(batch.shape)) if axis not in axes)
        table = np.moveaxis(np.asarray(cells.any(others)), -1, 0)
        table = np.broadcast_to(table, (len(batch.rows), *table.shape[1:]))
        rows = np.flatnonzero(table.any(tuple(range(1, table.ndim))))
        found = np.zeros(table.shape, bool)
        nodes = batch.nodes[rows][:, axes]
        ranks = batch.ranks[rows][:, axes]
        found[rows] = self._occurrence.some_of(table[rows], nodes, ranks, batch.span)
        return np.asarray(cells & np.expand_dims(np.moveaxis(found, 0, -1), others))

    def _batches(
        self, layout: _Layout, terms: Sequence[Term], rows: Rows, span: Span, child: Atom | None
    ) -> Iterator[RowBatch]:
        inputs = layout.inputs
        width = max((each.ranks.shape[1] for each in inputs), default=0)
        ranks = [widen(each.ranks, width) for each in inputs]
        twins = [self._first_equal(inputs, ranks, number) for number in range(len(inputs))]
        cells = 0
        computed = 0
        for chosen in split_rows([*twins, *(each.kinds for each in inputs)], len(rows)):
            owners = [int(twin[chosen[0]]) for twin in twins]
            axes = sorted({owner for owner in owners if owner >= 0})
            values = [each.values(chosen) for each in inputs]
            sizes = tuple(len(values[axis]) for axis in axes)
            varying = _cells_to_compute(terms, sizes, len(chosen), values)
            # A transition matrix, or one for each value of an action, is held once, however many periods read it.
            is_matrix = child is not None and len(axes) in (2, 3)
            spread_cells = math.prod(sizes) * len(chosen)
            cells += max(varying, spread_cells // (limits.SHARED_MATRICES if is_matrix else 1)) * len(terms)
            _check(cells, len(axes), span)
            computed += varying * len(terms)
            working = computed * memory.CELL_BYTES + memory.operand_bytes(varying, *terms)
            self._account.require(working + len(rows) * len(inputs) * memory.INPUT_BYTES, span)
            known = {}
            for owner, value, users in zip(owners, values, layout.users, strict=True):
                spread = value.reshape(*(len(value) if axis == owner else 1 for axis in axes), value.shape[-1])
                known.update(dict.fromkeys(map(id, users), spread))
            nodes = np.empty((len(chosen), len(axes)), np.int64)
            slot_ranks = np.empty((len(chosen), len(axes), width), np.int64)
            for place, axis in enumerate(axes):
                nodes[:, place], slot_ranks[:, place] = inputs[axis].nodes[chosen], ranks[axis][chosen]
            scope = self._scope(rows if len(chosen) == len(rows) else rows.take(chosen), known, layout.choices)
            yield RowBatch(chosen, scope, sizes, nodes, slot_ranks, child is not None, span)

    def _scope(self, rows: Rows, known: dict[int, Floats], choices: list[tuple[Aggregate, ExclusiveParts]]) -> Scope:
        read = {}
        for aggregate, choice in choices:
            parts = {shape(part, {}): known[id(part)] for part in choice.parts}
            known[id(aggregate)] = choice.values(rows, parts)
            read[id(aggregate)] = choice, parts
        scope = self.variables.grounder.scope(rows, known)

        def inside(aggregate: Aggregate, row: int) -> Scope | None:
            if id(aggregate) in read:
                choice, parts = read[id(aggregate)]
                return choice.inside(rows, parts, row)
            return scope.inside(aggregate, row) if is_static(aggregate) else None

        return Scope(scope.positions, scope.resolve, inside)

    def repeats(self, counts: Floats, nodes: Ints, ranks: Ints) -> Floats | None:
        """How often each row's groundings repeat the same nodes, as a logvar that they lack varies. None for once."""
        if not ranks.shape[-1]:
            return counts if (counts != 1).any() else None
        table = self.variables.nodes
        scope = scope_of(widen(table.plates[nodes], ranks.shape[-1], -1), ranks)
        ratio = np.round(2 * counts / ways(scope, table.group_sizes)) / 2  # an unordered pair is half of two
        return ratio if (ratio != 1).any() else None

    def _uses(self, term: Term, rows: Rows) -> Iterator[tuple[Atom | Aggregate, Mask]]:
        for mention, live in mentions(term, self.variables.grounder.scope(rows)):
            if isinstance(mention, Atom) or (isinstance(mention, Aggregate) and not is_static(mention)):
                yield mention, live

    def _layout(
        self, terms: Sequence[Term], rows: Rows, child: Atom | None, opens_choices: bool, span: Span
    ) -> _Layout:
        found: dict[Hashable, tuple[Atom | Aggregate, Mask, list[Term]]] = {}
        choices: list[tuple[Aggregate, ExclusiveParts]] = []
        pending = [use for term in terms for use in self._uses(term, rows)]
        for mention, live in pending:
            if opens_choices and isinstance(mention, Aggregate) and _is_choice(mention):
                choice = ExclusiveParts(mention, self.variables.grounder, self._account)
                choices.insert(0, (mention, choice))  # those inside it come later, and are needed first
                pending += [(part, live & used) for part, used in choice.uses(rows)]
            else:
                first, needed, users = found.get(key := shape(mention, {}), (mention, live, []))
                found[key] = first, needed | live, [*users, mention]
        own = found.pop(shape(child, {}), (child, None, []))[2] if child is not None else []
        self._account.require(len(rows) * (memory.FIND_BYTES + len(found) * memory.INPUT_BYTES), span)
        inputs = [
            self._atom(term, rows, live) if isinstance(term, Atom) else self._aggregate(term, rows, live, terms)
            for term, live, _ in found.values()
        ]
        all_users = [users for _, _, users in found.values()]
        if child is not None:
            inputs.append(self._atom(child, rows, np.ones((), bool), apply_evidence=False))
            all_users.append(own)
        return _Layout(inputs, all_users, choices)

    def _atom(self, atom: Atom, rows: Rows, live: Mask, apply_evidence: bool = True) -> Input:
        variable = atom.variable
        positions = self.variables.arguments(atom, rows)
        nodes = self.variables.find(variable, positions, len(rows))
        known = np.zeros(len(rows), np.int64)
        if apply_evidence:
            known = np.append(self.known, 0)[np.where(live, nodes, -1)]
            nodes = np.where(known < 0, nodes, -1)

        def values(chosen: Ints) -> Floats:
            if nodes[chosen[0]] >= 0:
                _check(variable.range.size, 1, atom.span)
                return variable.range.values()[:, None]
            return variable.range.values(known[chosen])[None]

        ranks = self.variables.slots(variable.logvars, positions, len(rows))[1]
        return Input(nodes, ranks, np.zeros(len(rows), np.int8), values)

    def _aggregate(self, aggregate: Aggregate, rows: Rows, live: Mask, readers: Sequence[Term]) -> Input:
        if live.all():
            return self._total(aggregate, rows, readers)
        live = np.broadcast_to(live, len(rows))
        inner = self._total(aggregate, rows.take(live), readers)
        place = np.where(live, np.cumsum(live) - 1, -1)

        def values(chosen: Ints) -> Floats:
            return inner.values(place[chosen]) if live[chosen[0]] else np.zeros((1, 1))

        ranks = np.concatenate([inner.ranks, np.zeros((1, inner.ranks.shape[1]), np.int64)])
        return Input(np.append(inner.nodes, -1)[place], ranks[place], np.append(inner.kinds, -2)[place], values)

    @staticmethod
    def _first_equal(inputs: list[Input], ranks: list[Ints], number: int) -> Ints:
        """The first input that is the same ground variable as this one, or -1 if its value is known."""
        nodes = inputs[number].nodes
        owner = np.full(len(nodes), number)
        for earlier in reversed(range(number)):
            if (same := inputs[earlier].nodes == nodes).any():
                owner[same & (ranks[earlier] == ranks[number]).all(1)] = earlier
        return np.where(nodes < 0, -1, owner)


def spread_to(values: Floats, shape: tuple[int, ...]) -> Floats:
    """As `np.broadcast_to`, which is slow to find that it has nothing to do."""
    if values.shape != shape:
        return np.broadcast_to(values, shape)
    read_only(view := values.view())
    return view


def _cells_to_compute(terms: Sequence[Term], sizes: tuple[int, ...], rows: int, values: Sequence[Floats]) -> int:
    """One table serves all rows, unless a term reads a logvar, or a value that is known for each row."""
    is_shared = rows == 1 or not (any(each.shape[-1] > 1 for each in values) or any(map(reads_logvars, terms)))
    return math.prod(sizes) * (1 if is_shared else rows)


def _is_choice(term: Term) -> bool:
    """`any` and `all` have two values whatever they read, so they are better left as nodes."""
    return isinstance(term, Aggregate) and term.function not in ("any", "all") and bool(shared_parts(term))


def _check(cells: int, axes: int, span: Span) -> None:
    if cells > limits.FACTOR_CELLS or axes > _MOST_AXES:
        raise LimitError.at(
            span,
            f"the tables of this statement need {cells:.3g} cells or more; the limit is {limits.FACTOR_CELLS:,}",
            "let it depend on fewer PRVs at once, such as through a `count` or a PRV in between",
        )
