"""What a user of NumPy and SciPy would write without graphspec."""

from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.fft import dct
from scipy.sparse.linalg import cg, splu
from scipy.spatial import cKDTree
from scipy.special import ive

# Nodes. Beyond these, a dense matrix or SuperLU's factor only costs time, and never wins.
MOST_DENSE, MOST_FACTORED = 500, 5000


def if_small(A, dense_peers):
    return dense_peers if A.shape[0] <= MOST_DENSE else {}


def laplacian(A):
    return sp.diags_array(A.sum(axis=1), format="csr") - A


def dense_laplacian(A):
    W = A.toarray()
    return np.diag(W.sum(axis=1)) - W


def grounded_laplacian(A):
    """Positive definite, and on sources that sum to 0 an inverse of the Laplacian."""
    degrees = A.sum(axis=1)
    degrees[0] += 1
    return sp.diags_array(degrees, format="csr") - A


def normalized(A):
    """D^-1/2 A D^-1/2."""
    scale, scaled = A.sum(axis=1) ** -0.5, A.copy()
    scaled.data *= np.repeat(scale, np.diff(A.indptr)) * scale[A.indices]
    return scaled


def normalized_laplacian(A):
    return identity(A) - normalized(A)


def dense_normalized_laplacian(A):
    W = A.toarray()
    scale = W.sum(axis=1) ** -0.5
    return np.eye(len(W)) - scale[:, None] * W * scale


def magnetic_laplacian(A, q=0.25):
    W = (A + A.T) / 2
    phases = (2j * np.pi * q * (A - A.T).sign()).expm1()  # less 1, which keeps them sparse
    return laplacian(W) - W.multiply(phases)


def identity(L):
    return sp.eye_array(L.shape[0], format="csr")


def factor(M):
    """SuperLU with its settings for a positive definite matrix."""
    options = {"SymmetricMode": True}
    return splu(M.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)


def conjugate_gradients(M, b):
    jacobi = sp.diags_array(1 / M.diagonal())
    columns = [cg(M, column, rtol=1e-7, M=jacobi)[0] for column in np.atleast_2d(b.T)]
    return np.transpose(columns).reshape(b.shape)


def solvers(A):
    """The ways to solve a positive definite system on this graph."""
    found = {"cg": conjugate_gradients}
    if A.shape[0] <= MOST_FACTORED:
        found["splu"] = lambda M, b: factor(M).solve(b)
    return found | if_small(A, {"dense solve": lambda M, b: np.linalg.solve(M.toarray(), b)})


def filter_by_eigh(bank, dense, x):
    values, vectors = np.linalg.eigh(dense)
    spectrum = vectors.conj().T @ x
    return np.array([vectors @ (g(values) * spectrum) for g in bank])


def gershgorin(L):
    """An upper bound on a Laplacian's eigenvalues."""
    return 2 * L.diagonal().real.max()


def doubled(L, top):
    """2 L̃, where L̃ is L with [0, top] mapped to [−1, 1]."""
    return L * (4 / top) - 2 * identity(L)


def heat_coefficients(t, top, tol=1e-6):
    orders = np.arange(20 + int(4 * np.sqrt(t * top)))
    coefficients = 2 * ive(orders, t * top / 2) * (-1) ** orders
    coefficients[0] /= 2
    return coefficients[abs(coefficients) > tol]


def chebyshev_sum(M, coefficients, x):
    """Σ cₖ Tₖ(M / 2) x."""
    older, newer = x, M @ x / 2
    y = coefficients[0] * older + coefficients[1] * newer
    for coefficient in coefficients[2:]:
        older, newer = newer, M @ newer - older
        y += coefficient * newer
    return y


def heat(L, t, x):
    top = gershgorin(L)
    return chebyshev_sum(doubled(L, top), heat_coefficients(t, top), x)


def chebyshev_bank(M, coefficients, x):
    """`chebyshev_sum` for each row of the coefficients."""
    terms = [x, M @ x / 2]
    while len(terms) < coefficients.shape[1]:
        terms.append(M @ terms[-1] - terms[-2])
    return coefficients @ np.array(terms)


def normalized_filter(A, g, tol=1e-6, samples=1024):
    """The function x ↦ g(L) x, for the normalized Laplacian. A bank's g gives a row for a band."""
    values = g(1 + np.cos(np.pi * (np.arange(samples) + 0.5) / samples))
    coefficients = dct(values) / samples
    coefficients[..., 0] /= 2
    # The first coefficients that are left out are about as large as the error.
    sizes = np.atleast_2d(abs(coefficients)).max(axis=0)
    count = np.flatnonzero(sizes > tol / 4 * abs(values).max())[-1] + 1
    apply = chebyshev_sum if values.ndim == 1 else chebyshev_bank
    return partial(apply, -2 * normalized(A), coefficients[..., :count])


def gaussian_graph(indices, distances):
    """Each point joined to its neighbours, with weights whose σ is their mean distance."""
    n, k = indices.shape
    starts = np.arange(0, n * k + 1, k)
    weights = np.exp(-((distances / distances.mean()) ** 2))
    A = sp.csr_array((weights.ravel(), indices.ravel(), starts), shape=(n, n))
    return A.maximum(A.T)


def knn(points, k=10):
    distances, indices = cKDTree(points).query(points, k + 1, workers=-1)
    return gaussian_graph(indices[:, 1:], distances[:, 1:])


def pagerank(A, damping=0.85, tol=1e-6):
    """By power iteration, which neither transposes nor scales the matrix."""
    degrees = A.sum(axis=1)
    shares = np.divide(damping, degrees, out=np.zeros(len(degrees)), where=degrees > 0)
    x, backwards = np.full(len(degrees), 1 / len(degrees)), A.T
    while True:
        before, x = x, backwards @ (x * shares)
        x += (1 - x.sum()) / len(x)
        before -= x
        if np.abs(before, out=before).sum() * damping / (1 - damping) <= tol:
            return x
