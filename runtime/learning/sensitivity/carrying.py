"""The chosen plan, in the same model with other values of its params."""

import numpy as np

from pdecm.common.arrays import NO_INTS, Ints, find_rows, joined
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.queues import idle_position
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.decisions.contrast import changes
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.solvers import Decision, search
from pdecm.runtime.learning.sensitivity.findings import Move
from pdecm.runtime.meu import SOLVERS
from pdecm.runtime.planner.budget import Budget

Menus = dict[Variable, Ints]

_NAMED = 2  # individuals who make the same move; more are counted


class Chosen:
    """A decision without its search, which any worker can be sent. Actions and individuals are matched by name."""

    def __init__(self, decision: Decision) -> None:
        self.plan = plan = decision.plan
        self._menus: dict[str, Ints] = {each.name: menu for each, menu in getattr(decision, "menus", {}).items()}
        self._actions = {each.name: each for each in plan.lowering.model.variables if each.kind == "action"}

    def groups_for(self, lowering: Lowering) -> Groups:
        """Its groups, cut further wherever the plan treats their members differently."""
        partitions = dict(lowering.groups.partitions)
        old = self.plan.assignment.variables.grounder.groups
        for action in lowering.model.variables:
            pairs = (
                zip(action.logvars, self._actions[action.name].logvars, strict=True) if action.kind == "action" else ()
            )
            for new, own in ((new.domain, own.domain) for new, own in pairs if new.domain in partitions):
                is_span = new.listed is None and own.listed is None
                cuts = np.append(old[own].starts, own.size) + own.low - new.low if is_span else np.arange(new.size)
                starts = partitions[new].cuts_with(cuts)
                places = new.positions_in(own, starts)
                kinds = np.where(places < 0, -1, old[own].group_of(places.clip(0))) if own.size else places
                partitions[new] = partitions[new].refine(starts, [kinds])
        return Groups(partitions)

    def ruled(self, written: Lowering, lists_all: bool) -> tuple[Lowering, Menus]:
        """With each table of an action with `given` as a value of a plain one: all tables, or only the plan's."""
        if not self._menus:
            return written, {}
        from pdecm.runtime.limid.rules import full_menu, menu_of, observing, with_rules

        menus = {}
        for action in observing(written.model):
            tables = self._tables(action)[1]
            tables = tables[(tables >= 0).all(1)]
            menus[action] = menu_of(action, np.vstack([full_menu(written, action), tables]) if lists_all else tables)[0]
        return with_rules(written, menus), menus

    def on(self, lowering: Lowering, menus: Menus) -> Plan | None:
        """For groups that are the plan's own, or cut as `groups_for` has them. None if it lacks a value that is taken.

        An individual that the plan does not know does nothing.
        """
        stretches = [(NO_INTS, NO_INTS, NO_INTS)]
        for action, family in lowering.variables.families.items():
            seeing = next((each for each in menus if each.name == action.name), None)
            if action.kind != "action" or action.given or (action.name in self._menus and not seeing):
                continue
            own = self._actions[action.name]
            if lowering.groups is self.plan.lowering.groups:
                old = self.plan.lowering.variables.families[own]
                held = old.holds(self.plan.nodes)
                nodes = self.plan.nodes[held] - old.first + family.first
                values, counts = self.plan.values[held], self.plan.counts[held]
            else:
                assignment = self.plan.assignment
                pairs = zip(action.logvars, own.logvars, strict=True)
                places = [new.domain.positions_in(old.domain, family.rows.positions[new]) for new, old in pairs]
                values = np.append(assignment.values, -1)[assignment.variables.find(own, places, len(family.rows))]
                nodes, counts = family.nodes, family.rows.counts.astype(np.int64)
            known = values >= 0
            values[known] = (
                self._places(seeing, menus[seeing], values[known])
                if seeing
                else own.range.positions_in(action.range, values[known])
            )
            values[~known] = max(idle_position(lowering.model, seeing or action), 0)
            values[~known] = np.where(lowering.known[nodes] < 0, values, lowering.known[nodes])[~known]
            stretches.append((nodes, values, counts))
        nodes, values, counts = (joined(each) for each in zip(*stretches, strict=True))
        is_unfixed = (lowering.known[nodes] < 0) | (lowering.known[nodes] == values)
        return Plan(lowering, nodes, values, counts) if np.all((values >= 0) & is_unfixed) else None

    def worth(self, written: Lowering, budget: Budget) -> float | None:
        """None if it is not feasible."""
        written = written.regrouped(self.groups_for(written))
        if (plan := self.on(*self.ruled(written, lists_all=False))) is None:
            return None
        if self._menus:
            from pdecm.runtime.limid.policy_enumeration import worth_under

            return worth_under(written, plan)
        found = search(written.under(plan.assignment), budget, SOLVERS)
        return None if found is None else found.expected_utility

    def moves_to(self, other: Plan) -> list[Move]:
        """Of the actions without `given`."""
        lowering = other.lowering
        if (mine := self.on(lowering.regrouped(self.groups_for(lowering)), {})) is None:
            return []
        found = changes(mine, other)
        moves = []
        for action, family in lowering.variables.families.items():
            own = family.holds(found.nodes) & (found.after > found.before) & (action.name not in self._menus)
            for value in np.unique(found.values[own])[::-1]:
                [label] = action.range.labels(value[None])
                moved = own & (found.values == value)
                nodes = found.nodes[moved]
                if family.rows.counts[nodes - family.first].sum() == len(nodes) <= _NAMED:
                    moves += [Move(lowering.variables.name(node), label, None) for node in nodes.tolist()]
                else:
                    moves.append(Move(action.name, label, int((found.after - found.before)[moved].sum())))
        return moves

    def _tables(self, action: Variable) -> tuple[Ints, Ints]:
        """The places in the plan's own menu that it takes, and their tables in this action's values."""
        old = self.plan.lowering.variables
        taken = np.unique(self.plan.values[old.families[self._actions[action.name]].holds(self.plan.nodes)])
        own = next(each for each in old.families if each.name == action.name)
        tables = self._menus[action.name][taken]
        return taken, own.range.positions_in(action.range, tables.ravel()).reshape(tables.shape)

    def _places(self, action: Variable, menu: Ints, values: Ints) -> Ints:
        taken, tables = self._tables(action)
        return find_rows(list(menu.T), list(tables.T))[np.searchsorted(taken, values)]
