"""A real Dask scheduler and two worker processes, all on loopback."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import distributed
import pandas
import pytest
from distributed import Client
from support import EXAMPLES

import pdecm
from pdecm.runtime.parallel.executors import MapInterrupted
from pdecm.runtime.parallel.selection import executor_for

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
FIELD = """
logvar T in 1..40
prv Weed(T): bool
parfactor alike = exp(0.8 * (Weed(T) == Weed(T + 1)))
sampling survey { sites Weed(T); reconstruct Weed(T); criterion mpm; steps 5 }
"""


def until(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client that watches it, and each worker's process by its address."""
    folder, started = tmp_path_factory.mktemp("cluster"), []
    card = folder / "scheduler.json"

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        started.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        return started[-1]

    try:
        dask("scheduler", "--port", "0", "--scheduler-file", str(card))
        until(lambda: card.exists() and card.read_text().rstrip().endswith("}"))
        address = json.loads(card.read_text())["address"]
        workers = {name: dask("worker", address, "--no-nanny", "--nthreads", "1", "--name", name) for name in "ab"}
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            yield client, {at: workers[about["name"]] for at, about in client.scheduler_info()["workers"].items()}
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_seed_gives_the_same_numbers_on_one_core_several_and_a_cluster(cluster, cli, model_file):
    command = ["run", model_file(FIELD), "--policy", "random", "--episodes", "400", "--json", "--seed"]
    places = ["--jobs", "1"], ["--jobs", "2"], ["--cluster", cluster[0].scheduler.address]
    alone, several, remote = (cli(*command, "5", *place).json["results"] for place in places)
    assert alone == several == remote
    assert cli(*command, "6").json["results"][0]["value"] != alone[0]["value"]


def test_a_sensitivity_analysis_is_the_same_on_a_cluster(cluster, cli, model_file):
    path = model_file("param p ~ normal(0, 1)\nlogvar X in 1..9\naction A(X): bool\nutility u = A(X) * (p + 0.1)\n")
    places = ["--jobs", "1"], ["--cluster", cluster[0].scheduler.address]
    alone, remote = (cli("sensitivity", path, "--draws", "100", "--json", *place).json["results"] for place in places)
    assert alone == remote
    assert alone[0]["params"][0]["switches"] == pytest.approx([-0.1])


def test_a_workers_error_comes_back_with_its_place(cluster, cli, model_file):
    path = model_file("param p = 0.5\nprv A: bool\nprob A = p\nquery A\n")
    done = cli("run", path, "--sweep", "p=0.5,2", "--cluster", cluster[0].scheduler.address, "--json")
    assert (done.code, done.json["errors"][0]["line"]) == (1, 3)


def test_a_scheduler_with_another_dask_is_a_one_line_error(cluster, cli, monkeypatch):
    monkeypatch.setattr("pdecm.runtime.parallel.cluster.version", lambda package: "2020.12.0")
    address = cluster[0].scheduler.address
    done = cli("run", EXAMPLES / "delegation.pdecm", "--cluster", address)
    [line] = done.err.splitlines()
    assert done.code == 2
    assert f"the scheduler at {address} has Dask {distributed.__version__}, but this machine has 2020.12.0" in line


def test_a_worker_with_another_dask_is_a_one_line_error(cluster, cli):
    def claim(release, dask_worker):
        about = {"packages": {"distributed": release}}
        dask_worker.handlers["versions"] = lambda packages=None: about

    client, (worker, _) = cluster
    client.run(claim, "2020.12.0", workers=[worker])
    try:
        done = cli("run", EXAMPLES / "delegation.pdecm", "--cluster", client.scheduler.address)
    finally:
        client.run(claim, distributed.__version__, workers=[worker])
    [line] = done.err.splitlines()
    assert done.code == 2
    assert f"the worker at {worker} has Dask 2020.12.0" in line


def test_ctrl_c_keeps_what_the_cluster_has_finished(cluster, tmp_path):
    client = cluster[0]
    released = tmp_path / "released"

    def square(item):
        while item == 1 and not released.exists():
            time.sleep(0.01)
        return item * item

    heard = []
    try:
        with executor_for(None, client.scheduler.address) as executor, pytest.raises(MapInterrupted) as caught:
            executor.map(square, range(2), heard.append, interrupted=lambda: bool(heard))
    finally:
        released.touch()
    assert caught.value.finished == {0: 0}


def test_a_sweep_survives_the_loss_of_a_worker_and_needs_no_files(cluster):
    client, workers = cluster
    text = (EXAMPLES / "renewals.pdecm").read_text().replace("query utility", "")
    text = "param price = 1\n" + text.replace("renewals.csv", "nowhere.csv").replace("Fee(C) *", "price * Fee(C) *")
    model = pdecm.load(text, data={"nowhere.csv": pandas.read_csv(EXAMPLES / "renewals.csv")})
    sweep = {"price": "0.1..6:0.1"}
    with ThreadPoolExecutor(1) as thread:
        remote = thread.submit(model.run, sweep=sweep, cluster=client.scheduler.address)
        busy = until(lambda: [at for at, tasks in client.processing().items() if tasks and client.has_what()[at]])
        workers[busy[0]].kill()
        assert not remote.done()
        assert remote.result(timeout=120).json() == model.run(sweep=sweep, jobs=1).json()
    assert len(client.nthreads()) == 1


def test_an_address_where_nothing_listens_is_a_clear_error(cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = cli("run", EXAMPLES / "delegation.pdecm", "--cluster", address)
    assert done.code == 2
    assert f"cannot reach a Dask scheduler at {address}" in done.err
