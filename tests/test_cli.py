import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

from graphspec.cli import arguments, demo, main
from graphspec.io.formats import FORMATS

from .oracles import ROOT, dense_laplacian, noise, ring, run_python

X = noise(40)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pandas")
    monkeypatch.chdir(tmp_path)
    Path("g.csv").write_text("".join(f"n{k:02},n{(k + 1) % 40:02}\n" for k in range(40)))
    Path("x.csv").write_text(
        "id,a,b\n" + "".join(f"n{k:02},{X[k]},{k // 20}\n" for k in range(39, -1, -1))
    )
    Path("y.csv").write_text(
        "".join(f"n{k:02},{'=hi' if k < 20 else '$lo_'}\n" for k in range(0, 40, 2))
    )

    def run(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def columns(text):
    return {name: values for name, *values in zip(*csv.reader(io.StringIO(text)))}


def test_info(run):
    status, out, _ = run("info g.csv --plot p.svg")
    assert (status, out.split()[1], out.split()[-2]) == (0, "40,", "4")
    assert "<svg" in Path("p.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "options", "facts"),
    [
        (
            "km;to;from\n1;a;b\n2;b;a\n",
            "--symmetrize sum",
            [
                "edge list, separated by semicolons",
                "from 2 (from), to 1 (to), weight 0 (km)",
                "by sum",
            ],
        ),
        ("1 2\n2 1\n", "", ["edge list", "weight none; no header", "merged; 2 listings"]),
        ("0 1\n1 0\n", "--format table", ["square table", "no row names", "none in the file"]),
        ("p edge 2 1\ne 1 2\n", "", ["DIMACS", "p edge", "none in the file"]),
    ],
)
def test_info_says_what_it_read(run, text, options, facts):
    Path("g.txt").write_text(text)
    said = dict(line.split(maxsplit=1) for line in run(f"info g.txt {options}")[1].splitlines())
    for name, fact in zip(["format", "columns", "directions"], facts):
        assert fact in said[name]


def test_every_format_can_be_named():
    assert sorted(arguments.FORMATS) == sorted(FORMATS)


def test_ids_are_printed_in_any_locale(tmp_path):
    (tmp_path / "g.csv").write_text("zoé,b\nb,c\n", "utf-8")
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "graphspec", "info", tmp_path / "g.csv"]
    assert "zoé".encode() in subprocess.check_output(command, cwd=ROOT, env=os.environ | plain)


@pytest.mark.parametrize(
    "options", ["", "--method exact", "--device cuda", "--coords x.csv --plot p.png"]
)
def test_filter(run, request, options):
    if "cuda" in options:
        request.getfixturevalue("cupy")
    status, out, err = run(f"filter g.csv x.csv --response heat:5 {options}")
    assert (status, err, [*columns(out)]) == (0, "", ["node", "a", "b"])
    assert_allclose(
        np.array(columns(out)["a"], float), expm(-5 * dense_laplacian(ring(40))) @ X, atol=1e-5
    )


def test_filter_bank_to_a_file(run):
    assert run("filter g.csv x.csv --response meyer:2 --response lowpass:1,1 -o o.csv") == (
        0,
        "",
        "",
    )
    assert [*columns(Path("o.csv").read_text())][-3:] == ["b band 2", "a band 3", "b band 3"]


def test_eigs(run):
    _, out, err = run("eigs g.csv -k 2 --laplacian normalized --plot p.png")
    assert float([*columns(out)][2].split("=")[1]) == pytest.approx(1 - np.cos(np.pi / 20))
    assert "--whole" in err


def test_classify_saves_and_reuses_a_model(run):
    _, out, err = run(
        "classify g.csv --features x.csv --labels y.csv --model gcn --save-model m.npz --plot p.png"
    )
    assert (
        columns(out)["label"][3:17] + columns(out)["label"][23:37] == ["'=hi"] * 14 + ["$lo_"] * 14
    )
    assert err.startswith("validation accuracy: ")
    Path("swapped.csv").write_text(
        "id,b,a\n" + "".join(f"n{k:02},{k // 20},{X[k]}\n" for k in range(40))
    )
    assert run("classify g.csv --features swapped.csv --load-model m.npz")[1] == out
    assert "needs features" in run("classify g.csv --load-model m.npz")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("info missing.csv", "missing.csv: No such file"),
        ("info g.csv --encoding nonsense", "encoding"),
        ("info g.csv --plot p.doc", ".png"),
        ("eigs g.csv -k 41", "more than the 40"),
        ("eigs g.csv -k 1 -o ./g.csv", "also an input"),
        ("eigs g.csv -k 1 -o nowhere/o.csv", "no folder"),
        ("eigs g.csv -k 1 -o o.png --plot o.png", "same name"),
        ("filter g.csv x.csv --response heat", "heat:T"),
        ("filter g.csv x.csv --response hot:1", "not one of"),
        ("filter g.csv x.csv --response heat:-1", "at least 0"),
        ("filter g.csv y.csv --response heat:1", "no row for node 'n01'"),
        ("eigs g.csv -k 1 -o o.npy", "as CSV"),
        ("classify g.csv", "--labels"),
        ("classify g.csv --load-model g.csv", "damaged"),
    ],
)
def test_a_mistake_is_one_line(run, command, message):
    status, out, err = run(command)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


def test_demo(run, monkeypatch):
    monkeypatch.setattr(demo, "CLASSIFIED_NODES", 500)
    status, out, _ = run("demo")
    before, after = map(float, out.split("(rms)")[1].split()[0:3:2])
    assert (status, after < before / 4, Path("graphspec-demo.png").exists()) == (0, True, True)


def test_help_loads_nothing_heavy():
    script = (
        "import sys, graphspec.cli as c; c.parser().format_help(); print('numpy' in sys.modules)"
    )
    assert run_python(script) == "False"


def test_a_missing_extra_says_how_to_get_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    assert 'pip install ".[io]"' in run("info g.csv")[2]
