"""`solve meu` for a model with `given`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.output.blocks import Block, Line
from pdecm.output.tables import Columns
from pdecm.output.views import plans, rules
from pdecm.output.views.best_plan import BestPlan
from pdecm.output.views.resources import Usage, resource_diagram
from pdecm.runtime.decisions.reasons import Reasons, explain, worth_of_more
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.limid.policy_tables import Tables, plain_part, tables_of, unconditional_part
from pdecm.runtime.limid.solvers import Policy


def best_policy(decision: Decision) -> "BestPolicy":
    assert isinstance(decision, Policy)
    return BestPolicy(decision)


class BestPolicy(BestPlan):
    """`plan` has the actions that see nothing, and `policies` the others. What is `used` is the most in any world."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy)
        self._policy = policy
        self._plan = plain_part(policy)

    @cached_property
    def _tables(self) -> tuple[Lowering, list[Tables]]:
        return tables_of(self._policy)

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._plan, self._policy.slack)

    @cached_property
    def _reasons(self) -> Reasons:
        policy = self._policy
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
        return super().fields() | {"policies": self.policies}

    def tables(self) -> dict[str, Columns]:
        lowering, tables = self._tables
        return super().tables() | {each.action.name: rules.columns_of(lowering, each) for each in tables}

    def plan_blocks(self, alternatives: Sequence[plans.Alternative | None] = ()) -> Iterator[Block]:
        yield from super().plan_blocks(alternatives)
        lowering, tables = self._tables
        for each in tables:
            yield from rules.blocks(lowering, each)
        if len(self._usage.rows):
            yield Line("What is used below is the most in any possible world.", "note")

    def _diagram(self) -> Block:
        return resource_diagram(self._plan.lowering)
