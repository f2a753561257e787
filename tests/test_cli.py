import csv
import gzip
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import expm

import graphspec as gs
from benchmarks import data
from graphspec import nn
from graphspec.cli import arguments, demo, main
from graphspec.io.formats import FORMATS

from .oracles import ROOT, dense_filter, dense_laplacian, noise, ring, run_python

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


def test_one_job_on_some_thousands_of_nodes_loads_no_kernels(run):
    edges = np.transpose(data.nearest_neighbours(3000).nonzero())
    np.savetxt("many.csv", edges, "%d", ",")
    script = f"""
import sys
from graphspec.cli import main
assert main(["info", {str(Path("many.csv").resolve())!r}]) == 0
print("numba" in sys.modules)
"""
    assert run_python(script).endswith("False")


def test_info(run):
    status, out, _ = run("info g.csv --plot p.svg")
    assert (status, out.split()[1], out.split()[-2]) == (0, "40,", "4")
    assert "<svg" in Path("p.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "options", "facts"),
    [
        (
            "cars;to;from\n1;a;b\n2;b;a\n",
            "--symmetrize sum",
            [
                "edge list, separated by semicolons",
                "from 2 (from), to 1 (to), weight 0 (cars)",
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


def test_results_are_written_though_nobody_reads_the_report(tmp_path):
    graph, output = tmp_path / "g.csv", tmp_path / "ranks.csv"
    graph.write_text("a,b\nb,c\n")  # pagerank remarks that these are one-way
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "graphspec", "pagerank", graph, "-o", output]
    status = subprocess.call(command, cwd=ROOT, stderr=writer)
    os.close(writer)
    assert (status, columns(output.read_text())["node"]) == (0, ["a", "b", "c"])


@pytest.mark.parametrize("redirection", ["2>&1 | head -1", ">&-", "2>&- | head -1"])
def test_a_picture_is_drawn_whatever_becomes_of_the_table(tmp_path, redirection):
    graph, picture = tmp_path / "g.csv", tmp_path / "p.png"
    graph.write_text("".join(f"node{k:0300},hub\n" for k in range(500)))  # more than a pipe holds
    command = f'"$@" {redirection}', "-", sys.executable, "-m", "graphspec", "pagerank", graph
    shell = ["bash", "-o", "pipefail", "-c", *command, "--plot", picture]
    done = subprocess.run(shell, cwd=ROOT, capture_output=True, text=True, check=True)
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert "2>&-" not in redirection or done.stdout.startswith("node,")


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
    assert columns(out)["given"][18:22] == ["'=hi", "", "$lo_", ""]
    again = columns(run("classify g.csv --features swapped.csv --load-model m.npz")[1])
    assert again == columns(out) | {"given": [""] * 40}
    assert "needs features" in run("classify g.csv --load-model m.npz")[2]


def write_people(*answers):
    """Each answer follows one column, and is missing for the last eight. The ids come last."""
    rows = [["age", "town", "member", *answers, "key"]]
    for k in range(40):
        town, member, age = "ABC"[k % 3], k % 4 < 2, "" if k == 7 else 20 + k
        known = {"team": int(town == "A"), "income": 100 * member - 1, "tall": int(member)}
        rows.append([age, town, member, *(known[x] if k < 32 else "" for x in answers), f"n{k:02}"])
    Path("people.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))


def test_classify_a_table_with_every_kind_of_column(run):
    write_people("team")
    assert "--id-column" in run("classify g.csv --features people.csv --label-column team")[2]
    command = "classify g.csv --features people.csv --id-column key"
    _, out, err = run(f"{command} --label-column team --probabilities --save-model m.npz")
    table = columns(out)
    assert table["label"][32:] == [str(int(k % 3 == 0)) for k in range(32, 40)]
    assert_allclose(np.array([table["probability 0"], table["probability 1"]], float).sum(0), 1)
    assert all(word in err for word in ("majority rate: 65.6%", "recall"))
    assert "team" not in nn.load("m.npz").feature_names
    assert columns(run(f"{command} --load-model m.npz")[1])["label"] == table["label"]

    write_people("team", "tall")
    table = columns(run(f"{command} --label-column team,tall")[1])
    assert table["tall"][32:] == [*"11001100"]
    assert table["given team"][30:33] == ["1.0", "0.0", ""]


def test_several_label_columns_need_their_own_names_and_mark_only_what_was_given(run):
    rows = "".join(f"n{k:02},{k % 3 - 1},{k % 2}\n" for k in range(40))
    Path("flags.csv").write_text("id,a,b\n" + rows)
    table = columns(run("classify g.csv --labels flags.csv --label-column a,b")[1])
    assert table["given a"][:3] == ["", "0.0", "1.0"]
    Path("flags.csv").write_text("id,a,a\n" + rows)
    assert "several columns 'a'" in run("classify g.csv --labels flags.csv --label-column a")[2]
    assert "name of its own" in run("regress g.csv --labels flags.csv --label-column a")[2]


def test_regress(run):
    write_people("income")
    command = "regress g.csv --features people.csv --id-column 4"
    _, out, err = run(f"{command} --label-column income --save-model m.npz --plot p.png")
    assert_allclose(np.array(columns(out)["income"][32:], float), [99, 99, -1, -1] * 2, atol=12)
    assert (columns(out)["given income"][31:33], "R²" in err) == (["-1.0", ""], True)
    assert columns(run(f"{command} --load-model m.npz")[1])["income"] == columns(out)["income"]
    assert "holds a NodeRegressor" in run("classify g.csv --load-model m.npz")[2]
    assert "--label-column" in run("regress g.csv --labels x.csv")[2]
    assert "graphspec regress" in run("classify g.csv --labels x.csv --label-column a")[2]


@pytest.mark.parametrize("header", ["id,a,label\n", ""])
@pytest.mark.parametrize("labels", ["both.csv --label-column {}", "other.csv"])
def test_the_label_column_is_never_a_feature(run, header, labels):
    y = [k // 20 if k % 4 == 0 else -1 for k in range(40)]
    Path("both.csv").write_text(header + "".join(f"n{k:02},{X[k]},{y[k]}\n" for k in range(40)))
    Path("other.csv").write_text("".join(f"n{k:02},{y[k]}\n" for k in range(0, 40, 4)))
    labels = labels.format("label" if header else 2)
    assert run(f"classify g.csv --features both.csv --labels {labels} --save-model m.npz")[0] == 0
    assert nn.load("m.npz").feature_names == ["a" if header else "1"]


def test_the_class_column_of_cora_is_no_feature(run):
    graph, content = (data.path_of(f"formats/cora.{end}") for end in ("cites", "content.gz"))
    rows = [line.split() for line in gzip.decompress(content.read_bytes()).decode().splitlines()]
    Path("few.csv").write_text("".join(f"{row[0]},{row[-1]}\n" for row in rows[::20]))
    _, out, err = run(f"classify {graph} --features {content} --labels few.csv")
    predicted = dict(zip(columns(out)["node"], columns(out)["label"]))
    assert "is left out" in err
    assert 0.75 < np.mean([predicted[row[0]] == row[-1] for row in rows]) < 0.9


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


@pytest.mark.parametrize(
    ("response", "g"),
    [
        ("power:-1", lambda lam: (lam > 1e-9) / (lam + 1e-30)),
        ("heat:1e9 --method rational", lambda lam: lam < 1e-9),
        ("ideal_bandpass:0.2,1", lambda lam: (lam > 0.2) & (lam < 1)),
    ],
)
def test_filters_that_no_polynomial_fits(run, response, g):
    status, out, _ = run(f"filter g.csv x.csv --response {response} --plot p.png")
    expected = dense_filter(g, dense_laplacian(ring(40)), X)
    assert status == 0
    assert_allclose(np.array(columns(out)["a"], float), expected, atol=1e-5)


def test_a_mesh_file(run):
    vertices, faces = data.sphere(2)
    gs.io.write_mesh("ball.off", vertices, faces)
    status, out, _ = run("eigs ball.off -k 4 --plot p.png")
    assert status == 0
    assert [round(float(name.split("=")[1])) for name in [*columns(out)][1:]] == [0, 2, 2, 2]
    assert "320 triangles" in run("info ball.off --plot p.png")[1]
    np.save("x.npy", vertices)
    out = run("filter ball.off x.npy --response heat:0.5 --plot p.png")[1]
    assert_allclose(np.array([*columns(out).values()][1:], float).T, vertices / np.e, atol=0.01)
    assert run("filter ball.off ball.off --response heat:0.5 -o small.obj")[0] == 0
    small = gs.io.read_mesh("small.obj")
    assert_allclose(small.vertices, vertices / np.e, atol=0.01)
    assert np.array_equal(small.faces, faces)
    assert "three coordinates" in run("filter ball.off ball.off --response meyer:2 -o b.ply")[2]
    gs.io.write_mesh("ball.stl", vertices, faces)  # which numbers the vertices anew
    assert "same faces" in run("filter ball.off ball.stl --response heat:1")[2]
    assert "written as CSV" in run("eigs ball.off -k 3 -o b.ply")[2]
    gs.io.write_mesh("soup.ply", vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3))
    assert "--weld" in run("eigs soup.ply -k 1")[2]
    assert "lambda=1.99" in run("eigs soup.ply -k 4 --weld")[1]


def test_eigs_anywhere_in_the_spectrum(run):
    assert "lambda=4" in run("eigs g.csv -k 1 --which highest")[1].replace("3.99999999999", "4")
    names = [*columns(run("eigs g.csv -k 2 --near 2.01")[1])][1:]
    assert_allclose([float(name.split("=")[1]) for name in names], 2)


def test_pagerank_follows_the_directions_of_an_edge_list(run):
    def ranks(options, name="pagerank"):
        status, out, _ = run(f"pagerank g.csv {options}")
        assert status == 0
        return np.array(columns(out)[name], float)

    decay = 0.5 ** np.arange(40)
    assert_allclose(ranks("--plot r.png"), 1 / 40)
    assert_allclose(ranks("--from n00 --damping 0.5"), decay / decay.sum(), atol=1e-6)
    both_ways = ranks("--from n00 --undirected")
    assert_allclose(both_ways[1:], both_ways[:0:-1], atol=1e-6)
    Path("r.csv").write_text("id,a,b\n" + "".join(f"n{k:02},1,{k == 0:d}\n" for k in range(40)))
    assert_allclose(ranks("--restart r.csv", "pagerank b"), ranks("--from n00"), atol=2e-6)
    assert "'nobody' is not a node" in run("pagerank g.csv --from nobody")[2]
    assert run("pagerank g.csv --restart r.csv -o r.csv")[0] == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Source,Target,Type,Weight\na,b,Undirected,1\nb,c,Undirected,1\n", [1, 2, 1]),
        ("Source,Target,Type\n1,2,Undirected\n2,3,Directed\n3,1,Directed\n", [2, 2, 1]),
        ("# Undirected graph: roads.txt\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n", [1, 2, 1]),
    ],
)
def test_pagerank_on_files_that_say_which_edges_are_undirected(run, text, expected):
    Path("u.txt").write_text(text)
    _, out, err = run("pagerank u.txt --damping 0.9999")
    assert_allclose(
        np.array(columns(out)["pagerank"], float), np.divide(expected, sum(expected)), 1e-3
    )
    assert not err


def test_interpolate_fills_each_columns_own_gaps(run):
    Path("line.csv").write_text("from,to,km\na,b,1\nb,c,3\nc,d,4\n")
    Path("r.csv").write_text("id;mon;tue\nd;8,0;NA\na;0,0;1,0\nc;;5,0\n")
    status, out, _ = run("interpolate line.csv r.csv --weights distance")
    found = columns(out)
    assert (status, found["node"]) == (0, [*"abcd"])
    assert_allclose(np.array([found["mon"], found["tue"]], float), [[0, 1, 4, 8], [1, 2, 5, 5]])
    Path("r.csv").write_text("id,mon\na,1\nb,broken\n")
    assert "holds 'broken'" in run("interpolate line.csv r.csv --weights distance")[2]


def test_a_signed_graph(run):
    Path("s.csv").write_text("a,b,-2\n")
    assert "--signed" in run("eigs s.csv -k 1")[2]
    (vector,) = [*columns(run("eigs s.csv -k 1 --signed")[1]).values()][1:]
    assert_allclose(np.prod(np.array(vector, float)), -0.5)


def test_a_label_column_in_another_case_is_no_feature(run):
    Path("t.csv").write_text("id,u,VALUE\n" + "".join(f"n{k:02},{k},{X[k]}\n" for k in range(40)))
    status, out, errors = run("regress g.csv --features t.csv --label-column value")
    assert (status, [*columns(out)]) == (0, ["node", "VALUE", "given VALUE"])
    assert "holds the labels" not in errors
