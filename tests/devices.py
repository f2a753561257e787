"""Steering small test graphs onto the engines that large graphs get."""

import functools
import os
import shutil

import pytest

from graphspec._backend import host, machine
from graphspec._backend.cpu import ordering, schedule
from graphspec._operators import bounds

ENGINES = ["scipy", "compiled", "blocked", "cuda"]
cuda_report = None


@functools.cache
def cupy():
    global cuda_report
    real = pytest.importorskip("cupy", reason='needs CuPy: pip install ".[cuda-checks]"')
    if real.is_available():
        name = real.cuda.runtime.getDeviceProperties(0)["name"].decode()
        cuda_report = f"real CuPy {real.__version__} on {name}"
        if os.environ.get("GRAPHSPEC_NO_POOL"):  # the pool rounds sizes up, which hides overruns
            real.cuda.set_allocator(None)
        return real
    if not shutil.which("g++"):
        pytest.skip("emulating the GPU needs g++")
    from .cuda import stand_in

    cuda_report = "no GPU; tested on the stand-in for CuPy, with kernels.cu built for the host"
    return stand_in.install()


def use(engine, monkeypatch):
    if engine != "scipy":
        monkeypatch.setattr(bounds, "DENSE_NODES", 3)
        monkeypatch.setattr(host, "LONG_JOB", 0)
        monkeypatch.setattr(host, "SHORT_JOB", 0)
        monkeypatch.setattr(host, "STEPS_TO_REORDER", 0 if engine == "blocked" else float("inf"))
        monkeypatch.setattr(schedule, "SMALLEST_TASK", 10)
        monkeypatch.setattr(schedule, "SMALLEST_JOB", 1000)
    if engine == "blocked":
        monkeypatch.setattr(ordering, "SMALLEST_LEVEL", 1)
        monkeypatch.setattr(machine, "cache_per_thread", lambda threads: 4096)
    if engine != "cuda":
        return "cpu"
    cupy()
    monkeypatch.setattr("graphspec._backend.cuda.engine.work_to_reorder", lambda entries: 40)
    return "cuda"
