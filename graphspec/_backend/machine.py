"""What this machine gives the process: CPUs, memory and cache."""

import functools
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
LINE = 64  # bytes in a cache line
TYPICAL_CACHE, TYPICAL_MEMORY = 4 << 20, 16 << 30  # where the system does not say


def allowed_cpus() -> int:
    """The CPUs in the affinity mask, or fewer if a container has a smaller quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cpus = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(cpus, _quota() or cpus)


@functools.cache
def _quota() -> int | None:
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # cgroup 2, 1
        try:
            quota, period = map(int, " ".join((CGROUP / n).read_text() for n in names).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        return math.ceil(quota / period) if quota > 0 else None
    return None


@functools.cache
def memory() -> int:
    """Physical memory in bytes, or a container's limit if that is less.

    Where the system does not say, there is no limit, since a guess must not refuse a job.
    """
    limits = [sys.maxsize]
    if hasattr(os, "sysconf"):
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int((CGROUP / name).read_text()))
    return min(limits)


def likely_memory() -> int:
    """The same, or a guess, for deciding how much to keep in hand."""
    return memory() if memory() < sys.maxsize else TYPICAL_MEMORY


def cache_per_thread(threads: int) -> int:
    """The bytes of cache that each of so many threads can count on."""
    return max((size // min(threads, cpus) for size, cpus in _caches()), default=TYPICAL_CACHE)


@functools.cache
def _caches() -> list[tuple[int, int]]:
    """Each cache's bytes, and the number of CPUs that share it."""
    try:
        return [
            (
                int((cache / "size").read_text().strip().removesuffix("K")) << 10,
                int((cache / "shared_cpu_map").read_text().replace(",", ""), 16).bit_count() or 1,
            )
            for cache in CACHES.glob("index*")
        ]
    except (OSError, ValueError):
        return []
