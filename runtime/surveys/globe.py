"""Places that are given by longitude and latitude, in degrees."""

import numpy as np

from pdecm.common.arrays import Floats

EARTH_RADIUS = 6_371_009  # metres


def in_space(places: Floats) -> Floats:
    """[place, 3], in metres from the centre of the earth. Of two straight lines, the shorter has the shorter arc."""
    lon, lat = np.radians(places).T
    return EARTH_RADIUS * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
