import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import graphspec as gs

from .oracles import dense_laplacian, noise, path, ring, star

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


@pytest.mark.parametrize("scale", [None, 0.05])
def test_gradcheck_of_the_spline_module(device, scale):
    L = gs.laplacian(A, "normalized", device=device)
    module, x = (
        bridge.SplineFilter(L, 5, 6, start=np.cos, scale=scale).double(),
        torch.tensor(noise(5, 2), requires_grad=True),
    )
    assert_allclose(
        module(x).detach(), gs.apply_filter(module.response, L, noise(5, 2), method="exact")
    )

    def function(x, weight):
        return torch.func.functional_call(module, {"weight": weight}, x)

    assert torch.autograd.gradcheck(function, [x, module.weight])


def test_a_scaled_module_follows_a_stiff_response_and_keeps_its_scale():
    L, g, x = gs.laplacian(path(300)), gs.responses.heat(1000), noise(300)
    module = bridge.SplineFilter(L, 16, 20, start=g, scale=3e-3).double()
    expected = gs.testing.reference(g, L, x)
    assert_allclose(module(torch.tensor(x)).detach(), expected, atol=1e-4)
    other = bridge.SplineFilter(L, 16).double()
    other.load_state_dict(module.state_dict())
    compiled = torch.compile(other, fullgraph=True, backend="aot_eager")
    assert_allclose(compiled(torch.tensor(x)).detach(), expected, atol=1e-4)
    other.load_state_dict(bridge.SplineFilter(L, 16).state_dict())
    assert other.scale is None


def test_a_scaled_module_does_not_keep_the_graphs_that_it_has_seen():
    module, L = bridge.SplineFilter(scale=0.1), gs.laplacian(A, "normalized")
    module(torch.ones(5), L).sum().backward()
    alive = weakref.ref(L)
    del L
    gc.collect()
    assert alive() is None


def test_tensors_cross_without_a_copy():
    x = torch.ones(5, 3, requires_grad=True)
    array = bridge._arrays.array_of(x)
    assert array.ctypes.data == x.data_ptr() == bridge._arrays.tensor_of(array).data_ptr()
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


def test_forward_derivatives_and_function_transforms():
    L, x = gs.laplacian(A, "normalized"), torch.tensor(noise(5))
    H, module = gs.prepare_filter(np.cos, L), bridge.SplineFilter(L, start=np.cos).double()
    for f in lambda x: bridge.apply_filter(H, x), module:
        matrix = f(torch.eye(5).double()).detach()
        for jacobian in torch.func.jacfwd, torch.func.jacrev:
            assert_allclose(jacobian(f)(x).detach(), matrix, atol=1e-12)
        along = torch.compile(lambda x, f=f: torch.func.jvp(f, (x,), (x,))[1], backend="aot_eager")
        assert_allclose(along(x).detach(), matrix @ x, atol=1e-12)

    def of_weights(weight):
        return torch.func.functional_call(module, {"weight": weight}, x)

    assert torch.autograd.gradcheck(of_weights, [module.weight], check_forward_ad=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.func.hessian(lambda x: module(x).square().sum())(x)


def test_a_new_graph_for_each_batch_is_not_compiled_anew():
    graphs, module = [], bridge.SplineFilter(start=np.cos)

    def count(graph, inputs):
        graphs.append(graph)
        return graph

    step = torch.compile(lambda x, L: module(2 * x, L).square().sum(), backend=count)
    for weight in range(1, 6):
        L = gs.laplacian(ring(5, np.arange(1.0, 6) ** weight), "normalized")
        assert step(x := torch.randn(5), L) == module(2 * x, L).square().sum()
    assert len(graphs) <= 2


def test_the_operators_pass_opcheck():
    L, x = gs.laplacian(A), torch.tensor(noise(5, 2), requires_grad=True)
    for H in L, gs.prepare_filter([np.cos, lambda lam: 1j * lam], L):
        torch.library.opcheck(bridge._operators._linear, (x, bridge.handle_of(H), False))
    c, variable = torch.tensor(noise(4), requires_grad=True), (0.0, 20.0, 0.0, 20.0, 0.0, 0.0)
    torch.library.opcheck(bridge._operators._series, (x, c, bridge.handle_of(L), *variable))


def test_compile_and_autocast():
    L = gs.laplacian(A, "normalized")
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), bridge.SplineFilter(L, start=np.cos))

    def loss(H, x):
        return bridge.apply_filter(H, model(x)).square().sum()

    compiled, x = torch.compile(loss, fullgraph=True, backend="aot_eager"), torch.randn(5, 3)
    for t in 1, 9:  # another filter must not reuse the first one's code
        H = gs.prepare_filter(gs.responses.heat(t), L)
        ours, eager = (
            torch.autograd.grad(f(H, x), [*model.parameters()]) for f in (compiled, loss)
        )
        torch.testing.assert_close(ours, eager)
    with torch.autocast("cpu", torch.bfloat16):
        narrow = loss(H, x)
    narrow.backward()
    torch.testing.assert_close(narrow, loss(H, x), rtol=0.05, atol=0.01)


