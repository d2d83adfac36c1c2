"""Adaptive sampling: every batch, after every history."""

import math
from functools import cache
from itertools import product

import numpy as np

from naive.tasks import selected
from naive.trips import Rules
from naive.values import Impossible, Invalid, TooLarge
from pdecm.grammar import tree

MOST_HISTORIES = 30_000


class Survey:
    def __init__(self, worlds, statement):
        self.worlds, self.model = worlds, worlds.model
        self.rules = Rules(self.model, statement)
        self.sites, self.targets = self.rules.sites, []
        for item in statement.items:
            match item:
                case tree.Setting(name=tree.Name(text="criterion")):
                    self.criterion = item.value.text
                case tree.Finds():
                    self.criterion, self.finds = "find", item
                case tree.Reconstruct():
                    self.targets = list(dict.fromkeys(self.targets + selected(self.model, item.target, item.where)))
        if self.criterion != "meu" and not self.model.pinned.keys() >= self.model.actions.keys():
            raise Invalid("an action is not fixed")
        self.prior = worlds.best[0]
        self.prizes = self._prizes(statement) if self.criterion == "find" else []
        self._check_size()
        self._check_that_no_plan_moves_the_sites()
        self._value, self._reward = cache(self._value), cache(self._reward)

    def first_batches(self):
        """The best value that can follow from each first batch; the empty one is to stop at once."""
        values = self._batch_values(frozenset(), self.rules.steps, (self.rules.start,) * self.rules.crews, 0)
        if not (values or self.rules.may_stop([])):
            raise Impossible("the quotas cannot be met")
        return values

    def _prizes(self, statement):
        """For each individual: its sites, and what it adds in each world."""
        scope, finds = self.model.scope, self.finds
        logvars, sites = scope.free(finds), {}
        for line in (item for item in statement.items if isinstance(item, tree.Sites)):
            if not set(logvars) <= set(scope.free(line)):
                raise Invalid("these sites lack a logvar of what is found")
            for at, site in self.model.each(line, lambda at, line=line: (at, scope.variable(line.target, at))):
                sites.setdefault(tuple(at[logvar] for logvar in logvars), set()).add(site)

        def prize(at):
            values = self.prior.values(self.model.tabulate(finds, scope.formula(finds.value, at)))
            return sites.get(tuple(at[logvar] for logvar in logvars), set()), np.broadcast_to(values, self.worlds.count)

        return self.model.each(finds, prize)

    def _check_size(self):
        values = max((len(self.model.ranges[site]) for site in self.sites), default=1)
        visits = self.rules.steps * self.rules.crews * self.rules.batch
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
        if self.criterion == "find":
            chances = self.prior.probability(seen)
            return sum(float(chances @ values) for sites, values in self.prizes if sites & dict(history).keys())
        if self.criterion == "map":
            return float(self.prior.joint(self.targets, seen).max())
        if self.criterion == "mpm":
            chances = self.prior.probability(seen)
            return sum(float(self.prior.summed(chances, [target]).max()) for target in self.targets)
        values = [outcome.expected_utility(seen) for outcome in self.worlds.outcomes if outcome.is_feasible(seen)]
        return max(values, default=-math.inf)

    def _batch_values(self, history, rounds, places, spent):
        """Of those after which the quotas can be met."""
        visited = list(dict(history))
        values = {(): self._reward(history)} if self.rules.may_stop(visited) else {}
        for trips, cost, ends in self.rules.rounds(visited, places, spent) if rounds else ():
            if not (batch := sum(trips, ())):
                continue
            chances = self.prior.joint(batch, self._mask(history))
            value = -self.rules.settings["alpha"] * cost
            for found in product(*map(range, chances.shape)):
                if chances[found] > 0:
                    longer = history.union(zip(batch, found, strict=True))
                    value += chances[found] * self._value(longer, rounds - 1, ends, spent + cost)
            if value > values.get(batch, -math.inf):
                values[batch] = value
        return values

    def _value(self, history, rounds, places, spent):
        return max(self._batch_values(history, rounds, places, spent).values(), default=-math.inf)
