"""The solvers of `query`, `solve logz` and `solve map`, in order. Those that estimate load on demand."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query, Solve
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.approximate.solvers import BELIEFS, SIMULATIONS
from pdecm.runtime.exact.answers import Answer, LogZ, World
from pdecm.runtime.exact.marginal_map import MarginalMap
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import first_answer, forecast
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Problem, Refusal, Solver, in_one_step, mapped
from pdecm.runtime.planner.trace import Trace
from pdecm.runtime.queries.by_structure import CONDITIONING, SWEEP, TANGENTS, ByConditioning, BySweep, likeliest_causes
from pdecm.runtime.queries.exactly import prepare_log_z, prepare_queries
from pdecm.runtime.queries.measures import AsTerm, Measuring, is_measured
from pdecm.runtime.queries.normalising import budget_for_z, if_worth_it, in_whole_model, log_z_of, normalised
from pdecm.runtime.queries.posed import COMPONENTS, EXACT, Found, PosedQuery, allowance, because
from pdecm.runtime.queries.questions import Likeliest, Question, plan_for_log_z, planned, questions

if TYPE_CHECKING:
    from pdecm.runtime.approximate.marginals import EstimatedMarginals, Wanted
    from pdecm.runtime.approximate.simulation import Simulated, Simulation

_SEARCHES = (  # of bounded_search.py
    *("minimum cut", "search on groups", "branch and cut", "simulated annealing", "maximum posterior marginals"),
    *("mini-bucket elimination", "block ascent"),
)

T = TypeVar("T")

_ONE_PART = Refusal.unsuited("the task needs the whole model")

# `solve map` needs the ln Z that `solve logz` has estimated.
_ESTIMATED_LOG_Z: WeakKeyDictionary[Lowering, dict[object, LogZ]] = WeakKeyDictionary()


def answer_queries(
    lowering: Lowering, queries: Sequence[Query], budget: Budget, as_term: AsTerm | None = None
) -> list[Answer]:
    plain = [query for query in queries if not is_measured(lowering, query)]
    answers = dict(zip(plain, _distributions(lowering, plain, budget), strict=True))
    measuring = measuring_under(lowering, budget, None if budget.options.methods else as_term)
    return [answers.get(query) or measuring.answer(query) for query in queries]


def measuring_under(lowering: Lowering, budget: Budget, as_term: AsTerm | None = None) -> Measuring:
    """For a lowering that leaves no action open."""
    return Measuring(lowering, lambda finer, query: _distributions(finer, [query], budget)[0], as_term)


def _distributions(lowering: Lowering, queries: Sequence[Query], budget: Budget) -> list[Answer]:
    answers = dict[Query, Answer]()
    pending = questions(lowering, queries)
    while pending:  # each is dropped once it is answered, with all that its solvers held
        question = pending.pop(0)
        answers |= {each.query: each for each in _answered(_solvers_of(question), question, budget)}
    return [answers[query] for query in queries]


def estimate_expression(lowering: Lowering, query: Query, cause: Diagnostic, budget: Budget) -> Answer:
    """With no try at the exact answer."""

    def estimated(finer: Lowering, asked: Query) -> Answer:
        return because(_answered(_EXPRESSION_ESTIMATES, Question(finer, [asked]), budget)[0], cause)

    return Measuring(lowering, estimated).answer(query) if is_measured(lowering, query) else estimated(lowering, query)


def log_partition(lowering: Lowering, budget: Budget) -> LogZ:
    options = budget.options
    settings = options.seed, options.exact, options.methods, options.time_limit, options.memory_limit, budget.effort
    if known := _ESTIMATED_LOG_Z.get(lowering, {}).get(settings):
        return known
    found = LogZ.total(_answered(LOG_Z, lowering, budget))
    if found.estimate:
        _ESTIMATED_LOG_Z.setdefault(lowering, {})[settings] = found
    return found


def most_probable(lowering: Lowering, solve: Solve, budget: Budget) -> World:
    world = _answered(MAP, Likeliest.of(lowering, solve), budget)[0]
    if math.isnan(world.log_probability):
        own = budget_for_z(world, lowering, budget)
        world = normalised(world, attempt(lambda: log_partition(world.part or lowering, own)))
    return in_whole_model(world)


def methods_for(task: Query | Solve) -> tuple[str, ...]:
    """Those of METHODS that bear on the task. The probability of a most probable world takes ln Z."""
    if isinstance(task, Query):
        return _names([*MARGINALS, *EXPRESSIONS])
    return _names([*MAP, *LOG_Z] if task.task == "map" else LOG_Z)


def forecast_task(problem: Question | Likeliest | Lowering, task: Query | Solve, budget: Budget) -> Trace:
    """Where the model is taken by components, it is that of the part that decides the task's method."""
    budget = allowance(budget)
    solvers = _solvers_of(problem)
    trace = forecast(solvers, problem, budget, is_search=False)
    if trace.chosen is None or trace.chosen.method != COMPONENTS:
        return trace
    traces = [forecast(_whole(solvers), part, budget, is_search=False) for part in parts_for(task, problem, budget)]
    return next((each for each in traces if each.chosen and each.chosen.guarantee is not Guarantee.EXACT), traces[0])


