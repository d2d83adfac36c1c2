"""Adaptive sampling: every batch, after every history."""

import math
from functools import cache
from itertools import combinations, permutations, product

import numpy as np

from naive.tasks import selected
from naive.values import Invalid, TooLarge, less, same
from pdecm.grammar import tree

MOST_HISTORIES = 30_000


class Survey:
    def __init__(self, worlds, statement):
        self.worlds, self.model = worlds, worlds.model
        scope = self.model.scope
        self.settings = {"batch": 1, "budget": math.inf, "alpha": 0}
        self.costs, self.places, self.targets = {}, {}, []
        self.travel = self.start = None
        for item in statement.items:
            match item:
                case tree.Setting(name=tree.Name(text="criterion")):
                    self.criterion = item.value.text
                case tree.Setting():
                    self.settings[item.name.text] = scope.static(item.value, {})
                case tree.Travel():
                    self.travel = scope.static(item.cost, {})
                    self.start = item.start and tuple(scope.static(x, {}) for x in (item.start.x, item.start.y))
                case tree.Reconstruct():
                    self.targets = list(dict.fromkeys(self.targets + selected(self.model, item.target, item.where)))
                case tree.Sites():
                    self.model.each(item, lambda at, item=item: self._add_site(item, at))
        self.sites = [site for site in self.costs if site not in self.model.pinned]
        if self.criterion != "meu" and not self.model.pinned.keys() >= self.model.actions.keys():
            raise Invalid("an action is not fixed")
        self.prior = worlds.best[0]
        self._check_size()
        self._check_that_no_plan_moves_the_sites()
        self._value, self._reward = cache(self._value), cache(self._reward)

    def first_batches(self):
        """The best value that can follow from each first batch; the empty one is to stop at once."""
        return self._batch_values(frozenset(), round(self.settings["steps"]), self.start, 0)

    def _add_site(self, item, at):
        scope = self.model.scope
        site, cost = scope.variable(item.target, at), scope.static(item.cost, at) if item.cost else 1
        if not same(self.costs.setdefault(site, cost), cost):
            raise Invalid(f"{site} has two costs")
        if item.at:
            self.places[site] = tuple(scope.static(x, at) for x in (item.at.x, item.at.y))

    def _check_size(self):
        values = max((len(self.model.ranges[site]) for site in self.sites), default=1)
        visits = round(self.settings["steps"] * self.settings["batch"])
        histories = sum(math.comb(len(self.sites), size) * values**size for size in range(visits + 1))
        if histories > MOST_HISTORIES:
            raise TooLarge(f"{histories} histories")

    def _check_that_no_plan_moves_the_sites(self):
        expected = self.prior.joint(self.sites)
        for outcome in self.worlds.outcomes:
            if outcome.log_z() > -np.inf and not np.allclose(outcome.joint(self.sites), expected, 0, 1e-12):
                raise Invalid("a plan changes the sites' distribution")

    def _mask(self, history):
        mask = np.ones(self.worlds.count, bool)
        for site, position in history:
            mask &= self.worlds.columns[site] == position
        return mask

    def _reward(self, history):
        seen = self._mask(history)
        if self.criterion == "map":
            return float(self.prior.joint(self.targets, seen).max())
        if self.criterion == "mpm":
            return sum(float(self.prior.joint([target], seen).max()) for target in self.targets)
        values = [outcome.expected_utility(seen) for outcome in self.worlds.outcomes if outcome.is_feasible(seen)]
        return max(values, default=-math.inf)

    def _batch_values(self, history, rounds, place, spent):
        unseen = [site for site in self.sites if site not in dict(history)]
        choose = combinations if self.travel is None else permutations
        values = {(): self._reward(history)}
        for size in range(1, round(self.settings["batch"]) + 1 if rounds else 0):
            for batch in choose(unseen, size):
                cost, end = self._cost(batch, place)
                if less(self.settings["budget"], spent + cost):
                    continue
                chances = self.prior.joint(batch, self._mask(history))
                values[batch] = -self.settings["alpha"] * cost
                for found in product(*map(range, chances.shape)):
                    if chances[found] > 0:
                        longer = history.union(zip(batch, found, strict=True))
                        values[batch] += chances[found] * self._value(longer, rounds - 1, end, spent + cost)
        return values

    def _value(self, history, rounds, place, spent):
        return max(self._batch_values(history, rounds, place, spent).values())

    def _cost(self, batch, place):
        cost = sum(self.costs[site] for site in batch)
        for site in batch if self.travel is not None else ():
            cost += 0 if place is None else self.travel * math.dist(place, self.places[site])
            place = self.places[site]
        return cost, place
