"""The families that take named distributions, limits on risk and queues."""

from collections.abc import Iterator

from harness import Bench, Figure
from plans import RUNS, figure_of, runs_of

TITLE = "Families with distributions, limits on risk and queues"
METHOD = "Five more families of `../shared/families`, run and judged as in the topic `plans`."
FAMILIES = ("stock", "reviews", "portfolio", "repairs", "upkeep")


def measure(bench: Bench) -> Iterator[Figure]:
    for family in FAMILIES:
        yield figure_of(family, [run for size, seed in RUNS for run in runs_of(bench, family, size, seed)])
