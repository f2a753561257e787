"""Arrays of other libraries as signals: each comes back as its own kind, on its own device."""

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs

from .oracles import noise, path

N, HEAT = 12, gs.responses.heat(1)
A = path(N)
KNOWN = np.arange(N) % 3 == 0


def as_strict(array):
    """On a device that NumPy cannot read, as it could not a GPU's."""
    return strict.asarray(array, device=strict.Device("device1"))


def as_tensor(array):
    return pytest.importorskip("torch").asarray(array)


def as_numpy(array):
    if isinstance(array, type(as_strict([0.0]))):
        array = array.to_device(strict.Device("CPU_DEVICE"))
    return np.from_dlpack(array)


def walk(device):
    return gs.laplacian(A, "random_walk", device=device)


def one(L):
    return gs.prepare_filter(gs.responses.tikhonov(1), L)


def bank(L):
    return gs.prepare_filter([HEAT, np.cos], L)


# Each takes an operator and a function that converts an array, and gives one array.
X, BANDS = noise(N, 2), noise(2, N, 2)
CALLS = {
    "L @": lambda L, to: L @ to(X),
    "H @": lambda L, to: one(L) @ to(X),
    "bank @": lambda L, to: bank(L) @ to(X),
    "bank.T @": lambda L, to: bank(L).T @ to(BANDS),
    "bank.H @": lambda L, to: bank(L).H @ to(BANDS),
    "bank.solve": lambda L, to: bank(L).solve(to(BANDS)),
    "H.solve": lambda L, to: one(L).solve(to(X)),
    "matvec": lambda L, to: L.matvec(to(X[:, 0].copy())),
    "rmatvec": lambda L, to: one(L).rmatvec(to(X[:, 0].copy())),
    "apply_filter": lambda L, to: gs.apply_filter(HEAT, L, to(X)),
    "by keyword": lambda L, to: gs.apply_filter(HEAT, L, x=to(X)),
    "complex": lambda L, to: gs.apply_filter(HEAT, L, to(X + 1j * X[::-1])),
    "single": lambda L, to: gs.apply_filter(HEAT, L, to(X.astype("f4"))),
    "integers": lambda L, to: gs.apply_filter(HEAT, L, to(np.arange(N))),
    "solve": lambda L, to: gs.solve(L, to(X), shift=1),
    "interpolate": lambda L, to: gs.interpolate(L, to(X), to(KNOWN)),
    "transform": lambda L, to: gs.eigenbasis(L, 4).transform(to(X)),
    "inverse_transform": lambda L, to: gs.eigenbasis(L, 4).inverse_transform(to(X[:4])),
    "EigenFilter": lambda L, to: gs.EigenFilter(HEAT, gs.eigenbasis(L, N)) @ to(X),
    "pagerank": lambda L, to: gs.pagerank(A, restart=to(X[:, 0] ** 2)),
}
each_kind = pytest.mark.parametrize("convert", [as_strict, as_tensor])


@each_kind
@pytest.mark.parametrize("device", ["scipy", "cuda"], indirect=True)
@pytest.mark.parametrize("call", CALLS)
def test_the_result_is_of_the_signals_kind(call, device, convert):
    L, model = walk(device), convert(X)
    found, expected = CALLS[call](L, convert), CALLS[call](L, np.asarray)
    assert (type(found), found.device) == (type(model), model.device)
    assert_array_equal(as_numpy(found), expected, strict=True)


@each_kind
def test_calls_that_give_no_signal_take_them_too(convert):
    L, points = gs.laplacian(A), np.linspace(0, 3)
    y = gs.apply_filter(HEAT, L, X)
    assert_array_equal(*(gs.fit_spline(L, to(X), to(y))(points) for to in (convert, np.asarray)))
    assert_allclose(gs.effective_resistance(L, convert(np.array([[0, 5]]))), [5])


@each_kind
def test_plots_take_them_too(convert):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    ax = gs.plot.signal(A, convert(X[:, 0].copy()), convert(X))
    drawn = [part.get_array() for part in ax.collections if part.get_array() is not None]
    assert_array_equal(np.sort(drawn[-1]), np.sort(X[:, 0]))
    pyplot.close(ax.figure)


def test_a_tensor_that_needs_gradients_is_sent_to_the_right_place():
    for call in set(CALLS) - {"integers", "interpolate"}:
        with pytest.raises(TypeError, match=r"graphspec\.torch"):
            CALLS[call](walk(None), lambda array: as_tensor(array).requires_grad_())


def test_tensors_that_numpy_cannot_share():
    torch, L = pytest.importorskip("torch"), walk(None)
    x = as_tensor(X + 1j * X[::-1])
    assert_allclose((L @ x.conj()).numpy(), L @ x.numpy().conj())
    assert_allclose((L @ x.conj().imag).numpy(), L @ -x.numpy().imag)
    assert_allclose((L @ x.real.T.contiguous().T).numpy(), L @ X)
    half = x.real.to(torch.bfloat16)
    assert_array_equal((L @ half).numpy(), L @ half.float().numpy(), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: gs.graphs.knn(x.reshape(-1, 1), 2).toarray(),
        lambda x: gs.ChebyshevFilter.from_coefficients(x, gs.laplacian(A)) @ noise(N),
        lambda x: gs.EigenFilter(x, gs.eigenbasis(gs.laplacian(A), N)) @ noise(N),
        lambda x: gs.nn.NodeRegressor(rng=0).fit(A, x.reshape(-1, 1) % 3, x).predict(),
    ],
)
def test_points_coefficients_and_labels_in_bfloat16(call):
    squares = np.arange(N, dtype=np.float32) ** 2
    assert_allclose(call(as_tensor(squares).bfloat16()), call(squares))


def test_a_sparse_tensor_of_points_gets_advice():
    with pytest.raises(TypeError, match="to_dense"):
        gs.graphs.knn(as_tensor(noise(N, 2)).to_sparse(), 2)
