import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data

from .. import devices
from ..oracles import dense_laplacian, graphs, kinds, noise, path, ring


def entries(L):
    return L.tocsr().toarray()


@given(A=graphs(), kind=kinds)
def test_laplacian_matches_its_definition(device, A, kind):
    assert_allclose(
        entries(gs.laplacian(A, kind, device=device)), dense_laplacian(A, kind), atol=1e-13
    )


@pytest.mark.parametrize("family", ["array", "matrix"])
@pytest.mark.parametrize("name", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_every_sparse_format(name, family):
    A = ring(6, np.arange(1.0, 7))
    assert_array_equal(
        entries(gs.laplacian(getattr(sp, f"{name}_{family}")(A))), dense_laplacian(A)
    )


@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, np.ndarray.tolist, np.float16])
def test_dense_input(convert):
    A = ring(6, np.arange(1.0, 7)).toarray()
    assert_array_equal(entries(gs.laplacian(convert(A))), dense_laplacian(A))


@pytest.mark.parametrize(("dtype", "weight"), [(np.uint8, 1), (bool, 1), (np.int8, 100)])
def test_narrow_weights_do_not_wrap(device, dtype, weight):
    L = gs.laplacian(path(3, weight).astype(dtype), device=device)
    assert_array_equal(entries(L)[:2], weight * np.array([[1, -1, 0], [-1, 2, -1]]))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_duplicates_are_summed_and_zeros_dropped_in_a_copy(device, layout):
    data, columns = np.int8([100, 0, 100, 100, 100]), np.array([1, 2, 1, 0, 0])
    if layout == "coo":
        A = sp.coo_array((data.copy(), ([0, 0, 0, 1, 1], columns)), shape=(3, 3))
    else:
        A = sp.csr_array((data.copy(), columns, [0, 3, 5, 5]), shape=(3, 3))
    L = gs.laplacian(A, device=device)
    assert_array_equal(A.data, data)
    A.data[:] = 7
    assert_array_equal(entries(L), [[200, -200, 0], [-200, 200, 0], [0, 0, 0]])
    assert L.tocsr().nnz == 4


def test_isolated_nodes_and_loops(device):
    one_edge = sp.block_diag([path(2), [[0]]])
    assert_array_equal(
        entries(gs.laplacian(one_edge, "normalized", device=device)).diagonal(), [1, 1, 0]
    )
    W = [[1, 1], [1, 0]]
    L, S = gs.laplacian(W, "normalized", device=device), gs.propagator(W, device=device)
    assert_allclose(entries(L), [[0.5, -0.70711], [-0.70711, 1]], atol=1e-5)
    assert_allclose(entries(S), [[0.66667, 0.40825], [0.40825, 0.5]], atol=1e-5)
    assert entries(gs.laplacian([[1e17, 1], [1, 0]], device=device))[0, 0] == 1


@pytest.mark.parametrize("build", [gs.laplacian, gs.propagator, gs.operator])
def test_directed_graph_is_an_error(device, build):
    with pytest.raises(ValueError, match=r"\(0, 1\) is 1.0 but \(1, 0\) is 0.0.*symmetrize="):
        build(np.roll(np.eye(4), 1, axis=1), device=device)


@pytest.mark.parametrize(("how", "weights"), [("max", [3, 4]), ("mean", [2, 2]), ("sum", [4, 4])])
def test_symmetrize(device, how, weights):
    L = gs.laplacian([[0, 1, 0], [3, 0, 0], [0, 4, 0]], symmetrize=how, device=device)
    assert_array_equal(entries(L), dense_laplacian(path(3, np.array(weights))))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_rounding_may_break_symmetry(device, dtype):
    eps = np.finfo(dtype).eps
    L = entries(gs.laplacian(np.array([[0, 1], [1 + 4 * eps, 0]], dtype), device=device))
    assert_array_equal(L, L.T)
    with pytest.raises(ValueError, match="symmetrize="):
        gs.laplacian(
            np.array([[0, 1e-20], [1e-20 * (1 + max(2e-8, 1e4 * eps)), 0]], dtype), device=device
        )


def test_operator_accepts_a_product_with_cancellation(device):
    Q = np.linalg.qr(noise(30, 30))[0]
    M = (Q * (1 + 1e-9 * np.arange(30))) @ Q.T
    assert (M != M.T).any()
    assert_allclose(entries(gs.operator(M, device=device)), M, atol=1e-15)


