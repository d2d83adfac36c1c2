"""Results are printed as they are found, and neither Ctrl-C nor an error loses those that are done."""

import csv
import ctypes
import json
import os
import re
import signal
import subprocess
import sys

import pytest
from support import EXAMPLES

import pdecm
from pdecm.cli.main import invoke
from pdecm.output.views import query
from pdecm.runtime.planner.options import Options

MODEL = """
param staff = 3
param risk = 0.2
logvar X in 1..10
action Help(X): bool
prv Late(X): bool
prob Late(X) = if Help(X) then risk / 2 else risk
utility lateness = -10 * Late(X)
require count(Help(X) for X) <= staff
"""
PLAN_FIRST = MODEL + "solve meu\nquery Late(X)\n"
SCENARIOS = "scenario few { staff = 1 }\nscenario many { staff = 5 }\nscenario all { staff = 10 }\n"
BEST = -17
posix = pytest.mark.skipif(os.name != "posix", reason="uses signals and terminals as POSIX has them")


def press_ctrl_c():
    raise KeyboardInterrupt


def meet_a_limit():
    raise pdecm.LimitError.at(None, "too large")


@pytest.fixture
def at_query(monkeypatch):
    """Have something happen once the nth query of the run has its answer."""

    def arrange(event, nth=1):
        calls = iter(range(1, 1000))

        def answer(task, context, real=query.answer):
            result = real(task, context)
            if next(calls) == nth:
                event()
            return result

        monkeypatch.setattr(query, "answer", answer)

    return arrange


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("name", ["delegation", "hard_tasks", "oil_wildcatter", "hospital", "weeds_2x2"])
def test_the_parts_make_up_the_whole_text(cli, name):
    path = EXAMPLES / f"{name}.pdecm"
    assert cli("run", path).out == pdecm.load(path).run().text() + "\n"


@pytest.mark.parametrize(("nth", "last_heading"), [(1, "Best plan"), (2, "Query Late(X)")])
def test_a_result_is_printed_before_later_work(model_file, at_query, capsys, nth, last_heading):
    printed = []
    at_query(lambda: printed.append(capsys.readouterr().out), nth)
    assert invoke(["run", str(model_file(PLAN_FIRST + SCENARIOS)), "--jobs", "1"]) == 0
    assert re.findall(r"^(?:Best plan|Query.*|Scenario.*)$", printed[0], re.MULTILINE)[-1] == last_heading
    assert f"Expected utility {BEST}" in printed[0]


@pytest.mark.parametrize("tasks", ["solve meu\nquery Late(X)", "query Late(X)\nsolve meu"])
@pytest.mark.parametrize(("event", "ending", "code"), [(press_ctrl_c, "interrupted", 130), (meet_a_limit, "failed", 4)])
def test_the_plan_outlasts_a_later_task(cli, model_file, at_query, tasks, event, ending, code):
    path = model_file(MODEL + tasks)
    at_query(event)
    text = cli("run", path)
    assert text.code == code and text.out.count(f"Expected utility {BEST}") == 1
    assert ("interrupted" if ending == "interrupted" else "error: too large") in text.err
    assert "results that were done by then" in text.out

    at_query(event)
    machine = cli("run", path, "--json")
    assert machine.code == code and machine.json[ending] is True
    assert [result["expected_utility"] for result in machine.json["results"]] == [pytest.approx(BEST)]
    assert [error["message"] for error in machine.json.get("errors", [])] == ["too large"] * (ending == "failed")


def test_ctrl_c_writes_the_plan(cli, model_file, at_query, tmp_path):
    path = model_file(PLAN_FIRST)
    at_query(press_ctrl_c)
    machine = cli("run", path, "--json", "--out", tmp_path / "out", "--html", tmp_path / "page.html")
    assert "results that were done by then" in (tmp_path / "page.html").read_text()
    assert [row["Help"] for row in rows(tmp_path / "out/Help.csv")].count("true") == 3
    recorded = json.loads((tmp_path / "out/run.json").read_text())
    assert (recorded["status"], recorded["result"]["results"]) == ("interrupted", machine.json["results"])

    cli("run", path, "--out", tmp_path / "out", "-D", "absent=1")
    assert json.loads((tmp_path / "out/run.json").read_text())["earlier"] == {
        "status": "interrupted",
        "result": recorded["result"],
    }


def test_an_error_in_a_later_task_replaces_no_file(cli, model_file, at_query, tmp_path):
    path = model_file(PLAN_FIRST)
    flags = "--out", tmp_path / "out", "--html", tmp_path / "page.html"
    cli("run", path, *flags)
    earlier = {each: each.read_bytes() for each in (*tmp_path.glob("out/*.csv"), tmp_path / "page.html")}
    at_query(meet_a_limit)
    assert cli("run", path, *flags, "-D", "staff=5").code == 4
    assert len(earlier) == 3 and all(each.read_bytes() == held for each, held in earlier.items())
    recorded = json.loads((tmp_path / "out/run.json").read_text())
    assert (recorded["status"], recorded["earlier"]["status"]) == ("failed", "optimal")


