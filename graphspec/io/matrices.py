"""Whole matrices: a square table of weights, and SciPy's .npz."""

import io
import zipfile
from itertools import islice

import numpy as np
import scipy.sparse as sp

from .formulas import unprotect
from .listing import Listing, numbered_ids
from .numbers import is_number, pandas, read_numbers
from .source import FileError, blaming, require_ratio
from .table import TextTable


def _margins(table: TextTable) -> tuple[int, int] | None:
    """How many rows and columns of names surround the weights, if they make a square."""
    width, top = table.width, table.top
    height = sum(line >= table.lines[0] for line, _ in islice(table.filled_lines(), width + 12))
    if height == width:
        weighed = is_number(top[0][0]) or top[0][0].lower() in ("nan", "inf")
        return (0, 0) if weighed and top[0][-1] else (1, 1)
    names = top[0] if height > width else [row[0] for row in top]
    # Numbers that repeat or fall are weights, in a table that has lost a row or a column.
    rising = all(map(str.isdecimal, names)) and [*map(int, names)] == sorted({*map(int, names)})
    named = abs(height - width) == 1 and all(names) and (rising or not all(map(is_number, names)))
    return (int(height > width), int(height < width)) if named else None


def is_square_table(table: TextTable) -> bool:
    head, first = table.top[0], [row[0] for row in table.top[1:]]
    names = head[:-1] if not head[-1] else [] if is_number(head[0]) else head[1:]
    if 1 < len(first) == len({*first} & {*names}):
        if table.width == 3:
            raise FileError("this may be a square matrix; say --format table or edgelist (format=)")
        return True
    ends = {"source", "target", "src", "dst", "from", "to"} & {*map(str.lower, head)}
    if table.width < 4 or len(ends) > 1 or not (margins := _margins(table)):
        return False
    body = np.array(table.top[:20])[margins[0] :, margins[1] : 20]
    if table.width > 5:
        return sum(map(bool, map(is_number, body.ravel()))) > 0.8 * body.size
    # So few columns could also be an edge list with as many rows, by chance.
    return bool((body == body.T).all() or not any(cell.strip("0.,e+") for cell in body.diagonal()))


def read_square_table(table: TextTable, decimal: str | None) -> Listing:
    if not (margins := _margins(table)):
        raise FileError("it must be square, with a row for each column of weights")
    (above, beside), (cells, lines) = margins, table.cells()
    body, heads = cells[above:, beside:], [name for name in cells[0] if name]
    heads = heads[-len(body) :] if above else []  # R writes no corner
    counted = [*numbered_ids(len(body), body.size)]
    ids = [*cells[above:, 0]] if beside else heads or counted
    if heads and ids == counted and not any(map(is_number, heads)):  # as R numbers unnamed rows
        ids = heads
    if above and (odd := {*heads} ^ {*ids}):
        raise FileError(f"{min(odd)!a} must name both a row and a column, or neither", lines[0])
    if len({*ids}) < len(body):
        raise FileError("each row and column must have a name of its own", lines[0])
    names = [f"column {name!r}" for name in heads or ids]
    weights = read_numbers(body, lines[above:], names, table.separator, decimal)
    weights = weights[:, pandas().Index(heads or ids).get_indexer(ids)]
    about = f"one for each node; {'no ' * (not above)}column names, {'no ' * (not beside)}row names"
    return Listing(np.array([*map(unprotect, ids)], object), sp.coo_array(weights), "matrix", about)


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
