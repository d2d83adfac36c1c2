"""The frame that charts and maps share: axes, ticks, titles and a key.

Marks are SVG that stretches with the page, and words are HTML that is placed in per cent, so they keep their size at
any width. The style sheet hides the ticks for which a plot has no room.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pdecm.common.arrays import Ints
from pdecm.output.report.axes import Axis
from pdecm.output.report.lettering import breadth, written
from pdecm.output.report.palette import PALE

UNITS = 10_000  # of the SVG, across and down
TALLEST = 520  # px, of a plot that keeps its shape
ROOMS = (0, 60, 120, 180, 240, 320, 420, 560, 720)  # px: the sizes of a plot that the style sheet tells apart
DIGIT, LINE = 7.7, 17  # px that a tick's digit may take, and its line

Shape = Literal["box", "line", "dot"]


class Plot:
    """Marks are given in the units of the axes, and later ones lie on top. With an `aspect`, the width is that many
    times the height. `grid` names the axes whose ticks have lines."""

    def __init__(self, x: Axis, y: Axis, aspect: float | None = None, grid: str = "y") -> None:
        self.x, self.y, self._aspect = x, y, aspect
        self._marks: list[str] = []
        self._words: list[str] = []
        lines = [f"M{at} 0V{UNITS}" for at in self._across(list(x.ticks)) if "x" in grid]
        lines += [f"M0 {at}H{UNITS}" for at in self._down(list(y.ticks)) if "y" in grid]
        self._path("".join(lines), f'stroke="{PALE}"')

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str, width: float = 2, dash: str = "") -> None:
        """It has a gap at each point that is not finite. `width` and `dash` are in px."""
        is_known = np.isfinite(np.asarray(xs, float)) & np.isfinite(np.asarray(ys, float))
        starts = ~np.append(False, is_known[:-1])[is_known]
        points = np.column_stack([self._across(xs), self._down(ys)])[is_known]
        kept = starts | np.diff(points, axis=0, prepend=points[:1]).any(axis=1)
        steps = (f"{'LM'[start]}{x} {y}" for start, x, y in np.column_stack([starts, points])[kept].tolist())
        self._path("".join(steps), _stroke(colour, width, dash))

    def dots(self, xs: ArrayLike, ys: ArrayLike, colour: str, size: float = 6) -> None:
        """Round at any width, and `size` px across."""
        is_known = np.isfinite(np.asarray(xs, float)) & np.isfinite(np.asarray(ys, float))
        points = np.column_stack([self._across(xs), self._down(ys)])[is_known]
        self._path("".join(f"M{x} {y}h.1" for x, y in points.tolist()), _dot(colour, size))

    def boxes(
        self, left: ArrayLike, right: ArrayLike, bottom: ArrayLike, top: ArrayLike, colour: str, edge: str = "none"
    ) -> None:
        sides = np.broadcast_arrays(self._across(left), self._across(right), self._down(bottom), self._down(top))
        steps = (f"M{x} {y}H{to_x}V{to_y}H{x}z" for x, to_x, y, to_y in np.column_stack(sides).tolist())
        self._path("".join(steps), f'fill="{colour}" stroke="{edge}" stroke-width=".6"')

    def text(self, x: float, y: float, text: str, kind: str = "", room: float = 0) -> None:
        """Centred on a point, with the CSS class `kind`, and shown only where the plot is `room` px wide."""
        if room <= ROOMS[-1]:
            place = f"left:{self.x.share(x):.2%};bottom:{self.y.share(y):.2%}"
            needs = min(each for each in ROOMS if each >= room)
            self._words.append(f'<span class="at w{needs} {kind}" style="{place}">{written(text)}</span>')

    def html(self) -> str:
        x, y = self.x, self.y
        overhangs = [(float(x.share(at)), breadth(text) / 2) for at, text in x.ticks.items()]
        left = max([0.0, *(breadth(text) + 1.2 for text in y.ticks.values()), *(half for _, half in overhangs[:1])])
        right = max([0.0, *(half - (1 - share) * 15 for share, half in overhangs)])
        shape = size = ""
        if self._aspect:
            shape = f' style="aspect-ratio:{self._aspect:.4f};height:auto"'
            size = f";max-width:{TALLEST * self._aspect:.0f}px"
        return (
            f'<div class="plot"><div class="y-title">{written(y.title)}</div>'
            f'<div style="margin:0 {right:.1f}ch 0 {left:.1f}ch{size}"><div class="area"{shape}>'
            f'<svg viewBox="0 0 {UNITS} {UNITS}" preserveAspectRatio="none" fill="none" aria-hidden="true">'
            f"{''.join(self._marks)}</svg>{''.join(self._words)}{_ticks(x, 'x')}{_ticks(y, 'y')}</div>"
            f'<div class="x-title">{written(x.title)}</div></div></div>'
        )

    def _path(self, steps: str, paint: str) -> None:
        if steps:
            self._marks.append(f'<path d="{steps}" {paint}/>')

    def _across(self, xs: ArrayLike) -> Ints:
        return _in_units(self.x.share(xs))

    def _down(self, ys: ArrayLike) -> Ints:
        return _in_units(1 - self.y.share(ys))


def _in_units(shares: ArrayLike) -> Ints:
    return np.atleast_1d(np.rint(np.clip(np.nan_to_num(shares), -1e3, 1e3) * UNITS)).astype(np.int64)


def _stroke(colour: str, width: float, dash: str = "") -> str:
    dashes = f' stroke-dasharray="{dash}"' if dash else ""
    return f'stroke="{colour}" stroke-width="{width:g}" stroke-linejoin="round"{dashes}'


def _dot(colour: str, size: float) -> str:
    return f'stroke="{colour}" stroke-width="{size:g}" stroke-linecap="round"'


def _ticks(axis: Axis, side: str) -> str:
    """Each has the class of the least room that shows it. With less, only every second one is shown, and so on."""
    texts = list(axis.ticks.values())
    shares = axis.share(list(axis.ticks)).tolist()
    sizes = [(breadth(text) + 1.2) * DIGIT if side == "x" else LINE for text in texts]
    anchor = next((index for index, at in enumerate(axis.ticks) if at == 0), 0)
    needs: dict[int, int] = {}
    stride = 1
    for room in reversed(ROOMS):
        while any(
            (shares[b] - shares[a]) * room < (sizes[a] + sizes[b]) / 2
            for a, b in pairwise(range(anchor % stride, len(texts), stride))
        ):
            stride *= 2
        needs |= dict.fromkeys(range(anchor % stride, len(texts), stride), room)
    extent, edge = ("w", "left") if side == "x" else ("h", "bottom")
    return "".join(
        f'<span class="tick {side} {extent}{room}" style="{edge}:{shares[index]:.2%}">{written(texts[index])}</span>'
        for index, room in sorted(needs.items())
    )


def swatch(colour: str, shape: Shape = "box", dash: str = "") -> str:
    """A sample of a mark, for a key."""
    steps, paint = {
        "box": ("M5 0h12v12H5z", f'fill="{colour}"'),
        "line": ("M0 6h22", _stroke(colour, 2.5, dash)),
        "dot": ("M11 6h.01", _dot(colour, 8)),
    }[shape]
    return sample(f'<path d="{steps}" {paint}/>')


def sample(marks: str) -> str:
    """Of SVG that is 22 wide and 12 high, for a key."""
    return f'<svg viewBox="0 0 22 12" aria-hidden="true">{marks}</svg>'


def ramp(colours: Iterable[str], low: str, high: str) -> str:
    """A sample of a scale of colours, between the words for its ends, for a key."""
    shades = f'<i class="ramp" style="background:linear-gradient(90deg,{",".join(colours)})"></i>'
    return f"<span>{written(low)}</span>{shades}<span>{written(high)}</span>"


def key(entries: Iterable[tuple[str, str]]) -> str:
    """Each entry is a sample, as HTML, and the words that say what it means."""
    items = "".join(f"<li>{sample}<span>{written(meaning)}</span></li>" for sample, meaning in entries)
    return items and f'<ul class="key">{items}</ul>'


def note(text: str) -> str:
    return f'<p class="note">{written(text)}</p>'
