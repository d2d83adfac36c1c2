"""Points as GeoJSON (RFC 7946), and waypoints and routes as GPX 1.1. Places are longitude, then latitude."""

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import msgspec
import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.output.tables import Columns, cells

_GPX = "http://www.topografix.com/GPX/1/1"
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # with tabs and line ends, which a name has no use for


class Waypoint(Struct, frozen=True):
    name: str
    lon: float
    lat: float
    description: str = ""


def geojson(points: Floats, properties: Columns) -> str:
    """A feature on each line."""
    places = np.column_stack([_longitudes(points[:, 0]), points[:, 1]]).tolist()
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": place},
            "properties": dict(zip(properties, row, strict=True)),
        }
        for place, *row in zip(places, *map(cells, properties.values()), strict=True)
    ]
    lines = b",\n".join(map(msgspec.json.encode, features)).decode()
    return f'{{"type":"FeatureCollection","features":[\n{lines}\n]}}\n'


def gpx(name: str, waypoints: Sequence[Waypoint], routes: Mapping[str, Sequence[Waypoint]]) -> str:
    root = Element("gpx", version="1.1", creator="pdecm", xmlns=_GPX)
    _add_text(SubElement(root, "metadata"), "name", name)
    for waypoint in waypoints:
        _add_point(root, "wpt", waypoint)
    for title, stops in routes.items():
        route = SubElement(root, "rte")
        _add_text(route, "name", title)
        for stop in stops:
            _add_point(route, "rtept", stop)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _longitudes(degrees: Floats) -> Floats:
    """From -180 up to, and not with, 180. Those that are so already keep every digit."""
    return np.where((degrees >= -180) & (degrees < 180), degrees, (degrees + 180) % 360 - 180)


def _add_point(parent: Element, tag: str, point: Waypoint) -> None:
    """The schema's decimals have no exponent."""
    lon = float(_longitudes(np.array(point.lon)))
    north, east = (np.format_float_positional(each, trim="0") for each in (point.lat, lon))
    element = SubElement(parent, tag, lat=north, lon=east)
    _add_text(element, "name", point.name)
    if point.description:
        _add_text(element, "desc", point.description)


def _add_text(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag).text = _NOT_XML.sub(" ", text)
