"""The whole posterior: the product of its parts', and of the priors of the params that no evidence informs."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.priors import with_hyperparams
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Estimate, LogZ, combined
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.posteriors import ancestral_sampling, gauss_rules, verdicts
from pdecm.runtime.learning.posteriors.closed_forms import closed_form
from pdecm.runtime.learning.posteriors.parts import Part, PartPosterior, parts_of
from pdecm.runtime.learning.posteriors.posterior import BATCHES, DRAWS, EFFECTIVE_DRAWS, Convergence, Draws, Marginals
from pdecm.runtime.learning.posteriors.samples import random_stream, resampled
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import Solved

MOST_RULED = 2  # numbers in a Gauss rule
_DRAWN = Diagnostic("it has no closed form")


class JointPosterior:
    def __init__(
        self,
        lowering: Lowering,
        budget: Budget,
        solve: Callable[[Part], Solved[PartPosterior]],
        methods: Sequence[str],
    ) -> None:
        """The first of the `methods` is for no evidence."""
        self._lowering = lowering
        self._budget = budget
        self._methods = methods
        self._priors = {prior.name: prior for prior in lowering.model.priors}
        self._layout = Layout(lowering.model.parameters)
        self._solve = solve
        self._solved = cache(self._solved_now)
        self._warnings: dict[Part, tuple[Diagnostic, ...]] = {}
        self._draws = lru_cache(2)(self._draw)
        self.parts = parts_of(lowering, budget)

    @property
    def converged(self) -> bool:
        return (convergence := self.convergence()) is None or convergence.converged

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        parts = self.informing()
        for part in parts:
            self._solved(part)
        return tuple(each for part in parts for each in self._warnings[part])

    def informing(self, names: Collection[str] | None = None) -> list[Part]:
        """The parts on which these params' posterior depends."""
        wanted = with_hyperparams(self._lowering.model, self._priors if names is None else names)
        return [part for part in self.parts if wanted & part.mentioned and wanted.intersection(part.names)]

    def method(self, names: Collection[str] | None = None) -> str:
        used = [self._solved(part).method for part in self.informing(names)]
        return max(used, key=self._methods.index, default=self._methods[0])

    def convergence(self, names: Collection[str] | None = None) -> Convergence | None:
        return verdicts.worst([self._solved(part).answer.convergence for part in self.informing(names)])

    def estimate(self, names: Collection[str] | None = None) -> Estimate:
        if (convergence := self.convergence(names)) is None:
            return Estimate(DRAWS, True, f"{EFFECTIVE_DRAWS:,} draws of the uncertain params", cause=_DRAWN)
        solved = [self._solved(part) for part in self.informing(names)]
        cause = next(verdicts.cause(each) for each in solved if each.answer.convergence)
        return Estimate(self.method(names), convergence.converged, verdicts.report(convergence), cause=cause)

    def log_evidence(self) -> LogZ:
        found = [self._log_evidence(part) for part in self.parts]
        estimates = [each.estimate for each in found if each.estimate]
        return LogZ(math.fsum(each.value for each in found), combined(estimates) if estimates else None)

    def marginals(self, name: str) -> Marginals | None:
        part = self._part_with(name)
        return self._solved(part).answer.marginals(name) if part else closed_form(self._priors[name])

    def exact_means(self, names: Collection[str]) -> dict[str, Floats] | None:
        means = {}
        for name in names:
            if (marginals := self.marginals(name)) is None:
                return None
            means[name] = marginals.mean().reshape(self._layout.shapes[name])
        return means

    def rule(self, names: Collection[str], nodes: int) -> Draws | None:
        ordered = [name for name in self._priors if name in names]
        if not 0 < sum(math.prod(self._layout.shapes[name]) for name in ordered) <= MOST_RULED:
            return None
        owners = list(map(self._part_with, ordered))
        if owners[0] and len(set(owners)) == 1:
            rules = [self._solved(owners[0]).answer.rule(ordered, nodes)]
        else:
            rules = [self._own_rule(name, part, nodes) for name, part in zip(ordered, owners, strict=True)]
        if any(rule is None for rule in rules):
            return None
        points, weights = gauss_rules.product([rule for rule in rules if rule])
        return Draws(Layout([self._priors[name].param.parameter for name in ordered]).values(points), weights)

    def draws(self, count: int = EFFECTIVE_DRAWS) -> Draws:
        return self._draws(count)

    def _solved_now(self, part: Part) -> Solved[PartPosterior]:
        solved = self._solve(part)
        self._warnings[part] = tuple(verdicts.warnings(part, solved))
        self._budget.warn(self._warnings[part])
        return solved

    def _log_evidence(self, part: Part) -> LogZ:
        if not part.priors:
            return part.log_probability_at(self._layout.typical)
        return verdicts.log_evidence(self._solved(part))

    def _part_with(self, name: str) -> Part | None:
        return next((part for part in self.parts if name in part.mentioned and name in part.names), None)

    def _own_rule(self, name: str, part: Part | None, nodes: int) -> gauss_rules.Rule | None:
        if part:
            return self._solved(part).answer.rule([name], nodes)
        form = closed_form(self._priors[name])
        return form.rule(nodes) if form else None

    def _draw(self, count: int) -> Draws:
        """A product of weights would be worth fewer draws, so only the part that needs the most keeps its own."""
        answers = [self._solved(part).answer for part in self.informing()]
        answers.sort(key=lambda answer: -answer.draws_worth(count))
        length = BATCHES * math.ceil((answers[0].draws_worth(count) if answers else count) / BATCHES)
        self._lowering.grounder.require_memory(16 * length * self._layout.size, self._layout.parameters[0].span)
        rng = random_stream(self._budget, "draws")
        samples = [answer.draws(length, rng) for answer in answers]
        samples[1:] = [resampled(sample, length, rng) for sample in samples[1:]]
        known = {name: values for sample in samples for name, values in sample.values.items()}
        values = ancestral_sampling.drawn(self._priors.values(), known, length, rng, is_stratified=True)
        weights = samples[0].weights if samples else np.full(length, 1 / length)
        return Draws({name: values[name] for name in self._priors}, weights)
