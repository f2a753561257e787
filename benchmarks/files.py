"""Reading ten million edges, beside a bare `pandas.read_csv`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import graphspec as gs

from .harness import best_times, print_table, save

EDGES, NODES = 10_000_000, 1_000_000


def measure(path, prefix, weighted):
    ends = np.random.default_rng(0).integers(NODES, size=(EDGES, 2))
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
    with tempfile.TemporaryDirectory() as folder:
        kinds = ("", False), ("", True), ("n", False)
        rows = [measure(Path(folder, "edges.csv"), *kind) for kind in kinds]
    print("Seconds:")
    print_table(rows)
    save("files", {"rows": rows})
