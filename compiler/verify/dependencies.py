"""Which nodes depend on which, through `prob`s and `given`s."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pdecm.common.arrays import NO_INTS, Ints, distinct, expand, joined, matches
from pdecm.compiler.ir.model import Parfactor
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Atom, Term, Variable
from pdecm.compiler.ir.walk import atoms, free_logvars, is_static
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.existence import mentions
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.lowering.variables import Variables


def mentioned_nodes(variables: Variables, term: Term, rows: Rows, but: Atom | None = None) -> tuple[Ints, Ints]:
    """Pairs of a row and a node of a PRV or action that it mentions, inside aggregates too."""
    found = [(NO_INTS, NO_INTS)]
    for mention, live in mentions(term, variables.grounder.scope(rows)) if len(rows) else ():
        at = np.flatnonzero(np.broadcast_to(live, len(rows)))
        if isinstance(mention, Atom) and mention != but:
            variables.grounder.require_memory(
                len(rows) * (memory.FIND_BYTES + len(found) * memory.INPUT_BYTES), mention.span
            )
            found.append((at, variables.locate(mention, rows)[at]))
        elif isinstance(mention, Aggregate) and not is_static(mention):
            aggregate, live_rows = variables.grounder.anchored(mention, rows.take(at))
            inner = variables.grounder.instances(aggregate, live_rows)
            term_rows, nodes = mentioned_nodes(variables, aggregate.body, inner.terms)
            order, start, lengths = matches(inner.of_term[term_rows], inner.of_row, inner.of_row)
            variables.grounder.check_count(int(lengths.sum()), mention.span)
            row, offset = expand(lengths)
            found.append((at[row], nodes[order[start[row] + offset]]))
    return np.concatenate([pair[0] for pair in found]), np.concatenate([pair[1] for pair in found])


class Dependencies:
    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering

    def edges(self, given: bool = True) -> tuple[Ints, Ints]:
        """Pairs of a parent and a child."""
        found = [(NO_INTS, NO_INTS), *self._edges_of_probs, *(self._given_edges() if given else ())]
        return np.concatenate([pair[0] for pair in found]), np.concatenate([pair[1] for pair in found])

    def seen(self) -> Ints:
        """The nodes that actions are `given`."""
        return joined(seen for seen, _ in self._given_edges())

    def in_parfactors(self) -> Ints:
        """The nodes that they mention."""
        return joined(map(self.in_parfactor, self.lowering.model.parfactors))

    def in_parfactor(self, parfactor: Parfactor) -> Ints:
        lowering = self.lowering
        if table := lowering.plain_tables.get(parfactor):
            return np.array(table.nodes, np.int64)
        return mentioned_nodes(lowering.variables, parfactor.value, lowering.rows(parfactor, parfactor.value))[1]

    def cycle(self) -> list[int]:
        """The nodes of one cycle, in order; empty if there is none."""
        model = self.lowering.model
        variables = self.lowering.variables
        plain = self.lowering.plain_tables
        others = [prob for prob in model.probs if prob not in plain]
        named = {(a.variable, p.child.variable) for p in others for a in atoms(p.value) if a != p.child}
        single = {node: variable for variable, node in variables.single_nodes.items()}
        named |= {(single[node], p.child.variable) for p in model.probs if p in plain for node in plain[p].nodes[:-1]}
        named |= {(atom.variable, variable) for variable in model.variables for atom in variable.given}
        if not (suspects := _on_cycles(named)):
            return []
        # Dependencies nearly always run one way along a domain, as in time. Only those that stand still can then loop.
        owner = np.full(variables.declared, -1)
        times: dict[object, Ints] = {}  # by domain
        for number, variable in enumerate(model.variables):
            family = variables.families[variable]
            owner[family.nodes] = number if variable in suspects else -1
            for logvar, at in family.rows.positions.items() if variable in suspects else ():
                times.setdefault(logvar.domain, np.zeros(variables.declared, np.int64))[family.nodes] += at
        parents, children = self.edges()
        inside = (owner[parents] >= 0) & (owner[children] >= 0)
        for time in times.values():
            steps = time[children] - time[parents]
            if (steps[inside] >= 0).all() or (steps[inside] <= 0).all():
                inside &= steps == 0
        parents = parents[inside]
        children = children[inside]
        codes = distinct(owner[parents] * len(model.variables) + owner[children]).tolist()
        pairs = (divmod(code, len(model.variables)) for code in codes)
        if not _on_cycles({(model.variables[a], model.variables[b]) for a, b in pairs}):
            return []
        return _find_cycle(variables.declared, parents, children)

    @cached_property
    def _edges_of_probs(self) -> list[tuple[Ints, Ints]]:
        return list(self._prob_edges())

    def _prob_edges(self) -> Iterator[tuple[Ints, Ints]]:
        variables = self.lowering.variables
        for prob in self.lowering.model.probs:
            if table := self.lowering.plain_tables.get(prob):
                yield np.array(table.nodes[:-1], np.int64), np.full(len(table.nodes) - 1, table.nodes[-1])
                continue
            rows = self.lowering.rows(prob, prob.child, prob.value)
            at, parents = mentioned_nodes(variables, prob.value, rows, but=prob.child)
            yield parents, variables.locate(prob.child, rows)[at]

    def _given_edges(self) -> Iterator[tuple[Ints, Ints]]:
        variables = self.lowering.variables
        grounder = self.lowering.grounder
        for variable, family in variables.families.items():
            for atom in variable.given:
                others = [logvar for logvar in free_logvars(atom) if logvar not in variable.logvars]
                rows, origin = grounder.extend(family.rows, others, None, variable.span, [atom])
                yield variables.locate(atom, rows), family.first + origin


def _on_cycles(edges: set[tuple[Variable, Variable]]) -> set[Variable]:
    """The variables that are left once those without a parent are removed, again and again.

    Kahn (1962), "Topological sorting of large networks".
    """
    waiting: dict[Variable, int] = {}
    children: dict[Variable, list[Variable]] = {}
    for parent, child in edges:
        waiting[child] = waiting.get(child, 0) + 1
        children.setdefault(parent, []).append(child)
    free = [variable for variable in children if variable not in waiting]
    while free:
        for child in children.get(free.pop(), ()):
            waiting[child] -= 1
            if not waiting[child]:
                free.append(child)
    return {variable for variable, count in waiting.items() if count}


def _find_cycle(count: int, parents: Ints, children: Ints) -> list[int]:
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(parents), bool), (parents, children)), shape=(count, count))
    component = csgraph.connected_components(graph, connection="strong")[1]
    inside = component[parents] == component[children]
    if not inside.any():
        return []
    successor = np.full(count, -1)
    successor[parents[inside]] = children[inside]
    visited: dict[int, int] = {}
    node = int(parents[inside].min())
    while node not in visited:
        visited[node], node = len(visited), int(successor[node])
    return list(visited)[visited[node] :]
