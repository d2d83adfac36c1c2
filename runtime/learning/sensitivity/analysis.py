"""The best plan, what perfect information would add to it, and how it fares along each param.

The values of information are those of Raiffa and Schlaifer (1961), "Applied statistical decision theory".
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from statistics import NormalDist

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.posteriors.batches import errors_of_means
from pdecm.runtime.learning.posteriors.posterior import Posterior
from pdecm.runtime.learning.posteriors.solvers import posterior_of
from pdecm.runtime.learning.predictive.plans import best_plan_on_average
from pdecm.runtime.learning.predictive.readers import for_plans
from pdecm.runtime.learning.predictive.shared_cause import check_within_reach
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.learning.sensitivity.carrying import Chosen
from pdecm.runtime.learning.sensitivity.findings import Findings, Influence, Information, Regret
from pdecm.runtime.learning.sensitivity.judge import judge_for
from pdecm.runtime.learning.sensitivity.numbers import Number, Ties
from pdecm.runtime.learning.sensitivity.rivals import regret_in
from pdecm.runtime.learning.sensitivity.shares import Share
from pdecm.runtime.learning.sensitivity.solvers import SOLVERS
from pdecm.runtime.learning.sensitivity.study import Curve, Drawn, Study
from pdecm.runtime.learning.sensitivity.switches import switches
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget, Interrupted
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Refusal

_END = NormalDist().inv_cdf(0.975)
_FARTHEST = 3.5  # as a normal score
_PLAIN_STEPS = 16  # over a range
_PLAN_SHARE = 1 / 3  # of a --time-limit
_DRAWS_SHARE = 0.6  # of the rest, if there are curves to follow
_SEARCH_SHARE = 0.02  # of all the time, for one search
_LONGEST_SHARE = 0.1  # for one along a param, if the chosen plan took as long
_LEAST_SEARCH_SECONDS = 0.25


class Range(Struct, frozen=True):
    """Of a plain param."""

    low: float
    present: float
    high: float
    is_whole: bool
    lowered_at: Callable[[float], Lowering]
    moves_posterior: bool


class _Path(Struct, frozen=True, eq=False):
    """One param, as a worker follows it."""

    influence: Influence
    curve: Curve | None
    points: Floats
    weights: Floats | None = None  # of the points, under the posterior
    is_whole: bool = False


class _Stopped(Exception):
    pass


def analyse(
    lowering: Lowering, posterior: Posterior | None, asked: dict[str, Number | Range], draws: int | None, budget: Budget
) -> Findings:
    """After Ctrl-C or at the time limit, it has what was done by then."""
    limit = budget.options.time_limit
    if budget.options.exact and posterior is not None:
        message = "what it is worth to learn the uncertain params can only be estimated"
        raise LimitError.at(None, message, "leave out --exact, or pin them with -D")
    began = time.monotonic()
    decision = _decide(lowering, posterior, budget if limit is None else budget.with_time_limit(_PLAN_SHARE * limit))
    seconds = limits.SENSITIVITY_SECONDS if limit is None else limit
    budget = budget if limit is not None or draws else budget.renewed(seconds)
    one_search = max(_SEARCH_SHARE * seconds, _LEAST_SEARCH_SECONDS)
    along = Share(budget, max(one_search, min(2 * (time.monotonic() - began), _LONGEST_SHARE * seconds)))
    numbers = {name: each for name, each in asked.items() if isinstance(each, Number)}
    chosen = Chosen(decision)
    plain = [_plain(name, each, chosen, posterior) for name, each in asked.items() if isinstance(each, Range)]
    uncertain: list[_Path] = []
    information = None
    spread = along
    with budget.catching_interrupts():
        if posterior is not None:
            share = Share(budget.child(_DRAWS_SHARE if asked else 1), one_search)
            predictive = for_plans(lowering)
            judge = judge_for(lowering, predictive, posterior, decision, budget)
            ties = Ties(lowering, budget)
            study = Study(lowering, predictive, posterior, decision, judge, list(numbers.values()), ties, draws, share)
            drawn, method = _drawn(study, budget)
            information = _information(study, drawn, method)
            uncertain = list(_uncertain(list(numbers), study, drawn))
            spread = along.here() if drawn.is_brief else along
        for activity, work in ("Weighing each param's ends", _ends), ("Finding the switches", _follow):
            # Only this process is sure to have the files that a plain param's model reads.
            for paths, share in (uncertain, spread), (plain, along.here()):
                for place, influence in share.map(activity, partial(work, share), paths).items():
                    paths[place] = replace(paths[place], influence=influence)
    found = {path.influence.name: path.influence for path in (*uncertain, *plain)}
    most = information.evpi if information else 0.0
    return Findings(decision, information, [_at_most(found[name], most) for name in asked])


def _at_most(influence: Influence, evpi: float) -> Influence:
    """No param is worth more than all, though their estimates err apart."""
    return replace(influence, evppi=influence.evppi and min(influence.evppi, evpi))


def _decide(lowering: Lowering, posterior: Posterior | None, budget: Budget) -> Decision:
    if posterior is None:
        return best_plan(lowering, budget)
    check_within_reach(
        for_plans(lowering), Diagnostic("sensitivity needs that", None, "pin the field's params with -D")
    )
    return best_plan_on_average(lowering, lambda: posterior, budget, with_error=False)


def _drawn(study: Study, budget: Budget) -> tuple[Drawn, str]:
    draws = study.posterior.draws()
    nothing = np.zeros(len(draws.weights))
    if not Predictive(study.lowering, study.lowering.model.utilities).names:  # no plan's worth depends on them
        flat: Curve = partial(_unmoved, study.decision.expected_utility)
        return Drawn(draws, nothing, nothing, [flat] * len(study.asked), 1), ""
    with suppress(Interrupted):
        solved = attempt(lambda: first_answer(SOLVERS, study, budget.renewed(math.inf)))
        if not isinstance(solved, Refusal):
            return solved.answer, solved.method
        if not budget.interrupted:
            raise LimitError(solved.cause)
    return Drawn(draws, nothing + np.nan, nothing, [], 1), ""


def _information(study: Study, drawn: Drawn, method: str) -> Information | None:
    used = ~np.isnan(drawn.lost)
    if not (total := drawn.draws.weights[used].sum()):
        return None
    weights = drawn.draws.weights[used] / total
    lost = drawn.lost[used]
    doubt = drawn.doubt[used]
    evpi = float(weights @ lost)
    independent = math.sqrt(weights**2 @ (lost - evpi) ** 2)
    error = float(errors_of_means(lost[:, None], weights)[0]) if used.all() else independent
    return Information(
        evpi,
        error,
        min(float(weights @ (lost == 0)), 1.0) if lost.any() else 1.0,
        len(lost),
        len(used),
        int(np.count_nonzero(doubt)),
        math.inf if np.isinf(doubt).any() else float(weights @ doubt),
        method,
        study.posterior.estimate(study.predictive.names),
    )


def _unmoved(value: float, share: Share, at: float) -> Regret:
    return Regret(value)


def _uncertain(names: Sequence[str], study: Study, drawn: Drawn) -> Iterator[_Path]:
    """The mean of a loss is found by the trapezoid rule over normal scores, which reaches far into the tails."""
    reach = int(_FARTHEST / _END * drawn.steps)
    scores = np.arange(-reach, reach + 1) * _END / drawn.steps
    weights = np.exp(-(scores**2) / 2)
    levels = np.array(list(map(NormalDist().cdf, scores)))
    is_ever_beaten = np.nansum(drawn.lost) + np.nansum(drawn.doubt) > 0
    for place, (name, number) in enumerate(zip(names, study.asked, strict=True)):
        marginal = number.marginal(study.posterior)
        points = marginal.quantiles(levels)[:, 0]
        low, high = points[[reach - drawn.steps, reach + drawn.steps]].tolist()
        curve = drawn.curves[place] if drawn.curves else None
        if curve and not is_ever_beaten:
            curve = partial(_unbeaten, curve)
        yield _Path(
            Influence(name, True, low, float(marginal.mean()[0]), high),
            curve,
            points,
            weights / weights.sum(),
        )


def _unbeaten(curve: Curve, share: Share, value: float) -> Regret:
    """A plan that is the best in every draw is so on any average of them, whatever a regression says."""
    return Regret(curve(share, value).kept)


def _plain(name: str, span: Range, chosen: Chosen, posterior: Posterior | None) -> _Path:
    points = np.linspace(span.low, span.high, _PLAIN_STEPS + 1)
    influence = Influence(name, False, span.low, span.present, span.high)
    curve = partial(_at, span, chosen, posterior)
    return _Path(influence, curve, np.unique(points.round()) if span.is_whole else points, None, span.is_whole)


def _at(span: Range, chosen: Chosen, posterior: Posterior | None, share: Share, value: float) -> Regret:
    lowering = span.lowered_at(value)
    if posterior is not None and span.moves_posterior:
        posterior = posterior_of(lowering, share.budget.aside().with_time_limit(None))
    return regret_in(chosen, partial(_decide, lowering, posterior), share)


def _ends(share: Share, path: _Path) -> Influence:
    found = path.influence
    along = _Along(share, path, heeds_time=False)
    with suppress(_Stopped, Interrupted):
        found = replace(found, at_low=along(found.low).kept, at_high=along(found.high).kept, has_ends=True)
    return replace(found, obstacle=along.obstacle)


def _follow(share: Share, path: _Path) -> Influence:
    found = path.influence
    along = _Along(share, path, heeds_time=True)
    with suppress(_Stopped, Interrupted):
        inside = [each for each in path.points.tolist() if found.low <= each <= found.high]
        centre = min(max(found.centre, found.low), found.high)
        found = replace(found, switches=switches(along, inside, centre, path.is_whole))
        if path.weights is not None:
            losses = np.array([along(value).lost for value in path.points.tolist()])
            found = replace(found, evppi=float(path.weights @ losses))
    is_proved = not any(each.doubt for each in along.seen.values())
    return replace(found, is_proved=is_proved, obstacle=found.obstacle or along.obstacle)


class _Along:
    """A path's curve, which remembers its answers."""

    def __init__(self, share: Share, path: _Path, heeds_time: bool) -> None:
        self._share = share
        self._curve = path.curve
        self._heeds_time = heeds_time
        self.seen: dict[float, Regret] = {}
        self.obstacle: str | None = None

    def __call__(self, value: float) -> Regret:
        if value not in self.seen:
            budget = self._share.budget
            if self._curve is None or budget.interrupted or (self._heeds_time and budget.expired):
                raise _Stopped
            if isinstance(found := attempt(partial(self._curve, self._share, value)), Refusal):
                self.obstacle = None if budget.interrupted else f"at {value:.6g}, {found.cause.message}"
                raise _Stopped
            self.seen[value] = found
        return self.seen[value]
