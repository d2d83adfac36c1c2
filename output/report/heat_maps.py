"""A figure at each pair of two params' values, as a colour."""

from collections.abc import Sequence

import numpy as np

from pdecm.output.blocks import HeatMap, cell_text, number
from pdecm.output.report.axes import Axis
from pdecm.output.report.frame import DIGIT, Plot, key, ramp, swatch
from pdecm.output.report.lettering import breadth
from pdecm.output.report.palette import HEAT, shades

LEVELS = 48
MOST_WRITTEN_ROWS = 13  # that are tall enough to hold their figures
LONGEST_NAME, NAMES_ACROSS = 14, 26  # in `ch`: what a phone has room for beside the plot, and under it
NO_VALUE = "#d5d9de"


def heat_map(chart: HeatMap) -> str:
    values = np.array(chart.values, float).reshape(len(chart.y), len(chart.x))
    if not values.size:
        return ""
    x, x_names = _cells(chart.x_label, chart.x, NAMES_ACROSS / len(chart.x) - 1.2)
    y, y_names = _cells(chart.y_label, chart.y, LONGEST_NAME)
    is_known = np.isfinite(values)
    low, high = (float(values[is_known].min()), float(values[is_known].max())) if is_known.any() else (0.0, 0.0)
    shares = (np.where(is_known, values, low) - low) / (high - low or 1)
    levels = np.where(is_known, np.rint(shares * (LEVELS - 1)), LEVELS).astype(int)
    colours = [*shades(HEAT, LEVELS), NO_VALUE]
    plot = Plot(x, y, grid="")
    for level in np.unique(levels):
        rows, columns = np.nonzero(levels == level)
        edge = "#fff" if max(values.shape) <= 30 else colours[level]
        plot.boxes(columns - 0.5, columns + 0.5, rows - 0.5, rows + 0.5, colours[level], edge)
    if len(chart.y) <= MOST_WRITTEN_ROWS:
        texts = {(row, column): number(values[row, column]) for row, column in np.argwhere(is_known).tolist()}
        room = (max(map(breadth, texts.values()), default=0) + 0.6) * DIGIT * len(chart.x)
        for (row, column), text in texts.items():
            plot.text(column, row, text, "on-dark" if shares[row, column] > 0.58 else "", room)
    meanings = [(ramp(HEAT, number(low), number(high)), "")] if is_known.any() else []
    meanings += [] if is_known.all() else [(swatch(NO_VALUE), "no value")]
    return plot.html() + key(meanings) + key(("", name) for name in x_names + y_names)


def _cells(title: str, values: Sequence[float | str], room: float) -> tuple[Axis, list[str]]:
    """An axis with a tick at each cell. Names with too little room are numbered, and then spelt out for a key."""
    texts = [cell_text(value) for value in np.asarray(values, object).tolist()]
    names = []
    if any(isinstance(value, str) for value in values) and max(map(breadth, texts)) > room:
        names = [f"{title} {place}: {text}" for place, text in enumerate(texts, 1)]
        texts = [str(place) for place in range(1, len(texts) + 1)]
    return Axis(title, -0.5, len(texts) - 0.5, dict(enumerate(texts))), names
