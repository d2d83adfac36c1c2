"""The posterior of uncertain params, beside NumPyro, and at real sizes."""

import json
import re
from collections.abc import Iterator

import numpy as np
from harness import ROOT, Bench, Figure

TITLE = "Posteriors"
METHOD = """
`bank_logistic` is a logistic regression with six coefficients on 4,521 calls. `bank_jobs` has an effect for each of
twelve jobs, with an uncertain spread; pdecm also plans the next calls. NumPyro runs four chains of NUTS at once, each
of 1,000 draws after 1,000 of warm-up. Effective draws are the fewest of any param.
The larger models are on made-up records.
"""
RECORDS = """
logvar R from "records.csv"
prv Y(R): bool
observe Y(R) from "records.csv"[y]
param base ~ normal(0, 2)
query base
"""
LARGE = {
    "100,000 records, three coefficients": RECORDS
    + """
data X(R): number from "records.csv"[x]
data Z(R): number from "records.csv"[z]
param a ~ normal(0, 2)
param b ~ normal(0, 2)
prob Y(R) = sigmoid(base + a * X(R) + b * Z(R))
""",
    "100,000 records, 1,000 group effects": RECORDS
    + """
logvar J in 1..1000
data Group(R): J from "records.csv"[group]
param spread ~ lognormal(-1, 1)
param Effect(J) ~ normal(0, spread)
prob Y(R) = sigmoid(base + Effect(Group(R)))
""",
    "a random walk of 200 steps": """
logvar T in 1..200
param step ~ lognormal(-2, 1)
param Level(T) ~ normal(if T == 1 then 2 else Level(T - 1), if T == 1 then 1 else step)
prv Count(T): 0..2000
prob Count(T) = poisson(exp(Level(T)))
observe Count(T) from "counts.csv"[t, count]
query step
""",
}


def measure(bench: Bench) -> Iterator[Figure]:
    for name in ("bank_logistic", "bank_jobs"):
        yield from _beside_numpyro(bench, name)
    _write_records(bench)
    for name, text in LARGE.items():
        (model := bench.scratch / "posterior.pdecm").write_text(text, encoding="utf-8")
        timing = bench.time(bench.pdecm("run", model, "--json"), repeats=3)
        [result] = json.loads(timing.output)["results"]
        yield Figure(f"{name}: seconds", timing.seconds, detail=f"{timing}, by {result['method']}")
        yield Figure(f"{name}: effective draws", _effective(result), at_least=4000, detail=result["convergence"])


def _beside_numpyro(bench: Bench, name: str) -> Iterator[Figure]:
    ours, peer = bench.compare(
        bench.pdecm("run", bench.shared / "cases" / "learning" / f"{name}.draft", "--json"),
        bench.python(ROOT / "benchmarks" / "peers" / "numpyro_bank.py", name, bench.shared / "data" / "bank.csv"),
        repeats=3,
    )
    theirs = json.loads(peer.output)
    results = [each for each in json.loads(ours.output)["results"] if each.get("query") in theirs["moments"]]
    gaps = []
    for result in results:
        mean, deviation = theirs["moments"][result["query"]]
        gaps.append(abs(result["answers"][0]["mean"] - mean) / deviation)
    effective = _effective(results[0])
    detail = f"{ours} against {peer}"
    yield Figure(f"{name}: times as fast as NumPyro", peer.seconds / ours.seconds, at_least=10, detail=detail)
    detail = f"{effective:,.0f} against {theirs['effective']:,.0f}"
    yield Figure(f"{name}: times NumPyro's effective draws", effective / theirs["effective"], at_least=1, detail=detail)
    yield Figure(f"{name}: largest difference of a mean from NumPyro's, in deviations", max(gaps), at_most=0.15)


def _effective(result: dict[str, str]) -> float:
    return float(re.findall(r"([\d,]+) effective", result["convergence"])[0].replace(",", ""))


def _write_records(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    group = rng.integers(1000, size=100_000)
    x, z = rng.standard_normal((2, len(group)))
    y = rng.logistic(size=len(group)) < -1 + 0.5 * x + rng.normal(0, 0.5, 1000)[group]
    counts = rng.poisson(np.exp(2 + rng.normal(0, 0.1, 200).cumsum()))
    for name, header, columns in (
        ("records.csv", "group,x,z,y", (group + 1, x, z, y)),
        ("counts.csv", "t,count", (np.arange(1, 201), counts)),
    ):
        np.savetxt(bench.scratch / name, np.column_stack(columns), "%g", ",", header=header, comments="")
