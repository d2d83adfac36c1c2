"""What a survey knows after some visits. Policies and the simulator see a model only through this."""

from typing import Protocol, Self

from msgspec import Struct

from pdecm.common.arrays import Floats, Ints

# The final utility has a kink wherever the best conclusion changes, so one visit often gains nothing where two would.
# Each kind of worth rounds the kinks off further, as later visits will; kind 0 is the utility itself.
SOFTNESS = (0.0, 0.2, 0.6)


class Score(Struct, frozen=True, eq=False):
    """How each of some episodes ended."""

    earned: Floats  # the final utility, or anything with the same mean
    controls: Floats  # [episode, column]: control variates, which average zero and tend to move with `earned`
    opinion: Floats  # what the belief expected to earn
    log_opinion: Floats | None = None  # where success may be too rare to count


class Belief(Protocol):
    """A batch of states. Arrays have one row for each."""

    seen: Ints  # [state, site]: the outcome, or -1

    @property
    def exact(self) -> bool:
        """Whether `chances` and `worth` are the model's own, so that a policy's value can be summed, not simulated."""

    @property
    def learns(self) -> bool:
        """Whether the visits also teach it the model's params. Its chances and gains are then costly to ask for."""

    @property
    def cells(self) -> int:
        """The numbers that one state holds."""

    def seconds(self, with_gains: bool) -> float:
        """About how long one state takes over one visit. It sizes simulations, so it is counted and never timed."""

    def take(self, rows: Ints) -> Self:
        """A copy of these states."""

    def observe(self, sites: Ints, outcomes: Ints) -> None:
        """Add one outcome to each state whose site is not NO_SITE."""

    def observe_all(self, sites: Ints, outcomes: Ints) -> None:
        """Add many outcomes to the only state."""

    def end_round(self) -> None:
        """All that was observed was real, and not imagined while a batch was put together."""

    def chances(self, sites: Ints) -> Floats:
        """[state, place, outcome], for unvisited `sites` [state or 1, place]. For others it is anything finite."""

    def worth(self) -> Floats:
        """[state, kind]: the final utility, were the survey to end here."""

    def gains(self) -> Floats:
        """[state, site, kind]: how much visiting an unvisited site is expected to add to `worth`."""

    def score(self, worlds: Ints, owners: Ints) -> Score:
        """What ending in state `owners[world]` earns in each world [world, node]."""
