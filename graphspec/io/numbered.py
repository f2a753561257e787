"""Formats that state their size and number their nodes from 1: Matrix Market, METIS, DIMACS."""

import csv
import io
import re

import numpy as np
import scipy.sparse as sp

from .._backend import Array
from .listing import Listing, numbered_ids
from .numbers import read_csv, to_float
from .source import FileError, blank_comments, refuse

METIS_HEADER = rb"(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3})(?:[ \t]+(\d+))?)?"
_BANNER = re.compile(
    rb"(?i)%MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)"
    rb"\s+(general|symmetric|hermitian)"
)
_ONE_A_LINE = bytes.maketrans(b" \t", b"\n\n")


def read_mtx(text: bytes) -> Listing:
    if not (banner := _BANNER.search(text, 0, 1000)):
        raise FileError("it needs a banner: real, integer or pattern, and general or symmetric")
    layout, field, symmetry = (word.decode().lower() for word in banner.groups())
    sizes = rb"(\d+)[ \t]+(\d+)" + (rb"[ \t]+(\d+)" if layout == "coordinate" else rb"()")
    size, values, lines = _numbers(blank_comments(text, b"%")[0], sizes, "the size")
    (n, columns, m), general = [int(part or 0) for part in size], symmetry == "general"
    if n != columns:
        raise FileError(f"an adjacency must be square, not {n} × {columns}")
    if field == "integer":
        refuse(values % 1 != 0, lines, "this is not an integer; change the banner to say 'real'")
    if layout == "array":
        values = _rows(values, lines, 1, n * n if general else n * (n + 1) // 2)[0][:, 0]
        ids = numbered_ids(n, len(values))
        cols, rows = np.indices((n, n)).reshape(2, -1) if general else np.triu_indices(n)
        entries = sp.coo_array((values, (rows, cols)), (n, n))
    elif field == "pattern" and len(values) == 3 * m > 0:
        raise FileError("it has weights; change the banner from 'pattern' to 'real'", lines[0])
    else:
        ids, entries = _entries(n, *_rows(values, lines, 2 if field == "pattern" else 3, m))
    if not general:
        rows, cols, off = entries.row, entries.col, entries.row != entries.col
        both = np.append(rows, cols[off]), np.append(cols, rows[off])
        entries = sp.coo_array((np.append(entries.data, entries.data[off]), both), (n, n))
        if entries.tocsr().nnz < entries.nnz:
            raise FileError("it is marked symmetric, but lists some entry twice; keep one triangle")
    return Listing(ids, entries, "matrix", f"{layout} {field} {symmetry}")


def read_metis(text: bytes) -> Listing:
    text, comments = blank_comments(text, b"%")
    (n, m, code, ncon), values, lines = _numbers(text, METIS_HEADER, "'nodes edges [fmt [ncon]]'")
    sized, heavy, weighted = map(int, code.zfill(3))
    lead, step = sized + heavy * int(ncon or 1), 1 + weighted  # numbers for a node and a neighbour
    total = int(n) * lead + 2 * int(m) * step
    if len(values) != total:
        raise FileError(f"its header claims {total:,} numbers, but {len(values):,} follow")
    # An empty line is a node with no neighbours, but a comment is no node.
    top = _first_line(text)
    nodes = lines - top - np.searchsorted([k for k in comments if k > top], lines)
    place = np.arange(total) - np.searchsorted(lines, lines) - lead
    last = np.diff(lines, append=0) != 0
    refuse(last & ((place < -1) | ((place + 1) % step != 0)), lines, "a weight is missing")
    at = np.flatnonzero((place >= 0) & (place % step == 0))
    rows = np.column_stack([nodes[at], *(values[at + k] for k in range(step))])
    ids, entries = _entries(int(n), rows, lines[at])
    A = entries.tocsr()
    if A.nnz < len(at) or A.diagonal().any() or (A != A.T).nnz:
        raise FileError("each edge must be listed once at each of its two ends, with one weight")
    about = "neighbours" + " and weights" * weighted + "; node weights are left out" * bool(lead)
    return Listing(ids, entries, "matrix", about)


def read_dimacs(text: bytes) -> Listing:
    text = blank_comments(text, b"cn")[0]  # an "n" line describes a node
    text = re.sub(rb"\n[ \t]*[ae](?=[ \t])", b"\n", text)
    header = rb"p[ \t]+(sp|max|edges?|col|tw)[ \t]+(\d+)[ \t]+(\d+)"
    (problem, n, m), values, lines = _numbers(text, header, "'p sp|edge|tw nodes edges'")
    arcs = problem in ("sp", "max")
    width = 3 if arcs or np.count_nonzero(lines[:3] == lines[:1]) == 3 else 2
    twice = not arcs and len(values) == 2 * width * int(m)  # some list both directions
    ids, entries = _entries(int(n), *_rows(values, lines, width, int(m) * (1 + twice)))
    about = f"p {problem}: from, to" + ", weight" * (width - 2)
    return Listing(ids, entries, "arcs" if arcs else "edges", about)


def _first_line(text: bytes) -> int:
    return text.count(b"\n", 0, len(text) - len(text.lstrip())) + 1


def _numbers(text: bytes, header: bytes, form: str) -> tuple[list[str], Array, Array]:
    """The header's parts, then every number after it, and the line of each."""
    if not (found := re.match(rb"\s*%b[ \t]*(?=\n|\Z)" % header, text)):
        raise FileError(f"this line should give {form}", _first_line(text))
    body = text[found.end() :]
    data = np.frombuffer(body, np.uint8)
    starts = np.flatnonzero((data[:-1] <= 32) & (data[1:] > 32))
    counts = np.diff(np.searchsorted(starts, np.flatnonzero(data == 10)), append=len(starts))
    lines = np.repeat(np.arange(len(counts)) + _first_line(text) + 1, counts)
    try:  # not SciPy's reader, which takes as much of a number as it understands
        stream = io.BytesIO(b"0" + body.translate(_ONE_A_LINE))
        values = read_csv(stream, dtype=float, sep=" ", quoting=csv.QUOTE_NONE)[0].to_numpy()[1:]
    except ValueError:
        values = np.array([to_float(word.decode()) for word in re.findall(rb"[^\0- ]+", body)])
    if not (finite := np.isfinite(values)).all():
        word = body[starts[k := finite.argmin()] :][:40].split()[0].decode(errors="replace")
        raise FileError(f"{word!r} is not a finite number", lines[k])
    return [part.decode() for part in found.groups(b"")], values, lines


def _rows(values: Array, lines: Array, width: int, claimed: int) -> tuple[Array, Array]:
    counts = np.bincount(lines)
    problem = f"by the header, the count of numbers on each line must be {width}"
    refuse((counts != 0) & (counts != width), range(len(counts)), problem)
    if len(values) != claimed * width:
        raise FileError(
            f"its header claims {claimed:,} entries, but {len(values) // width:,} follow"
        )
    return values.reshape(-1, width), lines[::width]


def _entries(n: int, rows: Array, lines: Array) -> tuple[Array, sp.coo_array]:
    ids, ends = numbered_ids(n, len(rows)), rows[:, :2].T
    wrong = (ends < 1) | (ends > n) | (ends != np.floor(ends))
    refuse(wrong.any(axis=0), lines, f"a node must be a whole number from 1 to {n}")
    weights = rows[:, 2] if rows.shape[1] == 3 else np.ones(len(rows))
    return ids, sp.coo_array((weights, tuple(ends.astype(np.int32) - 1)), (n, n))
