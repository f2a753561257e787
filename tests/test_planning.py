"""The one loop, the plans that it leaves, and the jobs that only a split or a plan can serve."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.fft import dct, idct

import graphspec as gs
from benchmarks import data
from graphspec import responses as R
from graphspec import testing
from graphspec._errors import Refusal
from graphspec._filters import methods
from graphspec._filters.basis import dense
from graphspec._planning import LAST_RESORT, Provisional, Unsuited, as_part, cheapest, finish, race

from . import toy_method
from .oracles import cloud, dense_laplacian, distance, noise, norm, path, ring, star

# The loop by itself.


def method(name, estimate, *later, outcome=None, log=None):
    """It revises its estimate to each of `later`, and then returns its name or raises."""

    def first(job):
        if isinstance(estimate, Exception):
            raise estimate
        return estimate

    def build(job, budget):
        for seconds in later:
            if log is not None:
                log.append((name, budget))
            budget = yield seconds
        if outcome:
            raise outcome
        return name

    return SimpleNamespace(NAME=name, estimate=first, build=build)


def test_a_method_goes_on_only_while_it_is_the_cheapest():
    log = []
    hopeful, steady = method("hopeful", 1, 2, 50, 60, log=log), method("steady", 5, 6, log=log)
    result, plan = cheapest(None, [hopeful, steady, method("dear", 700)], "cpu")
    assert log == [("hopeful", 5), ("hopeful", 5), ("steady", 50)]
    assert (result, plan.seconds) == ("steady", 6)
    assert str(plan).splitlines() == [
        "steady on cpu (estimated at 6 s)",
        "  not hopeful: estimated at 50 s",
        "  not dear: estimated at 700 s",
    ]


def test_a_method_that_fell_behind_resumes_when_its_rival_gives_up():
    failing = method("failing", 5, outcome=Refusal("it cannot. Try another tol"))
    result, plan = cheapest(None, [method("slow", 1, LAST_RESORT), failing], "cpu")
    assert (result, plan.rivals) == ("slow", (("failing", "it cannot"),))


@pytest.mark.parametrize(("seconds", "winner"), [(5, "sharp"), (50, "blurred")])
def test_a_provisional_result_waits_for_a_rival_that_is_worth_it(seconds, winner):
    rivals = [method("blurred", 1, Provisional(10)), method("sharp", seconds)]
    result, plan = cheapest(None, rivals, "cpu")
    assert result == winner
    assert ("less accurate" in str(plan)) == (winner == "sharp")


def test_the_error_is_written_from_the_reasons():
    unsuited = method("unsuited", Unsuited("not for this"))
    one = method("one", 1, outcome=Refusal("too sharp"))
    other = method("other", 2, outcome=gs.ConvergenceError("too weak"))
    with pytest.raises(gs.ConvergenceError) as raised:
        cheapest(None, [unsuited, one, other], "cpu")
    assert str(raised.value) == "no method can do this:\n  one: too sharp\n  other: too weak"
    with pytest.raises(ValueError, match=r"^too sharp$"):
        cheapest(None, [unsuited, one], "cpu")
    with pytest.raises(ValueError, match=r"^not for this$"):
        cheapest(None, [unsuited], "cpu")


def test_any_other_error_is_not_a_reason_to_try_on():
    with pytest.raises(ZeroDivisionError):
        cheapest(None, [method("faulty", 1, outcome=ZeroDivisionError()), method("b", 2)], "cpu")


def test_a_part_reports_for_the_whole_and_a_budget_stops_it():
    stages = as_part(race(None, [method("part", 1, 4)], "cpu"), other_seconds=10, handicap=3)
    assert [next(stages), stages.send(math.inf)] == [33, 42]
    with pytest.raises(ValueError, match="over the budget"):
        finish(race(None, [method("part", 1, 4)], "cpu"), budget=2)


# A method from outside.


def test_a_toy_method_is_picked_explained_and_passed_over(monkeypatch):
    monkeypatch.setattr(methods, "METHODS", [*methods.METHODS, toy_method])
    n, x = 4000, noise(4000)
    L, values = gs.laplacian(ring(n)), 4 * np.sin(np.pi * np.arange(n) / n) ** 2

    def g(lam):
        return 1.0 * (lam < 2.0001)

    H = gs.prepare_filter(g, L)
    assert_allclose(H @ x, np.fft.ifft(g(values) * np.fft.fft(x)).real, atol=1e-12)
    assert_allclose(H.T @ x, H @ x)
    assert (H.method, H.degree, H.coefficients) == ("fourier", 0, None)
    assert str(H.plan).startswith("fourier on cpu: 4,000 frequencies")
    assert "not exact: estimated at" in str(H.plan)

    # It is the cheapest here too, and finds only as it builds that this is no ring.
    H = gs.prepare_filter(R.heat(1e4), gs.laplacian(path(n)))
    assert H.method != "fourier"
    assert "not fourier: the graph is not a ring" in str(H.plan)
    assert distance(H @ x, on_a_path(R.heat(1e4), x)) <= 1e-6 * norm(x)
    with pytest.raises(ValueError, match="fourier: the graph is not a ring"):
        gs.prepare_filter(g, gs.laplacian(path(12_000)))


# One contract.


def on_a_path(g, x, power=1):
    values = 4 * np.sin(np.pi * np.arange(len(x)) / (2 * len(x))) ** 2
    return idct(g(values**power) * dct(x))


def test_every_filter_has_the_same_attributes():
    L = gs.laplacian(path(50))
    filters = [gs.prepare_filter(R.heat(1), L, method=name) for name in methods.NAMED]
    filters += [gs.prepare_filter([R.power(-1), lambda lam: lam < 1.1], gs.laplacian(path(600)))]
    assert [H.method for H in filters] == ["chebyshev", "rational", "exact", "mixed"]
    names = {name for name in dir(gs.Filter) if not name.startswith("_")}
    for H in filters:
        assert {name for name in dir(H) if not name.startswith("_")} - {
            "from_coefficients"
        } == names
        for name in names:
            getattr(H, name)
        assert (H.plan.device, H.error_bound <= 1e-6) == ("cpu", True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 1e-30, 1e30])
def test_a_result_that_is_too_long_is_never_returned(monkeypatch, device, dtype, size):
    L = gs.laplacian(star(40), "random_walk", device=device)
    W, x = gs.prepare_filter([R.heat(1), R.heat(2)], L), size * np.ones(L.shape[0], dtype)
    impulse = np.eye(L.shape[0])[0]
    assert norm((W @ impulse)[0]) > 2  # in the plain norm, a result may rightly be longer
    apply = W._form.apply
    monkeypatch.setattr(W._form, "apply", lambda *job: 1.2 * apply(*job))
    for call in lambda: W @ x, lambda: W.T @ np.stack([x * L.mass.astype(dtype)] * 2):
        with pytest.raises(RuntimeError, match="fault in graphspec"):
            call()


# Splitting.


def test_bands_that_need_different_methods(device):
    L, x = gs.laplacian(path(50), device=device), noise(50, 2)
    bank = [R.power(-1), lambda lam: lam < 1.1]
    assert_allclose(gs.apply_filter(bank, L, x), testing.reference(bank, L, x), atol=1e-4)


def test_a_large_bank_with_a_jump_and_its_inverse():
    bank = [lambda lam: lam < 1e-5, R.tikhonov(1), R.power(0.5), lambda lam: 1j * (lam > 2e-5)]
    W, x = gs.prepare_filter(bank, gs.laplacian(path(12_000))), noise(12_000)
    assert W.method == "mixed"
    assert "for bands 0, 3" in str(W.plan)
    for g, y in zip(bank, bands := W @ x):
        assert distance(y, on_a_path(g, x)) <= 2e-6 * norm(x)
    assert distance(W.solve(bands), x) <= 1e-6 * norm(x)


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_a_jump_on_many_small_components(device, kind):
    def g(lam):
        return lam < 0.9

    L = gs.laplacian(sp.kron(sp.eye_array(3000), path(5)), kind, device=device)
    block, x = testing.reference(g, gs.laplacian(path(5), kind), np.eye(5)), noise(3000, 5)
    H = gs.prepare_filter(g, L)
    assert H.plan.method == "by components"
    assert_allclose(H @ (1e9 + x.ravel()) - 1e9, (x @ block.T).ravel(), atol=1e-5)
    assert_allclose(H.T @ x.ravel(), (x @ block).ravel(), atol=1e-12)


def test_a_jump_on_a_large_component_beside_many_small_ones():
    def g(lam):
        return lam < 1e-5

    small = sp.kron(sp.eye_array(4000), path(3))
    order = np.random.default_rng(0).permutation(24_000)
    A, x = sp.block_diag([path(12_000), small], "csr")[order][:, order], noise(24_000)
    expected = np.append(on_a_path(g, x[:12_000]), x[12_000:].reshape(-1, 3).mean(1).repeat(3))
    H = gs.prepare_filter([g, R.heat(0)], gs.laplacian(A))
    assert_allclose(H @ x[order], [expected[order], x[order]], atol=1e-6)
    assert_allclose(H.solve(H @ x), x, atol=1e-5)
    assert H.frame_bounds == pytest.approx((1, 2))


def grid_values(side):
    line = 4 * np.sin(np.pi * np.arange(side) / (2 * side)) ** 2
    return np.sort((line + line[:, None]).ravel())


def test_near_a_value_beside_many_isolated_nodes():
    L = gs.laplacian(sp.block_diag([data.grid(100), sp.csr_array((60_000, 60_000))]))
    basis, values = gs.eigenbasis(L, 4, near=1.2345), grid_values(100)
    assert_allclose(basis.values, np.sort(values[np.argsort(abs(values - 1.2345))[:4]]))
    assert (basis.plan.method, basis.plan.parts[0].method) == ("components", "shift and invert")


# Jobs that were refused, or never ended.


def test_a_cutoff_that_reaches_far_from_near():
    L, values = gs.laplacian(sp.block_diag([data.grid(120), star(3000)])), grid_values(120)
    basis = gs.eigenbasis(L, near=500, cutoff=500 - values[-7:-5].mean())
    assert_allclose(basis.values, values[-6:])


@pytest.mark.parametrize("k", [5, 40])
def test_near_a_tight_cluster_that_is_far_away(k):
    # The leaves of a star give each eigenvalue of the ring a cluster of 300.
    weights = sp.csr_array(star(300))
    weights = sp.triu(weights).multiply(1 + 1e-6 * np.arange(weights.shape[0]))
    factors = [gs.laplacian(A).tocsr() for A in (weights + weights.T, ring(21))]
    values = np.add.outer(*(np.linalg.eigvalsh(M.toarray()) for M in factors)).ravel()
    basis = gs.eigenbasis(gs.operator(sp.kronsum(*factors)), k, near=1.03)
    assert_allclose(basis.values, np.sort(values[np.argsort(abs(values - 1.03))[:k]]), atol=1e-9)


def test_a_jump_among_the_lowest_of_two_rings_with_masses():
    rng, sizes = np.random.default_rng(0), (100, 110)
    masses = [10 ** rng.uniform(-1, 1, n) for n in sizes]
    A = sp.kron(ring(100), sp.diags_array(masses[1])) + sp.kron(
        sp.diags_array(masses[0]), ring(110)
    )
    roots = [np.sqrt(mass) for mass in masses]
    (a, U), (b, V) = (np.linalg.eigh(dense_laplacian(ring(len(r))) / r / r[:, None]) for r in roots)
    values, x, scale = np.add.outer(a, b), noise(*sizes), np.outer(*roots)
    cutoff = np.sort(values.ravel())[100:102].mean()
    expected = U @ ((values < cutoff) * (U.T @ (scale * x) @ V)) @ V.T / scale
    L = gs.laplacian(A, mass=np.kron(*masses))
    y = gs.apply_filter(lambda lam: lam < cutoff, L, x.ravel())
    assert distance(y, expected.ravel()) <= 1e-6 * norm(x)


@pytest.mark.parametrize("n", [20, 700])
@pytest.mark.parametrize("k", [1, 3])
def test_a_tie_on_both_sides_of_near_for_a_complex_operator(n, k):
    L = gs.magnetic_laplacian(sp.triu(path(n)), kind="normalized")
    distances = np.sort(abs(np.cos(np.pi * np.arange(n) / (n - 1))))[:k]
    assert_allclose(np.sort(abs(gs.eigenbasis(L, k, near=1).values - 1)), distances, atol=1e-9)


def test_strong_smoothing_by_a_square_with_no_stated_bounds():
    P, x = gs.laplacian(path(12_000)).tocsr(), noise(12_000)
    y = gs.apply_filter(R.tikhonov(1e4), gs.operator(P @ P), x)
    assert distance(y, on_a_path(R.tikhonov(1e4), x, power=2)) <= 1e-6 * norm(x)


def test_the_plan_says_so_if_exact_gives_a_polynomial():
    H = gs.prepare_filter(R.heat(1), gs.laplacian(cloud((12, 0)), "random_walk"), method="exact")
    assert H.method == "chebyshev"
    assert "not exact: eigenvector" in str(H.plan)


@pytest.mark.parametrize("power", [1, 2])
def test_a_diagonal_builds_no_basis_for_a_root_that_it_will_not_use(monkeypatch, power):
    def g(lam):
        return R.wave(6)(lam) ** power

    monkeypatch.setattr(dense, "build", None)
    modes = dct(np.eye(55), norm="ortho") ** 2
    line = 4 * np.sin(np.pi * np.arange(55) / 110) ** 2
    expected = (modes @ g(line + line[:, None]) @ modes.T).ravel()
    found = gs.diagonal(g, gs.laplacian(data.grid(55))).estimate
    assert distance(found, expected) <= 0.05 * norm(expected)


# One solver.


@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
def test_resistances_beside_a_tie_of_1e_minus_30(kind):
    A = sp.block_diag([data.grid(7)] * 3, "lil")
    A[48, 49] = A[49, 48] = 1e-30
    # Adding a constant changes no resistance, and spares guessing at the rank.
    inverse, pairs = np.linalg.inv(dense_laplacian(data.grid(7)) + 1), np.array([(0, 10), (3, 30)])
    expected = [inverse[i, i] + inverse[j, j] - 2 * inverse[i, j] for i, j in pairs]
    everywhere = np.vstack([pairs, pairs + 49, pairs + 98, [(0, 97)]])
    found = gs.effective_resistance(gs.laplacian(A, kind), everywhere)
    assert_allclose(found, [*expected * 3, 1e30], rtol=1e-6)


@pytest.mark.parametrize("tie", [1e-13, 1e-40])
def test_solving_on_an_unbalanced_signed_graph_with_a_weak_tie(tie):
    # A triangle with one negative edge holds its nodes at 0. A path hangs from it by the tie.
    A = sp.lil_array(path(30))
    A[0, 2] = A[2, 0] = -1
    A[9, 10] = A[10, 9] = tie
    H = gs.prepare_filter(R.power(-1), gs.laplacian(A, signed=True))
    y = H @ np.eye(30)[29]
    assert_allclose(y[10:] * tie, 1, rtol=1e-6)
    assert H.plan.parts[0].method == "factor of the double cover"


def test_the_plan_follows_a_solver_that_moves_to_a_stronger_method():
    A = sp.block_diag([data.power_law(15_000), data.rough_grid(70)], "lil")
    A[0, 15_000] = A[15_000, 0] = 1
    H = gs.RationalFilter(R.power(-1, 1e-6), L := gs.laplacian(A))
    assert H.plan.parts[0].method == "conjugate gradients"
    x = noise(L.shape[0])
    assert distance(H @ (L @ x + 1e-6 * x), x) <= 1e-6 * norm(x)
    assert "factor" in H.plan.parts[0].method


# The inverse and the sparse form of a split filter.


def test_the_frame_bounds_of_a_mixed_bank_see_a_narrow_dip():
    n, k = 12_000, 6001
    centre = 2 - 2 * np.cos(np.pi * k / n)
    bank = [
        lambda lam: (lam - centre) / np.hypot(lam - centre, 0.004),
        lambda lam: 0.5 + 0 * lam,
        lambda lam: lam < 1e-5,
    ]
    H, x = (
        gs.prepare_filter(bank, gs.laplacian(path(n))),
        np.cos(np.pi * k * (np.arange(n) + 0.5) / n),
    )
    assert H.frame_bounds[0] == pytest.approx(0.25, rel=1e-4)
    assert distance(H.solve(H @ x), x) <= 1e-6 * norm(x)


@pytest.mark.parametrize("p", [1, 2])
def test_a_small_mixed_bank_that_is_far_from_tight_is_inverted(p):
    H = gs.prepare_filter([R.power(p), lambda lam: lam < 0.1], gs.laplacian(gs.graphs.grid(14, 15)))
    assert distance(H.solve(H @ (x := noise(210))), x) <= 1e-6 * norm(x)


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_sparse_signals_on_many_components_share_dense_columns(monkeypatch, kind):
    parts = [path(n) for n in np.random.default_rng(0).integers(2, 9, 300)]
    order = np.random.default_rng(1).permutation(sum(part.shape[0] for part in parts))
    bank = [lambda lam: lam < 0.71, lambda lam: 1j * (lam > 0.71)]
    W = gs.prepare_filter(bank, gs.laplacian(sp.block_diag(parts, "csr")[order][:, order], kind))
    whole, widths, apply = W @ np.eye(len(order)), [], W._form.apply
    monkeypatch.setattr(
        W._form, "apply", lambda *job: (widths.append(job[1].shape[-1]), apply(*job))[1]
    )
    assert_allclose(W.tocsr().toarray(), whole.reshape(-1, len(order)), atol=1e-14)
    assert max(widths) <= 8
    x = sp.random_array((len(order), 40), density=0.01, rng=0)
    assert_allclose((W @ x).toarray(), whole @ x.toarray(), atol=1e-14)


@pytest.mark.parametrize("cutoff", [10, 1000])
def test_a_step_between_a_hubs_eigenvalue_and_all_the_others(cutoff):
    n = 12_000
    x, top = noise(n), np.append(n - 1.0, -np.ones(n - 1))  # the eigenvector of the eigenvalue n
    found = gs.apply_filter(lambda lam: lam < cutoff, gs.laplacian(star(n)), x)
    assert_allclose(found, x - top * (top @ x) / (top @ top), atol=1e-9)
