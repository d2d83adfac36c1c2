"""What the report of a run holds besides its results."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from pdecm.compiler.ir.model import Model, Query
from pdecm.grammar.source import Source
from pdecm.output.assumptions import assumption_blocks
from pdecm.output.blocks import Block, Diagram, Heading
from pdecm.output.influence import influence_diagram

if TYPE_CHECKING:
    from pdecm.output.views.best_plan import BestPlan
    from pdecm.output.views.queue import BestQueue


def question(source: Source) -> str:
    """The question that the model opens with, or else its name."""
    asked = re.match(r"\s*#+ *(.*?\?)", source.text)
    return asked[1] if asked else source.path.stem if source.path else "Results"


def model_blocks(source: Source, model: Model, with_diagram: bool) -> Iterator[Block]:
    yield Heading("The model")
    if with_diagram:
        yield Diagram("What depends on what", partial(influence_diagram, model))
    yield from assumption_blocks(model)


def risk_blocks(model: Model, best: "BestPlan | BestQueue") -> Iterator[Block]:
    """How far the best plan's outcome may stray, unless the model asks that itself or it would hold up the report."""
    if not model.utilities or any(isinstance(task, Query) and not task.targets for task in model.tasks):
        return
    from pdecm.output.views import query_queue, risk
    from pdecm.output.views.queue import BestQueue

    if found := query_queue.risk(best.found) if isinstance(best, BestQueue) else risk.risk(best, model):
        yield from found.section()
