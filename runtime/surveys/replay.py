"""Play policies against one field whose truth is known."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.layout import names
from pdecm.runtime.surveys.prizes import Prizes, read_nodes, settled
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.walks import ReplayedWalk, walks
from pdecm.runtime.surveys.worlds import LazyWorlds

_ROUGH = 0.2  # the effort for a map that is only a point of a curve
_CURVE_POINTS = 5
_FOUND_POINTS = 21


class Replay(Struct, frozen=True, eq=False):
    walk: ReplayedWalk
    cost: float
    conclusion: Conclusion
    right: int
    curve: tuple[tuple[float, float], ...]  # cost and PRVs right, along the way
    drawn: int  # sites whose outcomes the truth did not give
    found: float | None = None  # for criterion find, whose curve is of that
    findable: float = 0.0  # by visiting every individual that adds something


def replay(survey: Survey, truth: Ints, budget: Budget) -> list[Replay]:
    """`truth` has a value or -1 for each declared node. Outcomes that it lacks are drawn from the model, given it."""
    layout = survey.layout
    known = survey.lowering.known
    truth = np.where(truth < 0, known, truth)
    if prizes := criterion_of(survey.task).prizes(survey):
        return _replayed_finds(survey, prizes, truth, budget)
    check_covered(survey, truth, layout.reconstructed, "it must cover all that is reconstructed")
    conclude = criterion_of(survey.task).conclude
    outcomes = site_outcomes(survey, truth, budget)
    wanted = truth[layout.reconstructed]
    conclude(survey, np.arange(len(outcomes)), outcomes, budget, _ROUGH)  # refuses a truth that the model rules out
    replays = []
    for walk in walks(survey, outcomes, budget):
        route = walk.route
        costs = _costs(survey, walk)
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


def _replayed_finds(survey: Survey, prizes: Prizes, truth: Ints, budget: Budget) -> list[Replay]:
    """Its map is of the sites, so it is judged by their outcomes, drawn or not."""
    layout = survey.layout
    task = survey.task
    read = read_nodes(survey.lowering, task, prizes)
    check_covered(survey, truth, read, "it must cover all that `criterion find` reads")
    amounts = settled(survey.given(read, truth[read]).lowering, task, prizes)
    findable = float(amounts.clip(0).sum())
    conclude = criterion_of(task).conclude
    outcomes = site_outcomes(survey, truth, budget)
    conclude(survey, np.arange(len(outcomes)), outcomes, budget, _ROUGH)  # refuses a truth that the model rules out
    drawn = int(np.sum(truth[layout.sites] < 0))
    truth[layout.sites] = outcomes
    replays = []
    for walk in walks(survey, outcomes, budget):
        route = walk.route
        costs = _costs(survey, walk)
        lengths = distinct(np.linspace(0, len(route), _FOUND_POINTS).round().astype(int))
        seen = np.full((len(lengths), len(outcomes)), -1)
        seen[:, route] = np.where(np.arange(len(route)) < lengths[:, None], outcomes[route], -1)
        found = (prizes.collected(seen) @ amounts).tolist()
        curve = tuple(zip(costs[lengths].tolist(), found, strict=True))
        conclusion = conclude(survey, route, outcomes[route], budget)
        right = int(np.sum(conclusion.values == truth[layout.reconstructed]))
        replays.append(Replay(walk, curve[-1][0], conclusion, right, curve, drawn, found[-1], findable))
    return replays


def _costs(survey: Survey, walk: ReplayedWalk) -> Floats:
    """What is spent after each number of visits, from none."""
    return np.append(0, np.cumsum(survey.rules.walked(walk.trips)))


def check_covered(survey: Survey, truth: Ints, nodes: Ints, hint: str) -> None:
    if len(missing := nodes[truth[nodes] < 0]):
        [name] = names(survey.lowering.variables, missing[:1])
        others = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise ModelError.at(None, f"the truth has no value for {name}{others}", hint)


def site_outcomes(survey: Survey, truth: Ints, budget: Budget) -> Ints:
    outcomes = truth[survey.layout.sites]
    if (outcomes < 0).any():
        nodes = np.flatnonzero((truth >= 0) & (survey.lowering.known < 0))
        field = survey.given(nodes, truth[nodes]).ground.field
        rng = np.random.default_rng(stream(budget.options.seed, Purpose.SCORING))
        outcomes[outcomes < 0] = LazyWorlds(field, budget).draw(rng, 1)[0, field.sites]
    return outcomes
