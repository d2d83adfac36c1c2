"""Hand a survey to the view of its `run`, `next` or `replay`. Each is loaded only when it is needed."""

from typing import TYPE_CHECKING

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.model import Sampling
from pdecm.output.context import Context
from pdecm.output.readings import WithReadings
from pdecm.output.result import Presentable, Result
from pdecm.output.surveying.guide import Guide
from pdecm.runtime.surveys.criteria import criterion_of

if TYPE_CHECKING:
    from pdecm.output.views.next import NextResult
    from pdecm.runtime.surveys.history import Marks


def answer(task: Sampling, context: Context) -> Result:
    if criterion_of(task).ends_in_plan:
        from pdecm.output.views.inspection import InspectionResult

        return InspectionResult(task, context)
    from pdecm.output.views.survey_value import SamplingResult, appraised

    return SamplingResult(*appraised(task, context))


def advised(guide: Guide, sites: Ints, outcomes: Ints, marks: "Marks | None" = None) -> "NextResult":
    """What to do after these visits. `outcomes` holds positions in each site's range, PENDING or SKIP."""
    advice = guide.adviser.advise(sites, outcomes, marks)
    if guide.criterion.ends_in_plan:
        from pdecm.output.views.inspection_next import NextInspection

        return NextInspection(guide, advice)
    from pdecm.output.views.next import NextResult

    return NextResult(guide, advice)


def replays_of(guide: Guide, truth: Ints) -> Presentable:
    if guide.criterion.ends_in_plan:
        from pdecm.output.views.inspection_replay import PlanReplays

        return WithReadings(PlanReplays(guide, truth), guide.readings)
    from pdecm.output.views.replay import Replays

    return WithReadings(Replays(guide, truth), guide.readings)
