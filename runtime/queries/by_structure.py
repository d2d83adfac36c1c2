"""The exact solvers for ground graphs of a special form, on which elimination would be far dearer.

Each looks at a few counts before it grounds or loads anything, since it is asked about every model.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct, joined, one_hot
from pdecm.compiler.interface import Lowering, mentioned_nodes
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.slots import is_plated
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.graphs import grounded, groundings
from pdecm.runtime.exact.answers import CONVERGED_GAP, PROVED_GAP, Answer, Distributions, Estimate, LogZ, World
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.exact.marginal_map import target_nodes
from pdecm.runtime.exact.marginals import Asked, query_terms
from pdecm.runtime.exact.outcomes import magnifying
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, in_one_step, mapped
from pdecm.runtime.queries.questions import Likeliest, Question
from pdecm.runtime.structure.certainty import inputs_of, is_certain
from pdecm.runtime.structure.graph_structure import Structure
from pdecm.runtime.structure.maxima import observed_maxima

T = TypeVar("T")

SWEEP = "causal sweep"
TANGENTS = "outer approximation"
CONDITIONING = "input conditioning"

_FEW_GATES = 5  # that elimination takes in its stride
_FEW_GATES_ON_GROUPS = 8
_FEW_CAUSES = 16  # whose joint values elimination compares at once
_MOST_GATES = 20_000  # before those that are negative are told from the others
_TRIAL_WORK = 20_000  # the planner's cells, for each trial in an integer programme
_FEW_FOLLOWERS = 100  # nodes that follow from the inputs, which elimination plans in no time
_FOLLOWERS_AN_INPUT = 4
_MANY_INPUTS = 64  # before the barren ones are left out

_NO_LAYERS = Refusal.unsuited("the model is not many observed noisy gates on independent causes")
_FEW_FOLLOW = Refusal.unsuited("few PRVs follow from the random ones")
_NO_CIRCUIT = Refusal.unsuited("the model does not follow from a few random PRVs")

# ln Z, and for each of some scopes its joint distribution.
_Joints = tuple[float, Sequence[Floats]]


class _Method(ABC):
    name: str

    @abstractmethod
    def ground(self, lowering: Lowering, budget: Budget) -> Lowering | Refusal:
        """The lowering to work on."""

    @abstractmethod
    def joints(self, graph: Graph, scopes: Sequence[Sequence[int]], budget: Budget) -> Prepared[_Joints] | Refusal:
        """For its graph, which has no barren nodes."""

    def log_z(self, lowering: Lowering, budget: Budget) -> Prepared[list[LogZ]] | Refusal:
        if isinstance(ground := self.ground(lowering, budget), Refusal):
            return ground
        return mapped(self._planned(ground, [], budget), lambda found, _: [LogZ(found[0], method=self.name)])

    def marginals(self, question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
        if isinstance(ground := self.ground(question.lowering, budget), Refusal):
            return ground
        asked = [Asked.of(ground, query) for query in question.queries]
        nodes = distinct(joined(each.nodes for each in asked))
        nodes = nodes[ground.known[nodes] < 0]

        def answers(found: _Joints, budget: Budget) -> list[Answer]:
            table = np.zeros((len(nodes), max(each.atom.variable.range.size for each in asked)))
            for row, own in zip(table, found[1], strict=True):
                row[: len(own)] = own
            parts = (each.answer(nodes, table[:, : each.atom.variable.range.size]) for each in asked)
            return [replace(answer, method=self.name) for answer in parts]

        return mapped(self._planned(ground, nodes[:, None].tolist(), budget), answers)

    def _planned(self, ground: Lowering, scopes: list[list[int]], budget: Budget) -> Prepared[_Joints] | Refusal:
        if isinstance(graph := _needed(ground, joined(np.array(scope, np.int64) for scope in scopes)), Refusal):
            return graph

        def possible(found: _Joints, budget: Budget) -> _Joints:
            if found[0] == -math.inf:
                raise impossible_evidence(ground)
            return found

        return mapped(self.joints(graph, scopes, budget), possible)


class BySweep(_Method):
    name = SWEEP

    def ground(self, lowering: Lowering, budget: Budget) -> Lowering | Refusal:
        if isinstance(graph := attempt(lowering.graph), Refusal):
            return _NO_LAYERS
        few = 0 if is_forced(SWEEP, budget) else _FEW_GATES if graph.is_ground else _FEW_GATES_ON_GROUPS
        if not few < observed_maxima(graph) <= _MOST_GATES:
            return _NO_LAYERS
        return _with_single_causes(lowering, graph)

    def joints(self, graph: Graph, scopes: Sequence[Sequence[int]], budget: Budget) -> Prepared[_Joints] | Refusal:
        from pdecm.runtime.exact.two_layers.layers import two_layers
        from pdecm.runtime.exact.two_layers.sweep import Sweep

        nodes = np.array([node for (node,) in scopes], np.int64)
        if (layers := two_layers(graph, Structure(graph).mask(nodes))) is None:
            return _NO_LAYERS
        if len(layers.gates) > limits.SWEPT_GATES or len(distinct(layers.sources)) > limits.SWEPT_CAUSES:
            return Refusal.unsuited(
                f"it takes {limits.SWEPT_GATES} positive findings on {limits.SWEPT_CAUSES:,} causes"
            )
        if isinstance(sweep := attempt(lambda: Sweep(layers, needs_marginals=bool(scopes))), Refusal):
            return replace(sweep, is_past_limit=False)

        def run(budget: Budget) -> _Joints:
            log_z, table = sweep.run()
            rows = table[np.searchsorted(layers.causes, nodes)]
            return log_z, [row[:size] for row, size in zip(rows, graph.nodes.sizes[nodes], strict=True)]

        return _past(sweep.cost, limits.SWEEP_WORK) or in_one_step(sweep.cost, Guarantee.EXACT, run)


def likeliest_causes(problem: Likeliest, budget: Budget) -> Prepared[list[World]] | Refusal:
    lowering = problem.factored or problem.lowering
    few = 0 if is_forced(TANGENTS, budget) else _FEW_CAUSES
    if isinstance(graph := attempt(lowering.graph), Refusal) or not 0 < observed_maxima(graph) <= _MOST_GATES:
        return _NO_LAYERS
    if few and not (graph.is_ground or observed_maxima(graph) > _FEW_GATES):  # a few counts over groups lift
        return _NO_LAYERS
    if isinstance(ground := _with_single_causes(lowering.split_for(problem.targets), graph), Refusal):
        return ground
    targets = target_nodes(ground, problem.targets)
    if isinstance(graph := _needed(ground, nodes := joined(targets.values())), Refusal):
        return graph
    from pdecm.runtime.exact.two_layers.layers import two_layers

    layers = two_layers(graph, wanted := Structure(graph).mask(nodes))
    if layers is None or len(layers.gates) > limits.SWEPT_GATES:
        return _NO_LAYERS
    if not few < len(distinct(layers.sources)) <= limits.SWEPT_CAUSES:
        return Refusal.unsuited(f"it is for {few + 1} to {limits.SWEPT_CAUSES:,} causes of positive findings")
    from pdecm.runtime.most_probable.outer_approximation import OuterApproximation  # which loads HiGHS

    if (programme := OuterApproximation.of(layers, wanted[layers.causes])) is None:
        return Refusal.unsuited("the findings are not noisy-ORs of named causes with two values")

    def world(budget: Budget) -> list[World]:
        budget.report("Solving integer programmes")
        found = programme.solve(budget.child(at_most=budget.options.time_limit or limits.MAP_SECONDS))
        if found.log_weight == -math.inf:
            raise impossible_evidence(ground)
        shares = _shares(targets, dict(zip(layers.causes.tolist(), found.values.tolist(), strict=True)))
        best = World(ground, shares, found.log_weight, method=TANGENTS)
        if (gap := found.bound - found.log_weight) <= PROVED_GAP:
            return [best]
        cause = Diagnostic("no causes were proved the most probable in the time", None, "allow more with --time-limit")
        if budget.options.exact:
            raise LimitError(cause)
        estimate = Estimate(TANGENTS, gap <= CONVERGED_GAP, "the best causes that HiGHS found", cause=cause)
        return [replace(best, estimate=estimate, is_proved=False, weight_bound=found.bound)]

    return in_one_step(Cost(_TRIAL_WORK * len(layers.sources), 400 * programme.strengths.size), Guarantee.EXACT, world)


class ByConditioning(_Method):
    """If it `is_first`, it takes only what it does in less time than elimination would take to plan."""

    name = CONDITIONING

    def __init__(self, is_first: bool) -> None:
        self._is_first = is_first

    def ground(self, lowering: Lowering, budget: Budget) -> Lowering | Refusal:
        if lowering.variables.declared > limits.CONDITIONED_GROUNDINGS:
            return _NO_CIRCUIT
        if self._is_choosy(budget) and attempt(lambda: _is_mostly_certain(lowering)) is not True:
            return _FEW_FOLLOW
        if isinstance(graph := attempt(lowering.graph), Refusal):
            return _NO_CIRCUIT
        return _grounded(lowering, graph, limits.CONDITIONED_GROUNDINGS)

    def joints(self, graph: Graph, scopes: Sequence[Sequence[int]], budget: Budget) -> Prepared[_Joints] | Refusal:
        if isinstance(inputs := self._inputs(graph, budget), Refusal):
            return inputs
        from pdecm.runtime.exact.input_conditioning import InputConditioning

        plan = InputConditioning(graph, inputs, scopes)
        return self._in_one_step(plan.cost, plan.joints, budget)

    def expression(self, question: Question, budget: Budget) -> Prepared[list[Answer]] | Refusal:
        (query,) = question.queries
        if self._is_choosy(budget) and isinstance(refusal := self.ground(question.lowering, budget), Refusal):
            return refusal
        split = question.lowering.split_for([query])
        if isinstance(ground := self.ground(split, budget), Refusal):
            return ground
        terms = query_terms(split, query)
        rows = split.rows(query, *terms)
        # The query's own aggregates are lowered only if the model suits.
        read = joined(mentioned_nodes(ground.variables, term, rows)[1] for term in terms)
        graph = _needed(ground, read := read[ground.known[read] < 0])
        if isinstance(inputs := graph if isinstance(graph, Refusal) else self._inputs(graph, budget), Refusal):
            return inputs
        probes = list(ground.probes(terms, rows, query.span))

        def answers(found: _Joints, budget: Budget) -> list[Answer]:
            tables = iter(found[1])
            parts = [(each.rows, each.values, np.array([next(tables) for _ in each.rows])) for each in probes]
            return [Answer(query, split.grounder, rows, Distributions.of(parts, len(terms)), method=self.name)]

        scopes = [scope for probe in probes for scope in probe.factor.nodes.tolist()]
        return mapped(self._planned(ground, scopes, budget), answers)

    def likeliest(self, problem: Likeliest, budget: Budget) -> Prepared[list[World]] | Refusal:
        if isinstance(ground := self.ground(problem.lowering.split_for(problem.targets), budget), Refusal):
            return ground
        targets = target_nodes(ground, problem.targets)
        nodes = joined(targets.values()).tolist()
        if isinstance(graph := _needed(ground, np.array(nodes, np.int64)), Refusal):
            return graph
        if isinstance(inputs := self._inputs(graph, budget), Refusal):
            return inputs
        from pdecm.runtime.exact.input_conditioning import InputConditioning

        # Unless the targets tell all the inputs, it takes their joint distribution to find their best values.
        is_joint = set(inputs.tolist()) <= set(nodes)
        if not is_joint and np.log(graph.nodes.sizes[nodes]).sum() > math.log(limits.STEP_CELLS):
            return Refusal.unsuited("too many PRVs are named, while others are summed out")
        plan = InputConditioning(graph, inputs, [[node] for node in nodes] if is_joint else [nodes], is_joint)

        def world() -> list[World]:
            log_z, log_weight, values = plan.best_world() if is_joint else plan.best_cell()
            if log_z == -math.inf:
                raise impossible_evidence(ground)
            shares = _shares(targets, dict(zip(nodes, values, strict=True)))
            return [World(ground, shares, log_weight, min(log_weight - log_z, 0.0), method=self.name)]

        return self._in_one_step(plan.cost, world, budget)

    def _is_choosy(self, budget: Budget) -> bool:
        return self._is_first and not is_forced(CONDITIONING, budget)

    def _inputs(self, graph: Graph, budget: Budget) -> Ints | Refusal:
        inputs = inputs_of(graph)
        if np.log(graph.nodes.sizes[inputs]).sum() > math.log(limits.EXACT_WORK):
            return _NO_CIRCUIT
        followers = len(distinct(joined(Structure(graph).scopes))) - len(inputs)
        if self._is_choosy(budget) and followers < max(_FEW_FOLLOWERS, _FOLLOWERS_AN_INPUT * len(inputs)):
            return _FEW_FOLLOW
        return inputs

    def _in_one_step(self, cost: Cost, run: Callable[[], T], budget: Budget) -> Prepared[T] | Refusal:
        most = WORK_PER_SECOND if self._is_choosy(budget) else limits.EXACT_WORK
        return _past(cost, most) or in_one_step(cost, Guarantee.EXACT, lambda budget: run())


def _is_mostly_certain(lowering: Lowering) -> bool:
    """Gives up after a few statements of any other model."""
    model = lowering.model
    if model.factoring == "never" or len(model.parfactors) > _MANY_INPUTS:  # plans put many small questions
        return False
    inputs = followers = 0
    for factor in (factor for prob in model.probs for factor in lowering.factors(prob) if factor.kind == "prob"):
        certain = int(is_certain(factor).sum())
        followers += certain
        if (inputs := inputs + len(factor.nodes) - certain) > _MANY_INPUTS:
            return False
    return followers > inputs and len(lowering.variables.nodes.sizes) > _FEW_FOLLOWERS


def _with_single_causes(lowering: Lowering, graph: Graph) -> Lowering | Refusal:
    plates = distinct(lowering.variables.nodes.plates[np.flatnonzero(lowering.known < 0)])
    if lowering.groups.sizes[plates[plates >= 0]].sum() > limits.SWEPT_CAUSES:
        return Refusal.unsuited(f"its groups have more than {limits.SWEPT_CAUSES:,} members")
    return _grounded(lowering, graph, math.inf if graph.is_ground else limits.FALLBACK_GROUNDINGS)


def _shares(targets: dict[Variable, Ints], values: dict[int, int]) -> dict[Variable, tuple[Ints, Floats]]:
    return {
        variable: (nodes, one_hot(np.array([values[node] for node in nodes.tolist()], np.int64), variable.range.size))
        for variable, nodes in targets.items()
    }


def _grounded(lowering: Lowering, graph: Graph, most: float) -> Lowering | Refusal:
    if most < math.inf and (size := groundings(graph)) > most:
        return Refusal.unsuited(f"the model has {size:,.0f} groundings, and the limit is {most:,}")
    return grounded(lowering)


def _needed(ground: Lowering, wanted: Ints) -> Graph | Refusal:
    """Its graph without the barren nodes."""
    graph = Structure(ground.graph()).pruned(wanted)
    if is_plated(graph.nodes.plates)[joined(Structure(graph).scopes)].any():
        return Refusal.unsuited("an aggregate has alike terms")
    if magnifying(graph.nodes, graph.factors):
        return Refusal.unsuited("the weights are too large for plain floats")
    return graph


def _past(cost: Cost, most: float) -> Refusal | None:
    return Refusal.unsuited(f"it would visit {cost.work:.2g} cells, more than {most:.2g}") if cost.work > most else None
