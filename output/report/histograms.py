"""The bars of a distribution. Each covers the values whose probability it shows."""

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats
from pdecm.output.blocks import HistogramChart, number
from pdecm.output.report.axes import axis
from pdecm.output.report.frame import Plot, key, note, swatch
from pdecm.output.report.palette import INK, LIGHT_BLUE, RED, SERIES

MOST_BINS = 40
TAIL = 1e-4  # the probability that may be left out at each end, where there are more values than bins
NARROWEST, WIDEST = 1 / 150, 1 / 12  # a bar that stands on one value, as shares of the span
FAINT = 0.01  # of the tallest bar
MOST_NAMED = 8  # outcomes that are the ticks themselves


class Bins(Struct, frozen=True):
    centres: Floats
    heights: Floats
    width: float
    omitted: float = 0.0  # the probability of the values that have no bar


def histogram(chart: HistogramChart) -> str:
    bins = binned(chart.values, chart.probabilities)
    if not len(bins.centres):
        return ""
    reach = bins.width * (5 if len(bins.centres) == 1 else 0.5)
    covered = [bins.centres[0] - reach, bins.centres[-1] + reach, *chart.marks.values()]
    x = axis(chart.x_label, covered, whole=bool(np.all(chart.values == chart.values.round())))
    is_roomy = np.all(np.diff(x.share(bins.centres)) >= 1 / MOST_NAMED)
    if is_roomy and np.array_equal(bins.centres, chart.values):
        named = {at: number(at) for at in bins.centres.tolist()}
        if len(set(named.values())) == len(named):
            x = structs.replace(x, ticks=named)
    y = axis("probability", [0, min(bins.heights.max() * 1.06, 1)], margin=0, percent=True)
    plot = Plot(x, y)
    plot.boxes(bins.centres - bins.width / 2, bins.centres + bins.width / 2, 0, bins.heights, LIGHT_BLUE, "#fff")
    meanings = []
    for index, (name, at) in enumerate(chart.marks.items()):
        colour, dash = (INK, RED, *SERIES[1:])[index % (len(SERIES) + 1)], "5 3" if index else ""
        plot.line([at, at], [y.low, y.high], colour, dash=dash)
        meanings.append((swatch(colour, "line", dash), f"{name}: {number(at)}"))
    rare = bins.centres[bins.heights < FAINT * bins.heights.max()]
    if len(rare) and not bins.omitted:
        plot.dots(rare, np.full(len(rare), y.high * FAINT), INK, 5)
        meanings.append((swatch(INK, "dot"), "possible, but too rare for a bar"))
    html = plot.html() + key(meanings)
    if bins.omitted:
        odds = number(float(f"{1 / max(bins.omitted, 1e-12):.1g}"))
        nearly = "about" if bins.omitted > 1e-12 else "under"
        html += note(f"Outcomes beyond these have a chance of {nearly} 1 in {odds}.")
    return html


def binned(values: Floats, probabilities: Floats) -> Bins:
    """`values` ascend."""
    shown = (probabilities > 0) & np.isfinite(values)
    if shown.sum() > MOST_BINS:
        shown &= (np.cumsum(probabilities) > TAIL) & (np.cumsum(probabilities[::-1])[::-1] > TAIL)
    bars = _on_each if shown.sum() <= MOST_BINS else _in_equal_bins
    return Bins(*bars(values[shown], probabilities[shown]), float(probabilities[~shown].sum()))


def _on_each(values: Floats, probabilities: Floats) -> tuple[Floats, Floats, float]:
    """Values that are too near to be told apart share a bar, or else one would hide another."""
    if len(values) < 2:
        return values, probabilities, max(float(np.abs(values).sum()) * NARROWEST, 1.0)
    span = float(np.ptp(values))
    width = float(np.clip(0.9 * np.diff(values).min(), span * NARROWEST, span * WIDEST))
    firsts = [0]
    for index, value in enumerate(values):
        if value - values[firsts[-1]] >= width:
            firsts.append(index)
    lasts = np.append(firsts[1:], len(values)) - 1
    return (values[firsts] + values[lasts]) / 2, np.add.reduceat(probabilities, firsts), width


def _in_equal_bins(values: Floats, probabilities: Floats) -> tuple[Floats, Floats, float]:
    """Bins are whole multiples of the values' spacing, or else some would hold more values than others."""
    span = float(np.ptp(values))
    gaps = np.diff(values)
    spacing = float(gaps[gaps > span * 1e-12].min())  # smaller gaps are rounding errors
    width = spacing * float(np.ceil((span / spacing + 1) / MOST_BINS))
    offsets = values - values[0] + spacing / 2
    heights = np.bincount((offsets // width).astype(int), probabilities).astype(float)
    taken = np.flatnonzero(heights)
    return values[0] - spacing / 2 + (taken + 0.5) * width, heights[taken], width
