"""Readings from Lanczos's process, which takes a whole block x as one vector.

Its Ritz vectors stand in for eigenvectors. The error of a response is then found by a Gauss rule,
which needs only so many steps as resolve the examples and the knots.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from ..._backend import Array, Engine, Floats, Step, from_gpu
from ..._errors import ConvergenceError
from .job import FitJob
from .readings import Readings, energy
from .regression import Fit, Regression

FIRST_STEPS = 2  # for each weight
GROWTH = 1.5  # of the steps from one stage to the next
MOST_STEPS = 6000
PASSES_IN_A_STEP = 7
EXHAUSTED = 1e-11  # a new direction that is shorter than this, beside the matrix, is rounding

# A fit has settled if the stage before it gave the same result, to TOL of ‖y‖ or to a SHARE of the
# spline's own misfit, and if the squared error has fallen by no more than a LITTLE share.
TOL, SHARE, LITTLE = 1e-5, 5e-3, 1e-4


def stages(job: FitJob, engine: Engine, unit: float) -> Iterator[Readings]:
    """Ever finer ones, for the engine's matrix over `unit`. They end if the last one is exact.

    y loses its part along each new vector at once, as in modified Gram–Schmidt. That keeps the
    readings right after the vectors have ceased to be orthogonal (Paige, 2010).
    """
    length = math.sqrt(energy(job.x))
    q, rest = (
        engine.enter(engine.xp.asarray(block), float) for block in (job.x / length, job.y.copy())
    )
    last = engine.xp.zeros_like(q)
    alphas, betas, parts = [], [0.0], []

    def dot(u: Array, v: Array) -> float:
        return float(from_gpu(engine.moments(u[None], v))[0])

    steps = FIRST_STEPS * job.regression.n_weights
    while True:
        parts.append(dot(q, rest))
        engine.combine(rest, q, -parts[-1])
        engine.step(Step(last, q, None, 1 / unit, 0.0, -betas[-1]))
        alphas.append(dot(q, last))
        engine.combine(last, q, -alphas[-1])
        betas.append(math.sqrt(dot(last, last)))

        is_exact = betas[-1] <= EXHAUSTED
        if is_exact or len(alphas) == steps:
            values, vectors = _eigenpairs(alphas, betas[1:-1])
            yield Readings(values, length * vectors[0], parts @ vectors, dot(rest, rest))
            steps = math.ceil(GROWTH * steps)
        if is_exact:
            return
        if steps > MOST_STEPS:
            raise ConvergenceError(f"the fit has not settled in {len(alphas):,} steps")
        last *= 1 / betas[-1]
        q, last = last, q


def _eigenpairs(alphas: list[float], betas: list[float]) -> tuple[Floats, Floats]:
    values, vectors = scipy.linalg.eigh_tridiagonal(np.array(alphas), np.array(betas))
    return values, vectors


def has_settled(regression: Regression, new: Fit, old: Fit | None) -> bool:
    """Whether more steps would change nothing that matters."""
    if old is None:
        return False
    g, readings = new.spline, new.readings
    whole, misfit = energy(readings.outputs) + readings.leftover, readings.misfit(g)

    # A narrow feature that the steps have not yet resolved shows first as a fall in the error.
    by_chance = regression.n_weights * regression.noise(readings, misfit)
    little = max(TOL**2 * whole, LITTLE * new.least_error) + by_chance
    if old.least_error - new.least_error > little:
        return False

    before = regression.fit_with(g.scale, old.readings)
    change = energy(readings.inputs * (g(readings.eigenvalues) - before(readings.eigenvalues)))
    return change <= max(TOL**2 * whole, SHARE**2 * misfit)
