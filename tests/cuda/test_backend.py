"""Where data lives. The shared tests cover the results, through the `device` fixture."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec._backend import Engine, choose_backend

from .. import devices
from ..oracles import dense_laplacian, distance, graphs, kinds, noise, norm, path, ring, run_python

HEAT = gs.responses.heat(1)


@pytest.fixture
def sparse(cupy):
    return sys.modules.get("cupyx.scipy.sparse") or pytest.importorskip("cupyx.scipy.sparse")


@pytest.fixture
def stand_in(cupy):
    return getattr(cupy, "stand_in", None) or pytest.skip("needs the stand-in's counters")


@pytest.mark.parametrize("layout", ["csr_array", "csc_array", "coo_array", "csr_matrix", "dense"])
@given(A=graphs(20), kind=kinds)
def test_matrix_on_the_device_is_built_there(cupy, sparse, layout, A, kind):
    upper = sp.csr_array(sp.triu(A))
    M = cupy.asarray(upper.toarray()) if layout == "dense" else getattr(sparse, layout)(upper)
    for device, expected in (None, "cuda"), ("cpu", "cpu"):
        L = gs.laplacian(M, kind, symmetrize="max", device=device)
        assert L.device == expected
        assert_allclose(L.tocsr().toarray(), dense_laplacian(A, kind), atol=1e-13)


def test_device_matrix_is_checked_and_untouched(sparse):
    values = np.array([1.0, 0, 2, 3])
    A = sparse.coo_array(sp.coo_array((values, ([0, 0, 0, 1], [1, 2, 1, 0])), shape=(3, 3)))
    before = A.data.get()
    assert_array_equal(gs.laplacian(A).tocsr().toarray(), [[3, -3, 0], [-3, 3, 0], [0, 0, 0]])
    assert_array_equal(A.data.get(), before)
    with pytest.raises(ValueError, match=r"\(0, 1\) is nan"):
        gs.laplacian(sparse.csr_array(path(3, np.nan)))
    broken = sparse.csr_array(path(3))
    broken.indices[0] = 99
    with pytest.raises(ValueError, match="outside its shape"):
        gs.laplacian(broken)


@pytest.mark.parametrize("method", ["chebyshev", "exact"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.int32])
def test_result_lives_where_its_signal_lives(cupy, method, dtype):
    bank, x = [HEAT, lambda lam: np.exp(1j * lam)], (10 * noise(70, 3)).astype(dtype)
    L, host = gs.laplacian(ring(70), device="cuda"), gs.laplacian(ring(70))
    for g in bank, *bank:
        expected = gs.apply_filter(g, host, x, method=method)
        here = gs.apply_filter(g, L, x, method=method)
        there = gs.apply_filter(g, L, cupy.asfortranarray(cupy.asarray(x)), method=method)
        assert (type(here), type(there), there.dtype) == (np.ndarray, cupy.ndarray, expected.dtype)
        assert_array_equal(there.get(), here)
        assert distance(here, expected) <= 2e-6 * norm(x)
    assert_allclose((cupy.asarray(x).T @ L).get(), x.T @ host, atol=1e-4)


def test_bad_device_signals(cupy):
    with pytest.raises(TypeError, match="device="):
        gs.apply_filter(HEAT, gs.laplacian(ring(3)), cupy.ones(3))
    with pytest.raises(ValueError, match=r"\[1\] is nan"):
        gs.laplacian(ring(3), device="cuda") @ cupy.asarray([0, np.nan, 0])


def test_host_signal_goes_over_in_chunks_if_it_must(cupy, monkeypatch):
    from graphspec._backend.cuda.backend import CudaBackend

    W = gs.ChebyshevFilter([HEAT, np.cos], gs.laplacian(ring(30), device="cuda"))
    x, uploads, upload = noise(30, 7, dtype=complex), [], CudaBackend.upload
    bands = W @ x
    back = W.T @ bands
    monkeypatch.setattr("graphspec._backend.cuda.backend.MEMORY_SHARE", 1e-12)
    monkeypatch.setattr(CudaBackend, "upload", lambda b, a: uploads.append(a.shape) or upload(b, a))
    assert_allclose(W @ x, bands, atol=1e-14)
    assert_allclose(W.T @ bands, back, atol=1e-14)
    assert uploads.count((30, 2)) == uploads.count((2, 30, 2)) == 7


def count_syncs(stand_in, action):
    before = stand_in.syncs
    action()
    return stand_in.syncs - before


def test_recurrences_never_wait_for_the_device(cupy, stand_in):
    L, x = gs.laplacian(path(300), device="cuda"), cupy.ones((300, 4))
    for response in HEAT, [HEAT, np.cos]:
        H = gs.ChebyshevFilter(response, L, degree=60)
        y = H @ x
        assert count_syncs(stand_in, lambda H=H: H @ x) == 2  # to check x, and then the result
        assert count_syncs(stand_in, lambda H=H, y=y: H.T @ y) == 2


def test_lanczos_waits_only_now_and_then(stand_in):
    from graphspec._solvers.lanczos import Lanczos

    process = Lanczos(gs.laplacian(path(300), device="cuda").matrix, 4.0, 50)
    assert count_syncs(stand_in, lambda: process.advance(50)) == 1


def test_planted_bugs_are_caught(cupy, stand_in, monkeypatch):
    from graphspec._backend.cuda.engine import CudaEngine

    H, x = gs.ChebyshevFilter(HEAT, gs.laplacian(path(9), device="cuda")), cupy.ones(9)
    step = CudaEngine.step
    monkeypatch.setattr(CudaEngine, "sweep", Engine.sweep)
    monkeypatch.setattr(CudaEngine, "step", lambda e, s: (step(e, s), float(s.out.sum())))
    assert count_syncs(stand_in, lambda: H @ x) > H.degree
    monkeypatch.setattr(CudaEngine, "step", lambda e, s: step(e, s._replace(c=1.0)))
    with pytest.raises(RuntimeError, match="fault in graphspec"):  # the stand-in's NaN is caught
        H @ x
    monkeypatch.setattr(CudaEngine, "step", lambda e, s: s.x + np.ones((9, 1)))
    with pytest.raises(TypeError, match="host array"):
        H @ x


def test_work_stays_on_the_datas_own_gpu(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        A, x = cupy.asarray(ring(70).toarray()), cupy.ones(70, int)
    L = gs.laplacian(A)
    for method in "chebyshev", "exact":
        y = gs.apply_filter(lambda lam: np.exp(1j * lam), L, x, method=method)
        assert y.device.id == 1
        assert_allclose(y.get(), 1, atol=1e-5)
    with pytest.raises(ValueError, match="on GPU 0"):
        L @ cupy.ones(70)


@pytest.mark.gpu
def test_large_graph_on_other_streams(cupy):
    if hasattr(cupy, "stand_in"):
        pytest.skip("needs a real GPU")
    A, x = data.power_law(200_000), noise(200_000, 37, dtype=np.float32)
    expected = gs.apply_filter(HEAT, gs.laplacian(A, "normalized"), x)
    H = gs.ChebyshevFilter(HEAT, gs.laplacian(A, "normalized", device="cuda"))
    for _ in range(3):
        with cupy.cuda.Stream(non_blocking=True):
            assert distance((H @ cupy.asarray(x)).get(), expected) <= 1e-5 * norm(x)


@pytest.mark.parametrize(
    "setup", ["sys.modules['cupy'] = None", "os.environ['CUDA_VISIBLE_DEVICES'] = ''"]
)
def test_no_gpu_is_one_clear_error(setup):
    script = f"""
        import os, sys, graphspec as gs
        {setup}
        try:
            gs.laplacian([[0]], device="cuda")
        except RuntimeError as error:
            print(error)
    """
    assert 'pip install ".[cuda13]"' in run_python(script)


def test_no_sum_over_nodes_is_left_to_one_multiprocessor(cupy, stand_in, monkeypatch):
    A, x = data.nearest_neighbours(700), noise(700, 3)
    L, known = gs.laplacian(A, "normalized", device=devices.use("cuda")), np.arange(700) % 5 == 0
    net = gs.nn.Sequential(gs.nn.Dense(3, 4), gs.nn.ReLU()).to("cuda")
    monkeypatch.setattr(stand_in, "longest_reduction", 0)
    gs.lambda_max(L)
    gs.spectral_density(L, degree=8, probes=2)
    gs.interpolate(L, x, known)
    gs.eigenbasis(L, 3)
    net.backward(*net.forward(cupy.asarray(x)))
    assert stand_in.longest_reduction < 100
    cupy.ones((700, 3)).sum(axis=0)
    assert stand_in.longest_reduction == 700


@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (0, 1, 2), (0, 2, 1), (3, 1, 0, 2)])
def test_channel_sums_in_any_layout(cupy, axes):
    x = noise(*(50, 3, 4, 2)[: len(axes)], dtype=np.float32)
    sums = choose_backend("cuda").network.channel_sums(cupy.asarray(x).transpose(axes)).get()
    assert sums.dtype == np.float32
    assert_allclose(sums, x.transpose(axes).reshape(-1, len(sums)).sum(axis=0), atol=1e-4)


def test_elementwise_layers_keep_the_batch_last(cupy):
    x, nn = cupy.asarray(noise(5, 3, 4)).swapaxes(1, 2), gs.nn
    for layer in nn.ReLU(), nn.Dropout(), nn.Residual(nn.ReLU()):
        y, saved = layer.forward(x, rng=0)
        assert y.strides == layer(x).strides == layer.backward(y, saved)[0].strides == x.strides


def test_order_is_found_only_once_the_work_done_would_have_repaid_it(cupy, monkeypatch):
    from graphspec._backend.cuda import engine

    matrix = gs.laplacian(path(9), device="cuda").matrix
    matrix.entries = 40_000_000
    monkeypatch.setattr(engine, "CudaEngine", lambda matrix, reorder: reorder)
    reordered = [matrix.engine(256, 30, repeatable=False) for _ in range(20)]
    # A call moves over a terabyte, which takes half a second; the order takes a few seconds.
    assert (reordered[:3], reordered[-1]) == ([False] * 3, True)
    assert not matrix.engine(48, 400)
    assert matrix.engine(64, 10_000)


@pytest.mark.parametrize("request_", [{"k": 3}, {"cutoff": 0.5}])
@pytest.mark.parametrize(("part", "left"), [(0, np.nan), (1, np.nan), (1, 0.0)])
def test_failed_dense_eigensolver_raises(cupy, monkeypatch, request_, part, left):
    def failing(matrix, eigh=cupy.linalg.eigh):
        pair = eigh(matrix)
        pair[part][...] = left
        return pair

    monkeypatch.setattr(cupy.linalg, "eigh", failing)
    with pytest.raises(gs.ConvergenceError, match="another device"):
        gs.eigenbasis(gs.laplacian(path(20), device=devices.use("cuda")), **request_)
