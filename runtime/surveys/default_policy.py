"""The policy that a survey too large to solve follows, unless another is named.

It is a look-ahead, with an opening where one helps. It depends on the survey alone, and not on the command, the seed,
the time limit or any kept file, so that what `run` scores is what `next` and `replay` follow.
"""

import math

import numpy as np
from msgspec import structs

from pdecm.runtime.surveys.believed_values import believed_values
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.policies.grid import even_design
from pdecm.runtime.surveys.recipes import LOOKAHEAD, Recipe
from pdecm.runtime.surveys.setting import Setting
from pdecm.runtime.surveys.survey import Survey

_PILOT = 30  # visits, which tell a share to within a tenth
_WEIGHING_SECONDS = 0.06  # of counted work, for each policy that is weighed
_FEWEST_PATHS = 40
_MOST_PATHS = 64
_CLEAR = 2.5  # standard errors by which an opening must gain
_ROUNDING = 1e-9
_INFLUENCE_CELLS = 4_000_000  # of the states of all first visits
_COVERING_CELLS = 10_000_000  # that the search for one design may visit
_MOST_STARTS = 24
_PLANS = ((1.0, 0.8), (0.6, 0.6))  # the shares of the visits that a design is made for, and that follow it


def default_recipe(survey: Survey, setting: Setting) -> Recipe:
    if setting.belief.learns:
        return _cold_start(survey)
    paths = min(int(_WEIGHING_SECONDS / setting.episode_seconds()), _MOST_PATHS)
    if paths < _FEWEST_PATHS or not (rivals := _covering_openings(survey, setting)):
        return LOOKAHEAD
    plain, *others = (
        believed_values(setting, each.policy(setting.rules, setting.width), paths) for each in (LOOKAHEAD, *rivals)
    )
    gains = np.array(others) - plain
    sure = gains.mean(axis=1) - _CLEAR * gains.std(axis=1, ddof=1) / math.sqrt(paths)
    return rivals[sure.argmax()] if sure.max() > _ROUNDING * np.abs(plain).mean() else LOOKAHEAD


def _covering_openings(survey: Survey, setting: Setting) -> list[Recipe]:
    """A look-ahead leaves gaps that its later visits fill badly. In a short survey, adapting gains less."""
    rules = setting.rules
    belief = setting.belief
    if belief.exact or rules.travel or rules.depth < 2 or not criterion_of(survey.task).gains_by_covering:
        return []
    from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
    from pdecm.runtime.surveys.policies.covering import PASSES, covering, influences

    if not isinstance(belief, PropagatedBelief) or rules.count * belief.cells > _INFLUENCE_CELLS:
        return []
    moves = influences(belief)
    starts = min(_COVERING_CELLS // max(PASSES * rules.depth * moves.size, 1), _MOST_STARTS)
    each = rules.room()
    sizes = [[min(max(round(share * rules.depth / each), 1) * each, rules.depth) for share in plan] for plan in _PLANS]
    designs = (covering(moves, planned, starts)[:followed] for planned, followed in sizes if starts)
    return list(dict.fromkeys(structs.replace(LOOKAHEAD, design=tuple(design.tolist())) for design in designs))


def _cold_start(survey: Survey) -> Recipe:
    """Evenly spread visits teach the params, whatever they are. They get a share of the rounds and of the budget.

    Where visits are charged for, the survey may be meant to end long before its rounds do, so they are only a pilot.
    """
    rules = survey.rules
    share = criterion_of(survey.task).opening_share
    rounds = max(round(share * rules.rounds), 1)
    each = rules.room()
    visits = min(share * rules.depth, _PILOT if rules.alpha else math.inf)
    steps = min(rounds, max(round(visits / each), 1))
    part = structs.replace(rules, steps=steps, budget=rules.budget * max(share, 1 / rules.rounds))
    return structs.replace(LOOKAHEAD, design=tuple(even_design(part, survey.ground.field).tolist()), rounds=rounds)
