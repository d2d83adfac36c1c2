"""Where a survey has been and where it goes next, for its map and for the table beside it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.compiler.ir.terms import Const, Logvar, Lookup, Named
from pdecm.output.blocks import Figure, Itinerary, NextTrip, Table
from pdecm.output.labels import Wording
from pdecm.output.surveying.guide import Guide
from pdecm.output.tables import Columns, unused
from pdecm.runtime.surveys.history import History
from pdecm.runtime.surveys.rules import Rules, Trips

_GAP = (math.nan, math.nan)
_MOST_JOINED = 20  # visits, where travel is free and their order says little
_DECIMALS = 7  # of a coordinate: a centimetre, in degrees


def itinerary(rules: Rules, visited: Ints, trips: Trips, history: History | None) -> Itinerary:
    """With no `history`, the trips are a survey's from its first on, and either all walked or all to come."""
    start = np.reshape(rules.start or (), (-1, 2)).astype(float)
    if history is not None:
        past, coming = _past_trips(history), trips
    else:
        made = [(at % rules.crews, np.array(trip, np.int64)) for at, trip in enumerate(trips)]
        past, coming = (made, ()) if len(visited) else ([], trips)
    walks: list[Floats] = []
    ends: dict[int, Floats] = {}
    for crew, sites in past:
        walks.append(np.vstack([start if rules.returns else ends.get(crew, start), _known(rules.places[sites])]))
        ends[crew] = walks[-1][-1:]
    if rules.returns:
        is_out = history.before.filled[0] > 0 if history is not None and history.begun else np.zeros(rules.crews, bool)
        lasts = {crew: at for at, (crew, _) in enumerate(past) if crew < rules.crews and is_out[crew]}
        walks = [walk if at in lasts.values() else np.vstack([walk, start]) for at, walk in enumerate(walks)]
        ends = {crew: ends[crew] for crew in lasts}
    ahead = []
    for at, trip in enumerate(coming):
        if trip:
            stops = rules.places[list(trip)]
            route = np.vstack([ends.get(at, start), _known(stops), *[start] * rules.returns])
            name = f"crew {at % rules.crews + 1}: next sites" if rules.crews > 1 else "next sites"
            ahead.append(NextTrip(name, stops, route if rules.travel else route[:0]))
    joined = [each for walk in walks if len(walk) > 1 for each in (walk, [_GAP])]
    is_drawn = bool(rules.travel) or len(visited) <= _MOST_JOINED
    walked = np.vstack(joined)[:-1] if joined and is_drawn else start[:0]
    skipped = NO_INTS if history is None else history.skipped
    return Itinerary(start, rules.places[visited], walked, rules.places[skipped], ahead)


def _past_trips(history: History) -> list[tuple[int, Ints]]:
    """The crew and the sites of each."""
    visited = history.visited
    if history.crews is None or not len(visited):
        return [(0, visited)] if len(visited) else []
    breaks = np.flatnonzero((np.diff(history.starts) != 0) | (np.diff(history.crews) != 0)) + 1
    return list(zip(history.crews[np.append(0, breaks)].tolist(), np.split(visited, breaks), strict=True))


def _known(places: Floats) -> Floats:
    return places[np.isfinite(places[:, 0])]


def axis_titles(guide: Guide, words: Wording) -> tuple[str, str]:
    if guide.survey.rules.is_on_globe:
        return "longitude (°E)", "latitude (°N)"

    def title(axis: int) -> str:
        terms = [sites.at[axis] for sites in guide.task.sites if sites.at]
        names = {words.term(term) if isinstance(term, Logvar | Lookup | Named) else "" for term in terms}
        return names.pop() if len(names) == 1 else ""

    x, y = title(0), title(1)
    return (x or "x", y or "y") if x != y else ("x", "y")


def site_names(guide: Guide, sites: Sequence[int] | Ints, words: Wording) -> list[str]:
    """`plot 12`, or with what is to be recorded there if that varies."""
    names = np.empty(len(sites), object)
    for variable, own, positions in guide.variables.among(guide.survey.layout.sites[np.asarray(sites, np.int64)]):
        ids = [x.domain.labels(at) for x, at in zip(variable.logvars, positions, strict=True)]
        logvars = [x.name for x in variable.logvars]
        rows = list(zip(*ids, strict=True)) or [()]
        if len(guide.sampled) == 1 and logvars:
            names[own] = [", ".join(map(words.individual, logvars, row)) for row in rows]
        else:
            names[own] = [words.grounding(variable.name, row) for row in rows]
    return list(names.tolist())


def stop_tables(guide: Guide, trips: Trips) -> Iterator[Table]:
    """One for each crew."""
    crews = guide.survey.rules.crews
    for at, trip in enumerate(trips):
        if trip:
            yield _stop_table(guide, trip, f"Crew {at % crews + 1}: sites to visit" if crews > 1 else "Sites to visit")


def _stop_table(guide: Guide, trip: tuple[int, ...], title: str) -> Table:
    words = Wording(guide.stated.model, on_page=True)
    rules = guide.survey.rules
    columns: Columns = {"stop": list(range(1, len(trip) + 1))}
    rows = guide.rows(trip)
    for name in dict.fromkeys(logvar.name for variable in guide.sampled for logvar in variable.logvars):
        columns[unused(words.name(name), columns)] = rows[name]
    for axis, name in enumerate(axis_titles(guide, words)):
        terms = [sites.at[axis] for sites in guide.task.sites if sites.at]
        is_told = name in columns or (len(terms) == 1 and isinstance(terms[0], Const))
        if terms and not is_told:
            columns[name] = _coordinates(rules.places[list(trip), axis])
    if len(guide.sampled) > 1 or len(columns) == 1:
        columns[unused("to record", columns)] = [words.name(guide.variable(site).name) for site in trip]
    order = ", in order" if rules.travel else ", in any order"
    return Table(title + order * (len(trip) > 1), columns)


def _coordinates(values: Floats) -> list[Figure | None]:
    """With as many decimals each, and no commas, as they are typed into a receiver."""
    rounded = np.round(values[np.isfinite(values)], _DECIMALS)
    decimals = next((count for count in range(_DECIMALS) if np.all(np.round(rounded, count) == rounded)), _DECIMALS)
    return [Figure(value, f"{value:.{decimals}f}") if math.isfinite(value) else None for value in values.tolist()]