def problem_of(lowering: Lowering, task: Query | Solve) -> Question | Likeliest | Lowering:
    if isinstance(task, Solve):
        return Likeliest.of(lowering, task) if task.task == "map" else lowering
    queries = [each for each in lowering.model.tasks if isinstance(each, Query) and not is_measured(lowering, each)]
    return next(each for each in questions(lowering, queries if task in queries else [task]) if task in each.queries)


def parts_for(task: Query | Solve, problem: Question | Likeliest | Lowering, budget: Budget) -> list[Any]:
    """The independent components of a problem that a task needs, as problems of the same kind."""
    from pdecm.runtime.queries.by_components import split_evidence, split_likeliest, split_question

    if isinstance(problem, Question):
        return [part for part in split_question(problem, budget)[0] if task in part.queries]
    if isinstance(problem, Likeliest):
        return [split_likeliest(problem)[0] if problem.targets else problem]
    return split_evidence(problem, budget)


def _answered(solvers: Sequence[Solver[Problem, list[Found]]], problem: Problem, budget: Budget) -> list[Found]:
    return PosedQuery(solvers, problem, allowance(budget)).answer(allowance(budget))


def _solvers_of(problem: Question | Likeliest | Lowering) -> Sequence[Solver[Any, Any]]:
    if isinstance(problem, Question):
        return MARGINALS if problem.is_marginal else EXPRESSIONS
    return MAP if isinstance(problem, Likeliest) else LOG_Z


def _maximise(problem: Likeliest, budget: Budget) -> Prepared[list[World]] | Refusal:
    budget.report("Planning")
    plan = planned(partial(MarginalMap, problem.lowering, problem.targets), budget)
    if isinstance(plan, Refusal):
        return plan
    cost = plan.plan.cost
    if span := plan.plan.magnified:
        whole = plan_for_log_z(plan.lowering, budget)
        if not isinstance(whole, Refusal):
            return in_one_step(cost, Guarantee.EXACT, lambda budget: [plan.world_among(whole[1], span)])
    return in_one_step(cost, Guarantee.EXACT, lambda budget: [plan.world()])


# Independent components


