"""Meshes with faces of no area, seams and boundaries."""

import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data

from ..oracles import host, noise, path, ring

R = gs.responses


def sheet(xs, ys):
    x, y = np.meshgrid(xs, ys, indexing="ij")
    k = np.arange(x.size).reshape(x.shape)
    a, b, c, d = (part.ravel() for part in (k[:-1, :-1], k[1:, :-1], k[1:, 1:], k[:-1, 1:]))
    return np.c_[x.ravel(), y.ravel()].astype(float), np.r_[np.c_[a, b, c], np.c_[a, c, d]]


def spectrum(L):
    return scipy.linalg.eigh(L.stiffness.toarray(), np.diag(L.mass), eigvals_only=True)


@pytest.mark.parametrize("width", [0, 1e-15, 1e-9, 1e-6])
def test_a_column_of_no_width_leaves_the_whole_spectrum(width):
    clean = spectrum(gs.mesh_laplacian(*sheet(range(21), range(5))))
    L = gs.mesh_laplacian(*sheet([*range(11), 10 + width, *range(11, 21)], range(5)))
    assert L.shape == (110, 110)
    assert_allclose(spectrum(L)[:105], clean, atol=1e-9)
    assert_allclose(gs.eigenbasis(L, 2).values[1], (np.pi / 20) ** 2, rtol=0.02)
    assert_allclose(L.mass.sum(), 80)


@pytest.mark.parametrize("finer", [2, 3, 7])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_mended_t_junctions(finer, dtype):
    """A coarse sheet meets a fine one along x = 1, with fans of flat faces between them."""
    left, left_faces = sheet(np.linspace(0, 1, 5), np.linspace(0, 1, 5))
    right, right_faces = sheet(np.linspace(1, 2, 5), np.linspace(0, 1, 4 * finer + 1))
    numbers = len(left) + np.arange(len(right))
    numbers[: 4 * finer + 1 : finer] = range(20, 25)
    fans = [
        (numbers[start], numbers[k], numbers[k + 1])
        for start in range(0, 4 * finer, finer)
        for k in range(start + 1, start + finer)
    ]
    used, faces = np.unique(np.r_[left_faces, numbers[right_faces], fans], return_inverse=True)
    flat = np.r_[left, right][used]
    turn = np.linalg.qr(noise(3, 2))[0].T
    L = gs.mesh_laplacian((flat @ turn).astype(dtype), faces.reshape(-1, 3))
    inner = ((flat > 0) & (flat < [2, 1])).all(axis=1)
    assert_allclose((L.stiffness @ flat)[inner], 0, atol=1e-5)  # linear functions are harmonic
    assert_allclose(spectrum(L)[1], (np.pi / 2) ** 2, rtol=0.03)
    assert_allclose(L.mass.sum(), 2, rtol=1e-6)
    assert L.bounds[1] < 1e5


@pytest.mark.parametrize("seed", range(20))
def test_vertices_that_slid_onto_an_edge_or_a_neighbour(seed):
    """However faces degenerate, the area stays, and so do the energies of linear functions."""
    rng, (vertices, faces) = np.random.default_rng(seed), sheet(range(7), range(7))
    for _ in range(40):  # a new vertex on a side, which only one of the side's faces knows of
        k = rng.integers(len(faces))
        a, b, c = np.roll(faces[k], rng.integers(3))
        share, new = rng.choice([0, 1e-9, 0.3, 0.5, 1]), len(vertices)
        vertices = np.r_[vertices, [share * vertices[a] + (1 - share) * vertices[b]]]
        faces = np.r_[np.delete(faces, k, axis=0), [[a, new, c], [new, b, c], [a, b, new]]]
    L = gs.mesh_laplacian(vertices, faces, weld=False)
    assert_allclose(L.mass.sum(), 36)
    assert_allclose(vertices.T @ L.stiffness @ vertices, 36 * np.eye(2), atol=1e-5)
    assert_allclose(spectrum(L)[:3], [0, *[(np.pi / 6) ** 2] * 2], atol=0.012)


def test_a_sphere_with_a_face_that_is_flat_up_to_rounding():
    vertices, faces = data.sphere(3)
    a, b, c = faces[0]
    vertices[c] = 0.3 * vertices[a] + 0.7 * vertices[b]
    L = gs.mesh_laplacian(vertices, faces)
    assert_allclose(gs.eigenbasis(L, 4).values[1:], 2, rtol=2e-3)
    assert_allclose(gs.apply_filter(R.heat(0.5), L, vertices), vertices / np.e, atol=0.03)


