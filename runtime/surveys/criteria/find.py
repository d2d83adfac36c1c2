"""Criterion find: a survey is worth the sum of an expression over the individuals that it visits.

Garnett, Krishnamurthy, Xiong, Schneider and Mann, 2012, "Bayesian optimal active search and surveying".
"""

from __future__ import annotations

import hashlib
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, ratio_or_zero
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import DERIVED
from pdecm.compiler.ir.slots import is_plated
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.beliefs import SOFTNESS, Belief, Score
from pdecm.runtime.surveys.budgets import nested
from pdecm.runtime.surveys.conclusions import Conclusion, Found
from pdecm.runtime.surveys.criteria.criterion import Criterion
from pdecm.runtime.surveys.criteria.mpm import Mpm
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.joint_tables import splits
from pdecm.runtime.surveys.layers import CELL_BYTES, MOST_SITES, Layers
from pdecm.runtime.surveys.prize_layers import PrizeLayers
from pdecm.runtime.surveys.prizes import Prizes, finds_of, prizes_of, visited_rows
from pdecm.runtime.surveys.refusals import fits, too_large, unsuited, with_known_params
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
    from pdecm.runtime.surveys.exchangeable.valuers import Valuer


class Find(Criterion):
    measure = "expected total found"
    opening_share = 0.2
    other_softnesses = (0.3, 1.2)

    def describe(self, targets: int) -> str:
        return f"expected total of {finds_of(self.task).text} over those visited"

    def solve(self, lowering: Lowering, share: float = exact.REPEATED) -> float:
        finds = finds_of(self.task)

        def expected(finer: Lowering) -> float:
            parts = finer.summands(finds.value, visited_rows(finer, self.task), finds.span)
            return Elimination(finer.graph(parts), count=False, work=share * limits.EXACT_WORK).run().utility

        return lifted(lowering, expected)[1]

    def value(self, belief: PropagatedBelief) -> Floats:
        found = np.sum(_means(belief) * _prizes(belief).collected(belief.seen), axis=1)
        return np.repeat(found[:, None], len(SOFTNESS), axis=1)

    def gains(self, belief: PropagatedBelief) -> Floats:
        """Kind 0 is what the visit itself collects. The softer kinds add what it teaches of the other prizes."""
        own = _prizes(belief).offered(_means(belief), belief.seen)
        return np.asarray(own[..., None] + _leads(belief.probed())[..., None] * (np.array(SOFTNESS) > 0))

    def score(self, belief: PropagatedBelief, worlds: Ints, owners: Ints) -> Score:
        prizes = _prizes(belief)
        earned = np.sum(prizes.in_worlds(worlds) * prizes.collected(belief.seen)[owners], axis=1)
        return Score(earned, np.zeros((len(owners), 0)), self.value(belief)[owners, 0])

    def conclude(self, survey: Survey, sites: Ints, outcomes: Ints, budget: Budget, effort: float = 1.0) -> Conclusion:
        conclusion = Mpm(self.task).conclude(survey, sites, outcomes, budget, effort)
        found = first_answer(FOUND_SOLVERS, _Visits(self, survey, sites, outcomes), nested(budget)).answer
        return structs.replace(conclusion, found=found)

    def prizes(self, survey: Survey) -> Prizes:
        return survey.once(_survey_prizes)

    def digest(self, survey: Survey) -> str:
        prizes = self.prizes(survey.ground)
        arrays = [prizes.sites, prizes.owners, *(part for t in prizes.tables for part in (t.owners, t.nodes, t.table))]
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

    def mixture(self, survey: Survey) -> Valuer:
        if not survey.has_exchangeable:
            raise unsuited("no two sites are exchangeable")
        from pdecm.runtime.surveys.exchangeable.census import lift
        from pdecm.runtime.surveys.exchangeable.counted_prizes import counted_prizes

        return counted_prizes(lift(survey), self.task)

    def joint_tables(self, survey: Survey, share: float) -> Prepared[Layers] | Refusal:
        rules = survey.rules
        if rules.count > MOST_SITES:
            raise too_large(rules, self.task.span)
        prizes = self.prizes(survey)
        nodes = survey.lowering.variables.nodes
        if np.any(is_plated(nodes.plates[prizes.nodes]) | (nodes.kinds[prizes.nodes] == DERIVED)):
            return Refusal.unsuited("what is found is an aggregate")
        layers = PrizeLayers(survey.field, prizes)
        tables = min(splits(survey.field, rules.depth), key=lambda each: layers.cells(each)[1])
        held, work = layers.cells(tables)
        if not fits(held, work, share):
            raise too_large(rules, self.task.span)
        joint = partial(exact.joint, survey.lowering, share=share)
        return in_one_step(Cost(work, CELL_BYTES * held), Guarantee.EXACT, lambda _: layers.tabulate(tables, joint))

    def propagated_field(self, survey: Survey) -> Field:
        ground = survey.ground
        prizes = self.prizes(ground)
        return Field(prizes.graph(ground.lowering), ground.layout.sites, prizes.nodes, prizes=prizes).pruned()

    def propagated(self, survey: Survey) -> PropagatedBelief:
        from pdecm.runtime.surveys.beliefs.probes import FINDS
        from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

        return PropagatedBelief(self.propagated_field(survey), self, FINDS)


