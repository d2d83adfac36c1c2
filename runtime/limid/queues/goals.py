"""What a plan is judged by, as *figures*: each utility, and then how far each grounding of a `require` is overdrawn.

Only a `require` with a probability, `expected` or `cvar` has figures. A figure is the mean of an amount that each world
has. Where it is no plain mean, that is its influence function (Hampel 1974), which also gives the standard error.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, run_starts
from pdecm.common.sample_statistics import quantiles
from pdecm.compiler.interface import Lowering, checked_levels
from pdecm.compiler.ir.evaluate import compute
from pdecm.compiler.ir.model import Require
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Apply, Const, Measure, Term
from pdecm.compiler.ir.walk import conjuncts, has_measure, is_static, measures, rebuild, subterms
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.world_evaluation import Reader, Sample

_ROUNDING = 1e-11
_NUDGE = 1e-6  # of a measure, to find a slope


class Tangent(Struct, frozen=True, eq=False):
    """For each of an addend's measures, over its rows."""

    values: list[Floats]
    cuts: list[Floats]  # the quantile at which a tail begins
    slopes: list[Floats]


def is_estimated(require: Require) -> bool:
    """Whether it speaks of chances, and not of every world."""
    return has_measure(require.condition) or require.probability not in (None, Const(1))


class Addend:
    """Each of its rows adds to one figure."""

    def __init__(self, lowering: Lowering, term: Term, rows: Rows, figures: Ints) -> None:
        self.term = term
        self.rows = rows
        self.figures = figures
        self._measures = list({id(each): each for each in measures(term)}.values())
        self.is_measured = bool(self._measures)
        for part in subterms(term) if self.is_measured else ():
            if isinstance(part, Aggregate) and has_measure(part):
                message = f"under a queue, `expected` and `cvar` cannot stand inside this `{part.function}`"
                raise LimitError.at(part.span, message, "let a logvar stay free instead, for one limit each")
        self._known = {id(each): np.zeros(1) for each in self._measures}
        reader = Reader(lowering)
        self._read = reader.term(term, rows, self._known, compute) if self.is_measured else reader.term(term, rows)
        self._bodies = [reader.term(each.body, rows, run=compute) for each in self._measures]
        self._levels = [checked_levels(lowering.grounder, each, rows) for each in self._measures]

    def bodies(self, sample: Sample) -> list[Floats]:
        """[world, row] for each measure."""
        return [np.broadcast_to(np.nan_to_num(read(sample)), self._shape(sample)) for read in self._bodies]

    def tangent(self, bodies: list[Floats], weights: Floats, sample: Sample) -> Tangent:
        """`sample` has the plan's actions."""
        pairs = zip(bodies, self._levels, strict=True)
        cuts = [quantiles(losses, weights, levels[None])[0] for losses, levels in pairs]
        values = [weights @ each for each in self._influences(bodies, cuts)]
        here = self._at(values, sample)[0]
        slopes = []
        for number, value in enumerate(values):
            step = _NUDGE * np.where(value == 0, 1, np.abs(value))
            moved = self._at([*values[:number], value + step, *values[number + 1 :]], sample)[0]
            slopes.append(np.nan_to_num((moved - here) / step))
        return Tangent(values, cuts, slopes)

    def amounts(self, sample: Sample, tangent: Tangent | None = None, bodies: list[Floats] | None = None) -> Floats:
        """[world, row]. If the measures' `bodies` are given, the sample may be a single world."""
        if tangent is None:
            return np.broadcast_to(self._read(sample), self._shape(sample))
        found = self._at(tangent.values, sample)
        influences = self._influences(bodies or self.bodies(sample), tangent.cuts)
        for influence, value, slope in zip(influences, tangent.values, tangent.slopes, strict=True):
            found = found + slope * (influence - value)
        return found

    def add(self, amounts: Floats, figures: Floats) -> None:
        """To [world, figure], in place."""
        starts = run_starts(self.figures)
        figures[:, self.figures[starts]] += np.add.reduceat(amounts, starts, axis=1)

    def _influences(self, bodies: list[Floats], cuts: list[Floats]) -> Iterator[Floats]:
        for losses, cut, levels in zip(bodies, cuts, self._levels, strict=True):
            yield np.where(levels > 0, cut + np.maximum(losses - cut, 0) / (1 - levels), losses)

    def _at(self, values: list[Floats], sample: Sample) -> Floats:
        self._known.update(zip(map(id, self._measures), values, strict=True))
        return np.broadcast_to(self._read(sample), self._shape(sample))

    def _shape(self, sample: Sample) -> tuple[int, int]:
        return len(sample.values), len(self.rows)


