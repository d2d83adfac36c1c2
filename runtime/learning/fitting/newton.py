"""Newton's method on a log likelihood that has a value only where the model is valid.

Each step is halved until it gains. Standard errors come from the observed information, which is the curvature at the
peak. Nocedal and Wright (2006), "Numerical Optimization", chapter 3.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Mask
from pdecm.runtime.learning.fitting.edges import along_edges
from pdecm.runtime.learning.fitting.quadratic import Quadratic, first_steps
from pdecm.runtime.learning.likelihood.log_likelihood import Surface

_ITERATIONS = 150
_HALVINGS = 40
_NUDGE = 0.01  # a probability of 0 or 1 is a natural start, though the evidence may rule it out
_SMALL_RISE = 1e-6
_HIDDEN_RISE = 1e-4  # that rounding may keep a search from finding
_LONG_MOVE = 50  # steps
_ROUGH_RISE = 1e-3  # below which a rough surface is not followed
_CREEPING = 0.03  # the share of the foreseen rise that a move gains, where a jump is in its way
_ROUGH_MISS = 0.1  # the rise that a jump may keep a search from, at a peak that still counts as found
_LENGTHS = np.append([2, 1.4, 1, 0.7], 0.5 ** np.arange(1, 13))  # of a move on a rough surface, all tried at once
_FAR = np.array([[4.0], [30.0]])  # times a move


class Likelihood(Protocol):
    @property
    def noise(self) -> float:
        """Of a maximum that is found, in standard errors. 0 if surfaces are exact, and so hold everywhere."""

    @property
    def rough_moves(self) -> int:
        """The most that are worth making on an approximation that holds everywhere, but may jump. 0 for any other."""

    def around(self, point: Floats) -> Surface:
        """The log likelihood near a point, up to a constant if it is estimated."""


class Peak(Struct, frozen=True, eq=False):
    point: Floats
    value: float
    errors: Floats
    at_edge: Mask
    runs_off: Floats  # -1 or 1 for a param along which the likelihood rises for ever, and otherwise 0
    converged: bool


class Immovable(Exception):
    """The param at this place cannot be changed by a small amount."""


def first_model(likelihood: Likelihood, start: Floats) -> Quadratic | None:
    """At the start, or a little inside the valid region. None if the evidence is impossible all around."""
    edge = None
    for nudge in (0, 1 / (len(start) + 1) - start, 1, -1):
        point = start + _NUDGE * nudge
        surface = likelihood.around(point)
        if here := _examined(surface, point, first_steps(point), point):
            return here
        if edge is None and surface.at(point[None])[0] > -np.inf:
            edge = surface, point
    if edge is None:
        return None
    surface, point = edge
    axes = np.diag(first_steps(point))
    raise Immovable(int(np.argmin(np.isfinite([surface.at(point - axes), surface.at(point + axes)]).sum(0))))


def climb(likelihood: Likelihood, here: Quadratic, report: Callable[[], None]) -> Peak:
    """An estimated surface holds only nearby, so a move on it is judged by the slope at its end.

    Where that has turned back, the peak is short of that place, and later moves go at most halfway there. This finds a
    peak at a phase transition, of which the curvature on either side gives no warning.
    """
    if likelihood.rough_moves:
        return _climb_roughly(here, likelihood.rough_moves, report)
    noise = likelihood.noise
    inside = here.centre
    beyond = None
    trust = 1.0
    for _ in range(_ITERATIONS):
        report()
        at_edge, free = along_edges(here)
        move = _move(here, free, beyond)
        if (runs_off := _running_off(here, free, max(_SMALL_RISE, (3 * noise) ** 2), here.rounding)).any():
            converged = False
            break
        is_near = here.rise(move) <= max(3 * noise, here.precision(free)) ** 2
        if converged := is_near and bool(noise or not here.kick(free).any()):
            break
        if (point := _search(here, trust * move, must_gain=not noise)) is None:
            converged = here.rise(move) <= _HIDDEN_RISE
            break
        there = _examined(likelihood.around(point), point, here.next_steps(point), inside)
        if there is None or (noise and there.rise(point - here.point) < -here.rise(point - here.point) / 2 - noise**2):
            beyond = there
            trust = trust / 2
        else:
            here = there
            trust = min(2 * trust, 1.0)
    errors = np.where(at_edge | (runs_off != 0), np.nan, here.errors(free))
    if converged and (value := float(here.surface.at(here.point[None] + move)[0])) >= here.value - here.rounding:
        return Peak(here.point + move, value, errors, at_edge, runs_off, converged)
    return Peak(here.point, here.value, errors, at_edge, runs_off, converged)


def _climb_roughly(here: Quadratic, moves: int, report: Callable[[], None]) -> Peak:
    """It ends as soon as a move gains little, since a jump would draw a finer search into ever shorter moves."""
    inside = here.centre
    for _ in range(moves):
        report()
        move = _move(here, along_edges(here)[1], None)
        tried = here.point + _LENGTHS[:, None] * move
        if here.rise(move) <= _ROUGH_RISE or (values := here.surface.at(tried)).max() == -np.inf:
            break
        point = tried[values.argmax()]
        there = _examined(here.surface, point, here.next_steps(point), inside)
        if there is None or there.value <= here.value:
            break
        has_stalled = there.value - here.value <= max(_ROUGH_RISE, _CREEPING * here.rise(move))
        here = there
        if has_stalled:
            break
    at_edge, free = along_edges(here)
    rise = here.rise(here.response(free, here.slope))
    is_far = np.abs(_FAR[-1] * here.response(free, here.slope)) > np.maximum(np.abs(here.point), 1)
    runs_off = _running_off(here, free, _ROUGH_MISS, rise) * is_far
    errors = np.where(at_edge | (runs_off != 0), np.nan, here.errors(free))
    return Peak(here.point, here.value, errors, at_edge, runs_off, rise <= _ROUGH_MISS and not runs_off.any())


def _examined(surface: Surface, point: Floats, steps: Floats, inside: Floats) -> Quadratic | None:
    """Near an edge, the curvature is taken a little way towards a point that is well inside."""
    value, slope, information = surface.expansion(point, steps)
    if value == -np.inf or not np.isfinite(slope).all():
        return None
    centre = point
    share = 1 / max(1.0, float(np.abs((inside - point) / steps).max()))
    while not np.isfinite(information).all():
        if share > 1 or inside is point:
            return None
        centre = point + share * (inside - point)
        information = surface.expansion(centre, steps)[2]
        share *= 2
    return Quadratic(surface, point, centre, value, steps, slope, information)


def _move(here: Quadratic, free: Floats, beyond: Quadratic | None) -> Floats:
    move = here.response(free, here.slope) + here.kick(free)
    if beyond and (excess := 0.5 * beyond.rise(beyond.point - here.point) - beyond.rise(move)) > 0:
        back = here.response(free, beyond.slope / beyond.steps * here.steps)
        move = move + back * excess / max(beyond.rise(back), 1e-300)
    reach = 0.5 * np.maximum(np.abs(here.point), 1) / np.maximum(np.abs(move), 1e-300)
    return move * min(1.0, float(reach.min()))


def _running_off(here: Quadratic, free: Floats, small: float, slack: float) -> Floats:
    """Short of a peak, moves shrink with what they gain. Under separation they stay long, and no length loses.

    Albert and Anderson (1984), "On the existence of maximum likelihood estimates in logistic regression models".
    """
    move = here.response(free, here.slope)
    is_long = np.abs(move) > _LONG_MOVE * here.steps
    if here.rise(move) <= small and is_long.any():
        is_long &= (here.surface.at(here.point + _FAR * move) >= here.value - slack).all()
        return np.asarray(np.sign(move) * is_long)
    return np.zeros(len(move))


def _search(here: Quadratic, move: Floats, must_gain: bool) -> Floats | None:
    """A gain that is lost in the rounding of a huge value still shows in the slope."""
    for halvings in range(_HALVINGS):
        part = move / 2**halvings
        point: Floats = here.point + part
        if np.array_equal(point, here.point):
            break
        gain = here.surface.at(point[None])[0] - here.value
        if gain > (here.rounding if must_gain else -math.inf):
            return point
        if gain >= -here.rounding and here.surface.with_gradient(point[None])[1][0] @ part > -here.rise(part) / 2:
            return point
    return None
