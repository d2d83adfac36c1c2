"""Any query, from a few worlds under each draw of the params. Two Markov chains give them, from opposite starts."""

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.runtime.approximate.ground.mcmc import no_world, split_core
from pdecm.runtime.approximate.ground.mcmc_sweeps import are_possible, run_chain
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.learning.predictive.draw_graphs import DrawnGraphs, under_draws
from pdecm.runtime.queries.on_worlds import WorldQuery

_DOUBLINGS = 2  # of the sweeps, for chains that remember their starts
_NEGLIGIBLE = 0.3  # a gap between the two chains, in deviations of their worlds
_BY_CHANCE = 3  # standard errors


def by_chains(lowering: Lowering, query: Query, draws: Draws, sweeps: int, rng: np.random.Generator) -> Answer:
    """Each chain warms up for so many sweeps, and then gives a world after each of as many more."""
    asked = WorldQuery(*under_draws(lowering, query, draws))
    graphs = DrawnGraphs(asked.lowering)
    node = graphs.node
    last = asked.graph.nodes.sizes - 1
    wanted = asked.wanted[asked.wanted != node]

    def under(draw: int, length: int) -> tuple[Floats, Floats]:
        """What is read in its worlds, and how far each [chain, world] is from all first values."""
        network, descendants = split_core(graphs.at(draw), wanted)
        runs = [run_chain(network, start, rng, 2 * length, 1) for start in (0 * last, last)]
        worlds, energies = (np.stack(part)[:, length:] for part in zip(*runs, strict=True))
        if not (possible := are_possible(energies)).any():
            raise no_world()
        heights = worlds[..., network.free].sum(axis=-1)
        worlds = descendants.completed(worlds[possible], rng)
        worlds[:, node] = draw
        return asked.read(worlds), heights

    for doubling in range(_DOUBLINGS + 1):
        batches, heights = zip(*(under(draw, sweeps << doubling) for draw in range(len(draws.weights))), strict=True)
        if mixed := _agree(np.array(heights), draws.weights):
            break
    count = sum(batch.shape[-1] for batch in batches)
    agreement = "came to agree" if mixed else "did not mix"
    report = f"{count:,} worlds, from chains that started far apart and {agreement}"
    return asked.answer(batches, draws.weights, Estimate("", mixed, report))


def _agree(heights: Floats, weights: Floats) -> bool:
    """From [draw, chain, world]. What is left of the starts widens an interval, so a little does no harm."""
    gaps = np.diff(heights.mean(axis=2), axis=1)[:, 0]
    deviation = np.sqrt(weights @ np.mean((heights - weights @ heights.mean(axis=(1, 2))) ** 2, axis=(1, 2)))
    error = np.sqrt(weights**2 @ (gaps - weights @ gaps) ** 2)
    return bool(abs(weights @ gaps) <= _NEGLIGIBLE * deviation + _BY_CHANCE * error)