def test_a_soup_is_named_and_can_be_welded():
    vertices, faces = data.sphere(1)
    soup = vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
    with pytest.warns(UserWarning, match=r"240 vertices are coincident.*weld=True"):
        gs.mesh_laplacian(*soup)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert gs.mesh_laplacian(*soup, weld=False).matrix.components[0] == len(faces)
        L = gs.mesh_laplacian(soup[0] + 1e-12 * noise(240, 3), soup[1], weld=True)
    clean = gs.mesh_laplacian(vertices, faces)
    assert_allclose(spectrum(L)[:42], spectrum(clean), atol=1e-8)
    smooth = gs.apply_filter(R.heat(0.1), clean, vertices)
    assert_allclose(gs.apply_filter(R.heat(0.1), L, soup[0]), smooth[faces.ravel()], atol=1e-5)


def test_a_seam_that_only_rounding_opens():
    flat, faces = sheet(np.linspace(0, 2 * np.pi, 41), [0, 0.1, 0.2])
    tube = np.c_[np.cos(flat[:, 0]), np.sin(flat[:, 0]), flat[:, 1]]
    with pytest.warns(UserWarning, match="6 vertices"):
        assert_allclose(spectrum(gs.mesh_laplacian(tube, faces))[1], 0.25, rtol=0.01)
    assert_allclose(spectrum(gs.mesh_laplacian(tube, faces, weld=True))[1:3], 1, rtol=0.01)


def test_a_seam_in_single_precision():
    flat, faces = sheet(np.linspace(0, 2 * np.pi, 500, dtype=np.float32), [0, 0.01])
    angles, heights = flat.astype(np.float32).T
    L = gs.mesh_laplacian(np.c_[np.cos(angles), np.sin(angles), heights], faces, weld=True)
    assert_allclose(gs.eigenbasis(L, 3).values[1:], 1, rtol=1e-3)


def test_a_drum(device):
    vertices, faces = sheet(*[np.linspace(0, 1, 25)] * 2)
    inner = ((vertices > 0) & (vertices < 1)).all(axis=1)
    L = gs.mesh_laplacian(vertices, faces, device=device)
    drum = L.restricted(inner)
    assert_allclose(gs.eigenbasis(drum, 1).values, 2 * np.pi**2, rtol=0.01)
    mode = np.sin(np.pi * vertices[inner]).prod(axis=1)
    cooled = host(gs.apply_filter(R.heat(0.05), drum, mode))
    assert_allclose(cooled, np.exp(-0.1 * np.pi**2) * mode, rtol=0.01)
    with pytest.raises(ValueError, match=r"L\.restricted"):
        gs.operator(L.tocsr()[:40][:, :40])


