import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import cosm, sqrtm

import graphspec as gs
from graphspec import responses

from .oracles import dense_laplacian, noise, ring


@pytest.mark.parametrize(
    ("g", "points", "values"),
    [
        (responses.heat(2), [0, 1], [1, np.exp(-2)]),
        (responses.tikhonov(3), [0, 1], [1, 0.25]),
        (responses.wave(np.pi), [0, 1, 4, -1], [1, -1, 1, np.cosh(np.pi)]),
        (responses.pagerank(0.2), [0, 1], [1, 0.2]),
        (responses.lowpass(1), [0.75, 1, 1.25], [1, 0.5, 0]),
        (responses.highpass(1, width=0.2), [0.9, 1, 1.1], [0, 0.5, 1]),
        (responses.bandpass(1, 2), [0.75, 1, 1.5, 2, 2.25], [0, 0.5, 1, 0.5, 0]),
    ],
)
def test_values_survive_pickling(g, points, values):
    assert_allclose(pickle.loads(pickle.dumps(g))(points), values, atol=0.0014)


def test_pagerank_is_the_limit_of_restarted_propagation():
    A, x = ring(9, 1 + np.arange(9)), noise(9)
    S, z = np.eye(9) - dense_laplacian(A, "normalized"), x
    for _ in range(200):
        z = 0.85 * S @ z + 0.15 * x
    y = gs.apply_filter(responses.pagerank(0.15), gs.laplacian(A, "normalized"), x)
    assert_allclose(y, z, atol=1e-5)


def test_wave_is_the_matrix_cosine():
    M, x = dense_laplacian(ring(9)) + np.eye(9), noise(9)
    assert_allclose(
        gs.apply_filter(responses.wave(2), gs.operator(M), x), cosm(2 * sqrtm(M)) @ x, atol=1e-5
    )


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (responses.heat, [-1]),
        (responses.tikhonov, [np.nan]),
        (responses.pagerank, [0]),
        (responses.pagerank, [1.5]),
        (responses.lowpass, [0]),
        (responses.highpass, [1, 0]),
        (responses.bandpass, [2, 1]),
    ],
)
def test_bad_parameters(make, arguments):
    with pytest.raises(ValueError, match="must be"):
        make(*arguments)
