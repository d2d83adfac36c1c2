"""Containers and services often have no home folder, or one that cannot be written."""

import json
import os
import subprocess
import sys

import pytest
from support import EXAMPLES

from pdecm.grammar.cache import private_folder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the home folder is found otherwise")

UNKNOWN_USER = "import pwd\ndef unknown(uid):\n    raise KeyError(uid)\npwd.getpwuid = unknown\n"
KERNEL = "from pdecm.runtime.kernels import kernel\n@kernel\ndef doubled(x):\n    return x + x\n"


@pytest.fixture(params=["missing", "unwritable"])
def homeless(request, tmp_path):
    """Run Python with no usable home. Gives what it printed, and the files that it left in the working folder."""
    (tmp_path / "sitecustomize.py").write_text(UNKNOWN_USER)
    (tmp_path / "kernels.py").write_text(KERNEL)
    (work := tmp_path / "work").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HOME", "XDG_"))}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    if request.param == "unwritable":
        environment["HOME"] = str(tmp_path / "kernels.py" / "below a file")  # permissions would not stop root

    def run(*arguments):
        done = subprocess.run([sys.executable, *arguments], env=environment, cwd=work, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (0, False)
        return done.stdout, [path.name for path in work.iterdir()]

    return run


def test_a_report_is_written_and_nothing_else(homeless):
    out, left = homeless("-m", "pdecm", "run", EXAMPLES / "delegation.pdecm", "--html", "report.html")
    assert "99.6" in out
    assert left == ["report.html"]


def test_a_policy_is_learned_and_not_kept(homeless, tmp_path):
    (sheet := tmp_path / "visits.csv").touch()
    out, left = homeless(
        "-m", "pdecm", "next", EXAMPLES / "weeds_2x2.pdecm", "--sheet", sheet, "--append", "--policy", "lsdp", "--json"
    )
    assert json.loads(out)["results"][0]["next"]
    assert left == []


def test_a_kernel_is_compiled_and_not_kept(homeless, tmp_path):
    assert homeless("-c", "import kernels; print(kernels.doubled(21))") == ("42\n", [])
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_relative_home_is_not_used(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", "somewhere")
    monkeypatch.setattr("pwd.getpwuid", lambda uid: {}[uid])
    assert private_folder("grammar") is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("opened", ["pdecm", "pdecm/grammar"])
def test_a_folder_that_others_can_write_is_not_used(monkeypatch, tmp_path, opened):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert private_folder("grammar") == tmp_path / "pdecm/grammar"
    (tmp_path / opened).chmod(0o777)
    assert private_folder("grammar") is None
