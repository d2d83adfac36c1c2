"""Maximum likelihood, beside statsmodels."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import ROOT, Bench, Figure

TITLE = "Fitting"
METHOD = """
Both sides read a CSV file, and fit a logistic regression from coefficients of 0, with standard errors.
`bank_logistic` has six coefficients and 4,521 calls. The million records are made up, with nine columns of numbers, so
no two are alike.
"""
BANK = ["base", "talk", "mortgage", "debt", "repeat", "unreached"]
COLUMNS = [f"x{number}" for number in range(1, 10)]
ROWS = 10**6


def measure(bench: Bench) -> Iterator[Figure]:
    bank = bench.shared / "cases" / "learning" / "bank_logistic.draft"
    yield from _beside_statsmodels(bench, "bank_logistic", bank, BANK, "bank", bench.shared / "data" / "bank.csv")
    model, records = _write_records(bench)
    title = "A million records, ten coefficients"
    yield from _beside_statsmodels(bench, title, model, ["base", *COLUMNS], "records", records)


def _beside_statsmodels(
    bench: Bench, title: str, model: Path, names: list[str], kind: str, data: Path
) -> Iterator[Figure]:
    ours, peer = bench.compare(
        bench.pdecm("fit", model, *names, *(f"-D{name}=0" for name in names), "--json"),
        bench.python(ROOT / "benchmarks" / "peers" / "statsmodels_logit.py", kind, data),
    )
    found = json.loads(ours.output)["params"]
    theirs = json.loads(peer.output)
    gap = max(abs(found[name][key] - own[key]) / own["stderr"] for name, own in theirs.items() for key in own)
    detail = f"{ours} against {peer}"
    yield Figure(f"{title}: times as fast as statsmodels", peer.seconds / ours.seconds, at_least=2, detail=detail)
    yield Figure(f"{title}: largest difference in a value or its error, in standard errors", gap, at_most=1e-4)


def _write_records(bench: Bench) -> tuple[Path, Path]:
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((ROWS, len(COLUMNS)))
    outcomes = rng.logistic(size=ROWS) < inputs @ rng.normal(0, 0.5, len(COLUMNS)) - 1
    records = bench.scratch / "million.csv"
    formats = ["%.3f"] * len(COLUMNS) + ["%d"]
    np.savetxt(
        records, np.column_stack([inputs, outcomes]), formats, ",", header=",".join([*COLUMNS, "y"]), comments=""
    )
    lines = ['logvar R from "million.csv"', "prv Y(R): bool", 'observe Y(R) from "million.csv"[y]', "param base = 0"]
    for name in COLUMNS:
        lines += [f"param {name} = 0", f'data {name.upper()}(R): number from "million.csv"[{name}]']
    lines.append(f"prob Y(R) = sigmoid(base + {' + '.join(f'{name} * {name.upper()}(R)' for name in COLUMNS)})")
    model = bench.scratch / "million.pdecm"
    model.write_text("\n".join(lines), encoding="utf-8")
    return model, records
