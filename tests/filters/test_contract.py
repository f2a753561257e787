"""What every filter must do, whatever its method. A new method joins by one line in `METHODS`."""

import functools
import pickle
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, lsqr

import graphspec as gs
from benchmarks import data
from graphspec import responses, testing
from graphspec._filters import bands as bands_apart
from graphspec._filters import hosted, methods
from graphspec._filters.basis import components, dense, few_pairs
from graphspec._filters.polynomial import method as polynomial
from graphspec._planning import LAST_RESORT, finish
from graphspec._solvers import from_host, solver
from graphspec.testing._products import KINDS
from graphspec.testing._responses import SMOOTH, peak, placed

from .. import devices
from ..campaign.verdicts import is_refusal
from ..conftest import EXAMPLES
from ..oracles import dense_filter, dense_laplacian, distance, noise, norm, path, ring

DTYPES = np.float64, np.float32, np.complex128, np.complex64
HEAT = responses.heat(1)


def smooth_bank(values):
    """A real band, a complex one and a power. Two are lambdas, which pickle could not store."""
    low, width = values[0], np.ptp(values) or 1.0
    return [
        lambda lam: (1 + 2 * (lam - low) / width) ** -3,
        lambda lam: 1j / (1 + 2 * (lam - low) / width),
        responses.power(-1, width - low),
    ]


def sharp_bank(values):
    """With a jump in the widest gap of the spectrum."""
    k = np.diff(values).argmax()
    cutoff = (values[k] + values[k + 1]) / 2
    return [lambda lam: lam < cutoff, lambda lam: np.where(lam < cutoff, 1j, 0.5)]


def on_a_basis(response, L, tol=1e-6):
    return gs.EigenFilter(response, gs.eigenbasis(L, L.shape[0], tol=min(1e-8, tol / 100)))


def only(*chosen):
    """The automatic choice would take these routes only on larger graphs."""

    def prepare(response, L, tol=1e-6):
        with mock.patch.object(methods, "METHODS", chosen):
            return gs.prepare_filter(response, L, tol=tol)

    return prepare


def free(method):
    """The same method, with estimates that no rival can beat."""

    def build(job, budget):
        return finish(method.build(job, np.inf))

    return SimpleNamespace(
        NAME=method.NAME, estimate=lambda job: 0 * method.estimate(job), build=build
    )


def mixed_bank(values):
    """No one method suits all of these."""
    return [sharp_bank(values)[1], *smooth_bank(values)]


def named(method):
    return functools.partial(gs.prepare_filter, method=method)


class Method(NamedTuple):
    prepare: Callable  # from a response or a bank, an operator and perhaps tol=
    bank: Callable = smooth_bank  # from the eigenvalues, responses that suit it


METHODS = {
    "auto": Method(named("auto")),
    "chebyshev": Method(named("chebyshev")),
    "rational": Method(named("rational")),
    "exact": Method(named("exact")),
    "basis": Method(on_a_basis),
    "few pairs": Method(only(few_pairs), sharp_bank),
    "components": Method(only(free(components), dense), sharp_bank),
    "bands": Method(only(free(bands_apart), polynomial, dense), mixed_bank),
}
each_method = pytest.mark.parametrize("method", METHODS)
each_smooth_method = pytest.mark.parametrize(
    "prepare", [pytest.param(m.prepare, id=k) for k, m in METHODS.items() if m.bank is smooth_bank]
)


def small_problem(kind, device, seed):
    """An operator, its eigenvalues, and the function that gives exact answers."""
    if kind == "mesh":
        vertices, faces = data.sphere(0)
        L = gs.mesh_laplacian(vertices + 0.2 * noise(12, 3, seed=seed), faces, device=device)
        values = np.sort(np.linalg.eigvals(L.tocsr().toarray()).real)
        return L, values, lambda g, x: testing.reference(g, L, x)
    rng = np.random.default_rng(seed)
    while True:
        problem = testing.large_problem(rng, min_nodes=12, max_nodes=24, kind=kind, device=device)
        # Harsher masses, on which some methods must refuse, are in `test_harsh_graphs`.
        mass = problem.operator.mass
        if problem.values[-1] > problem.values[0] and (
            mass is None or mass.max() < 1e4 * mass.min()
        ):
            return problem.operator, problem.values, problem.reference


def fresh(H, signals):
    return [H @ x for x in signals]


def pickled(H, signals):
    return fresh(pickle.loads(pickle.dumps(H)), signals)


