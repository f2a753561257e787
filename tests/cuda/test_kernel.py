"""kernels.cu through its launcher, against SciPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from graphspec._backend import HOST, Csr, Step

from ..oracles import ROOT, noise
from . import emulator

WIDTHS = [1, 2, 3, 4, 6, 16, 37, 132]
linux = pytest.mark.skipif(sys.platform != "linux", reason="preloads the Linux sanitizer")


@pytest.fixture
def launcher(cupy):
    from graphspec._backend.cuda import launcher

    return launcher


def matrix(rows, columns, degree):
    """With an empty row, and rows on both sides of each limit on length."""
    rng = np.random.default_rng(0)
    M = rng.standard_normal((rows, columns)) * (rng.random((rows, columns)) < degree / columns)
    for row, length in enumerate([0, 256, 257, 1024, 1025, columns]):
        M[-1 - row] = rng.standard_normal(columns) * (np.arange(columns) < length) / 10
    return sp.csr_array(M)


def check_step(cupy, launcher, M, width, dtype, weights=(2.0, -0.5, -1.0, 0.25), offset=0):
    (rows, columns), (a, b, c, d) = M.shape, weights
    csr = Csr(*map(cupy.asarray, HOST.read(M)))
    x, (old, z) = noise(columns, width, dtype=dtype), noise(2, rows, width, dtype=dtype, seed=1)
    diagonal = noise(rows, dtype=dtype, seed=2) if rows == columns else None
    expected = a * (M @ x) + c * old + d * z
    if diagonal is not None:
        expected += (a * diagonal[:, None] + b) * x
        diagonal = cupy.asarray(diagonal)
    shifted = cupy.asarray(np.append(np.zeros(offset, dtype), x))[offset:].reshape(x.shape)

    results = []
    for backwards in False, True:
        out = cupy.asarray(old if c else old * np.nan)
        step = Step(out, shifted, cupy.asarray(z) if d else None, *weights)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(emulator, "backwards", backwards)
            launcher.Launcher(csr, columns)(csr.data.astype(dtype), diagonal, step)
        results.append(out.get())
    assert_array_equal(*results)
    assert_allclose(results[0], expected, rtol=0, atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", WIDTHS)
def test_step(cupy, launcher, width, dtype):
    check_step(cupy, launcher, matrix(67, 67, 3), width, dtype)
    check_step(cupy, launcher, matrix(67, 67, 3), width, dtype, offset=1)
    check_step(cupy, launcher, matrix(41, 2100, 20), width, dtype, (1.0, 0.0, 0.0, 0.0))


def test_square_matrix_with_hubs(cupy, launcher):
    check_step(cupy, launcher, matrix(1100, 1100, 9), 2, np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (9001, 1), (3001, 3), (700, 16), (300, 70)])
def test_reductions(cupy, launcher, shape, dtype):
    u, v = noise(2, *shape, dtype=dtype)
    wide, results = u.astype(float), []
    for backwards in False, True:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(emulator, "backwards", backwards)
            calls = (cupy.asarray(u), cupy.asarray(v)), (cupy.asarray(u),)
            results.append([launcher.reduce_rows(*blocks).get() for blocks in calls])
    assert_array_equal(*results)
    assert_allclose(results[0], [(wide * v).sum(axis=0), wide.sum(axis=0)], rtol=0, atol=1e-11)
    u[-1:, 0] = np.nan
    peaks = launcher.reduce_rows(cupy.asarray(u), peak=True).get()
    assert_array_equal(peaks, np.abs(u).max(axis=0, initial=0))


def test_reduction_of_a_tall_block_fills_the_card(cupy, launcher, monkeypatch):
    grids = []
    monkeypatch.setattr(launcher, "_kernel", lambda *_: lambda grid, *_: grids.append(grid))
    launcher.reduce_rows(cupy.empty((4_000_000, 1), np.float32))
    assert grids[0][0] > 4 * 132
    assert grids[1:] == [(1, 1)]


def test_local_kernels(cupy):
    from graphspec._backend import choose_backend

    csr, gpu = HOST.read(matrix(9, 9, 3)), choose_backend("cuda").network
    csr = csr._replace(data=np.arange(len(csr.data)))
    weight, x, dy = noise(len(csr.data), 2, 3), noise(9, 2, 11), noise(9, 3, 11)
    for name, blocks in ("local_product", (weight, x)), ("local_gradient", (x, dy)):
        result = getattr(gpu, name)(Csr(*map(cupy.asarray, csr)), *map(cupy.asarray, blocks))
        assert_allclose(result.get(), getattr(HOST.network, name)(csr, *blocks), atol=1e-12)


def test_bad_blocks_never_reach_the_kernel(cupy, launcher):
    csr = Csr(*map(cupy.asarray, HOST.read(matrix(9, 9, 3))))
    launch, memory = launcher.Launcher(csr, 9), cupy.ones((12, 2))
    x, wrong = memory[:9], [cupy.ones((8, 2)), cupy.ones((9, 2), "f4"), cupy.ones((2, 9)).T]
    for out in x, memory[3:], np.ones((9, 2)), cupy.ones((9, 2), int), *wrong:
        with pytest.raises(ValueError, match=r"block|kernel needs"):
            launch(csr.data, None, Step(out, x))
    for other in np.ones((9, 2)), *wrong:
        with pytest.raises(ValueError, match="kernel needs"):
            launcher.reduce_rows(x, other)


def test_planted_race_and_lost_lanes_are_caught(cupy, launcher, monkeypatch):
    for right, wrong, error in [
        ("    __syncthreads();\n", "", AssertionError),
        ("(thread & ~31LL)", "thread", RuntimeError),
    ]:
        if not hasattr(cupy, "stand_in"):
            pytest.skip("a planted bug could hang a real GPU")
        code = launcher.SOURCE.replace(right, wrong)
        module = cupy.RawModule(code=code, name_expressions=launcher.VARIANTS)
        monkeypatch.setattr(launcher, "_kernel", lambda name, _, m=module: m.get_function(name))
        with pytest.raises(error):
            check_step(cupy, launcher, matrix(41, 2100, 20), 1, np.float64, (1.0, 0.0, 0.0, 0.0))


SANITIZED = """
from tests.cuda.test_kernel import *
from tests import devices
cupy = devices.cupy()
from graphspec._backend.cuda import launcher
for width in WIDTHS:
    for dtype in np.float32, np.float64:
        test_step(cupy, launcher, width, dtype)
