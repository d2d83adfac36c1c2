"""Tune the chains of the No-U-Turn Sampler together, and run them until their draws are enough.

Each window of the warm-up pools the draws of all chains, to choose the centring, the whitening and the step.
"""

import math

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.compiler.ir.statements import terms_of
from pdecm.runtime.learning.autodiff.smoothness import has_jumps
from pdecm.runtime.learning.posteriors.bridge_sampling import bridged
from pdecm.runtime.learning.posteriors.chain_diagnostics import diagnosed
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.modes import starting_positions
from pdecm.runtime.learning.posteriors.nuts import States, Transition
from pdecm.runtime.learning.posteriors.posterior import BATCHES, EFFECTIVE_DRAWS, FEWEST_EFFECTIVE, Convergence
from pdecm.runtime.learning.posteriors.samples import Sampled
from pdecm.runtime.learning.posteriors.whitening import Whitening
from pdecm.runtime.planner.budget import Budget, Interrupted
from pdecm.runtime.planner.solver import WORK_PER_SECOND

_FIRST_DRAWS = 5_000  # of all the chains, before they are first judged
_MOST_DRAWS = 80_000
_SHORTEST = 8  # of which diagnostics can be made
_WINDOWS = (15, 4), (10, 4), (10, 5), (15, 5), (20, 6), (30, 6), (50, 7)  # moves, and their greatest depth
_LAST_WINDOW = 20  # in which only the step is tuned
_DEEPEST = 9
_DEPTH_LEVEL = 0.8  # all chains wait for the longest path, so paths are cut where this share of them has ended
_ACCEPTANCES = 0.8, 0.95, 0.99  # that the step aims at; each next one after divergences
_JITTER = 0.85, 1.1  # of the step, against paths that come full circle
_JUMPING_STEP = 0.4
_JUMPING_DEPTH = 4
_LAGGING = 15.0  # in the log density, beside its usual spread, at which a chain is moved to another's place
_AGREEING = 1.015  # R-hat, at which they may stop
_APART = 1.02  # R-hat, past which they have not converged
_FEW_DIVERGENCES = 1e-3  # of the moves
_CALL_WORK = 50_000  # counted cells, that a gradient call costs whatever its size


