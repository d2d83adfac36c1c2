"""`solve meu` for a model with `given`."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.output.blocks import Block, Line, in_words, number
from pdecm.output.labels import Wording, in_series
from pdecm.output.tables import Columns
from pdecm.output.views import plans, rulebook, rules
from pdecm.output.views.best_plan import BestPlan
from pdecm.output.views.resource_graph import resource_diagram
from pdecm.output.views.resources import Usage
from pdecm.runtime.decisions.reasons import Reasons, explain, worth_of_more
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.limid.policy_tables import Tables, plain_part, tables_of, unconditional_part
from pdecm.runtime.limid.solvers import Policy

if TYPE_CHECKING:
    from pdecm.runtime.limid.queues.prospect import Prospect


def best_policy(decision: Decision, may_offer_queue: bool) -> "BestPolicy":
    assert isinstance(decision, Policy)
    return BestPolicy(decision, may_offer_queue)


class BestPolicy(BestPlan):
    """`plan` has the actions that see nothing, and `policies` the others. What is `used` is the most in any world."""

    def __init__(self, policy: Policy, may_offer_queue: bool = False) -> None:
        super().__init__(policy)
        self._policy = policy
        self._plan = plain_part(policy)
        self._may_offer_queue = may_offer_queue

    @cached_property
    def _prospect(self) -> "Prospect | None":
        if not (self._may_offer_queue and self._plan.lowering.model.restricts):
            return None
        from pdecm.runtime.limid.queues.prospect import queue_prospect

        return queue_prospect(self._policy, *self._tables)

    @property
    def by_priority(self) -> dict[str, Any] | None:
        """What a queue would be worth, if the rules seldom use what they reserve and it is clearly more."""
        if (found := self._prospect) is None:
            return None
        clocks = [{"action": action.name, "over": over and over.name} for action, over in found.clocks.items()]
        return {"expected_utility": found.value, "stderr": found.stderr, "actions": clocks}

    @cached_property
    def _tables(self) -> tuple[Lowering, list[Tables]]:
        return tables_of(self._policy)

    @cached_property
    def _gains(self) -> Floats:
        """The tables of the actions with `given` are held as they are. Their stretches come last."""
        return super()._gains[: len(self._plan.nodes)]

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._plan, self._policy.slack)

    @cached_property
    def _reasons(self) -> Reasons:
        policy = self._policy
        _ = self._prospect  # first, since the reasons may take all the time that is left
        reasons = explain(self._policy)
        if policy.posed is None or policy.solution is None or not policy.is_optimal:
            return reasons
        problem = policy.posed.problem
        origins = policy.posed.origins
        worth = worth_of_more(policy, problem, policy.solution, origins)
        return replace(reasons, worth=worth, binds=reasons.binds | (worth > 0))

    @property
    def plan(self) -> list[dict[str, Any]]:
        """How many of each group take each value, of the ground actions that see nothing."""
        return plans.records(unconditional_part(self._policy))

    @property
    def policies(self) -> list[dict[str, Any]]:
        """For each action with `given` and each group: the rows of its table that can occur."""
        lowering, tables = self._tables
        return [record for each in tables for record in rules.records(lowering, each)]

    def essentials(self) -> dict[str, Any]:
        return super().essentials() | {"plan": self.plan}

    def fields(self) -> dict[str, Any]:
        offer = {"by_priority": self.by_priority} if self._prospect else {}
        return super().fields() | {"policies": self.policies} | offer

    def tables(self) -> dict[str, Columns]:
        lowering, tables = self._tables
        return super().tables() | {each.action.name: rules.columns_of(lowering, each) for each in tables}

    def plan_blocks(self, alternatives: plans.Alternatives | None = None) -> Iterator[Block]:
        if found := self._prospect:
            over = next(iter(found.clocks.values()))
            names = " and ".join(action.name for action in found.clocks)
            yield Line(f"On average the rules use only {found.share_used:.0%} of what they must reserve.", "warning")
            worth = (
                f"the expected utility would be {in_words(found.value, found.stderr)}: "
                f"{number(found.value - self.expected_utility)} more."
            )
            words = Wording(self._model, on_page=True)
            labels = in_series([f"“{words.name(action.name)}”" for action in found.clocks])
            anew = f", anew for each {words.name(over.name)}" if over else ""
            yield Line(
                f"With {names} `by priority{f' over {over.name}' if over else ''}`, {worth}",
                "warning",
                f"If {labels} went to the most urgent cases first{anew}, with nothing reserved, {worth}",
            )
        yield from super().plan_blocks(alternatives)
        lowering, tables = self._tables
        for each in tables:
            yield from rulebook.blocks(lowering, each)
        if len(self._usage.rows):
            on_page = "What is used below is the most that the rules could ever need."
            yield Line("What is used below is the most in any possible world.", "note", on_page)

    def _diagram(self) -> Block:
        return resource_diagram(self._plan.lowering)
