"""A shared queue, beside a script that was written for that model alone."""

import json
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Figure, Timing

TITLE = "A shared queue"
METHOD = """
The model is that of `shared/families/repairs.py`: each period, crews for 8% of the machines repair or service them. The
peer is that family's script, a Lagrangian index policy in numpy and scipy, which simulates 200 episodes. Both read the
same file and give a value, its standard error and a bound; neither writes the scores. The alike machines have the same
model, with one set of figures for a quarter of them and another for the rest.
"""
MACHINES = 100_000
PERIODS = 24
ALIKE = f"""
param n = 1000
logvar K in 1..n
logvar T in 1..{PERIODS}
data Breaks(K): number = if K <= n / 4 then 0.25 else 0.1
data Loss(K): number = if K <= n / 4 then 12 else 30
prv Down(K, T): bool
action Repair(K, T): bool given Down(K, T) by priority over T
prob Down(K, 1) = Breaks(K)
prob Down(K, T + 1) = if Down(K, T) then 1 - 0.8 * Repair(K, T) else Breaks(K) * (if Repair(K, T) then 0.25 else 1)
utility outage = -Loss(K) * Down(K, T)
utility labour = -4 * Repair(K, T)
restrict Repair(K, T) = true at most n * 2 / 25 per T
solve meu
"""


def measure(bench: Bench) -> Iterator[Figure]:
    yield from _distinct(bench)
    model = bench.scratch / "alike.pdecm"
    model.write_text(ALIKE, encoding="utf-8")
    few, many = bench.compare(*(bench.pdecm("run", model, "-D", f"n={n}", "--json") for n in (10**3, 10**9)), repeats=9)
    name = "10^9 alike machines"
    detail = f"{many} against {few}"
    yield Figure(f"{name}: time over that of 10^3", many.seconds / few.seconds, at_most=1, detail=detail)
    yield Figure(f"{name}: % below the bound", _gap(many), at_most=1)


def _distinct(bench: Bench) -> Iterator[Figure]:
    family = bench.shared / "families" / "repairs.py"
    model = _written(family, bench.scratch)
    script = bench.python(family.with_name("run.py"), "--peer", family)
    ours, peer = bench.compare(bench.pdecm("run", model, "--json"), script, repeats=3)
    name = f"10^5 distinct machines, {PERIODS} periods"
    detail = f"{ours} against {peer}"
    yield Figure(f"{name}: times faster than the script", peer.seconds / ours.seconds, at_least=2, detail=detail)
    yield Figure(f"{name}: MB", ours.megabytes, at_most=2000)
    yield Figure(f"{name}: % below the bound", _gap(ours), at_most=1)
    found = _result(ours)
    theirs = json.loads(peer.output)
    detail = f"{found['expected_utility']:,.0f} ± {found['stderr']:.0f}"
    detail += f" against {theirs['value']:,.0f} ± {theirs['stderr']:.0f}"
    short = 100 * (theirs["value"] - found["expected_utility"]) / abs(theirs["value"])
    yield Figure(f"{name}: % below the script's value", short, at_most=0.2, detail=detail)


def _written(family: Path, folder: Path) -> Path:
    sys.path.insert(0, str(family.parent))
    try:
        phrasings = runpy.run_path(str(family))["make"](folder, (MACHINES, PERIODS), 1)
    finally:
        sys.path.pop(0)
    (model := folder / "repairs.pdecm").write_text(phrasings["limit"], encoding="utf-8")
    return model


def _result(timing: Timing) -> dict[str, float]:
    return dict(json.loads(timing.output)["results"][0])


def _gap(timing: Timing) -> float:
    found = _result(timing)
    return 100 * (found["bound"] - found["expected_utility"]) / abs(found["expected_utility"])
