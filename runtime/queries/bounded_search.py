"""`solve map` past elimination: the best world that any method finds, and the least bound that any proves.

The methods set the hard part of the model, and the rest is then the best that goes with it.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, joined, one_hot
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.approximate.annealing import annealed, annealing_cost
from pdecm.runtime.approximate.graphs import groundings, has_zeros, model_graph
from pdecm.runtime.approximate.likelihood_weighting import LikelihoodWeighting
from pdecm.runtime.approximate.marginals import EstimatedMarginals, Wanted
from pdecm.runtime.exact.answers import CONVERGED_GAP, PROVED_GAP, Estimate, LogZ, World, combined
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.exact.marginal_map import MarginalMap, target_nodes
from pdecm.runtime.most_probable import block_ascent, mini_bucket_bound, minimum_cut
from pdecm.runtime.most_probable.posing import Ground, ground_problem, hard_part, summed_nodes
from pdecm.runtime.most_probable.weights import Found, levelled, log_weight
from pdecm.runtime.most_probable.whole_groups import on_groups
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import Choice, best_answer
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.queries.posed import allowance
from pdecm.runtime.queries.questions import Likeliest

_MODES_EFFORT = 0.2  # of the work of a query: which value is likeliest shows sooner than its chance
_TIE = 1e-13  # of the logarithms that are compared

Total = Callable[[Lowering, Budget], LogZ]
Marginals = Callable[[Wanted, Budget], EstimatedMarginals]
OnGraph = Callable[[Ground], Prepared[Found] | Refusal]


class _Proposal(Struct, frozen=True, eq=False):
    """Values for the hard part. Where its graph can weigh them, `value` is their ln weight less its ceiling.

    Otherwise it is that of the whole `world`.
    """

    assignment: Assignment
    value: float
    estimate: Estimate
    world: World | None = None


class _Search:
    """`part` is the hard part of the model, less the statements that have no table."""

    def __init__(self, problem: Likeliest, total: Total, marginals: Marginals, budget: Budget) -> None:
        self.targets = problem.targets
        self.marginals = marginals
        self.last_tried: Ints | None = None  # on the ground graph, even if no such world is possible
        self._prepared: dict[OnGraph, Prepared[Found] | Refusal] = {}
        self._total = total
        self._budget = budget
        self._lowering = lowering = problem.lowering.split_for(problem.targets)
        named = sum(map(len, target_nodes(lowering, self.targets).values()))
        hard = hard_part(lowering) if named == np.count_nonzero(lowering.known < 0) else lowering
        self.deferred = LikelihoodWeighting(hard)
        self.part = self.deferred.rest(hard)
        self.graph = model_graph(self.part)
        self._is_whole = hard is lowering
        self._own_targets = self.targets if self._is_whole else ()
        self.is_joint = not summed_nodes(self.part, self.graph, self._own_targets).any()

    @cached_property
    def ground(self) -> Ground | Refusal:
        if not self.graph.is_ground and (size := groundings(self.graph)) > limits.SAMPLED_GROUNDINGS:
            return Refusal.unsuited(f"the model has {size:,.0f} groundings, which are better kept in groups")
        return attempt(lambda: ground_problem(self.part, self._own_targets))

    @cached_property
    def is_direct(self) -> bool:
        """Whether a graph weighs the targets' values, so that the best of its worlds is the answer."""
        is_summed_out = self.is_joint or (isinstance(self.ground, Ground) and not self.ground.summed.any())
        return is_summed_out and not self.deferred

    def once(self, prepare: OnGraph, ground: Ground) -> Prepared[Found] | Refusal:
        """A method is prepared when the search is costed, and need not be again when that is run."""
        if prepare not in self._prepared:
            self._prepared[prepare] = prepare(ground)
        return self._prepared[prepare]

    def bound(self, below_ceiling: float, ceiling: float) -> Bound:
        """From one on the hard part. A `prob` that was left out of that can only lower a weight."""
        if self.is_direct:
            return Bound(below_ceiling)
        is_kept = self._is_whole and not self.deferred.parfactors
        return Bound(below_ceiling + ceiling if is_kept and ceiling < math.inf else math.inf)

    def prepared(
        self, like: Prepared[Found] | Cost, propose: Callable[[Budget, _Proposal | None], Iterator[_Proposal | Bound]]
    ) -> Prepared[_Proposal]:
        """A tie goes to the earlier world, which is on coarser groups, and so easier to read."""
        is_proof = isinstance(like, Prepared) and like.guarantee is Guarantee.EXACT

        def run(budget: Budget, best: _Proposal | None) -> Iterator[_Proposal | Bound]:
            budget.report("Searching for the most probable values")
            if self.is_direct:
                yield Bound(0.0)
            # Until there is a world, a heuristic is sized to its time, but not stopped.
            own = self._budget.renewed(budget.seconds) if best is None and not is_proof else budget
            proposals = propose(own, best)
            while found := self._next(proposals, own):
                if isinstance(found, Bound):
                    yield found
                elif found.value > (-math.inf if best is None else best.value + _TIE * abs(best.value)):
                    yield (best := found)
                elif best and is_proof and self.is_direct:
                    yield best  # so that the proof bears this method's name

        if isinstance(like, Cost):
            return Prepared(like, Guarantee.HEURISTIC, run)
        return Prepared(like.cost, like.guarantee if self.is_direct else Guarantee.HEURISTIC, run, like.share)

    def finished(self, best: _Proposal, method: str, bound: float) -> World:
        world = best.world or self._world(best.assignment, self._budget, best.value)
        gap = max(bound - best.value, 0.0)
        if gap <= PROVED_GAP + _TIE * abs(best.value) and not world.estimate:
            return replace(world, method=method)
        caveat = "a more probable value may exist"
        if self.deferred:
            caveat += ", as the search left out what has no table"
        own = replace(best.estimate, converged=gap <= CONVERGED_GAP, report=f"{best.estimate.report} ({caveat})")
        estimate = combined([own, world.estimate]) if world.estimate else own
        return replace(
            world, method=own.method, estimate=estimate, is_proved=False, weight_bound=world.log_weight + gap
        )

    def _next(self, proposals: Iterator[_Proposal | Bound], budget: Budget) -> _Proposal | Bound | None:
        with budget.in_force():
            found = next(proposals, None)
            if not isinstance(found, _Proposal) or self.is_direct:
                return found
            with suppress(InfeasibleError):
                world = self._world(found.assignment, budget)
                return replace(found, value=world.log_weight, world=world)
            return replace(found, value=-math.inf)

    def _world(self, proposed: Assignment, budget: Budget, below_ceiling: float | None = None) -> World:
        finer = self._lowering.regrouped(proposed.variables.grounder.groups)
        values = np.full(len(finer.known), -1)
        for variable, family in proposed.variables.families.items():
            values[finer.variables.families[variable].nodes] = proposed.values[family.nodes]
        wanted = target_nodes(finer, self.targets)
        if below_ceiling is not None and self._is_whole:
            ceiling = levelled(self.graph)[1] if self.is_joint else self._ground_ceiling()
            shares = {v: (nodes, one_hot(values[nodes], v.range.size)) for v, nodes in wanted.items()}
            return World(finer, shares, ceiling + below_ceiling)
        values[~np.isin(np.arange(len(values)), joined(wanted.values()))] = -1
        return self._completed(self._lowering.under(Assignment(finer.variables, values)), budget)

    def _ground_ceiling(self) -> float:
        assert isinstance(self.ground, Ground)
        return self.ground.ceiling

    def _completed(self, under: Lowering, budget: Budget) -> World:
        if target_nodes(under, self.targets):
            rest = MarginalMap(under, self.targets).world()
        else:
            left = self._total(under, budget.aside())
            rest = World(under, {}, left.value, estimate=left.estimate)
        shares = {}
        for variable, nodes in target_nodes(self._lowering.regrouped(rest.lowering.groups), self.targets).items():
            table = one_hot(rest.lowering.known[nodes], variable.range.size)
            if variable in rest.shares:
                table[np.searchsorted(nodes, rest.shares[variable][0])] = rest.shares[variable][1]
            shares[variable] = nodes, table
        return replace(rest, shares=shares)


