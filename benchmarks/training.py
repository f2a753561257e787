"""The time of an epoch beside PyTorch Geometric, of a whole fit, and memory on a large graph."""

import argparse
import resource
import time
import warnings

import numpy as np

from graphspec import nn

from . import data
from .accuracy import CITATIONS, load
from .harness import best_times, print_table, save


def geometric_epochs(A, X, y, train, val, count):
    """With sparse features, cached normalisation, and each of its two kinds of adjacency."""
    import torch
    from torch.nn.functional import cross_entropy, dropout
    from torch_geometric.nn import GCNConv

    def tensor(M):
        return torch.sparse_csr_tensor(M.indptr, M.indices, M.data.astype(np.float32), M.shape)

    x, labels = tensor(nn.row_normalize(X).tocsr().sorted_indices()), torch.tensor(y)

    def prepare(graph):
        first, second = (
            GCNConv(*shape, bias=False, cached=True)
            for shape in [(X.shape[1], 16), (16, int(y.max()) + 1)]
        )
        groups = [
            {"params": first.parameters(), "weight_decay": 5e-4},
            {"params": second.parameters()},
        ]
        optimizer = torch.optim.Adam(groups, 0.01)

        def forward(training):
            values = dropout(x.values(), 0.5, training)
            dropped = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
            return second(dropout(first(dropped, graph).relu(), 0.5, training), graph)

        def run():
            for _ in range(count):
                optimizer.zero_grad()
                cross_entropy(forward(True)[train], labels[train]).backward()
                optimizer.step()
                with torch.no_grad():
                    cross_entropy(forward(False)[val], labels[val]).item()

        return run

    return {"edges": prepare(torch.tensor(np.array(A.nonzero())).long()), "CSR": prepare(tensor(A))}


def measure(name):
    A, X, y, ((train, val, _),) = load(name)

    def fit(model="gcn", **options):
        return lambda: nn.NodeClassifier(model, rng=0, progress=False, **options).fit(
            A, X, y, train=train, val=val
        )

    # The difference of two fits that never stop early leaves out the preparation.
    runs = {"short": fit(epochs=1), "long": fit(epochs=401, patience=999), "fit": fit()}
    with warnings.catch_warnings(action="ignore"):
        seconds = best_times(runs | geometric_epochs(A, X, y, train, val, 10), 4)
    ours, theirs = (
        (seconds["long"] - seconds["short"]) / 400,
        min(seconds["edges"], seconds["CSR"]) / 10,
    )
    return {
        "graph": name,
        "gcn epoch, ms": 1e3 * ours,
        "PyTorch Geometric, ms": 1e3 * theirs,
        "ratio": theirs / ours,
        "gcn fit, s": seconds["fit"],
        "spectral fit, s": best_times({"fit": fit("spectral")}, 2)["fit"],  # one loads kernels
    }


def million_nodes():
    """A few epochs of each model; memory does not grow with more."""
    A, rng = data.grid(1000), np.random.default_rng(0)
    X = rng.standard_normal((10**6, 64), np.float32)
    y = np.where(rng.random(10**6) < 0.1, X[:, :8].argmax(axis=1), -1)
    for model in "gcn", "spectral":
        start = time.perf_counter()
        nn.NodeClassifier(model, rng=0, epochs=3, progress=False).fit(A, X, y)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{model}: 3 epochs in {time.perf_counter() - start:.0f} s; process peak {peak:.2f} GB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--million", action="store_true", help="measure memory instead")
    if parser.parse_args().million:
        return million_nodes()
    rows = [measure(name) for name in CITATIONS]
    print_table(rows)
    save("training", {"rows": rows})


if __name__ == "__main__":
    main()
