"""Runs the examples, and puts each dependency to work, with nothing installed but pdecm and its `cluster` extra.

Any arguments name examples to leave out.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import openpyxl
import pyarrow.csv
import pyarrow.parquet
from distributed import LocalCluster
from pygments.lexers import get_lexer_by_name

from pdecm.cli.main import invoke

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
PLAIN_FIELD = EXAMPLES.parent / "tests" / "surveys" / "plain_field.pdecm"
LIKE_ANOTHER = {"abundance", "survey"}  # slow to compile; weeds_field uses the same libraries
BRIEFLY = "--time-limit", "2", "--episodes", "3"
NETWORK = """network garden {}
variable Rain { type discrete [ 2 ] { yes, no }; }
probability ( Rain ) { table 0.25, 0.75; }
"""
UNKNOWN_USER = "import pwd, runpy; pwd.getpwuid = {}.__getitem__; runpy.run_module('pdecm', run_name='__main__')"


def pdecm(*arguments, given=b""):
    command = [sys.executable, "-m", "pdecm", *map(str, arguments)]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True, timeout=300).stdout.decode()


def answers(*arguments):
    return json.loads(pdecm("run", *arguments, "--json"))["results"]


def examples_and_their_reports(left_out):
    """In this process, which loads the libraries once for all of them."""
    for model in sorted(each for each in Path().glob("*.pdecm") if each.stem not in left_out):
        report = model.with_suffix(".html")
        with redirect_stdout(io.StringIO()):
            assert invoke(["run", model.name, *BRIEFLY, "--html", report.name, "--out", model.stem]) == 0, model
        assert "<svg" in report.read_text(encoding="utf-8"), model


def other_commands():
    pdecm("fmt", "--check", ".")
    assert "digraph" in pdecm("explain", "hospital.pdecm", "--graph")
    assert "Delegate" in pdecm("why", "delegation.pdecm", "Delegate(3) = false")
    assert "0.4929" in pdecm("fit", PLAIN_FIELD, "rate", "patchiness", "--sheet", PLAIN_FIELD.with_suffix(".csv"))
    assert pdecm("next", "weeds_2x2.pdecm", "--sheet", "visits.xlsx", "--append")
    assert openpyxl.load_workbook("visits.xlsx").active.max_row > 1
    Path("garden.bif").write_text(NETWORK)
    Path("garden.pdecm").write_text(pdecm("import", "garden.bif"))
    assert "0.25" in pdecm("run", "garden.pdecm")


def a_workbook_and_parquet():
    table = pyarrow.csv.read_csv("renewals.csv")
    book = openpyxl.Workbook()
    for row in table.column_names, *(list(row.values()) for row in table.to_pylist()):
        book.active.append(row)
    book.save("renewals.xlsx")
    best = answers("renewals.pdecm")[0]["expected_utility"]
    pyarrow.parquet.write_table(table, "renewals.parquet")
    for name in "renewals.xlsx", "renewals.parquet":
        assert answers("renewals.pdecm", "-D", f"customers={name}")[0]["expected_utility"] == best


def accents():
    Path("towns.pdecm").write_text('logvar T from "towns.csv"[id]\nprv A(T): bool\nprob A(T) = 0.5\nquery A(T)')
    for name, encoding in ("Crème", "cp1252"), ("Łódź", "cp1250"):
        Path("towns.csv").write_bytes(f"id,fee\n{name},1\n".encode(encoding))
        assert name in pdecm("run", "towns.pdecm"), encoding


def cores_and_a_cluster():
    survey = PLAIN_FIELD, "--policy", "random", "--episodes", "200"
    alone = answers(*survey, "--jobs", "1")
    assert answers(*survey, "--jobs", "2") == alone
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        assert answers(*survey, "--cluster", cluster.scheduler_address) == alone


def editors():
    document = {"uri": "untitled:model", "languageId": "pdecm", "version": 1, "text": "param staff = 15"}
    messages = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 2, "method": "textDocument/documentSymbol", "params": {"textDocument": {"uri": document["uri"]}}},
        {"id": 3, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = [json.dumps({"jsonrpc": "2.0"} | message) for message in messages]
    assert "staff" in pdecm("lsp", given="".join(f"Content-Length: {len(b)}\r\n\r\n{b}" for b in bodies).encode())
    assert len(list(get_lexer_by_name("pdecm").get_tokens(document["text"]))) > 4


def no_home():
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HOME", "XDG_", "MPL"))}
    command = [sys.executable, "-c", UNKNOWN_USER, "run", "delegation.pdecm", "--html", "homeless.html"]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
    assert not Path("~").exists()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(shutil.copytree(EXAMPLES, Path(folder, "examples"))):
        examples_and_their_reports(LIKE_ANOTHER | set(sys.argv[1:]))
        other_commands()
        a_workbook_and_parquet()
        accents()
        cores_and_a_cluster()
        editors()
        no_home()
