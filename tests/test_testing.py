"""`graphspec.testing` itself: it must reach what is hard, be right, and notice what is wrong."""

import math
import re

import numpy as np
import pytest
import scipy
import scipy.sparse as sp
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components

import graphspec as gs
from graphspec import testing
from graphspec.testing._products import KINDS

from .oracles import Precise, distance, harsh_graphs, noise, norm, path, ring, run_python

HEAT = gs.responses.heat(0.7)
SEARCH = settings(max_examples=2000, phases=[Phase.generate])


def test_nothing_loads_hypothesis_until_a_strategy_is_made():
    code = """
        import sys
        sys.modules["hypothesis"] = sys.modules["mpmath"] = None  # as if they were not installed
        import graphspec as gs
        from graphspec import *
        L = gs.testing.large_problem(0, max_nodes=50).operator
        gs.testing.check_identities(gs.responses.heat(0.1), L)
        try:
            gs.testing.graphs()
        except ImportError as error:
            print(error)
    """
    assert '".[testing]"' in run_python(code)


@pytest.mark.parametrize(
    "is_hard",
    [
        lambda A: A.shape[0] > 20 and np.diff(A.indptr).max() > 0.9 * A.shape[0],
        lambda A: A.nnz and not np.diff(A.indptr).all(),
        lambda A: A.nnz > 10 and connected_components(A)[0] > 5,
        lambda A: A.nnz and A.data.min() < 1e-11 * A.data.max(),
        lambda A: A.diagonal().any(),
    ],
    ids=["hub", "isolated", "components", "decades", "loops"],
)
def test_graphs_reach_what_is_hard(is_hard):
    assert is_hard(find(testing.graphs(), is_hard, settings=SEARCH))


@given(A=testing.graphs(min_nodes=5, max_nodes=9, decades=2))
def test_graphs_keep_their_limits(A):
    assert 5 <= A.shape[0] <= 9
    assert (A != A.T).nnz == 0
    assert ((A.data >= 1e-2) & (A.data <= 1)).all()


def test_a_large_graph_gets_wide_weights_when_they_are_asked_for():
    wide = testing.graphs(min_nodes=50, decades=20)
    assert find(wide, lambda A: A.nnz and A.data.min() < 1e-19, settings=SEARCH).shape == (50, 50)


def test_examples_shrink():
    quick = settings(max_examples=500)
    A = find(testing.graphs(), lambda A: np.diff(A.indptr).max() >= 3, settings=quick)
    assert A.shape[0] <= 4
    assert (A.data == 1).all()
    assert find(testing.operators(), lambda L: L.dtype.kind == "c", settings=quick).shape == (1, 1)


def test_a_failure_prints_a_call_that_builds_the_operator_again():
    failed = []

    @given(testing.operators(min_nodes=4, kinds=["mass", "magnetic"]))
    def test(L):
        failed.append(L)
        assert L.mass is None

    with pytest.raises(AssertionError) as caught:
        test()
    (line,) = re.findall("^L = (gs.*)", "\n".join(caught.value.__notes__), re.M)
    again = eval(line, {"gs": gs, "scipy": scipy})
    assert_array_equal(again.tocsr().toarray(), failed[-1].tocsr().toarray())


@given(L=testing.operators(), g=testing.responses())
def test_any_default_response_is_finite_on_any_default_operator(L, g):
    values = np.linalg.eigvals(L.tocsr().toarray()).real
    assert values.min() >= -1e-6 * max(1, values.max())
    assert np.isfinite(g(values.clip(0))).all()


@given(draws=st.data())
def test_the_reference_is_the_matrix_exponential(draws):
    kinds = [*testing._strategies.KINDS, "indefinite"]
    L = draws.draw(testing.operators(kinds=kinds, decades=2))
    L = draws.draw(st.sampled_from([L, L.T, L.H]))
    x = draws.draw(testing.signals(L))
    expected = expm(-0.7 * L.tocsr().toarray()) @ x
    assert distance(testing.reference(HEAT, L, x), expected) <= 1e-9 * norm(x)


@given(A=harsh_graphs(), kind=st.sampled_from(["combinatorial", "random_walk"]))
@settings(max_examples=8)
def test_the_reference_keeps_edges_that_the_degrees_have_lost(A, kind):
    precise = Precise(A, kind)
    unit = precise.values[1]
    expected = precise.filter(lambda _, lam: 1 / (1 + lam / unit))
    found = testing.reference(
        lambda lam: 1 / (1 + lam / unit), gs.laplacian(A, kind), np.eye(len(expected))
    )
    assert np.linalg.norm(found - expected, 2) <= 1e-9


@pytest.mark.parametrize("weight", [1e-12, 1e-17])
def test_the_reference_keeps_the_edge_that_unbalances_a_graph(weight):
    # The least eigenvalue is 4w/3 for a half turn along the weak edge, and 2w/3 for a quarter.
    signed = gs.laplacian([[0, 1, -weight], [1, 0, 1], [-weight, 1, 0]], signed=True)
    magnetic = gs.magnetic_laplacian([[0, 1, 2 * weight], [1, 0, 1], [0, 1, 0]])
    for L, value in (signed, 4 / 3), (magnetic, 2 / 3):
        y = testing.reference(gs.responses.heat(1 / weight), L, np.ones(3))
        assert_allclose(y, np.exp(-value), rtol=1e-9)
    normalized = gs.magnetic_laplacian(
        [[0, 1, 2 * weight], [1, 0, 1], [0, 1, 0]], 0.25, "normalized"
    )
    with pytest.raises(ValueError, match="narrower weights"):
        testing.reference(gs.responses.heat(1 / weight), normalized, np.ones(3))


