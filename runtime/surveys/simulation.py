"""Score policies, all on the same worlds."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.runtime.parallel.executors import OneCore
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.beliefs import Score
from pdecm.runtime.surveys.control_variates import with_control_variates
from pdecm.runtime.surveys.performance import Performance
from pdecm.runtime.surveys.process import AllOutcomes, States, VisitPolicy, play
from pdecm.runtime.surveys.setting import Setting

_CHUNKS = 16
_CURVE_POINTS = 5
_REGRESSION_EPISODES = 50  # below which the weights of control variates would be a guess
_HITS = 100  # below which a rare success is not counted but taken from the belief
_RARE = 0.1  # share of the episodes, likewise
_WITNESSES = 8  # episodes on which that is checked
_AGREES = 3.0  # standard errors, within which a belief's opinion is trusted


class _Episodes(Struct, frozen=True, eq=False):
    score: Score
    spent: Floats
    visits: Floats
    curve: Floats  # [point, 2]: sums over the episodes
    witnesses: list[tuple[float, Ints, float]]  # for each lot: the winning ticket, what was seen, the log opinion


def simulate(
    setting: Setting, policies: Sequence[VisitPolicy], episodes: int, seed: np.random.SeedSequence, budget: Budget
) -> list[Performance]:
    played = _play(setting, policies, episodes, seed, budget, "Simulating")
    return [_estimate(parts, setting.rules.alpha)[0] for parts in played]


def advantages(
    setting: Setting, policies: Sequence[VisitPolicy], episodes: int, seed: np.random.SeedSequence, budget: Budget
) -> tuple[Floats, Floats]:
    """What each policy gains on the first, world by world, and the standard error of that.

    Where the belief's opinion agrees with the drawn truth, it is the sharper judge.
    """
    alpha = setting.rules.alpha
    played = _play(setting, policies, episodes, seed, budget, "Choosing")
    estimates, values = zip(*(_estimate(parts, alpha) for parts in played), strict=True)
    judged = np.array(values)
    if not alpha and all(estimate.log_utility is not None for estimate in estimates):
        logs = np.array([np.hstack([np.asarray(part.score.log_opinion) for part in parts]) for parts in played])
        judged = np.exp(logs - logs.max())  # the chances themselves may be too small to hold
    elif all(abs(estimate.value - estimate.opinion) <= _AGREES * estimate.stderr for estimate in estimates):
        judged = np.array([np.hstack([part.score.opinion - alpha * part.spent for part in parts]) for parts in played])
    gains = judged - judged[0]
    return gains.mean(axis=1), gains.std(axis=1, ddof=1) / math.sqrt(episodes)


def _play(
    setting: Setting,
    policies: Sequence[VisitPolicy],
    episodes: int,
    seed: np.random.SeedSequence,
    budget: Budget,
    activity: str,
) -> list[Sequence[_Episodes]]:
    """The chunks and their seeds depend on the survey alone, so the numbers do not depend on where they run."""
    shared = setting.histories <= setting.at_once  # then large chunks do little more work than small ones
    size = setting.at_once if shared else min(setting.at_once, max(episodes // _CHUNKS, setting.at_once // 16, 1))
    counts = np.diff(np.linspace(0, episodes, math.ceil(episodes / size) + 1).astype(int)).tolist()
    stays = setting.belief.exact or setting.belief.learns  # tables and models take longer to send than to use
    executor = OneCore() if stays else budget.options.executor
    setting.worlds.prepare()
    budget.report(activity, 0.0)
    chunks = executor.map(
        partial(_play_chunk, setting, policies),
        list(zip(counts, seed.spawn(len(counts)), strict=True)),
        lambda done: budget.report(activity, done),
    )
    return list(zip(*chunks, strict=True))


def sum_histories(setting: Setting, policy: VisitPolicy) -> Performance:
    """The value, in the belief's own opinion, of a policy that is not random."""
    states = States.start(setting.rules, setting.belief)
    nature = AllOutcomes(1)
    curve = []
    for until in _checkpoints(setting):
        states = play(states, policy, nature, np.random.default_rng(0), until)
        curve.append((float(nature.chances @ states.spent), float(nature.chances @ states.belief.worth()[:, 0])))
    cost, utility = curve[-1]
    visits = float(nature.chances @ np.sum(states.belief.seen >= 0, axis=1))
    value = utility - setting.rules.alpha * cost
    return Performance(value, 0.0, None, value, utility, cost, visits, tuple(curve))


