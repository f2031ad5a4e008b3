"""Real Dask schedulers and workers on loopback. The queue is a stand-in that starts processes."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from support import COMMAND, dies, rows, search_arguments

from espnet_dies.cluster import remote
from espnet_dies.errors import UserError
from espnet_dies.search.site import Machines

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
pytest.importorskip("dask_jobqueue")  # It loads its default settings.

SHORT = ("generations=1", "asr.max_epoch=30", "finish.epochs=1")
SUBMIT = """#!/bin/bash
[[ $* != *nowhere* ]] || { echo "invalid partition" >&2; exit 1; }
script=$(mktemp "$(dirname "$0")/job.XXXX") && cp "${@: -1}" "${script}"
echo "$*" >"${script}.options"
setsid bash "${script}" >/dev/null 2>&1 &
echo "$!" | tee -a "$(dirname "$0")/jobs"
"""


def until(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture
def queue(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    for names, text in (("sbatch qsub", SUBMIT), ("scancel qdel", "#!/bin/bash\nkill -9 -$1\n")):
        for name in names.split():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    for kind in ("SLURM", "SGE", "PBS"):
        monkeypatch.setenv(f"DASK_JOBQUEUE__{kind}__INTERFACE", "lo")
    monkeypatch.chdir(tmp_path)
    yield folder
    for job in (folder / "jobs").read_text().split() if (folder / "jobs").exists() else ():
        with suppress(ProcessLookupError):
            os.killpg(int(job), signal.SIGKILL)


def listening(*processes):
    found = (c for p in processes for c in p.net_connections())
    return {c.laddr for c in found if c.status == psutil.CONN_LISTEN}


def test_a_job_killed_midway_changes_nothing_and_strangers_are_kept_out(queue, mini, tmp_path):
    local = psutil.Popen([*COMMAND, *search_arguments(mini, "local"), *SHORT, "--nj", "1"])
    until(lambda: (tmp_path / "local/run.json").exists())
    assert not listening(local, *local.children())

    exp = tmp_path / "a 'b' $(touch c)"
    command = [*COMMAND, *search_arguments(mini, exp), *SHORT, "--nj", "1"]
    search = psutil.Popen([*command, "--cmd", "slurm.pl --mem 3G"], stderr=subprocess.PIPE)
    until(lambda: (exp / "individuals/g00-00/curve.json").exists())
    job = psutil.Process(int((queue / "jobs").read_text()))
    ports = listening(search, job, *job.children(recursive=True))
    os.killpg(job.pid, signal.SIGKILL)
    assert not (exp / "individuals/g00-00/result.json").exists()
    assert {port.ip for port in ports} == {"127.0.0.1"}
    (script,) = queue.glob("job.????")
    address = next(word for word in script.read_text().split() if word.startswith("tls://"))
    with pytest.raises(OSError):
        distributed.Client(address, security=distributed.Security.temporary(), timeout=1)
    assert next(queue.glob("*.options")).read_text().startswith("--mem 3G ")

    assert search.communicate()[1] == b"" and search.returncode == 0 == local.wait()
    assert rows(exp) == rows(tmp_path / "local")
    assert len((queue / "jobs").read_text().split()) == 2
    assert not list(exp.glob(".cluster*")) and not (tmp_path / "c").exists()


@pytest.mark.parametrize(("cmd", "mark"), [("queue.pl", "#$ -N"), ("pbs.pl", "#PBS -N")])
def test_the_other_queues_start_a_worker(queue, tmp_path, cmd, mark):
    kinds = {f"jobqueue.{kind}.interface": "lo" for kind in ("sge", "pbs")}
    with dask.config.set(kinds), Machines(cmd=f"{cmd} --time 9:00").open(1, tmp_path) as pool:
        assert list(until(pool.client.nthreads).values()) == [1]
    script = next(queue.glob("job.????")).read_text()
    assert mark in script and " -l " not in script  # The conf file alone asks for resources.
    assert "=9:00" in next(queue.glob("*.options")).read_text()


def test_a_refused_job_is_reported_at_once(queue, mini):
    done = dies(*search_arguments(mini, "exp"), "--cmd", "slurm.pl -p nowhere")
    assert done.returncode == 1 and "took no job (invalid partition)" in done.stderr


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


def test_a_users_scheduler_drops_abandoned_work_and_bounds_the_losses(
    scheduler, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with Machines(scheduler=scheduler).open(1, tmp_path) as pool:
        assert pool.submit(os.getcwd).result() == str(tmp_path)
        process = psutil.Process(pool.submit(os.getpid).result())
        pool.submit(subprocess.run, [sys.executable, "-c", "open('begun', 'w'); input()"])
        until((tmp_path / "begun").exists)
    until(lambda: not process.is_running())

    with Machines(scheduler=scheduler).open(1, tmp_path) as pool:
        next(tmp_path.glob(".cluster*")).joinpath("0").write_text("." * remote.STARTS)
        with pytest.raises(remote.LostError, match="lost its worker 10 times"):
            pool.submit(os.getpid).result()


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr("espnet_dies.cluster.pool.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        machines = Machines(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(UserError, match="no Dask scheduler"), machines.open(1, tmp_path):
            pass
