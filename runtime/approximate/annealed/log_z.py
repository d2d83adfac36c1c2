"""ln Z from worlds that start uniform, and are moved and weighed while the network's weights are raised from the power
0 to the power 1. Neal 2001, "Annealed importance sampling"; resampled as in Del Moral, Doucet and Jasra 2006,
"Sequential Monte Carlo samplers".
"""

import math

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats
from pdecm.compiler.interface import Lowering
from pdecm.runtime.approximate.annealed.sweeps import Sweeps
from pdecm.runtime.approximate.graphs import model_graph
from pdecm.runtime.approximate.importance_weights import ENOUGH, ImportanceWeights, bounded
from pdecm.runtime.approximate.mini_buckets.blocks import Table
from pdecm.runtime.approximate.mini_buckets.ladder import Ladder
from pdecm.runtime.approximate.mini_buckets.lower_bounds import mean_field
from pdecm.runtime.approximate.mini_buckets.networks import network_of, stream_for
from pdecm.runtime.approximate.mini_buckets.particles import by_founder, evened
from pdecm.runtime.approximate.pacing import stage
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.planner.budget import Budget

METHOD = "annealed importance sampling"

_PILOT = np.linspace(0, 1, 41) ** 3  # the powers of a first run, which shows where they must lie close
_FEWEST_WORLDS = 32
_MOST_WORLDS = 1_024
_CACHED_CELLS = 1_000_000  # of a batch
_FEWEST_POWERS = 100
_POWERS = 10  # for each unit of the squared length of the path, in deviations of a world's ln weight
_BOUND_SHARE = 0.05  # of the work, for each bound


def annealed_log_z(lowering: Lowering, work: float, budget: Budget) -> LogZ:
    """For a ground model that rules no world out."""
    network, nodes = network_of(model_graph(lowering), NO_INTS)
    rng = stream_for(lowering, budget)
    sweeps = Sweeps(network, nodes)
    run = _Run(sweeps, len(network.sizes), _FEWEST_WORLDS, _PILOT, rng, budget)
    lengths = np.append(0, np.cumsum(np.diff(_PILOT) * run.deviations))
    wanted = max(_FEWEST_POWERS, _POWERS * lengths[-1] ** 2)
    least_work = sweeps.fixed_work + _FEWEST_WORLDS * sweeps.work_a_world
    steps = int(max(len(_PILOT), min(wanted, work / least_work)))
    afforded = (work / steps - sweeps.fixed_work) / max(sweeps.work_a_world, 1)
    count = int(np.clip(min(afforded, _CACHED_CELLS / max(sweeps.cells, 1)), _FEWEST_WORLDS, _MOST_WORLDS))
    # Half lie evenly along the path, and half evenly, since cold worlds move slowly.
    powers = np.interp(
        np.linspace(0, 2, steps + 1), _PILOT + lengths / lengths[-1] if lengths[-1] else 2 * _PILOT, _PILOT
    )

    weights = ImportanceWeights()
    uniform = math.fsum(math.log(network.sizes[node]) for node in nodes)
    drawing = stage(budget)
    for _ in range(max(1, round(afforded / count))):
        run = _Run(sweeps, len(network.sizes), count, powers, rng, budget)
        weights.add(uniform + by_founder(run.founders, run.log_weights))
        if drawing.expired or weights.are_worth(ENOUGH):
            break
    best = run.worlds[nodes, run.world_weights.argmax()].astype(np.int64)
    lower = mean_field(network, nodes, best, _BOUND_SHARE * work, stage(budget))
    upper = Ladder(network, nodes, _BOUND_SHARE * work).upper
    return bounded(weights.log_mean, weights.estimate(METHOD, weights.error), lower, upper)


class _Run:
    def __init__(
        self, sweeps: Sweeps, nodes: int, count: int, powers: Floats, rng: np.random.Generator, budget: Budget
    ) -> None:
        self.worlds: Table = np.zeros((nodes, count), sweeps.dtype)
        self.world_weights = np.full(count, sweeps.first_log_weight)  # ln, in the network itself
        self.log_weights = np.zeros(count)  # of importance
        self.founders = np.arange(count)
        self.deviations = np.zeros(len(powers) - 1)
        for step, rise in enumerate(np.diff(powers)):
            budget.check()
            budget.report("Annealing worlds", step / len(powers))
            if (parents := evened(self.log_weights, rng)) is not None:
                self.worlds = self.worlds.take(parents, axis=1)
                self.world_weights = self.world_weights[parents]
                self.founders = self.founders[parents]
            sweeps.sweep(self.worlds, self.world_weights, float(powers[step]), rng)
            self.log_weights += rise * self.world_weights
            self.deviations[step] = self.world_weights.std()
