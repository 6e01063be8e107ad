"""Sweeps on real worker processes: local ones, and a Dask cluster on loopback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.sweeps import MIXED, InlinePool, use_inline_pool, wait_until, write_file

from neuralrack.host.sweeps import runner
from neuralrack.host.sweeps.plan import Case, Plan
from neuralrack.host.sweeps.scheduling import schedule_points
from neuralrack.host.sweeps.sources import square
from neuralrack.host.sweeps.sweep import run_sweep
from neuralrack.host.sweeps.workers import Workers

TIMEOUT_SECONDS = 240  # of one test; it allows for compiling the kernels on a loaded machine


@pytest.fixture(autouse=True)
def fail_on_timeout():
    """A sweep without workers waits indefinitely by design, which must not hang the suite."""
    if not hasattr(signal, "SIGALRM"):
        yield
        return
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test timed out"))
    signal.alarm(TIMEOUT_SECONDS)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@contextmanager
def start_process(*arguments, stderr=subprocess.DEVNULL):
    with subprocess.Popen([sys.executable, *arguments], stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def compute_expected_csv(cli):
    with use_inline_pool():
        assert cli("sweep", "sweep.toml", "--out", "expected.csv", "--json").json["resumed"] == 0
    return Path("expected.csv").read_bytes()


def count_journal_points():
    journal = Path("sweep.csv.journal")
    return journal.read_bytes().count(b"\n") - 1 if journal.exists() else 0


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_csv_is_independent_of_the_worker_count(cli):
    write_file(MIXED)
    expected = compute_expected_csv(cli)
    for jobs in (2, 1):
        cli("sweep", "sweep.toml", "--jobs", jobs, "--out", f"{jobs}.csv")
        assert Path(f"{jobs}.csv").read_bytes() == expected


def test_point_that_raises_or_kills_workers_fails_and_other_points_are_retried():
    class FaultyPlan(Plan):  # a local class is sent to the workers by value
        def get_point(self, index):
            if os.getpid() != parent_pid and index in (2, 3):
                return os._exit(1) if index == 2 else 1 / 0
            return Plan.get_point(self, index)

    parent_pid, plan = os.getpid(), FaultyPlan([Case(square(), {"passes": 10})], range(60))
    result = run_sweep(plan, Workers(jobs=1))
    assert result.failures == {
        2: runner.WORKER_DIED_MESSAGE,
        3: "ZeroDivisionError: division by zero",
    }
    with use_inline_pool():
        expected = run_sweep(plan).rows
    assert result.rows[:2] + result.rows[4:] == expected[:2] + expected[4:]


def test_last_attempt_runs_alone_so_that_concurrent_points_do_not_fail():
    class CrashingPool(InlinePool):
        def collect_results(self, tasks):
            if any(5 in task for task in tasks):  # as in loky, one death loses every task
                crashes.append(list(tasks))
                return dict.fromkeys(tasks)
            return super().collect_results(tasks)

    crashes, plan = [], Plan([Case(square(), {"passes": 10})], range(40))
    results = list(schedule_points(CrashingPool(plan), range(40)))
    assert sorted(point for point, _ in results) == list(range(40))
    assert [point for point, rows in results if runner.has_failed(rows)] == [5]
    assert [len(tasks) for tasks in crashes] == [4, 4, 1]


def test_script_without_main_guard_runs_once_and_does_not_fork(cli):
    script = """import sys
from neuralrack.host.sweeps.plan import Case, Plan
from neuralrack.host.sweeps.sources import square
from neuralrack.host.sweeps.sweep import run_sweep
sys.addaudithook(lambda event, _: event == "os.fork" and print("forked"))
print("started", flush=True)
print(len(run_sweep(Plan([Case(square(), {"passes": 10})])).rows))
"""
    command = [sys.executable, write_file(script, "script.py")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.stdout.split(), process.stderr) == (["started", "1"], "")


def test_command_starts_a_worker_before_it_imports_numba(cli):
    script = """import sys, psutil
from neuralrack.host.cli import main
def report_workers(event, arguments):
    if event == "import" and arguments[0] == "numba":
        print(sum("LokyProcess" in str(child.cmdline()) for child in psutil.Process().children()))
        sys.exit()
sys.addaudithook(report_workers)
main()"""
    command = [sys.executable, "-c", script, "sweep", write_file(MIXED)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (0, "1\n", "")


def test_no_thread_outlives_a_prestarted_worker():
    script = """import threading
