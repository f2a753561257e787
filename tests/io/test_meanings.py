"""What a file's columns mean: distances, signs, dates and labels."""

import unicodedata

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from graphspec._learning.tables import Column, Table

pd = pytest.importorskip("pandas")


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="file.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    "name", ["distance_km", "Length (m)", "travelTime", "cost", "DIST", "length/m"]
)
def test_distances_need_a_word_from_the_user(saved, name):
    file = saved(f"from,to,{name}\na,b,2\nb,c,8\nc,c,0\n")
    with pytest.raises(ValueError, match=r"tied most closely.*--weights"):
        gs.io.read_graph(file)
    for weights, expected in ("distance", [0.5, 0.125]), ("strength", [2, 8]):
        A = gs.io.read_graph(file, weights=weights).adjacency.toarray()
        assert_array_equal(A, np.diag(expected, 1) + np.diag(expected, -1))
    assert gs.io.read_graph(file, columns=[0, 1]).adjacency.max() == 1


@pytest.mark.parametrize(
    "name", ["inverse_distance", "trips_per_km", "1/km", "trips/km", "district_flow"]
)
def test_other_names_are_strengths(saved, name):
    assert gs.io.read_graph(saved(f"from,to,{name}\na,b,2\n")).adjacency[0, 1] == 2


def test_the_weights_of_a_shortest_path_problem_are_lengths(saved):
    roads = saved("p sp 3 2\na 1 2 2\na 2 3 8\n", "roads.gr")
    with pytest.raises(ValueError, match=r"tied most closely.*as they are$"):
        gs.io.read_graph(roads)
    assert gs.io.read_graph(roads, weights="distance").adjacency[1, 2] == 0.125
    assert gs.io.read_graph(saved("p sp 2 1\na 1 2 1\n", "unit.gr")).adjacency[0, 1] == 1
    assert gs.io.read_graph(saved("p max 2 1\na 1 2 4\n", "flow.gr")).adjacency[0, 1] == 4


@pytest.mark.parametrize("header", ["userId,movieId", "product_id,customer_id", "author,paper"])
def test_two_kinds_of_node_are_not_merged(saved, header):
    with pytest.raises(ValueError, match="two kinds of node, but both have the id '2'"):
        gs.io.read_graph(saved(f"{header},rating\n1,2,4\n2,3,5\n"))
    assert len(gs.io.read_graph(saved(f"{header},rating\nu1,2,4\nu2,3,5\n")).ids) == 4
    assert len(gs.io.read_graph(saved("user_id,friend_id\n1,2\n2,3\n")).ids) == 3


def test_a_distance_must_be_positive(saved):
    for cell, message in ("0", "no inverse"), ("-1", "no distance is"):
        with pytest.raises(ValueError, match=f"line 2.*{message}"):
            gs.io.read_graph(saved(f"a,b,1\nb,c,{cell}\n"), weights="distance")


@pytest.mark.parametrize(
    "text",
    [
        "1 2 -3\n2 3 5\n3 3 -1\n",
        "1 2 -3\n2 1 -3\n2 3 5\n3 3 -1\n",
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n2 1 -3\n3 2 5\n3 3 -1\n",
        "%%MatrixMarket matrix array real general\n3 3\n0\n-3\n0\n-3\n0\n5\n0\n5\n-1\n",
    ],
)
def test_negative_weights(saved, text):
    with pytest.raises(ValueError, match=r"-3 .*negative.*signed=True"):
        gs.io.read_graph(saved(text))
    A = gs.io.read_graph(saved(text), signed=True).adjacency
    assert_array_equal(A.toarray(), [[0, -3, 0], [-3, 0, 5], [0, 5, -1]])


def test_signs_that_disagree_are_an_error(saved):
    matrix = "%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 -1\n"
    for text in "1 2 -1\n2 1 1\n", matrix:
        with pytest.raises(ValueError, match="symmetrize="):
            gs.io.read_graph(saved(text), signed=True)


def test_a_two_mode_matrix_of_pajek(saved):
    pytest.importorskip("networkx")
    file = saved("*Vertices 5 3\n*Matrix\n1 0\n2 3\n0 4\n", "two.net")
    block = np.array([[1, 0], [2, 3], [0, 4]])
    expected = sp.block_array([[None, block], [block.T, None]]).toarray()
    assert_array_equal(gs.io.read_graph(file).adjacency.toarray(), expected)


@pytest.mark.parametrize("name", ["x.mat", "x.h5ad", "x.parquet", "x.MAT.gz"])
def test_a_binary_format_is_called_so(saved, name):
    for read in gs.io.read_graph, lambda file: gs.io.read_frame(file, ["a"]):
        with pytest.raises(ValueError, match=r"not text.*CSV"):
            read(saved("\0\1", name))