def _survey_prizes(survey: Survey) -> Prizes:
    return prizes_of(survey.lowering, survey.task, survey.layout.sites)


def _prizes(belief: PropagatedBelief) -> Prizes:
    assert belief.field.prizes is not None
    return belief.field.prizes


def _leads(probed: Floats) -> Floats:
    """[state, site]: what following the prizes that a visit raises would add, for each visit that it takes in all.

    That is how far its Gittins index is above its own prize, were its neighbours' prizes like its own (Gittins, 1979,
    "Bandit processes and dynamic allocation indices"). It keeps a survey in a rich patch from leaving to explore.
    """
    rises = probed[..., 0]
    followed = ratio_or_zero(rises**2, probed[..., 1])
    return np.asarray(rises / (1 + followed))


def _means(belief: PropagatedBelief) -> Floats:
    """[state, individual]: the expected prize."""
    marginals = belief.target_marginals()
    targets = belief.field.targets
    return _prizes(belief).means(lambda nodes: marginals[:, np.searchsorted(targets, nodes)], len(marginals))


class _Visits(Struct, frozen=True, eq=False):
    criterion: Find
    survey: Survey
    sites: Ints
    outcomes: Ints

    @property
    def learns(self) -> bool:
        return self.survey.learns

    @property
    def seen(self) -> Ints:
        seen = np.full((1, self.survey.rules.count), -1)
        seen[0, self.sites] = self.outcomes
        return seen


def _shown(visits: _Visits, budget: Budget) -> Prepared[Found] | Refusal:
    survey = visits.survey
    prizes = visits.criterion.prizes(survey)
    collected = prizes.collected(visits.seen)[0]
    world = np.full(len(survey.lowering.variables.nodes.sizes), -1)
    world[survey.layout.sites[visits.sites]] = visits.outcomes
    if any(np.any(world[each.nodes[collected[each.owners]]] < 0) for each in prizes.tables):
        return Refusal.unsuited("the visits do not show all that they found")
    total = float(prizes.in_worlds(world.clip(0)[None])[0] @ collected)
    return in_one_step(Cost(0), Guarantee.EXACT, lambda budget: Found(total, "seen"))


def _elimination(visits: _Visits, budget: Budget) -> Prepared[Found]:
    def run(budget: Budget) -> Found:
        return Found(visits.criterion.solve(visits.survey.after(visits.sites, visits.outcomes).lowering), "exact")

    return in_one_step(Cost(exact.REPEATED * limits.EXACT_WORK), Guarantee.EXACT, run)


def _propagation(visits: _Visits, budget: Budget) -> Prepared[Found]:
    def run(budget: Budget) -> Found:
        survey = visits.survey
        criterion = visits.criterion
        belief: Belief
        if survey.learns:
            belief = criterion.uncertain_field(survey, budget).belief(criterion.propagated)
        else:
            belief = survey.once(criterion.propagated).take(np.zeros(1, np.int64))
        belief.observe_all(visits.sites, visits.outcomes)
        return Found(float(belief.worth()[0, 0]), "approximate")

    return in_one_step(Cost(exact.REPEATED * limits.EXACT_WORK), Guarantee.HEURISTIC, run)


FOUND_SOLVERS = (
    Solver("counting the finds", _shown),
    Solver("finds by elimination", with_known_params(_elimination)),
    Solver("finds by belief propagation", _propagation),
)
