"""Trust-region search: take the best plan nearby, were all linear, and look nearer whenever that proves no better.

See Conn, Gould and Toint, "Trust-Region Methods" (2000). Each action has a radius of its own, so that a kink in what
one is worth does not hold the others back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, expand
from pdecm.common.sparse import Sparse
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.means import plain_utilities
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.terms import Apply
from pdecm.compiler.ir.walk import has_measure
from pdecm.runtime.decisions.block_search import beats
from pdecm.runtime.decisions.choices import Choices
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.linearisation import Linearisation, has_long_ranges
from pdecm.runtime.decisions.optimum import optimum
from pdecm.runtime.decisions.plan import Plan, counts_of, plan_of
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.terms.measure_limits import measure_limits
from pdecm.runtime.terms.risks import allowed_failure

_TRIES = 3  # with the same slopes
_LAST_RADIUS = 2  # the last steps each need fresh slopes
_LEAP = 32  # members that move in one step
_STEP_GAP = 1e-3
_STEP_SHARE = 0.25  # of the time that is left
_LEAST_STEP_SECONDS = 1.0


class TrustRegion:
    """`rules` has the linear restrictions. `best` is the best plan so far, as counts of their options.

    `relaxed` has the tables of the utilities too, if those are at hand.
    """

    def __init__(
        self, evaluator: PlanEvaluator, rules: Problem, one_plan: Cost, budget: Budget, relaxed: Problem | None = None
    ) -> None:
        self._one_plan = one_plan
        self._gains = relaxed.gains if relaxed is not None and _is_linear_in(relaxed, rules.choices) else None
        self.evaluator = evaluator
        self.rules = rules
        self.budget = budget
        self.best: Ints | None = None
        self.value = -np.inf
        self._values: dict[bytes, float] = {}
        self._risks = [risk for each in evaluator.restrictions.uncertain for risk in _risks(evaluator.lowering, each)]
        families = evaluator.lowering.variables.families
        self._variable_of = expand(np.array([len(family.rows) for family in families.values()]))[0]
        self._column_nodes = expand(np.diff(evaluator.restrictions.columns))[0]
        self._widest = np.array([f.rows.counts.sum() * (v.kind == "action") for v, f in families.items()], np.int64)

    def plan(self, counts: Ints) -> Plan:
        return plan_of(self.evaluator.lowering, self.rules.choices, counts)

    def solved(self, problem: Problem) -> Ints | None:
        seconds = max(_LEAST_STEP_SECONDS, _STEP_SHARE * self.budget.seconds_left)
        found = optimum(problem, self.budget.aside(_STEP_GAP).child(at_most=seconds))
        return None if found is None else found.counts

    def offer(self, counts: Ints) -> float:
        """The plan's expected utility, or -inf if it is not feasible."""
        if (value := self._values.get(counts.tobytes())) is None:
            weighed = self.evaluator.expected_utility(self.plan(counts))
            value = -np.inf if weighed is None else weighed
            self.note(counts, value)
        return value

    def note(self, counts: Ints, value: float) -> None:
        """Of a plan that is weighed already."""
        self._values[counts.tobytes()] = value
        if beats(value, self.value):
            self.best = counts
            self.value = value
        self.budget.report("Local search", best=None if self.best is None else self.value)

    def climb(self, counts: Ints, rules: Problem) -> Iterator[None]:
        """Pauses after each plan that it weighs."""
        value = self.offer(counts)
        yield
        radii = self._widest.copy()
        is_rough = self._gains is None and has_long_ranges(rules.choices)
        while value > -np.inf and not self.budget.expired:
            utilities = self.evaluator.lowering.model.utilities
            gains = self._slopes(counts, utilities, value, radii, is_rough) if self._gains is None else self._gains
            linear = self._within_risks(_with_gains(rules, gains, counts), counts, radii)
            for attempt in range(_TRIES):
                nearby = self.solved(self._near(linear, counts, radii))
                worth = -np.inf if nearby is None else self.offer(nearby)
                yield
                if nearby is not None and beats(worth, value):
                    radii[self._moved(counts, nearby) >= radii] *= 1 if attempt else 2
                    counts = nearby
                    value = worth
                    radii = np.minimum(radii, self._widest)
                    break
                if is_rough:  # the fault may be in the slopes that were not measured
                    is_rough = False
                    break
                moved = self._moved(counts, nearby)
                if self.budget.expired or (not moved.any() and attempt == 0 and radii.max() <= 1):
                    return
                blamed = self._blamed(counts, nearby, gains, moved) if nearby is not None and moved.any() else radii > 1
                radii[blamed] = np.where(moved > 0, np.minimum(radii, moved), (radii + 3) // 2)[blamed] // 2
                if radii.max() <= _LAST_RADIUS or not moved.any():
                    break

    def escape(self, counts: Ints) -> None:
        """Lower the chance that a `require` fails, until a plan is feasible."""
        risks = [risk for risk, _ in self._risks]
        radius = int(self._widest.max())
        danger = self._expected(counts, risks)
        while radius and risks and self.best is None and not self.budget.expired:
            gains = self._slopes(counts, risks, danger, radii := np.minimum(self._widest, radius))
            linear = _with_gains(self.rules, np.where(np.isfinite(gains), -gains, -np.inf), counts)
            nearby = self.solved(self._near(linear, counts, radii))
            if nearby is not None and -np.inf < (lower := self._expected(nearby, risks)) < danger:
                counts = nearby
                danger = lower
                self.offer(counts)
            else:
                radius //= 2

    def _expected(self, counts: Ints, utilities: Sequence[Utility]) -> float:
        return self.evaluator.expected(self.plan(counts), utilities)[0]

    def _slopes(
        self, counts: Ints, utilities: Sequence[Utility], value: float, radii: Ints, is_rough: bool = False
    ) -> Floats:
        choices = self.rules.choices
        steps = np.ones(len(choices.sizes), np.int64)
        nodes = np.flatnonzero(choices.of_node >= 0)
        np.maximum.at(steps, choices.of_node[nodes], radii[self._variable_of[nodes]])
        about = Linearisation(self.evaluator, choices, counts, utilities, value, steps, self._one_plan, is_rough)
        gains = about.slopes(self.budget)
        return np.where(np.isfinite(gains) | (counts == 0), gains, 0)

    def _totals(self, counts: Ints) -> Ints:
        return self.plan(counts).totals(self.evaluator.restrictions.columns)

    def _moved(self, counts: Ints, nearby: Ints | None) -> Ints:
        """For each variable, how many of its ground actions change."""
        moved = np.zeros(len(self._widest), np.int64)
        if nearby is not None:
            gained = np.maximum(self._totals(nearby) - self._totals(counts), 0)
            np.add.at(moved, self._variable_of[self._column_nodes], gained)
        return moved

    def _blamed(self, counts: Ints, nearby: Ints, gains: Floats, moved: Ints) -> Ints:
        """The variables whose changes, each made alone, fall furthest short of what the slopes promised."""
        if len(suspects := np.flatnonzero(moved)) == 1 or self.offer(nearby) == -np.inf:
            return suspects
        before = self.plan(counts)
        after = self.plan(nearby)
        shortfalls = []
        for variable in suspects:
            old = self._variable_of[before.nodes] != variable
            new = self._variable_of[after.nodes] == variable
            nodes = np.append(before.nodes[old], after.nodes[new])
            order = np.argsort(nodes, kind="stable")
            values = np.append(before.values[old], after.values[new])[order]
            members = np.append(before.counts[old], after.counts[new])[order]
            mixed = counts_of(Plan(before.lowering, nodes[order], values, members), self.rules.choices)
            promised = self.offer(counts) + np.nan_to_num(gains, neginf=0) @ (mixed - counts)
            shortfalls.append(promised - self._expected(mixed, self.evaluator.lowering.model.utilities))
        worst = float(np.max(shortfalls))
        return suspects[np.array(shortfalls) >= worst / 2] if beats(worst + self.value, self.value) else suspects

    def _within_risks(self, problem: Problem, counts: Ints, radii: Ints) -> Problem:
        is_leap = self.rules.choices.members.max() == 1 and radii.max() > _LEAP
        for risk, allowed in self._risks:
            danger = self._expected(counts, [risk])
            if is_leap and danger == 0 and not risk.logvars:
                continue  # where a total cannot fail, what one member adds says nothing of what many do
            gains = np.nan_to_num(self._slopes(counts, [risk], danger, radii), neginf=0)
            room = max(allowed - danger, 0)
            row = Sparse.of(0 * counts, np.arange(len(counts)), gains, 1, len(counts))
            problem = _with_rows(problem, row, np.array([gains @ counts + room]))
        return problem

    def _near(self, problem: Problem, counts: Ints, radii: Ints) -> Problem:
        """No count of a large group moves further than its radius, and about as many of the other members move."""
        choices = self.rules.choices
        totals = self._totals(counts)
        variable = self._variable_of[self._column_nodes]
        large = choices.members[choices.of_node[self._column_nodes]] > np.maximum(radii[variable], 1)
        boxed = np.flatnonzero(large)
        fresh = np.flatnonzero(~large & (totals == 0))
        rows = np.append(np.arange(2 * len(boxed)), 2 * len(boxed) + variable[fresh])
        signs = np.repeat([1.0, -1.0, 1.0], [len(boxed), len(boxed), len(fresh)])
        uses = Sparse.of(rows, np.concatenate([boxed, boxed, fresh]), signs, 2 * len(boxed) + len(radii), len(totals))
        room = radii[variable[boxed]]
        limits = np.concatenate([room + totals[boxed], room - totals[boxed], radii + (radii > 0)], dtype=np.float64)
        return _with_rows(problem, choices.over_options(uses, self.evaluator.restrictions.columns), limits)


def _risks(lowering: Lowering, require: Require) -> list[tuple[Utility, float]]:
    """The number of its groundings that fail, and how many may be expected to; or the excess over a limit on a mean."""
    rows = lowering.rows(require, require.condition)
    if has_measure(require.condition):
        excesses = (each.excess for each in measure_limits(lowering, require) or () if rows.counts.sum() == 1)
        aims = (Utility(require.span, require.logvars, require.where, "", excess) for excess in excesses)
        return [(aim, 0.0) for aim in plain_utilities(aims)]
    fails = Apply("not", (require.condition,), require.span)
    failing = Utility(require.span, require.logvars, require.where, "", fails)
    return [(failing, float(allowed_failure(lowering, require, rows) @ rows.counts))]


def _is_linear_in(problem: Problem, choices: Choices) -> bool:
    """Whether its gains are the slopes of these choices' options, about any plan."""
    own = problem.choices
    is_same = np.array_equal(own.of_node, choices.of_node) and np.array_equal(own.strides, choices.strides)
    return is_same and not problem.payoffs and not own.histograms


def _with_gains(rules: Problem, gains: Floats, counts: Ints) -> Problem:
    """Worth nothing at the plan itself."""
    return replace(rules, gains=rules.gains + gains, offset=-float(gains[counts > 0] @ counts[counts > 0]))


def _with_rows(problem: Problem, uses: Sparse, limits: Floats) -> Problem:
    stacked = Sparse.stack([problem.uses, uses], uses.width)
    return replace(problem, uses=stacked, limits=np.append(problem.limits, limits))
