"""Responses, filters and linear systems."""

from functools import partial

import numpy as np
from scipy.interpolate import BSpline
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import ndtr

import graphspec as gs
from graphspec import responses

from .. import by_hand
from ..contests import Contest, relative_error
from .jobs import WITH_A_GAP, job

WEIGHTS = np.array([1, 0.9, 0.4, 0.6, 0.2, -0.1, 0.1, 0])
KNOTS = np.linspace(-1.2, 3.2, len(WEIGHTS) + 4).clip(0, 2)
ROUGH = 1e-3  # the tol of both sides, for a response with only a few derivatives


def meyer_bank(lam):
    u = np.clip(np.outer([4, 2, 1], lam) - 1, 0, 1)
    angles = np.pi / 2 * u**4 * (35 + u * (-84 + u * (70 - 20 * u)))
    bands = np.ones((4, len(lam)))
    bands[1:] = np.sin(angles)
    bands[:-1] *= np.cos(angles)
    return bands


def mexican_hat_bank(lam):
    scaled = np.outer(np.geomspace(20, 0.5, 3), lam)
    return np.vstack([1.2 * np.exp(-1 - (25 * lam) ** 4), scaled * np.exp(-scaled)])


def hann_windows(lam, centres, reach):
    return np.cos(np.pi / 2 * np.minimum(abs(lam - centres[:, None]) / reach, 1)) ** 2


# For the interval [0, 2]: the response or bank, its formula in plain NumPy, and the tol.
RESPONSES = {
    "heat": (responses.heat(10), lambda lam: np.exp(-10 * lam), 1e-6),
    "tikhonov": (responses.tikhonov(5), lambda lam: 1 / (1 + 5 * lam), 1e-6),
    "wave": (responses.wave(20), lambda lam: np.cos(20 * np.sqrt(lam)), 1e-6),
    "pagerank": (responses.pagerank(0.15), lambda lam: 0.15 / (0.15 + 0.85 * lam), 1e-6),
    "power": (responses.power(-0.5, 0.2), lambda lam: (lam + 0.2) ** -0.5, 1e-6),
    "lowpass": (responses.lowpass(0.8, 0.8), lambda lam: ndtr(7.5 * (0.8 - lam)), 1e-6),
    "highpass": (responses.highpass(1, 0.8), lambda lam: ndtr(7.5 * (lam - 1)), 1e-6),
    "bandpass": (
        responses.bandpass(0.5, 1.3, 0.8),
        lambda lam: ndtr(7.5 * (1.3 - lam)) - ndtr(7.5 * (0.5 - lam)),
        1e-6,
    ),
    "spline": (responses.spline(WEIGHTS, (0, 2)), BSpline(KNOTS, WEIGHTS, 3), ROUGH),
    "meyer": (responses.meyer(4, 2), meyer_bank, ROUGH),
    "mexican_hat": (responses.mexican_hat(4, 2), mexican_hat_bank, ROUGH),
    "itersine": (
        responses.itersine(3, 2),
        lambda lam: np.sin(np.pi / 2 * hann_windows(lam, np.arange(3), 1)),
        ROUGH,
    ),
    "half_cosine": (
        responses.half_cosine(4, 2),
        lambda lam: hann_windows(lam, np.arange(4) - 0.5, 1.5),
        ROUGH,
    ),
}


def evaluating(response, formula, scene):
    lam = scene.rng().uniform(0, 2, scene.n)

    def ours():
        return response(lam) if callable(response) else [g(lam) for g in response]

    return Contest(ours, {"NumPy": lambda: formula(lam)}, 1e-12)


def filtering(response, formula, tol, scene):
    A, x = scene.A, scene.x

    def dense():
        values, vectors = np.linalg.eigh(by_hand.dense_normalized_laplacian(A))
        return (formula(values.clip(0, 2)) * (x @ vectors)) @ vectors.T

    def sparse():
        return by_hand.normalized_filter(A, formula, tol)(x)

    return Contest(
        lambda: gs.apply_filter(response, gs.laplacian(A, "normalized"), x, tol=tol),
        {"SciPy loop": sparse} | by_hand.if_small(A, {"eigh": dense}),
        4 * tol,
        lambda ours, theirs: np.linalg.norm(ours - theirs) / np.linalg.norm(x),
    )


CLASSES = {"heat": "Response", "power": "Power", "spline": "Spline"}
for name, (response, formula, tol) in RESPONSES.items():
    timed = f"responses.{name}", f"responses.{CLASSES.get(name, name)}"
    job(*timed)(partial(evaluating, response, formula))
    job("apply_filter", title=f"apply_filter, {name}")(partial(filtering, response, formula, tol))


@job("prepare_filter", "Filter", title="prepare_filter, prepared, 16 columns")
def prepared(scene):
    response, formula, _ = RESPONSES["heat"]
    H = gs.prepare_filter(response, gs.laplacian(scene.A, "normalized"))
    theirs = by_hand.normalized_filter(scene.A, formula)
    return Contest(lambda: H @ scene.X, {"SciPy loop": lambda: theirs(scene.X)}, 1e-4)


