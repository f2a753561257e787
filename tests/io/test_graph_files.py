import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks import data
from graphspec import io

from ..oracles import ring

EXPECTED = {("1", "2"): 0.5, ("2", "10"): 2.0, ("1", "10"): 1.25}


def edges(graph):
    upper = sp.triu(graph.adjacency).tocoo()
    assert (graph.adjacency != graph.adjacency.T).nnz == 0
    return dict(zip(zip(graph.ids[upper.row], graph.ids[upper.col]), upper.data))


@pytest.mark.parametrize(
    "text",
    [
        "1,2,0.5\n2,10,2\n10,1,1.25",
        "source,target,weight\n1,2,0.5\n2,10,2\n10,1,1.25\n",
        "\ufeffSOURCE;Target;Weight\r\n1;2;0,5\r\n2;10;2\r\n10;1;1,25\r\n;;\r\n",
        "sep=;\nu;v;w\n1;2;0,5\n2;10;2\n10;1;1,25\n",
        'My roads, 2024\n\na,b,cars\n"1","2","0,5"\n2,10,2\n10,1,"1,25"\n',
        "Road network,,\n,,\nfrom,to,weight\n1,2,0.5\n\n2,10,2\n,,\n10,1,1.25\n",
        "# a comment\n% another\n1\t2\t0.5\n  # and more\n2\t10\t2\n10\t1\t1.25\n",
        "The roads of our town\n  1   2  0.5  \n2\t10 2\r10 1 1.25e0\n",
        " 1 , 2 , 0.5 \n2,10\xa0,2\n10, 1,1.25,\n",
        "weight,target,source\n0.5,2,1\n2,10,2\n1.25,1,10\n",
        ",source,target,weight\n0,1,2,0.5\n1,2,10,2\n2,10,1,1.25\n",
        "Source,Target,Type,Id,Weight\n1,2,road,0,0.5\n2,10,road,1,2\n10,1,rail,2,1.25\n",
        "1 2 0,5\n2 10 2\n10 1 1,25\n",
        "Roads;2020\nu;v;w\n1;2;0,5\n2;10;2\n10;1;1,25\n",
        "Our road network\nu v w\n1 2 0.5\n2 10 2\n10 1 1.25\n",
        "# weight source target\n0.5 1 2\n2 2 10\n1.25 10 1\n",
        "id,from_town,to_town,cars\n7,1,2,0.5\n8,2,10,2\n9,10,1,1.25\n",
        "1 2 0.5\n2 1 0.5\n2 10 2\n10 1 1.25\n1 10 1.25\n1 2 0.5\n",
    ],
)
def test_edge_lists_as_people_save_them(read, text):
    graph = read(text)
    assert (edges(graph), graph.ids.tolist()) == (EXPECTED, ["1", "2", "10"])


def test_compression_and_encodings(read, tmp_path):
    text = b"1,2,0.5\n2,10,2\n10,1,1.25"
    for ending, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        assert edges(read(module.compress(text), f"g.csv.{ending}")) == EXPECTED
        with pytest.raises(ValueError, match="cut short"):
            read(module.compress(text)[:-9], f"g.csv.{ending}")
    with zipfile.ZipFile(tmp_path / "g.zip", "w") as archive:
        archive.writestr("g.csv", text)
    assert edges(io.read_graph(tmp_path / "g.zip")) == EXPECTED
    for encoding in "utf-16", "cp1252":
        content = "é,b\nb,é\n".encode(encoding)
        assert read(content, encoding=encoding).ids.tolist() == ["b", "é"]
        with pytest.raises(ValueError, match="--encoding"):
            read(content)


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["7", "+7"], ["0", "-0"], ["NA", "nan"], ["1", "1.0"], ["1", "1e3"],
            ["5", "9" * 30], ["5", str(2**63)], ["5", str(10**15)], ["New York", "a, b"],
            ["5", "#5"]]
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*different nodes")
def test_ids_stay_what_they_are(read, ids):
    filler = "".join(f"{k},{k + 1}\n" for k in range(1000, 1400))  # past the lines that are sampled
    found = edges(read(f'{filler}"{ids[0]}","{ids[1]}"\n'))
    assert len(found) == 401
    assert {tuple(ids), tuple(ids[::-1])} & found.keys()


def test_a_first_edge_is_not_a_header_nor_a_header_an_edge(read):
    assert len(edges(read("ann,bob\nbob,cy\n"))) == 2
    assert len(edges(read("ann,bob,1\ncy,di,2\n"))) == 2
    assert len(edges(read("node0,node1\nnode0,node2\nnode1,node2\nnode2,node3\n"))) == 4
    assert len(edges(read("ann,bob\nbob,node1\nnode1,node2\nnode2,ann\nann,cy\n"))) == 5
    assert len(edges(read("node_1 node_2 0.5\nnode_3 node_4 1.5\n"))) == 2
    assert len(edges(read("From,To\nann,bob\n"))) == 1
    assert len(edges(read("friend,other\nann,bob\n", header=True))) == 1
    assert len(edges(read("friend,other\nann,bob\n", header=False))) == 2
    with pytest.raises(ValueError, match=r"line 2: .* header or an edge"):
        read("\nfriend,other\nann,bob\n")


