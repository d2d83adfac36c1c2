"""`sampling`: what a survey is worth, and where it starts."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pdecm.common.arrays import NO_INTS
from pdecm.compiler.ir.model import Sampling
from pdecm.compiler.ir.slots import ways
from pdecm.grammar.source import printable
from pdecm.output.blocks import (
    Block,
    Curves,
    Drawing,
    Folded,
    Line,
    PageOnly,
    Table,
    error_text,
    number,
    to_its_error,
)
from pdecm.output.context import Context
from pdecm.output.digits import to_error
from pdecm.output.estimates import ERROR_GLOSS
from pdecm.output.labels import Wording, in_series
from pdecm.output.result import Result
from pdecm.output.surveying.batches import batch_table
from pdecm.output.surveying.finds import worded
from pdecm.output.surveying.guide import Guide, surveyed_models
from pdecm.output.surveying.itineraries import site_names, stop_tables
from pdecm.output.surveying.maps import method_lines, mixture_fields, mixture_lines, site_maps
from pdecm.output.surveying.policies import POLICY_GLOSS, policy_name
from pdecm.output.surveying.trees import FEW_LEAVES, Ending, outline, page_blocks
from pdecm.output.surveying.trips import trip_fields, trip_lines
from pdecm.output.tables import Columns
from pdecm.runtime.surveys.appraisals import appraise, proved_value
from pdecm.runtime.surveys.backward_induction import VisitInduction
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.performance import Appraisal

if TYPE_CHECKING:
    from pdecm.output.surveying.tallies import TallyRule
    from pdecm.runtime.surveys.exchangeable.count_induction import CountInduction

_SAME = 1e-10
_TINY_LOG = -20  # of a probability, below which its logarithm says more
_SHOWN_LEAVES = 8
_MOST_NAMED = 4  # sites, in a sentence of a page
_SHOWN_ROUNDS = 4  # beyond which the tree of a policy over counts says less than its rule


def appraised(task: Sampling, context: Context) -> tuple[Guide, list[Appraisal]]:
    """An optimum on a Gauss rule is proved if a finer rule gives the same value."""
    models = surveyed_models(context, task)
    lowering, mixture = next(models)
    survey, appraisals = appraise(lowering, task, context.budget)
    if mixture and len(appraisals) == 1 and appraisals[0].optimum and (finer := next(models, None)):
        again = proved_value(finer[0], task, context.budget)
        if again is not None and math.isclose(again, appraisals[0].value, rel_tol=_SAME):
            mixture = None
    return Guide(context, task, survey, mixture), appraisals


class SamplingResult(Result):
    """`value`, `stderr`, `policy` and `next` (the first batch) are those of the best policy that was asked for."""

    task = "sampling"

    def __init__(self, guide: Guide, appraisals: list[Appraisal]) -> None:
        self._guide = guide
        self._appraisals = appraisals
        self._best = best = max(appraisals, key=lambda each: (bool(each.optimum), each.value, self._log(each) or 0))
        self._words = Wording(guide.stated.model, on_page=True)
        self.name = guide.task.name
        self.title = f"Sampling {guide.task.name}"
        self.status = "optimal" if best.optimum and not guide.mixture else "approximate"
        self.method = best.method
        self.policy = best.policy
        self.value = best.value
        self.next = guide.labels(best.batch)
        self.stderr = best.estimate.stderr if best.estimate else 0.0

    def page_title(self) -> str:
        return f"Where to look: {self._words.name(self.name, 'sampling')}"

    def fields(self) -> dict[str, Any]:
        compared = {"policies": list(map(self._fields, self._appraisals))} if len(self._appraisals) > 1 else {}
        own = {"name": self.name, "criterion": self._guide.task.criterion, **self._fields(self._best)}
        return own | trip_fields(self._guide, self._best.trips) | compared | mixture_fields(self._guide)

    def summary(self) -> dict[str, float | str]:
        return {self.name: self.value}

    def blocks(self) -> Iterator[Block]:
        best = self._best
        guide = self._guide
        if self.next and guide.survey.rules.has_trips:
            yield from trip_lines(guide, best.trips)
        else:
            yield self._start() if self.next else Line("Visit nothing.", "answer")
        figure, measure = self._figure(best), self._measure
        on_page = f"The survey is worth {figure}: the {worded(measure, guide.task.finds, self._words)}."
        yield Line(f"Value {figure}: the {measure}.", "answer", on_page)
        yield from self._worth_blocks()
        yield from [ERROR_GLOSS] if self.stderr else []
        yield from mixture_lines(guide)
        if best.optimum:
            rank = "The best on these values" if guide.mixture else "Proved optimal"
            yield Line(f"{rank}, by backward induction.", on_page=f"{rank}: no way to choose the visits does better.")
        elif best.estimate:
            episodes = best.estimate.episodes
            scoring = f"Scored on {episodes:,} fresh worlds" if episodes else "Summed over all that it can see"
            tried = f"It was tried on {episodes:,} simulated surveys, and" if episodes else "It"
            on_page = f"How the sites are chosen: {best.description}. {tried} is not proved optimal."
            yield Line(f"Policy: {best.description}. {scoring}; not proved optimal.", on_page=on_page)
            yield Line(
                f"On average it makes {number(best.estimate.visits)} visits, which cost {number(best.estimate.cost)}."
            )
            if best.estimate.log_utility is not None:
                yield Line(
                    "A whole map is too rarely right to count, so its probability was worked out on some worlds."
                )
        if guide.criterion.is_probability and (log := self._log(best)) is not None:
            yield Line(
                f"The natural logarithm of the probability is {number(log)}.", on_page="" if log > _TINY_LOG else None
            )
        for text in dict.fromkeys(warning for each in self._appraisals for warning in each.warnings):
            yield Line(text, "warning", self._words.message(text))
        if len(self._appraisals) > 1:
            yield Table("Policies, on the same worlds", self._comparison(), whole=self._page_comparison)
            yield POLICY_GLOSS
        estimated = {policy_name(each.policy): each.estimate for each in self._appraisals if each.estimate}
        if curves := {name: tuple(np.transpose(estimate.curve)) for name, estimate in estimated.items()}:
            yield Curves("Quality against cost", "cost", guide.criterion.measure, curves)
        if self._tally:
            yield from self._tally.blocks()
        if best.optimum and best.batch and not (self._tally and guide.survey.rules.rounds > _SHOWN_ROUNDS):
            yield Drawing("\n".join(map(printable, outline(guide, best.optimum, leaves=_SHOWN_LEAVES))))
        if best.optimum and best.batch:
            tree = partial(page_blocks, guide, best.optimum, ending=self._ending())
            if self._tally and guide.survey.rules.rounds > _SHOWN_ROUNDS:
                yield Folded("The first rounds, as a decision tree", partial(tree, leaves=FEW_LEAVES))
            else:
                yield PageOnly(tree)
        if unseen := self._unseen:
            yield from method_lines(unseen, self._words)
            yield from site_maps(guide, unseen, NO_INTS, self._best.trips, ", unseen")
        elif len(self.next) > _MOST_NAMED and not guide.survey.rules.has_trips:
            yield PageOnly(partial(stop_tables, guide, best.trips))

    def _start(self) -> Line:
        is_few = len(self.next) <= _MOST_NAMED
        sites = f"the {len(self.next):,} sites in the table below"
        sites = in_series(site_names(self._guide, self._best.batch, self._words)) if is_few else sites
        return Line(f"Start with {', '.join(self.next)}.", "answer", f"Start with {sites}.")

    def tables(self) -> dict[str, Columns]:
        compared = {f"{self.name}_policies": self._comparison()} if len(self._appraisals) > 1 else {}
        policy = {f"{self.name}_policy": self._tally.columns()} if self._tally else {}
        return {f"{self.name}_batch": batch_table(self._guide, self._best.trips), **compared, **policy}

    def documents(self) -> dict[str, str]:
        from pdecm.output.surveying.globe_files import next_files

        guide = self._guide
        files = next_files(guide, self._unseen, NO_INTS, self._best.trips, 0) if guide.survey.rules.is_on_globe else {}
        if optimum := self._best.optimum:
            files[f"{self.name}_tree.txt"] = "\n".join(outline(guide, optimum)) + "\n"
        return files

    @cached_property
    def _unseen(self) -> Conclusion | None:
        """The map before any visit, if the sites have places to draw it on."""
        guide = self._guide
        if not (guide.task.reconstruct and np.isfinite(guide.survey.rules.places).any()):
            return None
        return guide.criterion.conclude(guide.survey, NO_INTS, NO_INTS, guide.budget)

    @cached_property
    def _tally(self) -> "TallyRule | None":
        optimum = self._best.optimum
        if optimum is None or isinstance(optimum, VisitInduction) or not self._best.batch:
            return None
        from pdecm.output.surveying.tallies import TallyRule

        return TallyRule(self._guide, cast("CountInduction", optimum))

    def _ending(self) -> Ending | None:
        """What follows the visits, where the criterion ends in a plan."""
        return None

    def _worth_blocks(self) -> Iterator[Block]:
        """What the value compares with, where the criterion gives it something."""
        yield from ()

    @property
    def _measure(self) -> str:
        task = self._guide.task
        table = self._guide.variables.nodes
        count = int(ways(table.plates[self._guide.survey.layout.reconstructed], table.group_sizes).sum())
        measure = self._guide.criterion.describe(count)
        return measure + (f", less {number(task.alpha)} for each unit of cost" if task.alpha else "")

    def _figure(self, appraisal: Appraisal) -> str:
        stderr = appraisal.estimate.stderr if appraisal.estimate else 0
        return with_error(appraisal.value, stderr)

    def _log(self, appraisal: Appraisal) -> float | None:
        """Of the probability that the whole map is right, where that is known apart from the cost."""
        estimate = appraisal.estimate
        task = self._guide.task
        if appraisal.optimum and appraisal.optimum.log_value is not None:
            return appraisal.optimum.log_value
        if estimate and estimate.log_utility is not None:
            return estimate.log_utility
        utility = estimate.utility if estimate else 0 if task.alpha else appraisal.value
        return math.log(utility) if self._guide.criterion.is_probability and utility > 0 else None

    def _fields(self, appraisal: Appraisal) -> dict[str, Any]:
        fields = {
            "policy": appraisal.policy,
            "method": appraisal.method,
            "description": appraisal.description,
            "value": appraisal.value,
        }
        if estimate := appraisal.estimate:
            fields |= {"stderr": estimate.stderr, "episodes": estimate.episodes, "utility": estimate.utility}
            fields |= {"cost": estimate.cost, "visits": estimate.visits}
        elif appraisal is self._best and self._tally:
            fields |= {"cost": self._tally.cost, "visits": self._tally.visits}
        if (log := self._log(appraisal)) is not None:
            fields["log_probability"] = log
        warnings = {"warnings": appraisal.warnings} if appraisal.warnings else {}
        return {**fields, "next": self._guide.labels(appraisal.batch), **warnings}

    def _comparison(self) -> Columns:
        rows = list(map(self._fields, self._appraisals))
        names = ("policy", "value", "stderr", "log_probability", "visits", "cost", "description")
        return {name: [row.get(name) for row in rows] for name in names if any(name in row for row in rows)}

    def _page_comparison(self) -> Table:
        found = self._comparison()
        errors = np.nan_to_num(np.array(found.get("stderr", [0]), np.float64))
        found["policy"] = [policy_name(each.policy) for each in self._appraisals]
        found["value"] = to_error([each.value for each in self._appraisals], errors)
        if "stderr" in found:
            found["stderr"] = to_error(errors.tolist(), errors)
        titles = {"stderr": "standard error", "log_probability": "logarithm of the probability", "description": "how"}
        columns = {titles.get(name, name): column for name, column in found.items()}
        return Table("The policies, tried on the same simulated cases", columns)


def with_error(value: float, stderr: float) -> str:
    return f"{to_its_error(value, stderr)} ± {error_text(stderr)}" if stderr > 0 else number(value)