def between_threads(H, signals):
    with ThreadPoolExecutor(len(signals)) as pool:
        return list(pool.map(H.__matmul__, signals))


@pytest.mark.parametrize("kind", [*KINDS, "mesh"])
@each_method
def test_the_promise_in_every_state_and_precision(request, device, method, kind):
    L, values, reference = small_problem(kind, device, zlib.crc32(request.node.name.encode()))
    (prepare, make_bank), n = METHODS[method], L.shape[0]
    whole_bank = make_bank(values)
    for response in whole_bank[0], whole_bank:
        H, is_bank = prepare(response, L), response is whole_bank
        bank = whole_bank if is_bank else [response]
        matrices = reference(bank, np.eye(n))
        peaks = np.array([peak(g, values) for g in bank])
        assert H.shape == (len(bank) * n, n)
        assert H.dtype == matrices.dtype
        assert H.error_bound <= 1e-6

        signals = [noise(n, 2, dtype=dtype) for dtype in DTYPES]
        # Threads go first, while the filter has yet to make whatever it makes on demand.
        for state in between_threads, fresh, pickled:
            for x, y in zip(signals, state(H, signals)):
                assert y.dtype == result_dtype(x, matrices)
                assert y.shape == (len(bank), n, 2)[not is_bank :]
                errors = np.linalg.norm(y - matrices @ x, axis=(1, 2))
                assert (errors <= tol_for(x, H) * peaks * norm(x)).all()

        for turned, entries in (H.T, matrices), (H.H, matrices.conj()):
            for dtype in DTYPES:
                bands = noise(len(bank), n, dtype=dtype)
                y = turned @ (bands if is_bank else bands[0])
                assert y.dtype == result_dtype(bands, matrices)
                allowed = tol_for(bands, H) * peaks @ np.linalg.norm(bands, axis=1)
                assert distance(y, np.einsum("bij,bi->j", entries, bands)) <= allowed


def spy_on(monkeypatch, owner, name):
    """A list that grows with each call of a method."""
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(name) or method(*given))
    return calls


@pytest.mark.parametrize("kind", [*KINDS, "mesh"])
def test_the_promise_when_cuda_hands_over_to_the_host(request, monkeypatch, kind):
    device = devices.use("cuda", hands_over=True, small_graph=100)
    monkeypatch.setattr(methods, "METHODS", [free(hosted), *methods.METHODS])
    calls = spy_on(monkeypatch, hosted.Hosted, "apply")
    test_the_promise_in_every_state_and_precision(request, device, "auto", kind)
    assert calls


@pytest.mark.parametrize("kind", [*KINDS, "mesh"])
@pytest.mark.parametrize("in_bands", [True, False])
def test_the_promise_with_cuda_and_a_factor_from_the_host(request, monkeypatch, in_bands, kind):
    from graphspec._solvers.factor.as_products import BandedFactor

    for rival in solver.diagonal, solver.banded, solver.superlu:
        monkeypatch.setattr(rival, "estimate", lambda job: LAST_RESORT)
    monkeypatch.setattr(from_host, "_seconds_in_bands", lambda *_: 0 if in_bands else np.inf)
    calls = spy_on(monkeypatch, BandedFactor if in_bands else from_host._Travelling, "solve")
    test_the_promise_in_every_state_and_precision(request, devices.use("cuda"), "rational", kind)
    assert calls


def result_dtype(x, matrices):
    return np.result_type(x.dtype, np.complex64) if np.iscomplexobj(matrices) else x.dtype


def tol_for(x, H):
    """With room for the exact answer's own error."""
    return H.error_bound + 1e-10 if np.finfo(x.dtype).bits == 64 else 1e-4


ALL_KINDS = [*testing._strategies.KINDS, "indefinite"]


# Every method must take these, where they change in the upper part of the spectrum.
GENTLE = ["heat", "tikhonov", "complex", "logarithm", "inverse", "matern"]
MODERATE = [*GENTLE, "lowpass", "highpass", "bandpass", "root"]


def some_of(families, L):
    assert set(families) < set(SMOOTH)
    low, high = map(st.just, L.bounds)
    return st.builds(placed, st.sampled_from(families), st.floats(0.03, 1), low, high)


