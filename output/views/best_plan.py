"""The best plan, and the reasons for it."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from msgspec import to_builtins

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.model import Model, Require
from pdecm.compiler.ir.restrictions import Block as Limits
from pdecm.output.blocks import Bars, Block, Gloss, Line, Table, error_text, number, to_its_error
from pdecm.output.digits import apart, to_error
from pdecm.output.estimates import ERROR_GLOSS, estimate_fields, estimate_lines
from pdecm.output.labels import NOTATION, Wording, worded_line, worded_table
from pdecm.output.result import Result
from pdecm.output.tables import Columns
from pdecm.output.views import plans, standings
from pdecm.output.views.resource_graph import resource_diagram
from pdecm.output.views.resources import Usage
from pdecm.output.views.stretches import parts
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.reasons import LISTED, Reasons, by_utility, explain, is_settled
from pdecm.runtime.decisions.solvers import Decision

UTILITY_GLOSS = Gloss(
    "The expected utility is what a plan is worth on average: the gains less the costs of each outcome, "
    "weighted by its chance."
)
_GLOSSES = {
    "one more adds": Gloss(
        "“One more adds” is how much the expected utility would rise with one more unit of a resource, "
        "once the plan is made anew."
    ),
    "loosening by one adds": Gloss(
        "A binding limit is one that the plan runs up against. “Loosening by one adds” is how much the expected "
        "utility would rise if it were eased by one unit."
    ),
    "marginal worth": standings.MARGIN_GLOSS,
}
_FEW_LIMITS = 6
_LEAST_PERCENT = 1e-3  # a smaller share is written as a power of ten
_TIE = 1e-14  # of an expected utility: less is its rounding error
_WIDE_GAP = 1e-3


class BestPlan(Result):
    """`status` is `optimal` if no feasible plan has a higher `expected_utility`; otherwise none exceeds `bound`.

    It is `approximate` if the expected utility is itself an estimate. A search that has `stalled` ended for want of
    headway, before its time was spent.
    """

    task = "meu"
    title = "Best plan"

    def __init__(self, decision: Decision) -> None:
        self.decision = decision
        self._plan = decision.plan
        self._model = decision.plan.lowering.model
        self.method = decision.method
        self.interrupted = decision.interrupted
        self.stalled = decision.has_stalled
        self._estimate = decision.estimate
        self.stderr = self._estimate.stderr if self._estimate else None
        self.status = "approximate" if self._estimate else "optimal" if decision.is_optimal else "feasible"
        self.expected_utility: float = decision.expected_utility
        self.bound: float | None = decision.bound

    def work_out(self) -> None:
        _ = self._reasons, self.utilities

    @cached_property
    def _reasons(self) -> Reasons:
        return explain(self.decision)

    @cached_property
    def _gains(self) -> Floats:
        from pdecm.runtime.decisions.gains import gains_over_idle

        return gains_over_idle(self.decision)

    @cached_property
    def utilities(self) -> dict[str, float]:
        """What each `utility` comes to under the plan."""
        return by_utility(self.decision)

    def parts(self) -> dict[str, float]:
        return self.utilities if len(self.utilities) > 1 else {}

    @cached_property
    def _usage(self) -> Usage:
        return Usage(self._plan)

    @property
    def plan(self) -> list[dict[str, Any]]:
        """How many of each group take each value, and the best other value for one of them."""
        return list(to_builtins(plans.records(self._plan, self._alternatives())))

    @property
    def resources(self) -> list[dict[str, Any]]:
        """What is used and available of each, and what one more unit is worth."""
        return [record | why for record, why in zip(self._usage.records(), self._why(self._usage.rows), strict=True)]

    @property
    def measured_limits(self) -> list[dict[str, Any]]:
        """For each limit on `expected` or `cvar`: its `slack`, and what one more unit is worth at the margin."""
        return standings.records(self._reasons.standings)

    def essentials(self) -> dict[str, Any]:
        plan = plans.records(self._plan)
        resources = self._usage.records()
        figures = {"expected_utility": self.expected_utility, "bound": self.bound}
        return figures | {"plan": plan, "resources": resources, "utilities": self.utilities}

    def fields(self) -> dict[str, Any]:
        reasons = self._reasons
        binding = self._binding_limits()[:LISTED]
        names = self._usage.restrictions.names(binding)
        limits = [{"name": name} | why for name, why in zip(names, self._why(binding), strict=True)]
        unpriced = {"binds": True, "one_more_adds": None, "marginal_worth": None}
        limits += [{"name": name} | unpriced for name in map(NOTATION.require, reasons.binding_requires)]
        measured = self.measured_limits
        limits += [
            {"name": each["name"]} | {key: each.get(key) for key in unpriced} for each in measured if each["binds"]
        ]
        return {
            "expected_utility": self.expected_utility,
            "bound": self.bound,
            **estimate_fields(self._estimate),
            **({"stalled": True} if self.stalled else {}),
            "plan": self.plan,
            "resources": self.resources,
            "binding_limits": limits,
            **({"measured_limits": measured} if measured else {}),
            "utilities": self.utilities,
            "doing_nothing": reasons.doing_nothing,
            "gain": None if reasons.doing_nothing is None else self.expected_utility - reasons.doing_nothing,
        }

    def plain_plan(self) -> Plan:
        return self._plan

    def summary(self) -> dict[str, float | str]:
        return {"EU": self.expected_utility, **plans.summary(self._plan), **self._usage.summary()}

    def tables(self) -> dict[str, Columns]:
        return plans.tables(self._plan, lambda: self._gains)

    def blocks(self) -> Iterator[Block]:
        reasons = self._reasons
        yield from verdict(self.decision, reasons.doing_nothing)
        if reasons.doing_nothing is not None:
            yield self._beside_nothing(reasons.doing_nothing)
        yield from self._usage.binding_lines(reasons.binds, (reasons.worth == 0) & ~(reasons.prices > 0))
        yield UTILITY_GLOSS
        yield from [ERROR_GLOSS] if self.stderr else []
        yield from self.plan_blocks(self._alternatives)
        yield from self._usage.blocks(self._worth)
        yield from map(_GLOSSES.__getitem__, self._worth(self._usage.rows))
        yield from self._limit_blocks()
        yield from standings.blocks(reasons.standings, self._model)
        yield from utility_blocks(self._model, self.utilities, self.stderr)
        if len(self._usage.restrictions.limits):
            yield self._diagram()

    def _beside_nothing(self, nothing: float) -> Line:
        gain = self.expected_utility - nothing
        about = "about " if self._estimate else ""
        if abs(gain) > _TIE * abs(self.expected_utility):
            side = "more" if gain > 0 else "less"
            if self.stderr:
                difference, idle = (to_its_error(each, self.stderr) for each in (abs(gain), nothing))
            else:
                difference, idle = number(abs(gain)), apart([nothing, self.expected_utility])[0].text
            return Line(f"That is {about}{difference} {side} than doing nothing ({idle}).")
        if self._estimate and self.decision.is_optimal:
            return Line("Doing nothing is as good, on these estimates.")
        if self.status != "optimal" or self.bound is None:
            return Line("The search found nothing better than doing nothing, but a better plan may exist.", "warning")
        if is_settled(0, self.bound - nothing, self.decision.evaluator.problem, nothing):
            return Line("Doing nothing is as good.")
        return Line(f"No plan is better than doing nothing by more than {number(self.bound - nothing)}.")

    def plan_blocks(self, alternatives: plans.Alternatives | None = None) -> Iterator[Block]:
        return plans.blocks(self._plan, alternatives, lambda: self._gains)

    def _diagram(self) -> Block:
        return resource_diagram(self._plan.lowering, self._plan)

    def _binding_limits(self) -> Ints:
        rows = self._usage.restrictions.of_kind("at most", "at least", "require")
        return rows[self._reasons.binds[rows]]

    def _limit_blocks(self) -> Iterator[Block]:
        """The limits that bind. A statement with many gets one line."""
        restrictions = self._usage.restrictions
        rows = self._binding_limits()
        crowded = []
        for block in restrictions.blocks:
            own = (rows >= block.first) & (rows < block.rows.stop)
            if own.sum() > _FEW_LIMITS:
                crowded.append(worded_line(self._model, partial(_binding_for_many, block, int(own.sum()))))
                rows = rows[~own]
        by_worth = sorted(zip(np.nan_to_num(self._reasons.worth[rows]), restrictions.names(rows), rows, strict=True))
        rows = np.sort(np.fromiter({name: row for _, name, row in by_worth}.values(), np.int64))  # `==` has two rows
        worth = self._worth(rows, "loosening by one adds")

        def table(words: Wording) -> Table:
            return Table("", {"binding limit": words.limits(restrictions, rows), **worth})

        if len(rows):
            yield worded_table(self._model, table)
            yield from map(_GLOSSES.__getitem__, worth)
        yield from crowded
        measured = [each.limit.require for each in self._reasons.standings if each.binds.any()]
        for statement in *self._reasons.binding_requires, *measured:
            yield worded_line(self._model, partial(_binding, statement))

    def _worth(self, rows: Ints, title: str = "one more adds") -> Columns:
        worth = self._reasons.worth[rows]
        prices = self._reasons.prices[rows]
        columns: Columns = {} if np.isnan(worth).all() else {title: worth}
        if np.any((prices > 0) & ~(np.abs(prices - worth) <= 1e-4 * prices)):
            columns["marginal worth"] = prices
        return columns

    def _why(self, rows: Ints) -> list[dict[str, Any]]:
        reasons = self._reasons
        columns = ([x if x == x else None for x in each[rows].tolist()] for each in (reasons.worth, reasons.prices))
        return [
            {"binds": binds, "one_more_adds": worth, "marginal_worth": price}
            for binds, worth, price in zip(reasons.binds[rows].tolist(), *columns, strict=True)
        ]

    def _alternatives(self, words: Wording = NOTATION) -> list[plans.Alternative | None]:
        if (found := self._reasons.runners_up) is None:
            return []
        rows = np.flatnonzero(np.bincount(found.blocked_by + 1)[1:])
        names = dict(zip(rows.tolist(), words.limits(self._usage.restrictions, rows), strict=True))
        if words.on_page:  # the name of a limit may be a whole sentence
            names |= {row: f"“{names[row]}”" for row in np.setdiff1d(rows, self._usage.rows).tolist()}
        alternatives: list[plans.Alternative | None] = []
        for part in parts(self._plan):
            values, losses, bars = (each[part.stretches] for each in (found.values, found.losses, found.blocked_by))
            labels = part.action.range.labels(values.clip(min=0))
            for value, label, loss, bar in zip(values, labels, losses.tolist(), bars.tolist(), strict=True):
                alternatives.append(
                    plans.Alternative(part.action.name, label, loss, names.get(bar)) if value >= 0 else None
                )
        return alternatives


def utility_blocks(model: Model, parts: dict[str, float], stderr: float | None = None) -> Iterator[Block]:
    """What each `utility` comes to, if there are several."""

    def table(words: Wording) -> Table:
        names = [words.name(name, "utility") for name in parts]
        titles = ("source", "expected utility") if words.on_page else ("utility", "expected")
        return Table("", dict(zip(titles, (names, to_error(parts.values(), stderr)), strict=True)))

    if len(parts) > 1:
        yield worded_table(model, table)
        names = [Wording(model, on_page=True).name(name, "utility") for name in parts]
        yield Bars("Expected utility by source", names, to_error(parts.values(), stderr))


def _binding(statement: Require, words: Wording) -> Line:
    name = words.require(statement)
    is_worded = words.on_page or statement.span in words.labels.statements
    return Line(f"This limit binds: {name}." if is_worded else f"{name} binds.")


def _binding_for_many(block: Limits, count: int, words: Wording) -> Line:
    name, cases = words.limit(block), f"{count:,} of {len(block.groundings):,}"
    is_worded = words.on_page or block.statement.span in words.labels.statements
    return Line(f"This limit binds in {cases} cases: {name}." if is_worded else f"{name} binds for {cases}.")


def verdict(decision: Decision, doing_nothing: float | None = None) -> Iterator[Line]:
    value = apart([decision.expected_utility, doing_nothing or 0.0])[0].text
    if estimate := decision.estimate:
        if stderr := estimate.stderr:
            value = f"{to_its_error(decision.expected_utility, stderr)} ± {error_text(stderr)}"
        rank = "the best on these estimates" if decision.is_optimal else f"not proved optimal: {gap_in_words(decision)}"
        yield Line(f"Expected utility about {value}, {rank}.", "answer")
        yield from estimate_lines(estimate, decision.plan.lowering.model)
        if decision.interrupted:
            yield Line("Interrupted.", "warning")
        return
    if decision.is_optimal:
        yield Line(f"Expected utility {value}, proved optimal.", "answer")
        return
    yield Line(f"Expected utility {value}, not proved optimal: {gap_in_words(decision)}.", "answer")
    if decision.interrupted or not decision.seconds_left:
        yield Line("Interrupted." if decision.interrupted else "Stopped at the time limit.", "warning")
    elif decision.has_stalled:
        bound = decision.bound
        gain = "" if bound is None else f" More time could gain {number(bound - decision.expected_utility)} at most."
        stalled = f"Stopped because the search had stalled.{gain}"
        yield Line(f"{stalled} To search on, give --time-limit.", "warning", stalled)
    elif decision.bound is None:
        found = "This is the best that a search found"
        yield Line(f"{found}; `pdecm explain` says why no method proved it.", "warning", f"{found}.")
    elif _is_gap_wide(decision, decision.bound):
        stopped = "Stopped because no method was left to narrow the gap"
        yield Line(f"{stopped}; `pdecm explain` lists them.", "warning", f"{stopped}.")


def _is_gap_wide(decision: Decision, bound: float) -> bool:
    """Wider than --gap asks for, and than any method leaves by choice."""
    value = decision.expected_utility
    return bound - value > max(decision.budget.gap(), _WIDE_GAP) * max(abs(value), abs(bound))


def gap_in_words(decision: Decision) -> str:
    value = decision.expected_utility
    bound = decision.bound
    if bound is None:
        return "there is no bound on how much better a plan could be"
    return f"no plan is better by more than {number(bound - value)}{share_in_words(bound - value, value)}"


def share_in_words(gap: float, value: float) -> str:
    share = gap / abs(value) if value else None
    return "" if share is None else f" ({share:.1e} of it)" if share < _LEAST_PERCENT else f" ({share:,.1%} of it)"
