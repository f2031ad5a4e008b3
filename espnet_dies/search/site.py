"""Where a search runs: its folders, and this machine's cores or a cluster's."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from espnet_dies.cluster.queue_settings import Queue, read_queue
from espnet_dies.errors import UserError
from espnet_dies.search import machine
from espnet_dies.search.pool import WorkerPool

LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Machines:
    """`cmd` is a recipe's `$train_cmd`, and `scheduler` a Dask address, which overrides it."""

    workers: int | None = None
    gpus: int = 0
    cmd: str = ""
    scheduler: str | None = None
    insecure: bool = False

    def cluster(self) -> Queue | str | None:
        where = self.scheduler or read_queue(self.cmd, self.gpus)
        if isinstance(where, str) and not (self.insecure or _is_guarded(where)):
            raise UserError(
                f"--scheduler {where}: anyone who reaches it could run code as you; use a tls:// "
                "address, or add --insecure on a network that you trust"
            )
        if where and not all(map(find_spec, ("dask_jobqueue", "cryptography"))):
            raise UserError("a cluster needs the extra: pip install 'espnet-dies[cluster]'")
        return where

    def count(self, useful: int) -> int:
        """The workers to start when no more than `useful` can be busy."""
        return self.workers or (
            useful if self.cluster() else min(machine.default_workers(), useful)
        )

    def open(self, workers: int, folder: Path) -> AbstractContextManager[Executor]:
        if (where := self.cluster()) is None:
            return WorkerPool(workers, self.gpus)
        from espnet_dies.cluster.pool import open_cluster

        return open_cluster(where, workers, self.gpus, folder)


def _is_guarded(address: str) -> bool:
    try:
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
    except ValueError:
        return False
    return parts.scheme == "tls" or parts.hostname in LOOPBACK


@dataclass(frozen=True)
class Site:
    """`test_sets` are only checked, so that they cannot fail hours later."""

    train: Path
    valid: Path
    exp: Path
    machines: Machines = Machines()
    test_sets: Sequence[Path] = ()
