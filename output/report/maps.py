"""A survey's map, with its confidence and its route."""

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.spatial import KDTree

from pdecm.common.arrays import Floats
from pdecm.output.blocks import SiteMap
from pdecm.output.report.palette import INK, SERIES, WIDTH, label

MOST_SHAPES = 1000  # more tiles than this are drawn as a bitmap
_MOST_MARGIN = 0.3  # of the map's width or height
_CLASSES = to_rgba_array(["#dfe6d5", *SERIES[1:], SERIES[0]])
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def draw_map(figure: Figure, chart: SiteMap) -> None:
    points = np.column_stack([chart.x, chart.y]).astype(float)
    scale = np.array([chart.x_scale, 1])
    side = _spacing(points * scale) / scale
    panels = 1 if chart.confidence is None else 2
    width, height = (np.ptp(points, axis=0) + side) * scale
    figure.set_figheight(np.clip(0.8 * WIDTH / panels * height / width, 1.2, 4.5) + 0.9)

    classes = _panel(figure.add_subplot(1, panels, 1), points, side)
    count = len(chart.labels)
    colours = _CLASSES[:count] if count <= len(_CLASSES) else colormaps["turbo"](np.linspace(0, 1, count))
    classes.set_facecolor(colours[chart.classes].tolist())
    keys: list[Artist] = [Patch(color=colour) for colour in colours]
    names = [label(name, 24) for name in chart.labels]
    axes = figure.axes[0]
    if chart.route is not None and len(chart.route) > 1:
        keys += axes.plot(*chart.route.T, color=INK, linewidth=0.9)
        keys += axes.plot(*chart.route[0], "^", color=INK, markersize=7)
        names += ["route", "start"]
        _keep_in_view(axes, points, side)
    if chart.visited is not None and chart.visited.any():
        size = np.clip(60 / np.sqrt(len(points)), 1.5, 5)
        keys += axes.plot(*points[chart.visited].T, "o", color=INK, markersize=size)
        names.append("visited")
    figure.legend(keys, names, loc="outside lower left", ncols=6)

    if chart.confidence is not None:
        confidence = _panel(figure.add_subplot(1, 2, 2), points, side)
        confidence.set(array=chart.confidence, cmap="Blues", clim=(min(1 / len(chart.labels), 0.5), 1))
        figure.colorbar(confidence, ax=figure.axes[1], format=PercentFormatter(1), label="confidence", shrink=0.8)


def _keep_in_view(axes: Axes, points: Floats, side: Floats) -> None:
    """A start that is far away would leave no room for the map."""
    slack = side + _MOST_MARGIN * np.ptp(points, axis=0)
    low = points.min(axis=0) - slack
    high = points.max(axis=0) + slack
    axes.set(xlim=np.clip(axes.get_xlim(), low[0], high[0]), ylim=np.clip(axes.get_ylim(), low[1], high[1]))


def _spacing(points: Floats) -> float:
    """The usual distance to the nearest other site, so that the tiles of a grid just touch."""
    distinct = np.unique(points, axis=0)
    if len(distinct) < 2:
        return 1.0
    distances, _ = KDTree(distinct).query(distinct, k=[2], p=np.inf)
    return max(float(np.median(distances)), float(np.ptp(points, axis=0).max()) / 400)


def _panel(axes: Axes, points: Floats, side: Floats) -> PolyCollection:
    many = len(points) > MOST_SHAPES
    tiles = PolyCollection(list(points[:, None] + side * _SQUARE), edgecolors="face" if many else "white")
    tiles.set(linewidth=0.3, rasterized=many)
    axes.add_collection(tiles)
    axes.margins(0.02)
    axes.set_aspect(side[0] / side[1])
    axes.ticklabel_format(style="plain", useOffset=False)  # a tick reads as the coordinate that it stands at
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    return tiles
