"""What lies beyond the sampled rows, and in any of the pieces that are parsed apart."""

import csv
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from graphspec import io
from graphspec.io import columns, numbers

N = 500
IDS = [f"n{k}" for k in range(N)]
VALUES = np.random.default_rng(0).normal(size=(N, 3)) * [1e-9, 1, 1e9]


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(columns, "_PIECE_BYTES", 2000)
    monkeypatch.setattr(columns, "_PIECE_BYTES_PER_COLUMN", 0)


@pytest.fixture
def file(tmp_path):
    def write(rows, header=("id", "a", "b", "c"), **dialect):
        with open(path := tmp_path / "table.csv", "w", encoding="utf-8", newline="") as stream:
            csv.writer(stream, **dialect).writerows([header, *rows])
        return path

    return write


def rows(spell=repr, values=VALUES):
    return [[name, *map(spell, row)] for name, row in zip(IDS, values.tolist())]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("decimal", ".,")
def test_every_digit_is_kept_in_any_order_of_rows(file, delimiter, quoting, decimal):
    table = rows(lambda x: repr(x).replace(".", decimal))
    np.random.default_rng(1).shuffle(table)
    table.insert(400, [])
    path = file(table, delimiter=delimiter, quoting=quoting)
    assert_array_equal(io.read_table(path, IDS).values, VALUES)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5),
        ("1\u202f234.5", 1234.5),
        ("−3", -3),
        (" 5\xa0", 5),
        ("5\n", 5),
        ("-0", -0.0),
        ("0." + "3" * 90, 1 / 3),
    ],
)
@pytest.mark.parametrize("others", [VALUES, np.ones((N, 3), int)])
def test_an_unusual_number_far_down(file, cell, value, others):
    table = rows(values=others)
    table[450][2] = cell
    expected = others.astype(float)
    expected[450, 1] = value
    assert io.read_table(file(table), IDS).values.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("", "empty, where a finite"),
        ("inf", "'inf', where a finite"),
        ("1e999", "'1e999', where a finite"),
        ("NA", "'NA', where a finite"),
        ("1_000", "'1_000', where a finite"),
        ("1,5", "'1,5', but the decimal sign here is '.'"),
    ],
)
def test_a_wrong_cell_far_down_is_named(file, cell, problem):
    table = rows()
    table[450][2] = cell
    table.insert(100, [])
    with pytest.raises(ValueError, match=f"line 453: column 'b' is {problem}"):
        io.read_table(file(table), IDS)


def test_true_and_false_are_no_numbers_even_if_they_fill_a_piece(file):
    table = rows()
    for row in table[350:]:
        row[1] = "True"
    with pytest.raises(ValueError, match="line 352: column 'a' is 'True'"):
        io.read_table(file(table), IDS)


def test_an_extra_cell_is_found_wherever_a_piece_begins(file):
    for k in range(400, 435):
        table = rows()
        table[k].append("1")
        with pytest.raises(ValueError, match=f"line {k + 2}: it has more cells"):
            io.read_table(file(table), IDS)


def test_a_late_number_can_settle_the_decimal_sign(file):
    table = [[name, "1.234", "7", "8"] for name in IDS]
    with pytest.raises(ValueError, match=r"line 2: .*thousands or decimals"):
        io.read_table(file(table, delimiter=";"), IDS)
    table[450][3] = "0,5"
    assert (io.read_table(file(table, delimiter=";"), IDS).values[:, 0] == 1234).all()


def test_a_column_of_text_has_no_say_in_the_decimal_sign(file):
    table = [[name, "0,5" if k % 2 else "none", "1.25", "2"] for k, name in enumerate(IDS)]
    assert (io.read_frame(file(table), IDS)["b"] == 1.25).all()


def test_line_breaks_between_quotes_survive_the_cuts(file):
    notes = [f"note {k}" + "\nmore" * 20 * (k > 300) for k in range(N)]
    table = [[*row[:3], note] for row, note in zip(rows(), notes)]
    frame = io.read_frame(file(table, header=["id", "a", "two\nlines", "c"]), IDS)
    assert_array_equal(frame["two\nlines"], VALUES[:, 1])
    assert frame["c"].tolist() == notes


def test_ids_that_begin_alike_are_told_apart(file):
    ids = ["abcdefgh1", "abcdefgh2", "abc", "é", "=a", "'=a"]
    table = [["abc", "x"], ["é", "y"], ["'=a", "z"]]
    labels = io.read_labels(file(table, header=["id", "label"]), ids)
    assert labels.tolist() == [None, None, "x", "y", "z", None]


def test_no_python_runs_for_each_cell(file, monkeypatch):
    monkeypatch.setattr(columns, "_PIECE_BYTES", 10**9)
    monkeypatch.setattr(numbers, "to_float", None)

    def calls(n):
        ids = [f"n{k}" for k in range(n)]
        table = [
            [name, k / 7, f"{k * 1.1:,.1f}", k if k % 5 else "NA"] for k, name in enumerate(ids)
        ]
        path = file(table[::-1])
        events = []
        sys.setprofile(lambda *_: events.append(None))
        try:
            io.read_frame(path, ids)
        finally:
            sys.setprofile(None)
        return len(events)

    calls(2000)  # for the imports
    assert calls(4000) < calls(2000) + 500
