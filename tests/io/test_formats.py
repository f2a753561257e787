"""What is particular to each format, how formats are told apart, and the advice in refusals."""

import bz2
import gzip
import lzma
import zipfile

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
        ("g.csv", "1,2,1\n2,3,1\n1,3,1\n", 3, TRIANGLE),
        ("g.csv", "0,1,1\n1,0,1\n1,1,0\n", 2, {("0", "1"): 1}),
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


TIMES = "1,2,1500000000\n1,2,1500000040\n2,3,1500000050\n"
TWICE = GML.format("weight 5", "edge [ source 1 target 2 weight 6 ] edge [ source 2 target 3 ]")


@pytest.mark.parametrize(
    ("text", "advice", "options", "expected"),
    [
        (TIMES, "--columns 0,1", {"columns": [0, 1]}, PATH),
        ("% sym positive\n" + TIMES.replace(",", " "), "--columns 0,1", {"columns": [0, 1]}, PATH),
        (TWICE, "--columns 0,1", {"columns": [0, 1]}, PATH),
        (TWICE, "--symmetrize", {"symmetrize": "max"}, PATH | {("1", "2"): 6}),
        ("p sp 2 2\na 1 2 1\na 2 1 3\n", "--symmetrize", {"symmetrize": "mean"}, {("1", "2"): 2}),
        ("0 1 0 0\n0 0 1 0\n0 0 0 0\n0 0 0 0\n", "--symmetrize", {"symmetrize": "sum"}, PATH),
        ("3 3\n2 3\n1 3\n1 2\n", "--format", {"format": "metis"}, TRIANGLE),
        ("3 3\n2 3\n1 3\n1 2\n", "--format", {"format": "edgelist"}, TRIANGLE | {("3", "3"): 1}),
        (",a,b\na,0,1\nb,1,0\n", "--format table", {"format": "table"}, {("a", "b"): 1}),
        ("1 2 1 7\n2 3 1 8\n1 3 1 9\n", "--columns", {"columns": [0, 1, 2]}, TRIANGLE),
        ("% sym x\n% 9 3 3\n1 2\n2 3\n", "--format", {"format": "edgelist"}, PATH),
        ("user,score\n1,2\n2,3\n", "--columns", {"columns": ["user", "score"]}, PATH),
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
        ("1,2,.5\n#x,y,z", "put a space", "#", "# "),
        ("*Vertices 2\n2 1\n*Edges\n1 2 .5", "give each its own", "2 1", "2 2"),
    ],
)
def test_an_edit_that_a_refusal_asks_for_works(read, text, advice, old, new):
    with pytest.raises(ValueError, match=advice):
        read(text)
    assert edges(read(text.replace(old, new))) == {("1", "2"): 0.5}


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
    text = GML.format("km 7", "")
    assert edges(read(text, columns=["source", "target", "km"])) == {("1", "2"): 7}
    with pytest.raises(ValueError, match=r"no attribute 'miles', only \['km'\]"):
        read(text, columns=["source", "target", "miles"])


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
