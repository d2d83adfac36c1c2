"""How a task is averaged over the posterior: by its means, under each draw apart, by a Gauss rule, or by draws."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, Generic, Literal, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.common.sample_statistics import effective_count
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import Diagnostic, InfeasibleError, LimitError
from pdecm.runtime.exact.answers import Estimate, combined
from pdecm.runtime.learning.posteriors.batches import Batched, errors_of_figures
from pdecm.runtime.learning.posteriors.posterior import (
    BATCHES,
    DRAWS,
    EFFECTIVE_DRAWS,
    GAUSS_RULE,
    LazyPosterior,
    Posterior,
)
from pdecm.runtime.learning.posteriors.samples import random_stream
from pdecm.runtime.learning.predictive import each_draw
from pdecm.runtime.learning.predictive.averages import fewest_draws
from pdecm.runtime.learning.predictive.independent_field import FieldChances, IndependentField
from pdecm.runtime.learning.predictive.rare_events import with_extremes
from pdecm.runtime.learning.predictive.shared_cause import check_within_reach, fits_work, is_within_reach, rule_nodes
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced, not_exactly
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, Solver, in_one_step

T = TypeVar("T")

SINGLE_CHANCES = "chances of single PRVs"
_NODES = (15, 32, 63, 128, 255, 512)  # of one dimension; odd and even, so that symmetry cannot make two rules agree
_TOLERANCE = 1e-10
_ROUGHLY = 1e-3  # a rule that is so near the next is better than draws would be
_QUICK_SECONDS = 4.0
_QUICK_CELLS = 1e6  # of a model that is valued in every batch
_FEWEST_BATCHES = 4
_RARE = 0.004  # a chance of which a batch of ordinary draws has hardly one instance
_SIFTED_EVENTS = 200  # instances of it
_FEWEST_EVENTS = 3  # what so many draws should show may well be in none of them: the rule of three
_APART_SECONDS = 0.6  # of counted work, or half of a time limit if that is more
_QUICK_Z = Refusal.unsuited("the Z of every draw is quick to find, so they can be one shared cause")
_EXACTLY = Diagnostic("--exact refuses estimates", None, "leave it out to get one")
_SHARED = Diagnostic("--method asks for a shared cause", None, "leave it out")
_ASKED_FOR = Diagnostic("--method asks for draws")


Rebind = Callable[[Lowering], Lowering]  # the same with other draws


class Averageable(Protocol[T]):
    """What the average needs of one kind of task."""

    def solve(self, lowering: Lowering, budget: Budget) -> T: ...

    def standing(self, answer: T) -> Literal["proved", "valued", "estimated"]:
        """On the draws that it was found on. A plan that is only `valued` may not be the best."""

    def difference(self, one: T, other: T) -> float:
        """The largest among their figures, relative to the size of each."""

    def figures(self, answer: T, rebind: Rebind, budget: Budget) -> Floats:
        """Its numbers under other draws. A plan stays as it is. Raises LimitError if that is not worth the time."""


class Posed(Struct, Generic[T], frozen=True):
    predictive: Predictive
    posterior: Posterior
    task: Averageable[T]
    with_error: bool  # whether an average over draws is to have one
    is_apart: bool = False  # as `plans_apart` says


class Averaged(Struct, Generic[T], frozen=True):
    answer: T
    estimate: Estimate | None = None  # of the average alone
    errors: Floats | None = None  # of each of its figures
    checks: tuple[Rebind, ...] = ()  # on which to judge a plan's limits: a finer rule, or batches of more draws
    effective: float = math.inf  # draws

    def first_figure(self) -> Estimate | None:
        """The estimate, with the standard error of the answer's first figure."""
        if self.estimate and self.errors is None and self.estimate.method == DRAWS:
            return replace(self.estimate, report=f"{self.estimate.report}, whose own error is not measured")
        return self.estimate and replace(self.estimate, stderr=None if self.errors is None else float(self.errors[0]))

    def with_error(self, error: float, own: Estimate | None) -> Estimate:
        """The whole estimate, given that of the answer on these draws."""
        assert self.estimate is not None
        return combined([replace(self.estimate, stderr=error), *([own] if own else [])])


