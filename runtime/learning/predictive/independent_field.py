"""A plan's model in which the PRVs of a large field are independent, each with its chances given the evidence.

By the linearity of expectation, a sum of terms that each read one of them has the same mean there as in the field. The
chances under each draw of the params are then just one more uncertain param, and no draw needs its Z.
"""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property, partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, joined
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.ancestry import Ancestry
from pdecm.compiler.ir.model import Model, Pin, Prob, Sampling, Statement
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.priors import with_hyperparams
from pdecm.compiler.ir.statements import rewritten, terms_of
from pdecm.compiler.ir.terms import Atom, Cases, Const, Parameter, Slot, TableTerm, Term, Variable
from pdecm.compiler.ir.walk import atoms, measures, params_in, shape, transformed, variables_in
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.learning.likelihood.relevance import with_evidence
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.parts import components
from pdecm.runtime.learning.predictive.averages import mean_over_draws
from pdecm.runtime.learning.predictive.linearity import Linearity
from pdecm.runtime.learning.predictive.readers import for_plans
from pdecm.runtime.learning.predictive.task_model import Predictive

_PIN = "or pin the field's params with -D"


class IndependentField:
    """The *field* is all that parfactors, evidence and the sites of a `survey` rest on.

    `whole` has the priors, and any records that the lowering is without.
    """

    def __init__(self, lowering: Lowering, whole: Model, survey: Sampling | None = None) -> None:
        self.lowering = lowering
        self._whole = whole
        self._model = model = lowering.model
        self._ancestry = Ancestry(model, through_given=True)
        known = {each for each, own in lowering.variables.families.items() if (lowering.known[own.nodes] >= 0).any()}
        seen = (each.target.variable for each in (survey.sites if survey else ()))
        weighed = self._ancestry.ancestors({*seen, *known, *_variables(*model.parfactors)})
        self._field = {each for each in weighed if each.kind == "prv" and each is not model.draw}
        self._weights = (*model.parfactors, *(each for each in model.probs if each.child.variable in self._field))
        self._probs = tuple(each for each in model.probs if each.child.variable not in self._field)
        read = Ancestry(replace(model, probs=self._probs)).ancestors(_variables(*model.utilities))
        self._read = [each for each in model.variables if each in read & self._field]
        self._effects = [each for each in self._probs if each.child.variable in read]

    @cached_property
    def targets(self) -> Ints:
        """The unknown nodes whose chances a plan needs."""
        families = self.lowering.variables.families
        nodes = joined(np.arange(len(self.lowering.known))[families[each].nodes] for each in self._read)
        return nodes[self.lowering.known[nodes] < 0]

    @property
    def has_neighbours(self) -> bool:
        """Whether some statement ties groundings of one PRV together, so that the model is no mixture."""
        for statement in self._weights:
            read = {shape(atom, {}): atom.variable for term in terms_of(statement) for atom in atoms(term)}
            if len(read) > len(set(read.values())):
                return True
        return False

    @cached_property
    def obstacle(self) -> Diagnostic | None:
        """What the chances of single PRVs cannot settle."""
        model = self._model
        families = self.lowering.variables.families
        is_open = self.lowering.open_actions
        undecided = {each for each in model.variables if is_open[families[each].nodes].any()}
        reached = self._ancestry.descendants(self._field)
        for each in self._weights:
            if _variables(each) & undecided:
                hint = f"let the action bear on a later PRV that no parfactor reads and no visit shows, {_PIN}"
                return Diagnostic("an action bears on the field here", each.span, hint)
        for action in (each for each in model.variables if each.given and each in reached):
            return Diagnostic("this action sees the field", action.span, f"drop its `given`, {_PIN}")
        for limit in (*model.requires, *model.restricts):
            if self._ancestry.ancestors(_variables(limit)) & {*self._field, model.draw}:
                hint = f"limit the actions themselves, put a price on the risk in a `utility`, {_PIN}"
                return Diagnostic("this limit reads the field or an uncertain param", limit.span, hint)
        for part in components((each, _variables(each) & self._field) for each in self._weights):
            linearity = self._linearity(_variables(*part) & self._field)
            for utility in model.utilities:
                is_measured = variables_in(*measures(utility.value)) & reached
                if is_measured or not _is_additive(_without_slots(utility.value), linearity):
                    hint = f"write it as a sum of terms that each read one of them, {_PIN}"
                    return Diagnostic("this utility reads several PRVs of the field together", utility.span, hint)
        return None

    def over(self, draws: Batched, chances: Floats, seen: Iterable[Pin] = ()) -> tuple[Predictive, Batched]:
        """The model to plan on, and its draws. The lowering is ground, and `chances` is [draw, target, value].

        `seen` observes more PRVs. Those of the field are left to their chances.
        """
        model = self._model
        assert model.draw is not None
        picked = Atom(model.draw, (), model.draw.span)
        probs = []
        parameters: list[Parameter] = []
        for variable in self._read:
            child = Atom(variable, variable.logvars, variable.span)
            own = self._parameters(variable, chances)
            slots = tuple(Slot(each, picked, variable.logvars, variable.span) for each in own)
            listed = TableTerm((child,), (variable.range,), np.arange(len(slots)), slots, variable.span)
            value: Term = slots[1] if variable.range.kind == "truth" else listed
            value = value if self._is_tied else mean_over_draws(value, draws)
            probs.append(Prob(variable.span, variable.logvars, None, child, value))
            parameters += own if self._is_tied else ()
        model = replace(
            model,
            probs=(*self._probs, *probs),
            parfactors=(),
            pins=tuple(each for each in (*model.pins, *seen) if each.target.variable not in self._field),
            parameters=(*model.parameters, *parameters),
        )
        values = draws.values | {each.name: each.values for each in parameters}
        return for_plans(self.lowering.with_model(model, given=())), replace(draws, values=values)

    @cached_property
    def _is_tied(self) -> bool:
        """Whether a param that the utilities need may go together with the field's chances."""

        def ties(*statements: Statement) -> set[Hashable]:
            names = params_in(*(term for each in statements for term in terms_of(each)))
            return {*with_hyperparams(self._whole, names)}

        needed = ties(*self._model.utilities, *self._effects)
        weights = {*self._weights, *self._whole.parfactors, *with_evidence(self._whole).probs}
        prvs = {each for each in self._whole.variables if each.kind == "prv" and each is not self._whole.draw}
        parts = components((each, ties(each) | _variables(each) & prvs) for each in weights)
        return any(needed & ties(*part) and _variables(*part) & set(self._read) for part in parts)

    def _parameters(self, variable: Variable, chances: Floats) -> list[Parameter]:
        """One for each of its values."""
        domains = tuple(logvar.domain for logvar in variable.logvars)
        sizes = tuple(domain.size for domain in domains)
        cells = np.indices(sizes).reshape(len(sizes), math.prod(sizes))
        nodes = self.lowering.variables.find(variable, list(cells), cells.shape[1])
        known = np.append(self.lowering.known, 0)[nodes]  # any value will do where it does not exist
        own = np.tile(np.eye(variable.range.size)[known], (len(chances), 1, 1))
        if len(unknown := nodes[known < 0]):
            own[:, known < 0] = chances[:, np.searchsorted(self.targets, unknown), : variable.range.size]
        own /= own.sum(axis=2, keepdims=True)
        return [
            Parameter(f"P({variable.name} = {label})", domains, own[..., at].reshape(-1, *sizes), variable.span)
            for at, label in enumerate(variable.range.labels())
        ]

    def _linearity(self, tied: set[Variable]) -> Linearity:
        """Its sources are the groundings of these variables, and of no others."""
        model = rewritten(replace(self._model, probs=self._probs), _without_slots)
        assert model.draw is not None
        span = model.draw.span
        source = Slot(model.parameters[0], Atom(model.draw, (), span), (), span)
        own = (Prob(span, each.logvars, None, Atom(each, each.logvars, span), source) for each in tied)
        return Linearity(replace(model, probs=(*model.probs, *own)))


class FieldChances(Struct, frozen=True, eq=False):
    field: IndependentField
    draws: Batched
    chances: Floats  # [draw, target, value]
    converged: bool
    report: str  # of the draws


def _variables(*statements: Statement) -> set[Variable]:
    return variables_in(*(term for each in statements for term in terms_of(each)))


_without_slots = partial(transformed, change=lambda part: Const(1.0) if isinstance(part, Slot) else part)


def _is_additive(term: Term, linearity: Linearity) -> bool:
    """An `if` on other variables may have a sum in each branch."""

    def is_single(piece: Term) -> bool:
        if isinstance(piece, Cases) and not variables_in(*piece.conditions) & linearity.affected:
            return all(_is_additive(branch, linearity) for branch in piece.branches)
        return linearity.is_linear(piece, is_mean=False)

    return all(is_single(piece.term) for piece in pieces(term))
