"""One sampling task, laid out on its model. It knows no criterion and no method."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from pdecm.common.arrays import Ints, Mask
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.budgets import stop_if_interrupted
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.layers import Layers
from pdecm.runtime.surveys.layout import Layout, lay_out, singled_out

T = TypeVar("T")


class Survey:
    """In `lowering` each site has a node of its own. In `origin`, exchangeable sites are still in their groups."""

    def __init__(
        self, lowering: Lowering, task: Sampling, layout: Layout | None = None, origin: Lowering | None = None
    ) -> None:
        self.origin = origin or lowering.split_for(task.statements)
        self.lowering = singled_out(self.origin, task) if layout is None else lowering
        self.task = task
        self.layout = layout or lay_out(self.lowering, task)
        self.rules = self.layout.rules
        self.layers: Layers | None = None  # once some method has tabulated them
        self._made: dict[str, Any] = {}
        self._shared: dict[str, Any] = {}

    @cached_property
    def field(self) -> Field:
        targets = self.layout.reconstructed
        unknown = targets[self.lowering.known[targets] < 0]
        return Field(self.lowering.graph(), self.layout.sites, unknown, len(targets) - len(unknown))

    @property
    def learns(self) -> bool:
        """Whether its model still has priors, and stands at their typical values: see `uncertain_fields`."""
        return bool(self.lowering.model.priors)

    @property
    def has_exchangeable(self) -> bool:
        """Whether the model treats some of its sites or targets alike."""
        return self.origin.groups is not self.lowering.groups

    @cached_property
    def ground(self) -> Survey:
        """The same survey, site for site, with no populations left in groups."""
        if self.field.graph.is_ground:
            return self
        return Survey(self.lowering.regrouped(self.lowering.groups.shatter(span=self.task.span)), self.task)

    def given(self, nodes: Ints, values: Ints) -> Survey:
        """The same rules, with these nodes observed. Those that were sites are so no longer."""
        known = np.full(self.lowering.variables.declared, -1)
        known[nodes] = values
        lowering = self.lowering.under(Assignment(self.lowering.variables, known))
        return Survey(lowering, self.task, self.layout, self.origin).among(known[self.layout.sites] < 0)

    def after(self, sites: Ints, outcomes: Ints) -> Survey:
        """The same rules, once these sites have shown these outcomes."""
        return self.given(self.layout.sites[sites], outcomes)

    def among(self, chosen: Mask, **changes: object) -> Survey:
        """With only these sites, and with changes to the rules."""
        rules = self.rules.among(chosen, **changes)
        layout = Layout(self.layout.sites[chosen], self.layout.reconstructed, rules)
        return Survey(self.lowering, self.task, layout, self.origin)

    def once(self, make: Callable[[Survey], T]) -> T:
        """`make(self)`, kept under the function's name for whoever needs it next."""
        if make.__qualname__ not in self._made:
            self._made[make.__qualname__] = make(self)
        return cast(T, self._made[make.__qualname__])

    def shared(self, prepare: Callable[[Survey], T]) -> T | Refusal:
        """A preparation that several solvers need, made for the first of them, or why they must all decline."""
        if (name := prepare.__qualname__) not in self._shared:
            found = attempt(lambda: prepare(self))
            stop_if_interrupted(budget_in_force())
            self._shared[name] = Refusal(found.cause, is_past_limit=False) if isinstance(found, Refusal) else found
        return cast("T | Refusal", self._shared[name])