def test_a_graph_gets_the_same_response_alone_and_in_a_batch():
    module, x = bridge.SplineFilter(domain=(0, 12), start=np.cos), torch.randn(15, 2)
    batch = gs.laplacian(sp.block_diag([path(5), star(10)]))
    alone = module(x[:5], gs.laplacian(path(5)))
    torch.testing.assert_close(module(x, batch)[:5], alone)
    other = bridge.SplineFilter(batch, degree=3)
    other.load_state_dict(module.state_dict())
    torch.testing.assert_close(other(x)[:5], alone)
    other.load_state_dict({"weight": module.weight})
    assert other.interval == batch.bounds
    with pytest.raises(ValueError, match="domain="):
        module(x, gs.laplacian(star(15)))


def test_encodings_of_a_batch():
    geometric = pytest.importorskip("torch_geometric.data")
    parts = [path(7), path(1), path(3), path(7) + star(7), path(520)]
    graphs = [
        geometric.Data(edge_index=torch.tensor(np.array(G.nonzero())).long(), num_nodes=G.shape[0])
        for G in parts
    ]
    encodings = bridge.laplacian_encodings(geometric.Batch.from_data_list(graphs), 3)
    for G, found in zip(parts, encodings.split([G.shape[0] for G in parts])):
        expected = np.linalg.eigh(dense_laplacian(G > 0, "normalized"))[1][:, 1:4]
        expected = np.pad(expected, [(0, 0), (0, 3 - expected.shape[1])])
        assert_allclose(abs(found.numpy()), abs(expected), atol=1e-5)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_tensors_as_adjacencies():
    tensor = torch.tensor(A.toarray())
    for form in tensor, tensor.to_sparse(1), tensor.to_sparse_csr(), tensor.bfloat16().to_sparse():
        assert_allclose(gs.laplacian(form).tocsr().toarray(), dense_laplacian(A))
    geometric, ends = pytest.importorskip("torch_geometric.data"), torch.tensor([[0, 1], [1, 0]])
    learned = geometric.Data(
        edge_index=ends, edge_weight=torch.ones(2, requires_grad=True), num_nodes=2
    )
    for form in tensor.to_sparse().requires_grad_(), learned:
        for build in gs.magnetic_laplacian, gs.propagator, gs.operator:
            with pytest.raises(ValueError, match="detach"):
                build(form)


def test_bond_types_are_not_weights():
    Data = pytest.importorskip("torch_geometric.data").Data
    edges = {"edge_index": torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), "num_nodes": 3}
    typed = Data(edge_attr=torch.tensor([0, 0, 3, 3]), **edges)
    assert torch.equal(*(bridge.laplacian_encodings(each, 2) for each in (typed, Data(**edges))))


def test_a_module_that_is_built_on_another_default_device():
    L, x = gs.laplacian(A, "normalized"), torch.ones(5, 2)
    usual = bridge.SplineFilter(L, start=np.cos)
    with torch.device("meta"):
        module = bridge.SplineFilter(L, start=np.cos)
        assert module(torch.ones(5, 2)).shape == (5, 2)
        state = usual.state_dict()
    module.to_empty(device="cpu").reset_parameters()
    assert torch.equal(module(x), usual(x))
    module.load_state_dict(state)
    assert torch.equal(module(x), usual(x))


def test_vmap_filters_once(monkeypatch):
    L, x, crossings = gs.laplacian(A, "normalized"), torch.tensor(noise(50, 5)), []
    W, module = gs.prepare_filter([np.cos, np.sin], L), bridge.SplineFilter(L, start=np.cos)
    array_of = bridge._operators.array_of
    monkeypatch.setattr(bridge._operators, "array_of", lambda x: crossings.append(1) or array_of(x))
    for f in lambda x: bridge.apply_filter(W, x), module:
        crossings.clear()
        found = torch.func.vmap(f)(x)
        assert len(crossings) == 1
        torch.testing.assert_close(found, torch.stack([*map(f, x)]))


def test_the_operators_are_kept_out_of_cuda_graphs():
    for name in "linear", "series", "series_gradients":
        assert torch.Tag.cudagraph_unsafe in getattr(torch.ops.graphspec, name).default.tags


def test_a_cuda_tensor_brings_its_stream(monkeypatch):
    cuda = SimpleNamespace(Stream=SimpleNamespace(from_external=lambda s: s.__cuda_stream__()))
    backend = SimpleNamespace(xp=SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(bridge._arrays, "choose_backend", lambda _: backend)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda k: SimpleNamespace(cuda_stream=70 + k))
    assert bridge._arrays.on_its_stream(SimpleNamespace(is_cuda=True, device=1)) == (0, 71)
