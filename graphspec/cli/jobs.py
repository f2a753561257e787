"""The jobs that `graphspec bench` times. Each is set up in the same way for either device."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .. import responses
from .._backend import Array, choose_backend, from_gpu
from .._filters import ChebyshevFilter, apply_filter, prepare_filter, solve
from .._filters.methods import prepare
from .._learning import models
from .._operators import Operator, lambda_max, laplacian, magnetic_laplacian, propagator
from .._planning import Plan
from .._spectrum import eigenbasis, spectral_density
from .._tasks import diagonal, effective_resistance, fit_spline, interpolate, logdet, trace
from ..nn.losses import Labels, Targets
from ..nn.optimizers import Adam
from ..nn.training import train

COLUMNS, DEGREE, PAIRS = 16, 30, 8
STIFF = 1e5  # the time of the diffusion, over the period of the highest frequency
FEATURES, CLASSES, EPOCHS = 64, 4, 5


class Scene:
    """A graph on one device."""

    def __init__(self, A: sp.csr_array, device: Any) -> None:
        self.A = A
        self.n = A.shape[0]
        self.device = device
        self.xp = choose_backend(device).xp

    @functools.cached_property
    def L(self) -> Operator:
        return laplacian(self.A, device=self.device)

    @functools.cached_property
    def top(self) -> float:
        """About λ_max, and the same on every device."""
        return 2 * float((self.A.sum(axis=1) - self.A.diagonal()).max()) or 1.0

    def signal(self, columns: int, dtype: Any = np.float64) -> Array:
        noise = np.random.default_rng(0).standard_normal((self.n, columns))
        return self.xp.asarray(noise.astype(dtype))


class Work(NamedTuple):
    run: Callable[[], Any]  # all that is timed
    answer: Callable[[Any], Array] = from_gpu  # from its result, what the devices must agree on
    tol: float = 1e-5
    plan: Callable[[Any], Plan | None] = lambda result: getattr(result, "plan", None)
    moved: tuple[Array, ...] = ()  # what a user whose data are on the host would have to transfer
    units: int = 1  # of work in one run
    size: Array = None  # what errors are relative to, if that is not the answer


def building(scene: Scene) -> Work:
    def build() -> Operator:
        return laplacian(scene.A, device=scene.device)

    return Work(build, lambda L: from_gpu(L @ scene.signal(1)), 1e-12)


def bounding(scene: Scene) -> Work:
    return Work(lambda: lambda_max(scene.L), np.atleast_1d, 2e-3)


def polynomial(scene: Scene) -> Work:
    x = scene.signal(COLUMNS, np.float32)
    H = ChebyshevFilter(responses.heat(50 / scene.top), scene.L, degree=DEGREE)
    return Work(lambda: H @ x, tol=1e-4, plan=lambda _: H.plan, moved=(x,), size=x)


def stiff(scene: Scene) -> Work:
    x, H = scene.signal(COLUMNS), prepare_filter(responses.heat(STIFF / scene.top), scene.L)
    return Work(lambda: H @ x, plan=lambda _: H.plan, moved=(x,), size=x)


def solving(scene: Scene) -> Work:
    """With its planning and any factor. `solve` keeps no plan, so the same one is made again."""
    b, shift = scene.signal(1), scene.top / STIFF

    def plan(_: Any) -> Plan:
        form, plan = prepare(responses.power(-1, shift), scene.L, 1e-6, columns=1)
        return form.described(plan)

    return Work(lambda: solve(scene.L, b, shift=shift), plan=plan, moved=(b,))


def diagonalising(scene: Scene) -> Work:
    k = min(PAIRS, scene.n)
    size = np.array([scene.top])
    return Work(lambda: eigenbasis(scene.L, k), lambda basis: basis.values, 1e-7, size=size)


def training(scene: Scene) -> Work:
    """Kipf and Welling's network, with a tenth of the nodes labelled."""
    P, x = propagator(scene.A, device=scene.device), scene.signal(FEATURES, np.float32)
    nodes = np.arange(0, scene.n, 10)
    targets = Targets(scene.xp, Labels.of(nodes, nodes // 10 % CLASSES, CLASSES))

    def trainer(design: models.Design) -> Callable[[], Any]:
        net = models.build(design, P, FEATURES, CLASSES, 0, training=True)
        part, needed = net.restricted(nodes, scene.n)
        optimizer, batch = Adam(net.params), [(x[needed], targets)]
        return lambda: train(part, optimizer, lambda: batch, epochs=EPOCHS, rng=0, progress=False)

    def losses(_: Any) -> Array:
        """Without dropout, which each device draws in its own way."""
        return trainer(dataclasses.replace(models.KIPF, dropout=0, input_dropout=0))()["loss"]

    return Work(trainer(models.KIPF), losses, 1e-4, units=EPOCHS)


def banking(scene: Scene) -> Work:
    x, W = scene.signal(4), prepare_filter(responses.mexican_hat(6, scene.top), scene.L)
    return Work(lambda: W.T @ (W @ x), plan=lambda _: W.plan, moved=(x,))


def solving_again(scene: Scene) -> Work:
    b, H = scene.signal(COLUMNS), prepare_filter(responses.power(-1, scene.top / STIFF), scene.L)
    return Work(lambda: H @ b, plan=lambda _: H.plan, moved=(b,))


def magnetic(scene: Scene) -> Work:
    L, x = magnetic_laplacian(sp.triu(scene.A), 0.1, device=scene.device), scene.signal(2)
    return Work(lambda: apply_filter(responses.heat(20 / scene.top), L, x), moved=(x,), size=x)


def filling_in(scene: Scene) -> Work:
    x, known = scene.signal(1), np.arange(scene.n) % 50 == 0
    known[np.unique(connected_components(scene.A != 0)[1], return_index=True)[1]] = True
    return Work(lambda: interpolate(scene.L, x, known), tol=1e-4, moved=(x,))


def fitting(scene: Scene) -> Work:
    x = scene.signal(2)
    y, points = scene.L @ x, np.linspace(0, scene.top / 2)
    return Work(lambda: fit_spline(scene.L, x, y), lambda g: g(points), 1e-2)


def _sum(find: Callable[[Scene], Any], tol: float) -> Callable[[Scene], Work]:
    return lambda scene: Work(lambda: find(scene), lambda found: np.ravel(found.estimate), tol)


def density(scene: Scene) -> Work:
    return Work(lambda: spectral_density(scene.L), lambda found: found[1], 1e-2)


def resistances(scene: Scene) -> Work:
    pairs = np.transpose(scene.A.nonzero())[:4]
    return Work(lambda: effective_resistance(scene.L, pairs))


Jobs = dict[str, Callable[[Scene], Work]]

MAIN: Jobs = {
    "Laplacian": building,
    "lambda_max": bounding,
    "polynomial filter": polynomial,
    "stiff filter": stiff,
    "solve": solving,
    "eigenbasis": diagonalising,
    "training epoch": training,
}
EVERY: Jobs = MAIN | {
    "wavelets and back": banking,
    "prepared solve": solving_again,
    "magnetic filter": magnetic,
    "interpolate": filling_in,
    "fit_spline": fitting,
    "trace": _sum(lambda scene: trace(responses.heat(20 / scene.top), scene.L), 0.02),
    "diagonal": _sum(lambda scene: diagonal(responses.heat(20 / scene.top), scene.L), 0.1),
    "logdet": _sum(lambda scene: logdet(scene.L, scene.top / STIFF), 0.02),
    "spectral_density": density,
    "resistances": resistances,
}