class _Chains:
    states: States

    def __init__(self, density: Density, rng: np.random.Generator) -> None:
        self.rng = rng
        self.count = BATCHES * (2 if 3 * BATCHES * density.work < 10 * _CALL_WORK else 1)  # each must warm up
        self.work = 0.0
        self.deepest = _DEEPEST
        self._has_jumps = any(has_jumps(term) for each in density.part.statements for term in terms_of(each))
        self.steps = np.full(self.count, 0.1)
        centre, spread = density.middle()
        self._place(density, Whitening.diagonal(centre, spread), starting_positions(density, self.count, rng))

    @property
    def positions(self) -> Floats:
        return self.whitening.positions(self.states.positions)

    def move(self, deepest: int) -> Transition:
        if self._has_jumps:  # a shorter step would not make their error smaller, and no slope turns a path back
            self.steps = np.maximum(self.steps, _JUMPING_STEP * self.density.size**-0.25)
            deepest = min(deepest, _JUMPING_DEPTH)
        steps = self.steps * self.rng.uniform(*_JITTER, self.count)
        transition = Transition(self._with_gradient, self.states, steps, deepest, self.rng)
        self.states = transition.states
        self.work += transition.calls * (3 * self.count * self.density.work + _CALL_WORK)
        return transition

    def warm_up(self, budget: Budget) -> None:
        for number, (length, deepest) in enumerate(_WINDOWS):
            budget.report("Warming up the chains", number / len(_WINDOWS))
            visited = []
            for count in range(length):
                # Each has a step of its own at first, since they may begin where the curvatures differ greatly.
                self.steps *= np.exp(4 / (1 + count / 3) * (self.move(deepest).acceptances - _ACCEPTANCES[0]))
                visited.append((self.positions, self.states.logs))
                if budget.expired:
                    return
            positions, logs = map(np.array, zip(*visited[length // 4 :], strict=True))
            self._refit(positions, logs[len(logs) // 2 :].mean(0))

    def tune_step(self, acceptance: float, budget: Budget) -> None:
        """One for all the chains, and the depth at which their paths are cut."""
        self.steps[:] = np.median(self.steps)
        depths = []
        for count in range(_LAST_WINDOW):
            transition = self.move(_DEEPEST)
            depths.append(transition.depths)
            missed = (1 - transition.acceptances.mean()) / (1 - acceptance)
            self.steps *= math.exp(max(1 - missed, -2) / (2 + count / 2))
            if budget.expired:
                break
        self.deepest = max(math.ceil(np.quantile(depths[len(depths) // 2 :], _DEPTH_LEVEL)), 2)

    def _refit(self, visited: Floats, logs: Floats) -> None:
        """To the positions [move, chain, coordinate], without the chains that are caught far below the others."""
        ahead = np.flatnonzero(logs > np.median(logs) - _LAGGING - 2 * math.sqrt(self.density.size))
        visited = visited[:, np.resize(ahead, self.count)].reshape(-1, self.density.size)
        density, visited = self.density.recentred(visited, np.full(len(visited), 1 / len(visited)))
        gradients = density.with_gradient(visited)[1]
        if self._has_jumps:  # which no gradient shows
            gradients = (visited.mean(0) - visited) / np.maximum(visited.var(0), np.finfo(float).tiny)
        self._place(density, self.whitening.refitted(visited, gradients), visited[-self.count :])
        self.steps[:] = 0.5 * density.size**-0.25

    def _place(self, density: Density, whitening: Whitening, positions: Floats) -> None:
        self.density = density
        self.whitening = whitening
        white = whitening.white(positions)
        self.states = States(white, *self._with_gradient(white))

    def _with_gradient(self, white: Floats) -> tuple[Floats, Floats]:
        logs, gradients = self.density.with_gradient(self.whitening.positions(white))
        return logs, self.whitening.white_gradients(gradients)


class _Run:
    """The draws that are made with one step."""

    def __init__(self, chains: _Chains) -> None:
        self._chains = chains
        self._positions: list[Floats] = []
        self._logs: list[Floats] = []
        self._divergences = 0

    def extend(self, length: int, budget: Budget) -> None:
        """To so many draws of each chain, or until the time or the work is spent."""
        chains = self._chains
        while len(self._logs) < length and (len(self._logs) < _SHORTEST or not self.is_spent(budget)):
            budget.report("Drawing from the posterior", len(self._logs) / length)
            self._divergences += int(chains.move(chains.deepest).diverged.sum())
            self._positions.append(chains.positions)
            self._logs.append(chains.states.logs)
        self.positions = np.stack(self._positions, 1)
        self.logs = np.stack(self._logs, 1)
        self.has_diverged = self._divergences > _FEW_DIVERGENCES * self.logs.size
        points = chains.density.values(self.positions.reshape(self.logs.size, -1))
        effective, r_hat = diagnosed(points.reshape(*self.logs.shape, -1))
        converged = effective >= FEWEST_EFFECTIVE and r_hat <= _APART and not self.has_diverged
        self.convergence = Convergence(effective, converged, r_hat, divergences=self._divergences)
        self.shortfall = max(EFFECTIVE_DRAWS / effective, (r_hat - 1) / (_AGREEING - 1))  # as a factor in the length

    def is_spent(self, budget: Budget) -> bool:
        """The first draws are made whatever their work, since the warm-up would be wasted without them."""
        is_counted = budget.options.time_limit is None and len(self._logs) * self._chains.count >= _FIRST_DRAWS
        return budget.expired or (is_counted and self._chains.work > limits.POSTERIOR_SECONDS * WORK_PER_SECOND)


def sampled_by_chains(density: Density, rng: np.random.Generator, budget: Budget) -> Sampled:
    chains = _Chains(density, rng)
    first = _FIRST_DRAWS // chains.count
    chains.warm_up(budget.child(0.5))
    if budget.interrupted:
        raise Interrupted
    for acceptance in _ACCEPTANCES:
        chains.tune_step(acceptance, budget.child(0.25))
        run = _Run(chains)
        run.extend(first, budget)
        if not run.has_diverged or run.is_spent(budget):
            break
    longest = min(_MOST_DRAWS // chains.count, int(budget.memory / (64 * chains.count * density.part.layout.size)))
    while run.shortfall > 1 and not run.is_spent(budget):
        length = run.logs.shape[1]
        wanted = 1.1 * length * run.shortfall
        if length >= longest or (length > first and wanted > 4 * longest):  # they will not come to agree
            break
        run.extend(min(math.ceil(wanted), 4 * length, longest), budget)
    draws = chains.density.draws(run.positions.reshape(run.logs.size, -1), np.full(run.logs.size, 1 / run.logs.size))
    return Sampled(
        draws, run.convergence, lambda: bridged(chains.density, chains.whitening, run.positions, run.logs, rng, budget)
    )