for shape in (9001, 1), (3001, 3), (300, 70):
    test_reductions(cupy, launcher, shape, np.float32)
from tests.cuda import test_columns, test_network
for shape in test_columns.SHAPES:
    test_columns.test_a_step_of_conjugate_gradients(cupy, shape, "column")
    test_columns.test_combine(cupy, shape)
test_network.test_dropout(cupy, np.float32)
test_network.test_adam(cupy, np.float32)
test_network.test_cross_entropy(cupy, np.float32, 3)
print("clean", flush=True)
launcher.Launcher._check_steps = lambda *_: 0
csr = Csr(*map(cupy.asarray, HOST.read(matrix(300, 300, 3))))
launcher.Launcher(csr, 300)(csr.data, None, Step(cupy.ones((300, 1)), cupy.ones((299, 1))))
"""


@linux
def test_sanitizers_find_nothing_but_a_planted_overrun(cupy):
    if not hasattr(cupy, "stand_in"):
        pytest.skip("on a GPU, compute-sanitizer does this")
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not os.path.isabs(libraries[0]):
        pytest.skip("needs g++'s address sanitizer")
    sanitize = {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0"}
    done = subprocess.run(
        [sys.executable, "-c", SANITIZED],
        env=os.environ | sanitize | {"GRAPHSPEC_SANITIZE": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert "clean" in done.stdout, done.stderr
    assert "heap-buffer-overflow" in done.stderr
