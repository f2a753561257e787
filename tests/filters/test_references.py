"""Large graphs, with the engine that the library picks, against outside references."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import fft
from scipy.sparse import csgraph
from scipy.sparse.linalg import expm_multiply, spsolve

import graphspec as gs
from benchmarks import data
from graphspec import responses

from ..oracles import distance, noise, norm, ring


def test_heat_on_new_york_roads():
    A = data.roads("NY")
    x = noise(A.shape[0], 2)
    y = gs.apply_filter(responses.heat(3), gs.laplacian(A), x)
    assert distance(y, expm_multiply(-3 * csgraph.laplacian(A).tocsr(), x)) <= 1e-6 * norm(x)


def test_heat_on_florida_roads_keeps_the_mass():
    A = data.roads("FLA")
    x = noise(A.shape[0]) + 1
    y = gs.apply_filter(responses.heat(5), gs.laplacian(A), x)
    assert y.mean() == pytest.approx(x.mean(), rel=2e-6)
    assert y.std() < x.std() / 2


def test_tikhonov_on_minnesota():
    A = data.stored("minnesota").astype(float)
    x = noise(A.shape[0])
    expected = spsolve(sp.csc_array(sp.eye_array(len(x)) + 1000 * csgraph.laplacian(A)), x)
    y = gs.apply_filter(responses.tikhonov(1000), gs.laplacian(A), x)
    assert distance(y, expected) <= 1e-6 * norm(x)


@pytest.mark.parametrize("g", [responses.wave(30), lambda lam: np.exp(-9j * lam)])
def test_ring_is_the_fourier_transform(g):
    n = 100_000
    x, values = noise(n), 2 - 2 * np.cos(2 * np.pi * np.arange(n) / n)
    y = gs.apply_filter(g, gs.laplacian(ring(n)), x)
    assert distance(y, fft.ifft(g(values) * fft.fft(x))) <= 1e-6 * norm(x)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_shuffled_grid_is_the_cosine_transform(dtype, tol):
    side, bank = 300, [responses.bandpass(2, 5), responses.heat(2)]
    x, line = noise(side, side, 37, dtype=dtype), 2 - 2 * np.cos(np.pi * np.arange(side) / side)
    spectrum = fft.dctn(x.astype(float), axes=(0, 1))
    order = np.random.default_rng(0).permutation(side**2)
    L, shuffled = gs.laplacian(data.grid(side)[order][:, order]), x.reshape(-1, 37)[order]
    for g, band in zip(bank, gs.apply_filter(bank, L, shuffled)):
        image = fft.idctn(g(line[:, None] + line)[..., None] * spectrum, axes=(0, 1))
        for y in band, gs.apply_filter(g, L, shuffled):
            assert distance(y, image.reshape(-1, 37)[order]) <= tol * norm(x)
