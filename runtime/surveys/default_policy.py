"""The policy that a survey too large to solve follows, unless another is named.

It is a look-ahead, with an opening where one helps. It depends on the survey alone, and not on the command, the seed,
the time limit or any kept file, so that what `run` scores is what `next` and `replay` follow.
"""

import math

from msgspec import structs

from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.policies.grid import even_design
from pdecm.runtime.surveys.recipes import LOOKAHEAD, Recipe
from pdecm.runtime.surveys.setting import Setting
from pdecm.runtime.surveys.survey import Survey

_PILOT = 30  # visits, which tell a share to within a tenth


def default_recipe(survey: Survey, setting: Setting) -> Recipe:
    return _cold_start(survey) if setting.belief.learns else LOOKAHEAD


def _cold_start(survey: Survey) -> Recipe:
    """Evenly spread visits teach the params, whatever they are. They get a share of the rounds and of the budget.

    Where visits are charged for, the survey may be meant to end long before its rounds do, so they are only a pilot.
    """
    rules = survey.rules
    share = criterion_of(survey.task).opening_share
    rounds = max(round(share * rules.rounds), 1)
    each = rules.batch * rules.crews
    visits = min(share * rules.depth, _PILOT if rules.alpha else math.inf)
    steps = min(rounds, max(round(visits / each), 1))
    part = structs.replace(rules, steps=steps, budget=rules.budget * max(share, 1 / rules.rounds))
    return structs.replace(LOOKAHEAD, design=tuple(even_design(part, survey.ground.field).tolist()), rounds=rounds)