@job("ChebyshevFilter")
def chebyshev(scene):
    A, x = scene.A, scene.x
    return Contest(
        lambda: gs.ChebyshevFilter(responses.heat(1), gs.laplacian(A)) @ x,
        {"SciPy loop": lambda: by_hand.heat(by_hand.laplacian(A), 1, x)},
        1e-4,
    )


@job("Filter", title="Filter.solve, prepared")
def inverse_of_a_bank(scene):
    bank = [responses.heat(2), responses.highpass(1, 2)]
    W = gs.prepare_filter(bank, gs.laplacian(scene.A, "normalized"))
    bands = W @ scene.x

    def peer():
        each = [by_hand.normalized_filter(scene.A, g) for g in bank]
        squares = by_hand.normalized_filter(scene.A, lambda lam: sum(g(lam) ** 2 for g in bank))
        right = sum(H(band) for H, band in zip(each, bands))
        return cg(LinearOperator(scene.A.shape, squares, dtype=float), right, rtol=1e-6)[0]

    return Contest(lambda: W.solve(bands), {"cg": peer}, 1e-4)


def solvers_for(scene, system):
    """`system` takes a function that solves, and gives the answer."""
    return {name: partial(system, solve) for name, solve in by_hand.solvers(scene.A).items()}


@job("RationalFilter")
def rational(scene):
    A, x = scene.A, scene.x
    return Contest(
        lambda: gs.RationalFilter(responses.tikhonov(10), gs.laplacian(A)) @ x,
        solvers_for(scene, lambda solve: solve(by_hand.identity(A) + 10 * by_hand.laplacian(A), x)),
        1e-4,
    )


@job("solve", title="solve, shifted")
def shifted_solve(scene):
    A, b = scene.A, scene.x
    return Contest(
        lambda: gs.solve(gs.laplacian(A), b, shift=1),
        solvers_for(scene, lambda solve: solve(by_hand.laplacian(A) + by_hand.identity(A), b)),
    )


@job("solve", title="solve, singular")
def singular_solve(scene):
    A, b = scene.A, scene.x

    def system(solve):
        y = solve(by_hand.grounded_laplacian(A), b - b.mean())
        return y - y.mean()

    return Contest(lambda: gs.solve(gs.laplacian(A), b), solvers_for(scene, system), 1e-4)


@job("effective_resistance")
def resistance(scene):
    A, pairs = scene.A, scene.rng().choice(scene.n, (3, 2), replace=False)

    def system(solve):
        currents = np.zeros((scene.n, len(pairs)))
        currents[pairs.T, np.arange(len(pairs))] = [[1], [-1]]
        return (currents * solve(by_hand.grounded_laplacian(A), currents)).sum(axis=0)

    def ours():
        return gs.effective_resistance(gs.laplacian(A), pairs)

    return Contest(ours, solvers_for(scene, system))


@job("interpolate")
def interpolate(scene):
    A, x, known = scene.A, scene.x, scene.known

    def system(solve):
        rows, y = by_hand.laplacian(A)[~known], np.where(known, x, 0)
        y[~known] = solve(rows[:, ~known], -(rows @ y))
        return y

    def ours():
        return gs.interpolate(gs.laplacian(A), x, known)

    return Contest(ours, solvers_for(scene, system), 1e-4)


@job("EigenFilter", title="EigenFilter, on a prepared basis", families=WITH_A_GAP)
def eigen_filter(scene):
    basis, X = scene.basis, scene.X
    values, V = basis.values, basis.vectors
    return Contest(
        lambda: gs.EigenFilter(responses.heat(3), basis) @ X,
        {"NumPy": lambda: V @ (np.exp(-3 * values)[:, None] * (V.T @ X))},
    )


@job("fit_spline")
def fit_spline(scene):
    A, x = scene.A, scene.x
    y = by_hand.normalized_filter(A, BSpline(KNOTS, WEIGHTS, 3))(x)
    functions = BSpline(KNOTS, np.eye(len(WEIGHTS)), 3)

    def sparse():
        bands = by_hand.normalized_filter(A, lambda lam: functions(lam).T)(x)
        return np.linalg.lstsq(bands @ bands.T, bands @ y)[0]

    def dense():
        values, vectors = np.linalg.eigh(by_hand.dense_normalized_laplacian(A))
        return np.linalg.lstsq(functions(values) * (x @ vectors)[:, None], y @ vectors)[0]

    def error(ours, weights):
        """In the filtered signal, since weights beyond the spectrum are not determined."""
        fitted = ours, BSpline(KNOTS, weights, 3)
        return relative_error(*(by_hand.normalized_filter(A, g, ROUGH)(x) for g in fitted))

    return Contest(
        lambda: gs.fit_spline(
            gs.laplacian(A, "normalized"), x, y, len(WEIGHTS), domain=(0, 2), scale=None
        ),
        {"SciPy loop": sparse} | by_hand.if_small(A, {"eigh": dense}),
        5 * ROUGH,
        error,
    )
