"""A task's model with its uncertain params replaced: by means of tables where that is exact, else by a shared cause."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering, check_ranges, with_draws
from pdecm.compiler.ir.entries import has_named
from pdecm.compiler.ir.model import Model, Prob, Query, Require, Sampling, Statement, Target, Task, Utility
from pdecm.compiler.ir.statements import rewritten, terms_of
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Measure,
    Slot,
    Term,
    Variable,
)
from pdecm.compiler.ir.walk import (
    atoms,
    has_measure,
    measures,
    params_in,
    slots,
    transformed,
    variables_in,
    varies_by_draw,
)
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.learning.autodiff.smoothness import is_smooth
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import EFFECTIVE_DRAWS
from pdecm.runtime.learning.predictive.averages import bodies, can_average, mean_over_draws, with_averages
from pdecm.runtime.learning.predictive.linearity import Linearity
from pdecm.runtime.learning.predictive.node_removal import with_chances_inlined
from pdecm.runtime.learning.predictive.rare_events import smallest_chance
from pdecm.runtime.learning.predictive.relevance import relevant_to
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries.solvers import answer_queries

_Valued = TypeVar("_Valued", Prob, Utility)

_CHECKED_CELLS = 2e6
_LEAST_WEIGHT = 1e-18  # of a rule's node that is kept


class Predictive:
    """`readers` are the statements whose values the task needs: utilities and `require`s, or its own."""

    def __init__(self, lowering: Lowering, readers: Sequence[Statement], task: Task | None = None) -> None:
        self._lowering = lowering = lowering.split_for(readers)
        self.task = task  # if there is one, it asks for the distribution of all that they read
        relevant = relevant_to(lowering, readers)
        model = replace(
            relevant.model,
            utilities=tuple(each for each in lowering.model.utilities if each in readers),
            requires=tuple(each for each in lowering.model.requires if each in readers),
            tasks=(task,) if task else (),
            priors=(),
        )
        if task is None:  # a plan needs only the mean of each utility
            model = with_chances_inlined(model, relevant.evidence)
            readers = (*model.utilities, *model.requires)
        self._model = model
        self._readers = readers
        self._linearity = linearity = Linearity(model)
        self.has_evidence = any(self._is_uncertain(term) for each in relevant.evidence for term in terms_of(each))
        self._check_parfactors()
        self._terms = [term for each in (*model.probs, *model.parfactors, *readers) for term in terms_of(each)]
        self.names = params_in(*self._terms)
        self._unjudged = {each.span for each in model.probs if has_named(each) and self._is_uncertain(each.value)}
        self._joint = linearity.ancestry.ancestors(self._jointly_read())

    @cached_property
    def is_smooth(self) -> bool:
        """Whether every figure is a smooth function of the params, as a Gauss rule needs."""
        distributed = (term for term, is_mean in self._aims() if not (is_mean or isinstance(self.task, Sampling)))
        return all(map(is_smooth, self._terms)) and not any(map(varies_by_draw, distributed))

    @cached_property
    def needs_only_means(self) -> bool:
        linear = [body for term in self._averaged_terms() for body in bodies(term)]
        return not self.is_mixed and all(isinstance(body, Slot) for body in linear)

    @cached_property
    def is_mixed(self) -> bool:
        """Whether the draws must be a shared cause."""
        if self.has_evidence or any(
            varies_by_draw(term) and not self._is_averaged(term, mean) for term, mean in self._aims()
        ):
            return True
        return any(varies_by_draw(prob.value) and not self._is_averaged_prob(prob) for prob in self._model.probs)

    @cached_property
    def cells(self) -> float:
        """Of its tables, for one draw."""
        lowering = self.at_one_draw
        graph = attempt(lambda: lowering.graph(lowering.utility_factors()))
        if isinstance(graph, Refusal):
            return float(lowering.variables.declared)
        return float(sum(len(each.nodes) * np.prod(each.table.shape[1:]) for each in graph.factors))

    @cached_property
    def smallest_chance(self) -> float:
        """That it speaks of, and that might rest on a few draws."""
        if self.is_smooth and not self.is_mixed:
            return 1.0
        return smallest_chance(self._lowering, list(filter(self.bears_on, self._readers)))

    @cached_property
    def limits(self) -> list[Require]:
        """Those that the params bear on."""
        return [each for each in self._model.requires if is_limit(each) and self.bears_on(each)]

    @property
    def most_shared(self) -> int:
        """Random draws, of a shared cause."""
        return max(limits.FEWEST_DRAWS, int(limits.SHARED_CELLS / max(self.cells, 1)))

    @property
    def most_checked(self) -> int:
        """On which a plan's limits are judged, a tenth at a time."""
        return max(limits.FEWEST_DRAWS, int(limits.DRAWN_CELLS / max(self.cells, 1)))

    @property
    def whole(self) -> Lowering:
        """With the priors and the records."""
        return self._lowering

    @property
    def slotted(self) -> Model:
        """What bears on the task, with the params still in it."""
        return self._model

    @cached_property
    def at_one_draw(self) -> Lowering:
        """Of `slotted`, for inference under each draw apart."""
        return self._lowering.with_model(self._model)

    def bears_on(self, statement: Statement) -> bool:
        return any(map(self._is_uncertain, terms_of(statement)))

    def plain(self) -> Lowering:
        """For a task that no param bears on."""
        return self._lowering.with_model(_without_draw(self._model))

    def over(self, draws: Batched, budget: Budget, is_tabulated: bool = True) -> Lowering:
        """A task that forms no tables can take all the draws."""
        if not self.names:
            return self.plain()
        self.check_values(draws)
        self._check_ranges(draws, budget)
        model = self._with_means(draws)
        is_whole = draws.is_random and not is_tabulated
        if not self.is_mixed:
            return self._lowering.with_model(_without_draw(model))
        return self._mixed(self._lowering.with_model(model), draws if is_whole else self.shared(draws), budget)

    def foreseen(self) -> Lowering:
        """With as many draws as a run may take, each at the typical values. Only its shapes mean anything."""
        typical = Batched({each.name: each.values[:1] for each in self._model.parameters}, np.ones(1), False)
        model = self._with_means(typical)
        if not (self.names and self.is_mixed):
            return self._lowering.with_model(_without_draw(model))
        count = min(self.most_shared, EFFECTIVE_DRAWS)
        return self._lowering.with_model(with_draws(model, {}, np.full(count, 1 / count)))

    def in_batch(self, lowering: Lowering, draws: Batched, batch: int, budget: Budget) -> Lowering:
        """One that `over` gave, or that was made from it, with one batch of its draws, or of more of them."""
        lowering = lowering.with_model(with_averages(lowering.model, lambda average: average.in_batch(batch)))
        return self._mixed(lowering, draws.take(draws.batches()[batch]), budget) if self.is_mixed else lowering

    def rebound(self, lowering: Lowering, draws: Batched, budget: Budget) -> Lowering:
        """Likewise, with other draws altogether."""
        lowering = lowering.with_model(with_averages(lowering.model, lambda average: average.over(draws)))
        return self._mixed(lowering, self.shared(draws), budget) if self.is_mixed else lowering

    def shared(self, draws: Batched) -> Batched:
        """Those that the shared cause picks among."""
        if draws.is_random:
            return draws.thinned(self.most_shared)
        return draws.take(np.flatnonzero(draws.weights > _LEAST_WEIGHT))

    def _is_uncertain(self, term: Term) -> bool:
        return any(slots(term)) or any(atom.variable in self._linearity.affected for atom in atoms(term))

    def _aims(self) -> Iterator[tuple[Term, bool]]:
        """What the task reads, each with whether only its mean counts."""
        for reader in self._readers:
            terms = [term for term in terms_of(reader) if any(atoms(term))]
            if isinstance(reader, Query):
                yield Apply("*", tuple(terms), reader.span), False
            elif self.task:  # as for a most probable world, or the risk of the total utility
                yield from ((Aggregate("max", term, reader.logvars, None, reader.span), False) for term in terms)
            else:
                yield from ((term, isinstance(reader, Utility)) for term in terms)
            for term in terms:
                yield from ((each.body, each.function == "expected") for each in measures(term))

    def _jointly_read(self) -> Iterator[Variable]:
        for term, is_mean in self._aims():
            if not self._is_averaged(term, is_mean):
                yield from (atom.variable for atom in atoms(term))
        yield from (each for each in self._model.variables if each.queue)

    def _is_averaged(self, term: Term, is_mean: bool) -> bool:
        return not self.has_evidence and self._linearity.is_linear(term, is_mean) and can_average(term)

    def _is_averaged_prob(self, prob: Prob) -> bool:
        return not self.has_evidence and prob.child.variable not in self._joint and can_average(prob.value)

    def _averaged_terms(self) -> list[Term]:
        means = [term for term, is_mean in self._aims() if is_mean and self._is_averaged(term, True)]
        return means + [prob.value for prob in self._model.probs if self._is_averaged_prob(prob)]

    def _with_means(self, draws: Batched) -> Model:
        """Each term is judged where it stands, since one that is averaged here may also stand where it must not be."""

        def in_measure(term: Term) -> Term:
            if isinstance(term, Measure) and term.function == "expected" and self._is_averaged(term.body, True):
                return replace(term, body=mean_over_draws(term.body, draws))
            return term

        def in_measures(term: Term) -> Term:
            return transformed(term, in_measure)

        def with_mean(statement: _Valued, is_averaged: bool) -> _Valued:
            if not is_averaged:
                return statement
            return replace(statement, value=mean_over_draws(in_measures(statement.value), draws))

        model = self._model
        probs = tuple(with_mean(each, self._is_averaged_prob(each)) for each in model.probs)
        utilities = (with_mean(each, not self.task and self._is_averaged(each.value, True)) for each in model.utilities)
        return rewritten(replace(model, probs=probs, utilities=tuple(utilities)), in_measures)

    def _mixed(self, lowering: Lowering, draws: Batched, budget: Budget) -> Lowering:
        """Evidence that is kept would weigh the draws again, so their chances are first divided by its weights."""
        weights = draws.weights
        if self.has_evidence:
            even = lowering.with_model(
                with_draws(lowering.model, draws.values, np.full(len(weights), 1 / len(weights)))
            )
            chances = chances_of_draws(even, budget)
            weights = np.divide(weights, chances, out=np.zeros(len(weights)), where=chances > 0)
        return lowering.with_model(with_draws(lowering.model, draws.values, weights / weights.sum()))

    def _check_parfactors(self) -> None:
        """Each draw's weights are scaled to sum to 1, once for all plans. So no plan may change that sum."""
        lowering = self._lowering
        families = lowering.variables.families
        actions = (each for each in self._model.variables if each.kind == "action")
        undecided = {each for each in actions if (lowering.known[families[each].nodes] < 0).any()}
        reach = {each: self._linearity.ancestry.ancestors(variables_in(each.value)) for each in self._model.parfactors}
        for parfactor in (each for each in reach if reach[each] & undecided):
            tied = set(reach[parfactor])
            for _ in reach:
                tied.update(*(own for own in reach.values() if own & tied - undecided))
            if self._model.draw in tied:
                message = f"both an action and an uncertain param bear on parfactor {parfactor.name}"
                raise LimitError.at(parfactor.span, message, "write the action's effect as a `prob`")

    def check_values(self, draws: Batched) -> None:
        """An average would hide a probability that is over 1 in some draws. The extreme ones are the likeliest to."""
        flat = [values.reshape(len(values), -1) for name, values in draws.values.items() if name in self.names]
        ends = np.unique(np.concatenate([pick(each, axis=0) for each in flat for pick in (np.argmin, np.argmax)]))
        few = draws.take(ends[: max(2, int(_CHECKED_CELLS / max(self.cells, 1)))])
        lowering = self._lowering.with_model(with_draws(self._model, few.values, few.weights))
        for prob in lowering.model.probs:
            if names := sorted(params_in(prob.value) & self.names):
                try:
                    attempt(lambda prob=prob: lowering.factors(prob))  # type: ignore[misc]
                except ModelError as error:
                    fault = error.diagnostics[0]
                    message = f"{fault.message}, for some values of {' and '.join(names)}"
                    hint = "give a prior that allows only values with a meaning here, such as `beta`, or use `sigmoid`"
                    raise ModelError(replace(fault, message=message, hint=hint)) from None

    def _check_ranges(self, draws: Batched, budget: Budget) -> None:
        """What a named distribution loses at the ends of its range is judged on average over the posterior."""
        if self._unjudged:
            lowering = self._mixed(self._lowering.with_model(self._model), self.shared(draws), budget)
            probs = [each for each in lowering.model.probs if each.span in self._unjudged]
            budget.warn(check_ranges(lowering, probs))
            self._unjudged.clear()


def is_limit(require: Require) -> bool:
    """On a chance, a mean or a tail."""
    return require.probability is not None or has_measure(require.condition)


def _without_draw(model: Model) -> Model:
    return replace(
        model,
        variables=tuple(each for each in model.variables if each is not model.draw),
        probs=tuple(each for each in model.probs if each.child.variable is not model.draw),
        parameters=(),
        draw=None,
    )


def chances_of_draws(lowering: Lowering, budget: Budget) -> Floats:
    """Given the evidence, which depends on no open action."""
    draw = lowering.model.draw
    assert draw is not None
    query = Query(draw.span, (), None, (Target(draw.name, Atom(draw, (), draw.span), draw.range),))
    found = answer_queries(lowering.with_first_values(), [query], budget)[0].distributions
    return np.bincount(found.values[:, 0].astype(np.int64), found.probabilities, draw.range.size).astype(np.float64)
