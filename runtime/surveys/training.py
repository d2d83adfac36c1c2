"""Make each named policy ready for one survey, or find the best of them, within a counted amount of work."""

import math
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from msgspec import structs

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import past_memory
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.default_policy import default_recipe
from pdecm.runtime.surveys.layers import cells
from pdecm.runtime.surveys.policies.design import Designer
from pdecm.runtime.surveys.policies.grid import even_design
from pdecm.runtime.surveys.policies.lsdp import learn_weights
from pdecm.runtime.surveys.policies.qlearning import learn_table
from pdecm.runtime.surveys.process import VisitPolicy
from pdecm.runtime.surveys.recipes import LOOKAHEAD, Recipe, keep, kept_path, recall
from pdecm.runtime.surveys.setting import Setting
from pdecm.runtime.surveys.simulation import advantages, sum_histories
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.survey import Survey

_LEARNED = ("fixed", "lsdp", "qlearning", "best")
_STOPPING = ("default", "best", "lookahead", "rollout", "lsdp", "qlearning")
_PASSES = 3  # of exchanges over a fixed design
_ENOUGH = 64  # episodes, below which training or choosing would follow the noise
_ENOUGH_TO_LEARN = 4 * _ENOUGH  # for `best` to try the policies that take training
_LEARNING = 0.1  # of the time, for each of those
_CHOOSING = 0.2  # of the time, for each stage of the choice among policies
_FINALISTS = 3
_CLEAR = 2.5  # standard errors by which one of those must beat the default
_LEAST_BREADTH = 4  # sites that a rollout tries
_MOST_BREADTH = 32
_HORIZONS = range(2, 9)  # visits, of a rollout that cannot go through a whole survey
_ROLLOUT_EPISODES = 4  # that take as long as such a rollout may
_BATCH_OUTCOMES = 32  # up to which it goes through a whole batch, however long that takes
_Q_CELL_BYTES = 32  # a value and a weight, in arrays that grow by doubling


