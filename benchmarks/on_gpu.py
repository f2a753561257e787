"""All that needs a GPU, the most valuable first, in nine minutes. With no GPU, the CPU's cells."""

import argparse
import functools
import math
import signal
import sys
import tempfile

from graphspec.cli import jobs

from .gpu import GRAPHS, Bench
from .gpu_tuning import CHANGES
from .harness import geometric_mean, output_folder, print_table, save
from .peers import GPU_PEERS
from .supervisor import Cell, outcomes

KERNELS = "tests/cuda/test_kernel.py"
FUSED = ["tests/cuda/test_columns.py", "tests/cuda/test_network.py"]
TESTS = {
    "kernels": [KERNELS, *FUSED, "tests/cuda/test_assumptions.py"],
    "library": ["-k", "cuda and not test_kernel and not test_compile and not test_distributed"],
    "sanitized": [KERNELS, *FUSED, "-k", "not (planted or bad_blocks or sanitizers or fills)"],
}
REHEARSED_TESTS = [KERNELS + "::test_bad_blocks_never_reach_the_kernel"]
FIRST_WIDTHS = 16, 64


def plan(nodes, names, widths, rehearse=False):
    """The cells, in the order of their worth."""
    graphs, small = [(name, nodes) for name in names], ("kNN", min(nodes, 100_000))
    first = [width for width in widths if width in FIRST_WIDTHS]

    def check(name, seconds, tool=None):
        selection = REHEARSED_TESTS if rehearse else TESTS[name]
        return Cell("checks", {"check": tool or name}, "tests", (selection, tool), seconds)

    def on_the_card(widths):
        for graph in graphs:
            for width in widths:
                row = {"graph": graph[0], "columns": width}
                yield Cell("filters", row, "gpu", (graph, width), 90)  # it may build the graph
                yield from (Cell("filters", row, "peer", (graph, width, p)) for p in GPU_PEERS)

    def from_the_host(table, graphs, widths):
        for graph in graphs:
            for width in widths:
                row = {"graph": graph[0]} if table == "filters" else {"nodes": graph[1]}
                row["columns"] = width
                if table == "sizes":
                    yield Cell(table, row, "gpu", (graph, width))
                for device in "cpu", "cuda":
                    yield Cell(table, row, "from_host", (graph, width, device))

    def features(graph, names):
        for name in names:
            row = {"graph": graph[0], "nodes": graph[1], "job": name}
            yield Cell("features", row, "feature", (graph, name))

    yield Cell("machine", {}, "machine")
    yield Cell("machine", {}, "bandwidth", (nodes,))
    yield check("kernels", 45)
    yield from on_the_card(first)
    yield check("library", 100)
    yield from features(small, jobs.EVERY)
    yield check("sanitized", 40, "memcheck")
    grid = "Grid", min(nodes, 1_000_000)
    yield Cell("threads", {"Grid nodes": grid[1], "columns": 16}, "threads", (grid, 16))
    yield from from_the_host("filters", graphs, first)
    tuned = [graph for graph in graphs if graph[0] != "Florida"]  # which may be missing
    for change in CHANGES:
        yield Cell("tuning", {"change": change}, "tuning", (tuned, [1, *first], change), 20)
    yield from on_the_card([width for width in widths if width not in first])
    for graph in graphs:
        yield Cell("ordering", {"graph": graph[0]}, "ordering", (graph,))
    for graph in graphs:
        yield from features((graph[0], min(nodes, 1_000_000)), jobs.MAIN)
    yield check("sanitized", 40, "racecheck")
    sizes = [("Grid", 100 * 4**k) for k in range(7) if 100 * 4**k <= nodes]
    yield from from_the_host("sizes", sizes, [1, 16])
    yield from from_the_host("filters", graphs, [width for width in widths if width not in first])


class Results:
    def __init__(self):
        self.rows, self.missing = {}, []

    def add(self, cell, status, result):
        if status == "done":
            row = self.rows.setdefault((cell.table, *cell.row.values()), dict(cell.row))
            row |= result
        else:
            self.missing.append({"cell": str(cell), "status": status, "reason": result})

    def tables(self):
        tables, copy = {}, self.rows.get(("machine",), {}).get("copy GB/s")
        for (table, *_), row in self.rows.items():
            row = dict(row)
            if table == "filters" and "GPU" in row:
                best = [row[peer] for peer in ("cuSPARSE", "PyTorch") if peer in row]
                others = {"CPU": row.get("CPU"), "plain CuPy": row.get("plain CuPy")}
                others["best library"] = min(best, default=None)
                row |= {f"× {name}": time / row["GPU"] for name, time in others.items() if time}
                row |= {"of copy": row["GB/s"] / copy} if copy else {}
            tables.setdefault(table, []).append(row)
        return tables

    def report(self):
        """The filters come last, since a terminal may keep only the end."""
        tables = self.tables()
        for status in "not started", "left out", "too slow", "failed":
            cells = [cell for cell in self.missing if cell["status"] == status]
            if cells and status in ("not started", "left out"):
                reasons = "; ".join(dict.fromkeys(cell["reason"] for cell in cells))
                print(f"{len(cells)} cells {status}: {reasons}")
            else:
                print(*(f"{status}: {c['cell']}: {c['reason']}\n" for c in cells), sep="", end="")
        for name in sorted(tables, key=lambda name: name == "filters"):
            print(f"{name}, with times in milliseconds:")
            print_table(tables[name])
        for width in 1, 16:
            rows = [r for r in tables.get("sizes", []) if r["columns"] == width and "CPU" in r]
            for name in [name for name in ("GPU", "with transfers") if rows and name in rows[0]]:
                wins = [row["nodes"] for row in rows if row.get(name, math.inf) < row["CPU"]]
                print(f"{width} columns, {name}: first wins at {wins[0] if wins else 'no size'}")
        wide = [row for row in tables.get("filters", []) if row["columns"] >= 16]
        for ratio in "× plain CuPy", "× best library":
            if rows := [row for row in wide if ratio in row]:
                later = geometric_mean(row[ratio] for row in rows)
                first = later * geometric_mean(r["GPU"] / r["GPU, first calls"] for r in rows)
                print(f"{ratio}, {len(rows)} cells from 16 columns: {later:.2f}, first {first:.2f}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=4_000_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[16, 64, 1, 256])
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    tables = list(dict.fromkeys(cell.table for cell in plan(100, GRAPHS, FIRST_WIDTHS)))
    parser.add_argument("--only", nargs="+", choices=tables, default=tables, help="these tables")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=540, help="stop after this long")
    parser.add_argument("--rehearse", action="store_true", help="use the stand-in if need be")
    options = parser.parse_args(argv)
    cells = plan(options.nodes, options.graphs, options.columns, options.rehearse)
    cells = [cell for cell in cells if cell.table in ("machine", *options.only)]

    results = Results()
    (output_folder() / "checks.log").unlink(missing_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    try:
        with tempfile.TemporaryDirectory() as scratch:
            bench = functools.partial(Bench, scratch, options.repeats, options.rehearse)
            for cell, status, result in outcomes(bench, cells, options.seconds):
                results.add(cell, status, result)
                save("gpu", results.tables() | {"missing": results.missing})
                if status not in ("not started", "left out"):
                    print(f"{cell}: {result}", flush=True)
    finally:
        results.report()
    return any(cell["status"] in ("failed", "too slow") for cell in results.missing)


if __name__ == "__main__":
    sys.exit(main())