def test_an_error_in_a_scenario_leaves_the_own_results(cli, model_file):
    done = cli("run", model_file(PLAN_FIRST + "scenario wild { risk = 2 }"), "--json")
    assert done.code == 1 and "in the scenario wild" in done.json["errors"][0]["message"]
    assert [result["task"] for result in done.json["results"]] == ["meu", "query"]


@pytest.mark.parametrize("flags", [[], ["--sweep", "staff=1,5,10"], ["--sweep", "risk=0.1,0.3,0.4"]])
def test_ctrl_c_keeps_the_finished_scenarios(cli, model_file, at_query, tmp_path, flags):
    path = model_file(PLAN_FIRST + SCENARIOS)
    whole = cli("run", path, "--json", "--jobs", 1, *flags).json
    at_query(press_ctrl_c, 3)
    done = cli("run", path, "--json", "--jobs", 1, "--out", tmp_path / "out", *flags)
    assert done.code == 130 and done.json["interrupted"] and done.json["results"] == whole["results"]
    first, second = done.json["scenarios"]
    assert first == whole["scenarios"][0]
    assert second["interrupted"] and second["results"] == whole["scenarios"][1]["results"][:1]
    assert [row["status"] for row in rows(tmp_path / "out/scenarios.csv")][-2:] == ["optimal", "interrupted"]
    at_query(press_ctrl_c, 3)
    assert f"It lacks 2 {'points' if flags else 'scenarios'}." in cli("run", path, "--jobs", 1, *flags).out


def test_python_gets_what_is_done(at_query):
    model = pdecm.load(PLAN_FIRST)
    assert not model.run().interrupted
    at_query(press_ctrl_c)
    run = model.run()
    assert run.interrupted and [result.task for result in run] == ["meu"]
    at_query(meet_a_limit)
    with pytest.raises(pdecm.LimitError) as caught:
        model.run()
    assert caught.value.run["meu"].expected_utility == pytest.approx(BEST)


def test_ctrl_c_with_nothing_done_is_raised_and_said_in_json(model_file, at_query, capsys):
    at_query(press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        invoke(["run", str(model_file("prv A: bool\nprob A = 0.5\nquery A")), "--json"])
    assert json.loads(capsys.readouterr().out) == {"format": 1, "interrupted": True}


def test_ctrl_c_while_charts_are_drawn_leaves_a_page_without_them(cli, model_file, monkeypatch, tmp_path):
    monkeypatch.setattr("pdecm.output.report.page.drawn", lambda chart: press_ctrl_c())
    done = cli("run", model_file(PLAN_FIRST), "--html", tmp_path / "page.html", "--out", tmp_path / "out")
    assert done.code == 130 and done.out.count("Best plan") == 1
    assert f"Expected utility {BEST}" in (tmp_path / "page.html").read_text()
    assert len(rows(tmp_path / "out/Help.csv")) == 10


def test_ctrl_c_inside_a_callback_of_the_kernel_compiler_is_not_lost():
    from pdecm.runtime.kernels import keeping_ctrl_c

    with pytest.raises(KeyboardInterrupt), keeping_ctrl_c():
        ctypes.CFUNCTYPE(None)(press_ctrl_c)()
        raise RuntimeError("no compiled object yet")


# A sweep prints nothing until it ends.
ANNOUNCING = """
import functools, runpy
from pdecm.running.scenarios import _Home
announce = functools.cache(lambda: print("begun", flush=True))
_Home.advance = lambda home, done: done and announce()
runpy.run_module("pdecm", run_name="__main__")
"""


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@posix
def test_a_real_signal_ends_a_sweep_on_several_cores(model_file):
    path = model_file(PLAN_FIRST)
    command = [sys.executable, "-c", ANNOUNCING, "run", path, "--jobs", "2", "--sweep", "staff=0..9000"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=heed_ctrl_c, **pipes) as running:
        assert running.stdout.readline() == "begun\n"
        running.send_signal(signal.SIGINT)
        assert re.search(r"It lacks [\d,]+ points\.\n\Z", running.stdout.read())
        assert running.stderr.read() == "interrupted\n"
    assert running.returncode == 130


@posix
def test_progress_appears_and_ticks_while_a_step_reports_nothing(model_file):
    import pty

    stalled = "import time, pdecm.running.compiled as module; module.compile_model = lambda *_: time.sleep(60)"
    command = [sys.executable, "-c", f"{stalled}; from pdecm.cli.main import main; main()", "run", model_file(MODEL)]
    terminal, device = pty.openpty()
    with subprocess.Popen(
        command, stderr=device, env=os.environ | {"TERM": "xterm"}, preexec_fn=heed_ctrl_c
    ) as running:
        os.close(device)
        shown = b""
        while len(set(re.findall(rb"Compiling the model[^\r]*?(\d:\d\d)", shown))) < 2:
            shown += os.read(terminal, 4096)
        running.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    assert running.returncode == 130
    assert shown.rindex(b"\x1b[?25h") > shown.rindex(b"\x1b[?25l")  # the cursor is back


def test_progress_names_the_method_that_answers():
    steps = []
    run = pdecm.load(MODEL + "solve meu").run_with(Options(report=steps.append))
    assert ("Solving", run["meu"].method) in [(step.activity, step.method) for step in steps]
