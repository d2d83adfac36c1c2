"""`--out FILE.xlsx`: typed cells, the guards of a folder, and a file that LibreOffice opens."""

import csv
import shutil
import subprocess

import openpyxl
import pytest
from support import EXAMPLES, need

import pdecm
from pdecm.common import limits

IDS = ["=1+1", "007", "@home", "_x0041_", "Zoë"]
ODD_IDS = f"""# Who is helped?
logvar X in {{{", ".join(f'"{each}"' for each in IDS)}}}
data Worth(X): number {{
  "=1+1": 2.5
  _: 1
}}
action Help(X): bool
action Summary(X): 0..3
utility u = Worth(X) * Help(X) + Summary(X) / 10
restrict Help(X) = true at most 1
solve meu
"""
PAIRS = """logvar P in 1..30
logvar W in {east, west}
data Fit(P, W): number = P + 100 * (W == west)
action Send(P, W): bool
utility u = Fit(P, W) * Send(P, W)
restrict Send(P, W) = true at most 2 per W
solve meu
"""


def sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "odd.pdecm").write_text(ODD_IDS, encoding="utf-8")
    return tmp_path / "odd.pdecm"


def test_cells_have_their_types_and_text_is_never_a_formula(cli, model, tmp_path):
    assert cli("run", model, "--out", tmp_path / "plan.xlsx").code == 0
    found = sheets(tmp_path / "plan.xlsx")
    assert list(found) == ["Summary_2", "Help", "Summary"]
    assert found["Summary_2"][0][0] == "Who is helped?"
    assert any(str(row[0]).startswith("Expected utility 4, proved") for row in found["Summary_2"])
    assert found["Help"][:3] == [
        ("X", "Help", "gain", "rank", "Worth"),
        ("=1+1", True, 2.5, 1, 2.5),
        ("007", False, 0, None, 1),
    ]
    assert found["Summary"][1][:3] == ("=1+1", 3, pytest.approx(0.3))
    book = openpyxl.load_workbook(tmp_path / "plan.xlsx")
    assert "f" not in {cell.data_type for sheet in book for row in sheet for cell in row}


def test_an_action_on_pairs_lists_only_those_that_are_not_idle(tmp_path):
    pdecm.load(PAIRS).run().write(tmp_path / "pairs.xlsx")
    rows = sheets(tmp_path / "pairs.xlsx")["Send"]
    assert rows[0] == ("P", "W", "Send", "gain", "rank", "Fit")
    assert sorted(rows[1:], key=lambda row: row[4]) == [
        (30, "west", True, 130, 1, 130),
        (29, "west", True, 129, 2, 129),
        (30, "east", True, 30, 3, 30),
        (29, "east", True, 29, 4, 29),
    ]


def test_only_an_unchanged_workbook_of_ours_is_replaced(cli, model, tmp_path):
    path = tmp_path / "plan.xlsx"
    assert [cli("run", model, "--out", path).code for _ in range(2)] == [0, 0]
    book = openpyxl.load_workbook(path)
    book["Help"]["G2"] = "done"
    book.save(path)
    for reason in "was changed after", "no record of writing it":
        before = path.read_bytes()
        refused = cli("run", model, "--out", path)
        assert (refused.code, reason in refused.err, path.read_bytes()) == (2, True, before)
        openpyxl.Workbook().save(path)
    assert cli("run", model, "--out", path, "--force").code == 0
    path.chmod(0o444)
    assert "read-only" in cli("run", model, "--out", path).err
    assert cli("run", model, "--out", tmp_path / "both.xlsx", "--html", tmp_path / "both.xlsx").code == 2


def test_not_even_force_replaces_the_data(cli, tmp_path):
    book = openpyxl.Workbook()
    for row in ["id"], ["a"]:
        book.active.append(row)
    book.save(data := tmp_path / "people.xlsx")
    before = data.read_bytes()
    (tmp_path / "m.pdecm").write_text(
        'logvar X from "people.xlsx"[id]\naction A(X): bool\nutility u = A(X)\nsolve meu\n'
    )
    assert cli("run", tmp_path / "m.pdecm", "--out", data, "--force").code == 2
    assert data.read_bytes() == before


def test_a_table_too_long_for_a_sheet_is_refused_and_the_old_file_stays(cli, model, tmp_path, monkeypatch):
    path = tmp_path / "plan.xlsx"
    cli("run", model, "--out", path)
    before = path.read_bytes()
    monkeypatch.setattr(limits, "SHEET_ROWS", 4)
    refused = cli("run", model, "--out", path)
    assert (refused.code, "a sheet holds 4" in refused.err, path.read_bytes()) == (4, True, before)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["odd.pdecm", "plan.xlsx"]


def test_a_folder_with_such_a_name_is_still_a_folder(cli, model, tmp_path):
    (tmp_path / "old.xlsx").mkdir()
    assert cli("run", model, "--out", tmp_path / "old.xlsx").code == 0
    assert (tmp_path / "old.xlsx/Help.csv").exists()


def test_scenarios_and_queries_get_sheets_too(cli, tmp_path):
    assert cli("run", EXAMPLES / "hospital.pdecm", "--out", tmp_path / "plan.xlsx").code == 0
    assert {"Summary", "Icu", "Icu.no_agency", "scenarios"} < set(sheets(tmp_path / "plan.xlsx"))


def test_libreoffice_reads_the_same_cells(cli, model, tmp_path):
    need(office := shutil.which("soffice"), "LibreOffice")
    cli("run", model, "--out", tmp_path / "plan.xlsx")
    every_sheet = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1"
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [office, profile, "--headless", "--convert-to", every_sheet, "plan.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=240)
    rows = list(csv.reader((tmp_path / "plan-Help.csv").read_text(encoding="utf-8").splitlines()))
    assert [row[0] for row in rows[1:]] == IDS
    assert rows[1] == ["=1+1", "TRUE", "2.5", "1", "2.5"]
