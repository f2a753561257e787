"""`graphspec bench`, on tiny graphs. No test here looks at a time."""

import json

import numpy as np
import pytest

import graphspec as gs
from benchmarks import data
from graphspec.cli import bench, jobs, main

from . import devices
from .oracles import run_python


def test_with_no_card_it_says_why_and_times_the_cpu(tmp_path):
    (tmp_path / "graph.csv").write_text("a,b\nb,c\nc,d\nx,y\n")
    script = f"""
        import os, sys
        from graphspec.cli import main
        os.chdir({str(tmp_path)!r})
        sys.modules["cupy"] = None
        assert not main(["bench", "graph.csv", "--all", "--repeats", "1", "--json", "out.json"])
    """
    printed = run_python(script)
    assert "GPU: none, so only the CPU is timed. device='cuda' needs" in printed
    rows = json.loads((tmp_path / "out.json").read_text())["seconds"]
    assert [row["job"] for row in rows] == list(jobs.EVERY)
    assert all(set(row) == {"job", "cpu"} and row["job"] in printed for row in rows)
    assert [row for row in rows if "work" not in row["cpu"]] == []


def test_cuda_beside_the_cpu(cupy, tmp_path, capsys):
    pytest.importorskip("matplotlib")
    files = ["--json", str(tmp_path / "out.json"), "--plot", str(tmp_path / "out.png")]
    assert not main(["bench", "--nodes", "60", "--repeats", "1", *files])
    assert "GPU plan" in capsys.readouterr().out
    rows = json.loads((tmp_path / "out.json").read_text())["seconds"]
    assert [(row["job"], row["agree"]) for row in rows] == [(name, True) for name in jobs.MAIN]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", jobs.EVERY)
def test_every_job_agrees_when_cuda_keeps_it(name):
    A = data.nearest_neighbours(80)
    scenes = {"cpu": jobs.Scene(A, "cpu"), "cuda": jobs.Scene(A, devices.use("cuda"))}
    assert bench.compare(name, scenes, 1)["agree"]


def test_a_wrong_answer_on_cuda_is_an_error(cupy, monkeypatch, capsys):
    def planted(scene):
        return jobs.Work(lambda: np.array([1.0, 1e-3 * (scene.device == "cuda")]))

    monkeypatch.setattr(jobs, "MAIN", ["solve"])
    monkeypatch.setitem(jobs.EVERY, "solve", planted)
    assert main(["bench", "--nodes", "20"])
    printed = capsys.readouterr()
    assert " NO" in printed.out
    assert "the devices disagree on solve" in printed.err


def test_a_refusal_takes_the_place_of_a_plan(monkeypatch):
    scene = jobs.Scene(gs.graphs.path(3), "cpu")
    monkeypatch.setitem(jobs.EVERY, "solve", lambda scene: gs.eigenbasis(scene.L, 9))
    assert bench.compare("solve", {"cpu": scene}, 1)["cpu"]["plan"].startswith("refused: ")
