"""Charts as inline SVG."""

import io
import warnings
from html import escape

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator, PercentFormatter

from pdecm.output.blocks import Bars, Chart, Curves, Diagram, HistogramChart, SiteMap, Tornado, number
from pdecm.output.report.diagrams import draw_diagram
from pdecm.output.report.histograms import binned
from pdecm.output.report.maps import draw_map
from pdecm.output.report.palette import BLUE, INK, PALE, RED, SERIES, STYLE, WIDTH, label

MOST_BARS = 40
MOST_TICKS = 10
FAINT = 0.005  # of the tallest bar
MOST_MARKERS = 50


def svg(chart: Chart) -> str:
    """Empty if there is nothing to draw. Only for a process with one thread: see `painter`."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the caller's own style is not the page's
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure = Figure((WIDTH, 3), layout="constrained")
        match chart:
            case Bars() if len(chart.values):
                _bars(figure, chart)
            case Tornado():
                _tornado(figure, chart)
            case Curves() if chart.series:
                _curves(figure.add_subplot(), chart)
            case HistogramChart():
                _histogram(figure.add_subplot(), chart)
            case SiteMap() if len(chart.x):
                draw_map(figure, chart)
            case Diagram() if graph := chart.graph():
                draw_diagram(figure, graph)
            case _:
                return ""
        text = io.StringIO()
        figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return f'<svg role="img" aria-label="{escape(chart.title)}"' + text.getvalue().partition("<svg")[2]


def _bars(figure: Figure, chart: Bars) -> None:
    values = np.asarray(chart.values[:MOST_BARS], float)
    rows = np.arange(len(values))
    figure.set_figheight(0.2 + 0.3 * len(rows))
    axes = figure.add_subplot()
    texts = [number(value) for value in values]
    if chart.limits is not None:  # each in its own unit, so each is drawn as a share of its limit
        limits = np.asarray(chart.limits[:MOST_BARS], float)
        texts = [f"{text} of {number(limit)}" for text, limit in zip(texts, limits, strict=True)]
        values = np.divide(values, limits, out=np.zeros_like(values), where=limits > 0)
        axes.barh(rows, 1, 0.66, color=PALE)
    axes.barh(rows, values, 0.66, color=np.where(values < 0, RED, BLUE))
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_yticks(rows, [label(name) for name in chart.labels[:MOST_BARS]])
    axes.set(xticks=[], ylim=(len(rows) - 0.5, -0.5))
    if omitted := len(chart.values) - len(values):
        axes.set_xlabel(f"and {omitted:,} more")
    figures = axes.secondary_yaxis("right")
    figures.set_yticks(rows, texts)
    for side in axes, figures:
        side.spines[:].set_visible(False)
        side.tick_params(length=0)


def _tornado(figure: Figure, chart: Tornado) -> None:
    rows = np.arange(min(len(chart.labels), MOST_BARS))
    figure.set_figheight(1 + 0.34 * len(rows))
    axes = figure.add_subplot()
    ends = np.array([chart.lows[:MOST_BARS], chart.highs[:MOST_BARS]], float) - chart.centre
    is_one_sided = ends[0] * ends[1] > 0  # then the two bars share the row, so that neither hides the other
    for end, name, colour, side in zip(ends, ("low end", "high end"), SERIES[1::-1], (-1, 1), strict=True):
        places = rows + 0.165 * side * is_one_sided
        heights = np.where(is_one_sided, 0.33, 0.66)
        axes.barh(places, np.nan_to_num(end), heights, chart.centre, color=colour, label=name)
    axes.axvline(chart.centre, color=INK, linewidth=0.8)
    notes = np.array(["", " (infeasible at low)", " (infeasible at high)", " (infeasible at both)"])[
        [1, 2] @ np.isnan(ends)
    ]
    axes.set_yticks(rows, [label(name) + note for name, note in zip(chart.labels, notes, strict=False)])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.use_sticky_edges = False
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    omitted = len(chart.labels) - len(rows)
    _x_axis(axes, "expected utility" + (f" (and {omitted:,} more params)" if omitted else ""), False)
    axes.grid(axis="y", visible=False)
    axes.grid(axis="x")


def _curves(axes: Axes, chart: Curves) -> None:
    lines = []
    for index, (xs, ys) in enumerate(chart.series.values()):
        marker = "o" if len(xs) <= MOST_MARKERS else ""
        lines += axes.plot(xs, ys, color=SERIES[index % len(SERIES)], marker=marker, markersize=3.5)
    if len(lines) > 1:
        axes.legend(lines, [label(name, 32) for name in chart.series], loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_ylabel(label(chart.y_label))
    axes.yaxis.set_major_formatter(_Ticks())
    _x_axis(axes, chart.x_label, all(np.all(np.mod(xs, 1) == 0) for xs, _ in chart.series.values()))


def _histogram(axes: Axes, chart: HistogramChart) -> None:
    bins = binned(chart.values, chart.probabilities)
    axes.bar(bins.centres, bins.heights, bins.width, color=BLUE, edgecolor=INK, linewidth=0.4)
    if not bins.omitted:  # a dot shows an outcome that is too rare for its bar to be seen
        rare = bins.centres[bins.heights < FAINT * bins.heights.max()]
        axes.plot(rare, np.zeros(len(rare)), "o", color=INK, markersize=3, clip_on=False, zorder=3)
    marks = [axes.axvline(at, color=SERIES[1 + index], linewidth=1.5) for index, at in enumerate(chart.marks.values())]
    names = [f"{name}: {number(at)}" for name, at in chart.marks.items()]
    axes.legend(marks, names, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set_ylabel("probability")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    beyond = f" (outcomes beyond these have probability {bins.omitted:.1g})" if bins.omitted else ""
    _x_axis(axes, label(chart.x_label) + beyond, bool(np.all(chart.values % 1 == 0)))
    if len(bins.centres) == 1:
        axes.margins(x=5)
    is_roomy = np.all(np.diff(bins.centres) >= np.ptp(axes.get_xlim()) / MOST_TICKS)
    if is_roomy and np.array_equal(bins.centres, chart.values):
        axes.set_xticks(bins.centres)


def _x_axis(axes: Axes, name: str, whole: bool) -> None:
    axes.set_xlabel(label(name, 110))
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10], integer=whole))
    axes.xaxis.set_major_formatter(_Ticks())
    axes.grid(axis="y")


class _Ticks(Formatter):
    """As `number` writes them, but with more digits where that would put a tick's label off its place."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis
        span = float(np.ptp(self.axis.get_view_interval()))
        value = float(x) if abs(x) > span * 1e-9 else 0.0
        texts = (number(value), *(f"{value:,.{digits}g}" for digits in range(7, 18)))
        return next(text for text in texts if abs(float(text.replace(",", "")) - value) <= span / 1000)