def over_posterior(
    predictive: Predictive, posterior: LazyPosterior, task: Averageable[T], budget: Budget, with_error: bool = True
) -> Averaged[T]:
    if not predictive.names:
        return Averaged(task.solve(predictive.plain(), budget))
    posed = Posed(predictive, posterior(), task, with_error, plans_apart(predictive, budget))
    solved = first_answer(SOLVERS, posed, budget)
    if solved.method != SINGLE_CHANCES:  # which may do without the posterior
        budget.warn(posterior().warnings)
    found: Averaged[T] = solved.answer
    refusals = [entry.refusal for entry in solved.trace.entries if entry.refusal]
    if found.estimate and found.estimate.method == DRAWS and refusals:
        return replace(found, estimate=replace(found.estimate, cause=refusals[-1].cause))
    return found


def relative_difference(one: float, other: float) -> float:
    return abs(one - other) / max(abs(other), 1e-300)


def agree(coarse: float, fine: float) -> bool:
    """Whether two Gauss rules give so nearly the same figure that it counts as exact."""
    return relative_difference(coarse, fine) <= _TOLERANCE


def _by_means(posed: Posed[T], budget: Budget) -> Prepared[Averaged[T]] | Refusal:
    predictive = posed.predictive
    if not predictive.needs_only_means:
        return Refusal.unsuited("it is not linear in the uncertain params")
    if (means := posed.posterior.exact_means(predictive.names)) is None:
        return Refusal.unsuited("the posterior's means have no closed form")
    draws = Batched({name: each[None] for name, each in means.items()}, np.ones(1), False)
    return _prepared(Guarantee.EXACT, lambda: Averaged(_solve(posed, draws, budget)), budget)


def _under_each_draw(posed: Posed[T], budget: Budget) -> Prepared[Averaged[Any]] | Refusal:
    """For a query whose shared cause would need a Z for each draw, where those are not quick to find."""
    predictive = posed.predictive
    query = predictive.task
    if not (isinstance(query, Query) and predictive.has_evidence):
        return Refusal.unsuited("it is no query of PRVs that parfactors or evidence weigh")
    lowering = predictive.at_one_draw
    is_asked = any(is_forced(method, budget) for method in (each_draw.APART, *each_draw.METHODS))
    is_costly = each_draw.is_total(lowering, query) and IndependentField(lowering, lowering.model).has_neighbours
    work = limits.QUICK_Z_WORK if is_costly else WORK_PER_SECOND  # a total over a field takes far more than its Z
    if not is_asked and fits_work(predictive, work):
        return _QUICK_Z

    def draws(count: int) -> Batched:
        predictive.check_values(found := random_draws(posed.posterior, count))
        return found

    def answered() -> Averaged[Any]:
        seconds = max(_APART_SECONDS, (budget.options.time_limit or 0) / 2)
        asked = each_draw.UnderDraws(lowering, query, draws, seconds, posed.posterior.converged)
        return Averaged((lowering, each_draw.answer_under_each(asked, budget.renewed(math.inf))))

    return _prepared(Guarantee.HEURISTIC, answered, budget)


def plans_apart(predictive: Predictive, budget: Budget) -> bool:
    """Whether it is a plan that takes the chances of single PRVs. It refuses one that nothing can serve."""
    if predictive.task or not predictive.has_evidence:
        return False
    field = IndependentField(predictive.at_one_draw, predictive.whole.model)
    is_shared = is_forced(GAUSS_RULE, budget) or is_forced(DRAWS, budget)
    if obstacle := _EXACTLY if budget.options.exact else _SHARED if is_shared else field.obstacle:
        check_within_reach(predictive, obstacle)
        return False
    if field.has_neighbours:  # random draws as a shared cause prove nothing, and slow the search
        is_quick = fits_work(predictive, limits.QUICK_Z_WORK if rule_nodes(predictive) else limits.TINY_Z_WORK)
    else:
        is_quick = is_within_reach(predictive)
    return is_forced(SINGLE_CHANCES, budget) or not is_quick


def _on_single_chances(posed: Posed[T], budget: Budget) -> Prepared[Averaged[T]] | Refusal:
    predictive = posed.predictive
    if not posed.is_apart:
        return Refusal.unsuited("it is no plan that reads a large field through single PRVs")

    def planned() -> Averaged[T]:
        from pdecm.runtime.learning.predictive.field_chances import given_evidence  # which loads numba

        found = given_evidence(predictive, posed.posterior, partial(random_draws, posed.posterior), budget)
        return on_chances(found, posed.task, budget)

    return _prepared(Guarantee.HEURISTIC, planned, budget)


