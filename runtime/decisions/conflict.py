"""With no feasible plan: a smallest set of statements that conflict, whose rows fail, and by how much.

It starts from the deletion filter of Chinneck and Dravnieks, "Locating minimal infeasible constraint sets in linear
programs" (1991). If the time runs out, the set still conflicts, but may have statements to spare.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Pin, Require, Resource, Restrict
from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.decisions import shortfall
from pdecm.runtime.decisions.formulate import formulate, plan_work, with_rows_of_their_own
from pdecm.runtime.decisions.likeliest_plan import BestPlan, failures
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.decisions.relaxed_rules import RelaxedRules
from pdecm.runtime.decisions.shortfall import ExactRules
from pdecm.runtime.decisions.shortfall_words import in_words
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

T = TypeVar("T")
Rule = Restrict | Require | Pin
_Blame = tuple[RelaxedRules, list[Ints]]  # with sets of its rows that cannot hold
Pose = Callable[[Lowering, Budget], tuple[Lowering, Problem, Ints]]  # as `ExactRules`
_LEAST_SECONDS = 0.4  # for the statements, and again for the figures, even if the search took all the time
_STATEMENTS_SHARE = 0.7  # of the time
_TRIAL_SHARE = 0.5  # of what is left, so that one hard trial does not leave all others undone
_FIGURE_SECONDS = 5.0  # for one way to put a figure on it, after which a bound will do
_MOST_TRIALS = 200  # spent on a smaller set, once none of a set's statements can be spared


def _plain_rules(lowering: Lowering, budget: Budget) -> tuple[Lowering, Problem, Ints]:
    lowering, problem = formulate(lowering, plan_work(budget))
    return lowering, problem, np.arange(len(problem.limits))


def infeasible(lowering: Lowering, budget: Budget, best_plan: BestPlan, pose: Pose = _plain_rules) -> InfeasibleError:
    """The error for a model that has no feasible plan."""
    restrictions = lowering.restrictions
    if len(short := np.intersect1d(restrictions.of_kind("resource"), np.flatnonzero(restrictions.limits < 0))):
        block = next(block for block in restrictions.blocks if short[0] < block.rows.stop)
        message = (
            f"no plan is feasible: {restrictions.limits[short[0]]:g} of {restrictions.names(short[:1])[0]} is available"
        )
        return InfeasibleError.at(block.statement.span, message, "a resource must be 0 or more")
    budget.report("Finding the statements that conflict")
    budget = budget.aside()
    trials = _Trials(lowering, best_plan, budget.renewed(max(_STATEMENTS_SHARE * budget.seconds_left, _LEAST_SECONDS)))
    if not (conflict := trials.smallest_conflict()):
        return impossible_evidence(lowering)
    budget = budget.renewed(max(budget.seconds_left, _LEAST_SECONDS))
    ways = _ways_to_tell(trials.part(conflict), trials.blame.get(conflict), best_plan, pose)
    told = (_within(budget.child(at_most=_FIGURE_SECONDS), way) for way in ways)
    return _conflict_error([rule for rule in trials.rules if rule in conflict], next(filter(None, told), None))


def _within(budget: Budget, work: Callable[[Budget], T]) -> T | None:
    """None if it is past a limit, or there is no time for it."""
    if budget.expired:
        return None
    with (budget := budget.enforced()).in_force():
        found = attempt(lambda: work(budget))
    return None if isinstance(found, Refusal) else found


class _Trials:
    """Which sets of a model's rules can hold."""

    def __init__(self, lowering: Lowering, best_plan: BestPlan, budget: Budget) -> None:
        self._lowering = lowering
        self._best_plan = best_plan
        self._budget = budget
        model = lowering.model
        self._fixes = [pin for pin in model.pins if pin.target.variable.kind == "action"]
        self.rules: list[Rule] = sorted([*model.restricts, *model.requires, *self._fixes], key=lambda rule: rule.span)
        self.blame: dict[frozenset[Rule], _Blame] = {}  # of the sets that counts alone show to conflict
        self._verdicts: dict[frozenset[Rule], bool] = {}

    def part(self, kept: frozenset[Rule]) -> Lowering:
        model = self._lowering.model
        part = replace(
            model,
            utilities=(),
            restricts=tuple(rule for rule in model.restricts if rule in kept),
            requires=tuple(rule for rule in model.requires if rule in kept),
            pins=tuple(pin for pin in model.pins if pin in kept or pin not in self._fixes),
        )
        return with_rows_of_their_own(self._lowering.with_model(part))

    def smallest_conflict(self) -> frozenset[Rule]:
        """Empty if the model has no feasible plan even without them."""
        rules = self.rules
        conflict = frozenset(rules)
        conflict = _within(self._budget, partial(self._suspects, conflict)) or conflict
        for rule in rules:
            if rule in conflict and not self._can_hold(conflict - {rule}):
                conflict -= {rule}
        smaller = (frozenset(each) for size in range(1, len(conflict)) for each in combinations(rules, size))
        for candidate, _ in zip(smaller, range(100 * _MOST_TRIALS), strict=False):
            if len(self._verdicts) > len(rules) + _MOST_TRIALS:
                break
            is_known = any(holds and candidate <= kept for kept, holds in self._verdicts.items())
            if not is_known and not self._can_hold(candidate):
                return candidate
        return conflict

    def _can_hold(self, kept: frozenset[Rule]) -> bool:
        """Unless that is disproved, since only a proved conflict is reported."""

        def is_conflict(budget: Budget) -> bool:
            return bool(self._suspects(kept, budget)) or self._best_plan(self.part(kept), budget) is None

        if kept not in self._verdicts:
            self._verdicts[kept] = not _within(self._budget.child(_TRIAL_SHARE), is_conflict)
        return self._verdicts[kept]

    def _suspects(self, kept: frozenset[Rule], budget: Budget) -> frozenset[Rule]:
        """Some of these rules that conflict, if counts alone show that."""
        relaxed = RelaxedRules(self.part(kept))
        blamed = list(np.flatnonzero(relaxed.shortfalls_alone)[:1, None]) or relaxed.blamed(budget)
        if not blamed:
            return frozenset()
        owners = [{block.statement for block in relaxed.blocks_of(rows)} for rows in blamed]
        suspects = frozenset(
            rule
            for rule in kept
            if rule in owners[0]
            or isinstance(rule, Pin)
            or rule.span in relaxed.narrowing
            or (isinstance(rule, Restrict) and any(use.resource in owners[0] for use in rule.uses))
        )
        self.blame[suspects] = relaxed, [rows for rows, own in zip(blamed, owners, strict=True) if own == owners[0]]
        return suspects