@each_smooth_method
@given(draws=st.data(), tol=st.sampled_from([1e-6, 1e-2, 1e-8]))
def test_the_promise_on_random_input(device, prepare, draws, tol):
    L = draws.draw(testing.operators(kinds=ALL_KINDS, decades=3, device=device))
    g, x = draws.draw(some_of(GENTLE, L)), draws.draw(testing.signals(L))
    assert_within_promise(prepare(g, L, tol=tol) @ x, g, L, x, tol)


def assert_within_promise(y, g, L, x, tol):
    expected = testing.reference(g, L, x)
    tol = tol if np.finfo(x.dtype).bits == 64 else max(tol, 1e-4)
    size = peak(g, np.linalg.eigvals(L.tocsr().toarray()).real.clip(L.bounds[0])) * norm(x)
    allowed = tol * (norm(expected) if isinstance(g, responses.Power) else size)
    assert distance(y, expected) <= allowed + 1e-9 * size


@settings(max_examples=5 * EXAMPLES)
@given(draws=st.data())
def test_the_default_is_right_or_refuses_on_the_harshest_input(draws):
    L = draws.draw(testing.operators(kinds=ALL_KINDS, max_nodes=14))
    g, x = draws.draw(testing.responses(L)), draws.draw(testing.signals(L))
    try:
        y = gs.apply_filter(g, L, x)
        testing.reference(g, L, x)
    except Exception as error:
        if not is_refusal(error):
            raise
        assume(False)  # a refusal is not counted as an example
    assert_within_promise(y, g, L, x, 1e-6)


@each_smooth_method
@given(draws=st.data())
def test_the_identities(monkeypatch, prepare, draws):
    monkeypatch.setattr(testing._identities._Case, "prepared", lambda _, g, L: prepare(g, L))
    L = draws.draw(testing.operators(kinds=ALL_KINDS, decades=3))
    testing.check_identities(draws.draw(some_of(MODERATE, L)), L)


def test_the_identities_on_every_engine(device):
    A = sp.block_diag([data.power_law(40), path(9), [[0]]])
    testing.check_identities(HEAT, gs.laplacian(A, "random_walk", device=device))
    testing.check_identities(HEAT, gs.magnetic_laplacian(sp.triu(A), device=device))


@each_smooth_method
def test_no_edges(device, prepare):
    L = gs.laplacian(np.zeros((5, 5)), device=device)
    assert_allclose(prepare(lambda lam: 3 + lam, L) @ noise(5), 3 * noise(5))
    assert_allclose(prepare([np.cos, np.sin], L) @ noise(5), [noise(5), np.zeros(5)])


@each_smooth_method
def test_shapes_are_never_guessed(device, prepare):
    L = gs.laplacian(path(3), device=device)
    g = responses.tikhonov(1)
    single, one, two = (prepare(response, L) for response in (g, [g], [g, g]))
    for trailing in (), (1,), (2,), (3, 1), (2, 4), (37,), (0,):
        x = noise(3, *trailing)
        assert_allclose(single @ x, testing.reference(g, L, x), atol=1e-5, strict=True)
        assert (one @ x).shape == (1, *x.shape)
        assert (two @ x).shape == (2, *x.shape)


@each_smooth_method
def test_other_types_become_the_nearest_precision(device, prepare):
    L = gs.laplacian(path(3), device=device)
    real, complex_ = prepare(HEAT, L), prepare(lambda lam: 1j * HEAT(lam), L)
    for given_type, expected in ("f2", "f4"), (">f8", "f8"), ("i1", "f8"), ("?", "f8"):
        x = np.array([1, 0, 0], given_type)
        assert (L @ x).dtype == (real @ x).dtype == expected
        assert (complex_ @ x).dtype == np.result_type(expected, np.complex64)
        assert_allclose(real @ x, [0.5255709, 0.3167376, 0.1576915], atol=2e-6)


@each_smooth_method
def test_layouts_agree_and_signals_are_untouched(device, prepare):
    H, x = prepare(HEAT, gs.laplacian(ring(40), device=device)), noise(40, 6)
    unaligned = np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)
    H @ x  # a solver may change its means on the first call
    expected = H @ x
    strided, reversed_ = np.repeat(x, 2, axis=1)[:, ::2], x[::-1].copy()[::-1]
    for same in x, np.asfortranarray(x), strided, reversed_, unaligned:
        same.flags.writeable = False
        assert_allclose(H @ same, expected, rtol=0, atol=1e-14 * (H.method == "exact"))
        assert_array_equal(same, noise(40, 6))


