"""Worlds for any terms, with their weights: from groups where those can be kept, or individual by individual."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Apply, Term
from pdecm.compiler.ir.walk import free_logvars, is_static, variables_in
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.cutset_sampling import MOST_HUBS
from pdecm.runtime.approximate.graphs import Core, grounded, halved, is_ungrouped, model_graph
from pdecm.runtime.approximate.lifted.modes import propagation_cost
from pdecm.runtime.approximate.likelihood_weighting import LikelihoodWeighting
from pdecm.runtime.approximate.mini_buckets.networks import query_cost
from pdecm.runtime.approximate.mini_buckets.weighted_worlds import WeightedWorlds
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.approximate.sums.cutset_conditioning import GivenHubs
from pdecm.runtime.approximate.sums.multinomial_draws import EVENTS
from pdecm.runtime.approximate.sums.populations import Drawn, Population, sample_of
from pdecm.runtime.approximate.sums.summands import EXTREMES
from pdecm.runtime.approximate.world_evaluation import Reader, Sample, inputs
from pdecm.runtime.approximate.worlds import MOST_DRAWS, Worlds, drawing_cost
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.marginals import singled_out
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, in_one_step

_MOST_ROWS = 50  # that are simulated one after another
_MOST_VALUES = 4_000_000  # kept, of all rows in all worlds
_FEWEST_KEPT = 20  # worlds
_FEWEST_OF_SUMS = 1_000  # draws, however short the time
_DRAW_WORK = 10 * EVENTS  # the planner's cells, for one draw of a row's sums
_DRAW_BYTES = 50 * EVENTS
_RESPONSE_PASSES = 3  # of inference: one plain, and two with a weight on the sum

_TOO_MANY_ROWS = Refusal.unsuited(f"the query has more than {_MOST_ROWS} groups of groundings")
_DEPENDENT = Refusal.unsuited("the terms depend on each other, even given the shared causes")


class Simulated(Struct, frozen=True, eq=False):
    """Some rows in some worlds. The estimate's `stderr` leaves out that of these draws."""

    values: list[Floats]  # of each term, [row, world]
    log_weights: Floats
    estimate: Estimate
    mean: float | None = None  # exact, of the one term in the one row
    is_drawn: bool = True  # or else the worlds are listed, with their probabilities


class Simulation:
    """The terms to read in each of some rows. Its solvers answer with the rows in order."""

    def __init__(self, lowering: Lowering, terms: Sequence[Term], rows: Rows) -> None:
        self.lowering = lowering
        self.terms = terms
        self.rows = rows
        self.deferred = LikelihoodWeighting(lowering)
        self.graph = model_graph(self.deferred.rest(lowering))

    def row(self, number: int, lowering: Lowering | None = None) -> "_Row":
        return _Row(lowering or self.lowering, self.deferred, self.terms, self.rows.take(np.array([number])))

    @cached_property
    def core(self) -> Core:
        return Core(self.graph, np.arange(len(self.lowering.known)))

    @cached_property
    def first_row(self) -> "_Row":
        """The methods on groups are costed by it."""
        return self.row(0)

    @property
    def stays_in_groups(self) -> bool:
        """Whether its terms can be drawn without drawing the individuals."""
        return len(self.rows) <= _MOST_ROWS and not isinstance(attempt(lambda: self.first_row), Refusal)

    @cached_property
    def first_cost(self) -> Cost | Refusal:
        """Of its terms given the hubs. A refusal is kept too, since it is as slow to find."""
        return attempt(self.first_row.given.cost)


