"""The prizes collected in many states of a mixture at once."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, distinct, expand, run_starts
from pdecm.compiler.ir.model import Sampling
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.slots import ways, widen
from pdecm.runtime.surveys.exchangeable.census import Census, Lifted
from pdecm.runtime.surveys.exchangeable.mixture import Mixture, mixture_of
from pdecm.runtime.surveys.prizes import finds_of, prizes_of
from pdecm.runtime.surveys.refusals import unsuited
from pdecm.runtime.surveys.value_of_information.linear_utility import common_plates

_NOT_OWN = "what is found is not each individual's own"


class CountedPrizes(Struct, frozen=True, eq=False):
    """The `Valuer` of criterion find."""

    mixture: Mixture
    collected: Floats  # [column, cause]: from one individual in that column

    @property
    def census(self) -> Census:
        return self.mixture.census

    @property
    def work(self) -> float:
        return self.collected.size / 2 + 8 * len(self.collected.T)

    @property
    def is_exact(self) -> bool:
        return True

    def masses(self, counts: Ints) -> Floats:
        return self.mixture.posterior(counts)[0]

    def values(self, counts: Ints) -> tuple[Floats, Floats]:
        log_mass, causes = self.mixture.posterior(counts)
        return log_mass, np.sum(causes * (counts @ self.collected), axis=1)

    def settled(self, counts: Ints) -> Floats:
        return self.values(counts)[1]


def counted_prizes(lifted: Lifted, task: Sampling) -> CountedPrizes:
    """Declines unless a prize, and the sites that collect it, belong to one of the mixture's individuals."""
    lowering = lifted.lowering
    nodes = distinct(lifted.nodes)
    prizes = prizes_of(lowering, task, nodes)
    graph = prizes.graph(lowering)
    sites = nodes[prizes.sites]
    homes = sites[run_starts(prizes.owners)]
    plates = graph.nodes.plates
    groups = lowering.variables.row_slots(prizes.rows)[0].max(axis=1, initial=-1)
    is_alike = plates[sites].max(axis=1, initial=-1) == groups[prizes.owners]
    if not np.all(is_alike & (ways(plates[sites], graph.nodes.group_sizes) == prizes.rows.counts[prizes.owners])):
        raise unsuited(_NOT_OWN)
    if any(piece.levels for piece in pieces(finds_of(task).value)):
        raise unsuited("what is found is a sum over other individuals")
    for each in prizes.tables:
        common_plates(plates[each.nodes], widen(each.probe.ranks, plates.shape[1]))
    scopes = [np.column_stack([homes[each.owners], each.nodes]) for each in prizes.tables]
    mixture = mixture_of(lifted, graph, [*scopes, np.column_stack([homes[prizes.owners], sites])], nodes[:0])
    census = mixture.census
    classes = mixture.classes[homes]
    is_own = [mixture.classes[sites] == classes[prizes.owners]]
    for each in prizes.tables:
        is_own.append((mixture.classes[each.nodes] == classes[each.owners, None]) | mixture.digits.is_cause[each.nodes])
    if not all(map(np.all, is_own)):
        raise unsuited(_NOT_OWN)

    widths = np.diff(census.firsts)
    slots = (census.nodes[classes[prizes.owners]] == sites[:, None]).argmax(axis=1)
    collects = np.zeros((prizes.count, census.nodes.shape[1]), bool)
    collects[prizes.owners, slots] = True
    collected = np.zeros(mixture.log_likelihood.shape)
    for each in prizes.tables:
        row, place = expand(widths[classes[each.owners]])
        columns = census.firsts[classes[each.owners[row]]] + place
        is_visited = np.any(collects[each.owners[row]] & (census.shown[columns] >= 0), axis=1)
        row = row[is_visited]
        columns = columns[is_visited]
        cells = each.table.reshape(len(each.table), -1)[row[:, None, None], mixture.digits.joint(each.nodes)[row]]
        np.add.at(collected, columns, np.sum(mixture.within[columns] * cells, axis=2))
    return CountedPrizes(mixture, collected)
