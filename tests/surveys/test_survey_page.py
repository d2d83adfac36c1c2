"""docs/survey.md quotes the example as it is, and its first day can be followed."""

import re
import shlex

from support import EXAMPLES, ROOT

PAGE = (ROOT / "docs" / "survey.md").read_text(encoding="utf-8")


def blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def test_the_excerpts_are_of_the_example():
    quoted = "".join(blocks("pdecm excerpt")).splitlines()
    assert quoted and set(quoted) <= set((EXAMPLES / "weeds_field.pdecm").read_text(encoding="utf-8").splitlines())


def test_the_first_day_gives_the_sheet_and_the_trip(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start, _, go_out, *_ = blocks("sh")
    for command in start, go_out:
        assert cli(*shlex.split(command)[1:]).code == 0
    heading, *rows = (tmp_path / "visits.csv").read_text().splitlines()
    assert f"```text\n{heading}\n" in PAGE
    assert (tmp_path / "day" / "survey_trips.gpx").read_text().count("<wpt") >= len(rows) > 10
