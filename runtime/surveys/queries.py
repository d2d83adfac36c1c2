"""The model's queries, given what the visits showed. Someone is waiting, so each gets little work."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import distinct
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.walk import params_in, variables_in
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.approximate import world_sources
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.exact.marginals import Asked, query_terms, single_atom
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import (
    WORK_PER_SECOND,
    Cost,
    Guarantee,
    Prepared,
    Refusal,
    Solver,
    in_one_step,
    mapped,
)
from pdecm.runtime.queries.exactly import prepare_queries
from pdecm.runtime.queries.measures import Measuring, is_measured
from pdecm.runtime.queries.posed import EXACT, because
from pdecm.runtime.queries.questions import Question
from pdecm.runtime.structure.components import Components
from pdecm.runtime.surveys.conclusions import Conclusion, chain_work
from pdecm.runtime.surveys.exact import REPEATED
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.survey import Survey

_SECONDS = 0.2  # of counted work
_CHAIN_SHARE = 0.3  # of the work that a map's chains get
_PLANNING_WORK = 4_000  # the planner's cells, to plan elimination for one row of a graph
_DRAW_WORK = 6  # the planner's cells, for one grounding in one exact draw
_GIBBS = "Gibbs sampling"
_BATCHES = 20
_FEWEST_DRAWS, _MOST_DRAWS = 10, 1_000  # of a batch
_TANGLED = Refusal(Diagnostic("the field ties too many variables together for it to be quick"))
_NOT_MAPPED = Refusal.unsuited("it does not ask for single PRVs of the map")
_SLOW = Refusal(Diagnostic("exact inference would not be quick, and a longer --time-limit allows it more"))


class Visited(Struct, frozen=True, eq=False):
    lowering: Lowering  # that observes the visits, and has only the parts that bear on the query
    query: Query
    survey: Survey
    conclusion: Conclusion
    is_tangled: bool = True  # it is about the field, whose map was already too much for elimination


def query_seconds(options: Options) -> float:
    """The counted work for one query. A time limit raises it, as it does a map's."""
    return _SECONDS * chain_work(options) / limits.MAP_WORK


def answer_after(lowering: Lowering, query: Query, survey: Survey, conclusion: Conclusion, budget: Budget) -> Answer:
    """`lowering` observes the visits that led to the `conclusion`, and has no prior and no open action."""

    def answered(finer: Lowering, asked: Query) -> Answer:
        components = Components(finer)
        read = variables_in(*query_terms(finer, asked))
        field = {part.target.variable for part in (*survey.task.reconstruct, *survey.task.sites)}
        cores = components.cores(read)
        is_tangled = bool(conclusion.chance and cores & components.cores(field))
        visited = Visited(components.lowering(cores, read), asked, survey, conclusion, is_tangled)
        solved = first_answer(SOLVERS, visited, budget)
        refusal = solved.trace.entries[0].refusal
        return because(solved.answer, refusal.cause) if refusal else solved.answer

    return Measuring(lowering, answered).answer(query) if is_measured(lowering, query) else answered(lowering, query)


def reads_only_surveyed(survey: Survey, query: Query) -> bool:
    """Whether it reads only PRVs that are all sites, mapped or known. The survey's own model then has all it needs."""
    lowering = survey.lowering
    is_covered = lowering.known >= 0
    is_covered[np.append(survey.layout.sites, survey.layout.reconstructed)] = True
    families = lowering.variables.families
    terms = [target.term for target in query.targets]
    if not terms or params_in(*terms) or lowering.open_actions.any():
        return False
    return all(each in families and is_covered[families[each].nodes].all() for each in variables_in(*terms))


def _exactly(visited: Visited, budget: Budget) -> Prepared[Answer] | Refusal:
    if visited.is_tangled:
        return _TANGLED
    if _is_slow_to_plan(visited.lowering, budget):
        return _SLOW
    question = Question(visited.lowering, [visited.query])
    prepared = prepare_queries(question, budget.renewed(0))
    if isinstance(prepared, Refusal):
        return prepared
    if question.is_slow_to_plan or prepared.cost.seconds > 2 * query_seconds(budget.options):
        return _SLOW
    return mapped(prepared, lambda answers, _: answers[0])


