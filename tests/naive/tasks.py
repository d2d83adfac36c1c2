"""Queries and MAP, under one plan."""

from collections import Counter

import numpy as np

from naive.values import OPERATORS, show


def query(outcome, statement):
    """For each grounding (its logvars' constants), the probability of each value, spelt as in the JSON output."""
    model = outcome.model

    def distribution(keys):
        found = Counter()
        for key, probability in zip(keys, outcome.probability().tolist(), strict=True):
            found[key] += probability
        return dict(found)

    def spelt(table):
        values = table.cells.ravel().tolist()
        if not all(isinstance(value, bool | str) for value in values):  # truth values among numbers are numbers
            values = [0 + value for value in values]
        cells = np.array(list(map(show, values)), object).reshape(table.cells.shape)
        return np.broadcast_to(outcome.values(table._replace(cells=cells)), outcome.count).tolist()

    def answer(at):
        targets = [model.scope.formula(target, at) for target in statement.targets]
        columns = [spelt(outcome.settled(model.tabulate(statement, target, object))) for target in targets]
        return tuple(at.values()), distribution(map(",".join, zip(*columns, strict=True)))

    if statement.threshold:
        op, level = statement.threshold
        level = model.scope.static(level, {})
        return {(): distribution(show(OPERATORS[op](utility, level)) for utility in outcome.utility.tolist())}
    if not statement.targets:
        return {(): distribution(map(show, outcome.utility.tolist()))}
    return dict(model.each(statement, answer))


def selected(model, target, where):
    logvars = model.scope.free((target, where))
    return model.scope.groundings(logvars, where, lambda at: model.scope.variable(target, at))


def map_targets(model, statement):
    """The unobserved PRVs whose joint value a `solve map` asks for."""
    named = [prv for target in statement.targets for prv in selected(model, target, statement.where)]
    return [prv for prv in dict.fromkeys(named if statement.targets else model.prvs) if prv not in model.pinned]


def map_log_probability(outcome, statement):
    return float(np.log(outcome.joint(map_targets(outcome.model, statement)).max()))
