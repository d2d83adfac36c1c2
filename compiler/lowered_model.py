"""A model on given groups: the compiler's product, which nothing can change."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Final, Literal

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.frozen import Frozen
from pdecm.compiler.ir.graph import ACTION, CHANCE, Factor, Graph, Probe
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Model, Parfactor, Prob, Selection, Sites, Statement, Utility
from pdecm.compiler.ir.pieces import TermPiece
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Atom, Term, Variable
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.compiler.lifting.shattering import split_groups
from pdecm.compiler.lowering.factor_builder import FactorBuilder
from pdecm.compiler.lowering.node_table import NodeTable
from pdecm.compiler.lowering.plain_tables import PlainTable
from pdecm.compiler.lowering.tabulation import RowBatch
from pdecm.compiler.lowering.variables import Assignment, Variables
from pdecm.grammar.diagnostics import LimitError, Span


class Lowering(Frozen):
    """Each part is lowered when it is first asked for, so a statement that no task needs may be past the limits.

    `known[node]` is the position of the value that evidence, `fix` or the given assignments set, or -1.
    """

    def __init__(
        self, model: Model, groups: Groups, given: tuple[Assignment, ...] = (), *, host: Host, beside: int = 0
    ) -> None:
        self._builder: Final = FactorBuilder(model, groups, given, host, beside)
        self.model: Final = model
        self.groups: Final = groups
        self.given: Final = given
        self.host: Final = host
        self.grounder: Final = self._builder.grounder
        self.variables: Final = self._builder.variables
        self.known: Final = self._builder.known
        self.pinned_by: Final = self._builder.pinned_by
        self._freeze()
        weakref.finalize(self, self._builder.account.close).atexit = False

    @property
    def held_bytes(self) -> int:
        return self._builder.account.held_bytes

    def regrouped(self, groups: Groups) -> Lowering:
        """On groups that are split further."""
        return self if groups is self.groups else self.with_model(self.model, groups)

    def split_for(self, statements: Iterable[Statement]) -> Lowering:
        """On groups that they treat alike, and with no total cut off before the values that they read."""
        statements = tuple(statements)
        groups = split_groups(self.groups, statements, self.host)
        if readers := self._builder.wider_readers(statements):
            return self.with_model(replace(self.model, readers=(*self.model.readers, *readers)), groups)
        return self.regrouped(groups)

    def grounder_for(self, statements: Iterable[Statement]) -> Grounder:
        """That of `split_for`, without lowering the model again."""
        groups = split_groups(self.groups, statements, self.host)
        return Grounder(groups, MemoryAccount(self.host, groups))

    def variables_on(self, groups: Groups) -> Variables:
        """Those of `regrouped`, without lowering the model again."""
        account = MemoryAccount(self.host, groups)
        return Variables(self.model, Grounder(groups, account), NodeTable(groups, account))

    def under(self, assignment: Assignment) -> Lowering:
        """With more values known. The assignment's groups must be these, or these split further."""
        return self.with_model(self.model, assignment.variables.grounder.groups, (*self.given, assignment))

    @property
    def open_actions(self) -> Mask:
        """For each declared node, whether it is an action that has no value yet."""
        return np.asarray((self.variables.nodes.kinds[: self.variables.declared] == ACTION) & (self.known < 0))

    def with_first_values(self) -> Lowering:
        """Under the plan in which each open action takes its first value, for a question that no action bears on."""
        is_open = self.open_actions
        return self.under(Assignment(self.variables, np.where(is_open, 0, -1))) if is_open.any() else self

    def with_model(
        self, model: Model, groups: Groups | None = None, given: tuple[Assignment, ...] | None = None
    ) -> Lowering:
        """Of another model over the same domains; by default on the same groups, and with the same assignments."""
        groups = self.groups if groups is None else groups
        given = self.given if given is None else given
        return Lowering(model, groups, given, host=self.host, beside=self._builder.account.lasting_bytes)

    def with_few_trials(self) -> Lowering:
        """With whole tables for all noisy gates but the vast ones, since a maximum cannot pass a sum over trials."""
        if self.model.factoring == "freely":
            with suppress(LimitError):
                self.graph()  # which adds the trials
        has_trials = (self.variables.nodes.kinds[self.variables.declared :] == CHANCE).any()
        return self.with_model(replace(self.model, factoring="sparingly")) if has_trials else self

    def with_amounts(self, model: Model, restrictions: Restrictions) -> Lowering:
        """Of a model that differs only in what its resources hold, as `restrictions` says. Nothing is lowered again."""
        other = object.__new__(Lowering)
        vars(other).update(vars(self), model=model, restrictions=restrictions)
        return other

    def rows(self, statement: Statement, *terms: Term) -> Rows:
        """The statement's groundings in which all that these terms mention exists."""
        return self._builder.rows(statement, *terms)

    def named(self, selection: Selection | Sites) -> Ints:
        """The node of each of its rows."""
        return self.variables.locate(selection.target, self.rows(selection, selection.target))

    def spread(self, piece: TermPiece, rows: Rows) -> tuple[Rows, Ints]:
        """The groundings of a piece of a term that has these rows, and the row that each belongs to."""
        return self._builder.spread(piece, rows)

    def repeats(self, counts: Floats, nodes: Ints, ranks: Ints) -> Floats | None:
        """How often each row's groundings repeat the same nodes, as a logvar that they lack varies. None for once."""
        return self._builder.tabulator.repeats(counts, nodes, ranks)

    def factors(self, statement: Prob | Parfactor | Utility) -> tuple[Factor, ...]:
        return self._builder.factors(statement)

    @property
    def plain_tables(self) -> Mapping[Prob | Parfactor, PlainTable]:
        """Of the statements that need no grounding."""
        return self._builder.plain_tables

    @property
    def plain_factors(self) -> Mapping[Prob | Parfactor, Factor]:
        """Of those, the ones that were lowered together, and had no fault."""
        return self._builder.plain_factors

    def utility_factors(self, utilities: Iterable[Utility] | None = None) -> list[Factor]:
        """Of these utilities, or else of all the model's."""
        chosen = self.model.utilities if utilities is None else utilities
        return [factor for utility in chosen for factor in self.factors(utility)]

    def summands(self, term: Term, rows: Rows, span: Span) -> Iterator[Factor]:
        """Utility factors that add up to the term's sum over these groundings."""
        return self._builder.summands(term, rows, span)

    def tabulated(
        self, terms: Sequence[Term], rows: Rows, span: Span, child: Atom | None = None
    ) -> Iterator[tuple[RowBatch, Sequence[Term]]]:
        """The rows in batches of one shape, not yet evaluated. Each comes with the terms as its scope knows them."""
        return self._builder.tabulated(terms, rows, span, child)

    def probes(self, terms: Sequence[Term], rows: Rows, span: Span) -> Iterator[Probe]:
        return self._builder.probes(terms, rows, span)

    def marginals(self, variable: Variable, nodes: Ints, kind: Literal["probe", "potential"] = "probe") -> Factor:
        """A factor of weight one on each of these nodes of a variable."""
        return self._builder.marginals(variable, nodes, kind)

    def graph(self, extra: Iterable[Factor] = ()) -> Graph:
        """The weights and the definitions of aggregates, followed by the extra factors, in their order."""
        return self._builder.graph(extra)

    @cached_property
    def restrictions(self) -> Restrictions:
        from pdecm.compiler.constraints.restrictions import lower_restrictions  # only a decision pays for it

        return lower_restrictions(self._builder)
