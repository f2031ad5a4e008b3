"""A worker process: runs the calls that arrive on a private socket until its pool goes away."""

import ctypes
import gc
import os
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection


def _exit_with_parent() -> None:
    os.read(0, 1)  # Returns when the pool's end of the pipe closes, even after kill -9.
    os._exit(1)


def _limit_memory(allowed: int) -> None:
    """An individual that needs more then fails alone, before the kernel picks a victim."""
    import psutil

    usage = psutil.Process().memory_info()
    untouched = max(getattr(usage, "data", 0) - usage.rss, 0)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY and sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (allowed + untouched, hard))


def _release_memory() -> None:
    """The next individual has other shapes, and would add its own gaps to the heap's."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def serve(connection: Connection, memory: int, warm: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The coordinator answers Ctrl-C for everyone.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    if warm:
        from espnet_dies.asr.evaluate import prepare_process

        prepare_process()
    if memory:
        _limit_memory(memory)
    while True:
        function, arguments, options = connection.recv()
        started = time.monotonic()
        try:
            reply = True, function(*arguments, **options)
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = False, error
        connection.send(reply)
        if time.monotonic() - started > 1:
            _release_memory()


if __name__ == "__main__":
    try:
        serve(Connection(int(sys.argv[1])), int(sys.argv[2]), sys.argv[3] == "warm")
    except (EOFError, ConnectionError):
        os._exit(1)
