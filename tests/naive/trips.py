"""What a sampling task's lines allow and charge, whatever the sites show."""

import math
from itertools import combinations, permutations

from naive.values import Invalid, less, metres, same
from pdecm.grammar import tree


class Rules:
    def __init__(self, model, statement):
        self.model = model
        scope = model.scope
        self.settings = {"batch": 1, "budget": math.inf, "alpha": 0, "crews": 1, "spacing": 0, "per round": math.inf}
        self.costs, self.places, self.quotas = {}, {}, []
        self.travel = self.start = None
        self.returns = self.is_on_globe = False
        for item in statement.items:
            match item:
                case tree.Setting() if item.name.text != "criterion":
                    self.settings["per round" if item.per else item.name.text] = scope.static(item.value, {})
                case tree.Travel():
                    self.travel, self.returns = scope.static(item.cost, {}), item.returns
                    self.start = item.start and self._place(item.start, {})
                case tree.Sites():
                    least = scope.static(item.at_least, {}) if item.at_least else 0
                    self.quotas.append((set(), least, scope.static(item.at_most, {}) if item.at_most else math.inf))
                    model.each(item, lambda at, item=item: self._add_site(item, at))
        self.sites = [site for site in self.costs if site not in model.pinned]
        self.steps, self.batch, self.crews = (round(self.settings[name]) for name in ("steps", "batch", "crews"))

    def rounds(self, visited, places, spent):
        """Each way to make one more round: its trips, its cost, and where the crews are then."""
        if not places:
            yield (), 0, ()
            return
        unseen = [site for site in self.sites if site not in visited]
        choose = combinations if self.travel is None else permutations
        for trip in (trip for size in range(self.batch + 1) for trip in choose(unseen, size)):
            cost, end = self.cost(trip, places[0])
            if self.allows([*visited, *trip], trip, cost, spent + cost):
                for trips, more, ends in self.rounds([*visited, *trip], places[1:], spent + cost):
                    yield (trip, *trips), cost + more, (end, *ends)

    def cost(self, trip, place):
        cost = sum(1 if self.costs[site] is None else self.costs[site] for site in trip)
        if self.travel is not None:
            for stop in [*map(self.places.get, trip), *[self.start] * self.returns]:
                cost += 0 if place is None else self.travel * self._distance(place, stop)
                place = stop
        return cost, place

    def allows(self, visited, trip, cost, spent):
        """A trip of this cost, after which these are visited and that much is spent."""
        spacing = self.settings["spacing"]
        gaps = [self._distance(self.places[a], self.places[b]) for a, b in combinations(visited, 2) if spacing]
        return not (
            len(trip) > self.batch
            or len(set(visited)) < len(visited)
            or less(self.settings["per round"], cost)
            or less(self.settings["budget"], spent)
            or any(gap > 0 and less(gap, spacing) for gap in gaps)
            or any(len(members.intersection(visited)) > most for members, _, most in self.quotas)
        )

    def may_stop(self, visited):
        return all(len(members.intersection(visited)) >= least for members, least, _ in self.quotas)

    def judge(self, trips):
        """The cost of each of these, which are as the JSON has them. They must make up a whole survey."""
        named = {str(site): site for site in self.sites}
        turns = [(trip["round"], trip["crew"]) for trip in trips]
        assert turns == sorted(set(turns))
        places, visited, costs = dict.fromkeys(range(1, self.crews + 1), self.start), [], []
        for trip in trips:
            sites = [named[name] for name in trip["sites"]]
            cost, places[trip["crew"]] = self.cost(sites, places[trip["crew"]])
            visited += sites
            costs.append(cost)
            assert 1 <= trip["round"] <= self.steps and self.allows(visited, sites, cost, sum(costs)), trip
        assert self.may_stop(visited), "a quota is not met"
        return costs

    def _add_site(self, item, at):
        scope = self.model.scope
        site = scope.variable(item.target, at)
        cost = scope.static(item.cost, at) if item.cost else None if item.at_least or item.at_most else 1
        if self.costs.get(site) is None:
            self.costs[site] = cost
        elif cost is not None and not same(self.costs[site], cost):
            raise Invalid(f"{site} has two costs")
        if item.at:
            self.places[site] = self._place(item.at, at)
        self.quotas[-1][0].add(site)

    def _place(self, point, at):
        self.is_on_globe = point.is_on_globe
        return self.model.scope.static(point.x, at), self.model.scope.static(point.y, at)

    def _distance(self, here, there):
        return metres(*here, *there) if self.is_on_globe else math.dist(here, there)
