"""The influence diagram and the resource graph, laid out once for paper and once for a phone.

A drawing shrinks only as far as its text stays legible. What fits in no layout is a list of the same links.
"""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

import networkx as nx
from msgspec import Struct

from pdecm.output.report.frame import key, note, sample
from pdecm.output.report.graphviz import Course, Link, Placed, Point, Size, placed
from pdecm.output.report.lettering import breadth, written
from pdecm.output.report.palette import BLUE, GREY, INK, PALE, SLATE

MOST_BOXES, MOST_LINKS = 60, 120  # more fit on no sheet
PAPER, PHONE = (680, 880), (356, 2400)  # px of room, across and down
LEAST_SCALE = 0.85  # of text of 12 px
LETTER, LINE, MARGIN = 6.9, 14, 5  # px
_LETTERS_IN_LINE, _MOST_LINES = 17, 7


class _Kind(Struct, frozen=True):
    fill: str
    shape: str
    meaning: str
    leads: str = "depends on"  # the list of what points to it
    edge: str = GREY


class _Stroke(Struct, frozen=True):
    colour: str
    dash: str
    meaning: str
    is_pointed: bool = True


_KINDS = {
    "action": _Kind("#fde9c8", "square", "a decision", "is decided knowing"),
    "prv": _Kind("#e4eefa", "round", "uncertain"),
    "observed": _Kind("#c5ced8", "round", "uncertain, but observed in some cases"),
    "utility": _Kind("#d9f0e4", "pointed", "a gain or a loss"),
    "parfactor": _Kind("#e9e0f3", "square", "a tie between uncertain things", "ties together"),
    "group": _Kind("#eef2f6", "round", "a group that is treated alike"),
    "value": _Kind("#fde9c8", "square", "a choice", "is for"),
    "limit": _Kind("#f8dcd6", "pointed", "a rule that the plan must keep", "bears on"),
    "resource": _Kind("#dcebf7", "round", "a resource", "is drawn on by"),
}
_BACKING = _Kind("#fff", "square", "", edge=PALE)  # of a caption
_PADDING = 8, 3
_STROKES = {
    "cause": _Stroke(SLATE, "", "from a cause to its effect"),
    "known": _Stroke(SLATE, "5 3", "known when the decision is made"),
    "tie": _Stroke(SLATE, "", "is tied to", is_pointed=False),
    "member": _Stroke(SLATE, "", "who gets it, and how many"),
    "use": _Stroke(BLUE, "", "uses this much"),
    "unused": _Stroke(GREY, "2 3", "would use it, but is not chosen"),
    "rule": _Stroke("#b5533c", "5 3", "falls under the rule"),
}


class _Text(Struct, frozen=True):
    lines: list[str]
    remarks: list[str]  # below them, and paler

    @classmethod
    def of(cls, about: dict[str, Any]) -> "_Text":
        return cls(_wrapped(about.get("label", "")), _wrapped(about.get("remark", "")))

    def size(self, across: float, down: float) -> Size:
        lines = self.lines + self.remarks
        return max(map(breadth, lines), default=0) * LETTER + across, len(lines) * LINE + down

    def svg(self, centre: Point) -> Iterator[str]:
        lines = self.lines + self.remarks
        for row, line in enumerate(lines):
            y = centre[1] + (row - len(lines) / 2) * LINE + 11
            colour = INK if row < len(self.lines) else SLATE
            yield f'<text x="{centre[0]:.0f}" y="{y:.0f}" fill="{colour}">{written(line)}</text>'


def diagram(whole: "nx.DiGraph[Any]") -> str:
    """Nodes and edges have a `kind`, and may have a `label` and a `remark`. A node that `repeats` is a stack."""
    alone = list(nx.isolates(whole))
    graph = whole.copy()
    graph.remove_nodes_from(alone)
    if not graph:
        return ""
    drawing = _Drawing(graph)
    wide = drawing.fitted(PAPER, (None, MOST_BOXES, 8, 6, 5, 4, 3))
    if wide is None:
        shown = _listed(graph)
    elif wide.width + 2 * MARGIN <= PHONE[0] / LEAST_SCALE:
        shown = drawing.html(wide, PAPER)
    else:
        narrow = drawing.fitted(PHONE, (MOST_BOXES, 4, 3, 2, 1))
        shown = f'<div class="wide">{drawing.html(wide, PAPER)}</div>'
        shown += f'<div class="narrow">{drawing.html(narrow, PHONE) if narrow else _listed(graph)}</div>'
    names = "; ".join(whole.nodes[node]["label"] for node in alone)
    return shown + (names and note(f"Linked to none of these: {names}."))