class Trainer:
    """`seconds` are of counted work."""

    def __init__(self, survey: Survey, setting: Setting, budget: Budget, seconds: float) -> None:
        self.survey = survey
        self.setting = setting
        self.budget = budget
        self.seconds = seconds
        self.criterion = criterion_of(survey.task)
        self.prizes = self.criterion.prizes(survey)
        self._rules = survey.rules
        self._policies: dict[Recipe, VisitPolicy] = {}

    def may_stop_too_soon(self, name: str) -> bool:
        """Whether the policy of this name stops on the word of a belief that can be too sure of its conclusion."""
        return name in _STOPPING and not (self.setting.belief.exact or self.prizes)

    def describe(self, recipe: Recipe) -> str:
        return recipe.describe() + ("" if self.setting.belief.exact else ", on belief propagation")

    def kept(self, name: str, is_scored: bool = False) -> tuple[Recipe, Path | None]:
        """As `recipe`, but one that takes learning is written to a file, and read from there the next time.

        A survey follows what was learned last, unless --time-limit asks for more work. A score must repeat, so it takes
        only what the same work would learn again.
        """
        if name not in _LEARNED:
            return self.recipe(name), None
        options = self.budget.options
        settings = (self.criterion.digest(self.survey), self.setting.method, self.setting.belief.learns, options.seed)
        path = kept_path(self.survey.ground.field, self._rules, name, *settings)
        recipe = recall(path)
        if recipe and (recipe.seconds == self.seconds if is_scored else recipe.seconds >= (options.time_limit or 0)):
            return recipe, path
        recipe = structs.replace(self.recipe(name), seconds=self.seconds)
        return recipe, path if keep(path, recipe) else None

    def recipe(self, name: str) -> Recipe:
        if not self._rules.depth:
            return Recipe("fixed")
        match name:
            case "random" | "bpmax":
                return Recipe(name)
            case "grid":
                return Recipe("grid", design=tuple(even_design(self._rules, self.survey.ground.field).tolist()))
            case "fixed":
                return self._fixed
            case "rollout":
                return self._rolled_out(LOOKAHEAD)
            case "lsdp":
                return self._linear
            case "qlearning":
                return self._tabular()
            case "lookahead":
                return LOOKAHEAD
            case "best" if self._can_choose:
                return self._best()
        return self._default

    def policy(self, recipe: Recipe) -> VisitPolicy:
        """Made once, since a policy may remember its choices."""
        if recipe not in self._policies:
            self._policies[recipe] = recipe.policy(self._rules, self.setting.width, self.prizes)
        return self._policies[recipe]

    def episode_seconds(self, recipe: Recipe) -> float:
        setting = self.setting
        seconds = setting.episode_seconds(with_gains=recipe.asks_gains)
        if recipe.kind == "rollout" and recipe.horizon < self._rules.depth:
            seconds += self._rollout_seconds(recipe.breadth, recipe.horizon)
        return seconds

    def episodes(self, recipes: list[Recipe], seconds: float) -> int:
        """How many episodes of all these policies fit in the time."""
        setting = self.setting
        sharing = min(1.0, setting.histories / setting.at_once)
        each = [self.episode_seconds(recipe) * (1 if recipe.kind == "random" else sharing) for recipe in recipes]
        return int(seconds / (sum(each) + (2 + len(recipes)) * setting.world_seconds))

    @cached_property
    def _default(self) -> Recipe:
        return default_recipe(self.survey, self.setting)

    def _fitting(self, share: float) -> int:
        """How many episodes of a look-ahead fit in a share of the time."""
        return int(share * self.seconds / (self.setting.episode_seconds() + self.setting.world_seconds))

    def _rng(self, purpose: Purpose, *more: int) -> np.random.Generator:
        return np.random.default_rng(stream(self.budget.options.seed, purpose, *more))

    def _design(self, rounds: int, share: float) -> tuple[Designer, Ints]:
        """The best fixed design that is found for so many rounds, with as large a part of the budget."""
        setting = self.setting
        whole = self._rules
        rules = structs.replace(whole, steps=rounds, budget=whole.budget * (rounds / whole.rounds))
        fitting = self._fitting(share) * whole.depth / max(rules.depth, 1)
        pass_work = 1 + math.log2(max(rules.depth, 1))  # in episodes
        most = min(4096 if setting.belief.exact else 256, max(setting.at_once // 4, 2))
        count = min(max(int(fitting / (1 + _PASSES * pass_work)), 8), most)
        worlds = setting.worlds.draw(self._rng(Purpose.DESIGNING, rounds), count)
        designer = Designer(rules, setting.belief, worlds[:, setting.sites])
        self.budget.report("Optimising a design")
        return designer, designer.exchange(designer.grow(), min(int(fitting / count / pass_work), 2 * _PASSES))

    @cached_property
    def _whole_design(self) -> tuple[Designer, Ints]:
        return self._design(self._rules.rounds, _LEARNING)

    @property
    def _fixed(self) -> Recipe:
        return Recipe("fixed", design=tuple(self._whole_design[1].tolist()))

    def _opened(self) -> list[Recipe]:
        """Look-aheads that open with part of the whole design, or with a design for a shorter survey."""
        designer, design = self._whole_design
        rounds = self._rules.rounds
        openings = [designer.surest(design, round(part * len(design))) for part in (0.5, 0.7)]
        shorter = dict.fromkeys(math.ceil(part * rounds) for part in (0.2, 0.3, 0.4, 0.6))
        openings += [self._design(steps, 0.03)[1] for steps in shorter]
        return [structs.replace(LOOKAHEAD, design=tuple(opening.tolist())) for opening in openings]

    @cached_property
    def _linear(self) -> Recipe:
        rng = self._rng(Purpose.FITTING)
        episodes = min(max(self._fitting(_LEARNING), 8), 20_000)
        return Recipe("lsdp", weights=_rows(learn_weights(self.setting, episodes, rng, self._training).weights))

    def _tabular(self) -> Recipe:
        rules = self._rules
        width = self.setting.width
        states = cells(rules.count, width, min(rules.depth - 1, 30))
        if states * rules.count > limits.Q_TABLE_CELLS:
            message = f"a Q-table for this survey has more than the limit of {limits.Q_TABLE_CELLS:,} cells"
            raise LimitError.at(None, message, "`--policy lsdp` learns on features, and suits any size")
        if (needed := _Q_CELL_BYTES * states * rules.count) > self.budget.memory:
            raise LimitError(past_memory(needed, self.budget))
        episodes = min(max(int(0.5 * self.seconds / self.setting.episode_seconds(with_gains=False) / 4), 64), 2**20)
        table = learn_table(self.setting, episodes, self._rng(Purpose.TABULATING), self._training)
        return Recipe("qlearning", states=tuple(table.rows), weights=_rows(np.maximum(table.values, -1e300)))

    @property
    def _training(self) -> partial[None]:
        return partial(self.budget.report, "Training")

    def _rollout_seconds(self, breadth: int, horizon: int) -> float:
        return self._rules.room() * 2 * breadth * math.pow(self.setting.width, horizon) * self.setting.visit_seconds()

    def _whole_breadth(self) -> int:
        """How many sites rollouts can try at every choice, through to the end of the survey."""
        setting = self.setting
        depth = self._rules.depth
        if not setting.has_few_histories:
            return 0
        return min(
            int(0.5 * self.seconds / self._rules.rounds / self._rollout_seconds(1, depth)),
            self._rules.count,
            _MOST_BREADTH,
        )

    def _rolled_out(self, base: Recipe) -> Recipe:
        breadth = self._whole_breadth()
        horizon = self._rules.depth
        if breadth < min(_LEAST_BREADTH, self._rules.count):
            batch = self._rules.room()
            breadth = _LEAST_BREADTH
            allowed = _ROLLOUT_EPISODES * self.setting.episode_seconds()
            fits = [each for each in _HORIZONS if self._rollout_seconds(breadth, each) <= allowed]
            whole_batch = [batch] if self.setting.width**batch <= _BATCH_OUTCOMES else []
            horizon = min(max([_HORIZONS[0], *fits, *whole_batch]), horizon)
        return structs.replace(base, kind="rollout", breadth=breadth, horizon=horizon)

    @property
    def _can_choose(self) -> bool:
        return self.episodes([LOOKAHEAD] * _FINALISTS, _CHOOSING * self.seconds) >= _ENOUGH

    def _best(self) -> Recipe:
        """The default, unless the winner of a first contest clearly beats it in a second, on other worlds."""
        candidates = [self._default, LOOKAHEAD, Recipe("bpmax")]
        if not self.setting.belief.exact:
            candidates += [
                structs.replace(LOOKAHEAD, softness=softness) for softness in self.criterion.other_softnesses
            ]
        if self._fitting(_LEARNING) >= _ENOUGH_TO_LEARN:
            candidates += [self._fixed, self.recipe("grid"), *self._opened(), self._linear]
        candidates = list(dict.fromkeys(candidates))
        ranked: list[Recipe] = [
            candidates[place] for place in np.argsort(-self._contest(candidates, 0)[0], kind="stable")
        ]
        finalists = ranked[:_FINALISTS]
        if self._whole_breadth() >= min(_LEAST_BREADTH, self._rules.count):
            bases = [recipe for recipe in ranked if recipe.kind == "lookahead"]
            finalists = [ranked[0], *map(self._rolled_out, bases[: _FINALISTS if self.setting.belief.exact else 1])]
        finalists = list(dict.fromkeys([self._default, *finalists]))
        gains, errors = self._contest(finalists, 1)
        return finalists[int(np.argmax(np.where(gains > _CLEAR * errors, gains, 0)))]

    def _contest(self, recipes: list[Recipe], stage: int) -> tuple[Floats, Floats]:
        """What each gains on the first, and the standard error of that."""
        policies = list(map(self.policy, recipes))
        if self.setting.is_summable:
            values = np.array([sum_histories(self.setting, policy).value for policy in policies])
            return values - values[0], np.zeros(len(values))
        episodes = min(max(self.episodes(recipes, _CHOOSING * self.seconds), _ENOUGH), 50_000)
        seed = stream(self.budget.options.seed, Purpose.CHOOSING, stage)
        return advantages(self.setting, policies, episodes, seed, self.budget)


def _rows(array: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, array.tolist()))
