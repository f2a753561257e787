"""The solver layer by itself, on matrices and engines."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial.chebyshev import chebval
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data
from graphspec._backend import Step
from graphspec._solvers.cg import conjugate_gradients
from graphspec._solvers.factors import LateFactor, is_flat
from graphspec._solvers.recurrences import forward

from . import devices
from .oracles import noise, path


@pytest.mark.parametrize("blocks", [2, 3, 5])
def test_the_forward_recurrence_in_a_ring_of_any_length(blocks):
    L = gs.laplacian(data.grid(4))
    (values, vectors), ring = np.linalg.eigh(L.tocsr().toarray()), [*noise(blocks, 16, 16)]
    ring[0][:] = vectors
    L.matrix.engine(16, 7).sweep(forward((0, 8), range(1, 8), ring))
    assert_allclose(ring[7 % blocks], vectors * chebval(values / 4 - 1, np.eye(8)[7]), atol=1e-12)


@pytest.mark.parametrize("engine", ["minimal", "scipy", "blocked"])
@pytest.mark.parametrize(("patience", "solved"), [(20, True), (np.inf, False)])
def test_a_factor_rescues_conjugate_gradients_on_any_host_engine(engine, patience, solved):
    order = np.random.default_rng(0).permutation(500)
    M = (gs.laplacian(path(500)).tocsr() + 1e-6 * sp.eye_array(500))[order][:, order]
    matrix, b = gs.operator(M, device=devices.use(engine)).matrix, noise(500, 2)
    engine = matrix.engine(2)

    def apply(block):
        engine.step(Step(out := np.empty_like(block), block))
        return out

    factor = LateFactor(matrix, engine, patience)
    system = SimpleNamespace(
        engine=engine, reciprocal=0.5, factor=factor, apply=apply, to_scipy=M.copy
    )
    y = conjugate_gradients(system, engine.enter(b, float), lambda r: abs(r).max() / 1e-8, 50)
    assert (y is not None) == (factor.inverse is not None) == solved
    assert not solved or abs(M @ engine.leave(y) - b).max() < 2e-8


def test_flatness_is_a_property_of_the_graph():
    shuffle = np.random.default_rng(0).permutation(22_500)
    assert is_flat(gs.laplacian(data.grid(150)[shuffle][:, shuffle]).matrix)
    assert not is_flat(gs.laplacian(data.power_law(22_500)).matrix)


def test_a_singular_system_has_no_factor():
    L = gs.laplacian(path(5))
    assert not LateFactor(L.matrix, L.matrix.engine(1), 0).arrives(0, L.tocsr)
