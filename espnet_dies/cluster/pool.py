"""An executor on a Dask cluster, in which a lost worker costs only its unsaved work."""

import logging
import math
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker

from espnet_dies.cluster import remote
from espnet_dies.cluster.queue_settings import Queue
from espnet_dies.errors import UserError, reason

MOST_CALLS = 1024
CONNECT_SECONDS = 10
POLL_SECONDS, PATIENCE_SECONDS = 5, 60

log = logging.getLogger(__name__)


class ClusterPool(Executor):
    def __init__(self, scratch: Path, has_gpu: bool) -> None:
        self.client: Any = None
        self._scratch, self._has_gpu, self._cwd = scratch, has_gpu, Path.cwd()
        self._threads, self._numbers = ThreadPoolExecutor(MOST_CALLS), count()
        self._open: set[int] = set()
        self.hint, self._said = "", -math.inf

    def demand(self) -> int:
        return len(self._open)

    def submit[T](self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        self._open.add(number := next(self._numbers))
        call = remote.Call(
            (fn, args, kwargs), self._cwd, self._has_gpu, self._scratch / str(number)
        )
        return self._threads.submit(self._call, number, call)

    def _await(self, future: Any) -> Any:
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        while not (ended.wait(POLL_SECONDS) or future.done()):
            if time.monotonic() - self._said > PATIENCE_SECONDS:
                self._said = time.monotonic()
                if not self.client.nthreads():
                    log.info("Waiting for a worker%s", self.hint)
        return future.result()

    def _call(self, number: int, call: remote.Call) -> Any:
        try:
            for _ in range(remote.STARTS + 1):
                try:  # Dask runs a lost call again by itself, but gives up after a few losses.
                    future = self.client.submit(remote.run, call, pure=False, priority=-number)
                    return self._await(future)
                except (KilledWorker, remote.AbandonedError):
                    continue
            raise remote.LostError("Dask's workers keep dying; see their logs, and run this again")
        except CancelledError:
            raise remote.LostError("Dask's scheduler went away; run the command again") from None
        except ModuleNotFoundError as error:
            raise UserError(f"a Dask worker has {error}; start it in this environment") from None
        finally:
            self._open.discard(number)
            call.tally.unlink(missing_ok=True)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self.client.close()
        self._threads.shutdown(wait)


@contextmanager
def open_cluster(where: Queue | str, workers: int, gpus: int, folder: Path) -> Iterator[Executor]:
    """`where` is a queue or a scheduler's address. All the nodes must see `folder`."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        # Only its owner may enter a temporary directory, so it can hold the keys.
        private = tempfile.TemporaryDirectory(prefix=".cluster", dir=folder.absolute())
        scratch, logs = Path(stack.enter_context(private)), folder.absolute() / "jobs"
        pool = ClusterPool(scratch, bool(gpus))
        if isinstance(where, Queue):
            from espnet_dies.cluster.jobs import job_cluster

            where = stack.enter_context(job_cluster(where, pool.demand, workers, scratch, logs))
            pool.hint = f"; a job that has started writes its log in {logs}"
        try:
            pool.client = Client(where, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise UserError(
                f"{where}: no Dask scheduler let us in ({reason(error)}); check the address, and "
                "the certificates under distributed.comm.tls in Dask's config"
            ) from None
        stack.enter_context(pool)
        yield pool
