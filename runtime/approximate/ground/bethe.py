"""Belief propagation for many weightings of one graph at once, and the Bethe approximation to the ln Z of each.

It is exact on a tree. Yedidia, Freeman and Weiss (2005), "Constructing free-energy approximations and generalized
belief propagation algorithms". A strongly coupled field has several fixed points, and one of them alone would misjudge
ln Z by far. So messages also start from each extreme, and the fixed points that differ are mixed by their Z.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask, distinct, expand, spans
from pdecm.runtime.approximate.ground import bethe_kernels, binary_pairs
from pdecm.runtime.approximate.ground.bethe_graph import Wiring
from pdecm.runtime.approximate.ground.bethe_kernels import LANES
from pdecm.runtime.planner.budget import budget_in_force

TOLERANCE = 5e-3  # of messages. The error of ln Z is of the second order in that.
_SWEEPS = 12  # for each factor of e in the tolerance
_RESTLESS = 0.02  # the change in some chance, over one sweep, of a lane that has not come to rest
_UNDAMPED = 40  # sweeps, after which messages may be going round in circles
_MOST_EXTREMES = 4
_LEAN = 8.0  # how many times a first message favours its start's value
_REPELS = 0.9  # the odds ratio of a pair, below which it counts as repelling
_APART = 0.1  # the difference in some chance at which two fixed points are two


class _FixedPoint:
    """One start's messages, in every lane."""

    def __init__(self, wiring: Wiring, weights: Floats, clamps: Ints, lean: float | Floats | None) -> None:
        """`lean` runs from 0, for each node's first value, to 1 for its last; or it has that for each node.

        With none, messages start even.
        """
        self._net = net = wiring.net
        self._weights = weights
        members, values = wiring.message_rows
        sizes = wiring.message_sizes[members]
        tilt = 1.0 if lean is None else _LEAN
        leans = lean[net.members[members, 0]] if isinstance(lean, np.ndarray) else lean or 0
        first = np.where(values == np.round(leans * (sizes - 1)), tilt, 1) / (tilt + sizes - 1)
        self._messages = np.repeat(first[:, None], LANES, axis=1)
        widest = wiring.message_sizes.max(initial=0) * net.factors[:, 1].max(initial=0)
        self._scratch = np.empty((2 * widest + 5, LANES))
        self.beliefs = np.ones((net.starts[-1], LANES))
        self._arrays = net, weights, self.beliefs, self._messages
        self._flat = net.pairs, weights.ravel(), self.beliefs.ravel(), self._messages.ravel()
        bethe_kernels.gather(*self._arrays, clamps, self._scratch, np.ones((2, LANES)))

    def clamp(self, nodes: Ints, values: Ints) -> None:
        starts = self._net.starts
        self.beliefs[spans(starts[nodes], starts[nodes + 1] - starts[nodes])[1]] = 0
        self.beliefs[starts[nodes] + values] = 1

    def sweeps(self, is_moved: Mask, tolerance: float) -> Iterator[bool]:
        """Spread the news of these nodes. After each sweep it yields whether all has come to rest."""
        self.is_restless = np.zeros(LANES, bool)
        most = round(-_SWEEPS * math.log(tolerance))
        for number in range(most):
            budget_in_force().check()
            before = self.beliefs.copy() if number == most - 1 else None
            was_moved, is_moved = is_moved, np.zeros(len(is_moved), bool)
            manner = number % 2 == 1, tolerance, 0.0 if number < _UNDAMPED else 0.5
            if len(self._net.pairs):
                binary_pairs.sweep(*self._flat, was_moved, is_moved, self._scratch.ravel(), *manner)
            if len(self._net.factors):
                bethe_kernels.sweep(*self._arrays, was_moved, is_moved, self._scratch, *manner)
            if before is not None:
                bethe_kernels.mark_apart(self.beliefs, before, _RESTLESS, self.is_restless)
            yield not is_moved.any()

    def differs(self, others: list["_FixedPoint"]) -> Mask:
        """For each lane, whether it is apart from all of them."""
        are_apart = np.zeros((len(others), LANES), bool)
        for other, is_apart in zip(others, are_apart, strict=True):
            bethe_kernels.mark_apart(self.beliefs, other.beliefs, _APART, is_apart)
        return np.asarray(are_apart.all(axis=0))

    def log_z(self, clamps: Ints) -> Floats:
        z = np.repeat([[0.0], [1.0]], LANES, axis=1)
        bethe_kernels.gather(*self._arrays, clamps, self._scratch, z)
        self._weigh(z, np.zeros((0, LANES)))
        return np.asarray(z[0] + np.log(z[1]))

    def expected(self) -> Floats:
        """[row of weights, lane]: how often each counts."""
        expected = np.zeros(self._weights.shape)
        self._weigh(np.ones((2, LANES)), expected)
        priors = self._net.priors
        nodes, values = expand(np.diff(self._net.starts))
        rows = np.flatnonzero(priors[nodes] >= 0)
        np.add.at(expected, priors[nodes[rows]] + values[rows], self.beliefs[rows])
        return expected

    def correlations(self) -> Floats:
        """[pair of binary nodes, lane]"""
        found = np.empty((len(self._net.pairs), LANES))
        binary_pairs.correlate(*self._flat, found.ravel())
        return found

    def _weigh(self, z: Floats, expected: Floats) -> None:
        if len(self._net.pairs):
            binary_pairs.weigh(*self._flat, self._scratch.ravel(), z, expected.ravel())
        if len(self._net.factors):
            bethe_kernels.weigh_factors(*self._arrays, self._scratch, z, expected)


