"""Kills, signals and limits, on real processes. KILLS=50 runs the long version."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time

import psutil
import pytest
import torch
from support import COMMAND, dies, rows, search_arguments, succeed

from espnet_dies.asr.checkpoints import load
from espnet_dies.search.pool import WorkerDiedError, WorkerPool

KILLS = int(os.environ.get("KILLS", 5))
SIZE = (
    f"generations={1 + KILLS // 4}",
    "asr.max_epoch=20",
    "inherit.epochs=20",
    "finish.epochs=20",
)


@pytest.fixture(scope="module")
def undisturbed(mini, tmp_path_factory):
    succeed(*search_arguments(mini, exp := tmp_path_factory.mktemp("calm")), *SIZE, "--nj", 2)
    return exp


def assert_same_search(exp, undisturbed):
    assert rows(exp) == rows(undisturbed)
    kept = [sorted(folder.glob("individuals/*/model.pth")) for folder in (exp, undisturbed)]
    for ours, theirs in zip(*kept, strict=True):
        torch.testing.assert_close(load(ours), load(theirs), atol=0, rtol=0)


def logged_epochs(exp):
    logs = exp.glob("individuals/*/train.log")
    return [(log, line.split()[1]) for log in logs for line in log.read_text().splitlines()]


def start(mini, exp, workers):
    command = [*COMMAND, *search_arguments(mini, exp), *SIZE, "--nj", str(workers)]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command, start_new_session=True, **pipes)


def wait_for_epochs(process, exp, count):
    target = len(logged_epochs(exp)) + count
    while len(logged_epochs(exp)) < target and process.poll() is None:
        time.sleep(0.005)


def assert_gone(workers):
    for _ in range(100):
        with contextlib.suppress(psutil.NoSuchProcess):
            workers = [w for w in workers if w.is_running() and w.status() != psutil.STATUS_ZOMBIE]
        time.sleep(0.1 if workers else 0)
    assert not workers


def test_kills_at_random_moments_change_nothing(mini, undisturbed, tmp_path):
    pick, exp, process = random.Random(0), tmp_path / "exp", None
    for kill in range(KILLS):
        process = process or start(mini, exp, pick.randint(1, 2))
        if kill % 5 == 0:  # During start-up.
            time.sleep(pick.uniform(0.5, 6))
        else:
            wait_for_epochs(process, exp, pick.randint(1, 20))
            time.sleep(pick.uniform(0, 0.05))
        assert process.poll() is None, process.stderr.read()
        workers, victim = process.children(), ("group", "worker", "coordinator")[kill % 3]
        if victim == "worker" and workers:
            pick.choice(workers).kill()
            continue
        os.kill(-process.pid if victim == "group" else process.pid, signal.SIGKILL)
        process.wait()
        assert_gone(workers)
        process = None
    process = process or start(mini, exp, 2)
    assert process.wait() == 0, process.stderr.read()
    assert_same_search(exp, undisturbed)
    epochs = logged_epochs(exp)
    assert len(epochs) == len(set(epochs)), "a finished epoch was trained again"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_everything_and_says_how_to_go_on(mini, tmp_path, number):
    process = start(mini, exp := tmp_path / "exp", 1)
    wait_for_epochs(process, exp, 2)
    assert "running" in succeed("status", exp)
    workers = process.children()
    os.kill(-process.pid if number == signal.SIGINT else process.pid, number)
    assert process.communicate()[1] == "Interrupted. Run the same command again to go on.\n"
    assert process.returncode == 128 + number
    assert_gone(workers)
    assert "interrupted" in succeed("status", exp)


def test_a_full_disk_stops_clearly_and_resumes(mini, undisturbed, tmp_path):
    arguments = [*search_arguments(mini, tmp_path / "exp"), *SIZE]
    limit = (300_000, 300_000)  # Room for the features, but not for a checkpoint.
    done = dies(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert done.returncode == 1 and "Free some disk space" in done.stderr
    succeed(*arguments)
    assert_same_search(tmp_path / "exp", undisturbed)


def test_an_individual_too_large_for_memory_fails_alone(mini, tmp_path):
    gene = "genes={units: {path: encoder_conf.hidden_size, type: choice, choices: [24, 7000]}}"
    arguments = [
        *search_arguments(mini, tmp_path),
        gene,
        "sigma=5",
        "population=8",
        "generations=1",
    ]
    limit = (3 << 30, 3 << 30)
    succeed(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, limit))
    found = {(row["units"], row["status"]) for row in rows(tmp_path)}
    assert found == {("24", "ok"), ("7000", "out_of_memory")}


def test_a_worker_gets_its_share_of_the_machines_memory(monkeypatch):
    monkeypatch.setattr("espnet_dies.search.machine.memory", lambda: 1 << 30)
    with WorkerPool(2, warm=False) as pool:
        with pytest.raises(MemoryError):
            pool.submit(bytearray, 1 << 29).result()
        assert pool.submit(bytearray, 1).result() == b"\0"


def test_a_call_that_kills_its_worker_is_tried_three_times(tmp_path):
    with WorkerPool(2, warm=False) as pool:
        deadly = pool.submit(os.system, f"echo >> {tmp_path}/tries; kill -9 $PPID")
        with pytest.raises(WorkerDiedError):
            deadly.result()
        assert list(pool.map(abs, range(-3, 0))) == [3, 2, 1]
    assert (tmp_path / "tries").read_text() == "\n" * 3
