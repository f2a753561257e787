"""The scikit-learn estimators and the positional encodings, beside the originals."""

import warnings
from functools import partial

import numpy as np
import torch
from sklearn import cluster, manifold
from sklearn.neighbors import kneighbors_graph
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import AddLaplacianEigenvectorPE

import graphspec as gs
import graphspec.sklearn as ours
from graphspec.torch import laplacian_encodings

from . import data
from .harness import best_times, print_table, save

# ARPACK's factorisation takes minutes on these graphs, and multigrid does in 30 dimensions.
SOLVERS = {3: ["amg", "lobpcg"], 30: ["lobpcg"]}


def estimators(dimensions):
    """On one graph of 100,000 points, in eight overlapping groups."""
    rng = np.random.default_rng(0)
    points = (
        rng.normal(size=(100_000, dimensions))
        + rng.normal(size=(8, dimensions))[rng.integers(8, size=100_000)] * 3 / dimensions**0.5
    )
    A = 1.0 * (gs.graphs.knn(points, 10) > 0) if dimensions > 12 else kneighbors_graph(points, 10)
    A, options = A.maximum(A.T), {"affinity": "precomputed", "random_state": 0}
    for name, theirs in ("SpectralEmbedding", manifold), ("SpectralClustering", cluster):
        getattr(ours, name)(8, **options).fit(A)  # loads the kernels
        runs = {
            solver: getattr(theirs, name)(8, eigen_solver=solver, **options).fit
            for solver in SOLVERS[dimensions]
        }
        runs["graphspec"] = getattr(ours, name)(8, **options).fit
        with warnings.catch_warnings(action="ignore"):
            seconds = best_times({who: partial(fit, A) for who, fit in runs.items()}, 2)
        own, best = seconds.pop("graphspec"), min(seconds, key=seconds.get)
        yield {
            "job": f"{name}, {dimensions}-D",
            "graphspec": own,
            "peer": best,
            "its time": seconds[best],
            "×": seconds[best] / own,
        }


def encodings():
    """For 512 graphs of 10 to 50 nodes."""
    rng, graphs = np.random.default_rng(0), []
    for n in rng.integers(10, 50, 512):
        A = data.undirected(np.arange(1, n), rng.integers(np.arange(1, n)), n)
        graphs.append(Data(edge_index=torch.tensor(np.array(A.nonzero())).long(), num_nodes=int(n)))
    batch, transform = (
        Batch.from_data_list(graphs),
        AddLaplacianEigenvectorPE(8, is_undirected=True),
    )
    own, theirs = best_times(
        {0: lambda: laplacian_encodings(batch, 8), 1: lambda: [*map(transform, graphs)]}, 3
    ).values()
    return {
        "job": "Encodings",
        "graphspec": own,
        "peer": "PyTorch Geometric",
        "its time": theirs,
        "×": theirs / own,
    }


if __name__ == "__main__":
    print_table(rows := [*estimators(3), *estimators(30), encodings()])
    save("ecosystem", {"rows": rows})
