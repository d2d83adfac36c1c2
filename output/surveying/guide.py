"""One sampling task of a model, in the model's own words."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Ints, distinct
from pdecm.common.spelling import nearest
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Model, Query, Sampling
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import ModelError, UsageError
from pdecm.output.context import Context
from pdecm.output.surveying.sheets import columns_of
from pdecm.output.tables import Columns
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.layout import names, observed_sites
from pdecm.runtime.surveys.revisiting import observing, unobserved
from pdecm.runtime.surveys.solvers import survey_for
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.advice import Adviser


def find_task(model: Model, name: str | None) -> Sampling:
    tasks = {task.name: task for task in model.tasks if isinstance(task, Sampling)}
    if not tasks:
        raise ModelError.at(None, "the model has no sampling task", "add one: `sampling survey { sites ... }`")
    if name is None and len(tasks) > 1:
        raise UsageError.at(None, "the model has several sampling tasks", f"choose {' or '.join(tasks)} with --task")
    if name is not None and name not in tasks:
        hint = f"did you mean {near}?" if (near := nearest(name, list(tasks))) else f"it has {', '.join(tasks)}"
        raise UsageError.at(None, f"the model has no sampling task named {name}", hint)
    return tasks[name] if name else next(iter(tasks.values()))


def surveyed_models(context: Context, task: Sampling) -> Iterator[tuple[Lowering, Estimate | None]]:
    """The model itself, or else ever finer mixtures over its uncertain params."""
    if not context.model.priors:
        return iter([(context.lowering, None)])
    from pdecm.runtime.learning.predictive.surveys import mixtures

    return mixtures(context.lowering, task, context.posterior, context.budget)


class Guide:
    """Sites are numbered as the survey has them."""

    def __init__(
        self, context: Context, task: Sampling, survey: Survey | None = None, mixture: Estimate | None = None
    ) -> None:
        """`mixture` says how the model's shared cause stands for its uncertain params, unless that is proved right."""
        self.task = task
        self.stated = context.lowering  # with its priors, and all that the survey has no need of
        self.unaware: Guide | None = self  # one whose params have learned nothing from the visits, if there is one
        self.mixture = mixture
        self.criterion = criterion_of(task)
        self.budget = context.budget
        if survey is None:
            lowering, fresh = next(surveyed_models(context, task))
            self.mixture = fresh or mixture
            survey = survey_for(lowering, task, context.budget)
        self.survey = survey
        self.readings = context.model.readings  # and then that of a sheet
        self.variables = self.survey.lowering.variables
        self.sampled = list(dict.fromkeys(sites.target.variable for sites in task.sites))

    @property
    def queries(self) -> list[Query]:
        """In the model's order."""
        return [task for task in self.stated.model.tasks if isinstance(task, Query)]

    def resumed(self) -> "Guide":
        """The same, but deaf to a Ctrl-C that ended some earlier call."""
        if not self.budget.interrupted:
            return self
        return Guide(Context(self.stated, self.budget.options), self.task, self.survey, self.mixture)

    def labels(self, sites: Sequence[int] | Ints) -> list[str]:
        return names(self.variables, self.survey.layout.sites[np.asarray(sites, np.int64)])

    def sites_of(self, nodes: Ints) -> Ints:
        """-1 for a node that is no site, and for -1."""
        numbers = np.full(self.variables.declared + 1, -1)
        numbers[self.survey.layout.sites] = np.arange(self.survey.rules.count)
        return numbers[nodes]

    @cached_property
    def observed_sites(self) -> Ints:
        """The nodes that would be sites, but that the model observes."""
        return observed_sites(self.survey.lowering, self.task)

    def sites_like(self, other: "Guide", nodes: Ints) -> Ints:
        """Its site for each of another guide's nodes, or -1."""
        return self.sites_of(self._nodes_like(other, nodes))

    def planner(self, nodes: Ints, outcomes: Ints) -> tuple["Guide", Ints]:
        """The guide to follow after these reports, and its site for each. A negative outcome is no visit."""
        is_visit = outcomes >= 0
        planner = self._counting(nodes[is_visit])
        if planner._is_outgrown(planner.sites_like(self, nodes[is_visit]), outcomes[is_visit]):
            taught = observing(self.stated, self.variables, nodes[is_visit], outcomes[is_visit])
            guide = Guide(Context(taught, self.budget.options, budget=self.budget), self.task)
            unaware, planner = planner.unaware, guide._counting(guide._nodes_like(self, nodes[is_visit]))
            planner.stated = self.stated
            planner.unaware = unaware
        return planner, planner.sites_like(self, nodes)

    def _nodes_like(self, other: "Guide", nodes: Ints) -> Ints:
        if other is self:
            return nodes
        found = np.full(len(nodes), -1)
        for variable, own, positions in other.variables.among(nodes):
            found[own] = self.variables.find(variable, positions, len(own))
        return found

    def _counting(self, visited: Ints) -> "Guide":
        """One in which these nodes are sites, even if the model observes them."""
        if not len(again := distinct(visited[np.isin(visited, self.observed_sites)])):
            return self
        context = Context(unobserved(self.survey.lowering, again), self.budget.options)
        guide = Guide(context, self.task, mixture=self.mixture)
        guide.stated = self.stated
        guide.unaware = None if self.mixture else guide
        return guide

    def _is_outgrown(self, sites: Ints, outcomes: Ints) -> bool:
        """Whether these visits fit too few of the values that stand for its uncertain params."""
        if not (self.mixture and self.unaware and (sites >= 0).any()):
            return False
        from pdecm.runtime.learning.predictive.surveys import is_outgrown

        visited = self.survey.after(sites[sites >= 0], outcomes[sites >= 0])
        return is_outgrown(visited.lowering, self.mixture, self.budget)

    def variable(self, site: int) -> Variable:
        return self.variables.variable_of(int(self.survey.layout.sites[site]))

    def rows(self, sites: Sequence[int]) -> Columns:
        """The sites as rows of a sheet: the user's own ids, and an empty cell for each PRV."""
        columns = {name: [""] * len(sites) for name in columns_of(self.sampled)}
        for variable, own, positions in self.variables.among(self.survey.layout.sites[list(sites)]):
            for logvar, at in zip(variable.logvars, positions, strict=True):
                for row, label in zip(own.tolist(), logvar.domain.labels(at), strict=True):
                    columns[logvar.name][row] = label
        return dict(columns)

    @cached_property
    def adviser(self) -> "Adviser":
        from pdecm.runtime.surveys.advice import Adviser

        return Adviser(self.survey, self.budget)
