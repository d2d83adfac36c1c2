"""The sites to visit next, as a table."""

from collections.abc import Sequence

import numpy as np

from pdecm.output.surveying.coordinates import Coordinates
from pdecm.output.surveying.guide import Guide
from pdecm.output.tables import Columns, Detailed, unused

Trips = Sequence[Sequence[int]]  # one for each crew


def batch_table(guide: Guide, trips: Trips) -> Columns:
    """Rows of a sheet. Its details say where each site is, who goes there, and in what order."""
    rules = guide.survey.rules
    batch = [site for trip in trips for site in trip]
    plain = guide.rows(batch)
    details = Coordinates(guide).columns(rules.places[batch])
    if rules.crews > 1:
        details[unused("crew", plain | details)] = np.repeat(np.arange(len(trips)) + 1, list(map(len, trips)))
    if rules.travel or rules.crews > 1:
        details[unused("order", plain | details)] = [place + 1 for trip in trips for place in range(len(trip))]
    return Detailed(plain, details)
