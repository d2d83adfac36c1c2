"""The colours of every chart."""

from collections.abc import Sequence

import numpy as np

INK = "#1d2733"
SLATE = "#566270"
GREY = "#8794a3"
PALE = "#e9edf2"
BLUE = "#2f6fb0"
LIGHT_BLUE = "#7fabd8"
RED = "#c8502e"
ORANGE = "#e08a1e"
HEAT = ("#fbf6d9", "#a9dbb8", "#4fb0c0", "#2565a8", "#14285e")  # ever darker, so that it reads on grey paper
SERIES = (BLUE, ORANGE, "#2a9470", "#b0508f", "#56b4e9", RED, "#7b66c2", "#8a7a1c", GREY)


def shades(stops: Sequence[str], count: int) -> list[str]:
    """So many colours, evenly spaced from the first stop to the last."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    mixed = [np.interp(np.linspace(0, len(stops) - 1, count), range(len(stops)), channel) for channel in channels]
    return ["#" + bytes(colour).hex() for colour in np.rint(mixed).astype(int).T.tolist()]
