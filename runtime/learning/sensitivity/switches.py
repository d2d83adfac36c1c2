"""Where along one param another plan becomes better: a scan outwards, and then a safeguarded secant method."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from pdecm.runtime.learning.sensitivity.findings import Regret, Switch

Along = Callable[[float], Regret]  # it remembers its answers

_PRECISION = 1e-4  # of the range


def switches(along: Along, points: Sequence[float], centre: float, is_whole: bool = False) -> list[Switch]:
    """The nearest on each side of the centre. The `points` ascend, and two switches between neighbours are missed.

    A plan that is best on average need not be so at the mean. Its switches are then where it becomes the best.
    """
    tolerance = 1 if is_whole else _PRECISION * (points[-1] - points[0])
    found = []
    for side in [each for each in reversed(points) if each < centre], [each for each in points if each > centre]:
        for near, far in pairwise([centre, *side]):
            if along(near).is_beaten != along(far).is_beaten:
                best, beaten = (far, near) if along(near).is_beaten else (near, far)
                found.append(_between(along, best, beaten, tolerance, is_whole))
                break
    if not found and along(centre).is_beaten:
        return [Switch(centre, 0, along(centre).moves(), along(centre).kept is None)]
    return found


def _between(along: Along, best: float, beaten: float, tolerance: float, is_whole: bool) -> Switch:
    """The loss is nearly a straight line near the switch, unless it jumps. So a secant and a halving take turns."""
    side = 1 if beaten > best else -1
    earlier = root = None
    has_halved = False
    while abs(beaten - best) > tolerance:
        trials = [(best + beaten) // 2 if is_whole else (best + beaten) / 2]
        if has_halved and root is not None and not is_whole:
            trials = [root + side * tolerance / 3, root - side * tolerance / 3]
        has_halved = len(trials) == 1
        for trial in (each for each in trials if (each - best) * (beaten - each) > 0):
            if along(trial).is_beaten:
                earlier, beaten = beaten, trial
            else:
                best = trial
        if has_halved and trials[0] not in (best, beaten):  # floats have nothing in between
            break
        root = None if earlier is None else _root(along, earlier, beaten)
        root = root if root is not None and (root - best) * (beaten - root) >= 0 else None
    value = beaten if is_whole else _roundest(best, beaten) if root is None else root
    is_inclusive = (is_whole or root is None) and along(value).is_beaten
    return Switch(value, side, along(beaten).moves(), along(beaten).kept is None, is_inclusive)


def _root(along: Along, far: float, near: float) -> float | None:
    rise = along(far).lost - along(near).lost
    return near - along(near).lost * (far - near) / rise if 0 < rise < math.inf else None


def _roundest(one: float, other: float) -> float:
    """A jump is most often at a round number, such as the cost of one more project."""
    middle = (one + other) / 2
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((each for each in rounded if min(one, other) <= each <= max(one, other)), middle)
