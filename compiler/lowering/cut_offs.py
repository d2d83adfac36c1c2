"""Where a sum is cut off: at the end of its window that is nearer to its least value, or to its most.

All statements that read one total must share its nodes, or inference would meet two totals of the same terms. So its
window holds those of all of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.evaluate import compute
from pdecm.compiler.ir.model import Model, Query
from pdecm.compiler.ir.pieces import log_pieces, pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.supports import CutSum
from pdecm.compiler.ir.terms import Aggregate, Term
from pdecm.compiler.ir.thresholds import EVERY_VALUE, Thresholds, Window, key_of
from pdecm.compiler.ir.walk import has_total
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.rewriting.fusing import fused
from pdecm.compiler.rewriting.total_utility import total_utility

_FEW_TERMS = 64  # that reach a threshold which is always worth cutting at
_WORTHWHILE = 8  # times fewer values, for any other
_ROUNDING = 1e-9  # of a sum
_LAST_DIGITS = 1e-15  # of the numbers whose difference is the distance to a threshold


class CutOffs:
    def __init__(self, model: Model, grounder: Grounder) -> None:
        self._model = model
        self._grounder = grounder
        self._last: tuple[Sequence[Term], Thresholds] | None = None

    def thresholds(self, readers: Sequence[Term]) -> Thresholds:
        """Of terms that are tabulated together."""
        if self._last is None or self._last[0] is not readers:
            self._last = readers, Thresholds(readers, self._constant)
        return self._last[1]

    def window(self, total: Aggregate, readers: Sequence[Term]) -> Window:
        if total.function in ("any", "all"):
            return EVERY_VALUE
        own = self.thresholds(readers).windows.get(key := key_of(total), EVERY_VALUE)
        return own if own == EVERY_VALUE else own | self._stated.get(key, own)

    def wider_readers(self, queries: Iterable[Query]) -> tuple[Term, ...]:
        """The terms of these queries, if they tell apart values of a total that the model's statements do not."""
        asked = [term for each in queries for term in self._asked(each)]
        if not asked or not self._stated:
            return ()
        own = Thresholds(asked, self._constant).windows
        is_wider = any((known := self._stated.get(key)) and known | window != known for key, window in own.items())
        return tuple(asked) if is_wider else ()

    @cached_property
    def _stated(self) -> dict[Hashable, Window]:
        model = self._model
        terms = [prob.value for prob in model.probs] + [require.condition for require in model.requires]
        terms += [
            piece.term for each in model.parfactors if has_total(each.value) for piece, _ in log_pieces(each.value)
        ]
        terms += [piece.term for each in model.utilities if has_total(each.value) for piece in pieces(each.value)]
        readers = [fused([term])[0] for term in terms if has_total(term)]
        return Thresholds([*readers, *model.readers], self._constant).windows

    def _asked(self, query: Query) -> Iterator[Term]:
        terms = [target.term for target in query.targets] or [total_utility(self._model, query.span)]
        if any(map(has_total, terms)):
            yield from fused(terms)

    def _constant(self, term: Term) -> float:
        return float(compute(term, self._grounder.scope(Rows({}, np.ones(1)))).item())


def cut_sum(
    window: Window, least: Floats, most: Floats, divisors: Floats, widest: float, may_descend: bool
) -> tuple[CutSum, bool] | None:
    """How to add up the terms, and whether they count down from their most; None if it would not pay.

    `least` and `most` bound each instance's sum, and no term varies by more than `widest`.
    """
    reach = most - least
    options = []
    for descends, start, end in ((False, least, window.high), (True, most, window.low)):
        distance = np.clip((end * divisors - start) * (-1 if descends else 1), 0, reach)
        edge = float((distance * (1 + _ROUNDING) + np.abs(start) * _LAST_DIGITS).max())
        options.append((edge if may_descend or not descends or edge < _FEW_TERMS else np.inf, descends))
    edge, descends = min(options)
    longest = float(reach.max())
    if edge + widest < longest < np.inf and edge <= max(_FEW_TERMS * widest, longest / _WORTHWHILE):
        return CutSum(edge), descends
    return None
