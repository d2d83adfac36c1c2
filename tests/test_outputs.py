"""`--out` and `--html` replace only what pdecm wrote, and `run.json` says what the files are."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import EXAMPLES

import pdecm
from pdecm.output.files.foreseen import run_tables
from pdecm.output.files.writing import replacing, write_text

DELEGATION = EXAMPLES / "delegation.pdecm"
WEEDS = EXAMPLES / "weeds_2x2.pdecm"
RAIN = "prv Rain: bool\nprv Wind: bool\nprob Rain = 0.3\nprob Wind = 0.6\n"
SICK = 'logvar X from "Sick.csv"[id]\nprv Sick(X): bool\nprob Sick(X) = 0.1\nquery Sick(X)\n'
KILLED_AT_A_RENAME = """
import os, sys
from pdecm.cli.main import invoke
left, rename = int(sys.argv[1]), os.replace
def replace(*paths):
    global left
    if not left:
        os._exit(9)
    left -= 1
    rename(*paths)
os.replace = replace
sys.exit(invoke(sys.argv[2:]))
"""
posix = pytest.mark.skipif(os.name != "posix", reason="uses links and locks as POSIX has them")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def no_work(monkeypatch):
    return lambda: monkeypatch.setattr("pdecm.model.Model.run_with", lambda *arguments: pytest.fail("it was solved"))


def record(folder):
    return json.loads((folder / "run.json").read_text())


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def checksums(folder):
    files = (path for path in folder.iterdir() if path.name != "run.json")
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def test_the_record_has_the_result_its_status_and_each_checksum(cli, out):
    printed = cli("run", DELEGATION, "--out", out, "--json").json
    assert record(out)["status"] == "optimal"
    assert record(out)["result"] == printed
    assert record(out)["files"] == checksums(out) and names(out) == ["Delegate.csv", "run.json"]


def test_the_record_of_a_sweep_has_each_point(cli, out):
    cli("run", DELEGATION, "--out", out, "--sweep", "staff=10,30")
    points = record(out)["result"]["scenarios"]
    assert [round(point["results"][0]["expected_utility"], 1) for point in points] == [70.4, 128.8]


def test_the_record_leaves_many_groups_to_the_csv_file(cli, model_file, out):
    model_file("id,p\n" + "".join(f"{row},{row / 20_000}\n" for row in range(10_001)), "risks.csv")
    text = 'logvar X from "risks.csv"[id]\ndata P(X): number from "risks.csv"[p]\nprv S(X): bool\nprob S(X) = P(X)\n'
    printed = cli("run", model_file(text + "query S(X)"), "--out", out, "--json").json
    assert len(printed["results"][0]["answers"]) == 10_001
    assert record(out)["result"]["results"] == [printed["results"][0] | {"answers": None}]


def test_stale_results_go_and_other_files_stay(cli, model_file, out):
    cli("run", DELEGATION, "--out", out, "--html", out / "report.html")
    assert record(out)["files"] == checksums(out) and "report.html" in names(out)
    (out / "notes.csv").write_text("mine")
    assert "report.html" in cli("run", model_file(RAIN + "query Rain"), "--out", out).err.partition("Removed")[2]
    assert names(out) == ["Rain.csv", "notes.csv", "run.json"]


@pytest.mark.parametrize("state", ["foreign", "changed", "read-only"])
def test_a_file_in_the_way_is_refused_before_the_work_unless_forced(cli, out, no_work, monkeypatch, state):
    plan = out / "Delegate.csv"
    out.mkdir()
    if state != "foreign":
        cli("run", DELEGATION, "--out", out, "-D", "tasks=3")
    plan.chmod(0o444) if state == "read-only" else plan.write_text("mine")
    before = plan.read_bytes()
    no_work()
    refused = cli("run", DELEGATION, "--out", out)
    assert refused.code == 2 and str(plan) in refused.err and "--force" in refused.err
    assert plan.read_bytes() == before
    monkeypatch.undo()
    assert cli("run", DELEGATION, "--out", out, "--force").code == 0
    assert len(plan.read_text().splitlines()) == 101 and record(out)["files"] == checksums(out)


def test_a_changed_file_is_never_removed(cli, model_file, out):
    cli("run", DELEGATION, "--out", out)
    (out / "Delegate.csv").write_text("mine")
    rain = model_file(RAIN + "query Rain")
    assert cli("run", rain, "--out", out).code == 2
    assert "Kept" in cli("run", rain, "--out", out, "--force").err
    assert cli("run", rain, "--out", out).code == 0
    assert (out / "Delegate.csv").read_text() == "mine"


def test_a_refused_page_leaves_the_folder_unwritten(cli, out, tmp_path, no_work):
    (tmp_path / "index.html").write_text("<html>Made by pdecm</html>")
    no_work()
    assert cli("run", DELEGATION, "--out", out, "--html", tmp_path / "index.html").code == 2
    assert cli("run", DELEGATION, "--out", out, "--html", out / "run.json", "--force").code == 2
    assert cli("run", DELEGATION, "--out", out, "--html", out).code == 2
    assert names(tmp_path) == ["index.html"]


@pytest.mark.parametrize("command", [("run", DELEGATION, "--html"), ("explain", DELEGATION, "--graph")])
def test_a_page_or_graph_replaces_only_an_unchanged_one_of_ours(cli, tmp_path, command):
    path = tmp_path / "file"
    path.touch()
    assert cli(*command, path).code == 0
    ours = path.read_bytes()
    path.write_bytes(ours.replace(b"\n", b"\r\n"))
    assert cli(*command, path).code == 0
    for other in b"mine", ours.replace(b"mployee", b"ngineer"), ours + b"a note":
        path.write_bytes(other)
        assert cli(*command, path).code == 2 and path.read_bytes() == other
    assert cli(*command, path, "--force").code == 0 and path.read_bytes() == ours
    path.chmod(0o444)
    assert "read-only" in cli(*command, path).err


def test_a_page_without_a_seal_is_known_by_its_frame(cli, tmp_path):
    (page := tmp_path / "report.html").write_text(
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta http-equiv="Content-Security-Policy">'
        "\n</head>\n<body>\n<footer>Made by pdecm 0.1.0.</footer>\n</body>\n</html>\n"
    )
    assert cli("run", DELEGATION, "--html", page).code == 0


@pytest.mark.parametrize(("flags", "code"), [(["-D", "nope=1"], 2), (["--gap", "nan"], 2), (["-D", "tasks=x"], 2)])
def test_after_a_failure_the_files_are_called_earlier(cli, out, flags, code):
    cli("run", DELEGATION, "--out", out)
    good = record(out)
    for _ in range(2):
        assert cli("run", DELEGATION, "--out", out, *flags).code == code
        marked = record(out)
        assert marked["status"] == "failed" and "earlier run" in marked["note"] and "result" not in marked
        assert marked["earlier"] == {"status": "optimal", "result": good["result"]}
    cli("run", DELEGATION, "--out", out)
    assert record(out) == good


@pytest.mark.parametrize("command", [["run"], ["why", "Delegate(1) = true"], ["next"], ["replay", "--truth", "t.csv"]])
def test_every_command_records_its_failure(cli, out, command):
    cli("run", DELEGATION, "--out", out)
    assert cli(command[0], "absent.pdecm", *command[1:], "--out", out, "--force").code == 1
    assert record(out)["status"] == "failed"


def test_a_run_under_way_or_interrupted_is_recorded(cli, out, monkeypatch):
    def interrupt(*arguments):
        assert record(out)["status"] == "unfinished"
        raise KeyboardInterrupt

    cli("run", DELEGATION, "--out", out)
    monkeypatch.setattr("pdecm.model.Model.run_with", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cli("run", DELEGATION, "--out", out)
    assert record(out)["status"] == "interrupted"


@pytest.mark.parametrize("renames", [1, 2, 3, 4])
def test_a_run_killed_between_renames_is_cleared_up_by_the_next(cli, model_file, out, renames):
    cli("run", model_file(RAIN.replace("0.3", "0.9") + "query Rain\nquery Rain, Wind"), "--out", out)
    arguments = [str(renames), "run", model_file(RAIN + "query Rain\nquery Wind"), "--out", out]
    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, *arguments]).returncode == 9
    assert record(out)["status"] == "unfinished" and any(name.endswith(".tmp") for name in names(out))
    assert cli("run", DELEGATION, "--out", out).code == 0
    assert names(out) == ["Delegate.csv", "run.json"]


def test_a_draft_that_is_being_written_is_not_taken_for_abandoned(tmp_path):
    (tmp_path / ".pdecm-0123456789ab.tmp").write_text("abandoned")
    (tmp_path / ".pdecm-notes.tmp").write_text("mine")
    with replacing(tmp_path / "slow") as stream:
        write_text(tmp_path / "quick", "quick")
        stream.write(b"slow")
    assert names(tmp_path) == [".pdecm-notes.tmp", "quick", "slow"]


@posix
def test_runs_at_once_leave_the_files_of_one(out):
    runs = [pdecm.load(RAIN + f"query {name}").run() for name in ("Rain", "Wind", "Rain, Wind")]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda run: run.write(out), runs * 15))
    assert len(names(out)) == 2 and record(out)["files"] == checksums(out)


@posix
@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_doctored_record_reaches_nothing_outside_the_folder(cli, out, tmp_path, flags):
    cli("run", DELEGATION, "--out", out)
    (victim := tmp_path / "victim.csv").write_text("mine")
    (out / "link.csv").symlink_to(victim)
    (out / "up").symlink_to(tmp_path)
    listed = ["../victim.csv", str(victim), "link.csv", "up/victim.csv", "up", "..", "", "run.json", "a\0", "x" * 300]
    doctored = record(out)
    doctored["files"] |= dict.fromkeys(listed, hashlib.sha256(b"mine").hexdigest())
    (out / "run.json").write_text(json.dumps(doctored, sort_keys=True))
    assert cli("run", DELEGATION, "--out", out, *flags).code == 0
    assert victim.read_text() == "mine" and names(out) == ["Delegate.csv", "link.csv", "run.json", "up"]


@posix
@pytest.mark.parametrize("name", ["Delegate.csv", "run.json"])
def test_a_link_in_the_folder_is_not_written_through(cli, out, tmp_path, name):
    (victim := tmp_path / "victim").write_text("mine")
    out.mkdir()
    (out / name).symlink_to(victim)
    assert cli("run", DELEGATION, "--out", out).code == 2
    assert cli("run", DELEGATION, "--out", out, "--force").code == 0
    assert victim.read_text() == "mine"


@pytest.mark.parametrize("text", [b'{"files": {"a.csv": "0"}}', b"[1]", b"\xff\xfe", b'{"a":' * 10**5])
def test_another_programs_record_is_left_alone(cli, out, text):
    out.mkdir()
    (out / "run.json").write_bytes(text)
    assert cli("run", DELEGATION, "--out", out).code == 2
    assert cli("run", "absent.pdecm", "--out", out, "--force").code == 1
    assert (out / "run.json").read_bytes() == text
    assert cli("run", DELEGATION, "--out", out, "--force").code == 0


@pytest.mark.parametrize("length", [0, 60])
def test_a_record_that_is_cut_off_vouches_for_nothing(cli, model_file, out, length):
    cli("run", DELEGATION, "--out", out)
    os.truncate(out / "run.json", length)
    assert cli("run", DELEGATION, "--out", out).code == 2
    assert cli("run", model_file(RAIN + "query Rain"), "--out", out).code == 0
    assert names(out) == ["Delegate.csv", "Rain.csv", "run.json"]


def test_not_even_force_replaces_what_is_read(cli, model_file, tmp_path):
    data, model = model_file("id\nann\n", "Sick.csv"), model_file(SICK)
    sheet = model_file("R,C,Seen\n", "Weed.csv")
    before = checksums(tmp_path)
    for flags in ("--out", tmp_path), ("--html", model), ("--html", data):
        assert cli("run", model, *flags, "--force").code == 2
    assert cli("explain", model, "--graph", data, "--force").code == 2
    for flags in ("--out", tmp_path), ("--html", sheet):
        assert "replace the sheet" in cli("next", WEEDS, "--sheet", sheet, "--append", *flags, "--force").err
        assert cli("replay", WEEDS, "--truth", sheet, *flags, "--force").code != 0
    assert checksums(tmp_path) == before


def test_no_answer_in_python_replaces_what_it_is_made_from(model_file):
    data, sheet = model_file("id\nann\n", "Sick.csv"), model_file("X,Sick\nann,true\n", "sheet.csv")
    text = "param p = 0.1\n" + SICK.replace("0.1", "p") + "action Go: bool\nutility u = Go\nsolve meu\n"
    model = pdecm.load(model_file(text + "scenario more { p = 0.2 }"))
    weeds, run, fit = model_file(WEEDS.read_text(), "weeds.pdecm"), model.run(), model.fit("p", sheet=sheet)
    answers = run[0], run.scenarios["more"], run.scenarios["more"][0], model.why("Go = false"), model.explain(), fit
    for answer, path in *((each, data) for each in answers), (fit, sheet), (pdecm.load(weeds).survey().advice(), weeds):
        with pytest.raises(pdecm.UsageError, match="made from"):
            answer.write_html(path, force=True)


def test_a_file_that_only_a_sweep_reads_is_spared(cli, model_file):
    model_file("id\nann\n", "Sick.csv")
    model = model_file('param who = "Sick.csv"\n' + SICK.replace('"Sick.csv"', "who"))
    other = model_file("id\nbo\n", "other.csv")
    assert "made from" in cli("run", model, "--sweep", f"who={other}", "--html", other, "--force").err


def test_a_map_in_the_way_is_refused_before_the_survey_is_planned(cli, model_file, tmp_path, monkeypatch):
    model_file("mine", "Weed.csv")
    monkeypatch.setattr("pdecm.output.surveying.guide.Guide", None)
    assert "Weed.csv is in the way" in cli("next", WEEDS, "--out", tmp_path).err


def test_an_earlier_result_that_is_now_read_is_not_removed(cli, model_file, out):
    cli("run", DELEGATION, "--out", out)
    reader = model_file(SICK.replace('"Sick.csv"[id]', '"out/Delegate.csv"[X]'))
    assert cli("run", reader, "--out", out).code == 0
    assert names(out) == ["Delegate.csv", "Sick.csv", "run.json"]


def test_the_record_has_no_absolute_path(cli, model_file, out, tmp_path):
    data = model_file("id\nann\n", "people.csv")
    other = model_file("id\n", "nobody.csv")
    model = model_file('param who = "x.csv"\nparam unused = 1\n' + SICK.replace('"Sick.csv"', "who"))
    for flags in [], ["--sweep", f"who={data},{other}"]:
        assert cli("run", model, "-D", f"who={data}", "--out", out, *flags).code == 0
        assert record(out)["result"]["params"]["who"] == "people.csv"
        assert tmp_path.name not in (out / "run.json").read_text()
    cli("run", model_file(SICK.replace("Sick.csv", other.as_posix())), "--out", out)
    assert record(out)["status"] == "exact" and tmp_path.name not in (out / "run.json").read_text()


def test_python_has_the_same_guards(out):
    run = pdecm.load(DELEGATION).run()
    assert run.write(out) == [out / "Delegate.csv"]
    for path, write, target in (out / "Delegate.csv", run.write, out), (out / "a.html", run.write_html, out / "a.html"):
        path.write_text("mine")
        with pytest.raises(pdecm.UsageError, match=path.name):
            write(target)
        assert path.read_text() == "mine"
        write(target, force=True)
        assert "delegate" in path.read_text(encoding="utf-8").lower()


def test_a_read_only_model_is_formatted_only_by_force(cli, model_file):
    (model := model_file("param  a=1\n")).chmod(0o444)
    refused = cli("fmt", model)
    assert refused.code == 1 and "read-only" in refused.err and model.read_text() == "param  a=1\n"
    assert cli("fmt", model, "--force").code == 0 and model.read_text() == "param a = 1\n"


@pytest.mark.parametrize(
    "model",
    [
        DELEGATION,
        WEEDS,
        EXAMPLES / "hard_tasks.pdecm",
        RAIN + "observe Rain = true\nsolve map Rain, Wind\nquery Rain, Wind\nquery Rain + Wind >= 1\nsolve logz",
        RAIN + "action Go: bool\naction Idle: bool\nfix Go = true\nutility u = Go * Rain\nsolve meu\nquery utility",
        RAIN + "observe Rain = true\nsolve map",
        RAIN + "action Go: bool given Rain\nutility u = Go * Rain\nsolve meu",
    ],
)
def test_only_tables_that_will_be_written_are_foreseen(model):
    loaded = pdecm.load(model)
    assert set() < set(run_tables(loaded.checked)) <= set(loaded.run().tables())