@pytest.mark.parametrize("weight", [-2, np.nan, np.inf])
def test_bad_weight_is_named(device, weight):
    with pytest.raises(ValueError, match=rf"\(1, 2\).*{weight}"):
        gs.laplacian(path(4, np.array([1, weight, 1])), device=device)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gs.laplacian(np.ones((2, 3))), ValueError, "square"),
        (lambda: gs.laplacian(np.ones(3)), ValueError, "square"),
        (lambda: gs.laplacian(np.ones((0, 0))), ValueError, "nodes"),
        (lambda: gs.laplacian(sp.coo_array((2**31, 2**31))), ValueError, "2,147,483,647"),
        (lambda: gs.laplacian(np.eye(2) * 1j), TypeError, "real"),
        (lambda: gs.laplacian("graph.csv"), TypeError, "not str"),
        (lambda: gs.laplacian(np.ma.masked_equal(np.eye(2), 0)), TypeError, "masked"),
        (lambda: gs.laplacian(path(3, 1e308)), ValueError, "limits of float64"),
        (lambda: gs.laplacian(path(3), "normalised"), ValueError, "'normalized'"),
        (lambda: gs.laplacian(path(3), symmetrize=True), ValueError, "'max'"),
        (lambda: gs.laplacian(path(3), device="gpu"), ValueError, "'cpu'"),
        (lambda: gs.operator(path(3), bounds=2), TypeError, "pair"),
        (lambda: gs.operator(path(3), bounds=(2, 0)), ValueError, "lower, upper"),
        (lambda: gs.lambda_max(path(3)), TypeError, "gs.laplacian"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_index_out_of_range_never_reaches_a_kernel():
    A = path(3)
    A.indices[0] = 99
    with pytest.raises(ValueError, match="< 3"):
        gs.laplacian(A)


def test_operator_is_immutable_and_pickles(device):
    L, x = gs.laplacian(ring(70), device=device), noise(70)
    before = L @ x
    L.tocsr().data[:] = 0
    with pytest.raises(AttributeError):
        L.bounds = (0, 1)
    copy = pickle.loads(pickle.dumps(L))
    assert_array_equal(L @ x, before)
    assert_array_equal(copy @ x, gs.laplacian(ring(70), device=device.name) @ x)
    assert (copy.bounds, copy.device) == (L.bounds, device.name)


def test_a_kernel_matrix_may_differ_in_its_tiny_entries(device):
    for dtype, upper, lower in [
        (np.float64, 1e-206, 1.00000000003e-206),
        (np.float64, 1e-320, 0),
        (np.float32, 1e-35, 1.00002e-35),
        (np.float32, 1e-45, 0),
    ]:
        A = np.array([[0, 1, upper], [1, 0, 0], [lower, 0, 0]], dtype)
        L = entries(gs.laplacian(A, device=device))
        assert_array_equal(L, L.T)
    with pytest.raises(ValueError, match="symmetrize="):
        gs.laplacian([[0, 1, 1e-100], [1, 0, 0], [0, 0, 0]], device=device)


@pytest.mark.parametrize("fault", [None, "value", "pattern", "swap", "nan", "negative", "loop"])
@pytest.mark.parametrize("side", [6, 40])
@pytest.mark.parametrize("way", ["dense", "scipy", "compiled"])
def test_the_quick_check_agrees_with_the_slow_one(way, side, fault):
    A = data.rough_grid(side).tolil()
    device = devices.use("scipy" if way == "dense" else way)
    changes = {"value": (0, 1, 7), "pattern": (0, 9, 1), "nan": (5, 5, np.nan), "loop": (3, 3, 2)}
    if fault in changes:
        A[changes[fault][:2]] = changes[fault][2]
    elif fault == "swap":
        A[0, 1], A[0, side] = A[0, side], A[0, 1]
    A = sp.csr_array(A) * (-1 if fault == "negative" else 1)
    given = A.toarray() if way == "dense" else A
    assert (device.read_tidy(given, False) is not None) == (fault in (None, "loop"))
    if fault in (None, "loop"):
        quick, slow = (gs.laplacian(M, "normalized", device=device) for M in (given, A.tocoo()))
        assert (quick.tocsr() != slow.tocsr()).nnz == 0


@pytest.mark.parametrize("n", [5, 5000])
def test_equal_degrees_do_not_pass_for_symmetry(n):
    cycle = sp.csr_array(sp.eye_array(n, k=1) + sp.eye_array(n, k=1 - n))
    with pytest.raises(ValueError, match="not symmetric"):
        gs.laplacian(cycle)


@pytest.mark.parametrize(
    ("weights", "columns", "starts"),
    [
        ([1, 1, 1, 1, 3, 3], [1, 1, 0, 0, 2, 1], [0, 2, 5, 6]),  # duplicates
        ([2, 3, 2, 3], [1, 2, 0, 1], [0, 1, 3, 4]),  # a row out of order
        ([2, 0, 2, 3, 0, 3], [1, 2, 0, 2, 0, 1], [0, 2, 4, 6]),  # zeros
    ],
)
def test_a_symmetric_matrix_is_still_repaired(weights, columns, starts):
    L = gs.laplacian(sp.csr_array((weights, columns, starts)))
    assert_array_equal(entries(L), [[2, -2, 0], [-2, 5, -3], [0, -3, 3]])
    assert_array_equal(L.matrix.off.indices, [1, 0, 2, 1])
