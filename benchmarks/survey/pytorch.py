"""The bridge to PyTorch, beside loops of its own sparse products. Gradients are included."""

import warnings

import numpy as np
import scipy.sparse as sp

import graphspec as gs

from .. import by_hand, data
from ..contests import Contest, relative_error
from .jobs import job

COLUMNS = 4


def by_torch_sparse(scene):
    """The function from Chebyshev coefficients and a tensor to their sum."""
    import torch

    M = -2 * by_hand.normalized(scene.A)
    with warnings.catch_warnings(action="ignore"):  # that its CSR tensors are in beta
        M = torch.sparse_csr_tensor(M.indptr, M.indices, M.data, M.shape, dtype=torch.float32)

    class Symmetric(torch.autograd.Function):
        """PyTorch's own backward pass would transpose the matrix for every product."""

        forward = backward = staticmethod(lambda _, x: M @ x)

    class Product:
        __matmul__ = staticmethod(Symmetric.apply)

    return lambda coefficients, x: by_hand.chebyshev_sum(Product(), coefficients, x)


def with_gradients(scene, function, *parameters):
    import torch

    x = torch.tensor(scene.X[:, :COLUMNS], dtype=torch.float32, requires_grad=True)

    def run():
        y = function(x)
        gradients = torch.autograd.grad(y.square().sum(), [x, *parameters])
        return [tensor.detach().numpy() for tensor in (y, *gradients)]

    return run


@job("torch.apply_filter", title="torch.apply_filter, prepared")
def apply_filter(scene):
    from graphspec.torch import apply_filter

    H = gs.prepare_filter(gs.responses.heat(3), gs.laplacian(scene.A, "normalized"), tol=1e-4)
    series, coefficients = by_torch_sparse(scene), by_hand.heat_coefficients(3, 2, 1e-4).tolist()
    return Contest(
        with_gradients(scene, lambda x: apply_filter(H, x)),
        {"torch.sparse": with_gradients(scene, lambda x: series(coefficients, x))},
        2e-3,
    )


@job("torch.SplineFilter", title="torch.SplineFilter, prepared")
def spline_filter(scene):
    import torch

    from graphspec.torch import SplineFilter

    L, series = gs.laplacian(scene.A, "normalized"), by_torch_sparse(scene)
    module = SplineFilter(L, start=gs.responses.heat(1))
    matrix, weight = torch.tensor(gs.nn.SplineConv(L).series, dtype=torch.float32), module.weight
    return Contest(
        with_gradients(scene, module, weight),
        {"torch.sparse": with_gradients(scene, lambda x: series(matrix @ weight, x), weight)},
        1e-3,
    )


@job("torch.laplacian_encodings", title="torch.laplacian_encodings, molecules")
def encodings(scene):
    from graphspec.torch import laplacian_encodings

    graphs = data.molecules(max(1, scene.n // 35), scene.rng())
    A = sp.block_diag(graphs, format="csr")
    batch = np.repeat(np.arange(len(graphs)), [graph.shape[0] for graph in graphs])

    def peer():
        bases = (np.linalg.eigh(by_hand.dense_normalized_laplacian(graph)) for graph in graphs)
        return np.vstack([vectors[:, 1:3] for _, vectors in bases])

    return Contest(
        lambda: laplacian_encodings(A, 2, batch),
        {"eigh": peer},
        1e-5,
        lambda ours, theirs: relative_error(abs(ours.numpy()), abs(theirs)),
    )


def beside_geometric(scene, name, *arguments):
    import torch
    import torch_geometric.nn

    import graphspec.torch

    edge_index = torch.tensor(np.array(scene.A.tocoo().coords), dtype=torch.long)
    ours, theirs = (
        getattr(each, name)(*arguments) for each in (graphspec.torch, torch_geometric.nn)
    )
    ours.load_state_dict(theirs.state_dict())
    return Contest(
        with_gradients(scene, lambda x: ours(x, edge_index)),
        {"PyTorch Geometric": with_gradients(scene, lambda x: theirs(x, edge_index))},
        1e-3,
    )


@job("torch.GCNConv")
def gcn(scene):
    return beside_geometric(scene, "GCNConv", COLUMNS, 16)


@job("torch.ChebConv")
def chebyshev(scene):
    return beside_geometric(scene, "ChebConv", COLUMNS, 16, 3)


@job("torch.APPNP")
def appnp(scene):
    return beside_geometric(scene, "APPNP", 10, 0.1)