PIECES = sp.block_diag([path(9, np.arange(1.0, 9)), ring(6), path(1), ring(5)], "csr")
SIGNS = sp.block_diag([path(9, [1, -2] * 4), ring(12, [-1] + [1] * 11)], "csr")
OPERATORS = {
    "combinatorial": lambda **on: gs.laplacian(PIECES, **on),
    "normalized": lambda **on: gs.laplacian(PIECES, "normalized", **on),
    "random_walk": lambda **on: gs.laplacian(PIECES, "random_walk", **on),
    "transposed": lambda **on: gs.laplacian(PIECES, "random_walk", **on).T,
    "signed": lambda **on: gs.laplacian(SIGNS, signed=True, **on),
    "magnetic": lambda **on: gs.magnetic_laplacian(sp.triu(PIECES), 0.1, **on),
    "propagator": lambda **on: gs.propagator(PIECES, **on),
    "general": lambda **on: gs.operator(PIECES, mass=np.arange(1.0, 22), **on),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_any_operator_can_be_restricted(name, device):
    L = OPERATORS[name](device=device)
    whole, S = L.tocsr().toarray(), L.stiffness.toarray()
    assert np.array_equal(S, S.conj().T)
    assert_allclose(S, whole if L.mass is None else L.mass[:, None] * whole, atol=1e-14)
    for nodes in [*range(20, 2, -1)], [*range(9, 16)], [4], [0, 1, 2, 5, 6, 10, 11]:
        part, M, x = L.restricted(nodes), whole[np.ix_(nodes, nodes)], noise(len(nodes))
        assert_allclose(part.tocsr().toarray(), M, atol=1e-14)
        y = gs.apply_filter(R.heat(2), part, x)
        assert_allclose(host(y), scipy.linalg.expm(-2 * M) @ x, rtol=1e-5, atol=1e-4)
        values = np.sort(np.linalg.eigvals(M).real)
        assert_allclose(gs.eigenbasis(part, 1).values, values[:1], atol=1e-7)
        if values[0] > 1e-9:
            assert_allclose(M @ host(gs.solve(part, x)), x, atol=1e-5)


def test_restricting_by_name_and_bad_choices():
    nx, pd = pytest.importorskip("networkx"), pytest.importorskip("pandas")
    L = gs.laplacian(nx.path_graph("abcd"))
    assert L.restricted(["d", "b"]).nodes.tolist() == ["d", "b"]
    part = L.restricted(pd.Series([True, True, False, False], [*"dcba"]))
    assert_allclose(part.tocsr().toarray(), [[2, -1], [-1, 1]])
    for nodes, message in ([], "one node or more"), ([0, 1, 1, 0], "twice"), ([-1], "from 0 to 3"):
        with pytest.raises(ValueError, match=message):
            L.restricted(nodes)


def test_merged_vertices_are_one_wherever_single_nodes_are_picked(tmp_path):
    vertices, faces = sheet(range(4), range(3))
    of, clean = faces.ravel(), gs.mesh_laplacian(vertices, faces)
    L = gs.mesh_laplacian(vertices[of], np.arange(len(of)).reshape(-1, 3), weld=True)
    gs.save(tmp_path / "L.npz", L)
    L = gs.load(tmp_path / "L.npz")
    pairs = np.random.default_rng(0).integers(len(of), size=(200, 2))
    assert_allclose(gs.effective_resistance(L, pairs), gs.effective_resistance(clean, of[pairs]))
    x, known = noise(12, 2), np.isin(np.arange(len(of)), [0, 7, 20])
    for tau in None, 0.5:
        expected = gs.interpolate(clean, x, np.isin(range(12), of[known]), tau=tau)
        assert_allclose(gs.interpolate(L, x[of], known, tau=tau), expected[of], atol=1e-5)
    for g in R.power(-1, 1), R.heat(0.01):
        variances = [gs.diagonal(g, each).estimate / each.mass for each in (L, clean)]
        assert_allclose(variances[0], variances[1][of])
        assert_allclose(*(gs.trace(g, each).estimate for each in (L, clean)))
    assert_allclose(*(gs.logdet(each).estimate for each in (L, clean)))
    with pytest.raises(ValueError, match="count as one"):
        L.restricted(~known)


def test_a_result_never_rests_on_a_tie_that_a_restriction_lost():
    for weak in 0, 20:
        L = gs.laplacian(path(50, np.where(np.arange(49) == weak, 1e-15, 1.0)))
        part, M = L.restricted(range(1, 50)), L.tocsr().toarray()[1:, 1:]
        for call in (
            gs.logdet,
            lambda L: gs.diagonal(R.power(-1), L),
            lambda L: gs.solve(L, noise(49)),
        ):
            with pytest.raises(ValueError, match="has lost"):
                call(part)
        assert_allclose(gs.logdet(part, 0.1).estimate, np.linalg.slogdet(M + 0.1 * np.eye(49))[1])
    outlier = gs.laplacian(path(4, [1, 1, 1e-30])).restricted([1, 2, 3])
    assert not outlier.facts.has_lost_ties


def test_a_sum_meets_its_tolerance_on_the_welded_surface():
    vertices, faces = data.sphere(2)
    of, clean = faces.ravel(), gs.mesh_laplacian(vertices, faces)
    L = gs.mesh_laplacian(vertices[of], np.arange(len(of)).reshape(-1, 3), weld=True)
    expected = (clean.tocsr().diagonal() / clean.mass)[of] * L.mass
    found = gs.diagonal(lambda lam: lam, L).estimate
    assert np.linalg.norm(found - expected) <= 0.05 * np.linalg.norm(expected)
    assert_allclose(gs.trace(np.square, L).estimate, (spectrum(clean) ** 2).sum(), rtol=0.01)
