"""A survey's maps: the likeliest value at each place with the way to walk, and how sure each value is."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.output.blocks import Itinerary, NextTrip, SiteMap, number
from pdecm.output.report.axes import Axis, axis
from pdecm.output.report.callouts import callouts, capacity
from pdecm.output.report.frame import TALLEST, Plot, key, note, ramp, sample, swatch
from pdecm.output.report.lettering import written
from pdecm.output.report.palette import GREY, HEAT, INK, SLATE, shades

MOST_TILES = 900  # more places than this are merged into runs of cells
MOST_CELLS = 200  # across or down
WIDTHS = {"tight": 265, "roomy": 480}  # px: the least of a plot that has each arrangement of its numbers
CLASSES = ("#d3dfc8", "#eda74a", "#62b596", "#cf8fb8", "#86c5ec", "#dd7f63", "#a395d9", "#b8a94e", "#8c6d5a")
DOUBT = ("#8c3b0b", "#e08a1e", "#f3d58a", "#d5e3ee")  # from unsure, which stands out, to sure
CREWS = ("#123f8c", "#a3123a", "#0b5d3b", "#5b2a9d", "#6b4200", "#005f73", "#333b45")
LOOKS = ("", "square open", "square", "open")  # so that crews differ on grey paper too
SKIPPED = "#d01c1c"
TOSS_UP = "#b9c0ca"
_CLEAR_LEAD = 1.1  # times an even chance
_LEVELS = 12
_SHAPES = 0.8, 2.0  # the least and most of a map's width over its height
_FARTHEST_START = 0.6  # from the field, in its own size, that still leaves room for it
_CLOSE_UP = 0.3  # of the map's size, within which crowded stops get a map of their own
_LEAST_KNOT, _MOST_KNOTS = 5, 3
_MOST_SHARING = 12  # stops, past which each crew has a map of its own
_BADGE = 20  # px
_NOWHERE = np.zeros((0, 2))
_GAP = (np.nan, np.nan)
_CROSS = np.array([(-1, -1), (1, 1), _GAP, (-1, 1), (1, -1), _GAP]) * 4.5
_TRIANGLE = np.array([(0, 5), (-5, -4), (5, -4), (0, 5), (0, -4)]) * 0.7


def site_map(chart: SiteMap) -> str:
    if not len(chart.x):
        return ""
    way = chart.itinerary
    points = np.column_stack([chart.x, chart.y]).astype(float)
    side = _spacing(points * (chart.x_scale, 1))
    field = np.vstack([points, *map(_placed, (_stops(way), way.visited, way.skipped))])
    count = len(chart.labels)
    colours = CLASSES[:count] if count <= len(CLASSES) else tuple(shades(HEAT[1:], min(count, 48)))
    codes = chart.classes * len(colours) // count
    if count <= len(CLASSES):
        legend = [(swatch(colour), label) for colour, label in zip(colours, chart.labels, strict=True)]
    else:
        legend = [(ramp(HEAT[1:], chart.labels[0], chart.labels[-1]), "")]
    if chart.confidence is not None and (is_open := chart.confidence < _CLEAR_LEAD / count).any() and count > 1:
        codes, colours = np.where(is_open, len(colours), codes), (*colours, TOSS_UP)
        legend.append((swatch(TOSS_UP), "too close to call"))

    def sheet(covered: Floats) -> _Sheet:
        found = _Sheet(chart, points, side, covered)
        found.fill(codes, colours, -np.bincount(codes)[codes])  # what is rare is never hidden
        return found

    def numbered(title: str, covered: Floats, shown: Itinerary) -> Iterator[tuple[str, str]]:
        """Stops that are knotted together are numbered on a map of their own."""
        own, stops = sheet(_with_start(covered, way, (chart.x_scale, 1), side)), _stops(shown)
        knots = own.knots(stops)
        html = own.with_way(shown, legend, ~np.any([np.zeros(len(stops), bool), *knots], axis=0))
        yield title, html + note("Sites that lie close together are numbered below.") * bool(knots)
        for knot in knots:
            yield f"{title}, close up" if title else "Close up", sheet(stops[knot]).with_way(shown, legend, knot)

    if 1 < len(way.trips) <= len(CREWS) and len(_stops(way)) > _MOST_SHARING:
        maps: list[tuple[str, str]] = []
        for trip in way.trips:
            trips = [each if each is trip else NextTrip("", _NOWHERE, _NOWHERE) for each in way.trips]
            alone = replace(way, visited=_NOWHERE, walked=_NOWHERE, trips=trips)
            maps += numbered(trip.name.capitalize(), _placed(trip.stops), alone) if len(_placed(trip.stops)) else []
        whole = sheet(_with_start(field, way, (chart.x_scale, 1), side))
        maps.append(("All crews, and what is done", whole.with_way(way, legend, np.zeros(len(_stops(way)), bool))))
    else:
        maps = list(numbered("", field, way))
    if chart.confidence is not None:
        low = min(1 / count, 0.5, float(np.floor(np.nanmin(chart.confidence) * 20 + 0.1) / 20))
        levels = np.rint((np.nan_to_num(chart.confidence, nan=low) - low) / (1 - low) * (_LEVELS - 1)).astype(np.int64)
        doubts = _Sheet(chart, points, side, points)
        doubts.fill(levels.clip(0, _LEVELS - 1), tuple(shades(DOUBT, _LEVELS)), -levels)
        scale = key([(ramp(DOUBT, f"{low:.0%}", "100%"), "")])
        maps.append(("How sure the map is: the chance that it is right at each place", doubts.html() + scale))
    return "".join(f'<div class="map">{title and f"<b>{written(title)}</b>"}{html}</div>' for title, html in maps)


class _Sheet(Plot):
    """A plot to scale that covers some places. `side` is that of a tile, in units of y."""

    def __init__(self, chart: SiteMap, points: Floats, side: float, covered: Floats) -> None:
        self._scale = np.array([chart.x_scale, 1])
        size = np.ptp(covered, axis=0) * self._scale
        size = size + side + 0.08 * size.max()
        size = np.maximum(size, [size[1] * _SHAPES[0], size[0] / _SHAPES[1]])
        self._size = size / self._scale
        self._low = (covered.min(axis=0) + covered.max(axis=0) - self._size) / 2
        self._shape = float(size[0] / size[1])
        self._tile = side / self._scale
        self._is_shown = self._holds(points, self._tile / 2)
        self._points = points[self._is_shown]
        x, y = (self._axis(chart, points, at) for at in range(2))
        super().__init__(x, y, self._shape, grid="")

    def _axis(self, chart: SiteMap, points: Floats, at: int) -> Axis:
        """The ticks of a grid name only rows and columns that it has."""
        values = points[:, at]
        is_grid = bool(np.all(values == np.rint(values))) and not chart.is_on_globe
        found = axis(chart.axes[at], [self._low[at], self._low[at] + self._size[at]], 0, is_grid, commas=False)
        ticks = found.ticks
        if is_grid and self._tile[at] == 1:
            ticks = {tick: text for tick, text in ticks.items() if values.min() <= tick <= values.max()} or ticks
        if chart.is_on_globe and not at:
            decimals = len(next(iter(ticks.values()), "").partition(".")[2])
            ticks = {tick: f"{tick - 360 * round(tick / 360):.{decimals}f}" for tick in ticks}
        return replace(found, ticks=ticks)

    def fill(self, codes: Ints, colours: tuple[str, ...], precedence: Ints) -> None:
        """Where places share a cell, that of the highest `precedence` gives it its colour."""
        order = np.argsort(precedence[self._is_shown], kind="stable")
        points, codes = self._points[order], codes[self._is_shown][order]
        if len(points) > MOST_TILES:
            self._cells(points, codes, colours)
            return
        half = np.maximum(self._tile, self._size[0] * self._scale[0] / self._scale / 70) / 2
        for code in dict.fromkeys(codes.tolist()):
            x, y = points[codes == code].T
            self.boxes(x - half[0], x + half[0], y - half[1], y + half[1], colours[code], "#fff")

    def _cells(self, points: Floats, codes: Ints, colours: tuple[str, ...]) -> None:
        """Each run of one colour along a row is a stroke as wide as the row."""
        cell = self._tile * np.ceil(np.max(self._size / self._tile) / MOST_CELLS)
        corner = points.min(axis=0) - self._tile / 2
        columns, rows = ((points - corner) / cell).astype(np.int64).T
        grid = np.full((rows.max() + 1, columns.max() + 2), -1)
        grid[rows, columns] = codes
        starts = np.flatnonzero(np.diff(grid.ravel(), prepend=-2))
        lengths = np.diff(starts, append=grid.size)
        paths = []
        for code in np.unique(codes):
            is_own = grid.ravel()[starts] == code
            row, column = np.divmod(starts[is_own], grid.shape[1])
            moves = column - np.append(0, (column + lengths[is_own])[:-1]), np.diff(row, prepend=0), lengths[is_own]
            steps = "".join(f"m{dx} {dy}h{run}" for dx, dy, run in np.column_stack(moves).tolist())
            paths.append(f'<path d="M0 .5{steps}" stroke="{colours[code]}"/>')
        far = corner + cell * grid.shape[::-1]
        (left, right), (bottom, top) = self._across([corner[0], far[0]]), self._down([corner[1], far[1]])
        matrix = f"{(right - left) / grid.shape[1]:.4f} 0 0 {(top - bottom) / grid.shape[0]:.4f} {left} {bottom}"
        self._marks.append(f'<g class="cells" shape-rendering="crispEdges" transform="matrix({matrix})">')
        self._marks += [*paths, "</g>"]

    def knots(self, stops: Floats) -> list[Mask]:
        """The largest sets of stops that cannot be told apart here on a phone, and could on a map of their own."""
        if len(stops) < _LEAST_KNOT:
            return []
        pixels = np.nan_to_num(stops - self._low) / self._size * [1, 1 / self._shape] * WIDTHS["tight"]
        squares, square_of = np.unique(pixels // (_BADGE / 2), axis=0, return_inverse=True)
        tree = KDTree(squares)
        parts = connected_components(tree.sparse_distance_matrix(tree, 2, np.inf))[1][square_of]
        largest = np.argsort(-np.bincount(parts), kind="stable")[:_MOST_KNOTS]
        knots = [(parts == part) & np.isfinite(stops[:, 0]) for part in np.sort(largest)]
        extents = [(knot, np.ptp(stops[knot], axis=0)) for knot in knots if knot.sum() >= _LEAST_KNOT]
        return [knot for knot, extent in extents if np.all(extent + self._tile < _CLOSE_UP * self._size)]

    def with_way(self, way: Itinerary, legend: list[tuple[str, str]], numbered: Mask) -> str:
        """As HTML, with its key."""
        legend, notes = legend.copy(), ""
        is_numbered = bool(numbered.any())
        pixel = self._size[0] / min(420, TALLEST * self._shape) * self._scale[0] / self._scale
        if len(way.walked) > 1:
            self.line(*_columns(way.walked), GREY, 1.3 if len(way.walked) < 500 else 0.4)
            legend.append((swatch(GREY, "line"), "route already walked"))
        if len(visited := way.visited[self._holds(way.visited)]):
            self.dots(*_columns(visited), SLATE, float(np.clip(130 / np.sqrt(len(self._points) + 1), 2.5, 7)))
            legend.append((swatch(SLATE, "dot"), "visited"))
        for at, trip in enumerate(way.trips):
            self.line(*_columns(trip.route), "#fff", 3.5)
            self.line(*_columns(trip.route), CREWS[at % len(CREWS)], 2, "6 3")
        if len(skipped := way.skipped[self._holds(way.skipped)]):
            self._outlined((skipped[:, None] + _CROSS * pixel).reshape(-1, 2), SKIPPED, 2.5)
            legend.append((sample(f'<path d="M7 2l8 8m0-8l-8 8" stroke="{SKIPPED}" stroke-width="2"/>'), "skipped"))
        start = way.start[self._holds(way.start)]
        if len(start):
            self._outlined(start + _TRIANGLE * pixel, INK, 5.5)
            legend.append((sample(f'<path d="M11 0l7 12H4z" fill="{INK}"/>'), "start"))
        elif len(way.start):
            x, y = (number(each, 9) for each in way.start[0].tolist())
            notes += note(f"The start lies off this map, at {self.x.title} {x} and {self.y.title} {y}.")
        for at, trip in enumerate(way.trips):
            colour = CREWS[at % len(CREWS)]
            self.dots(*_columns(trip.stops), colour, 6)
            badge = f'<i class="stop {LOOKS[at % len(LOOKS)]}" style="--crew:{colour}">1</i>'
            entry = (
                (badge, trip.name + ", in order" * (len(trip.route) > 1))
                if is_numbered
                else (swatch(colour, "dot"), trip.name)
            )
            legend += [entry] if len(trip.stops) else []
        if routed := [CREWS[at % len(CREWS)] for at, trip in enumerate(way.trips) if len(trip.route) > 1]:
            legend.append((swatch(INK if routed[1:] else routed[0], "line", "6 3"), "route to walk"))
        if is_numbered:
            notes += self._number(way, numbered, start)
        return self.html() + key(legend) + notes

    def _number(self, way: Itinerary, numbered: Mask, start: Floats) -> str:
        """Gives a note if there is no room for every number."""
        stops = _stops(way)
        crews = np.repeat(np.arange(len(way.trips)), [len(trip.stops) for trip in way.trips])
        orders = np.concatenate([np.arange(len(trip.stops)) for trip in way.trips])
        badge = np.array([max(_BADGE, 7 * len(str(orders.max() + 1)) + 6), _BADGE])
        most = capacity(np.array([1, 1 / self._shape]) * WIDTHS["tight"], badge)
        placed = np.flatnonzero(numbered & np.isfinite(stops[:, 0]))
        stride = -(-len(placed) // most)
        chosen = placed[(orders[placed] % max(stride, 1) == 0)][:most]
        for arrangement, width in WIDTHS.items():
            room = np.array([1, 1 / self._shape]) * width
            pixel = self._size / room
            spots = callouts((stops[chosen] - self._low) / pixel, (start - self._low) / pixel, room, badge)
            spots = spots * pixel + self._low
            self._marks.append(f'<g class="{arrangement}">')
            leaders = np.stack([stops[chosen], spots, np.full_like(spots, np.nan)], axis=1)
            self.line(*_columns(leaders.reshape(-1, 2)), INK, 0.8)
            self._marks.append("</g>")
            for (x, y), crew, order in zip(spots.tolist(), crews[chosen], orders[chosen], strict=True):
                style = f"left:{self.x.share(x):.2%};bottom:{self.y.share(y):.2%};--crew:{CREWS[crew % len(CREWS)]}"
                kind = f"at stop {arrangement} {LOOKS[crew % len(LOOKS)]}"
                self._words.append(f'<span class="{kind}" style="{style}">{written(order + 1)}</span>')
        return note(f"There is room to number only one stop in {stride:,}. The table has them all.") * (stride > 1)

    def _outlined(self, points: Floats, colour: str, width: float) -> None:
        self.line(*_columns(points), "#fff", width + 2.5)
        self.line(*_columns(points), colour, width)

    def _holds(self, points: Floats, slack: Floats | float = 0.0) -> Mask:
        is_within = (points >= self._low - slack) & (points <= self._low + self._size + slack)
        return np.asarray(is_within.all(axis=1))


def _columns(points: Floats) -> tuple[Floats, Floats]:
    return points[:, 0], points[:, 1]


def _stops(way: Itinerary) -> Floats:
    return np.vstack([_NOWHERE, *(trip.stops for trip in way.trips)])


def _placed(points: Floats) -> Floats:
    return points[np.isfinite(points[:, 0])]


def _with_start(field: Floats, way: Itinerary, scale: tuple[float, float], side: float) -> Floats:
    """A start that is far away would leave no room for the field."""
    beyond = np.maximum(field.min(axis=0) - way.start, way.start - field.max(axis=0)) * scale
    is_near = np.all(beyond <= _FARTHEST_START * np.max(np.ptp(field, axis=0) * scale) + 2 * side)
    return np.vstack([field, way.start]) if is_near else field


def _spacing(points: Floats) -> float:
    """The usual distance to the nearest other site, so that the tiles of a grid just touch."""
    distinct = np.unique(points, axis=0)
    if len(distinct) < 2:
        return 1.0
    distances, _ = KDTree(distinct).query(distinct, k=[2], p=np.inf)
    return float(np.median(distances))
