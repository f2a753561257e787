import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import nn

from .. import devices
from ..oracles import dense_filter, dense_laplacian, host, noise, ring, run_python

A = sp.block_diag([ring(11, np.linspace(0.5, 2, 11)), [[0]]], "csr")  # 12 nodes, one isolated


def layers(device):
    """Every layer, with the channels that it takes."""
    L, S = gs.laplacian(A, "normalized", device=device), gs.propagator(A, device=device)
    return {
        "Dense": (nn.Dense(3, 4), 3),
        "ReLU": (nn.ReLU(), 3),
        "Dropout": (nn.Dropout(0.3), 3),
        "GraphConv": (nn.GraphConv(S, 3, 5, own_weight=True, bias=True), 3),
        "GraphConv narrowing": (nn.GraphConv(S, 5, 2), 5),
        "ChebConv": (nn.ChebConv(L, 2, 3, 9, bias=True), 2),
        "ChebConv narrowing": (nn.ChebConv(S, 3, 2, 1), 3),
        "SplineConv": (nn.SplineConv(L, 6, 9, start=np.cos), 3),
        "SplineConv scaled": (nn.SplineConv(L, 6, 5, start=np.cos, scale=0.1), 3),
        "SpectralConv scaled": (nn.SpectralConv(gs.eigenbasis(L, 7), 2, 3, 5, scale=0.1), 2),
        "SpectralConv": (nn.SpectralConv(gs.eigenbasis(L, 7), 1, 2, bias=True), 1),
        "SpectralConv spline": (nn.SpectralConv(gs.eigenbasis(L, 7), 2, 3, 5), 2),
        "LocallyConnected": (
            nn.LocallyConnected(A, 2, 3, delta=0.49, normalize=True, bias=True),
            2,
        ),
        "Pool": (nn.Pool(np.arange(12) % 5), 2),
        "Pool mean": (nn.Pool(np.arange(12) % 5, "mean"), 2),
        "Flatten": (nn.Sequential(nn.Flatten(), nn.Dropout(), nn.Dense(36, 2)), 3),
        "Residual": (nn.Residual(nn.Dense(3, 3), nn.ReLU()), 3),
        "Sequential": (nn.Sequential(nn.Dropout(), nn.Dense(3, 4), nn.GraphConv(S, 4, 2)), 3),
    }


NAMES = list(layers("cpu"))
TAKE_SPARSE = ["Dense", "GraphConv", "ChebConv", "Sequential"]


def namespace(device):
    return devices.cupy() if device.name == "cuda" else np


def test_the_gradient_check_covers_every_layer():
    public = {name for name in nn.__all__ if isinstance(getattr(nn, name), type)}
    assert {name for name in public if issubclass(getattr(nn, name), nn.Layer)} - {*NAMES} == {
        "Layer"
    }


@pytest.mark.parametrize("name", NAMES)
def test_gradients_match_finite_differences(device, name):
    (layer, channels), xp = layers(device)[name], namespace(device)
    layer.to(device)
    inputs = [xp.asarray(noise(12, 2, channels))]
    if name in TAKE_SPARSE:
        sparse = sp.csr_array(noise(12, channels).clip(0))
        inputs.append(nn.sparse.SparseMatrix.of(sparse, gs._backend.choose_backend(device), float))
    for x in inputs:
        y, saved = layer.forward(x, rng=0)
        dy = xp.asarray(noise(*y.shape, seed=1))
        dx, grads = layer.backward(dy, saved)
        assert grads.keys() == layer.params.keys()
        assert_array_equal(host(dy), noise(*y.shape, seed=1))
        for key, gradient in layer.backward(dy, saved, need_dx=False)[1].items():
            assert_array_equal(host(gradient), host(grads[key]))
        pairs = [(layer.params[key], grads[key]) for key in grads]
        for value, gradient in pairs + ([(x, dx)] if x is inputs[0] else []):
            direction, ends = 1e-6 * xp.asarray(noise(*value.shape, seed=2)), []
            for move in 1, -2, 1:
                value += move * direction
                ends.append(float((layer.forward(x, rng=0)[0] * dy).sum()))
            slope = float((gradient * direction).sum())
            assert (ends[0] - ends[1]) / 2 == pytest.approx(slope, rel=1e-6, abs=1e-13)


@pytest.mark.parametrize("name", NAMES)
def test_float32_stays_float32(name):
    layer, channels = layers("cpu")[name]
    y, saved = layer.forward(noise(12, 2, channels, dtype=np.float32), rng=0)
    assert y.dtype == layer.backward(y, saved)[0].dtype == np.float32


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("outputs", [2, 7])
def test_convolutions_match_their_formulas(sparse, outputs):
    x, M = noise(12, 4), dense_laplacian(A, "normalized")
    given = sp.csr_array(x) if sparse else x
    degree = np.maximum(A.sum(axis=1), 1e-300)
    S = A.toarray() / np.sqrt(degree)[:, None] / np.sqrt(degree)
    for kind, P in ("first_order_term", S), ("single_parameter", S + np.eye(12)):
        layer = nn.GraphConv(gs.propagator(A, kind), 4, outputs, own_weight=True)
        assert_allclose(
            layer(given), P @ x @ layer.params["weight"] + x @ layer.params["own_weight"]
        )
    layer = nn.ChebConv(gs.laplacian(A, "normalized"), 4, outputs, 3)
    terms = [Chebyshev.basis(k, (0, np.linalg.eigvalsh(M)[-1])) for k in range(4)]
    expected = sum(dense_filter(T, M, x) @ W for T, W in zip(terms, layer.params["weight"]))
    assert_allclose(layer(given), expected, atol=1e-12)