@each_smooth_method
def test_sparse_signals_and_the_filter_as_a_matrix(device, prepare):
    L = gs.laplacian(path(9), "random_walk", device=device)
    H, expected = prepare(HEAT, L), testing.reference(HEAT, L, np.eye(9))
    y = H @ sp.eye_array(9, 3, dtype=np.float32)
    assert y.dtype == np.float32
    assert_allclose(y.toarray(), expected[:, :3], atol=1e-4)
    assert_allclose(H.tocsr().toarray(), expected, atol=1e-6)
    assert_allclose(pickle.loads(pickle.dumps(H.T)) @ np.eye(9), expected.T, atol=1e-6)


@each_smooth_method
def test_bad_signals(device, prepare):
    H = prepare(HEAT, L := gs.laplacian(path(3), device=device))
    for x, error, message in [
        ([0, np.nan, np.nan], ValueError, r"\[1\] is nan.*interpolate"),
        ([[0, 0], [0, 0], [0, -np.inf]], ValueError, r"\[2, 1\] is -inf"),
        (np.ones((2, 3)), ValueError, "nodes first"),
        (1.0, ValueError, "nodes first"),
        (["a", "b", "c"], TypeError, "numbers"),
        (np.ma.masked_equal([1, 0, 2], 0), ValueError, r"\[1\] is nan.*interpolate"),
    ]:
        with pytest.raises(error, match=message):
            H @ x
        with pytest.raises(error, match=message):
            gs.apply_filter(HEAT, L, x)


@each_smooth_method
def test_scipys_solvers_and_the_inverse(device, prepare):
    L, x = gs.laplacian(ring(6), device=device), noise(6)
    H = prepare(responses.tikhonov(1), gs.laplacian(path(6), "random_walk", device=device))
    assert distance(H.solve(H @ x), x) <= 1e-6 * norm(x)
    H = prepare(responses.tikhonov(1), L)
    assert_allclose(cg(H.aslinearoperator(), H @ x, rtol=1e-10)[0], x, atol=1e-8)
    W = prepare([responses.tikhonov(1), lambda lam: 1j * lam / (1 + lam)], L)
    solved = lsqr(W.aslinearoperator(), (W @ x).ravel(), atol=1e-12, btol=1e-12)[0]
    assert_allclose(solved, x, atol=1e-8)
    assert distance(W.solve(W @ x), x) <= 1e-6 * norm(x)
    assert distance(W.solve(W @ x, tol=1e-9), x) <= 1e-9 * norm(x)
    with pytest.raises(ValueError, match=r"tol=1e-17"):
        W.solve(W @ x, tol=1e-17)
    assert W.frame_bounds == pytest.approx((0.5, 1), abs=1e-3)


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
@each_smooth_method
def test_extreme_scales_change_nothing(device, prepare, kind):
    x = noise(12)
    expected = testing.reference(responses.tikhonov(5), gs.laplacian(path(12), kind), x)
    for weight, gain, size in [
        (1e-200, 1, 1e-150),
        (1e200, 1, 1e150),
        (1e-250, 1e-250, 1e100),
        (1, 1e250, 1e-300),
        (1, 1, 1e307),
    ]:
        L, unit = gs.laplacian(path(12, weight), kind, device=device), 1.0
        if kind == "combinatorial":
            unit = weight
        H = prepare(lambda lam, gain=gain, unit=unit: gain / (1 + 5 * (lam / unit)), L)
        assert distance(H @ (size * x) / size / gain, expected) <= 1e-6 * norm(x)


@each_smooth_method
def test_float32_near_its_limits(device, prepare):
    signs = np.sign(noise(20))
    expected = dense_filter(responses.tikhonov(4), dense_laplacian(ring(20)), signs)
    for weight, size in (1e-50, 1), (1e50, 1), (1, 1e38), (1, 1e-37):
        H = prepare(responses.tikhonov(4 / weight), gs.laplacian(ring(20, weight), device=device))
        y = H @ (size * signs).astype(np.float32)
        assert distance(y.astype(float) / size, expected) <= 1e-4 * norm(signs)


@each_smooth_method
def test_a_result_that_overflows_raises(device, prepare):
    L = gs.laplacian(path(3, 1e10), device=device)
    for linear_map in L, prepare(responses.power(1), L):
        for dtype, size in (np.float32, 1e30), (np.float64, 1e300):
            with pytest.raises(ValueError, match="overflow"):
                linear_map @ np.array([size, 0, 0], dtype)
