"""What it is worth to learn the uncertain params."""

import json
from collections.abc import Iterator

from harness import Bench, Figure

TITLE = "Sensitivity"
METHOD = """
`pdecm sensitivity` on `shared/cases/sensitivity/sick_sicker`, a cohort over 30 years with four strategies and eight
uncertain params: the plan, the EVPI, and each param's ends, switches and EVPPI. The memory is that of the largest
process. One core must give the same result as all.
"""
DRAWS = 10_000


def measure(bench: Bench) -> Iterator[Figure]:
    [model] = (
        path for path in (bench.shared / "cases" / "sensitivity").glob("sick_sicker.*") if path.suffix != ".json"
    )
    command = bench.pdecm("sensitivity", model, "--draws", DRAWS, "--json")
    unit, every, one = bench.compare(bench.imports, command, [*command, "--jobs", "1"])
    [result] = json.loads(every.output)["results"]
    name = f"Sick-sicker, {DRAWS:,} draws"
    detail = f"{every}; EVPI {result['evpi']:,.0f} ± {result['stderr']:.0f}; on one core {one}"
    yield Figure(f"{name}: units", every.seconds / unit.seconds, at_most=15, detail=detail)
    yield Figure(f"{name}: MB", every.megabytes, at_most=300)
    yield Figure(f"{name}: results that differ on one core", int(every.output != one.output), at_most=0)
