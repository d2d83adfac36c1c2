"""Every way that a small survey can move, whatever it sees.

A *situation* is what a history leaves behind apart from its outcomes: the sites visited, where each crew is if travel
costs, and the money spent where a budget binds. A *move* takes a situation to one of the next round by a batch.
"""

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.surveys.rules import NO_SITE, Rules
from pdecm.runtime.surveys.standing import Standing

MOST_SITES = 62  # that the bits of a mask can tell apart


class Situations(Struct, frozen=True, eq=False):
    masks: Ints
    standing: Standing

    @property
    def sizes(self) -> Ints:
        return np.bitwise_count(self.masks).astype(np.int64)

    @property
    def may_stop(self) -> Mask:
        return np.asarray(~self.standing.owed.any(axis=1))

    def take(self, rows: Ints) -> "Situations":
        return Situations(self.masks[rows], self.standing.take(rows))


class VisitMoves(Struct, frozen=True, eq=False):
    """Ordered by source, and from one source with the smaller batches first."""

    sources: Ints
    batches: Ints  # [move, place], filled up with NO_SITE
    prices: Floats
    ends: Ints


class VisitSequences(Struct, frozen=True, eq=False):
    """After each of its moves, the quotas can still be met."""

    situations: list[Situations]  # of each round, by ascending number of sites
    moves: list[VisitMoves]
    work: float  # cells that backing values up through them visits
    cells: float  # of those values

    @property
    def meets_quotas(self) -> bool:
        return bool(self.situations[0].may_stop[0] or (self.moves and len(self.moves[0].sources)))


class _Drafts(Struct, frozen=True, eq=False):
    """Unfinished batches."""

    sources: Ints
    batches: Ints
    reached: Situations

    def take(self, rows: Ints) -> "_Drafts":
        return _Drafts(self.sources[rows], self.batches[rows], self.reached.take(rows))


_MOVE_WORK = 32  # listing a move takes as long as this many outcomes
_STORE_WORK = 8  # so that the limit on work also bounds the values that are kept


def enumerate_sequences(rules: Rules, width: int, limit: float) -> VisitSequences | None:
    """None if all moves together have more outcomes than `limit`."""
    situations = [Situations(np.zeros(1, np.int64), Standing.start(rules))]
    moves: list[VisitMoves] = []
    work = 0.0
    cells = 0.0
    for _ in range(rules.rounds):
        here = situations[-1]
        drafts = _Drafts(np.arange(len(here.masks)), np.full((len(here.masks), rules.room()), NO_SITE), here)
        for crew in range(rules.crews):
            found = [drafts]
            parents = np.arange(len(drafts.sources))
            for place in range(rules.room() // rules.crews):
                if work + _MOVE_WORK * len(parents) * rules.count > limit:
                    return None
                parents, longer = _extend(rules, found[-1], parents, crew, place)
                found.append(longer)
                work += float(np.sum(float(width) ** longer.reached.sizes + _MOVE_WORK))
            drafts = _joined(found)
            if rules.has_trips:
                keys = [*_whereabouts(rules, drafts.reached), drafts.reached.masks, drafts.sources]
                drafts = drafts.take(_cheapest(drafts.reached.standing.spent, keys))
        visits = np.sum(drafts.batches != NO_SITE, axis=1)
        order = np.lexsort((visits, drafts.sources))
        may_pass = rules.has_field_rules and here.standing.filled.any()  # a round that was begun may end as it is
        drafts = drafts.take(order[(visits[order] > 0) | may_pass])
        reached = Situations(drafts.reached.masks, drafts.reached.standing.next_round())
        firsts, ends = _distinct(_keys(rules, reached))
        prices = reached.standing.spent - here.standing.spent[drafts.sources]
        moves.append(VisitMoves(drafts.sources, drafts.batches, prices, ends))
        situations.append(reached.take(firsts))
        stored = float(np.sum(float(width) ** situations[-1].sizes))
        cells += stored
        work += _STORE_WORK * stored
        if work > limit:
            return None
    return VisitSequences(situations, _viable(situations, moves), work, cells)


def _extend(rules: Rules, drafts: _Drafts, parents: Ints, crew: int, place: int) -> tuple[Ints, _Drafts]:
    """Add one site to a crew's trip in every way. Drafts with one parent differ in nothing but that trip."""
    sites = np.arange(rules.count)
    masks = drafts.reached.masks
    standing = drafts.reached.standing
    prices = standing.offers(crew, sites[None])
    allowed = (masks[:, None] >> sites & 1 == 0) & (prices < np.inf) & ~standing.barred()
    if place and not rules.travel:
        allowed &= sites > standing.last[:, crew, None]
    rows, picks = np.nonzero(allowed)
    if rules.travel:  # of the orders of one trip that end at one site, only the cheapest matters
        kept = _cheapest(standing.spent[rows] + prices[rows, picks], [picks, masks[rows] | 1 << picks, parents[rows]])
        rows = rows[kept]
        picks = picks[kept]
    batches = drafts.batches[rows]
    batches[:, crew * batches.shape[1] // rules.crews + place] = picks
    reached = Situations(masks[rows] | 1 << picks, standing.take(rows).after(picks, crew))
    return parents[rows], _Drafts(drafts.sources[rows], batches, reached)


def _joined(parts: list[_Drafts]) -> _Drafts:
    rules = parts[0].reached.standing.rules
    rows = [(p.sources, p.batches, p.reached.masks, *structs.astuple(p.reached.standing)[1:]) for p in parts]
    sources, batches, masks, *standing = map(np.concatenate, zip(*rows, strict=True))
    return _Drafts(sources, batches, Situations(masks, Standing(rules, *standing)))


def _viable(situations: list[Situations], moves: list[VisitMoves]) -> list[VisitMoves]:
    """Without those after which the quotas cannot be met."""
    kept = list(moves)
    is_viable = situations[-1].may_stop
    for round_ in reversed(range(len(moves))):
        if not (leads_on := is_viable[moves[round_].ends]).all():
            kept[round_] = VisitMoves(*(array[leads_on] for array in structs.astuple(moves[round_])))
        is_viable = situations[round_].may_stop
        is_viable[kept[round_].sources] = True
    return kept


def _whereabouts(rules: Rules, situations: Situations) -> list[Ints]:
    """Where each crew begins the next round, if that matters."""
    return list(situations.standing.last.T) if rules.travel and not rules.returns else []


def _keys(rules: Rules, situations: Situations) -> list[Ints]:
    keys = [*_whereabouts(rules, situations), situations.masks, situations.sizes]
    if rules.travel and 0 < rules.budget < np.inf:
        keys.insert(0, np.round(situations.standing.spent / rules.budget * 1e13).astype(np.int64))
    return keys


def _cheapest(spent: Floats, keys: list[Ints]) -> Ints:
    """The row that has spent least, for each tuple of keys."""
    by_price = np.argsort(spent, kind="stable")
    return by_price[_distinct([key[by_price] for key in keys])[0]]


def _distinct(keys: list[Ints]) -> tuple[Ints, Ints]:
    """The first row with each tuple of keys, sorted by the last key first, and each row's place among those."""
    order = np.lexsort(keys)
    fresh = np.ones(len(order), bool)
    fresh[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    places = np.empty_like(order)
    places[order] = np.cumsum(fresh) - 1
    return order[fresh], places
