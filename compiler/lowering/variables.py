"""The nodes of a model's PRVs and actions, and what is known of their values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints, Mask, find_rows, joined, row_ids
from pdecm.common.frozen import Frozen, FrozenDict
from pdecm.compiler.ir.evaluate import argument
from pdecm.compiler.ir.graph import ACTION, CHANCE, Nodes
from pdecm.compiler.ir.model import Model, Pin
from pdecm.compiler.ir.rows import Family, Rows
from pdecm.compiler.ir.terms import Atom, Logvar, Variable
from pdecm.compiler.lifting.grounding import ONCE, Grounder
from pdecm.compiler.lowering.node_table import NodeTable
from pdecm.grammar.diagnostics import InfeasibleError, ModelError


class Variables(Frozen):
    """Numbers the nodes. Those of PRVs and actions come first, in order of declaration; aggregates add more."""

    def __init__(self, model: Model, grounder: Grounder, table: NodeTable) -> None:
        self.grounder = grounder
        self._table = table
        families: dict[Variable, Family] = {}
        drawn = {prob.child.variable for prob in model.probs}  # an action has a `prob` once it follows a table
        single_nodes: dict[Variable, int] = {}

        def kind_of(variable: Variable) -> int:
            return CHANCE if variable.kind == "prv" or variable in drawn else ACTION

        for are_single, run in groupby(model.variables, lambda each: not each.logvars and each.where is None):
            if are_single:
                own = {variable: node for node, variable in enumerate(run, table.count)}
                single_nodes |= own
                families |= {variable: Family(node, ONCE) for variable, node in own.items()}
                sizes = np.array([variable.range.size for variable in own])
                table.add(np.zeros((len(own), 0), np.int64), sizes, np.array(list(map(kind_of, own))))
                table.account.require(0, next(iter(own)).span)
                continue
            for variable in run:
                rows = grounder.rows(variable.logvars, variable.where, variable.span)
                families[variable] = Family(table.count, rows)
                plates, _ = self.slots(variable.logvars, [rows.positions[x] for x in variable.logvars], len(rows))
                table.add(plates, variable.range.size, kind_of(variable))
                table.account.hold(rows.counts, *rows.positions.values())
                table.account.require(0, variable.span)
        self.families: Mapping[Variable, Family] = FrozenDict(families)
        self.single_nodes: Mapping[Variable, int] = FrozenDict(single_nodes)  # of those with no logvar and no `where`
        self._in_order = tuple(families)
        self._firsts = np.array([*(family.first for family in families.values()), table.count])
        self.declared = table.count
        self._freeze()

    @property
    def nodes(self) -> Nodes:
        """With those of the aggregates that are lowered so far. A node never changes once it has its number."""
        return self._table.nodes

    def find(self, variable: Variable, positions: Sequence[Ints], count: int) -> Ints:
        """The node of each of `count` ground variables, given by any individuals; -1 where it does not exist."""
        family = self.families[variable]
        if not len(family.rows) or not count:
            return np.full(count, -1)
        if not positions:
            return np.full(count, family.first)
        named = {logvar: np.maximum(at, 0) for logvar, at in zip(variable.logvars, positions, strict=True)}
        ordered = self.grounder.groups.in_order(named, family.rows.unordered)
        wanted = self.grounder.representatives(variable.logvars, list(ordered.values()))
        listed = [family.rows.positions[logvar] for logvar in variable.logvars]
        if len(listed) == 1 and len(family.rows) == variable.logvars[0].domain.size:
            found = wanted[0]
        elif variable.where is None and len(family.rows) == math.prod(x.domain.size for x in variable.logvars):
            found = wanted[0]  # every tuple of individuals has a row, in order
            for logvar, at in zip(variable.logvars[1:], wanted[1:], strict=True):
                found = found * logvar.domain.size + at
        else:
            found = find_rows(listed, wanted)
        return np.where((found < 0) | (np.minimum.reduce(positions) < 0), -1, family.first + found)

    def arguments(self, atom: Atom, rows: Rows) -> list[Ints]:
        scope = self.grounder.scope(rows)
        pairs = zip(atom.args, atom.variable.logvars, strict=True)
        return [np.broadcast_to(argument(arg, logvar.domain, scope), len(rows)) for arg, logvar in pairs]

    def locate(self, atom: Atom, rows: Rows) -> Ints:
        """The atom's node in each row."""
        return self.find(atom.variable, self.arguments(atom, rows) if atom.args else (), len(rows))

    def slots(self, logvars: Sequence[Logvar], positions: Sequence[Ints], count: int) -> tuple[Ints, Ints]:
        """The plates and ranks, [row, plate], of the different individuals here that stand for more than themselves."""
        groups = self.grounder.groups
        plates = []
        ranks = []
        for number, (logvar, at) in enumerate(zip(logvars, positions, strict=True)):
            partition = groups[logvar.domain]
            if not partition.all_single:
                group = partition.group_of(np.maximum(at, 0))
                live = partition.sizes[group] > 1
                for other, earlier in zip(logvars[:number], positions, strict=False):
                    live &= (other.domain is not logvar.domain) | (earlier != at)
                plates.append(np.where(live, group + groups.first_plate[logvar.domain], len(groups.sizes)))
                ranks.append(live * partition.rank_of(np.maximum(at, 0)))
        if not plates:
            return np.zeros((count, 0), np.int64), np.zeros((count, 0), np.int64)
        order = np.argsort(np.stack(plates, 1), axis=1, kind="stable")
        plate, rank = (np.take_along_axis(np.stack(columns, 1), order, 1) for columns in (plates, ranks))
        return np.where(plate < len(groups.sizes), plate, -1), rank

    def row_slots(self, rows: Rows) -> tuple[Ints, Ints]:
        """`slots`, for all of the rows' logvars."""
        return self.slots(list(rows.positions), list(rows.positions.values()), len(rows))

    def action_columns(self) -> Ints:
        """With a column for each value of each action's node: each declared node's first, and then their number."""
        return np.append(0, np.cumsum((self.nodes.sizes * (self.nodes.kinds == ACTION))[: self.declared]))

    def among(self, nodes: Ints) -> Iterator[tuple[Variable, Ints, list[Ints]]]:
        """For each variable among the nodes: their places in `nodes`, and their positions in each logvar's domain."""
        for variable, family in self.families.items():
            if len(own := np.flatnonzero(family.holds(nodes))):
                yield variable, own, [family.rows.positions[x][nodes[own] - family.first] for x in variable.logvars]

    def by_variable(self, chosen: Mask) -> Iterator[tuple[Variable, Ints]]:
        """Each variable that has a chosen node, with those nodes."""
        nodes = np.flatnonzero(chosen)
        bounds = pairwise(nodes.searchsorted(self._firsts).tolist())
        return ((each, nodes[a:b]) for each, (a, b) in zip(self._in_order, bounds, strict=True) if a < b)

    def variable_of(self, node: int) -> Variable:
        return self._in_order[int(self._firsts.searchsorted(node, "right")) - 1]

    def name(self, node: int) -> str:
        """One of the ground variables that a node stands for: `Sick(ann)`."""
        variable = self.variable_of(node)
        family = self.families[variable]
        row = node - family.first
        args = [x.domain.labels(family.rows.positions[x][row : row + 1])[0] for x in variable.logvars]
        return f"{variable.name}({', '.join(args)})" if args else variable.name

    def pinned(self, pins: Sequence[Pin]) -> tuple[Ints, Ints]:
        """For each node, the position of the value that `observe` or `fix` gives it and the first pin to; or -1."""
        values = np.full(self.declared, -1)
        sources = np.full(self.declared, -1)
        for number, pin in enumerate(pins):
            rows = self.grounder.rows(pin.logvars, pin.where, pin.span, [pin.target, pin.value])
            nodes = self.locate(pin.target, rows)
            variable = pin.target.variable
            wanted = variable.range.positions(self.grounder.evaluate(pin.value, rows))
            if (wanted < 0).any():
                name = self.name(int(nodes[wanted.argmin()]))
                raise ModelError.at(pin.span, f"the value for {name} is not in its range")
            first = row_ids([nodes], len(nodes))[1]
            fresh = first[values[nodes[first]] < 0]
            values[nodes[fresh]] = wanted[fresh]
            sources[nodes[fresh]] = number
            if (clash := values[nodes] != wanted).any():
                node = int(nodes[clash.argmax()])
                verb = "fixed" if variable.kind == "action" else "observed"
                old, new = variable.range.labels(np.array([values[node], wanted[clash.argmax()]]))
                other = pins[sources[node]].span
                message = f"{self.name(node)} is {verb} to be {new} here, but {old} on {other.place}"
                raise InfeasibleError.at(pin.span, message, "narrow one of the two with `where`", (other,))
        return values, sources


class Assignment(Struct, frozen=True, eq=False):
    """Values for PRVs or actions, one for all the groundings of a node: a plan, or a most probable world."""

    variables: Variables
    values: Ints  # [node]: a position in its range, or -1

    def on(self, finer: Variables) -> Ints:
        """The same values for the nodes of groups that are split further, or of a model with other variables."""
        own = self.variables
        if finer.grounder.groups is own.grounder.groups and list(finer.families) == list(own.families):
            return self.values
        found = [
            own.find(variable, [family.rows.positions[x] for x in variable.logvars], len(family.rows))
            if variable in own.families
            else np.full(len(family.rows), -1)
            for variable, family in finer.families.items()
        ]
        return np.append(self.values, -1)[joined(found)]
