"""Families of decision problems at real sizes, each beside a script that was written for it alone."""

import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Bench, Figure

TITLE = "Plans for families of problems"
METHOD = (
    "`../shared/families/run.py` makes each problem in three or four phrasings, and gives pdecm twice the time of the "
    "family's own script, or 3 s. A run passes if its plan is feasible, is worth what it says, is as good as the "
    "script's (to 0.2% unless the script proves its own), and has a true bound as close as the family asks. Each "
    "phrasing of the fourteen families there is run once on seeds 1 to 3 at the usual size, and on seed 1 at the "
    "large one. The six in `benchmarks/families` are run on seed 1 at the usual size. A speed is the script's time "
    "over ours, as a geometric mean, for the runs in which the script proves its plan. The detail has seed 1's "
    "times."
)
SHARED = (
    *("assignment", "bridges", "coverage", "depots", "dispatch", "jobs", "loans"),
    *("overdraft", "roster", "schemes", "sensors", "suppliers", "triage", "vaccination"),
)
RUNS = (("usual", 1), ("usual", 2), ("usual", 3), ("large", 1))

_PEER = re.compile(r"\w+: peer \S+(?P<proved> proved,)? (?P<seconds>[\d.]+) s")
_OURS = re.compile(r"  (?:ok  |FAIL) (?P<name>\w+): .*?(?P<seconds>[\d.]+) s, \d+ MB *(?P<faults>.*)")


@dataclass(frozen=True)
class Run:
    phrasing: str
    size: str
    seed: int
    seconds: float
    peer_seconds: float
    is_proved_by_peer: bool
    faults: str


def measure(bench: Bench) -> Iterator[Figure]:
    every = []
    for family in SHARED:
        every += (runs := [run for size, seed in RUNS for run in runs_of(bench, family, size, seed)])
        yield figure_of(family, runs)
    for size in ("usual", "large"):
        speed = _speed([run for run in every if run.size == size])
        yield Figure(f"The fourteen, {size} size: times the proving scripts' speed", speed, at_least=1)
    for path in sorted(Path(__file__).with_name("families").glob("*.py")):
        yield figure_of(path.stem, list(runs_of(bench, str(path), "usual", 1)))


def runs_of(bench: Bench, family: str, size: str, seed: int) -> Iterator[Run]:
    command = [sys.executable, bench.shared / "families" / "run.py", family, "--size", size, "--seed", str(seed)]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PDECM": bench.pdecm()[0]})
    print(finished.stdout, end="", file=sys.stderr, flush=True)
    if not (peer := _PEER.match(finished.stdout)):
        raise RuntimeError(f"{family}: {finished.stderr}")
    for ours in _OURS.finditer(finished.stdout):
        times = float(ours["seconds"]), float(peer["seconds"])
        yield Run(ours["name"], size, seed, *times, bool(peer["proved"]), ours["faults"])


def figure_of(family: str, runs: list[Run]) -> Figure:
    notes = []
    for size in dict.fromkeys(run.size for run in runs):
        first = [run for run in runs if (run.size, run.seed) == (size, 1)]
        least, most = min(run.seconds for run in first), max(run.seconds for run in first)
        notes.append(f"{size} {least:.2g} to {most:.2g} s against {first[0].peer_seconds:.2g}")
    if any(run.is_proved_by_peer for run in runs):
        notes.append(f"speed {_speed(runs):.2g}")
    notes += [f"`{run.phrasing}`, {run.size}, seed {run.seed}: {run.faults}" for run in runs if run.faults]
    passed = sum(not run.faults for run in runs)
    return Figure(f"{family}: runs that pass", passed, at_least=len(runs), detail="; ".join(notes))


def _speed(runs: list[Run]) -> float:
    return statistics.geometric_mean(run.peer_seconds / run.seconds for run in runs if run.is_proved_by_peer)
