"""The pages that the browsers read: every example's, and one of each other command. Slow examples are made small."""

import io
import shlex
from contextlib import chdir, redirect_stderr, redirect_stdout

from support import EXAMPLES

from pdecm.cli.main import invoke

FEW = "--episodes 2"
SMALLER = {
    "abundance": f"-D rows=2 -D cols=2 -D rounds=1 -D each=2 {FEW}",
    "cohort": "-D patients=100 -D years=4",
    "contacts": FEW,
    "fleet": "-D trucks=10 -D hours=12 -D months=6",
    "inspect_then_service": f"-D machines=200 -D crews=40 -D inspections=6 {FEW}",
    "survey": f"-D rows=3 -D cols=3 -D rounds=2 -D each=2 {FEW}",
    "weeds_field": f"-D trips=1 -D minutes=40 {FEW}",
}
COMMANDS = {
    **{path.stem: f"run {path.name} {SMALLER.get(path.stem, '')}" for path in sorted(EXAMPLES.glob("*.pdecm"))},
    "next": "next weeds_field.pdecm",
    "next_inspection": "next contacts.pdecm",
    "replay": "replay weeds_field.pdecm --truth weeds_field.csv -D trips=1",
    "sensitivity": "sensitivity delegation.pdecm staff tasks --range tasks=50..150",
    "why": "why hospital.pdecm 'Icu(Goran) = true'",
    "sweep": "run delegation.pdecm --sweep staff=0..40:10",
    "sweep_of_two": "run delegation.pdecm --sweep staff=0..30:5 --sweep tasks=10..70:10",
}


def make(name, folder):
    """Writes NAME.html, and the tables in the folder NAME."""
    files = ["--html", str(folder / f"{name}.html"), "--out", str(folder / name)]
    jobs = [] if name == "why" else ["--jobs", "1"]
    with chdir(EXAMPLES), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        assert invoke([*shlex.split(COMMANDS[name]), *jobs, *files]) == 0, errors.getvalue()
    return folder / f"{name}.html"
