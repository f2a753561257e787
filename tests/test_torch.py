import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphspec as gs

from .oracles import noise, ring

torch = pytest.importorskip("torch")
bridge = pytest.importorskip("graphspec.torch")
A = ring(5, np.arange(1.0, 6))


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_gradcheck_of_prepared_filters(dtype):
    L, bank = gs.laplacian(A, "random_walk"), [np.cos, lambda lam: np.exp(1j * lam)]
    W = gs.ChebyshevFilter(bank, L, degree=4)
    for H in (
        L,
        gs.ChebyshevFilter(np.cos, L),
        W,
        W.T,
        W.H,
        gs.EigenFilter(bank, gs.eigenbasis(L, 3)),
    ):
        shape = (2, 5) if type(H) is type(W.T) else (5, 2)
        x = torch.tensor(noise(*shape, dtype=dtype), requires_grad=True)
        assert_allclose(bridge.apply_filter(H, x).detach(), H @ noise(*shape, dtype=dtype))
        assert torch.autograd.gradcheck(lambda x, H=H: bridge.apply_filter(H, x), [x])
    assert torch.autograd.gradgradcheck(lambda x: bridge.apply_filter(W, x).abs().pow(3), [x])


def test_gradcheck_of_the_spline_module(device):
    L = gs.laplacian(A, "normalized", device=device)
    module, x = (
        bridge.SplineFilter(L, 5, 6, start=np.cos).double(),
        torch.tensor(noise(5, 2), requires_grad=True),
    )
    assert_allclose(
        module(x).detach(), gs.apply_filter(module.response, L, noise(5, 2), method="exact")
    )

    def function(x, weight):
        return torch.func.functional_call(module, {"weight": weight}, x)

    assert torch.autograd.gradcheck(function, [x, module.weight])


def test_tensors_cross_without_a_copy():
    x = torch.ones(5, 3, requires_grad=True)
    array = bridge._array(x)
    assert array.ctypes.data == x.data_ptr() == bridge._tensor(array).data_ptr()
    y = bridge.SplineFilter(gs.laplacian(A))(x.T.contiguous().T)
    y.sum().backward()  # the gradient of a sum has strides of 0
    assert_allclose(x.grad, 1, rtol=1e-5)


@pytest.mark.gpu
def test_cuda_tensors():
    if not torch.cuda.is_available():
        pytest.skip("needs a real GPU")
    L = gs.laplacian(A, device="cuda")
    x, H = (
        torch.tensor(noise(5, 2), requires_grad=True, device="cuda"),
        gs.ChebyshevFilter(np.cos, L),
    )
    assert torch.autograd.gradcheck(lambda x: bridge.apply_filter(H, x), [x])
    assert torch.autograd.gradcheck(bridge.SplineFilter(L, start=np.cos).double().cuda(), [x])


def test_a_rational_filter_has_a_gradient():
    H = gs.RationalFilter(
        [gs.responses.heat(1e4), gs.responses.power(-1)], gs.laplacian(ring(9)), tol=1e-11
    )
    x = torch.tensor(noise(9, 2), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: bridge.apply_filter(H, x), x, atol=1e-4)
