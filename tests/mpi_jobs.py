"""What each rank runs in `test_distributed.py`. Rank 0 compares with the serial library."""

import os
import sys
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy.linalg import expm

import graphspec as gs
from benchmarks import data
from graphspec._backend import machine
from graphspec.distributed import distribute, laplacian_from_rows

from . import devices
from .oracles import cloud, distance, heavy_path, noise, norm, path, ring, walk

COMM = MPI.COMM_WORLD
RANK, SIZE = COMM.rank, COMM.size
BANK = [gs.responses.heat(0.5), lambda lam: np.exp(0.2j * lam)]


def compare(L, Ld, everything=True):
    n = L.shape[0]
    x, y, known = noise(n, 3), noise(2, n, 3, seed=1), noise(n, seed=2) > 0.5

    def same(found, expected, axis=0, tol=1e-12):
        whole = Ld.gather(found, axis)
        assert (whole is None) if RANK else distance(whole, expected()) <= tol * norm(expected())

    W, Wd = gs.ChebyshevFilter(BANK, L), gs.ChebyshevFilter(BANK, Ld)
    assert_allclose(Ld.bounds, L.bounds, rtol=1e-9)
    assert Wd.degree == W.degree
    same(Ld @ Ld.scatter(x), lambda: L @ x)
    same(Wd @ Ld.scatter(x), lambda: W @ x, axis=1, tol=1e-9)
    same(Wd.T @ Ld.scatter(y, axis=1), lambda: W.T @ y, tol=1e-9)
    single = x.astype(np.float32)
    same(gs.apply_filter(BANK[0], Ld, Ld.scatter(single)), lambda: (W @ x)[0], tol=1e-5)
    if not everything:
        return
    assert gs.lambda_max(Ld) == pytest.approx(gs.lambda_max(L), rel=1e-9)
    assert_allclose(
        gs.spectral_density(Ld, degree=20), gs.spectral_density(L, degree=20), atol=1e-8
    )
    same(Wd.solve(Wd @ Ld.scatter(x)), lambda: x, tol=1e-6)
    same(gs.solve(Ld, Ld.scatter(x)), lambda: gs.solve(L, x), tol=2e-6)
    if n < 2000:
        stiff = [gs.responses.heat(1e3), gs.responses.power(-0.5)]
        same(
            gs.RationalFilter(stiff, Ld) @ Ld.scatter(x),
            lambda: gs.apply_filter(stiff, L, x),
            1,
            2e-6,
        )
    with warnings.catch_warnings(action="ignore"):
        filled = gs.interpolate(Ld, Ld.scatter(x), Ld.scatter(known))
        same(
            np.nan_to_num(filled, nan=9),
            lambda: np.nan_to_num(gs.interpolate(L, x, known), nan=9),
            tol=1e-5,
        )


def own_rows(A, cuts=None):
    cuts = cuts or np.linspace(0, A.shape[0], SIZE + 1).astype(int)
    return sp.csr_array(A)[cuts[RANK] : cuts[RANK + 1]]


