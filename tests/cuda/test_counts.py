"""Launches and waits, which set the time of all but the largest jobs on a GPU."""

from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp

import graphspec as gs
from benchmarks import data
from graphspec._planning import PREFERRED
from graphspec._solvers import diagonal, from_host

from .. import devices
from ..oracles import noise, path


class Counts(NamedTuple):
    launches: float
    waits: float


@pytest.fixture
def count(cupy):
    state = getattr(cupy, "stand_in", None) or pytest.skip("needs the stand-in's counters")

    def counted(call):
        launches, waits = state.launches, state.syncs
        call()
        return Counts(state.launches - launches, state.syncs - waits)

    return counted


def for_each(units, more, fewer):
    return Counts(*((a - b) / units for a, b in zip(more, fewer)))


def test_the_counters_count(cupy, count):
    x = cupy.ones((3, 2))
    assert count(lambda: (x[1:].reshape(-1), cupy.empty(3), x.astype(float, copy=False))) == (0, 0)
    assert count(lambda: float((x + x).sum())) == (2, 1)


def test_a_polynomials_step_is_one_launch(cupy, count):
    L, x = gs.laplacian(path(300), device="cuda"), cupy.ones((300, 4))
    short, long = (gs.ChebyshevFilter(gs.responses.heat(400), L, degree=k) for k in (20, 60))
    short @ x, long @ x
    assert for_each(40, count(lambda: long @ x), count(lambda: short @ x)) == (1, 0)


def test_a_step_of_conjugate_gradients(cupy, count, monkeypatch):
    from graphspec._backend.cuda.engine import CudaEngine

    L, steps = gs.laplacian(path(600), device=devices.use("cuda")), []
    descend = CudaEngine.descend
    monkeypatch.setattr(diagonal, "estimate", lambda job: PREFERRED)
    monkeypatch.setattr(CudaEngine, "descend", lambda _, *a: steps.append(descend(*a)))
    H, b = gs.prepare_filter(gs.responses.power(-1, 1e-5), L, method="rational"), noise(600)
    whole = count(lambda: H @ cupy.asarray(b))
    assert len(steps) >= 500
    assert whole.launches <= 6 * len(steps)  # with all the checks, and the start and the end
    assert whole.waits <= len(steps) / 4


def test_a_prepared_solve_is_a_few_dozen_products(cupy, count, monkeypatch):
    monkeypatch.setattr(from_host, "_seconds_in_bands", lambda *_: 0)  # as on a larger graph
    L, x = gs.laplacian(data.grid(70), device="cuda"), cupy.asarray(noise(4900, 16))
    H = gs.prepare_filter(gs.responses.tikhonov(1e6), L)
    assert "in bands on the card" in str(H.plan)
    H @ x
    again = count(lambda: H @ x)
    assert again.launches <= 80
    assert again.waits <= 8


def test_components_need_no_download(cupy, count):
    matrix = gs.laplacian(sp.block_diag([path(5), path(9)]), device="cuda").matrix
    assert count(lambda: matrix.components) == (0, 0)
    assert matrix.components[0] == 2


def test_a_small_network_is_trained_on_the_host(cupy, count):
    A, X, y = data.nearest_neighbours(200), noise(200, 8), np.arange(200) % 3
    here, there = (gs.nn.NodeClassifier("gcn", rng=0, device=name) for name in ("cpu", "cuda"))
    assert count(lambda: there.fit(A, X, y)).launches < 20
    assert (there.plan.method, there.plan.device) == ("on the host", "cuda")
    assert (there.predict_proba() == here.fit(A, X, y).predict_proba()).all()


def test_an_epoch_of_gcn(cupy, count):
    A, X, y = data.nearest_neighbours(200), noise(200, 8), np.arange(200) % 3
    split = {"train": np.arange(60), "val": np.arange(60, 120)}

    def fit(epochs):
        options = {"epochs": epochs, "patience": 99, "rng": 0, "device": devices.use("cuda")}
        return count(lambda: gs.nn.NodeClassifier("gcn", **options).fit(A, X, y, **split))

    epoch = for_each(10, fit(12), fit(2))
    assert 10 <= epoch.launches <= 50
    assert epoch.waits <= 4
