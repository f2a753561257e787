import pickle

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data
from graphspec import responses

from ..oracles import distance, graphs, noise, norm, path, ring

BANKS = {"MexicanHat": responses.mexican_hat, "Meyer": responses.meyer,
         "Itersine": responses.itersine, "HalfCosine": responses.half_cosine}  # fmt: skip


@pytest.mark.parametrize("graph", ["minnesota", "bunny"])
@pytest.mark.filterwarnings("ignore")
def test_against_pygsps_exact_method(graph):
    pygsp = pytest.importorskip("pygsp")
    A = (
        data.stored(graph)
        if graph == "minnesota"
        else gs.graphs.knn(np.load(data.path_of("bunny.npz"))["coords"])
    )
    G = pygsp.graphs.Graph(A.astype(float))
    G.compute_fourier_basis()
    L, x = gs.laplacian(G), noise(G.N)
    pairs = [(bank(5, G.lmax), getattr(pygsp.filters, name)(G, 5)) for name, bank in BANKS.items()]
    pairs.append(([responses.heat(t / G.lmax) for t in (10, 30)], pygsp.filters.Heat(G, [10, 30])))
    for ours, theirs in pairs:
        bands = gs.apply_filter(pickle.loads(pickle.dumps(ours)), L, x)
        for band, expected in zip(bands, theirs.filter(x, method="exact").T, strict=True):
            assert distance(band, expected) <= 1e-6 * norm(x)


def test_meyer_goes_there_and_back_on_minnesota():
    L = gs.laplacian(data.stored("minnesota"))
    W, x = gs.ChebyshevFilter(responses.meyer(6, gs.lambda_max(L)), L), noise(L.shape[0])
    assert W.frame_bounds == pytest.approx((1, 1), abs=1e-5)
    assert distance(W.T @ (W @ x), x) <= 1e-5 * norm(x)
    assert distance(W.solve(W @ x), x) <= 1e-6 * norm(x)


@pytest.mark.parametrize(
    ("name", "most"), [("Meyer", 12), ("Itersine", 7), ("HalfCosine", 12), ("MexicanHat", 50)]
)
def test_band_counts_that_the_manual_promises(name, most):
    L = gs.laplacian(ring(200))
    assert gs.ChebyshevFilter(BANKS[name](most, 4), L).error_bound <= 1e-6


def test_frame_bounds_are_those_of_the_polynomials():
    L = gs.laplacian(ring(200))
    W = gs.ChebyshevFilter(responses.meyer(6, 4), L, degree=12)
    squares = sum(
        np.polynomial.Chebyshev(c, W.interval)(np.linspace(0, 4, 200_001)) ** 2
        for c in W.coefficients
    )
    assert W.frame_bounds == pytest.approx((squares.min(), squares.max()), rel=1e-3)
    assert W.frame_bounds[0] < 0.9


@given(A=graphs(12))
def test_solve_is_least_squares(device, A):
    n, L = A.shape[0], gs.laplacian(A, "normalized", device=device)
    bank, y = [responses.heat(2), lambda lam: 0.5j * lam], noise(2, n, 2, dtype=complex)
    for W in gs.ChebyshevFilter(bank, L), gs.EigenFilter(bank, gs.eigenbasis(L, n)):
        expected = np.linalg.lstsq((W @ np.eye(n)).reshape(-1, n), y.reshape(-1, 2))[0]
        assert distance(W.solve(y), expected) <= 1e-6 * norm(expected)
        assert W.solve(y.real.astype("f4")).dtype == np.complex64


def test_loose_frames_and_single_filters_are_inverted():
    L, x = gs.laplacian(path(300)), noise(300, 2)
    for response in responses.mexican_hat(4, 4), responses.heat(1.5):
        W = gs.ChebyshevFilter(response, L)
        assert distance(W.solve(W @ x), x) <= 1e-6 * norm(x)


@pytest.mark.parametrize(
    "bank",
    [
        responses.meyer(5, 4)[1:],
        responses.meyer(5, 1.9),
        [lambda lam: lam - 1.2345],
        [responses.heat(9)],
    ],
)
def test_what_is_not_a_frame_is_refused(bank):
    W = gs.ChebyshevFilter(bank, gs.laplacian(path(300)))
    with pytest.raises(ValueError, match="not a frame"):
        W.solve(W @ noise(300))
    assert_allclose(W.frame_bounds[0], 0, atol=1e-9)
