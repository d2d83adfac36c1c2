"""`sampling`: what a survey is worth, and where it starts."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pdecm.common.arrays import NO_INTS
from pdecm.compiler.ir.model import Sampling
from pdecm.compiler.ir.slots import ways
from pdecm.grammar.source import printable
from pdecm.output.blocks import Block, Curves, Drawing, Line, Table, number
from pdecm.output.context import Context
from pdecm.output.result import Result
from pdecm.output.surveying.batches import batch_table
from pdecm.output.surveying.guide import Guide, surveyed_models
from pdecm.output.surveying.maps import method_lines, mixture_fields, mixture_lines, site_maps
from pdecm.output.surveying.trees import outline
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
_SHOWN_LEAVES = 8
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
        self.name = guide.task.name
        self.title = f"Sampling {guide.task.name}"
        self.status = "optimal" if best.optimum and not guide.mixture else "approximate"
        self.method = best.method
        self.policy = best.policy
        self.value = best.value
        self.next = guide.labels(best.batch)
        self.stderr = best.estimate.stderr if best.estimate else 0.0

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
            yield Line(f"Start with {', '.join(self.next)}." if self.next else "Visit nothing.", "answer")
        yield Line(f"Value {self._figure(best)}: the {self._measure}.", "answer")
        yield from self._worth_blocks()
        yield from mixture_lines(guide)
        if best.optimum:
            yield Line(f"{'The best on these values' if guide.mixture else 'Proved optimal'}, by backward induction.")
        elif best.estimate:
            episodes = best.estimate.episodes
            scoring = f"Scored on {episodes:,} fresh worlds" if episodes else "Summed over all that it can see"
            yield Line(f"Policy: {best.description}. {scoring}; not proved optimal.")
            yield Line(f"On average it makes {best.estimate.visits:.4g} visits, which cost {best.estimate.cost:.4g}.")
            if best.estimate.log_utility is not None:
                yield Line(
                    "A whole map is too rarely right to count, so its probability was worked out on some worlds."
                )
        if guide.criterion.is_probability and (log := self._log(best)) is not None:
            yield Line(f"The natural logarithm of the probability is {number(log)}.")
        yield from (Line(text, "warning") for text in dict.fromkeys(w for a in self._appraisals for w in a.warnings))
        if len(self._appraisals) > 1:
            yield Table("Policies, on the same worlds", self._comparison())
        if curves := {a.policy: tuple(np.transpose(a.estimate.curve)) for a in self._appraisals if a.estimate}:
            yield Curves("Quality against cost", "cost", guide.criterion.measure, curves)
        if self._tally:
            yield from self._tally.blocks()
        if best.optimum and best.batch and not (self._tally and guide.survey.rules.rounds > _SHOWN_ROUNDS):
            yield Drawing("\n".join(map(printable, outline(guide, best.optimum, leaves=_SHOWN_LEAVES))))
        if unseen := self._unseen:
            yield from method_lines(unseen)
            yield from site_maps(guide, unseen, NO_INTS, self._best.trips, ", unseen")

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
        return number(appraisal.value) + (f" ± {stderr:.2g}" if stderr > 0 else "")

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
