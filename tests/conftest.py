import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest
from support import SHARED, need

from pdecm.cli.main import invoke
from pdecm.grammar.cache import private_folder


def pytest_configure(config):
    """The workers of `pytest -n` take a core each, so threads of linear algebra would only wait for one another."""
    if getattr(config.option, "numprocesses", None):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class Finished(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No learned policy is recalled from an earlier run. Kernels are the user's own, so that each is compiled once."""
    cache = tmp_path_factory.mktemp("cache")
    if os.name == "posix" and (kernels := private_folder("compiled")):
        (cache / "pdecm").mkdir(mode=0o700)
        (cache / "pdecm/compiled").symlink_to(kernels)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache))
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts its background jobs with that signal ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = invoke([str(argument) for argument in arguments])
        finished = Finished(code, *capsys.readouterr())
        assert "internal error" not in finished.out + finished.err
        return finished

    return run


@pytest.fixture
def process():
    """Run a command line as a process of its own."""

    def run(*arguments, **settings):
        command = [sys.executable, "-m", "pdecm", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, **settings)
        assert "Traceback" not in done.stderr
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def model_file(tmp_path):
    def write(text, name="m.pdecm"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "../shared")
    return SHARED
