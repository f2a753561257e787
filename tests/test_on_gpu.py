"""The command for a GPU machine, rehearsed. No name here says "cuda", or it would run itself."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from benchmarks import data, on_gpu, peers
from benchmarks.supervisor import Cell, Unavailable, outcomes

from .oracles import ROOT

COMMAND = [sys.executable, "-m", "benchmarks.on_gpu", "--rehearse", "--nodes", "100"]


def test_whole_command(cupy, tmp_path):
    pytest.importorskip("torch")
    data.path_of("FLA.gr.xz")
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\necho "$1, no pool: $GRAPHSPEC_NO_POOL"; shift 2; exec "$@"\n')
    sanitizer.chmod(0o755)
    environment = os.environ | {"OUT": str(tmp_path), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [*COMMAND, "--repeats", "1", "--columns", "1", "16"]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "gpu.json").read_text())
    assert results["missing"] == []
    assert {cell.table for cell in on_gpu.plan(100, ["Grid"], [16])} < set(results)
    assert len(results["filters"]) == 8
    assert all({"× CPU", "× plain CuPy", "PyTorch"} < set(row) for row in results["filters"])
    assert "--tool=memcheck, no pool: 1" in (tmp_path / "checks.log").read_text()


def test_table_is_printed_when_the_command_is_stopped(cupy, tmp_path):
    options = {"env": os.environ | {"OUT": str(tmp_path)}, "cwd": ROOT, "text": True}
    with subprocess.Popen(
        [*COMMAND, "--only", "filters"], stdout=subprocess.PIPE, **options
    ) as run:
        next(line for line in run.stdout if line.startswith("filters"))
        run.send_signal(signal.SIGTERM)
        assert "| Grid | 16 |" in run.stdout.read()


def test_every_graph_gets_its_best_cells_first():
    cells = [c for c in on_gpu.plan(100, on_gpu.GRAPHS, [256, 1, 16, 64]) if c.method == "gpu"]
    assert {cell.row["columns"] for cell in cells[: 2 * len(on_gpu.GRAPHS)]} == {16, 64}


class Troubled:
    def __init__(self):
        self.calls, self.sound = 0, True

    def count(self):
        self.calls += 1
        return self.calls

    def fail(self, spoil=False):
        self.sound = not spoil
        raise ValueError("planted")

    def lack(self):
        raise Unavailable("no card")

    def hang(self):
        time.sleep(600)

    def crash(self):
        os._exit(3)

    def recover(self):
        return self.sound


def test_a_cell_that_fails_hangs_or_crashes_costs_only_itself():
    count, cells = Cell("", {}, "count"), []
    for method, *arguments in ["fail"], ["lack"], ["hang"], ["crash"], ["fail", True]:
        cells += [count, Cell("", {}, method, arguments, 0.5 if method == "hang" else 45)]
    found = [outcome[1:] for outcome in outcomes(Troubled, [*cells, count], 300)]
    assert [result for _, result in found[::2]] == [1, 2, 3, 1, 1, 1]  # restarted only if need be
    statuses = [status for status, _ in found[1::2]]
    assert statuses == ["failed", "left out", "too slow", "failed", "failed"]
    assert next(outcomes(Troubled, [count], 0))[1] == "not started"


@pytest.mark.parametrize("name", ["plain CuPy", "cuSPARSE"])
def test_peers_never_mix_layouts(cupy, name):
    if not hasattr(cupy, "stand_in"):
        pytest.skip("needs the stand-in's counters")
    M, x, c = data.grid(4), np.arange(48.0).reshape(16, 3), [1, 2, 3, 4]
    before = cupy.stand_in.strided_updates
    y = peers.GPU_PEERS[name](M).loop(c, cupy.asarray(x))()
    assert cupy.stand_in.strided_updates == before
    np.testing.assert_allclose(y.get(), peers.shifted_scipy_loop(M, c, x)())
    y += 2 * y
    assert cupy.stand_in.strided_updates == before + 1
