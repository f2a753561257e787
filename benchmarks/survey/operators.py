"""Building operators, and multiplying by them."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

import graphspec as gs

from .. import by_hand
from ..contests import Contest, relative_error
from .jobs import job


def building(ours, peer):
    return Contest(ours, {"SciPy": peer}, 1e-9, lambda L, matrix: relative_error(L.tocsr(), matrix))


@job("laplacian")
def combinatorial(scene):
    return building(lambda: gs.laplacian(scene.A), lambda: by_hand.laplacian(scene.A))


@job("laplacian", title="laplacian, normalized")
def normalized(scene):
    A = scene.A
    return building(lambda: gs.laplacian(A, "normalized"), lambda: by_hand.normalized_laplacian(A))


@job("laplacian", title="laplacian, random walk")
def random_walk(scene):
    A = scene.A

    def peer():
        return by_hand.identity(A) - sp.diags_array(1 / A.sum(axis=1)) @ A

    return building(lambda: gs.laplacian(A, "random_walk"), peer)


@job("propagator")
def propagator(scene):
    A = scene.A
    return building(lambda: gs.propagator(A), lambda: by_hand.normalized(A + by_hand.identity(A)))


@job("magnetic_laplacian")
def magnetic(scene):
    A = scene.upper
    return building(lambda: gs.magnetic_laplacian(A), lambda: by_hand.magnetic_laplacian(A))


@job("operator")
def operator(scene):
    S = by_hand.laplacian(scene.A)

    def checked_copy():
        assert abs(S - S.T).max() < 1e-12
        return S.copy()

    return building(lambda: gs.operator(S), checked_copy)


@job("mesh_laplacian")
def mesh(scene):
    vertices, faces = scene.mesh

    def peer():
        corners = vertices[faces]
        u, v = (np.roll(corners, shift, axis=1) - corners for shift in (1, 2))
        doubled_areas = np.linalg.norm(np.cross(u[:, 0], v[:, 0]), axis=1)
        cotangents = np.einsum("fcd,fcd->fc", u, v) / doubled_areas[:, None]
        ends = tuple(np.roll(faces, shift, axis=1).ravel() for shift in (1, 2))
        half = sp.csr_array((cotangents.ravel() / 2, ends), shape=(scene.n, scene.n))
        mass = np.bincount(faces.ravel(), np.repeat(doubled_areas / 6, 3))
        return sp.diags_array(1 / mass) @ by_hand.laplacian(half + half.T)

    return building(lambda: gs.mesh_laplacian(vertices, faces), peer)


@job("Operator", title="L @ x, prepared")
def product(scene):
    L, S = gs.laplacian(scene.A), by_hand.laplacian(scene.A)
    return Contest(lambda: L @ scene.x, {"SciPy": lambda: S @ scene.x}, 1e-12)


@job("Operator", title="L @ X, prepared, 16 columns")
def wide_product(scene):
    L, S = gs.laplacian(scene.A, "normalized"), by_hand.normalized_laplacian(scene.A)
    return Contest(lambda: L @ scene.X, {"SciPy": lambda: S @ scene.X}, 1e-12)


@job("lambda_max")
def lambda_max(scene):
    A = scene.A

    def arpack():
        L = by_hand.normalized_laplacian(A)
        return eigsh(L, 1, v0=scene.x, tol=1e-3, return_eigenvectors=False)[0]

    def dense():
        return np.linalg.eigvalsh(by_hand.dense_normalized_laplacian(A))[-1]

    peers = {"eigsh": arpack} | by_hand.if_small(A, {"eigvalsh": dense})
    return Contest(lambda: gs.lambda_max(gs.laplacian(A, "normalized")), peers, 2e-3)
