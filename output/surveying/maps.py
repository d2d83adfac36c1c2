"""A survey's conclusion as tables, and as a map where its sites have places."""

import math
import string
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, distinct
from pdecm.grammar.source import printable
from pdecm.output.blocks import Block, Drawing, Line, PageOnly, SiteMap
from pdecm.output.estimates import doubt_of, not_converged
from pdecm.output.labels import Wording
from pdecm.output.surveying.coordinates import Coordinates
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.itineraries import axis_titles, itinerary, stop_tables
from pdecm.output.surveying.places import Layer, layers
from pdecm.output.tables import Coded, Columns, Detailed, unused
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.history import History
from pdecm.runtime.surveys.rules import Trips, sites_of

_WIDEST = 100  # characters
_TALLEST = 50
_SPARSEST = 4  # cells for each point, past which the points are no lattice
_NARROWEST_DEGREE = 0.01  # of longitude, in degrees of latitude
_SURE = 0.6
_TINY = 1e-4  # a standard error
UNSETTLED = not_converged(
    "too few draws of the params fit the visits, or belief propagation did not settle under them, so the map, its "
    "confidence and its totals may be far off. A time limit gives more draws."
)
UNMIXED = not_converged(
    "the Markov chains did not mix, so the map, its confidence and its totals may be off by far more "
    "than their standard errors. A time limit gives them longer."
)
_UNSURE = "The estimates did not settle, so the map, its confidence and its totals may be far off."


def quality(conclusion: Conclusion) -> float:
    """The criterion's value for the map."""
    log = conclusion.log_probability
    return float(conclusion.confidence.sum()) if log is None else math.exp(log)


def quality_stderr(conclusion: Conclusion) -> float:
    if not conclusion.chance:
        return 0.0
    return conclusion.chance.stderr * (1 if conclusion.log_probability is None else quality(conclusion))


def conclusion_fields(conclusion: Conclusion) -> dict[str, Any]:
    chance = conclusion.chance
    log = conclusion.log_probability
    fields = {
        "quality": quality(conclusion),
        "quality_stderr": quality_stderr(conclusion),
        "map_status": "approximate" if chance else "exact",
        "map_method": conclusion.method,
        "confidence_stderr": float(chance.errors.max(initial=0)) if chance else 0.0,
        "converged": conclusion.converged,
    }
    if conclusion.learned:
        from pdecm.output.surveying.learned import learned_fields

        fields |= learned_fields(conclusion.learned)
    if log is not None:
        fields |= {"log_probability": log, "log_probability_stderr": chance.stderr if chance else 0.0}
    return fields


def method_lines(conclusion: Conclusion, words: Wording) -> Iterator[Block]:
    """How a map that is not exact was made, and how far to trust it."""
    if not (chance := conclusion.chance):
        return
    if conclusion.learned:
        from pdecm.output.surveying.learned import learned_lines

        yield from learned_lines(conclusion.learned, chance, words)
        if not chance.mixed:
            yield Line(UNSETTLED, "warning", _UNSURE)
    elif chance.mixed:
        method = f"The map is from {chance.sweeps:,} sweeps of Markov chains that started far apart and came to agree"
        yield Line(
            f"{method}. No confidence has a standard error above {chance.errors.max(initial=_TINY):.2g}.", "note"
        )
    else:
        yield Line(UNMIXED, "warning", _UNSURE)


def conclusion_tables(guide: Guide, conclusion: Conclusion) -> dict[str, Columns]:
    coordinates = Coordinates(guide)
    tables = {}
    for layer in layers(guide):
        places = coordinates.columns(layer.points) if layer.is_placed.any() else {}
        tables[layer.variable.name] = conclusion_columns(layer, conclusion, places)
    return tables


def conclusion_columns(layer: Layer, conclusion: Conclusion, coordinates: Columns) -> Columns:
    variable = layer.variable
    labels = variable.range.labels()
    pairs = zip(variable.logvars, layer.positions, strict=True)
    plain: Columns = {logvar.name: logvar.domain.labels(at) for logvar, at in pairs}
    plain[variable.name] = Coded(labels, conclusion.values[layer.own])
    plain[unused("confidence", plain)] = conclusion.confidence[layer.own]
    chances = {f"P({label})": conclusion.chances[layer.own, value] for value, label in enumerate(labels)}
    return Detailed(plain, coordinates | chances)


