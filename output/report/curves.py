"""Curves, a few to a plot."""

import numpy as np

from pdecm.output.blocks import Curves
from pdecm.output.report.axes import axis
from pdecm.output.report.frame import Plot, key, swatch
from pdecm.output.report.palette import SERIES

MOST_MARKERS = 30
DASHES = ("", "7 3", "2 2", "9 3 2 3")  # so that curves differ on grey paper, and one shows through another


def curves(chart: Curves) -> str:
    """More curves than there are colours go in several plots with the same axes."""
    series = [(name, np.array(points, float)) for name, points in chart.series.items()]
    if not series:
        return ""
    xs, ys = np.hstack([points for _, points in series])
    x = axis(chart.x_label, xs, whole=bool(np.all(xs == xs.round())))
    y = axis(chart.y_label, ys, margin=0.06)
    parts = []
    for members in np.array_split(np.arange(len(series)), -(-len(series) // len(SERIES))):
        plot, meanings = Plot(x, y), []
        first_with: dict[bytes, str] = {}
        for index, member in enumerate(members):
            name, points = series[member]
            colour, dash = SERIES[index], DASHES[index % len(DASHES)]
            is_known = np.isfinite(points).all(axis=0)
            beside = np.pad(is_known, 1)
            is_marked = (len(is_known) <= MOST_MARKERS) | ~(beside[:-2] | beside[2:])  # a lone point has no line
            plot.line(points[0], points[1], colour, dash=dash)
            plot.dots(points[0, is_marked], points[1, is_marked], colour)
            twin = first_with.setdefault(np.round([x.share(points[0]), y.share(points[1])], 4).tobytes(), name)
            remark = " (no values)" if not is_known.any() else f" (lies on {twin})" if twin != name else ""
            meanings.append((swatch(colour, "line", dash), name + remark))
        parts += [plot.html(), key(meanings) if len(series) > 1 else ""]
    return "".join(parts)