def prepare_search(problem: Likeliest, total: Total, marginals: Marginals, budget: Budget) -> Prepared[list[World]]:
    """`total` finds a model's ln Z. The cost and the guarantee are those of the first method that suits."""
    search = _Search(problem, total, marginals, budget)

    first = Choice(SEARCHES, search, budget.renewed(math.inf))
    if first.candidate is None:
        raise first.failure()

    def worlds(budget: Budget) -> list[World]:
        solved = best_answer(SEARCHES, search, allowance(budget), patience=math.inf)
        world = solved and search.finished(solved.answer, solved.method, solved.bound)
        if not world or world.log_weight == -math.inf:
            raise impossible_evidence(problem.lowering)
        if budget.options.exact and not world.is_proved:
            raise LimitError.at(None, "no world was proved the most probable", "allow more time with --time-limit")
        return [world]

    return in_one_step(first.candidate.prepared.cost, first.candidate.prepared.guarantee, worlds)


def _proposal(lowering: Lowering, values: Ints, value: float, estimate: Estimate) -> _Proposal:
    hidden = np.where(lowering.known < 0, values[: len(lowering.known)], -1)
    return _Proposal(Assignment(lowering.variables, hidden), value, estimate)


def _on_groups(search: _Search, budget: Budget) -> Prepared[_Proposal] | Refusal:
    if search.graph.is_ground:
        return Refusal.unsuited("no individuals are alike")
    if search.is_direct and not search.is_joint:
        return Refusal.unsuited("the other PRVs are summed out for each individual")

    def propose(budget: Budget, best: _Proposal | None) -> Iterator[_Proposal]:
        for lowering, values, value, report in on_groups(search.part, budget):
            yield _proposal(lowering, values, value, Estimate("search on groups", True, report))

    return search.prepared(annealing_cost(sum(len(factor.nodes) for factor in search.graph.factors)), propose)


