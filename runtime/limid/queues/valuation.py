"""What a plan with a queue is worth: exactly where its worlds can be listed, and otherwise on simulated episodes."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, find_rows, joined, totals
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.compiler.interface import Lowering
from pdecm.runtime.approximate.world_evaluation import Sample
from pdecm.runtime.limid.queues.enumeration import enumerated
from pdecm.runtime.limid.queues.episodes import Episodes, Lots
from pdecm.runtime.limid.queues.goals import Addend, Goals, Tangent
from pdecm.runtime.limid.queues.lines import Orders
from pdecm.runtime.limid.queues.process import Briefing, Process, Watcher
from pdecm.runtime.limid.queues.scores import Queued, episode_deviation
from pdecm.runtime.limid.queues.serving import room_under
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

FEWEST_EPISODES = 16
_MOST_EPISODES = 40_000
_FRESH_CELLS = 2e7
_PRECISION = 3e-3  # of a value: a larger standard error is worth more episodes
_CELLS_A_SECOND = 5e6  # of those, for each second allowed


class Worth(Struct, frozen=True, eq=False):
    utilities: Floats
    excesses: Floats  # of the goals' requirements
    variances: Floats  # of one episode's excesses
    deviation: float  # of its utility
    episodes: int  # 0 if it is exact
    room: Floats  # [row]: the mean that is left
    tangents: dict[Addend, Tangent]

    @property
    def value(self) -> float:
        return float(self.utilities.sum())

    @property
    def stderr(self) -> float | None:
        return self.deviation / self.episodes**0.5 if self.episodes else None

    def shortfalls(self, goals: Goals, episodes: int | None = None) -> Floats:
        """Positive for each requirement that is not met; with a margin, as if it were judged on so many episodes."""
        if np.isnan(self.value):
            return np.full(len(self.excesses), np.inf)
        margin = STANDARD_ERRORS * np.sqrt(self.variances / (episodes or self.episodes)) if self.episodes else 0.0
        return np.nan_to_num(self.excesses + margin - goals.allowances, nan=np.inf, neginf=-1.0)


def fresh_episodes(process: Process) -> int:
    """How many a figure that is reported rests on, time allowing."""
    return int(np.clip(_FRESH_CELLS // process.width, FEWEST_EPISODES, _MOST_EPISODES))


def in_time(lots: Iterable[Lots], budget: Budget) -> Iterator[Lots]:
    """They end when the time is up, once there are a few."""
    done = 0
    for each in lots:
        yield each
        if (done := done + len(each.past)) >= FEWEST_EPISODES and not budget.seconds_left:
            return


def exact_worth(process: Process, goals: Goals, briefing: Briefing) -> Worth:
    """Raises LimitError unless that is cheap."""
    plain = [each for each in goals.addends if not each.is_measured]
    measured = [each for each in goals.addends if each.is_measured]
    asked = [([each.term], each.rows) for each in plain]
    listed = enumerated(process, briefing, asked, [(each.term, each.rows) for each in measured])
    figures = np.zeros(goals.count)
    for addend, readings in zip(plain, listed.readings, strict=True):
        for reading in readings:
            figures += totals(addend.figures[reading.rows], reading.weights @ reading.values[0], goals.count)
    tangents = {each: each.tangent(each.bodies(listed.last), listed.weights, listed.last) for each in measured}
    for addend, tangent in tangents.items():
        figures += totals(addend.figures, listed.weights @ addend.amounts(listed.last, tangent), goals.count)
    utilities, excesses = np.split(figures, [goals.utilities])
    return Worth(utilities, excesses, 0 * excesses, 0.0, 0, listed.room, tangents)


def simulated_worth(
    episodes: Episodes, goals: Goals, briefing: Briefing, lots: Iterable[Lots], watch: Watcher | None = None
) -> Worth:
    """`watch` is shown the first batch."""
    parts: list[Floats] = []
    bodies: dict[Addend, list[list[Floats]]] = {each: [] for each in goals.addends if each.is_measured}
    left = 0 * briefing.room
    for each in lots:
        sample, room = episodes.run(briefing, each, watch=None if parts else watch)
        left += (room - briefing.room).sum(axis=0)
        parts.append(np.zeros((len(room), goals.count)))
        for addend in goals.addends:
            if addend.is_measured:
                bodies[addend].append(addend.bodies(sample))
            else:
                addend.add(addend.amounts(sample), parts[-1])
    figures = np.vstack(parts)
    count = len(figures)
    one = Sample(sample.values[:1], sample.columns, {})
    tangents = {}
    for addend, batches in bodies.items():
        whole = [np.vstack(own) for own in zip(*batches, strict=True)]
        tangents[addend] = addend.tangent(whole, np.full(count, 1 / count), one)
        addend.add(addend.amounts(one, tangents[addend], whole), figures)
    utilities, excesses = np.split(figures, [goals.utilities], axis=1)
    variances = np.maximum(excesses.var(axis=0, ddof=1), goals.least_variances)
    deviation = episode_deviation(utilities.sum(axis=1))
    mean_room = briefing.room + left / count
    return Worth(utilities.mean(axis=0), excesses.mean(axis=0), variances, deviation, count, mean_room, tangents)


def fresh_worth(episodes: Episodes, goals: Goals, orders: Orders, budget: Budget) -> Worth:
    """The episodes that chose a plan flatter it."""
    process = episodes.process
    briefing = process.briefing(orders)
    exact = attempt(lambda: exact_worth(process, goals, briefing))
    if not isinstance(exact, Refusal):
        return exact
    worth = simulated_worth(episodes, goals, briefing, in_time(episodes.lots(fresh_episodes(process)), budget))
    # A cause that all share does not average out within an episode, so it can take many more.
    wanted = (worth.deviation / (_PRECISION * abs(worth.value))) ** 2 if abs(worth.value) > 0 else 0
    count = int(min(wanted, _MOST_EPISODES, _CELLS_A_SECOND * budget.seconds / process.width))
    if count < 2 * worth.episodes or not budget.seconds_left:
        return worth
    longer = simulated_worth(episodes, goals, briefing, in_time(episodes.lots(count), budget))
    return longer if longer.episodes > worth.episodes else worth


def exactly(queued: Queued) -> Queued:
    """The same plan with its exact value. Raises LimitError unless that is cheap."""
    process = Process(queued.lowering)
    return with_worth(queued, process, exact_worth(process, Goals(process.lowering), process.briefing_of(queued)))


def with_worth(queued: Queued, process: Process, worth: Worth) -> Queued:
    """`process` is of the plan's model, on groups that may be split further."""
    limits = process.queues.restrictions.limits
    used = (room_under(limits) - worth.room)[same_rows(queued.lowering, process.lowering)]
    by_utility: dict[str, float] = {}
    for utility, value in zip(process.lowering.model.utilities, worth.utilities.tolist(), strict=True):
        by_utility[utility.name] = by_utility.get(utility.name, 0.0) + value
    deviation = worth.deviation if worth.episodes else None
    return replace(
        queued, value=worth.value, stderr=worth.stderr, by_utility=by_utility, used=used, deviation=deviation
    )


def same_rows(coarse: Lowering, fine: Lowering) -> Ints:
    """For each row of the restrictions, its place among those of groups that are split further."""
    if coarse is fine:
        return np.arange(len(coarse.restrictions.limits))
    found = []
    for block, finer in zip(coarse.restrictions.blocks, fine.restrictions.blocks, strict=True):
        keys = [list(each.groundings.positions.values()) for each in (finer, block)]
        is_single = not keys[0] or not len(block.groundings)
        found.append(finer.first + (np.zeros(len(block.groundings), np.int64) if is_single else find_rows(*keys)))
    return joined(found)
