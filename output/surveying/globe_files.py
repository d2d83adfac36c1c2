"""A survey on the globe, for other programs: its map for a GIS, and its trips for a GPS receiver."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.constants import Constants
from pdecm.output.files.geodata import Waypoint, geojson, gpx
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.maps import conclusion_columns
from pdecm.output.surveying.places import layers
from pdecm.output.tables import Column, Columns, cells, unused
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.rules import Trips, sites_of

if TYPE_CHECKING:
    from pdecm.runtime.surveys.walks import ReplayedWalk

_START = "start"


def next_files(guide: Guide, conclusion: Conclusion | None, visited: Ints, trips: Trips, done: int) -> dict[str, str]:
    """The map after so many rounds, and the next round's trips."""
    if not guide.survey.rules.is_on_globe:
        return {}
    batch = sites_of(trips)
    return _map_files(guide, conclusion, visited, batch, "") | _trip_files(guide, trips, done, "")


def replay_files(guide: Guide, conclusion: Conclusion | None, walk: "ReplayedWalk") -> dict[str, str]:
    """A policy's last map, and all its trips."""
    if not guide.survey.rules.is_on_globe:
        return {}
    suffix = f".{walk.policy}"
    return _map_files(guide, conclusion, walk.route, (), suffix) | _trip_files(guide, walk.trips, 0, suffix)


def _map_files(
    guide: Guide, conclusion: Conclusion | None, visited: Ints, batch: Sequence[int], suffix: str
) -> dict[str, str]:
    """One for each reconstructed PRV that has places. If there is none, one of the sites."""
    maps = dict(_maps(guide, conclusion, visited, batch)) if conclusion else {}
    maps = maps or {f"{guide.task.name}_sites": _sites(guide, visited, batch)}
    return {f"{name}{suffix}.geojson": text for name, text in maps.items()}


def _trip_files(guide: Guide, trips: Trips, rounds_done: int, suffix: str) -> dict[str, str]:
    """`trips` has one for each crew, round after round. There is no file if none of them leads to a place."""
    rules = guide.survey.rules
    if not (stops := _waypoints(guide, sites_of(trips))):
        return {}
    names = {each.name: None for each in stops.values()}
    start = [Waypoint(unused(_START, names), *rules.start)] if rules.start else []
    routes = {}
    for number, trip in enumerate(trips, rounds_done * rules.crews):
        done, crew = divmod(number, rules.crews)
        if way := [stop for stop, _ in groupby(stops[site] for site in trip if site in stops)]:
            title = f"{guide.task.name}, round {done + 1}" + (f", crew {crew + 1}" if rules.crews > 1 else "")
            routes[title] = [*start * (rules.returns or not done), *way, *start * rules.returns]
    waypoints = list(dict.fromkeys([*start, *stops.values()]))
    return {f"{guide.task.name}_trips{suffix}.gpx": gpx(guide.task.name, waypoints, routes)}


def _maps(guide: Guide, conclusion: Conclusion, visited: Ints, batch: Sequence[int]) -> Iterator[tuple[str, str]]:
    for layer in layers(guide):
        if layer.is_placed.any():
            variable = layer.variable
            properties = conclusion_columns(layer, conclusion, {})
            for logvar, at in zip(variable.logvars, layer.positions, strict=True):
                properties[logvar.name] = _typed(logvar.domain, at)
            properties[variable.name] = _typed(variable.range, conclusion.values[layer.own])
            marks = (layer.has_site_in(guide, sites) for sites in (visited, batch))
            yield variable.name, _marked(layer.points, properties, *marks)


def _sites(guide: Guide, visited: Ints, batch: Sequence[int]) -> str:
    rules = guide.survey.rules
    sites = np.arange(rules.count)
    return _marked(rules.places, {"site": guide.labels(sites)}, np.isin(sites, visited), np.isin(sites, batch))


def _marked(points: Floats, properties: Columns, is_visited: Mask, is_next: Mask) -> str:
    properties[unused("visited", properties)] = is_visited
    properties[unused("next", properties)] = is_next
    placed = np.isfinite(points[:, 0])
    kept = {name: np.array(cells(column), object)[placed] for name, column in properties.items()}
    return geojson(points[placed], dict(kept))


def _typed(constants: Constants, positions: Ints) -> Column:
    if constants.kind == "word":
        return constants.labels(positions)
    return constants.values(positions).astype(bool if constants.kind == "truth" else np.int64)


def _waypoints(guide: Guide, sites: Sequence[int]) -> dict[int, Waypoint]:
    """Named by the user's ids, or in full where two places have the same. Sites with both alike share one."""
    places = guide.survey.rules.places
    sites = [site for site in sites if np.isfinite(places[site, 0])]
    labels = dict(zip(sites, guide.labels(sites), strict=True))
    alike: dict[str, list[int]] = {}
    for site, label in labels.items():
        alike.setdefault(label.partition("(")[2][:-1] or label, []).append(site)
    stops = {}
    for ids, group in alike.items():
        is_one_place = bool(np.all(places[group] == places[group[0]]))
        for site in group:
            name, listed = (ids, group) if is_one_place else (labels[site], [site])
            lon, lat = places[site].tolist()
            stops[site] = Waypoint(name, lon, lat, ", ".join(labels[each] for each in listed))
    return {site: stops[site] for site in sites}
