"""What a person reads, described once for the terminal, the HTML report and Jupyter."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.output.tables import Columns

if TYPE_CHECKING:
    import networkx

ROWS = 20  # of a table in a terminal; --out and --json have the rest
DIGITS = 4  # of a figure that is read; JSON and files have them all
PAGE_ROWS = 50_000  # of a table on a page


class Heading(Struct, frozen=True):
    text: str
    on_page: str | None = None


class Line(Struct, frozen=True):
    text: str
    tone: Literal["plain", "answer", "warning", "note"] = "plain"
    on_page: str | None = None  # for a reader who has only the page, if `text` has a flag or a line; "" for nothing


class Gloss(Struct, frozen=True):
    """What a term means. Only a page has it, and only the first time."""

    text: str


class Table(Struct, frozen=True):
    title: str
    columns: Columns
    omitted: int = 0
    whole: "Callable[[], Table] | None" = None  # what a page shows in its place, where a terminal's is cut short


class Folded(Struct, frozen=True):
    """What only a page has, and its reader opens at will. The blocks are made only for a page."""

    title: str
    blocks: "Callable[[], Iterable[Block]]"


class PageOnly(Struct, frozen=True):
    """Likewise, but in the open."""

    blocks: "Callable[[], Iterable[Block]]"


class Drawing(Struct, frozen=True):
    """Fixed-width art for a terminal, in the place of a chart."""

    text: str


class Bars(Struct, frozen=True):
    """One bar for each label; with `limits`, each inside the outline of what it could be."""

    title: str
    labels: Sequence[str]
    values: Sequence[float] | Floats
    limits: Sequence[float] | Floats | None = None


class Tornado(Struct, frozen=True):
    """For each label, bars from the `centre` to a figure at its low end and at its high one. None is infeasible."""

    title: str
    labels: Sequence[str]
    lows: Sequence[float | None]
    highs: Sequence[float | None]
    centre: float


class Curves(Struct, frozen=True):
    title: str
    x_label: str
    y_label: str
    series: dict[str, tuple[Sequence[float] | Floats, Sequence[float] | Floats]]


class HeatMap(Struct, frozen=True):
    """`values[j][i]` is the figure at `x[i]` and `y[j]`, or NaN if there is none. The title says what figure."""

    title: str
    x_label: str
    y_label: str
    x: Sequence[float | str]
    y: Sequence[float | str]
    values: Sequence[Sequence[float]] | Floats


class HistogramChart(Struct, frozen=True):
    """The distribution of a number, whose `values` ascend."""

    title: str
    x_label: str
    values: Floats
    probabilities: Floats
    marks: dict[str, float]


class Diagram(Struct, frozen=True):
    """A page has it last, and folded. The graph is built only if it is drawn."""

    title: str
    graph: Callable[[], "networkx.DiGraph[Any]"]


class NextTrip(Struct, frozen=True):
    name: str
    stops: Floats  # in order; NaN for one with no place
    route: Floats  # from where its crew is; empty where travel is free


class Itinerary(Struct, frozen=True):
    """Each array is [place, (x, y)], and may be empty."""

    start: Floats
    visited: Floats
    walked: Floats  # with a row of NaN between trips
    skipped: Floats
    trips: Sequence[NextTrip]

    def moved(self, move: Callable[[Floats], Floats]) -> "Itinerary":
        trips = [NextTrip(trip.name, move(trip.stops), move(trip.route)) for trip in self.trips]
        return Itinerary(move(self.start), move(self.visited), move(self.walked), move(self.skipped), trips)


class SiteMap(Struct, frozen=True):
    """The class `labels[classes[i]]` at each point."""

    title: str
    x: Floats
    y: Floats
    classes: Ints
    labels: Sequence[str]
    itinerary: Itinerary
    confidence: Floats | None = None
    axes: tuple[str, str] = ("x", "y")
    x_scale: float = 1.0  # the length of a unit of x, in units of y
    is_on_globe: bool = False


Chart = Bars | Tornado | Curves | HeatMap | HistogramChart | Diagram | SiteMap
Block = Heading | Line | Gloss | Table | Folded | PageOnly | Drawing | Chart


class Figure(float):
    """A number that knows how it is written. `output/digits.py` makes them."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, value: float, text: str = "") -> Self:
        figure = super().__new__(cls, value)
        figure.text = text
        return figure

    def __str__(self) -> str:
        return self.text


def number(value: float, digits: int = DIGITS) -> str:
    """So many digits, yet every whole digit of a sum of money, and never 1 for what is only nearly certain."""
    size = abs(value)
    if not math.isfinite(size) or size >= 1e15:
        return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"
    if size >= 999:
        text = f"{value:,.{max(digits - len(str(int(size))), 0)}f}"
        return text.rstrip("0").removesuffix(".") if "." in text else text
    if 1e-12 < 1 - size < 10.0**-digits:
        digits = -math.floor(math.log10(1 - size))
    return f"{value + 0.0:.{digits}g}"


def to_its_error(value: float, stderr: float) -> str:
    """Down to the first digit of the error, or its second after a 1; yet never 0 or 1 for what is not."""
    if not 1e-7 * abs(value) < stderr < math.inf or value in (0, 1) or not 1e-4 <= abs(value) < 1e15:
        return number(value, 2 if stderr > abs(value) / 100 else DIGITS)
    places = -math.floor(math.log10(stderr / 1.95))
    rounded = round(value, places)
    if rounded == 0 or (rounded == 1 and value < 1):
        return number(value, 1 if rounded == 0 else max(places, 1))
    return f"{rounded:,.{max(places, 0)}f}"


def error_text(stderr: float) -> str:
    return to_its_error(stderr, stderr)


def in_words(value: float, stderr: float | None) -> str:
    """A figure that may be an estimate."""
    return number(value) if stderr is None else f"about {to_its_error(value, stderr)} ± {error_text(stderr)}"


def cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if cell is None or cell != cell:
        return ""
    return number(cell) if isinstance(cell, int | float) and not isinstance(cell, Figure) else str(cell)


def is_numeric(column: list[Any]) -> bool:
    return any(isinstance(cell, int | float) and not isinstance(cell, bool) for cell in column)
