import csv
import errno
import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from benchmarks import data
from graphspec import io

from ..oracles import noise

IDS = ["007", "7", "NA"]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("NA,5,6\n007,1,2.5\n7,3,4\n", ["1", "2"]),
        ("station,a,b\nNA,5,6\n007,1,2.5\n7,3,4\n", ["a", "b"]),
        (
            "\ufeffReadings;;\r\n\r\nID;2020;2021\r\n7 ;3;4\r\n;;\r\nNA;5;6\r\n007;1;2,5\r\n",
            ["2020", "2021"],
        ),
        ("a\tnode\tb\n5\tNA\t6\n1\t007\t2.5\n3\t7\t4\n", ["a", "b"]),
        (",id,a,b\n0,NA,5,6\n1,007,1,2.5\n2,7,3,4\n", ["a", "b"]),
        (",0,1\nNA,5,6\n007,1,2.5\n7,3,4\n", ["0", "1"]),
    ],
)
def test_rows_are_joined_on_the_id(file, text, columns):
    table = io.read_table(file(text), IDS)
    assert (table.values.tolist(), table.columns) == ([[1, 2.5], [3, 4], [5, 6]], columns)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("007,1\n#N/A,5\n7,2\nNA,3\n", "line 2: .*comment or a node id"),
        ("007,1\n7,2\n", "no row for node 'NA'"),
        ("007,1\n7,2\nNA,3\n8,4\n", "line 4: '8' is not in the graph"),
        ("other,4\n007,1\n7,2\nNA,3\n", "line 1: 'other' is not in the graph"),
        ("007,1\n7,2\nNA,3\n7,4\n", "line 4: node '7' has a second row"),
        ("id,t\n007,1\n7,\nNA,3\n", "line 3: column 't' is empty"),
        ("id,t\n007,1,5\n7,2,5\nNA,3,5\n", "line 2: .*more cells than the header"),
    ],
)
def test_what_does_not_join_is_named(file, text, message):
    with pytest.raises(ValueError, match=message):
        io.read_table(file(text), IDS)


def test_row_numbers_are_not_ids(file):
    assert io.read_table(file(",site,t\n0,7,5\n1,NA,6\n2,007,4\n"), IDS).values.tolist() == [
        [4],
        [5],
        [6],
    ]
    with pytest.raises(ValueError, match="name one 'node'"):
        io.read_labels(file(",paper,label\n0,2,x\n1,0,y\n"), ["0", "1", "2"])


def test_years_can_head_columns_and_markers_are_not_classes(file):
    assert io.read_table(file("site,2019\n007,1\n7,2\nNA,3\n"), IDS).columns == ["2019"]
    with pytest.warns(UserWarning, match="1 labels 'NA'"):
        assert io.read_labels(file("007,NA\n7,-1.0\nNA,x\n"), IDS).tolist() == [None, None, "x"]


def test_output_is_compressed_if_its_name_says_so(tmp_path):
    io.write_table(tmp_path / "o.csv.gz", IDS, {"x": [1, 2, 3]})
    assert io.read_table(tmp_path / "o.csv.gz", IDS).values.sum() == 6


def test_extra_rows_can_be_dropped(file):
    assert io.read_table(file("007,1\n8,x\n7,2\nNA,3\n"), IDS, drop_extra=True).values.sum() == 6


def test_dropping_rows_is_offered_only_where_it_helps(file):
    with pytest.raises(ValueError, match="--drop-extra"):
        io.read_table(file("007,1\n8,x\n7,2\nNA,3\n"), IDS)
    with pytest.raises(ValueError, match=r"'8' is not in the graph.*no row for node '7'$"):
        io.read_table(file("007,1\n8,2\nNA,3\n"), IDS)


def test_columns_can_be_named_as_advised(file):
    with pytest.raises(ValueError, match="one 'label'"):
        io.read_labels(file("id,town,team\n7,x,y\n"), IDS)
    assert io.read_labels(file("id,town,label\n7,x,y\n"), IDS).tolist() == [None, "y", None]
    labels = io.read_labels(file(",node,label\n0,2,x\n1,0,y\n"), ["0", "1", "2"])
    assert labels.tolist() == ["y", None, "x"]


def test_accents_match_in_either_spelling(file):
    path = file("zoe\u0301,1\nl\u00e9a,2\n")
    assert io.read_table(path, ["le\u0301a", "zo\u00e9"]).values.tolist() == [[2], [1]]


@pytest.mark.parametrize(
    "text",
    [
        "NA,None\n007,01\n",
        "Node;Label;note\n007;01;x\n7;;y\nNA;None;z\n",
        "id y\n7 -1\nNA None\n007 01",
    ],
)
def test_labels(file, text):
    assert io.read_labels(file(text), IDS).tolist() == ["01", None, "None"]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["3.0", "3", "3.000e+00"], ["3", "3", "3"]),
        (["0,50", "0.5", "-1.00"], ["0.5", "0.5", None]),
        (["01", "1", "1,000"], ["01", "1", "1,000"]),
        ([str(2**60), str(2**60 + 1), "2.0"], [str(2**60), str(2**60 + 1), "2.0"]),
    ],
)
def test_equal_numbers_are_one_class(file, cells, labels):
    text = "id;label\n" + "".join(f"{name};{cell}\n" for name, cell in zip(IDS, cells))
    assert io.read_labels(file(text), IDS).tolist() == labels


