"""Small restless bandits, and their exact values from the naive interpreter's table of all PRVs and actions."""

import random
from itertools import product

import naive
import numpy as np

from pdecm.output.tables import cells


def bandit(seed):
    """Machines that wear, in a random choice of what is seen, shared, limited, fixed and observed."""
    pick = random.Random(seed)

    def chance():
        return round(pick.uniform(0.05, 0.95), 2)

    def either(usual, other, odds=0.3):
        return other if pick.random() < odds else usual

    extra = pick.choice(["", "", "weather", "climate", "sensor", "grades", "second", "vans", "lag"])
    machines, periods = pick.choice([(3, 1), (2, 2)] if extra else [(2, 3), (3, 2), (2, 2), (4, 1)])
    shared = {"weather": "Wet(T)", "climate": "Wet"}.get(extra)
    is_done = "Fix(K, T) != none" if extra == "grades" else "Fix(K, T)"
    seen = ["Alarm(K, T)" if extra == "sensor" else "Down(K, T)"]
    seen += either([], [shared], 0.6) if shared else either([], [either("Down(K, T - 1)", "Fix(K, T - 1)")], 0.2)
    losses = [pick.randint(3, 12) for _ in range(either(machines, 1, 0.4))]
    breaks = f"(if {shared} then {chance()} else {chance()})" if shared else chance()
    mended = f"(if Fix(K, T) == full then 0.02 else {chance()})" if extra == "grades" else chance() / 2
    kept = f"(if Oil(K, T) then {chance()} else 1)" if extra == "second" else 1
    lines = [
        f"logvar K in 1..{machines}",
        f"logvar T in 1..{periods}",
        f"data Loss(K): number {{ {'; '.join(f'{k + 1}: {losses[k % len(losses)]}' for k in range(machines))} }}",
        "prv Down(K, T): bool",
    ]
    if shared:
        lines += [f"prv {shared}: bool", f"prob {shared.replace('T', '1')} = {chance()}", f"utility mud = -{shared}"]
        lines += [f"prob Wet(T + 1) = if Wet(T) then {chance()} else {chance()}"] * (extra == "weather")
    if extra == "second":
        lines += ["action Oil(K, T): bool given Down(K, T) by priority over T"]
    if extra == "sensor":
        lines += ["prv Alarm(K, T): bool", f"prob Alarm(K, T) = if Down(K, T) then 0.9 else {chance() / 2}"]
    lines += [
        f"action Fix(K, T): {'{patch, none, full}' if extra == 'grades' else 'bool'} given {', '.join(seen)}"
        f" by priority over T{either('', ' where K + T != 3', 0.15) if extra != 'lag' and periods == 1 else ''}",
        f"prob Down(K, 1) = {breaks.replace('T', '1') if shared else breaks}",
        f"prob Down(K, T + 1) = {kept} * (if {is_done} then {mended} else if Down(K, T) then 1 else {breaks})",
        "utility outage = -Loss(K) * Down(K, T)",
        f"utility work = if {is_done} then {chance()} * Loss(K) * Down(K, T) - {2 * chance()} else 0",
    ]
    value = "!= none" if extra == "grades" else "= true"
    lines += either(
        [f"restrict Fix(K, T) {value} at most 1 per T"],
        ["resource Crew(T) = 12", f"restrict Fix(K, T) {value} uses Loss(K) of Crew(T)"],
    )
    lines += either([], [f"restrict Fix(K, T) {value} at most {pick.choice(['1', '2', '1 per K'])}"])
    if extra == "grades":
        lines += ["resource Cash = 3", "restrict Fix(K, T) = full uses 2 of Cash"]
    if extra == "second":
        lines += ["utility oil = -0.2 * Oil(K, T)", "restrict Oil(K, T) = true at most 1 per T"]
    if extra == "vans":
        lines += ["prv Flat(T): bool", "action Pump(T): bool given Flat(T) by priority over T"]
        lines += [f"prob Flat(T) = {chance()}", "utility tyres = (4 * Flat(T) - 1) * Pump(T)", "resource Bay(T) = 1"]
        lines += ["restrict Pump(T) = true uses 1 of Bay(T)", "restrict Fix(K, T) = true uses 1 of Bay(T)"]
    if extra == "lag":
        lines += [f"utility again = {4 * chance() - 2} * Fix(K, T) * Fix(K, T - 1)"]
    sign = seen[0].partition("(")[0]
    idle = "none" if extra == "grades" else "false"
    past = ["fix Oil(K, 1) = true where K == 1", "fix Oil(K, 1) = false where K > 1"] * (extra == "second")
    lines += pick.choice(
        [
            [],
            [],
            [f"observe {sign}(1, 1) = true"],
            [
                *past,
                f"observe {sign}(K, 1) = true",
                f"fix Fix(K, 1) = {idle}",
                f"observe {sign}(K, {min(2, periods)}) = true",
            ],
            [f"fix Fix(2, {periods}) = {'patch' if extra == 'grades' else 'true'}"],
        ]
    )
    return "\n".join([*lines, "solve meu", ""])


