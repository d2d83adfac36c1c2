"""Fixed designs: lists of sites chosen before anything is seen.

One is grown greedily, and improved by an exchange algorithm (Fedorov, 1972, "Theory of optimal experiments").
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.rules import NO_SITE, Rules
from pdecm.runtime.surveys.standing import Standing
from pdecm.runtime.surveys.travel import shortened_design


class Designer:
    """Judges sites by their gain, averaged over some worlds' `outcomes` [world, site]."""

    def __init__(self, rules: Rules, belief: Belief, outcomes: Ints) -> None:
        self._rules = rules
        self._belief = belief
        self._outcomes = outcomes
        self._regrets = np.zeros(rules.count)

    def grow(self) -> Ints:
        """Add the best site, for its share of the visits or the budget, for as long as one pays."""
        rules = self._rules
        belief = self._unseen()
        design = np.zeros(0, np.int64)
        while len(design) < rules.depth:
            design = np.append(design, NO_SITE)
            nets, prices = self._offers(belief, design, len(design) - 1, kind=1)
            remaining = max(rules.allowance - float(rules.legs(design[:-1]).sum()), 1e-300)
            rates = nets / np.maximum(np.minimum(prices / remaining, 1), 1 / (rules.depth - len(design) + 1))
            if not rates.max() > 0:
                return design[:-1]
            design[-1] = rates.argmax()
            self._see(belief, design[-1:])
        return design

    def exchange(self, design: Ints, passes: int) -> Ints:
        """Take out each site in turn, and put in its place the one that adds most to the others, if any does."""
        for _ in range(passes):
            before = design = shortened_design(self._rules, design)
            design = design.copy()
            if len(design):
                self._revise(self._unseen(), design, 0, len(design))
            if np.array_equal(design, before):
                break
            design = design[design != NO_SITE]
        return design

    def surest(self, design: Ints, count: int) -> Ints:
        """The sites of a design, just exchanged, that lose least by not adapting to what the others show."""
        return design[np.sort(np.argsort(self._regrets[design], kind="stable")[:count])]

    def _revise(self, belief: Belief, design: Ints, low: int, high: int) -> None:
        """`belief` has seen all of the design outside low:high. Halving lets the places share those visits."""
        if high - low == 1:
            nets, _ = self._offers(belief, design, low, kind=0)
            design[low] = nets.argmax() if nets.max() > 0 else NO_SITE
            gains = np.where(nets > -np.inf, belief.gains()[..., 0], 0)
            self._regrets[nets.argmax()] = np.mean(gains.max(axis=1) - gains[:, nets.argmax()])
            return
        middle = (low + high) // 2
        belief.gains()  # measured once for both halves
        other = belief.take(np.arange(len(self._outcomes)))
        self._see(other, design[middle:high])
        self._revise(other, design, low, middle)
        self._see(belief, design[low:middle])
        self._revise(belief, design, middle, high)

    def _offers(self, belief: Belief, design: Ints, place: int, kind: int) -> tuple[Floats, Floats]:
        """Each site's net gain in that place of the design, or -inf, and what it would add to the cost."""
        rules = self._rules
        sites = np.arange(self._rules.count)
        earlier, later = (part[part != NO_SITE] for part in (design[:place], design[place + 1 :]))
        previous = np.append(NO_SITE, earlier)[-1:]
        others = np.append(earlier, later)
        prices = rules.prices(previous, sites)
        if len(later):
            prices = prices + rules.prices(sites, later[:1]) - rules.prices(previous, later[:1])
        nets = belief.gains()[..., kind].mean(axis=0) - rules.alpha * prices
        nets[others] = -np.inf
        if rules.has_field_rules:
            start = Standing.start(rules)
            nets[start.after_trip(others, 0).barred()[0] | rules.is_out_of_range] = -np.inf
        nets[rules.legs(others).sum() + prices > rules.allowance] = -np.inf
        return nets, prices

    def _unseen(self) -> Belief:
        return self._belief.take(np.zeros(len(self._outcomes), np.int64))

    def _see(self, belief: Belief, sites: Ints) -> None:
        for site in sites[sites != NO_SITE]:
            belief.observe(np.full(len(self._outcomes), site), self._outcomes[:, site])
