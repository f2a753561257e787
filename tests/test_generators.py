import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import graphspec as gs
from graphspec import graphs

from .oracles import noise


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
