import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import graphspec as gs
from graphspec import graphs
from graphspec.graphs import _search
from graphspec.graphs.points import _read_points

from .oracles import noise, run_python


@pytest.mark.parametrize("dimensions", [1, 3, 200])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_knn_and_radius_match_brute_force(dimensions, offset):
    points = noise(80, dimensions) + offset * (np.arange(80)[:, None] % 2)
    D = cdist(points, points) + np.diag([np.inf] * 80)
    chosen = np.sort(D)[:, 3:4] >= D
    weights = np.exp(-((D / D[chosen].mean()) ** 2)).clip(1e-100)
    assert_allclose(graphs.knn(points, 4).toarray(), (chosen | chosen.T) * weights)
    assert_allclose(
        graphs.knn(points, 4, symmetrize="mean").toarray(), (chosen / 2 + chosen.T / 2) * weights
    )
    r = np.median(D[chosen]) * 1.0001
    assert_allclose(graphs.radius(points, r, sigma=r).toarray(), (r >= D) * np.exp(-((D / r) ** 2)))


@pytest.mark.parametrize("dimensions", [2, 50])
def test_duplicates_and_outliers_keep_their_edges(dimensions):
    points = np.concatenate(
        [np.zeros((5000, dimensions)), noise(500, dimensions), np.full((1, dimensions), 1e6)]
    )
    A = graphs.knn(points, 3)
    assert not A.diagonal().any()
    assert np.diff(A.indptr).min() >= 3
    assert (A[:5000, :5000].data == 1).all()
    assert (
        graphs.knn(np.ones((4, dimensions)), 3).sum()
        == graphs.radius(np.ones((4, dimensions)), 1).sum()
        == 12
    )


def tied_points(n=300):
    rng = np.random.default_rng(0)
    eye, normal, side = np.eye(n), rng.normal(size=(n, 40)), rng.integers(3, size=(n, 1))
    return {
        "identity": eye,
        "shifted identity": 0.1 * eye + 0.3,
        "rotated identity": np.linalg.qr(rng.normal(size=(n, n)))[0],
        "nearly tied": eye + 1e-12 * rng.normal(size=(n, n)),
        "one-hot": np.hstack([eye[rng.integers(100, size=n)] for _ in range(2)]),
        "binary": rng.random((n, 400)) < 0.005,
        "lattice": rng.integers(2, size=(n, 13)),
        "small lattice": rng.integers(4, size=(n, 3)),
        "duplicates": np.asfortranarray(normal[rng.integers(4, size=n)]),
        "far clusters": normal + 1e9 * side,
        "far ties": eye + 1e9 * side,
        "nested clusters": normal + 1e7 * rng.integers(2, size=(n, 1)) + 1e14 * side,
        "many scales": normal * 2.0 ** rng.integers(-200, 1, size=(n, 1)),
    }


TIED = tied_points()


@pytest.mark.parametrize("name", TIED)
@pytest.mark.parametrize("at_once", [1 << 22, 20_000])
def test_ties_and_clusters_are_right_with_few_direct_measurements(name, at_once, monkeypatch):
    points, measure, measured = TIED[name].astype(float), _search.distances, []
    monkeypatch.setattr(_search, "_DISTANCES_AT_ONCE", at_once)
    monkeypatch.setattr(_search, "distances", lambda *a: measured.append(len(a[1])) or measure(*a))
    n, D = len(points), cdist(points, points) + np.diag([np.inf] * len(points))

    nearest = _search.nearest_others(_read_points(points)[0], 5)
    assert np.diff(np.sort(nearest)).all()
    assert_allclose(np.sort(np.take_along_axis(D, nearest, 1)), np.sort(D)[:, :5], rtol=2e-13)
    assert sum(measured) < 40 * n
    assert_array_equal(graphs.knn(TIED[name], 5).toarray(), graphs.knn(points, 5).toarray())

    for r in np.quantile(D[np.isfinite(D)], 0.3) * np.array([1 - 2e-13, 1 + 2e-13, 2]) + 1e-300:
        measured.clear()
        expected = (r >= D) * np.exp(-((np.minimum(D, r) / r) ** 2))
        clear = abs(D - r) > 1e-13 * r  # the rest tie with r
        A = graphs.radius(points, r, sigma=r).toarray()
        assert_allclose(A[clear], expected[clear], rtol=1e-12)
        assert sum(measured) < 40 * n or points.shape[1] <= _search.TREE_DIMENSIONS


def test_a_radius_that_all_pairs_tie_with():
    assert graphs.radius(np.eye(200), np.sqrt(2)).nnz == 200 * 199
    assert graphs.radius(np.eye(200), np.nextafter(np.sqrt(2), 0)).nnz == 0
    assert graphs.radius(np.eye(200), 1e300).nnz == 200 * 199
    assert graphs.radius(TIED["rotated identity"], np.sqrt(2)).nnz == 300 * 299


def test_rounding_does_not_choose_among_many_ties():
    rotated, plain = (graphs.knn(TIED[name], 5) for name in ("rotated identity", "identity"))
    assert_allclose(rotated.toarray(), plain.toarray())


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_do_not_matter(scale):
    assert_allclose(
        graphs.knn(scale * noise(20, 2), 3).toarray(), graphs.knn(noise(20, 2), 3).toarray()
    )