class Joint:
    """One axis for each ground PRV and action. An action's stage is its last argument."""

    def __init__(self, text):
        self.model = model = naive.Model(text)
        self.atoms = [*model.prvs, *model.actions]
        self.options = {a: [model.pinned[a]] if a in model.pinned else list(model.ranges[a]) for a in self.atoms}
        grid = np.ix_(*([model.ranges[a].index(value) for value in self.options[a]] for a in self.atoms))
        at = dict(zip(self.atoms, grid, strict=True))
        zeros = np.zeros([len(self.options[a]) for a in self.atoms])
        self.weight, self.utility = (
            sum((table.cells[tuple(at[a] for a in table.atoms)] for table in tables), zeros)
            for tables in (model.log_weights, model.utilities)
        )
        self.weight = np.exp(self.weight)
        self.weight /= self.weight.sum(axis=tuple(range(len(model.prvs))), keepdims=True)
        self.stages = [
            [a for a in model.actions if a.args[-1] == t] for t in sorted({a.args[-1] for a in model.actions})
        ]

    def best(self):
        """Of a policy that sees everyone's terms of this and earlier stages."""
        actions = list(self.model.actions)
        fits = [self._fits(dict(zip(actions, each, strict=True))) for each in product(*map(self.options.get, actions))]
        worth = np.where(np.reshape(fits, self.weight.shape[-len(actions) :]), self.weight * self.utility, -np.inf)
        for number in reversed(range(len(self.stages) + 1)):
            seen = {atom for stage in self.stages[:number] for action in stage for atom in self.model.actions[action]}
            worth = worth.sum(axis=self._axes(set(self.model.prvs) - seen), keepdims=True)
            worth = worth.max(axis=self._axes(self.stages[number - 1] if number else ()), keepdims=True)
        return float(worth.sum())

    def value(self, tables):
        """Of the scores as `--out` has them."""
        scores = {}
        for name, columns in tables.items():
            for *seen, value, score in zip(*map(cells, columns.values()), strict=True):
                scores[name, *(str(each).lower() for each in (*seen, value) if each not in ("", None))] = score
        prvs = self.model.prvs
        seen = [atom for atom in prvs if any(atom in given for given in self.model.actions.values())]
        worth = (self.weight * self.utility).sum(axis=self._axes(set(prvs) - set(seen)), keepdims=True)
        total = 0.0
        for values in product(*map(self.options.get, seen)):
            world = self._carried_out(scores, dict(zip(seen, values, strict=True)))
            total += worth[tuple(self.options[a].index(world[a]) if a in world else 0 for a in self.atoms)]
        return total

    def _carried_out(self, scores, world):
        model = self.model
        idle = {a: "none" if "none" in model.ranges[a] else False for a in model.actions}
        picks = {a: model.pinned.get(a, idle[a]) for a in model.actions}
        for stage in self.stages:
            line = []
            for action in (a for a in stage if a not in model.pinned):
                row = [(world | picks)[atom] for atom in model.actions[action]]
                for value in model.ranges[action]:
                    key = action.name, *(str(each).lower() for each in (*action.args, *row, value))
                    line += [(scores[key], action, value)] if key in scores else []
            for _, action, value in sorted(line, key=lambda each: -each[0]):
                if picks[action] == idle[action] and self._fits(picks | {action: value}):
                    picks[action] = value
        return world | picks

    def _fits(self, picks):
        return all(row.used(picks) <= row.most for row in (*self.model.limits, *self.model.resources.values()))

    def _axes(self, atoms):
        return tuple(map(self.atoms.index, atoms))
