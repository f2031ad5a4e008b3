"""Each measurement gets a fresh process on one core, so that allocators and peaks do not mix."""

import logging
import os
import pickle
import resource
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from espnet_dies.search.pool import WORKER_ENVIRONMENT


def isolated[T](function: Callable[..., T], *arguments: Any, tuned: bool = True) -> tuple[T, float]:
    """The result and the peak resident GiB. `tuned` gives it our workers' allocator settings."""
    settings = {k: v for k, v in WORKER_ENVIRONMENT.items() if tuned or "MALLOC" not in k}
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.isolation"],
        input=pickle.dumps((function, arguments)),
        stdout=subprocess.PIPE,
        env=os.environ | settings,
        check=True,
    )
    result: tuple[T, float] = pickle.loads(done.stdout)
    return result


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Stock warns once an utterance.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    call, given = pickle.load(sys.stdin.buffer)
    value = call(*given)
    pickle.dump(
        (value, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20), sys.stdout.buffer
    )
