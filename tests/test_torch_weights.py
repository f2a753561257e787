"""Gradients to edge weights, against finite differences and PyTorch's dense algebra."""

import copy

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import graphspec as gs

from .oracles import noise, path, ring, star

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("graphspec.torch")

R = gs.responses
KINDS = "combinatorial", "normalized", "random_walk"
METHODS = "chebyshev", "rational", "exact"
GRAPHS = {
    "uneven": ring(6, np.arange(1.0, 7)) + sp.diags_array([0, 0.5, 0, 0, 2, 0]),
    "repeated": sp.block_diag([star(5), ring(4)]),
}


def parts_of(A):
    half = sp.triu(A, format="coo")
    return torch.tensor(np.array(half.coords)).long(), torch.tensor(half.data, requires_grad=True)


def adjacency(ends, weights, n):
    return torch.sparse_coo_tensor(ends, weights, (n, n), check_invariants=True)


def check(function, A, x=None, **options):
    """`function` takes the Laplacian and the signal."""
    (ends, weights), n = parts_of(A), A.shape[0]
    x = torch.tensor(noise(n, 2) if x is None else x, requires_grad=True)
    options = {"symmetrize": "sum"} | options

    def of_weights(weights, x):
        return function(gs.laplacian(adjacency(ends, weights, n), **options), x)

    assert torch.autograd.gradcheck(
        of_weights, (weights, x), eps=1e-5, atol=2e-6, rtol=1e-5, fast_mode=True
    )


def filtering(response, method="auto", turn=lambda H: H, tol=1e-10):
    return lambda L, x: bridge.apply_filter(
        turn(gs.prepare_filter(response, L, tol=tol, method=method)), x
    )


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_gradcheck(method, kind, graph):
    for response in R.heat(0.7), R.tikhonov(2), [np.cos, R.power(2), R.power(-1.5, 0.8)]:
        if method != "exact" or callable(response):
            check(filtering(response, method), GRAPHS[graph], kind=kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["auto", "rational"])
@pytest.mark.parametrize("p", [-1, -2, -0.5, 0.5])
def test_powers_off_the_null_space(p, method, kind):
    check(filtering(R.power(p), method), GRAPHS["repeated"], kind=kind)


@pytest.mark.parametrize("method", METHODS)
def test_transposes_and_complex_numbers(method):
    A, bank = GRAPHS["uneven"], [np.cos, lambda lam: np.exp(1j * lam)]
    stack = noise(2, 6, 3) + 1j * noise(2, 6, 3, seed=1)
    for turn, x in (lambda H: H, noise(6)), (lambda H: H.T, stack), (lambda H: H.H, stack.real):
        check(filtering(bank, method, turn), A, x, kind="random_walk")
    check(filtering(np.cos, method, lambda H: H.T), A, stack[0], kind="random_walk")
    check(lambda L, x: filtering(np.cos, method)(L.T, x), A, kind="random_walk")


@pytest.mark.parametrize(
    "options",
    [
        {"symmetrize": "max"},
        {"symmetrize": "mean", "kind": "normalized"},
        {"mass": np.arange(1.0, 7)},
        {"signed": True, "kind": "random_walk"},
    ],
    ids=str,
)
def test_other_ways_to_build(options, device):
    A = ring(6, [1, -2, 3, 1, 1, 2]) if "signed" in options else GRAPHS["uneven"]
    for function in bridge.apply_filter, *(filtering(R.heat(0.5), m) for m in METHODS):
        check(function, A, device=device, **options)


def test_given_polynomials_and_spline_modules():
    from_coefficients = gs.ChebyshevFilter.from_coefficients
    for function in (
        lambda L, x: bridge.apply_filter(from_coefficients([1, -2, 3, 1], L, lambda_max=2), x),
        lambda L, x: bridge.SplineFilter(start=np.cos).double()(x, L),
        lambda L, x: bridge.SplineFilter(start=np.cos, scale=0.5).double()(x, L),
    ):
        check(function, GRAPHS["uneven"], kind="normalized")


def dense_heat(W, kind, t):
    A = W.to_dense() + W.to_dense().T
    degrees = A.sum(1)
    L = degrees.diag() - A
    if kind != "combinatorial":
        L = L / degrees[:, None] if kind == "random_walk" else L / degrees.outer(degrees).sqrt()
    return torch.linalg.matrix_exp(-t * L)


