import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import ellipkm1

import graphspec as gs
from benchmarks import data

from ..oracles import ring, star


def test_million_node_grid_against_closed_forms():
    L, line = (
        gs.laplacian(gs.graphs.grid(1000, 1000)),
        2 - 2 * np.cos(np.pi * np.arange(1000) / 1000),
    )
    exact = np.count_nonzero(line[:, None] + line <= 1)
    count = gs.count_eigenvalues(L, 0, 1, probes=16)
    assert abs(float(count) - exact) <= 4 * count.standard_error < 0.01 * exact

    points, density, error = gs.spectral_density(L, degree=64, probes=8)
    assert np.trapezoid(density, points) == pytest.approx(1, abs=1e-3)
    smooth = (abs(points - 4) > 1) & (abs(points - 4) < 3.7)
    lattice = ellipkm1((points[smooth] / 4 - 1) ** 2) / (2 * np.pi**2)
    assert_allclose(density[smooth], lattice, rtol=0.02)
    assert error[smooth].max() < 0.01 * lattice.max()


def test_standard_error_matches_the_scatter_over_seeds():
    L, values = gs.laplacian(ring(2000)), 2 - 2 * np.cos(2 * np.pi * np.arange(2000) / 2000)
    estimates, errors = np.transpose(
        [gs.count_eigenvalues(L, 0.5, 3, probes=8, rng=s) for s in range(20)]
    )
    misses = estimates - np.count_nonzero((values >= 0.5) & (values <= 3))
    assert 0.5 < np.sqrt(np.mean(misses**2)) / errors.mean() < 1.5


def test_small_graphs(device):
    L = gs.laplacian(sp.block_diag([star(30), ring(3)]), "normalized", device=device)
    for low, high, exact in (0, 0.5, 2), (0.5, 1.2, 28), (0, 1, 30), (1.8, np.inf, 1):
        count = gs.count_eigenvalues(L, low, high, probes=16)
        assert abs(count.estimate - exact) <= 3 * count.standard_error
    assert gs.count_eigenvalues(L, -1, 9) == (33, 0)
    assert gs.count_eigenvalues(L, 3, 9) == (0, 0)
    assert np.isfinite(gs.spectral_density(gs.laplacian([[0]], device=device), degree=9)).all()
    with pytest.raises(ValueError, match="must not exceed"):
        gs.count_eigenvalues(L, 1, 0)


def test_a_laplacians_zeros_are_counted_exactly():
    L = gs.laplacian(data.stored("cora"), "normalized")
    assert gs.count_eigenvalues(L, -1, 0) == (78, 0)
    assert_allclose(gs.count_eigenvalues(L, 0, 1e-9), [78, 0], atol=1e-3)
    assert_allclose(gs.count_eigenvalues(L, 1e-12, 1e-9), [0, 0], atol=1e-3)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_error_of_a_density_scales_with_the_weights(unit):
    A = gs.graphs.path(300)
    usual, scaled = (gs.spectral_density(gs.laplacian(c * A)) for c in (1, unit))
    np.testing.assert_allclose(unit * scaled.standard_error, usual.standard_error, rtol=1e-3)


def test_density_at_a_high_degree_takes_little_memory():
    tracemalloc.start()
    points, density, _ = gs.spectral_density(gs.laplacian(ring(100)), degree=8000, probes=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8  # a table of degree² numbers would be ten times that
    assert np.trapezoid(density, points) == pytest.approx(1, abs=0.02)


def test_small_components_are_counted_exactly(device):
    stars = sp.block_diag([star(5)] * 40 + [star(100)])
    assert gs.count_eigenvalues(gs.operator(stars, device=device), -1e-6, 1e-6) == (218, 0)
    assert gs.count_eigenvalues(gs.laplacian(stars, device=device), 0, 1) == (259, 0)


def test_eigenvalues_under_rounding_are_counted():
    points = np.random.default_rng(3).normal(size=(150, 1)) + 15 * (np.arange(150) // 30)[:, None]
    kernel = np.exp(-((points - points.T) ** 2))
    assert gs.count_eigenvalues(gs.laplacian(kernel, "normalized"), 0, 1e-6) == (5, 0)


def test_a_count_at_a_single_point_does_not_look_exact():
    for L, value, copies in [
        (gs.propagator(gs.graphs.grid(24, 24)), 0, 2),
        (gs.laplacian(gs.graphs.grid(50, 50)), 4, 49),
    ]:
        found = gs.count_eigenvalues(L, value, value)
        assert abs(found.estimate - copies) <= 2 * found.standard_error