def _repels(wiring: Wiring, weights: Floats) -> bool:
    """Whether some pair of binary nodes would rather differ, in some lane."""
    first = distinct(wiring.net.pairs[:, 4].astype(np.int64))
    return bool(np.any(weights[first] * weights[first + 3] < _REPELS * weights[first + 1] * weights[first + 2]))


class Lanes:
    """Up to `LANES` weightings [weighting, place] of one graph, under the same observations.

    `log_z` is NaN for a weighting that has a NaN. It leaves out the factors on no node.
    """

    def __init__(
        self, wiring: Wiring, logs: Floats, nodes: Ints = NO_INTS, values: Ints = NO_INTS, tolerance: float = TOLERANCE
    ) -> None:
        self._wiring = wiring
        self._count, self._places = logs.shape
        self._tolerance = tolerance
        self._is_valid = np.asarray((logs < np.inf).all(axis=1))
        filled = np.where(self._is_valid[:, None], logs, 0.0)[np.arange(LANES) % len(logs)]
        weights, self._scales = wiring.weights(filled)
        self._clamps = np.full(len(wiring.net.priors), -1)
        self._clamps[nodes] = values
        extremes = min(int(wiring.message_sizes.max(initial=1)), _MOST_EXTREMES) if wiring.has_loops else 0
        leans: list[float | Floats | None] = [None, *np.linspace(0, 1, extremes).tolist()]
        if extremes and _repels(wiring, weights):  # then a fixed point may be a pattern, which no even start reaches
            leans.append(np.random.default_rng(0).random(len(self._clamps)))
        self.settled = True
        self.sweeps = 0  # so far, of all starts
        self._settle((_FixedPoint(wiring, weights, self._clamps, lean) for lean in leans), np.arange(len(self._clamps)))

    @property
    def has_phases(self) -> bool:
        """Whether some weighting has several fixed points, or reaches none. Its ln Z is then least sure."""
        return len(self._points) > 1 or not self.settled

    @property
    def tipped(self) -> Floats:
        """[weighting]: the share of its Z in fixed points that only an extreme start reaches."""
        return np.asarray(1 - self._shares[0, : self._count])

    @property
    def restless(self) -> Floats:
        """[weighting]: the share of its Z that rests on messages which were still on the move at the last sweep."""
        return np.asarray(sum(point.is_restless * share for point, share in self._mixture()))[: self._count]

    def observe(self, nodes: Ints, values: Ints) -> None:
        self._clamps[nodes] = values
        for point in self._points:
            point.clamp(nodes, values)
        self._settle(self._points, nodes)

    def marginals(self, nodes: Ints, width: int) -> Floats:
        """[weighting, place, value], padded with zeros."""
        starts = self._wiring.net.starts
        rows = starts[nodes, None] + np.arange(width)
        ends = starts[nodes + 1, None]
        mixed = sum(point.beliefs[np.minimum(rows, ends - 1)] * share for point, share in self._mixture())
        return np.moveaxis(np.where((rows < ends)[..., None], mixed, 0.0), -1, 0)[: self._count]

    def counts(self) -> Floats:
        """[weighting, place]: how often each place is expected to count, which is the derivative of ln Z by it."""
        expected = sum(point.expected() * share for point, share in self._mixture())
        return self._wiring.counts(np.asarray(expected), self._places)[: self._count]

    def correlations(self) -> Iterator[tuple[Floats, Floats]]:
        """For each fixed point: those [pair of binary nodes, lane], and its share of each lane's Z."""
        return ((point.correlations(), share) for point, share in self._mixture())

    def _mixture(self) -> Iterator[tuple[_FixedPoint, Floats]]:
        return zip(self._points, self._shares, strict=True)

    def _settle(self, points: Iterable[_FixedPoint], moved: Ints) -> None:
        """A start is dropped as soon as it has joined an earlier one in every lane."""
        is_moved = np.zeros(len(self._clamps), bool)
        is_moved[moved] = True
        kept: list[_FixedPoint] = []
        logs = []
        for point in points:
            for is_at_rest in point.sweeps(is_moved, self._tolerance):
                self.sweeps += 1
                is_new = point.differs(kept)
                if is_at_rest or not is_new.any():
                    break
            else:
                self.settled = False
            if is_new.any():
                kept.append(point)
                logs.append(np.where(is_new, point.log_z(self._clamps), -np.inf))
        self._points = kept
        total = np.logaddexp.reduce(logs)
        self._shares = np.exp(logs - total.clip(min=-1e300))
        self.log_z: Floats = np.where(self._is_valid, (total + self._scales)[: self._count], np.nan)
