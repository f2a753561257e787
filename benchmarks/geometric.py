"""Training steps beside PyTorch Geometric's, and the accuracy of gradients to edge weights.

Run `python -m benchmarks.geometric`, with `gradients` after it for the second.
"""

import sys
import time
import warnings
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
import torch
import torch_geometric.nn as geometric
from torch.nn.functional import cross_entropy, dropout

import graphspec as gs
import graphspec.torch as ours

from . import data


class Unpropagated(torch.nn.Linear):
    """A layer's dense part alone, which is a floor under any library's time."""

    def __init__(self, inputs, outputs, K=1):
        super().__init__(inputs, K * outputs)
        self.outputs = outputs

    def forward(self, x, graph):
        return super().forward(x)[:, : self.outputs]


NO_GRAPH = SimpleNamespace(
    GCNConv=Unpropagated, ChebConv=Unpropagated, APPNP=lambda *_: lambda x, graph: x
)


class Network(torch.nn.Module):
    """Two layers, with dropout between them."""

    def __init__(self, library, name, sizes, **options):
        super().__init__()
        inputs, hidden, outputs = sizes
        make = {
            "GCNConv": lambda i, o: library.GCNConv(i, o, **options),
            "ChebConv": lambda i, o: library.ChebConv(i, o, K=3),
            "APPNP": torch.nn.Linear,
        }[name]
        self.first, self.second = make(inputs, hidden), make(hidden, outputs)
        self.spread = library.APPNP(10, 0.1, **options) if name == "APPNP" else None

    def forward(self, x, graph):
        edges = () if self.spread else (graph,)
        x = self.second(dropout(self.first(x, *edges).relu(), 0.5, self.training), *edges)
        return self.spread(x, graph) if self.spread else x


def stepper(network, batches):
    optimizer = torch.optim.Adam(network.parameters(), 0.01)

    def step(k):
        x, graph, y = batches(k)
        optimizer.zero_grad()
        cross_entropy(network(x, graph), y).backward()
        optimizer.step()

    return step


def milliseconds(steps, rounds=5, count=12):
    """The median of each, timed in turns."""
    times = {name: [] for name in steps}
    for turn in range(rounds):
        for name, step in steps.items():
            for k in range(turn * count, (turn + 1) * count):
                start = time.perf_counter()
                step(k)
                times[name].append(time.perf_counter() - start)
    return {name: 1000 * np.median(each[count:]) for name, each in times.items()}


def edge_index_of(A):
    return torch.tensor(np.array(sp.coo_array(A).coords), dtype=torch.long)


def report(title, steps):
    times = milliseconds(steps)
    own = times.pop("ours")
    peers = ", ".join(f"{name} {ms:.1f} ms ({ms / own:.1f} times)" for name, ms in times.items())
    print(f"{title:<24}{own:6.1f} ms; {peers}")


def on_pubmed():
    A = data.stored("pubmed")
    edge_index = edge_index_of(A)
    x = torch.tensor(data.stored("pubmed", "attr").toarray(), dtype=torch.float32)
    y = torch.randint(3, (len(x),))
    ones = torch.ones(edge_index.shape[1])
    adj_t = torch.sparse_coo_tensor(edge_index, ones, A.shape).to_sparse_csr()
    for name, hidden in ("GCNConv", 16), ("ChebConv", 16), ("APPNP", 64):

        def on(graph, library, name=name, hidden=hidden, **options):
            network = Network(library, name, (x.shape[1], hidden, 3), **options)
            return stepper(network, lambda _: (x, graph, y))

        steps = {"ours": on(edge_index, ours), "edge_index": on(edge_index, geometric)}
        if name != "ChebConv":  # which takes neither
            steps["cached"] = on(edge_index, geometric, cached=True)
            steps["cached CSR"] = on(adj_t, geometric, cached=True)
        steps["no graph"] = on(edge_index, NO_GRAPH)
        report(f"Pubmed, {name}", steps)


def on_batches(size):
    rng, batches = np.random.default_rng(0), []
    for _ in range(60):
        A = sp.block_diag(data.molecules(size, rng))
        batches.append(
            (torch.randn(A.shape[0], 16), edge_index_of(A), torch.randint(3, A.shape[:1]))
        )

    def fresh(k):
        x, edge_index, y = batches[k]
        return x, edge_index.clone(), y

    for name in "GCNConv", "ChebConv", "APPNP":
        libraries = {"ours": ours, "edge_index": geometric}
        networks = {key: Network(each, name, (16, 64, 3)) for key, each in libraries.items()}
        report(
            f"{size} molecules, {name}", {key: stepper(net, fresh) for key, net in networks.items()}
        )


def gradients():
    """Relative errors at the default tolerance, against automatic derivatives of a dense `eigh`."""
    rng, R, n = np.random.default_rng(0), gs.responses, 400
    half = sp.triu(gs.graphs.knn(rng.random((n, 2)), 8), format="coo")
    ends, weights = edge_index_of(half), torch.tensor(half.data, requires_grad=True)
    x, dy = torch.tensor(rng.standard_normal((2, n, 4)))
    responses = {
        "heat(1)": (R.heat(1), lambda lam: (-lam).exp()),
        "heat(300)": (R.heat(300), lambda lam: (-300 * lam).exp()),
        "tikhonov(100)": (R.tikhonov(100), lambda lam: 1 / (1 + 100 * lam)),
        "cos(3 λ)": (lambda lam: np.cos(3 * lam), lambda lam: (3 * lam).cos()),
        "1 / √(λ + 0.01)": (R.power(-0.5, 0.01), lambda lam: (lam + 0.01) ** -0.5),
    }
    for kind in "combinatorial", "normalized", "random_walk":
        for name, (g, dense_g) in responses.items():
            W = torch.sparse_coo_tensor(ends, weights, (n, n))
            A = W.to_dense() + W.to_dense().T
            roots = torch.ones(n, 1) if kind == "combinatorial" else A.sum(1, keepdim=True).sqrt()
            lam, V = torch.linalg.eigh((A.sum(1).diag() - A) / roots / roots.T)
            scale = roots if kind == "random_walk" else 1
            y = V @ (dense_g(lam)[:, None] * (V.T @ (scale * x))) / scale
            (expected,), errors = torch.autograd.grad(y, weights, dy, retain_graph=True), []
            for method in "chebyshev", "rational", "exact":
                if method == "exact" and isinstance(g, R.Power):
                    continue
                H = gs.prepare_filter(g, gs.laplacian(W, kind, symmetrize="sum"), method=method)
                (found,) = torch.autograd.grad(
                    ours.apply_filter(H, x), weights, dy, retain_graph=True
                )
                errors.append(f"{method} {(found - expected).norm() / expected.norm():.0e}")
            print(f"{kind:<15}{name:<17}{', '.join(errors)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # that PyTorch's sparse tensors are in beta
    if sys.argv[1:] == ["gradients"]:
        gradients()
    else:
        on_pubmed()
        on_batches(32)
        on_batches(256)
