"""Scores to start from: the index policy of a simpler model, in which individuals meet only in limits.

That model has no utility of a total, its other actions are fixed, and a `require` on a sum is only fined. A shared
cause that no one sees is taken as known (certainty equivalence), at three draws, whose scores are averaged.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, joined, reachable
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.pieces import is_plain_sum
from pdecm.compiler.ir.terms import Apply, Const, Measure, Term, Variable
from pdecm.compiler.ir.walk import transformed
from pdecm.runtime.limid.queues.bandit.solver import prepare_index_policy
from pdecm.runtime.limid.queues.episodes import Episodes, Lots
from pdecm.runtime.limid.queues.goals import Goals, excess_of
from pdecm.runtime.limid.queues.lines import Orders
from pdecm.runtime.limid.queues.process import Process
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import best_answer
from pdecm.runtime.planner.solver import Refusal, Solver

_LEVELS = (0.5, 0.2, 0.8)  # of the utility of doing nothing


class IndexStarts:
    def __init__(self, written: Lowering, episodes: Episodes, goals: Goals, lots: Lots) -> None:
        self._episodes = episodes
        self._goals = goals
        self._lots = lots
        self._process = process = episodes.process
        model = written.model
        own = tuple(each for each in model.utilities if is_plain_sum(each.value))
        self.excesses = {each: term for each in dict.fromkeys(goals.requires) if (term := _mean_excess(each))}
        sides = [action for action in process.queues.families if not action.queue]
        self.is_whole = len(own) == len(model.utilities) and not (model.requires or sides)  # but for hidden causes
        self._causes = _hidden_causes(process)
        self._is_possible = bool(own) and not any(action.given for action in sides)
        lowering = process.lowering if any(action.logvars for action in sides) else written
        self._simpler = lowering if self.is_whole else lowering.with_model(replace(model, utilities=own, requires=()))

    def beside(self, tables: dict[Variable, Ints], budget: Budget, fines: Iterable[float] = ()) -> list[Orders]:
        """With these tables for the other actions. There are none if the simpler model is no bandit, or the same.

        `fines` are for each unit of the `excesses`.
        """
        if not self._is_possible or (self.is_whole and not len(self._causes)):
            return []
        queues = self._process.queues
        values = np.full(len(self._process.columns), -1)
        for action, table in tables.items():
            values[queues.families[action].nodes] = np.where(queues.is_open(action), table[:, 0], -1)
        simpler = self._simpler
        if fined := [_fined(*each, fine) for each, fine in zip(self.excesses.items(), fines, strict=False)]:
            simpler = simpler.with_model(replace(simpler.model, utilities=(*simpler.model.utilities, *fined)))
        found: list[Orders] = []
        for drawn in self._draws(tables):
            values[self._causes] = drawn
            variables = simpler.variables
            own = Assignment(self._process.lowering.variables, values).on(variables)
            known = simpler.under(Assignment(variables, own))
            solvers = [Solver("Lagrangian index policy", prepare_index_policy)]
            solved = attempt(partial(best_answer, solvers, known, budget.aside().child(0.5), np.inf))
            if solved is None or isinstance(solved, Refusal):
                break
            found.append(Orders(queues.orders(solved.answer).scores, tables))
            if budget.expired:
                break
        if len(found) < 2:
            return found
        sums = {each: np.sum([np.nan_to_num(own.scores[each]) for own in found], axis=0) for each in found[0].scores}
        means = {action: np.where(own > 0, own / len(found), np.nan) for action, own in sums.items()}
        return [found[0], Orders(means, tables)]

    def _draws(self, tables: dict[Variable, Ints]) -> Ints:
        """[draw, hidden cause]."""
        if not len(self._causes):
            return np.zeros((1, 0), np.int64)
        idle = Orders(self._process.queues.orders().scores, tables)
        sample = self._episodes.run(self._process.briefing(idle), self._lots)[0]
        plain = (each for each in self._goals.addends if not each.is_measured)
        utilities: Floats = sum((each.amounts(sample).sum(axis=1) for each in plain), np.zeros(len(sample.values)))
        worlds = np.argsort(utilities)[(np.array(_LEVELS) * len(utilities)).astype(np.int64)]
        return np.asarray(sample.values[worlds][:, sample.columns[self._causes]])


def _mean_excess(require: Require) -> Term | None:
    """By how much it fails in one world, if that is a sum over individuals. A `cvar` falls with its mean, mostly."""
    plain = transformed(require.condition, lambda part: part.body if isinstance(part, Measure) else part)
    excess = excess_of(plain)
    return excess if excess is not None and is_plain_sum(excess) else None


def _fined(require: Require, excess: Term, fine: float) -> Utility:
    span = require.span
    return Utility(span, require.logvars, require.where, "", Apply("*", (Const(-float(fine)), excess), span))


def _hidden_causes(process: Process) -> Ints:
    """The unknown nodes of PRVs that have no logvar but time, that no action sees, and that none bears on."""
    lowering = process.lowering
    actions = process.queues.families
    clocks = {action.queue.over.domain for action in actions if action.queue and action.queue.over}
    seen = {atom.variable for action in actions for atom in action.given}
    nodes = joined(
        family.nodes
        for each, family in lowering.variables.families.items()
        if each.kind == "prv" and each not in seen and all(x.domain in clocks for x in each.logvars)
    )
    if not len(nodes := nodes[lowering.known[nodes] < 0]):
        return nodes
    is_open = np.bincount(process.open, minlength=process.wiring.count) > 0
    return nodes[~reachable(is_open, *process.wiring.edges())[nodes]]
