"""A term's mean over the draws, as a function of all else that it reads."""

import math
from collections.abc import Callable
from copy import copy
from functools import reduce
from typing import Self

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, row_ids
from pdecm.common.constants import Constants
from pdecm.compiler.interface import with_values
from pdecm.compiler.ir.evaluate import Scope, compute, constant
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.statements import rewritten
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
    Const,
    Named,
    Slot,
    Supplied,
    TableTerm,
    Term,
    Variable,
)
from pdecm.compiler.ir.walk import children, rebuild, slots, subterms, transformed, varies_by_draw
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import BATCHES
from pdecm.runtime.terms.hash_index import HashIndex, mixed

_CACHED_CELLS = 50_000  # that are computed at once
_MOST_CELLS = 60_000_000  # distinct inputs times draws; past it, each batch gives only its first draws
_FEWEST_DRAWS = 10  # of a batch
_INPUT = Variable("input", "prv", (), Constants("integer", 1), None, (), Span(0, 0, 0, 0))  # its argument says which


def can_average(term: Term) -> bool:
    """A total that is not a sum has too many inputs."""
    return not any(
        isinstance(part, Aggregate) and varies_by_draw(part) for body in bodies(term) for part in subterms(body)
    )


def bodies(term: Term) -> list[Term]:
    """The smallest parts whose means give the term's."""
    found: list[Term] = []

    def noted(body: Term) -> Term:
        found.append(body)
        return body

    _pushed(term, noted)
    return found


def mean_over_draws(term: Term, draws: Batched) -> Term:
    def mean(body: Term) -> Term:
        inputs: list[Term] = []
        closed = _closed(body, inputs, lambda part: part)
        return Supplied("supplied", tuple(inputs), next(slots(body)).span, DrawAverage(closed, draws))

    return _pushed(term, mean)


def with_averages(model: Model, change: Callable[["DrawAverage"], "DrawAverage"]) -> Model:
    def changed(term: Term) -> Term:
        if isinstance(term, Supplied) and isinstance(term.function, DrawAverage):
            return replace(term, function=change(term.function))
        return term

    return rewritten(model, lambda term: transformed(term, changed))


def fewest_draws(model: Model) -> float:
    """That any of its averages has taken so far."""
    counts = [math.inf]

    def noted(average: DrawAverage) -> DrawAverage:
        counts.append(average.draws)
        return average

    with_averages(model, noted)
    return min(counts)


def _pushed(term: Term, mean: Callable[[Term], Term]) -> Term:
    """The mean goes inside sums, and past the factors and conditions that read no param."""
    if not varies_by_draw(term):
        return term
    parts = children(term)
    match term:
        case Apply(op="*") if (uncertain := tuple(filter(varies_by_draw, parts))) != parts:
            product = uncertain[0] if len(uncertain) == 1 else replace(term, operands=uncertain)
            return replace(
                term, operands=(*(part for part in parts if not varies_by_draw(part)), _pushed(product, mean))
            )
        case Apply(op="+" | "-" | "neg") | Aggregate(function="sum"):
            fixed: tuple[Term, ...] = ()
        case Apply(op="/"):
            fixed = parts[1:]
        case Cases():
            fixed = term.conditions
        case TableTerm() | Named(range=None):
            fixed = term.args
        case _:
            return mean(term)
    return mean(term) if any(map(varies_by_draw, fixed)) else rebuild(term, [_pushed(part, mean) for part in parts])


def _closed(term: Term, inputs: list[Term], guarded: Callable[[Term], Term]) -> Term:
    """With a stand-in for each part that reads no param, which joins the `inputs`.

    `guarded` puts an input back into its branches, so that it need exist only where it did before.
    """
    if isinstance(term, Const):
        return term
    if not varies_by_draw(term):
        inputs.append(guarded(term))
        return Atom(_INPUT, (Const(len(inputs) - 1),), _INPUT.span)
    if isinstance(term, Slot):
        pairs = zip(term.args, term.parameter.domains, strict=True)
        named = (Named(term.parameter.name, (domain,), (arg,), arg, None, term.span) for arg, domain in pairs)
        return replace(term, args=tuple(_closed(arg, inputs, guarded) for arg in named))
    if isinstance(term, Cases) and not any(map(varies_by_draw, term.conditions)):
        conditions = [
            _closed(each, inputs, _in_branch(term, at, at, guarded)) for at, each in enumerate(term.conditions)
        ]
        branches = [
            _closed(each, inputs, _in_branch(term, at, at + 1, guarded)) for at, each in enumerate(term.branches)
        ]
        return rebuild(term, conditions + branches)
    return rebuild(term, [_closed(child, inputs, guarded) for child in children(term)])


