"""What it adds to take each value of an action in each row, estimated on twin episodes.

Twins share their lots, and differ in a few *probes*: one twin takes a value, and the other stays idle. A probe is
credited with the differences that can be traced back to it. A coin says which twin acts, so that other probes cancel on
average: simultaneous perturbation (Spall 1992). Later use of a limit is charged at its price, for those it displaces.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import (
    Floats,
    Ints,
    by_level,
    components,
    depths,
    joined,
    ratio_or_zero,
    reachable,
    row_ids,
    run_starts,
    totals,
)
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.approximate.world_evaluation import Sample
from pdecm.runtime.limid.queues.episodes import Episodes, Lots
from pdecm.runtime.limid.queues.goals import Addend, Goals, Tangent
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.process import Briefing

Marks = NDArray[np.uint64]  # a bit for each probe of one part of the model, in one episode

_MOST_PROBES = 64
_ACTIONS_A_PROBE = 24  # more probes would take the episodes far from those of the plan


class Tally:
    """One action's samples, [kind of node, row, value]. Alike nodes are of one kind."""

    def __init__(self, written: Lowering, queues: Queues, action: Variable) -> None:
        rows = queues.families[action].rows
        family = written.variables.families[action]
        positions = [rows.positions[x] for x in action.logvars]
        self.kinds = written.variables.find(action, positions, len(rows)) - family.first
        self.shape = len(family.rows), *queues.shape(action)[1:]
        over = action.queue.over if action.queue else None
        at = family.rows.positions
        self._stages = row_ids([at[x] for x in action.logvars if x is over], len(family.rows))[0]
        self._individuals = row_ids([at[x] for x in action.logvars if x is not over], len(family.rows))[0]
        self._moments = np.zeros((3, *self.shape))  # counts, sums and sums of squares

    def add(self, nodes: Ints, rows: Ints, values: Ints, gains: Floats) -> None:
        cells = np.ravel_multi_index((self.kinds[nodes], rows, values), self.shape)
        for power, moment in enumerate(self._moments):
            moment += totals(cells, gains**power, moment.size).reshape(self.shape)

    def fade(self, share: float) -> None:
        """Samples under an earlier plan count for less."""
        self._moments *= share

    def chances(self) -> Floats:
        """[node, row]: how often it was seen."""
        counts = self._moments[0].sum(axis=2)
        return ratio_or_zero(counts, counts.sum(axis=1, keepdims=True))[self.kinds]

    def means(self) -> Floats:
        """[node, row, value]; NaN where no node has a sample.

        Each is its stage's mean, plus its individual's usual difference from that, plus a difference of its own. The
        last two are shrunk as far as noise explains them: empirical Bayes (Efron and Morris 1973).
        """
        counts, sums, _ = self._moments
        number, total, total_squares = (_pooled(each, self._stages) for each in self._moments)
        usual = np.where(number > 0, ratio_or_zero(total, number), ratio_or_zero(sums.sum(axis=0), counts.sum(axis=0)))
        spread = np.sqrt(np.maximum(ratio_or_zero(total_squares, number) - usual**2, 0))
        spread[spread < 1e-6 * np.abs(usual)] = 0
        counts = counts * (spread > 0)
        offsets = ratio_or_zero(sums - counts * usual, spread)  # sums, in units of the spread
        own_counts = _pooled(counts, self._individuals)
        lasting = _shrunk(_pooled(offsets, self._individuals), own_counts, np.ones(self.shape[1:]))
        noise = ratio_or_zero((counts * (1 - lasting**2)).sum(axis=0), counts.sum(axis=0)).clip(0.05, 1)
        passing = _shrunk(offsets - counts * lasting, counts, noise)
        found = np.where(self._moments[0].sum(axis=0) > 0, usual + spread * (lasting + passing), np.nan)
        return np.asarray(found[self.kinds])


def _pooled(values: Floats, owners: Ints) -> Floats:
    """For each place, the total of its owner."""
    found = np.zeros((owners.max(initial=-1) + 1, *values.shape[1:]))
    np.add.at(found, owners, values)
    return found[owners]


def _shrunk(sums: Floats, counts: Floats, variance: Floats) -> Floats:
    """Means, drawn towards 0. `variance` is that of a sample, of which a share lies between the places."""
    excess = (ratio_or_zero(sums**2, counts) - variance * (counts > 0)).sum(axis=0)
    between = ratio_or_zero(excess, variance * np.maximum(counts - 1, 0).sum(axis=0)).clip(0.01, 0.999)
    return np.asarray(sums / (counts + 1 / between - 1))


