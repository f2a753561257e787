"""Masses, meshes, signs and directions, each in every job, against dense matrices."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import eigh, expm
from scipy.sparse.linalg import eigsh, splu

import graphspec as gs
from benchmarks import data
from graphspec import nn
from graphspec._learning.describing import describe, rebuild
from graphspec.responses import heat, power, tikhonov

from .. import devices
from ..oracles import dense, dense_laplacian, distance, graphs, host, noise, norm, path, ring, seeds

KINDS = ["mass", "stiffness", "signed", "signed walk", "magnetic", "magnetic normalized", "complex"]


def make(kind, A, seed, device=None):
    """The operator, and its stiffness matrix and masses by the definitions."""
    rng, W, n = np.random.default_rng(seed), dense(A), A.shape[0]
    mass, flips = np.exp(rng.normal(size=n)), np.triu(rng.choice([1, 1, 1, -1], (n, n)))
    if kind in ("mass", "stiffness"):
        S = dense_laplacian(W)
        if kind == "mass":
            return gs.laplacian(A, mass=mass, device=device), S, mass
        return gs.operator(S, mass=sp.diags_array(mass), device=device), S, mass
    if "signed" in kind:
        W = W * (flips + np.triu(flips, 1).T)
        degrees, form = abs(W).sum(axis=1), "random_walk" if "walk" in kind else "combinatorial"
        mass = np.where(degrees > 0, degrees, degrees.max() or 1) if "walk" in kind else np.ones(n)
        return gs.laplacian(W, form, signed=True, device=device), np.diag(degrees) - W, mass
    arcs, q = W * rng.choice([0, 1, 1, 2], (n, n)), rng.choice([0.25, 0.1, 1 / 3])
    W = (arcs + arcs.T) / 2
    S = np.diag(degrees := W.sum(axis=1)) - W * np.exp(2j * np.pi * q * np.sign(arcs - arcs.T))
    if kind == "complex":
        S = S + np.eye(n)
        return gs.operator(S, mass=mass, device=device), S, mass
    if kind == "magnetic":
        return gs.magnetic_laplacian(arcs, q, device=device), S, np.ones(n)
    root = np.sqrt(np.where(degrees > 0, degrees, 1))
    L = gs.magnetic_laplacian(arcs, q, "normalized", device=device)
    return L, S / root / root[:, None], np.ones(n)


def check_every_job(L, S, mass):
    n, M, (values, V) = len(S), S / mass[:, None], eigh(S, np.diag(mass))
    values[values < 1e-13 * max(1, values[-1])] = 0
    x, t = noise(n, 2, dtype=S.dtype), 5 / max(values[-1], 1)
    assert_allclose(dense(L.tocsr()), M, atol=1e-12 * max(1, values[-1]))
    assert_allclose(host(L.T @ x), M.T @ x, atol=1e-9)
    assert_allclose(host(L.H @ x.real), M.conj().T @ x.real, atol=1e-9)
    for method in "chebyshev", "rational", "exact":
        H, expected = gs.prepare_filter(heat(t), L, method=method), expm(-t * M)
        assert distance(H @ x, expected @ x) <= 1e-6 * norm(x)
        assert distance(H.T @ x, expected.T @ x) <= 1e-6 * norm(x)
        assert distance(H.T.H @ x, expected.conj() @ x) <= 1e-6 * norm(x)
    expected = (V * power(-1)(values)) @ (V.conj().T @ (mass[:, None] * x))
    assert distance(gs.solve(L, x), expected) <= 1e-6 * norm(expected)

    basis = gs.eigenbasis(L, k := (n + 5) // 6)
    U = host(basis.vectors)
    assert_allclose(basis.values, values[:k], atol=1e-8 * max(1, values[-1]))
    assert_allclose(M @ U, U * basis.values, atol=1e-6 * max(1, values[-1]))
    assert_allclose(U.conj().T * mass @ U, np.eye(k), atol=1e-8)
    assert_allclose(basis.transform(basis.inverse_transform(x[:k])), x[:k], atol=1e-8)
    if not values[0]:
        assert gs.count_eigenvalues(L, -1, 0).estimate == np.count_nonzero(values == 0)

    known = (np.arange(n) % 3 == 0) | (abs(V[:, values == 0]).sum(axis=1) > 1e-9) * (noise(n) > 0)
    if len(inner := S[~known][:, ~known]) and np.linalg.matrix_rank(inner) == len(inner):
        y = gs.interpolate(L, x, known)[~known]
        expected = np.linalg.solve(inner, -S[~known][:, known] @ x[known])
        assert abs(np.nan_to_num(y) - expected).max() <= 1e-6 * abs(x).max()


@pytest.mark.filterwarnings("ignore:.*no known value")
@pytest.mark.parametrize("kind", KINDS)
@given(A=graphs(30), seed=seeds)
def test_every_kind_in_every_job(kind, A, seed):
    check_every_job(*make(kind, A, seed))


@pytest.mark.parametrize("kind", ["mass", "signed", "magnetic", "complex", "mesh"])
def test_every_kind_on_every_engine(kind, device):
    if kind != "mesh":
        return check_every_job(*make(kind, sp.block_diag([ring(9), path(4)]), 1, device))
    vertices, faces = data.sphere(1)
    L = gs.mesh_laplacian(
        vertices * [3, 1, 0.5] + noise(len(vertices), 3) / 20, faces, device=device
    )
    assert (sp.triu(L.tocsr(), 1).data > 0).any()
    return check_every_job(L, L.mass[:, None] * dense(L.tocsr()), L.mass)


@pytest.mark.parametrize("kind", KINDS)
@given(seed=st.integers(0, 3))
def test_the_block_solver_gives_each_pair_once(dense_last, kind, seed):
    device = devices.use("scipy", dense_nodes=0, rescued_nodes=0)
    L, S, mass = make(kind, sp.block_diag([data.grid(12), ring(60), path(9)]), seed, device)
    basis, values = gs.eigenbasis(L, 7), eigh(S, np.diag(mass))[0]
    assert_allclose(basis.values, values[:7], atol=1e-9)
    assert_allclose(basis.vectors.conj().T * mass @ basis.vectors, np.eye(7), atol=1e-8)
    count = gs.count_eigenvalues(L, -1, (values[99] + values[100]) / 2)
    assert abs(count.estimate - 100) <= 4 * count.standard_error
    assert np.trapezoid(*gs.spectral_density(L)[1::-1]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("q", [0, 0.25, 0.1, 1 / 12])
def test_a_directed_ring(q):
    arcs = np.roll(np.eye(12), 1, axis=1)
    expected = np.sort(1 - np.cos(2 * np.pi * (np.arange(12) / 12 + q)))
    basis = gs.eigenbasis(L := gs.magnetic_laplacian(arcs, q), 12)
    assert_allclose(basis.values, expected, atol=1e-14)
    assert (basis.values[0] == 0) == (q != 0.1)
    assert (L @ np.ones(12, np.float32)).dtype == np.complex64
    assert_allclose(dense(pickle.loads(pickle.dumps(L)) @ sp.eye_array(12)), dense(L.tocsr()))


def test_only_a_balanced_signed_graph_has_a_zero():
    sides = np.where(noise(900) > 0, 1, -1)
    A = sp.csr_array(data.grid(30) * sides * sides[:, None])
    basis = gs.eigenbasis(gs.laplacian(A, signed=True), 2)
    assert basis.values[0] == 0
    assert_allclose(basis.vectors[:, 0], sides * sides[0] / 30)
    A[0, 1] = A[1, 0] = -A[0, 1]
    assert gs.eigenbasis(gs.laplacian(A, signed=True), 1).values[0] > 1e-5


def test_a_sphere_converges_at_second_order():
    expected, errors = np.repeat([0, 2, 6, 12], [1, 3, 5, 7]), []
    for level in 2, 3, 4:
        basis = gs.eigenbasis(gs.mesh_laplacian(*data.sphere(level)), 16)
        errors.append(abs(basis.values - expected).max())
    assert errors[2] < 0.05
    assert_allclose(np.divide(errors[:2], errors[1:]), 4, rtol=0.1)


@pytest.mark.parametrize("name", ["spot", "bunny", "nefertiti", "ogre"])
def test_real_meshes(name):
    igl, (vertices, faces) = pytest.importorskip("igl"), data.mesh(name)
    L = gs.mesh_laplacian(vertices, faces, weld=False)
    S, theirs = sp.diags_array(L.mass) @ L.tocsr(), -sp.csr_array(igl.cotmatrix(vertices, faces))
    finite = np.isfinite(theirs @ np.zeros(len(vertices)))
    finite &= (theirs != 0) @ ~finite == 0  # a face of no area changes its neighbours too
    assert finite.mean() > 0.999
    assert (abs(S - theirs)[finite].sum(axis=1) <= 1e-6 * theirs.diagonal()[finite]).all()
    areas = igl.massmatrix(vertices, faces, igl.MASSMATRIX_TYPE_BARYCENTRIC).diagonal()
    assert_allclose(L.mass[finite], areas[finite], rtol=1e-6)
    M, t = sp.diags_array(L.mass), L.mass.sum() / 100
    expected = splu((M + t * S).tocsc()).solve(M @ vertices)
    assert distance(gs.apply_filter(tikhonov(t), L, vertices), expected) <= 1e-6 * norm(vertices)
    if name == "spot":
        values = np.sort(eigsh(S.tocsc(), 100, M.tocsc(), -1e-3)[0])
        assert_allclose(gs.eigenbasis(L, 100).values, values, rtol=1e-6, atol=1e-9)


def test_flat_faces_unused_vertices_and_linear_functions():
    side = np.arange(8)
    points = np.array(np.meshgrid(side, side, indexing="ij"), float).reshape(2, -1).T
    corners = np.arange(64).reshape(8, 8)[:-1, :-1].ravel()[:, None]
    faces = np.vstack(
        [corners + np.array([0, 1, 9]), corners + np.array([0, 9, 8]), [[0, 1, 2], [3, 3, 4]]]
    )
    border = (points % 7 == 0).any(axis=1)
    points[~border] += noise(36, 2) / 6
    L = gs.mesh_laplacian(np.vstack([points, [[9, 9]]]), faces)
    assert L.mass[:64].sum() == pytest.approx(49)
    assert L.mass[64] == L.mass.max()
    assert gs.count_eigenvalues(L, 0, 0).estimate == 2
    plane, known = np.append(points @ [2, -1], 5), np.append(border, True)
    assert_allclose(gs.interpolate(L, plane * known, known), plane, atol=1e-5)
    masks = np.stack([known, known | (noise(65) > 0)], axis=1)
    assert_allclose(gs.interpolate(L, plane[:, None] * masks, masks).T, [plane] * 2, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_another_librarys_matrices(dtype):
    vertices, faces = data.sphere(2)
    ours = gs.mesh_laplacian(vertices * [4, 1, 1], faces)
    S, M, x = (
        sp.diags_array(ours.mass) @ ours.tocsr(),
        sp.diags_array(ours.mass),
        noise(len(vertices)),
    )
    L = gs.operator(S.astype(dtype), mass=M.astype(dtype), bounds=(0, None))
    assert_allclose(gs.solve(L, x), gs.solve(ours, x), atol=1e-5)
    assert_allclose(gs.apply_filter(heat(1e9), L, x), x @ ours.mass / ours.mass.sum(), atol=1e-5)
    with pytest.raises(ValueError, match=r"gs.operator\(-S"):
        gs.operator(-S, mass=M)
    with pytest.raises(ValueError, match=r"mass=M @ np.ones"):
        gs.operator(S, mass=M + abs(S))


def test_rows_that_sum_to_zero_need_not_give_the_whole_null_space():
    bends = np.diff(np.eye(30), 2, axis=0)
    L = gs.operator(bends.T @ bends, bounds=(0, None))
    assert_allclose(gs.eigenbasis(L, 3).values[:2], 0, atol=1e-12)
    with pytest.raises(ValueError, match="null space is not known"):
        gs.solve(L, noise(30))


def test_splines_and_networks_on_a_mesh():
    vertices, faces = data.sphere(2)
    L, x = gs.mesh_laplacian(vertices * [2, 1, 1], faces), noise(len(vertices), 4, 2)
    g = gs.responses.spline([1, 0.5, 0.8, 0.1, 0], L.bounds)
    assert_allclose(gs.fit_spline(L, x, gs.apply_filter(g, L, x), 5).weights, g.weights, atol=1e-4)
    layer = nn.SpectralConv(basis := gs.eigenbasis(L, 9), 2, 1, rng=0)
    expected = sum(gs.EigenFilter(layer.multipliers[:, k, 0], basis) @ x[..., k] for k in (0, 1))
    y, saved = layer.forward(x)
    assert_allclose(y[..., 0], expected, atol=1e-6)
    dy = noise(*y.shape, seed=1)
    assert np.vdot(layer.backward(dy, saved)[0], x) == pytest.approx(np.vdot(dy, y))
    arrays = {}
    copy = rebuild(describe(layer, arrays), arrays, L.backend)
    copy.params["weight"][...] = layer.params["weight"]
    assert_allclose(copy(x), y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gs.mesh_laplacian(np.eye(3), [[0, 1, 2], [1, 2, 3]]), r"face 1 is \[1 2 3\]"),
        (lambda: gs.mesh_laplacian(np.eye(3), [[1, 2, 3]]), "faces - 1"),
        (lambda: gs.mesh_laplacian(np.eye(4, 3), [[0, 1, 2, 3]]), "triangles"),
        (lambda: gs.mesh_laplacian([[0, 0], [1, np.nan], [1, 1]], [[0, 1, 2]]), "vertex 1"),
        (lambda: gs.mesh_laplacian(np.eye(3), [[0, 1, 1]]), "no face with an area"),
        (lambda: gs.laplacian(path(3), mass=[1, 0, -1]), "node 1 has the mass 0"),
        (lambda: gs.laplacian(path(3), mass=[1, 1]), r"shape \(3,\)"),
        (lambda: gs.laplacian(path(3), "normalized", mass=[1, 1, 1]), "leave out"),
        (lambda: gs.laplacian(-path(3)), "signed=True"),
        (lambda: gs.laplacian(np.eye(3, k=1)), "magnetic_laplacian"),
        (lambda: gs.operator([[1, 1j], [1j, 1]]), r"not Hermitian: entry \(0, 1\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("q", [0.25, 0.1])
def test_a_large_directed_graph_with_a_hub_and_many_components(q):
    rng, n = np.random.default_rng(0), 30_000
    tails = np.r_[np.zeros(500, int), rng.integers(n, size=n)]
    A = sp.csr_array(
        (1 + rng.random(len(tails)), (tails, rng.integers(n, size=len(tails)))), (n, n)
    )
    W = (A + A.T) / 2
    expected = sp.diags_array(W.sum(axis=1)) - W - W * (2j * np.pi * q * (A - A.T).sign()).expm1()
    assert abs(gs.magnetic_laplacian(A, q).tocsr() - expected).max() < 1e-10
    assert abs(gs.operator(expected).tocsr() - expected).max() < 1e-10
