"""docs/tutorial.md, followed from top to bottom."""

import re
import shlex

from support import ROOT


def test_each_command_runs_and_prints_what_the_page_shows(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for kind, text in re.findall(r"^```([\w ]+)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        if kind == "pdecm":
            with open("pumps.pdecm", "a", encoding="utf-8") as model:
                model.write(text)
        elif kind == "pdecm excerpt":
            assert set(text.splitlines()) <= set((tmp_path / "campaign.pdecm").read_text().splitlines())
        elif kind == "sh":
            for line in text.splitlines():
                done = cli(*shlex.split(line)[1:])
                assert done.code == 0 and "warning" not in done.err, line
        else:
            assert text in done.out
    assert len((tmp_path / "plan" / "Service.csv").read_text().splitlines()) == 501
    assert (tmp_path / "list" / "Call.csv").read_text().count("true") == 80
    assert (tmp_path / "visits.csv").read_text().split() == ["P,Noisy", "41,"]
