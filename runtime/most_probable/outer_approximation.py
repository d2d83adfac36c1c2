"""The most probable causes of positive findings, with the trials summed out, as a sequence of integer programmes.

A finding's ln chance is concave in the sum of its present causes' strengths, so tangents bound it, and each round adds
those at the last answer: Duran and Grossmann (1986), "An outer-approximation algorithm for a class of mixed-integer
nonlinear programs". A cause that alone is past the point of a tangent counts with the curve's own value, which is valid
since a concave function is subadditive, and is far tighter.
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.sparse import Sparse
from pdecm.runtime.exact.answers import PROVED_GAP
from pdecm.runtime.exact.two_layers.layers import TwoLayers
from pdecm.runtime.milp import highs, highs_hosting
from pdecm.runtime.planner.budget import Budget

_FIRST_POINTS = (0.0, 0.03, 0.1, 0.25, 0.5, 1.0, 1.7, 2.7, 4.0, 6.0)
_STRONGEST = 50.0  # a cause that fails once in e^50 times is sure, to all the digits of a float
_LOWEST = -1000.0  # below the logarithm of any float


class Diagnosis(Struct, frozen=True, eq=False):
    values: Ints  # of each cause
    log_weight: float
    bound: float


class OuterApproximation(Struct, frozen=True, eq=False):
    """Its columns are the causes of some finding, each present or not, and then the findings' ln chances."""

    constant: float
    values: Ints  # of each cause, where its column is 0
    columns: Ints  # the causes that have one
    priors: Floats  # [column, absent or present]
    strengths: Floats  # [finding, column]: -ln P(it fails to set that off)
    leaks: Floats  # each finding's chance with no cause present

    @staticmethod
    def of(layers: TwoLayers, wanted: Mask) -> OuterApproximation | None:
        """None unless the findings are noisy-ORs of `wanted` causes that have two values, one worse for all."""
        columns, places = np.unique(layers.sources, return_inverse=True)
        if not wanted[columns].all() or any(len(own) != 2 or own[0] > own[1] for own in layers.gates):
            return None
        if np.isfinite(layers.priors[columns, 2:]).any():
            return None
        both = np.zeros((len(layers.gates), len(columns), 2))
        with np.errstate(divide="ignore"):
            np.add.at(both, (layers.targets, places), -np.log1p(-layers.chances[:, :2, 1].clip(max=1)))
        both = both.clip(max=_STRONGEST)
        is_turned = np.asarray((both[..., 0] > both[..., 1]).any(0))
        both = np.where(is_turned[:, None], both[..., ::-1], both)
        if (both[..., 0] > both[..., 1]).any():
            return None
        priors = np.where(is_turned[:, None], layers.priors[columns, 1::-1], layers.priors[columns, :2])
        values = layers.priors.argmax(1)
        values[columns] = is_turned
        rest = np.where(wanted, layers.priors.max(1), np.logaddexp.reduce(layers.priors, axis=1))
        quiet, fired = np.array(layers.gates).T
        constant = layers.constant + float(fired.sum() + np.delete(rest, columns).sum())
        leaks = _chances(np.exp(quiet - fired), both[..., 0].sum(1))
        return OuterApproximation(constant, values, columns, priors, both[..., 1] - both[..., 0], leaks)

    def solve(self, budget: Budget) -> Diagnosis:
        """The best when the gap closes or the time is up. Its weight is 0 only if all are."""
        count, width = self.strengths.shape
        can_be = np.isfinite(self.priors)
        best = can_be[:, 1]
        weight = self._log_weight(best)
        if weight == -math.inf:
            return Diagnosis(self.values, weight, weight)
        priors = np.where(can_be, self.priors, 0)
        hidden = highs.DUAL_TOLERANCE * (width + count) + highs.PRUNING_TOLERANCE
        scale = 2.0 ** math.ceil(math.log2(10 * hidden / PROVED_GAP))
        gains = scale * np.append(priors[:, 1] - priors[:, 0], np.ones(count))
        ends = np.append(~can_be[:, 0], np.full(count, _LOWEST)), np.append(can_be[:, 1], np.zeros(count))
        rows = [self._tangents(np.full(count, point)) for point in _FIRST_POINTS]
        bound = self.constant + float(self.priors.max(1).sum())
        tried = set[bytes]()
        while bound - weight > PROVED_GAP and not budget.expired:
            uses, limits = map(np.concatenate, zip(*rows, strict=True))
            posed = highs.LinearProgramme(gains, *ends, Sparse.of_dense(uses), limits)
            whole = np.arange(len(gains)) < width
            claim = highs_hosting.mixed(
                posed, whole, None, scale * PROVED_GAP / 10, highs.Style(), budget, lambda news: None
            )
            if claim.x is None:
                break
            bound = min(bound, self.constant + float(priors[:, 0].sum()) + (claim.bound + hidden) / scale)
            present = claim.x[:width] > 0.5
            if (own := self._log_weight(present)) > weight:
                best, weight = present, own
            if present.tobytes() in tried:
                break
            tried.add(present.tobytes())
            rows.append(self._tangents(self.strengths @ present))
        values = self.values.copy()
        values[self.columns] ^= best
        return Diagnosis(values, weight, max(bound, weight))

    def _log_weight(self, present: Mask) -> float:
        with np.errstate(divide="ignore"):
            findings = np.log(_chances(self.leaks, self.strengths @ present)).sum()
        return self.constant + float(np.where(present, self.priors[:, 1], self.priors[:, 0]).sum() + findings)

    def _tangents(self, points: Floats) -> tuple[Floats, Floats]:
        """A row for each finding, and its limit. At a chance of 0, the row says that some cause is present."""
        chances = _chances(self.leaks, points)
        with np.errstate(all="ignore"):
            slopes = (1 - self.leaks) * np.exp(-points) / chances
            starts = np.log(chances) - slopes * points
            alone = np.log(_chances(self.leaks[:, None], self.strengths)) - starts[:, None]
            rises = np.where(self.strengths > points[:, None], alone, slopes[:, None] * self.strengths)
        is_zero = chances == 0
        rises[is_zero] = self.strengths[is_zero] > 0
        return np.hstack([-rises, np.diag(~is_zero)]), np.where(is_zero, -1.0, starts)


def _chances(leaks: Floats, strengths: Floats) -> Floats:
    return np.asarray(leaks - (1 - leaks) * np.expm1(-strengths))
