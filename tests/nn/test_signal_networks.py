from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import nn

from ..oracles import graphs, host, noise, ring, seeds
from .test_layers import namespace


def test_shapes_of_two_layers():
    levels = gs.graphs.coarsen(ring(12), [6, 3])
    first = nn.Sequential(nn.LocallyConnected(ring(12), 1, 4), nn.ReLU(), nn.Pool(levels[0].parent))
    second = nn.Sequential(
        nn.LocallyConnected(levels[0].adjacency, 4, 6), nn.ReLU(), nn.Pool(levels[1].parent)
    )
    middle = first(noise(12, 5, 1))
    assert (middle.shape, second(middle).shape) == ((6, 5, 4), (3, 5, 6))
    assert_array_equal(nn.Flatten()(middle), middle.swapaxes(0, 1).reshape(5, 24))


@given(A=graphs(20), batch=st.sampled_from([1, 3, 37]), delta=st.sampled_from([0, 0.3]))
def test_locally_connected_is_its_formula_and_is_local(device, A, batch, delta):
    layer, xp = nn.LocallyConnected(A, 2, 3, delta=delta).to(device), namespace(device)
    near, x = (A.toarray() > delta) | np.eye(A.shape[0], dtype=bool), noise(A.shape[0], batch, 2)
    F = np.zeros((*near.shape, 2, 3))
    F[near] = host(layer.params["weight"])
    y = host(layer(xp.asarray(x)))
    assert_allclose(y, np.einsum("jico,ibc->jbo", F, x), atol=1e-13)
    x[0] += 1
    assert_array_equal((host(layer(xp.asarray(x))) != y).any(axis=(1, 2)), near[:, 0])


@pytest.mark.parametrize("n_weights", [None, 5])
def test_spectral_conv_is_a_sum_of_eigen_filters(n_weights):
    basis, x = gs.eigenbasis(gs.laplacian(ring(20)), 9), noise(20, 4, 2)
    layer = nn.SpectralConv(basis, 2, 3, n_weights)
    assert layer.params["weight"].shape == (n_weights or 9, 2, 3)
    for j in range(3):
        columns = layer.params["weight"][:, :, j].T
        diagonals = [
            gs.responses.spline(w, (0, basis.values[-1])) if n_weights else w for w in columns
        ]
        expected = sum(gs.EigenFilter(F, basis) @ x[..., i] for i, F in enumerate(diagonals))
        assert_allclose(layer(x)[..., j], expected, atol=1e-12)


@given(A=st.one_of(st.just(ring(14)), graphs(20)), seed=seeds)
def test_spline_layer_commutes_with_renumbering(A, seed):
    order, x = np.random.default_rng(seed).permutation(A.shape[0]), noise(A.shape[0], 3, 2)
    first, second = (
        nn.SpectralConv(gs.eigenbasis(gs.laplacian(M), 1 + len(x) // 2, whole=True), 2, 2, 5, rng=0)
        for M in (A, A[order][:, order])
    )
    assert_allclose(second(x[order]), first(x)[order], atol=1e-8)


@given(A=graphs(20), shape=st.sampled_from([(), (2,), (3, 2)]))
def test_pooling(device, A, shape):
    parent, xp = gs.graphs.coarsen(A, [1 + A.shape[0] // 4])[0].parent, namespace(device)
    x = -1 - abs(noise(len(parent), *shape)).round()  # negative, with ties
    for mode in "max", "mean":
        pool = nn.Pool(parent, mode)
        y, saved = pool.forward(xp.asarray(x))
        assert_allclose(host(y), [getattr(x[parent == c], mode)(axis=0) for c in range(len(y))])
        dy = noise(*y.shape)
        dx = host(pool.backward(xp.asarray(dy), saved)[0])
        assert_allclose([dx[parent == c].sum(axis=0) for c in range(len(y))], dy)
        assert (dx * x).sum() == pytest.approx((dy * host(y)).sum())  # the adjoint


def blobs(count, seed=0):
    """Noisy signals on a 6 × 6 grid that are raised in the north or in the south."""
    y = np.arange(count) % 2
    X = noise(36, count, seed=seed) + (np.arange(36)[:, None] // 18 == y)
    return 1000 + 50 * X, np.array(["north", "south"])[y]


@pytest.mark.parametrize("model", ["local", "spectral"])
def test_classifier_learns_and_repeats(model):
    options = {"epochs": 12, "batch_size": 32, "rng": 0}
    clf, again = (
        nn.SignalClassifier(data.grid(6), model, **options).fit(*blobs(300)) for _ in "12"
    )
    X, y = blobs(300, seed=1)
    assert (clf.predict(X) == y).mean() > 0.95
    assert clf.val_accuracy > 0.9
    assert_array_equal(clf.predict_proba(X), again.predict_proba(X))


def every_layer(device):
    A = data.grid(6)
    L, (level,) = gs.laplacian(A, device=device), gs.graphs.coarsen(A)
    return nn.Sequential(
        nn.SpectralConv(gs.eigenbasis(L, 11), 1, 2, 5, bias=True, rng=0),
        nn.Residual(nn.ChebConv(L, 2, 2, 2, rng=0), nn.ReLU()),
        nn.SplineConv(L, 5, 4, start=np.cos),
        nn.GraphConv(gs.propagator(A, device=device), 2, 2, own_weight=True, rng=0),
        nn.Pool(level.parent, "mean"),
        nn.LocallyConnected(level.adjacency, 2, 2, delta=0.15, normalize=True, rng=0),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Dense(36, 2, rng=0),
    )


@pytest.mark.parametrize("devices", [("cpu", "cpu"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_any_network_is_saved_and_opens_on_either_device(request, tmp_path, devices):
    if "cuda" in devices:
        request.getfixturevalue("cupy")
    net, (X, y) = every_layer(devices[0]), blobs(20)
    before = host(net.params["8.weight"]).copy()
    clf = nn.SignalClassifier(net, epochs=2, rng=0).fit(X, y)
    assert_array_equal(host(net.params["8.weight"]), before)
    clf.save(tmp_path / "model.npz")
    loaded = nn.load(tmp_path / "model.npz", device=devices[1])
    assert_allclose(loaded.predict_proba(X), clf.predict_proba(X), atol=1e-5)
    assert (loaded.classes.tolist(), loaded.val_accuracy) == (["north", "south"], clf.val_accuracy)


@pytest.mark.parametrize("version", ["1", "2", "2-configured"])
def test_saved_model_still_opens(version):
    """The first two give their layers' shapes, and the last their configurations."""
    saved = Path(__file__).with_name("saved")
    found = nn.load(saved / f"v{version}-signals.npz").predict_proba(
        1000 + 50 * np.cos(np.arange(72.0)).reshape(36, 2)
    )
    assert_allclose(found, np.loadtxt(saved / "v1-signals.txt"), atol=1e-5)


def test_clear_errors():
    A, (X, y) = data.grid(6), blobs(20)
    for graph, arguments, message in [
        (A, (X.T, y), "pass X.T"),
        (A, (X[1:], y), "36 nodes"),
        (A, (X, y[1:]), "each of the 20"),
        (A, (X * np.nan, y), "finite"),
        (sp.triu(A), (X, y), "symmetrize="),
        (nn.Flatten(), (X, y), "one logit for each class"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.SignalClassifier(graph).fit(*arguments)
    with pytest.raises(ValueError, match="not fitted"):
        nn.SignalClassifier(A).predict(X)
    with pytest.raises(ValueError, match="none empty"):
        nn.Pool([0, 2, 2])
