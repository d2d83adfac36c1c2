"""The chances that a survey's visits had before they were made: Dawid (1984), "The prequential approach"."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.field import ground_size
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.loopy_prequential import LoopyForecaster

_JOINT_CELLS = 1 << 16
_MIXTURE_CELLS = 1e7
_MOST_MESSAGE_CELLS = 1e7
_VISIT_WORK = 2e4


class Visits(Struct, frozen=True, eq=False):
    """In the order in which they were made."""

    survey: Survey
    sites: Ints
    outcomes: Ints
    starts: Ints  # for each, how many were made before its round began
    is_tangled: bool  # so that elimination is not worth a try

    @property
    def sizes(self) -> Ints:
        return self.survey.field.sizes[self.sites]


class Forecasts(Struct, frozen=True, eq=False):
    """Each is [visit, outcome], padded with zeros."""

    by_round: Floats  # given the earlier rounds
    by_visit: Floats  # given all earlier visits, so that its errors are uncorrelated
    loopy: LoopyForecaster | None = None  # where they are not exact


def forecasts_of(visits: Visits, budget: Budget) -> Forecasts:
    return first_answer(SOLVERS, visits, budget).answer


def running_rates(kinds: Ints, sizes: Ints, outcomes: Ints, starts: Ints) -> Floats:
    """[visit, outcome]: how often each outcome was seen in earlier rounds at that kind of site, by Laplace's rule."""
    values = np.arange(sizes.max(initial=1))
    seen = np.zeros((len(kinds) + 1, kinds.max(initial=0) + 1, len(values)))
    seen[np.arange(len(kinds)) + 1, kinds, outcomes] = 1
    return _normalised((seen.cumsum(axis=0)[starts, kinds] + 1) * (values < sizes[:, None]))


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True).clip(min=1e-300))


def _from_joint_table(visits: Visits, budget: Budget) -> Prepared[Forecasts] | Refusal:
    if visits.is_tangled or np.log2(visits.sizes).sum() > math.log2(_JOINT_CELLS):
        return Refusal.unsuited("the visits have no small joint table")

    def forecasts(_: Budget) -> Forecasts:
        joint = exact.joint(visits.survey.lowering, visits.survey.layout.sites[visits.sites], exact.REPEATED)

        def given(starts: Ints) -> Floats:
            weights = np.zeros((len(starts), visits.sizes.max()))
            for visit, start in enumerate(starts.tolist()):
                rest = np.moveaxis(joint[tuple(visits.outcomes[:start])], visit - start, 0)
                weights[visit, : len(rest)] = rest.reshape(len(rest), -1).sum(axis=1)
            return _normalised(weights)

        return Forecasts(given(visits.starts), given(np.arange(len(visits.sites))))

    return in_one_step(Cost(_JOINT_CELLS), Guarantee.EXACT, forecasts)


def _from_mixture(visits: Visits, budget: Budget) -> Prepared[Forecasts] | Refusal:
    survey = visits.survey
    if visits.is_tangled or not (survey.has_exchangeable or survey.lowering.model.draw):
        return Refusal.unsuited("no two sites are exchangeable")
    from pdecm.runtime.surveys.exchangeable.census import lift
    from pdecm.runtime.surveys.exchangeable.mixture import mixture_of

    lifted = lift(survey)
    mixture = mixture_of(lifted, lifted.lowering.graph(), [], NO_INTS)
    census = mixture.census
    likelihood = mixture.log_likelihood
    count = len(visits.sites)
    if (cells := count * len(mixture.log_prior) * census.width) > _MIXTURE_CELLS:
        return Refusal.unsuited("the visits and the shared causes are too many")
    times = np.full(survey.rules.count + 1, count)
    times[visits.sites] = np.arange(count)
    times = times[census.sites]  # [individual, slot]
    individuals, slots = np.divmod(np.argsort(times, axis=None)[:count], census.sites.shape[1])
    classes = census.owners[individuals]
    moves = census.strides[classes] * (np.append(visits.outcomes, -1)[times[individuals]] + 1)
    strides = census.strides[classes, slots]
    is_outcome = np.arange(visits.sizes.max()) < visits.sizes[:, None]

    def columns(starts: Ints) -> Ints:
        """Of each visit's individual, once so many visits are made."""
        return np.asarray(census.firsts[classes] + np.sum(moves * (times[individuals] < starts[:, None]), axis=1))

    def forecasts(_: Budget) -> Forecasts:
        order = np.arange(count)
        news = likelihood[columns(order + 1)] - likelihood[columns(order)]
        logs = np.vstack([mixture.log_prior, news]).cumsum(axis=0)
        causes = _normalised(np.exp(logs - logs.max(axis=1, keepdims=True)))

        def given(starts: Ints) -> Floats:
            before = columns(starts)[:, None]
            after = before + strides[:, None] * is_outcome * np.arange(1, is_outcome.shape[1] + 1)
            chances = np.exp((likelihood[after] - likelihood[before]).clip(max=0))
            return _normalised(np.einsum("voc,vc->vo", chances, causes[starts]) * is_outcome)

        return Forecasts(given(visits.starts), given(order))

    return in_one_step(Cost(10 * cells), Guarantee.EXACT, forecasts)


def _by_propagation(visits: Visits, budget: Budget) -> Prepared[Forecasts] | Refusal:
    graph = visits.survey.field.graph
    if ground_size(graph) * graph.nodes.sizes.max(initial=1) > _MOST_MESSAGE_CELLS:
        return Refusal.unsuited("the model is too large")

    def forecasts(_: Budget) -> Forecasts:
        from pdecm.runtime.surveys.loopy_prequential import LoopyForecaster

        field = visits.survey.ground.field
        forecaster = LoopyForecaster(field.graph, field.sites[visits.sites], visits.starts)
        by_round, by_visit = forecaster.forecasts(visits.outcomes[None])
        return Forecasts(_normalised(by_round[0]), _normalised(by_visit[0]), forecaster)

    return in_one_step(Cost(_VISIT_WORK * len(visits.sites)), Guarantee.HEURISTIC, forecasts)


SOLVERS: tuple[Solver[Visits, Forecasts], ...] = (
    Solver("joint table", _from_joint_table),
    Solver("mixture", _from_mixture),
    Solver("belief propagation", _by_propagation),
)
