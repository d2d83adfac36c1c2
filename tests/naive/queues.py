"""A queue, carried out in one world after another; and the best that any policy could do in its place."""

import math
from functools import cache
from itertools import product

import numpy as np

from naive.values import show
from naive.worlds import Outcome

IDLE_WORDS = ("none", "no", "nothing", "off", "0", "false")


def idle_value(model, action):
    return next(value for value in model.ranges[action] if show(value) in IDLE_WORDS)


def lines_of(model, frames):
    """From the tables that `--out` writes: for each ground action, (what it sees, value, score) of each line."""
    actions = {(action.name, *map(show, action.args)): action for action in model.actions}
    found = {action: [] for action in model.actions}
    for name, frame in frames.items():
        for line in frame.itertuples(index=False):
            cells = [show(cell) if isinstance(cell, bool) else str(cell) for cell in line]
            place = list(frame.columns).index(name)
            action = actions[name, *cells[: len(next(key for key in actions if key[0] == name)) - 1]]
            seen = tuple(cell for cell in cells[len(action.args) : place] if cell not in ("", "nan"))
            value = next(value for value in model.ranges[action] if show(value) == cells[place])
            found[action].append((seen, value, line[-1] if action in model.stages else None))
    return found


def carried_out(worlds, lines):
    """The outcome. What the actions that do not queue may use is set aside first."""
    model = worlds.model
    limits = [*model.limits, *model.resources.values()]
    others = [action for action in model.actions if action not in model.stages]
    aside = [
        sum(max(row.amounts.get((action, value), 0) for _, value, _ in lines[action]) for action in others)
        for row in limits
    ]
    taken = []
    for number in range(worlds.count):
        world = {prv: model.ranges[prv][column[number]] for prv, column in worlds.columns.items()}

        def value_of(atom, world=world):
            if atom in others:
                return next((value for seen, value, _ in lines[atom] if seen == sight(atom)), lines[atom][0][1])
            return world[atom]

        def sight(action, value_of=value_of):
            return tuple(show(value_of(atom)) for atom in model.actions[action])

        world |= (picks := {action: model.pinned.get(action, idle_value(model, action)) for action in model.stages})
        for stage in sorted(set(model.stages.values())):
            candidates = [
                (score, action, value)
                for action in model.stages
                if model.stages[action] == stage and action not in model.pinned
                for seen, value, score in lines[action]
                if seen == sight(action)
            ]
            for _, action, value in sorted(candidates, key=lambda candidate: -candidate[0]):
                tried = picks | {action: value}
                fits = all(row.used(tried) + spent <= row.most for row, spent in zip(limits, aside, strict=True))
                if picks[action] == idle_value(model, action) and fits:
                    picks = tried
            world |= picks
        taken.append([model.ranges[action].index(value_of(action)) for action in model.actions])
    outcome = Outcome(worlds, {})
    outcome.columns |= zip(model.actions, np.array(taken).T, strict=True)
    outcome.plan = {action: {} for action in model.actions}
    outcome.plan |= {action: {(): lines[action][0][1]} for action in others if not model.actions[action]}
    return outcome


def best_with_full_sight(worlds):
    """Of a policy that sees everyone's terms of this and earlier stages. Other actions are chosen before all that."""
    model = worlds.model
    stages = [[action for action in model.actions if action not in model.stages]]
    stages += [[each for each in model.stages if model.stages[each] == at] for at in sorted(set(model.stages.values()))]

    @cache
    def worth(values):
        """Each world's chance times its utility. None if these values are not allowed."""
        picks = dict(zip((action for stage in stages for action in stage), values, strict=True))
        if not all(row.least <= row.used(picks) <= row.most for row in (*model.limits, *model.resources.values())):
            return None
        outcome = Outcome(worlds, {})
        outcome.columns |= {action: model.ranges[action].index(value) for action, value in picks.items()}
        return outcome.probability() * outcome.utility

    def best(number, values, seen):
        if number == len(stages):
            return -math.inf if worth(values) is None else float(worth(values)[seen].sum())
        terms = [atom for action in stages[number] for atom in model.actions[action] if number and atom in model.prvs]
        signal = np.ravel_multi_index([worlds.columns[atom] for atom in terms], [9] * len(terms)) if terms else 0 * seen
        options = list(product(*([model.pinned[a]] if a in model.pinned else model.ranges[a] for a in stages[number])))
        return sum(
            max(best(number + 1, values + option, seen & (signal == each)) for option in options)
            for each in np.unique(signal[seen])
        )

    return best(0, (), np.ones(worlds.count, bool))