def test_the_reference_takes_banks_sparse_signals_and_scalar_responses():
    L = gs.laplacian(ring(6))
    bands = testing.reference(
        [lambda lam: math.exp(-lam), lambda lam: lam == 0], L, sp.eye_array(6)
    )
    assert_allclose(bands, [expm(-L.tocsr().toarray()), np.full((6, 6), 1 / 6)], atol=1e-14)


def test_the_reference_never_guesses():
    for g, L, message in [
        (lambda lam: lam < 1, gs.laplacian(ring(6)), "clear of the eigenvalues"),
        (lambda lam: 1 / lam, gs.laplacian(ring(6)), "not finite"),
        (HEAT, gs.laplacian(ring(3001)), "large_problem"),
    ]:
        with pytest.raises(ValueError, match=message):
            testing.reference(g, L, np.ones(L.shape[0]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_products_answers_are_those_of_the_whole_matrix(kind, seed):
    problem = testing.large_problem(seed, min_nodes=30, max_nodes=90, kind=kind)
    M, x = problem.operator.tocsr().toarray(), noise(problem.operator.shape[0], 2, 3)
    assert 30 <= len(M) <= 90
    radius = abs(problem.values).max() or 1.0
    assert_allclose(problem.values, np.sort(np.linalg.eigvals(M).real), atol=1e-9 * radius)
    expected = np.tensordot(expm(-3 * M / radius), x, axes=1)
    found = problem.reference(gs.responses.heat(3 / radius), x)
    assert distance(found, expected) <= 1e-9 * norm(expected)


def test_large_problems_get_every_method():
    problem = testing.large_problem(3, min_nodes=11_000, max_nodes=15_000, kind="combinatorial")
    L, values = problem.operator, np.unique(problem.values)
    stiff, sharp = gs.responses.heat(1 / values[1]), lambda lam: lam < values[3:5].mean()
    methods = [gs.prepare_filter(g, L).method for g in (HEAT, stiff, sharp)]
    assert methods == ["chebyshev", "rational", "exact"]
    testing.check_identities([HEAT, stiff], L)


class Faulty:
    """A right filter for `HEAT`, whose result is then spoiled."""

    method, degree = "chebyshev", 50

    def __init__(self, H, spoil):
        self.H, self.spoil = H, spoil

    def __matmul__(self, x):
        return self.spoil(self.H @ x, x)


def test_each_identity_catches_its_own_fault(monkeypatch):
    L, prepare = gs.laplacian(path(60)), gs.prepare_filter
    first = np.eye(60)[0]
    for name, spoil in {
        "linearity": lambda y, x: y + 1e-3 * x**2,
        "self-adjointness": lambda y, x: y + 1e-3 * np.roll(x, 1, axis=0),
        "product rule": lambda y, x: y + 1e-3 * x,
        "commuting with L": lambda y, x: y + 1e-2 * (first * x.T).T,
        "renumbering": lambda y, x: y + 1e-2 * (first * x.T).T,
        "eigenvectors": lambda y, x: 1.00001 * y,
        "null space": lambda y, x: (1 + 1e-8) * y,
        "locality": lambda y, x: y + 1e-300,
    }.items():
        identities = testing._identities.IDENTITIES
        alone = {key: check for key, check in identities.items() if name in key}
        with monkeypatch.context() as patch:
            patch.setattr(testing._identities, "IDENTITIES", alone)
            testing.check_identities(HEAT, L)
            patch.setattr(
                "graphspec._filters.prepare_filter",
                lambda *call, spoil=spoil, **options: Faulty(prepare(*call, **options), spoil),
            )
            with pytest.raises(AssertionError, match=name):
                testing.check_identities(HEAT, L)


@pytest.mark.parametrize("g", [HEAT, gs.responses.highpass(1)])
def test_the_wrong_function_of_a_large_operator_is_caught(monkeypatch, g):
    L, prepare = gs.laplacian(sp.block_diag([path(3100), np.zeros((9, 9))])), gs.prepare_filter
    testing.check_identities(g, L)
    monkeypatch.setattr(
        "graphspec._filters.prepare_filter",
        lambda h, L, **options: prepare(lambda lam: h(1.01 * lam), L, **options),
    )
    monkeypatch.delitem(testing._identities.IDENTITIES, "the product rule g(L) h(L) = (gh)(L)")
    with pytest.raises(AssertionError, match=r"eigenvectors|Chebyshev series"):
        testing.check_identities(g, L)


def test_a_notch_raises_no_alarm():
    value = 4 * np.sin(np.pi * 77 / 600) ** 2
    L = gs.laplacian(path(300))
    testing.check_identities(lambda lam: np.exp(-lam) * ~np.isclose(lam, value), L)


def test_results_below_the_least_number_raise_no_alarm():
    testing.check_identities(gs.responses.heat(740), gs.operator(np.diag([1.0, 2.0]) + 0j))


def test_a_large_problem_never_guesses():
    problem = testing.large_problem(13, min_nodes=30, max_nodes=90, kind="combinatorial")
    with pytest.raises(ValueError, match="no exact answer"):
        problem.reference(lambda lam: lam < problem.values[-1], np.ones(len(problem.values)))
    with pytest.raises(ValueError, match="wider range"):
        testing.large_problem(0, min_nodes=99_991, max_nodes=99_991)


def test_a_refusal_is_not_a_pass():
    with pytest.raises(ValueError, match="not a function of one eigenvalue"):
        testing.check_identities(lambda lam: lam / lam.max(), gs.laplacian(path(9)))