def both_gradients(weights, W, kind="combinatorial", t=1.0, method="auto"):
    """At the default tolerance."""
    x, dy = (torch.tensor(noise(len(W()), 3, seed=seed)) for seed in (0, 1))
    H = gs.prepare_filter(R.heat(t), gs.laplacian(W(), kind, symmetrize="sum"), method=method)
    results = bridge.apply_filter(H, x), dense_heat(W(), kind, t) @ x
    return [torch.autograd.grad(y, weights, dy)[0] for y in results]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_a_stored_zero_has_a_gradient(method, kind):
    ends, weights = parts_of(path(40) + sp.eye_array(40, k=7))
    with torch.no_grad():
        weights[(ends[0] < 20) & (ends[1] >= 20)] = 0  # which cuts the graph in two
        weights[3] = 0
    found, expected = both_gradients(weights, lambda: adjacency(ends, weights, 40), kind, 3, method)
    assert expected[weights == 0].abs().min() > 1e-6
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("size", [0, 1e-12, 1e-7, 1e-4])
@pytest.mark.parametrize("method", METHODS)
def test_weights_that_start_from_nothing(method, size):
    ends, weights = parts_of(path(9))
    weights = (size * weights).detach().requires_grad_()
    found, expected = both_gradients(weights, lambda: adjacency(ends, weights, 9), method=method)
    assert_allclose(found, expected, atol=3e-4 * expected.abs().max())


@pytest.mark.filterwarnings("ignore:Sparse")
def test_every_layout_of_the_weights():
    ends, weights = parts_of(GRAPHS["uneven"])
    twice = torch.cat([ends, ends], 1)
    for W in (
        lambda: adjacency(twice, torch.cat([weights, weights**2]), 6),
        lambda: adjacency(ends, weights, 6).coalesce().to_sparse_csr(),
        lambda: adjacency(ends, weights, 6).to_dense(),
    ):
        assert_allclose(*both_gradients(weights, W, "normalized"), atol=1e-7)
    dense = torch.tensor(GRAPHS["uneven"].toarray(), requires_grad=True)
    assert_allclose(*both_gradients(dense, lambda: dense, "random_walk"), atol=1e-7)
    Data = pytest.importorskip("torch_geometric.data").Data
    L = gs.laplacian(Data(edge_index=ends, edge_weight=weights, num_nodes=6), symmetrize="max")
    x = torch.tensor(noise(6))
    (x @ bridge.apply_filter(L, x)).backward()
    assert_allclose(weights.grad, (x[ends[0]] - x[ends[1]]) ** 2)


def test_a_jump_between_eigenvalues_has_a_derivative():
    check(filtering(lambda lam: lam < 1.7), GRAPHS["repeated"])


def test_no_derivative_is_an_error_and_never_a_zero():
    def backward(A, response, change=lambda weights: weights, make=gs.prepare_filter, **options):
        ends, weights = parts_of(A)
        W = adjacency(ends, change(weights), A.shape[0])
        H = make(response, gs.laplacian(W, symmetrize="sum", **options))
        bridge.apply_filter(H, torch.tensor(noise(H.shape[1]))).square().sum().backward()

    for response in lambda lam: lam <= 1 + 1e-14, lambda lam: abs(lam - 1):
        with pytest.raises(ValueError, match=r"jump|eigenvalue 1"):
            backward(star(5), response)
    cut = torch.tensor([1.0, 0, 1])
    with pytest.raises(ValueError, match="join two components"):
        backward(path(4), R.power(-1), lambda weights: weights * cut)
    with pytest.raises(ValueError, match="only weights of zero"):
        backward(path(4), R.heat(1), lambda weights: weights * (1 - cut), kind="normalized")
    with pytest.raises(ValueError, match="no gradient"):
        backward(sp.block_diag([path(3)] * 3400), lambda lam: lam < 2)
    with pytest.raises(TypeError, match="eigenbasis"):
        backward(path(4), R.heat(1), make=lambda g, L: gs.EigenFilter(g, gs.eigenbasis(L, 3)[:2]))
    with pytest.raises(TypeError, match="restricted"):
        backward(path(4), R.heat(1), make=lambda g, L: gs.prepare_filter(g, L.restricted([1, 2])))


