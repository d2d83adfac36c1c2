"""Public Bayesian and Markov networks, beside pyAgrum and beside their known answers."""

import gzip
import json
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT, Bench, Figure, Timing

TITLE = "Other tools' networks"
METHOD = """
`pdecm run FILE --json` on the networks of `shared/networks`, as they are. A Bayesian network from the bnlearn
repository is run for all its marginals, given up to five leaves. pyAgrum reads the unpacked file and uses
`LazyPropagation`, with its default threads and with one; the faster counts. Where it takes over half a second, the
target is twice its speed. An instance of the UAI 2014 competition is run for all marginals, for ln Z and for the most
probable world; the figure is the slowest of the three, and each is exact or optimal unless the detail says otherwise.
"""
SLOW_SECONDS = 0.5


def measure(bench: Bench) -> Iterator[Figure]:
    folder = bench.shared / "networks"
    answers = json.loads((folder / "answers.json").read_text())
    gains = []
    errors = []
    for name, answer in answers.items():
        path = folder / answer["file"]
        if path.suffix == ".uai":
            continue
        ours, peer = beside_pyagrum(bench, path, answer["evidence"])
        errors.append(marginals_error(json.loads(ours.output)["results"], answer, states_of(path)))
        if peer is None:
            yield Figure(f"{name}: seconds", ours.seconds, detail=f"{ours}; pyAgrum does not finish in 4 GB")
            continue
        gains.append(peer.seconds / ours.seconds)
        target = 2 if peer.seconds > SLOW_SECONDS else 0.4
        yield Figure(f"{name}: times as fast as pyAgrum", gains[-1], at_least=target, detail=f"{ours} against {peer}")
    yield Figure("Geometric mean: times as fast as pyAgrum", statistics.geometric_mean(gains), at_least=1)
    yield Figure("Largest error in one of their marginals", max(errors), at_most=1e-6)
    imported = bench.time(bench.pdecm("import", folder / "diabetes.bif.gz"), repeats=3)
    yield Figure("diabetes: seconds to print as a model", imported.seconds, detail=str(imported))
    for name, answer in answers.items():
        if answer["file"].endswith(".uai"):
            yield instance(bench, name, folder / answer["file"], answer)


def beside_pyagrum(bench: Bench, path: Path, evidence: dict[str, str]) -> tuple[Timing, Timing | None]:
    unpacked = bench.scratch / path.stem
    unpacked.write_bytes(gzip.decompress(path.read_bytes()))
    observed = (f"--with=observe {name} = {spelled(state)}" for name, state in evidence.items())
    ours = bench.pdecm("run", path, *observed, "--json")
    peer = bench.python(ROOT / "benchmarks" / "peers" / "pyagrum_marginals.py", unpacked, json.dumps(evidence))
    try:
        mine, *theirs = bench.compare(ours, [*peer, "0"], [*peer, "1"], repeats=3, timeout=60)
    except RuntimeError:
        return bench.time(ours, repeats=3), None
    return mine, min(theirs, key=lambda timing: timing.seconds)


def spelled(state: str) -> str:
    return state if state.isdigit() or state in ("true", "false") else f'"{state}"'


def states_of(path: Path) -> dict[str, list[str]]:
    """Of each variable of a BIF file, in the order that its known answers have."""
    blocks = gzip.decompress(path.read_bytes()).decode().split("variable ")[1:]
    return {block.split()[0]: block.split("{")[2].split("}")[0].replace(",", " ").split() for block in blocks}


def marginals_error(results: list[dict], answer: dict, states: dict[str, list[str]]) -> float:
    found = {result["query"].rstrip("_"): result["answers"][0]["distribution"] for result in results}
    return max(
        abs(found[name.rstrip("_")].get(state, 0) - chance)
        for name, chances in answer["marginals"].items()
        for state, chance in zip(states.get(name) or map(str, range(len(chances))), chances, strict=True)
    )


def instance(bench: Bench, name: str, path: Path, answer: dict) -> Figure:
    tasks = {
        "marginals": ([], lambda results: marginals_error(results, answer, {})),
        "ln Z": (["--with", "solve logz"], lambda results: results[0]["log_z"] - answer["log10_z"] * math.log(10)),
        "world": (["--with", "solve map"], lambda results: results[0]["log_weight"] - answer["map_ln_weight"]),
    }
    timings = []
    details = []
    for task, (flags, error_of) in tasks.items():
        timings.append(bench.time(bench.pdecm("run", path, *flags, "--json"), repeats=1))
        results = json.loads(timings[-1].output)["results"]
        error = abs(error_of(results))
        details.append(f"{task} {timings[-1].seconds:.2g} s")
        if any(result["status"] not in ("exact", "optimal") for result in results):
            details[-1] += f" (estimated, off by {error:.1g})"
        elif error > 1e-4:
            raise RuntimeError(f"{name}: {task} is off by {error}, and is not called an estimate")
    detail = f"{', '.join(details)}; {max(timing.megabytes for timing in timings):,.0f} MB"
    return Figure(f"{name}: seconds", max(each.seconds for each in timings), at_most=answer["seconds"], detail=detail)