def _question_by_parts(question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
    from pdecm.runtime.queries.by_components import split_question

    parts, unasked = split_question(question, budget)
    return _ONE_PART if parts == [question] else _by_parts(_solvers_of(question), parts, budget, unasked.check)


def _log_z_by_parts(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
    from pdecm.runtime.queries.by_components import split_evidence

    parts = split_evidence(lowering, budget)
    return _ONE_PART if parts == [lowering] else _by_parts(LOG_Z, parts, budget)


def _map_by_parts(problem: Likeliest, budget: Budget) -> Prepared[list[World]] | Refusal:
    from pdecm.runtime.queries.by_components import split_likeliest

    if not problem.targets:
        return _ONE_PART
    part, unasked = split_likeliest(problem)
    if part.lowering is problem.lowering:
        return _ONE_PART

    def of_part(worlds: list[World], budget: Budget) -> list[World]:
        beside = log_z_of(unasked.components, unasked.cores, allowance(budget))
        return [replace(world, part=part.lowering, log_z_beside=beside) for world in worlds]

    return mapped(_by_parts(MAP, [part], budget), of_part)


def _by_parts(
    solvers: Sequence[Solver[Problem, list[Found]]],
    parts: Sequence[Problem],
    budget: Budget,
    check_the_rest: Callable[[Budget], None] | None = None,
) -> Prepared[list[Found]]:
    """Each part has an allowance of its own, so it is the dearest that has to fit."""
    pending = [PosedQuery(_whole(solvers), part, allowance(budget)) for part in parts]
    for each in pending:
        each.check()

    def answers(budget: Budget) -> list[Found]:
        found = list[Found]()
        while pending:
            found += pending.pop(0).answer(allowance(budget))
        if check_the_rest:
            check_the_rest(allowance(budget))
        return found

    cost = Cost(max(each.cost.work for each in pending), max(each.cost.memory for each in pending))
    return in_one_step(
        cost, Guarantee.EXACT if all(each.is_exact for each in pending) else Guarantee.HEURISTIC, answers
    )


def _whole(solvers: Sequence[Solver[Problem, T]]) -> list[Solver[Problem, T]]:
    return [solver for solver in solvers if solver.name != COMPONENTS]


# Estimates


def _for_marginals(solver: Solver[Wanted, EstimatedMarginals]) -> Solver[Question, list[Answer]]:
    def prepare(question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
        from pdecm.runtime.queries.estimated_marginals import prepare_marginals

        return prepare_marginals(solver, question, budget)

    return Solver(solver.name, prepare, nested=solver.nested)


def _weighted_marginals(question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
    from pdecm.runtime.queries.estimated_marginals import prepare_weighted

    return prepare_weighted(_EXPRESSION_ESTIMATES, question, budget)


def _for_expressions(solver: Solver[Simulation, list[Simulated]]) -> Solver[Question, list[Answer]]:
    def prepare(question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
        from pdecm.runtime.queries.estimated_expressions import prepare_expression

        return prepare_expression(solver, question, budget)

    return Solver(solver.name, prepare, nested=solver.nested)


def _weighted_log_z(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
    from pdecm.runtime.queries.estimated_log_z import prepare_weighted

    return prepare_weighted(SIMULATIONS, LOG_Z, lowering, budget)


def _bounded_log_z(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
    from pdecm.runtime.queries.estimated_log_z import prepare_mini_buckets

    return prepare_mini_buckets(lowering)


def _annealed_log_z(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
    from pdecm.runtime.queries.estimated_log_z import prepare_annealing

    return prepare_annealing(lowering)


def _bethe(lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]]:
    from pdecm.runtime.queries.estimated_log_z import prepare_bethe

    return prepare_bethe(lowering)


def _search(problem: Likeliest, budget: Budget) -> Prepared[list[World]]:
    from pdecm.runtime.queries.bounded_search import prepare_search

    return prepare_search(problem, log_partition, lambda wanted, own: first_answer(BELIEFS, wanted, own).answer, budget)


def _names(solvers: Sequence[Solver[Any, Any]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for solver in solvers for name in (solver.name, *solver.nested)))


def _listed(
    exact: Callable[[Problem, Budget], Prepared[T] | Refusal],
    by_parts: Callable[[Problem, Budget], Prepared[T] | Refusal],
    by_inputs: Callable[[ByConditioning, Problem, Budget], Prepared[T] | Refusal],
    *estimates: Solver[Problem, T],
    on_layers: Solver[Problem, T] | None = None,
) -> tuple[Solver[Problem, T], ...]:
    """The exact methods, the reduction that hands each part to the others, and then the estimates."""
    proofs = (
        *([on_layers] if on_layers else []),
        Solver(CONDITIONING, partial(by_inputs, ByConditioning(is_first=True))),
        Solver(EXACT, exact),
        Solver(f"prolonged {CONDITIONING}", partial(by_inputs, ByConditioning(is_first=False))),
    )
    return *proofs, Solver(COMPONENTS, by_parts, nested=_names([*proofs, *estimates])), *estimates


_EXPRESSION_ESTIMATES = tuple(map(_for_expressions, SIMULATIONS))

MARGINALS = _listed(
    prepare_queries,
    _question_by_parts,
    ByConditioning.marginals,
    Solver("likelihood weighting", _weighted_marginals),
    *map(_for_marginals, BELIEFS),
    on_layers=Solver(SWEEP, BySweep().marginals),
)
EXPRESSIONS = _listed(prepare_queries, _question_by_parts, ByConditioning.expression, *_EXPRESSION_ESTIMATES)
LOG_Z = _listed(
    prepare_log_z,
    _log_z_by_parts,
    ByConditioning.log_z,
    Solver("likelihood weighting", _weighted_log_z),
    Solver("weighted mini-buckets", if_worth_it(_bounded_log_z)),
    Solver("annealed importance sampling", _annealed_log_z),
    Solver("belief propagation", if_worth_it(_bethe, dearness=5)),
    on_layers=Solver(SWEEP, BySweep().log_z),
)
MAP = _listed(
    _maximise,
    _map_by_parts,
    ByConditioning.likeliest,
    Solver("bounded search", _search, nested=_SEARCHES),
    on_layers=Solver(TANGENTS, likeliest_causes),
)

METHODS = _names([*MARGINALS, *EXPRESSIONS, *LOG_Z, *MAP])