class Goals:
    """A chance that is far from its limit hardly moves with one action. So where its condition is an inequality, the
    mean difference of the two sides is a figure too. That *guide* need not be met, but is fined in the chance's place.
    """

    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering
        model = lowering.model
        self.addends: list[Addend] = []
        self.utilities = self.count = len(model.utilities)
        self.requires: list[Require] = []  # this and the next three are for each figure after the utilities
        self.allowances: list[float] = []  # up to which it is met
        self.least_variances: list[float] = []  # a failure that was never drawn shows no spread
        self.guides: list[int] = []  # the place among them of the figure that is fined for it
        for number, utility in enumerate(model.utilities):
            rows = lowering.rows(utility, utility.value)
            self._add(utility.value, rows, np.full(len(rows), number))
        for require in filter(is_estimated, model.requires):
            rows = lowering.rows(require, require.condition, require.probability or Const(1))
            if require.probability is None or require.probability == Const(1):
                for part in conjuncts(require.condition):
                    if (excess := excess_of(part)) is None:
                        message = "under a queue, a `require` with `expected` or `cvar` must be an inequality"
                        raise LimitError.at(require.span, message, "use `<=` or `>=`, joined only by `and`")
                    is_strict = isinstance(part, Apply) and "=" not in part.op
                    self._require(require, excess, rows, -_ROUNDING if is_strict else _ROUNDING)
                continue
            chances = lowering.grounder.evaluate(require.probability, rows)
            failing = Apply("-", (require.probability, require.condition), require.span)
            guide = excess_of(require.condition)
            self._require(require, failing, rows, _ROUNDING, chances * (1 - chances), is_guided=guide is not None)
            if guide is not None:
                self._require(require, guide, rows, np.inf)

    def _require(
        self,
        require: Require,
        excess: Term,
        rows: Rows,
        allowance: float,
        variances: Floats | float = 0.0,
        is_guided: bool = False,
    ) -> None:
        figures = self.count + np.arange(len(rows))
        self._add(excess, rows, figures)
        self.count += len(rows)
        self.requires += [require] * len(rows)
        self.allowances += [allowance] * len(rows)
        self.least_variances += np.broadcast_to(variances, len(rows)).tolist()
        self.guides += (figures - self.utilities + is_guided * len(rows)).tolist()

    def _add(self, term: Term, rows: Rows, figures: Ints) -> None:
        for piece in pieces(term):
            spread, origin = self._lowering.spread(piece, rows)
            order = np.argsort(origin, kind="stable")
            spread, own = spread.take(order), figures[origin[order]]
            if (plain := _without_expected(piece.term)) is not piece.term:
                self._add(plain, spread, own)
            elif len(spread):
                self.addends.append(Addend(self._lowering, plain, spread, own))


def excess_of(condition: Term) -> Term | None:
    """By how much an inequality fails."""
    if isinstance(condition, Apply) and condition.op in ("<", "<=", ">", ">="):
        return Apply("-", condition.operands[:: 1 if "<" in condition.op else -1], condition.span)
    return None


def _without_expected(term: Term) -> Term:
    """A known multiple of `expected(e)` has the same mean as that multiple of `e`. Any other term stays as it is."""
    if isinstance(term, Measure) and term.function == "expected":
        return term.body
    if isinstance(term, Apply) and term.op in ("neg", "*", "/") and has_measure(term):
        varying = [place for place, operand in enumerate(term.operands) if not is_static(operand)]
        if varying == [0] or (term.op == "*" and len(varying) == 1):
            operands = list(term.operands)
            operands[varying[0]] = _without_expected(operands[varying[0]])
            if operands[varying[0]] is not term.operands[varying[0]]:
                return rebuild(term, operands)
    return term
