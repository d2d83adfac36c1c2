"""Whether a survey's visits contradict its model, judged by the chances that they had before they were made.

Given all earlier visits, the errors of true chances are uncorrelated, however the sites were chosen. Each test asks if
the log odds of one value should be shifted, or stretched about their mean: Cox (1958), "Two further applications of a
model for binary regression". Its figure is the signed root of the likelihood ratio, which is nearly standard normal
even for a rare value.
"""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, distinct
from pdecm.runtime.surveys.prequential import Forecasts

if TYPE_CHECKING:
    from pdecm.runtime.surveys.loopy_prequential import LoopyForecaster

_FALSE_ALARMS = 0.01  # of all tests together
_MOVES = np.geomspace(0.02, 12, 40)  # of log odds, that are tried in each direction
_SLACK = 0.1  # the move that is put down to the error of belief propagation
_SUREST = 12.0  # log odds
_LEAST_SPREAD = 0.1  # of log odds, for a stretch to mean anything
_WORLDS = 24
_DEVIATIONS = 4  # of the figure in those worlds


class Contradiction(Struct, frozen=True):
    """Of a `rate`, the counts are over all visits of that kind of site. Of a `pattern`, over its likelier ones."""

    about: Literal["rate", "pattern"]
    kind: int
    value: int
    visits: int
    expected: float
    seen: int


class _Test(Struct, frozen=True, eq=False):
    about: Literal["rate", "pattern"]
    kind: int
    value: int
    visits: Mask

    def leverage(self, chances: Floats) -> tuple[Floats, Floats]:
        """The log odds at its visits, and how far a unit move shifts each."""
        own = chances[self.visits, self.value]
        with np.errstate(divide="ignore"):
            odds = (np.log(own) - np.log1p(-own.clip(max=1))).clip(-_SUREST, _SUREST)
        if self.about == "rate":
            return odds, np.ones(len(odds))
        centred = odds - np.average(odds, weights=1 / (1 + np.cosh(odds)))
        return odds, centred if centred.std() > _LEAST_SPREAD else np.zeros(len(odds))

    def figure(self, chances: Floats, outcomes: Ints, slack: float) -> float:
        odds, leverage = self.leverage(chances)
        is_seen = outcomes[self.visits] == self.value
        sign = np.sign(leverage @ (is_seen - 1 / (1 + np.exp(-odds))))
        moved = odds + sign * np.append(slack, slack + _MOVES)[:, None] * leverage
        logs = np.sum(is_seen * moved - np.logaddexp(0, moved), axis=1)
        return float(sign * np.sqrt(2 * (logs.max() - logs[0])))

    def found(self, chances: Floats, outcomes: Ints) -> Contradiction:
        counted = np.flatnonzero(self.visits)[self.leverage(chances)[1] > 0]
        expected = float(chances[counted, self.value].sum())
        seen = int(np.sum(outcomes[counted] == self.value))
        return Contradiction(self.about, self.kind, self.value, len(counted), expected, seen)


def contradiction(
    forecasts: Forecasts, kinds: Ints, sizes: Ints, outcomes: Ints, rng: np.random.Generator
) -> Contradiction | None:
    """The clearest one, a rate before a pattern. Visits of one of the `kinds` have the same outcomes."""
    chances = forecasts.by_visit
    tests = [
        _Test(about, kind, value, kinds == kind)
        for about in ("rate", "pattern")
        for kind in distinct(kinds).tolist()
        for size in sizes[kinds == kind][:1].tolist()
        for value in range(size == 2, size)
    ]
    slack = _SLACK if forecasts.loopy else 0.0
    threshold = NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / max(len(tests), 1))
    figures = {test: abs(test.figure(chances, outcomes, slack)) for test in tests}
    failed = [test for test in tests if figures[test] > threshold]
    if failed and forecasts.loopy and forecasts.loopy.is_near_tipping():
        usual = _in_own_worlds(failed, forecasts.loopy, rng)
        failed = [test for test, bound in zip(failed, usual, strict=True) if figures[test] > bound]
    if not failed:
        return None
    return max(failed, key=lambda test: (test.about == "rate", figures[test])).found(chances, outcomes)


def _in_own_worlds(tests: list[_Test], forecaster: LoopyForecaster, rng: np.random.Generator) -> Floats:
    """How large each figure may be where the model is right, and only belief propagation is wrong."""
    worlds = forecaster.worlds(rng, _WORLDS)
    pairs = list(zip(forecaster.forecasts(worlds)[1], worlds, strict=True))
    figures = np.array([[test.figure(chances, outcomes, _SLACK) for chances, outcomes in pairs] for test in tests])
    return np.asarray(np.abs(figures.mean(axis=1)) + _DEVIATIONS * figures.std(axis=1))
