"""The trainer's parts. A layer's job is a pass forward and a pass back, in float32."""

import numpy as np
import scipy.sparse as sp
import scipy.special

import graphspec as gs
from graphspec import nn

from .. import by_hand
from ..contests import Contest
from .jobs import WITH_A_GAP, job
from .scene import CLASSES, FEATURES

SINGLE = 1e-3  # of agreement, for sums over all the nodes in float32
DEGREE = 4


def passes(layer, x, peer):
    """`peer` takes x, dy and the parameters, and gives y, dx and the parameters' gradients."""
    layer, x = layer.to(dtype=np.float32), np.ascontiguousarray(x, np.float32)
    dy = np.random.default_rng(0).standard_normal(layer(x).shape, np.float32)

    def ours():
        y, saved = layer.forward(x)
        dx, grads = layer.backward(dy, saved)
        return [y, dx, *(grads[name] for name in layer.params)]

    return Contest(ours, {"NumPy": lambda: list(peer(x, dy, *layer.params.values()))}, SINGLE)


def batch_of(scene):
    """Eight signals of two channels."""
    return scene.X.reshape(scene.n, 8, 2)


@job("nn.Dense")
def dense(scene):
    def peer(x, dy, W, b):
        return x @ W + b, dy @ W.T, x.T @ dy, dy.sum(axis=0)

    return passes(nn.Dense(FEATURES, 32, rng=0), scene.X, peer)


@job("nn.ReLU")
def relu(scene):
    return passes(nn.ReLU(), scene.X, lambda x, dy: (np.maximum(x, 0), dy * (x > 0)))


@job("nn.Residual")
def residual(scene):
    def peer(x, dy, W):
        z = x @ W
        dz = dy * (z > 0)
        return x + np.maximum(z, 0), dy + dz @ W.T, x.T @ dz

    layer = nn.Residual(nn.Dense(FEATURES, FEATURES, bias=False, rng=0), nn.ReLU())
    return passes(layer, scene.X, peer)


@job("nn.Flatten")
def flatten(scene):
    def peer(x, dy):
        return x.swapaxes(0, 1).reshape(8, -1), dy.reshape(8, -1, 2).swapaxes(0, 1)

    return passes(nn.Flatten(), batch_of(scene), peer)


@job("nn.Dropout")
def dropout(scene):
    x, layer, rng = np.ones(scene.X.shape, np.float32), nn.Dropout(0.5), scene.rng()
    return Contest(
        lambda: layer.forward(x, rng)[0],
        {"NumPy": lambda: 2 * x * (rng.random(x.shape, np.float32) >= 0.5)},
        8 / np.sqrt(x.size),  # the draws differ, so only the means agree
        lambda ours, theirs: abs(ours.mean() - theirs.mean()),
    )


@job("nn.GraphConv")
def graph_conv(scene):
    P = gs.propagator(scene.A)
    S = P.tocsr().astype(np.float32)

    def peer(x, dy, W):
        back = S @ dy
        return S @ (x @ W), back @ W.T, x.T @ back

    return passes(nn.GraphConv(P, FEATURES, FEATURES, rng=0), scene.X, peer)


def terms(M, x):
    found = [x, M @ x / 2]
    while len(found) <= DEGREE:
        found.append(M @ found[-1] - found[-2])
    return found


def doubled(scene):
    return (-2 * by_hand.normalized(scene.A)).astype(np.float32)


@job("nn.ChebConv")
def cheb_conv(scene):
    M = doubled(scene)

    def peer(x, dy, W):
        forward, back = terms(M, x), terms(M, dy)
        y = sum(term @ weight for term, weight in zip(forward, W))
        dx = sum(term @ weight.T for term, weight in zip(back, W))
        return y, dx, np.array([term.T @ dy for term in forward])

    L = gs.laplacian(scene.A, "normalized")
    return passes(nn.ChebConv(L, FEATURES, FEATURES, DEGREE, lambda_max=2, rng=0), scene.X, peer)


@job("nn.SplineConv")
def spline_conv(scene):
    M, L = doubled(scene), gs.laplacian(scene.A, "normalized")
    layer = nn.SplineConv(L, degree=DEGREE, start=gs.responses.heat(1))
    series = layer.series.astype(np.float32)

    def peer(x, dy, weights):
        coefficients, back = series @ weights, terms(M, dy)
        dx = sum(c * term for c, term in zip(coefficients, back))
        moments = [np.vdot(x, term) for term in back]
        return by_hand.chebyshev_sum(M, coefficients, x), dx, moments @ series

    return passes(layer, scene.X, peer)


