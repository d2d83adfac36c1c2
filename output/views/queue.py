"""`solve meu` for a model with a queue."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.common.arrays import joined
from pdecm.compiler.ir.restrictions import Block as Limits
from pdecm.output.blocks import Block, Line, PageOnly, in_words, number, to_its_error
from pdecm.output.estimates import ERROR_GLOSS, not_converged
from pdecm.output.labels import Wording, worded_line
from pdecm.output.result import Result
from pdecm.output.tables import Columns, unused
from pdecm.output.views import plans, priorities, rulebook, rules
from pdecm.output.views.best_plan import UTILITY_GLOSS, share_in_words, utility_blocks
from pdecm.output.views.resource_graph import resource_diagram
from pdecm.output.views.resources import Usage
from pdecm.output.views.standings import MARGIN_GLOSS
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.limid.policy_tables import Tables
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.solvers import QueuePlan

if TYPE_CHECKING:
    from pdecm.output.views.work_list import WorkList


class BestQueue(Result):
    """`priorities` has the scores of the actions that queue, and `plan` and `policies` the other actions.

    `status` is `approximate` if `expected_utility` is simulated. No policy of any form exceeds `bound`. What is `used`
    of the `resources` is a mean.
    """

    task = "meu"
    title = "Best plan"

    def __init__(self, plan: QueuePlan) -> None:
        self.found = plan
        self._queued = queued = plan.queued
        self._queues = Queues(queued.lowering)
        self.method = plan.method
        self.interrupted = plan.budget.interrupted
        self.expected_utility: float = queued.value
        self.stderr: float | None = queued.stderr
        self.bound: float | None = plan.bound
        self.status = "approximate" if queued.stderr is not None else "optimal" if plan.is_optimal else "feasible"

    @property
    def plan(self) -> list[dict[str, Any]]:
        """How many of each group take each value, of the actions that neither queue nor see anything."""
        return plans.records(self._plain)

    @property
    def policies(self) -> list[dict[str, Any]]:
        """For each group, the table of an action that has `given` and does not queue."""
        return [record for each in self._tables for record in rules.records(self._queued.lowering, each)]

    @property
    def priorities(self) -> list[dict[str, Any]] | None:
        """For each action that queues and each group, its scored candidates. None if they are too many to list."""
        return priorities.records(self._queues, self._queued)

    @property
    def work_list(self) -> list[dict[str, Any]] | None:
        """Whom the first open stage serves, in turn. None until all that it sees is known."""
        return self.first_stage.records()

    @property
    def resources(self) -> list[dict[str, Any]]:
        """The mean that is used of each, what is available, and about what one more unit is worth."""
        usage = self._usage
        prices = [None] * len(usage.rows) if self._queued.prices is None else self._queued.prices[usage.rows].tolist()
        return [record | {"marginal_worth": price} for record, price in zip(usage.records(), prices, strict=True)]

    @property
    def utilities(self) -> dict[str, float]:
        """What each `utility` comes to under the plan."""
        return self._queued.by_utility

    @cached_property
    def first_stage(self) -> "WorkList":
        from pdecm.output.views.work_list import WorkList

        return WorkList(self._queued, self._queues)

    def essentials(self) -> dict[str, Any]:
        error = {} if self.stderr is None else {"stderr": self.stderr, "converged": self._queued.converged}
        figures = {"expected_utility": self.expected_utility, "bound": self.bound, **error}
        return figures | {"plan": self.plan, "resources": self.resources, "utilities": self._queued.by_utility}

    def fields(self) -> dict[str, Any]:
        nothing = self._queued.doing_nothing
        return self.essentials() | {
            **({"stalled": True} if self.found.has_stalled else {}),
            "policies": self.policies,
            "priorities": self.priorities,
            "work_list": self.work_list,
            "doing_nothing": nothing,
            "gain": None if nothing is None else self.expected_utility - nothing,
        }

    def parts(self) -> dict[str, float]:
        return self._queued.by_utility if len(self._queued.by_utility) > 1 else {}

    def plain_plan(self) -> Plan:
        return self._plain

    def summary(self) -> dict[str, float | str]:
        error = {} if self.stderr is None else {"standard error": self.stderr}
        bound = {} if self.bound is None else {"bound": self.bound}
        return {"EU": self.expected_utility, **error, **bound, **plans.summary(self._plain), **self._usage.summary()}

    def tables(self) -> dict[str, Columns]:
        queued = self._queued
        lowering = queued.lowering
        scores = {
            action.name: priorities.columns_of(lowering, action, priorities.table_of(queued, action))
            for action in self._queues.families
            if action.queue
        }
        others = {each.action.name: rules.columns_of(lowering, each) for each in self._tables}
        found = scores | plans.tables(self._plain) | others
        return found | {unused(name, found): columns for name, columns in self.first_stage.tables().items()}

    def blocks(self) -> Iterator[Block]:
        queued = self._queued
        yield from self._verdict()
        if queued.prices is not None and (binds := queued.prices > 0)[self._usage.rows].any():
            yield from self._usage.binding_lines(binds, ~binds)
        yield UTILITY_GLOSS
        yield from [ERROR_GLOSS] if self.stderr else []
        yield from plans.blocks(self._plain)
        for each in self._tables:
            yield from rulebook.blocks(queued.lowering, each)
        yield from self.first_stage.blocks()
        yield PageOnly(lambda: priorities.page_blocks(self._queues, queued))
        yield from self._use_blocks()
        yield from utility_blocks(queued.lowering.model, queued.by_utility, self.stderr)
        if len(self._usage.restrictions.limits):
            yield resource_diagram(queued.lowering)

    def _verdict(self) -> Iterator[Line]:
        queued = self._queued
        value = self.expected_utility
        if self.status == "optimal":
            yield Line(f"Expected utility {number(value)}, proved optimal.", "answer")
        else:
            yield Line(f"Expected utility {in_words(value, self.stderr)}; {self._gap()}.", "answer")
        if not queued.converged:
            yield Line(not_converged("the draws of what is unknown did not settle."), "warning")
        if self.interrupted or not self.found.seconds_left:
            yield Line("Interrupted." if self.interrupted else "Stopped at the time limit.", "warning")
        if (nothing := queued.doing_nothing) is not None and value > nothing:
            about = "" if self.stderr is None else "about "
            idle = in_words(nothing, queued.idle_stderr)
            gain = to_its_error(value - nothing, self.stderr) if self.stderr else number(value - nothing)
            yield Line(f"That is {about}{gain} more than doing nothing ({idle}).")
        elif nothing is not None and self.status != "optimal" and self._queues.first_stage():
            yield Line("The search found nothing better than doing nothing, but a better plan may exist.", "warning")
        if self.stderr is not None:
            from pdecm.runtime.limid.queues.goals import is_estimated

            margin = any(map(is_estimated, queued.lowering.model.requires))
            met = " Each `require` on a chance or a mean holds by three standard errors." if margin else ""
            met = met if self.found.is_simulated else ""
            how = f"The value is {self._how_estimated()}"
            on_page = Wording(queued.lowering.model, on_page=True).message(f"{how}.{met}")
            yield Line(f"{how}, and ± is its standard error.{met}", "note", on_page)

    def _how_estimated(self) -> str:
        averaging = self.found.averaging
        if not averaging:
            return "simulated"
        return f"{'simulated on' if self.found.is_simulated else 'averaged over'} {averaging.report}"

    def _gap(self) -> str:
        if self.bound is None:
            return "there is no bound on how much better a policy could be"
        gap = self.bound - self.expected_utility
        if self.stderr is not None and gap <= self.stderr:
            return "no policy is better by more than that error"
        share = share_in_words(gap, self.expected_utility)
        return f"no policy is better by more than {number(float(f'{gap:.3g}'))}{share}"

    def _use_blocks(self) -> Iterator[Block]:
        queued = self._queued
        usage = self._usage
        if len(usage.rows):
            on_page = "What is used below is an average. The queue never uses more than is available."
            yield Line("What is used below is a mean. No episode uses more than is available.", "note", on_page)
            prices = queued.prices
            yield from usage.blocks(lambda rows: {} if prices is None else {"marginal worth": prices[rows]})
            yield from [] if prices is None else [MARGIN_GLOSS]
        for block in usage.restrictions.blocks:
            if block.kind == "at most" and len(block.groundings):
                yield worded_line(queued.lowering.model, partial(self._mean_use, block))

    def _mean_use(self, block: Limits, words: Wording) -> Line:
        used, limit = (float(each[block.rows].mean()) for each in (self._queued.used, self._usage.restrictions.limits))
        return Line(f"{words.limit(block)}: {number(used)} of {number(limit)} are used on average.")

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._plain, self._queues.restrictions.limits - self._queued.used)

    @cached_property
    def _others(self) -> list[Tables]:
        queues = self._queues
        found = []
        for action, table in queues.tables_of(self._queued).items():
            family = queues.families[action]
            known = queues.lowering.known[family.nodes, None]
            values = np.where(queues.open_rows(action, family.nodes), np.where(known < 0, table, known), -1)
            exists = queues.seen_by(action, family.nodes) >= 0
            found.append(Tables(action, family.rows, exists, values, None))
        return found

    @property
    def _tables(self) -> list[Tables]:
        return [each for each in self._others if each.action.given]

    @cached_property
    def _plain(self) -> Plan:
        own = [each for each in self._others if not each.action.given]
        nodes = joined(self._queues.families[each.action].nodes for each in own)
        counts = joined(each.rows.counts.astype(np.int64) for each in own)
        return Plan(self._queued.lowering, nodes, joined(each.values for each in own), counts)