@pytest.mark.parametrize(("how", "weight"), [("max", 3), ("mean", 2), ("sum", 4)])
def test_conflicting_weights(read, how, weight):
    with pytest.raises(ValueError, match=r"'a' and 'b' has the weights 1 and 3.*--symmetrize"):
        read("a b 1\nb a 3\na a 5\n")
    assert edges(read("a b 1\nb a 3\na a 5\n", symmetrize=how)) == {
        ("a", "b"): weight,
        ("a", "a"): 5,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("source,target\n", "no row under it"),
        ("target,weight\n2,0.5\n3,1\n", "lack a column of nodes"),
        ("Source;Cost\n2;5\n3;1\n", "lack a column of nodes"),
        ("to,type,weight\n2,a,1\n3,b,1\n", "lack a column of nodes"),
        ("# target weight\n2 5\n3 1\n", "lack a column of nodes"),
        ("1\n2\n", "only one column"),
        ("0,1\na,b\nb,c\n", "header or an edge"),
        ("Roads, 2020\n1,2\n2,3\n", "header or an edge"),
        ("1,2\nsource,target\n2,3\n", "line 2: the header"),
        ("year,exporter,importer\n2001,1,2\n2002,2,3\n", "--columns"),
        (",a,b\na,0,1\nb,1,0\n", "square matrix"),
        ("a b 5\nb c\nc d\nd a\n", "line 2: the weight is empty"),
        ("source,target\na,b # checked\nb,c\n", "line 2: a comment"),
        ("a b {}\nb c {}\n", "write_weighted_edgelist"),
        ("1,2\n\n3\n4,5\n", "line 3: an edge needs two"),
        ("3\n1,2\n4,5\n", "line 1: an edge needs two"),
        ("1,2,1\n2,3\n", "line 2: the weight is empty"),
        ("1,2,1\n# c\n2,3,heavy\n3,4,1\n", "line 3: the weight is 'heavy'"),
        ("1,2,1\n2,3,nan\n", "line 2: the weight is 'nan'"),
        ("1,2,1\n2,3,-4\n", "line 2: the weight -4 of the edge .* is negative"),
        ("1;2;1,234\n2;3;5\n", "line 1: .*--decimal"),
        ("1;2;1,5\n2;3;2.5\n", "line 2: .*decimal sign"),
        ("1 2 1 1999\n2 3 1 2001\n", "--columns"),
        ("1,2\n" * 400 + "2,3,4\n", "line 401: .*more"),
        ("source,target\n1,2\nsource,target\n2,3\n", "line 3: the header is repeated"),
        ('1,2\n"2,3\n3,4\n', "quote"),
        ("a,#b\n#b,c\nc,a\n", "line 2: .*comment or a node id"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_an_extra_cell_is_found_where_pandas_starts_a_chunk(read):
    with pytest.raises(ValueError, match="line 262145: it has more cells"):
        read("1,2\n" * 2**18 + "1,3,5\n1,2\n")


def test_options_settle_what_is_open(read):
    assert edges(read("1;2;1,234\n", decimal=",")) == {("1", "2"): 1.234}
    assert edges(read("1;2;1,234\n", decimal=".")) == {("1", "2"): 1234}
    assert edges(read("a b cars year\n1 2 7 1999\n", columns=["A", 1, "cars"])) == {("1", "2"): 7}


def test_matrices(read, tmp_path):
    sp.save_npz(tmp_path / "g.npz", ring(3))
    assert edges(io.read_graph(tmp_path / "g.npz")) == dict.fromkeys(
        [("0", "1"), ("0", "2"), ("1", "2")], 1
    )
    banner = "%%MatrixMarket matrix coordinate real general\r\n"
    assert edges(read(f"\ufeff{banner}3 3 2\r\n1 2 0.5\r\n2 1 0.5", "g.txt")) == {("1", "2"): 0.5}
    for body, message in [
        ("999999999999 999999999999 1\n1 1 1", "limit for files"),
        ("9 9 99999999999\n1 1 1", "claims"),
        ("3 3 2\n1 2 1", "claims 2 entries, but 1 follow"),
        ("3 3 1\n1 1 1.5D+02", "line 3: '1.5D.02'"),
        ("3 3 1\n1 1 0,5", "line 3: '0,5'"),
        ("3 3 1\n1 2 1", r"entry \(1, 2\) is 1.0 but \(2, 1\) is 0.0.*--symmetrize"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(banner + body, "g.mtx")
    with pytest.raises(ValueError, match="save_npz"):
        read("text", "g.npz")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("karate.mtx", (34, 78)),
        ("zenios.mtx", (2873, 657)),
        ("as20graph.txt", (6474, 13_895)),
        ("football.edgelist", (115, 613)),
        ("cora.cites", (2708, 5278)),
        ("out.moreno_crime_crime", (1380, 1476)),
        ("airfoil1.graph", (4253, 12_289)),
        ("twitch_edges.csv.gz", (7126, 35_324)),
        ("../NY.gr.xz", (264_346, 365_050)),
        ("GD01_b.mtx", "not symmetric"),
        ("west0067.mtx", "negative"),
        ("lp_afiro.mtx", "square"),
        ("foodweb-baydry.konect", "has the weights"),
    ],
)
def test_public_files(name, expected):
    path = data.path_of(f"formats/{name}")
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            io.read_graph(path)
    else:
        graph = io.read_graph(path, weights="distance" if "NY" in name else None)
        assert (len(graph.ids), len(edges(graph))) == expected


def test_long_ids_beyond_the_sampled_lines_are_not_cut(read):
    filler = "".join(f"n{k},n{k + 1}\n" for k in range(400))
    for size in 7, 8, 12, 16, 100:
        assert ("x" * size + "a", "x" * size + "é") in edges(
            read(f"{filler}{'x' * size}a,{'x' * size}é")
        )


def test_weights_keep_every_digit_on_the_quick_path(read, monkeypatch):
    monkeypatch.setattr("graphspec.io.edge_lists._text_edges", None)
    weights = np.random.default_rng(0).random(500).tolist()
    assert [
        *edges(read("".join(f"0 {k + 1} {w!r}\n" for k, w in enumerate(weights)))).values()
    ] == weights
