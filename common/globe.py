"""Places that are given by longitude and latitude, in degrees."""

import numpy as np

from pdecm.common.arrays import Floats, Mask

EARTH_RADIUS = 6_371_009  # metres
LONLAT_HINT = (
    "lonlat takes degrees: first the longitude, from -180 to 180, then the latitude, from -90 to 90. "
    "Are they swapped? For projected coordinates, write plain `(x, y)`"
)


def off_the_globe(lon: Floats | float, lat: Floats | float) -> Mask:
    return np.asarray((np.abs(lon) > 180) | (np.abs(lat) > 90))


def in_space(places: Floats) -> Floats:
    """[place, 3], in metres from the centre of the earth. Of two straight lines, the shorter has the shorter arc."""
    lon, lat = np.radians(places).T
    directions = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.asarray(EARTH_RADIUS * directions)


def arcs(chords: Floats) -> Floats:
    """The great circles over straight lines of these lengths."""
    return np.asarray(2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1)))
