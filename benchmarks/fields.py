"""Surveys with no earlier data: real fields beside kriging and cluster sampling, and the wait for `next` and `fit`."""

import csv
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Bench, Figure
from sampling import defines

TITLE = "Surveys from a cold start"
METHOD = """
`../shared/fields/run.py` replays five real fields, each in its eight mirror images: a fifth of the cells, in ten
rounds, with the same priors for every field. Figures are means over the images, and are pooled with the cells as
weights. The rivals are a systematic design with indicator kriging for the map, and adaptive cluster sampling for finds.
The fields are those of Besag (`endive`), Gumpertz, Graham and Ristaino (`pepper_f2`), Pethybridge and Madden (`hpmv`,
`hops_1997`) and Gottwald and others (`ctv`), from the R packages agridat and epiphy.

`next` is timed with its kernels compiled, at the start and after rounds of its own advice, and answers a query of the
total each time. The scattered points are those of `examples/weeds_field.pdecm`, made up afresh, with about six
neighbours each, on the globe, and with two crews that return to the car.
"""
AIM = 0.8  # of kriging's wrong cells
POINTS = 20_000
METRES_APART = 11.0
METRES_A_DEGREE = 111_195.0


def measure(bench: Bench) -> Iterator[Figure]:
    yield from on_a_grid(bench)
    yield from on_scattered_points(bench)
    yield from pilot(bench)
    yield from real_fields(bench)


def real_fields(bench: Bench) -> Iterator[Figure]:
    folder = bench.shared / "fields"
    baselines = json.loads((folder / "baselines.json").read_text())
    environment = os.environ | {"PDECM": bench.pdecm()[0]}
    command = bench.python(folder / "run.py", "--jobs", os.cpu_count())
    lines = subprocess.run(command, env=environment, capture_output=True, text=True).stdout.splitlines()
    for name, *words in filter(None, map(str.split, lines)):
        if name in baselines:
            cells = baselines[name]["cells"]
            right, claimed, kriged, _, brier, kriged_brier, _, found, clustered = map(float, words[:9])
            detail = (
                f"{right:g} of {cells:,} right, {claimed:g} claimed, {kriged:g} by kriging; Brier {brier:g} against "
                f"{kriged_brier:g}; {found:g} found against {clustered:g}; intervals hold in {words[10]}, {words[11]}"
            )
            yield Figure(f"{name}: cells wrong / kriging's", (cells - right) / (cells - kriged), detail=detail)
    checks = [found for line in lines if (found := re.fullmatch(r"(?:ok|short) +(.*?) +(\S+), at (\w+) (\S+)", line))]
    for what, figure, side, limit in (check.groups() for check in checks):
        yield Figure(f"All fields: {what}", float(figure), **{f"at_{side}": float(limit)})
    yield Figure("All fields: cells wrong / kriging's, against the aim", float(checks[0][2]), at_most=AIM)


def on_a_grid(bench: Bench) -> Iterator[Figure]:
    model = bench.scratch / "map.pdecm"
    model.write_text((bench.shared / "fields/map.draft").read_text())
    with (bench.shared / "fields/endive.csv").open() as file:
        truth = {(row["R"], row["C"]): row["Sick"] for row in csv.DictReader(file)}
    yield from waits(bench, "2,506 cells", [model], "Sick", truth, (0, 5, 9), seconds=2)


def on_scattered_points(bench: Bench) -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    east, north = (rng.random((2, POINTS)) - 0.5) * METRES_APART * POINTS**0.5
    waves = rng.normal(size=(2, 40)) / 25
    patches = np.cos(np.outer(east, waves[0]) + np.outer(north, waves[1]) + rng.uniform(0, 7, 40)).sum(axis=1)
    has_weeds = patches + 3 * rng.normal(size=POINTS) > 4
    lon = 5.7 + east / METRES_A_DEGREE / np.cos(np.radians(50.9))
    lat = 50.9 + north / METRES_A_DEGREE
    plots = bench.scratch / "plots.csv"
    plots.write_text("plot,lon,lat\n" + "".join(f"{n + 1},{lon[n]:.7f},{lat[n]:.7f}\n" for n in range(POINTS)))
    truth = {(str(n + 1),): int(weed) for n, weed in enumerate(has_weeds)}
    model = [bench.examples / "weeds_field.pdecm", *defines(plots=plots, teams=2, trips=10, minutes=240)]
    yield from waits(bench, "20,000 points, two crews", model, "Weed", truth, (0, 5), seconds=10)


def waits(
    bench: Bench, name: str, model: list, prv: str, truth: dict, rounds: tuple[int, ...], seconds: float
) -> Iterator[Figure]:
    sheet = bench.scratch / f"{prv}.csv"
    command = bench.pdecm("next", *model, "--sheet", sheet)
    sheet.write_text("")
    for done in range(max(rounds) + 1):
        if done in rounds:
            bench.time(command, repeats=1)
            timing = bench.time(command, repeats=3)
            yield Figure(f"`next` on {name}, after {done} rounds: seconds", timing.seconds, at_most=seconds)
            if done == max(rounds):
                yield Figure(f"`next` on {name}, after {done} rounds: megabytes", timing.megabytes, at_most=1000)
        bench.time([*command, "--append"], repeats=1)
        fill_in(sheet, prv, truth)


def fill_in(sheet: Path, prv: str, truth: dict) -> None:
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    ids = len(next(iter(truth)))
    for row in rows:
        row[header.index(prv)] = truth[tuple(row[:ids])]
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def pilot(bench: Bench) -> Iterator[Figure]:
    header, *rows = (bench.shared / "data/hops_1997.csv").read_text().splitlines()
    sheet = bench.scratch / "pilot.csv"
    for visits in (22, 250):
        sheet.write_text("\n".join([header, *np.random.default_rng(0).choice(rows, visits, replace=False)]) + "\n")
        command = bench.pdecm("fit", bench.shared / "models/hops.pdecm", "rate", "across", "along", "--sheet", sheet)
        bench.time(command, repeats=1)
        yield Figure(f"`fit` on {visits} of 1,275 plants: seconds", bench.time(command, repeats=3).seconds, at_most=2)