def agreement():
    pieces = sp.block_diag([ring(90), [[0]], path(40), [[2]], data.grid(6)], "csr")
    for A, kind in [
        (data.grid(40), "combinatorial"),
        (data.power_law(6000), "normalized"),
        (pieces, "random_walk"),
        (path(2), "combinatorial"),
    ]:
        L = gs.laplacian(A, kind)
        Ld = distribute(L if RANK == 0 else None, COMM)
        compare(L, Ld)
        entries = COMM.allgather(Ld.matrix.entries)
        assert A.shape[0] < 1000 or max(entries) < 1.2 * np.mean(entries)
        compare(L, laplacian_from_rows(own_rows(sp.triu(A)), COMM, kind, symmetrize="max"), False)

    L = gs.laplacian(pieces)
    scattered = np.arange(L.shape[0]) % max(1, SIZE - 1)  # the last rank gets nothing
    Ld = distribute(L, partition=scattered)
    assert Ld.nodes.tolist() == np.flatnonzero(scattered == RANK).tolist()
    compare(L, Ld)
    compare(L, laplacian_from_rows(own_rows(pieces, [0] * SIZE + [L.shape[0]])))
    M = gs.operator(pieces - sp.diags_array(noise(L.shape[0])))
    compare(M, distribute(M), False)
    assert gs.get_num_threads() <= max(1, os.cpu_count() // SIZE)


def deep_halos():
    """Depths from too shallow to use, up to several neighbours' whole parts."""
    A, x = sp.block_diag([path(150), data.grid(9), ring(30)], "csr"), noise(261, 35)
    L, g = gs.laplacian(A, "random_walk"), gs.responses.heat(9)
    runs = np.arange(261) * max(1, SIZE - 1) // 261  # the last rank gets nothing
    for engine, share, deepest in ("scipy", 0.02, 32), ("blocked", 99, 5), ("compiled", 99, 999):
        device = devices.use(engine, halo_share=share, deepest=deepest)
        Ld = distribute(L, partition=runs, device=device)
        assert share < 1 or Ld.matrix._overlap.depth >= deepest
        for bank in g, [g, *BANK] * 4:
            H, Hd = (gs.ChebyshevFilter(bank, operator, degree=23) for operator in (L, Ld))
            y, axis = Hd @ Ld.scatter(x), int(bank is not g)
            found = Ld.gather(y, axis), Ld.gather(Hd.T @ y)
            assert RANK or distance(found[0], H @ x) + distance(found[1], H.T @ (H @ x)) < 1e-10


def other_operators():
    """Eigenpairs by the block solver and by the dense one, and the jobs that need solves."""
    arcs, mesh = sp.triu(data.grid(11), format="csr") + ring(121), data.sphere(2)
    for L, rescued in [
        (gs.laplacian(sp.block_diag([data.grid(11), path(9)])), 0),
        (gs.mesh_laplacian(mesh[0] * [2, 1.4, 1], mesh[1]), 0),
        (gs.magnetic_laplacian(arcs, 0.1), 0),
        (gs.laplacian(arcs + arcs.T - 3 * ring(121), signed=True), 4000),
    ]:
        owners = np.arange(L.shape[0]) * max(1, SIZE - 1) // L.shape[0]
        Ld = distribute(L, partition=owners, device=devices.use("scipy", rescued_nodes=rescued))
        x, known, own = noise(L.shape[0]), np.arange(L.shape[0]) % 4 == 0, Ld.nodes
        for which in "lowest", "highest":
            ours, serial = (gs.eigenbasis(each, 4, which=which, whole=True) for each in (Ld, L))
            assert_allclose(ours.values, serial.values, atol=1e-9)
            assert ours.vectors.shape == (len(own), len(serial.values))
            projected = gs.EigenFilter(np.cos, serial) @ x
            assert_allclose(gs.EigenFilter(np.cos, ours) @ x[own], projected[own], atol=1e-5)
            smooth = serial.inverse_transform(serial.transform(x))
            assert_allclose(ours.inverse_transform(ours.transform(x[own])), smooth[own], atol=1e-5)
        assert_allclose(gs.solve(Ld, x[own]), gs.solve(L, x)[own], atol=1e-4)
        assert_allclose(
            gs.prepare_filter(BANK, Ld) @ x[own],
            (gs.prepare_filter(BANK, L) @ x)[:, own],
            atol=1e-4,
        )
        filled = gs.interpolate(Ld, x[own], known[own])
        assert_allclose(filled, gs.interpolate(L, x, known)[own], atol=1e-5)


def new_york():
    L = gs.laplacian(data.roads("NY"))
    compare(L, distribute(L), False)


def on_gpus():
    devices.cupy()
    L = gs.laplacian(ring(70), "normalized")
    Ld = distribute(L, device="cuda")
    assert Ld.device == "cuda"
    compare(L, Ld, False)


def bad_input():
    A, last = data.grid(9), RANK == SIZE - 1
    Ld = distribute(gs.laplacian(A))
    H, x = gs.ChebyshevFilter(BANK[0], Ld), np.ones(len(Ld.nodes))
    other = gs.ChebyshevFilter(gs.responses.heat(1.5), Ld)
    for call, error, message in [
        (lambda: (other if last else H) @ x, ValueError, "the filter.*differs between ranks"),
        (lambda: H @ (x * np.nan if last else x), ValueError, f"rank {SIZE - 1}.*nan"),
        (lambda: H @ x[last:], ValueError, "must begin with"),
        (lambda: H @ np.ones((len(x), 1 + last)), ValueError, "differs between ranks"),
        (lambda: H @ (sp.csr_array(x[:, None]) if last else x), TypeError, "dense"),
        (lambda: Ld @ x.astype("f4" if last else "f8"), ValueError, "differs between ranks"),
        (lambda: gs.ChebyshevFilter(gs.responses.heat(1 + last), Ld), ValueError, "differs"),
        (lambda: gs.ChebyshevFilter(np.log if last else np.cos, Ld), ValueError, "inf"),
        (lambda: gs.interpolate(Ld, x, x if last else x > 0), TypeError, "boolean"),
        (lambda: gs.spectral_density(Ld, rng=None), ValueError, "rng"),
        (lambda: Ld.scatter(np.ones(5)), ValueError, "81 nodes"),
        (lambda: Ld.gather(x[last:]), ValueError, "axis"),
        (lambda: distribute(A), TypeError, "gs.laplacian"),
        (lambda: distribute(gs.laplacian(A), partition=[SIZE] * 81), ValueError, "a rank from 0"),
        (lambda: laplacian_from_rows(own_rows(A) * (1 + last)), ValueError, "symmetrize="),
        (lambda: laplacian_from_rows(own_rows(A) * (1 - 2 * last)), ValueError, "negative"),
        (lambda: laplacian_from_rows(A), ValueError, "rows in all"),
        (lambda: gs.nn.SpectralConv(gs.eigenbasis(Ld, 3), 1, 1), TypeError, "one machine"),
        (lambda: gs.nn.SplineConv(Ld), TypeError, "one machine"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert_allclose(H @ x, 1, atol=1e-5)  # and the ranks are still in step


def little_memory():
    """The last rank alone lacks the memory: for the vectors, a block of them, or a dense solver."""
    large, small = (distribute(gs.laplacian(data.grid(side))) for side in (70, 20))
    for Ld, memory in (large, 1e3), (large, 1e6), (small, 1e5):
        if RANK == SIZE - 1:
            machine.memory = lambda memory=memory: memory
        with pytest.raises(MemoryError, match=f"on rank {SIZE - 1}"):
            gs.eigenbasis(Ld, 10)
        assert not (Ld @ np.ones(len(Ld.nodes))).any()  # and the ranks are still in step
    if RANK == SIZE - 1:
        machine.memory = lambda: 1e6  # which is too little for a dense solver, but not for a block
    assert gs.eigenbasis(small, 10).plan.method == "subspace iteration"


def one_bad_argument():
    """Every argument of every public function, wrong or different on the last rank alone."""
    A, last = data.grid(9), RANK == SIZE - 1
    L = gs.laplacian(A)
    Ld = distribute(L)
    x, heat = np.ones(len(Ld.nodes)), BANK[0]
    W = gs.ChebyshevFilter([heat, gs.responses.heat(0)], Ld)
    filtering = {"response": heat, "L": Ld, "tol": 1e-6, "degree": None, "max_degree": 99}
    probing = {"L": Ld, "degree": 8, "probes": 2, "rng": 0}
    calls = [
        (gs.apply_filter, filtering | {"x": x, "method": "chebyshev"}),
        (gs.ChebyshevFilter, filtering),
        (gs.prepare_filter, {"response": heat, "L": Ld, "tol": 1e-6}),
        (gs.RationalFilter, {"response": heat, "L": Ld, "tol": 1e-6}),
        (gs.solve, {"L": Ld, "b": x, "shift": 0, "tol": 1e-6}),
        (gs.ChebyshevFilter.from_coefficients, {"coefficients": [1], "L": Ld, "lambda_max": 8}),
        (W.solve, {"bands": W @ x, "tol": 1e-6}),
        (gs.eigenbasis, {"L": Ld, "k": 3, "which": "lowest", "tol": 1e-8}),
        (gs.lambda_max, {"L": Ld, "tol": 1e-3}),
        (gs.spectral_density, probing),
        (gs.count_eigenvalues, probing | {"low": 0, "high": 1}),
        (gs.interpolate, {"L": Ld, "x": x, "known": x > 0, "tau": 1, "tol": 1e-6}),
        (Ld.gather, {"y": x, "axis": 0}),
        (lambda x: Ld @ x, {"x": x}),
        (lambda x: Ld.__rmatmul__(x), {"x": x}),
        (lambda x: W @ x, {"x": x}),
        (lambda y: W.T @ y, {"y": W @ x}),
        (distribute, {"L": L, "device": None}),
        (laplacian_from_rows, {"rows": own_rows(A), "kind": "normalized", "symmetrize": None}),
    ]
    different = {
        "response": lambda lam: -heat(lam), "coefficients": [-1], "tol": 1e-2, "degree": 9,
        "lambda_max": 9, "method": "exact", "probes": 3, "rng": 1, "low": 0.5, "high": 2, "tau": 2,
        "k": 2, "which": "highest", "shift": 1, "kind": "random_walk", "symmetrize": "max",
    }  # fmt: skip
    for function, good in calls:
        for name in sorted(set(good) - {"L"}):
            wrong = [np.nan, "wrong", [np.nan], (k for k in ()), -np.inf if name == "tol" else {}]
            for value in [*wrong, different[name]] if name in different else wrong:
                with pytest.raises((TypeError, ValueError, RuntimeError)):
                    function(**good | ({name: value} if last else {}))
        function(**good)  # and the ranks are still in step
    with pytest.raises(TypeError, match="one machine"):
        gs.fit_spline(Ld, x, x, np.nan if last else 4)


def names():
    import pandas as pd

    ids, x = np.array([f"n{k}" for k in range(30)], object), noise(30)
    Ld = distribute(gs.laplacian(gs.io.LabelledGraph(sp.csr_array(path(30)), ids)))
    expected = gs.laplacian(path(30)) @ x
    y = Ld.gather(Ld @ Ld.scatter(pd.Series(x, ids)[::-1]))
    again = Ld.gather(Ld @ pd.Series(x, ids).iloc[Ld.nodes[::-1]])
    assert RANK or distance([y, again], [expected, expected]) < 1e-12


def weak_ties():
    for A in cloud((12, 0)), path(60, np.logspace(0, -100, 59)):
        Ld, x = distribute(gs.laplacian(A, "random_walk")), noise(A.shape[0])
        y = Ld.gather(gs.apply_filter(gs.responses.heat(40), Ld, Ld.scatter(x)))
        assert RANK or distance(y, expm(40 * (walk(A) - np.eye(len(x)))) @ x) <= 1e-6 * norm(x)
    Ld = distribute(gs.laplacian(sp.block_diag([heavy_path(20, 1e-11), ring(9)])))
    assert_allclose(gs.count_eigenvalues(Ld, -1, 0), [2, 0])
    y = gs.interpolate(Ld, np.ones(len(Ld.nodes)), Ld.nodes % 20 == 0)
    assert_allclose(y, 1, atol=1e-6)


def death():
    Ld = distribute(gs.laplacian(data.grid(9)))
    Ld @ np.ones(len(Ld.nodes))
    print("ready", flush=True)
    COMM.barrier()
    if RANK == 1:
        os._exit(3) if sys.argv[2] == "killed" else 1 / 0
    Ld @ np.ones(len(Ld.nodes))
    print("survived")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
