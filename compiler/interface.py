"""All that the runtime may ask of the compiler. The values that it gets back are in `ir`.

A `Lowering` gives a model's groundings, factors and restrictions, and the same model on other groups. The functions
that are listed beside it take values and return values.
"""

from typing import TYPE_CHECKING

from pdecm.common.lazy import handed_on
from pdecm.compiler.lifting.existence import mentions
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lifting.shattering import model_groups, split_groups
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.lowering.exclusive_cases import shared_parts
from pdecm.compiler.lowering.tabulation import RowBatch
from pdecm.compiler.lowering.variables import Assignment, Variables
from pdecm.compiler.rewriting.draws import with_draws, with_values
from pdecm.compiler.rewriting.fusing import guards_of, signed_summands
from pdecm.compiler.rewriting.rephrasing import as_maximum, without_product_of_logvars
from pdecm.compiler.verify.compilation import compile_with
from pdecm.compiler.verify.dependencies import Dependencies, mentioned_nodes

if TYPE_CHECKING:
    from pdecm.compiler.lifting.pruning import only_ancestors
    from pdecm.compiler.rewriting.certain_values import with_certain_values, without_certain_values
    from pdecm.compiler.rewriting.divorcing import divorced
    from pdecm.compiler.rewriting.queueing import with_queues
    from pdecm.compiler.rewriting.total_utility import total_utility
    from pdecm.compiler.rewriting.unrolling import without_slots_in_totals
    from pdecm.compiler.verify.intervals import upper_bound
    from pdecm.compiler.verify.measures import checked_levels
    from pdecm.compiler.verify.queues import queue_errors
    from pdecm.compiler.verify.ranges import check_ranges
    from pdecm.compiler.verify.sites import site_facts
    from pdecm.compiler.verify.soundness import require_sound
else:
    _HOMES = {
        "check_ranges": "pdecm.compiler.verify.ranges",
        "checked_levels": "pdecm.compiler.verify.measures",
        "divorced": "pdecm.compiler.rewriting.divorcing",
        "only_ancestors": "pdecm.compiler.lifting.pruning",
        "queue_errors": "pdecm.compiler.verify.queues",
        "require_sound": "pdecm.compiler.verify.soundness",
        "site_facts": "pdecm.compiler.verify.sites",
        "total_utility": "pdecm.compiler.rewriting.total_utility",
        "upper_bound": "pdecm.compiler.verify.intervals",
        "with_certain_values": "pdecm.compiler.rewriting.certain_values",
        "with_queues": "pdecm.compiler.rewriting.queueing",
        "without_certain_values": "pdecm.compiler.rewriting.certain_values",
        "without_slots_in_totals": "pdecm.compiler.rewriting.unrolling",
    }
    __getattr__ = handed_on(__name__, _HOMES)

__all__ = [
    "Assignment",
    "Dependencies",
    "Grounder",
    "Lowering",
    "RowBatch",
    "Variables",
    "as_maximum",
    "check_ranges",
    "checked_levels",
    "compile_with",
    "divorced",
    "guards_of",
    "mentioned_nodes",
    "mentions",
    "model_groups",
    "only_ancestors",
    "queue_errors",
    "require_sound",
    "shared_parts",
    "signed_summands",
    "site_facts",
    "split_groups",
    "total_utility",
    "upper_bound",
    "with_certain_values",
    "with_draws",
    "with_queues",
    "with_values",
    "without_certain_values",
    "without_product_of_logvars",
    "without_slots_in_totals",
]
