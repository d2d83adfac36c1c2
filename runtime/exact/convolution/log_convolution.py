"""The distribution of a sum of two independent parts, exact in its farthest tails."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Mask
from pdecm.runtime.exact.contraction import Reduce
from pdecm.runtime.exact.convolution.short_rows import ShortRows
from pdecm.runtime.exact.convolution.tilted_convolution import splits, windows
from pdecm.runtime.exact.tape import LazyTable, finite
from pdecm.runtime.planner.budget import budget_in_force

_WIDEST_WINDOW = 1_500  # past this length, windows and FFTs keep the work for each sum about level
_MOST_SHORT_PAIRS = 400_000
_MULTIPLY_GAIN = 30  # multiply-adds of `np.convolve` in the time that one cell takes in log space
_FREE_RIPPLE = 15  # up to which a sum is as quick as a smooth one
_MOST_RIPPLE = 600  # about the longest period at which that growth was measured
_RIPPLE_KEPT = 0.7  # from one sum to the next


class Convolution(LazyTable):
    """Along the last axis of two tables whose other axes broadcast. `size` leaves out sums that are impossible.

    Sums of multiples of 16 and of 17 ripple, with a period of 16 * 17. No tilt reaches the troughs, which are settled
    one by one, so the time grows with that `ripple`. Later sums inherit it, and smooth it little by little.
    """

    def __init__(self, left: LazyTable, right: LazyTable, size: int, reduce: Reduce, ripple: float = 0.0) -> None:
        super().__init__((*np.broadcast_shapes(left.shape[:-1], right.shape[:-1]), size), [left, right])
        shorter = min(left.shape[-1], right.shape[-1], _WIDEST_WINDOW)
        self.work = self.cells * (10 + shorter / _MULTIPLY_GAIN)
        self.reduce = reduce
        self.ripple = max(min(ripple, _MOST_RIPPLE), _RIPPLE_KEPT * self.ripple)
        # Past the widest window, FFTs take over.
        self.slowness = 0.4 * max(1.0, self.ripple / _FREE_RIPPLE) if shorter == _WIDEST_WINDOW else 2.5

    @property
    def scratch(self) -> float:
        return 10 * self.cells + 2 * self.cells_read

    def forward(self) -> None:
        self.weight = np.full(self.shape, -np.inf)
        self.utility = np.zeros(self.shape) if self.has_utility else None
        done = np.zeros(self.shape[:-1], bool)
        if (short := self._short()) is not None:
            done = short.is_settled
            self.weight[done] = short.weights[done][:, : self.shape[-1]]
            for side, table in enumerate(self.inputs):
                if self.utility is not None and table.utility is not None:
                    self.utility[done] += short.mean(side, table.utility)[done][:, : self.shape[-1]]
        for row, rows in self._rows(~done):
            left, right = (table.weight[at] for table, at in zip(self.inputs, rows, strict=True))
            if self.reduce == "max":
                self.weight[row] = _best_sums(left, right)[: self.shape[-1]]
                continue
            for window in windows(left, right):
                before = self.weight[row][window.sums]
                self.weight[row][window.sums] = after = np.logaddexp(before, window.weights)
                if self.utility is not None:
                    utilities = [(side, table.utility) for side, table in enumerate(self.inputs)]
                    means = sum(window.mean(side, own[rows[side]]) for side, own in utilities if own is not None)
                    earlier = self.utility[row][window.sums]
                    self.utility[row][window.sums] = earlier + (means - earlier) * np.exp(window.weights - after)

    def backward(self, expected: Floats) -> None:
        counts = [np.zeros(table.shape) for table in self.inputs]
        pending = np.asarray(expected.any(-1))
        if (short := self._short()) is not None:
            for side, own in enumerate(counts):
                spread = tuple(axis for axis, length in enumerate(own.shape[:-1]) if length == 1)
                own += short.shares(side, expected * short.is_settled[..., None]).sum(spread, keepdims=True)
            pending &= ~short.is_settled
        for row, rows in self._rows(pending):
            left, right = (table.weight[at] for table, at in zip(self.inputs, rows, strict=True))
            wanted = np.zeros(len(left) + len(right) - 1)
            wanted[: self.shape[-1]] = expected[row]
            if self.reduce == "max":
                for total in np.flatnonzero(wanted):
                    budget_in_force().check()
                    places, terms = splits(left, right, int(total))
                    counts[0][rows[0]][places[terms.argmax()]] += wanted[total]
                    counts[1][rows[1]][total - places[terms.argmax()]] += wanted[total]
            else:
                for window in windows(left, right, wanted > 0):
                    own = wanted[window.sums] * np.exp(window.weights - self.weight[row][window.sums])
                    for side in (0, 1):
                        counts[side][rows[side]][window.parts[side]] += window.shares(side, own)
        for table, own in zip(self.inputs, counts, strict=True):
            if table.is_probed:
                table.receive(own)

    def _short(self) -> ShortRows | None:
        left, right = (table.weight for table in self.inputs)
        is_short = left.shape[-1] * right.shape[-1] <= _MOST_SHORT_PAIRS
        return ShortRows(left, right) if is_short and self.reduce == "sum" else None

    def _rows(self, chosen: Mask) -> Iterator[tuple[tuple[int, ...], list[tuple[int, ...]]]]:
        for row in map(tuple, np.argwhere(chosen).tolist()):
            budget_in_force().check()
            yield row, [tuple(min(i, n - 1) for i, n in zip(row, t.shape, strict=False)) for t in self.inputs]


def _best_sums(left: Floats, right: Floats) -> Floats:
    result = np.full(len(left) + len(right) - 1, -np.inf)
    slopes = [np.diff(side[:-1]) for side in (left, right)]
    rounding = 1e-9 + 1e-14 * max(float(np.abs(finite(side[:-1])).max(initial=0)) for side in (left, right))
    if min(len(left), len(right)) > 2 and all(
        np.isfinite(own).all() and (np.diff(own) <= rounding).all() for own in slopes
    ):
        # Concave sides, as those of independent individuals are: always take the better next step.
        from_left = np.append(0, np.cumsum(np.argsort(-np.concatenate(slopes), kind="stable") < len(slopes[0])))
        result[:-2] = left[from_left] + right[np.arange(len(from_left)) - from_left]
        for one, other in ((left, right), (right, left)):  # the last value may stand for all past a cut
            result[len(one) - 1 :] = np.maximum(result[len(one) - 1 :], one[-1] + other)
        return result
    short, long = sorted((left, right), key=lambda side: np.count_nonzero(side > -np.inf))
    for place in np.flatnonzero(short > -np.inf):
        budget_in_force().check()
        window = result[place : place + len(long)]
        np.maximum(window, long + short[place], out=window)
    return result
