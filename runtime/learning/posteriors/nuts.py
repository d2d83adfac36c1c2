"""The No-U-Turn Sampler, for many chains in step, so that one gradient call serves them all.

Each chain doubles its path until the ends approach each other, and moves to a point of it, chosen by weight. Hoffman
and Gelman (2014), "The No-U-Turn Sampler"; Betancourt (2017), "A conceptual introduction to Hamiltonian Monte Carlo".
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask

WithGradient = Callable[[Floats], tuple[Floats, Floats]]
_DIVERGENT = 1000.0  # error in the energy


class States(Struct, eq=False):
    """Of each chain."""

    positions: Floats
    logs: Floats
    gradients: Floats

    def take(self, chains: Ints) -> "States":
        return States(self.positions[chains], self.logs[chains], self.gradients[chains])

    def put(self, chains: Ints | Mask, other: "States", sources: Ints | Mask) -> None:
        self.positions[chains] = other.positions[sources]
        self.logs[chains] = other.logs[sources]
        self.gradients[chains] = other.gradients[sources]


class Transition:
    """One move of every chain, under a unit mass."""

    def __init__(
        self, function: WithGradient, start: States, steps: Floats, deepest: int, rng: np.random.Generator
    ) -> None:
        count = len(steps)
        self._function = function
        self._rng = rng
        momenta = rng.standard_normal(start.positions.shape)
        self._energies = _squares(momenta) / 2 - start.logs
        self._ends = np.tile(np.stack([start.positions, momenta, start.gradients])[:, None], (1, 2, 1, 1))
        self._accepted = np.zeros(count)
        self._leaves = np.zeros(count)
        self.states = start.take(np.arange(count))
        self.diverged = np.zeros(count, bool)
        self.depths = np.zeros(count, np.int64)
        self.calls = 0
        with np.errstate(all="ignore"):
            self._grow(momenta, steps, deepest)
        self.acceptances = self._accepted / self._leaves

    def _grow(self, summed: Floats, steps: Floats, deepest: int) -> None:
        """`summed` has the sum of the momenta along each path."""
        log_weights = np.zeros(len(steps))
        chains = np.arange(len(steps))
        for depth in range(deepest):
            self.depths[chains] += 1
            sides = self._rng.integers(2, size=len(chains))
            last = self._ends[1, sides, chains]
            chosen, own_weights, own_sum, is_valid = self._extend(chains, sides, steps[chains] * (2 * sides - 1), depth)
            moves = is_valid & (self._rng.exponential(size=len(chains)) > log_weights[chains] - own_weights)
            self.states.put(chains[moves], chosen, moves)
            log_weights[chains] = np.logaddexp(log_weights[chains], own_weights)
            summed[chains] += own_sum
            is_valid &= _goes_on(summed[chains], *self._ends[1][:, chains])
            is_valid &= _goes_on(own_sum + last, last, self._ends[1, sides, chains])  # a full turn would pass the first
            if not len(chains := chains[is_valid]):
                break

    def _extend(self, chains: Ints, sides: Ints, steps: Floats, depth: int) -> tuple[States, Floats, Floats, Mask]:
        """By 2^depth leapfrog steps: a point of those, ln of their weight, their momenta's sum, and if none turned."""
        positions, momenta, gradients = self._ends[:, sides, chains]
        count = len(chains)
        steps = steps[:, None]
        energies = self._energies[chains]
        chosen = self.states.take(chains)
        log_weights = np.full(count, -np.inf)
        summed = np.zeros_like(momenta)
        is_valid = np.ones(count, bool)
        openings: dict[int, tuple[Floats, Floats]] = {}  # by a subtree's depth: its first momentum, and the sum before
        for leaf in range(2**depth):
            halfway = momenta + steps / 2 * gradients
            positions = np.where(is_valid[:, None], positions + steps * halfway, positions)
            logs, gradients = self._function(positions)
            self.calls += 1
            momenta = halfway + steps / 2 * gradients
            gains = np.fmax(energies + logs - _squares(momenta) / 2, -np.inf)
            self._leaves[chains] += is_valid
            self._accepted[chains] += is_valid * np.exp(np.minimum(gains, 0))
            self.diverged[chains] |= is_valid & (gains < -_DIVERGENT)
            is_valid &= gains >= -_DIVERGENT
            log_weights = np.logaddexp(log_weights, gains)
            moves = self._rng.exponential(size=count) >= log_weights - gains
            chosen.put(moves, States(positions, logs, gradients), moves)
            openings |= {level: (momenta, summed) for level in range(1, depth + 1) if leaf % 2**level == 0}
            summed = summed + momenta
            for level, (first, before) in openings.items():
                if (leaf + 1) % 2**level == 0:
                    is_valid &= _goes_on(summed - before, first, momenta)
            if not is_valid.any():
                break
        self._ends[:, sides, chains] = positions, momenta, gradients
        return chosen, log_weights, summed, is_valid


def _squares(momenta: Floats) -> Floats:
    return np.asarray(np.vecdot(momenta, momenta))


def _goes_on(summed: Floats, first: Floats, last: Floats) -> Mask:
    return np.asarray((np.vecdot(summed, first) > 0) & (np.vecdot(summed, last) > 0))
