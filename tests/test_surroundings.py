"""The locale, and other runs that share the cache."""

import os
import runpy
from concurrent.futures import ThreadPoolExecutor

from support import EXAMPLES

from pdecm.runtime.surveys.recipes import Recipe, keep, recall

KERNEL = "from pdecm.runtime.kernels import kernel\n@kernel\ndef doubled(x):\n    return x + x\n"


def test_names_are_printed_as_typed_under_an_ascii_locale(process, model_file):
    model = model_file("prv A: {très, 病}\nprob A = [0.5, 0.5]\nquery A")
    finished = process("run", model, env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"})
    assert "très" in finished.out
    assert "病" in finished.out


def test_first_runs_at_once_leave_one_table(process, tmp_path):
    def check(_):
        return process("check", EXAMPLES / "delegation.pdecm", env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}).code

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(check, range(3))) == [0, 0, 0]
    [table] = (tmp_path / "pdecm/grammar").iterdir()
    written = table.stat().st_mtime_ns
    assert check(3) == 0
    assert table.stat().st_mtime_ns == written


def test_a_policy_that_another_run_is_writing_is_not_used(tmp_path):
    path, recipe = tmp_path / "policy.json", Recipe("fixed", design=(3, 14, 15))
    keep(path, recipe)
    assert recall(path) == recipe
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert recall(path) is None


def test_two_runs_that_compile_one_kernel_for_different_types(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "kernels.py").write_text(KERNEL)

    def loaded():
        return runpy.run_path(str(tmp_path / "kernels.py"), run_name=__name__)["doubled"]

    loaded()(0.25)
    [index] = tmp_path.rglob("*.nbi")
    of_the_first = index.read_bytes()
    index.unlink()  # the second run reads the index before the first has written it
    loaded()(1)
    index.write_bytes(of_the_first)
    doubled = loaded()
    assert doubled(0.25) == 0.5
    assert doubled.stats.cache_hits
