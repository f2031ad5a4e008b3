"""What a Dask worker does with a call: hand it to a process like those of a local search.

Threads, allocator and random state are then the same everywhere, and so are the results.
"""

import socket
import threading
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Status, get_worker

from espnet_dies.errors import UserError
from espnet_dies.search.pool import WorkerPool

STARTS = 10

_pools: dict[tuple[int, Path, bool], WorkerPool] = {}


class AbandonedError(Exception):
    """The worker is closing, or nobody waits for the answer any more."""


class LostError(UserError):
    """Not the individual's fault, so it stops the search and fails nobody."""


@dataclass(frozen=True)
class Call:
    message: tuple[Any, tuple[Any, ...], dict[str, Any]]
    cwd: Path
    has_gpu: bool
    tally: Path  # Gains a byte at each start, whichever way the last one ended.


def _count_start(call: Call) -> None:
    if not (call.tally.parent.is_dir() and call.cwd.is_dir()):
        raise UserError(
            f"{socket.gethostname()}: does not see {call.cwd} and the run directory; "
            "work in a file system that all the nodes share"
        )
    with call.tally.open("ab") as tally:
        tally.write(b".")
        if tally.tell() > STARTS:
            raise LostError(
                f"an individual lost its worker {STARTS} times, so the search stops. Give the jobs "
                "more time or memory, and run the command again: it goes on from its last epoch."
            )


def run(call: Call) -> Any:
    _count_start(call)
    worker, key = get_worker(), (threading.get_ident(), call.cwd, call.has_gpu)
    if key not in _pools:
        _pools[key] = WorkerPool(1, call.has_gpu, cwd=call.cwd, sharers=worker.state.nthreads)
    function, arguments, options = call.message
    future = _pools[key].submit(function, *arguments, **options)
    task = worker.state.tasks[worker.get_current_task()]
    while not wait([future], timeout=1).done:
        # Dask cannot stop a thread, so it marks the task and waits.
        if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            _pools.pop(key).shutdown()
            raise AbandonedError
    return future.result()