def _on_graph(name: str, prepare: OnGraph, report: str) -> Solver[_Search, _Proposal]:
    """Where nodes are summed out, a proof of the best world bounds nothing: only a `bounded` method sums them."""

    def on_ground(search: _Search, budget: Budget) -> Prepared[_Proposal] | Refusal:
        if isinstance(ground := search.ground, Refusal):
            return ground
        if isinstance(prepared := search.once(prepare, ground), Refusal):
            return prepared

        def propose(budget: Budget, best: _Proposal | None) -> Iterator[_Proposal | Bound]:
            start = best.assignment.on(ground.lowering.variables) if best else search.last_tried
            steps = prepared.run(budget, Found(start))
            # Where it takes inference to weigh a proposal, only a method's last is worth that.
            for found in steps if search.is_direct else deque(steps, 1):
                assert isinstance(found, Found)
                if not ground.summed.any() or prepared.guarantee is Guarantee.BOUNDED:
                    yield search.bound(found.bound, ground.ceiling)
                if found.values is not None:
                    search.last_tried = found.values
                    value = log_weight(ground.graph, found.values)
                    yield _proposal(ground.lowering, found.values, value, Estimate(name, True, report))

        return search.prepared(prepared, propose)

    return Solver(name, on_ground)


def _branch_and_cut(ground: Ground) -> Prepared[Found] | Refusal:
    graph = ground.graph
    if ground.summed.any() and not has_zeros(graph):
        return Refusal.unsuited("PRVs are summed out, and no hard rule makes a possible world hard to find")
    from pdecm.runtime.most_probable.branch_and_cut import prepare  # which loads HiGHS

    return prepare(graph)


def _annealing(ground: Ground) -> Prepared[Found]:
    graph = ground.graph
    return in_one_step(annealing_cost(groundings(graph)), Guarantee.HEURISTIC, lambda own: Found(annealed(graph, own)))


def _mini_buckets(ground: Ground) -> Prepared[Found] | Refusal:
    return mini_bucket_bound.prepare(ground.graph, ground.summed)


def _block_ascent(ground: Ground) -> Prepared[Found] | Refusal:
    return block_ascent.prepare(ground.graph, ground.summed)


def _marginal_modes(search: _Search, budget: Budget) -> Prepared[_Proposal] | Refusal:
    """Where other PRVs are summed out, the targets of the most probable world may be a poor guess."""
    part = search.part
    if search.is_joint or not len(nodes := joined(target_nodes(part, search.targets).values())):
        return Refusal.unsuited("no PRV is summed out")

    def propose(budget: Budget, best: _Proposal | None) -> Iterator[_Proposal]:
        beliefs = search.marginals(Wanted(part, nodes), budget.with_effort(_MODES_EFFORT))
        values = np.full(len(part.known), -1)
        values[nodes] = beliefs.table.argmax(1)
        found = beliefs.estimate
        report = f"each one's likeliest value by {found.method}, {found.report}"
        estimate = replace(found, method="maximum posterior marginals", report=report, stderr=None)
        proposal = _proposal(part, values, -math.inf, estimate)
        if search.is_direct and isinstance(ground := search.ground, Ground):
            proposal = replace(
                proposal, value=log_weight(ground.graph, proposal.assignment.on(ground.lowering.variables))
            )
        yield proposal

    return search.prepared(annealing_cost(min(groundings(search.graph), limits.SAMPLED_GROUNDINGS)), propose)


SEARCHES = (
    _on_graph("minimum cut", lambda ground: minimum_cut.prepare(ground.graph), "the best world with no PRV summed out"),
    Solver("search on groups", _on_groups),
    _on_graph("branch and cut", _branch_and_cut, "the best world that HiGHS found"),
    _on_graph("simulated annealing", _annealing, "the best world that Gibbs sampling met as it cooled"),
    Solver("maximum posterior marginals", _marginal_modes),
    _on_graph("mini-bucket elimination", _mini_buckets, "the world that the mini-buckets point to"),
    _on_graph("block ascent", _block_ascent, "the best world found, improved by exact blocks"),
)
