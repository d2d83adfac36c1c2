"""Which sheet is read, and how a run says what it read."""

import io
import zipfile

import openpyxl
import pandas as pd
import pytest

import pdecm
from pdecm.grammar.diagnostics import ModelError

FEES = """
param file = "fees.csv"
logvar C from file[customer]
data Fee(C): number from file[fee] else 0
action Call(C): bool
utility fees = Fee(C) * Call(C)
restrict Call(C) = true at most 2
solve meu
"""
SURVEY = """
param p = 0.3
logvar I in 1..3
prv Seen(I): bool
prob Seen(I) = p
sampling survey { sites Seen(I); reconstruct Seen(I); criterion mpm; steps 2 }
"""
HEADER = ["customer", "fee"]
ROWS = [["A", 100], ["B", 200], ["C", 300]]
CLEAN = "customer,fee\nA,100\nB,200\nC,300\n"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "private").mkdir()
    (folder / "fees.pdecm").write_text(FEES)
    (folder / "fees.csv").write_text(CLEAN)
    return folder


def book_of(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def loaded(folder, file):
    return pdecm.load(folder / "fees.pdecm", {"file": f"{folder}/{file}"})


def worth(folder, file):
    return loaded(folder, file).run()["meu"].expected_utility


def test_one_of_several_sheets_must_be_chosen(folder):
    book = book_of(Old=[HEADER, ["A", 1]], Notes=[["none"]], **{"No #2": [HEADER, *ROWS]})
    book.save(folder / "b#1.xlsx")
    with pytest.raises(ModelError, match=r"has 2 sheets with the columns customer.*: `Old`, `No #2`"):
        worth(folder, "b#1.xlsx")
    assert (worth(folder, "b#1.xlsx#old"), worth(folder, "b#1.xlsx#No #2")) == (1, 500)
    model = loaded(folder, "b#1.xlsx#old")
    assert model.files()[1:] == [folder / "b#1.xlsx"]
    assert model.run().text().endswith("Read b#1.xlsx (sheet Old, 1 row).")
    with pytest.raises(ModelError, match="has no sheet `New`"):
        worth(folder, "b#1.xlsx#New")
    with pytest.raises(ModelError, match="is not a workbook"):
        worth(folder, "fees.csv#New")
    book["Old"].sheet_state = "hidden"
    book.save(folder / "hidden.xlsx")
    assert (worth(folder, "hidden.xlsx"), worth(folder, "hidden.xlsx#Old")) == (500, 1)


def test_a_frame_takes_the_place_of_a_sheet():
    frame = pd.DataFrame(ROWS, columns=HEADER)
    run = pdecm.load(FEES.replace("fees.csv", "b.xlsx#2026"), data={"b.xlsx#2026": frame}).run()
    assert (run["meu"].expected_utility, run.readings[0].rows) == (500, 3)


def test_the_line_says_what_was_hidden_filled_and_left_out(folder, cli):
    book = book_of(Fees=[HEADER, *ROWS, ["D", "n/a"], ["E"], ["Total", 400]])
    book.active.row_dimensions[3].hidden = True  # and so not in the total
    book.save(folder / "b.xlsx")
    arguments = ("run", folder / "fees.pdecm", "-D", f"file={folder}/b.xlsx")
    line = "Read b.xlsx (sheet Fees, 5 rows, 1 of them hidden, `else` filled 2 cells, row 7 left out as a total)."
    assert line in cli(*arguments).out
    facts = {"rows": 5, "hidden": 1, "filled": 2, "unlisted": 0, "left_out": {"total": [7]}, "encoding": None}
    assert cli(*arguments, "--json").json["read"] == [{"file": "b.xlsx", "sheet": "Fees", **facts}]


def test_the_line_names_an_encoding_that_was_guessed(folder):
    (folder / "fees.csv").write_bytes("customer,fee\nMüller,100\nGrößer,300\n".encode("cp1252"))
    assert "Read fees.csv (2 rows, encoding guessed to be cp125" in pdecm.load(folder / "fees.pdecm").run().text()


def test_else_also_fills_those_with_no_row(folder):
    (folder / "m.pdecm").write_text(
        FEES.replace("from file[customer]", 'in {A, B, "C", D}').replace("[fee]", "[customer, fee]")
    )
    assert "Read fees.csv (3 rows, `else` filled 1 value with no row)." in pdecm.load(folder / "m.pdecm").run().text()


def with_zeros(book, results="0"):
    """As a library that cannot calculate saves it."""
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            new.writestr(name, content.replace(b"<v/>", f"<v>{results}</v>".encode(), 1).replace(b"<v/>", b"<v>0</v>"))
    return stream.getvalue()


def test_a_formula_that_was_never_calculated_is_not_zero(folder):
    book = book_of(Fees=[HEADER, ["A", 5], ["B", "=2*50"], ["C", "=0*50"]])
    (folder / "never.xlsx").write_bytes(with_zeros(book))
    with pytest.raises(ModelError, match="row 3: column `fee` has a formula with no saved result"):
        worth(folder, "never.xlsx")
    (folder / "given.xlsx").write_bytes(with_zeros(book, "100"))
    assert worth(folder, "given.xlsx") == 105
    book_of(Fees=[HEADER, ['="A"', 5]]).save(folder / "key.xlsx")
    with pytest.raises(ModelError, match="column `customer` has a formula"):
        worth(folder, "key.xlsx")
    (folder / "sum.xlsx").write_bytes(with_zeros(book_of(Fees=[HEADER, *ROWS, ["Total", "=SUM(B2:B4)"]])))
    assert worth(folder, "sum.xlsx") == 500


def test_a_file_with_no_rows_gets_a_warning(folder):
    (folder / "none.csv").write_text("customer,fee\n")
    assert "none.csv has no rows" in [warning.message for warning in loaded(folder, "none.csv").warnings]
    (folder / "m.pdecm").write_text(FEES + 'scenario empty { file = "none.csv" }')
    run = pdecm.load(folder / "m.pdecm").run()
    assert run.text().endswith("Read fees.csv (3 rows); none.csv (0 rows).\nnone.csv has no rows")
    assert [warning["message"] for warning in run.json()["warnings"]] == ["none.csv has no rows"]


def test_a_report_names_no_folder(folder):
    (folder / "secret").mkdir()
    (folder / "secret" / "fees.csv").write_text(CLEAN + "Total,900\n")
    (folder / "none.csv").write_text("customer,fee\n")
    files = [f"{folder}/{name}" for name in ("fees.csv", "secret/fees.csv", "none.csv")]
    (folder / "m.pdecm").write_text(f'{FEES}param unit = "km/h"\nscenario other {{ file = "secret/fees.csv" }}')
    runs = [pdecm.load(folder / "m.pdecm", {"file": file}).run() for file in files]
    runs.append(pdecm.load(folder / "m.pdecm").run(sweep={"file": files}))
    for page in (run.html() for run in runs):
        assert ("private" in page, "secret" in page, "km/h" in page, "fees.csv" in page) == (False, False, True, True)
    assert "fees.csv (2)" in runs[-1].text()


def test_fit_says_what_sheet_it_read(folder):
    (folder / "seen.csv").write_text("I,Seen\n1,yes\n2,no\n")
    result = pdecm.load(SURVEY).fit("p", sheet=folder / "seen.csv")
    assert "Read seen.csv (2 rows)." in result.text()
    assert result.json()["read"][0]["file"] == "seen.csv"


def test_one_ward_in_two_spellings_gets_a_warning():
    frame = pd.DataFrame({"ward": ["north", "north", "North"]})
    model = pdecm.load('logvar W from "d.csv"[ward]\n', data={"d.csv": frame})
    assert "`north` and `North` in d.csv are read as two individuals" in [each.message for each in model.warnings]
