"""Steering small test graphs onto the engines that large graphs get."""

import functools
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

from graphspec._backend import Engine, Matrix
from graphspec._backend.host import HostBackend
from graphspec._backend.policy import Policy

ENGINES = ["minimal", "scipy", "compiled", "blocked", "cuda"]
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


def use(engine, **changes):
    """A backend to pass as `device=`, with any changes to its policy."""
    policy = Policy()
    if engine != "scipy":
        policy = Policy(
            long_job=0, short_job=0, steps_to_reorder=float("inf"), gpu_steps_to_reorder=40,
            smallest_task=10, smallest_job=1000, dense_bounds=3,
            small_graph=0, plain_nodes=0, tabulating=0,
        )  # fmt: skip
    if engine == "blocked":
        policy = replace(policy, steps_to_reorder=0, smallest_level=1, cache=4096)
    if engine != "cuda":
        return (MinimalBackend if engine == "minimal" else HostBackend)(replace(policy, **changes))
    cupy()
    from graphspec._backend.cuda.backend import CudaBackend

    return CudaBackend(replace(policy, **{"hands_over": False} | changes))


def changed(device, **changes):
    return type(device)(replace(device.policy, **changes))


class MinimalEngine(Engine):
    """`step` alone, with the nodes in reverse. The algorithms may need no more."""

    def __init__(self, matrix):
        self.order = self.position = np.arange(matrix.n)[::-1]
        self._matrix = matrix.to_scipy()[self.order][:, self.order]

    def step(self, step):
        out, x, z, a, b, c, d = step
        terms = (weight * block for weight, block in [(b, x), (c, out), (d, z)] if weight)
        out[...] = a * (self._matrix @ x) + sum(terms)


class MinimalMatrix(Matrix):
    def _build(self, kind):
        return MinimalEngine(self)


class MinimalBackend(HostBackend):
    def matrix(self, diagonal, off):
        return MinimalMatrix(self, diagonal, off)
