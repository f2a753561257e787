"""Mean test accuracy beside the published figures: Kipf and Welling's table 3, and "spectral"."""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
from scipy.stats import rankdata

import graphspec as gs
from graphspec import nn

from . import data
from .harness import print_table, save

CITATIONS = "cora", "citeseer", "pubmed"
TABLE_3 = {
    "Chebyshev, K = 3": ({"propagation": "chebyshev", "degree": 3}, (79.5, 69.8, 74.4)),
    "Chebyshev, K = 2": ({"propagation": "chebyshev", "degree": 2}, (81.2, 69.6, 73.8)),
    "First order": ({"propagation": "first_order"}, (80.0, 68.3, 77.5)),
    "Single parameter": ({"propagation": "single_parameter"}, (79.2, 69.3, 77.4)),
    "Renormalization": ({}, (81.5, 70.3, 79.0)),
    "First-order term only": ({"propagation": "first_order_term"}, (80.5, 68.7, 77.8)),
    "No graph": ({"propagation": "none"}, (55.1, 46.5, 71.4)),
}


@cache
def load(name):
    """The graph, features and labels, and a list of (train, val, test)."""
    if name in CITATIONS:
        folder = data.path_of("planetoid") if os.environ.get("GRAPHSPEC_DATA") else None
        found = gs.datasets.planetoid(name, folder)
        return *found[:3], [found[3:]]
    with np.load(data.path_of(f"{name}.npz")) as file:
        splits = list(zip(*(file[f"{part}_masks"] for part in ("train", "val", "test"))))
        return data.stored(name), data.stored(name, "attr"), file["labels"], splits


def one_run(name, seed, model, options):
    A, X, y, splits = load(name)
    train, val, test = splits[seed % len(splits)]
    start = time.perf_counter()
    clf = nn.NodeClassifier(model, rng=seed, progress=False, **options)
    clf.fit(A, X, y, train=train, val=val)
    seconds = time.perf_counter() - start
    if name != "minesweeper":
        return 100 * (clf.predict() == y)[test].mean(), seconds
    ranks, mines = rankdata(clf.predict_proba()[test, 1]), y[test] == 1
    return 100 * (ranks[mines].mean() - (mines.sum() + 1) / 2) / (~mines).sum(), seconds  # the AUC


def workers():
    """A process with one thread for each CPU."""
    processes = gs.get_num_threads()
    os.environ.update(OMP_NUM_THREADS="1", GRAPHSPEC_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["gcn", "spectral"])
    parser.add_argument("--seeds", type=int, help="in place of 100, 20 and 10")
    arguments, pool, results = parser.parse_args(), workers(), {}

    def mean_of(name, seeds, model, options):
        runs = [
            pool.submit(one_run, name, s, model, options) for s in range(arguments.seeds or seeds)
        ]
        scores, seconds = np.transpose([run.result() for run in runs])
        return f"{scores.mean():.1f} ± {scores.std():.1f}", seconds.mean()

    if "gcn" in arguments.models:
        results["gcn"] = [{"propagation (published)": row} for row in TABLE_3]
        for row, (options, published) in zip(results["gcn"], TABLE_3.values()):
            for name, figure in zip(CITATIONS, published):
                row[name] = f"{mean_of(name, 20 if options else 100, 'gcn', options)[0]} ({figure})"
        print_table(results["gcn"])
    if "spectral" in arguments.models:
        results["spectral"] = []
        for name in (*CITATIONS, "chameleon_filtered", "minesweeper"):
            try:
                score, seconds = mean_of(name, 10, "spectral", {})
                results["spectral"].append(
                    {"graph": name, "score": score, "s on one core": seconds}
                )
            except data.MissingData as error:
                print(f"{name} is left out: {error}")
        print_table(results["spectral"])
    pool.shutdown()
    save("accuracy", results)


if __name__ == "__main__":
    main()
