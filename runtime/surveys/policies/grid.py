"""An evenly spread design that the rules allow."""

import numpy as np

from pdecm.common.arrays import Floats, Ints, joined
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.policies.spreading import in_rounds, spread
from pdecm.runtime.surveys.rules import NO_SITE, Rules
from pdecm.runtime.surveys.travel import shortened_design

_LANDMARKS = 8
_FIRST_COUNT = 512  # of sites to try, where travel may allow far fewer than the rounds do
_CLOSE_ENOUGH = 20  # a design within one part in so many of the largest will do
_REORDERED = 64  # sites, up to which a tour is improved beyond its first draft


def even_design(rules: Rules, field: Field) -> Ints:
    """About the largest evenly spread set of sites that can be paid for: on the map, or failing that in the graph.

    With travel it comes as a tour. Without, each round of it is spread by itself.
    """
    points = rules.points if np.isfinite(rules.points).all() else _hops(field)
    best = np.zeros(0, np.int64)
    reached = np.flatnonzero(~rules.is_out_of_range)
    costs = rules.costs[reached]
    high = min(rules.depth, len(reached))
    count = min(high, _FIRST_COUNT) if rules.travel else high
    budget = min(rules.budget, max(rules.rounds, 1) * rules.crews * rules.trip_budget)
    while high - len(best) > len(best) // _CLOSE_ENOUGH:
        cheap = costs <= max(budget / count, np.sort(costs)[count - 1])
        for sites in (reached, reached[cheap])[: 1 if cheap.all() else 2]:
            design = _toured(rules, sites[spread(points[sites], count)])
            if _is_affordable(rules, design):
                best = design
                break
        else:
            high = count - 1
        count = min((len(best) + high + 1) // 2, 2 * count)
    return best if rules.travel else best[in_rounds(points[best], max(rules.room(), 1))]


def _is_affordable(rules: Rules, tour: Ints) -> bool:
    """Roughly, where it is to be cut into trips: each is taken to go out to a typical site, and back."""
    trips = min(rules.rounds * rules.crews, len(tour))
    out = rules.travel and rules.travel * float(rules.distances(np.array(NO_SITE), tour).mean())
    cost = rules.legs(tour).sum() + out * (2 * (trips - 1) if rules.returns else rules.crews - 1)
    return bool(cost <= min(rules.allowance, trips * rules.trip_budget))


def _toured(rules: Rules, sites: Ints) -> Ints:
    """By the nearest-neighbour heuristic."""
    if not rules.travel:
        return sites
    tour = np.full(len(sites) + 1, NO_SITE)
    for place in range(len(sites)):
        nearest = np.argmin(rules.distances(tour[place], sites))
        tour[place + 1] = sites[nearest]
        sites = np.delete(sites, nearest)
    return shortened_design(rules, tour[1:]) if len(tour) <= _REORDERED else tour[1:]


def _hops(field: Field) -> Floats:
    """Stand-ins for coordinates: each site's distance in the graph from a few sites that are far apart."""
    from scipy.sparse import coo_array, csgraph

    scopes = [factor.nodes for factor in field.graph.factors] + [link.nodes for link in field.graph.links]
    ends = joined([nodes[:, 1:] for nodes in scopes]), joined([nodes[:, :-1] for nodes in scopes])
    size = len(field.graph.nodes.sizes)
    graph = coo_array((np.ones(len(ends[0])), ends), shape=(size, size)).tocsr()
    columns = []
    landmark = 0
    for _ in range(_LANDMARKS):
        hops = csgraph.dijkstra(graph, directed=False, unweighted=True, indices=field.sites[landmark])[field.sites]
        columns.append(np.where(np.isfinite(hops), hops, hops[np.isfinite(hops)].max() + 2))
        landmark = int(np.argmax(np.min(columns, axis=0)))
    return np.stack(columns, axis=1)
