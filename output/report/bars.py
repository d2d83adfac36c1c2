"""Charts with a row for each label: bars and tornadoes. They are plain HTML, so that a long label wraps."""

import numpy as np

from pdecm.output.blocks import Bars, Table, Tornado, cell_text, number
from pdecm.output.report.axes import Axis, axis
from pdecm.output.report.frame import key, note, swatch
from pdecm.output.report.lettering import written
from pdecm.output.report.palette import BLUE, INK, ORANGE, PALE, RED
from pdecm.output.tables import cells

MOST_BARS = 40


def bars(chart: Bars) -> str:
    values = np.asarray(chart.values[:MOST_BARS], float)
    texts = figures(chart)
    behind = ""
    if chart.limits is not None:  # each in its own unit, so each is drawn as a share of its limit
        limits = np.asarray(chart.limits[:MOST_BARS], float)
        texts = [f"{text} of {number(limit)}" for text, limit in zip(texts, limits.tolist(), strict=True)]
        values = np.divide(values, limits, out=np.zeros_like(values), where=limits > 0)
    scale = axis("", [0, *values, chart.limits is not None or not values.any()], margin=0)
    if chart.limits is not None:
        behind = _bar(scale, 0, 1, PALE)
    tracks = [behind + _bar(scale, 0, value, RED if value < 0 else BLUE) + _rule(scale, 0) for value in values]
    return _rows(list(chart.labels), tracks, texts)


def figures(chart: Bars) -> list[str]:
    """As a table would write them: a value may know which of its digits mean something."""
    return list(map(cell_text, cells(chart.values, slice(MOST_BARS))))


def repeats(chart: Bars, table: Table) -> bool:
    """Whether the bars say all that the table does."""
    columns = (list(map(cell_text, cells(column))) for column in table.columns.values())
    is_small = len(table.columns) == 2 and not table.omitted
    return is_small and list(columns) == [list(chart.labels), figures(chart)]


def tornado(chart: Tornado) -> str:
    ends = np.array([chart.lows[:MOST_BARS], chart.highs[:MOST_BARS]], float).T
    scale = axis("", [chart.centre, *ends.ravel()], margin=0)
    tracks, texts = [], []
    for low, high in ends.tolist():
        is_one_sided = (low - chart.centre) * (high - chart.centre) > 0  # then neither bar may hide the other
        tracks.append(
            _bar(scale, chart.centre, low, ORANGE, ";bottom:50%" * is_one_sided)
            + _bar(scale, chart.centre, high, BLUE, ";top:50%" * is_one_sided)
            + _rule(scale, chart.centre)
        )
        texts.append(" to ".join("infeasible" if np.isnan(end) else number(end) for end in (low, high)))
    meanings = [
        (swatch(ORANGE), "at its low end"),
        (swatch(BLUE), "at its high end"),
        (swatch(INK, "line"), f"expected utility as things stand: {number(chart.centre)}"),
    ]
    return _rows(list(chart.labels), tracks, texts) + key(meanings) if tracks else ""


def _bar(scale: Axis, start: float, end: float, colour: str, style: str = "") -> str:
    if np.isnan(end) or start == end:
        return ""
    left, right = np.sort(scale.share([start, end]).clip(0, 1))
    return f'<i style="left:{left:.2%};width:{right - left:.2%};background:{colour}{style}"></i>'


def _rule(scale: Axis, at: float) -> str:
    return f'<i class="rule" style="left:{scale.share(at):.2%}"></i>'


def _rows(labels: list[str], tracks: list[str], texts: list[str]) -> str:
    rows = "".join(
        f'<span class="name">{written(label)}</span><span class="value">{text}</span>'
        f'<span class="track">{track}</span>\n'
        for label, track, text in zip(labels, tracks, texts, strict=False)
    )
    omitted = len(labels) - len(tracks)
    return rows and f'<div class="bars">{rows}</div>' + (note(f"and {omitted:,} more") if omitted else "")