def site_maps(
    guide: Guide, conclusion: Conclusion, visited: Ints, trips: Trips, title: str = "", history: History | None = None
) -> Iterator[Block]:
    """A map of each reconstructed PRV that has places, or else of the sites; and a table of those that are next.

    Those sites of the trips that are not visited are next.
    """
    rules = guide.survey.rules
    words = Wording(guide.stated.model, on_page=True)
    batch = np.setdiff1d(np.array(sites_of(trips), np.int64), visited)
    way = itinerary(rules, visited, trips, history)
    tables = [PageOnly(partial(stop_tables, guide, trips))] if len(batch) else []

    def chart(name: str, points: Floats, classes: Ints, labels: list[str], confidence: Floats | None) -> SiteMap:
        scale, near = 1.0, way
        if rules.is_on_globe:
            scale = max(float(np.cos(np.radians(points[:, 1].mean()))), _NARROWEST_DEGREE)
            points, near = _around(points[0, 0], points), way.moved(partial(_around, points[0, 0]))
        x, y = points.T
        return SiteMap(
            name, x, y, classes, labels, near, confidence, axis_titles(guide, words), scale, rules.is_on_globe
        )

    placed_layers = [layer for layer in layers(guide) if layer.is_placed.any()]
    for layer in placed_layers:
        placed, variable = layer.is_placed, layer.variable
        classes = conclusion.values[layer.own][placed]
        confidence = conclusion.confidence[layer.own][placed]
        name = (
            f"{'Where to go, and the' if len(batch) else 'The'} likeliest map of “{words.name(variable.name)}”{title}"
        )
        yield (drawn := chart(name, layer.points[placed], classes, words.values(variable), confidence))
        yield from tables if layer is placed_layers[0] else ()
        coming = _around(drawn.x[0], rules.places[batch]) if rules.is_on_globe else rules.places[batch]
        points, coming = (each * (drawn.x_scale, 1) for each in (np.column_stack([drawn.x, drawn.y]), coming))
        seen = layer.has_site_in(guide, visited)[placed]
        labels = variable.range.labels()
        yield Drawing(_drawing(f"{variable.name}{title}", points, classes, labels, confidence, seen, coming))
    if not placed_layers:
        if len(places := rules.places[np.isfinite(rules.places[:, 0])]):
            yield chart("The sites", places, np.zeros(len(places), np.int64), ["site"], None)
        yield from tables


def _around(longitude: float, places: Floats) -> Floats:
    """So that a field on the date line stays in one piece."""
    return np.asarray(places - np.round((places - longitude) / 360) * (360, 0))


def _drawing(
    title: str, points: Floats, classes: Ints, labels: list[str], confidence: Floats, seen: Mask, batch: Floats
) -> str:
    """North is up. Where points share a character, one to visit wins, then one that was visited."""
    batch = batch[np.isfinite(batch[:, 0])]
    everything = np.vstack([points, batch])
    columns, rows = _cells(everything).T
    letters = _letters(labels)
    marks = np.where(confidence < _SURE, ".", np.array(letters)[classes])
    marks = np.where(seen, np.strings.upper(np.array(letters)[classes]), marks)
    order = np.append(np.argsort(seen + confidence / 2, kind="stable"), np.arange(len(points), len(everything)))
    canvas = np.full((rows.max() + 1, columns.max() + 1), " ")
    canvas[rows[order], columns[order]] = np.append(marks, ["*"] * len(batch))[order]
    gap = " " if canvas.shape[1] <= _WIDEST // 2 else ""
    shown = [f"{letters[value]} {labels[value]}" for value in distinct(classes[marks != "."])[:12]]
    notes = {"capitals were visited": seen.any(), f". is under {_SURE:.0%} sure": "." in marks, "* is next": len(batch)}
    key = "; ".join([*shown, *(note for note, applies in notes.items() if applies)])
    return "\n".join([printable(title), *(("  " + gap.join(row)).rstrip() for row in canvas), "  " + printable(key)])


def _letters(labels: list[str]) -> list[str]:
    """Each value's initial if those differ, and otherwise the alphabet. `false` and `true` would look too alike."""
    initials = ["o", "x"] if labels == ["false", "true"] else [label[:1].lower() for label in labels]
    if len(set(initials) & set(string.ascii_lowercase)) == len(labels):
        return initials
    return [string.ascii_lowercase[value % 26] for value in range(len(labels))]


def _cells(points: Floats) -> Ints:
    """[point, (column, row)]: one cell for each step of a lattice, or else square cells, somewhat more than points."""
    offsets = np.abs(points - [points[:, 0].min(), points[:, 1].max()])
    spans = offsets.max(axis=0)
    steps = np.array([np.diff(distinct(axis)).min(initial=np.inf) for axis in offsets.T])
    if np.prod(np.round(spans / steps) + 1) > _SPARSEST * len(points):
        steps[:] = max(np.sqrt(spans.prod() / len(points) / 2), spans.max() / len(points) / 2)
    steps = np.maximum(steps, spans / [_WIDEST - 1, _TALLEST - 1])
    return np.asarray(np.round(offsets / steps), np.int64)


def mixture_lines(guide: Guide) -> Iterator[Line]:
    if mixture := guide.mixture:
        text = f"{doubt_of(mixture)}It is averaged over {mixture.report}."
        words = Wording(guide.stated.model, on_page=True)
        yield Line(text, "note" if mixture.converged else "warning", words.message(text))


def mixture_fields(guide: Guide) -> dict[str, Any]:
    if not (mixture := guide.mixture):
        return {}
    return {"averaged_over": mixture.report, **({} if mixture.converged else {"converged": False})}