def _ways_to_tell(
    part: Lowering, blame: _Blame | None, best_plan: BestPlan, pose: Pose
) -> Iterator[Callable[[Budget], str | None]]:
    """Whose rows fail and by how much: the quickest ways first, and what holds of all plans before what of one."""

    def by_counts(budget: Budget) -> str | None:
        relaxed = RelaxedRules(part)
        if not (found := shortfall.alone(relaxed)):
            relaxed, blamed = blame or (relaxed, relaxed.blamed(budget))
            found = shortfall.together(relaxed, blamed, budget)
        return in_words(found, relaxed.lowering, relaxed.restrictions) if found else None

    def by_rows(way: Callable[[ExactRules, Budget], shortfall.Shortfalls | None], budget: Budget) -> str | None:
        if not len(part.restrictions.limits):
            return None
        found = way(rules := ExactRules(*pose(part, budget)), budget)
        return in_words(found, rules.lowering, rules.lowering.restrictions) if found else None

    requires = part.model.requires[::-1]
    yield by_counts
    yield from (partial(failures, part, each, best_plan) for each in requires if each.probability is not None)
    yield partial(by_rows, shortfall.in_all)
    yield partial(by_rows, shortfall.closest)
    yield from (partial(failures, part, each, best_plan) for each in requires if each.probability is None)


def _conflict_error(rules: list[Rule], figures: str | None) -> InfeasibleError:
    resources: dict[Resource, None] = {
        use.resource: None for rule in rules if isinstance(rule, Restrict) for use in rule.uses
    }
    *others, last = map(name_of, rules)
    together = "both" if len(others) == 1 else "all"
    message = f"{', '.join(others)} and {last} cannot {together} hold" if others else f"{last} cannot hold"
    if resources:
        message += " with what is available of " + ", ".join(f"{r.name} ({r.span.place})" for r in resources)
    message += f": {figures}" if figures else ""
    hint = "loosen one of them" if others else "loosen it"
    related = (*(rule.span for rule in rules[:-1]), *(resource.span for resource in resources))
    hint += ", or make more available" if resources else ""
    return InfeasibleError.at(rules[-1].span, f"no plan is feasible: {message}", hint, related)


def name_of(rule: Rule) -> str:
    if isinstance(rule, Require):
        return f"the `require` on {rule.span.place}"
    word, atom = ("restrict", rule.action) if isinstance(rule, Restrict) else ("fix", rule.target)
    return f"the `{word}` of {atom.variable.name} on {rule.span.place}"