def test_spline_layer_applies_its_response():
    layer, x = nn.SplineConv(gs.laplacian(A, "normalized"), 8, 20, start=np.cos), noise(12, 3)
    assert_allclose(
        layer(x), dense_filter(layer.response, dense_laplacian(A, "normalized"), x), atol=1e-13
    )
    assert_allclose(layer.response(np.linspace(0, 2)), np.cos(np.linspace(0, 2)), atol=1e-3)


@pytest.mark.parametrize("signals", [(), (1,), (5,)])
def test_the_local_layer_matches_its_formula(device, signals):
    layer, x = nn.LocallyConnected(A, 2, 3, rng=0), noise(12, *signals, 2)
    full = np.zeros((12, 12, 2, 3))
    full[layer.support.nonzero()] = layer.params["weight"]
    y = layer.to(device)(namespace(device).asarray(x))
    assert_allclose(host(y), np.einsum("jico,i...c->j...o", full, x), atol=1e-13)


def test_layers_on_a_small_graph_load_the_kernels_only_for_heavy_batches():
    script = """
import sys, numpy as np, scipy.sparse as sp, graphspec as gs
from benchmarks import data
from graphspec import nn

def both_ways(layer, x):
    layer.backward(*layer.forward(x))

A = data.nearest_neighbours(2000, 20)
L, words = gs.laplacian(A, "normalized"), sp.random_array((2000, 3000), density=0.01, rng=0)
both_ways(nn.GraphConv(gs.propagator(A), 3000, 64), words)
both_ways(nn.ChebConv(L, 32, 32, 5), np.ones((2000, 32)))
both_ways(nn.SplineConv(L), np.ones((2000, 32)))
local = nn.LocallyConnected(data.grid(10), 8, 8)
both_ways(local, np.ones((100, 16, 8)))
print("numba" in sys.modules)
both_ways(local, np.ones((100, 128, 8)))
print("numba" in sys.modules)
"""
    assert run_python(script).split() == ["False", "True"]


def test_dropout_keeps_the_mean(device):
    x = namespace(device).ones((300, 100))
    assert nn.Dropout(0.3)(x) is x
    y, other = (host(nn.Dropout(0.3).forward(x, rng=seed)[0]) for seed in (0, 1))
    assert set(np.unique(y)) == {0, 1 / 0.7}
    assert (y.mean(), (y * other).mean()) == pytest.approx((1, 1), abs=0.025)


@pytest.mark.parametrize("nodes", [40, 3000])  # the larger reaches the compiled product
def test_restricting_to_some_rows_changes_nothing(nodes):
    A, x = data.nearest_neighbours(nodes, 4), sp.csr_array(noise(nodes, 37).clip(0))
    S, rows = gs.propagator(A, "first_order_term"), np.arange(0, nodes, 13)
    for last in nn.GraphConv(S, 16, 3), nn.ChebConv(S, 16, 3, 2):
        net = nn.Sequential(nn.GraphConv(S, 37, 16, own_weight=True), nn.ReLU(), last)
        part, needed = net.restricted(rows, nodes)
        (y, saved), (few, few_saved) = net.forward(x.toarray()), part.forward(x[needed])
        assert_allclose(few, y[rows], atol=1e-12)
        grads = net.backward(y * (np.arange(nodes) % 13 == 0)[:, None], saved)[1]
        for key, gradient in part.backward(few, few_saved)[1].items():
            assert_allclose(gradient, grads[key], atol=1e-10)


def test_wrong_shapes_and_devices(cupy):
    with pytest.raises(ValueError, match="3 channels"):
        nn.Dense(3, 4)(noise(6, 2))
    with pytest.raises(ValueError, match="12 nodes"):
        nn.GraphConv(gs.propagator(A), 2, 2)(noise(6, 2))
    with pytest.raises(TypeError, match=r"\.to\(device\)"):
        nn.Dense(3, 4)(cupy.ones((6, 3)))
    with pytest.raises(ValueError, match="device='cuda'"):
        nn.GraphConv(gs.propagator(A), 2, 2).to("cuda")


def test_gcn_agrees_with_pytorch_geometric():
    torch, geometric = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    A, X = data.stored("cora"), nn.row_normalize(data.stored("cora", "attr"))
    labels, rows, S = np.arange(2708) % 7, np.arange(140), gs.propagator(A)
    net = nn.Sequential(nn.GraphConv(S, 1433, 16, rng=0), nn.ReLU(), nn.GraphConv(S, 16, 7, rng=1))
    logits, saved = net.forward(X)
    loss, dlogits = nn.softmax_cross_entropy(logits, labels, rows)
    grads = net.backward(dlogits, saved)[1]

    edges, theirs = torch.tensor(np.array(A.nonzero())).long(), {}
    for key, weight in net.params.items():
        theirs[key] = geometric.GCNConv(*weight.shape, bias=False).double()
        theirs[key].lin.weight.data = torch.tensor(weight.T)
    out = theirs["2.weight"](theirs["0.weight"](torch.tensor(X.toarray()), edges).relu(), edges)
    their_loss = torch.nn.functional.cross_entropy(out[rows], torch.tensor(labels[rows]))
    their_loss.backward()
    assert_allclose(logits, out.detach(), atol=1e-13)
    assert loss == pytest.approx(their_loss.item(), rel=1e-12)
    for key, layer in theirs.items():
        assert_allclose(grads[key].T, layer.lin.weight.grad, atol=1e-14)
