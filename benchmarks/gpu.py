"""The CPU against the GPU, and the GPU against its peers. With no GPU, the CPU half."""

import argparse
import math
import time

import numpy as np
import scipy.sparse as sp

import graphspec as gs

from . import data, peers
from .filters import DEGREE, RESPONSE
from .harness import best_times, geometric_mean, print_table, require_agreement, save

GRAPHS = {
    "Grid": lambda n: data.grid(math.isqrt(n)),
    "kNN": data.nearest_neighbours,
    "Power law": data.power_law,
    "Florida": lambda n: sp.block_diag([data.roads("FLA")] * -(-n // 10**6), "csr")[:n, :n],
}


def find_cupy():
    try:
        gs.laplacian([[0]], device="cuda")
    except RuntimeError as error:
        print(f"No GPU, so this is only the CPU half. {error}")
        return None
    import cupy

    return cupy


class Comparison:
    def __init__(self, repeats):
        self.cupy, self.repeats = find_cupy(), repeats
        self.devices = ["cpu", "cuda"] if self.cupy else ["cpu"]
        self.copy_bandwidth = None

    def milliseconds(self, runs):
        """Best times after a warm-up, each until the device has finished."""

        def finished(run):
            return lambda: (run(), self.cupy and self.cupy.cuda.get_current_stream().synchronize())

        seconds = best_times({k: finished(run) for k, run in runs.items()}, 1 + self.repeats, 0)
        return {name: 1e3 * value for name, value in seconds.items()}

    def measure_bandwidth(self, nodes):
        source, target = self.cupy.ones((2, 64 * nodes), np.float32)
        copy = self.milliseconds({"copy": lambda: self.cupy.copyto(target, source)})["copy"]
        self.copy_bandwidth = 2e3 * source.nbytes / copy

    def operators(self, A):
        return {device: gs.laplacian(A, "normalized", device=device) for device in self.devices}

    def lambda_max(self, operators):
        values = [gs.lambda_max(L) for L in operators.values()]
        require_agreement("λ_max", values[-1], values[0], 1e-3)
        return self.milliseconds({k: lambda L=L: gs.lambda_max(L) for k, L in operators.items()})

    def eigenbasis(self, A):
        operators, found = self.operators(A), {}
        runs = {
            device: lambda L=L: found.update(
                {L.device: gs.eigenbasis(L, min(32, A.shape[0])).values}
            )
            for device, L in operators.items()
        }
        row = self.milliseconds(runs)
        require_agreement("eigenvalues", found[self.devices[-1]], found["cpu"], 1e-8)
        return row

    def epoch(self, A):
        """Of "gcn" with 64 features and a tenth of the nodes labelled, less the preparation."""
        X = np.random.default_rng(0).standard_normal((A.shape[0], 64), np.float32)
        y = np.where(np.arange(len(X)) % 10, -1, X[:, :2].argmax(axis=1))

        def fits(epochs):
            options = {"epochs": epochs, "patience": 99, "progress": False}
            models = {k: gs.nn.NodeClassifier("gcn", device=k, **options) for k in self.devices}
            return self.milliseconds({k: lambda m=m: m.fit(A, X, y) for k, m in models.items()})

        short, long = fits(1), fits(21)
        return {device: (long[device] - short[device]) / 20 for device in self.devices}

    def filters(self, operators, columns, with_peers=True):
        cupy, L = self.cupy, operators["cpu"]
        # Drawing a billion numbers would take longer than filtering them.
        rng = np.random.default_rng(0)
        x = rng.standard_normal((L.shape[0], 1), np.float32) + rng.random(columns, np.float32)
        H = gs.ChebyshevFilter(RESPONSE, L, degree=DEGREE)
        row = self.milliseconds({"CPU": lambda: H @ x})
        if not cupy:
            return row

        G = gs.ChebyshevFilter(RESPONSE, operators["cuda"], degree=DEGREE)
        on_device = cupy.asarray(x)
        expected = (H @ x)[:, -1]
        require_agreement("GPU", (G @ on_device)[:, -1].get(), expected, 1e-4)
        row |= self.milliseconds({"GPU": lambda: G @ on_device, "with transfers": lambda: G @ x})
        row["× CPU"] = row["CPU"] / row["GPU"]
        if not with_peers:
            return row

        for name, prepare in peers.GPU_PEERS.items():
            cupy.get_default_memory_pool().free_all_blocks()
            try:
                run, last_column = prepare(L, G, x)
            except ImportError as error:
                print(f"{name} is left out: {error}")
                continue
            require_agreement(name, last_column(run()), expected, 1e-4)
            row |= self.milliseconds({name: run})
            del run
        row["× plain CuPy"] = row["plain CuPy"] / row["GPU"]
        row["× best cuSPARSE"] = min(row["cuSPARSE"], row.get("PyTorch", np.inf)) / row["GPU"]
        moved = DEGREE * (8 * L._matrix.entries + 4 * len(x) + 4 * x.nbytes)
        return row | {"of copy bandwidth": 1e3 * moved / row["GPU"] / self.copy_bandwidth}


def report(results):
    for name in "filters", "lambda_max", "eigenbasis", "epoch", "sizes":
        print(f"{name}, in milliseconds:")
        print_table(results[name])
    wide = [row for row in results["filters"] if row["columns"] >= 16 and "GPU" in row]
    for ratio in ["× plain CuPy", "× best cuSPARSE"] if wide else []:
        print(f"{ratio}, from 16 columns up: {geometric_mean(row[ratio] for row in wide):.2f}")
    for columns in dict.fromkeys(row["columns"] for row in results["sizes"] if "GPU" in row):
        rows = [row for row in results["sizes"] if row["columns"] == columns]
        for name in "GPU", "with transfers":
            wins = [row["nodes"] for row in rows if row[name] < row["CPU"]]
            print(f"{columns} columns, {name}: first wins at {wins[0] if wins else 'no size'}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[1, 16, 64, 256])
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=np.inf, help="start nothing after this")
    arguments = parser.parse_args(argv)
    deadline, comparison = time.monotonic() + arguments.seconds, Comparison(arguments.repeats)
    if comparison.cupy:
        comparison.measure_bandwidth(arguments.nodes)
    results = {"copy_bandwidth": comparison.copy_bandwidth}
    results |= {"filters": [], "lambda_max": [], "eigenbasis": [], "epoch": [], "sizes": []}

    def record(table, cell, measure, *inputs):
        if time.monotonic() > deadline:
            print(f"Out of time for {table} {cell}")
            return
        results[table].append(cell | measure(*inputs))
        save("gpu", results)  # as it goes, in case the machine is taken away

    side = 10
    while side**2 <= min(arguments.nodes, 500_000):
        operators = comparison.operators(data.grid(side))
        for columns in arguments.columns[:2]:
            cell = {"nodes": side**2, "columns": columns}
            record("sizes", cell, comparison.filters, operators, columns, False)
        side *= 2
    A = data.nearest_neighbours(min(arguments.nodes, 100_000))
    record("eigenbasis", {"kNN nodes": A.shape[0]}, comparison.eigenbasis, A)
    record("epoch", {"kNN nodes": A.shape[0]}, comparison.epoch, A)
    for name in arguments.graphs:
        if time.monotonic() > deadline:
            print(f"Out of time for {name}")
            continue
        try:
            operators = comparison.operators(GRAPHS[name](arguments.nodes))
        except data.MissingData as error:
            print(f"{name} is left out: {error}")
            continue
        for columns in arguments.columns:
            cell = {"graph": name, "columns": columns}
            record("filters", cell, comparison.filters, operators, columns)
        record("lambda_max", {"graph": name}, comparison.lambda_max, operators)
    report(results)


if __name__ == "__main__":
    main()