class Prober:
    def __init__(self, episodes: Episodes, goals: Goals, rng: np.random.Generator) -> None:
        self._episodes = episodes
        self._rng = rng
        process = self._process = episodes.process
        wiring = process.wiring.copy()
        self._readers = {addend: wiring.new(len(addend.rows)) for addend in goals.addends}
        for addend, readers in self._readers.items():
            wiring.read(addend.term, addend.rows, readers)
        causes, effects = wiring.edges()
        is_open = np.bincount(process.open, minlength=wiring.count) > 0
        is_moved = reachable(is_open, causes, effects)[causes]
        order = np.flatnonzero(is_moved)[np.argsort(effects[is_moved], kind="stable")]
        causes, effects = causes[order], effects[order]
        self._vertices = wiring.count
        generations = by_level(depths(wiring.count, causes, effects)[effects])
        self._generations = [(causes[own], effects[own], run_starts(effects[own])) for own in generations]
        # Parts that never meet are probed in the same episodes, with the same bits.
        roots = components(wiring.count, causes, effects)
        self._open = process.open[np.argsort(roots[process.open], kind="stable")]
        starts = run_starts(roots[self._open])
        sizes = np.diff(starts, append=len(self._open))
        probes = np.clip(sizes // _ACTIONS_A_PROBE, 1, _MOST_PROBES)
        first = np.zeros(wiring.count, np.int64)
        first[roots[self._open[starts]]] = np.cumsum(probes) - probes
        self._first_probe = first[roots]  # [vertex]
        part = np.repeat(np.arange(len(starts)), probes)
        self._bits = np.arange(len(part)) - (np.cumsum(probes) - probes)[part]
        # Each probe picks from a stretch of its own.
        self._ends = [starts[part] + sizes[part] * (self._bits + step) // probes[part] for step in (0, 1)]
        self._idle = np.zeros(len(process.columns), np.int64)
        for action, family in process.queues.families.items():
            self._idle[family.nodes] = max(process.queues.idle[action], 0)

    def probe(
        self, briefing: Briefing, lots: Lots, weights: Floats, tangents: dict[Addend, Tangent], prices: Floats
    ) -> Iterator[tuple[Variable, Ints, Ints, Ints, Floats]]:
        """For each action: its nodes, rows, values and gains. `weights` are those of the goals' figures."""
        process = self._process
        rng = self._rng
        columns = process.columns
        shape = len(lots.past), len(self._bits)
        nodes = self._open[rng.integers(self._ends[0], self._ends[1], shape)]
        sizes = process.lowering.variables.nodes.sizes[nodes]
        values = (self._idle[nodes] + rng.integers(1, sizes.clip(min=2))) % sizes
        first_acts = rng.random(shape) < 0.5
        world = np.broadcast_to(np.arange(shape[0])[:, None], shape)
        twins = []
        for acts in first_acts, ~first_acts:
            forced = np.full((shape[0], len(columns)), -1)
            forced[world, columns[nodes]] = np.where(acts, values, self._idle[nodes])
            twins.append(self._episodes.run(briefing, lots, forced)[0])
        one, other = twins
        marks = np.zeros((self._vertices, shape[0]), np.uint64)
        marks[nodes, world] = np.uint64(1) << self._bits.astype(np.uint64)
        self._trace(marks, (one.values != other.values).T[columns])
        credits = np.zeros(shape)
        for addend, readers in self._readers.items():
            if not weights[addend.figures].any():
                continue
            gaps = addend.amounts(one, tangents.get(addend)) - addend.amounts(other, tangents.get(addend))
            self._credit(credits, marks, readers, np.nan_to_num(gaps) * weights[addend.figures])
        marks[nodes, world] = 0  # a probe's own use is priced when it is scored
        self._credit(credits, marks, *self._charges(one, other, prices))
        gains = np.where(first_acts, credits, -credits)
        for action, family in process.queues.families.items():
            own = family.holds(nodes)
            rows, others = (
                process.sights(action, family.nodes, each)[world[own], nodes[own] - family.first] for each in twins
            )
            same = rows == others
            yield action, nodes[own][same] - family.first, rows[same], values[own][same], gains[own][same]

    def _trace(self, marks: Marks, differs: NDArray[np.bool_]) -> None:
        """Each vertex in which the twins differ takes the marks of its causes."""
        for causes, effects, starts in self._generations:
            reached = effects[starts]
            found = np.bitwise_or.reduceat(marks[causes], starts, axis=0)
            is_node = reached < len(differs)
            found[is_node] *= differs[reached[is_node]]
            marks[reached] |= found

    def _charges(self, one: Sample, other: Sample, prices: Floats) -> tuple[Ints, Floats]:
        queues = self._process.queues
        nodes = joined(own for stage in queues.stages for own in stage.values())
        costs = queues.restrictions.uses.weighted(prices)
        first = queues.restrictions.columns[nodes]
        ours, theirs = (costs[first + each.values.take(each.columns[nodes], axis=1)] for each in (one, other))
        return nodes, theirs - ours

    def _credit(self, credits: Floats, marks: Marks, vertices: Ints, gaps: Floats) -> None:
        """Each of `gaps[episode, vertex]` goes in full to every probe that has marked it."""
        world, place = np.nonzero(gaps)
        left = marks[vertices[place], world]
        cells = world * credits.shape[1] + self._first_probe[vertices[place]]
        amounts = gaps[world, place]
        while (is_marked := left != 0).any():
            left, cells, amounts = left[is_marked], cells[is_marked], amounts[is_marked]
            rest = left & (left - np.uint64(1))
            bits = np.bitwise_count((left ^ rest) - np.uint64(1))
            credits += totals(cells + bits, amounts, credits.size).reshape(credits.shape)
            left = rest
