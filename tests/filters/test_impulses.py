import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data
from graphspec._operators.columns import Columns

from ..devices import changed
from ..oracles import dtypes, graphs, noise, path, star

HEAT = gs.responses.heat(0.5)
responses = st.sampled_from([HEAT, [HEAT, np.cos], lambda lam: np.exp(1j * lam)])
kinds = st.sampled_from(["combinatorial", "random_walk"])


@given(
    A=graphs(), kind=kinds, g=responses, degree=st.integers(0, 4), dtype=dtypes, local=st.booleans()
)
def test_sparse_result_equals_the_dense_one(device, A, kind, g, degree, dtype, local):
    device = changed(device, long_job=0 if local else np.inf, ball_budget=60, ball_share=0.7)
    x = (
        noise(A.shape[0], 5, dtype=dtype)
        * (noise(A.shape[0], 5, seed=1) > 1.5)
        * np.int8([0, 1, 1, 1, 0])
    )
    L = gs.laplacian(A, kind, device=device)
    H = gs.ChebyshevFilter(g, L, degree=degree)
    for M in [H, L] if isinstance(g, list) else [H, H.T, L]:
        y, expected = M @ sp.coo_matrix(x), M @ x
        assert_allclose(y.toarray(), expected, atol=1e3 * np.finfo(dtype).eps)
        assert M is L or y.dtype == expected.dtype


def test_work_stays_within_the_hops(monkeypatch):
    H = gs.ChebyshevFilter(HEAT, gs.laplacian(data.grid(300)), degree=5)
    monkeypatch.setattr(H._operator.matrix, "engine", None)
    y = H @ sp.eye_array(90_000, format="csc")[:, 45_100:45_200]
    assert np.diff(y.indptr).tolist() == [61] * 100
    assert_allclose(y.sum(axis=0), 1, atol=H.error_bound)


def test_edge_cases():
    L, x = (
        gs.laplacian(path(4)),
        sp.coo_array((np.int8([100, 100]), ([1, 1], [0, 0])), shape=(4, 1)),
    )
    for method in "chebyshev", "exact":
        assert gs.apply_filter(HEAT, L, x, method=method).sum() == pytest.approx(200, rel=1e-5)
    assert gs.apply_filter(HEAT, L, sp.csr_array((4, 0))).shape == (4, 0)
    with pytest.raises(ValueError, match=r"\[1, 0\] is nan"):
        gs.apply_filter(HEAT, L, x * np.nan)
    with pytest.raises(ValueError, match=r"shape \(4, columns\)"):
        gs.apply_filter(HEAT, L, x.T)


def test_a_count_matrix_with_full_and_empty_results(monkeypatch):
    monkeypatch.setattr("graphspec._operators.linear_map.SPARSE_NUMBERS_AT_ONCE", 0)
    W = gs.ChebyshevFilter([np.cos, np.sin], gs.laplacian(gs.graphs.ring(40)))
    counts = sp.random_array((40, 70), density=0.5, rng=0).toarray() * (np.arange(70) > 17)
    found = W @ sp.csc_array(counts)
    assert np.array_equal(found.toarray(), W @ counts)
    assert found.data.all()


def test_small_entries_are_dropped_before_they_are_gathered(monkeypatch):
    """Isolated nodes come first, and suggest that many columns can be taken at once."""
    A = sp.block_diag([sp.csr_array((150, 150)), star(600)])
    H = gs.prepare_filter(gs.responses.pagerank(0.5), gs.laplacian(A, "normalized"))
    append, kept = Columns.append, []

    def counted(self, block):
        kept.append(np.count_nonzero(block))
        append(self, block)

    monkeypatch.setattr(Columns, "append", counted)
    found, whole = H.tocsr(0.1), H @ np.eye(750)
    assert_allclose(found.toarray(), whole * (abs(whole) >= 0.1))
    assert 0 < sum(kept) <= found.nnz == 750
