"""A model as *units*: each a few actions of one individual, with the PRVs and utilities that hang on them.

This holds where the actions reach nothing but `prob`s and utilities. Then no plan changes Z, and each unit adds its own
expected utility. A unit has its own copy of the causes upstream, back to those on which evidence or a parfactor bears.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION, Factor, Graph, Nodes
from pdecm.compiler.ir.slots import own_ranks, scope_of, ways
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact import lifted_elimination
from pdecm.runtime.limid.batches import Scope, Stated, UnitBatch, batches
from pdecm.runtime.limid.rules import observing
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.structure.graph_structure import Structure, parts_without
from pdecm.runtime.terms.sights import seen_nodes

_COPIES = 4  # of a node, on average, that units may hold of the causes that they share
_BYTES_PER_SLOT = 220  # for each node of each row, to find the units and to batch them


class UnitNetwork(Struct, frozen=True, eq=False):
    graph: Graph  # without its utilities
    batches: list[UnitBatch]
    others: list[list[Factor]]  # for each utility, its rows that no action bears on
    other_loads: list[Stated]  # likewise

    def beliefs(self, batch: UnitBatch, scopes: list[Scope], tables: dict[int, Floats]) -> list[Floats]:
        """Each unit's joint distribution of each scope, when actions are drawn from [unit, seen..., value] tables."""
        drawn = [self._factor("prob", np.log(table), batch, (*batch.parents[at], at)) for at, table in tables.items()]
        probes = [self._factor("probe", np.zeros((1, *batch.shape(scope))), batch, scope) for scope in scopes]
        asked = dict.fromkeys(probe for probe in probes if probe.nodes.size)
        outcome = lifted_elimination.Elimination(
            replace(self.graph, factors=(*self.graph.factors, *drawn, *asked))
        ).run()
        return [outcome.posterior(probe) if probe in asked else np.ones(len(batch.nodes)) for probe in probes]

    @property
    def units(self) -> int:
        return sum(len(batch.nodes) for batch in self.batches)

    def _factor(self, kind: Literal["prob", "probe"], table: Floats, batch: UnitBatch, places: Scope) -> Factor:
        nodes = batch.nodes[:, list(places)]
        ranks = np.zeros((*nodes.shape, self.graph.nodes.plates.shape[1]), np.int64)
        return Factor(kind, table, nodes, ranks, self.graph.factors[0].span)


