"""Dense references that share no code with the library, and Hypothesis strategies."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import strategies as st

from graphspec.graphs import knn

ROOT = Path(__file__).parents[1]


def path(n, weights=1.0):
    return sp.diags_array([np.ones(n - 1) * weights] * 2, offsets=[1, -1], format="csr")


def ring(n, weights=1.0):
    nodes = np.arange(n)
    half = sp.csr_array((np.ones(n) * weights, (nodes, (nodes + 1) % n)), shape=(n, n))
    return half + half.T


def star(n):
    half = sp.csr_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), shape=(n, n))
    return half + half.T


def product(A, B):
    return sp.csr_array(sp.kronsum(A, B))


def host(array):
    return array.get() if hasattr(array, "get") else array


def dense(A):
    return A.toarray() if sp.issparse(A) else np.asarray(A)


def dense_laplacian(A, kind="combinatorial"):
    W = dense(A).astype(float)
    degree = W.sum(axis=1)
    L = np.diag(degree) - W
    if kind == "combinatorial":
        return L
    scale = np.where(degree > 0, degree, 1) ** -0.5
    return scale[:, None] * L * scale


def dense_filter(g, M, x):
    values, vectors = np.linalg.eigh(dense(M))
    return np.tensordot((vectors * g(values)) @ vectors.T, x, axes=1)


def walk(A):
    """D⁻¹A, in which an isolated node stays put."""
    W = dense(A).astype(float)
    degree = W.sum(axis=1)
    return W / np.where(degree > 0, degree, 1)[:, None] + np.diag(degree == 0)


class Precise:
    """A small graph's Laplacian, diagonalised in 250 digits from its weights."""

    def __init__(self, A, kind):
        self.mp = mp = pytest.importorskip("mpmath").mp.clone()
        mp.dps = 250
        W = mp.matrix(dense(A).tolist())
        degrees = W * mp.ones(W.rows, 1)
        root = mp.diag([mp.sqrt(d) if d and kind != "combinatorial" else 1 for d in degrees])
        inverse = mp.diag([1 / root[k, k] for k in range(W.rows)])
        self._values, V = mp.eigsy(inverse * (mp.diag(degrees) - W) * inverse)
        self._sides = (inverse * V, V.T * root) if kind == "random_walk" else (V, V.T)
        top = max(self._values)
        self.values = np.array([float(v) * (v > top * mp.mpf(10) ** -230) for v in self._values])

    def filter(self, g):
        """g(L), for a response that takes mpmath's context and one number."""
        left, right = self._sides
        product = left * self.mp.diag([g(self.mp, value) for value in self._values]) * right
        return np.array(product.tolist(), float)


def distance(a, b):
    assert np.shape(a) == np.shape(b)
    return np.linalg.norm(np.ravel(a) - np.ravel(b))


def norm(a):
    return np.linalg.norm(np.ravel(a))


def noise(*shape, dtype=np.float64, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def run_python(code, timeout=240, **options):
    """What a script prints, in a new process."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, cwd=ROOT, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


seeds = st.integers(0, 2**32 - 1)
kinds = st.sampled_from(["combinatorial", "normalized"])
dtypes = st.sampled_from([np.float64, np.float32, np.complex128, np.complex64])
trailing_shapes = st.sampled_from([(), (1,), (3,), (2, 4), (37,)])


@st.composite
def graphs(draw, most=80):
    """Weighted graphs in random order, from one node up."""
    shapes = ["sparse", "dense", "chain", "bipartite", "pieces", "hub", "loops", "edgeless"]
    shape, rng = draw(st.sampled_from(shapes)), np.random.default_rng(draw(seeds))
    n = draw(st.sampled_from([most // 3, most, most // 2, 7, 3, 2, 1]))
    i, j = np.indices((n, n))
    mask = rng.random((n, n)) < (0.6 if shape == "dense" else 5 / n)
    if shape == "chain":
        mask = abs(i - j) <= rng.integers(1, 3, (n, n))
    elif shape == "bipartite":
        mask &= (i + j) % 2 == 1
    elif shape == "pieces":
        mask &= i % 3 == j % 3
    elif shape == "hub":
        mask |= i == 0
    elif shape == "edgeless":
        mask[:] = False
    W = np.triu(mask * 10 ** rng.uniform(-2, 0.3, (n, n)), 1)
    W = W + W.T + np.diag(rng.random(n) * (shape == "loops"))
    order = rng.permutation(n)
    return sp.csr_array(W[order][:, order])


@st.composite
def harsh_graphs(draw):
    """Small graphs with weights over many decades, outliers or one heavy edge, at any scale."""
    shape = draw(st.sampled_from(["decades", "outliers", "heavy", "chain", "clusters"]))
    rng, n = np.random.default_rng(draw(seeds)), draw(st.sampled_from([9, 4, 12]))
    decades = draw(st.sampled_from([8, 16, 40, 100]))
    i, j = np.indices((n, n))
    W = rng.uniform(0.1, 1, (n, n)) * ((rng.random((n, n)) < 0.3) | (j == i + 1))
    if shape == "decades":
        W *= 10 ** rng.uniform(-decades, 0, (n, n))
    elif shape == "outliers":
        W *= (10 ** rng.uniform(-decades, 0, n))[j] ** (j > n / 2)
    elif shape == "heavy":
        W[1, 2] = 10.0 ** min(decades, rng.integers(4, 20))
    elif shape == "chain":
        W *= (j == i + 1) * 10 ** (-decades * i / n)
    else:
        W *= np.where(i // 3 == j // 3, 1, 10.0**-decades)
    W = np.triu(W, 1) * draw(st.sampled_from([1, 1e-170, 1e170]))
    order = rng.permutation(n)
    return sp.csr_array((W + W.T)[order][:, order])


def cloud(*outliers):
    """600 normal points in the plane. One outlier at (12, 0) gets weights of 10⁻¹⁰⁰."""
    points = noise(600, 2)
    points[: len(outliers)] = outliers
    return knn(points)


def heavy_path(n, weight):
    return path(n, np.where(np.arange(n - 1) == n // 3, weight, 1))
