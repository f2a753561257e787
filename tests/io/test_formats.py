"""What is particular to each format, how formats are told apart, and the advice in refusals."""

import bz2
import gzip
import lzma
import tarfile
import zipfile

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from benchmarks import data
from graphspec import io

from .test_graph_files import edges

MTX = "%%MatrixMarket matrix "
REAL = MTX + "coordinate real symmetric\n3 3 1\n"
PATH = {("1", "2"): 1, ("2", "3"): 1}
TRIANGLE = PATH | {("1", "3"): 1}
GML = "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] edge [ source 1 target 2 {} ] {} ]"
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" for="edge" attr.name="Weight" attr.type="double"><default>4</default></key>
<graph edgedefault="undirected"><node id="1"/><node id="2"/><node id="3"/>
<edge source="1" target="2"/><edge source="2" target="3"><data key="w">2</data></edge>
</graph>{}</graphml>"""
GEXF = """<gexf xmlns="http://{}"><graph><nodes><node id="1"/><node id="2"/></nodes>
<edges><edge id="a" source="1" target="2" weight=".5"/>{}</edges></graph></gexf>"""
AGAIN = '<edge id="a" source="1" target="2" weight="0.5"/>'
HALF = {("1", "2"): 0.5}
PAJEK = "*Vertices 2\n1 a\n2 b\n*Edges\n1 2\n"
R_TABLE = '"",V1,V2,V3,V4\n1,0,5,0,0\n2,5,0,0,0\n3,0,0,0,0\n4,0,0,0,0\n'


@pytest.mark.parametrize(
    ("name", "text", "nodes", "expected"),
    [
        ("g.txt", "4 2\n2\n1 3\n2\n\n", 4, PATH),
        ("g.graph", "5 2\n2\n1 3\n2", 5, PATH),
        ("g.graph", "4 3\n2 3\n1 3\n1 2\n\n", 4, TRIANGLE),
        ("g.graph", "3 0\n\n\n\n", 3, {}),
        ("g.txt", "3 2 10\n5 2\n6 1 3\n7 2\n", 3, PATH),
        ("g.graph", "1 2\n2 3\n", 3, PATH),
        ("g.txt", "c x\np tw 4 2\n1 2\nc y\n2 3\n", 4, PATH),
        ("g.txt", "p col 3 2\nn 1 9\ne 1 2\ne 2 1\ne 2 3\ne 3 2\n", 3, PATH),
        ("g.txt", "% bip unweighted\n1 1\n2 1\n", 3, {("L1", "R1"): 1, ("L2", "R1"): 1}),
        ("g.txt", "% bip positive\n% 1 2 3\n1 1 5 1999\n", 5, {("L1", "R1"): 5}),
        ("g.txt", REAL + "2 1 +1.5e+00", 3, {("1", "2"): 1.5}),
        ("g.txt", REAL + "3 1.0 2\n", 3, {("1", "3"): 2}),
        ("g.net", "% x\n*Vertices 4\n*Arcs\n*Edges\n1 2\n\n2 3\n", 4, PATH),
        ("g.net", '*Vertices 3\n2 "2"\n*Arcs\n1 2 1\n*Edgeslist\n3 1 2\n', 3, TRIANGLE),
        ("g.net", "*Vertices 2\n*Matrix\n0 0.5\n0.5 0\n", 2, {("1", "2"): 0.5}),
        ("g.txt", GML.format("value 3", "edge [ source 2 target 1 value 3 ]"), 3, {("1", "2"): 3}),
        ("g.xml", GRAPHML.format(""), 3, {("1", "2"): 4, ("2", "3"): 2}),
        ("g.csv", "to,from,weight,a,b,c\n" + "1,2,1,0,0,0\n2,3,1,0,0,0\n" * 3, 3, PATH),
        ("g.txt", GML.format('weight 1e-05 label "a 2e3"', ""), 3, {("1", "2"): 1e-5}),
        ("g.txt", GML.format("weight 2E3", ""), 3, {("1", "2"): 2000}),
        ("g.xml", GEXF.format("gexf.net/1.2", ""), 2, HALF),
        ("g.xml", GEXF.format("gexf.net/1.3", f"<!-- {AGAIN} -->"), 2, HALF),
        ("g.paj", PAJEK + "*Partition p\n*Vertices 2\n1\n2\n", 2, {("a", "b"): 1}),
        ("g.net", "*Vertices 3\n*Edges\n1 2 c Red\n2 3 1 c Blue\n", 3, PATH),
        ("g.net", "*Vertices 2\n", 2, {}),
        ("g.txt", "c x\np clq 3 2\ne 1 2\ne 2 3\n", 3, PATH),
        ("g.txt", REAL.replace("real", "unsigned-integer") + "2 1 3\n", 3, {("1", "2"): 3}),
        ("g.csv", R_TABLE, 4, {("V1", "V2"): 5}),
        ("g.csv", "1,2,1\n2,3,1\n1,3,1\n", 3, TRIANGLE),
        ("g.csv", "0,1,1\n1,0,1\n1,1,0\n", 3, TRIANGLE),
    ],
)
def test_formats_are_recognised(read, name, text, nodes, expected):
    graph = read(text, name)
    assert (len(graph.ids), edges(graph)) == (nodes, expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.mtx", REAL + "2 1 1.234.5", "line 3: '1.234.5'"),
        ("g.mtx", REAL + "2 1 0.15+101", "line 3: '0.15.101'"),
        ("g.mtx", REAL + "2 1 1e", "line 3: '1e'"),
        ("g.mtx", REAL + "2 1.5 1", "line 3: a node must be"),
        ("g.mtx", REAL + "4 1 1", "line 3: a node must be"),
        ("g.mtx", REAL + "2 1 1 7", "line 3: .* must be 3"),
        ("g.mtx", REAL + "2 1 1\n3 1 1", "claims 1 entries, but 2"),
        ("g.mtx", MTX + "array real symmetric\n2 2\n0\n1\n", "claims 3 entries, but 2"),
        ("g.mtx", MTX + "array real symmetric\n2 2\n0\n1 0\n", "line 4: .* must be 1"),
        ("g.mtx", MTX + "coordinate complex general\n1 1 0\n", "banner"),
        ("g.graph", "3 2\n2\n1 3\n", "claims 4 numbers, but 3.*METIS"),
        ("g.txt", "4 4\n2 3 4\n1\n1", "METIS"),
        ("g.graph", "3 2\n2\n1 3\n1\n", "each of its two ends"),
        ("g.graph", "2 1 1\n2\n1 5 5\n", "line 2: a weight is missing"),
        ("g.txt", "p sp 3 2\na 1 2 5\n", "claims 2 entries, but 1.*DIMACS"),
        ("g.txt", "c x\np min 2 1\na 1 2 0 4 2\n", "line 2: .*DIMACS"),
        ("g.csv", R_TABLE.replace("\n1,", "\nV1,"), "'2' must name both"),
        ("g.mtx", REAL + " 2 1.5\n", "line 3: .* must be 3"),
        ("g.mtx", REAL + "2 1 1e5-3\n", "line 3: '1e5-3'"),
        ("g.mtx", REAL + "2 1 1E-\n", "line 3: '1E-'"),
        ("g.gr", "a 1 2 5\n", "line 1: .*DIMACS"),
        ("g.txt", "% bip unweighted\n% 2 1 1\n1 1\n", "claims 2 edges.*KONECT"),
        ("g.txt", "% bip unweighted\n0 1\n1 1\n", "nodes 1 to"),
        ("g.net", "*Vertices 2\n*Edges\n1 3\n", "from 1 to 2.*Pajek"),
        ("g.net", "*Vertices 2\n*Edges\n1 2 0,5\n", "0,5.*Pajek"),
        ("g.net", "*Vertices 2\n1 a\n2 a\n*Edges\n1 2\n", "same label"),
        ("g.txt", GML.format("", "")[:-2], "GML"),
        ("g.txt", GML.format('weight "far"', ""), "not finite"),
        ("g.txt", GRAPHML.format("<graph ></graph>"), "several graphs"),
        ("g.txt", '<?xml version="1.0"?>\n<gexf>', "GEXF"),
        ("g.csv", ",a,b,c,d\na,0,1,1,1\nb,1,0,1,1\n", "must be square"),
        ("g.csv", "NaN,1,0,0,0,1\n" + "0,1,0,0,0,1\n" * 5, "line 1: column '1' is 'NaN'"),
        ("g.csv", "0,1,0,0,0,1\n" * 5, "must be square"),
    ],
)
def test_damage_is_named(read, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(text, name)
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(text.rstrip("\n") + "\n", name)


@pytest.mark.parametrize("weight", ["3", "0.25", "1.5e-07", "1E2", "2.5E+01"])
def test_plain_matrix_market_takes_the_quick_path(read, monkeypatch, weight):
    monkeypatch.setattr("graphspec.io.numbered._numbers", None)
    assert edges(read(f"{REAL}2 1 {weight}\n")) == {("1", "2"): float(weight)}


def test_the_quick_path_agrees_on_damaged_entries(read):
    def outcome(text):
        try:
            return edges(read(text))
        except ValueError as error:
            return str(error)

    rng = np.random.default_rng(0)
    for _ in range(300):
        body = list("2 1 3.5\n3 1 4e-1")
        for k in rng.integers(len(body), size=2):
            body[k] = rng.choice(["", *" .eE+-12", *[body[k]] * 4])
        text = f"{MTX}coordinate real symmetric\n3 3 2\n{''.join(body)}"
        assert outcome(text + "\n") == outcome(text + " \n")


TIMES = "1,2,1500000000\n1,2,1500000040\n2,3,1500000050\n"
TWICE = GML.format("weight 5", "edge [ source 1 target 2 weight 6 ] edge [ source 2 target 3 ]")


@pytest.mark.parametrize(
    ("text", "advice", "options", "expected"),
    [
        (TIMES, "--columns 0,1", {"columns": [0, 1]}, PATH),
        ("% sym positive\n" + TIMES.replace(",", " "), "--columns 0,1", {"columns": [0, 1]}, PATH),
        (TWICE, "--columns 0,1", {"columns": [0, 1]}, PATH),
        (TWICE, "--symmetrize", {"symmetrize": "max"}, PATH | {("1", "2"): 6}),
        ("p max 2 2\na 1 2 1\na 2 1 3\n", "--symmetrize", {"symmetrize": "mean"}, {("1", "2"): 2}),
        ("0 1 0 0\n0 0 1 0\n0 0 0 0\n0 0 0 0\n", "--symmetrize", {"symmetrize": "sum"}, PATH),
        ("3 3\n2 3\n1 3\n1 2\n", "--format", {"format": "metis"}, TRIANGLE),
        ("3 3\n2 3\n1 3\n1 2\n", "--format", {"format": "edgelist"}, TRIANGLE | {("3", "3"): 1}),
        (",a,b\na,0,1\nb,1,0\n", "--format table", {"format": "table"}, {("a", "b"): 1}),
        ("1 2 1 7\n2 3 1 8\n1 3 1 9\n", "--columns", {"columns": [0, 1, 2]}, TRIANGLE),
        ("% sym x\n% 9 3 3\n1 2\n2 3\n", "--format", {"format": "edgelist"}, PATH),
        ("user,score\n1,2\n2,3\n", "--columns", {"columns": ["user", "score"]}, PATH),
        ("% sym signed\n1 2 -1\n2 3 1\n", "--columns 0,1", {"columns": [0, 1]}, PATH),
        ("*Vertices 3\n*Arcs\n1 2 4\n2 1 5\n2 3\n", "--columns 0,1", {"columns": [0, 1]}, PATH),
        ("1,2,0,0,0,nan\n2,3,0,0,0,0\n" * 3, "edge list.*--columns", {"columns": [0, 1]}, PATH),
        ("x,y\na,b\n", "--header", {"header": True}, {("a", "b"): 1}),
        ("1;2;1,000\n2;3;1\n", "--decimal", {"decimal": ","}, PATH),
        ("1,2\n2,3\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, PATH),
        ("3 2\n2\n1 3\n2".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, PATH),
    ],
)
def test_an_option_that_a_refusal_offers_works(read, text, advice, options, expected):
    with pytest.raises(ValueError, match=advice):
        read(text)
    assert edges(read(text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "advice", "old", "new"),
    [
        (REAL.replace("real", "pattern") + "2 1 0.5", "to 'real'", "pattern", "real"),
        (REAL.replace("real", "integer") + "2 1 0.5", "say 'real'", "integer", "real"),
        (REAL[:-2] + "2\n2 1 .5\n1 2 .5", "one triangle", "2\n2 1 .5", "1"),
        (REAL.replace("3 3", "90000000 90000000") + "2 1 .5", "correct the count", "0000000", ""),
        ("target,weight\n2,0.5", "add the one", "target,weight\n", "source,target,weight\n1,"),
        ("from,to,w\n1,2,.5\nfrom,to,w", "remove this line", "\nfrom,to,w", ""),
        ("1\t2\t.5\n#N/A\t2\t1", "put a space", "#", "# "),
        ("#REF!\t2\t1\n1\t2\t.5", "put a space", "#", "# "),
        ("a,b,w\n1,2,.5\n1,2 # x,.5", "a line of its own", " # x,.5", ",.5\n# x"),
        (GEXF.format("gexf.net/1.3", AGAIN), "give each its own", AGAIN, AGAIN.replace('"a', '"b')),
        ("*Vertices 2\n*Edges\n1 2 .5\n" + PAJEK, "by itself", PAJEK, ""),
        ("1,2,.5\n#x,y,z", "put a space", "#", "# "),
        ("*Vertices 2\n2 1\n*Edges\n1 2 .5", "give each its own", "2 1", "2 2"),
    ],
)
def test_an_edit_that_a_refusal_asks_for_works(read, text, advice, old, new):
    with pytest.raises(ValueError, match=advice):
        read(text)
    assert edges(read(text.replace(old, new))) == {("1", "2"): 0.5}


def test_an_edge_list_under_another_ending(read):
    with pytest.raises(ValueError, match="--format edgelist"):
        read("1 2\n2 3\n", "g.gr")
    assert edges(read("1 2\n2 3\n", "g.gr", format="edgelist")) == PATH


def test_no_other_format_is_offered_for_a_certain_one(read):
    for text, options in (REAL, {}), ("3 2\n2\n", {"format": "metis"}):
        with pytest.raises(ValueError, match="claims") as refusal:
            read(text, **options)
        assert "--format" not in str(refusal.value)


def test_networkx_edge_data_can_be_saved_as_advised(tmp_path):
    graph = nx.Graph([(1, 2, {"weight": 0.5})])
    nx.write_edgelist(graph, path := tmp_path / "g.txt")
    with pytest.raises(ValueError, match="write_weighted_edgelist"):
        io.read_graph(path)
    nx.write_weighted_edgelist(graph, path)
    assert edges(io.read_graph(path)) == HALF


def test_archives_can_be_unpacked_as_advised(read, tmp_path):
    assert edges(read("% sym unweighted\n1 2\n2 3\n", "out.g")) == PATH
    with tarfile.open(tmp_path / "g.tar.bz2", "w:bz2") as archive:
        archive.add(tmp_path / "out.g")
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.write(tmp_path / "out.g")
        archive.writestr("README", "About the graph")
    for name in "g.tar.bz2", "g.zip":
        with pytest.raises(ValueError, match="unpack"):
            io.read_graph(tmp_path / name)


def test_a_sum_that_overflows_is_refused(read):
    with pytest.raises(ValueError, match="scale them down"):
        read("1,2,1e308\n2,1,1e308\n", symmetrize="sum")
    assert edges(read("1,2,0.25\n2,1,0.25\n", symmetrize="sum")) == HALF


def test_the_sides_of_a_bipartite_graph_stay_apart():
    A, _ = io.read_graph(data.path_of("formats/out.moreno_crime_crime"))
    assert connected_components(A)[0] == 20


def test_directions(read):
    A, _ = read("to,from,w\n1,2,5\n2,1,3\n1,2,1\n", directed=True, symmetrize="sum")
    assert A.toarray().tolist() == [[0, 3], [6, 0]]
    assert (
        io.read_graph(data.path_of("formats/foodweb-baydry.konect"), directed=True)[0].nnz == 2137
    )


def test_an_attribute_can_be_the_weight(read):
    text = GML.format("cars 7", "")
    assert edges(read(text, columns=["source", "target", "cars"])) == {("1", "2"): 7}
    with pytest.raises(ValueError, match=r"no attribute 'miles', only \['cars'\]"):
        read(text, columns=["source", "target", "miles"])
    with pytest.raises(ValueError, match="the two ends and any weight"):
        read(text, columns=["cars"])


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip", "npz"])
def test_the_limit_on_compression(read, tmp_path, monkeypatch, ending):
    monkeypatch.setattr("graphspec.io.source.FREE_BYTES", 10_000)
    path, text = tmp_path / f"g.{ending}", b"1 2\n2 3\n" * 100_000
    if ending == "npz":
        matrix = sp.coo_array((np.ones(100_000), np.ones((2, 100_000), int)))
        sp.save_npz(path, matrix, compressed=False)
        assert io.read_graph(path).adjacency.sum() == 100_000
        sp.save_npz(path, matrix)
    elif ending == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("g.txt", text)
    else:
        path.write_bytes({"gz": gzip, "bz2": bz2, "xz": lzma}[ending].compress(text))
    with pytest.raises(ValueError, match=r"200 times its size.*(unpack it|compressed=False)"):
        io.read_graph(path)
    assert edges(read(text)) == PATH


@pytest.mark.parametrize(
    "text",
    [
        MTX + "coordinate pattern symmetric\nN N 1\n2 1",
        "N 1\n2\n1\n",
        "p edge N 1\ne 1 2",
        "% sym unweighted\n% 1 N N\n1 2",
        "% bip unweighted\n1 N",
        "*Vertices N\n*Edges\n1 2",
    ],
)
def test_the_limit_on_nodes(read, text):
    with pytest.raises(ValueError, match="limit for files"):
        read(text.replace("N", "99000000"), "g.graph")
    assert len(read(text.replace("N", "5000"), "g.graph").ids) in (5000, 5001)


def test_an_npz_is_not_trusted(tmp_path):
    sp.save_npz(path := tmp_path / "g.npz", sp.coo_array(([1], ([0], [0])), (10**8, 10**8)))
    with pytest.raises(ValueError, match="limit for files"):
        io.read_graph(path)
    np.savez(path, format="csr", shape=(2, 2), data=[1.0], indices=[9], indptr=[0, 1, 1])
    with pytest.raises(ValueError, match="damaged"):
        io.read_graph(path)


def test_a_short_pajek_matrix_is_refused_wherever_it_stands(read):
    with pytest.raises(ValueError, match="must have 3 rows"):
        read("*Vertices 3\n*Matrix\n0 1 0\n*Edges\n2 3\n", "graph.net")