def on_chances(found: FieldChances, task: Averageable[T], budget: Budget) -> Averaged[T]:
    predictive, draws = found.field.over(found.draws, found.chances)
    answer = task.solve(predictive.over(draws, budget), budget)
    batches = [partial(predictive.in_batch, draws=draws, batch=each, budget=budget) for each in range(BATCHES)]
    figures = attempt(lambda: [task.figures(answer, each, budget) for each in batches])
    report = f"belief propagation under {found.report}; the standard error is that of the draws alone"
    estimate = Estimate(SINGLE_CHANCES, found.converged, report, cause=each_draw.TANGLED)
    return Averaged(answer, estimate, None if isinstance(figures, Refusal) else errors_of_figures(figures))


def _by_quadrature(posed: Posed[T], budget: Budget) -> Prepared[Averaged[T]] | Refusal:
    """Rules of ever more nodes, until two give the same answer."""
    predictive = posed.predictive
    task = posed.task
    if not predictive.is_smooth:
        return not_exactly("it is no smooth function of the uncertain params, so they are drawn", budget)
    rules = finer_rules(predictive, posed.posterior)
    if (first := next(rules, None)) is None:
        return not_exactly("its uncertain params are too many, or too tied to others, for quadrature", budget)

    def refined() -> Averaged[T]:
        answer = _solve(posed, first, budget)
        used = first
        change = errors = None
        checks: tuple[Rebind, ...] = ()
        for rule in rules:
            if task.standing(answer) == "estimated":
                raise unsettled()
            finer: Rebind = partial(predictive.rebound, draws=rule, budget=budget)
            figures = task.figures(answer, lambda same: same, budget) if task.standing(answer) == "valued" else None
            if figures is not None:  # its search has had all the time, so only its value is checked
                errors = np.abs(figures - task.figures(answer, finer, budget))
                change = float(np.max(errors / np.maximum(np.abs(figures), 1e-300)))
                checks = (finer,)
                break
            coarser, answer, used = answer, _solve(posed, rule, budget), rule
            if (change := task.difference(coarser, answer)) <= _TOLERANCE:
                break
        if change is None or change > _ROUGHLY or task.standing(answer) == "estimated":
            raise unsettled()
        if change <= _TOLERANCE:
            return Averaged(answer, checks=checks)
        if budget.options.exact:
            raise unsettled()
        report = f"a Gauss rule of {len(used.weights):,} values, within {change:.0e} of another"
        return Averaged(answer, Estimate(GAUSS_RULE, True, report, None, unsettled().diagnostics[0]), errors, checks)

    return _prepared(Guarantee.EXACT, refined, budget)


def unsettled() -> LimitError:
    return LimitError.at(None, "quadrature over the uncertain params did not settle")


def finer_rules(predictive: Predictive, posterior: Posterior, fewest: int = 0) -> Iterator[Batched]:
    """Ever finer ones, from `fewest` nodes along each dimension, while they are within the limits."""
    for nodes in (each for each in _NODES if each >= fewest):
        rule = posterior.rule(predictive.names, nodes)
        if rule is None or len(rule.weights) > limits.RULE_NODES:
            return
        if predictive.is_mixed and len(rule.weights) * predictive.cells > limits.DRAWN_CELLS:
            return
        yield Batched(rule.values, rule.weights, False)


def _by_draws(posed: Posed[T], budget: Budget) -> Prepared[Averaged[T]]:
    predictive = posed.predictive

    def drawn() -> Averaged[T]:
        draws, lowering, answer = _on_affordable_draws(posed, budget)
        estimate = _estimate(posed, min(len(draws.weights), fewest_draws(lowering.model)))
        effective = effective_count(draws.weights)
        if budget.interrupted:
            return Averaged(answer, estimate, effective=effective)
        budget.report("Finding the error of the average")
        batches = tuple(partial(predictive.in_batch, draws=draws, batch=each, budget=budget) for each in range(BATCHES))
        own = batches if predictive.cells <= _QUICK_CELLS else batches[:_FEWEST_BATCHES]
        figures = attempt(lambda: [posed.task.figures(answer, each, budget) for each in own if posed.with_error])
        errors = None if isinstance(figures, Refusal) or not figures else errors_of_figures(figures)
        if not (isinstance(figures, Refusal) or errors is None or predictive.is_smooth):
            # A jump within one stratum can fall on the same side in every batch, and then shows no spread.
            one_draw = np.abs(np.mean(figures, axis=0)) / effective
            errors = np.where(errors < _ROUGHLY * one_draw, one_draw, errors)
        checks = _on_more_draws(posed, budget) if predictive.is_mixed else batches
        return Averaged(answer, estimate, errors, checks, effective)

    return _prepared(Guarantee.HEURISTIC, drawn, budget)


