"""The cores and memory that this process may use, container and job limits included."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

WORKER_MEMORY = 3 << 30
CGROUPS = Path("/sys/fs/cgroup")


def _cgroup_limits(*names: str) -> Iterator[list[int]]:
    """The numbers in the named files of this process's control groups and those above them."""
    listing = Path("/proc/self/cgroup")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controller, group = line.split(":", 2)
        own = CGROUPS / controller / group.lstrip("/")
        for path in (folder / name for folder in (own, *own.parents) for name in names):
            if path.is_file() and (fields := path.read_text().split())[0].isdecimal():
                yield [int(field) for field in fields]


def memory() -> int:
    limits = [limit for (limit,) in _cgroup_limits("memory.max", "memory.limit_in_bytes")]
    return int(min([psutil.virtual_memory().total, *limits]))


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [quota // period for quota, period in _cgroup_limits("cpu.max")]
    return max(1, min(cores or 1, memory() // WORKER_MEMORY, *quotas))
