"""What depends on what in a ground model. An aggregate is a vertex, so a total that all read costs little."""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Ints, joined
from pdecm.compiler.interface import Lowering, mentions
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Atom, Term
from pdecm.compiler.ir.walk import is_static


class Wiring:
    """The first vertices are the nodes of the PRVs and actions."""

    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering
        self.count = lowering.variables.declared
        self._edges: list[tuple[Ints, Ints]] = []

    def copy(self) -> Wiring:
        other = Wiring(self._lowering)
        other.count = self.count
        other._edges = list(self._edges)
        return other

    def edges(self) -> tuple[Ints, Ints]:
        """From causes to effects."""
        return joined(causes for causes, _ in self._edges), joined(effects for _, effects in self._edges)

    def new(self, count: int) -> Ints:
        self.count += count
        return np.arange(self.count - count, self.count)

    def join(self, causes: Ints | int, effects: Ints | int) -> None:
        """A cause of -1 does not exist."""
        tails, heads = np.broadcast_arrays(causes, effects)
        self._edges.append((tails[tails >= 0], heads[tails >= 0]))

    def read(self, term: Term, rows: Rows, readers: Ints, but: Atom | None = None) -> None:
        """Each row's reader depends on all that the term mentions there."""
        grounder = self._lowering.grounder
        for mention, live in mentions(term, grounder.scope(rows)) if len(rows) else ():
            at = np.flatnonzero(np.broadcast_to(live, len(rows)))
            if isinstance(mention, Atom) and mention != but:
                self.join(self._lowering.variables.locate(mention, rows)[at], readers[at])
            elif isinstance(mention, Aggregate) and not is_static(mention):
                aggregate, outer = grounder.anchored(mention, rows.take(at))
                inner = grounder.instances(aggregate, outer)
                instances = self.new(len(inner.rows))
                self.read(aggregate.body, inner.terms, instances[inner.of_term])
                self.join(instances[inner.of_row], readers[at])