def _in_branch(cases: Cases, branch: int, tested: int, guarded: Callable[[Term], Term]) -> Callable[[Term], Term]:
    conditions = cases.conditions[:tested]

    def inside(part: Term) -> Term:
        branches = tuple(part if at == branch else Const(0.0) for at in range(len(conditions) + 1))
        return guarded(Cases(conditions, branches, cases.span) if conditions else part)

    return inside


class DrawAverage:
    """Equal inputs are averaged once, and remembered. It keeps each batch's mean, for standard errors."""

    def __init__(self, body: Term, draws: Batched) -> None:
        [self._body] = with_values([body], draws.values)
        self._memory = _Memory(draws)
        self._batch: int | None = None

    @property
    def draws(self) -> int:
        return sum(len(batch[: self._memory.most or None]) for batch in self._memory.batches)

    def over(self, draws: Batched) -> "DrawAverage":
        return DrawAverage(self._body, draws)

    def in_batch(self, batch: int) -> Self:
        other = copy(self)
        other._batch = batch
        return other

    def __call__(self, inputs: list[Floats]) -> Floats:
        shape = np.broadcast_shapes(*(each.shape for each in inputs))
        columns = [np.broadcast_to(each + 0.0, shape).ravel() for each in inputs]
        hashes = reduce(
            lambda so_far, column: mixed(so_far ^ column.view(np.uint64)), columns, np.zeros(shape, np.uint64).ravel()
        )
        memory = self._memory
        places = memory.index.find(hashes)
        if len(fresh := np.flatnonzero(places < 0)):
            same, firsts = row_ids([hashes[fresh].view(np.int64)], len(fresh))
            known = memory.means.shape[1]
            places[fresh] = known + same
            memory.index.add(hashes[fresh[firsts]], known + np.arange(len(firsts)))
            means = self._means([column[fresh[firsts]] for column in columns], len(firsts))
            memory.means = np.concatenate([memory.means, means], axis=1)
        row = memory.shares @ memory.means if self._batch is None else memory.means[self._batch]
        return np.asarray(row[places].reshape(shape))

    def _means(self, columns: list[Floats], count: int) -> Floats:
        """[batch, input]."""
        memory = self._memory
        memory.most = memory.most or max(_FEWEST_DRAWS, _MOST_CELLS // BATCHES // count)
        found = np.empty((len(memory.batches), count))
        for number, batch in enumerate(memory.batches):
            chosen = batch[: memory.most]
            weights = memory.weights[chosen] / memory.weights[chosen].sum()
            step = max(1, _CACHED_CELLS // len(chosen))
            for start in range(0, count, step):
                block = [column[start : start + step] for column in columns]
                values = compute(self._body, Scope({}, _reading(block, chosen[:, None].astype(np.float64))))
                found[number, start : start + step] = weights @ np.broadcast_to(values, (len(chosen), values.shape[-1]))
        return found


class _Memory:
    """What the averages over all draws and over one batch share."""

    def __init__(self, draws: Batched) -> None:
        self.weights = draws.weights
        self.batches = draws.batches()
        self.shares = np.array([draws.weights[batch].sum() for batch in self.batches])
        self.index = HashIndex()
        self.means = np.zeros((len(self.batches), 0))
        self.most = 0 if draws.is_random else len(draws.weights)  # of a batch's draws that are used


def _reading(inputs: list[Floats], draws: Floats) -> Callable[[Term], Floats]:
    def resolve(atom: Term) -> Floats:
        assert isinstance(atom, Atom)
        return inputs[int(constant(atom.args[0]))] if atom.args else draws

    return resolve
