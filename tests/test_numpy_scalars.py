"""A NumPy scalar of any width gives the very result that Python's equal number gives.

Arithmetic on such a scalar keeps its type, so it wraps round or rounds unless it is converted.
"""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import graphspec as gs
from graphspec import graphs, nn
from graphspec import responses as R

from .oracles import noise

A = graphs.grid(24, 25)
L, N = gs.laplacian(A), gs.laplacian(A, "normalized")
X, POINTS = noise(600, 2), noise(300, 2)
LAMBDAS = np.linspace(0, 7.3, 50)
LABELS = np.where(np.arange(600) % 7, None, np.arange(600) // 300)
LOSSES = {"val_loss": list(np.cos(np.arange(400) / 40))}


def values_of(*bank):
    return [g(LAMBDAS) for g in bank]


def estimator(name, *arguments, **options):
    pytest.importorskip("sklearn")
    from graphspec import sklearn

    return getattr(sklearn, name)(*arguments, **options)


def spread(**options):
    labels = np.where(np.arange(300) % 7, -1, POINTS[:, 0] > 0)
    return estimator("LabelSpreading", **options).fit(POINTS, labels).predict_proba(POINTS + 0.1)


def output_of(layer):
    layer = pickle.loads(pickle.dumps(layer))  # which builds it again from its arguments
    return layer.forward(noise(600, 120))[0]


# In each call, `i` makes an integer and `f` a real number. 127 is the largest int8.
CALLS = {
    "path": lambda i, f: graphs.path(i(127)),
    "ring": lambda i, f: graphs.ring(i(127)),
    "grid": lambda i, f: graphs.grid(i(100), i(5), periodic=True),
    "knn": lambda i, f: graphs.knn(POINTS, i(127), sigma=f(0.7), alpha=f(0.3)),
    "knn in other units": lambda i, f: graphs.knn(1e5 * POINTS, i(5), sigma=f(3e4)),
    "from_neighbours": lambda i, f: graphs.from_neighbours(
        [[1], [2], [0]], [[0.1], [0.2], [0.3]], sigma=f(0.7), alpha=f(0.3)
    ),
    "radius": lambda i, f: graphs.radius(POINTS, f(0.3), sigma=f(0.7)),
    "neighbourhoods": lambda i, f: graphs.neighbourhoods(A / 3, f(0.3)),
    "coarsen": lambda i, f: graphs.coarsen(A, [i(127), i(20)])[-1].adjacency,
    "magnetic_laplacian": lambda i, f: gs.magnetic_laplacian(sp.triu(A), f(0.1)) @ X,
    "bounds": lambda i, f: gs.operator(A, (f(-4.1), f(4.1))).bounds,
    "lambda_max": lambda i, f: gs.lambda_max(gs.laplacian(A), tol=f(0.01)),
    "degree": lambda i, f: gs.apply_filter(R.heat(9), L, X, degree=i(127), tol=f(0.01)),
    "max_degree": lambda i, f: gs.ChebyshevFilter(R.heat(9), L, max_degree=i(127)) @ X,
    "rational": lambda i, f: gs.RationalFilter(R.heat(9), L, tol=f(0.001)) @ X,
    "tocsr": lambda i, f: gs.prepare_filter(R.heat(1), L).tocsr(threshold=f(0.01)),
    "inverse": lambda i, f: gs.prepare_filter(R.tikhonov(1), L).solve(X, tol=f(0.001)),
    "solve": lambda i, f: gs.solve(L, X, shift=f(0.1), tol=f(0.001)),
    "interpolate": lambda i, f: gs.interpolate(L, X, X > 0, tau=f(0.3)),
    "k": lambda i, f: gs.eigenbasis(L, i(127), tol=f(0.001)).values,
    "near": lambda i, f: gs.eigenbasis(L, near=f(1.1), cutoff=f(0.1)).values,
    "density": lambda i, f: gs.spectral_density(L, degree=i(127), probes=i(127)).density,
    "count": lambda i, f: gs.count_eigenvalues(L, f(0.7), f(2.1), degree=i(127), probes=i(127)),
    "trace": lambda i, f: gs.trace(R.heat(1), L, tol=f(0.03)).estimate,
    "diagonal": lambda i, f: gs.diagonal(R.heat(1), L, tol=f(0.3)).estimate,
    "logdet": lambda i, f: gs.logdet(L, f(0.1), tol=f(0.03)).estimate,
    "resistance": lambda i, f: gs.effective_resistance(L, [[i(0), i(127)]], tol=f(0.001)),
    "pagerank": lambda i, f: gs.pagerank(A, damping=f(0.85), tol=f(0.001)),
    "fit_spline": lambda i, f: values_of(
        gs.fit_spline(L, X, L @ X, n_weights=i(127), smoothness=f(0.1), scale=f(0.3))
    ),
    "responses": lambda i, f: values_of(
        *(make(f(0.3)) for make in (R.heat, R.tikhonov, R.wave, R.pagerank, R.lowpass, R.highpass)),
        R.power(f(-0.7), f(0.1)),
        R.lowpass(f(0.7), f(0.3)),
        R.bandpass(f(0.7), f(2.1)),
        R.spline([0, 1, 3, 2], (f(0.1), f(7.1)), scale=f(0.3)),
    ),
    "banks": lambda i, f: values_of(
        *R.meyer(i(127), f(7.3)),
        *R.mexican_hat(i(127), f(7.3)),
        *R.itersine(i(127), f(7.3)),
        *R.half_cosine(i(127), f(7.3)),
    ),
    "Dense": lambda i, f: output_of(nn.Dense(i(120), i(127), rng=0)),
    "GraphConv": lambda i, f: output_of(nn.GraphConv(N, i(120), i(127), rng=0)),
    "ChebConv": lambda i, f: output_of(
        nn.ChebConv(N, i(120), i(3), degree=i(127), lambda_max=f(2.1), rng=0)
    ),
    "SplineConv": lambda i, f: output_of(
        nn.SplineConv(N, n_weights=i(127), degree=i(127), start=R.heat(1), scale=f(0.3))
    ),
    "SpectralConv": lambda i, f: output_of(
        nn.SpectralConv(gs.eigenbasis(N, 40), i(120), i(127), n_weights=i(20), scale=f(0.3), rng=0)
    ),
    "LocallyConnected": lambda i, f: output_of(
        nn.LocallyConnected(A, i(120), i(9), delta=f(0.3), rng=0)
    ),
    "no_progress": lambda i, f: nn.no_progress(i(127))(LOSSES),
    "above_recent_mean": lambda i, f: nn.above_recent_mean(i(127))(LOSSES),
    "NodeClassifier": lambda i, f: (
        nn.NodeClassifier("gcn", hidden=i(127), epochs=i(3), lr=f(0.03), dropout=f(0.3), rng=0)
        .fit(A, X, LABELS)
        .predict_proba()
    ),
    "SpectralEmbedding": lambda i, f: estimator(
        "SpectralEmbedding", i(127), n_neighbors=i(127)
    ).fit_transform(POINTS),
    "SpectralClustering": lambda i, f: estimator(
        "SpectralClustering", i(20), gamma=i(2), random_state=0
    ).fit_predict(POINTS),
    "LabelSpreading": lambda i, f: spread(gamma=i(2), alpha=f(0.3)),
    "LabelSpreading by neighbours": lambda i, f: spread(kernel="knn", n_neighbors=i(127)),
}


def as_array(result):
    return result.toarray() if sp.issparse(result) else np.asarray(result)


@pytest.mark.parametrize(("i", "f"), [(np.int8, np.float16), (np.uint64, np.float32)])
@pytest.mark.parametrize("name", CALLS)
def test_the_result_is_that_of_pythons_numbers(name, i, f):
    expected = CALLS[name](int, lambda value: float(f(value)))
    assert_array_equal(as_array(CALLS[name](i, f)), as_array(expected), strict=True)