from neuralrack.host.sweeps.workers import Workers, prestart_worker
for _ in range(6):
    with prestart_worker(Workers()):
        pass
    print(threading.active_count())"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout.split(), process.stderr) == (["1"] * 6, "")


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_interrupted_sweep_leaves_no_worker_and_resumes(cli, signal_name):
    script = "import signal; signal.signal(2, signal.default_int_handler)\n"
    script += "from neuralrack.host.cli import main; main()"
    # The second point takes hours, so the signal always finds a busy worker.
    text = 'data = "builtin:square"\nshape = "4x4"\ngrid.passes = [300, {}]'
    with start_process("-c", script, "sweep", write_file(text.format(10**11)), "--jobs=1") as sweep:
        wait_until(lambda: count_journal_points() == 1)
        workers = psutil.Process(sweep.pid).children()
        sweep.send_signal(getattr(signal, signal_name))
        sweep.wait()
    assert workers
    wait_until(lambda: not any(map(is_running, workers)))
    assert not Path("sweep.csv").exists()
    with use_inline_pool():
        assert cli("sweep", write_file(text.format(400)), "--json").json["resumed"] == 1
    assert Path("sweep.csv").read_bytes() == compute_expected_csv(cli)


def start_worker(address, setup=""):
    """Start a worker on loopback. It has no nanny, so no test depends on a restart."""
    script = f"{setup}\nfrom distributed.cli.dask_worker import main\nmain()"
    options = ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
    options += ["--dashboard-address=127.0.0.1:0", "--local-directory=dask"]
    return start_process("-c", script, address, *options)


@pytest.fixture
def cluster(cli):
    """A real scheduler on loopback, without workers."""
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, protocol="tcp://", scheduler_kwargs={"dashboard": False}, **loopback
    ) as local_cluster:
        yield local_cluster


def test_cluster_skips_a_mismatched_worker_and_survives_a_lost_one(cli, cluster):
    address, workers = cluster.scheduler_address, cluster.scheduler.workers
    command = "sweep", write_file(MIXED), "--scheduler", address
    setup = "from neuralrack.host.sweeps import journal, runner\n"
    setup += "journal.compute_code_digest, runner.PointRunner.run_point = str, None"
    with ExitStack() as stack:
        stack.enter_context(start_worker(address, setup))
        wait_until(lambda: workers)
        (mismatched,) = workers
        assert f"another build of neuralrack ({mismatched})" in cli(*command).error

        killed_worker, _ = (stack.enter_context(start_worker(address)) for _ in range(2))
        wait_until(lambda: len(workers) == 3)
        assert f"not using the worker {mismatched}" in cli(*command).err
        assert Path("sweep.csv").read_bytes() == compute_expected_csv(cli)

        plan = Plan([Case(square(), {"shape": (8, 8), "passes": 5000})], range(60))
        result = run_sweep(
            plan,
            Workers(scheduler=address),
            progress=lambda done, _: done == 10 and killed_worker.kill(),
        )
        wait_until(lambda: len(workers) == 2)
    with use_inline_pool():
        assert result == run_sweep(plan)


def test_large_data_and_a_lost_scheduler_give_one_message(cli):
    pytest.importorskip("distributed")
    np.save("large.npy", np.random.default_rng(0).random((100_000, 16)))  # 12 MiB
    write_file('data = "large.npy"\nshape = 2\npasses = 100000\nseeds = 10000\nmeasures = []')
    options = ["--host=127.0.0.1", "--port=0", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    # Only reconnection gets a short timeout: the first connection may be slow under load.
    script = """from neuralrack.host import cli
from neuralrack.host.sweeps import cluster
class Pool(cluster._ClusterPool):
    def submit_task(self, points):
        task = super().submit_task(points)
        self._client._timeout = 1
        return task
cluster._ClusterPool = Pool
cli.main()"""
    record = Path("scheduler.json")
    with start_process(
        "-m", "distributed.cli.dask_scheduler", f"--scheduler-file={record}", *options
    ) as scheduler:
        wait_until(lambda: record.exists() and record.read_text().endswith("}"))
        address = json.loads(record.read_text())["address"]
        arguments = "-c", script, "sweep", "sweep.toml", "--scheduler", address
        with start_worker(address), start_process(*arguments, stderr=subprocess.PIPE) as sweep:
            wait_until(lambda: count_journal_points() > 0)
            scheduler.kill()
            lines = sweep.communicate()[1].splitlines()
    messages = [line for line in lines if not line.endswith(("to join", "points done"))]
    assert messages == [f"error: the cluster at {address} failed: the scheduler was lost"]
    assert sweep.returncode == 2