def test_a_gradient_is_never_lost_or_stale():
    (ends, weights), x = parts_of(path(4)), torch.tensor(noise(4), requires_grad=True)
    L = gs.laplacian(adjacency(ends, weights, 4), symmetrize="sum")
    for call in (
        L.__matmul__,
        L.__rmatmul__,
        lambda x: gs.solve(L, x),
        lambda x: gs.interpolate(L, x, x > 0),
    ):
        with pytest.raises(TypeError, match="would lose"):
            call(x.detach())
    (dx,) = torch.autograd.grad(bridge.apply_filter(L, x).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        dx.square().sum().backward()
    with torch.no_grad():
        weights += 1
    with pytest.raises(RuntimeError, match="have changed"):
        bridge.apply_filter(L, x)


def gradient_for(responses, method="auto", change=lambda function: function):
    ends, weights = parts_of(ring(30, np.arange(1.0, 31)) + sp.eye_array(30, k=11))

    def loss(weights):
        L = gs.laplacian(adjacency(ends, weights, 30), "normalized", symmetrize="sum")
        filters = [gs.prepare_filter(g, L, method=method) for g in responses()]
        return sum(bridge.apply_filter(H, torch.tensor(noise(30))).sin().sum() for H in filters)

    return torch.autograd.grad(change(loss)(weights), weights)[0]


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_a_response_is_what_it_was_when_it_was_prepared(method):
    def closures():
        for t in 0.1, 1, 5:
            yield lambda lam: np.exp(-t * lam)  # noqa: B023

    expected = gradient_for(lambda: map(R.heat, (0.1, 1, 5)))
    assert_allclose(gradient_for(closures, method), expected, atol=1e-7)


def test_responses_with_more_rounding_than_usual():
    expected = gradient_for(lambda: [R.heat(1)])
    found = gradient_for(lambda: [lambda lam: np.exp(-lam.astype(np.float32))], "exact")
    assert_allclose(found, expected, atol=5e-3 * expected.abs().max())
    polynomial = np.polynomial.Chebyshev.basis(8, (0, 2)).convert(kind=np.polynomial.Polynomial)
    for g in R.meyer(4, 2), R.itersine(4, 2), polynomial:
        found = [gradient_for(lambda g=g: [g], method) for method in ("auto", "exact", "chebyshev")]
        assert_allclose(found[:2], [found[2]] * 2, atol=1e-4 * found[2].abs().max())


def test_a_compiled_step_may_build_its_own_operator():
    compiled = gradient_for(lambda: [R.heat(1)], change=torch.compile(backend="aot_eager"))
    assert_allclose(compiled, gradient_for(lambda: [R.heat(1)]))


@pytest.mark.parametrize("size", [1e-5, 1e-3, 3e-2])
@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_small_weights_under_a_response_that_starts_flat(method, size):
    ends, weights = parts_of(size * path(4))
    W, x = adjacency(ends, weights, 4), torch.tensor(noise(4))
    H = gs.prepare_filter(
        lambda lam: 1 / (1 + lam**2), gs.laplacian(W, symmetrize="sum"), method=method
    )
    A = W.to_dense() + W.to_dense().T
    L = A.sum(1).diag() - A
    results = bridge.apply_filter(H, x), torch.linalg.solve(torch.eye(4) + L @ L, x)
    found, expected = (torch.autograd.grad(y[0], weights, retain_graph=True)[0] for y in results)
    assert_allclose(found, expected, atol=1e-3 * expected.abs().max())


def test_a_copy_cannot_send_gradients_to_the_original():
    weights = torch.tensor(ring(6).toarray(), requires_grad=True)
    L = gs.laplacian(weights)
    H = gs.prepare_filter(R.heat(1), L)
    for thing in L, H, H.T, bridge.SplineFilter(L, 4):
        with pytest.raises(TypeError, match="original's edge weights"):
            copy.deepcopy(thing)
    fixed = gs.laplacian(weights.detach())
    assert copy.deepcopy(fixed) is fixed