def _checkpoints(setting: Setting) -> list[int]:
    return list(distinct(np.linspace(0, setting.rules.rounds, _CURVE_POINTS).round().astype(int)).tolist())


def _play_chunk(
    setting: Setting, policies: Sequence[VisitPolicy], chunk: tuple[int, np.random.SeedSequence]
) -> list[_Episodes]:
    count, seed = chunk
    worlds = setting.worlds.draw(np.random.default_rng(seed), count)
    played = []
    for policy in policies:
        rng = np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 0)))
        states, nature = setting.begin(policy, worlds)
        curve = []
        for until in _checkpoints(setting)[:-1]:
            states = play(states, policy, nature, rng, until)
            some = slice(1 + count // 8)  # a curve need not be as sharp as the value
            sample = states.belief.take(nature.owners[some]).score(worlds[some], np.arange(len(worlds[some])))
            curve.append((states.spent[nature.owners].sum(), count * sample.earned.mean()))
        states = play(states, policy, nature, rng)
        visits = np.sum(states.belief.seen >= 0, axis=1, dtype=float)
        score = states.belief.score(worlds, nature.owners)
        spent = states.spent[nature.owners]
        witnesses = _witnesses(score, states.belief.seen, nature.owners, rng)
        played.append(_Episodes(score, spent, visits[nature.owners], np.reshape(curve, (-1, 2)), witnesses))
    return played


def _witnesses(score: Score, seen: Ints, owners: Ints, rng: np.random.Generator) -> list[tuple[float, Ints, float]]:
    """The highest ticket of all chunks falls to an episode in proportion to its opinion (the Gumbel-max trick)."""
    if (logs := score.log_opinion) is None:
        return []
    tickets = logs + rng.gumbel(size=(_WITNESSES, len(logs)))
    winners = zip(tickets.max(axis=1), tickets.argmax(axis=1), strict=True)
    return [(float(ticket), seen[owners[episode]].copy(), float(logs[episode])) for ticket, episode in winners]


def _estimate(parts: Sequence[_Episodes], alpha: float) -> tuple[Performance, Floats]:
    """Also the value of each episode."""
    earned = np.concatenate([part.score.earned for part in parts])
    controls = np.concatenate([part.score.controls for part in parts])
    spent = np.concatenate([part.spent for part in parts])
    count = len(earned)
    logs = [part.score.log_opinion for part in parts if part.score.log_opinion is not None]
    opinions = np.concatenate([part.score.opinion for part in parts])
    log_utility = None
    if logs and earned.sum() < min(_HITS, _RARE * count):
        earned = opinions
        log_utility = float(np.logaddexp.reduce(np.concatenate(logs)) - math.log(count))
    elif count >= _REGRESSION_EPISODES and controls.shape[1]:
        earned = with_control_variates(earned, controls)
    values = earned - alpha * spent
    estimate = Performance(
        value=float(values.mean()),
        stderr=float(values.std(ddof=1) / math.sqrt(count)) if count > 1 else math.nan,
        episodes=count,
        opinion=float(opinions.mean() - alpha * spent.mean()),
        utility=float(earned.mean()),
        cost=float(spent.mean()),
        visits=float(np.concatenate([part.visits for part in parts]).mean()),
        curve=(),
        log_utility=log_utility,
    )
    if log_utility is not None:
        lots = zip(*(part.witnesses for part in parts), strict=True)
        estimate = structs.replace(estimate, witnesses=tuple(max(lot, key=lambda each: each[0])[1:] for lot in lots))
    points = np.sum([part.curve for part in parts], axis=0) / count
    return structs.replace(estimate, curve=(*map(tuple, points.tolist()), (estimate.cost, estimate.utility))), values
