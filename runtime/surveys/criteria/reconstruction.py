"""What the criteria that end in a map have in common, and the choice of how that map is made."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from pdecm.common import limits
from pdecm.common.arrays import Ints, distinct
from pdecm.compiler.ir.slots import ways
from pdecm.runtime.learning.fields.method_names import PROPAGATION_UNDER_DRAWS
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.budgets import nested, stop_if_interrupted
from pdecm.runtime.surveys.conclusions import Conclusion, chain_work, filled
from pdecm.runtime.surveys.criteria.criterion import Criterion
from pdecm.runtime.surveys.field import Field, ground_size
from pdecm.runtime.surveys.joint_tables import JointTables, JointTabulator
from pdecm.runtime.surveys.layers import CELL_BYTES, MOST_SITES, Layers
from pdecm.runtime.surveys.refusals import QUICK, fits, too_large, unsuited, with_known_params, with_params_to_learn
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.exchangeable.census import Lifted
    from pdecm.runtime.surveys.exchangeable.valuers import Valuer
    from pdecm.runtime.surveys.uncertain_fields import UncertainField

_EDGE_WORK = 5  # cells that take as long as one edge does in a Markov chain
_DRAWS_WORK = 15_000  # for each node
_CHAIN_BYTES = 3_000  # for each node


class Reconstruction(Criterion):
    needs_joint_tables = True

    @abstractmethod
    def splits(self, field: Field, depth: int) -> Iterator[JointTables]:
        """The ways to lay out every state of up to so many visits."""

    @abstractmethod
    def table_cells(self, tables: JointTables) -> tuple[float, float]:
        """About how many cells `tabulate` holds at once, and how many it writes in all."""

    @abstractmethod
    def tabulate(self, tables: JointTables, depth: int, joint: JointTabulator) -> Layers: ...

    @abstractmethod
    def guessing(self, lifted: Lifted, targets: Ints, known: float) -> Valuer:
        """The valuer of a mixture, with these unknown targets and so many that are known."""

    @abstractmethod
    def by_elimination(self, after: Survey, share: float) -> Conclusion:
        """Of the unknown targets, within this share of the limit on exact work."""

    @abstractmethod
    def by_chains(self, survey: Survey, sites: Ints, outcomes: Ints, seed: int, work: float) -> Conclusion:
        """Of the targets that are still unknown after these visits."""

    @abstractmethod
    def by_draws(self, field: UncertainField, sites: Ints, outcomes: Ints) -> Conclusion:
        """Likewise, where the params are learned from them too."""

    def conclude(self, survey: Survey, sites: Ints, outcomes: Ints, budget: Budget, effort: float = 1.0) -> Conclusion:
        budget = nested(budget)
        budget.report("Mapping")
        after = survey.after(sites, outcomes)
        solved = first_answer(MAP_SOLVERS, _Visits(self, survey, after, sites, outcomes, effort), budget)
        found = structs.replace(solved.answer, method=solved.method)
        if not (
            found.converged or survey.learns or is_forced(CHAINS, budget)
        ):  # then an exact map is worth a longer wait
            with budget.in_force():
                better = attempt(lambda: self.by_elimination(after, QUICK))
            stop_if_interrupted(budget)
            found = found if isinstance(better, Refusal) else structs.replace(better, method=ELIMINATION)
        nodes = after.layout.reconstructed
        return filled(found, after.lowering.known[nodes], after.lowering.variables.nodes.sizes[nodes])

    def joint_tables(self, survey: Survey, share: float) -> Prepared[Layers] | Refusal:
        depth = survey.rules.depth
        if survey.rules.count > MOST_SITES:
            raise too_large(survey.rules, self.task.span)
        tables = min(self.splits(survey.field, depth), key=lambda each: self.table_cells(each)[1])
        held, work = self.table_cells(tables)
        if not fits(held, work, share):
            raise too_large(survey.rules, self.task.span)
        joint = partial(exact.joint, survey.lowering, share=share)
        cost = Cost(work, CELL_BYTES * held)
        return in_one_step(cost, Guarantee.EXACT, lambda budget: self.tabulate(tables, depth, joint))

    def mixture(self, survey: Survey) -> Valuer:
        if not survey.has_exchangeable:
            raise unsuited("no two sites are exchangeable")
        from pdecm.runtime.surveys.exchangeable.census import lift

        lifted = lift(survey)
        lowering = lifted.lowering
        nodes = distinct(np.concatenate([lowering.named(part) for part in self.task.reconstruct]))
        table = lowering.variables.nodes
        is_known = lowering.known[nodes] >= 0
        known = float(ways(table.plates[nodes[is_known]], table.group_sizes).sum())
        return self.guessing(lifted, nodes[~is_known], known)


class _Visits(Struct, frozen=True, eq=False):
    criterion: Reconstruction
    survey: Survey
    after: Survey
    sites: Ints
    outcomes: Ints
    effort: float

    @property
    def learns(self) -> bool:
        return self.survey.learns


def _elimination(visits: _Visits, budget: Budget) -> Prepared[Conclusion]:
    """It is costed at the most that it may take: it declines as soon as it has planned its steps, if they are more."""
    share = 1.0 if is_forced(ELIMINATION, budget) else exact.REPEATED
    cost = Cost(share * limits.EXACT_WORK)
    return in_one_step(cost, Guarantee.EXACT, lambda budget: visits.criterion.by_elimination(visits.after, share))


def _chains(visits: _Visits, budget: Budget) -> Prepared[Conclusion]:
    work = visits.effort * chain_work(budget.options)

    def run(budget: Budget) -> Conclusion:
        return visits.criterion.by_chains(visits.survey, visits.sites, visits.outcomes, budget.options.seed, work)

    cost = Cost(_EDGE_WORK * work, _CHAIN_BYTES * ground_size(visits.after.field.graph))
    return in_one_step(cost, Guarantee.HEURISTIC, run)


def _draws(visits: _Visits, budget: Budget) -> Prepared[Conclusion]:
    def run(budget: Budget) -> Conclusion:
        field = visits.criterion.uncertain_field(visits.survey, budget)
        return visits.criterion.by_draws(field, visits.sites, visits.outcomes)

    return in_one_step(Cost(_DRAWS_WORK * ground_size(visits.survey.field.graph)), Guarantee.HEURISTIC, run)


ELIMINATION = "elimination"
CHAINS = "Markov chains"
MAP_SOLVERS = (
    Solver(ELIMINATION, with_known_params(_elimination)),
    Solver(CHAINS, with_known_params(_chains)),
    Solver(PROPAGATION_UNDER_DRAWS, with_params_to_learn(_draws)),
)
