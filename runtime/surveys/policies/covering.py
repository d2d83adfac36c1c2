"""A design whose sites overlap little in what they tell, found as a facility location problem.

Two visits that each move a target's chances move its guess little more than the stronger one does alone. So a target
counts for the 4-norm of what the design's sites would each do to it, which is nearly their maximum. The sum over the
targets is raised by swapping sites (Teitz and Bart, 1968, "Heuristic methods for estimating the generalized vertex
median of a weighted graph").
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

PASSES = 4  # of swaps, which is about as many as they take to settle


def influences(belief: PropagatedBelief) -> Floats:
    """[site, target]: how far a first visit is expected to move the target's chances, in total variation."""
    sites = np.arange(belief.seen.shape[1])
    before = belief.target_marginals()
    moves = np.zeros((len(sites), before.shape[1]))
    for outcome, chances in enumerate(belief.chances(sites[None])[0].T):
        after = belief.take(np.zeros_like(sites))
        after.observe(np.where(chances > 0, sites, -1), np.full_like(sites, outcome))
        moves += chances[:, None] * np.abs(after.target_marginals() - before).sum(axis=2) / 2
    return moves


def covering(moves: Floats, count: int, starts: int) -> Ints:
    """The best design of some random starts. The sites that it would miss most come first."""
    powers = moves**4
    rng = np.random.default_rng(0)
    designs = [_swapped(powers, rng.choice(len(moves), count, replace=False)) for _ in range(starts)]
    design = max(designs, key=lambda each: _cover(powers[each].sum(axis=0)))
    without = _cover((1 - np.eye(count)) @ powers[design])
    return design[np.argsort(without, kind="stable")]


def _swapped(powers: Floats, design: Ints) -> Ints:
    for _ in range(PASSES):
        before = design.copy()
        for place in range(len(design)):
            others = np.delete(design, place)
            covers = _cover(powers[others].sum(axis=0) + powers)
            covers[others] = -1
            design[place] = covers.argmax()
        if np.array_equal(design, before):
            break
    return design


def _cover(powers: Floats) -> Floats:
    return np.asarray(np.sqrt(np.sqrt(powers)).sum(axis=-1))
