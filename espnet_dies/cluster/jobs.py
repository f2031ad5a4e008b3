"""A private Dask scheduler whose workers are jobs in a batch queue."""

import logging
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.config
import dask_jobqueue
from distributed import Adaptive, Security
from distributed.deploy.spec import ProcessInterface

from espnet_dies.cluster.queue_settings import Queue
from espnet_dies.errors import UserError

CLUSTERS = {"slurm": "SLURMCluster", "sge": "SGECluster", "pbs": "PBSCluster"}
# The queue's conf file says what a job needs, so dask-jobqueue's own requests are left out.
RESOURCES = ["--mem=", "--cpus-per-task=", "#SBATCH -t ", "#$ -l ", "#PBS -l "]
# Dask's web pages ask for no credentials, even under TLS.
PRIVATE_PAGES = "127.0.0.1:0"
IDLE_SECONDS = 300

log = logging.getLogger(__name__)


def _credentials(secrets: Path) -> tuple[dict[str, Any], list[str]]:
    """A certificate for this run alone, as Dask's settings and as a worker's options."""
    made, key, cert = Security.temporary(), secrets / "key.pem", secrets / "cert.pem"
    key.write_text(made.tls_worker_key)
    cert.write_text(made.tls_worker_cert)
    settings = {"require-encryption": True, "tls.ca-file": str(cert)}
    for role in ("scheduler", "client"):
        settings |= {f"tls.{role}.key": str(key), f"tls.{role}.cert": str(cert)}
    options = ["--tls-ca-file", str(cert), "--tls-cert", str(cert), "--tls-key", str(key)]
    return {f"distributed.comm.{name}": value for name, value in settings.items()}, options


@contextmanager
def job_cluster(
    queue: Queue, demand: Callable[[], int], most: int, secrets: Path, logs: Path
) -> Iterator[Any]:
    """Keeps up to `most` jobs going as `demand` asks, and replaces those that end."""
    base = getattr(dask_jobqueue, CLUSTERS[queue.kind])
    refusals, is_open = list[str](), False

    class Job(base.job_cls):  # type: ignore[name-defined]
        submit_command = shlex.join(queue.submit)

        async def start(self) -> None:
            try:
                await super().start()
            except (RuntimeError, ValueError) as error:  # Dask cannot close a job that raised.
                said = " ".join(str(error).rpartition("stderr:")[2].split())
                refusals.append(f"'{self.submit_command}' took no job ({said})")
                if len(refusals) == 1 and is_open:
                    log.warning("%s; the search goes on with fewer.", refusals[0])
                await ProcessInterface.start(self)

    class ByDemand(Adaptive):  # Dask's own rule cannot guess how long an individual takes.
        async def target(self) -> int:
            return demand()

    settings, options = _credentials(secrets)
    logs.mkdir(parents=True, exist_ok=True)
    prologue = [
        f'exec >>{shlex.quote(str(logs))}/"$(hostname)-$$.log" 2>&1',
        f"cd {shlex.quote(str(Path.cwd()))}",
        "[ ! -f path.sh ] || . ./path.sh",  # As Kaldi's programs do.
    ]
    options += ["--no-dashboard", "--dashboard-address", PRIVATE_PAGES, "--memory-limit", "0"]
    with (
        dask.config.set(settings | {"distributed.deploy.lost-worker-timeout": "2s"}),
        base(
            job_cls=Job,
            job_name="espnet-dies",
            cores=1,
            processes=1,
            memory="1GB",  # Required, and then left out with RESOURCES.
            nanny=False,
            protocol="tls://",
            python=shlex.quote(sys.executable),
            worker_extra_args=[shlex.quote(option) for option in options],
            job_script_prologue=prologue,
            job_directives_skip=RESOURCES,
            job_extra_directives=["-o /dev/null", "-e /dev/null"],
            scheduler_options={"dashboard_address": PRIVATE_PAGES, "dashboard": False},
            silence_logs="critical",
        ) as cluster,
    ):

        async def submit_first() -> None:
            cluster.scale(1)
            await cluster

        cluster.sync(submit_first)
        if refusals:
            raise UserError(f"{refusals[0]}; mend --cmd or its conf file")
        is_open = True
        cluster.adapt(ByDemand, minimum=1, maximum=most, interval="1s", wait_count=IDLE_SECONDS)
        yield cluster
