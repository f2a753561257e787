"""Every way out that a refusal offers works on the input that raised it."""

import re
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

import graphspec as gs
from graphspec import responses

from . import devices
from .oracles import cloud, heavy_path, noise, path, product

CHAIN = path(60, np.logspace(0, -100, 59))


def refusal(call, *arguments, **options):
    with pytest.raises((ValueError, gs.ConvergenceError)) as raised:
        call(*arguments, **options)
    return str(raised.value)


def squared_grid():
    L = gs.laplacian(product(path(25), path(25))).tocsr()
    return sp.csr_array(L @ L / 8) * np.outer(*[1 + noise(625) ** 2] * 2)


@pytest.mark.parametrize(
    ("make", "g", "options", "ways"),
    [
        (lambda: gs.laplacian(path(50)), np.sqrt, {}, "tol exact degree"),
        (lambda: gs.laplacian(path(50)), lambda lam: lam < 1.01, {}, "exact degree"),
        (lambda: gs.laplacian(path(50)), [np.sqrt, np.cbrt], {}, "tol exact degree"),
        (lambda: gs.laplacian(path(50)), responses.heat(1e7), {}, "max_degree exact degree"),
        (lambda: gs.laplacian(path(50)), responses.heat(9), {"tol": 1e-16}, "tol degree"),
        (lambda: gs.laplacian(path(10_001)), lambda lam: lam < 1, {}, "degree"),
        (lambda: gs.laplacian(cloud((12, 0)), "random_walk"), lambda lam: lam < 0.9, {}, "degree"),
        (
            lambda: gs.laplacian(CHAIN, "random_walk"),
            responses.tikhonov(1e3),
            {},
            "max_degree kind",
        ),
        (lambda: gs.laplacian(CHAIN, "random_walk"), responses.lowpass(1), {}, "kind"),
        (lambda: gs.operator(squared_grid()), lambda lam: np.sqrt(lam) ** 6, {}, "bounds exact"),
    ],
)
def test_filters(make, g, options, ways):
    L = make()
    x, options = noise(L.shape[0]), options | {"method": "chebyshev"}
    problem, _, advice = refusal(gs.apply_filter, g, L, x, **options).rpartition(". ")
    offered = {}
    if "that tol" in advice:
        offered["tol"] = L, {"tol": float(re.search(r"tol=(\S+) is reachable", problem)[1])}
    if found := re.search(r"max_degree=(\d+)", advice):
        offered["max_degree"] = L, {"max_degree": int(found[1])}
    if "bounds=(0, None)" in advice:
        offered["bounds"] = gs.operator(L.tocsr(), bounds=(0, None)), {}
    if "method='exact'" in advice:
        offered["exact"] = L, {"method": "exact"}
    if " degree=" in advice:
        offered["degree"] = L, {"degree": 20}
    if "normalized" in advice:
        offered["kind"] = gs.laplacian(CHAIN, "normalized"), {}
    assert set(ways.split()) <= set(offered)
    for operator, changes in offered.values():
        assert np.isfinite(gs.apply_filter(g, operator, x, **options | changes)).all()


def test_lost_eigenvalues():
    laplacian = partial(gs.laplacian, device=devices.use("scipy", most_work=0))
    A = heavy_path(100, 1e30)
    assert "capping the heaviest" in refusal(gs.eigenbasis, laplacian(A), 3)
    assert gs.eigenbasis(laplacian(A.minimum(1e6)), 3).values[1] > 1e-4
    A = cloud((12, 0))
    assert "removing the weakest" in refusal(gs.eigenbasis, laplacian(A), 2)
    assert not gs.eigenbasis(laplacian(A * (A > 1e-12)), 2).values.any()
    assert gs.eigenbasis(laplacian(A), 4).values[-1] > 1e-12


def test_interpolation():
    x, known = noise(40), np.arange(40) % 39 == 0
    L = gs.laplacian(path(40))
    tol = float(re.search(r"tol=(\S+)$", refusal(gs.interpolate, L, x, known, tol=1e-15))[1])
    assert abs(gs.interpolate(L, x, known, tol=tol) - np.linspace(x[0], x[39], 40)).max() <= tol
    A, known = heavy_path(40, 1e-17), np.arange(40) == 0
    L = gs.laplacian(A, device=devices.use("scipy", most_work=0))
    assert "Remove the weakest" in refusal(gs.interpolate, L, x, known)
    with pytest.warns(UserWarning, match="NaN"):
        assert gs.interpolate(gs.laplacian(A * (A > 1e-9)), x, known)[5] == pytest.approx(x[0])


def test_inverse_of_a_bank():
    W = gs.ChebyshevFilter(responses.mexican_hat(3, 4), gs.laplacian(path(40)))
    x = noise(40)
    tol = float(refusal(W.solve, W @ x, tol=1e-16).split()[-1])
    assert np.linalg.norm(W.solve(W @ x, tol=tol) - x) <= tol * np.linalg.norm(x)
