"""Plan a round's trips on gains that change as sites are added.

The search takes each site's gain as a prize, which near sites share. Its best sites are then settled one by one, the
gains are asked for again after each, and every so often the rest of the plan is searched anew.
"""

from collections.abc import Callable

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.orienteering.itineraries import Itineraries
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

Gains = Callable[[UnfinishedBatches], Floats]

_FIRST_EFFORTS = (10.0, 4.0, 4.0)  # steps for each site; each search lists the candidates anew
_LATER_EFFORT = 2.0
_ROUGH_EFFORT = 2.0
_SETTLED_SHARE = 1 / 3  # of the planned sites, between two searches
_PROBES = 4  # sites whose visit is imagined, to see how far gains overlap
_NEIGHBOURS = (1, 4, 12, 32)  # of such a site, the farthest of which the overlap may reach
_BEYOND = 1.5  # times their distance
_ROOM = 1 + 1e-13  # for float rounding
_WEAR = 0.03  # of a round's gain, for each doubling of the rounds that are to gain as much


def plan_trips(draft: UnfinishedBatches, gains_of: Gains, plans: Itineraries) -> None:
    """Improve the `plans`, which go on from the draft."""
    rows = np.arange(len(draft.open))
    if not plans.allowed.any():
        return
    imagined = draft.copy()
    gains = gains_of(imagined)
    _share_budget(gains, plans, draft.rounds_left)
    plans.overlaps[:] = _overlaps(draft.copy(), gains_of, gains, plans)
    for seed, effort in enumerate(_FIRST_EFFORTS, 1):
        plans.search(gains, effort, seed)
    patience = np.ceil(_SETTLED_SHARE * plans.sizes.sum(axis=1))
    while True:
        sites = _richest(plans, gains)
        imagined.imagine(sites)
        if imagined.is_full:
            return
        plans.kept[rows[imagined.open], sites[imagined.open]] = True
        gains = gains_of(imagined)
        patience -= 1
        if len(due := np.flatnonzero(imagined.open & (patience <= 0))):
            some = plans.take(due)
            some.search(gains[due], _LATER_EFFORT, imagined.place + len(_FIRST_EFFORTS))
            plans.put(due, some)
            patience[due] = np.ceil(_SETTLED_SHARE * (some.sizes.sum(axis=1) - some.kept.sum(axis=1)))


def keep_sites(batches: Ints, plans: Itineraries, rounds: int) -> None:
    """Improve the plans by as many sites of these batches as fit, the earlier first."""
    prizes = np.zeros(plans.kept.shape)
    rows, places = np.nonzero(batches != NO_SITE)
    rules = plans.rules
    prizes[rows, batches[rows, places]] = (1 + rules.alpha * rules.dearest) * (2 - places / batches.shape[1])
    _share_budget(prizes, plans, rounds)
    plans.search(prizes, _LATER_EFFORT, 1)


def _share_budget(gains: Floats, plans: Itineraries, rounds: int) -> None:
    """Leave the plans this round's share of a budget that is for all `rounds`.

    Each trip pays for its way out, so fewer and longer ones may gain more than an even share for every round would.
    """
    rules = plans.rules
    rows = np.flatnonzero((plans.purse < rounds * rules.crews * rules.trip_budget) & plans.allowed.any(axis=1))
    if rounds == 1 or not len(rows):
        return
    counts = np.unique(np.ceil(rounds / 2 ** np.arange(rounds.bit_length() + 1)))
    worths = []
    for count in counts:
        trial = plans.take(rows)
        trial.purse[:] /= count
        trial.dues[:] = 0
        trial.sizes[:] = 0
        trial.search(gains[rows], 0.0, 1)
        worths.append(trial.search(gains[rows], _ROUGH_EFFORT, 2) * count * (1 - _WEAR) ** np.log2(count))
    plans.purse[rows] = np.maximum(plans.purse[rows] / counts[np.argmax(worths, axis=0)], plans.costs[rows] * _ROOM)


def _richest(plans: Itineraries, gains: Floats) -> Ints:
    """Of each state's planned sites that are not settled yet, or NO_SITE."""
    sites = plans.routes.reshape(len(gains), -1)
    is_free = (sites != NO_SITE) & ~np.take_along_axis(plans.kept, sites, axis=1)
    best = np.where(is_free, np.take_along_axis(gains, sites, axis=1), -np.inf).argmax(axis=1)
    return np.where(is_free.any(axis=1), sites[np.arange(len(sites)), best], NO_SITE)


def _overlaps(draft: UnfinishedBatches, gains_of: Gains, gains: Floats, plans: Itineraries) -> Floats:
    """Fit, by least squares, what the neighbours of the best few sites lose when those are visited."""
    rules = draft.rules
    probes = min(_PROBES, int(plans.rooms.sum(axis=1).max()) // 2)
    if not (probes and rules.travel and rules.count > probes):
        return np.zeros((len(gains), 2))
    found = []
    for _ in range(probes):
        is_open = plans.allowed & ~draft.taken
        sites = np.where(is_open, gains, -np.inf).argmax(axis=1)
        draft.imagine(np.where(is_open.any(axis=1), sites, NO_SITE))
        later = gains_of(draft)
        distances = np.where(draft.taken, np.inf, rules.distances(sites[:, None], np.arange(rules.count)))
        count = min(2 * _NEIGHBOURS[-1], rules.count)
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        near = np.take_along_axis(near, np.argsort(np.take_along_axis(distances, near, axis=1), axis=1), axis=1)
        found.append([np.take_along_axis(each, near, axis=1) for each in (distances, gains, gains - later)])
        gains = later
    distances, before, losses = np.transpose(found, (1, 2, 0, 3))  # [state, probe, neighbour]
    reaches = (
        _BEYOND * np.nan_to_num(distances[..., np.minimum(_NEIGHBOURS, count) - 1], posinf=0).mean(axis=1) + 1e-100
    )
    shapes = (1 - distances[:, None] / reaches[..., None, None]).clip(0) ** 2 * before[:, None]
    products = np.sum(shapes * losses[:, None], axis=(2, 3)).clip(0)
    shares = products / (np.sum(shapes**2, axis=(2, 3)) + 1e-300)
    best = np.arange(len(shares)), np.argmax(shares * products, axis=1)
    lost = shares[best].clip(0, 1)
    return np.column_stack([lost / (2 - lost), reaches[best] * (lost > 0)])
