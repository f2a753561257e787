"""Reading and writing files, beside the few lines of pandas or SciPy that a user would write.

python -m benchmarks.files [--nodes 30 3000 300000] [--only WORD ...]
python -m benchmarks.files --ten-million
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

import graphspec as gs

from .harness import best_times, print_table, require_agreement, save

COLUMNS = [*"abcdefgh"]
TOWNS = ["York", "Hull", "New York", "Zürich", "Washington, D.C."]
MOST_SQUARE_NODES = 1_000
MOST_NETWORKX_NODES = 3_000


def names(n, prefix=""):
    return np.array([f"{prefix}{k}" for k in range(n)], object)


def read_csv(path, **options):
    with warnings.catch_warnings(action="ignore"):  # pandas 3.1 deprecates the option
        return pd.read_csv(path, float_precision="round_trip", **options)


def signals(ids, rng):
    return pd.DataFrame(rng.normal(size=(len(ids), 8)), pd.Index(ids, name="node"), COLUMNS)


def tables(folder, n, rng):
    """The peer only parses: it does not join the rows to the nodes."""
    path = folder / "table.csv"

    def numbers(ids, shuffled=False, written=None, **dialect):
        frame = signals(ids, rng)
        rows = rng.permutation(n) if shuffled else np.arange(n)
        frame.iloc[rows].to_csv(path, **dialect, **(written or {}))
        require_agreement("read_table", gs.io.read_table(path, ids).values, frame.to_numpy(), 1e-3)
        return lambda: gs.io.read_table(path, ids), lambda: read_csv(path, **dialect)

    def mixed():
        ids = names(n, "user")
        frame = signals(ids, rng).mask(rng.random((n, 8)) < 0.1)
        frame["g"] = rng.choice(TOWNS, n)
        frame["h"] = rng.choice(["yes", "no"], n)
        frame.to_csv(path)
        return lambda: gs.io.read_frame(path, ids), lambda: read_csv(path)

    def labels():
        ids = names(n, "user")
        frame = pd.DataFrame({"node": ids, "label": rng.choice(TOWNS, n)})
        frame.sample(frac=1, random_state=0).to_csv(path, index=False)
        return (
            lambda: gs.io.read_labels(path, ids),
            lambda: pd.read_csv(path, index_col=0)["label"].reindex(ids).to_numpy(),
        )

    def written():
        ids = names(n, "user")
        frame = signals(ids, rng)
        return lambda: gs.io.write_table(path, ids, frame.items()), lambda: frame.to_csv(path)

    return {
        "read_table": lambda: numbers(names(n)),
        "read_table, text ids, shuffled": lambda: numbers(names(n, "user"), shuffled=True),
        "read_table, 4 decimals": lambda: numbers(names(n), written={"float_format": "%.4f"}),
        "read_table, decimal commas": lambda: numbers(names(n), sep=";", decimal=","),
        "read_table, quotes": lambda: numbers(names(n, "user"), quoting=1),
        "read_frame, with text and blanks": mixed,
        "read_labels": labels,
        "write_table": written,
    }


def graphs(folder, n, rng):
    """Each node has about eight neighbours. The peer builds the symmetric matrix too."""
    ends = rng.integers(n, size=(2, 4 * n))
    half = sp.triu(sp.coo_array((rng.random(4 * n), tuple(ends)), (n, n)).tocsr(), 1, "coo")
    half = half + sp.triu(sp.coo_array((rng.random(4 * n), tuple(ends[::-1])), (n, n)), 1)
    A = sp.csr_array(half + half.T)
    half = half.tocoo()

    def from_edges(source, target, weights, n):
        matrix = sp.csr_array((weights, (source, target)), (n, n))
        return matrix.maximum(matrix.T)

    def edge_list(prefix, weighted):
        path = folder / "edges.csv"
        ids = names(n, prefix)
        frame = pd.DataFrame({"source": ids[half.row], "target": ids[half.col]})
        if weighted:
            frame["weight"] = half.data
        frame.to_csv(path, index=False)

        def peer():
            edges = read_csv(path)
            codes, ids = pd.factorize(pd.concat([edges["source"], edges["target"]]), sort=True)
            weights = edges["weight"] if weighted else np.ones(len(edges))
            return from_edges(*codes.reshape(2, -1), weights, len(ids))

        return lambda: gs.io.read_graph(path), peer

    def matrix_market(symmetry):
        path = folder / "graph.mtx"
        scipy.io.mmwrite(path, A, symmetry=symmetry)
        return lambda: gs.io.read_graph(path), lambda: sp.csr_array(scipy.io.mmread(path))

    def npz():
        path = folder / "graph.npz"
        sp.save_npz(path, A)
        return lambda: gs.io.read_graph(path), lambda: sp.load_npz(path)

    def dimacs():
        path = folder / "graph.gr"
        arcs = zip(half.row + 1, half.col + 1, (1 + 1000 * half.data).astype(int))
        lines = [f"p sp {n} {half.nnz}", *(f"a {i} {j} {weight}" for i, j, weight in arcs)]
        path.write_text("\n".join(lines))

        def peer():
            arcs = pd.read_csv(path, sep=" ", skiprows=1, header=None, usecols=[1, 2, 3])
            return from_edges(arcs[1] - 1, arcs[2] - 1, arcs[3].astype(float), n)

        return lambda: gs.io.read_graph(path, weights="strength"), peer

    def metis():
        path = folder / "graph.metis"
        neighbours = np.split(A.indices + 1, A.indptr[1:-1])
        lines = [f"{n} {half.nnz}", *(" ".join(map(str, row.tolist())) for row in neighbours)]
        path.write_text("\n".join(lines) + "\n")

        def peer():
            rows = [line.split() for line in path.read_text().splitlines()[1:]]
            indices = np.array([int(word) - 1 for row in rows for word in row])
            indptr = np.cumsum([0, *map(len, rows)])
            return sp.csr_array((np.ones(len(indices)), indices, indptr), (n, n))

        return lambda: gs.io.read_graph(path), peer

    def square():
        path = folder / "square.csv"
        ids = names(min(n, MOST_SQUARE_NODES), "region")
        weights = rng.random((len(ids), len(ids)))
        pd.DataFrame(weights + weights.T, ids, ids).to_csv(path)
        return (
            lambda: gs.io.read_graph(path),
            lambda: sp.csr_array(read_csv(path, index_col=0).to_numpy()),
        )

    def through_networkx(format):
        import networkx as nx

        path = folder / f"graph.{format}"
        getattr(nx, f"write_{format}")(nx.from_scipy_sparse_array(A), path)
        read = getattr(nx, f"read_{format}")
        return lambda: gs.io.read_graph(path), lambda: nx.to_scipy_sparse_array(read(path))

    jobs = {
        "edge list": lambda: edge_list("", False),
        "edge list, weights": lambda: edge_list("", True),
        "edge list, text ids, weights": lambda: edge_list("user", True),
        "Matrix Market, symmetric": lambda: matrix_market("symmetric"),
        "Matrix Market, general": lambda: matrix_market("general"),
        "npz": npz,
        "DIMACS": dimacs,
        "METIS": metis,
    }
    if n <= MOST_NETWORKX_NODES:
        jobs[f"square table, up to {MOST_SQUARE_NODES:,} nodes"] = square
        for format in "graphml", "gexf", "gml", "pajek":
            jobs[format] = lambda format=format: through_networkx(format)
    return jobs


def survey(folder, sizes, words):
    for n in sizes:
        rng = np.random.default_rng(0)
        for job, prepare in (tables(folder, n, rng) | graphs(folder, n, rng)).items():
            if words and not any(word in job for word in words):
                continue
            ours, peer = prepare()
            times = best_times({"ours": ours, "peer": peer}, 5 if n < 10_000 else 2, pause=0)
            milliseconds = {f"{name}, ms": 1000 * time for name, time in times.items()}
            yield {"job": job, "nodes": n, **milliseconds, "speed": times["peer"] / times["ours"]}


def ten_million_edges(path, prefix, weighted):
    """Beside a bare `pandas.read_csv`, which builds no graph."""
    ends = np.random.default_rng(0).integers(1_000_000, size=(10_000_000, 2))
    with path.open("w") as file:
        file.write("source,target" + ",weight" * weighted + "\n")
        for part in np.array_split(ends, 100):
            if weighted:
                file.writelines(
                    f"{prefix}{a},{prefix}{b},{(a + b) % 9973 / 100}\n" for a, b in part.tolist()
                )
            else:
                file.writelines(f"{prefix}{a},{prefix}{b}\n" for a, b in part.tolist())
    runs = {"graphspec": lambda: gs.io.read_graph(path), "pandas": lambda: pd.read_csv(path)}
    return {"ids": "text" if prefix else "integers", "weights": str(weighted)} | best_times(runs, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[30, 3_000, 300_000])
    parser.add_argument("--only", nargs="+", help="jobs whose name has one of these words")
    parser.add_argument("--ten-million", action="store_true", help="edges, in seconds")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.ten_million:
            kinds = ("", False), ("", True), ("n", False)
            rows = [ten_million_edges(Path(folder, "edges.csv"), *kind) for kind in kinds]
        else:
            rows = [*survey(Path(folder), arguments.nodes, arguments.only)]
    print_table(rows)
    save("files", {"rows": rows})
