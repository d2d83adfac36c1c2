"""Measure every topic on a fresh install and rewrite docs/benchmarks.md; or measure and print the topics named."""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile
import tomllib
import traceback
import venv
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

from harness import ROOT, Bench, Figure

TOPICS = [
    "startup",
    "inference",
    "decisions",
    "plans",
    "risks",
    "policies",
    "queues",
    "sensitivity",
    "inspection",
    "sampling",
    "fields",
    "analysts",
    "networks",
    "fitting",
    "posteriors",
    "trades",
    "editor",
]
PAGE = ROOT / "docs" / "benchmarks.md"
INTRODUCTION = """\
# Benchmarks

`python benchmarks/run.py` wrote this page in one run. It installs pdecm, with its bytecode, and the peers into a new
environment. `python benchmarks/run.py TOPIC` measures one topic and only prints it; `--here` skips the install.

Unless a topic says otherwise, a time is the wall time of a whole process, from start to exit, and the median of several
runs in which the rivals take turns. Memory is the peak resident size. A *unit* is the time of
`python -c "import numpy, lark, typer"`.
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--here", action="store_true", help="use this environment, and install nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.here:
            return subprocess.call([install(Path(scratch)), __file__, "--here", *arguments.topics])
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch, "cache"))
        bench = Bench(Path(scratch))
        bench.time(bench.pdecm("run", bench.examples / "delegation.pdecm"), repeats=1)  # fills the parser's cache
        sections = {}
        for topic in arguments.topics or TOPICS:
            sections[topic] = measure(topic, bench)
            if not arguments.topics:  # after each, so that an interrupted run keeps what it has
                PAGE.write_text("\n".join(page(sections, bench)), encoding="utf-8")
    return any(figure.name == "Failed" for figures in sections.values() for figure in figures)


def install(folder: Path) -> Path:
    venv.create(folder, with_pip=True)
    python = folder / "bin" / "python"
    subprocess.check_call([python, "-m", "pip", "install", "--quiet", f"{ROOT}[test]", *peers()])
    return python


def peers() -> list[str]:
    return list(tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["dependency-groups"]["bench"])


def measure(topic: str, bench: Bench) -> list[Figure]:
    """A topic that fails keeps the figures it had, and says that it failed."""
    figures = []
    try:
        for figure in import_module(topic).measure(bench):
            print(row(figure), flush=True)
            figures.append(figure)
    except Exception as problem:
        traceback.print_exc()
        figures.append(Figure("Failed", 1, at_most=0, detail=f"the measurement ended in {type(problem).__name__}"))
    return figures


def page(sections: dict[str, list[Figure]], bench: Bench) -> Iterator[str]:
    yield INTRODUCTION
    yield f"Measured on {machine()}. One unit was {bench.unit}.\n"
    targets = [figure for figures in sections.values() for figure in figures if figure.target]
    missed = [figure for figure in targets if not figure.met]
    yield f"{len(targets) - len(missed)} of {len(targets)} targets are met." + (" Missed:\n" if missed else "")
    yield from (f"- {figure.name}: {shown(figure.value)}, where the target is {figure.target}." for figure in missed)
    for topic, figures in sections.items():
        module = import_module(topic)
        yield f"\n## {module.TITLE}\n\nTopic `{topic}`. {module.METHOD.strip()}\n"
        yield "| figure | measured | target | | detail |\n| --- | ---: | --- | --- | --- |"
        yield from map(row, figures)
    yield ""


def row(figure: Figure) -> str:
    verdict = "" if not figure.target else "met" if figure.met else "**missed**"
    return f"| {figure.name} | {shown(figure.value)} | {figure.target} | {verdict} | {figure.detail} |"


def shown(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def machine() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    wanted = {"numpy", "highspy", "numba", *(re.split(r"[^\w-]", peer)[0].lower() for peer in peers())}
    versions = sorted({f"{each.name} {each.version}" for each in distributions() if each.name.lower() in wanted})
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}, "
        f"with Python {platform.python_version()}, {', '.join(versions)}"
    )


if __name__ == "__main__":
    sys.exit(main())
