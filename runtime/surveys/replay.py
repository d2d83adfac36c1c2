"""Play policies against one field whose truth is known."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.backward_induction import PolicyNode
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.layout import names
from pdecm.runtime.surveys.process import DrawnWorlds, States, VisitPolicy, advance
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.solvers import SIMULATION, Planning
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.training import Trainer, may_stop_too_soon
from pdecm.runtime.surveys.worlds import LazyWorlds

_ROUGH = 0.2  # the effort for a map that is only a point of a curve
_CURVE_POINTS = 5


class ReplayedWalk(Struct, frozen=True, eq=False):
    policy: str
    method: str  # the solver
    description: str  # of the policy
    trips: tuple[tuple[int, ...], ...]  # round by round, one for each crew, which may be empty

    @property
    def route(self) -> Ints:
        return np.array([site for trip in self.trips for site in trip], np.int64)


class Replay(Struct, frozen=True, eq=False):
    walk: ReplayedWalk
    cost: float
    conclusion: Conclusion
    right: int
    curve: tuple[tuple[float, float], ...]  # cost and PRVs right, along the way
    drawn: int  # sites whose outcomes the truth did not give


def replay(survey: Survey, truth: Ints, budget: Budget) -> list[Replay]:
    """`truth` has a value or -1 for each declared node. Outcomes that it lacks are drawn from the model, given it."""
    layout = survey.layout
    known = survey.lowering.known
    truth = np.where(truth < 0, known, truth)
    if len(missing := layout.reconstructed[truth[layout.reconstructed] < 0]):
        [name] = names(survey.lowering.variables, missing[:1])
        others = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise ModelError.at(
            None, f"the truth has no value for {name}{others}", "it must cover all that is reconstructed"
        )
    conclude = criterion_of(survey.task).conclude
    outcomes = site_outcomes(survey, truth, budget)
    wanted = truth[layout.reconstructed]
    conclude(survey, np.arange(len(outcomes)), outcomes, budget, _ROUGH)  # refuses a truth that the model rules out
    replays = []
    for walk in walks(survey, outcomes, budget):
        route = walk.route
        costs = np.append(0, np.cumsum(survey.rules.legs(route)))
        curve = []
        for length in dict.fromkeys(np.linspace(0, len(route), _CURVE_POINTS).round().astype(int).tolist()):
            effort = 1.0 if length == len(route) else _ROUGH
            conclusion = conclude(survey, route[:length], outcomes[route[:length]], budget, effort)
            curve.append((float(costs[length]), float(np.sum(conclusion.values == wanted))))
        cost = curve[-1][0]
        right = int(curve[-1][1])
        drawn = int(np.sum(truth[layout.sites] < 0))
        replays.append(Replay(walk, cost, conclusion, right, tuple(curve), drawn))
    return replays


def walks(survey: Survey, outcomes: Ints, budget: Budget) -> list[ReplayedWalk]:
    """Where each policy that is asked for goes, if the sites show these outcomes."""
    planning = Planning(survey, survey.task, budget)
    solved = planning.solve()
    optimum = solved.answer.optimum
    found = []
    for name in planning.policies or ("exact" if optimum else "best",):
        if optimum and name == "exact":
            trips = _followed(optimum.tree(survey.rules.rounds + 1), outcomes)
            found.append(ReplayedWalk(name, solved.method, solved.method, trips))
            continue
        with planning.budget.in_force():
            trainer = planning.trainer
            recipe = trainer.kept(name)[0]
            found.append(
                ReplayedWalk(
                    name, SIMULATION, recipe.describe(), _walk(trainer, name, trainer.policy(recipe), outcomes)
                )
            )
    return found


def _followed(node: PolicyNode, outcomes: Ints) -> tuple[tuple[int, ...], ...]:
    trips = []
    while node.batch:
        trips.append(node.batch)
        node = node.then[tuple(outcomes[list(node.batch)].tolist())]
    return tuple(trips)


def site_outcomes(survey: Survey, truth: Ints, budget: Budget) -> Ints:
    outcomes = truth[survey.layout.sites]
    if (outcomes < 0).any():
        nodes = np.flatnonzero((truth >= 0) & (survey.lowering.known < 0))
        field = survey.given(nodes, truth[nodes]).ground.field
        rng = np.random.default_rng(stream(budget.options.seed, Purpose.SCORING))
        outcomes[outcomes < 0] = LazyWorlds(field, budget).draw(rng, 1)[0, field.sites]
    return outcomes


def _walk(trainer: Trainer, name: str, policy: VisitPolicy, outcomes: Ints) -> tuple[tuple[int, ...], ...]:
    budget = trainer.budget
    rules = trainer.setting.rules
    rng = np.random.default_rng(stream(budget.options.seed, Purpose.ACTING))
    states = States.start(rules, trainer.setting.belief)
    nature = DrawnWorlds(outcomes[None], np.zeros(1, np.int64))
    trips = []
    while states.round < rules.rounds and states.going[0]:
        batches = policy.choose(states, rng)
        if batches[0, 0] == NO_SITE and may_stop_too_soon(trainer.setting, name):
            from pdecm.runtime.surveys.stopping import second_opinion

            batch = second_opinion(states, trainer.criterion, budget)
            batches[0, : len(batch)] = batch
        if batches[0, 0] != NO_SITE:
            trips.append(tuple(batches[batches != NO_SITE].tolist()))
        states = advance(states, batches, nature)
        budget.report("Replaying", states.round / rules.rounds)
    return tuple(trips)
