"""The Lagrangian dual of a few rows that very many units share, smoothed and solved by Newton's method.

At a temperature t, each member takes its options in proportion to exp(net gain / t). That makes the dual smooth. As t
falls, ever fewer units are undecided, and only those are worked on. A sample of the units finds where to start.
Fisher, "The Lagrangian relaxation method for solving integer programming problems" (1981); Nesterov, "Smooth
minimization of non-smooth functions" (2005).
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Mask, starts_of
from pdecm.runtime.milp.programme import Programme, Relaxation
from pdecm.runtime.milp.randomized_rounding import evenly_spread, rounded
from pdecm.runtime.planner.budget import Budget

_COOLING = 5.0
_HEATING = 3.0
_HOTTEST = 3.0  # of the spread of the gains
_COLDEST = 1e-9  # of the spread of the gains
_NEGLIGIBLE = 1e-6  # of the same: the reduced costs of all that is taken, once the prices have settled
_DECIDED = 18.0  # temperatures: an option that loses more is taken by no one
_REACH = 8.0  # temperatures: how far net gains may move before the undecided are chosen afresh
_SAMPLE_FROM = 30_000
_SAMPLE_EVERY = 12
_CURVATURE_UNITS = 5_000
_ROUNDS = 70
_NEWTON_STEPS = 12
_BALANCED = 0.02  # of a typical amount: slack that is as good as none
_SPLIT = 1e-3  # members of a unit outside its main option
_SPLITS_A_ROW = 30
_KEPT_SPLIT = 0.25  # of the units that tie; the others are drawn by lot


class _State(Struct, frozen=True):
    prices: Floats
    temperature: float
    is_hopeless: bool = False  # the bound at these prices is below every plan


def lagrangian_dual(programme: Programme, budget: Budget) -> Relaxation | None:
    """Rough if time runs out. None if the prices do not settle. It has no counts if they show that no plan fits."""
    state = _settle(programme, budget, undecided=0)
    if state is None:
        return None
    if state.is_hopeless:
        return Relaxation(None, state.prices)
    return Relaxation(
        _smoothed(programme, state)[1] if budget.expired else _nearly_whole(programme, state), state.prices
    )


def _settle(programme: Programme, budget: Budget, undecided: float) -> _State | None:
    """Cool until no more than this many members are undecided."""
    spread = float(np.mean(programme.highest(programme.gains)[programme.unit] - programme.gains)) or 1.0
    state = None
    if len(programme.sizes) > _SAMPLE_FROM:
        sample = _sample(programme)
        error = np.sqrt(len(sample.sizes) * sample.uses.height) * sample.sizes.mean()
        state = _settle(sample, budget, undecided=error / 2)
        state = state and replace(state, is_hopeless=False)
    state = state or _State(np.zeros(programme.uses.height), spread)
    amounts = _typical_amounts(programme)
    working = programme
    centre = state
    warmer = None
    settled = True
    is_hot = False
    stride = 1.0  # times the usual reach; beyond that, no unit counts as decided
    for _ in range(_ROUNDS):
        if budget.expired and (not undecided or len(programme.sizes) > _SAMPLE_FROM):  # the smallest sample is quick
            return state
        margin = (_DECIDED - _REACH) * (centre.temperature - state.temperature) + _REACH * centre.temperature
        if working is programme or not settled or np.max(np.abs(state.prices - centre.prices) * amounts) > margin:
            working = programme
            centre = state
        working = _undecided(working, state) if stride == 1 else programme
        retrying = not settled
        state, counts, settled = _newton(working, state, amounts, precision=0.3, stride=stride)
        if not settled:
            worst = programme.offset - programme.highest(-programme.gains) @ programme.sizes
            if programme.lagrangian_bound(state.prices) < worst:
                doubt = _NEGLIGIBLE * (abs(worst) + np.abs(programme.limits) @ state.prices)
                is_proved = programme.safely_priced(state.prices)[1] < worst - doubt
                return replace(state, is_hopeless=True) if is_proved else None
            # Heat lets the prices move further. But it also raises the price that a row with a limit near 0 needs.
            is_hot |= retrying and state.temperature > _HOTTEST * spread
            if retrying and is_hot:
                stride *= _HEATING
            elif retrying:
                state = replace(state, temperature=_HEATING * state.temperature)
            warmer = None
            continue
        stride = 1.0
        split = np.sum(working.sizes - working.highest(counts))
        losing = float(working.priced(state.prices)[0] @ counts)
        if split <= undecided or losing < _NEGLIGIBLE * spread or state.temperature < _COLDEST * spread:
            return state
        trend = 0 if warmer is None else (state.prices - warmer.prices) / _COOLING
        state, warmer = _State(np.maximum(state.prices + trend, 0), state.temperature / _COOLING), state
    return None


def _nearly_whole(programme: Programme, state: _State) -> Floats:
    """Counts that split few units. Of many that tie, most are drawn by lot, and the rest make up for the lots' luck."""
    counts = _smoothed(programme, state)[1]
    split = programme.sizes - programme.highest(counts) > _SPLIT
    if np.count_nonzero(split) <= _SPLITS_A_ROW * programme.uses.height:
        return counts
    split[split] = evenly_spread(int(split.sum())) < _KEPT_SPLIT
    rest = programme.around(rounded(programme, counts), split[programme.unit])
    state, _, settled = _newton(rest.programme, state, _typical_amounts(programme), precision=1e-4)
    if settled:
        counts = rest.fixed.astype(np.float64)
        counts[rest.options] = _nearly_whole(rest.programme, state)
    return counts