@pytest.mark.parametrize("name", ["x.obj", "x.png", "x.graphml", "x.GML.gz", "x.pdf", "x.tsv"])
def test_csv_never_hides_under_another_formats_name(saved, name):
    with pytest.raises(ValueError, match="written as CSV"):
        gs.io.write_table(file := saved("precious", name), ["a"], {"x": [1]})
    assert file.read_text() == "precious"


def test_labels_as_people_type_them(saved):
    apart = unicodedata.normalize("NFD", "café")
    file = saved(f"id,LABEL,x\na,café,u\nb,{apart},v\nc,#DIV/0!,u\nd,null,v\n")
    found = gs.io.read_labels(file, [*"abcd"], label_column="label", id_column="ID")
    assert found.tolist() == ["café", "café", None, None]
    for other, message in ("Red", "'Red' and 'red'"), ("-", "'-' is taken for a class"):
        with pytest.warns(UserWarning, match=message):
            found = gs.io.read_labels(saved(f"a,red\nb,{other}\n"), [*"ab"])
        assert found.tolist() == ["red", other]


DAYS = pd.date_range("2021-01-03 08:30", periods=40, freq="3D")


@pytest.mark.parametrize(
    "style", ["%d.%m.%Y", "%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y %H:%M", "%Y/%m/%d"]
)
def test_dates_are_used_as_times(saved, style):
    rows = [f"n{k},{day:{style}},{k / 8}" for k, day in enumerate(DAYS)]
    file = saved("\n".join(["id,day,x", *rows, "gap,,1.5"]))
    frame = gs.io.read_frame(file, [*(f"n{k}" for k in range(40)), "gap"])
    assert_array_equal(frame["x"][:40], np.arange(40) / 8)
    values = Table.of(frame).columns[0]
    column = Column.fit("day", values)
    assert_allclose(np.diff(column.encode(values)[:40, 0]), 3 * 86400)
    assert_array_equal(column.encode(values[:2]), column.encode(values)[:2])  # ambiguous alone


def test_ambiguous_dates_are_not_guessed():
    with pytest.warns(UserWarning, match="the day or the month could be first"):
        column = Column.fit("day", np.array(["01/02/2021", "03/04/2021"] * 2, object))
    assert column.date_order is None


def test_knn_takes_tables_and_sparse_rows():
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(pd.DataFrame({"x": rng.random(30), "c": rng.choice([*"abc"], 30)}))
    dense = frame.to_numpy(float)
    expected = gs.graphs.knn(dense, 3).toarray()
    wide = sp.hstack([sp.csr_array((30, 10**8)), dense])
    for points in frame, frame.convert_dtypes(), sp.coo_matrix(dense), wide:
        assert_allclose(gs.graphs.knn(points, 3).toarray(), expected, rtol=1e-12)


def test_times_are_not_taken_for_weights(saved):
    file = saved("1 2 1700000000\n2 3 1700000500\n")
    with pytest.raises(ValueError, match=r"times since 1970.*--columns 0,1"):
        gs.io.read_graph(file)
    assert gs.io.read_graph(file, weights="strength").adjacency[0, 1] == 1.7e9


def test_a_table_of_three_nodes(saved):
    A = gs.io.read_graph(saved("0,1,2\n1,0,1\n2,1,0\n")).adjacency
    assert A.toarray().tolist() == [[0, 1, 2], [1, 0, 1], [2, 1, 0]]


def test_tables_as_pandas_writes_them(saved):
    weights = np.arange(25.0).reshape(5, 5) / 8
    square = pd.DataFrame(weights + weights.T, [*"abcde"], [*"abcde"])
    assert_array_equal(gs.io.read_graph(saved(square.stack().to_csv())).adjacency.toarray(), square)
    # An index that repeats may hold the sources, or be what `pd.concat` left.
    file = saved(pd.DataFrame({"u": [10, 11, 12], "v": [11, 12, 13]}, [0, 0, 1]).to_csv())
    with pytest.raises(ValueError, match=r"first column has no name.*--columns"):
        gs.io.read_graph(file)
    assert gs.io.read_graph(file, columns=["u", "v"]).ids.tolist() == ["10", "11", "12", "13"]
    numbered = pd.DataFrame([[1, 2, 0.5], [2, 3, 0.7]])
    for frame in square.stack().reset_index(), numbered:
        with pytest.raises(ValueError, match="--header"):
            gs.io.read_graph(saved(frame.to_csv(index=False)))
    with pytest.raises(ValueError, match="must be square"):
        gs.io.read_graph(saved(square.iloc[:, :3].set_axis([*"xyz"], axis=1).to_csv()))
