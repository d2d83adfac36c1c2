"""The map from Markov chains. Belief propagation would settle on one mode of a field, and be far too sure of it."""

import math
from collections.abc import Callable

import numpy as np
from msgspec import structs

from pdecm.common.arrays import Floats, Ints, Mask, row_ids
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.approximate.ground.averages import Averages, average, standard_error
from pdecm.runtime.approximate.ground.factor_kinds import contradiction, log_weights
from pdecm.runtime.approximate.ground.integration import LogChance, log_chance
from pdecm.runtime.approximate.ground.mcmc_graph import build_mcmc_graph
from pdecm.runtime.approximate.ground.mcmc_sweeps import run_chain, sweep_work
from pdecm.runtime.approximate.ground.starting_worlds import CHAINS
from pdecm.runtime.structure.graph_structure import Structure
from pdecm.runtime.surveys.conclusions import Chance, Conclusion
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.survey import Survey

_HITS = 200  # draws of one whole map, from which its probability is counted
_COLDNESS = (1.3, 1.7, 2.2, 3, 4, 6, 12)  # powers of the weights
_MOST_COOLING = 200  # sweeps at each
_PENALTIES = np.linspace(0, 3, 31) ** 2  # that are tried on a confidence: up to three standard errors, squared


class ChainMaps:
    """One run of the chains on a survey's ground model, and the maps of its unknown targets."""

    def __init__(self, survey: Survey, seed: int, work: float) -> None:
        self._field = field = survey.ground.field
        if span := contradiction(field.graph):
            raise InfeasibleError.at(span, "this rules out what was seen", "check the values that were entered")
        self._work = work
        self._rng = np.random.default_rng(stream(seed, Purpose.MAPPING))
        self._run = average(field.graph, field.targets, self._rng, work)
        self._marginals = self._run.batches.mean(axis=0)
        self._errors = standard_error(self._run.batches)
        self._places = np.arange(len(field.targets))

    def each_likeliest(self) -> Conclusion:
        run = self._run
        values = self._marginals.argmax(axis=1)
        errors = self._errors[self._places, values]
        totals = _held_out(run.batches).sum(axis=1)
        chance = Chance(errors, float(standard_error(totals)), run.sweeps, run.mixed)
        return Conclusion(values, _deflated(self._marginals, errors, float(totals.mean())), None, chance)

    def likeliest_together(self, suggest: Callable[[], Ints]) -> Conclusion:
        """If no whole map is drawn often, one that `suggest` gives is tried beside the chains' own."""
        run = self._run
        if (found := _counted(run, self._field)) is None:
            found = _rare(run, self._field, [suggest(), self._marginals.argmax(axis=1)], self._rng, self._work)
        values, log = found
        chance = Chance(self._errors[self._places, values], log.stderr, run.sweeps, run.mixed and log.mixed)
        return Conclusion(values, self._marginals, log.value, chance)


def commonest(worlds: Ints, most: int) -> tuple[Ints, Ints]:
    """The rows [row, node] that are drawn most often, and which of them each world is, or `most` if it is none."""
    digests = worlds @ np.random.default_rng(0).integers(2**40, size=worlds.shape[1])
    ids, firsts = row_ids([digests], len(worlds))
    order = np.argsort(-np.bincount(ids), kind="stable")
    return worlds[firsts[order[:most]]], np.argsort(order)[ids].clip(max=most)


def _held_out(batches: Floats) -> Floats:
    """[batch, node]: the chance, by each batch, of the value that all the other batches find likeliest.

    The largest of some noisy chances is too large on average. These are not, since no batch judges its own choice.
    """
    chosen = (batches.sum(axis=0) - batches).argmax(axis=2)
    return np.take_along_axis(batches, chosen[..., None], axis=2)[..., 0]


def _deflated(chances: Floats, errors: Floats, total: float) -> Floats:
    """Level each row [node, value] until the largest add up to `total`: most where noise may explain the lead.

    This is Breiman's garrote. The values keep their order, and one that is impossible stays so.
    """
    level = (chances > 0) / np.sum(chances > 0, axis=1, keepdims=True).clip(min=1)
    largest = chances.max(axis=1)
    leads = (largest - level.max(axis=1)).clip(min=1e-150)

    def shrinkage(penalty: float) -> Floats:
        return np.asarray(np.minimum(1, penalty * (errors / leads) ** 2))

    sums = np.array([np.sum(largest - leads * shrinkage(penalty)) for penalty in _PENALTIES])
    return np.asarray(chances + shrinkage(float(np.interp(-total, -sums, _PENALTIES)))[:, None] * (level - chances))


def _counted(run: Averages, field: Field) -> tuple[Ints, LogChance] | None:
    """The whole map that is drawn most often, if that is often enough."""
    count, draws = run.worlds.shape[:2]
    maps, ids = commonest(run.worlds.reshape(count * draws, -1)[:, field.targets], _HITS)
    if np.sum(ids == 0) < min(_HITS, len(ids) / 2):
        return None
    shares = np.mean(ids.reshape(count, draws, 1) == np.arange(len(maps)), axis=1)
    chances = _held_out(shares[:, None])[:, 0]
    chances = chances if chances.any() else shares[:, 0]  # each of the chains may be stuck on a map of its own
    return maps[0], LogChance(math.log(chances.mean()), float(standard_error(chances) / chances.mean()), True)


def _rare(
    run: Averages, field: Field, candidates: list[Ints], rng: np.random.Generator, work: float
) -> tuple[Ints, LogChance]:
    """The likeliest of some maps. Where no other node is summed out, their weights tell which that is."""
    graph = field.graph
    targets = field.targets
    starts = run.worlds[:: len(run.worlds) // CHAINS, -1]
    maps = np.unique(candidates, axis=0)
    if (needed := Structure.of_weights(graph).needed(targets)).sum() == len(targets):
        worlds = np.zeros((len(maps), len(needed)), np.int64)
        worlds[:, targets] = maps
        maps = _annealed(Structure.of_weights(graph).restricted(needed), needed, worlds, starts, rng, work)[
            None, targets
        ]
    found = [(values, log_chance(graph, targets, values, starts, rng, work)) for values in maps]
    return max(found, key=lambda each: (each[1].mixed, each[1].value))


def _annealed(graph: Graph, drawn: Mask, rivals: Ints, worlds: Ints, rng: np.random.Generator, work: float) -> Ints:
    """The heaviest of the `rivals`, and of the `worlds` once they have cooled down."""
    for coldness in _COLDNESS:
        factors = tuple(structs.replace(factor, table=factor.table * coldness) for factor in graph.factors)
        network = build_mcmc_graph(structs.replace(graph, factors=factors), drawn)
        sweeps = int(np.clip(work / 2 / sweep_work(network) / len(worlds) / len(_COLDNESS), 2, _MOST_COOLING))
        worlds = np.concatenate([run_chain(network, world, rng, 1, sweeps)[0] for world in worlds])
    worlds = np.vstack([rivals, worlds])
    return np.asarray(worlds[log_weights(graph, worlds).argmax()])