def _typical_amounts(programme: Programme) -> Floats:
    uses = programme.uses
    return np.sqrt(uses.by_row(np.add, uses.amount**2, empty=1) / np.maximum(np.diff(uses.bounds()), 1))


def _undecided(programme: Programme, state: _State) -> Programme:
    reduced_costs, _ = programme.priced(state.prices)
    close = reduced_costs < _DECIDED * state.temperature
    return (
        programme
        if close.all()
        else programme.around(programme.all_taking(programme.best(-reduced_costs)), close).programme
    )


def _sample(programme: Programme) -> Programme:
    chosen: Mask = evenly_spread(len(programme.sizes)) < 1 / _SAMPLE_EVERY
    options = chosen[programme.unit]
    unit = (np.cumsum(chosen) - 1)[programme.unit[options]]
    limits = programme.limits * (programme.sizes[chosen].sum() / programme.sizes.sum())
    uses = programme.uses.columns(options)
    return Programme.of(programme.sizes[chosen], unit, programme.gains[options], uses, limits)


def _smoothed(programme: Programme, state: _State) -> tuple[float, Floats]:
    """The dual, and the counts at which it is taken."""
    net = programme.gains - programme.uses.weighted(state.prices)
    highest = programme.highest(net)
    weights = np.exp(np.maximum((net - highest[programme.unit]) / state.temperature, -60))
    totals = np.bincount(programme.unit, weights)
    dual = np.sum(programme.sizes * (highest + state.temperature * np.log(totals))) + state.prices @ programme.limits
    return float(dual), weights * (programme.sizes / totals)[programme.unit]


def _newton(
    programme: Programme, state: _State, amounts: Floats, precision: float, stride: float = 1
) -> tuple[_State, Floats, bool]:
    """Minimise the dual over prices that are not negative, until a step is `precision` temperatures or less.

    Also says whether that was done within reach of the start.
    """
    start = state.prices
    reach = stride * _REACH * state.temperature / amounts
    dual, counts = _smoothed(programme, state)
    for _ in range(_NEWTON_STEPS):
        slack = programme.slack(counts)
        moving = (state.prices > 0) | (slack < 0)
        if np.all(np.abs(slack[moving]) <= _BALANCED * amounts[moving]):
            break
        damping = np.diag((np.abs(slack) + 1e-9 * amounts) / reach)
        curvature = _covariance(programme, counts) / state.temperature + damping
        moving &= (slack <= 0) | (state.prices * np.diag(curvature) > 1e-3 * slack)
        step = -state.prices
        step[moving] = -np.linalg.solve(curvature[np.ix_(moving, moving)], slack[moving])
        for halvings in range(12):
            trial = replace(state, prices=np.maximum(state.prices + step / 2**halvings, 0))
            trial_dual, trial_counts = _smoothed(programme, trial)
            if trial_dual <= dual + 1e-14 * abs(dual):
                break
        state = trial
        dual = trial_dual
        counts = trial_counts
        if np.any(np.abs(state.prices - start) > reach):
            return state, counts, False
        if np.all(np.abs(step) * amounts <= precision * state.temperature):
            break
    return state, counts, True


def _covariance(programme: Programme, counts: Floats) -> Floats:
    """Of what the members use. It only steers the search, so a weighted sample of the undecided will do."""
    uses = programme.uses
    widths = programme.widths
    weights = counts
    if len(widths) > _CURVATURE_UNITS:
        doubt = programme.sizes - programme.highest(counts) + 1e-12
        chance = np.minimum(1, doubt * (_CURVATURE_UNITS / doubt.sum()))
        chosen = np.diff(np.floor(np.cumsum(chance)), prepend=0) > 0
        options = chosen[programme.unit]
        uses = uses.columns(options)
        widths = widths[chosen]
        weights = counts[options] / np.repeat(chance[chosen], widths)
    dense = uses.dense()
    starts = starts_of(widths)
    means = np.add.reduceat(dense * weights, starts, axis=1) / np.add.reduceat(weights, starts)
    dense -= np.repeat(means, widths, axis=1)
    return np.asarray((dense * weights) @ dense.T)
