import numpy as np
import pytest
import scipy.sparse as sp

import graphspec as gs
from benchmarks import data
from graphspec._operators import bounds
from graphspec._solvers import lanczos, lanczos_kernel

from .. import devices
from ..oracles import dense_laplacian, path, product, ring, star


@pytest.mark.parametrize(
    ("A", "kind", "expected"),
    [
        (np.zeros((5, 5)), "combinatorial", 0),
        (path(2), "combinatorial", 2),
        (ring(3), "normalized", 1.5),
        (product(path(5), path(5)), "combinatorial", 7.236068),
        (ring(10, 5), "combinatorial", 20),
    ],
)
def test_known_values(device, A, kind, expected):
    L = gs.laplacian(A, kind, device=device)
    assert gs.lambda_max(L, tol=1e-8) == pytest.approx(expected, rel=1e-7)


def test_lanczos_survives_breakdown_with_the_exact_value(device):
    for L, expected in [
        (gs.laplacian(star(200), device=device), 200),
        (gs.laplacian(1 - np.eye(90), device=device), 90),
        (gs.operator(np.ones((90, 90)), device=device), 90),
        (gs.operator(sp.eye_array(200), device=device), 1),
    ]:
        assert gs.lambda_max(L) == pytest.approx(expected, rel=1e-12)
        assert expected <= L.bounds[1] <= 1.05 * expected


@pytest.mark.parametrize("seed", range(10))
def test_one_heavy_edge_does_not_hide_from_lanczos(monkeypatch, seed):
    monkeypatch.setattr(lanczos, "_SEED", seed)
    weights = np.ones(20_000)
    weights[7] = w = 1.15
    L, top = gs.laplacian(ring(20_000, weights)), 4 * w**2 / (2 * w - 1)
    assert top <= L.bounds[1] <= 1.05 * top
    assert top * (1 - 1e-3) <= gs.lambda_max(L) <= top * (1 + 1e-13)
    process = lanczos.Lanczos(L.matrix, 5.0, 64)  # without the proven bound's help
    for _ in range(8):
        process.advance(8)
        assert process.end(+1)[1] >= top


@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-10])
def test_tolerance_on_a_grid(tol):
    top = 4 + 4 * np.cos(np.pi / 100)
    assert (
        -1e-12 <= top - gs.lambda_max(gs.laplacian(product(path(100), path(100))), tol) <= tol * top
    )


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_extreme_weights(device, weight):
    L = gs.laplacian(ring(80, weight), device=device)
    assert gs.lambda_max(L) / weight == pytest.approx(4, rel=1e-3)


def test_values_repeat_whatever_ran_before():
    order = np.random.default_rng(0).permutation(40_000)
    A = product(path(200, np.linspace(1, 2, 199)), path(200))[order][:, order]
    fresh, used = gs.laplacian(A), gs.laplacian(A)
    used @ np.ones((40_000, 256))
    assert (fresh.bounds, gs.lambda_max(fresh)) == (used.bounds, gs.lambda_max(used))


def test_stated_bounds_are_used_but_checked(device):
    M = dense_laplacian(product(path(9), path(9)))
    assert gs.operator(M, bounds=(0, 9), device=device).bounds == (0, 9)
    assert gs.operator(M, bounds=(0, None), device=device).bounds[0] == 0
    for wrong in (0, 0.99 * np.linalg.eigvalsh(M)[-1]), (0.05, None):
        with pytest.raises(ValueError, match="does not hold the spectrum"):
            _ = gs.operator(M, bounds=wrong, device=device).bounds


def test_running_out_of_steps_raises(monkeypatch):
    monkeypatch.setattr(bounds, "MOST_STEPS", 20)
    with pytest.raises(gs.ConvergenceError, match="larger tol"):
        gs.lambda_max(gs.laplacian(path(1000)), tol=1e-9)


def test_lanczos_goes_on_unchanged_when_it_moves_to_a_better_order():
    A, device = data.nearest_neighbours(6000), devices.use("scipy", fused_entries=0)
    moving, staying = (
        lanczos.Lanczos(gs.laplacian(A, device=device).matrix, 40.0, steps) for steps in (16, 49)
    )
    for process in moving, staying, moving, staying:
        process.advance(16)
    assert moving._steps._engine.order is not None
    assert staying._steps._engine.order is None
    np.testing.assert_allclose(moving.alphas, staying.alphas, atol=1e-9)


@pytest.mark.parametrize("make", [data.nearest_neighbours, path])
def test_fused_steps_are_those_of_an_engine(monkeypatch, make):
    monkeypatch.setattr(lanczos_kernel, "ENTRIES_AT_ONCE", 3000)
    fused, plain = (
        lanczos.Lanczos(gs.laplacian(make(300), device=devices.use(engine)).matrix, 40.0, 8)
        for engine in ("compiled", "scipy")
    )
    for process in fused, plain, fused, plain:
        process.advance(7)
    assert isinstance(fused._steps, lanczos_kernel.FusedSteps)
    np.testing.assert_allclose([fused.alphas, fused.betas], [plain.alphas, plain.betas], atol=1e-12)
