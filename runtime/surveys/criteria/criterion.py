"""What the solvers, the policies and the views ask of a criterion."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Prepared, Refusal
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.layers import Layers
from pdecm.runtime.surveys.layout import check_actions_fixed
from pdecm.runtime.surveys.refusals import unsuited
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs import Score
    from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
    from pdecm.runtime.surveys.exchangeable.valuers import Valuer
    from pdecm.runtime.surveys.field import Field
    from pdecm.runtime.surveys.prizes import Prizes
    from pdecm.runtime.surveys.uncertain_fields import UncertainField

Payoffs = tuple[Floats, Callable[[Floats], Ints]]


class Criterion(ABC):
    """The final utility of a survey. It holds only its task, so it is cheap to make and to send to a worker.

    `solve` serves exact policies. `value`, `gains` and `score` serve the policies of a survey too large for
    those, and `conclude` says what to report at the end. The other methods have defaults; some open quicker ways.
    """

    measure: ClassVar[str]  # what a survey's value is, in the words of a result
    ends_in_plan: ClassVar[bool] = False  # and not in a map
    is_probability: ClassVar[bool] = False  # then it may be too small to hold: `solve` and valuers give its logarithm
    needs_joint_tables: ClassVar[bool] = False  # to list every history; if not, any valuer can do that
    opening_share: ClassVar[float] = 0.4  # of the visits, which are spread evenly while the params are still unknown
    gains_by_covering: ClassVar[bool] = False  # whether visits add up badly where they tell of the same targets
    other_softnesses: ClassVar[tuple[float, ...]] = ()  # of a look-ahead on belief propagation, for `best` to try

    def __init__(self, task: Sampling) -> None:
        self.task = task

    @abstractmethod
    def solve(self, lowering: Lowering) -> float:
        """The exact utility of ending with what this model observes."""

    @abstractmethod
    def value(self, belief: PropagatedBelief) -> Floats:
        """[state, kind]: the utility of ending here, for each kind of softness."""

    @abstractmethod
    def gains(self, belief: PropagatedBelief) -> Floats:
        """[state, site, kind]: how much visiting an unvisited site is expected to add to `value`."""

    @abstractmethod
    def score(self, belief: PropagatedBelief, worlds: Ints, owners: Ints) -> Score:
        """What ending in state `owners[world]` truly earns in each world [world, node]."""

    @abstractmethod
    def conclude(self, survey: Survey, sites: Ints, outcomes: Ints, budget: Budget, effort: float = 1.0) -> Conclusion:
        """What to report after these visits. `effort` scales the work of any Markov chains."""

    def hedged_gains(self, belief: PropagatedBelief) -> Floats:
        """In the place of `gains`, where the belief's params are only the centre of uncertain ones."""
        return self.gains(belief)

    def check_model(self, lowering: Lowering) -> None:
        """What it asks of the model's actions, without laying out any site."""
        check_actions_fixed(lowering, self.task)

    def check(self, survey: Survey) -> None:
        """The same, where the sites are laid out."""
        self.check_model(survey.lowering)

    def describe(self, targets: int) -> str:
        """The measure, for a survey that reconstructs so many PRVs."""
        return self.measure

    def prizes(self, survey: Survey) -> Prizes | None:
        """What the visits themselves collect, where the utility is the sum of that and no conclusion is judged."""
        return None

    def digest(self, survey: Survey) -> str:
        """Whatever the utility depends on beside the field, to tell learned policies apart."""
        return self.task.criterion

    def mixture(self, survey: Survey) -> Valuer:
        """The valuer of all states at once. Declines unless the model is a mixture whose individuals it keeps apart."""
        raise unsuited(f"criterion {self.task.criterion} does not value a mixture")

    def joint_tables(self, survey: Survey, share: float) -> Prepared[Layers] | Refusal:
        """Every state's utility from the joint table of the sites, within this share of the limits."""
        return Refusal.unsuited(f"criterion {self.task.criterion} is not read off joint tables")

    def check_propagates(self, survey: Survey) -> None:
        """Declines, without loading any kernel, if belief propagation cannot serve this survey."""
        return

    def propagated_field(self, survey: Survey) -> Field:
        """The nodes that belief propagation runs on."""
        return survey.ground.field.pruned()

    def propagated(self, survey: Survey) -> PropagatedBelief:
        """The belief that `value`, `gains` and `score` are given."""
        from pdecm.runtime.surveys.beliefs.probes import GUESSES
        from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

        return PropagatedBelief(self.propagated_field(survey), self, GUESSES)

    def uncertain_field(self, survey: Survey, budget: Budget) -> UncertainField:
        """Of a survey that `learns`. The first to ask gives it its budget."""
        from pdecm.runtime.surveys.uncertain_fields import UncertainField

        def made(survey: Survey) -> UncertainField:
            return UncertainField(survey, budget)

        return survey.once(made)

    def payoffs(self, belief: PropagatedBelief, truths: Ints) -> Payoffs:
        """For the second opinion before a survey stops, from the targets' values [world, target] in some worlds.

        What each option earns [world, choice, option], and how options are chosen from the means of that.
        """
        width = belief.field.graph.nodes.sizes[belief.field.targets].max(initial=1)
        return (truths[..., None] == np.arange(width)).astype(np.float32), lambda means: means.argmax(axis=2)