def test_any_damage_to_an_npy_header_names_the_file(tmp_path):
    np.save(path := tmp_path / "x.npy", [3.0, 1.0, 4.0])
    whole = path.read_bytes()
    for good, bad in [(b"}", b" "), (b"(3,)", b"(3,("), (b"<f8", b"<?8"), (b"'shape'", b"[1,2,3]")]:
        path.write_bytes(whole.replace(good, bad, 1))
        with pytest.raises(ValueError, match=r"x\.npy: it is not a \.npy"):
            io.read_table(path, IDS)


def test_a_failed_write_names_the_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*out\.csv"):
        io.write_table(tmp_path / "out.csv", IDS, {})


def test_npy(tmp_path):
    np.save(tmp_path / "x.npy", [3, -1, 4])
    assert io.read_table(tmp_path / "x.npy", IDS).values.tolist() == [[3], [-1], [4]]
    assert io.read_labels(tmp_path / "x.npy", IDS).tolist() == [3, -1, 4]
    with pytest.raises(ValueError, match="each of the 2 nodes"):
        io.read_table(tmp_path / "x.npy", IDS[:2])
    np.save(tmp_path / "x.npy", [None] * 3)
    with pytest.raises(ValueError, match="plain values"):
        io.read_labels(tmp_path / "x.npy", IDS)


def test_cora_as_text():
    ids, content = (
        io.read_graph(data.path_of("formats/cora.cites")).ids,
        data.path_of("formats/cora.content.gz"),
    )
    with pytest.warns(UserWarning, match="last column"):
        X = io.read_table(content, ids).values
    assert (X.shape, X.sum()) == ((2708, 1433), data.stored("cora", "attr").sum())
    assert io.read_labels(content, ids)[ids == "31336"] == "Neural_Networks"


names = st.text("=+-@'\",;#%|a1 é\t", min_size=1, max_size=4).map(str.strip).filter(bool)


@given(ids=st.lists(names, min_size=1, max_size=6, unique=True))
def test_what_is_written_stays_text_and_reads_back_the_same(tmp_path, ids):
    path, x = tmp_path / "out.csv", noise(len(ids)) * 1e-7
    io.write_table(path, ids, {"=sum": x})
    table = io.read_table(path, ids)
    assert (table.values[:, 0].tolist(), table.columns) == (x.tolist(), ["=sum"])
    io.write_table(path, ids, {"label": ["@" + name for name in ids]})
    assert_array_equal(io.read_labels(path, ids), ["@" + name for name in ids])
    with path.open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not any(cell[0] in "=+@" or cell.startswith(("-a", "-=")) for cell in cells)


def test_nothing_is_lost(file, tmp_path):
    path = file("kept")
    os.link(path, tmp_path / "alias.csv")
    with pytest.raises(ValueError, match="also an input"):
        io.write_table(tmp_path / "alias.csv", IDS, {}, inputs=[path])
    with pytest.raises(UnicodeError):
        io.write_table(path, ["a", "\ud800"], {})
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("kept", 2)


@pytest.mark.parametrize(
    "text",
    [
        "size,open,kind,site\n1.5,TRUE,=a,007\n,false,3+,7\n-2,,,NA\n",
        'site;size;open;kind\r\nNA;-2;?;NULL\r\n7;#N/A; No ;3+\r\n007;1,5;yes;"\'=a"\r\n',
    ],
)
def test_a_frame_keeps_each_columns_kind(file, text):
    frame = io.read_frame(file(text), IDS, id_column="site")
    assert_array_equal(frame[["size", "open"]], [[1.5, 1], [np.nan, 0], [-2, np.nan]])
    assert frame["kind"].fillna("").tolist() == ["=a", "3+", ""]


def test_a_word_among_many_numbers_is_a_mistake(file):
    text = "id,size\n" + "".join(f"{k},{'12 kg' if k == 9 else k}\n" for k in range(30))
    with pytest.raises(ValueError, match="line 11: column 'size' is '12 kg'"):
        io.read_frame(file(text), [*range(30)])
    frame = io.read_frame(file("id,size\n1,4\n"), [0, 1], partial=True)
    assert_array_equal(frame["size"], [np.nan, 4])


def test_columns_with_gaps_are_written_whole(capsys):
    pd = pytest.importorskip("pandas")
    ids = pd.Series([2**60 + 1, None], dtype="Int64")
    days = np.array(["2020-01-02", "NaT"], "datetime64[ns]")
    sizes = pd.Series([-1e-9, None], dtype="Float64")
    columns = {"id": ids, "kind": ids.astype("category"), "day": days, "size": sizes}
    io.write_table(sys.stdout, ["a", "b"], columns)
    rows = capsys.readouterr().out.splitlines()[1:]
    assert rows == [f"a,{2**60 + 1},{2**60 + 1},2020-01-02 00:00:00,-1e-09", "b,,,,"]