def network_of(
    written: Lowering,
    most: int,
    rules: Sequence[Stated] = (),
    kin: Sequence[Ints] = (),
    most_places: float = np.inf,
    loads: Sequence[Stated] = (),
) -> UnitNetwork | Refusal:
    """Its units may have `most` nodes, and its batches `most_places`.

    The actions in a row of the `rules`, which are bans and charges, or in a row of `kin`, are in one unit.
    """
    too_many = _past(most, "groups of PRVs and actions")
    too_long = _past(most_places, "PRVs and actions of individuals that differ in form")
    numbers = [number for number, each in enumerate(written.model.utilities) for _ in written.factors(each)]
    whole = written.graph([*written.utility_factors(), *(each.factor for each in loads)])
    split = len(whole.factors) - len(numbers) - len(loads)
    graph = replace(whole, factors=whole.factors[:split])
    utilities = whole.factors[split : split + len(numbers)]
    table = whole.nodes
    count = len(table.sizes)
    known = np.append(written.known, np.full(len(table.sizes) - len(written.known), -1))
    actions = (table.kinds == ACTION) & (known < 0)
    if not actions.any() or not graph.factors:
        return Refusal.unsuited("there is no open action, or nothing is left to chance")
    if actions.sum() > most:
        return too_many
    slots = sum(factor.nodes.size for factor in whole.factors)
    written.grounder.require_memory(_BYTES_PER_SLOT * slots, graph.factors[0].span)
    sights = _sights(written, actions)
    structure = Structure(graph, sights)
    weighed = _mask(count, [*graph.joins, *(factor.nodes for factor in graph.factors if factor.kind != "prob")])
    settled = structure.ancestors(weighed)
    affected = structure.descendants(actions)
    if (settled & affected).any():
        return Refusal.unsuited("an action bears on evidence, a parfactor or an aggregate")
    paid = []
    others: list[list[Factor]] = [[] for _ in written.model.utilities]
    for number, factor in zip(numbers, utilities, strict=True):
        if (rows := np.asarray(affected[factor.nodes].any(axis=1))).any():
            paid.append(Stated(factor.take(rows), "utility", np.full(rows.sum(), number)))
        if not rows.all():
            others[number].append(factor.take(~rows))
    other_loads = []
    for load, factor in zip(loads, whole.factors[split + len(numbers) :], strict=True):
        if (rows := np.asarray(affected[factor.nodes].any(axis=1))).any():
            paid.append(Stated(factor.take(rows), "load", load.marks[rows]))
        if not rows.all():
            other_loads.append(Stated(factor.take(~rows), "load", load.marks[~rows]))
    if not all(affected[each.factor.nodes].any(axis=1).all() for each in rules):
        return Refusal.unsuited("no action bears on some `require`")
    inside = structure.ancestors(actions | _mask(count, [each.factor.nodes for each in (*paid, *rules)])) & ~settled
    probs = [factor.take(inside[factor.nodes[:, -1]]) for factor in graph.factors if factor.kind == "prob"]
    factors = [*probs, *(each.factor for each in (*paid, *rules))]
    if any(factor.ranks.any() for factor in factors):
        return Refusal.unsuited("a statement ties alike individuals together")
    if inside.sum() > most:
        return too_many

    ties = [nodes for nodes in (*(factor.nodes for factor in factors), *sights, *kin) if nodes.size]
    part = parts_without(np.append(~affected, True), ties)[:count]  # the last stands for a missing node
    if np.bincount(part[inside]).max() > most_places:
        return too_long
    first = np.full(count, -1)
    first[part[actions]] = np.flatnonzero(actions)
    unit = np.where(affected, first[part], -1)
    plates = table.plates[actions]
    if np.any(plates != table.plates[unit[actions]]) or own_ranks(plates).any():
        return Refusal.unsuited("the actions of different individuals have to be judged together")
    shares = [replace(each, factor=_for_one_member(each.factor, table, unit)) for each in paid]
    if (pending := batches(written, unit, probs, sights, [*shares, *rules], _COPIES * most)) is None:
        return too_many
    found = []
    for batch in pending:
        found.append(batch)
        if (most_places := most_places - len(batch.sizes)) < 0:
            return too_long
    return UnitNetwork(graph, found, others, other_loads)


def _past(most: float, what: str) -> Refusal:
    return Refusal(Diagnostic(f"it would go through over {most:,} {what}", None, "use fewer stages"))


def _for_one_member(utility: Factor, table: Nodes, unit: Ints) -> Factor:
    if not table.plates.size:
        return utility
    copies = ways(scope_of(table.plates[utility.nodes], utility.ranks), table.group_sizes)
    each = copies / ways(table.plates[unit[utility.nodes].max(axis=1)], table.group_sizes)
    return replace(utility, table=utility.table * each.reshape(-1, *[1] * utility.nodes.shape[1]))


def _sights(written: Lowering, actions: Mask) -> list[Ints]:
    """Rows of what an open action sees (-1 where that is known or missing), and then the action."""
    found = []
    variables = written.variables
    for action in observing(written.model):
        seen = seen_nodes(written, action)
        family = variables.families[action]
        rows = np.column_stack([np.where(np.append(written.known, 0)[seen] < 0, seen, -1), family.nodes])
        found.append(rows[actions[family.nodes]])
    return found


def _mask(count: int, lists: list[Ints]) -> Mask:
    mask = np.zeros(count, bool)
    for nodes in lists:
        mask[nodes] = True
    return mask
