"""The sites to visit next, as a table."""

import numpy as np

from pdecm.output.surveying.coordinates import Coordinates
from pdecm.output.surveying.guide import Guide
from pdecm.output.tables import Columns, Detailed, unused
from pdecm.runtime.surveys.rules import Trips, sites_of


def batch_table(guide: Guide, trips: Trips) -> Columns:
    """Rows of a sheet. Its details say where each site is, who goes there, and in what order."""
    rules = guide.survey.rules
    batch = sites_of(trips)
    plain = guide.rows(batch)
    details = Coordinates(guide).columns(rules.places[batch])
    if rules.crews > 1:
        details[unused("crew", plain | details)] = np.repeat(np.arange(len(trips)) + 1, list(map(len, trips)))
    if rules.travel or rules.has_trips:
        details[unused("order", plain | details)] = [place + 1 for trip in trips for place in range(len(trip))]
    return Detailed(plain, details)