def test_long_integers_in_a_list_are_written_whole(capsys):
    io.write_table(sys.stdout, ["a", "b"], {"x": [2**63 + 1, 3], "y": [2**60 + 1, np.nan]})
    assert capsys.readouterr().out.split()[1:] == [f"a,{2**63 + 1},{2**60 + 1}", "b,3,nan"]


def test_gaps_among_objects_are_written_as_empty_cells(capsys):
    pd = pytest.importorskip("pandas")
    masked = [*np.ma.array([2**60 + 1, 5], mask=[False, True])]
    io.write_table(sys.stdout, ["a", "b"], {"x": masked, "y": [1, pd.NA], "z": ["u", pd.NaT]})
    assert capsys.readouterr().out.split()[1:] == [f"a,{2**60 + 1},1,u", "b,,,"]


def test_tuples_and_no_nodes_are_written(capsys):
    pd = pytest.importorskip("pandas")
    io.write_table(sys.stdout, [(0, 1), (0, 2)], {"x": [3, 4]})
    io.write_table(sys.stdout, [], {"y": pd.Series([], dtype=float)})
    assert capsys.readouterr().out == 'node,x\n"(0, 1)",3\n"(0, 2)",4\nnode,y\n'


@pytest.mark.parametrize("name", ["features.json", "features.npz"])
@pytest.mark.parametrize("read", [io.read_table, io.read_frame, io.read_labels])
def test_other_formats_are_not_taken_for_tables(tmp_path, read, name):
    (tmp_path / name).write_text('{"7": [1, 2]}')
    with pytest.raises(ValueError, match="must be text such as CSV"):
        read(tmp_path / name, IDS)


@pytest.mark.parametrize("gap", [None, np.ma.masked, np.datetime64("NaT"), np.timedelta64("NaT")])
def test_a_gap_is_an_empty_cell_in_any_container(capsys, gap):
    objects = np.fromiter([7, gap], object)
    io.write_table(sys.stdout, ["a", "b"], {"x": [7, gap], "y": objects})
    assert capsys.readouterr().out.split()[1:] == ["a,7,7", "b,,"]


def test_a_table_of_ids_is_refused():
    with pytest.raises(ValueError, match=r"one name for each node, not have shape \(2, 1\)"):
        io.write_table(sys.stdout, np.array([[7], [8]]), {"x": [1, 2]})


@pytest.mark.parametrize("gap", [None, np.ma.masked, np.datetime64("NaT", "ns")])
@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.datetime64("2020-01-01T01", "ns"), "2020-01-01 01:00:00"),
        (np.datetime64("2020-01-01T01:00:00.000000001"), "2020-01-01T01:00:00.000000001"),
        (np.datetime64("9999-12-31"), "9999-12-31"),
        (np.timedelta64(3600 * 10**9, "ns"), "1:00:00"),
        (2**70 + 1, str(2**70 + 1)),
        (-5, "-5"),
        (True, "True"),
        ("=1", "'=1"),
    ],
)
def test_a_gap_in_a_list_changes_no_other_cell(capsys, value, text, gap):
    io.write_table(sys.stdout, ["a", "b"], {"x": [value, gap], "y": [value] * 2, "z": [gap] * 2})
    assert capsys.readouterr().out.splitlines()[1:] == [f"a,{text},{text},", f"b,,{text},"]


def test_ids_in_a_tensor_are_written_as_numbers(capsys):
    io.write_table(sys.stdout, pytest.importorskip("torch").arange(2), {"x": [5, 6]})
    assert capsys.readouterr().out.split()[1:] == ["0,5", "1,6"]


def test_dates_in_a_list_keep_their_own_units(capsys):
    dates = ["9999-12-31", "2020-01-01T01:00:00.000000001"]
    io.write_table(sys.stdout, ["a", "b"], {"x": [*map(np.datetime64, dates)]})
    assert capsys.readouterr().out.split()[1:] == [f"a,{dates[0]}", f"b,{dates[1]}"]


def test_text_in_a_list_changes_no_other_cell(capsys):
    io.write_table(sys.stdout, [*"abcd"], {"x": [b"\xff", None, "b", -2]})
    assert capsys.readouterr().out.split()[1:] == [r"a,b'\xff'", "b,", "c,b", "d,-2"]


@pytest.mark.parametrize(
    ("time", "text"),
    [
        (np.timedelta64(86_400_000_000_001, "ns"), "86400000000001 nanoseconds"),
        (np.timedelta64(2, "M"), "2 months"),
        (np.datetime64("12000-01-01"), "12000-01-01"),
        (np.datetime64(5, "ps"), "1970-01-01T00:00:00.000000000005"),
    ],
)
def test_times_that_python_lacks_are_written_whole(capsys, time, text):
    io.write_table(sys.stdout, ["a", "b"], {"x": np.full(2, time), "y": [time, None]})
    assert capsys.readouterr().out.splitlines()[1:] == [f"a,{text},{text}", f"b,{text},"]
