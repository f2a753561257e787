"""Bruna's five networks on 400 pixels of MNIST, and Defferrard's three filters on all 784."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np

import graphspec as gs
from graphspec import graphs, nn

from . import data
from .harness import print_table, save

PIXELS = np.indices((28, 28)).reshape(2, -1).T
SAMPLE = np.sort(np.random.default_rng(0).choice(784, 400, replace=False))
VALIDATION = np.arange(55_000, 60_000)


@cache
def basis(count):
    A = graphs.knn(PIXELS, 8) if count == 784 else graphs.knn(PIXELS[SAMPLE], 16)
    return gs.eigenbasis(gs.laplacian(A, "normalized"), count)


def head(features, rng, dropout):
    return [nn.Flatten(), nn.Dropout(dropout), nn.Dense(features, 10, rng=rng)]


def fully_connected(rng):
    hidden = [nn.Dense(400, 800, rng=rng), nn.ReLU(), nn.Dropout(0.3), nn.Dense(800, 50, rng=rng)]
    return [nn.Flatten(), nn.Dropout(0.2), *hidden, nn.ReLU(), nn.Dense(50, 10, rng=rng)]


def local(rng, neighbours, *stages):
    """Each stage is (channels, clusters)."""
    A, inputs, layers = graphs.knn(PIXELS[SAMPLE], neighbours), 1, [nn.Dropout(0.1)]
    for (channels, _), level in zip(stages, graphs.coarsen(A, [size for _, size in stages])):
        # Pooling the max before the ReLU gives the same result with less work.
        layers += [
            nn.LocallyConnected(A, inputs, channels, bias=True, rng=rng),
            nn.Pool(level.parent),
            nn.ReLU(),
        ]
        A, inputs = level.adjacency, channels
    return layers + head(inputs * A.shape[0], rng, 0.2)


def spectral(rng, vectors, channels, n_weights, dropouts=(0.05, 0.2)):
    layer = nn.SpectralConv(basis(vectors), 1, channels, n_weights, bias=True, rng=rng)
    return [
        nn.Dropout(dropouts[0]),
        layer,
        nn.ReLU(),
        *head(channels * len(basis(vectors).vectors), rng, dropouts[1]),
    ]


def chebyshev(rng):
    L = gs.laplacian(graphs.knn(PIXELS, 8), "normalized")
    return [
        nn.Dropout(0.05),
        nn.ChebConv(L, 1, 10, 24, bias=True, rng=rng),
        nn.ReLU(),
        *head(7840, rng, 0.2),
    ]


# The layers, the pixels, the epochs, and the published error in percent.
NETWORKS = {
    "400-FC800-FC50-10": (fully_connected, SAMPLE, 20, 1.8),
    "400-LRF1600-MP800-10": (lambda rng: local(rng, 24, (4, 200)), SAMPLE, 20, 1.8),
    "400-LRF3200-MP800-LRF800-MP400-10": (
        lambda rng: local(rng, 16, (8, 100), (8, 50)),
        SAMPLE,
        20,
        1.3,
    ),
    "400-SP1600-10": (lambda rng: spectral(rng, 300, 4, 32, (0.15, 0)), SAMPLE, 24, 2.6),
    "400-SP4800-10": (lambda rng: spectral(rng, 300, 12, 20, (0.1, 0.05)), SAMPLE, 12, 1.8),
    "784, free": (lambda rng: spectral(rng, 784, 10, None), slice(None), 3, 4.25),
    "784, spline": (lambda rng: spectral(rng, 784, 10, 25), slice(None), 3, 2.74),
    "784, Chebyshev": (chebyshev, slice(None), 3, 2.52),
}
RATES = {"400-SP1600-10": 0.01, "400-SP4800-10": 0.01}  # they underfit at the usual rate


def images(part, pixels):
    with np.load(data.path_of("mnist.npz")) as file:
        return file[f"x_{part}"].reshape(-1, 784)[:, pixels].T, file[f"y_{part}"]


def fitted(name, seed, **options):
    layers, pixels, epochs, _ = NETWORKS[name]
    net = nn.Sequential(*layers(np.random.default_rng(seed)))
    clf = nn.SignalClassifier(
        net, rng=seed, progress=False, **{"epochs": epochs, "lr": RATES.get(name, 3e-3)} | options
    )
    return clf.fit(*images("train", pixels), val=VALIDATION)


def one_run(name, seed):
    start = time.perf_counter()
    clf = fitted(name, seed)
    seconds, (X, y) = time.perf_counter() - start, images("test", NETWORKS[name][1])
    count = sum(value.size for value in clf.net.params.values())
    return count, 100 * (clf.predict(X) != y).mean(), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--seeds", type=int, default=2)
    arguments, processes, rows = parser.parse_args(), gs.get_num_threads(), []
    os.environ.update(GRAPHSPEC_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    runs = {
        name: [pool.submit(one_run, name, s) for s in range(arguments.seeds)]
        for name in arguments.networks
    }
    for name, futures in runs.items():
        count, error, seconds = np.mean([run.result() for run in futures], axis=0)
        rows.append({"network": name, "parameters": int(count), "error, %": error})
        rows[-1] |= {"published": NETWORKS[name][3], "s on one core": seconds}
    pool.shutdown()
    print_table(rows)
    save("mnist", {"rows": rows})


if __name__ == "__main__":
    main()