class _Drawing:
    def __init__(self, graph: "nx.DiGraph[Any]") -> None:
        self._nodes = [about for _, about in graph.nodes(data=True)]
        self._edges = [about for _, _, about in graph.edges(data=True)]
        self._texts = list(map(_Text.of, self._nodes))
        self._captions = list(map(_Text.of, self._edges))
        self._sizes = [
            text.size(24 if _KINDS[node["kind"]].shape == "pointed" else 14, 10)
            for node, text in zip(self._nodes, self._texts, strict=True)
        ]
        numbers = {node: at for at, node in enumerate(graph)}
        self._links = [
            Link(
                numbers[a], numbers[b], text.size(*_PADDING) if text.lines else None, _STROKES[edge["kind"]].is_pointed
            )
            for (a, b, edge), text in zip(graph.edges(data=True), self._captions, strict=True)
        ]

    def fitted(self, room: Size, tries: tuple[int | None, ...]) -> Placed | None:
        if len(self._sizes) > MOST_BOXES or len(self._links) > MOST_LINKS:
            return None
        layouts = (placed(self._sizes, self._links, abreast) for abreast in tries)
        return next((layout for layout in layouts if _scale(layout, room) >= LEAST_SCALE), None)

    def html(self, layout: Placed, room: Size) -> str:
        marks: list[str] = []
        for edge, course in zip(self._edges, layout.courses, strict=True):
            marks += _arrow(course, _STROKES[edge["kind"]])
        for caption, course in zip(self._captions, layout.courses, strict=True):
            if course.caption:
                marks += [_box(_BACKING, course.caption, caption.size(*_PADDING)), *caption.svg(course.caption)]
        for node, text, size, centre in zip(self._nodes, self._texts, self._sizes, layout.centres, strict=True):
            marks += [_box(_KINDS[node["kind"]], centre, size, node.get("repeats", False)), *text.svg(centre)]
        width, height = layout.width + 2 * MARGIN, layout.height + 2 * MARGIN
        widest = width * min(room[1] / height, 1.1)
        frame = f'viewBox="{-MARGIN} {-MARGIN} {width:.0f} {height:.0f}" style="max-width:{widest:.0f}px"'
        return f'<svg class="diagram" {frame}>{"".join(marks)}</svg>{self._key()}'

    def _key(self) -> str:
        kinds = [kind for name, kind in _KINDS.items() if any(node["kind"] == name for node in self._nodes)]
        strokes = [each for name, each in _STROKES.items() if any(edge["kind"] == name for edge in self._edges)]
        samples = [(_box(kind, (11, 6), (20, 11)), kind.meaning) for kind in kinds]
        if any(node.get("repeats") for node in self._nodes):
            samples.append((_box(_Kind("#fff", "square", ""), (9, 4.5), (16, 8), True), "one for each of many"))
        for stroke in strokes:
            line = Course([[(0, 6), (5, 6), (10, 6), (15, 6)]], (22, 6) if stroke.is_pointed else None, None)
            samples.append(("".join(_arrow(line, stroke)), stroke.meaning))
        return key((sample(marks), words) for marks, words in samples)


def _scale(layout: Placed, room: Size) -> float:
    return min(room[0] / (layout.width + 2 * MARGIN), room[1] / (layout.height + 2 * MARGIN))


def _wrapped(text: str) -> list[str]:
    letters = max(_LETTERS_IN_LINE, math.ceil(1.3 * len(text) / _MOST_LINES))
    return [line for part in text.split("\n") for line in textwrap.wrap(part, letters)]


def _box(kind: _Kind, centre: Point, size: Size, repeats: bool = False) -> str:
    """As in any influence diagram: round for chance, square for a decision, pointed for a utility."""
    (x, y), (width, height) = centre, size
    paint = f'fill="{kind.fill}" stroke="{kind.edge}"'
    if kind.shape == "pointed":
        tip = min(9, width / 4)
        side, half = width - 2 * tip, height / 2
        steps = f"l{tip} {-half}h{side:.1f}l{tip} {half}l{-tip} {half}h{-side:.1f}z"
        shape = f'<path d="M{x - width / 2:.1f} {y:.1f}{steps}" {paint}/>'
    else:
        corner = (
            f'x="{x - width / 2:.1f}" y="{y - height / 2:.1f}" rx="{min(12, height / 2) * (kind.shape == "round")}"'
        )
        shape = f'<rect {corner} width="{width:.1f}" height="{height:.1f}" {paint}/>'
    return f'<g transform="translate(3 3)">{shape}</g>' * repeats + shape


def _arrow(course: Course, stroke: _Stroke) -> Iterator[str]:
    dashes = f' stroke-dasharray="{stroke.dash}"' if stroke.dash else ""
    for curve in course.curves:
        first, *rest = (f"{x:.1f} {y:.1f}" for x, y in curve)
        yield f'<path d="M{first}C{" ".join(rest)}" fill="none" stroke="{stroke.colour}"{dashes}/>'
    if course.tip:
        base, tip = complex(*course.curves[-1][-1]), complex(*course.tip)
        corners = (base + (tip - base) * turn for turn in (1, 0.38j, -0.38j))
        yield f'<path d="M{" ".join(f"{z.real:.1f} {z.imag:.1f}" for z in corners)}z" fill="{stroke.colour}"/>'


def _listed(graph: "nx.DiGraph[Any]") -> str:
    def told(name: str, *details: str | None) -> str:
        said = ", ".join(filter(None, details)).replace("\n", ", ")
        return name + (said and f" ({written(said)})")

    items = []
    for node, about in graph.nodes(data=True):
        sources = [
            told(written(graph.nodes[tail]["label"]), edge.get("label"), edge.get("remark"))
            for tail, edge in graph.pred[node].items()
        ]
        if sources:
            subject = told(f"<b>{written(about['label'])}</b>", about.get("remark"))
            items.append(f"<li>{subject} {_KINDS[about['kind']].leads} {'; '.join(sources)}.</li>")
    excuse = note(f"A drawing of these {len(graph):,} boxes would not be legible here, so their links are listed.")
    return f'{excuse}<ul class="links">{"".join(items)}</ul>'
