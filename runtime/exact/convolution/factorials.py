"""The logarithms of factorials."""

import math

import numpy as np

from pdecm.common.arrays import Floats


def log_factorials(most: int) -> Floats:
    """ln 0! to ln most!, by Stirling's series where that is exact to the last digit."""
    small = [math.lgamma(n + 1) for n in range(min(most + 1, 256))]
    n = np.arange(256.0, most + 1)
    inverse = 1 / n
    series = (n + 0.5) * np.log(n) - n + 0.5 * math.log(2 * math.pi) + inverse * (1 / 12 - inverse * inverse / 360)
    return np.concatenate([small, series])