@job("nn.SpectralConv", families=WITH_A_GAP)
def spectral_conv(scene):
    V = scene.basis.vectors.astype(np.float32)

    def peer(x, dy, F):
        spectrum, back = np.tensordot(V.T, x, 1), np.tensordot(V.T, dy, 1)
        y, dx = np.tensordot(V, spectrum @ F, 1), np.tensordot(V, back @ F.swapaxes(1, 2), 1)
        return y, dx, spectrum.swapaxes(1, 2) @ back

    return passes(nn.SpectralConv(scene.basis, 2, 4, rng=0), batch_of(scene), peer)


@job("nn.LocallyConnected")
def locally_connected(scene):
    layer = nn.LocallyConnected(scene.A, 2, 2, rng=0)
    support, n = layer.support, scene.n
    rows, columns = support.tocoo().coords

    def peer(x, dy, F):
        M = sp.bsr_array((F.swapaxes(1, 2), support.indices, support.indptr))
        y = M @ x.swapaxes(1, 2).reshape(-1, 8)
        dx = M.T @ dy.swapaxes(1, 2).reshape(-1, 8)
        y, dx = (block.reshape(n, 2, 8).swapaxes(1, 2) for block in (y, dx))
        return y, dx, x[columns].swapaxes(1, 2) @ dy[rows]

    return passes(layer, batch_of(scene), peer)


@job("nn.Pool")
def pool(scene):
    parent = scene.rng().permutation(scene.n) // 3
    order = np.argsort(parent)

    def peer(x, dy):
        y = np.maximum.reduceat(x[order], np.arange(0, scene.n, 3))
        return y, dy[parent] * (x == y[parent])

    return passes(nn.Pool(parent), batch_of(scene), peer)


@job("nn.softmax")
def softmax(scene):
    peers = {"SciPy": lambda: scipy.special.softmax(scene.X, axis=1)}
    return Contest(lambda: nn.softmax(scene.X), peers, 1e-12)


def cross_entropy(logits, labels):
    rows = np.flatnonzero(labels >= 0)
    logs = scipy.special.log_softmax(logits[rows], axis=1)
    gradient = np.zeros_like(logits)
    gradient[rows] = np.exp(logs) / len(rows)
    gradient[rows, labels[rows]] -= 1 / len(rows)
    return [-logs[np.arange(len(rows)), labels[rows]].mean(), gradient]


@job("nn.softmax_cross_entropy")
def loss(scene):
    peers = {"SciPy": lambda: cross_entropy(scene.X, scene.classes)}
    return Contest(lambda: nn.softmax_cross_entropy(scene.X, scene.classes), peers, 1e-12)


@job("nn.row_normalize")
def row_normalize(scene):
    X = scene.X
    peers = {"NumPy": lambda: X / abs(X).sum(axis=1, keepdims=True)}
    return Contest(lambda: nn.row_normalize(X), peers, 1e-12)


@job("nn.SGD", title="nn.SGD, 3 steps")
def sgd(scene):
    def ours():
        optimizer = nn.SGD({"w": np.ones_like(scene.X)})
        for _ in range(3):
            optimizer.step({"w": scene.X})
        return optimizer.params["w"]

    def peer():
        w, velocity = np.ones_like(scene.X), np.zeros_like(scene.X)
        for _ in range(3):
            velocity *= 0.9
            velocity += scene.X
            w -= 0.01 * velocity
        return w

    return Contest(ours, {"NumPy": peer}, 1e-12)


@job("nn.train", "nn.Adam", "nn.Sequential", title="nn.train, 10 epochs of a GCN with Adam")
def train(scene):
    A, x, labels = scene.A, scene.X.astype(np.float32), scene.labels
    shapes = (FEATURES, 16), (16, CLASSES)
    start = [scene.rng().standard_normal(shape, np.float32) / 4 for shape in shapes]

    def ours():
        P = gs.propagator(A)
        net = nn.Sequential(nn.GraphConv(P, *shapes[0]), nn.ReLU(), nn.GraphConv(P, *shapes[1]))
        for weight, first in zip(net.to(dtype=np.float32).params.values(), start):
            weight[...] = first
        batch = x, lambda logits: nn.softmax_cross_entropy(logits, labels)
        return nn.train(net, nn.Adam(net.params), lambda: [batch], epochs=10)["loss"]

    def peer():
        P = by_hand.normalized(A + by_hand.identity(A)).astype(np.float32)
        weights, losses = [W.copy() for W in start], []
        means, squares = ([np.zeros_like(W) for W in start] for _ in range(2))
        for step in range(1, 11):
            spread = P @ x
            hidden = np.maximum(spread @ weights[0], 0)
            value, gradient = cross_entropy(P @ (hidden @ weights[1]), labels)
            back = P @ gradient
            gradients = spread.T @ (back @ weights[1].T * (hidden > 0)), hidden.T @ back
            for W, g, m, v in zip(weights, gradients, means, squares):
                m += 0.1 * (g - m)
                v += 0.001 * (g * g - v)
                W -= 0.01 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
            losses.append(value)
        return np.array(losses)

    return Contest(ours, {"NumPy": peer}, SINGLE)