def by_cutset(problem: Simulation, dependent: bool) -> Prepared[list[Simulated]] | Refusal:
    """Unless terms may be `dependent` given the hubs, it errs only by chance."""
    if len(problem.rows) > _MOST_ROWS:
        return _TOO_MANY_ROWS
    if not (dependent or problem.first_row.given.is_independent):
        return _DEPENDENT
    if isinstance(planned := problem.first_cost, Refusal):
        return planned
    rows = len(problem.rows)

    def runs(budget: Budget) -> list[Simulated]:
        rng = np.random.default_rng(budget.options.seed)
        draws = _draws(rows)
        found = []
        for number in range(rows):
            budget.check()
            budget.report("Drawing sums", number / rows)
            row = problem.row(number) if number else problem.first_row
            if not (dependent or row.given.is_independent):
                raise LimitError(_DEPENDENT.cause)
            found.append(row.simulated(row.population.exactly(row.given, draws, rng), rng))
        return found

    passes = _RESPONSE_PASSES if dependent else 1
    cost = Cost(rows * (passes * planned.work + _DRAW_WORK * _draws(rows)), planned.memory + _DRAW_BYTES * _draws(rows))
    return in_one_step(cost, Guarantee.HEURISTIC, runs)


def by_propagation(problem: Simulation) -> Prepared[list[Simulated]] | Refusal:
    if (rows := len(problem.rows)) > _MOST_ROWS:
        return _TOO_MANY_ROWS
    first = problem.first_row

    def runs(budget: Budget) -> list[Simulated]:
        rng = np.random.default_rng(budget.options.seed)
        draws = _draws(rows)
        halves = problem.lowering if problem.deferred else halved(problem.lowering)
        found = []
        for number in range(rows):
            budget.report("Propagating beliefs", number / rows)
            row = problem.row(number, halves) if number or halves is not problem.lowering else first
            with budget.child(1 / (rows - number)).in_force():
                found.append(row.simulated(row.population.by_propagation(bool(problem.deferred), draws, rng), rng))
        return found

    each = propagation_cost(first.population.graph)
    cost = Cost(rows * (each.work + _DRAW_WORK * _draws(rows)), each.memory + _DRAW_BYTES * _draws(rows))
    return in_one_step(cost, Guarantee.HEURISTIC, runs)


def by_monte_carlo(problem: Simulation, is_last_resort: bool) -> Prepared[list[Simulated]] | Refusal:
    """A large population of alike individuals, or a large core, is first left to the methods that are given sums."""
    graph = problem.graph
    if not is_last_resort:
        most = math.inf if is_ungrouped(graph) else limits.SAMPLED_GROUNDINGS
        most_in_core = limits.SAMPLED_GROUNDINGS
    elif not problem.stays_in_groups:
        most = most_in_core = limits.DRAWN_GROUNDINGS
    else:
        most = limits.DRAWN_GROUNDINGS
        most_in_core = limits.CHAINED_GROUNDINGS if is_ungrouped(graph) else limits.SAMPLED_GROUNDINGS
    cost = drawing_cost(problem.core, most, most_in_core)
    if isinstance(cost, Refusal):
        return cost
    return in_one_step(cost, Guarantee.HEURISTIC, lambda budget: [_individually(problem, budget, is_last_resort)])


