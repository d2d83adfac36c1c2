"""Queries for single PRVs, from estimates of their marginals."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import distinct
from pdecm.runtime.approximate.likelihood_weighting import METHOD, NOTHING_TO_WEIGH, LikelihoodWeighting
from pdecm.runtime.approximate.marginals import EstimatedMarginals, Wanted
from pdecm.runtime.exact.answers import Answer
from pdecm.runtime.exact.marginals import Asked
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import Choice
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step, mapped
from pdecm.runtime.queries.questions import Question


def prepare_marginals(
    solver: Solver[Wanted, EstimatedMarginals], question: Question, budget: Budget
) -> Prepared[list[Answer]] | Refusal:
    asked, wanted = question.once(_asked)
    nodes = wanted.nodes
    if not len(nodes):
        return in_one_step(Cost(0), Guarantee.HEURISTIC, lambda budget: [each.answer(None, None) for each in asked])

    def answers(found: EstimatedMarginals, budget: Budget) -> list[Answer]:
        return [
            replace(
                each.answer(nodes, found.table[:, : each.atom.variable.range.size]),
                estimate=found.estimate if (question.lowering.known[each.nodes] < 0).any() else None,
            )
            for each in asked
        ]

    return mapped(solver.prepare(wanted, budget), answers)


def prepare_weighted(
    solvers: Sequence[Solver[Question, list[Answer]]], question: Question, budget: Budget
) -> Prepared[list[Answer]] | Refusal:
    """A statement with no table leaves no graph to take marginals on, so these solvers of expressions draw each."""
    if not LikelihoodWeighting(question.lowering):
        return NOTHING_TO_WEIGH
    choices = [Choice(solvers, Question(question.lowering, [query]), budget) for query in question.queries]
    costs = [choice.candidate.prepared.cost for choice in choices if choice.candidate]

    def answers(budget: Budget) -> list[Answer]:
        found = [choice.answer(budget).answer[0] for choice in choices]
        return [replace(each, estimate=each.estimate and replace(each.estimate, method=METHOD)) for each in found]

    return in_one_step(max(costs, key=lambda cost: cost.work, default=Cost(0)), Guarantee.HEURISTIC, answers)


def _asked(question: Question) -> tuple[list[Asked], Wanted]:
    lowering = question.lowering
    asked = [Asked.of(lowering, query) for query in question.queries]
    nodes = distinct(np.concatenate([each.nodes for each in asked]))
    return asked, Wanted(lowering, nodes[lowering.known[nodes] < 0])
