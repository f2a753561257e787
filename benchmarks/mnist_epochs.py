"""The time of an epoch of each MNIST network, beside the same network in PyTorch."""

import warnings

import numpy as np
import torch

from graphspec import nn

from . import peers
from .harness import best_times, print_table, require_agreement, save
from .mnist import NETWORKS

BATCH, STEPS, STEPS_IN_AN_EPOCH = 128, 30, 430


def padded(matrix):
    """Each row's columns, and the place of each entry. Short rows repeat their last."""
    lengths = np.diff(matrix.indptr)
    places = matrix.indptr[:-1, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
    return (
        torch.tensor(matrix.indices[places]).long(),
        places,
        np.arange(lengths.max()) < lengths[:, None],
    )


def in_torch(layer, params):
    """A function of (x, training) that does what the layer does. It adds to `params`."""
    own = {key: torch.tensor(value) for key, value in layer.params.items()}
    if isinstance(layer, nn.LocallyConnected):
        neighbours, places, real = padded(layer.support)
        own["weight"], real = own["weight"][places], torch.tensor(real)[:, :, None, None]
    params += [value.requires_grad_() for value in own.values()]
    W, bias = own.get("weight"), own.get("bias")

    match layer:
        case nn.Dense():
            return lambda x, _: torch.addmm(bias, x, W)
        case nn.ReLU():
            return lambda x, _: x.relu()
        case nn.Dropout():
            return lambda x, training: torch.dropout(x, layer.rate, training)
        case nn.Flatten():
            return lambda x, _: x.flatten(0, 1).T
        case nn.Pool():
            members = padded(layer._tables(np.ones(1))[0]._pattern.numbered())[0]
            return lambda x, _: (
                x.index_select(0, members.ravel()).unflatten(0, members.shape).amax(1)
            )
        case nn.LocallyConnected():

            def local(x, _):
                gathered = x.index_select(0, neighbours.ravel()).view(len(x), -1, x.shape[2])
                return (W * real).flatten(1, 2).mT @ gathered + bias[:, None]

            return local
        case nn.SpectralConv():
            V = torch.tensor(layer._vectors[8][0], dtype=torch.float32)
            K = None if layer._spline is None else torch.tensor(layer._spline, dtype=torch.float32)

            def spectral(x, _):
                F = W if K is None else torch.tensordot(K, W, 1)
                return torch.tensordot(V, F.mT * torch.tensordot(V.T, x, 1), 1) + bias[:, None]

            return spectral
        case nn.ChebConv():
            M = peers.doubled_shifted(layer._operator, layer.interval, np.float32)
            M = torch.sparse_csr_tensor(M.indptr, M.indices, M.data, M.shape)

            def chebyshev(x, _):
                terms = [x[:, 0], M @ x[:, 0] / 2]
                for _ in range(layer.degree - 1):
                    terms.append(torch.addmm(terms[-2], M, terms[-1], beta=-1))
                return W[:, 0].T @ torch.stack(terms, 1) + bias[:, None]

            return chebyshev


def measure(name):
    net = nn.Sequential(*NETWORKS[name][0](np.random.default_rng(0))).to(dtype=np.float32)
    nodes = 784 if name.startswith("784") else 400
    x, labels = (
        np.random.default_rng(0).random((nodes, BATCH, 1), np.float32),
        np.arange(BATCH) % 10,
    )
    params, optimizer = [], nn.Adam(net.params, 1e-3)
    functions = [in_torch(layer, params) for layer in net.layers]
    their_optimizer, targets = torch.optim.Adam(params, 1e-3, fused=True), torch.tensor(labels)
    signals = torch.tensor(x).mT.contiguous()  # with the batch last, which suits PyTorch too

    def forward(training):
        h = signals
        for function in functions:
            h = function(h, training)
        return h

    def theirs():
        for _ in range(STEPS):
            their_optimizer.zero_grad()
            torch.nn.functional.cross_entropy(forward(True), targets).backward()
            their_optimizer.step()

    def ours():
        batch = x, lambda logits: nn.softmax_cross_entropy(logits, labels)
        nn.train(net, optimizer, lambda: [batch] * STEPS, epochs=1, rng=0, progress=False)

    require_agreement(name, forward(False).detach().numpy(), net(x), 1e-4)
    seconds = best_times({"graphspec": ours, "PyTorch": theirs}, 4)
    row = {key: value * STEPS_IN_AN_EPOCH / STEPS for key, value in seconds.items()}
    return {"network": name} | row | {"ratio": row["PyTorch"] / row["graphspec"]}


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        rows = [measure(name) for name in NETWORKS]
    print(f"Seconds for {STEPS_IN_AN_EPOCH} batches of {BATCH}, from timing {STEPS}:")
    print_table(rows)
    save("mnist_epochs", {"rows": rows})