def _on_affordable_draws(posed: Posed[T], budget: Budget) -> tuple[Batched, Lowering, T]:
    """A search under limits slows with each draw of a shared cause. So it gets them all only if it ends on a few."""
    predictive = posed.predictive

    def solved(most: float) -> tuple[Batched, Lowering, T]:
        draws = _draws_for(posed, most, budget)
        # The answer is an estimate anyway, so a long exact inference for each draw would gain little.
        own = budget.child(at_most=budget.options.time_limit or _QUICK_SECONDS)
        lowering = predictive.over(draws, own)
        return draws, lowering, posed.task.solve(lowering, own)

    most = predictive.most_shared if predictive.is_mixed else math.inf
    if not (predictive.is_mixed and predictive.limits) or most <= limits.SEARCHED_DRAWS:
        return solved(most)
    try:
        few = solved(limits.SEARCHED_DRAWS)
    except InfeasibleError:
        return solved(most)
    if posed.task.standing(few[2]) != "proved" or budget.interrupted:
        return few
    many = attempt(lambda: solved(most))
    return few if isinstance(many, Refusal) or posed.task.standing(many[2]) != "proved" else many


def _estimate(posed: Posed[T], count: float) -> Estimate:
    predictive = posed.predictive
    report = f"{count:,} draws of the uncertain params"
    if sifted := _sifted(posed):
        report += f", with the most extreme of {sifted:,}"
    judged = min(predictive.most_checked if predictive.limits else count, EFFECTIVE_DRAWS)
    if is_unseen := (sifted or judged) * predictive.smallest_chance < _FEWEST_EVENTS:
        report += f", which are too few to judge a chance of {predictive.smallest_chance:.2g}"
    return Estimate(DRAWS, posed.posterior.converged and not is_unseen, report, None, _ASKED_FOR)


def random_draws(posterior: Posterior, most: float) -> Batched:
    """Asking for fewer keeps them stratified, which leaving some out would not."""
    found = posterior.draws(int(min(most, EFFECTIVE_DRAWS)))
    draws = Batched(found.values, found.weights, True)
    return draws.thinned(int(min(most, len(draws.weights))))


def _draws_for(posed: Posed[T], most: float, budget: Budget) -> Batched:
    if not (sifted := _sifted(posed)):
        return random_draws(posed.posterior, most)
    many = posed.posterior.draws(sifted)
    count = int(min(most, EFFECTIVE_DRAWS))
    rng = random_stream(budget, "extremes")
    return with_extremes(Batched(many.values, many.weights, True), posed.predictive.names, count, rng)


def _sifted(posed: Posed[T]) -> int:
    """The draws among which to seek extreme ones. It is 0 if no chance is rare, or if the posterior has no more."""
    predictive = posed.predictive
    numbers = sum(each.values[0].size for each in predictive.slotted.parameters)
    count = round(min(_SIFTED_EVENTS / predictive.smallest_chance, limits.SIFTED_VALUES / numbers), -3)
    is_worthwhile = predictive.smallest_chance < _RARE and count > EFFECTIVE_DRAWS
    return int(count) if is_worthwhile and posed.posterior.convergence(predictive.names) is None else 0


def _on_more_draws(posed: Posed[T], budget: Budget) -> tuple[Rebind, ...]:
    more = cache(lambda: _draws_for(posed, posed.predictive.most_checked, budget))

    def in_batch(batch: int, lowering: Lowering) -> Lowering:
        return posed.predictive.rebound(lowering, more().take(more().batches()[batch]), budget)

    return tuple(partial(in_batch, batch) for batch in range(BATCHES))


def _prepared(guarantee: Guarantee, work: Callable[[], Averaged[T]], budget: Budget) -> Prepared[Averaged[T]]:
    """The task's own planner counts its cost, and keeps it to the time."""

    def unhurried(_: Budget) -> Averaged[T]:
        with budget.in_force():
            return work()

    return in_one_step(Cost(0), guarantee, unhurried)


def _solve(posed: Posed[T], draws: Batched, budget: Budget) -> T:
    return posed.task.solve(posed.predictive.over(draws, budget), budget)


SOLVERS: tuple[Solver[Posed[Any], Averaged[Any]], ...] = (
    Solver("posterior means", _by_means),
    Solver(each_draw.APART, _under_each_draw, nested=each_draw.METHODS),
    Solver(SINGLE_CHANCES, _on_single_chances),
    Solver(GAUSS_RULE, _by_quadrature),
    Solver(DRAWS, _by_draws),
)
METHODS = tuple(name for solver in SOLVERS for name in (solver.name, *solver.nested))
