"""Actions that observe, beside pyAgrum's solver for influence diagrams."""

import json
import math
from collections.abc import Iterator

from harness import ROOT, Bench, Command, Figure, Timing

TITLE = "Decisions that observe"
METHOD = """
The models of `shared/cases/policies`, beside pyAgrum's `ShaferShenoyLIMIDInference`. It refuses the herd as written
from two animals on, and has no resources. So it is given the outbreak already summed out, and both have a dose for each
animal, which leaves the same MEU. The herd is doubled until pyAgrum takes over 30 s. The fleet is
`benchmarks/reserved_fleet.pdecm`, with the worth of one more slot in each month.
"""
PEER = ROOT / "benchmarks" / "peers" / "pyagrum_policies.py"
FLEET = ROOT / "benchmarks" / "reserved_fleet.pdecm"
PATIENCE = 30


def measure(bench: Bench) -> Iterator[Figure]:
    yield from _pigs(bench)
    yield from _herd(bench)
    large = bench.time(_case(bench, "herd", n=10**6, doses=300_000))
    yield Figure("Herd of 10^6 with 300,000 doses: seconds", large.seconds, at_most=3, detail=_verdict(large))
    yield Figure("Herd of 10^6 with 300,000 doses: MB", large.megabytes, at_most=1000)
    long = bench.time(_case(bench, "pigs", months=120))
    yield Figure("Pig breeding, 120 months: seconds", long.seconds, detail=_verdict(long))
    for months in 12, 24:
        fleet = bench.time(bench.pdecm("run", FLEET, "-D", f"months={months}", "--json"), 1)
        yield Figure(f"Fleet of 40, {months} months: seconds", fleet.seconds, detail=_verdict(fleet))


def _pigs(bench: Bench) -> Iterator[Figure]:
    for months in range(3, 13):
        ours, peer = bench.compare(_case(bench, "pigs", months=months), bench.python(PEER, "pigs", months), repeats=1)
        lead = round(_meu(ours) - float(peer.output), 6) + 0.0
        detail = f"{_meu(ours):.4f} ({_verdict(ours)}) against {float(peer.output):.4f} ({peer})"
        yield Figure(f"Pig breeding, {months} months: MEU above pyAgrum's", lead, at_least=0, detail=detail)


def _herd(bench: Bench) -> Iterator[Figure]:
    size = 125
    while math.isfinite(bench.time(bench.python(PEER, "herd", 2 * size), repeats=1, timeout=PATIENCE).seconds):
        size *= 2
    ours, peer = bench.compare(_case(bench, "herd", n=size, doses=size), bench.python(PEER, "herd", size), repeats=3)
    name = f"Herd of {size:,}"
    ratio = peer.seconds / ours.seconds
    yield Figure(f"{name}: times faster than pyAgrum", ratio, at_least=2, detail=f"{ours} against {peer}")
    yield Figure(f"{name}: relative difference in MEU", abs(_meu(ours) / float(peer.output) - 1), at_most=1e-9)


def _case(bench: Bench, name: str, **params: int) -> Command:
    defines = (part for param, value in params.items() for part in ("-D", f"{param}={value}"))
    return bench.pdecm("run", bench.shared / "cases" / "policies" / f"{name}.pdecm", *defines, "--json")


def _meu(timing: Timing) -> float:
    return float(json.loads(timing.output)["results"][0]["expected_utility"])


def _verdict(timing: Timing) -> str:
    return f"{json.loads(timing.output)['results'][0]['status']}; {timing}"
