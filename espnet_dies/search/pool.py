"""An executor of warm worker processes, in which one death costs one call."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from espnet_dies.errors import UserError
from espnet_dies.search import machine

ATTEMPTS = 3
MEMORY_SHARE = 0.85

WORKER_ENVIRONMENT = {
    # One thread each keeps results independent of the number of workers.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand large blocks back to the kernel, and fault them in again for every batch.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # Each kernel that oneDNN keeps takes most of a megabyte, and one individual needs some 500.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "640",
}


class WorkerDiedError(UserError):
    pass


class _Worker:
    def __init__(self, environment: dict[str, str], arguments: list[str], cwd: Path | None) -> None:
        self._environment, self._arguments, self._cwd = environment, arguments, cwd
        self.start()

    def start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "espnet_dies.search.worker"]
            self.process = subprocess.Popen(
                [*command, str(theirs.fileno()), *self._arguments],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=self._environment,
                cwd=self._cwd,
            )
        self.connection = Connection(ours.detach())

    def stop(self) -> int:
        self.process.kill()
        if self.process.stdin:
            self.process.stdin.close()
        return self.process.wait()


class WorkerPool(Executor):
    """A call whose worker dies is run again, twice at most. Shutting down kills the workers."""

    def __init__(
        self,
        workers: int,
        gpus: int = 0,
        warm: bool = True,
        cwd: Path | None = None,
        sharers: int = 1,
    ) -> None:
        """`sharers` is the number of such pools on this machine."""
        devices = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
        usable = devices.split(",")[:gpus] or [""]
        # CUDA reserves far more address space than it uses.
        memory = 0 if gpus else int(MEMORY_SHARE * machine.memory() / workers / sharers)
        # Killed workers cannot clear their own temporary files.
        self._scratch = tempfile.TemporaryDirectory(prefix="dies", ignore_cleanup_errors=True)
        environment = os.environ | WORKER_ENVIRONMENT | {"TMPDIR": self._scratch.name}
        self._workers = [
            _Worker(
                environment | {"CUDA_VISIBLE_DEVICES": usable[i % len(usable)]},
                [str(memory), "warm" if warm else "bare"],
                cwd,
            )
            for i in range(workers)
        ]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(workers)
        self._lock, self._closed = threading.Lock(), False

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._threads.submit(self._call, (fn, args, kwargs))

    def _call(self, message: object) -> Any:
        worker = self._idle.get()
        try:
            for _ in range(ATTEMPTS):
                try:
                    worker.connection.send(message)
                    succeeded, value = worker.connection.recv()
                except (EOFError, ConnectionError):
                    with self._lock:
                        status = worker.stop()
                        if self._closed:
                            break
                        worker.start()
                    continue
                if succeeded:
                    return value
                raise value
            raise WorkerDiedError(
                f"a worker died {ATTEMPTS} times (status {status}); try a lower --nj"
            )
        finally:
            self._idle.put(worker)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.stop()
        self._threads.shutdown(wait)
        self._scratch.cleanup()
