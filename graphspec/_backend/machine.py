"""What this machine gives the process: CPUs and cache."""

import functools
import math
import os
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")
CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
TYPICAL_CACHE = 4 << 20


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
