"""Responses that peak where there is no eigenvalue, and diagonals beside stray nodes."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.interpolate import RegularGridInterpolator, interp1d

import graphspec as gs
from benchmarks import data
from graphspec import responses as R
from graphspec._filters import methods
from graphspec._filters.basis import few_pairs
from graphspec._filters.derivatives.slopes import Slopes
from graphspec._filters.tails import pole_near_zero
from graphspec._tasks.sums import estimates, impulses

SIDE = 60


class Product:
    """The Cartesian square of a graph, whose eigenpairs come from those of its factor."""

    def __init__(self, factor):
        self.A = sp.kronsum(factor, factor)
        self.L = gs.laplacian(self.A)
        values, self.U = np.linalg.eigh(np.diag(factor.sum(axis=1)) - factor.toarray())
        values[0] = 0
        self.values = values[:, None] + values

    def response(self, g):
        with np.errstate(all="ignore"):
            return g(self.values)

    def apply(self, g, x):
        spectrum = self.U.T @ x.reshape(SIDE, SIDE) @ self.U
        return (self.U @ (self.response(g) * spectrum) @ self.U.T).ravel()

    def diagonal(self, g):
        return (self.U**2 @ self.response(g) @ self.U.T**2).ravel()


@pytest.fixture(scope="module", params=["expander", "grid"])
def graph(request):
    if request.param == "grid":
        return Product(sp.csr_array(gs.graphs.path(SIDE)))
    return Product(sp.csr_array(data.power_law(SIDE) + gs.graphs.ring(SIDE)))


POLES = {
    "threshold": lambda lam: np.where(lam > 1e-10, 1 / lam, 0),
    "root": lambda lam: np.where(lam > 0, lam**-0.5, 0),
    "overflowing": lambda lam: np.where(lam > 0, lam**-2.0, 0),
    "steep": lambda lam: np.where(lam > 1e-10, lam**-7.0, 0),
    "screened": lambda lam: np.where(lam > 1e-10, np.exp(-40 * lam) / lam, 0),
    "squared": lambda lam: (lam + 1e-4) ** -2,
    "scaled": lambda lam: 2 * R.power(-1)(lam),
    "damped": lambda lam: R.heat(0.5)(lam) * R.power(-1)(lam),
    "regularised": lambda lam: lam / (lam**2 + 1e-20),
    "shifted": lambda lam: 1 / (lam + 1e-8),
}


@pytest.mark.parametrize("name", POLES)
@pytest.mark.parametrize("columns", [1, 600])
def test_a_pole_at_the_null_space_costs_no_accuracy(graph, name, columns):
    g, x = POLES[name], np.random.default_rng(0).standard_normal(SIDE**2)
    x -= x.mean()
    signals = np.zeros((len(x), columns))  # so many make eigenvectors the cheapest method
    signals[:, 0] = x
    error = np.linalg.norm(gs.apply_filter(g, graph.L, signals)[:, 0] - graph.apply(g, x))
    assert error < 1e-6 * graph.response(g).ravel()[1:].max() * np.linalg.norm(x)


@pytest.mark.parametrize("name", ["threshold", "overflowing"])
def test_a_fine_tolerance_beside_a_pole(graph, name):
    g, x = POLES[name], np.random.default_rng(0).standard_normal(SIDE**2)
    error = np.linalg.norm(gs.apply_filter(g, graph.L, x, tol=1e-10) - graph.apply(g, x))
    assert error < 1e-10 * graph.response(g).max() * np.linalg.norm(x)


def test_a_pole_is_placed_so_that_the_search_for_the_gap_can_be_shifted():
    assert pole_near_zero(POLES["threshold"], 10) == 0
    assert 1e-9 <= pole_near_zero(POLES["shifted"], 10) <= 1e-8
    assert pole_near_zero(lambda lam: 1 / (1 + 1e6 * lam), 10) is None
    assert pole_near_zero(lambda lam: 5 * np.exp(-1e6 * lam), 10) is None


@pytest.mark.parametrize("name", ["threshold", "root", "damped"])
def test_traces_beside_a_pole(graph, name):
    expected = graph.response(POLES[name]).sum()
    assert gs.trace(POLES[name], graph.L).estimate == pytest.approx(expected, rel=0.01)


def test_a_trace_that_is_lost_in_the_filters_error_says_so():
    graph = Product(sp.csr_array(data.power_law(SIDE) + gs.graphs.ring(SIDE)))
    t = 25 / graph.values[0, 1]

    def wavelet(lam):
        return t * lam * np.exp(-t * lam)

    estimate, error = gs.trace(wavelet, graph.L)
    assert abs(estimate - graph.response(wavelet).sum()) <= 4 * error


def test_a_resolvent_between_eigenvalues_keeps_its_tail():
    graph = Product(sp.csr_array(gs.graphs.path(SIDE)))
    x = np.random.default_rng(0).standard_normal(SIDE**2)

    def green(lam):
        return 1 / (lam - 0.5 + 1e-11j)

    expected = graph.apply(green, x)
    error = np.linalg.norm(gs.apply_filter(green, graph.L, x) - expected)
    assert error < 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("stray", [sp.csr_array((1, 1)), gs.graphs.ring(3)])
def test_fragments_do_not_change_the_accuracy_of_a_diagonal(stray):
    graph, g = Product(sp.csr_array(gs.graphs.path(SIDE))), R.heat(100)
    A = sp.block_diag([stray] * 20 + [graph.A] + [stray] * 20)
    found, own = gs.diagonal(g, gs.laplacian(A)).estimate, slice(20 * stray.shape[0], None)
    expected = graph.diagonal(g)
    assert np.linalg.norm(found[own][: SIDE**2] - expected) < 0.05 * np.linalg.norm(expected)
    np.testing.assert_allclose(found[: own.start], 1 / stray.shape[0])


@pytest.mark.parametrize("g", [R.tikhonov(0.1), R.tikhonov(2), R.power(-1, 1.0)], ids=repr)
@pytest.mark.parametrize("side", [40, 50, SIDE])
def test_variances_on_a_small_graph_are_not_left_to_probes(g, side):
    graph = Product(sp.csr_array(gs.graphs.path(side)))
    np.testing.assert_allclose(gs.diagonal(g, graph.L).estimate, graph.diagonal(g), rtol=1e-6)


def test_variances_keep_their_digits_in_a_bank():
    graph = Product(sp.csr_array(gs.graphs.path(150)))
    bank = [R.heat(1), R.tikhonov(1), R.lowpass(7, 4), R.power(-1, 0.5)]
    found = gs.diagonal(bank, graph.L)
    assert found.method == "probing"  # which is enough for the other bands
    for g, estimate, tol in zip(bank, found.estimate, [0.05, 1e-10, 0.05, 1e-10]):
        expected = graph.diagonal(g)
        assert np.linalg.norm(estimate - expected) < tol * np.linalg.norm(expected)


def test_variances_keep_their_digits_beside_a_far_larger_peak(monkeypatch):
    monkeypatch.setattr(estimates, "METHODS", [impulses])
    upper = np.triu(np.random.default_rng(0).random((1500, 1500)) < 0.01, 1)
    A, g = 1.0 * (upper + upper.T), R.tikhonov(5e6)
    values, U = np.linalg.eigh(np.diag(A.sum(axis=1)) - A)
    values[0] = 0
    np.testing.assert_allclose(gs.diagonal(g, gs.laplacian(A)).estimate, U**2 @ g(values), 1e-6)


def preferential(n, edges):
    nx = pytest.importorskip("networkx")
    return nx.to_scipy_sparse_array(nx.barabasi_albert_graph(n, edges, seed=1), dtype=float)


def test_the_error_of_impulses_counts_a_peak_at_the_lowest_eigenvalue():
    L, g = gs.magnetic_laplacian(sp.triu(preferential(600, 2)), q=0.25), R.heat(20)
    values, U = np.linalg.eigh(L.tocsr().toarray())
    found = gs.diagonal(g, L, tol=1e-3)
    assert found.method == "impulses"
    assert (abs(found.estimate - abs(U) ** 2 @ g(values)) <= found.standard_error).all()


def test_a_band_that_is_nothing_off_the_null_space_still_has_a_root():
    L = gs.laplacian(preferential(8000, 3), "normalized")
    assert gs.diagonal([R.heat(t) for t in (0.1, 1, 10, 100)], L).method == "probing"


@pytest.mark.parametrize("shift", [1e-8, 1e-12])
def test_a_stated_bound_of_zero_costs_no_accuracy(shift):
    A = gs.graphs.knn(np.random.default_rng(0).random((1200, 2)))
    M = gs.laplacian(A).tocsr()[5:, 5:]
    L, x = gs.operator(M, bounds=(0, None)), np.random.default_rng(1).standard_normal(1195)
    inverse = np.linalg.inv(M.toarray() + shift * np.eye(1195))

    def g(lam):
        return 1 / (lam + shift)

    error = np.linalg.norm(gs.prepare_filter(g, L) @ x - inverse @ x)
    assert error < 1e-6 * np.linalg.norm(inverse, 2) * np.linalg.norm(x)
    assert gs.trace(g, L).estimate == pytest.approx(inverse.trace(), rel=0.01)
    error = np.linalg.norm(gs.diagonal(g, L).estimate - inverse.diagonal())
    assert error < 0.05 * np.linalg.norm(inverse.diagonal())


def test_the_error_of_variances_ignores_a_pole_under_the_spectrum():
    flux = sp.csr_array((np.ones(150), (np.arange(150), np.roll(np.arange(150), 1))))
    L = gs.magnetic_laplacian(flux, q=0.101)
    found = gs.diagonal(R.power(-1, 1e-9), L)
    expected = np.linalg.inv(L.tocsr().toarray() + 1e-9 * np.eye(150)).diagonal().real
    np.testing.assert_allclose(found.estimate, expected, rtol=0.05)
    assert (found.standard_error < 0.05 * expected).all()


def test_few_eigenpairs_give_a_diagonal_directly(monkeypatch):
    monkeypatch.delattr(impulses, "_filtered")
    grid = Product(sp.csr_array(gs.graphs.path(SIDE)))
    bank = [lambda lam: 2.0 + (lam < 0.05), lambda lam: 1j * (lam < 0.1)]
    found = gs.diagonal(bank, grid.L, tol=1e-4)
    assert found.method == "impulses"
    assert abs(found.estimate - [*map(grid.diagonal, bank)]).max() < 1e-7

    n, q = 3000, 0.1001
    ring = gs.magnetic_laplacian(sp.eye_array(n, k=1) + sp.eye_array(n, k=1 - n), q=q)
    values = 1 - np.cos(2 * np.pi * (np.arange(n) / n + q))
    found = gs.diagonal(lambda lam: 2.0 + (lam < 0.001), ring, tol=1e-4)
    assert found.method == "impulses"
    assert abs(found.estimate - 2 - np.mean(values < 0.001)).max() < 1e-7


def between(low, high, g):
    return lambda lam: np.where((lam > low) & (lam < high), g(lam), 0)


CUT_POLES = {
    "cube": between(3e-5, 0.03, lambda lam: lam**-3.0),
    "nothing in the first range": between(3e-5, 0.006, lambda lam: lam**-4.0),
    "tiny threshold": between(1e-10, 0.03, lambda lam: 1 / lam),
    "damped": between(3e-6, np.inf, lambda lam: np.exp(-3000 * lam) / lam),
    "smoothly regularised": lambda lam: np.exp(-3000 * lam) * lam / (lam**2 + 1e-12),
}


@pytest.mark.parametrize("name", CUT_POLES)
@pytest.mark.parametrize("allowed", [[few_pairs], methods.METHODS], ids=["few pairs", "auto"])
def test_a_truncated_pole_costs_no_accuracy(name, allowed, monkeypatch):
    monkeypatch.setattr(methods, "METHODS", allowed)
    graph, g = Product(sp.csr_array(gs.graphs.path(SIDE))), CUT_POLES[name]
    x = np.outer(np.linspace(-1, 1, SIDE), np.linspace(0, 1, SIDE)).ravel()
    H = gs.prepare_filter(g, graph.L)
    error = np.linalg.norm(H @ x - graph.apply(g, x))
    assert error < 1e-6 * graph.response(g).max() * np.linalg.norm(x)


@pytest.mark.parametrize("rate", [10, 30])
def test_a_tail_is_followed_only_as_far_as_the_next_eigenvalues(rate, monkeypatch):
    monkeypatch.setattr(methods, "METHODS", [few_pairs])
    upper = np.triu(np.random.default_rng(0).random((SIDE, SIDE)) < 0.15, 1)
    graph = Product(sp.csr_array(1.0 * (upper + upper.T)))
    g = between(1e-10, np.inf, lambda lam: np.exp(-rate * lam) / lam)
    x = np.random.default_rng(1).standard_normal(SIDE**2)
    error = np.linalg.norm(gs.prepare_filter(g, graph.L) @ x - graph.apply(g, x))
    assert error < 1e-6 * graph.response(g).max() * np.linalg.norm(x)


@pytest.mark.parametrize("centre", [0.2, 0.7])
@pytest.mark.parametrize("width", [3e-8, 6e-8])
def test_a_tail_is_kept_when_it_fades_near_the_end_of_the_spectrum(centre, width):
    star = sp.csr_array(np.pad(np.ones((1, SIDE - 1)), [(0, SIDE - 1), (1, 0)]))
    graph = Product(star + star.T)
    x, top = np.cos(np.arange(SIDE**2)), graph.values.max()

    def green(lam):
        return 1 / (lam / top - centre + 1j * width)

    expected = graph.apply(green, x)
    error = np.linalg.norm(gs.prepare_filter(green, graph.L) @ x - expected)
    assert error < 1e-6 * np.linalg.norm(expected)


def test_a_response_may_raise_beyond_the_spectrum(graph):
    x, top = np.cos(np.arange(SIDE**2)), graph.values.max()
    edge = np.unique(graph.values.round(9))[-6:-4].mean()
    table = interp1d([0, 1.05 * top], [1, 0])
    array_table = RegularGridInterpolator([[0, 1.05 * top]], [1, 0])
    for L, g in [
        (graph.L, lambda lam: math.sqrt(lam / top) * (lam > edge)),
        (graph.L, table),
        (gs.operator(graph.L.tocsr()), lambda lam: math.sqrt(1.1 - lam / top)),
    ]:
        expected = graph.apply(np.vectorize(g), x)
        assert np.linalg.norm(gs.apply_filter(g, L, x) - expected) < 2e-6 * np.linalg.norm(x)
    for g in [
        array_table,
        lambda lam: array_table(lam.reshape(-1, 1)),
        lambda lam: [float(table(each)) for each in lam],
        lambda lam: [1][int(lam / top / 1.05)] * (1 - lam / top / 1.05),
        lambda lam: np.ones(1)[np.int64(lam / top / 1.05)] * (1 - lam / top / 1.05),
    ]:
        error = gs.apply_filter(g, graph.L, x) - graph.apply(table, x)
        assert np.linalg.norm(error) < 2e-6 * np.linalg.norm(x)


@pytest.mark.parametrize("end", [1.01, 1.0005])
def test_a_sharp_table_may_end_just_beyond_the_spectrum_of_a_large_graph(end):
    factor = sp.csr_array(gs.graphs.knn(np.random.default_rng(0).random((110, 2))))
    values, U = np.linalg.eigh(np.diag(factor.sum(axis=1)) - factor.toarray())
    L, values = gs.laplacian(sp.kronsum(factor, factor)), values[:, None] + values
    edge = np.unique(values.round(9))[4:6].mean()
    table = interp1d([0, edge, end * values.max()], [1, 0, 0], kind="previous")
    x = np.random.default_rng(1).standard_normal(values.shape)
    expected = U @ ((values < edge) * (U.T @ x @ U)) @ U.T
    error = gs.apply_filter(table, L, x.ravel()) - expected.ravel()
    assert np.linalg.norm(error) < 1e-6 * np.linalg.norm(x)


@pytest.mark.parametrize("n", [30, 3000])
def test_a_response_must_not_raise_within_the_spectrum(n):
    L, x = gs.laplacian(gs.graphs.path(n)), np.ones(n)
    with pytest.raises(ValueError, match=r"raised ValueError at λ = [34]"):
        gs.apply_filter(lambda lam: math.sqrt(3.9 - lam), L, x)
    with pytest.raises(ValueError, match="above the interpolation range"):
        gs.diagonal(interp1d([0, 3], [1, 0]), L)
    with pytest.raises(ValueError, match="raised OverflowError"):
        gs.apply_filter(lambda lam: 1 / (1 + math.exp(500 * (lam - 1))), L, x)
    with pytest.raises(TypeError, match="unsupported operand"):
        gs.apply_filter(lambda lam: math.exp(lam) + None, L, x)
    with pytest.raises(ValueError, match="could not convert"):
        gs.apply_filter(lambda lam: lam * float("one"), L, x)


def test_samples_may_all_lie_beyond_a_responses_domain():
    lam = np.array([0.1, 0.2])
    slopes = Slopes(lambda lam: math.sqrt(0.5 - lam), lam, 0.2).slopes
    assert slopes == pytest.approx(-0.5 / np.sqrt(0.5 - lam), rel=1e-5)


def test_a_response_for_arrays_is_not_blamed_for_refusing_a_number():
    L = gs.laplacian(gs.graphs.path(30))
    with pytest.raises(ValueError, match="the response is inf at λ = 0"):
        gs.prepare_filter(lambda lam: 1 / np.vander(lam, 2)[:, 0], L)


def test_a_table_that_raises_must_still_depend_on_one_eigenvalue():
    L, table = gs.laplacian(gs.graphs.path(300)), interp1d([0, 2], [1, 0])
    with pytest.raises(ValueError, match="not a function of one eigenvalue"):
        gs.prepare_filter(lambda lam: table(lam - lam.min()), L)


def test_a_response_for_one_number_must_give_one_value():
    L = gs.laplacian(gs.graphs.path(5))
    with pytest.raises(ValueError, match="a bank is a list of responses"):
        gs.prepare_filter(lambda lam: [math.exp(-lam), math.cos(lam)], L)


@pytest.mark.parametrize("terms", [2, 3, 4, 7])
def test_a_response_may_have_as_many_terms_as_it_is_given_points(terms):
    L, poles = gs.laplacian(gs.graphs.path(120)), np.linspace(1, 5, terms)
    (values, vectors), x = np.linalg.eigh(L.tocsr().toarray()), np.cos(np.arange(120))
    multipliers = values * (1 / (values[:, None] + poles)).sum(axis=1)
    for k in terms, 16 * terms - 15, 16 * terms, 120:
        H = gs.EigenFilter(lambda lam: lam * np.sum(1 / (lam + poles)), gs.eigenbasis(L, k))
        expected = vectors[:, :k] @ (multipliers[:k] * (x @ vectors[:, :k]))
        assert H @ x == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("k", [1, 2, 10])
def test_a_response_must_not_index_the_eigenvalues(k):
    L = gs.laplacian(gs.graphs.path(30))
    for prepare, given in (gs.prepare_filter, L), (gs.EigenFilter, gs.eigenbasis(L, 20)):
        with pytest.raises(ValueError, match="must not use their order"):
            prepare(lambda lam: np.exp(-lam / lam[k]), given)


@pytest.mark.parametrize(
    "band", [lambda lam: max(0, 1 - 4 * abs(lam - 1)), lambda lam: min(1, max(0, 2 * (lam - 1)))]
)
def test_a_vectorized_response_is_not_cut_down_to_integers(band):
    L, x = gs.laplacian(gs.graphs.path(500)), np.cos(np.arange(500))
    values, vectors = np.linalg.eigh(L.tocsr().toarray())
    multipliers = np.array([*map(band, values)], float)
    expected = vectors @ (multipliers * (x @ vectors))
    error = gs.apply_filter(np.vectorize(band), L, x) - expected
    assert np.linalg.norm(error) < 1e-6 * np.linalg.norm(x)
    assert gs.testing.reference(np.vectorize(band), L, x) == pytest.approx(expected, abs=1e-9)
    assert gs.trace(np.vectorize(band), L).estimate == pytest.approx(multipliers.sum(), rel=0.03)
    with pytest.raises(ValueError, match="otypes"):
        gs.apply_filter(lambda lam: np.exp(-lam) + np.vectorize(band)(lam), L, x)


def test_a_vectorized_response_keeps_its_knots():
    L, x = gs.laplacian(gs.graphs.path(500)), np.eye(500)[0]
    values, vectors = np.linalg.eigh(L.tocsr().toarray())
    g = np.vectorize(lambda lam: math.exp(-lam) + math.exp(-(((lam - values[123]) / 1e-6) ** 2)))
    g.knots = [values[123]]
    assert gs.apply_filter(g, L, x) == pytest.approx(vectors @ (g(values) * vectors[0]), abs=1e-6)


def test_a_spike_is_found_in_a_response_that_raises_beyond_the_spectrum():
    n, k = 3000, 77
    mode = np.cos(np.pi * k * (np.arange(n) + 0.5) / n)
    L, value = gs.laplacian(gs.graphs.path(n)), 4 * np.sin(np.pi * k / 2 / n) ** 2
    M, table = gs.operator(L.tocsr(), bounds=(0, 8)), interp1d([0, 4.5], [1, 1])
    y = gs.apply_filter(lambda lam: table(lam) * (abs(lam - value) < 1e-9), M, mode + 1)
    assert y == pytest.approx(mode, abs=1e-5)


@pytest.mark.parametrize("otypes", [None, [float]])
@pytest.mark.parametrize("outside", [0, 1])
def test_a_spike_is_found_in_a_vectorized_response(otypes, outside):
    n, k = 500, 77
    mode = np.cos(np.pi * k * (np.arange(n) + 0.5) / n)
    L, value = gs.laplacian(gs.graphs.path(n)), 4 * np.sin(np.pi * k / 2 / n) ** 2
    g = np.vectorize(lambda lam: 2 if abs(lam - value) < 1e-9 else outside, otypes)
    assert gs.apply_filter(g, L, mode + 1) == pytest.approx(2 * mode + outside, abs=1e-5)


@pytest.mark.parametrize("centre", np.linspace(0.5, 3.5, 7))
def test_a_narrow_band_that_was_cut_down_to_integers_is_refused(centre):
    band = np.vectorize(lambda lam: max(0, 0.9 - 60 * abs(lam - centre)))
    with pytest.raises(ValueError, match="otypes"):
        gs.prepare_filter(lambda lam: 0.5 * band(lam), gs.laplacian(gs.graphs.path(500)))


def test_a_spike_is_found_at_the_end_of_a_table():
    n = 3000
    mode = np.cos(np.pi * (n - 1) * (np.arange(n) + 0.5) / n)
    L, top = gs.laplacian(gs.graphs.path(n)), 4 * np.cos(np.pi / 2 / n) ** 2
    table = interp1d([0, 4], [1, 1])
    y = gs.apply_filter(lambda lam: table(lam) * (abs(lam - top) > 1e-9), L, mode + 1)
    assert y == pytest.approx(np.ones(n), abs=1e-5)


def test_a_comparison_is_seen_after_a_vectorized_part():
    n, k = 500, 77
    mode = np.cos(np.pi * k * (np.arange(n) + 0.5) / n)
    L, frequency = gs.laplacian(gs.graphs.path(n)), 2 * np.sin(np.pi * k / 2 / n)
    root = np.vectorize(math.sqrt, [float])
    y = gs.apply_filter(lambda lam: np.exp(-lam) * ~np.isclose(root(lam), frequency), L, mode + 1)
    assert y == pytest.approx(np.ones(n), abs=1e-5)


def test_a_comparison_with_several_values_is_seen():
    n, k = 500, np.array([77, 78, 201])
    modes = np.cos(np.pi * k * (np.arange(n)[:, None] + 0.5) / n).sum(axis=1)
    L, values = gs.laplacian(gs.graphs.path(n)), 4 * np.sin(np.pi * k / 2 / n) ** 2

    def g(lam):
        return np.exp(-lam) * ~np.isclose(lam[..., None], values).any(axis=-1)

    assert gs.apply_filter(g, L, modes + 1) == pytest.approx(np.ones(n), abs=1e-5)


def test_a_comparison_in_sight_does_not_vouch_for_one_that_is_hidden():
    L, value = gs.laplacian(gs.graphs.path(20_000)), 4 * np.sin(np.pi * 77 / 40_000) ** 2
    near = np.vectorize(lambda lam: math.isclose(lam, value))
    with pytest.raises(ValueError, match="too narrow to find"):
        gs.prepare_filter(lambda lam: (lam > 0) & near(lam), L)
