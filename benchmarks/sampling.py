"""Adaptive sampling: exact policies, the quality of approximate ones, real fields, and the speed of a map."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Bench, Figure, Timing

TITLE = "Adaptive sampling"
METHOD = (
    "Values on the 10x10 field (two classes, coupling 0.5) are expected numbers of sites right, scored against drawn "
    "worlds. Each real field is surveyed with params fitted to the other field or year, and a fifth of its sites are "
    "visited. Belief propagation is timed in process, once compiled, from uniform messages to every marginal within "
    "1e-4 of its limit, with a tenth of the sites seen; PGMax is jitted, and gets the fewest iterations "
    "that reach that."
)
PEER = Path(__file__).parent / "peers" / "pgmax_grid.py"
POLICIES = "default,lookahead,rollout,lsdp,fixed,bpmax,grid,random"
FIELD_TARGETS = {10: (61.4, 63.8), 20: (68.3, 70.8), 40: (78.4, 81.2)}  # steps: random, and the default
REAL_FIELDS = [
    ("pepper", "pepper_f2", "pepper_f1"),
    ("pepper", "pepper_f1", "pepper_f2"),
    ("hops", "hops_1997", "hops_1996"),
    ("hops", "hops_1996", "hops_1997"),
]


def measure(bench: Bench) -> Iterator[Figure]:
    yield from small_fields(bench)
    yield from large_field(bench)
    yield from real_fields(bench)
    yield from next_visit(bench)
    for side in (10, 20, 50, 100):
        for classes in (2, 4):
            own, peer = json.loads(bench.time(bench.python(PEER, side, classes), repeats=1).output)
            name = f"One map, {side}x{side}, {classes} classes: times faster than PGMax"
            yield Figure(name, peer / own, at_least=2, detail=f"{1000 * own:.3g} ms against {1000 * peer:.3g} ms")


def defines(**params: object) -> list[str]:
    return [word for name, value in params.items() for word in ("-D", f"{name}={value}")]


def answer(bench: Bench, *arguments: object) -> tuple[Any, Timing]:
    timing = bench.time(bench.pdecm(*arguments, "--json"), repeats=1)
    return json.loads(timing.output), timing


def survey(bench: Bench, criterion: str, *flags: str, **params: object) -> tuple[Any, Timing]:
    model = bench.shared / f"cases/sampling/field_{criterion}.pdecm"
    record, timing = answer(bench, "run", model, *flags, *defines(**params))
    return record["results"][0], timing


def small_fields(bench: Bench) -> Iterator[Figure]:
    for criterion, params in ("map", {"steps": 6}), ("mpm", {"steps": 8, "alpha": 0.3}):
        name = f"4x4, {criterion}, {params['steps']} steps"
        exact, timing = survey(bench, criterion, rows=4, cols=4, **params)
        yield Figure(f"{name}: seconds to the proved optimum", timing.seconds, at_most=5)
        yield Figure(f"{name}: megabytes", timing.megabytes, at_most=1000)
        best, _ = survey(bench, criterion, "--policy", "best", rows=4, cols=4, **params)
        shortfall = max(100 * (1 - best["value"] / exact["value"]), 0)
        yield Figure(f"{name}: per cent that `best` falls short", shortfall, at_most=0.5, detail=best["description"])


def large_field(bench: Bench) -> Iterator[Figure]:
    for steps, (chance, target) in FIELD_TARGETS.items():
        name = f"10x10, {steps} steps"
        size = {"rows": 10, "cols": 10, "steps": steps}
        baselines, _ = survey(bench, "mpm", "--policy", "random,bpmax,lookahead", "--episodes", "10000", **size)
        for row in baselines["policies"]:
            bounds = (chance - 0.2, chance + 0.2) if row["policy"] == "random" else ()
            yield Figure(f"{name}: {row['policy']}", row["value"], *bounds, detail=f"± {row['stderr']:.2g}")
        best, _ = survey(bench, "mpm", "--episodes", "20000", **size)
        yield Figure(f"{name}: default", best["value"], target, detail=f"± {best['stderr']:.2g}; {best['description']}")
        yield Figure(f"{name}: seconds for a plain `run`", survey(bench, "mpm", **size)[1].seconds, at_most=2)


def real_fields(bench: Bench) -> Iterator[Figure]:
    for name, field, other in REAL_FIELDS:
        model = bench.shared / f"models/{name}.pdecm"
        data = bench.shared / "data"
        fit, timing = answer(bench, "fit", model, "rate", "across", "along", "--sheet", data / f"{other}.csv")
        params = {param: round(found["value"], 3) for param, found in fit["params"].items()}
        yield Figure(f"Fit to {other}: seconds", timing.seconds, detail=" ".join(defines(**params)))
        flags = ("--truth", data / f"{field}.csv", "--policy", POLICIES, *defines(**params))
        shares = {
            row["policy"]: 100 * row["right"] / row["sites"]
            for row in answer(bench, "replay", model, *flags)[0]["results"]
        }
        others = ", ".join(f"{policy} {share:.1f}" for policy, share in shares.items() if policy != "default")
        yield Figure(f"Replay on {field}: per cent right by the default", shares["default"], detail=others)


def next_visit(bench: Bench) -> Iterator[Figure]:
    draw = random.Random(0)
    sheet = bench.scratch / "visits.csv"
    for visits in (0, 1000):
        sites = (divmod(site, 100) for site in draw.sample(range(10_000), visits))
        rows = [f"{row + 1},{column + 1},{(column > 50) != (draw.random() < 0.2)}\n" for row, column in sites]
        sheet.write_text("R,C,Weed\n" + "".join(rows))
        model = bench.shared / "cases/sampling/field_mpm.pdecm"
        timing = bench.time(bench.pdecm("next", model, "--sheet", sheet, *defines(rows=100, cols=100, steps=2000)))
        yield Figure(
            f"`next` on 100x100 after {visits:,} visits: seconds", timing.seconds, at_most=3, detail=str(timing)
        )
