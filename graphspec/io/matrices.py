"""Whole matrices: a square table of weights, and SciPy's .npz."""

import io
import zipfile
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .columns import pandas, strings
from .formulas import unprotect_all
from .listing import Listing, numbered_ids
from .numbers import is_number, read_numbers
from .source import FileError, blaming, require_ratio
from .table import TextTable


class _Margins(NamedTuple):
    """How many rows and columns of names surround the weights: none or one of each."""

    above: int
    beside: int


def _margins(table: TextTable) -> _Margins | None:
    """None if the weights cannot make a square."""
    width = table.width
    head = table.top[0]
    # Enough lines to pass any titles, and to see that there are too many rows.
    sample = islice(table.filled_lines(), width + 12)
    height = sum(line >= table.lines[0] for line, _ in sample)
    if height == width:
        starts_with_weight = is_number(head[0]) or head[0].lower() in ("nan", "inf")
        return _Margins(0, 0) if starts_with_weight and head[-1] else _Margins(1, 1)
    if height == width + 1 and _are_names(head):
        return _Margins(above=1, beside=0)
    if height == width - 1 and _are_names([row[0] for row in table.top]):
        return _Margins(above=0, beside=1)
    return None


def _are_names(cells: list[str]) -> bool:
    if not all(cells):
        return False
    if not all(map(is_number, cells)):
        return True
    # Numbers that repeat or fall are weights, in a table that has lost a row or a column.
    return all(map(str.isdecimal, cells)) and [*map(int, cells)] == sorted({*map(int, cells)})


def is_square_table(table: TextTable) -> bool:
    if _names_rows_as_columns(table):
        if table.width == 3:
            raise FileError("this may be a square matrix; say --format table or edgelist (format=)")
        return True
    ends = {"source", "target", "src", "dst", "from", "to"} & {*map(str.lower, table.top[0])}
    if table.width < 3 or len(ends) > 1:
        return False
    margins = _margins(table)
    if margins is None:
        return False
    corner = np.array(table.top[:20])[margins.above :, margins.beside : 20]
    if table.width > 5:
        return sum(map(bool, map(is_number, corner.ravel()))) > 0.8 * corner.size
    # So few columns could also be an edge list with as many rows, by chance.
    has_zero_diagonal = not any(cell.strip("0.,e+") for cell in corner.diagonal())
    is_symmetric = bool((corner == corner.T).all())
    if table.width == 3:  # which is the usual width of an edge list
        return margins == (0, 0) and is_symmetric and has_zero_diagonal
    return is_symmetric or has_zero_diagonal


def _names_rows_as_columns(table: TextTable) -> bool:
    """Whether each row begins with the name of a different column."""
    head = table.top[0]
    if not head[-1]:  # R writes no corner, so its first row is one short
        column_names = head[:-1]
    elif is_number(head[0]):
        return False
    else:
        column_names = head[1:]
    row_names = [row[0] for row in table.top[1:]]
    return len(row_names) > 1 and len({*row_names} & {*column_names}) == len(row_names)


def read_square_table(table: TextTable, decimal: str | None) -> Listing:
    margins = _margins(table)
    if margins is None:
        raise FileError("it must be square, with a row for each column of weights")
    values = range(margins.beside, table.width)
    columns, lines, decimal = table.body(margins.above, values, decimal)
    ids, column_ids = _row_and_column_ids(table, columns[0], margins)
    names = [f"column {name!r}" for name in column_ids]
    weights = read_numbers(columns[margins.beside :], lines, names, table.separator, decimal)
    weights = weights[:, pandas().Index(column_ids).get_indexer(ids)]
    above = "column names" if margins.above else "no column names"
    beside = "row names" if margins.beside else "no row names"
    about = f"one for each node; {above}, {beside}"
    return Listing(unprotect_all(ids), sp.coo_array(weights), "matrix", about)


def _row_and_column_ids(
    table: TextTable, first_column: Array, margins: _Margins
) -> tuple[list[str], list[str]]:
    """The same names twice, perhaps in different orders."""
    line = table.lines[0]
    n = len(first_column)
    numbers = [*numbered_ids(n, n * n)]
    heads = []
    if margins.above:
        heads = [name for name in table.top[0] if name][-n:]  # R writes no corner
    ids = strings(first_column) if margins.beside else heads or numbers
    if heads and ids == numbers and not any(map(is_number, heads)):  # as R numbers unnamed rows
        ids = heads
    unmatched = {*heads} ^ {*ids}
    if margins.above and unmatched:
        raise FileError(f"{min(unmatched)!a} must name both a row and a column, or neither", line)
    if len({*ids}) < n:
        raise FileError("each row and column must have a name of its own", line)
    return ids, heads or ids


def read_npz(content: bytes) -> Listing:
    with blaming("it is damaged, or was not written by scipy.sparse.save_npz"):
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        require_ratio(size, len(content), "save it with compressed=False")
        matrix = sp.load_npz(io.BytesIO(content))
        if matrix.shape != matrix.shape[:1] * 2 or matrix.dtype.kind not in "biuf":
            raise FileError(f"it must be square and real, not {matrix.dtype} {matrix.shape}")
        ids = numbered_ids(matrix.shape[0], matrix.data.size, first=0)
        if hasattr(matrix, "check_format"):  # SciPy's conversions trust every index
            matrix.check_format()
        return Listing(ids, sp.coo_array(matrix), "matrix", "one for each node")