def test_regular_graphs():
    pixels = np.indices((3, 4, 2)).reshape(3, -1).T
    assert_array_equal(graphs.grid(3, 4, 2).toarray(), cdist(pixels, pixels) == 1)
    assert (graphs.grid(3, 4, periodic=True).sum(axis=1) == 4).all()
    assert graphs.path(1).shape == (1, 1)
    expected = np.sort(2 - 2 * np.cos(2 * np.pi * np.arange(7) / 7))
    assert_allclose(gs.eigenbasis(gs.laplacian(graphs.ring(7)), 7).values, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: graphs.knn(noise(5, 2), 5), "more than 5 points"),
        (lambda: graphs.knn(noise(5), 2), "dimensions"),
        (lambda: graphs.radius([[0], [np.nan]], 2), "point 1"),
        (lambda: graphs.ring(2), "at least 3"),
        (lambda: graphs.grid(9), "each dimension"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_adaptive_bandwidths_cosines_and_densities():
    points = noise(60, 3) * np.logspace(0, 3, 60)[:, None]
    for metric in "euclidean", "cosine":
        d = cdist(points, points, metric) + np.diag(np.full(60, np.inf))
        reach = np.sort(d)[:, [4]]
        W = np.exp(-(d**2) / reach / reach.T) * ((d <= reach) | (d <= reach.T))
        assert_allclose(gs.graphs.knn(points, 5, sigma="adaptive", metric=metric).toarray(), W)
        density = 1 + W.sum(axis=1, keepdims=True)
        indices = np.argsort(d)[:, [*range(5), -1]]
        found = np.take_along_axis(d, indices, 1)
        A = gs.graphs.from_neighbours(indices, found, sigma="adaptive", alpha=0.5)
        assert_allclose(A.toarray(), W / np.sqrt(density * density.T))
    A = gs.graphs.knn([[0], [0], [0], [1]], 2, sigma="adaptive")
    assert_allclose(np.unique(A.data), [np.exp(-1), 1])
    with pytest.raises(ValueError, match="point 1 is all zeros"):
        gs.graphs.knn([[1, 0], [0, 0], [0, 1]], 1, metric="cosine")
    with pytest.raises(ValueError, match="point 1 has the neighbour 2"):
        gs.graphs.from_neighbours([[1], [2]], [[1.0], [1.0]])


def test_a_products_eigenvalues_are_sums():
    A, B = gs.graphs.ring(5), 3 * gs.graphs.path(4)
    both = gs.graphs.product(A, B)
    assert (both[1 * 4 + 2, 2 * 4 + 2], both[1 * 4 + 2, 1 * 4 + 3]) == (1, 3)
    a, b, sums = (gs.eigenbasis(gs.laplacian(G), G.shape[0]).values for G in (A, B, both))
    assert_allclose(sums, np.sort((a[:, None] + b).ravel()), atol=1e-12)


@pytest.mark.parametrize("shape", ["normal", "sorted", "far clusters", "binary", "tiny"])
def test_the_compiled_search_is_exact(monkeypatch, shape):
    monkeypatch.setattr(_search, "KERNEL_WORK", 0)
    points = noise(1501, 21)
    points = {
        "sorted": points + np.arange(1501)[:, None],
        "far clusters": points + 1e7 * (np.arange(1501) % 3)[:, None],
        "binary": 1.0 * (points > 1),
        "tiny": np.vstack([1e-25 * points[1:], np.ones(21)]),
    }.get(shape, points)
    d = cdist(points, points) + np.diag(np.full(1501, np.inf))
    found = _search.nearest_others(_read_points(points)[0], 7)
    assert_allclose(np.sort(np.take_along_axis(d, found, 1)), np.sort(d)[:, :7], rtol=1e-12)


def test_the_approximate_search_finds_nearly_all():
    pytest.importorskip("faiss")
    points = noise(3000, 8) @ noise(8, 40, seed=1) + 1e6
    exact, found = (graphs.knn(points, approximate=flag) > 0 for flag in (False, True))
    assert (exact * found).nnz > 0.98 * exact.nnz


@pytest.mark.parametrize(("filled", "is_compiled"), [(2, False), (10, True)])
def test_the_tree_serves_points_that_fill_few_dimensions(filled, is_compiled):
    points = noise(20_000, filled) @ np.linalg.qr(noise(10, 10, seed=1))[0][:filled]
    assert _search._kernel_pays(_search._tree(points), 20_000, 20_000, 10, 11) == is_compiled


@pytest.mark.parametrize("name", ["normal", "lattice"])
def test_the_tree_settles_what_the_compiled_search_leaves(monkeypatch, name):
    monkeypatch.setattr(_search, "_kernel_pays", lambda *_: True)
    points = noise(1200, 9) if name == "normal" else 1.0 * (noise(1200, 9) > 1)
    d = cdist(points, points) + np.diag(np.full(1200, np.inf))
    found = _search.nearest_others(_read_points(points)[0], 7)
    assert_allclose(np.sort(np.take_along_axis(d, found, 1)), np.sort(d)[:, :7], rtol=1e-12)


def test_small_graphs_are_built_without_numba():
    script = """
import sys, numpy as np, scipy.sparse as sp, graphspec as gs
rng = np.random.default_rng(0)
for dimensions in 3, 10, 600:
    A = gs.graphs.knn(rng.random((2000, dimensions)))
gs.graphs.coarsen(A, 3), gs.magnetic_laplacian(sp.triu(A)), gs.laplacian(-A, signed=True)
gs.laplacian(sp.csr_array(np.ones((1200, 1200))))
print("numba" in sys.modules)
"""
    assert run_python(script) == "False"


@pytest.mark.parametrize("dimensions", [3, 13])
def test_a_pair_just_the_radius_apart_is_joined(dimensions):
    points = np.pad([[0, 0, 0], [1, 1, 1]], [(0, 0), (0, dimensions - 3)])
    assert graphs.radius(points, np.sqrt(3)).nnz == 2
    assert graphs.radius(points, np.nextafter(np.sqrt(3), 0)).nnz == 0
