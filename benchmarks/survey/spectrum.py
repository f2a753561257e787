"""Eigenpairs, densities, counts, traces and diagonals."""

from functools import partial

import numpy as np
from scipy.fft import dct
from scipy.integrate import cumulative_trapezoid
from scipy.sparse.linalg import eigsh, splu

import graphspec as gs
from graphspec import responses

from .. import by_hand
from ..contests import Contest, basis_error
from .jobs import WITH_A_GAP, job
from .scene import CLASSES

DEGREE, PROBES = 128, 8  # of a density or a count, on both sides


def normalized(scene):
    return gs.laplacian(scene.A, "normalized")


def eigenvalues(scene):
    return np.linalg.eigvalsh(by_hand.dense_normalized_laplacian(scene.A))


def lowest_pairs(k, scene):
    A = scene.A

    def lanczos():
        values, vectors = eigsh(by_hand.normalized(A), k, which="LA", v0=scene.x, tol=1e-8)
        return 1 - values, vectors

    def dense():
        values, vectors = np.linalg.eigh(by_hand.dense_normalized_laplacian(A))
        return values[:k], vectors[:, :k]

    peers = {"eigsh": lanczos} | by_hand.if_small(A, {"eigh": dense})
    return Contest(lambda: gs.eigenbasis(normalized(scene), k), peers, 1e-4, basis_error)


job("eigenbasis", title="eigenbasis, 4 pairs", families=WITH_A_GAP)(partial(lowest_pairs, CLASSES))
job("eigenbasis", title="eigenbasis, 20 pairs", most_nodes=30_000)(partial(lowest_pairs, 20))


@job("Eigenbasis", title="Eigenbasis, transform and back", families=WITH_A_GAP)
def transform(scene):
    basis, X = scene.basis, scene.X
    return Contest(
        lambda: basis.inverse_transform(basis.transform(X)),
        {"NumPy": lambda: basis.vectors @ (basis.vectors.T @ X)},
    )


def damped_moments(scene):
    """The kernel polynomial method's, with two moments from each product."""
    M = -2 * by_hand.normalized(scene.A)
    older = scene.rng().choice([-1.0, 1.0], (scene.n, PROBES))
    newer = M @ older / 2
    moments = [np.vdot(older, older), np.vdot(newer, older)]
    while len(moments) < DEGREE:
        older, newer = newer, M @ newer - older
        moments += [2 * np.vdot(older, older) - moments[0], 2 * np.vdot(newer, older) - moments[1]]
    k, step = np.arange(DEGREE), np.pi / (DEGREE + 1)
    jackson = ((DEGREE + 1 - k) * np.cos(k * step) + np.sin(k * step) / np.tan(step)) / (DEGREE + 1)
    return jackson * moments / moments[0]


def noise(scene):
    """Between two estimates of a share: the blurring, and four standard deviations."""
    return 0.01 + 4 / np.sqrt(scene.n * PROBES)


@job("spectral_density")
def density(scene):
    def kernel_polynomial():
        angles = np.pi * (np.arange(2 * DEGREE) + 0.5) / (2 * DEGREE)
        samples = dct(damped_moments(scene), 3, 2 * DEGREE) / (np.pi * np.sin(angles))
        return 1 + np.cos(angles[::-1]), samples[::-1]

    def histogram():
        heights, edges = np.histogram(eigenvalues(scene), 2 * DEGREE, (-0.1, 2.1), density=True)
        return (edges[1:] + edges[:-1]) / 2, heights

    def shares_below(found):
        points, heights = found[:2]
        shares = cumulative_trapezoid(heights, points, initial=0)
        return np.interp(np.linspace(0, 2, 50), points, shares)

    return Contest(
        lambda: gs.spectral_density(normalized(scene), degree=DEGREE, probes=PROBES),
        {"SciPy loop": kernel_polynomial} | by_hand.if_small(scene.A, {"eigvalsh": histogram}),
        noise(scene),
        lambda ours, theirs: abs(shares_below(ours) - shares_below(theirs)).max(),
    )


@job("count_eigenvalues")
def count(scene):
    low, high = 0.3, 0.9

    def kernel_polynomial():
        start, stop = np.arccos([high - 1, low - 1])
        k = np.arange(1, DEGREE)
        indicator = np.append(stop - start, 2 * (np.sin(k * stop) - np.sin(k * start)) / k) / np.pi
        return scene.n * indicator @ damped_moments(scene)

    def exact():
        return np.diff(np.searchsorted(eigenvalues(scene), [low, high]))[0]

    return Contest(
        lambda: gs.count_eigenvalues(normalized(scene), low, high, degree=DEGREE, probes=PROBES),
        {"SciPy loop": kernel_polynomial} | by_hand.if_small(scene.A, {"eigvalsh": exact}),
        noise(scene),
        lambda ours, theirs: abs(ours.estimate - theirs) / scene.n,
    )


def probed(scene, summary, tol):
    """The mean of summary(z ∘ exp(−L) z) over probes z, once its standard error is within tol."""
    heat = by_hand.normalized_filter(scene.A, lambda lam: np.exp(-lam), 1e-4)
    rng = scene.rng()
    count = total = squares = 0
    while True:
        probes = rng.choice([-1.0, 1.0], (scene.n, 8))
        samples = summary(probes * heat(probes))
        count, total = count + 8, total + samples.sum(axis=-1)
        squares += np.vdot(samples, samples)
        energy = np.vdot(total, total) / count**2
        if (squares / count - energy) / (count - 1) <= tol**2 * energy:
            return total / count


@job("trace")
def trace(scene):
    peers = {"Hutchinson": lambda: probed(scene, partial(np.sum, axis=0), 0.01 / 4)}
    peers |= by_hand.if_small(scene.A, {"eigvalsh": lambda: np.exp(-eigenvalues(scene)).sum()})
    return Contest(lambda: gs.trace(responses.heat(1), normalized(scene)).estimate, peers, 0.02)


@job("diagonal")
def diagonal(scene):
    def exact():
        values, vectors = np.linalg.eigh(by_hand.dense_normalized_laplacian(scene.A))
        return vectors**2 @ np.exp(-values)

    peers = {"probes": lambda: probed(scene, np.asarray, 0.05)}
    peers |= by_hand.if_small(scene.A, {"eigh": exact})
    return Contest(lambda: gs.diagonal(responses.heat(1), normalized(scene)).estimate, peers, 0.1)


@job("logdet", most_nodes=10_000)  # beyond that, splu takes minutes on these graphs
def logdet(scene):
    def shifted():
        L = by_hand.laplacian(scene.A)
        return L + 0.01 * by_hand.identity(L)

    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0.0}
    peers = {"splu": lambda: np.log(splu(shifted().tocsc(), **options).U.diagonal()).sum()}
    dense = {"slogdet": lambda: np.linalg.slogdet(shifted().toarray())[1]}
    peers |= by_hand.if_small(scene.A, dense)
    return Contest(lambda: gs.logdet(gs.laplacian(scene.A), 0.01).estimate, peers)


@job("pagerank")
def pagerank(scene):
    peers = {"power iteration": partial(by_hand.pagerank, scene.A)}
    return Contest(partial(gs.pagerank, scene.A), peers, 1e-4)