def from_map(visited: Visited, budget: Budget) -> Prepared[Answer] | Refusal:
    """So that a query and the map never disagree."""
    lowering = visited.lowering
    conclusion = visited.conclusion
    variables = visited.survey.lowering.variables
    if not single_atom(visited.query):
        return _NOT_MAPPED
    asked = Asked.of(lowering, visited.query)
    nodes = distinct(asked.nodes[lowering.known[asked.nodes] < 0])
    places = np.full(variables.declared, -1)
    places[visited.survey.layout.reconstructed] = np.arange(len(conclusion.values))
    places = Assignment(variables, places).on(lowering.variables)[nodes]
    if (places < 0).any() or not len(conclusion.values):
        return _NOT_MAPPED
    answer = asked.answer(nodes, conclusion.chances[places, : asked.atom.variable.range.size])
    if conclusion.chance and len(nodes):
        error = float(conclusion.chance.errors[places].max())
        estimate = Estimate(conclusion.method, conclusion.converged, "read off the map", error, _TANGLED.cause)
        answer = replace(answer, estimate=estimate)
    return in_one_step(Cost(0), Guarantee.HEURISTIC, lambda _: answer)


def _by_exact_draws(visited: Visited, budget: Budget) -> Prepared[Answer] | Refusal:
    if visited.is_tangled:
        return _TANGLED
    if world_sources.is_weighted(visited.lowering.graph()) and _is_slow_to_plan(visited.lowering, budget):
        return _SLOW
    from pdecm.runtime.queries.on_worlds import WorldQuery, check_size

    size = check_size(visited.lowering)
    work = query_seconds(budget.options) * WORK_PER_SECOND

    def drawn(budget: Budget) -> Answer:
        rng = _random(budget)
        asked = WorldQuery(visited.lowering, visited.query)
        request = world_sources.DrawRequest(asked.graph, asked.wanted, rng, REPEATED * limits.EXACT_WORK)
        exact_sources = [each for each in world_sources.SOLVERS if each.name != _GIBBS]
        source = first_answer(exact_sources, request, budget)
        each = int(np.clip(work / _DRAW_WORK / (size + asked.groundings) / _BATCHES, _FEWEST_DRAWS, _MOST_DRAWS))
        values = asked.read(source.answer.draw(rng, each * _BATCHES))
        estimate = Estimate(source.method, True, f"{each * _BATCHES:,} independent draws")
        return asked.answer(np.split(values, _BATCHES, axis=-1), np.full(_BATCHES, 1 / _BATCHES), estimate)

    return in_one_step(Cost(work), Guarantee.HEURISTIC, drawn)


def _by_chains(visited: Visited, budget: Budget) -> Prepared[Answer]:
    from pdecm.runtime.queries.on_worlds import WorldQuery, check_size

    check_size(visited.lowering)

    def drawn(budget: Budget) -> Answer:
        from pdecm.runtime.approximate.ground.averages import average

        asked = WorldQuery(visited.lowering, visited.query)
        run = average(asked.graph, asked.wanted, _random(budget), _CHAIN_SHARE * chain_work(budget.options))
        agreement = "came to agree" if run.mixed else "did not mix"
        estimate = Estimate(
            _GIBBS, run.mixed, f"{run.sweeps:,} sweeps of chains that started far apart and {agreement}"
        )
        count = len(run.worlds)
        return asked.answer([asked.read(batch) for batch in run.worlds], np.full(count, 1 / count), estimate)

    return in_one_step(Cost(query_seconds(budget.options) * WORK_PER_SECOND), Guarantee.HEURISTIC, drawn)


def _is_slow_to_plan(lowering: Lowering, budget: Budget) -> bool:
    rows = sum(len(factor.nodes) for factor in lowering.graph().factors)
    return rows * _PLANNING_WORK > query_seconds(budget.options) * WORK_PER_SECOND


def _random(budget: Budget) -> np.random.Generator:
    return np.random.default_rng(stream(budget.options.seed, Purpose.MAPPING, 1))


SOLVERS: tuple[Solver[Visited, Answer], ...] = (
    Solver(EXACT, _exactly),
    Solver("the map", from_map),
    Solver("Monte Carlo", _by_exact_draws),
    Solver(_GIBBS, _by_chains),
)
