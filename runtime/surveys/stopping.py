"""A second opinion, from Markov chains, before a policy on belief propagation ends a survey that could go on.

Some short lists of sites are tried on drawn worlds. One half of the worlds says what to conclude from each outcome, and
the other half says what that earns, so that noise does not pass for information.
"""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, Ints, row_ids
from pdecm.runtime.approximate.ground.averages import average
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
from pdecm.runtime.surveys.conclusions import chain_work
from pdecm.runtime.surveys.criteria.criterion import Criterion
from pdecm.runtime.surveys.process import States
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

DESCRIPTION = "the sites that gain most on worlds from Markov chains, where belief propagation would have stopped"

_LENGTHS = (1, 2, 3, 5)  # of the lists: one visit often changes no conclusion where a few would
_LISTS = 12  # of each length
_MOST_DRAWS = 4_000
_CERTAIN = 1e-12  # a doubt that is only rounding
_CLEAR = 2.0  # standard errors by which a list must pay


def second_opinion(states: States, criterion: Criterion, budget: Budget) -> Ints:
    """The batch [1, place] to visit after all. It is empty if the chains too find none worth its cost."""
    draft = UnfinishedBatches(states)
    route = worth_visiting(states, criterion, budget)
    while not draft.is_full and len(route := route[draft.prices()[0, route] < np.inf]):
        draft.add(route[:1])
    return draft.trips()


def worth_visiting(states: States, criterion: Criterion, budget: Budget) -> Ints:
    """The list of sites that pays best for its length, if any does."""
    belief = states.belief
    draft = UnfinishedBatches(states)
    nothing = np.zeros(0, np.int64)
    prices = draft.prices()[0]
    if not isinstance(belief, PropagatedBelief) or not len(payable := np.flatnonzero(prices < np.inf)):
        return nothing
    field = belief.field
    rules = states.rules
    options = budget.options
    budget.report("Checking whether to stop")
    rng = np.random.default_rng(stream(options.seed, Purpose.STOPPING))
    run = average(belief.conditioned(), np.append(field.sites[payable], field.targets), rng, chain_work(options))
    doubts = 1 - run.batches[:, : len(payable)].mean(axis=0).max(axis=1)
    if not (doubts > _CERTAIN).any():
        return nothing
    worlds = run.worlds[:, :: -(-run.worlds[..., 0].size // _MOST_DRAWS)]
    judge = _CrossValidation(criterion, belief, worlds)
    best = nothing
    most = 0.0
    for route in _lists(draft, payable, doubts.clip(min=0), rng):
        gain = judge.gain(route) - rules.alpha * _cost(states, route)
        if gain / len(route) > most:
            best = route
            most = gain / len(route)
    if rules.alpha:
        return best
    return np.append(best, payable[np.argsort(-doubts, kind="stable")[: rules.round_size]])  # a free visit cannot lose


class _CrossValidation:
    def __init__(self, criterion: Criterion, belief: PropagatedBelief, worlds: Ints) -> None:
        """`worlds` is [batch, draw, node]."""
        self._batches, draws = worlds.shape[:2]
        self._is_odd = np.repeat(np.arange(self._batches) % 2 == 1, draws)
        worlds = worlds.reshape(self._batches * draws, -1)
        self._outcomes = worlds[:, belief.field.sites]
        self._payoffs, self._choose = criterion.payoffs(belief, worlds[:, belief.field.targets])
        self._at_once = self._earned(np.zeros(len(worlds), np.int64))

    def gain(self, route: Ints) -> float:
        """What seeing these sites clearly adds."""
        cells = row_ids(list(self._outcomes[:, route].T), len(self._outcomes))[0]
        gains = (self._earned(cells) - self._at_once).reshape(self._batches, -1).mean(axis=1)
        return float(gains.mean() - _CLEAR * gains.std(ddof=1) / np.sqrt(len(gains)))

    def _earned(self, cells: Ints) -> Floats:
        """In each world, by the conclusion that suits the other half's worlds in the same cell."""
        earned = np.zeros(len(cells))
        flat = self._payoffs.reshape(len(cells), -1)
        members = cells == np.arange(cells.max() + 1)[:, None]
        for teaches in (self._is_odd, ~self._is_odd):
            weights = (members + 1 / len(cells)) * teaches  # a cell that only one half meets is like the whole
            means = (weights / weights.sum(axis=1, keepdims=True)).astype(flat.dtype) @ flat
            options = self._choose(means.reshape(len(means), *self._payoffs.shape[1:]))
            chosen = options[..., None] == np.arange(self._payoffs.shape[2])
            each = flat @ chosen.reshape(len(means), -1).T.astype(flat.dtype)
            earned[~teaches] = each[np.arange(len(cells)), cells][~teaches]
        return earned


def _lists(draft: UnfinishedBatches, sites: Ints, doubts: Floats, rng: np.random.Generator) -> Iterator[Ints]:
    """Lists that can be paid for, drawn by lot: a site is likelier the more it is in doubt and the less it costs."""
    rules = draft.rules
    prices = draft.prices()[0, sites]
    odds = doubts / (prices + prices.mean() / _LISTS + 1e-9)
    for length in _LENGTHS:
        if length > min(draft.places_left, int(np.count_nonzero(odds))):
            return
        for _ in range(_LISTS):
            route = rng.choice(sites, length, replace=False, p=odds / odds.sum())
            if draft.spent[0] + _cost(draft.states, route) <= rules.allowance:
                yield route


def _cost(states: States, route: Ints) -> float:
    """As one trip of the first crew."""
    return float(states.rules.legs(route, states.standing.last[0, 0]).sum())
