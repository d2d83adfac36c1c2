"""Every world and every plan. An array has one entry for each world that agrees with the evidence."""

import math
from functools import cached_property
from itertools import product

import numpy as np

from naive.formulas import Formula, Measured
from naive.model import Model, Pending
from naive.values import Impossible, Invalid, TooLarge

MOST_WORLDS = 2**19
MOST_PLANS = 2**12
MOST_PAIRS = 2**23
MOST_LOST = 0.001


class Worlds:
    def __init__(self, model):
        self.model = model
        drawn = [*model.prvs, *model.uncertain]
        options = [[model.ranges[prv].index(value) for value in self._options(prv)] for prv in drawn]
        self.count = math.prod(map(len, options))
        if self.count > MOST_WORLDS:
            raise TooLarge(f"{self.count} worlds")
        self.columns = {}  # ground PRV -> the position of its value in its range, in each world
        stride = 1
        for prv, positions in zip(drawn, options, strict=True):
            self.columns[prv] = np.array(positions, dtype=np.int8)[np.arange(self.count) // stride % len(positions)]
            stride *= len(positions)
        if model.losses:
            self._judge_ranges()

    def _judge_ranges(self):
        """On average over the parents, under every value of the actions."""
        model = self.model
        rows = {action: list(product(*(model.ranges[a] for a in given))) for action, given in model.actions.items()}
        if math.prod(len(self._options(action)) for action in rows) * self.count > MOST_PAIRS:
            raise TooLarge("too many values of the actions")
        for values in product(*map(self._options, rows)):
            outcome = Outcome(self, {a: dict.fromkeys(rows[a], v) for a, v in zip(rows, values, strict=True)})
            for lost in model.losses if outcome.log_z() > -np.inf else ():
                if (outcome.probability() * outcome.values(lost)).sum() > MOST_LOST:
                    raise Invalid(f"the range on line {lost.line} is too short")

    @cached_property
    def log_scale(self):
        """The priors' weights, and what makes all others sum to 1 before the evidence at each value of the params."""
        model = self.model
        if not model.uncertain:
            return 0.0
        free = Worlds(Model(*model.source, with_evidence=False))
        outcome = Outcome(free, free.plans()[0])
        sums = np.zeros([len(model.ranges[atom]) for atom in model.uncertain])
        np.add.at(sums, tuple(free.columns[atom] for atom in model.uncertain), np.exp(outcome.unscaled))
        prior = sum(np.log(weights)[self.columns[atom]] for atom, weights in model.uncertain.items())
        with np.errstate(divide="ignore"):
            scale = -np.log(sums[tuple(self.columns[atom] for atom in model.uncertain)])
        return np.nan_to_num(scale, posinf=0) + prior

    def _options(self, atom):
        return [self.model.pinned[atom]] if atom in self.model.pinned else self.model.ranges[atom]

    def plans(self):
        """A plan gives each ground action a table, from the values of what it is given to its own value."""
        model = self.model
        if model.stages:
            raise TooLarge("the orders of a queue")
        rows = {action: list(product(*(model.ranges[a] for a in given))) for action, given in model.actions.items()}
        count = math.prod(len(self._options(action)) ** len(rows[action]) for action in rows)
        if count > MOST_PLANS or count * self.count > MOST_PAIRS:
            raise TooLarge(f"{count} plans in {self.count} worlds")
        tables = [
            [dict(zip(seen, values, strict=True)) for values in product(self._options(action), repeat=len(seen))]
            for action, seen in rows.items()
        ]
        return [dict(zip(rows, choice, strict=True)) for choice in product(*tables)]

    @cached_property
    def outcomes(self):
        return [Outcome(self, plan) for plan in self.plans()]

    @cached_property
    def best(self):
        """The outcomes of all the feasible plans that tie for the highest expected utility."""
        feasible = [outcome for outcome in self.outcomes if outcome.is_feasible()]
        if not feasible:
            raise Impossible("no plan is feasible" if self.model.actions else "the evidence is impossible")
        most = max(outcome.expected_utility() for outcome in feasible)
        return [o for o in feasible if math.isclose(o.expected_utility(), most, rel_tol=2e-9, abs_tol=2e-9)]


class Outcome:
    """What a plan leads to. `seen` is everywhere a mask of the worlds that further observations leave."""

    def __init__(self, worlds, plan):
        self._worlds = worlds
        self.model, self.plan, self.count = worlds.model, plan, worlds.count
        self.columns = dict(worlds.columns)
        for action in (atom for atom in self.model.order if atom in plan):
            given = self.model.actions[action]
            ranges = [self.model.ranges[atom] for atom in given]
            positions = [self.model.ranges[action].index(plan[action][seen]) for seen in product(*ranges)]
            self.columns[action] = np.reshape(positions, list(map(len, ranges)))[tuple(self.columns[a] for a in given)]

    def values(self, table):
        table = self.settled(table)
        return table.cells[tuple(self.columns[atom] for atom in table.atoms)]

    def settled(self, table):
        """With the values that this plan gives its measures, and the actions that see nothing."""
        if not isinstance(table, Pending):
            return table
        statement, formula, kind = table
        known = {atom: self.measure(statement, atom) for atom in formula.atoms if isinstance(atom, Measured)}
        known |= {action: rows[()] for action, rows in self.plan.items() if () in rows}
        left = tuple(atom for atom in formula.atoms if atom not in known)
        return self.model.tabulate(statement, Formula(left, lambda world: formula.value(world | known)), kind)

    def measure(self, statement, measured):
        """By the definition: the least of t + E max(0, loss - t) / (1 - level), which one of the losses attains."""
        tables = self.model.bodies
        if measured not in tables:
            tables[measured] = self.model.tabulate(statement, measured.body)
        losses = np.broadcast_to(self.values(tables[measured]), self.count)
        chances = self.probability()
        cuts = np.unique(losses[chances > 0]) if measured.level else [losses.min()]
        return float(min(t + chances @ np.maximum(losses - t, 0) / (1 - measured.level) for t in cuts))

    @cached_property
    def unscaled(self):
        return sum(map(self.values, self.model.log_weights), np.zeros(self.count))

    @cached_property
    def log_weight(self):
        return self.unscaled + self._worlds.log_scale

    @cached_property
    def utility(self):
        return sum(map(self.values, self.model.utilities), np.zeros(self.count))

    def log_z(self, seen=True):
        log_weight = self.log_weight[seen]
        peak = log_weight.max(initial=-np.inf)
        return float(peak if peak == -np.inf else peak + np.log(np.exp(log_weight - peak).sum()))

    def probability(self, seen=True):
        chances = np.zeros(self.count)
        chances[seen] = np.exp(self.log_weight[seen] - self.log_z(seen))
        return chances

    def expected_utility(self, seen=True):
        return float(self.probability(seen) @ self.utility)

    def joint(self, atoms, seen=True):
        """The distribution of some atoms, with one axis for each."""
        return self.summed(self.probability(seen), atoms)

    def summed(self, chances, atoms):
        """The worlds' chances, added up for each joint value of some atoms."""
        shape = [len(self.model.ranges[atom]) for atom in atoms]
        possible = np.flatnonzero(chances != 0)
        cells = np.zeros(len(possible), int)
        for atom, size in zip(atoms, shape, strict=True):
            cells = cells * size + np.broadcast_to(self.columns[atom], self.count)[possible]
        return np.bincount(cells, chances[possible], math.prod(shape)).reshape(shape)

    def picks(self, seen=True):
        """The distinct joint values that the actions take in the possible worlds."""
        possible = seen & (self.log_weight > -np.inf)
        actions = list(self.plan)
        if any(self.model.actions.values()) or self.model.stages:
            rows = set(zip(*(np.broadcast_to(self.columns[a], self.count)[possible] for a in actions), strict=True))
        else:
            rows = [[self.columns[action] for action in actions]]
        return [{a: self.model.ranges[a][position] for a, position in zip(actions, row, strict=True)} for row in rows]

    def is_feasible(self, seen=True):
        model = self.model
        possible = seen & (self.log_weight > -np.inf)
        if not possible.any():
            return False
        for picks in self.picks(seen):
            if any(model.pinned.get(action, value) != value for action, value in picks.items()):
                return False
            if not all(row.least <= row.used(picks) <= row.most for row in (*model.limits, *model.resources.values())):
                return False
        for condition, least in model.requirements:
            try:
                holds = self.values(condition)
            except Invalid:  # a ratio of measures, whose divisor this plan leaves at 0
                return False
            if (possible & ~holds).any() if least is None else (self.probability(seen) * holds).sum() < least - 1e-11:
                return False
        return True