def by_mini_buckets(problem: Simulation, budget: Budget) -> Prepared[list[Simulated]] | Refusal:
    def runs(budget: Budget) -> list[Simulated]:
        lowering = grounded(problem.lowering)
        reader = Reader(lowering)
        rest = problem.deferred.rest(lowering)
        read = _reading(reader, problem.deferred, problem.terms, problem.rows)
        wanted = reader.nodes[rest.known[reader.nodes] < 0]
        worlds = WeightedWorlds.for_queries(lowering, model_graph(rest), wanted, budget, are_whole=True)
        most = max(_FEWEST_KEPT, _MOST_VALUES // len(problem.rows))
        *values, log_weights = worlds.read(read, len(lowering.known), reader.groundings, most)
        return [Simulated(values, log_weights, worlds.estimate())]

    cost = query_cost(problem.graph, budget)
    return cost if isinstance(cost, Refusal) else in_one_step(cost, Guarantee.HEURISTIC, runs)


def _draws(rows: int) -> int:
    """For each row."""
    return max(int(round(paced(MOST_DRAWS, rows * _DRAW_WORK), -2)), _FEWEST_OF_SUMS)


def _individually(problem: Simulation, budget: Budget, is_last_resort: bool) -> Simulated:
    budget.report("Grounding the model")
    rng = np.random.default_rng(budget.options.seed)
    lowering = grounded(problem.lowering)
    reader = Reader(lowering)
    rest = problem.deferred.rest(lowering)
    read = _reading(reader, problem.deferred, problem.terms, problem.rows)
    nodes = np.union1d(reader.nodes, np.flatnonzero(rest.known != lowering.known)) if problem.deferred else reader.nodes
    worlds = Worlds(lowering, Core(model_graph(rest), nodes), rng, is_last_resort)
    count = min(worlds.affordable(reader.groundings), max(_FEWEST_KEPT, _MOST_VALUES // len(problem.rows)))
    columns = np.zeros(len(lowering.known), np.int64)
    columns[nodes] = np.arange(len(nodes))
    parts = [read(Sample(chunk, columns, {}), rng) for chunk in worlds.chunks(count, reader.groundings)]
    *values, log_weights = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
    return Simulated(values, log_weights, worlds.estimate(len(log_weights), 0.0))


def _reading(
    reader: Reader, deferred: LikelihoodWeighting, terms: Sequence[Term], rows: Rows
) -> Callable[[Sample, np.random.Generator], list[Floats]]:
    """Completes a sample, and reads each term [row, world] and then the log weights."""
    reads = [reader.term(term, rows) for term in terms]
    apply = deferred.applier(reader)

    def read(sample: Sample, rng: np.random.Generator) -> list[Floats]:
        log_weights = apply(sample, rng)
        return [*(np.broadcast_to(own(sample), (len(log_weights), len(rows))).T for own in reads), log_weights]

    return read


class _Row:
    """One grounding, with its individuals singled out, in a population that stays in groups."""

    def __init__(self, lowering: Lowering, deferred: LikelihoodWeighting, terms: Sequence[Term], row: Rows) -> None:
        lowering = singled_out(lowering, row)
        row = Rows(row.positions, np.ones(1))
        self._terms = terms
        self._is_deferred = bool(deferred)
        self._reader = Reader(lowering, drawn=True)
        rest = deferred.rest(lowering)
        self._read = _reading(self._reader, deferred, terms, row)
        nodes = self._reader.nodes
        aggregates = list(self._reader.aggregates.values())
        elsewhere = [each for term in deferred.terms for each in inputs(term)]
        if (
            len(nodes) > MOST_HUBS
            or (lowering.variables.nodes.plates[nodes] >= 0).any()
            or (len(aggregates) > 1 and any(each.function in EXTREMES for each in aggregates))
            or variables_in(*aggregates) & deferred.variables
            or any(free_logvars(each) for each in elsewhere if isinstance(each, Aggregate))
        ):
            raise LimitError.at(None, "what the query reads cannot be drawn from groups")
        self.population = Population(rest, nodes[rest.known[nodes] < 0], aggregates, row)

    @cached_property
    def given(self) -> GivenHubs:
        return self.population.conditioned()

    def simulated(self, drawn: Drawn, rng: np.random.Generator) -> Simulated:
        nodes = self._reader.nodes
        count = len(self._reader.lowering.known)
        *values, log_weights = self._read(sample_of(drawn, nodes, count), rng)
        if drawn.weights is not None:
            with np.errstate(divide="ignore"):
                log_weights = np.log(drawn.weights)
        mean = None
        if drawn.means and not self._is_deferred and len(self._terms) == 1 and _is_sum_of_sums(self._terms[0]):
            mean = self._read(Sample(np.zeros((1, 0), np.int64), np.zeros(0, np.int64), drawn.means), rng)[0].item()
        return Simulated(values, log_weights, drawn.estimate, mean, drawn.weights is None)


def _is_sum_of_sums(term: Term) -> bool:
    if isinstance(term, Aggregate) and term.function in ("count", "sum", "share"):
        return True
    return is_static(term) or (
        isinstance(term, Apply) and term.op in ("+", "-", "neg") and all(map(_is_sum_of_sums, term.operands))
    )
